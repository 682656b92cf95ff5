"""A recording or hits file that grows under its final name, and opens even if its writer is killed.

It never replaces another file. If it is deleted, moved or replaced, it is saved again.
"""

import contextlib
import errno
import io
import itertools
import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from aecli.errors import AecliError, FileName
from aecli.records.signals import Block, Hits, SignalSource, Source, as_read
from aecli.records.tables import Table, row_count, take
from aecli.store.atomic import (
    RunMark,
    check_output,
    has_mark,
    is_out_of_room,
    not_replaced,
    scratch_beside,
    temporary_name,
    write_error,
)
from aecli.store.datasets import TableWriter, write_record
from aecli.store.files import SignalFile, describe, new_hdf5
from aecli.store.history import History
from aecli.store.hits import HitsWriter
from aecli.store.journal import StagedFile
from aecli.store.recording import RecordingWriter

log = logging.getLogger(__name__)

UNFINISHED = "the recorder was killed, or is still running"
# The first batch sets the size of the chunks, and every commit rereads each column's last one.
_CHUNK_ROWS = 1024


def check_new(output: FileName) -> None:
    """Refuse an output that exists or cannot be written, before anything is recorded."""
    check_output(output)
    if os.path.lexists(output):
        finding = "exists, and a live recording never replaces a file"
        raise AecliError(finding, "Give the output another name", output)
    try:
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=Path(output).parent, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise write_error(output, error) from error


def check_old_output(output: FileName) -> None:
    """Refuse to replace a live file of schema 2. It has no `RunMark`, so its history is read."""
    is_live = False
    with contextlib.suppress(AecliError), SignalFile(output, "features", "hits", "recording") as f:
        runs = [step.settings for step in f.history[-1:] if step.command == "monitor"]
        followed = any(run.get("follow") is not False and not run.get("replay") for run in runs)
        is_live = f.schema_version < 3 and (followed or f.meta.ended == UNFINISHED)
    if is_live:
        raise not_replaced(output, "was recorded live")


class LiveName:
    """The `path` of a growing file: `output` or, if that is taken, NAME.recovered-1 and so on.

    With `hides` it gets a temporary name instead, until `take_over` moves it to `output`.
    """

    def __init__(self, output: FileName, hides: bool) -> None:
        self.path = self._wanted = Path(os.path.realpath(output))
        self._hides = hides
        self._link = temporary_name(self.path)

    @property
    def is_elsewhere(self) -> bool:
        return self.path != self._wanted

    @property
    def is_lost(self) -> bool:
        """Whether the file has been deleted, moved or replaced since it was named."""
        try:
            return not os.path.samestat(self.path.stat(), self._named_as)
        except OSError as error:  # any other fault of the folder need not stop the writing
            return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)

    def give(self, content: io.FileIO | io.BytesIO, folder: Path | None = None) -> io.FileIO:
        """Save `content` under the first free name in one step, and return it opened there."""
        wanted = folder / self._wanted.name if folder else self._wanted
        with scratch_beside(wanted) as partial:
            try:
                self._link.replace(partial)  # unlike a copy, this takes no time and no space
            except OSError:
                with partial.open("wb") as copy:
                    content.seek(0)
                    shutil.copyfileobj(content, copy)
            self.path = next(filter(_claim, self._names_like(wanted)))
            partial.replace(self.path)
        named, self._named_as = io.FileIO(self.path, "r+"), self.path.stat()
        content.close()
        # On NFS, an open file is lost when another node deletes its last name. So it gets two.
        self._link = temporary_name(self.path)
        with contextlib.suppress(OSError):  # not every file system has hard links
            self._link.hardlink_to(self.path)
        return named

    def _names_like(self, wanted: Path) -> Iterator[Path]:
        yield wanted
        for number in itertools.count(1):
            recovered = wanted.with_stem(f"{wanted.stem}.recovered-{number}")
            yield temporary_name(wanted) if self._hides else recovered

    def release(self) -> None:
        """Call once the file is closed."""
        with contextlib.suppress(OSError):
            self._link.unlink()

    def take_over(self) -> None:
        """Move the closed file to `output`, in place of the one that is there."""
        try:
            self.path = self.path.replace(self._wanted)
        except OSError as error:
            raise write_error(self._wanted, error) from error


def _claim(path: Path) -> bool:
    """Create an empty file, unless the name is taken. Of two jobs that try, one succeeds."""
    with contextlib.suppress(FileExistsError):
        path.touch(exist_ok=False)
        return True
    return False


