"""The parts that many figures have: scales, named rows and columns, legends and colour bars."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from aecli.records.meta import Stage
from aecli.records.tables import Array, Table, row_count
from aecli.report.layout import grow, one_panel, page_width_in
from aecli.report.quantities import quantity
from aecli.report.style import GREY, INK, power_of_ten, shown, wrapped

LINEAR_RANGE = 30  # if the maximum is over this many medians, a linear axis hides the rest
_FEW = 0.01  # so small a share of the values is ignored in choosing an axis's scale
MOST_NAMED_SPECIMENS = 60
_MOST_IN_LEGEND = 24
_MOST_ASLANT = 20
_MOST_WRITTEN_COLUMNS = 14
_MOST_WRITTEN_ROWS = 60
_LETTER_IN = 0.061
_SHORTEST_CELL = 10  # letters, so that no number is broken


def wants_logarithm(column: str, values: Array, asked: bool | None = None) -> bool:
    """Whether to use a logarithmic axis: as `asked`, or else if the `values` are very skewed.

    Decibels are logarithms already, and the test's time always gets a linear axis.
    """
    if column.endswith("_db") or column in ("time_s", "onset_time_s") or not len(values):
        return False
    if asked is not None:
        return asked
    if np.mean(values < 0) > _FEW or not len(positive := values[values > 0]):
        return False
    return bool(positive.max() > LINEAR_RANGE * np.median(positive[:: len(positive) // 10**5 + 1]))


def set_logarithmic(axes: Axes, name: str, values: Array) -> None:
    """Make the axis "x" or "y" logarithmic, but linear near 0 if some `values` are not positive."""
    set_scale = getattr(axes, f"set_{name}scale")
    if not (values <= 0).any():
        set_scale("log")
    elif len(sizes := np.abs(values[np.abs(values) > 0])):
        small = np.quantile(sizes, _FEW, method="lower")
        set_scale("symlog", linthresh=10 ** math.floor(math.log10(small)), linscale=0.6)


def label_logarithmic(axis: Axis) -> None:
    """Label a logarithmic axis in plain text, since mathematical text is switched off."""

    def label(value: float, _: int) -> str:
        plain = all(1e-4 < abs(tick) < 1e5 for tick in axis.get_view_interval() if tick > 0)
        text = f"{abs(value):,g}" if plain else scientific(abs(value)).removeprefix("1×")
        return "−" * int(value < 0) + text

    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        decades = math.floor(math.log10(high)) - math.ceil(math.log10(low)) + 1
        wide = high >= 50 * low and decades > 1
        subs = range(1, 10) if high < 4 * low else (1,) if wide else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=subs, numticks=6))
    axis.set_major_formatter(FuncFormatter(label))
    axis.set_minor_formatter(NullFormatter())


def scale_large_values(axis: Axis) -> None:
    """On a linear axis, write a million as 1×10⁶ at each tick, where no title can hide it."""
    if max(map(abs, axis.get_view_interval())) >= 1e6:
        axis.set_major_formatter(FuncFormatter(lambda value, _: scientific(value)))


def scientific(value: float) -> str:
    if value == 0:
        return "0"
    exponent = math.floor(math.log10(abs(value)) + 1e-9)
    return f"{value / 10.0**exponent:.3g}×{power_of_ten(exponent)}".replace("-", "−")


def tick_whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def include(axes: Axes, *heights: float) -> None:
    """Make the vertical axis reach these values, whatever is drawn."""
    axes.update_datalim([(0, height) for height in heights], updatex=False)


def time_or_number(axes: Axes, hits: Table) -> Array:
    """Each hit's time or, unless all have one, its number. The horizontal axis gets that label."""
    timed = np.isfinite(hits["time_s"]).all()
    axes.set_xlabel("Time (s)" if timed else "Hit")
    return hits["time_s"] if timed else np.arange(1.0, row_count(hits) + 1)


class Swatch(Patch):
    """A legend entry for one class."""


def add_legend(
    figure: Figure | SubFigure,
    colours: Mapping[str, str] = {},
    title: str = "",
    keys: Mapping[str, Artist] = {},
) -> None:
    """A legend below the panels, in as many columns as fit. Many classes get a colour bar.

    It lists the classes of `colours`, then each artist that has a `label`, and then the `keys`.
    """
    entries = swatches(colours)
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        entries.update(zip(names, handles, strict=True))
    entries |= keys
    classes = {name: key for name, key in entries.items() if isinstance(key, Swatch)}
    width_in = figure.bbox.width / figure.dpi
    if len(classes) > _MOST_IN_LEGEND:
        _add_class_bar(figure, classes, title, width_in)
        entries, title = {n: key for n, key in entries.items() if n not in classes}, ""
    if not entries:
        return
    labels = [shown(name, 60) for name in entries]
    entry_in = 0.42 + 0.055 * (max(map(len, labels)) + np.mean([*map(len, labels)])) / 2
    rows = math.ceil(len(labels) / max(1, int(width_in / entry_in)))
    if isinstance(figure, Figure):
        grow(figure, max(rows - 2, 0))
    figure.legend(
        list(entries.values()),
        labels,
        loc="outside lower center",
        ncols=math.ceil(len(labels) / rows),
        title=wrapped(title, width_in - 0.2) or None,
    )


