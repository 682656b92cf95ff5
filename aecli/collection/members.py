"""One file of a collection. A hits file looks as if `extract` had run on it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aecli import progress
from aecli.columns import is_feature, is_history
from aecli.detection.waveforms import remove_offsets
from aecli.features.definitions import COUNT_RATES
from aecli.records.conditions import Comparison
from aecli.records.signals import Waveforms
from aecli.records.tables import (
    Array,
    Coded,
    Table,
    concatenate,
    is_text,
    numbers,
    row_count,
    spelt_as,
    take,
)
from aecli.store.files import SCHEMA_VERSION
from aecli.store.hits import HitsFile

if TYPE_CHECKING:
    from aecli.features.extractor import Extractor

_PROBES = 8  # hits without a threshold to try, since some waveforms may be unusable


class MemberFile:
    """The file is open only while it is read, since the number of open files is limited."""

    def __init__(self, path: Path, *kinds: str) -> None:
        self.path = path
        self.keeps_features = False  # if false, they are extracted anew for each use
        self._kept: Table = {}
        with HitsFile(path, *kinds) as file:
            self._file = file
            self.kind, self.meta, self.history = file.kind, file.meta, file.history
            self.is_older = file.schema_version < SCHEMA_VERSION
            self.rows, self.stored_columns = len(file), file.columns
            self.first_id = int(file.table(["hit_id"], slice(1))["hit_id"][0])

    def open(self) -> HitsFile:
        return self._file.reopened()

    @cached_property
    def columns(self) -> list[str]:
        if self.kind != "hits":
            return self.stored_columns
        with self.open() as file:
            batches = file.batches(rows=_rows_of_each_sort(file))
            extracted = [name for hits in batches for name in self._extractor().push(hits)]
        return list(dict.fromkeys([*self.stored_columns, *extracted]))

    def column(self, name: str) -> str | None:
        """The column called `name`, in whatever letter case."""
        return spelt_as(name, self.stored_columns) or spelt_as(name, self.columns)

    def with_values(self, features: Sequence[str]) -> set[str]:
        """Those of the `features` that some hit has a value of."""
        names = [name for name in features if name in self.columns]
        if self.kind != "hits":
            with self.open() as file:
                return set(filter(file.has_values, names))
        found: set[str] = set()
        for batch in [self._keep(names)] if self.keeps_features else self._extracted(names):
            found.update(name for name in names if np.isfinite(batch[name]).any())
            if len(found) == len(names):
                break
        return found

    def table(self, names: Sequence[str], rows: Array | None = None) -> Table:
        """Those of the columns that the file has, whole or at the ascending `rows`."""
        own = {name: column for name in names if (column := self.column(name))}
        extracted = [column for column in own.values() if self._is_extracted(column)]
        with self.open() as file:
            # Without waveforms, `extract` only fills gaps. A column with none can be read as it is.
            given = set() if file.has_waveforms else set(filter(_is_taken_over, file.columns))
            stored = [name for name in own.values() if name not in extracted or name in given]
            table = file.table(stored, slice(None) if rows is None else rows)
        for name in given.intersection(extracted):
            if not is_text(table[name]) and not np.isnan(table[name]).any():
                table[name] = table[name].astype(float, copy=False)
                extracted = [other for other in extracted if other != name]
        if extracted:
            rows = np.arange(self.rows) if rows is None else rows
            table |= self._extracted_table(extracted, rows)
        return {name: table[column] for name, column in own.items()}

    def _extracted_table(self, names: Sequence[str], rows: Array) -> Table:
        if self.keeps_features:
            return take(self._keep(names), rows)
        table: Table = {}
        first = 0
        for batch in self._extracted(names):
            low, high = np.searchsorted(rows, [first, first + row_count(batch)])
            for name, column in batch.items():
                if name not in table:
                    table[name] = np.empty(len(rows), column.dtype)
                table[name][low:high] = column[rows[low:high] - first]
            first += row_count(batch)
        return table

    def coded(self, name: str) -> Coded:
        if (column := self.column(name)) is None:
            return Coded(np.array([""]), np.zeros(self.rows, np.int32))
        if self._is_extracted(column):
            return Coded.of(self.table([column])[column])
        with self.open() as file:
            return file.coded(column)

    def meets(self, comparison: Comparison) -> Array:
        """Which hits meet it. As in `filter`, the instrument's value counts if there is one."""
        if (name := self.column(comparison.column)) is None:
            return comparison.holds({comparison.column: np.array([""])}).repeat(self.rows)
        if name in self.stored_columns:
            with self.open() as file:
                if is_text(file.table([name], slice(1))[name]):
                    coded = file.coded(name)
                    return np.asarray(comparison.holds({name: coded.names})[coded.codes])
                if file.has_values(name):
                    return comparison.holds(file.table([name]))
        return comparison.holds(self.table([name]))

    def waveform_lengths(self) -> Array:
        with self.open() as file:
            return file.waveform_index()["length"] if file.has_waveforms else np.zeros(self.rows)

    def waveforms(self, rows: Array) -> Iterator[Waveforms]:
        with self.open() as file:
            columns = {"time_s", "threshold_v"}.intersection(file.columns)
            for hits in file.batches(columns, rows=rows) if file.has_waveforms else ():
                if (waveforms := remove_offsets(hits, self.meta.detection).waveforms) is not None:
                    yield waveforms

    def _is_extracted(self, column: str) -> bool:
        return self.kind == "hits" and (is_feature(column) or column not in self.stored_columns)

    def _extractor(self, names: Sequence[str] | None = None) -> "Extractor":
        from aecli.features.extractor import Extractor  # slow to import

        return Extractor(self.meta, names=names)

    def _keep(self, names: Sequence[str]) -> Table:
        if lacking := [name for name in names if name not in self._kept]:
            self._kept |= concatenate(list(self._extracted(lacking)))
        return {name: self._kept[name] for name in names}

    def _extracted(self, names: Sequence[str]) -> Iterator[Table]:
        extractor = self._extractor(names)
        with self.open() as file, progress.task("Measuring the hits", self.rows) as advance:
            for hits in file.batches():
                table = extractor.push(hits)
                yield {name: table[name] for name in names}
                advance(len(hits))


def _is_taken_over(column: str) -> bool:
    return not is_history(column) and column not in COUNT_RATES


def _rows_of_each_sort(file: HitsFile) -> Array:
    """A few rows that have all the file's features. Hits without a threshold have extra ones."""
    if not file.has_waveforms:
        return np.arange(1)
    table = file.table({"channel", "threshold_v"}.intersection(file.columns))
    untriggered = np.isnan(numbers(table, "threshold_v")) & (file.waveform_index()["length"] > 0)
    return np.union1d([0], np.flatnonzero(untriggered)[:_PROBES])
