"""Hits with a known target, as selectors and models see them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from aecli.columns import IDENTITY
from aecli.records.learning import Fitted
from aecli.records.meta import Stage
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table, rows_by_code

Fold = tuple[Array, Array]  # ascending indices of the rows that train and of those held out
Columns = Mapping[str, Array]  # a table that is only read

_BATCH_HITS = 2**15


class LazyColumn(Protocol):
    """An array, or a column that stays in a file until some rows are asked for."""

    def __getitem__(self, rows: Array, /) -> Array: ...


class TableView(Columns):
    """Some rows of a table. A column is copied only while it is in use, which saves memory."""

    def __init__(self, columns: Mapping[str, LazyColumn], rows: Array) -> None:
        self.columns, self.rows = columns, rows

    def __getitem__(self, name: str) -> Array:
        return self.columns[name][self.rows]

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class Groups:
    """A division of hits into groups, such as specimens. No group is empty."""

    names: Array
    of_hit: Array  # indices into `names`

    def __len__(self) -> int:
        return len(self.names)

    @property
    def sizes(self) -> Array:
        return np.bincount(self.of_hit, minlength=len(self))

    def means(self, values: Array) -> Array:
        return np.asarray(np.bincount(self.of_hit, values) / self.sizes)

    def members(self) -> list[Array]:
        """The ascending indices of each group's hits."""
        return rows_by_code(self.of_hit, len(self))

    @classmethod
    def of(cls, names: Array, codes: Array) -> "Groups":
        """The groups that occur among `codes`, which index `names`, in the order of their names."""
        present = np.flatnonzero(np.bincount(codes, minlength=len(names)))
        present = present[np.argsort(names[present])]
        renumbered = np.zeros(len(names), np.int32)
        renumbered[present] = np.arange(len(present))
        return cls(names[present], renumbered[codes])


@dataclass(frozen=True)
class Examples:
    """Some hits and their target. Subsets share `columns`, which covers all the input files.

    The columns are hit_id, specimen (indices into `specimen_names`), channel, time_s, perhaps
    event, and the inputs.
    """

    columns: Mapping[str, LazyColumn]
    y: Array  # indices into `classes` or, if there are none, the numbers to learn
    classes: tuple[str, ...]
    rows: Array  # where each example stands in `columns`, ascending
    specimen_names: Array = field(default_factory=lambda: np.empty(0, str))
    ordered: bool = False  # the classes are numbers or stages
    stages: tuple[Stage, ...] | None = None  # None unless the target is the stage
    gap_hits: int = 0  # how far back the inputs look, and so the gap between blocks of time
    read_waveforms: Callable[[Array], Iterator[Waveforms]] = lambda rows: iter(())

    def __len__(self) -> int:
        return len(self.y)

    @property
    def table(self) -> TableView:
        return TableView(self.columns, self.rows)

    @cached_property
    def specimens(self) -> Groups:
        return Groups.of(self.specimen_names, self.table["specimen"])

    @cached_property
    def over_time(self) -> bool:
        """Whether the target changes within a specimen, as a stage does."""
        one_of_each = np.empty(len(self.specimens), self.y.dtype)
        one_of_each[self.specimens.of_hit] = self.y
        return bool((self.y != one_of_each[self.specimens.of_hit]).any())

    @property
    def class_counts(self) -> Array:
        """The hits of each class; empty for a number."""
        return np.bincount(self.y, None, len(self.classes)) if self.classes else np.empty(0, int)

    def members_by_time(self) -> dict[str, Array]:
        """Each specimen's name, and the indices of its hits in order of time."""
        time_s, specimens = self.table["time_s"], self.specimens
        in_order = (own[np.argsort(time_s[own], kind="stable")] for own in specimens.members())
        return dict(zip(specimens.names.tolist(), in_order, strict=True))

    def identity(self) -> Table:
        """The columns that begin a table of results: hit_id, specimen, channel and time_s."""
        table = {name: self.table[name] for name in IDENTITY}
        return table | {"specimen": self.specimen_names[table["specimen"]]}

    def take(self, which: Array | slice) -> "Examples":
        """The examples at a mask, a slice or ascending indices."""
        return replace(self, y=self.y[which], rows=self.rows[which])

    @staticmethod
    def joined(parts: Sequence["Examples"]) -> "Examples":
        """Parts of the same examples, one after another. Their rows no longer ascend."""
        rows = np.concatenate([part.rows for part in parts])
        return replace(parts[0], y=np.concatenate([part.y for part in parts]), rows=rows)

    def sample(self, most: int, seed: int) -> "Examples":
        """At most `most` examples, drawn so that rare classes keep as many as they can."""
        if len(self) <= most:
            return self
        shuffled = np.random.default_rng(seed).permutation(len(self))
        if self.classes:
            y = self.y[shuffled]
            firsts = [np.flatnonzero(y == index)[:most] for index in range(len(self.classes))]
            rank = np.concatenate([np.arange(len(each)) for each in firsts])
            places = np.concatenate(firsts)
            shuffled = shuffled[places[np.lexsort((places, rank))]]
        return self.take(np.sort(shuffled[:most]))

    def fold_samples(self, fold: Fold, most: int, seed: int) -> tuple["Examples", "Examples"]:
        """At most `most` examples of each side of a fold."""
        return self.take(fold[0]).sample(most, seed), self.take(fold[1]).sample(most, seed)

    def waveforms(self) -> Iterator[Waveforms]:
        """The examples' waveforms in order, in batches of bounded size."""
        return self.read_waveforms(self.rows)


class Checkpoints(Protocol):
    """Where one training run keeps its state, to go on after a kill."""

    def load(self) -> Fitted | None:
        """The last state that this same run saved, if any."""

    def save(self, state: Callable[[], Fitted]) -> None:
        """Offer the state after an epoch. It is built and written only if a save is due."""


def in_batches(table: Columns, names: Sequence[str]) -> Iterator[Table]:
    """The columns `names` that `table` has, in batches. An empty table gives one empty batch."""
    if not isinstance(table, TableView):
        table = TableView(table, np.arange(len(table[names[0]])))
    for start in range(0, max(len(table.rows), 1), _BATCH_HITS):
        rows = table.rows[start : start + _BATCH_HITS]
        yield {name: table.columns[name][rows] for name in names if name in table}
