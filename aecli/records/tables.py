"""Tables: equally long columns by name. A missing number is NaN, missing text is ""."""

from collections.abc import Sequence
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


def numbers(table: Table, name: str) -> Array:
    """A numeric column as floats, or NaN if the table has none of that name."""
    if name not in table or is_text(table[name]):
        return np.full(row_count(table), np.nan)
    return table[name].astype(float)


def as_text(column: Array) -> Array:
    """A column as text, with 25.0 as "25" and NaN as ""."""
    if is_text(column):
        return column
    values, rows = np.unique(column, return_inverse=True)
    words = ["" if np.isnan(value) else str(value).removesuffix(".0") for value in values]
    return np.array(words, dtype=str)[rows]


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
