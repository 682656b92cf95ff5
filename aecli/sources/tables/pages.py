"""From a file to the page that holds its table."""

from functools import partial
from pathlib import Path

from aecli.errors import AecliError, concerning, listing
from aecli.settings.acquire import TableSettings
from aecli.sources.tables.layout import Layout, find_layout
from aecli.sources.tables.lines import Page, detect_encoding, opening, text_blocks
from aecli.sources.tables.vocabulary import Vocabulary

_DETECTION_BYTES = 2**24  # the encoding is judged by these


def _start(path: Path, count: int) -> bytes:
    with opening(path), path.open("rb") as file:
        return file.read(count)


def is_workbook(path: Path) -> bool:
    """The content tells a workbook from a text file, not the name."""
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
    rivals = [layout for layout in found if layout.known >= min(2, found[0].known)]
    if len(rivals) > 1:
        names = listing(f"'{layout.page.sheet}'" for layout in rivals)
        raise AecliError(f"the sheets {names} each hold a table", "Choose one with --sheet", path)
    return found[0]
