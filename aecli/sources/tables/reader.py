"""The table reader: opens a text file or a workbook, and streams its quantities in our units."""

import copy
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.errors import AecliError, UsageError, concerning, listing, suggestion
from aecli.records.spellings import MISSING
from aecli.records.tables import Array, as_text, is_text
from aecli.settings.acquire import TableSettings
from aecli.settings.base import flag
from aecli.settings.needs import COLUMNS, HEADER, WORKBOOK
from aecli.sources.tables import measures, vocabulary
from aecli.sources.tables.body import Body, Chunk, Kind, cell_fault, is_empty
from aecli.sources.tables.cells import DayCounter, Mark, looks_numeric, mark_votes, split
from aecli.sources.tables.headers import (
    Column,
    assign,
    by_quantity,
    check_strain,
    settle_units,
    written_unit,
)
from aecli.sources.tables.layout import SEPARATORS, Layout, choose_layout, is_workbook, open_pages
from aecli.sources.tables.lines import GIVE_ENCODING, BadRow, LineFilter, Lines, every_line
from aecli.sources.tables.row_filter import LAST_LINES
from aecli.sources.tables.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_CHUNK_CELLS = 2**19
_CHUNK_CHARACTERS = 2**24
_CHUNK_ROWS = 2**15
_SAMPLE_CELLS = 2**14
SAMPLE_ROWS = 500
_IDENTIFIER = re.compile(r"0\d+|\d{16,}")  # would not survive as a number


def open_table(path: Path, vocabulary: Vocabulary, settings: TableSettings) -> "TableReader":
    layout = choose_layout(open_pages(path, settings), vocabulary, settings)
    return TableReader(layout, vocabulary, settings)


