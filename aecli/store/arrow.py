"""Tables in Arrow's form, on their way to Parquet, CSV or pandas."""

import itertools
from collections.abc import Iterable

import pyarrow as pa

from aecli.errors import FileName
from aecli.records.tables import Array, Coded, Table, is_text
from aecli.store.atomic import replacing
from aecli.units import split_unit


def arrow_table(table: Table) -> pa.Table:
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
    if not is_text(column):
        return pa.array(column.astype(column.dtype.newbyteorder("="), copy=False), from_pandas=True)
    text = Coded.of(column)
    return pa.array([word or None for word in text.names.tolist()], pa.string()).take(text.codes)


def write_parquet(output: FileName, tables: Iterable[Table]) -> int:
    """Write batches of rows with the same columns, and return the number of rows."""
    import pyarrow.parquet

    batches, rows = map(arrow_table, tables), 0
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
