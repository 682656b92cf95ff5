"""Figures of a summary: its groups, specimens and stages, and the channels and load curves."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aecli import limits
from aecli.errors import AecliError, suggestion
from aecli.learning.classes import ordered_classes
from aecli.records.summary import ERRORS, Summary
from aecli.records.tables import Array, Table, as_text, row_count, stacked, take
from aecli.report.answer import counted
from aecli.report.axes import (
    MOST_NAMED_SPECIMENS,
    add_legend,
    label_logarithmic,
    name_columns,
    name_specimens,
    scale_large_values,
    set_logarithmic,
)
from aecli.report.layout import new_figure, panels, panels_of_rows, panels_per_row, set_title
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.quantities import corrected_p, described, measured, p_text, usual_of_stages
from aecli.report.style import GREY, INK, PALE, class_colours, label_title, wrapped
from aecli.report.subset import colours_of
from aecli.settings.plot import PlotSettings

_OF_SPECIMENS = ("hits", "total_energy_aj", "b_value", "tensile_share", "peak_stress_pa")
_BARS = {"deviation": "mean ± standard deviation", "interval": "mean and its 95 % interval"}
_NO_GROUP = "not given"
_MOST_PANELS = 40
_MOST_WITH_ERRORS = 3  # with more specimens, their scatter is shown in place of error bars
_LINEAR_RANGE = 100
# The pairs of a peak and a slope to draw against each other. The first that is known is taken.
_PEAKS_AND_SLOPES = (
    ("peak_stress_pa", "modulus_pa"),
    ("peak_load_n", "stiffness_n_per_m"),
    ("peak_stress_pa", "peak_time_s"),
    ("peak_load_n", "peak_time_s"),
)
_MOST_MARKED = 7  # curves, one for each colour


def _chosen(known: Sequence[str], usual: Sequence[str], settings: PlotSettings) -> list[str]:
    for name in settings.features or ():
        if name not in known:
            raise AecliError(f"has no values of '{name}' to draw", suggestion(name, known))
    names = list(dict.fromkeys(settings.features or [name for name in usual if name in known]))
    limits.check(len(names), _MOST_PANELS, "quantities", "Choose some with --features")
    return names


def _grid(count: int, categories: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """Panels with a column for each category. Slanting names stand only below the lowest."""
    per_row = 2 if len(categories) > 8 else panels_per_row(count, 4)
    figure, all_axes = panels(count, per_row, 1.6 if count > per_row else 2.0)
    for axes in all_axes:
        name_columns(axes, categories, room=100 // per_row)
        axes.set_xlim(-0.6, len(categories) - 0.4)
    if (names := all_axes[0].get_xticklabels())[0].get_rotation():
        for axes in all_axes[:-per_row]:
            axes.tick_params(labelbottom=False)
        rows = 2 if count > per_row and count % per_row else 1  # the rows that show these names
        longest = max(len(name.get_text()) for name in names)
        figure.set_figheight(figure.get_figheight() + rows * 0.05 * longest)
    return figure, all_axes


def _scale(axes: Axes, values: Array, axis: str = "y") -> None:
    """Make an axis logarithmic if its values span decades."""
    positive = values[values > 0]
    if len(positive) and not (values < 0).any() and positive.max() > _LINEAR_RANGE * positive.min():
        set_logarithmic(axes, axis, values)
        label_logarithmic(getattr(axes, f"{axis}axis"))
        axes.minorticks_off()
    else:
        axes.locator_params(axis=axis, nbins=4 if axis == "y" else 2, steps=[1, 2, 5, 10])  # type: ignore[arg-type]
        scale_large_values(getattr(axes, f"{axis}axis"))


def _group_colours(summary: Summary, settings: PlotSettings) -> tuple[dict[str, str], ...]:
    """The colour of each specimen, and of each group if every specimen is in only one."""
    names = summary.specimens["specimen"].tolist()
    if summary.by not in summary.specimens:
        return dict.fromkeys(names, GREY), {}
    groups = as_text(summary.specimens[summary.by]).tolist()
    colours = colours_of(ordered_classes(groups), settings.classes, "")
    colours |= {_NO_GROUP: GREY} if "" in groups else {}
    return {name: colours[g or _NO_GROUP] for name, g in zip(names, groups, strict=True)}, colours


def _picture(figure: Figure, numbers: Table, specimens: Array) -> Picture:
    return Picture(figure, numbers, counted(len(set(specimens)), "specimen"))


def draw_groups(summary: Summary, settings: PlotSettings) -> Picture:
    """Each group's specimens, beside their mean and its standard deviation or interval."""
    if not row_count(summary.groups):
        raise NothingToDraw("compares no groups", "Give aecli summarize --by LABEL")
    compared, members = list(dict.fromkeys(summary.groups["quantity"].tolist())), summary.members
    varying = [name for name in compared if np.nanmax(members[name]) > np.nanmin(members[name])]
    names = _chosen(compared, varying or compared, settings)
    groups = list(dict.fromkeys(as_text(summary.groups["group"]).tolist()))
    colours, of_member = colours_of(groups, settings.classes, ""), as_text(members[summary.by])
    p_values = corrected_p(summary)

    figure, all_axes = _grid(len(names), groups)
    means, points = {}, {}
    for axes, name in zip(all_axes, names, strict=True):
        quantity, values = described(name), members[name]
        own = take(summary.groups, summary.groups["quantity"] == name)
        for place, group in enumerate(groups):
            heights = quantity.factor * values[of_member == group]
            spread = np.linspace(-0.1, 0.1, len(heights) + 2)[1:-1]
            axes.plot(place - 0.14 + spread, heights, "o", c=colours[group], mew=0)
        places = np.array([groups.index(each) for each in as_text(own["group"])]) + 0.16
        axes.plot(places, quantity.factor * own["mean"], "_", color=INK, ms=7, mew=1.3)
        ends = quantity.factor * quantity.bars(own, settings.error_bars)
        axes.vlines(places, *ends, color=INK, linewidth=0.7)
        _scale(axes, quantity.factor * values)
        p = p_values.get(name)
        test = "" if p is None else f"p {'= ' * (p >= 0.001)}{p_text(p)}"
        set_title(axes, quantity.label, 7.5, below=test)
        means[name] = {key: column for key, column in own.items() if key != "quantity"}
        points[name] = {"group": of_member, "specimen": members["specimen"], "value": values}
    keys = {
        "specimen": Line2D([], [], color=GREY, marker="o", ls="", mew=0),
        _BARS[settings.error_bars]: Line2D([], [], color=INK, marker="+", ls="", ms=8),
    }
    correction = "; p is corrected for the number of quantities" * bool(p_values)
    add_legend(figure, title=f"By {label_title(summary.by)}{correction}", keys=keys)
    numbers = {"group": stacked("quantity", means), "specimen": stacked("quantity", points)}
    return _picture(figure, stacked("series", numbers), members["specimen"])


