"""The sheets of an Excel workbook as pages of tab-separated lines."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from functools import lru_cache, partial, reduce
from itertools import count, islice
from pathlib import Path
from xml.etree.ElementTree import fromstring

import msgspec
import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from aecli import limits
from aecli.errors import AecliError, blaming_the_file, concerning, suggestion
from aecli.sources.tables.cells import quoted
from aecli.sources.tables.lines import Lines, Page, opening

_BLOCK_CELLS = 2**16
_DAY_ZERO = datetime(1899, 12, 31)
_PERCENT = re.compile(r'(?:[^"\\%]|"[^"]*"|\\.)*%')  # a % in a number format, outside quoted text


@contextmanager
def _workbook(path: Path) -> Iterator[CalamineWorkbook]:
    damage = "is not a whole Excel workbook, or has a password", "Save it again as .xlsx or CSV"
    with opening(path), path.open("rb") as file, concerning(path), blaming_the_file(*damage):
        for part in zipfile.ZipFile(file).infolist() if file.read(2) == b"PK" else ():
            is_sheet = re.search(r"worksheets/|calcChain|chart|pivot|media/", part.filename)
            limit = limits.SHEET_BYTES if is_sheet else limits.WORKBOOK_PART_BYTES
            what = f"unpacked bytes in {part.filename}"
            limits.check(part.file_size, limit, what, "Save the table as CSV")
        file.seek(0)
        yield CalamineWorkbook.from_filelike(file)


def sheet_names(path: Path) -> list[str]:
    with _workbook(path) as book:
        return book.sheet_names


def sheet_pages(path: Path, wanted: str | None) -> list[Page]:
    """The sheet `wanted` if there are several, or else all the visible ones."""
    with _workbook(path) as book:
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    if wanted is not None and len(sheets) > 1:
        names = [each.name for each in sheets if each.name.casefold() == wanted.casefold()]
    if not names:
        remedy = suggestion(wanted or "", [each.name for each in sheets])
        raise AecliError(f"has no sheet '{wanted or 'that is visible'}'", remedy, path)
    limits.check(len(names), limits.SHEETS, "sheets", "Choose one with --sheet", path)

    @lru_cache(2)  # a sheet is held whole, and is read once for its layout and once for its rows
    def load(name: str) -> tuple[CalamineSheet, dict[int, list[int]]]:
        percentages = defaultdict(list)
        with _workbook(path) as book:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            for row, column in _percentages(path, name):
                percentages[row].append(column)
        return sheet, percentages

    def blocks(name: str) -> Iterator[Lines]:
        sheet, percentages = load(name)
        rows, size = _row_texts(sheet, percentages), 500 + _BLOCK_CELLS // max(sheet.width, 1)
        for first in count(1, size):
            if not (texts := list(islice(rows, size))):
                return
            yield Lines(first + np.arange(len(texts)), texts)

    return [Page(path, partial(blocks, name), sheet=name) for name in names]


def _row_texts(sheet: CalamineSheet, percentages: dict[int, list[int]]) -> Iterator[str]:
    """Each row as a line. A cell that is merged down a column stands in all of its rows."""
    merged: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for (first, column), (last, last_column) in sheet.merged_cell_ranges:
        merged[first] += [(column, last)] * (column == last_column)
    carried: dict[int, tuple[int, str]] = {}  # the last row and the text, by column
    margin = [""] * (sheet.start or (0, 0))[1]
    for number, row in enumerate(sheet.iter_rows() if sheet.start else ()):
        cells = [*margin, *map(_text, row)]
        for column in percentages.get(number, ()):
            if len(margin) <= column < len(cells) and type(row[column - len(margin)]) is float:
                cells[column] = f"{float(cells[column]) * 100:.15g}%"
        for column, last in merged.get(number, ()):
            carried[column] = last, "".join(cells[column : column + 1])
        for column, (last, text) in carried.items() if carried and any(cells) else ():
            if number <= last and text:
                cells[column] = text
        yield "\t".join(cells)


def _text(value: object) -> str:
    if isinstance(value, float):  # msgspec spells numbers far faster than `repr` does
        return msgspec.json.encode(value).decode().removesuffix(".0")
    if isinstance(value, date) and value.year <= 1900:  # a time that has run past 24:00:00
        value = datetime.fromisoformat(str(value)) - _DAY_ZERO
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return quoted(value) if isinstance(value, str) and value else str(value)


def _percentages(path: Path, name: str) -> list[tuple[int, int]]:
    """The row and the column of each cell that a sheet shows as a percentage.

    Such a cell shows 0.5 % and holds 0.005, and calamine returns only the 0.005.
    """
    if not zipfile.is_zipfile(path):
        return list(_xls_percentages(path, name))
    with zipfile.ZipFile(path) as book:
        return list(_xlsx_percentages(book, name))


def _xls_percentages(path: Path, name: str) -> Iterator[tuple[int, int]]:
    import xlrd

    lenient = {"logfile": io.StringIO(), "ignore_workbook_corruption": True, "ragged_rows": True}
    with xlrd.open_workbook(path, formatting_info=True, on_demand=True, **lenient) as book:
        shown = {
            style.xf_index
            for style in book.xf_list
            if not style.is_style
            and _PERCENT.match(book.format_map[style.format_key].format_str or "")
        }
        if shown:  # xlrd reads a sheet slowly, and most need no reading
            sheet = book.sheet_by_name(name)
            cells = ((row, at) for row in range(sheet.nrows) for at in range(sheet.row_len(row)))
            yield from (cell for cell in cells if sheet.cell_xf_index(*cell) in shown)


def _xlsx_percentages(book: zipfile.ZipFile, name: str) -> Iterator[tuple[int, int]]:
    def elements(part: str, pattern: str) -> list[dict[str, str]]:
        found = fromstring(book.read(part)).iterfind(pattern) if part in book.namelist() else ()
        return [{key.split("}")[-1]: text for key, text in each.items()} for each in found]

    formats = elements("xl/styles.xml", "{*}numFmts/*")
    ids = {"9", "10"} | {each["numFmtId"] for each in formats if _PERCENT.match(each["formatCode"])}
    styles = enumerate(elements("xl/styles.xml", "{*}cellXfs/*"))
    if shown := "|".join(str(index) for index, each in styles if each.get("numFmtId") in ids):
        links = {each["name"]: each["id"] for each in elements("xl/workbook.xml", "{*}sheets/*")}
        (link,) = elements("xl/_rels/workbook.xml.rels", f"*[@Id='{links[name]}']")
        content = book.read(posixpath.join("/xl", link["Target"]).lstrip("/"))
        cell = rf'[<:]c (?=[^>]*\bs="(?:{shown})")[^>]*\br="([A-Z]+)(\d+)"'
        for letters, row in re.findall(cell.encode(), content):
            yield int(row) - 1, reduce(lambda total, code: 26 * total + code - 64, letters, 0) - 1
