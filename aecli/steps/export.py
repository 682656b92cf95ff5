"""`export` and `read_table`: an aecli file in a form that other programs read."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from aecli.collection.hits import Inputs, as_paths
from aecli.errors import AecliError, FileName, UsageError, concerning, suggestion
from aecli.records.tables import Table, row_count
from aecli.settings.needs import TABLE_OUTPUT
from aecli.settings.results import ExportSettings
from aecli.store.atomic import check_output, replacing
from aecli.store.contents import opened
from aecli.store.files import StoredFile, reading
from aecli.store.kinds import Kind
from aecli.store.table_export import data_frame, write_csv, write_parquet

if TYPE_CHECKING:
    import pandas as pd

FRAME_FILES = "aecli_files"  # in a frame's attrs: the files that it was read from, and their names

_TABLE_WRITERS = {".csv": write_csv, ".parquet": write_parquet}


def export(
    source: FileName, output: FileName, settings: ExportSettings = ExportSettings()
) -> tuple[int, str]:
    """Write a file in the format that the ending of `output` names. Returns a count and a noun."""
    check_output(output, [source])
    suffix = Path(output).suffix.lower()
    with opened(source) as (stored, kind, content), concerning(source):
        if suffix in kind.exports:
            settings.check({TABLE_OUTPUT: False})
            with replacing(output) as partial:
                return kind.exports[suffix](content, partial)
        has_table = kind.tables or settings.table or not kind.exports
        tables = _tables(stored, kind, content, settings.table) if has_table else None
        if tables is None or suffix not in _TABLE_WRITERS:
            allowed = [*(_TABLE_WRITERS if has_table else ()), *kind.exports]
            finding = f"the {stored.kind} file cannot be written as '{suffix}'"
            raise UsageError(finding, f"End the name in {' or '.join(allowed)}", output)
        return _TABLE_WRITERS[suffix](output, _marked(tables, stored)), "rows"


def read_table(path: Inputs, table: str | None = None) -> "pd.DataFrame":
    """The table that `export` writes of the file `path`, in SI units. A missing value is NaN.

    `table` names another of the file's tables, as `export --table` does. The rows of several
    files of one kind follow each other, and the column `file` says where each is from. If the
    table has a column `file` of its own, the added one is called `aecli_file`.
    """
    if not (paths := as_paths(path)):
        raise UsageError("there is no file to read", "Check the folder and the pattern")
    counts, kinds = [0] * len(paths), list[str]()

    def batches() -> Iterator[Table]:
        for index, each in enumerate(paths):
            with opened(each, *kinds[:1]) as (stored, kind, content), concerning(each):
                kinds.append(stored.kind)
                for batch in _marked(_tables(stored, kind, content, table), stored):
                    counts[index] += row_count(batch)
                    yield batch

    frame = data_frame(batches(), sum(map(_hit_count, paths)) if table is None else 0)
    if not isinstance(path, str | PathLike):
        column = "file"
        while column in frame:
            column = f"aecli_{column}"
        frame[column] = np.repeat(np.array(list(map(str, paths)), object), counts)
        if "simulated" in frame:
            frame["simulated"] = frame["simulated"].notna()
    frame.attrs[FRAME_FILES] = {str(each.resolve()): str(each) for each in paths}
    return frame


def _hit_count(path: Path) -> int:
    with StoredFile(path) as stored, reading(path):
        return len(stored.file.get("hits/hit_id", ()))


def _tables(stored: StoredFile, kind: Kind[Any], content: Any, name: str | None) -> Iterable[Table]:
    """The file's main table, or the one called `name`, in batches."""
    if name is None or (name == stored.kind and name not in kind.named_tables(content)):
        if kind.tables is None:
            finding = f"is a {stored.kind}, which has no table"
            raise AecliError(finding, "Use aecli info --json or aecli plot")
        return kind.tables(content)
    if name not in (named := kind.named_tables(content)):
        remedy = suggestion(name, named) if named else "Leave --table out"
        raise AecliError(f"has no table '{name}'", remedy)
    return [table] if isinstance(table := named[name], dict) else table


def _marked(tables: Iterable[Table], stored: StoredFile) -> Iterator[Table]:
    """The tables, with the column `simulated` added if the file is simulated."""
    for table in tables:
        yield table | ({"simulated": np.full(row_count(table), True)} if stored.simulated else {})
