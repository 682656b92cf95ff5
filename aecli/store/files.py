"""Opening and creating aecli files, whatever their kind."""

import contextlib
import copy
import io
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import h5py

from aecli.errors import MAKE_IT_AGAIN, AecliError, FileName, blaming_the_file, concerning
from aecli.records.meta import Meta
from aecli.records.tables import Table
from aecli.store.atomic import replacing
from aecli.store.datasets import (
    TableWriter,
    read_record,
    read_table,
    write_record,
    write_text_attribute,
)
from aecli.store.history import History
from aecli.store.journal import with_journal
from aecli.store.kinds import KINDS, Facts, Migration, record_kind, require_consistent

SCHEMA_VERSION = 3

Record = TypeVar("Record")

_COMPRESSIONS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_LZF, h5py.h5z.FILTER_SZIP}
_DEFLATE_RATIO = 1100  # more than deflate can achieve


@contextlib.contextmanager
def reading(path: FileName) -> Iterator[None]:
    """Report a failure to read from the HDF5 file `path` as damage to it."""
    with concerning(path), blaming_the_file("is cut short or damaged", MAKE_IT_AGAIN):
        try:
            yield
        except OSError as error:
            if "locking flag" not in str(error):
                raise
            remedy = "Close it there first, or open it with locking=False"
            raise AecliError("is open in h5py in this program", remedy) from error


def require_file(path: FileName) -> None:
    """Refuse a path that is missing, a folder, unreadable or empty."""
    if Path(path).is_dir():
        raise AecliError("is a folder, not a file", "Name a file inside it", path)
    if not Path(path).is_file():
        raise AecliError("no such file", "Check the path", path)
    try:
        with Path(path).open("rb") as file:
            empty = not file.read(1)
    except OSError as error:
        raise AecliError(
            f"cannot be read ({error.strerror})", "Check who may read it", path
        ) from error
    if empty:
        raise AecliError("is empty", "Copy or save it again", path)


def open_hdf5(path: FileName) -> h5py.File:
    """Open any HDF5 file for reading, refusing one that reaches outside itself.

    Locking is off: it fails on many cluster file systems, and no file is changed in place.
    """
    require_file(path)
    with reading(path):
        if not h5py.is_hdf5(path):
            raise AecliError("is not an HDF5 file", "Read it in with aecli acquire first")
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(h5py.File(with_journal(path), "r", locking=False))
            _require_self_contained(file, Path(path).stat().st_size)
            on_failure.pop_all()
    return file


def _require_self_contained(file: h5py.File, size: int) -> None:
    """Refuse a file that would make HDF5 read other files, load code or fill the memory."""
    remedy = "Such files are not opened. Save the data in one plain HDF5 file"
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
    for name, link_type in links:
        shown = name.decode(errors="replace")
        if link_type not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
            raise AecliError(f"'{shown}' is a link to another file", remedy)
        if link_type == h5py.h5l.TYPE_SOFT:
            continue
        # h5py's own objects would take most of the time that a wide table needs to open.
        if not isinstance(node := h5py.h5o.open(file.id, name), h5py.h5d.DatasetID):
            continue
        plan = node.get_create_plist()
        if plan.get_external_count() or plan.get_layout() == h5py.h5d.VIRTUAL:
            raise AecliError(f"'{shown}' keeps its data in another file", remedy)
        filters = {plan.get_filter(index)[0] for index in range(plan.get_nfilters())}
        if filters - _COMPRESSIONS - {h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}:
            raise AecliError(f"'{shown}' needs a plug-in filter", remedy)
        claimed = math.prod(node.shape or [0]) * node.get_type().get_size()
        if claimed > size * (_DEFLATE_RATIO if filters & _COMPRESSIONS else 1):
            raise ValueError(f"'{shown}' claims more data than the file holds")