def _add_class_bar(
    figure: Figure | SubFigure, classes: Mapping[str, Swatch], title: str, width_in: float
) -> None:
    names = list(classes)
    colours = ListedColormap([swatch.get_facecolor() for swatch in classes.values()])
    scale = ScalarMappable(Normalize(-0.5, len(names) - 0.5), colours)
    label = wrapped(title, width_in - 0.5)
    bar = add_colour_bar(figure.axes, scale, label, aspect=60, fraction=0.06)
    room = width_in / (0.15 + 0.065 * min(max(map(len, names)), 16))
    named = np.unique(np.linspace(0, len(names) - 1, max(int(0.8 * room), 2)).round().astype(int))
    bar.set_ticks(named.tolist(), labels=[shown(names[place], 16) for place in named])


def add_colour_bar(
    all_axes: Sequence[Axes], scale: ScalarMappable, label: str, **options: Any
) -> Colorbar:
    """Add a colour bar. It goes below the panels, since the load's axis may stand beside them."""
    options = {"location": "bottom"} | options
    bar = all_axes[0].figure.colorbar(scale, ax=all_axes, label=label, **options)
    bar.outline.set_visible(False)
    if isinstance(scale.norm, LogNorm):
        label_logarithmic(bar.long_axis)
    return bar


def swatches(colours: Mapping[str, str], alpha: float = 1.0) -> dict[str, Artist]:
    """Legend entries for classes."""
    return {name: Swatch(color=colour, alpha=alpha, lw=0) for name, colour in colours.items()}


def shade_stages(
    all_axes: Sequence[Axes], stages: Sequence[Stage], colours: Mapping[str, str]
) -> dict[str, Artist]:
    """Shade the stages behind axes of time, without moving their limits; return legend entries."""
    start, end = all_axes[0].get_xlim()
    stages = [stage for stage in stages if stage.start_s < end and stage.end_s > start]
    for axes in all_axes:
        for stage in stages:
            span = np.clip([stage.start_s, stage.end_s], start, end)
            axes.axvspan(*span, color=colours[stage.name], alpha=0.16, linewidth=0, zorder=0)
        axes.set_xlim(start, end)
    return swatches({stage.name: colours[stage.name] for stage in stages}, alpha=0.25)


def ink_on(rgba: Array) -> str:
    """The colour of text that can be read on the colour `rgba`."""
    return "white" if rgba[:3] @ [0.3, 0.6, 0.1] < 0.53 else INK


def draw_matrix(
    axes: Axes,
    values: Array,
    label: str,
    rows: Sequence[str],
    cell: Callable[[int, int], str],
    ends: tuple[float, float] | tuple[None, None] = (None, None),
) -> None:
    """A matrix in colour, with the text `cell(row, column)` where it fits.

    `ends` are those of the colour scale, which diverges if they lie on both sides of 0.
    """
    colours = "RdBu_r" if ends[0] and ends[0] < 0 else "Blues"
    image = axes.imshow(values, colours, vmin=ends[0], vmax=ends[1], aspect="auto")
    image.set_interpolation("none")
    add_colour_bar([axes], image, label, location="right", aspect=25, pad=0.03)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    name_rows(axes, rows, margin=0)
    if values.shape[1] <= _MOST_WRITTEN_COLUMNS:
        painted = image.to_rgba(values)
        for row, column in np.argwhere(np.isfinite(values)):
            text, ink = cell(row, column).replace("-", "−"), ink_on(painted[row, column])
            axes.text(column, row, text, ha="center", va="center", color=ink, size=7)


def table_figure(table: Table) -> Figure:
    """The first rows and columns of a table, as text."""
    columns = {
        quantity(name): [
            f"{each:.6g}" if column.dtype.kind == "f" else shown(each, 60)
            for each in column[:_MOST_WRITTEN_ROWS]
        ]
        for name, column in list(table.items())[:_MOST_WRITTEN_COLUMNS]
    }
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    widths = np.array([max(map(len, column)) for column in zip(*rows, strict=True)])
    while (widths + 2).sum() > page_width_in() / _LETTER_IN and widths.max() > _SHORTEST_CELL:
        widths[widths.argmax()] -= 1
    cells = [list(map(textwrap.fill, row, widths.tolist())) for row in rows]
    tops = np.cumsum([0] + [1.35 + max(text.count("\n") for text in row) for row in cells])
    figure, axes = one_panel(0.4 + 0.14 * tops[-1])
    for row, top in zip(cells, tops, strict=False):
        for text, left in zip(row, np.cumsum(widths + 2) - widths - 2, strict=True):
            axes.text(left, top, text, va="top", color=INK if top else GREY)
    axes.set(xlim=(0, (widths + 2).sum()), ylim=(tops[-1], 0))
    axes.set_axis_off()
    if (count := len(rows) - 1) < row_count(table):
        figure.supxlabel(f"The first {count} of {row_count(table):,} rows. --csv gives all.")
    return figure


def name_rows(axes: Axes, names: Sequence[str], margin: float = 0.1) -> None:
    """Label the rows of a horizontal chart, the first on top."""
    axes.set_yticks(range(len(names)), [shown(name) for name in names])
    axes.set_ylim(len(names) - 0.5 + margin, -0.5 - margin)
    axes.tick_params(axis="y", length=0)


def name_specimens(axes: Axes, names: Sequence[str]) -> None:
    """Label the rows with these specimens, unless there are too many to read."""
    name_rows(axes, names)
    if len(names) > MOST_NAMED_SPECIMENS:
        axes.set_yticks([])


def name_columns(axes: Axes, names: Sequence[str], room: int = 60) -> None:
    """Label the columns of a chart, at an angle if the names exceed `room` characters together."""
    labels = [shown(name, 28) for name in names]
    if len(labels) > _MOST_ASLANT:
        axes.set_xticks(range(len(labels)), labels, rotation=90)
    elif len(labels) * (max(map(len, labels)) + 1) > room:
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(range(len(labels)), labels)
