"""A recording or hits file that grows under its final name, and opens however its writer ends."""

import io
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from aecli.errors import AecliError, FileName
from aecli.records.signals import Block, Hits, SignalSource, Source, as_read
from aecli.records.tables import Table, row_count, take
from aecli.store.atomic import check_output, replacing, write_error
from aecli.store.datasets import TableWriter, write_record
from aecli.store.files import new_hdf5
from aecli.store.history import History
from aecli.store.hits import HitsWriter
from aecli.store.journal import StagedFile
from aecli.store.recording import RecordingWriter
from aecli.store.signals import describe

UNFINISHED = "the recorder was killed, or is still running"


def _taken(output: FileName) -> AecliError:
    finding = "exists, and a live recording never replaces a file"
    return AecliError(finding, "Give the output another name", output)


def check_new(output: FileName) -> None:
    """Refuse an output that exists or cannot be written, before anything is recorded."""
    check_output(output)
    if os.path.lexists(output):
        raise _taken(output)
    try:
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=Path(output).parent, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise write_error(output, error) from error


class LiveFile:
    """Collects what `source` yields. The file appears, whole, with the first commit.

    Each commit also brings the meta up to date with the source's findings.
    """

    def __init__(
        self,
        output: FileName,
        source: Source,
        history: History,
        kind: str = "hits",
        replaces: bool = False,
    ) -> None:
        self.saved = 0  # samples per channel, or hits, on the disk
        self.path, self.source, self._replaces = Path(output), source, replaces
        self._first_commit = io.BytesIO()
        self._staged = StagedFile(self._first_commit)
        self._file = new_hdf5(self._staged)
        self._count = 0
        self._writer: Any
        if isinstance(source, SignalSource):
            self._writer, kind = RecordingWriter(self._file, source.signal), "recording"
        else:
            self._writer = HitsWriter(self._file)
        self._written = replace(as_read(source)[0], ended=UNFINISHED)
        self._tables: dict[str, tuple[TableWriter, Table]] = {}  # each with what it has written
        describe(self._file, kind, self._written, {}, history)

    def append(self, item: Block | Hits) -> None:
        self._writer.append(item)
        self._count += item.samples.shape[1] if isinstance(item, Block) else len(item)

    def commit(self, last: bool = False) -> None:
        """Save what was appended. After an OSError, the file is as the last commit left it."""
        if self._count == 0:
            return
        meta, side_tables = as_read(self.source)
        meta = replace(meta, ended=UNFINISHED)
        grown = [self._update_table(name, table) for name, table in side_tables.items()]
        if (self._count, meta) == (self.saved, self._written) and not (last or any(grown)):
            return
        if meta != self._written:
            write_record(self._file, "meta", meta)
        if last and isinstance(self._writer, HitsWriter):
            self._writer.finish()
        self._file.flush()
        self._staged.commit()
        if not self.saved:
            self._create()
        self.saved, self._written = self._count, meta

    def _update_table(self, name: str, table: Table) -> bool:
        """Add the rows that a side table has gained, and return whether it has changed."""
        writer, old = self._tables.get(name, (None, {}))
        if table is old or not row_count(table):
            return False
        if writer is None or not np.array_equal(table["time_s"][: writer.rows], old["time_s"]):
            self._file.pop(f"tables/{name}", None)
            writer = TableWriter(self._file, f"tables/{name}")
        self._tables[name] = writer, table
        if has_grown := row_count(table) > writer.rows:
            writer.append(take(table, slice(writer.rows, None)))
        return has_grown

    def _create(self) -> None:
        with replacing(self.path) as partial:
            partial.write_bytes(self._first_commit.getvalue())
            try:
                self.path.touch(exist_ok=self._replaces)
            except FileExistsError:
                raise _taken(self.path) from None
        self._staged.disk = io.FileIO(self.path, "r+")

    def close(self, ended: str) -> None:
        """Drop what was not committed, and note in the file why it ends."""
        self._file.close()
        with StagedFile(self._staged.disk, self._staged.size) as saved:
            # A longer file ends in a journal that could not be applied, and has to stay so.
            if not self.saved or saved.disk.seek(0, os.SEEK_END) != saved.size:
                return
            meta = as_read(self.source)[0]
            with h5py.File(saved, "r+") as file:
                write_record(file, "meta", replace(meta, ended=ended or meta.ended))
            try:
                saved.commit()
            except OSError:  # the note itself needs no room
                saved.commit(journal=False)
            os.fsync(saved.disk.fileno())
