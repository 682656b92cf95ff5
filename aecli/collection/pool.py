"""Several hits or features files read as one, for selecting, training and scoring."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.collection.conditions import conditions_of, differences, merged, require_alike
from aecli.collection.repeats import has_repeats, repeated_group
from aecli.columns import IDENTITY, is_feature
from aecli.errors import AecliError, FileName, UsageError, concerning, listing, suggestion
from aecli.learning.classes import have_an_order, order_in_time, ordered_classes, require_classes
from aecli.learning.usable import without_gaps
from aecli.records.examples import Examples
from aecli.records.learning import Conditions
from aecli.records.signals import Meta, Waveforms
from aecli.records.spellings import Spellings
from aecli.records.tables import Array, Table, as_text, concatenate, is_text
from aecli.store.history import History
from aecli.store.hits import HitsFile, HitsKind

log = logging.getLogger(__name__)

_FEWEST_REPEATS = 5  # hits, before two specimens are taken for one
_LARGEST = 1e30  # no feature comes near it, but programs write more than this for "no value"

Inputs = FileName | Sequence[FileName]


def as_paths(inputs: Inputs) -> list[Path]:
    """One file or several, as a list."""
    if isinstance(inputs, str | PathLike):
        return [Path(inputs)]
    return [Path(path) for path in inputs]


@dataclass(frozen=True)
class _Member:
    path: Path
    columns: list[str]
    ids: Array
    has_waveform: Array
    meta: Meta
    conditions: Conditions
    history: History

    def column(self, name: str) -> str | None:
        """The column called `name`, in whatever letter case."""
        alike = (column for column in self.columns if column.casefold() == name.casefold())
        return name if name in self.columns else next(alike, None)


def _read_member(path: Path, kind: HitsKind) -> _Member:
    with HitsFile(path, kind) as file:
        wanted = ("hit_id", "sample_rate_hz", "threshold_v")
        table = file.table(name for name in wanted if name in file.columns)
        has_waveform, rates = np.zeros(len(file), bool), table.get("sample_rate_hz", np.empty(0))
        if file.has_waveforms:
            index = file.waveform_index()
            has_waveform = index["length"] > 0
            rates = index["sample_rate_hz"][has_waveform]
        conditions = conditions_of(file.meta, rates, table.get("threshold_v", np.empty(0)))
        ids = table["hit_id"]
        return _Member(path, file.columns, ids, has_waveform, file.meta, conditions, file.history)


class Pool:
    """The hits of some files of one kind, read as one table."""

    def __init__(self, inputs: Inputs, kind: HitsKind) -> None:
        if not (paths := as_paths(inputs)):
            raise UsageError("no data was given", f"Name at least one {kind} file")
        members = [_read_member(path, kind) for path in paths]
        # A fixed order makes a model independent of how a shell happened to list the files.
        self._members = sorted(members, key=lambda member: (member.path.name, member.ids[0]))
        self.paths = [member.path for member in self._members]
        self.columns = list(dict.fromkeys(c for member in self._members for c in member.columns))
        self.labels = list(dict.fromkeys(c for member in members for c in member.meta.labels))
        self.simulated = any(member.meta.simulated for member in members)
        self.histories = [member.history for member in self._members]
        self.conditions = merged([member.conditions for member in self._members])
        self._has_waveform = np.concatenate([member.has_waveform for member in self._members])
        self._edges = np.cumsum([0, *(len(member.ids) for member in self._members)])
        self._refuse_repeats()

    def table(self, columns: Iterable[str]) -> Table:
        """Whole columns. One that a file lacks is missing in its rows."""
        columns, parts = list(dict.fromkeys([*IDENTITY, *columns])), []
        for member in self._members:
            with HitsFile(member.path) as file:
                stored = {name: own for name in columns if (own := member.column(name))}
                table = file.table(stored.values())
                parts.append({name: table[own] for name, own in stored.items()})
        return concatenate(parts)

    def with_waveforms(self, rows: Array) -> Array:
        """Which of `rows` have a waveform. The others are counted in a message."""
        has = np.asarray(self._has_waveform[rows])
        if not has.any():
            with concerning(*self.paths):
                finding = "these hits have no waveforms"
                raise AecliError(finding, "A CNN needs them: use train-svm or train-mlp instead")
        if not has.all():
            log.info("Left out %s hits with no waveform.", f"{(~has).sum():,}")
        return has

    def waveforms(self, rows: Array) -> Iterator[Waveforms]:
        """The waveforms at the ascending `rows`, in batches of bounded size."""
        for member, (start, stop) in zip(self._members, pairwise(self._edges), strict=True):
            own = rows[(rows >= start) & (rows < stop)] - start
            if len(own) == 0:
                continue
            with HitsFile(member.path) as file:
                first = 0
                for hits in file.batches(columns=()):
                    low, high = np.searchsorted(own, [first, first + len(hits)])
                    if high > low and (waveforms := hits.waveforms) is not None:
                        whole = high - low == len(hits)
                        yield waveforms if whole else waveforms.take(own[low:high] - first)
                    first += len(hits)

    def _refuse_repeats(self) -> None:
        """Refuse a file or a specimen most of whose hits are another's, under whatever name."""
        ids, paths = np.concatenate([member.ids for member in self._members]), self.paths
        if not has_repeats(ids):
            return
        remedy = "Give each set of hits once"
        if pair := repeated_group(ids, np.repeat(np.arange(len(paths)), np.diff(self._edges))):
            raise AecliError(f"holds the same hits as {paths[pair[1]]}", remedy, paths[pair[0]])
        names, of_hit = np.unique(self.table(())["specimen"], return_inverse=True)
        if pair := repeated_group(ids, of_hit, _FEWEST_REPEATS):
            with concerning(*paths):
                finding = f"specimens {names[pair[1]]} and {names[pair[0]]} have the same hits"
                raise AecliError(finding, remedy)

    def require_alike(self) -> None:
        require_alike({member.path: member.conditions for member in self._members})

    def require_conditions(self, expected: Conditions, allow_mismatch: bool) -> None:
        """Refuse files that differ from what a model was trained on."""
        for member in self._members:
            if found := differences(member.conditions, expected):
                finding = f"differs from the model's training data: {'; '.join(found)}"
                if not allow_mismatch:
                    remedy = "Process it like that data, or give --allow-mismatch to go on anyway"
                    raise AecliError(finding, remedy, member.path)
                log.warning("%s %s.", member.path, finding)

    def require_columns(self, names: Iterable[str]) -> None:
        """Refuse a file that lacks one of the columns."""
        for name in names:
            for member in self._members:
                if not member.column(name):
                    remedy = suggestion(name, member.columns)
                    raise AecliError(f"has no column '{name}'", remedy, member.path)

    def candidates(self, named: Sequence[str] | None, target: str | None) -> list[str]:
        """The columns `named`, or else the recognised features that every file has."""
        if named:
            if str(target).casefold() in map(str.casefold, named):
                finding = f"'{target}' is both the target and one of --features"
                raise UsageError(finding, "Take it out of --features")
            if names := {"specimen", "hit_id"}.intersection(map(str.casefold, named)):
                finding = f"'{min(names)}' is a name, not a feature"
                raise UsageError(finding, "Take it out of --features")
            self.require_columns(named)
            return list(dict.fromkeys(named))
        features = [name for name in self.columns if is_feature(name)]
        features = [name for name in features if name != str(target).casefold()]
        shared = [name for name in features if all(name in m.columns for m in self._members)]
        if left_out := [name for name in features if name not in shared]:
            log.info("Left out, as some files lack them: %s.", listing(left_out))
        return shared

    def numbers(self, columns: Sequence[str], *others: str) -> Table:
        """A table in which `columns` are numbers, even if they were stored as labels."""
        table = self.table([*columns, *others])
        for name in columns:
            values = table[name]
            try:
                values = np.where(values == "", "nan", values) if is_text(values) else values
                table[name] = values = values.astype(float, copy=False)
            except ValueError as error:
                finding, remedy = f"column '{name}' holds text", "Use numbers as features"
                with concerning(*self.paths):
                    raise AecliError(finding, remedy) from error
            values[np.abs(values) > _LARGEST] = np.nan
        return table

    def examples(
        self, target: str | None, columns: Sequence[str], classes: tuple[str, ...] | None = None
    ) -> Examples:
        """The hits that have a value for `target`, with a model's `classes` if given."""
        if target is None:
            labels = (
                f"these files have {listing(self.labels)}" if self.labels else "see aecli label"
            )
            raise UsageError("no --target was given", f"Name the label to learn: {labels}")
        with concerning(*self.paths):
            if not any(member.column(target) for member in self._members):
                remedy = "Add it with aecli label"
                if self.labels:
                    remedy = f"{suggestion(target, self.labels)}, or add it with aecli label"
                raise AecliError(f"there is no label or column '{target}'", remedy)
            table = self.numbers(columns, target)
            values, of_hit = self._spelt_alike(table[target], target, classes or ())
            stages = tuple(stage for member in self._members for stage in member.meta.stages)
            order = order_in_time(stages)
            found = ordered_classes(values, order)
            require_classes(found, classes, target)
        classes = classes or found
        y = np.array([classes.index(value) if value else -1 for value in values])[of_hit]
        if unlabelled := int((y < 0).sum()):
            log.info("Left out %s hits with no value for %s.", f"{unlabelled:,}", target)
        return Examples(
            table=table,
            y=y,
            classes=classes,
            rows=np.arange(len(y)),
            ordered=have_an_order(classes, order),
            stages=stages if target.casefold() == "stage" else None,
            read_waveforms=self.waveforms,
        ).take(y >= 0)

    def _spelt_alike(
        self, column: Array, target: str, classes: tuple[str, ...]
    ) -> tuple[Array, Array]:
        """A column's values and each hit's index among them, in one spelling across the files."""
        distinct, of_hit = np.unique(column, return_inverse=True)
        values = as_text(distinct)
        remedy = "Choose a target with a few distinct values, or bin this one"
        limits.check(int((values != "").sum()), limits.CLASSES, f"classes of '{target}'", remedy)
        spellings, spelt = Spellings(target), values.astype(object)
        spellings.unify(np.array(classes, str), self.paths[0])  # a model's spellings come first
        for path, own in zip(self.paths, np.split(of_hit, self._edges[1:-1]), strict=True):
            present = np.flatnonzero(np.bincount(own))
            spelt[present] = spellings.unify(values[present], path)
        return spelt, of_hit

    def learning_data(
        self, target: str | None, named: Sequence[str] | None
    ) -> tuple[Examples, list[str]]:
        """The labelled hits, and the features `named` or else those that all specimens have."""
        candidates = self.candidates(named, target)
        examples = self.examples(target, candidates)
        with concerning(*self.paths):
            return examples, candidates if named else without_gaps(examples.table, candidates)
