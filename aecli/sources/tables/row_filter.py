"""Which lines below a header are rows of the table, and which are remarks, totals or headers."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from aecli.columns import is_feature
from aecli.errors import AecliError
from aecli.records.spellings import MISSING
from aecli.sources.tables import measures
from aecli.sources.tables.cells import (
    filled_width,
    is_rule,
    looks_numeric,
    split,
    starts_numeric,
)
from aecli.sources.tables.headers import Header, key, recognise
from aecli.sources.tables.layout import Layout, header_cells
from aecli.sources.tables.lines import BadRow, Lines
from aecli.sources.tables.vocabulary import LOAD_CURVE, Vocabulary

LAST_LINES = 50  # where totals may stand

_SUMMARY = re.compile(
    r"(grand |sub)?totals?|sum(me)?|gesamt|mean|average|mittelwert|median|std\.?( ?dev\.?)?"
    r"|(max|min)(imum|\.)?( \w+)?|合计|总计|平均值?|最[大小]值",
    re.I,
)
_RECORD_KIND = re.compile(r'[\s"]*([^\s",;|\[]{0,8})')
_MOST_REASONS = 12


class RowFilter:
    """Goes through lines in order, and counts those that it skips by their reason.

    `numeric` are the indices of the columns that must hold numbers.
    """

    def __init__(self, layout: Layout, vocabulary: Vocabulary, numeric: list[int]) -> None:
        self.skipped: Counter[str] = Counter()
        self.first_skipped: dict[str, int] = {}
        # The line and the time of each row of a press's further blocks, such as those of peaks.
        self.other_times: list[tuple[int, str]] = []
        self._other_time: int | None = None  # the column of those times
        self.state: Literal["rows", "below header", "other table"] = "rows"
        self._layout, self._vocabulary, self._numeric = layout, vocabulary, numeric
        self._names = [key(header.text) for header in layout.headers]

    def _skip(self, reason: str, line: int) -> None:
        self.skipped[reason] += 1
        self.first_skipped.setdefault(reason, line)

    def skip_records(self, lines: Lines) -> None:
        """Count the lines of a listing that are not hits, by their kind."""
        for line, text in zip(lines.numbers.tolist(), lines.texts, strict=True):
            if (found := _RECORD_KIND.match(text)) and found[1]:
                reason = "an event's start" if found[1] == "*" else f"no hit (ID {found[1]})"
                few = reason in self.skipped or len(self.skipped) < _MOST_REASONS
                self._skip(reason if few else "no hit", line)

    def without_totals(self, lines: Lines) -> Lines:
        """Drop totals from a table's last lines. Under a text column they would pass for data."""
        end = len(lines)
        while end > max(len(lines) - LAST_LINES, 0):
            cells = list(filter(None, split(lines.texts[end - 1], self._layout.separator)))
            if cells:
                if not _SUMMARY.fullmatch(cells[0].rstrip(":")):
                    break
                once = sum(cells[0] in text for text in lines.texts) == 1
                if not (once and all(map(looks_numeric, cells[1:]))):
                    break
                self._skip("a summary", lines.numbers[end - 1])
            end -= 1
        return lines[:end]

    def rows(self, lines: Lines) -> Iterator[tuple[int, list[str]]]:
        """The number and the cells of each row of data."""
        width, separator = len(self._names), self._layout.separator
        # A sheet and a person both leave out the empty cells at the end of a row.
        least = 0 if self._layout.page.sheet else max(self._numeric, default=0) + 1
        least = width if separator == " " else least
        following = [*lines.texts, ""][1:]
        for line, text, below in zip(lines.numbers.tolist(), lines.texts, following, strict=True):
            cells = split(text, separator)
            if is_rule(cells):
                continue
            reason = self._reason_to_skip(line, text, cells)
            if not reason and self._numeric and self._are_other_units(split(below, separator)):
                reason = "part of another table"  # a press may use numbers as gauge names
            if reason:
                self._skip(reason, line)
                continue
            if len(cells) < least or filled_width(cells) > width:
                count = len(cells) if len(cells) < least else filled_width(cells)
                finding = f"{self._layout.page.place(line)} has {count} cells, not {width}"
                remedy = (
                    "Complete or remove it; the file may have been cut"
                    if count < width
                    else "Name every column, and put quotes around a cell that holds the separator"
                )
                raise BadRow(finding, remedy)
            yield line, cells + [""] * (width - len(cells))

    def _reason_to_skip(self, line: int, text: str, cells: list[str]) -> str:
        """Why a line is not a row of the table, or "" if it is one."""
        own = [cells[index] for index in self._numeric if index < len(cells)]
        if self.state == "rows" and own and all(map(looks_numeric, own)) and text[0] != "#":
            return ""
        if text.startswith("```") or (text[0] == "#" and self._is_comment(cells)):
            return "a comment"
        if not looks_numeric(next(filter(None, cells))) and (reason := self._heading(line, text)):
            return reason
        if self.state == "other table":
            if self._other_time is not None:
                self.other_times += [(line, cell) for cell in cells[self._other_time :][:1]]
            return "part of another table"
        self.state = "rows"
        if not self._numeric or len(self._names) == 1:
            return ""
        first = next(index for index, cell in enumerate(cells) if cell)
        if first in self._numeric and (_SUMMARY.fullmatch(cells[first]) or cells[first][-1] == ":"):
            return "a summary"
        filled = list(filter(None, cells))
        is_word = not starts_numeric(cells[first]) and cells[first].casefold() not in MISSING
        if first in self._numeric and is_word and any(cell[-1] == ":" for cell in filled):
            return "text"  # the title of a further block, such as "Data  Time:  42  s"
        fits = filled_width(cells) <= len(self._names) <= len(cells)
        no_words = all(cell.casefold() in MISSING for cell in own) and len(filled) > 1
        is_row = any(map(starts_numeric, filled if fits else own)) or (fits and no_words)
        return "" if is_row else "text"

    def _is_comment(self, cells: list[str]) -> bool:
        """Whether a line that starts with # is a comment, and not a specimen #1 or a value #N/A."""
        named = 0 not in self._numeric and filled_width(cells) > 1 and cells[0][:2] != "# "
        return not named and cells[0].casefold() not in MISSING

    def _heading(self, line: int, text: str) -> str:
        """Follow the headers of further blocks. Returns a reason if this line is one of them."""
        ways = list(header_cells(text, self._layout.separator)) or [[]]
        if any(list(map(key, names)) == self._names for names in ways):
            self.state, self._other_time = "below header", None
            return "a repeated header"
        cells = split(text, self._layout.separator)
        has_numbers = any(map(looks_numeric, cells))  # a press may use numbers as gauge names
        # Recognising is slow, so it is not tried on the numbers and dates of a row.
        own = (cells[index] for index in self._numeric if index < len(cells))
        named = any(recognise(Header(c), self._vocabulary) for c in own if not starts_numeric(c))
        if not self._numeric or (has_numbers and not named):
            return ""
        if not has_numbers and (reason := self._units_row(line, cells)):
            return reason
        found = filter(None, (recognise(Header(name), self._vocabulary) for name in ways[0]))
        columns = [quantity.column for quantity, _, _ in found]
        words = [cell for cell in ways[0] if not looks_numeric(cell)]
        if len(columns) >= max(2, len(words) / 3):
            self._other_time = self._place_of_time(ways[0])
            self._begin_other_table(line, any(n == "time_s" or is_feature(n) for n in columns))
        # With one known name it may be a remark. A row of units below it would show a header.
        return "text" if named and self.state == "rows" else ""

    def _units_row(self, line: int, cells: list[str]) -> str:
        """Units stand below a repeated header, or else they begin another table."""
        if self.state == "below header" and any(map(measures.is_unit, cells)):
            if not self._are_our_units(cells):
                finding = f"the units change on {self._layout.page.place(line)}"
                raise AecliError(finding, "Put each part in a file of its own")
            return "a repeated header"
        if self._are_other_units(cells):
            self._begin_other_table(line, any(measures.size(cell, "s") for cell in cells))
            return "part of another table"
        return ""

    def _are_our_units(self, cells: list[str]) -> bool:
        ours = [measures.spelling(header.unit_below) for header in self._layout.headers]
        return list(filter(None, map(measures.spelling, cells))) == list(filter(None, ours))

    def _are_other_units(self, cells: list[str]) -> bool:
        if any(map(looks_numeric, cells)):
            return False
        units = sum(map(measures.is_unit, cells))
        return units >= max(2, sum(map(bool, cells)) / 2) and not self._are_our_units(cells)

    def _place_of_time(self, names: list[str]) -> int | None:
        """Where a further block of a load curve has the same column of times as the curve."""
        for index, name in enumerate(names if self._vocabulary is LOAD_CURVE else ()):
            found = recognise(Header(name), LOAD_CURVE)
            if found and found[0].name == "time" and key(name) in self._names:
                return index
        return None

    def _begin_other_table(self, line: int, has_data: bool) -> None:
        """A press may put its peaks and valleys between two blocks, or after them."""
        if has_data and self._other_time is None:
            finding = f"a table with other columns begins on {self._layout.page.place(line)}"
            raise AecliError(finding, "Put each table in a file of its own")
        self.state = "other table"
