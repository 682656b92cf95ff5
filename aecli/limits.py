"""Limits above the size of real laboratory data. Larger input is refused before it is loaded."""

from aecli.errors import AecliError, FileName

CHANNELS = 256
WAVEFORM_SAMPLES = 2**23
COLUMNS = 1_000
CLASSES = 100
LINE_CHARACTERS = 2**20
CELL_CHARACTERS = 1_000
LOAD_ROWS = 3_000_000
MANIFEST_ROWS = 100_000
SHEETS = 100
SHEET_BYTES = 2**30  # unpacked
WORKBOOK_PART_BYTES = 2**26  # its texts or its styles, unpacked
JSON_BYTES = 2**26


def check(count: int, limit: int, what: str, remedy: str, file: FileName | None = None) -> None:
    """Refuse `count` of `what` (a plural noun) if that is more than `limit`."""
    if count > limit:
        raise AecliError(f"{count:,} {what} are more than the limit of {limit:,}", remedy, file)
