"""Tables in Arrow's form, and from there as Parquet or as CSV that a spreadsheet opens safely."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.csv

from aecli.errors import FileName
from aecli.records.tables import Array, Coded, Table, is_text, row_count, take
from aecli.store.atomic import replacing
from aecli.threads import thread_count
from aecli.units import split_unit

if TYPE_CHECKING:
    import pandas as pd

# The start of text that a spreadsheet would run. A plain signed number is safe.
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])(?![+-]?\d+\.?\d*\Z)")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_CELLS_AT_ONCE = 2**19


def _arrow_table(table: Table) -> pa.Table:
    """A missing value becomes null, and each column notes its unit."""
    columns = [_arrow_column(column) for column in table.values()]
    fields = [
        pa.field(
            name, column.type, metadata={"unit": unit} if (unit := split_unit(name)[1]) else {}
        )
        for name, column in zip(table, columns, strict=True)
    ]
    return pa.table(columns, schema=pa.schema(fields))


def _arrow_column(column: Array) -> pa.Array:
    if is_text(column):
        text = Coded.of(column)
        words = [word.encode() for word in text.names.tolist()]
        ends = np.cumsum([0, *map(len, words)], dtype=np.int32)
        names = _array(pa.string(), text.names != "", ends, b"".join(words))
        return names.take(_arrow_column(text.codes))
    values = np.ascontiguousarray(column, column.dtype.newbyteorder("="))
    data = _bits(values) if values.dtype == bool else values
    return _array(pa.from_numpy_dtype(values.dtype), ~np.isnan(values), data)


def _array(kind: pa.DataType, known: Array, *buffers: Array | bytes) -> pa.Array:
    """As `pa.array`, which imports pandas and so would double the time of a small export."""
    return pa.Array.from_buffers(kind, len(known), [*map(pa.py_buffer, (_bits(known), *buffers))])


def _bits(truths: Array) -> Array:
    return np.packbits(truths, bitorder="little")


def data_frame(tables: Iterator[Table], expected_rows: int) -> "pd.DataFrame":
    """The batches as one frame. A column that some of them lack is missing in their rows.

    Stacking them in pandas would hold every value twice. So the floats, which are most of a
    table, go straight into one array of `expected_rows`. pandas stacks only the other columns.
    """
    import pandas as pd

    first = next(tables)
    floats = [name for name, column in first.items() if column.dtype == float and expected_rows]
    block = np.full((len(floats), expected_rows), np.nan)
    names: dict[str, None] = {}
    parts, end = [], 0
    for table in itertools.chain([first], tables):
        start, end, others = end, end + row_count(table), dict(table)
        names |= dict.fromkeys(table)
        for name, values in zip(floats, block, strict=True):
            if name in table and table[name].dtype == float and end <= expected_rows:
                values[start:end] = others.pop(name)
        parts.append(_arrow_table(others).to_pandas())
    rest = pd.concat(parts, ignore_index=True)
    if not floats:
        return rest
    frame = pd.DataFrame(block.T, columns=floats, copy=False).reindex(rest.index)
    for name in rest.columns.intersection(floats):  # these have another type in some file
        rest[name] = rest[name].combine_first(frame.pop(name))
    return pd.concat([frame, rest], axis=1)[list(names)]


def write_parquet(output: FileName, tables: Iterable[Table]) -> int:
    """Write batches of rows with the same columns, and return the number of rows."""
    import pyarrow.parquet

    batches, rows = map(_arrow_table, tables), 0
    first = next(batches)
    with (
        replacing(output) as partial,
        partial.open("wb") as file,
        pyarrow.parquet.ParquetWriter(file, first.schema) as writer,
    ):
        for batch in itertools.chain([first], batches):
            writer.write_table(batch)
            rows += len(batch)
    return rows


def write_csv(output: FileName, tables: Iterable[Table]) -> int:
    """Write batches of rows with the same columns, and return the number of rows.

    A missing value is an empty cell. Text that would run as a formula gets a leading `'`.
    """
    rows = 0
    with (
        replacing(output) as partial,
        partial.open("wb") as file,
        ThreadPoolExecutor(thread_count()) as workers,
    ):
        for number, table in enumerate(tables):
            if number == 0:
                file.write(_header(table))
            step = _CELLS_AT_ONCE // max(len(table), 1)
            parts = [take(table, slice(at, at + step)) for at in range(0, row_count(table), step)]
            file.writelines(workers.map(_lines, parts))
            rows += row_count(table)
    return rows


def _header(table: Table) -> bytes:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(_FORMULA.sub("'", name) for name in table)
    return line.getvalue().encode()


def _lines(table: Table) -> pa.Buffer:
    cells, quoted = dict(table), False
    for name, column in table.items():
        if column.dtype == bool:
            cells[name] = np.where(column, "True", "False")
        elif is_text(column):
            text = Coded.of(column)
            words = [_FORMULA.sub("'", word) for word in text.names.tolist()]
            cells[name] = np.array(words, str)[text.codes]
            quoted |= any(map(_NEEDS_QUOTES.search, words))
    # Arrow's "needed" quotes all text, whether it needs it or not.
    style = "needed" if quoted else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style)
    pyarrow.csv.write_csv(_arrow_table(cells), lines := pa.BufferOutputStream(), options)
    return lines.getvalue()
