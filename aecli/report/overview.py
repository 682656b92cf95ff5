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
from aecli.report.layout import PAGE_WIDTH_IN, class_columns, new_figure, page_width_in, set_title
from aecli.report.picture import Picture
from aecli.report.quantities import axis_label, in_axis_units, quantity
from aecli.report.specimens import (
    ENERGIES,
    Abscissa,
    Specimen,
    amount_column,
    arrange,
    measured_in_all,
    shared_load,
    specimen_names,
    tabulated,
)
from aecli.report.style import BLUE, INK, RED, SKY, power_of_ten, styled
from aecli.report.subset import subject
from aecli.settings.plot import PlotSettings
from aecli.units import split_unit

_AMOUNTS = (*ENERGIES, "counts")
COLUMNS = (*_AMOUNTS, "hits")  # a located event says how many hits it has

_BINS, _MOST_BINS = 250, 20_000
_POINTS = 3000  # of a curve, so that a burst stands at its own time and not at its bin's start
_MOST_DECADES = 8
_TWIN_COLOURS = {"load": INK, "rate": BLUE, "total": RED}
_TWIN_DASHES = {"load": "-", "rate": ":", "total": "--"}

Part = dict[str, Axes]  # a panel's axes for "rate", "total" and perhaps "load"


@dataclass(frozen=True)
class _Scale:
    """A vertical axis that all panels share."""

    label: str
    unit: float  # the value that is drawn as 1
    limits: tuple[float, float]
    logarithmic: bool


def running_total(specimen: Specimen, column: str) -> RunningTotal:
    """Of a column of the hits, or of the number of "hits" or "events"."""
    if column == "events":
        return RunningTotal(specimen.events["time_s"])
    return RunningTotal(specimen.hits["time_s"], specimen.hits.get(column))


def _amount_name(column: str) -> str:
    return "energy" if column == ENERGIES[0] else quantity(column).lower().replace("marse", "MARSE")


def total_label(column: str) -> str:
    unit = split_unit(column)[1]
    return f"Cumulative {_amount_name(column)}" + (f" ({unit})" if unit else "")


