"""The page of `view`: its loads, stages, scenes and waveforms, put together with the columns."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np

from aecli import limits
from aecli.analysis.waveforms import thinned
from aecli.collection.hits import Collection
from aecli.records.location import Geometry
from aecli.records.signals import Hits
from aecli.records.tables import Array, Table, numbers
from aecli.report.locations import Scene
from aecli.report.page import render_page
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.style import shown
from aecli.report.subset import stage_colours
from aecli.report.view.columns import Column, packed
from aecli.stages.curves import LOADS, broken_at_gaps
from aecli.stages.loading import stored_loadings
from aecli.store.hits import HitsFile

if TYPE_CHECKING:
    from aecli.features.extractor import Extractor

_PAGE_BYTES = 24_000_000
_WAVEFORM_BYTES = 2_000_000, 8_000_000  # they get what is left of the page, within these limits
_LOAD_RUNS = 8000  # the stretches, each drawn by its extremes, of all load curves together
_MOST_SAMPLES = 8192  # a longer record keeps the least and the greatest of each run
_STEPS = 2047  # a waveform is rounded to this many levels from zero to its peak
_RANGE_DB = 60
_FIRST_HITS = 100


def render_view(
    hits: Collection,
    tables: Sequence[Table],
    columns: Sequence[Column],
    left_off: Sequence[str],
    left_out: Mapping[str, str],
) -> tuple[str, int]:
    """The page, and the number of waveforms in it. `tables` has the values of each file."""
    plotly = files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8")
    content = {
        "kind": hits.kind,
        "files": _files(hits),
        "columns": columns,
        "cell_characters": limits.CELL_CHARACTERS,
        "stages": _stages(hits),
        "scenes": [_scene(*each) for each in hits.geometries.items()],
    } | _loads(hits)
    room = int(np.clip(_PAGE_BYTES - len(plotly) - len(json.dumps(content)), *_WAVEFORM_BYTES))
    amplitude_db = np.concatenate([numbers(table, "amplitude_db") for table in tables])
    waveforms = packed_waveforms(hits, amplitude_db, room)
    what = "events" if hits.kind == "events" else "hits"
    whose = shown(hits.specimens[0], 80) if len(hits.specimens) == 1 else None
    page = render_page(
        "view.html",
        title=f"The {what} of {whose or f'{len(hits.specimens)} specimens'}",
        history=(),
        simulated=hits.simulated,
        left_out=left_out,
        kind=hits.kind,
        what=what,
        filtering=sorted({each for meta in hits.metas for each in meta.filtering}),
        filtered_alike=len({tuple(meta.filtering) for meta in hits.metas}) == 1,
        left_off=left_off,
        waveforms=len(waveforms),
        stored_waveforms=int(hits.has_waveform.sum()),
        content=content | {"waveforms": waveforms},
        plotly=plotly,
    )
    return page, len(waveforms)


def _files(hits: Collection) -> list[dict[str, Any]]:
    """What the page needs to name a hit in a command."""
    # A name that begins like a flag or a file of arguments would be taken for one.
    names = (f"./{path}" if str(path)[0] in "-@" else str(path) for path in hits.paths)
    rows = np.bincount(hits.file_of_row()).tolist()
    waveforms = np.bincount(hits.file_of_row(), hits.has_waveform).tolist()
    return [
        {"quoted": shlex.quote(name), "rows": count, "waveforms": with_waveform}
        for name, count, with_waveform in zip(names, rows, waveforms, strict=True)
    ]


def _listed(values: Array) -> list[float | None]:
    return [float(f"{each:.7g}") if np.isfinite(each) else None for each in values.tolist()]


def _stages(hits: Collection) -> list[dict[str, Any]]:
    colours = stage_colours(hits.stages)
    return [
        {"specimen": each.specimen, "label": shown(each.name), "colour": colours[each.name]}
        | {"span": np.nan_to_num([each.start_s, each.end_s]).tolist()}
        for each in hits.stages
    ]


def _loads(hits: Collection) -> dict[str, Any]:
    """Each curve with its extremes kept, in the kind of load that the most specimens have."""
    curves = {name: each.curve for name, each in stored_loadings(hits.side_table).items()}
    load = max(LOADS, key=lambda name: sum(name in curve for curve in curves.values()))
    loads = []
    for specimen, curve in curves.items():
        if load in curve:
            whole = broken_at_gaps(curve)
            line = thinned(whole[load], 1, max(_LOAD_RUNS // max(len(curves), 4), 100))
            time_s = whole["time_s"][line["record_time_s"].astype(int)].round(4).tolist()
            values = _listed(in_axis_units(load, line["signal_v"]))
            loads.append({"specimen": specimen, "x": time_s, "y": values})
    return {"loads": loads, "load_label": axis_label(load)}


def _scene(specimen: str, geometry: Geometry) -> dict[str, Any]:
    scene = Scene.of(geometry, np.zeros((1, 3)), 0)
    return {
        "specimen": specimen,
        "edges": [line.round(2).tolist() for line in scene.edges],
        "radius": scene.radius,
        "sensors": scene.sensors.round(2).tolist(),
        "channels": geometry.sensors["channel"].tolist(),
    }


def packed_waveforms(hits: Collection, amplitude_db: Array, room: int) -> dict[int, Any]:
    """The waveforms that fit in `room` bytes, by row: the loudest and a random one in turn."""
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
    """A hit's waveform and spectrum for the page. It is empty if they cannot be drawn."""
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
