"""The field's standard figure: the load, with the rate and the running total of the emission."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aecli import limits
from aecli.analysis.activity import RunningTotal, round_step
from aecli.records.tables import Array, Table, row_count, stacked
from aecli.report.axes import LINEAR_RANGE, add_legend, label_logarithmic
from aecli.report.layout import (
    class_columns,
    new_figure,
    page_width_in,
    set_title,
    share,
    stacked_panels,
)
from aecli.report.picture import Picture
from aecli.report.quantities import axis_label, quantity
from aecli.report.specimens import (
    ENERGIES,
    Abscissa,
    Specimen,
    amount_column,
    amount_name,
    arrange,
    measured_in_all,
    shared_load,
    tabulated,
)
from aecli.report.style import BLUE, INK, RED, SKY, capitalized, power_of_ten
from aecli.report.subset import subject
from aecli.settings.plot import PlotSettings
from aecli.units import split_unit

_AMOUNTS = (*ENERGIES, "counts")
COLUMNS = (*_AMOUNTS, "hits")  # a located event says how many hits it has

_BINS, _MOST_BINS = 250, 20_000
_POINTS = 3000  # per curve, so that a burst is drawn at its own time, not at its bin's start
_MOST_DECADES = 8
_TWIN_COLOURS = {"load": INK, "rate": BLUE, "total": RED}
_TWIN_DASHES = {"load": "-", "rate": ":", "total": "--"}

Frame = dict[str, Axes]  # a panel's axes for "rate", "total" and perhaps "load"
Styles = dict[str, dict[str, Any]]  # of the lines in each of those


@dataclass(frozen=True)
class _Scale:
    """A vertical axis that all panels share."""

    label: str
    unit: float  # the value that is drawn as 1
    limits: tuple[float, float]
    logarithmic: bool


def draw_overview(specimens: Sequence[Specimen], settings: PlotSettings) -> Picture:
    """Specimens overlaid or in panels. One that is alone in its panel has its stages shaded."""
    if settings.activity:
        rated = summed = amount_column(specimens, settings.activity)
    else:
        rated, summed = "events", measured_in_all(specimens, _AMOUNTS) or "events"
    abscissa, load, twin = Abscissa(specimens, settings), shared_load(specimens), settings.twin
    curves = {each.name: abscissa.curve(each) for each in specimens}
    spans = {each: _span_s(each, curves[each.name]) for each in specimens}
    longest_s = max(1e-3, *(end - start for start, end in spans.values()))
    busiest = max(row_count(each.hits) for each in specimens)
    bin_s = settings.bin_s or round_step(longest_s / min(_BINS, 40 + busiest / 8))
    limits.check(int(longest_s / bin_s), _MOST_BINS, "bins", "Give a longer --bin-s")

    lines, numbers = {}, {}
    for each in specimens:
        totals = {name: each.running_total(name) for name in ("hits", "events", rated, summed)}
        edges_s = _edges_s(*_span_s(each, {}), bin_s)
        time_s = _edges_s(*spans[each], bin_s, _POINTS)
        rate, total = totals[rated].rate(time_s, bin_s), totals[summed].before(time_s)
        lines[each] = {"x": abscissa.at(each, time_s), "rate": rate, "total": total}
        numbers[each] = _binned(totals, edges_s, rated, summed)
        if abscissa.column != "time_s":
            numbers[each][abscissa.column] = abscissa.values(each, edges_s[1:])
    scales = {
        "rate": _scale([line["rate"] for line in lines.values()], rated, settings.log, bin_s),
        "total": _scale([line["total"] for line in lines.values()], summed, settings.log),
    }

    arrangement, keys = arrange(specimens, settings), dict[str, Artist]()
    figure, frames, columns = _layout(len(arrangement.panels), ["load"] * bool(load), twin)
    alone, panels = arrangement.in_black, list(zip(frames, arrangement.panels.items(), strict=True))
    for frame, (title, members) in panels:
        if load:
            for each, colour in arrangement.loads(members).items():
                style = _styles(colour, alone, twin)["load"]
                abscissa.draw_load(frame["load"], each, load, **style)
        for each in members:
            styles = _styles(arrangement.colour_of[each], alone, twin)
            for style in styles.values():
                style["lw"] = style.get("lw", 1.1) * arrangement.weight(each, members)
            _draw_activity(frame, lines[each], scales, styles, alone)
        set_title(next(iter(frame.values())), title)
    if alone:  # only now are the limits of the shared axis known
        for frame, (_, members) in panels:
            keys |= abscissa.shade([frame["rate"]] if twin else list(frame.values()), members[0])
    elif twin:
        names = {"load": quantity(load or "").lower(), "rate": "rate", "total": "cumulative"}
        keys = {names[name]: Line2D([], [], color=INK, ls=_TWIN_DASHES[name]) for name in frames[0]}
    labels = {"load": axis_label(load or "")} | {name: s.label for name, s in scales.items()}
    _label(frames, columns, labels, abscissa.label, twin, coloured=alone)
    add_legend(figure, arrangement.legend, arrangement.legend_title, keys)
    figure.align_ylabels([axes for frame in frames for axes in frame.values()] * (not twin))

    series = {"activity": tabulated(numbers)}
    if loaded := {name: curve for name, curve in curves.items() if curve}:
        series["load"] = stacked("specimen", loaded)
    return Picture(figure, stacked("series", series), subject(curves, settings), frames[0]["rate"])


def _span_s(specimen: Specimen, curve: Table) -> tuple[float, float]:
    times = np.append(specimen.hits["time_s"][[0, -1]], curve.get("time_s", []))
    return float(np.nanmin(times)), float(np.nanmax(times))


def _edges_s(start_s: float, end_s: float, bin_s: float, points: int = 0) -> Array:
    """Whole multiples of `bin_s` around a span, and times between them up to about `points`."""
    first, last = math.floor(start_s / bin_s), math.floor(end_s / bin_s) + 1
    per_bin = max(points // (last - first), 1)
    return np.arange(first * per_bin, last * per_bin + 1) / per_bin * bin_s


def _binned(totals: dict[str, RunningTotal], edges_s: Array, rated: str, summed: str) -> Table:
    """The figure's numbers at the end of each bin."""
    table = {"start_s": edges_s[:-1], "end_s": edges_s[1:]}
    for name in dict.fromkeys(("hits", "events", rated)):
        amounts = np.diff(totals[name].before(edges_s))
        rate = f"{name[:-1]}_rate_hz" if name in ("hits", "events") else f"{name}_per_s"
        table |= {name: amounts, rate: amounts / (edges_s[1] - edges_s[0])}
    return table | {f"cumulative_{summed}": totals[summed].before(edges_s[1:])}


