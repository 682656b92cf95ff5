"""A figure's size and panels, and a layout in which no tick labels or titles overlap."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, SymmetricalLogLocator

from aecli import limits
from aecli.records.tables import Array
from aecli.report.style import StyledFigure, styled, wrapped

_GAP_PT = {"x": 2.5, "y": -1.0}  # a line's box is higher than its digits
_ROUNDS = 4
_SHORTEST_LINE = 8
_SMALLEST_PT = 5.0
PAGE_WIDTH_IN = 7.0  # a journal's two columns
COLUMN_WIDTH_IN = 3.5
MM_PER_IN = 25.4
_NARROW_IN = 5.5
_NARROWEST_PANEL_IN = 1.35
_MOST_PANELS = 32
_width_in: ContextVar[float | None] = ContextVar("width_in", default=None)


@contextmanager
def of_width(width_mm: float | None) -> Iterator[None]:
    """Give this width to all figures that are made inside the `with` block."""
    token = _width_in.set(width_mm and width_mm / MM_PER_IN)
    try:
        yield
    finally:
        _width_in.reset(token)


def page_width_in() -> float:
    return _width_in.get() or PAGE_WIDTH_IN


def is_narrow() -> bool:
    """Whether the figure is too narrow for a row of different panels, as in a journal's column."""
    return page_width_in() < _NARROW_IN


def new_figure(height_in: float, width_in: float = PAGE_WIDTH_IN) -> Figure:
    return StyledFigure(figsize=(_width_in.get() or width_in, height_in), layout=LegibleLayout())


def one_panel(height_in: float, width_in: float = PAGE_WIDTH_IN) -> tuple[Figure, Axes]:
    figure = new_figure(height_in, width_in)
    return figure, figure.subplots()


def grow(figure: Figure, lines: int) -> None:
    """Make room for some lines of text, so that the panels keep their height."""
    figure.set_figheight(figure.get_figheight() + 0.16 * lines)


@styled()
def add_title(figure: Figure, title: str) -> None:
    """A title above the panels. The figure grows by the lines that it has no room for."""
    if title:
        lines = wrapped(title, figure.get_figwidth() - 0.1, 9)
        grow(figure, lines.count("\n") + (figure.get_figheight() < 2))
        figure.suptitle(lines, x=0.01, ha="left")


def set_title(axes: Axes, text: str, size_pt: float = 8, below: str = "") -> None:
    """Title a panel with a user's text, in lines that fit it, and with a further line `below`."""
    grid, figure = axes.get_gridspec(), axes.figure
    width_in = figure.bbox.width / figure.dpi * (1 / (grid.ncols if grid else 1) - 0.03)
    lines = filter(None, [wrapped(text, width_in, size_pt), below])
    axes.set_title("\n".join(lines), fontsize=size_pt)


def panels_per_row(count: int, most: int = 5) -> int:
    """How many of `count` small panels stand in a row, so that the last row is full if possible."""
    room = max(int(page_width_in() / _NARROWEST_PANEL_IN), 1)
    return min(3 if count in (5, 6, 9) else 4 if count <= 20 else 5, room, most)


def class_columns(count: int) -> int:
    """The number of panels in a row, if each of `count` classes has a panel."""
    limits.check(count, _MOST_PANELS, "panels", "Choose a label with fewer classes, or fewer files")
    wanted = 2 if count == 4 else 4 if count in (7, 8) or count > 9 else 3
    return min(count, wanted, max(int(page_width_in() / 1.6), 1))


def panels(count: int, per_row: int, height_in: float) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels in rows `height_in` high. A single panel may get half a page."""
    columns = min(count, per_row)
    rows = math.ceil(count / columns)
    figure = new_figure(rows * height_in + 0.4, PAGE_WIDTH_IN / (2 if count == 1 < per_row else 1))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def panels_of_rows(count: int, rows_in: float) -> tuple[Figure, list[Axes]]:
    """Panels that share their rows, `rows_in` high: side by side, or on a narrow page in pairs."""
    per_row = min(count, 2) if is_narrow() else count
    figure, all_axes = panels(count, per_row, rows_in + 0.8)
    for place, axes in enumerate(all_axes[1:], 1):
        axes.sharey(all_axes[0])
        axes.tick_params(axis="y", length=0, labelleft=place % per_row == 0)
    return figure, all_axes


def stacked_panels(figure: Figure, count: int, columns: int, levels: int) -> list[list[Axes]]:
    """For each of `count` panels, which fill rows of `columns`, a stack of `levels` axes."""
    grid = figure.add_gridspec(math.ceil(count / columns) * levels, columns)
    return [
        [figure.add_subplot(grid[row * levels + level, column]) for level in range(levels)]
        for row, column in (divmod(place, columns) for place in range(count))
    ]


def shared_grid(figure: Figure, heights: Sequence[float], widths: Sequence[float]) -> Array:
    """Axes in these proportions. A column shares its x axis, and a row its y axis."""
    ratios = {"height_ratios": heights, "width_ratios": widths}
    shape = len(heights), len(widths)
    return figure.subplots(*shape, sharex="col", sharey="row", squeeze=False, gridspec_kw=ratios)


def share(all_axes: Sequence[Axes], names: str = "xy") -> None:
    """Give all the axes the first one's horizontal ("x") or vertical ("y") axis, or both."""
    for axes, name in product(all_axes[1:], names):
        getattr(axes, f"share{name}")(all_axes[0])


