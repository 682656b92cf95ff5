"""Which page of a file holds its table, where that begins, and its separator and headers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from aecli import limits
from aecli.errors import AecliError, concerning, listing
from aecli.records.spellings import MISSING, tidy
from aecli.settings.acquire import TableSettings
from aecli.sources.tables import measures
from aecli.sources.tables.cells import (
    filled_width,
    is_rule,
    looks_numeric,
    plain_text,
    split,
    starts_numeric,
)
from aecli.sources.tables.headers import Header, is_called, key, recognise
from aecli.sources.tables.lines import Lines, Page, detect_encoding, opening, text_blocks
from aecli.sources.tables.vocabulary import Vocabulary

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}

TITLE_LINES = 300  # the header is searched for in this many first lines
_TITLE_CELLS = 5_000  # the search ends after this many cells
_PROBE_LINES = 12  # this many lines below a possible header are checked for data
_WORD = re.compile(r"[^\W\d_eE]")
_BARE = re.compile(r'(?!.*\.\d\d?\.\d)[-+.,;|\s"]*\d[-+\d.,;|\s"eE]*')
_LARGE_WHOLE = re.compile(r"\s*[1-9]\d+\s*")
_SMALL = re.compile(r"\s*[-+]?(0[.,]\d+|\d[.,]\d+[eE]-\d+)\s*")
_UNITS_IN_A_ROW = re.compile(r"[)\]][,;][(\[]")  # (ms),(V) is not one header
_SPACED_HEADER = re.compile(
    r'"[^"]*"|(?:SIG(?:NAL)?\sSTRE?NGTH|ABS\sENERGY|FREQ\sPP\d|\S+)(?:\s[(\[][^)\]]{0,20}[)\]])?',
    re.I,
)
_DETECTION_BYTES = 2**24  # the encoding is judged by these


@dataclass(frozen=True)
class Layout:
    page: Page
    separator: str
    headers: tuple[Header, ...]
    title: Lines  # what stands above the table
    body: Lines  # the part of the page's head below the headers and their units
    known: int  # how many headers name a quantity

    @property
    def simulated(self) -> bool:
        title = "\n".join(self.title.texts)
        return re.search(r"(?<!not )(?<![\w\\/-])simulated\b(?![\\/])", title, re.I) is not None

    @property
    def headerless(self) -> bool:
        return not any(header.text for header in self.headers)


def find_layout(page: Page, vocabulary: Vocabulary, settings: TableSettings) -> Layout | None:
    """Find the header: the line with the most known names.

    A tie goes to the line with the most rows of its own width below it. A table of bare numbers
    has no header. The result is None if the page has neither a header nor numbers.
    """
    lines = page.head[: max(TITLE_LINES, settings.header_line or 0) + _PROBE_LINES]
    text = "".join(lines.texts)
    separators = ["\t"] if page.sheet else [each for each in SEPARATORS if each in text + " "]
    finder = _HeaderFinder(page, vocabulary, settings)
    best = None
    if settings.header_line != 0:
        best = finder.best_header(lines, separators)
    if best is None or not (best.known or settings.header_line):
        bare = find_numbers(page, settings)
        if bare and bare.headers and not (best and _stands_on(best, bare)):
            best = bare
            _check_first_row(bare)
    if best:
        limits.check(len(best.headers), limits.COLUMNS, "columns", "Leave some of them out")
        longest = max(len(header.text + header.unit_below) for header in best.headers)
        limits.check(longest, limits.CELL_CHARACTERS, "characters in a header", "Shorten it")
    return best


def _check_first_row(layout: Layout) -> None:
    """Refuse a first line of numbers that is not a row, such as a sample rate or a count."""
    lines = layout.body[:4]
    rows = [split(text, _separator_of(text, layout.separator)) for text in lines.texts]
    if len(rows) < 3 or len(set(map(filled_width, rows[1:]))) > 1 or not filled_width(rows[1]):
        return
    if len(rows[0]) != len(rows[1]) and filled_width(rows[0]) != filled_width(rows[1]):
        how = f"it has {filled_width(rows[0])} value(s), and they have {filled_width(rows[1])}"
    elif _LARGE_WHOLE.fullmatch(lines.texts[0]) and all(map(_SMALL.fullmatch, lines.texts[1:])):
        how = "it is a large whole number, and they are fractions"
    else:
        return
    finding = f"its first line ({layout.page.place(lines.numbers[0])}) differs from the rest: {how}"
    raise AecliError(finding, f"If it is not a row of data, give --skip-lines {lines.numbers[0]}")


def _separator_of(line: str, usual: str) -> str:
    return next((each for each in (usual.strip(" "), "\t", ";", ",") if each and each in line), " ")


def _stands_on(named: Layout, bare: Layout) -> bool:
    """Whether a line of unknown names has the shape of a header for the numbers below it."""
    near = len(bare.title) - len(named.title) <= 3
    return near and len(named.headers) == len(bare.headers) > 1 and named.separator != " "


def header_cells(line: str, separator: str) -> Iterator[list[str]]:
    """The ways to split a header. With spaces between the columns, a name may hold some too."""
    if separator == " ":
        if _UNITS_IN_A_ROW.search(line):
            return
        texts = dict.fromkeys([line.lstrip("#% "), line])  # a # may begin a remark, or a name
        ways = [_SPACED_HEADER.findall(text) for text in texts]
        ways += [re.split(r"\s{2,}|\t", text.strip()) for text in texts]
    else:
        ways = [split(line.removeprefix("# "), separator)]
    for cells in ways:
        yield [tidy(plain_text(cell.strip('"'))) for cell in cells[: filled_width(cells)]]


class _HeaderFinder:
    def __init__(self, page: Page, vocabulary: Vocabulary, settings: TableSettings) -> None:
        self._page, self._vocabulary, self._settings = page, vocabulary, settings
        self._numeric = not all(quantity.text for quantity in vocabulary)
        self._shape = cache(self._row_shape)

    def _row_shape(self, line: str, separator: str) -> tuple[int, bool]:
        """A line's width, and whether it could be a row of data or of units."""
        cells = split(line, separator)[: limits.COLUMNS + 1]
        fits = any(map(starts_numeric, cells)) or not self._numeric or is_units_row(cells, [])
        return filled_width(cells), fits and any(cells)

    def best_header(self, lines: Lines, separators: list[str]) -> Layout | None:
        candidates, tried = [], 0
        for index, line in enumerate(lines.texts):
            if self._settings.header_line not in (None, lines.numbers[index]):
                continue
            if tried > _TITLE_CELLS or not (_WORD.search(line) or self._settings.header_line):
                continue
            for separator in separators:
                for cells in header_cells(line, separator):
                    if score := self._score(cells, lines.texts[index + 1 :], separator):
                        candidates.append((score, index, separator, cells))
                        tried += len(cells)
        if not candidates:
            if self._settings.header_line:
                finding = f"{self._page.place(self._settings.header_line)} holds no header"
                raise AecliError(finding, "Check --header-line")
            return None
        score, _, separator, cells = max(candidates, key=lambda candidate: candidate[0])
        # A header may be repeated further down.
        index = next(each[1] for each in candidates if each[2:] == (separator, cells))
        headers = tuple(map(Header, cells))
        head = self._page.head
        layout = Layout(self._page, separator, headers, head[:index], head[index + 1 :], score[0])
        return with_units_row(layout, self._vocabulary)

    def _score(self, cells: list[str], below: list[str], separator: str) -> tuple[int, ...] | None:
        """A line's known names, the rows of its width below, and its width; None if no header."""
        width, cells = len(cells), cells[: limits.COLUMNS + 1]
        mostly_numbers = 2 * sum(map(looks_numeric, cells)) >= len(cells)
        # A press may head its gauges by their serial numbers, after the columns with names.
        named_first = len(cells) > 2 and mostly_numbers and self._known(cells[:3]) >= 2
        if not cells or (mostly_numbers and not (named_first or self._settings.header_line)):
            return None
        shapes = [self._shape(line, separator) for line in below[:_PROBE_LINES]]
        widths = [count for count, data in shapes if data]
        exact = widths.count(len(cells))
        if separator == " " and not exact:
            return None
        known = self._known(cells)
        if known == 1 and width > 1 and self._numeric and any(map(looks_numeric, cells)):
            known = 0  # such as "Time, 12.5" in the notes above a table
        return known, exact, width

    def _known(self, cells: list[str]) -> int:
        mapped = self._settings.column.values()
        return sum(
            recognise(header, self._vocabulary) is not None
            or key(header.text) in ("a", "r", "d")  # Vallen has their units in the next row
            or any(is_called(header, wanted) for wanted in mapped if wanted)
            for header in map(Header, dict.fromkeys(filter(None, cells)))
            if not (looks_numeric(header.text) or header.text.endswith(":"))
        )