@styled()
def draw_overview(specimens: Sequence[Specimen], settings: PlotSettings) -> Picture:
    """Specimens overlaid or in panels. One that is alone in its panel has its stages shaded."""
    if settings.activity:
        rated = summed = amount_column(specimens, settings.activity)
    else:
        rated, summed = "events", measured_in_all(specimens, _AMOUNTS) or "events"
    abscissa, load = Abscissa(specimens, settings), shared_load(specimens)
    curves = {each.key: abscissa.curve(each) for each in specimens}
    spans = {each.key: _span_s(each, curves[each.key]) for each in specimens}
    longest_s = max(1e-3, *(end - start for start, end in spans.values()))
    busiest = max(row_count(each.hits) for each in specimens)
    bin_s = settings.bin_s or round_step(longest_s / min(_BINS, 40 + busiest / 8))
    limits.check(int(longest_s / bin_s), _MOST_BINS, "bins", "Give a longer --bin-s")

    lines, numbers = {}, {}
    for each in specimens:
        totals = {name: running_total(each, name) for name in ("hits", "events", rated, summed)}
        edges_s = _edges_s(*_span_s(each, {}), bin_s)
        time_s = _edges_s(*spans[each.key], bin_s, _POINTS)
        rate, total = totals[rated].rate(time_s, bin_s), totals[summed].before(time_s)
        lines[each.key] = {"x": abscissa.at(each, time_s), "rate": rate, "total": total}
        numbers[each.key] = _binned(totals, edges_s, rated, summed)
        if abscissa.column != "time_s":
            numbers[each.key][abscissa.column] = abscissa.values(each, edges_s[1:])
    scales = {
        "rate": _scale([line["rate"] for line in lines.values()], rated, settings.log, bin_s),
        "total": _scale([line["total"] for line in lines.values()], summed, settings.log),
    }

    arrangement = arrange(specimens, settings)
    figure, parts = _layout(len(arrangement.panels), load is not None, settings.twin)
    entries, alone = dict(arrangement.entries), arrangement.in_black
    for (title, members), part in zip(arrangement.panels.items(), parts, strict=True):
        for each in {each.name: each for each in members}.values():
            if load and (curve := curves[each.key]):
                x, y = (in_axis_units(name, curve[name]) for name in (abscissa.column, load))
                styles = _styles(arrangement.load_colour(each, members), alone, settings.twin)
                part["load"].plot(x, y, **styles["load"])
                part["load"].update_datalim([(0, 0)], updatex=False)  # a load's axis starts at 0
        for each in members:
            styles = _styles(arrangement.colour_of[each.key], alone, settings.twin)
            for style in styles.values():
                style["lw"] = style.get("lw", 1.1) * arrangement.weight(each, members)
            _draw_activity(part, lines[each.key], scales, styles, alone)
        if title:
            set_title(
                next(iter(part.values())),
                title,
                PAGE_WIDTH_IN / (_columns(len(parts), settings.twin) + 0.6),
            )
    for members, part in zip(arrangement.panels.values(), parts, strict=True):
        if alone:
            behind = [part["rate"]] if settings.twin else list(part.values())
            entries |= abscissa.shade(behind, members[0])
    _label(parts, scales, load, abscissa.label, settings.twin, coloured=alone)
    if settings.twin and not alone:
        entries |= _dash_keys(parts[0], load)
    add_legend(figure, entries, arrangement.legend_title)
    figure.align_ylabels([axes for part in parts for axes in part.values()] * (not settings.twin))

    series = {"activity": tabulated(specimens, numbers)}
    if loaded := {each.name: curves[each.key] for each in specimens if curves[each.key]}:
        series["load"] = stacked("specimen", loaded)
    whose = subject(specimen_names(specimens), settings)
    return Picture(figure, stacked("series", series), whose, main=parts[0]["rate"])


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
    """Of a running total or, with `bin_s`, of a rate over that time."""
    values = np.concatenate(curves)
    positive = values[values > 0] if values.max() > 0 else np.ones(1)
    highest = float(positive.max())
    if log is None:
        counted = not bin_s and column in ("hits", "events")  # no single hit dwarfs the others
        log = not counted and bool(highest > LINEAR_RANGE * np.median(positive))
    # Large and small values get a power of ten in the label, not above the axis.
    exponent = math.floor(math.log10(highest))
    exponent = 0 if log or -1 <= exponent <= 4 else exponent
    unit = split_unit(column)[1]
    if bin_s:
        name, unit = f"{_amount_name(column).removesuffix('s')} rate", f"{unit or 1}/s"
    else:
        name = f"cumulative {_amount_name(column)}"
    unit = f"{power_of_ten(exponent)} {unit.removeprefix('1')}".strip() if exponent else unit
    unit += f", over {bin_s:g} s" if bin_s else ""
    label = name[0].upper() + name[1:] + (f" ({unit})" if unit else "")
    lowest = max(float(positive.min()), highest / 10**_MOST_DECADES)
    ends = (lowest / 2, 2 * highest) if log else (0, 1.05 * highest / 10.0**exponent)
    return _Scale(label, 10.0**exponent, ends, log)


def _columns(count: int, twin: bool) -> int:
    return min(class_columns(count), max(int(page_width_in() / 3.2), 1) if twin else count)


def _layout(count: int, loaded: bool, twin: bool) -> tuple[Figure, list[Part]]:
    """`count` panels, each a stack of axes or, with `twin`, one frame with several."""
    names = ["load", "rate", "total"] if loaded else ["rate", "total"]
    columns = _columns(count, twin)
    rows = math.ceil(count / columns)
    twin_in, stacked_in = 2.7 if count == 1 else 1.9, len(names) * (1.15 if rows == 1 else 0.95)
    figure = new_figure(rows * (twin_in if twin else stacked_in) + 0.65)
    stack = 1 if twin else len(names)
    grid = figure.add_gridspec(rows * stack, columns)
    parts: list[Part] = []
    for place in range(count):
        row, column = divmod(place, columns)
        first = parts[0]["rate"] if parts else None
        if twin:
            # The rate is drawn first, so that it lies behind the lines.
            rate = figure.add_subplot(grid[row, column], sharex=first)
            part = {name: rate if name == "rate" else rate.twinx() for name in names}
        else:
            part = {}
            for level, name in enumerate(names):
                part[name] = figure.add_subplot(grid[row * stack + level, column], sharex=first)
                first = first or part[name]
        for name, axes in part.items():
            axes.margins(x=0.01)
            if parts:
                axes.sharey(parts[0][name])
        parts.append(part)
    return figure, parts


