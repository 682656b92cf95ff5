"""The kinds of file. Each has a module of its name here, which defines `KIND`."""

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aecli.records.tables import Table

if TYPE_CHECKING:
    from aecli.store.files import StoredFile

KINDS = (
    "recording",
    "hits",
    "features",
    "selection",
    "model",
    "evaluation",
    "predictions",
    "summary",
    "events",
    "calibration",
)

Facts = dict[str, Any]  # plain values, as JSON holds them
Checks = Iterator[tuple[str, bool]]  # each part of a record by name, and whether it is sound
Migration = Callable[[dict[str, Any]], dict[str, Any]]
NamedTables = Mapping[str, Table | Iterator[Table]]  # each whole, or in batches
Export = Callable[["StoredFile", Path], tuple[int, str]]  # returns how many it wrote, of what


@dataclass(frozen=True, kw_only=True)
class Kind:
    """All that `info`, `export` and the store need to know of one kind of file."""

    made_by: str  # the command that writes it
    facts: Callable[["StoredFile"], Facts]  # what `info` shows
    # What `export` writes as CSV or Parquet, in batches with the same columns.
    tables: Callable[["StoredFile"], Iterable[Table]] | None = None
    named_tables: Callable[["StoredFile"], NamedTables] = lambda stored: {}  # for `--table`
    exports: Mapping[str, Export] = field(default_factory=dict)  # other formats, by their ending
    # By the type of the record, or of a record inside it.
    checks: Mapping[type, Callable[[Any], Checks]] = field(default_factory=dict)
    # By schema version: turns the record's JSON, with its arrays, into that of the next version.
    migrations: Mapping[int, Migration] = field(default_factory=dict)
    like_hits: bool = False  # it has a row per hit or event, and `HitsFile` reads it
    # For such a kind that holds more than `write_hits` writes: see `rewrite_hits`.
    rewrite: Callable[..., int] | None = None


def kind_named(name: str) -> Kind:
    kind: Kind = importlib.import_module(f"{__name__}.{name}").KIND
    return kind


def rows_of(table: Table) -> list[Facts]:
    """A table as facts."""
    columns = (column.tolist() for column in table.values())
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
