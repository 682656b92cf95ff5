"""Where the numbers of a MATLAB file before v7.3 lie, so that they can be read piece by piece.

scipy.io.loadmat, and pymatreader on top of it, load a variable whole. A matrix of 1 GB then takes
1,030 MB of memory, where acquire takes 140 MB; one variable may be 2 GB.
"""

import contextlib
import math
import struct
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from aecli.errors import AecliError
from aecli.sources.arrays import Opener, StoredArray, file_array
from aecli.store.atomic import is_out_of_room

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15  # types of element
_CELL, _STRUCT, _OPAQUE = 1, 2, 17  # classes of array; strings and tables are opaque
_NOT_SAMPLES = 0x0A00  # the flags of complex and logical arrays
_STORED = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_CLASSES = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=6))
_V4_TYPES = ("f8", "f4", "i4", "i2", "u2", "u1")
_PIECE_BYTES = 2**22
DEEPEST = 16


@dataclass(frozen=True)
class Variable:
    size: int
    array: Callable[[], StoredArray]


def _no_array() -> StoredArray:
    raise TypeError("this variable holds no real numbers")


NO_NUMBERS = Variable(0, _no_array)  # text and the like, of which only the name is read


@dataclass(frozen=True)
class _Element:
    kind: int
    start: int
    size: int


def variables(path: Path) -> dict[str, Variable]:
    """The variables by their MATLAB names: `run.signal`, `runs(2).x`, `signals{2}`."""

    def opener() -> IO[bytes]:
        return path.open("rb")

    with opener() as file:
        header, size = file.read(_HEADER_BYTES), path.stat().st_size
        if 0 in header[:4]:
            return dict(_v4_variables(file, opener, size))
        order = {b"IM": "<", b"MI": ">"}.get(header[126:])
        if order is None:
            raise AecliError("is not a MATLAB file", "Check its ending, or name its --format")
        found: dict[str, Variable] = {}
        walker = _Walker(file, opener, order)
        for element in walker.elements(_HEADER_BYTES, size):
            found |= walker.inflated(element) if element.kind == _COMPRESSED else walker.of(element)
        return found


def _variable(
    opener: Opener, start: int, shape: tuple[int, ...], stored: str, own: str
) -> Variable:
    """An array stored column by column. MATLAB may store it in a smaller type than its `own`."""

    def array() -> StoredArray:
        plain = file_array(opener, start, shape[::-1], np.dtype(stored)).transposed()
        return replace(
            plain, read=lambda rows, columns: plain.read(rows, columns).astype(own, copy=False)
        )

    return Variable(math.prod(shape), array)