def _scale(curves: list[Array], column: str, log: bool | None, bin_s: float = 0) -> _Scale:
    """The axis of a running total or, with `bin_s`, of a rate over that time."""
    values = np.concatenate(curves)
    positive = values[values > 0] if values.max() > 0 else np.ones(1)
    highest = float(positive.max())
    if log is None:
        counted = not bin_s and column in ("hits", "events")  # counts are not skewed by one hit
        log = not counted and bool(highest > LINEAR_RANGE * np.median(positive))
    # Large and small values get a power of ten in the label, not above the axis.
    exponent = math.floor(math.log10(highest))
    exponent = 0 if log or -1 <= exponent <= 4 else exponent
    unit = split_unit(column)[1]
    if bin_s:
        name, unit = f"{amount_name(column).removesuffix('s')} rate", f"{unit or 1}/s"
    else:
        name = f"cumulative {amount_name(column)}"
    unit = f"{power_of_ten(exponent)} {unit.removeprefix('1')}".strip() if exponent else unit
    unit += f", over {bin_s:g} s" if bin_s else ""
    label = capitalized(name) + (f" ({unit})" if unit else "")
    lowest = max(float(positive.min()), highest / 10**_MOST_DECADES)
    ends = (lowest / 2, 2 * highest) if log else (0, 1.05 * highest / 10.0**exponent)
    return _Scale(label, 10.0**exponent, ends, log)