class TableReader:
    """A table whose columns have been matched with a vocabulary.

    `line_filter` may remove the lines that a format knows are not rows of this table.
    """

    def __init__(
        self,
        layout: Layout,
        vocabulary: Vocabulary,
        settings: TableSettings,
        line_filter: LineFilter = every_line,
    ) -> None:
        self.layout, self.path = layout, layout.page.path
        self._vocabulary, self._settings, self._line_filter = vocabulary, settings, line_filter
        with concerning(self.path):
            self.columns = assign(layout.headers, vocabulary, settings)
        self.by_name = {column.quantity.column: column for column in self.columns}
        taken = {column.index for column in self.columns}
        self.others = [index for index in range(len(layout.headers)) if index not in taken]
        self.units: dict[int, str] = {}
        self.marks: list[Mark | None] = []
        self._missing: Counter[str] = Counter()  # by header

    @cached_property
    def _sample(self) -> list[list[str]]:
        count = min(SAMPLE_ROWS, _SAMPLE_CELLS // len(self.layout.headers))
        texts = self._line_filter(self.layout.body).texts[:count]
        return [split(text, self.layout.separator) for text in texts]

    def sample(self, index: int) -> list[str]:
        """The first filled cells of a column."""
        return [row[index] for row in self._sample if index < len(row) and row[index]]

    def assume_units(self, units: dict[int, str], instead: bool = False) -> None:
        """Set default units by column index. With `instead`, they replace the written units."""
        for place, column in enumerate(self.columns):
            if column.index in units:
                header = replace(column.header, usual_unit=units[column.index])
                if instead:
                    header, column = replace(header, unit_below=""), replace(column, unit="")
                self.columns[place] = replace(column, header=header)

    def require(self, *needs: Sequence[str]) -> None:
        """Refuse the table unless it has one quantity of each of `needs`."""
        held = {column.quantity.name for column in self.columns}
        if lacking := [names for names in needs if held.isdisjoint(names)]:
            wanted = ", nor the ".join(map(" or ".join, lacking))
            finding = f"has no column for the {wanted}: {self.what_it_has()}"
            flags = " and ".join(map(self._flags_for, lacking))
            raise AecliError(finding, f"Name it with {flags}{self.encoding_advice()}", self.path)

    def _flags_for(self, names: Sequence[str]) -> str:
        """The --column for each column whose unit fits one of the quantities `names`."""
        quantities = [each for each in self._vocabulary if each.name in names and each.unit]
        flags = []
        for index, quantity in product(self.others, quantities):
            header = self.layout.headers[index]
            if measures.fits(written_unit(header, quantity), quantity.unit):
                flags.append(f"--column {quantity.name}={index + 1} for '{header}'")
        return " or ".join(flags[:3]) or f"--column {names[0]}=HEADER"

    def what_it_has(self) -> str:
        if self.layout.headerless:
            return "it has no header"
        shown = listing(f"'{header!s:.40}'" for header in self.layout.headers if header.text)
        return f"its headers are {shown}"

    def encoding_advice(self) -> str:
        """A further sentence for a remedy, where the headers may have been misread."""
        sure = self.layout.page.sheet or self.layout.page.encoding.upper().startswith("UTF")
        plain = all(str(header).isascii() for header in self.layout.headers)
        return "" if sure or plain else f". Are the headers garbled? {GIVE_ENCODING}"

    def other_names(self) -> dict[int, str]:
        """A name for each column that holds no quantity: its header, unless that is taken."""
        taken = {quantity.column for quantity in self._vocabulary}
        # A table that has our own names in capitals has had all of its names put in capitals.
        capitals = not any(map(str.islower, "".join(each.text for each in self.layout.headers)))
        capitals &= any(each.header.text == each.quantity.column.upper() for each in self.columns)
        names: dict[int, str] = {}
        for index in self.others:
            name = self.layout.headers[index].text or f"column {index + 1}"
            name = name.lower() if capitals else name
            names[index] = f"{name} (column {index + 1})" if name in taken else name
            taken.add(name)
        return names

    def filled(self, chunk: Chunk, column: Column) -> Array:
        """The values of a column that must have one in every row."""
        values = chunk.values[column.index]
        if (gaps := is_empty(values)).any():
            place = self.layout.page.place(chunk.lines[gaps.argmax()])
            finding = f"{place} has no value under '{column.header.text or column.index + 1}'"
            raise BadRow(finding, "Fill it in, or remove the row", self.path)
        return values

    def refuse(self, chunk: Chunk, wrong: Array, column: Column, wanted: str) -> None:
        """Raise for the first row that `wrong` marks. `wanted` says what its cell should hold."""
        for row in np.flatnonzero(wrong)[:1]:
            line, cell = chunk.lines[row], chunk.values[column.index][row]
            raise cell_fault(self.layout, line, column.index, cell, wanted, "Correct it")

    def is_clock(self, column: Column) -> bool:
        cells = self.sample(column.index)
        return column.quantity.unit == "s" and 2 * sum(":" in cell for cell in cells) > len(cells)

    def check_decimal(self) -> None:
        """Refuse a --decimal that the table's numbers contradict."""
        given, shown = self._settings.decimal, set(self.marks) - {None}
        if given and shown and given not in shown and "decimal" not in self._settings.from_config:
            finding = f"--decimal is {given}, but its numbers have a decimal {shown.pop()}"
            raise AecliError(finding, "Leave out --decimal", self.path)

    def prepare(self, keep_texts: bool = False) -> None:
        """Settle each column's kind, unit and decimal mark, so that rows can be parsed.

        With `keep_texts`, the columns that hold no quantity stay as they were typed.
        """
        kinds = [self._kind(index, keep_texts) for index in range(len(self.layout.headers))]
        with concerning(self.path):
            numbers = [column for column in self.columns if kinds[column.index] == "number"]
            self.units = settle_units(numbers, self._settings)
            self.marks = self._marks(kinds)
        self._kinds, self._keeps_texts = kinds, keep_texts
        self.body = Body(self.layout, self._vocabulary, kinds, self.units, self.marks)
        self._clocks = {index: DayCounter() for index, kind in enumerate(kinds) if kind == "clock"}

    def whole(self, most_rows: int, what: str, remedy: str) -> Chunk:
        """All rows at once. Columns that hold no quantity are left empty, unless kept as text."""
        lines, columns, count = [], [list[Array]() for _ in self._kinds], 0
        for chunk in self.chunks():
            limits.check(count := count + len(chunk), most_rows, what, remedy, self.path)
            lines.append(chunk.lines)
            for index, values in enumerate(chunk.values):
                is_kept = self._keeps_texts or index not in self.others
                columns[index].append(values if is_kept else np.empty(0))
        # Each column's parts are freed as soon as they are joined.
        return Chunk(np.concatenate(lines), [np.concatenate(columns.pop(0)) for _ in self._kinds])

    def parse(self, block: Lines) -> Iterator[Chunk]:
        """The rows among the next lines of a prepared table."""
        if len(lines := self._line_filter(block)) < len(block):
            dropped = np.isin(block.numbers, lines.numbers, invert=True)
            self.body.row_filter.skip_records(block.where(dropped.tolist()))
        step = _rows_at_a_time(lines, self._kinds)
        for start in range(0, len(lines), step):
            if rows := self.body.rows(lines[start : start + step]):
                yield self._converted(rows)

    def forked(self) -> "TableReader":
        """A copy at the same place. If it fails on a block, this reader can still go on."""
        fork, shared = copy.copy(self), {id(each): each for each in (self.layout, self._vocabulary)}
        fork.body, fork._clocks = copy.deepcopy((self.body, self._clocks), shared)
        return fork

    def other_numbers(self) -> set[int]:
        """The columns of a prepared table that hold no quantity, and begin with numbers."""
        return {i for i in self.others if self._kinds[i] == "either" and self.sample(i)}

    def parse_columns(self, lines: Array, columns: list[Array]) -> Chunk:
        """The next rows of a prepared table, given as a column of numbers or texts per header."""
        cells = []
        for index, column in enumerate(columns):
            if is_text(column) or self._kinds[index] == "text" or np.isinf(column).any():
                column = self.body.column(index, as_text(column).tolist(), lines)
            cells.append(column if is_text(column) else column.astype(float))
        return self._converted(Chunk(lines, cells))

    def parse_plain(self, text: str) -> Chunk | None:
        """Rows for a prepared table, counted from 0, if each of their cells is a plain number."""
        columns = self.body.plain_columns(text)
        return self._converted(Chunk(np.arange(len(columns[0])), columns)) if columns else None

    def holds_words(self, index: int) -> bool:
        """Whether most of a column's first cells are not numbers."""
        cells = self.sample(index)
        numbers = sum(looks_numeric(cell) and ":" not in cell for cell in cells)
        missing = sum(cell.casefold() in (MISSING if numbers else ("nan",)) for cell in cells)
        return len(cells) - numbers - missing > numbers

    def _kind(self, index: int, keep_texts: bool) -> Kind:
        for column in self.columns:
            if column.index == index:
                text = column.quantity.text
                return "text" if text else "clock" if self.is_clock(column) else "number"
        names = any(map(_IDENTIFIER.fullmatch, self.sample(index)))
        return "text" if keep_texts or names or self.holds_words(index) else "either"

    def _marks(self, kinds: list[Kind]) -> list[Mark | None]:
        """Each column's decimal mark: its own, else that of the other columns, else --decimal."""
        votes = [
            mark_votes(self.sample(index)) if kind in ("number", "either") else (None, "")
            for index, kind in enumerate(kinds)
        ]
        # Between commas, a cell such as "1,2" outside our quantities is more likely a list.
        trusted = ("number",) if self.layout.separator == "," else ("number", "either")
        shown = {
            mark for (mark, _), kind in zip(votes, kinds, strict=True) if mark and kind in trusted
        }
        usual = next(iter(shown)) if len(shown) == 1 else self._settings.decimal
        for mark, either in votes:
            # Between commas or tabs, and with no sign of a decimal comma, 1.234 is a decimal.
            doubted = "," in either or (either and (shown or self.layout.separator == ";"))
            if doubted and not (mark or usual):
                finding = f"'{either}' may have a decimal mark or a thousands separator"
                raise AecliError(finding, "Give --decimal point or --decimal comma")
        return [mark or usual for mark, _ in votes]

    def chunks(self, quiet: bool = False) -> Iterator[Chunk]:
        """All rows of a prepared table, a bounded number at a time."""
        count = 0
        with concerning(self.path):
            for block in self._blocks():
                for chunk in self.parse(block):
                    count += len(chunk)
                    yield chunk
            if not quiet:
                self._report_skipped()
            if count == 0:
                raise AecliError("has a header but no rows", "Check that this is the right file")

    def _blocks(self) -> Iterator[Lines]:
        """The lines below the header. The last few are held back, as they may be totals."""
        held, blocks = self.layout.body, self.layout.page.blocks()
        next(blocks)
        for block in blocks:
            yield held[:-LAST_LINES]
            held = held[-LAST_LINES:] + block
        yield self.body.row_filter.without_totals(held)

    def _converted(self, rows: Chunk) -> Chunk:
        values = list(rows.values)
        for column in self.columns:
            index = column.index
            if index in self._clocks:
                values[index] = self._clocks[index].unwrapped(values[index])
            elif not is_text(values[index]):
                check_strain(column, values[index], self._settings)
                unit = self.units[index]
                values[index] = measures.convert(values[index], unit, column.quantity.unit)
            if not is_text(values[index]):
                self._missing[column.header.text] += int(np.isnan(values[index]).sum())
        return Chunk(rows.lines, values)

    def _report_skipped(self) -> None:
        name, body, missing = self.path.name, self.body, self._missing
        for reason, count in body.row_filter.skipped.items():
            place = self.layout.page.place(body.row_filter.first_skipped[reason])
            more = f" and {count - 1:,} more" if count > 1 else ""
            log.info(f"{name}: skipped {place}{more} as {reason}")
        for index, (line, cell) in body.turned_to_text.items():
            header, place = self.layout.headers[index].text, self.layout.page.place(line)
            log.warning(f"{name}: '{header}' is kept as text, since {place} has {cell[:40]!r}")
        if gaps := [f"{count:,} under '{header}'" for header, count in missing.items() if count]:
            log.info(f"{name}: values are missing: {listing(gaps)}")

    def describe(self, fate: str, others: Iterable[str]) -> None:
        """Log what was understood. `fate` says what becomes of the columns `others`."""
        layout, name = self.layout, self.path.name
        parts = [str(layout.page)] + ([] if layout.page.sheet else [SEPARATORS[layout.separator]])
        first = layout.page.place(layout.page.head.numbers[len(layout.title)])
        parts.append(f"from {first}")
        log.info(f"{name}: {', '.join(parts)}; {describe_columns(self.columns, self.units)}")
        if names := list(others):
            log.info(f"{name}: {fate}: {listing(names, most=40)}")


def _rows_at_a_time(lines: Lines, kinds: list[Kind]) -> int:
    """In an array of texts, each takes the room of the longest."""
    longest = min(max(map(len, lines.texts), default=0), limits.CELL_CHARACTERS)
    characters = longest * kinds.count("text") + longest + 1
    return min(_CHUNK_ROWS, _CHUNK_CELLS // len(kinds), _CHUNK_CHARACTERS // characters)


def describe_columns(columns: list[Column], units: dict[int, str]) -> str:
    parts = []
    for column in columns:
        header, ours = column.header.text or f"column {column.index + 1}", column.quantity.column
        unit = units.get(column.index, "1").strip("()[] ")
        told = "" if unit == "1" or (unit == column.unit and unit in header) else f" in {unit}"
        parts.append(ours if header == ours else f"'{header}'{told} → {ours}")
    return ", ".join(parts)


def check_quantities(settings: TableSettings, known: vocabulary.Vocabulary, what: str) -> None:
    """Refuse a --column or --unit for a quantity that `what`, a kind of table, does not hold.

    A value from a config file is accepted, since one config applies to all files of a study.
    """
    for setting, entries in (("column", settings.column), ("unit", settings.unit)):
        names = dict.fromkeys(each.name for each in known if setting == "column" or not each.text)
        for name in by_quantity(entries, flag(setting)):
            if name not in names and setting not in settings.from_config:
                others = f", or name one of {listing(names, 8)}" if names else ""
                finding = f"{flag(setting)} {name} does nothing for {what}"
                raise UsageError(finding, f"Leave it out{others}")


def check_file_settings(settings: TableSettings, paths: Sequence[Path]) -> None:
    """Refuse a --sheet that no workbook has."""
    if settings.sheet is not None and "sheet" not in settings.from_config:
        from aecli.sources.tables.workbooks import sheet_names

        sheets = [name for path in paths if is_workbook(path) for name in sheet_names(path)]
        settings.check({WORKBOOK: sheets})
        if settings.sheet.casefold() not in map(str.casefold, sheets):
            remedy = suggestion(settings.sheet, sheets)
            raise UsageError(f"has no sheet '{settings.sheet}'", remedy, paths[0])


def check_label_settings(
    settings: TableSettings, manifest: Path | None, stages: Path | None, curves: Iterable[Path]
) -> None:
    """One set of settings serves all the tables of `label`, so each must apply to one of them."""
    curves = list(curves)
    curve_tables = [path for path in curves if path.suffix.lower() not in (".tdms", ".mat")]
    tables = [path for path in (manifest, stages, *curve_tables) if path]
    settings.check({COLUMNS: tables or curves, HEADER: curve_tables})
    check_file_settings(settings, [path for path in tables if path.is_file()])
    kinds = {
        "a manifest": vocabulary.MANIFEST + vocabulary.DIMENSIONS if manifest else (),
        "stages": vocabulary.STAGES if stages else (),
        "a load curve": vocabulary.LOAD_CURVE if curves else (),
    }
    what = " or ".join(name for name, quantities in kinds.items() if quantities)
    check_quantities(settings, tuple(each for kind in kinds.values() for each in kind), what)
