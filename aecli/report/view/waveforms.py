"""The waveforms and spectra that fit into the page: of the loudest hits, and of a fair sample."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from aecli.analysis.waveforms import thinned
from aecli.collection.hits import Collection
from aecli.records.signals import Hits
from aecli.records.tables import Array
from aecli.report.view.columns import packed
from aecli.store.hits import HitsFile

if TYPE_CHECKING:
    from aecli.features.extractor import Extractor

_MOST_SAMPLES = 8192  # a longer record keeps the least and the greatest of each run
_STEPS = 2047  # from zero to the peak
_RANGE_DB = 60
_FIRST_HITS = 100


def packed_waveforms(hits: Collection, amplitude_db: Array, room: int) -> dict[int, Any]:
    """By row, in `room` bytes. The loudest hit that is left and a random one take turns."""
    rows = np.flatnonzero(hits.has_waveform)
    loudest = rows[np.argsort(-amplitude_db[rows], kind="stable")]
    turns = np.column_stack([loudest, np.random.default_rng(0).permutation(rows)]).ravel()
    queue = turns[np.sort(np.unique(turns, return_index=True)[1])]
    waveforms: dict[int, Any] = {}
    count, used = _FIRST_HITS, 0
    while len(queue):
        wanted, queue = queue[:count], queue[count:]
        found = dict(_read(hits, np.sort(wanted)))
        for row in filter(found.__contains__, wanted.tolist()):
            if (used := used + len(json.dumps({row: found[row]}))) > room:
                return waveforms
            waveforms[row] = found[row]
        # The hits so far tell how many more will fit, so that each file is opened only a few times.
        count = _FIRST_HITS + int(len(waveforms) * (room - used) / max(used, 1))
    return waveforms


def _read(hits: Collection, rows: Array) -> Iterator[tuple[int, dict[str, Any]]]:
    """Those of the ascending `rows` that can be drawn, with the spectrum that `plot` draws."""
    from aecli.features.extractor import Extractor  # slow to import

    file_of_row = hits.file_of_row()
    for index in np.unique(file_of_row[rows]):
        own = rows[file_of_row[rows] == index]
        with HitsFile(hits.paths[index]) as file:
            extractor, packets = Extractor(file.meta), []
            for batch in file.batches(rows=own - np.searchsorted(file_of_row, index)):
                packets += [_packet(extractor, batch.take(one)) for one in np.c_[: len(batch)]]
        yield from (pair for pair in zip(own.tolist(), packets, strict=True) if pair[1])


def _packet(extractor: "Extractor", hit: Hits) -> dict[str, Any]:
    """Empty if the waveform is constant or not finite."""
    picture, waveforms = extractor.picture(hit), extractor.without_offsets(hit).waveforms
    if picture is None or waveforms is None or not np.isfinite(power := picture.power_share).all():
        return {}
    volts, rate_hz = waveforms.volts(0), float(waveforms.sample_rate_hz[0])
    skipped = np.zeros(len(volts))  # how many samples before each are left out
    if len(volts) > _MOST_SAMPLES:
        kept, volts = thinned(volts, 1, _MOST_SAMPLES // 4).values()
        skipped = kept - np.arange(len(kept))
    step_v = float(abs(volts).max() / _STEPS) or 1.0
    half_decibels = 20 * np.log10(np.maximum(power / power.max(), 10 ** (-_RANGE_DB / 10)))
    return {
        "packed": [packed(np.rint(part)) for part in (skipped, volts / step_v, half_decibels)],
        "start_s": -int(waveforms.pretrigger[0]) / rate_hz,
        "rate_hz": rate_hz,
        "step_v": step_v,
        "step_hz": float(picture.frequency_hz[1]),
    }
