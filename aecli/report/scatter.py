"""Scatter plots of any number of hits. They are not sampled, so no outlier is lost.

A panel is a grid of cells, each as large as a dot. Where hits are many, one dot stands for all
those in its cell. Either way, a dot's colour or shade shows how many the cell holds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize

from aecli.columns import is_feature
from aecli.records.tables import Array, Table, is_text, take
from aecli.report.axes import (
    add_colour_bar,
    add_legend,
    label_logarithmic,
    scale_large_values,
    set_logarithmic,
    tick_whole_numbers,
    wants_logarithm,
)
from aecli.report.layout import (
    MM_PER_IN,
    class_columns,
    is_narrow,
    page_width_in,
    panels,
    set_title,
    share,
)
from aecli.report.picture import NothingToDraw, Picture, is_named
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.specimens import Abscissa, add_loads, bare_specimens
from aecli.report.style import INK, shown
from aecli.report.subset import (
    Classes,
    Subset,
    column_meant,
    is_quantity,
    require_column,
    say_left_out,
)
from aecli.settings.plot import PlotSettings

_MOST_SINGLE = 20_000  # up to this many hits in a panel, each has its own dot
_DENSE = 8  # density is shown if the fullest cell has at least this many hits
_DARKEST = 0.3  # the brightness of a class's colour in the fullest cell
_LONE_DOT_PT = 2.2  # the least size of an isolated dot, so that an outlier shows in print
# The scale starts with a dark colour, so that a single hit shows on white paper.
_RAMP = ListedColormap(colormaps["viridis"](np.linspace(0, 0.95, 243)))
_MARGIN = 0.025
_FEW_WHOLE_NUMBERS = 40


@dataclass(frozen=True)
class Dots:
    """The dots of one panel, in the order of drawing."""

    axes: Axes
    x: Array
    y: Array
    rows: Array  # of the hit at which each is drawn
    hits: Array  # how many hits each stands for
    in_cell: Array  # how many hits its cell holds
    diameter_pt: Array

    def paint(self, rgba: Array, order: Array | slice = slice(None)) -> None:
        x, y, areas = self.x[order], self.y[order], self.diameter_pt[order] ** 2
        self.axes.scatter(x, y, areas, rgba[order], lw=0, rasterized=len(x) > 2000, zorder=2)


def place_dots(
    axes: Axes, x: Array, y: Array, rows: Array, size_in: tuple[float, float], classes: Classes
) -> Dots:
    """Choose dots for the hits at `rows`. The axes must have their scales and limits already.

    The hit that stands for a cell is chosen at random, with odds that favour small classes.
    """
    usual_pt = float(np.clip(np.sqrt(900 * size_in[0] * size_in[1] / max(len(rows), 1)), 1.5, 3.2))
    shape = [max(int(72 * inches / (usual_pt / 1.25)), 1) for inches in size_in]
    cell, inside = np.zeros(len(rows), np.intp), np.ones(len(rows), bool)
    for axis, values, count in zip((axes.xaxis, axes.yaxis), (x, y), shape, strict=True):
        scale = axis.get_transform().transform
        low, high = scale(np.array(axis.get_view_interval(), float))
        place = (scale(values[rows]) - low) * (count / (high - low))
        inside &= (place >= 0) & (place <= count)
        cell = cell * count + np.clip(place, 0, count - 1, out=place).astype(np.intp)
    if not inside.all():
        rows, cell = rows[inside], cell[inside]
    counts, codes = np.bincount(cell, minlength=np.prod(shape)), classes.codes[rows]
    ranks, sizes = np.random.default_rng(0).standard_exponential(len(rows)), np.bincount(codes)
    if classes.are_files:  # a hit that is in several files gets the colour of the smallest file
        ranks = ranks / (1 + ranks) + np.argsort(np.argsort(sizes, kind="stable"))[codes]
    else:
        ranks *= sizes[codes]
    if merged := len(rows) > _MOST_SINGLE:
        least = np.full(len(counts), np.inf)
        np.minimum.at(least, cell, ranks)
        winners = np.flatnonzero(ranks == least[cell])
        rows, cell, ranks = rows[winners], cell[winners], ranks[winners]
    order = np.argsort(-ranks)
    rows, cell = rows[order], cell[order]
    # Enlarge isolated dots so that they show, and dots in filled areas so that no white specks do.
    taken = np.pad(counts.reshape(shape) > 0, 3, mode="edge")
    filled = np.lib.stride_tricks.sliding_window_view(taken, (7, 7)).mean(axis=(2, 3)).ravel()[cell]
    sizes_pt = [max(usual_pt, _LONE_DOT_PT), 1.5 * usual_pt]
    diameter_pt = np.select([filled < 0.07, merged & (filled > 0.95)], sizes_pt, usual_pt)
    hits = counts[cell] if merged else np.ones_like(rows)
    return Dots(axes, x[rows], y[rows], rows, hits, counts[cell], diameter_pt)


def paint_classes(panels: Sequence[Dots], classes: Classes) -> str:
    """Each dot in its class's colour, darker where hits are dense. Returns a legend's title.

    With no classes, the colour itself is the density.
    """
    fullest = max(each.in_cell.max(initial=1) for each in panels)
    dense = fullest >= _DENSE
    if dense and not classes.title:
        scale = ScalarMappable(LogNorm(1, fullest), _RAMP)
        for dots in panels:
            dots.paint(scale.to_rgba(dots.in_cell), np.argsort(dots.in_cell, kind="stable"))
        _add_bar(panels, scale, "Hits on one spot")
        return ""
    for dots in panels:
        rgba = classes.rgba(dots.rows)
        if dense:
            density = np.log(dots.in_cell) / np.log(fullest)
            rgba[:, :3] *= 1 - (1 - _DARKEST) * density[:, None] ** 2
        dots.paint(rgba)
    return classes.title + ", darker where dense" * bool(dense)


def _add_bar(panels: Sequence[Dots], scale: ScalarMappable, label: str, **options: Any) -> None:
    shrink = min(2.4 / page_width_in(), 0.8)
    all_axes = [dots.axes for dots in panels]
    add_colour_bar(all_axes, scale, label, shrink=shrink, aspect=30, pad=0.03, **options)


@dataclass(frozen=True)
class Coordinate:
    """What one axis shows."""

    label: str
    values: Array  # in the unit of the label; NaN where a hit has none
    logarithmic: bool = False
    ends: tuple[float, float] | None = None
    names: Sequence[str] = ()  # of a label, whose classes stand at 0, 1, 2 and so on

    @classmethod
    def of(
        cls,
        column: str,
        values: Array,
        settings: PlotSettings,
        axis: str,
        usually_logarithmic: bool = False,
    ) -> "Coordinate":
        """Of SI `values` on the `axis` "x" or "y", with the scale and the limits asked for."""
        label, limits = axis_label(column), settings.axis_ends()
        named = (ends for name, ends in limits.items() if is_named(label, name))
        ends, values = next(named, limits.get(f"--{axis}lim")), in_axis_units(column, values)
        if (logarithmic := getattr(settings, f"log_{axis}")) is None:
            usual = False if ends and min(ends) <= 0 else usually_logarithmic or None
            asked = usual if settings.log is None else settings.log
            logarithmic = wants_logarithm(column, values[np.isfinite(values)], asked)
        return cls(label, values, logarithmic, ends)

    def set_up(self, axes: Axes, name: str, drawn: Array) -> None:
        """Give the axis "x" or "y" the scale and the limits that hold the `drawn` hits."""
        axis, values = getattr(axes, f"{name}axis"), self.values[drawn]
        low, high = values.min(), values.max()
        if self.logarithmic:
            set_logarithmic(axes, name, values)
        low, high = axis.get_transform().transform(np.array([low, high]))
        margin = _MARGIN * (high - low) or 0.05 * abs(high) or 1
        ends = axis.get_transform().inverted().transform(np.array([low - margin, high + margin]))
        axes.set(**{f"{name}lim": self.ends or ends})
        if self.names:
            axis.set_ticks(range(len(self.names)), [shown(each, 20) for each in self.names])
        elif axis.get_scale() != "linear":
            label_logarithmic(axis)
        else:
            scale_large_values(axis)
            if high - low < _FEW_WHOLE_NUMBERS and (values == np.round(values)).all():
                tick_whole_numbers(axis)


def _paint_values(panels: Sequence[Dots], shade: Coordinate) -> None:
    """Each dot in the colour of its hit's value. A few extremes do not stretch the scale."""
    drawn = np.concatenate([shade.values[dots.rows] for dots in panels])
    drawn = drawn[drawn > 0] if shade.logarithmic else drawn
    low, high = np.percentile(drawn if len(drawn) else [1, 10], [0.5, 99.5])
    scale = ScalarMappable((LogNorm if shade.logarithmic else Normalize)(low, high), _RAMP)
    for dots in panels:
        dots.paint(scale.to_rgba(np.fmax(shade.values[dots.rows], low)))
    _add_bar(panels, scale, shade.label, extend="both")


