"""The kinds of file, and what must hold for a stored record to be sound.

A kind whose content is one record, such as a model, has a module of its name here, which defines
`KIND`. The kinds that hold samples or hits are in `aecli.store.contents`.

Checksums catch damage. The checks here catch a file that was edited or written by another program.
"""

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from aecli.records.tables import Array, Table, row_count
from aecli.settings.commands import MODELS

# Each kind, and the command that writes it.
KINDS = {
    "recording": "acquire",
    "hits": "detect-hits",
    "features": "extract",
    "events": "locate",
    "selection": "select",
    "model": " or ".join(f"train-{kind}" for kind in MODELS),
    "evaluation": "evaluate",
    "predictions": "predict",
    "summary": "summarize",
    "calibration": "calibrate",
}
NUMBER, TEXT = "biuf", "U"  # NumPy's kinds of type

Content = TypeVar("Content")
Facts = dict[str, Any]  # plain values, as JSON holds them
Checks = Iterator[tuple[str, bool]]  # each part of a record by name, and whether it is sound
Migration = Callable[[dict[str, Any]], dict[str, Any]]
NamedTables = Mapping[str, Table | Iterator[Table]]  # each whole, or in batches


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[Content]):
    """All that `info`, `export` and the store need to know of one kind of file."""

    content: type[Content]  # the record's dataclass, or the class that opens the file
    facts: Callable[[Content], Facts]  # what `info` shows
    # What `export` writes as CSV or Parquet, in batches with the same columns.
    tables: Callable[[Content], Iterable[Table]] | None = None
    named_tables: Callable[[Content], NamedTables] = lambda content: {}  # for `--table`
    # Other formats, by their ending. Each function returns how many it wrote, and of what.
    exports: Mapping[str, Callable[[Content, Path], tuple[int, str]]] = field(default_factory=dict)
    # By the type of the record, or of a record inside it.
    checks: Mapping[type, Callable[[Any], Checks]] = field(default_factory=dict)
    # By schema version: turns the record's JSON, with its arrays, into that of the next version.
    migrations: Mapping[int, Migration] = field(default_factory=dict)


def record_kind(name: str) -> Kind[Any]:
    """The module is imported only now, so that a command loads only the records that it reads."""
    kind: Kind[Any] = importlib.import_module(f"{__name__}.{name}").KIND
    return kind


def rows_of(table: Table) -> list[Facts]:
    """A table as facts."""
    columns = (column.tolist() for column in table.values())
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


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
    """Whether the columns are equally long, and each one in `kinds` has that kind of dtype."""
    shape = (row_count(table) if rows is None else rows,)
    named = all(name in table and table[name].dtype.kind in kind for name, kind in kinds.items())
    return named and all(column.shape == shape for column in table.values())


def are_classes(classes: tuple[str, ...]) -> bool:
    return len(set(classes)) == len(classes) > 1


def are_classified(hits: Table, classes: tuple[str, ...], *columns: str) -> bool:
    """Whether there are hits, and each has one of the classes in each of `columns`."""
    whole = is_table(hits, hit_id="iu", **dict.fromkeys(columns, TEXT)) and row_count(hits) > 0
    return whole and all(np.isin(hits[name], classes).all() for name in columns)