class StoredFile:
    """An aecli file open for reading. With `kinds`, any other kind is refused."""

    def __init__(self, path: FileName, *kinds: str) -> None:
        self.path = Path(path)
        self.file = open_hdf5(path)
        try:
            with reading(path):
                self._opened_as = self.path.stat()
                self.kind = self._checked_kind(kinds)
                self.schema_version = int(self.file.attrs["schema_version"])
                self.simulated = bool(self.file.attrs["simulated"])
                self.history: History = read_record(self.file, "history", History)
                self._read_header()
        except BaseException:
            self.file.close()
            raise

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path}: {self.kind}>"

    def reopened(self) -> Self:
        """Open the file again without the checks, which take long on a wide table."""
        again = copy.copy(self)
        with reading(self.path):
            if not os.path.samestat(self.path.stat(), self._opened_as):
                raise AecliError("was replaced while it was being read", "Run the command again")
            again.file = h5py.File(with_journal(self.path), "r", locking=False)
        return again

    def _checked_kind(self, kinds: tuple[str, ...]) -> str:
        attributes = self.file.attrs
        if "schema_version" not in attributes or "kind" not in attributes:
            raise AecliError("was not written by aecli", "Read it in with aecli acquire first")
        if (version := int(attributes["schema_version"])) > SCHEMA_VERSION:
            finding = f"has schema version {version}, and this aecli reads up to {SCHEMA_VERSION}"
            raise AecliError(finding, "Upgrade aecli")
        stored = attributes["kind"]
        kind = stored.decode() if isinstance(stored, bytes) else stored
        if not isinstance(kind, str):
            raise ValueError("its kind is not text")
        if kind not in KINDS:
            finding = f"is of the unknown kind '{kind}'"
            raise AecliError(finding, "Upgrade aecli, if a later release wrote it")
        if kinds and kind not in kinds:
            raise wrong_kind(kind, kinds)
        return kind

    def _read_header(self) -> None:
        """A subclass reads and checks here what it needs as soon as the file is open."""

    def record(self, kind: type[Record]) -> Record:
        """The content of a file that `save_record` wrote, as today's dataclass `kind`."""
        own = record_kind(self.kind)
        with reading(self.path):
            record = self._migrated("record", kind, own.migrations)
            require_consistent(record, own.checks)
        return record

    def _migrated(
        self, name: str, kind: type[Record], migrations: Mapping[int, Migration]
    ) -> Record:
        """The JSON dataset `name`, brought from the file's schema version to the present one."""
        due = range(self.schema_version, SCHEMA_VERSION)
        return read_record(self.file, name, kind, [migrations[v] for v in due if v in migrations])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()


def wrong_kind(kind: str, wanted: tuple[str, ...]) -> AecliError:
    finding = f"is {_a(kind)} file, but {_a(' or '.join(wanted))} file is needed"
    return AecliError(finding, f"Give the output of aecli {KINDS[wanted[0]]}")


def _a(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"


def kind_of(path: FileName) -> str:
    with StoredFile(path) as stored:
        return stored.kind


def new_hdf5(path: FileName | io.RawIOBase) -> h5py.File:
    """Create a file with no chunk cache, so that a write to a full disk fails at once."""
    return h5py.File(path, "w", locking=False, rdcc_nbytes=0)


def stamp(file: h5py.File, kind: str, history: History, simulated: bool) -> None:
    """Write what every aecli file has."""
    write_text_attribute(file, "kind", kind)
    file.attrs["schema_version"] = SCHEMA_VERSION
    file.attrs["simulated"] = int(simulated)
    write_record(file, "history", history)


@contextlib.contextmanager
def creating(output: FileName) -> Iterator[h5py.File]:
    """Yield a new HDF5 file that takes the place of `output` once the block has succeeded."""
    with replacing(output) as partial, new_hdf5(partial) as file:
        yield file


def save_record(
    output: FileName, kind: str, record: object, history: History, simulated: bool
) -> None:
    """Write a file whose whole content is one dataclass, such as a model."""
    with creating(output) as file:
        stamp(file, kind, history, simulated)
        write_record(file, "record", record)


def _meta_from_schema_1(meta: dict[str, Any]) -> dict[str, Any]:
    extraction = meta["extraction"] and meta["extraction"] | {"rule_version": 1}
    return meta | {"detection": meta["detection"] or None, "extraction": extraction}


class SignalFile(StoredFile):
    """A recording, hits, features or events: the kinds with a `meta` and side tables."""

    def _read_header(self) -> None:
        self.meta = self._migrated("meta", Meta, {1: _meta_from_schema_1})

    def source_facts(self) -> Facts:
        names = ("source_format", "gain_db", "losses", "ended")
        return {name: getattr(self.meta, name) for name in names}

    def side_table(self, name: str) -> Table:
        """A table such as `load` or `parametric`. It is empty if the file has none of that name."""
        with reading(self.path):
            tables = self.file.get("tables", {})
            return read_table(tables[name]) if name in tables else {}

    def side_tables(self) -> dict[str, Table]:
        with reading(self.path):
            return {name: read_table(group) for name, group in self.file.get("tables", {}).items()}


def describe(
    file: h5py.File, kind: str, meta: Meta, side_tables: dict[str, Table], history: History
) -> None:
    """Write what every `SignalFile` has."""
    stamp(file, kind, history, meta.simulated)
    write_record(file, "meta", meta)
    for name, table in side_tables.items():
        TableWriter(file, f"tables/{name}").append(table)
