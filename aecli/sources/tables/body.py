"""The rows below a header as arrays. Clean rows go through pandas' parser, others cell by cell."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.tables import Array
from aecli.sources.tables import measures
from aecli.sources.tables.cells import (
    MISSING,
    Mark,
    filled_width,
    looks_numeric,
    number,
    plain_text,
    split,
)
from aecli.sources.tables.headers import Header, key, recognise
from aecli.sources.tables.layout import Layout, header_cells
from aecli.sources.tables.lines import Lines
from aecli.sources.tables.vocabulary import Vocabulary

# A "number" must be one. An "either" is a number unless some cell holds text.
Kind = Literal["number", "clock", "text", "either"]

_SUMMARY = re.compile(
    r"(grand |sub)?totals?|sum(me)?|gesamt|mean|average|mittelwert|median|std\.?( ?dev\.?)?"
    r"|(max|min)(imum|\.)?( \w+)?|合计|总计|平均值?|最[大小]值",
    re.I,
)
_FEW_LINES = 64  # are read cell by cell, which spares importing pandas for a manifest
_NUMBER_AND_UNIT = re.compile(r"(.*[\d)-])\s*(\D[^\d]*2?)")


@dataclass(frozen=True)
class Rows:
    numbers: Array  # of their lines
    cells: list[Array]  # by column; a clock is still text

    def __len__(self) -> int:
        return len(self.numbers)


class Body:
    """Parses blocks of lines in order, and notes the lines that are no rows of the table."""

    def __init__(
        self,
        layout: Layout,
        vocabulary: Vocabulary,
        kinds: list[Kind],
        units: dict[int, str],
        mark: Mark | None,
    ) -> None:
        self.skipped: Counter[str] = Counter()
        self.first_skipped: dict[str, int] = {}
        self._layout, self._vocabulary = layout, vocabulary
        self._kinds, self._units, self._mark = kinds, units, mark
        self._numeric = [index for index, kind in enumerate(kinds) if kind in ("number", "clock")]
        self._names = [key(header.text) for header in layout.headers]
        self._state: Literal["rows", "below header", "other table"] = "rows"

    def rows(self, lines: Lines) -> Rows:
        clean = self._state == "rows" and len(lines) > _FEW_LINES and self._numeric
        return (self._by_pandas(lines) if clean else None) or self._by_cell(lines)

    def without_summary(self, lines: Lines) -> Lines:
        """The last lines of a table without totals, which under a text column look like data."""
        end = len(lines)
        while end:
            cells = list(filter(None, split(lines.texts[end - 1], self._layout.separator)))
            if cells:
                if not _SUMMARY.fullmatch(cells[0].rstrip(":")):
                    break
                once = sum(cells[0] in text for text in lines.texts) == 1
                if not (once and all(map(looks_numeric, cells[1:]))):
                    break
                self.skip("a summary", [lines.numbers[end - 1]])
            end -= 1
        return lines[:end]

    def _by_pandas(self, lines: Lines) -> Rows | None:
        """The rows, or None if any line needs a closer look."""
        import pandas as pd

        text, separator = "\n".join(lines.texts), self._layout.separator
        numbers = [i for i, kind in enumerate(self._kinds) if kind in ("number", "either")]
        width = len(split(lines.texts[0], separator))
        if "\0" in text or not self._numeric[-1] < width <= 2 * limits.COLUMNS:
            return None
        try:
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                dtype={index: object for index in range(width) if index not in numbers},
                decimal="," if self._mark == "comma" else ".",
                skipinitialspace=True,
                keep_default_na=False,
                na_values={index: ["", "nan", "NaN"] for index in numbers},
                low_memory=False,
            )
        except ValueError:
            return None
        if frame.shape != (len(lines), width):
            return None
        cells = []
        for index in range(max(width, len(self._kinds))):
            column = frame[index].to_numpy() if index < width else np.full(len(lines), np.nan)
            if index in numbers or index >= width:
                if column.dtype.kind not in "iuf" or np.isinf(column).any():
                    return None
                cells.append(column.astype(float))
            else:
                where, distinct = pd.factorize(column, use_na_sentinel=False)
                texts = [each if isinstance(each, str) else "" for each in distinct]
                cells.append(self._texts(texts)[where])
        if any(not is_empty(column).all() for column in cells[len(self._kinds) :]):
            return None
        if is_empty(cells[width - 1]).any():  # pandas fills short rows without a word
            counts = {line.count(separator) for line in lines.texts}
            if separator == " " or counts != {width - 1}:
                return None
        bare = [is_empty(cells[index]) for index in self._numeric if index in numbers]
        if not bare or np.all(bare, axis=0).any():
            return None
        return Rows(lines.numbers, cells[: len(self._kinds)])

    def _by_cell(self, lines: Lines) -> Rows:
        kept = list(self._data_rows(lines))
        numbers = np.array([line for line, _ in kept], int)
        columns = []
        for index, kind in enumerate(self._kinds):
            cells = [row[index] for _, row in kept]
            columns.append(self._column(index, kind, cells, numbers))
        return Rows(numbers, columns)

    def _column(self, index: int, kind: Kind, cells: list[str], lines: Array) -> Array:
        if kind in ("text", "clock"):
            return self._texts(cells)
        values = {cell: self._number(cell, index) for cell in dict.fromkeys(cells)}
        wrong = [cell for cell, value in values.items() if value is None or np.isinf(value)]
        if not wrong:
            return np.array([values[cell] for cell in cells], float)
        if kind == "either":
            return self._texts(cells)
        other: Mark = "point" if self._mark == "comma" else "comma"
        remedy = "Correct or empty that cell"
        if number(wrong[0], other) is not None and number(wrong[0], self._mark) is None:
            remedy += f", or give --decimal {other} if all the numbers are written so"
        raise cell_fault(
            self._layout, lines[cells.index(wrong[0])], index, wrong[0], "a number", remedy
        )

    def _number(self, cell: str, index: int) -> float | None:
        if len(cell) > 64:
            return None
        value = number(cell, self._mark)
        if value is None and index in self._units and (typed := _NUMBER_AND_UNIT.fullmatch(cell)):
            same = measures.spelling(typed[2]) == measures.spelling(self._units[index])
            return number(typed[1], self._mark) if same else None
        return value

    def _texts(self, cells: list[str]) -> Array:
        longest = max(map(len, cells), default=0)
        limits.check(longest, limits.CELL_CHARACTERS, "characters in a cell", "Shorten it")
        return np.array([plain_text(cell) for cell in cells], str)

    def _data_rows(self, lines: Lines) -> Iterator[tuple[int, list[str]]]:
        width, separator = len(self._kinds), self._layout.separator
        least = width if separator == " " else max(self._numeric, default=0) + 1
        for line, text in zip(lines.numbers.tolist(), lines.texts, strict=True):
            cells = split(text, separator)
            if not any(cells):
                continue
            if reason := self._reason_to_skip(line, text, cells):
                self.skip(reason, [line])
                continue
            if len(cells) < least or filled_width(cells) > width:
                count = len(cells) if len(cells) < least else filled_width(cells)
                finding = f"{self._layout.page.place(line)} has {count} cells, not {width}"
                remedy = (
                    "Complete or remove it; the file may have been cut"
                    if count < width
                    else "Name every column, and put quotes around a cell that holds the separator"
                )
                raise AecliError(finding, remedy)
            yield line, cells + [""] * (width - len(cells))

    def _reason_to_skip(self, line: int, text: str, cells: list[str]) -> str:
        """Why a line is no row of the table, or "" if it is one."""
        own = [cells[index] for index in self._numeric if index < len(cells)]
        if self._state == "rows" and own and all(map(looks_numeric, own)) and text[0] != "#":
            return ""
        if text.startswith("```") or (text[0] == "#" and self._is_comment(cells)):
            return "a comment"
        if not any(map(looks_numeric, cells)) and (reason := self._heading(line, text, cells)):
            return reason
        if self._state == "other table":
            return "part of another table"
        self._state = "rows"
        if not self._numeric:
            return ""
        first = next(index for index, cell in enumerate(cells) if cell)
        if first in self._numeric and (_SUMMARY.fullmatch(cells[first]) or cells[first][-1] == ":"):
            return "a summary"
        if any(re.match(r"[-+−(]?[.,]?\d", cell) for cell in own):
            return ""
        empty = all(cell.casefold() in MISSING for cell in own)
        return "" if empty and len(cells) == len(self._kinds) and self._has_data(cells) else "text"

    def _is_comment(self, cells: list[str]) -> bool:
        """#1 may be a specimen, and #N/A a number."""
        named = self._kinds[0] == "text" and filled_width(cells) > 1 and cells[0][:2] != "# "
        return not named and cells[0].casefold() not in MISSING

    def _has_data(self, cells: list[str]) -> bool:
        """Whether a row with none of its quantities is still a row, and not a remark."""
        return sum(map(bool, cells)) > 1 or any(
            cell.casefold() in MISSING for cell in cells if cell
        )

    def _heading(self, line: int, text: str, cells: list[str]) -> str:
        """Follow the headers of further blocks. Returns a reason if this line is one of them."""
        layout = self._layout
        if self._state == "below header" and any(map(measures.is_unit, cells)):
            units = [measures.spelling(header.unit_below) for header in layout.headers]
            if any(measures.spelling(a) != b for a, b in zip(cells, units, strict=False)):
                finding = f"the units change on {layout.page.place(line)}"
                raise AecliError(finding, "Put each part in a file of its own")
            return "a repeated header"
        names = next(header_cells(text, layout.separator))
        if list(map(key, names)) == self._names:
            self._state = "below header"
            return "a repeated header"
        known = sum(recognise(Header(name), self._vocabulary) is not None for name in names)
        if self._numeric and known >= max(2, len(names) / 3):
            if known >= layout.known:
                finding = f"a table with other columns begins on {layout.page.place(line)}"
                raise AecliError(finding, "Put each table in a file of its own")
            self._state = "other table"
        return ""

    def skip(self, reason: str, lines: list[int]) -> None:
        self.skipped[reason] += len(lines)
        self.first_skipped.setdefault(reason, lines[0])


def cell_fault(
    layout: Layout, line: int, index: int, cell: object, wanted: str, remedy: str
) -> AecliError:
    name = layout.headers[index].text or f"column {index + 1}"
    finding = (
        f"{layout.page.place(line)} has {str(cell)[:40]!r} under '{name}', which is not {wanted}"
    )
    return AecliError(finding, remedy, layout.page.path)


def is_empty(column: Array) -> Array:
    return np.asarray(column == "" if column.dtype.kind == "U" else np.isnan(column))
