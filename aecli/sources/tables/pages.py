"""From a file to the page that holds its table."""

from pathlib import Path

from aecli.errors import AecliError, concerning, listing
from aecli.settings.tables import TableSettings
from aecli.sources.tables.layout import Layout, find_layout
from aecli.sources.tables.lines import HEAD_CHARACTERS, Page, opening, text_page
from aecli.sources.tables.vocabulary import Vocabulary
from aecli.sources.tables.workbooks import sheet_pages


def open_pages(path: Path, settings: TableSettings) -> list[Page]:
    """A text file's page, or a workbook's. The content tells them apart, not the name."""
    with opening(path), path.open("rb") as file:
        start = file.read(HEAD_CHARACTERS)
    if start.startswith(b"PK\x03\x04"):
        return sheet_pages(path, settings.sheet)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        finding = "is an Excel 97 workbook, or one with a password"
        raise AecliError(finding, "Save it as .xlsx without a password, or as CSV", path)
    if not start.strip():
        raise AecliError("is empty", "Save or export it again", path)
    return [text_page(path, start, settings.encoding)]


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
