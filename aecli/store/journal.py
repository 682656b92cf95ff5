"""A file that changes in whole steps, whenever its writer is killed or the disk fills.

HDF5 updates its indexes in place, in many small writes, and is unreadable between two of them.
So its writes are held in memory. A commit appends the new bytes and a journal of the changes to
old bytes, makes those changes, and cuts the journal off. A file that still ends in a journal is
read as if the changes had been made.
"""

import io
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from aecli.errors import FileName

_MARK = b"aecli journal 1\n"
_TRAILER_BYTES = 8 + len(_MARK)  # the journal's length, then the mark
_UNIT = 128  # new bytes are compared with the old ones in pieces of this size

Patches = list[tuple[int, bytes]]


class StagedFile(io.RawIOBase):
    """A file that reads as the first `size` bytes of `disk`, plus the uncommitted writes."""

    def __init__(
        self, disk: io.FileIO | io.BytesIO, size: int = 0, patches: Patches | None = None
    ) -> None:
        self.disk, self.size = disk, size
        self._patches = patches or []
        self._tail = bytearray()  # with zeros in its holes, so that a commit claims all its space
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (0, self._position, self.size + len(self._tail))[whence] + offset
        return self._position

    def truncate(self, size: int | None = None) -> int:
        """Grow to `size`. The file never shrinks: HDF5 ignores what lies past its own end."""
        self._tail += bytes(max((size or 0) - self.size - len(self._tail), 0))
        return self.size + len(self._tail)

    def write(self, buffer: Any) -> int:
        data, start = memoryview(buffer).cast("B"), self._position
        self._position += len(data)
        if start == self.size + len(self._tail):  # most writes
            self._tail += data
            return len(data)
        self.truncate(self._position)
        old = max(self.size - start, 0)
        if old and data:
            self._patch(start, data[:old])
        if old < len(data):
            self._tail[start + old - self.size : self._position - self.size] = data[old:]
        return len(data)

    def _patch(self, start: int, data: memoryview) -> None:
        """Note only what changes: to add a row, HDF5 writes the whole chunk of each column anew."""
        before, position = np.zeros(len(data), np.uint8), self._position
        self.seek(start)
        self.readinto(before)
        self.seek(position)
        differs = before != np.frombuffer(data, np.uint8)
        changed = np.logical_or.reduceat(differs, np.arange(0, len(data), _UNIT))
        edges = np.flatnonzero(np.diff(changed, prepend=False, append=False)) * _UNIT
        for first, end in edges.reshape(-1, 2).tolist():
            self._patches.append((start + first, bytes(data[first:end])))

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self._position
        stop = max(min(start + len(view), self.size + len(self._tail)), start)
        if start < self.size:
            self.disk.seek(start)
            self.disk.readinto(view[: min(stop, self.size) - start])
        layers: list[tuple[int, bytes | bytearray]] = [*self._patches, (self.size, self._tail)]
        for offset, data in layers:
            if offset < stop and start < offset + len(data):
                first, last = max(start, offset), min(stop, offset + len(data))
                view[first - start : last - start] = data[first - offset : last - offset]
        self._position = stop
        return stop - start

    def commit(self, *, journal: bool = True) -> None:
        """Put all writes on the disk. If there is no room, the file stays as it was."""
        end = self.size + len(self._tail)
        try:
            self._put(self.size, self._tail)
            if journal and self._patches:
                text = msgspec.msgpack.encode(self._patches)
                self._put(end, text + len(text).to_bytes(8, "little") + _MARK)
        except OSError:
            self.disk.truncate(self.size)
            raise
        for offset, data in self._patches:
            self._put(offset, data)
        self.disk.truncate(end)
        self.size, self._patches, self._tail = end, [], bytearray()

    def close(self) -> None:
        self.disk.close()

    def _put(self, offset: int, data: bytes | bytearray) -> None:
        self.disk.seek(offset)
        while data:
            data = data[self.disk.write(data) :]


def with_journal(path: FileName) -> FileName | StagedFile:
    """What h5py should read: `path` itself unless a killed writer left a journal at its end."""
    with Path(path).open("rb") as file:
        end = file.seek(-_TRAILER_BYTES, os.SEEK_END)
        trailer = file.read(_TRAILER_BYTES)
        if trailer[8:] != _MARK:
            return path
        length = int.from_bytes(trailer[:8], "little")
        size = file.seek(end - length)
        try:
            patches = msgspec.msgpack.decode(file.read(length), type=Patches)
        except msgspec.DecodeError as error:
            raise ValueError(f"its journal is unreadable: {error}") from error
    return StagedFile(io.FileIO(path), size, patches)
