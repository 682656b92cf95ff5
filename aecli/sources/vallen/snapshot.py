"""Reading an SQLite database as its last commit left it, without being in its writer's way.

Any ordinary reader takes a lock, which can fail the writer's commit or its closing of the file.
So SQLite is told that the file never changes, and gets its pages from here. They come from the
database, its rollback journal or its write-ahead log, whose layouts are in sections 3 and 4 of
https://sqlite.org/fileformat2.html. Nothing is written.

Appending to a table or an index changes only the last three pages at each level of its tree.
Those are read at once, between two commits, and kept. The others are read when they are needed,
so the cost does not depend on the size of the file, and a long query survives later commits.
"""

import contextlib
import functools
import io
import os
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import apsw
import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array

_PATIENCE_S, _PAUSE_S = 10.0, 0.0005  # for waiting until no commit is under way
_INTERIOR_PAGE_TYPES = (b"\x02", b"\x05")
_PAGE_SIZES = {2**power: 2**power for power in range(9, 16)} | {1: 2**16}  # by what is stored

_JOURNAL_HEADER = struct.Struct(">8s5I")
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_WORD_BY_LOG_MAGIC = {bytes.fromhex("377f0682"): "<u4", bytes.fromhex("377f0683"): ">u4"}
_MOST_FRAMES = 256  # in one read


class Snapshots:
    """Opens one database again and again, but only one snapshot at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._log = _WriteAheadLog()
        self._roots: list[int] = []  # the first page of each table and index

    @contextlib.contextmanager
    def latest(self) -> Iterator[apsw.Connection]:
        deadline = time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline:
            with contextlib.ExitStack() as stack:
                pages = _Pages(self.path, self._log, stack)
                if not pages.keep_ends(self._roots):
                    time.sleep(_PAUSE_S)
                    continue
                connection = stack.enter_context(contextlib.closing(_FILE_SYSTEM.connect(pages)))
                connection.execute("PRAGMA trusted_schema = OFF")
                found = connection.execute("SELECT rootpage FROM sqlite_master WHERE rootpage > 0")
                kept, self._roots = self._roots, [root for (root,) in found]
                if kept == self._roots:
                    yield connection
                    return
        raise AecliError("changes without a pause", "Read it once the acquisition has ended")


class _Pages:
    """The committed pages of a database. The methods that begin with x are called by SQLite."""

    def __init__(self, path: Path, log: "_WriteAheadLog", stack: contextlib.ExitStack) -> None:
        self._path, self._log, self._stack = os.path.realpath(path), log, stack
        self._file = stack.enter_context(io.FileIO(path))
        self._page_size = _PAGE_SIZES.get(int.from_bytes(self._file.read(18)[16:]), 4096)
        self._log_file: BinaryIO = io.BytesIO()
        self._kept: dict[int, bytes] = {}
        self._size = 0

    def keep_ends(self, roots: list[int]) -> bool:
        """Read the pages that later commits may change. False means that one intervened."""
        self._look()  # catches up with a long log, so that the next look is brief
        before = journal, size, *_ = self._look()
        self._kept, page_count = _original_pages(journal, self._page_size)
        page_count = self._log.page_count or page_count
        self._size = size if page_count is None else page_count * self._page_size
        self._kept[1] = self._page(1)
        ends, seen = list(roots), set()
        for number in ends:
            children = [] if number in seen else _last_children(self._keep(number))
            seen.add(number)  # in a damaged file, a tree may have a loop
            ends += children[-1:]
            for sibling in children[:-1]:
                self._keep(sibling)
        return self._look() == before

    def _look(self) -> tuple[bytes, int, object]:
        """The rollback journal, the size of the database, and all else that a commit changes."""
        journal = _open_transaction(f"{self._path}-journal")
        self._log_file = io.BytesIO()
        with contextlib.suppress(FileNotFoundError):
            self._log_file = self._stack.enter_context(io.FileIO(f"{self._path}-wal"))
        self._log.catch_up(self._log_file, self._page_size)
        self._file.seek(0)
        header, status = self._file.read(100), os.fstat(self._file.fileno())
        return journal, status.st_size, (header, status.st_mtime_ns, self._log.state)

    def _keep(self, number: int) -> bytes:
        self._kept[number] = self._page(number) if number > 0 else b""
        return self._kept[number]

    def _page(self, number: int) -> bytes:
        size = self._page_size
        if page := self._kept.get(number) or self._log.page(self._log_file, number, size):
            return page
        self._file.seek((number - 1) * size)
        return self._file.read(size)

    def xRead(self, amount: int, offset: int) -> bytes:
        index, start = divmod(offset, self._page_size)
        return self._page(index + 1)[start : start + amount]

    def xFileSize(self) -> int:
        return self._size

    def xSectorSize(self) -> int:
        return self._page_size

    def xDeviceCharacteristics(self) -> int:
        return apsw.SQLITE_IOCAP_IMMUTABLE  # so it takes no lock, and looks for no journal

    def xFileControl(self, operation: int, pointer: int) -> bool:
        return False

    def xClose(self) -> None:
        pass


def _last_children(page: bytes) -> list[int]:
    """The last three pages below a page of a tree. A leaf has none."""
    if not page.startswith(_INTERIOR_PAGE_TYPES) or len(page) < 12:
        return []
    cells, last = struct.unpack_from(">3xH3xI", page)
    pointers = (12 + 2 * cell for cell in range(max(cells - 2, 0), cells))
    starts = (int.from_bytes(page[at : at + 2]) for at in pointers)
    return [*(int.from_bytes(page[start : start + 4]) for start in starts), last]


class _FileSystem(apsw.VFS):
    """Hands `_Pages` to SQLite in place of a file."""

    _opening: ClassVar[dict[str, _Pages]] = {}

    def __init__(self) -> None:
        super().__init__(__name__, base="")

    def connect(self, pages: _Pages) -> apsw.Connection:
        self._opening[name := f"snapshot {id(pages)}"] = pages
        return apsw.Connection(name, apsw.SQLITE_OPEN_READONLY, vfs=__name__)

    def xFullPathname(self, name: str) -> str:
        return name

    def xOpen(self, name: Any, flags: Any) -> Any:
        if flags[0] & apsw.SQLITE_OPEN_MAIN_DB:
            return self._opening.pop(name.filename())
        return super().xOpen(name, flags)  # a temporary file for a large sort


_FILE_SYSTEM = _FileSystem()


def _open_transaction(path: str) -> bytes:
    """A rollback journal's bytes. Between transactions it is absent, empty or marked as void."""
    with contextlib.suppress(FileNotFoundError), Path(path).open("rb") as file:
        if file.read(len(_JOURNAL_MAGIC)) == _JOURNAL_MAGIC:
            return _JOURNAL_MAGIC + file.read()
    return b""