class Scatter:
    """A panel for each class of `parted`, all on the same axes, and `others` empty ones after them.

    The dots have the `colours` or, if there is one, that of the quantity `shade`.
    """

    def __init__(
        self,
        x: Coordinate,
        y: Coordinate,
        colours: Classes,
        parted: Classes,
        settings: PlotSettings,
        shade: Coordinate | None = None,
        others: int = 0,
    ) -> None:
        drawn = np.isfinite(x.values) & np.isfinite(y.values) & (colours.codes >= 0)
        drawn &= (parted.codes >= 0) & (np.isfinite(shade.values) if shade else True)
        if not drawn.any():
            finding = f"has no hit with both {x.label} and {y.label}"
            raise NothingToDraw(finding, "Choose other columns")
        members = {name: rows[drawn[rows]] for name, rows in parted.members().items()}
        members = {name: rows for name, rows in members.items() if len(rows)}
        count = len(members) + others
        columns = class_columns(count)
        if count == 2 and (x.label == axis_label("time_s") or is_narrow()):
            columns = 1
        rows, width_in = math.ceil(count / columns), page_width_in() / columns
        height_in = min(0.8 * width_in + 0.15, 3.0 if count == 1 else 2.6 if rows == 1 else 2.0)
        self.figure, all_axes = panels(count, columns, height_in)
        self.figure.set_figheight(self.figure.get_figheight() + 0.35)
        if settings.height_mm:
            height_in = (settings.height_mm / MM_PER_IN - 0.75) / rows
        size_in = (max(width_in - 0.7 / columns - 0.15, 0.5), max(height_in - 0.35, 0.5))
        share(all_axes[: len(members)])  # first, or they would not follow a change of scale
        x.set_up(all_axes[0], "x", drawn)
        y.set_up(all_axes[0], "y", drawn)
        self.dots: list[Dots] = []
        for place, (name, own) in enumerate(members.items()):
            axes, lowest = all_axes[place], place + columns >= len(members)
            axes.set(xlabel=x.label * lowest, ylabel=y.label * (place % columns == 0))
            axes.tick_params(labelbottom=lowest, labelleft=place % columns == 0)
            set_title(axes, parted.heading(name))
            self.dots.append(place_dots(axes, x.values, y.values, own, size_in, colours))
        self.others, self._colours, self._parted = all_axes[len(members) :], colours, parted
        if shade:
            _paint_values(self.dots, shade)
        self._legend_title = "" if shade else paint_classes(self.dots, colours)

    def add_legend(self, keys: Mapping[str, Artist]) -> None:
        colours = self._colours.colours if self._colours.title else {}
        add_legend(self.figure, colours, self._legend_title, keys)

    def numbers(self, columns: Table) -> Table:
        """A row for each dot, with the `columns` of its hit."""
        rows = np.concatenate([np.sort(dots.rows) for dots in self.dots])
        hits = np.concatenate([dots.hits[np.argsort(dots.rows)] for dots in self.dots])
        table = {"panel": self._parted.names(rows)} if self._parted.title else {}
        table["class"] = self._colours.names(rows)
        return table | take(columns, rows) | {"hits_in_dot": hits}


