"""The waveforms of hits, in volts at the sensor, for other programs."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from aecli.columns import IDENTITY
from aecli.errors import AecliError
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table, take
from aecli.store.files import StoredFile
from aecli.store.hits import HitsFile

_MOST_FILLING = 2**28  # NaNs in an array: 2 GB, unless it holds even more samples
_ROWS_AT_ONCE = 2**18


def write_npy(stored: StoredFile, path: Path) -> tuple[int, str]:
    """A row per hit, in the order of the exported table. NaN follows a shorter waveform's end."""
    with HitsFile(stored.path) as file, path.open("wb") as target:
        _write_volts(file, target)
        return len(file), "waveforms"


def write_npz(stored: StoredFile, path: Path) -> tuple[int, str]:
    """That array as `volts`, with each hit's identity, length, sample rate and pre-trigger."""
    with HitsFile(stored.path) as file, zipfile.ZipFile(path, "w") as archive:
        with archive.open("volts.npy", "w", force_zip64=True) as target:
            _write_volts(file, target)
        index = file.waveform_index()
        columns = {name: index[name] for name in ("length", "sample_rate_hz", "pretrigger")}
        for name, column in (file.table(IDENTITY) | columns).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as target:
                np.save(target, column)
        return len(file), "waveforms"


def _write_volts(file: HitsFile, target: IO[bytes]) -> None:
    if not file.has_waveforms:
        raise AecliError("holds no waveforms", "Export its table, as .csv or .parquet")
    lengths = file.waveform_index()["length"]
    longest, samples = int(lengths.max()), int(lengths.sum())
    if len(file) * longest - samples > max(_MOST_FILLING, 4 * samples):
        finding = f"its longest waveform has {longest:,} samples, so an array would be mostly NaN"
        remedy = "Write .parquet with --table waveforms, or leave out long hits with aecli filter"
        raise AecliError(finding, remedy)
    header = {"descr": "<f8", "fortran_order": False, "shape": (len(file), longest)}
    np.lib.format.write_array_header_1_0(target, header)
    for _, waveforms in _batches(file):
        for row, length in enumerate(waveforms.lengths.tolist()):
            volts = np.full(longest, np.nan, "<f8")
            volts[:length] = waveforms.volts(row)
            target.write(volts.tobytes())


def sample_tables(path: Path) -> Iterator[Table]:
    """A row per sample: its hit, its time after that hit's `time_s`, and its voltage."""
    with HitsFile(path) as file:
        for hits, waveforms in _batches(file):
            for first in range(0, len(waveforms.samples), _ROWS_AT_ONCE):
                places = np.arange(first, min(first + _ROWS_AT_ONCE, len(waveforms.samples)))
                yield _samples_at(places, hits, waveforms)


def _samples_at(places: Array, hits: Table, waveforms: Waveforms) -> Table:
    hit = np.searchsorted(waveforms.offsets, places, side="right") - 1
    after_trigger = places - waveforms.offsets[hit] - waveforms.pretrigger[hit]
    counts = waveforms.samples[places] - waveforms.zero_count[hit]
    return take(hits, hit) | {
        "after_trigger_s": after_trigger / waveforms.sample_rate_hz[hit],
        "signal_v": counts * waveforms.volts_per_count[hit],
    }


def _batches(file: HitsFile) -> Iterator[tuple[Table, Waveforms]]:
    for hits in file.batches(IDENTITY):
        if hits.waveforms is not None:
            yield hits.table, hits.waveforms
