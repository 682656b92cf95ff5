"""Several hits or features files read as one, for selecting, training and scoring."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.columns import IDENTITY, is_feature
from aecli.errors import AecliError, FileName, UsageError, concerning, listing, suggestion
from aecli.records.examples import Examples
from aecli.records.learning import Conditions
from aecli.records.signals import Meta, Waveforms
from aecli.records.tables import Array, Table, as_text, concatenate, is_text
from aecli.store.history import History
from aecli.store.hits import HitsFile, HitsKind
from aecli.validation.classes import have_an_order, ordered_classes
from aecli.validation.conditions import conditions_of, differences, merged

log = logging.getLogger(__name__)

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
        _refuse_repeats(members)
        # A fixed order makes a model independent of how a shell happened to list the files.
        self._members = sorted(members, key=lambda member: (member.path.name, member.ids[0]))
        self.paths = [member.path for member in self._members]
        self.columns = list(dict.fromkeys(c for member in self._members for c in member.columns))
        self.labels = list(dict.fromkeys(c for member in members for c in member.meta.labels))
        self.simulated = any(member.meta.simulated for member in members)
        self.histories = [member.history for member in self._members]
        self.conditions = merged([member.conditions for member in self._members])
        self._has_waveform = np.concatenate([member.has_waveform for member in self._members])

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
        start = 0
        for member in self._members:
            own = rows[(rows >= start) & (rows < start + len(member.ids))] - start
            start += len(member.ids)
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

    def require_alike(self) -> None:
        """Refuse files whose features a model could tell apart by their settings alone."""
        remedy = "Process all alike, or give --allow-mismatch to pool them anyway"
        first = self._members[0]
        for member in self._members:
            if len(rates := member.conditions.sample_rates_hz) > 1 and rates[-1] > rates[0] * 1.001:
                finding = f"mixes sample rates from {rates[0]:,.0f} to {rates[-1]:,.0f} Hz"
                raise AecliError(finding, remedy, member.path)
            found = differences(member.conditions, first.conditions)
            if found and differences(first.conditions, member.conditions):
                finding = f"differs from {first.path}: {'; '.join(found)}"
                raise AecliError(finding, remedy, member.path)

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
            if is_text(table[name]):
                try:
                    table[name] = np.where(table[name] == "", "nan", table[name]).astype(float)
                except ValueError as error:
                    finding, remedy = f"column '{name}' holds text", "Use numbers as features"
                    with concerning(*self.paths):
                        raise AecliError(finding, remedy) from error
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
            values, of_hit = np.unique(as_text(table[target]), return_inverse=True)
            stages = tuple(stage for member in self._members for stage in member.meta.stages)
            order = _stage_order([member.meta for member in self._members])
            found = ordered_classes(values.tolist(), order)
            _check_classes(found, classes, target)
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


def _stage_order(metas: list[Meta]) -> list[str]:
    """Stage names in order of time, led by the specimen that has the most of them."""
    by_specimen: dict[str, list[str]] = {}
    for stage in sorted((s for meta in metas for s in meta.stages), key=lambda s: s.start_s):
        by_specimen.setdefault(stage.specimen, []).append(stage.name)
    fullest_first = sorted(by_specimen.values(), key=lambda names: -len(set(names)))
    return list(dict.fromkeys(name for names in fullest_first for name in names))


def _check_classes(found: tuple[str, ...], known: tuple[str, ...] | None, target: str) -> None:
    if not found:
        raise AecliError(f"no hit has a value for '{target}'", "Label them with aecli label")
    if known is None:
        remedy = "Choose a target with a few distinct values, or bin this one"
        limits.check(len(found), limits.CLASSES, f"classes of '{target}'", remedy)
        if len(found) == 1:
            finding = f"'{target}' has only one class, '{found[0]}'"
            raise AecliError(finding, "Add files of another class, or choose another --target")
    elif unknown := [name for name in found if name not in known]:
        finding = f"'{target}' is {listing(unknown)} here, but the model knows {listing(known)}"
        raise AecliError(finding, "Correct the labels, or leave those files out")


def _refuse_repeats(members: list[_Member]) -> None:
    """Refuse a file most of whose hits are in an earlier one, under whatever name."""
    ids = np.concatenate([member.ids for member in members])
    owner = np.repeat(np.arange(len(members)), [len(member.ids) for member in members])
    _, first, same_as = np.unique(ids, return_index=True, return_inverse=True)
    first_owner = owner[first][same_as]
    repeated = first_owner != owner
    pairs, counts = np.unique([owner[repeated], first_owner[repeated]], axis=1, return_counts=True)
    for (later, earlier), count in zip(pairs.T, counts, strict=True):
        if 2 * count > min(len(members[later].ids), len(members[earlier].ids)):
            finding = f"holds the same hits as {members[earlier].path}"
            raise AecliError(finding, "Give each set of hits once", members[later].path)