def with_units_row(layout: Layout, vocabulary: Vocabulary) -> Layout:
    """`layout` with the units of its first row, if that holds units, moved into its headers."""
    texts = layout.body.texts[:3]
    filled = [
        index for index, line in enumerate(texts) if not is_rule(split(line, layout.separator))
    ]
    if not filled:
        return layout
    cells = split(texts[filled[0]].removeprefix("#"), layout.separator)
    names = {header.text for header in layout.headers} if layout.page.sheet else set()
    cells = ["" if tidy(cell) in names else cell for cell in cells]  # merged with its header
    found = [recognise(header, vocabulary) for header in layout.headers]
    numeric = [
        cell
        for cell, quantity in zip(cells, found, strict=False)
        if quantity and not quantity[0].text and cell.casefold() not in MISSING
    ]
    if not is_units_row(cells, numeric):
        return layout
    if layout.separator == " " and len(cells) != len(layout.headers):
        cells = _under(layout.page.head.texts[len(layout.title)], texts[filled[0]], layout)
    cells += [""] * len(layout.headers)
    headers = tuple(
        Header(header.text, cell) for header, cell in zip(layout.headers, cells, strict=False)
    )
    return replace(layout, headers=headers, body=layout.body[filled[0] + 1 :])


def find_numbers(page: Page, settings: TableSettings) -> Layout | None:
    """The table without a header that starts at the first line with nothing but numbers."""
    texts = page.head.texts[:TITLE_LINES]
    bare = (index for index, text in enumerate(texts) if _BARE.fullmatch(text))
    start = 0 if settings.header_line == 0 and texts else next(bare, None)
    if start is None:
        return None
    line = texts[start].strip()
    comma = settings.decimal == "comma" or re.search(r"\d +[-+]?\d+,\d", line)
    separators = [each for each in SEPARATORS if each in line and not (each == "," and comma)]
    separator = "\t" if page.sheet else [*separators, " "][0]
    headers = (Header(""),) * filled_width(split(texts[start], separator))
    return Layout(page, separator, headers, page.head[:start], page.head[start:], 0)