def draw_scatter(subset: Subset) -> Picture:
    """Any column against any other. Against time, the load is laid over the hits."""
    hits, settings = subset.hits, subset.settings
    for name in filter(None, (settings.x, settings.y)):
        require_column(hits, column_meant(hits, name))
    across = column_meant(hits, settings.x or "time_s")
    up = column_meant(hits, settings.y or "amplitude_db")
    by, timed = column_meant(hits, settings.by or ""), across == "time_s"
    shaded = by if by and not settings.panels and is_quantity(hits, by) else None
    named = [name for name in (across, up, shaded) if name]
    first = hits.table({*named} - {*filter(is_feature, named)}, np.arange(1))
    numeric = [name for name in named if name not in first or not is_text(first[name])]
    table = subset.numbers(*numeric)
    if empty := [name for name in numeric if name not in table]:
        raise NothingToDraw(f"has no values of {empty[0]}", "Choose other columns with --x and --y")
    for name, values in table.items():
        say_left_out(~np.isfinite(values), name)
    x, y = _coordinate(subset, table, across, "x"), _coordinate(subset, table, up, "y")

    several = len(hits.specimens) > 1 and settings.specimen is None
    colours = plain = Classes.one(len(subset))
    if not shaded and (by or settings.panels or (timed and several and not settings.panels_by)):
        colours = subset.colours("specimen" if several and not by else "")
    parted = subset.panels(colours)
    if settings.panels:  # the titles name the classes, so the colour can show the density
        colours = plain
    shade = Coordinate.of(shaded, table[shaded], PlotSettings(), "y") if shaded else None
    drawn = Scatter(x, y, colours, parted, settings, shade)
    drawn.add_legend(_add_loads(subset, drawn.dots, colours) if timed else {})
    numbers = drawn.numbers(table | subset.table("hit_id"))
    return Picture(drawn.figure, numbers, subset.subject(colours))


def _coordinate(subset: Subset, table: Table, column: str, axis: str) -> Coordinate:
    """A label's classes stand side by side, each as a strip. Its names are added to `table`."""
    if column in table and not is_text(table[column]):
        return Coordinate.of(column, table[column], subset.settings, axis)
    classes = subset.divided(column)
    table[column] = classes.names()
    spread = np.random.default_rng(ord(axis)).uniform(-0.35, 0.35, len(classes.codes))
    places = np.where(classes.codes < 0, np.nan, classes.codes + spread)
    return Coordinate(axis_label(column), places, names=list(classes.colours))


def _add_loads(subset: Subset, panels: Sequence[Dots], colours: Classes) -> dict[str, Artist]:
    """Over each panel, the loads of the specimens in it: in black, unless they are several."""
    specimens, coded, lines = bare_specimens(subset), subset.coded("specimen"), {}
    for dots in panels:
        codes, first = np.unique(coded.codes[dots.rows], return_index=True)
        tinted = len(codes) > 1 and colours.title
        lines[dots.axes] = {
            specimens[name]: colours.colours[group] if tinted else INK
            for name, group in zip(coded.names[codes], colours.names(dots.rows[first]), strict=True)
        }
    return add_loads(lines, Abscissa([], subset.settings))