def _layout(count: int, above: list[str], twin: bool) -> tuple[Figure, list[Frame], int]:
    """`count` panels, and how many stand in a row. Each has axes for `above`, rate and total."""
    names, columns = [*above, "rate", "total"], class_columns(count)
    if twin:
        columns = min(columns, max(int(page_width_in() / 3.2), 1))
    rows = math.ceil(count / columns)
    twin_in, stacked_in = 2.7 if count == 1 else 1.9, len(names) * (1.15 if rows == 1 else 0.95)
    figure = new_figure(rows * (twin_in if twin else stacked_in) + 0.65)
    stacks = stacked_panels(figure, count, columns, 1 if twin else len(names))
    share(figure.axes, "x")
    if twin:  # the rate keeps the first axes, so that it lies behind the lines
        stacks = [
            [rate if name == "rate" else rate.twinx() for name in names] for (rate,) in stacks
        ]
    for level in zip(*stacks, strict=True):
        share(level, "y")
    for axes in figure.axes:
        axes.margins(x=0.01)
    return figure, [dict(zip(names, stack, strict=True)) for stack in stacks], columns


def _styles(colour: str, alone: bool, twin: bool) -> Styles:
    """The style of each line. Twin axes differ in colour or, among specimens, in dashes."""
    if not twin:
        rate = {"color": "#555555" if alone else colour, "lw": 0.6}
        return {"load": {"color": colour}, "rate": rate, "total": {"color": colour}}
    if alone:
        return {"load": {"color": INK}, "rate": {"color": SKY, "lw": 0.6}, "total": {"color": RED}}
    return {name: {"color": colour, "ls": ls, "lw": 0.9} for name, ls in _TWIN_DASHES.items()}


def _draw_activity(
    frame: Frame, line: Table, scales: dict[str, _Scale], styles: Styles, alone: bool
) -> None:
    """The area under a single specimen's rate is filled, unless its strain goes back and forth."""
    x = line["x"][np.isfinite(line["x"])]
    filled = alone and len(x) > 0 and np.max(np.maximum.accumulate(x) - x) <= 0.02 * np.ptp(x)
    for name, scale in scales.items():
        axes, values = frame[name], line[name] / scale.unit
        if scale.logarithmic:
            axes.set_yscale("log")
            values = np.maximum(values, scale.limits[0] / 2)  # zero lies just below the axis
        # Without the points inside a level stretch, the steps are the same and the file smaller.
        onward = np.diff(line["x"]) > 0
        level = (np.diff(values[:-1]) == 0) & onward[:-1] & onward[1:]
        kept = np.pad(~level, 1, constant_values=True)
        x, values = line["x"][kept], values[kept]
        if name == "rate" and filled:
            floor = scale.limits[0]
            axes.fill_between(x, floor, values, step="post", color=styles[name]["color"], lw=0.3)
        else:
            axes.plot(x, values, drawstyle="steps-post", **styles[name])
        axes.set_ylim(scale.limits)


def _label(
    frames: list[Frame], columns: int, labels: dict[str, str], x: str, twin: bool, coloured: bool
) -> None:
    """Label the outer axes of the grid. `x` is the label of the horizontal axis."""
    for place, frame in enumerate(frames):
        leftmost = place % columns == 0
        rightmost = place % columns == columns - 1 or place == len(frames) - 1
        for level, (name, axes) in enumerate(frame.items()):
            if axes.get_yscale() == "log":
                label_logarithmic(axes.yaxis)
                axes.tick_params(axis="y", which="minor", length=0)
            if twin:
                colour = _TWIN_COLOURS[name] if coloured else INK
                _place_twin(axes, level, colour, labels[name] * (rightmost if level else leftmost))
            else:
                label = _two_lines(labels[name])
                label = label.replace(", over ", ", over\n") if len(frames) > columns else label
                axes.set_ylabel(label * leftmost)
                axes.tick_params(labelleft=leftmost, labelbottom=name == "total")
        frame["rate" if twin else "total"].set_xlabel(x * (place + columns >= len(frames)))


def _two_lines(label: str) -> str:
    if len(label) <= 13:
        return label
    return label.replace(" ", "\n", 1) if label.startswith("Cum") else label.replace(" (", "\n(")


def _place_twin(axes: Axes, level: int, colour: str, label: str) -> None:
    """The first axis stands on the left, the second on the right and the third beyond it."""
    side, other = ("right", "left") if level else ("left", "right")
    axes.yaxis.set(ticks_position=side, label_position=side)
    axes.spines[other].set_visible(False)
    axes.spines[side].set(visible=True, color=colour)
    axes.tick_params(axis="y", colors=colour, **{f"label{side}": bool(label)})
    axes.set_ylabel(label, c=colour)
    if level == 2:
        axes.spines[side].set(position=("outward", 46), visible=bool(label))
        axes.yaxis.set_visible(bool(label))