def draw_specimens(summary: Summary, settings: PlotSettings) -> Picture:
    """A row per specimen."""
    table, known = summary.specimens, measured(summary.specimens, summary.labels)
    usual = [*_OF_SPECIMENS, *["peak_load_n"] * ("peak_stress_pa" not in known)]
    names, count = _chosen(known, usual, settings), row_count(table)
    limits.check(len(names), 6, "quantities side by side", "Give fewer --features")
    colour_of, legend = _group_colours(summary, settings)
    painted = list(colour_of.values())

    figure, all_axes = panels_of_rows(len(names), 0.2 + 0.15 * min(count, MOST_NAMED_SPECIMENS))
    for axes, name in zip(all_axes, names, strict=True):
        values = described(name).factor * table[name]
        if ERRORS.get(name) in table:
            errors = described(name).factor * table[ERRORS[name]]
            axes.hlines(range(count), values - errors, values + errors, color=painted, lw=0.8)
        axes.scatter(values, range(count), 14, painted, linewidths=0)
        axes.set_xlabel(wrapped(described(name).label, 6 / len(names)))
        axes.grid(axis="y")
        _scale(axes, values, "x")
    name_specimens(all_axes[0], list(colour_of))
    add_legend(figure, legend, label_title(summary.by))
    return _picture(figure, {name: table[name] for name in ("specimen", *names)}, table["specimen"])


def draw_stages(summary: Summary, settings: PlotSettings) -> Picture:
    """A line per specimen through its stages."""
    if not row_count(table := summary.stages):
        raise NothingToDraw("has no stages", "Give the hits their stages with aecli label")
    usual = [*usual_of_stages(table), "correlation_dimension", "fault_thickness_m"]
    names = _chosen(measured(table, summary.labels), usual, settings)
    stages = ordered_classes(table["stage"].tolist(), table["stage"].tolist())
    places = np.array([stages.index(stage) for stage in table["stage"]])
    colour_of, legend = _group_colours(summary, settings)

    figure, all_axes = _grid(len(names), stages)
    specimens = list(dict.fromkeys(table["specimen"].tolist()))
    for axes, name in zip(all_axes, names, strict=True):
        values = described(name).factor * table[name]
        for specimen in specimens:
            rows = np.flatnonzero(table["specimen"] == specimen)
            rows, colour = rows[np.argsort(places[rows])], colour_of[specimen]
            axes.plot(places[rows], values[rows], "o-", color=colour, lw=0.6, ms=3, mew=0)
            if ERRORS.get(name) in table and len(specimens) <= _MOST_WITH_ERRORS:
                errors = described(name).factor * table[ERRORS[name]][rows]
                axes.vlines(places[rows], *values[rows] + [-errors, errors], color=colour, lw=0.6)
        _scale(axes, values)
        set_title(axes, described(name).label, 7.5)
    add_legend(figure, legend, label_title(summary.by))
    numbers = {name: table[name] for name in ("specimen", "stage", *names)}
    return _picture(figure, numbers, table["specimen"])


