"""Which hits a figure shows, and the classes that colour them."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from aecli import limits
from aecli.collection.hits import Collection
from aecli.columns import is_feature
from aecli.errors import AecliError, UsageError, listing, suggestion
from aecli.learning.classes import as_number, ordered_classes
from aecli.records.conditions import Condition
from aecli.records.location import MECHANISMS
from aecli.records.meta import Stage
from aecli.records.tables import Array, Coded, Table, is_text
from aecli.report.answer import counted
from aecli.report.axes import wants_logarithm
from aecli.report.quantities import customary_unit, in_axis_units, quantity
from aecli.report.style import (
    BLUE,
    MECHANISM_COLOURS,
    class_colours,
    label_title,
    ramp_colours,
    shown,
)
from aecli.settings.plot import PlotSettings
from aecli.units import split_unit

log = logging.getLogger(__name__)

# The settings that the functions here read.
NARROWING = ("specimen", "channel", "start_s", "end_s", "keep")
COLOURING: tuple[str, ...] = ("by", "classes")
PANELS: tuple[str, ...] = ("panels", "panels_by")

FILE = "file"  # serves as a label
_UNORDERED = ("channel", "cluster", "specimen", FILE)  # these have no order, even as numbers
_SHORT_NAMES = {"time": "time_s", "amplitude": "amplitude_db", "stress": "stress_pa"}
_FEW_VALUES = 12  # a measured column with at most this many values is taken as a label

_RANGES = 5  # at most, unless their edges are given


@dataclass(frozen=True)
class Classes:
    """How the hits of a figure are grouped and coloured."""

    title: str  # what they are classes of; "" if all hits form one group
    codes: Array  # per hit, the place of its class in `colours`, or -1 if it has none
    colours: dict[str, str]  # in the order of the classes

    @classmethod
    def of(cls, title: str, labels: Coded, colours: dict[str, str]) -> "Classes":
        places = {name: place for place, name in enumerate(colours)}
        codes = np.array([places.get(name, -1) for name in labels.names], np.int16)
        return cls(title, codes[labels.codes], colours)

    @classmethod
    def one(cls, count: int) -> "Classes":
        return cls("", np.zeros(count, np.int8), {"all hits": BLUE})

    @property
    def are_files(self) -> bool:
        """Whether the classes are files, so that the same hit may be in several."""
        return self.title == FILE

    def heading(self, name: str) -> str:
        """The title of a class's panel."""
        return f"{self.title}: {shown(name, 80)}" if self.title else ""

    def members(self) -> dict[str, Array]:
        return {name: np.flatnonzero(self.codes == code) for code, name in enumerate(self.colours)}

    def names(self, rows: Array | slice = slice(None)) -> Array:
        """Each hit's class, or "" if it has none."""
        return np.asarray(np.array([*self.colours, ""])[self.codes[rows]])

    def rgba(self, rows: Array | slice) -> Array:
        return np.asarray(to_rgba_array(list(self.colours.values()))[self.codes[rows]])


