"""A text file as numbered lines, a block at a time."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import TextIO

import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.tables import Array

HEAD_CHARACTERS = 2**18
BLOCK_CHARACTERS = 2**21
GIVE_ENCODING = "Give --encoding NAME: cp1252 for Western Europe, gbk for China, utf-8 or utf-16"
# A few words among numbers fit many encodings, so each further candidate adds mistakes.
WINDOWS_ENCODINGS = ("cp1252", "cp1250", "cp1251", "gb18030", "cp932")

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t|\n]) *"[^"]*+(?:""[^"]*+)*$')


class BadRow(AecliError):
    """An error in one row. The other rows may still be good."""


@dataclass(frozen=True)
class Lines:
    numbers: Array
    texts: list[str]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, part: slice) -> "Lines":
        return Lines(self.numbers[part], self.texts[part])

    def __add__(self, other: "Lines") -> "Lines":
        return Lines(np.concatenate([self.numbers, other.numbers]), self.texts + other.texts)

    def where(self, kept: list[bool]) -> "Lines":
        return Lines(self.numbers[np.array(kept, bool)], list(compress(self.texts, kept)))


NO_LINES = Lines(np.empty(0, int), [])

# Keeps those lines of a block that are rows of the table, and may rewrite them.
LineFilter = Callable[[Lines], Lines]


def every_line(lines: Lines) -> Lines:
    return lines


@dataclass(frozen=True)
class Page:
    """A text file, or one sheet of a workbook as tab-separated text."""

    path: Path
    blocks: Callable[[], Iterator[Lines]]
    encoding: str = ""
    sheet: str = ""
    in_memory: bool = False  # the columns come from a DataFrame or MATLAB, not from text

    @cached_property
    def head(self) -> Lines:
        """The first block, from which the layout is worked out."""
        return next(self.blocks(), NO_LINES)

    def after(self, count: int) -> "Page":
        """This page without its first `count` lines. The others keep their numbers."""

        def blocks() -> Iterator[Lines]:
            kept = (lines.where((lines.numbers > count).tolist()) for lines in self.blocks())
            return filter(None, kept)

        return replace(self, blocks=blocks) if count else self

    def place(self, number: int) -> str:
        return f"row {number}" if self.sheet else f"line {number}"

    def __str__(self) -> str:
        if self.in_memory:
            return "columns"
        return f"sheet '{self.sheet}'" if self.sheet else f"{self.encoding} text"


@contextmanager
def opening(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AecliError(f"cannot be read ({error.strerror})", "Check the path", path) from error


@contextmanager
def decoding(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise AecliError(f"is not {encoding} text throughout", GIVE_ENCODING, path) from error


def detect_encoding(start: bytes, path: Path) -> str:
    """The encoding of the file that begins with `start`."""
    import chardet  # slow to import

    candidates = [*_UNICODE, *WINDOWS_ENCODINGS]
    encoding = chardet.detect(start, max_bytes=len(start), include_encodings=candidates)["encoding"]
    if encoding is None:
        raise AecliError("is not text, or its encoding is unclear", GIVE_ENCODING, path)
    return encoding


def text_blocks(path: Path, encoding: str) -> Iterator[Lines]:
    with opening(path), decoding(path, encoding), path.open(encoding=encoding) as file:
        first, size = 1, HEAD_CHARACTERS
        while text := file.read(size):
            text += file.readline(limits.LINE_CHARACTERS + 1)
            lines, first = numbered_lines(text, first, file, path)
            yield lines
            size = BLOCK_CHARACTERS


def numbered_lines(text: str, first: int, rest: TextIO, path: Path) -> tuple[Lines, int]:
    """The lines of `text`, numbered from `first`, and the number of the line after them.

    A quoted cell that is open at the end of `text` is read on from `rest`.
    """
    texts = text.replace("\ufeff", "").removesuffix("\n").split("\n")
    longest, remedy = max(map(len, texts)), "Check that this is a table"
    limits.check(longest, limits.LINE_CHARACTERS, "characters in a line", remedy, path)
    if '"' in text:
        return _with_whole_cells(texts, first, rest, path)
    return Lines(first + np.arange(len(texts)), texts), first + len(texts)


def ends_in_quotes(text: str) -> bool:
    """Whether `text` stops inside a quoted cell."""
    return text.count('"') % 2 == 1 and _OPEN_QUOTE.search(text) is not None


def _with_whole_cells(texts: list[str], first: int, file: TextIO, path: Path) -> tuple[Lines, int]:
    """Join the lines that a quoted cell spans. Also returns the number of the next line."""
    numbers, joined, number = [], [], first
    block = iter(texts)
    following = chain(block, iter(lambda: file.readline(limits.CELL_CHARACTERS), ""))
    for text in block:
        numbers.append(number)
        room = len(text) + limits.CELL_CHARACTERS
        while ends_in_quotes(text):
            if (more := next(following, None)) is None or len(text) > room:
                finding = f"a quote on line {numbers[-1]} is never closed"
                raise AecliError(finding, "Close it or remove it", path)
            text, number = text + " " + more.rstrip("\n"), number + 1
        joined.append(text)
        number += 1
    return Lines(np.array(numbers), joined), number