def _styles(colour: str, alone: bool, twin: bool) -> dict[str, dict[str, Any]]:
    """Twin axes are told apart by colour or, where colours are specimens, by dashes."""
    if not twin:
        rate = {"color": "#555555" if alone else colour, "lw": 0.6}
        return {"load": {"color": colour}, "rate": rate, "total": {"color": colour}}
    if alone:
        return {"load": {"color": INK}, "rate": {"color": SKY, "lw": 0.6}, "total": {"color": RED}}
    return {name: {"color": colour, "ls": ls, "lw": 0.9} for name, ls in _TWIN_DASHES.items()}


def _draw_activity(
    part: Part,
    line: Table,
    scales: dict[str, _Scale],
    styles: dict[str, dict[str, Any]],
    alone: bool,
) -> None:
    """A lone specimen's rate is filled, unless its strain goes back and forth."""
    x = line["x"][np.isfinite(line["x"])]
    filled = alone and len(x) > 0 and np.max(np.maximum.accumulate(x) - x) <= 0.02 * np.ptp(x)
    for name, scale in scales.items():
        axes, values = part[name], line[name] / scale.unit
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
    parts: list[Part],
    scales: dict[str, _Scale],
    load: str | None,
    x_label: str,
    twin: bool,
    coloured: bool,
) -> None:
    """Label the outer axes of the grid."""
    labels = {name: scale.label for name, scale in scales.items()}
    labels |= {"load": axis_label(load)} if load else {}
    columns = parts[0]["rate"].get_gridspec().ncols  # type: ignore[union-attr]
    for place, part in enumerate(parts):
        leftmost = place % columns == 0
        rightmost = place % columns == columns - 1 or place == len(parts) - 1
        lowest = place + columns >= len(parts)
        for level, (name, axes) in enumerate(part.items()):
            if name in scales and scales[name].logarithmic:
                label_logarithmic(axes.yaxis)
                axes.tick_params(axis="y", which="minor", length=0)
            if twin:
                colour = _TWIN_COLOURS[name] if coloured else INK
                _place_twin(axes, level, colour, leftmost if level == 0 else rightmost)
                axes.set_ylabel(labels[name] * (leftmost if level == 0 else rightmost), c=colour)
            else:
                label = _two_lines(labels[name])
                label = label.replace(", over ", ", over\n") if len(parts) > columns else label
                axes.set_ylabel(label * leftmost)
                axes.tick_params(labelleft=leftmost, labelbottom=name == "total")
        part["rate" if twin else "total"].set_xlabel(x_label * lowest)


def _two_lines(label: str) -> str:
    if len(label) <= 13:
        return label
    return label.replace(" ", "\n", 1) if label.startswith("Cum") else label.replace(" (", "\n(")


def _place_twin(axes: Axes, level: int, colour: str, labelled: bool) -> None:
    """The first axis stands on the left, the second on the right and the third beyond it."""
    side, other = ("right", "left") if level else ("left", "right")
    axes.yaxis.set_ticks_position(side)  # type: ignore[arg-type]
    axes.yaxis.set_label_position(side)  # type: ignore[arg-type]
    axes.spines[other].set_visible(False)
    axes.spines[side].set(visible=True, color=colour)
    axes.tick_params(axis="y", colors=colour, **{f"label{side}": labelled})
    if level == 2:
        axes.spines[side].set(position=("outward", 46), visible=labelled)
        axes.yaxis.set_visible(labelled)


def _dash_keys(part: Part, load: str | None) -> dict[str, Artist]:
    names = {"load": quantity(load or "").lower(), "rate": "rate", "total": "cumulative"}
    return {names[name]: Line2D([], [], color=INK, ls=_TWIN_DASHES[name]) for name in part}