def _v4_variables(file: IO[bytes], opener: Opener, end: int) -> Iterator[tuple[str, Variable]]:
    position = 0
    while position < end:
        file.seek(position)
        head = file.read(20)
        order = "<" if int.from_bytes(head[:4], "little") < 1000 else ">"
        kind, rows, columns, imaginary, name_bytes = struct.unpack(f"{order}5I", head)
        stored, start = _V4_TYPES[kind // 10 % 10], position + 20 + name_bytes
        position = start + rows * columns * np.dtype(stored).itemsize * (2 if imaginary else 1)
        if position > end or not 0 < name_bytes < 2**10:
            raise EOFError("a variable does not fit into it")
        name = file.read(name_bytes).rstrip(b"\0").decode("latin-1")
        if kind % 10 == 0 and not imaginary:
            yield name, _variable(opener, start, (rows, columns), order + stored, stored)


@dataclass(frozen=True)
class _Walker:
    """Walks the tagged elements of a v5 to v7 file."""

    file: IO[bytes]
    opener: Opener
    order: str

    def elements(self, position: int, end: int) -> Iterator[_Element]:
        while position < end:
            self.file.seek(position)
            kind, size = struct.unpack(f"{self.order}2I", self.file.read(8))
            if kind >> 16:  # a short element is stored within its tag
                yield _Element(kind & 0xFFFF, position + 4, min(kind >> 16, 4))
                position += 8
                continue
            if kind == 0 or position + 8 + size > end:
                raise EOFError("a variable does not fit into it")
            yield _Element(kind, position + 8, size)
            position += 8 + size + (0 if kind == _COMPRESSED else -size % 8)

    def _bytes(self, element: _Element) -> bytes:
        self.file.seek(element.start)
        return self.file.read(min(element.size, _PIECE_BYTES))

    def _integers(self, element: _Element) -> list[int]:
        return list(np.frombuffer(self._bytes(element), f"{self.order}u4").tolist())

    def of(self, array: _Element, name: str = "", depth: int = 0) -> dict[str, Variable]:
        """The variables in an array element. One in a cell or a struct has no `name` of its own."""
        if array.kind != _MATRIX or array.size == 0 or depth > DEEPEST:
            return {}
        parts = self.elements(array.start, array.start + array.size)
        flags = self._integers(next(parts))[0]
        kind = flags & 0xFF
        shape = () if kind == _OPAQUE else tuple(self._integers(next(parts)))
        own_name = self._bytes(next(parts)).decode("latin-1")
        if not (name := name or own_name):  # a nameless variable is MATLAB's internal data
            return {}
        if flags & _NOT_SAMPLES or kind not in (_CELL, _STRUCT, *_CLASSES):
            return {name: NO_NUMBERS}
        if kind in (_CELL, _STRUCT):
            found: dict[str, Variable] = {}
            for suffix, part in zip(
                self._suffixes(kind, parts, math.prod(shape)), parts, strict=False
            ):
                found |= self.of(part, name + suffix, depth + 1)
            return found
        data = next(parts)
        stored = self.order + _STORED[data.kind]
        if data.size != math.prod(shape) * np.dtype(stored).itemsize:
            raise ValueError(f"'{name}' does not have the size that it states")
        return {name: _variable(self.opener, data.start, shape, stored, _CLASSES[kind])}

    def _suffixes(self, kind: int, parts: Iterator[_Element], count: int) -> Iterator[str]:
        """The end of each item's name, as in `{2}` or `(2).x`. A struct lists its fields first."""
        if kind == _CELL:
            return (f"{{{index + 1}}}" for index in range(count))
        width, packed = self._integers(next(parts))[0], self._bytes(next(parts))
        starts = range(0, len(packed), width or 1)
        fields = [packed[at : at + width].split(b"\0")[0].decode("latin-1") for at in starts]
        items = (f"({index + 1})" if count > 1 else "" for index in range(count if fields else 0))
        return (f"{item}.{field}" for item in items for field in fields)

    def inflated(self, element: _Element) -> dict[str, Variable]:
        """The variables in a compressed element, which stay in a nameless temporary file."""
        spool = tempfile.SpooledTemporaryFile(2**16)  # noqa: SIM115

        def opener() -> contextlib.nullcontext[IO[bytes]]:
            return contextlib.nullcontext(spool)

        weakref.finalize(opener, spool.close)
        try:
            self._inflate(element, spool)
        except OSError as error:
            if not is_out_of_room(error):
                raise
            finding = "cannot be unpacked, as the folder for temporary files is full"
            raise AecliError(finding, "Set TMPDIR to a folder with more free space") from error
        inner = _Walker(spool, opener, self.order)
        return inner.of(next(inner.elements(0, spool.tell())))

    def _inflate(self, element: _Element, spool: IO[bytes]) -> None:
        self.file.seek(element.start)
        inflater, left = zlib.decompressobj(), element.size
        while not inflater.eof:
            if not (packed := inflater.unconsumed_tail):
                packed = self.file.read(min(left, _PIECE_BYTES))
                left -= len(packed)
            written = spool.write(inflater.decompress(packed, _PIECE_BYTES))
            if not (packed or written or inflater.eof) or spool.tell() > 2**32 + 8:
                raise EOFError("a compressed variable does not end")