class LiveFile:
    """Collects what `source` yields. The file appears, whole, with the first commit.

    Each commit also brings the meta up to date with the source's findings, and saves the file again
    if it was deleted or replaced. It never replaces another file.
    """

    def __init__(
        self,
        output: FileName,
        source: Source,
        history: History,
        kind: str = "hits",
        is_live: bool = True,  # false if the source is a finished file
    ) -> None:
        self.output, self.source, self.is_live = Path(output), source, is_live
        self.name = LiveName(output, hides=not is_live)
        self.kind = "recording" if isinstance(source, SignalSource) else kind
        self.destroyed_count = 0  # samples per channel, or hits, that another program wrote over
        self._history = history
        self._appended: list[Block | Hits] = []
        self._next_sample_s = 0.0
        self._begin()

    @property
    def path(self) -> Path:
        """Where the user finds it."""
        return self.name.path if self.is_live and self.name.is_elsewhere else self.output

    def _begin(self) -> None:
        self.saved = self._count = 0  # samples per channel, or hits: on the disk, and in all
        self._staged = StagedFile(io.BytesIO())
        self._file = new_hdf5(self._staged)
        self._marks = [_new_mark()]  # during a commit, the disk may have the old or the new one
        self._file["run"] = np.bytes_(self._marks[0])
        self._writer: Any  # it takes blocks or hits, as the source yields
        if isinstance(self.source, SignalSource):
            self._writer = RecordingWriter(self._file, self.source.signal)
        else:
            self._writer = HitsWriter(self._file)
        self._written = replace(as_read(self.source)[0], ended=UNFINISHED)
        self._tables: dict[str, tuple[TableWriter, Table]] = {}  # each with the rows written so far
        describe(self._file, self.kind, self._written, {}, self._history)

    def append(self, item: Block | Hits) -> None:
        is_first = self.is_live and not (self._count or self._appended)
        if is_first and isinstance(item, Hits) and len(item) > _CHUNK_ROWS:
            self._appended += map(item.take, np.split(np.arange(len(item)), [_CHUNK_ROWS]))
        else:
            self._appended.append(item)

    def commit(self, last: bool = False) -> None:
        """Save what was appended. After a full disk's OSError, the last commit stands."""
        try:
            self._recover()
            while self._appended:
                self._write(self._appended.pop(0))
            if self._count:
                self._commit(last)
        except OSError as error:
            if is_out_of_room(error):
                raise
            raise write_error(self.output, error) from error

    def _write(self, item: Block | Hits) -> None:
        if isinstance(item, Block) and isinstance(self.source, SignalSource):
            start_s = self._next_sample_s if item.start_s is None else item.start_s
            count = item.samples.shape[1]
            self._next_sample_s = start_s + count / self.source.signal.sample_rate_hz
            if not self._count:  # the file may have been begun in the middle of the run
                item = Block(item.samples, start_s)
        self._writer.append(item)
        self._count += item.samples.shape[1] if isinstance(item, Block) else len(item)

    def _commit(self, last: bool) -> None:
        meta, side_tables = as_read(self.source)
        meta = replace(meta, ended=UNFINISHED)
        grown = [self._update_table(name, table) for name, table in side_tables.items()]
        if (self._count, meta) == (self.saved, self._written) and not (last or any(grown)):
            return
        if meta != self._written:
            write_record(self._file, "meta", meta)
        if last and isinstance(self._writer, HitsWriter):
            self._writer.finish()
        self._marks.append(_new_mark())
        self._file["run"][()] = self._marks[-1]
        self._file.flush()
        self._staged.commit()
        del self._marks[:-1]
        if not self.saved:
            self._give_name()
        self.saved, self._written = self._count, meta

    def _update_table(self, name: str, table: Table) -> bool:
        """Add the rows that a side table has gained, and return whether it has changed."""
        writer, old = self._tables.get(name, (None, {}))
        if table is old or not row_count(table):
            return False
        # If the last row written has another time now, or is gone, write the whole table again.
        if writer is None or old["time_s"][-1] not in table["time_s"][writer.rows - 1 :][:1]:
            self._file.pop(f"tables/{name}", None)
            writer = TableWriter(self._file, f"tables/{name}")
        self._tables[name] = writer, table
        if has_grown := row_count(table) > writer.rows:
            writer.append(take(table, slice(writer.rows, None)))
        return has_grown

    def _recover(self) -> None:
        """Save the file again if it has lost its name. If that cannot be done, begin another."""
        if not self.saved:
            return
        if self._is_intact():
            if not self.name.is_lost:
                return
            for folder in (None, Path(tempfile.gettempdir())):
                with contextlib.suppress(AecliError):
                    self._give_name(folder, "was deleted, moved or replaced")
                    return
        log.warning(f"{self.output}: another program has destroyed it. A new file is started.")
        self.destroyed_count += self.saved
        self._release()
        self._begin()

    def _is_intact(self) -> bool:
        disk, size = self._staged.disk, self._staged.size
        try:
            return disk.seek(0, os.SEEK_END) >= size and any(has_mark(disk, m) for m in self._marks)
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            return False

    def _give_name(self, folder: Path | None = None, mishap: str = "") -> None:
        self._staged.disk = self.name.give(self._staged.disk, folder)
        if mishap or (self.is_live and self.name.is_elsewhere):
            log.warning(f"{self.output} {mishap or 'is taken'}. The run is saved in {self.path}.")

    def close(self, ended: str) -> None:
        """Drop what was not committed, and note in the file why it ends."""
        try:
            self._recover()
            self._file.close()
            # If the file is longer, it ends in a journal that could not be applied. Keep that.
            if self.saved and self._staged.disk.seek(0, os.SEEK_END) == self._staged.size:
                self._note(ended)
        finally:
            self._release()

    def _note(self, ended: str) -> None:
        meta = as_read(self.source)[0]
        mark = RunMark.RECORDED if self.is_live else RunMark.REPLAYED
        with StagedFile(self._staged.disk, self._staged.size) as saved:
            with h5py.File(saved, "r+") as file:
                write_record(file, "meta", replace(meta, ended=ended or meta.ended))
                file["run"][()] = mark.value
            try:
                saved.commit()
            except OSError:  # the disk is full, but without a journal the note needs no space
                saved.commit(journal=False)
            os.fsync(saved.disk.fileno())

    def _release(self) -> None:
        self._file.close()
        self._staged.close()
        self.name.release()


def _new_mark() -> bytes:
    """Each commit has its own mark, so that an earlier copy is not mistaken for the file."""
    return RunMark.GOING.value + b" " + secrets.token_hex(4).encode()