def is_units_row(cells: list[str], numeric: list[str]) -> bool:
    """Whether a row right below the header gives units. `numeric` has its numeric columns."""
    filled = [cell for cell in cells if cell.strip("-")]
    if any(starts_numeric(cell) and not measures.is_unit(cell) for cell in numeric):
        return False
    if numeric:
        words = [cell for cell in numeric if not looks_numeric(cell)]
        only_words = len(filled) > 1 and words == numeric  # else a 1 is a value, and no unit
        return only_words or any(map(measures.is_unit, words))
    units = [cell for cell in filled if measures.is_unit(cell) or cell[0] in "[(°"]
    words = [cell for cell in units if not looks_numeric(cell)]
    return (
        bool(words)
        and (len(units) == len(filled) or cells[0] in ("", "-"))
        and not any(looks_numeric(cell) and cell != "1" for cell in filled)
    )


def _under(header_line: str, units_line: str, layout: Layout) -> list[str]:
    """Give each unit of a row with blanks to the header that it stands under."""
    spans, start = [], 0
    for header in layout.headers:
        start = max(header_line.find(header.text, start), start)
        spans.append((start, start := start + len(header.text)))
    cells = [""] * len(spans)
    for unit in re.finditer(r"\S+", units_line):
        above = [i for i, (a, b) in enumerate(spans) if a < unit.end() and unit.start() < b]
        if len(above) != 1 or cells[above[0]]:
            finding = f"the unit '{unit[0]}' stands under no single header"
            raise AecliError(finding, "Write - where a column has no unit")
        cells[above[0]] = unit[0]
    return cells


def _start(path: Path, count: int) -> bytes:
    with opening(path), path.open("rb") as file:
        return file.read(count)


def is_workbook(path: Path) -> bool:
    """Whether a file is a workbook, judged by its first bytes and not by its name."""
    return _start(path, 4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_pages(path: Path, settings: TableSettings) -> list[Page]:
    """A text file's page, or a workbook's."""
    if is_workbook(path):
        from aecli.sources.tables.workbooks import sheet_pages

        return [page.after(settings.skip_lines) for page in sheet_pages(path, settings.sheet)]
    if not (start := _start(path, _DETECTION_BYTES)).strip():
        raise AecliError("is empty", "Save or export it again", path)
    encoding = settings.encoding or detect_encoding(start, path)
    return [Page(path, partial(text_blocks, path, encoding), encoding).after(settings.skip_lines)]


def choose_layout(pages: list[Page], vocabulary: Vocabulary, settings: TableSettings) -> Layout:
    """The layout of the one page that holds a table of this kind."""
    path = pages[0].path
    with concerning(path):
        layouts = [find_layout(page, vocabulary, settings) for page in pages]
    found = sorted(filter(None, layouts), key=lambda layout: -layout.known)
    if not found:
        remedy = "Give a table with a header row and rows of values below it"
        raise AecliError("holds no table", remedy, path)
    tables = [layout for layout in found if layout.known >= min(2, found[0].known)]
    if len(tables) > 1:
        names = listing(f"'{layout.page.sheet}'" for layout in tables)
        raise AecliError(f"the sheets {names} each hold a table", "Choose one with --sheet", path)
    return found[0]