class Subset:
    """The hits of a collection that a figure's settings ask for."""

    def __init__(self, hits: Collection, settings: PlotSettings = PlotSettings()) -> None:
        self.hits, self.settings = hits, settings

    @cached_property
    def _rows(self) -> Array | slice:
        """If all rows are wanted, this is a slice, which takes a column without copying it."""
        if not (given := self.settings.changed().keys() & NARROWING):
            return slice(None)
        table = self.hits.table(["time_s", *given & {"channel"}])
        if "specimen" in given:
            specimens = self.hits.coded("specimen")
            table["specimen"] = specimens.names.astype(object)[specimens.codes]  # 8 bytes a row
        return np.flatnonzero(wanted_rows(table, self.settings, self.hits.meets))

    @property
    def rows(self) -> Array:
        """The hits' rows in the collection, in ascending order."""
        return np.arange(len(self.hits))[self._rows]

    def __len__(self) -> int:
        return len(self.hits) if isinstance(self._rows, slice) else len(self._rows)

    def take(self, which: Array) -> "Subset":
        """Some of these hits, by a mask or by their ascending places."""
        part = Subset(self.hits, self.settings)
        part._rows = self.rows[which]
        return part

    def first_specimen(self) -> tuple[str, "Subset"]:
        """The first specimen's name and hits, for a figure that shows only one."""
        specimens = self.coded("specimen")
        own, name = specimens.codes == specimens.codes[0], str(specimens.names[specimens.codes[0]])
        if not own.all():
            log.info("Drawing specimen %s. Choose another with --specimen.", name)
        return name, self.take(own)

    def coded(self, name: str) -> Coded:
        """A label's values. "file" serves as a label, unless a column has that name."""
        is_file = name == FILE and not self.hits.has_column(name)
        return (_files(self.hits) if is_file else self.hits.coded(name)).take(self._rows)

    def table(self, *names: str) -> Table:
        return self.hits.table(names, None if isinstance(self._rows, slice) else self._rows)

    def numbers(self, *names: str) -> Table:
        """Those of the columns in which some of these hits have a value."""
        table = self.hits.numbers(names, None if isinstance(self._rows, slice) else self._rows)
        return {name: column for name, column in table.items() if np.isfinite(column).any()}

    def subject(self, classes: Classes | None = None) -> str:
        """Whose hits these are, without those that have none of the `classes`."""
        specimens = self.coded("specimen")
        drawn = specimens.take(classes.codes >= 0) if classes else specimens
        return subject(_present(drawn), self.settings)

    def colours(self, label: str = "") -> Classes:
        """The classes of `label`, or of `--by`, or else of the first label that varies."""
        label = label or self.settings.by or self._natural_label()
        return self.divided(label, self.settings.classes) if label else Classes.one(len(self))

    def panels(self, colours: Classes | None = None) -> Classes:
        """The classes of `--panels-by`, or the `colours` with `--panels`, or else one class."""
        if self.settings.panels_by:
            return self.divided(self.settings.panels_by)
        return colours if colours and self.settings.panels else Classes.one(len(self))

    def divided(self, label: str, order: Sequence[str] | None = None) -> Classes:
        """The classes of a label, coloured by their places in `order` if that is given.

        A quantity is cut into ranges: at the values after a colon, or else at round ones.
        """
        label, edges = (label, ()) if self.hits.has_column(label) else _parse_ranges(label)
        if (label := column_meant(self.hits, label)) != FILE:
            require_column(self.hits, label)
        if edges or is_quantity(self.hits, label):
            values = self.numbers(label).get(label)
            classes = None if values is None else _in_ranges(label, values, edges)
        else:
            classes = self._of_label(label, order)
        if classes is None:
            raise AecliError(f"has no hit with a value for '{label}'", "Choose another --by")
        say_left_out(classes.codes < 0, label)
        return classes

    def _of_label(self, label: str, order: Sequence[str] | None) -> Classes | None:
        if not (present := _present(coded := self.coded(label))):
            return None
        limits.check(len(present), limits.CLASSES, "classes", "Choose another --by")
        if label != "stage" and set(present) <= set(MECHANISMS):
            colours = MECHANISM_COLOURS
        else:
            present = list(ordered_classes(present, [stage.name for stage in self.hits.stages]))
            colours = stage_colours(self.hits.stages) if label == "stage" else {}
        if order or not set(present) <= set(colours):
            colours = colours_of(present, order, label)
        colours = {name: colour for name, colour in colours.items() if name in present}
        return Classes.of(label_title(label), coded, colours)

    def _natural_label(self) -> str:
        for name in ("stage", *self.hits.labels, "specimen", "channel"):
            if name in self.hits.columns:
                fewest = 1 if name == "stage" else 2
                if fewest <= len(_present(self.coded(name))) <= limits.CLASSES:
                    return name
        return ""


def _files(hits: Collection) -> Coded:
    """Each row's file, by as much of the end of its path as tells the files apart."""
    paths = [path.absolute().parts for path in hits.paths]
    for length in range(1, max(map(len, paths)) + 1):
        if len(set(names := ["/".join(parts[-length:]) for parts in paths])) == len(paths):
            break
    return Coded(np.array(names), hits.file_of_row())


def _present(coded: Coded) -> list[str]:
    return list(filter(None, coded.names[np.flatnonzero(np.bincount(coded.codes))].tolist()))


def in_time(time_s: Array, settings: PlotSettings) -> Array:
    inside = np.ones(len(time_s), bool)
    if settings.start_s is not None:
        inside &= time_s >= settings.start_s
    if settings.end_s is not None:
        inside &= time_s < settings.end_s
    return inside


def wanted_rows(
    table: Table, settings: PlotSettings, meets: Callable[[Condition], Array] | None = None
) -> Array:
    """Which hits meet `--specimen`, `--channel`, the times and `--keep`. If none does, it refuses.

    `meets` judges a condition, where `table` lacks some of the columns.
    """
    rows = in_time(table["time_s"], settings)
    for name, wanted in (("specimen", settings.specimen), ("channel", settings.channel)):
        if wanted is not None:
            if not (matching := table[name] == wanted).any():
                known = sorted(set(map(str, table[name].tolist())))
                raise AecliError(f"has no {name} '{wanted}'", suggestion(str(wanted), known))
            rows &= matching
    if not rows.any():
        finding = "has no hits of that specimen, channel and time"
        raise AecliError(finding, "Widen --start-s and --end-s, or leave out --channel")
    for condition in map(Condition.parse, settings.keep):
        if (holds := meets(condition) if meets else condition.holds(table)).all():
            log.info("Every hit meets --keep '%s'.", condition)  # as with a mistyped value
        rows &= holds
        if not rows.any():
            remedy = "Check its values, which are in the column's own unit"
            raise AecliError(f"has no hits left after --keep '{condition}'", remedy)
    return rows


