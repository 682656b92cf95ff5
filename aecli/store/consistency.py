"""Whether the parts of a stored record fit each other, which its types alone do not say.

Checksums catch damage. This catches a file that was edited, or written by another program.
"""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from aecli.records.tables import Array, Table, row_count
from aecli.store.kinds import Checks

NUMBER, TEXT = "biuf", "U"  # NumPy's kinds of type


def require_consistent(record: Any, checks: Mapping[type, Callable[[Any], Checks]]) -> None:
    """Raise ValueError at the first unsound part of `record`, inner records first."""
    if isinstance(record, dict):
        record = tuple(record.values())
    if isinstance(record, tuple):
        for item in record:
            require_consistent(item, checks)
    elif is_dataclass(record):
        require_consistent(vars(record), checks)
        for part, sound in checks[type(record)](record) if type(record) in checks else ():
            if not sound:
                raise ValueError(f"its '{part}' does not fit the rest")


def is_finite(values: Array, *shape: int) -> bool:
    numeric = values.shape == shape and values.dtype.kind in NUMBER
    return numeric and bool(np.isfinite(values).all())


def is_table(table: Table, rows: int | None = None, /, **kinds: str) -> bool:
    """Whether the columns are equally long, and those named are there with such a dtype kind."""
    shape = (row_count(table) if rows is None else rows,)
    named = all(name in table and table[name].dtype.kind in kind for name, kind in kinds.items())
    return named and all(column.shape == shape for column in table.values())


def are_classes(classes: tuple[str, ...]) -> bool:
    return len(set(classes)) == len(classes) > 1


def are_classified(hits: Table, classes: tuple[str, ...], *columns: str) -> bool:
    """Whether there are hits, and each has one of the classes in each of `columns`."""
    whole = is_table(hits, hit_id="iu", **dict.fromkeys(columns, TEXT)) and row_count(hits) > 0
    return whole and all(np.isin(hits[name], classes).all() for name in columns)
