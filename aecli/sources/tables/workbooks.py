"""The sheets of an Excel workbook as pages of tab-separated lines."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aecli import limits
from aecli.errors import AecliError, suggestion
from aecli.sources.tables.lines import HEAD_CHARACTERS, Lines, Page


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


def sheet_pages(path: Path, wanted: str | None) -> list[Page]:
    """The sheet `wanted`, or else all the visible ones."""
    import openpyxl

    with _parsing(path), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, keep_links=False)
        names = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        if wanted is not None:
            names = [name for name in book.sheetnames if name.casefold() == wanted.casefold()]
            if not names:
                remedy = suggestion(wanted, book.sheetnames)
                raise AecliError(f"has no sheet '{wanted}'", remedy, path)
    return [Page(path, partial(_blocks, path, name), sheet=name) for name in names]


def _blocks(path: Path, name: str) -> Iterator[Lines]:
    import openpyxl

    with path.open("rb") as file:
        with _parsing(path):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            book[name].reset_dimensions()  # other programs often state them wrongly
        first = 1
        with closing(book[name].iter_rows()) as rows:
            while texts := _next_texts(rows, path):
                yield Lines(first + np.arange(len(texts)), texts)
                first += len(texts)


def _next_texts(rows: Iterator[Any], path: Path) -> list[str]:
    texts, size = [], 0
    with _parsing(path):
        for row in rows:
            texts.append("\t".join(map(_text, row)))
            if (size := size + len(texts[-1]) + 1) > HEAD_CHARACTERS:
                break
    longest = max(map(len, texts), default=0)
    limits.check(longest, limits.LINE_CHARACTERS, "characters in a row", "Shorten it", path)
    return texts


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return '"' + " ".join(value.splitlines()).replace('"', '""') + '"'
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, int | float) and cell.number_format.endswith("%"):
        return f"{value * 100:.15g}%"
    return str(value)