def draw_channels(summary: Summary) -> Picture:
    """A row for each specimen, and in it a mark for each channel."""
    if not row_count(table := summary.channels):
        raise NothingToDraw("has no hits by channel", "Give aecli summarize hits or features")
    names = list(dict.fromkeys(table["specimen"].tolist()))
    channels, places = np.unique(table["channel"], return_inverse=True)
    colours = class_colours([f"{each:g}" for each in channels], ordered=False)
    painted = np.array(list(colours.values()))[places].tolist()
    rows = np.array([names.index(name) for name in table["specimen"].tolist()])
    rows = rows + np.linspace(-0.45, 0.45, len(channels) + 2)[1 + places]

    known = [name for name in ("faint_db", "background_db", "first_s") if name in measured(table)]
    row_in, named = min(0.09 + 0.04 * len(channels), 0.35), min(len(names), MOST_NAMED_SPECIMENS)
    figure, (counts, *others) = panels_of_rows(1 + len(known), 0.1 + row_in * named)
    panel_of = dict(zip(known, others, strict=True))
    counts.scatter(table["hits"], rows, 10, painted, linewidths=0)
    counts.set(xscale="log", xlabel="Hits")
    label_logarithmic(counts.xaxis)
    if axes := panel_of.get("faint_db"):
        axes.hlines(rows, table["faint_db"], table["highest_db"], painted, linewidth=0.7)
        axes.scatter(table["median_db"], rows, 10, painted, linewidths=0)
        clipped = table["clipped_hits"] > 0
        axes.plot(table["highest_db"][clipped], rows[clipped], "x", color=INK, ms=3, mew=0.6)
        axes.set_xlabel("Amplitude (dB): faint, median and highest; × is clipped")
    if axes := panel_of.get("background_db"):
        axes.scatter(table["background_db"], rows, 10, painted, linewidths=0)
        axes.set_xlabel("Noise before a hit (dB)")
    if axes := panel_of.get("first_s"):
        axes.hlines(rows, table["first_s"], table["last_s"], painted, linewidth=1.2)
        axes.set_xlabel("From the first hit\nto the last (s)")
    for axes, row in product(figure.axes, range(0, named, 2)):
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
    name_specimens(counts, names)
    add_legend(figure, colours, "Channel")
    return _picture(figure, table, table["specimen"])


def draw_loads(summary: Summary) -> Picture:
    """Each curve's rise, and each specimen's peak and slope. The odd ones are marked."""
    if not row_count(shapes := summary.shapes):
        raise NothingToDraw("has no load curves", "Give the hits their curves with aecli label")
    odd = summary.checks["specimen"][summary.checks["check"] == "load_curve"].tolist()
    colours, table = class_colours(list(dict.fromkeys(odd))[:_MOST_MARKED]), summary.specimens
    pair = next((pair for pair in _PEAKS_AND_SLOPES if set(pair) <= set(measured(table))), None)

    figure = new_figure(3.0)
    rises, *others = figure.subplots(1, 2 if pair else 1, squeeze=False)[0]
    for name in sorted(dict.fromkeys(shapes["specimen"].tolist()), key=colours.__contains__):
        own, colour = take(shapes, shapes["specimen"] == name), colours.get(name, PALE)
        rises.plot(100 * own["travel_share"], 100 * own["load_share"], color=colour)
    rises.set(xlabel="Travel, or time, up to the peak (%)", ylabel="Rise of the load (%)")
    if pair:
        y, x = (described(name).factor * table[name] for name in pair)
        others[0].scatter(x, y, 16, [colours.get(name, GREY) for name in table["specimen"]])
        others[0].set(xlabel=described(pair[1]).label, ylabel=described(pair[0]).label)
    add_legend(figure, colours, "Unlike the others")
    return _picture(figure, shapes, shapes["specimen"])
