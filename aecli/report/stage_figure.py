"""The figure to check stages by: load against time, with the AE, and against travel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from aecli import limits
from aecli.records.meta import Stage
from aecli.records.tables import Array, Table
from aecli.report.axes import add_legend, axis_label, in_axis_units, shade_stages
from aecli.report.picture import Picture
from aecli.report.style import BLUE, GREY, INK, PALE, RED, class_colours, new_figure, shown, styled
from aecli.stages.curves import TRAVELS, broken_at_gaps
from aecli.stages.labels import Labelling, stage_table
from aecli.stages.loading import Loading
from aecli.stages.mechanics import stored_finding, stress_column
from aecli.stages.segments import DROP, SEGMENTS

_MOST_SPECIMENS = 50
_ROW_IN = 2.1
_AE_DB = 80  # the range of the AE, which fills the lower third of its panel
_MOST_DRAWN = 4096  # of the loudest events
_SEGMENT_COLOURS = (PALE, BLUE, "#555555", "#e6c229", "#1b9e9e", "#a6761d", RED)
_STRIP = (0.955, 0.045)  # the bottom and the height of the segments, as shares of their panel


@styled()
def draw_stages(labellings: Sequence[Labelling]) -> Figure:
    """A row for each specimen, all of which have a curve."""
    limits.check(len(labellings), _MOST_SPECIMENS, "specimens in a figure", "Label fewer at once")
    names = dict.fromkeys(stage.name for each in labellings for stage in each.stages or [])
    colours = class_colours(list(names))
    figure = new_figure(_ROW_IN * len(labellings) + 0.4)
    rows = figure.subplots(len(labellings), 2, squeeze=False, width_ratios=(3, 2))
    entries: dict[str, Artist] = {}
    segments: dict[str, Artist] = {}
    for (time_axes, travel_axes), labelling in zip(rows, labellings, strict=True):
        _draw_against_time(time_axes, labelling)
        segments |= _draw_segments(time_axes, labelling.loading)
        entries |= shade_stages([time_axes], labelling.stages or [], colours)
        _draw_against_travel(travel_axes, labelling, colours)
    if any(each.finding and each.finding.line for each in labellings):
        entries["elastic line"] = Line2D([], [], color=INK, linestyle="--", linewidth=0.7)
    if any(each.activity.energy.any() for each in labellings):
        entries[f"AE energy, top {_AE_DB} dB"] = Line2D([], [], color=GREY, marker="|", ls="")
    add_legend(figure, entries | {name: segments[name] for name in SEGMENTS if name in segments})
    return figure


def draw_stored(
    specimen: str, loading: Loading, stages: Sequence[Stage], time_s: Array, energy: Array
) -> Picture:
    """The same figure from what a labelled file holds of one specimen."""
    labelling = Labelling("", stages=list(stages), loading=loading)  # the picture is named
    labelling.activity.add(time_s, energy)
    labelling.finding = stored_finding(loading, stages)
    table = stage_table(stages, loading) if stages else loading.curve
    return Picture(draw_stages([labelling]), table, specimen)


def _draw_against_time(axes: Axes, labelling: Labelling) -> None:
    assert labelling.loading is not None
    curve, activity = broken_at_gaps(labelling.loading.curve), labelling.activity
    name = stress_column(labelling.loading)
    load = in_axis_units(name, curve[name])
    axes.plot(curve["time_s"], load, color=INK, linewidth=0.9, zorder=3)
    if activity.energy.any():
        rows = np.argsort(-activity.energy)[:_MOST_DRAWN]
        rows = rows[activity.energy[rows] > 0]
        low = np.nanmin(load)
        level = 1 + 10 * np.log10(activity.energy[rows] / activity.energy.max()) / _AE_DB
        tops = low + (np.nanmax(load) - low) / 3 * np.maximum(level, 0.02)
        axes.vlines(activity.time_s[rows], low, tops, color=GREY, linewidth=0.4, rasterized=True)
    offset_s = np.nan_to_num(labelling.loading.clock.offset_s)
    moved = f"curve moved by {offset_s:+.2f} s" if offset_s else ""
    axes.set_title(
        ", ".join(filter(None, [shown(labelling.specimen), labelling.loading.kind, moved]))
    )
    axes.set(xlabel="Time on the AE clock (s)", ylabel=axis_label(name))
    axes.margins(x=0.02, y=0.1)
    axes.update_datalim([(0, 0)], updatex=False)


def _draw_segments(axes: Axes, loading: Loading | None) -> dict[str, Artist]:
    """A strip along the panel's top. A drop has no width, so it gets a mark."""
    entries: dict[str, Artist] = {}
    if loading is None or loading.load_path is None:
        return entries
    placed: dict[str, Any] = {"transform": axes.get_xaxis_transform()}
    for kind, (name, colour) in enumerate(zip(SEGMENTS, _SEGMENT_COLOURS, strict=True)):
        if not (rows := loading.load_path.segments.of(kind)):
            continue
        starts_s, ends_s = loading.curve["time_s"][np.array(rows).T]
        spans = list(zip(starts_s, ends_s - starts_s, strict=True))
        axes.broken_barh(spans, _STRIP, color=colour, linewidth=0, **placed)
        entries[name] = Patch(color=colour)
        if kind == DROP:
            heights = np.full(len(rows), _STRIP[0] + _STRIP[1] / 2)
            (entries[name],) = axes.plot(starts_s, heights, "v", color=colour, ms=3.5, **placed)
    return entries


def before_retreat(curve: Table, travel: str, load: str) -> slice:
    """The rows until the ram is drawn back, which would squeeze the curve into a corner."""
    advanced = curve[travel] >= 0.9 * np.nanmax(curve[travel]) + 0.1 * curve[travel][0]
    return slice(max(np.flatnonzero(advanced)[-1], np.nanargmax(curve[load])) + 1)


def _draw_against_travel(axes: Axes, labelling: Labelling, colours: dict[str, str]) -> None:
    assert labelling.loading is not None
    curve, finding = broken_at_gaps(labelling.loading.curve), labelling.finding
    name = stress_column(labelling.loading)
    travel = (finding and finding.abscissa) or next((x for x in TRAVELS if x in curve), "time_s")
    rows = before_retreat(curve, travel, name)
    time_s = curve["time_s"][rows]
    x, y = (in_axis_units(each, curve[each][rows]) for each in (travel, name))
    axes.plot(x, y, color=PALE if labelling.finding and labelling.finding.line else GREY, lw=0.7)
    for stage in labelling.stages or []:
        first, last = np.searchsorted(time_s, [stage.start_s, stage.end_s])
        axes.plot(x[first : last + 1], y[first : last + 1], color=colours[stage.name])
    if finding and finding.line:
        peak = labelling.loading.peak
        loads = finding.line[1] - (peak.zero if peak and name.startswith("differential") else 0)
        line = in_axis_units(travel, finding.line[0]), in_axis_units(name, loads)
        axes.plot(*line, color=INK, linestyle="--", linewidth=0.7)
    axes.set(xlabel=axis_label(travel), ylabel=axis_label(name))
    axes.locator_params(axis="x", nbins=5)
    axes.update_datalim([(0, 0)], updatex=False)
