"""The one way to open hits for a figure, a summary or a model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from os import PathLike
from pathlib import Path

import numpy as np

from aecli.analysis.confounding import Groups
from aecli.collection import copies, differences, setups
from aecli.collection.differences import Difference
from aecli.collection.members import MemberFile
from aecli.columns import IDENTITY, is_feature, is_history
from aecli.errors import AecliError, FileName, UsageError, concerning, suggestion
from aecli.records.conditions import Condition
from aecli.records.location import Geometry
from aecli.records.meta import Meta, Sketch
from aecli.records.signals import Waveforms
from aecli.records.spellings import SpecimenNames
from aecli.records.tables import Array, Coded, Table, concatenate, is_text, take
from aecli.store.events import EventsFile
from aecli.store.identity import has_repeats

Inputs = FileName | Sequence[FileName]

_LARGEST = 1e30  # no feature comes near it, but some programs write more for a missing value
_MOST_HITS_TO_KEEP_FEATURES = 200_000
_GIVE_ONCE = "Give each set of hits once"


def as_paths(inputs: Inputs) -> list[Path]:
    """One file or several, as a list."""
    if isinstance(inputs, str | PathLike):
        return [Path(inputs)]
    if hasattr(inputs, "columns"):  # whose names would be taken for those of files
        remedy = "Make a file of it with aecli.acquire, or with aecli.filter and its keyword rows"
        raise UsageError("this function takes files, and no DataFrame", remedy)
    return [Path(path) for path in inputs]


class Collection:
    """The hits of some files of one kind, as one table: the files' rows one after another.

    With `kinds`, other kinds of file are refused. So are files that hold the same hits, unless they
    `may_repeat`. Columns are read when they are asked for, in whatever letter case. A hits file
    has the features that `extract` would give it, and its waveforms come without their DC offset.
    """

    def __init__(self, inputs: Inputs, *kinds: str, may_repeat: bool = False) -> None:
        if not (paths := as_paths(inputs)):
            wanted = " or ".join(kinds or ("hits", "features"))
            raise UsageError("no data was given", f"Name at least one {wanted} file")
        first = MemberFile(paths[0], *kinds)
        members = [first, *(MemberFile(path, first.kind) for path in paths[1:])]
        # A fixed order makes a model independent of how a shell happened to list the files.
        self.members = sorted(members, key=lambda member: (member.path.name, member.first_id))
        self._edges = np.cumsum([0, *(member.rows for member in self.members)])
        for member in members:
            member.keeps_features = len(self) <= _MOST_HITS_TO_KEEP_FEATURES
        self.kind = first.kind
        self.paths = [member.path for member in self.members]
        self.metas = [member.meta for member in self.members]
        self.histories = [member.history for member in self.members]
        self.simulated = any(meta.simulated for meta in self.metas)
        self.labels = _each_once(meta.labels for meta in self.metas)

        self._names = SpecimenNames()
        own = [self._names.unify(member.coded("specimen")) for member in self.members]
        self._specimen = Coded.joined(own)
        self.specimens = _each_once(each.names.tolist() for each in own)  # file by file
        self.stages = [
            replace(stage, specimen=self._names.spelling(stage.specimen))
            for meta in self.metas
            for stage in meta.stages
        ]
        if not may_repeat:
            self.refuse_repeats()

    def __len__(self) -> int:
        return int(self._edges[-1])

    def _parts(self) -> Iterator[tuple[MemberFile, slice]]:
        """Each file, and its rows."""
        return zip(self.members, (slice(*ends) for ends in pairwise(self._edges)), strict=True)

    @cached_property
    def columns(self) -> list[str]:
        """The columns that any of the files has."""
        return _each_once(member.columns for member in self.members)

    @cached_property
    def features(self) -> list[str]:
        """The features that any of the hits has a value of."""
        names = list(filter(is_feature, self.columns))
        found = {name for member in self.members for name in member.with_values(names)}
        return [name for name in names if name in found]

    def column(self, name: str) -> str | None:
        """The column called `name`, as the first file that has it spells it."""
        return next(filter(None, (member.column(name) for member in self.members)), None)

    def has_column(self, name: str) -> bool:
        return self.column(name) is not None

    def require_columns(self, names: Iterable[str]) -> None:
        """Refuse a file that lacks one of the columns."""
        for name in names:
            for member in self.members:
                if not member.column(name):
                    remedy = suggestion(name, member.columns)
                    if member.kind == "features" and member.is_older and is_feature(name):
                        remedy = "It is from an earlier release: run aecli extract again"
                    raise AecliError(f"has no column '{name}'", remedy, member.path)

    def table(self, names: Iterable[str], rows: Array | None = None) -> Table:
        """Whole columns, or their ascending `rows`.

        A column that some files lack is missing in their rows. One that all lack is left out.
        """
        names, parts = list(dict.fromkeys(names)), []
        stored = [name for name in names if name != "specimen"]
        for member, own in self._parts():
            wanted = None if rows is None else _within(rows, own)
            count = member.rows if wanted is None else len(wanted)
            parts.append((member.table(stored, wanted), count))
        table = {}
        for name in names:  # one at a time, so that no more than one is in memory twice
            if name == "specimen":
                table[name] = (self._specimen if rows is None else self._specimen.take(rows)).text()
            elif any(name in part for part, _ in parts):
                pieces = [{name: part.pop(name, np.broadcast_to(np.nan, n))} for part, n in parts]
                table |= pieces[0] if len(pieces) == 1 else concatenate(pieces)
        return table

    def numbers(self, names: Iterable[str], rows: Array | None = None) -> Table:
        """As `table`, but as floats even if stored as text. A value beyond ±10³⁰ becomes NaN."""
        table = self.table(names, rows)
        for name, values in table.items():
            try:
                values = np.where(values == "", "nan", values) if is_text(values) else values
                table[name] = values = values.astype(float, copy=False)
            except ValueError as error:
                remedy = "Use a column of numbers, or correct its cells"
                with concerning(*self.paths):
                    raise AecliError(f"column '{name}' holds text", remedy) from error
            values[np.abs(values) > _LARGEST] = np.nan
        return table

    def coded(self, name: str) -> Coded:
        """A column as text, in little memory. It is "" in the rows of a file that lacks it."""
        if name.casefold() == "specimen":
            return self._specimen
        return Coded.joined([member.coded(name) for member in self.members])

    def meets(self, condition: Condition) -> Array:
        """Which rows `filter` would keep. A column is missing in the rows of a file without it."""
        for name in condition.columns:
            if not self.has_column(name):
                raise AecliError(f"has no column '{name}'", suggestion(name, self.columns))
        kept = np.zeros(len(self), bool)
        for member, rows in self._parts():
            for comparison in condition.comparisons:
                kept[rows] |= member.meets(comparison)
        return kept

    def file_of_row(self) -> Array:
        """Each row's index into `paths`."""
        return np.repeat(np.arange(len(self.paths), dtype=np.int32), np.diff(self._edges))

    def rows_by_specimen(self) -> dict[str, Array]:
        """Each specimen's rows in time order, even where it has several files."""
        for member in self.members:
            with concerning(member.path):
                member.meta.require_one_clock()
        return self._rows_by_specimen()

    def _rows_by_specimen(self) -> dict[str, Array]:
        groups, files = self._specimen.rows_by_name(), self.file_of_row()
        if spread := [name for name, rows in groups.items() if files[rows[0]] != files[rows[-1]]]:
            time_s = self.table(["time_s"])["time_s"]
            for name in spread:
                groups[name] = groups[name][np.argsort(time_s[groups[name]], kind="stable")]
        return {name: groups[name] for name in self.specimens}

    def side_table(self, name: str) -> Table:
        """The files' side tables of that name, such as `load`, as one. Empty if none has it."""
        parts = []
        for member in self.members:
            with member.open() as file:
                parts.append(file.side_table(name))
        if "specimen" in (table := concatenate(parts)):
            specimens = Coded.of(table["specimen"])
            spelt = np.array([self._names.spelling(each) for each in specimens.names.tolist()], str)
            table["specimen"] = spelt[specimens.codes]
        return table

    @cached_property
    def has_waveform(self) -> Array:
        """For each row, whether its file holds its waveform."""
        return np.concatenate([member.waveform_lengths() > 0 for member in self.members])

    def waveforms(self, rows: Array) -> Iterator[Waveforms]:
        """The waveforms at the ascending `rows`, in batches of bounded size.

        The rows of a file with no waveforms at all are passed over: see `has_waveform`.
        """
        for member, own in self._parts():
            if len(wanted := _within(rows, own)):
                yield from member.waveforms(wanted)

    @cached_property
    def geometries(self) -> dict[str, Geometry]:
        """The sensors and shape with which aecli located each specimen's events."""
        found: dict[str, Geometry] = {}
        for path in self.paths if self.kind == "events" else ():
            with EventsFile(path) as file:
                for name, geometry in file.located.geometries.items():
                    found.setdefault(self._names.spelling(name), geometry)
        return found

    # Set-ups

    @cached_property
    def setups(self) -> list[setups.SpecimenSetup]:
        """How each specimen of each file was recorded, cut, filtered and measured."""
        found = []
        for member, own in self._parts():
            with member.open() as file:
                table = setups.setup_columns(file)
            for name, rows in self._specimen.take(own).rows_by_name().items():
                found.append(setups.of_hits(member.path, name, member.meta, take(table, rows)))
        return found

    @cached_property
    def differences(self) -> list[Difference]:
        """Where the set-ups differ, according to the files' descriptions and to their hits."""
        if len(self.setups) < 2:
            return []
        stated = all(each.setup.threshold_db for each in self.setups)
        table = self.numbers(["channel"] if stated else ["channel", "amplitude_db"])
        hits = {name: take(table, rows) for name, rows in self._specimen.rows_by_name().items()}
        return [*differences.in_descriptions(self.setups), *differences.in_hits(self.setups, hits)]

    def require_alike(self, groups: Groups | None = None) -> None:
        """Refuse set-ups that could tell `groups` apart or, with None, could form clusters."""
        differences.require_poolable(self.setups, self.differences, groups)

    @property
    def pooled_meta(self) -> Meta:
        """The description of one file with all these hits. Each specimen keeps its own set-up."""
        own = {each.specimen: each.setup.settings for each in self.setups}
        first, recoded = next(iter(own.values())), dict[str, list[str]]()
        names = _each_once(own.values())
        odd = [n for n in names if any(each.get(n) != first.get(n) for each in own.values())]
        for meta in self.metas:
            recoded |= {k: _each_once([recoded.get(k, []), old]) for k, old in meta.recoded.items()}
        return replace(
            self.metas[0],
            simulated=self.simulated,
            labels=self.labels,
            stages=self.stages,
            filtering=sorted(set.intersection(*(set(meta.filtering) for meta in self.metas))),
            recoded=recoded,
            pooled_setups={name: {n: own[name].get(n) for n in odd} for name in own if odd},
        )

    def require_classes_kept(self, target: str, classes: Sequence[str]) -> None:
        """Refuse a file in which `filter` has merged a class of a model into another."""
        for member in self.members:
            renamed = member.meta.recoded.get(member.column(target) or "", [])
            gone = {name.casefold() for name in renamed}
            if gone:  # two that only swapped their names are both still there
                gone -= {name.casefold() for name in member.coded(target).names.tolist()}
            if known := [name for name in classes if name.casefold() in gone]:
                finding = f"its {target} '{known[0]}' was recoded, but is a class of the model"
                remedy = "Recode it like the training data, or give --allow-mismatch"
                raise AecliError(finding, remedy, member.path)

    # Copies

    def refuse_repeats(self) -> None:
        """Refuse a file or a specimen that shares most of its hits with another one."""
        if len(self.paths) == len(self.specimens) == 1:
            return
        ids = self.table(["hit_id"])["hit_id"]
        if not has_repeats(ids):
            return
        if pair := copies.repeated_group(ids, self.file_of_row(), fewest=1):
            later, earlier = (self.paths[index] for index in pair)
            raise AecliError(f"holds the same hits as {earlier}", _GIVE_ONCE, later)
        if pair := copies.repeated_group(ids, self._specimen.codes):
            self._refuse_pair(*self._specimen.names[list(pair)])

    def overlaps(self) -> bool:
        """Whether two files have the same hits, or one channel of one specimen at the same time."""
        if len(self.paths) == 1:
            return False
        files, table = self.file_of_row(), self.table(["hit_id", "channel", "time_s"])
        if has_repeats(table["hit_id"]) and copies.repeated_group(table["hit_id"], files, fewest=1):
            return True
        for rows in self._specimen.rows_by_name().values():
            if files[rows[0]] == files[rows[-1]]:
                continue
            for channel in np.unique(table["channel"][rows]):
                own = rows[table["channel"][rows] == channel]
                times_s = np.split(table["time_s"][own], np.flatnonzero(np.diff(files[own])) + 1)
                spans = sorted((np.fmin.reduce(each), np.fmax.reduce(each)) for each in times_s)
                if any(later[0] < earlier[1] for earlier, later in pairwise(spans)):
                    return True
        return False

    def refuse_copies(self) -> None:
        """Refuse two specimens with the same values, though their times and names differ."""
        sketch = self._sketch
        for later, earlier in copies.matching(sketch, sketch):
            if later != earlier:
                self._refuse_pair(later, earlier)

    def _refuse_pair(self, *specimens: str) -> None:
        with concerning(*self.paths):
            finding = f"specimens {' and '.join(sorted(specimens))} have the same hits"
            raise AecliError(finding, _GIVE_ONCE)

    def sketch(self, specimens: Iterable[str]) -> Sketch:
        """What a model needs to recognise a copy of one of `specimens`."""
        return copies.only(self._sketch, specimens)

    def copies_of(self, sketch: Sketch | None) -> dict[str, str]:
        """The specimens here that have the hits of one in `sketch`, each with its name there."""
        return dict(copies.matching(self._sketch_of(sketch.columns), sketch)) if sketch else {}

    @cached_property
    def _sketch(self) -> Sketch:
        """A sketch of the first few features or, if the table has none, of its other numbers."""
        single = (name for name in self.columns if is_feature(name) and not is_history(name))
        measured = (name for name in single if any(m.with_values([name]) for m in self.members))
        if not (names := list(islice(measured, copies.COLUMNS_HASHED))):
            own = set(self.columns).difference(IDENTITY, self.labels)
            names = sorted(name for name in own if not is_feature(name) and "time" not in name)
        return self._sketch_of(names[: copies.COLUMNS_HASHED])

    def _sketch_of(self, names: Sequence[str]) -> Sketch:
        hashes = np.zeros(len(self), np.uint64)
        for member, rows in self._parts():
            hashes[rows] = copies.hashed(member.table(names).values(), member.rows)
        return copies.sketch_of(hashes, self._rows_by_specimen(), names)


def _within(rows: Array, part: slice) -> Array:
    """Those of the ascending `rows` that lie in `part`, counted from its start."""
    return np.asarray(rows[slice(*np.searchsorted(rows, [part.start, part.stop]))] - part.start)


def _each_once(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))
