"""A text file as numbered lines, a block at a time."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import TextIO

import chardet
import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.tables import Array

HEAD_CHARACTERS = 2**18
BLOCK_CHARACTERS = 2**21

_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "gb18030",
    "cp1252",
)
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t|]) *"(?:[^"]|"")*+$')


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

Sift = Callable[[Lines], Lines]


def every_line(lines: Lines) -> Lines:
    return lines


@dataclass(frozen=True)
class Page:
    """A text file, or one sheet of a workbook as tab-separated text."""

    path: Path
    blocks: Callable[[], Iterator[Lines]]
    encoding: str = ""
    sheet: str = ""

    @cached_property
    def head(self) -> Lines:
        """The first block, from which the layout is worked out."""
        return next(self.blocks(), NO_LINES)

    def place(self, number: int) -> str:
        return f"row {number}" if self.sheet else f"line {number}"

    def __str__(self) -> str:
        return f"sheet '{self.sheet}'" if self.sheet else f"{self.encoding} text"


@contextmanager
def opening(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AecliError(f"cannot be read ({error.strerror})", "Check the path", path) from error


def text_page(path: Path, start: bytes, encoding: str | None) -> Page:
    """The page of a text file that begins with the bytes `start`."""
    encoding = (
        encoding
        or chardet.detect(start, include_encodings=_ENCODINGS, no_match_encoding=None)["encoding"]
    )
    if encoding is None:
        remedy = "Give a CSV, text or .xlsx file, and --encoding if it is text after all"
        raise AecliError("is not text in UTF-8, UTF-16, GBK or Windows-1252", remedy, path)
    encoding = "utf-8" if encoding == "ascii" else encoding  # only the start was seen
    return Page(path, lambda: _blocks(path, encoding), encoding=encoding)


def _blocks(path: Path, encoding: str) -> Iterator[Lines]:
    try:
        with opening(path), path.open(encoding=encoding) as file:
            first, size = 1, HEAD_CHARACTERS
            while text := file.read(size):
                text = (text + file.readline(limits.LINE_CHARACTERS + 1)).replace("\ufeff", "")
                texts = text.removesuffix("\n").split("\n")
                longest, remedy = max(map(len, texts)), "Check that this is a table"
                limits.check(longest, limits.LINE_CHARACTERS, "characters in a line", remedy, path)
                if '"' in text:
                    lines, first = _with_whole_cells(texts, first, file, path)
                else:
                    lines, first = Lines(first + np.arange(len(texts)), texts), first + len(texts)
                yield lines
                size = BLOCK_CHARACTERS
    except UnicodeError as error:
        remedy = "Give its encoding, such as --encoding gbk or --encoding cp1252"
        raise AecliError(f"is not {encoding} text throughout", remedy, path) from error


def _with_whole_cells(texts: list[str], first: int, file: TextIO, path: Path) -> tuple[Lines, int]:
    """Join the lines that a quoted cell spans. Also returns the number of the next line."""
    numbers, joined, number = [], [], first
    block = iter(texts)
    following = chain(block, iter(lambda: file.readline(limits.CELL_CHARACTERS), ""))
    for text in block:
        numbers.append(number)
        room = len(text) + limits.CELL_CHARACTERS
        while text.count('"') % 2 and _OPEN_QUOTE.search(text):
            if (more := next(following, None)) is None or len(text) > room:
                finding = f"a quote on line {numbers[-1]} is never closed"
                raise AecliError(finding, "Close it or remove it", path)
            text, number = text + " " + more.rstrip("\n"), number + 1
        joined.append(text)
        number += 1
    return Lines(np.array(numbers), joined), number
