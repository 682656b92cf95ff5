"""What every drawing function returns, and the changes that flags make to any finished figure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, product
from string import ascii_lowercase

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from aecli.errors import AecliError, FileName, UsageError, listing
from aecli.records.tables import Array, Table, row_count
from aecli.report.axes import label_logarithmic
from aecli.report.layout import MM_PER_IN, grow
from aecli.report.style import capitalized
from aecli.settings.plot import PlotSettings

_MOST_POINTS = 20_000
FINISHING = ("height_mm", "letters", "xlim", "ylim", "limits")


@dataclass(frozen=True)
class Picture:
    """A figure and the numbers that it shows, in SI units."""

    figure: Figure
    numbers: Table
    subject: str = ""  # whose data it is, for a title
    main: Axes | None = None  # the panel to which --xlim and --ylim apply, if it is not the first

    def title(self, simulated: bool) -> str:
        return capitalized(", ".join(filter(None, (self.subject, "simulated data" * simulated))))


class NothingToDraw(AecliError):
    """This kind of figure does not apply to these data."""

    def __init__(
        self, finding: str, remedy: str = "Choose another --kind", file: FileName | None = None
    ) -> None:
        super().__init__(finding, remedy, file)


def drawn_rows(count: int) -> Array:
    """A seeded sample of the rows, shuffled so that no class hides another in a scatter plot."""
    return np.random.default_rng(0).choice(count, min(count, _MOST_POINTS), replace=False)


def with_constants(constants: Mapping[str, object], table: Table) -> Table:
    """The table, with a column in front for each of the `constants`."""
    return {name: np.full(row_count(table), value) for name, value in constants.items()} | table


def finish(picture: Picture, settings: PlotSettings) -> None:
    figure = picture.figure
    panels = [
        axes
        for axes in figure.axes
        if axes.get_label() != "<colorbar>" and (axes.axison or axes.name == "3d")
    ]
    flat = [axes for axes in panels if axes.name != "3d"]
    for name, ends in settings.axis_ends().items():
        for axis in _meant(name, flat, picture.main):
            _set_ends(axis, ends, name)
    if settings.letters:
        bare = {round(a.get_position().y1, 1) for a in panels if not a.get_title("left")}
        grow(figure, len(bare))
        _add_letters(panels)
    if settings.height_mm:
        figure.set_figheight(settings.height_mm / MM_PER_IN)


def is_named(label: str, name: str) -> bool:
    """Whether an axis's label starts with these words, in any case and with any punctuation."""
    label, name = (" ".join(re.findall(r"[^\W_]+", each.casefold())) for each in (label, name))
    return bool(name) and f"{label} ".startswith(f"{name} ")


def _label(axis: Axis) -> str:
    """An axis's own label or a shared one. A small panel may name its y axis in its title."""
    name = axis.axis_name  # type: ignore[attr-defined]
    sharing = getattr(axis.axes, f"get_shared_{name}_axes")().get_siblings(axis.axes)
    labels = (getattr(axes, f"get_{name}label")() for axes in (axis.axes, *sharing))
    label: str = next(filter(None, labels), axis.axes.get_title("left") * (name == "y"))
    return label.replace("\n", " ")


def _meant(name: str, panels: list[Axes], main: Axes | None) -> list[Axis]:
    if not panels:
        raise UsageError("this figure has no axis to limit", "Leave out the limits")
    if name in ("--xlim", "--ylim"):
        first, *others = (getattr(axes, f"{name[2]}axis") for axes in (main or panels[0], *panels))
        return [axis for axis in others if _label(axis) == _label(first)]
    labels = {axis: _label(axis) for axes in panels for axis in (axes.xaxis, axes.yaxis)}
    found = {axis: label for axis, label in labels.items() if is_named(label, name)}
    if len(set(found.values())) != 1:
        known = listing(
            f"'{label}'" for label in dict.fromkeys((found or labels).values()) if label
        )
        finding = f"--limits {name} names {'several axes' if found else 'no axis'}"
        raise UsageError(finding, f"Give the first words of one of {known}")
    return list(found)


def _set_ends(axis: Axis, ends: tuple[float, float], name: str) -> None:
    if axis.get_scale() == "log" and min(ends) <= 0:
        finding = f"the axis of {name} is logarithmic, and cannot end at {min(ends):g}"
        raise UsageError(finding, "Give limits above 0 or, if this figure allows it, --no-log")
    getattr(axis.axes, f"set_{axis.axis_name}lim")(ends)  # type: ignore[attr-defined]
    if axis.get_scale() == "log":
        label_logarithmic(axis)


def _add_letters(panels: list[Axes]) -> None:
    """Put a letter before each title, in the order of reading. Twin axes get one letter."""
    letters = chain(ascii_lowercase, map("".join, product(ascii_lowercase, repeat=2)))
    frames: dict[object, Axes] = {}
    for axes in panels:
        frame = axes.get_subplotspec()
        if frame not in frames or axes.get_title("left"):
            frames[frame] = axes
    parts = list(dict.fromkeys(axes.figure for axes in panels))

    def place(axes: Axes) -> tuple[int, float, float]:
        box = axes.get_position(original=True)
        return parts.index(axes.figure), -round(box.y1, 2), box.x0

    for axes, letter in zip(sorted(frames.values(), key=place), letters, strict=False):
        axes.set_title(f"({letter}) {axes.get_title('left')}".rstrip())
