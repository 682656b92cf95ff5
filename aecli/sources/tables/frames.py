"""A pandas DataFrame as a table of hits."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aecli import limits
from aecli.errors import AecliError, concerning
from aecli.records.signals import HitSource
from aecli.records.spellings import tidy
from aecli.records.tables import Array, as_text
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import HEADER, WORKBOOK
from aecli.sources.tables.body import Chunk
from aecli.sources.tables.cells import quoted
from aecli.sources.tables.headers import Header
from aecli.sources.tables.hits import HitTable
from aecli.sources.tables.layout import Layout, with_units_row
from aecli.sources.tables.lines import NO_LINES, Lines, Page
from aecli.sources.tables.reader import SAMPLE_ROWS, TableReader
from aecli.sources.tables.vocabulary import HITS

NAME = Path("DataFrame")  # in messages, and as the specimen if nothing else names one

_CHUNK_CELLS = 2**20


def read_frame(
    frame: Any, settings: AcquireSettings, path: Path = NAME, first_row: int = 0
) -> HitSource:
    """A hit for each row, by the rules for the columns and units of a file.

    A named index counts as columns. Units may stand in a second level of columns, or in the first
    row. Messages number the rows from `first_row`: 0 as in `iloc`, or 1 as in MATLAB.
    """
    with concerning(path):
        settings.check({HEADER: False, WORKBOOK: False})
        frame = with_named_index(frame)
        if frame.empty:
            raise AecliError("is empty", "Give a DataFrame with a row for each hit")
        limits.check(frame.shape[1], limits.COLUMNS, "columns", "Leave some of them out")
        layout = with_units_row(_layout(frame, path, first_row), HITS)
        if not layout.body:
            raise AecliError("has units but no rows", "Give a DataFrame with a row for each hit")
        table = HitTable(layout, settings)
        table.refuse_sample_settings()
        return table.source(load_inputs=True, chunks=_chunks(frame, table.table, first_row))


def with_named_index(frame: Any) -> Any:
    """The frame with the named levels of its index as columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(levels) if levels else frame


def _layout(frame: Any, path: Path, first_row: int) -> Layout:
    """The headers, and the first rows as text, from which each column's kind is judged."""
    headers = []
    for label, dtype in frame.dtypes.items():
        name, unit = label[:2] if isinstance(label, tuple) else (label, "")
        unit = "s" if dtype.kind == "m" else re.sub("^Unnamed: .*", "", str(unit))  # pandas' blank
        headers.append(Header(tidy(str(name)), unit))
    cells = [as_text(column).tolist() for column in frame_columns(frame.iloc[:SAMPLE_ROWS])]
    texts = ["\t".join(map(quoted, row)) for row in zip(*cells, strict=True)]
    body = Lines(first_row + np.arange(len(texts)), texts)
    page = Page(path, lambda: iter([body]), sheet=path.name, in_memory=True)
    return Layout(page, "\t", tuple(headers), NO_LINES, body, known=0)


def frame_columns(frame: Any) -> Iterator[Array]:
    """Each column as numbers, or as the texts that a file would hold."""
    for _, series in frame.items():
        if series.dtype.kind == "m":
            series = series / np.timedelta64(1, "s")
        if series.dtype.kind == "f" or (series.dtype.kind in "iu" and series.hasnans):
            yield series.to_numpy(float, na_value=np.nan)
        elif series.dtype.kind in "iu":
            yield series.to_numpy()  # a hit_id has too many digits for a float
        else:
            codes, values = series.astype(object).where(series.notna(), "").map(str).factorize()
            texts = values.tolist()
            longest = max(map(len, texts))
            limits.check(longest, limits.CELL_CHARACTERS, "characters in a cell", "Shorten it")
            yield np.strings.strip(np.array(texts, str))[codes]


def _chunks(frame: Any, reader: TableReader, first_row: int) -> Iterator[Chunk]:
    step = _CHUNK_CELLS // frame.shape[1]
    with concerning(reader.path):
        for start in range(reader.layout.body.numbers[0] - first_row, len(frame), step):
            part = frame.iloc[start : start + step]
            kept = part.notna().any(axis=1).to_numpy()  # as in a file, an empty row is no hit
            if kept.any():
                yield reader.parse_columns(
                    first_row + start + np.flatnonzero(kept), list(frame_columns(part[kept]))
                )
