"""Tables: equally long columns by name. A missing number is NaN, missing text is ""."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Table = dict[str, Array]


def row_count(table: Table) -> int:
    return len(next(iter(table.values()))) if table else 0


def take(table: Table, rows: Array | slice) -> Table:
    return {name: column[rows] for name, column in table.items()}


def is_text(column: Array) -> bool:
    return column.dtype.kind == "U"


def spelt_as(name: str, columns: Sequence[str]) -> str | None:
    """The column called `name`, in whatever letter case."""
    alike = (column for column in columns if column.casefold() == name.casefold())
    return name if name in columns else next(alike, None)


def numbers(table: Table, name: str) -> Array:
    """A numeric column as floats, or NaN if the table has none of that name."""
    if name not in table or is_text(table[name]):
        return np.full(row_count(table), np.nan)
    return table[name].astype(float)


def as_text(column: Array) -> Array:
    """A column as text, with 25.0 as "25" and NaN as ""."""
    if is_text(column):
        return column
    values, rows = distinct(column)
    words = ["" if np.isnan(value) else str(value).removesuffix(".0") for value in values]
    return np.array(words, dtype=str)[rows]


def distinct(column: Array) -> tuple[Array, Array]:
    """A column's distinct values in order, and each row's index among them.

    This is `np.unique`, but quick where equal values stand together, as specimens and labels do.
    """
    changes = np.ones(len(column), bool)
    changes[1:] = column[1:] != column[:-1]
    starts = np.flatnonzero(changes)
    values, of_run = np.unique(column[starts], return_inverse=True)
    return values, np.repeat(of_run.astype(np.int32), np.diff(starts, append=len(column)))


def rows_by_code(codes: Array, count: int) -> list[Array]:
    """For each code from 0 to `count` − 1, the ascending rows that have it."""
    ends = np.cumsum(np.bincount(codes, minlength=count))
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])


@dataclass(frozen=True)
class Coded:
    """A text column as integer codes. It takes 4 bytes a row, and not 4 bytes a character."""

    names: Array  # distinct and in order; "" stands for a missing value
    codes: Array  # each row's index into `names`

    @classmethod
    def of(cls, column: Array) -> "Coded":
        """Numbers become text, as in `as_text`."""
        values, codes = distinct(column)
        return cls(values, codes).renamed(as_text(values))

    @classmethod
    def joined(cls, parts: Sequence["Coded"]) -> "Coded":
        names = np.unique(np.concatenate([part.names for part in parts]))
        places = (np.searchsorted(names, part.names).astype(np.int32) for part in parts)
        return cls(names, np.concatenate([p[c.codes] for p, c in zip(places, parts, strict=True)]))

    def __len__(self) -> int:
        return len(self.codes)

    def text(self) -> Array:
        return np.asarray(self.names[self.codes])

    def take(self, rows: Array | slice) -> "Coded":
        """Some rows. The names stay, even those that no row has any more."""
        return Coded(self.names, self.codes[rows])

    def renamed(self, names: Array) -> "Coded":
        """With a new name for each old one. Several may get the same."""
        names, places = np.unique(names, return_inverse=True)
        return Coded(names, places.astype(np.int32)[self.codes])

    def rows_by_name(self) -> dict[str, Array]:
        """The ascending rows of each name that has any."""
        groups = zip(self.names.tolist(), rows_by_code(self.codes, len(self.names)), strict=True)
        return {name: rows for name, rows in groups if len(rows)}


def concatenate(tables: Sequence[Table]) -> Table:
    """Stack tables. A column that some of them lack is missing in their rows."""
    joined = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        text = any(is_text(table[name]) for table in tables if name in table)
        parts = [
            table[name] if name in table else np.full(row_count(table), np.nan) for table in tables
        ]
        joined[name] = np.concatenate([as_text(part) for part in parts] if text else parts)
    return joined


def stacked(key: str, tables: dict[str, Table]) -> Table:
    """Several tables as one, whose column `key` says which each row came from."""
    return concatenate(
        [{key: np.full(row_count(table), name)} | table for name, table in tables.items()]
    )


def table_of_rows(rows: Iterable[Mapping[str, object]]) -> Table:
    """A table from a dict per row. A value that a row lacks is missing."""
    return concatenate([{name: np.array([value]) for name, value in row.items()} for row in rows])