def require_column(hits: Collection, name: str) -> None:
    if not hits.has_column(name):
        raise AecliError(f"has no label or column '{name}'", suggestion(name, hits.columns))


def subject(specimens: Iterable[str], settings: PlotSettings) -> str:
    """Whose hits these are, for a title."""
    names = set(specimens)
    whose = f"Specimen {min(names)}" if len(names) == 1 else f"{len(names)} specimens"
    channel = [f"channel {settings.channel}"] * (settings.channel is not None)
    return ", ".join([whose, *channel, *settings.keep])


def stage_colours(stages: Sequence[Stage], order: Sequence[str] | None = None) -> dict[str, str]:
    """The stages' colours. They follow `order`, which is `--classes`, if that names them all."""
    names = [stage.name for stage in stages]
    return class_colours(order if order and {*names} <= {*order} else ordered_classes(names, names))


def colours_of(present: Sequence[str], order: Sequence[str] | None, label: str) -> dict[str, str]:
    """The colours of the classes `present`, by their places in `order` if that is given."""
    colours = class_colours(order or present, False if label.casefold() in _UNORDERED else None)
    if unknown := [name for name in present if name not in colours]:
        raise AecliError(f"has classes that --classes lacks: {listing(unknown)}", "Add them")
    return {name: colour for name, colour in colours.items() if name in present}


def column_meant(hits: Collection, name: str) -> str:
    """A column's name as the files spell it, since its unit is read from that spelling."""
    return name and (hits.column(name) or _SHORT_NAMES.get(name, name))


def is_quantity(hits: Collection, name: str) -> bool:
    """Whether a column measures something, so that its single values make no classes."""
    if name.casefold() in _UNORDERED or not hits.has_column(name):
        return False
    if is_feature(name):
        return True
    sample = hits.table([name], np.arange(0, len(hits), len(hits) // 10_000 + 1))[name]
    if is_text(sample):
        return False
    measured = name.endswith(("_share", "strain", "_mm")) or split_unit(name)[1]
    few = _FEW_VALUES if measured and name not in hits.labels else limits.CLASSES
    return len(np.unique(sample)) > few


def say_left_out(lacking: Array, column: str) -> None:
    if count := int(lacking.sum()):
        log.info("Left out %s with no %s.", counted(count, "row"), column)


def _parse_ranges(text: str) -> tuple[str, tuple[float, ...]]:
    """`load_share:0.5,0.8` gives the column and the edges between its ranges."""
    column, colon, listed = text.rpartition(":")
    if not colon:
        return text, ()
    edges = [as_number(each) for each in listed.split(",")]
    if not all(map(math.isfinite, edges)):
        remedy = "Give numbers in the column's own unit after the colon, as in load_share:0.5,0.8"
        raise UsageError(f"'{text}' gives no ranges", remedy)
    limits.check(len(edges) + 1, limits.CLASSES, "ranges", "Give fewer")
    return column.strip(), tuple(sorted(set(edges)))


def _in_ranges(column: str, values: Array, edges: Sequence[float] = ()) -> Classes:
    """Classes of the values between `edges`. Each holds its lower edge. Empty ones are dropped."""
    known = np.isfinite(values)
    edges = edges or _round_edges(column, values[known])
    unit = f" {customary_unit(column)[0]}".rstrip()
    ends = [f"{each:,.10g}".replace("-", "−") for each in in_axis_units(column, np.array(edges))]
    names = [
        f"< {ends[0]}",
        *map(("–" if edges[0] >= 0 else " to ").join, pairwise(ends)),
        f"≥ {ends[-1]}",
    ]
    colours = ramp_colours([name + unit for name in names])
    codes = np.digitize(values, edges)
    filled = np.bincount(codes[known], minlength=len(names)) > 0
    codes = np.where(known, (np.cumsum(filled) - 1)[codes], -1).astype(np.int8)
    colours = {name: colours[name] for name, has in zip(colours, filled, strict=True) if has}
    title = quantity(column)
    return Classes(title if title[:2].isupper() else title[0].lower() + title[1:], codes, colours)


def _round_edges(column: str, values: Array) -> list[float]:
    """Even steps over all but the farthest values, or powers of ten if the values are skewed."""
    decades = wants_logarithm(column, values)
    low, high = np.percentile(np.log10(values[values > 0]) if decades else values, [0.5, 99.5])
    whole = decades or bool((values == np.round(values)).all())
    ticks = MaxNLocator(_RANGES, steps=[1, 2, 2.5, 5, 10], integer=whole).tick_values(low, high)
    inner = [tick for tick in ticks if low < tick < high] or [high]
    return [float(f"{10**tick if decades else tick:.10g}") for tick in inner]
