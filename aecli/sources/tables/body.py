"""The rows below a header as arrays. Clean rows are parsed together, and others cell by cell."""

import io
import re
import struct
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.spellings import MISSING
from aecli.records.tables import Array, is_text
from aecli.sources.tables import measures
from aecli.sources.tables.cells import (
    DAY_OR_MONTH_FIRST,
    Mark,
    clock_seconds,
    number,
    plain_text,
    split,
    without_unit,
)
from aecli.sources.tables.layout import Layout
from aecli.sources.tables.lines import BadRow, Lines
from aecli.sources.tables.row_filter import RowFilter
from aecli.sources.tables.vocabulary import Vocabulary

# A "number" must be one. An "either" is a number unless some cell holds text.
Kind = Literal["number", "clock", "text", "either"]

_FEW_LINES = 64  # this many are read cell by cell, so a manifest needs no import of pandas
_MISSING_CELLS = ["NaN", *MISSING, *map(str.upper, MISSING)]  # pandas matches their case
_IN_NUMBERS = b"0123456789+-.eE \t\r"
_MARKS_SWAPPED = str.maketrans(",.", ".,")  # a point becomes a comma, and so is no part of a number
_NUMBERS = msgspec.json.Decoder(list[float])  # exact, and three times as fast as np.loadtxt


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows: the numbers of their lines, and their values by column."""

    lines: Array
    values: list[Array]

    def __len__(self) -> int:
        return len(self.lines)


class Body:
    """Parses blocks of lines in order."""

    def __init__(
        self,
        layout: Layout,
        vocabulary: Vocabulary,
        kinds: list[Kind],
        units: dict[int, str],
        marks: list[Mark | None],
    ) -> None:
        self._layout, self._kinds, self._units, self._marks = layout, kinds, units, marks
        self._numeric = [index for index, kind in enumerate(kinds) if kind in ("number", "clock")]
        self.row_filter = RowFilter(layout, vocabulary, self._numeric)
        self.turned_to_text: dict[int, tuple[int, str]] = {}  # the line and the cell, by column
        self._date = ""

    def rows(self, lines: Lines) -> Chunk:
        clean = self.row_filter.state == "rows" and len(lines) > _FEW_LINES and self._numeric
        return (self._together(lines) if clean else None) or self._by_cell(lines)

    def _together(self, lines: Lines) -> Chunk | None:
        """The rows, or None if any line needs a closer look."""
        text = "\n".join(lines.texts)
        cells = self.plain_columns(text) or self._by_pandas(lines, text)
        count = len(self._kinds)
        if cells is None or any(not is_empty(column).all() for column in cells[count:]):
            return None
        if is_empty(cells[-1]).any():  # pandas silently fills short rows
            separator = self._layout.separator
            widths = {line.count(separator) + 1 for line in lines.texts}
            if separator == " " or widths != {len(cells)}:
                return None
        for index in self._numeric:
            if is_text(cells[index]):
                distinct, where = np.unique(cells[index], return_inverse=True)
                seconds = [self.value(index, cell) for cell in distinct.tolist()]
                if None in seconds:
                    return None
                cells[index] = np.array(seconds, float)[where]
        if np.all([is_empty(cells[index]) for index in self._numeric], axis=0).any():
            return None
        absent = [
            np.full(len(lines), "" if kind == "text" else np.nan)
            for kind in self._kinds[len(cells) :]
        ]
        return Chunk(lines.numbers, cells[:count] + absent)

    def plain_columns(self, text: str) -> list[Array] | None:
        """The columns of lines that have a plain number in every cell."""
        if {"text", "clock"} & set(self._kinds):
            return None
        comma = "comma" in self._marks
        return number_columns(text, self._layout.separator, len(self._kinds), comma)

    def _by_pandas(self, lines: Lines, text: str) -> list[Array] | None:
        import pandas as pd

        separator = self._layout.separator
        numbers = {i for i, kind in enumerate(self._kinds) if kind in ("number", "either")}
        width = len(split(lines.texts[0], separator))
        least = len(self._kinds) if separator == " " else self._numeric[-1] + 1
        if "\0" in text or "\n#" in "\n" + text or not least <= width <= 2 * limits.COLUMNS:
            return None
        try:
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                dtype={index: object for index in range(width) if index not in numbers},
                decimal="," if "comma" in self._marks else ".",
                skipinitialspace=True,
                keep_default_na=False,
                na_values=dict.fromkeys(numbers, _MISSING_CELLS),
                low_memory=False,
            )
        except (ValueError, OverflowError):
            return None
        if frame.shape != (len(lines), width):
            return None
        cells = []
        for index in range(width):
            column = frame[index].to_numpy()
            if index not in numbers:
                where, distinct = pd.factorize(column, use_na_sentinel=False)
                texts = _texts([each if isinstance(each, str) else "" for each in distinct])
                cells.append(texts[where])
            elif column.dtype.kind in "iuf" and not np.isinf(column).any():
                cells.append(column.astype(float))
            else:
                return None
        return cells

    def _by_cell(self, lines: Lines) -> Chunk:
        kept = list(self.row_filter.rows(lines))
        numbers = np.array([line for line, _ in kept], int)
        columns = [[row[index] for _, row in kept] for index in range(len(self._kinds))]
        return Chunk(numbers, [self.column(*each, numbers) for each in enumerate(columns)])

    def column(self, index: int, cells: list[str], lines: Array) -> Array:
        """The cells of one column as numbers or as text, according to its kind."""
        if (kind := self._kinds[index]) == "text":
            return _texts(cells)
        values = {cell: self.value(index, cell) for cell in dict.fromkeys(cells)}
        wrong = next((cell for cell, value in values.items() if value is None), None)
        if wrong is None:
            return np.array([values[cell] for cell in cells], float)
        line = lines[cells.index(wrong)]
        if kind == "either":
            self.turned_to_text.setdefault(index, (line, wrong))
            return _texts(cells)
        if kind == "clock":
            remedy = "Write hh:mm:ss or yyyy-mm-dd hh:mm:ss throughout, or seconds"
            if self._date:
                remedy = f"Its dates differ, and may have the day or the month first. {remedy}"
            raise cell_fault(self._layout, line, index, wrong, "a time", remedy)
        remedy = "Correct or empty that cell"
        if number(wrong, "point") is not None or number(wrong, "comma") is not None:
            remedy = "Write all numbers with the same decimal mark"
            remedy = remedy if self._marks[index] else "Give --decimal comma or --decimal point"
        raise cell_fault(self._layout, line, index, wrong, "a number", remedy)

    def value(self, index: int, cell: str) -> float | None:
        """The time or the number in a cell, or None. A number may repeat its column's unit."""
        if self._kinds[index] == "clock":
            if date := DAY_OR_MONTH_FIRST.match(cell):  # within one day, the order does not matter
                self._date = self._date or date[0]
            return clock_seconds(cell.removeprefix(self._date))
        value = number(cell, self._marks[index])
        if value is None and index in self._units:
            digits, unit = without_unit(cell)
            value, own = number(digits, self._marks[index]), self._units[index]
            if value is not None and unit == "%" and measures.size(own, "strain") == 1:
                return value / 100
            same = measures.spelling(unit) == measures.spelling(own)
            return value if same else None
        return value