def _original_pages(journal: bytes, page_size: int) -> tuple[dict[int, bytes], int | None]:
    """The pages that an open transaction has changed, as they were, and the earlier page count.

    A rollback journal has a valid header from before the database is touched until the commit.
    """
    pages: dict[int, bytes] = {}
    at, count = 0, None
    while journal.startswith(_JOURNAL_MAGIC, at) and at + _JOURNAL_HEADER.size <= len(journal):
        _, records, nonce, count, sector, _ = _JOURNAL_HEADER.unpack_from(journal, at)
        at += (sector := max(sector, _JOURNAL_HEADER.size))
        for _ in range(records):
            record, at = journal[at : at + page_size + 8], at + page_size + 8
            page, checksum = record[4:-4], int.from_bytes(record[-4:])
            if len(page) < page_size or checksum != (nonce + sum(page[-200::-200])) % 2**32:
                return pages, count
            pages[int.from_bytes(record[:4])] = page
        at += -at % sector
    return pages, count


class _WriteAheadLog:
    """Where the committed pages lie in a log. Each `catch_up` reads only what has been added."""

    def __init__(self) -> None:
        self._begin(b"")

    def _begin(self, header: bytes) -> None:
        self.page_count: int | None = None  # of the database after the last commit
        self._header, self._end, self._checksum = header, _LOG_HEADER_BYTES, header[24:]
        self._offsets: dict[int, int] = {}  # of the latest frame, by page number

    @property
    def state(self) -> tuple[bytes, int]:
        """What changes with each commit, and when the log is begun again."""
        return self._header, self._end

    def catch_up(self, file: BinaryIO, page_size: int) -> None:
        file.seek(0)
        if (header := file.read(_LOG_HEADER_BYTES)) != self._header:
            self._begin(header)
        if len(header) < _LOG_HEADER_BYTES or header[:4] not in _WORD_BY_LOG_MAGIC:
            return
        size, at, checksum = _FRAME_HEADER_BYTES + page_size, self._end, self._checksum
        uncommitted, wanted = {}, 1
        file.seek(at)
        while True:
            frames = self._valid(file.read(wanted * size), size, checksum)
            for frame in frames:
                number, page_count, checksum = struct.unpack_from(">2I8x8s", frame)
                uncommitted[number], at = at, at + size
                if page_count:  # only the last frame of a commit has one
                    self._offsets |= uncommitted
                    self.page_count, self._end, self._checksum = page_count, at, checksum
                    uncommitted = {}
            if len(frames) < wanted:
                return
            wanted = min(4 * wanted, _MOST_FRAMES)

    def _valid(self, data: bytes, size: int, checksum: bytes) -> list[bytes]:
        """The headers of the frames up to the first that is half written, or of an earlier log."""
        starts = range(0, len(data) - size + 1, size)
        headers = [data[start : start + _FRAME_HEADER_BYTES] for start in starts]
        if not headers or headers[0][8:16] != self._header[16:24]:
            return []
        word = _WORD_BY_LOG_MAGIC[self._header[:4]]
        words = np.frombuffer(data, word, len(headers) * size // 4).reshape(len(headers), -1)
        stated = np.frombuffer(b"".join([checksum, *(each[16:] for each in headers)]), ">u4")
        before, after = stated.reshape(-1, 2)[:-1], stated.reshape(-1, 2)[1:]
        # A frame's checksum continues the one before. Two words in front have the same effect.
        summed = np.c_[before[:, 0], before[:, 1] - before[:, 0], words[:, :2], words[:, 6:]]
        is_valid = (summed @ _checksum_weights(summed.shape[1]) == after).all(axis=1)
        return headers[: np.argmin(np.append(is_valid, False))]

    def page(self, file: BinaryIO, number: int, page_size: int) -> bytes | None:
        """None if the page is in the database: it was never logged, or the log has begun again."""
        if (offset := self._offsets.get(number)) is None:
            return None
        file.seek(offset + _FRAME_HEADER_BYTES)
        page = file.read(page_size)
        file.seek(0)  # the header is rewritten before any frame is
        return page if file.read(_LOG_HEADER_BYTES) == self._header else None


@functools.cache
def _checksum_weights(words: int) -> Array:
    """A log's two checksums are sums of its words, weighted by descending Fibonacci numbers."""
    numbers = [0, 1]
    while len(numbers) <= words:
        numbers.append(sum(numbers[-2:]) % 2**32)
    return np.array([numbers[-2::-1], numbers[:0:-1]], np.uint32).T
