"""The figure to check stages by: load against time with the AE, and against travel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aecli import limits
from aecli.report.axes import add_legend, axis_label, in_axis_units, shade_stages
from aecli.report.style import GREY, INK, PALE, RED, class_colours, new_figure, shown, styled
from aecli.stages.curves import TRAVELS, load_column
from aecli.stages.labels import Labelling

_MOST_SPECIMENS = 50
_ROW_IN = 2.1
_LARGEST: dict[str, Any] = {"marker": "v", "color": RED, "linestyle": ""}
_BURSTS_DB = 80  # the range of the AE, which fills the lower third of its panel


@styled()
def draw_stages(labellings: Sequence[Labelling]) -> Figure:
    """A row for each specimen, all of which have a curve."""
    limits.check(len(labellings), _MOST_SPECIMENS, "specimens in a figure", "Label fewer at once")
    names = dict.fromkeys(stage.name for each in labellings for stage in each.stages or [])
    colours = class_colours(list(names))
    figure = new_figure(_ROW_IN * len(labellings) + 0.4)
    rows = figure.subplots(len(labellings), 2, squeeze=False, width_ratios=(3, 2))
    entries: dict[str, Artist] = {}
    for (time_axes, travel_axes), labelling in zip(rows, labellings, strict=True):
        _draw_against_time(time_axes, labelling)
        entries |= shade_stages([time_axes], labelling.stages or [], colours)
        _draw_against_travel(travel_axes, labelling, colours)
    if any(each.finding for each in labellings):
        entries["elastic line"] = Line2D([], [], color=INK, linestyle="--", linewidth=0.7)
    if any(len(each.bursts.time_s) for each in labellings):
        entries[f"AE energy, top {_BURSTS_DB} dB"] = Line2D([], [], color=GREY, marker="|", ls="")
        entries["largest burst"] = Line2D([], [], **_LARGEST)
    add_legend(figure, entries)
    return figure


def _draw_against_time(axes: Axes, labelling: Labelling) -> None:
    curve, bursts = labelling.curve, labelling.bursts
    name = load_column(curve)
    load = in_axis_units(name, curve[name])
    axes.plot(curve["time_s"], load, color=INK, linewidth=0.9)
    if len(bursts.time_s):
        level = 1 + 10 * np.log10(bursts.energy / bursts.energy.max()) / _BURSTS_DB
        tops = load.min() + np.ptp(load) / 3 * np.maximum(level, 0.02)
        axes.vlines(bursts.time_s, load.min(), tops, color=GREY, linewidth=0.4, rasterized=True)
        axes.plot(bursts.largest()[0][0], tops.max(), **_LARGEST)
    offset = f", curve moved by {labelling.clock_offset_s:+.2f} s" * bool(labelling.clock_offset_s)
    axes.set_title(shown(labelling.specimen) + offset)
    axes.set(xlabel="Time on the AE clock (s)", ylabel=axis_label(name))
    axes.margins(x=0.02)


def _draw_against_travel(axes: Axes, labelling: Labelling, colours: dict[str, str]) -> None:
    curve, finding = labelling.curve, labelling.finding
    name = load_column(curve)
    travel = finding.abscissa if finding else next((x for x in TRAVELS if x in curve), "time_s")
    # A ram that is drawn back after the test would squeeze the curve into a corner.
    rows = slice(max(curve[travel].argmax(), curve[name].argmax()) + 1)
    time_s = curve["time_s"][rows]
    x, y = (in_axis_units(each, curve[each][rows]) for each in (travel, name))
    axes.plot(x, y, color=PALE)
    for stage in labelling.stages or []:
        first, last = np.searchsorted(time_s, [stage.start_s, stage.end_s])
        axes.plot(x[first : last + 1], y[first : last + 1], color=colours[stage.name])
    if finding:
        line = in_axis_units(travel, finding.line[0]), in_axis_units(name, finding.line[1])
        axes.plot(*line, color=INK, linestyle="--", linewidth=0.7)
    axes.set(xlabel=axis_label(travel), ylabel=axis_label(name))
    axes.locator_params(axis="x", nbins=5)
