"""The sheets of an Excel workbook as pages of tab-separated lines."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aecli import limits
from aecli.errors import AecliError, suggestion
from aecli.sources.tables.cells import quoted
from aecli.sources.tables.lines import HEAD_CHARACTERS, Lines, Page, opening

_EXCEL_ROWS = 2**20
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d+):\1(\d+)"')


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    """openpyxl warns of styles, and raises all manner of errors on a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except AecliError:
        raise
    except Exception as error:
        finding = f"is not a whole .xlsx workbook ({error})"
        raise AecliError(finding, "Save it again as .xlsx or CSV", path) from error


def sheet_names(path: Path) -> list[str]:
    with _workbook(path) as reader:
        return list(reader.wb.sheetnames)


def sheet_pages(path: Path, wanted: str | None) -> list[Page]:
    """The sheet `wanted` if there are several, or else all the visible ones."""
    with _workbook(path) as reader:
        sheets = reader.wb.worksheets
        names = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
        if wanted is not None and len(sheets) > 1:
            names = [each.title for each in sheets if each.title.casefold() == wanted.casefold()]
        if not names:
            remedy = suggestion(wanted or "", reader.wb.sheetnames)
            raise AecliError(f"has no sheet '{wanted or 'that is visible'}'", remedy, path)
    limits.check(len(names), limits.SHEETS, "sheets", "Choose one with --sheet", path)
    return [Page(path, partial(_blocks, path, name), sheet=name) for name in names]


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    """openpyxl's ExcelReader, which has both the workbook and the archive that holds it."""
    from openpyxl.reader.excel import ExcelReader

    with opening(path), path.open("rb") as file:
        with _parsing(path):
            for part in zipfile.ZipFile(file).infolist():
                if part.filename.endswith((".xml", ".rels")):
                    is_sheet = re.search(r"worksheets/[^/]*$|calcChain|chart|pivot", part.filename)
                    limit = limits.SHEET_BYTES if is_sheet else limits.WORKBOOK_PART_BYTES
                    what = f"unpacked bytes in {part.filename}"
                    limits.check(part.file_size, limit, what, "Save the table as CSV", path)
            reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
            reader.read()
        yield reader


def _blocks(path: Path, name: str) -> Iterator[Lines]:
    with _workbook(path) as reader, closing(_row_texts(reader, name, path)) as rows:
        first = 1
        while texts := _next_texts(rows, path):
            yield Lines(first + np.arange(len(texts)), texts)
            first += len(texts)


def _next_texts(rows: Iterator[str], path: Path) -> list[str]:
    texts, size = [], 0
    with _parsing(path):
        for text in rows:
            limits.check(
                len(text), limits.LINE_CHARACTERS, "characters in a row", "Shorten it", path
            )
            texts.append(text)
            if (size := size + len(text) + 1) > HEAD_CHARACTERS:
                break
    return texts


def _row_texts(reader: Any, name: str, path: Path) -> Generator[str, None, None]:
    """Each row as a line. A cell that is merged down a column stands in all of its rows."""
    sheet = reader.wb[name]
    sheet.reset_dimensions()  # other programs often state them wrongly
    merged = _merged_down(reader, name)
    carried: dict[int, tuple[int, str]] = {}  # the last row and the text, by column
    for number, row in enumerate(sheet.iter_rows(), 1):
        limits.check(number, _EXCEL_ROWS, "rows", "Save it again", path)
        cells = list(map(_text, row))
        carried = {column: held for column, held in carried.items() if number <= held[0]}
        for column, last in merged.get(number, []):
            carried[column] = last, "".join(cells[column : column + 1])
        if any(cells):
            for column, (_, text) in carried.items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
        yield "\t".join(cells)


def _merged_down(reader: Any, name: str) -> dict[int, list[tuple[int, int]]]:
    """The column and the last row of each merged cell, by its first row.

    openpyxl tells of merged cells only when it holds a whole sheet in memory.
    """
    from openpyxl.utils import column_index_from_string

    ranges, text = set(), b""
    part = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == name)
    with reader.archive.open(part) as source:
        while block := source.read(2**20):
            text = text[-100:] + block
            ranges.update(_MERGED.findall(text))
    merged = defaultdict(list)
    for letters, first, last in ranges:
        merged[int(first)].append((column_index_from_string(letters.decode()) - 1, int(last)))
    return merged


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, int | float) and cell.number_format.endswith("%"):
        return f"{value * 100:.15g}%"
    return str(value)