def _texts(cells: list[str]) -> Array:
    longest = max(map(len, cells), default=0)
    try:
        limits.check(longest, limits.CELL_CHARACTERS, "characters in a cell", "Shorten it")
    except AecliError as error:
        raise BadRow(error.finding, error.remedy) from None
    return np.array([plain_text(cell) for cell in cells], str)


def cell_fault(
    layout: Layout, line: int, index: int, cell: object, wanted: str, remedy: str
) -> AecliError:
    name = layout.headers[index].text or f"column {index + 1}"
    finding = f"{layout.page.place(line)} has {str(cell)[:40]!r} under '{name}'"
    return BadRow(f"{finding}, which is not {wanted}", remedy, layout.page.path)


def is_empty(column: Array) -> Array:
    return np.asarray(column == "" if is_text(column) else np.isnan(column))


def number_columns(text: str, separator: str, width: int, comma: bool) -> list[Array] | None:
    """The columns of `text`, or None unless each line has `width` numbers as JSON spells them.

    If `comma` is set, the decimal mark is a comma.
    """
    if separator == " ":
        separator = "\t"
        if width > 1:
            text = "\n".join(["\t".join(line.split()) for line in text.split("\n")])
    ends = separator + "\n"
    if '"' in text:
        text = re.sub(f'(?<![^{ends}])"([^"{ends}]*)"(?![^{ends}\r])', r"\1", text)
    if comma:
        text, ends = text.translate(_MARKS_SWAPPED), ends.translate(_MARKS_SWAPPED)
    data, between = text.encode(), ends[0].encode()
    grid = data.translate(None, _IN_NUMBERS.replace(between, b"")) + b"\n"
    if grid != (between * (width - 1) + b"\n") * (rows := len(grid) // width):
        return None
    try:
        numbers = _NUMBERS.decode(b"[%b]" % data.replace(between, b",").replace(b"\n", b","))
    except msgspec.DecodeError:
        return None
    packed = bytearray(struct.pack(f"{len(numbers)}d", *numbers))  # twice as fast as np.array
    return list(np.frombuffer(packed).reshape(rows, width).T) if numbers else None
