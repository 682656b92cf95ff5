"""Arrays, tables and dataclasses inside an open HDF5 file.

Text is fixed-width UTF-8. Everything carries HDF5's built-in checksum.
"""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

import h5py
import msgspec
import numpy as np

from aecli import limits
from aecli.records.tables import Array, Table, as_text, distinct, is_text, row_count
from aecli.units import split_unit

Record = TypeVar("Record")
Rows = slice | Array

_CHUNK_ROWS = 8192
_LONGEST_READ = 2**22
_JSON_ROOM = 4096  # spare bytes let a live recording rewrite its JSON in place
_REFERENCE = "$dataset"


def link_name(name: str) -> str:
    """Escape what HDF5 would take for a path."""
    return name.replace("%", "%25").replace("/", "%2F") if name != "." else "%2E"


def _write_array(group: h5py.Group, name: str, values: Array) -> h5py.Dataset:
    stored = _encoded(values)
    if stored.size == 0 or stored.ndim == 0:
        return group.create_dataset(name, data=stored)
    compression = "gzip" if is_text(values) else None
    return group.create_dataset(name, data=stored, fletcher32=True, compression=compression)


def read_array(dataset: h5py.Dataset, rows: Rows | tuple[()] = ()) -> Array:
    values = _gathered(dataset, rows) if isinstance(rows, np.ndarray) else np.asarray(dataset[rows])
    if values.dtype.kind != "S":
        return values
    words, where = distinct(values.ravel())
    return np.array([word.decode() for word in words], dtype=str)[where].reshape(values.shape)


def _gathered(column: h5py.Dataset, rows: Array) -> Array:
    """The values at `rows`, which may be in any order. Rows that lie close are read at once."""
    values = np.empty(len(rows), column.dtype)
    for group in close_together(rows, rows + 1, _CHUNK_ROWS):
        wanted = rows[group]
        values[group] = column[wanted[0] : wanted[-1] + 1][wanted - wanted[0]]
    return values


def close_together(starts: Array, stops: Array, gap: int) -> list[Array]:
    """Group ranges that are at most `gap` apart, so that one bounded read covers each group.

    Returns each group's indices, by ascending start.
    """
    order = np.argsort(starts, kind="stable")
    starts, stops = starts[order], stops[order]
    apart = (starts[1:] - stops[:-1] > gap) | (np.diff(starts // _LONGEST_READ) > 0)
    return np.split(order, np.flatnonzero(apart) + 1) if len(order) else []


def _encoded(values: Array) -> Array:
    if not is_text(values):
        return values
    texts, where = distinct(values.ravel())
    return _utf8(texts)[where].reshape(values.shape)


def _utf8(texts: Iterable[str]) -> Array:
    words = [text.encode(errors="replace") for text in texts]
    return np.array(words, h5py.string_dtype(length=max([1, *map(len, words)])))


def check_columns(count: int) -> None:
    """A file may have more columns than a source, because aecli adds labels and features."""
    limits.check(count, 4 * limits.COLUMNS, "columns", "Leave some of them out")


class TableWriter:
    """Appends rows to a group of columns. A column that a batch lacks is missing in its rows.

    Rows of nothing but NaN are not written: HDF5 fills them in on reading, and they take no space.
    """

    def __init__(self, parent: h5py.Group, name: str) -> None:
        self.group = parent.create_group(name, track_order=True)
        self.rows = 0
        self._columns: dict[str, h5py.Dataset] = {}

    def append(self, table: Table) -> None:
        added = row_count(table)
        names = list(self._columns | table)
        check_columns(len(names))
        for name in names:
            if name not in self._columns and self.rows:
                self._extend(name, np.full(self.rows, np.nan), 0)
            self._extend(name, table[name] if name in table else np.full(added, np.nan), self.rows)
        self.rows += added

    def _extend(self, name: str, values: Array, start: int) -> None:
        column = self._columns.get(name)
        if column is not None and column.dtype.kind == "S":
            values = as_text(values)
        stored = _encoded(values)
        if column is not None and not _fits(stored.dtype, column.dtype):  # it needs a wider type
            earlier = read_array(column)
            values = np.concatenate([as_text(earlier) if is_text(values) else earlier, values])
            stored, start, column = _encoded(values), 0, None
            del self.group[link_name(name)]
        if column is None:
            column = self._columns[name] = self._create(name, stored)
        column.resize((start + len(stored),))
        if stored.dtype.kind != "f" or not np.isnan(stored).all():
            column[start:] = stored

    def _create(self, name: str, first: Array) -> h5py.Dataset:
        column = self.group.create_dataset(
            link_name(name),
            shape=(0,),
            maxshape=(None,),
            dtype=first.dtype,
            chunks=(min(max(len(first), 256), _CHUNK_ROWS),),
            fillvalue=np.nan if first.dtype.kind == "f" else None,
            fletcher32=True,
            compression="gzip" if first.dtype.kind == "S" else None,
        )
        write_text_attribute(column, "unit", split_unit(name)[1])
        return column


def _fits(new: np.dtype[Any], stored: np.dtype[Any]) -> bool:
    return (new.kind == "S") == (stored.kind == "S") and np.can_cast(new, stored)


def write_text_attribute(node: h5py.HLObject, name: str, text: str) -> None:
    node.attrs[name] = _utf8([text]).reshape(())


def read_table(
    group: h5py.Group, columns: Iterable[str] | None = None, rows: Rows = slice(None)
) -> Table:
    names = map(unquote, group) if columns is None else columns
    return {name: read_array(group[link_name(name)], rows) for name in names}


def write_record(group: h5py.Group, name: str, record: Any) -> None:
    """Write a dataclass as the JSON dataset `name`, with its arrays as datasets of their own."""

    def plain(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            dataset = _write_array(group, path, value)
            if unit := split_unit(path)[1]:
                write_text_attribute(dataset, "unit", unit)
            return {_REFERENCE: path}
        if is_dataclass(value):
            value = {each.name: getattr(value, each.name) for each in fields(value)}
        if isinstance(value, dict):
            return {key: plain(item, f"{path}/{link_name(key)}") for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [plain(item, f"{path}/{index}") for index, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps(plain(record, "arrays")).encode()
    if name in group and group[name].dtype.itemsize < len(text):
        del group[name]
    if name not in group:
        width = (math.ceil(len(text) / _JSON_ROOM) + 1) * _JSON_ROOM
        group.create_dataset(name, shape=(1,), dtype=f"S{width}", fletcher32=True)
    group[name][0] = text


def read_record(
    group: h5py.Group,
    name: str,
    kind: type[Record],
    migrations: Iterable[Callable[[Any], Any]] = (),
) -> Record:
    """Read what `write_record` wrote, migrate it, and check it against the dataclass `kind`."""
    dataset = group[name]
    limits.check(dataset.nbytes, limits.JSON_BYTES, "bytes of JSON", "Make the file again")

    def resolve(entry: dict[str, Any]) -> Any:
        return read_array(group[entry[_REFERENCE]]) if entry.keys() == {_REFERENCE} else entry

    plain = json.loads(dataset[0], object_hook=resolve)
    for migrate in migrations:
        plain = migrate(plain)
    return msgspec.convert(plain, kind)