class LegibleLayout(ConstrainedLayoutEngine):
    """Matplotlib's constrained layout, repeated while labels must be thinned, turned or broken."""

    def execute(self, fig: Figure) -> Any:
        unbroken: dict[Text, str] = {}
        for line in (line for axes in fig.axes for line in axes.lines):
            line.set_in_layout(False)  # or an empty, unclipped line would reach to (0, 0)
        for _ in range(_ROUNDS):
            super().execute(fig)
            # Axes that share their ticks are handled once.
            crowded = {id(axis.major): axis for axis in crowded_axes(fig)}
            if not sum(map(_make_room, crowded.values())) + _break_long_texts(fig, unbroken):
                return


def _break_long_texts(figure: Figure, unbroken: dict[Text, str]) -> int:
    """Wrap the titles and labels that reach the next panel or the edge, and count them."""
    boxes = {axes: axes.bbox.frozen() for axes in figure.axes if axes.get_label() != "<colorbar>"}
    broken, gap, top = 0, 3 * figure.dpi / 72, figure.bbox.y1
    for axes, box in boxes.items():
        row = [other for other in boxes.values() if other.y0 < box.y1 and box.y0 < other.y1]
        right = min([other.x0 for other in row if other.x0 >= box.x1] + [figure.bbox.x1])
        left = max([other.x1 for other in row if other.x1 <= box.x0], default=-box.x0)
        beyond = (right - box.x1) / (1 if right == figure.bbox.x1 else 2)
        rooms = {axes.xaxis.label: box.width + min(2 * beyond, box.x0 - left)}
        if title := axes.get_title("left"):
            texts = (each for each in axes.get_children() if isinstance(each, Text))
            rooms[next(each for each in texts if each.get_text() == title)] = right - box.x0
        column = [other for other in boxes.values() if other.x0 < box.x1 and box.x0 < other.x1]
        above = [(other.y0 - box.y1) / 2 for other in column if other.y0 >= box.y1]
        below = [(box.y0 - other.y1) / 2 for other in column if other.y1 <= box.y0]
        rooms[axes.yaxis.label] = box.height + 2 * min(*above, *below, box.y0, top - box.y1) + gap
        for text, room in rooms.items():
            broken += _break(text, unbroken.setdefault(text, text.get_text()), room - gap)
    return broken


def _break(text: Text, words: str, room: float) -> bool:
    """Set the `words` in ever shorter lines until they fit. Returns whether the text changed."""
    old, most = text.get_text(), len(words)
    along = int(text.get_rotation() % 180 == 90)
    while most > _SHORTEST_LINE and text.get_window_extent().size[along] > room:
        most = int(0.9 * most)
        lines = (textwrap.fill(line, most, break_long_words=False) for line in words.splitlines())
        text.set_text("\n".join(lines))
    return text.get_text() != old


def crowded_axes(figure: Figure) -> list[Axis]:
    drawn = (axes for axes in figure.axes if axes.axison and axes.get_visible())
    return [axis for axes in drawn for axis in (axes.xaxis, axes.yaxis) if _is_crowded(axis)]


def _labels(axis: Axis) -> dict[float, Text]:
    """The tick labels that are shown, by their values."""
    low, high = sorted(axis.get_view_interval())
    slack = 1e-9 * min(high - low, abs(low) or 1)
    return {
        value: label
        for value, label in zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
        if low - slack <= value <= high + slack and label.get_text()
    }


def _is_crowded(axis: Axis) -> bool:
    labels = list(_labels(axis).values()) if axis.get_visible() else []
    if len(labels) < 2:
        return False
    name, dots_per_pt = axis.axis_name, axis.figure.dpi / 72  # type: ignore[attr-defined]
    if name == "x" and labels[0].get_rotation():  # turned labels need a line's height each
        places = sorted(each.get_transform().transform(each.get_position())[0] for each in labels)
        line = float(labels[0].get_fontsize()) * (0.9 if labels[0].get_rotation() == 90 else 1.3)
        return any(right - left < line * dots_per_pt for left, right in pairwise(places))
    spans = sorted(tuple(getattr(each.get_window_extent(), f"interval{name}")) for each in labels)
    return any(b[0] - a[1] < _GAP_PT[name] * dots_per_pt for a, b in pairwise(spans))


def _make_room(axis: Axis) -> bool:
    """Drop some numeric ticks, or turn and then shrink names. Returns whether anything changed."""
    locator, labels = axis.get_major_locator(), _labels(axis)
    first = next(iter(labels.values()))
    if isinstance(locator, MaxNLocator | LogLocator | SymmetricalLogLocator):
        if isinstance(locator, MaxNLocator) and len(labels) > 3:
            locator.set_params(nbins=len(labels) - 2)
        if len(_labels(axis)) >= len(values := list(labels)):  # every second one, with the 0
            axis.set_major_locator(FixedLocator(values[np.argmin(np.abs(values)) % 2 :: 2]))
    elif not isinstance(locator, FixedLocator):
        return False
    elif axis.axis_name == "x" and first.get_rotation() != 90:  # type: ignore[attr-defined]
        aslant = first.get_rotation() == 0
        for label in axis.get_majorticklabels():
            label.set(rotation=45 if aslant else 90, ha="right", rotation_mode="anchor")
            label.set(va="top" if aslant else "center")
    elif (size_pt := 0.85 * float(first.get_fontsize())) >= _SMALLEST_PT:
        axis.set_tick_params(labelsize=size_pt)
    else:
        return False
    return True
