"""The page of `view`: what it holds beside the columns, and putting it together."""

import json
import shlex
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from aecli import limits
from aecli.analysis.waveforms import thinned
from aecli.collection.hits import Collection
from aecli.records.location import Geometry
from aecli.records.tables import Array, Table, numbers
from aecli.report.axes import axis_label, in_axis_units
from aecli.report.narrowing import stage_colours
from aecli.report.page import render_page
from aecli.report.specimen_views import Scene
from aecli.report.style import shown
from aecli.report.view.columns import Column
from aecli.report.view.waveforms import packed_waveforms
from aecli.settings.plot import PlotSettings
from aecli.stages.curves import LOADS, broken_at_gaps
from aecli.stages.loading import stored_loadings
from aecli.store.events import EventsFile

_PAGE_BYTES = 24_000_000
_WAVEFORM_BYTES = 2_000_000, 8_000_000  # they get what is left of the page, within these limits
_LOAD_RUNS = 8000  # of all curves together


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
        "scenes": [_scene(*each) for each in _geometries(hits).items()],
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
    colours = stage_colours(hits.stages, PlotSettings())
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


def _geometries(hits: Collection) -> dict[str, Geometry]:
    geometries: dict[str, Geometry] = {}
    for path in hits.paths if hits.kind == "events" else ():
        with EventsFile(path) as file:
            geometries |= file.located.geometries
    return geometries


def _scene(specimen: str, geometry: Geometry) -> dict[str, Any]:
    scene = Scene.of(geometry, np.zeros((1, 3)), 0)
    return {
        "specimen": specimen,
        "edges": [line.round(2).tolist() for line in scene.edges],
        "radius": scene.radius,
        "sensors": scene.sensors.round(2).tolist(),
        "channels": geometry.sensors["channel"].tolist(),
    }
