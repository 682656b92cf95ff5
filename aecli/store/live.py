"""A recording or hits file that grows under its final name, and opens however its writer ends."""

import io
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from aecli.errors import AecliError, FileName
from aecli.records.meta import Meta
from aecli.records.signals import Block, Hits, SignalSource, Source, as_read
from aecli.store.atomic import check_output, replacing, write_error
from aecli.store.datasets import write_record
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
    """Collects what `source` yields. The file appears, whole, with the first commit."""

    def __init__(self, output: FileName, source: Source, history: History) -> None:
        self.saved = 0  # samples per channel, or hits, on the disk
        self._output = Path(output)
        self._source = source
        self._first_commit = io.BytesIO()
        self._staged = StagedFile(self._first_commit)
        self._file = new_hdf5(self._staged)
        self._count = 0
        continuous = isinstance(source, SignalSource)
        self._writer: Any = (
            RecordingWriter(self._file, source.signal)
            if isinstance(source, SignalSource)
            else HitsWriter(self._file)
        )
        self._written = self._meta_now(UNFINISHED)
        describe(self._file, "recording" if continuous else "hits", self._written, {}, history)

    def _meta_now(self, ended: str) -> Meta:
        return replace(as_read(self._source)[0], ended=ended)

    def append(self, item: Block | Hits) -> None:
        self._writer.append(item)
        self._count += item.samples.shape[1] if isinstance(item, Block) else len(item)

    def commit(self) -> None:
        """Save what was appended. After an OSError, the file is as the last commit left it."""
        meta = self._meta_now(UNFINISHED)
        if self._count == 0 or (self._count, meta) == (self.saved, self._written):
            return
        if meta != self._written:
            write_record(self._file, "meta", meta)
        self._file.flush()
        self._staged.commit()
        if not self.saved:
            self._create()
        self.saved, self._written = self._count, meta

    def _create(self) -> None:
        with replacing(self._output) as partial:
            partial.write_bytes(self._first_commit.getvalue())
            try:
                self._output.touch(exist_ok=False)
            except FileExistsError:
                raise _taken(self._output) from None
        self._staged.disk = io.FileIO(self._output, "r+")

    def close(self, ended: str) -> None:
        """Drop what was not committed, and note in the file why it ends."""
        self._file.close()
        with StagedFile(self._staged.disk, self._staged.size) as saved:
            # A longer file ends in a journal that could not be applied, and has to stay so.
            if not self.saved or saved.disk.seek(0, os.SEEK_END) != saved.size:
                return
            with h5py.File(saved, "r+") as file:
                write_record(file, "meta", self._meta_now(ended))
            try:
                saved.commit()
            except OSError:  # the note itself needs no room
                saved.commit(journal=False)
            os.fsync(saved.disk.fileno())
