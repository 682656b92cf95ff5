"""`export`: an aecli file in a form that other programs read."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aecli.errors import AecliError, FileName, UsageError, concerning
from aecli.records.tables import Table, concatenate, row_count
from aecli.store.atomic import check_output, replacing
from aecli.store.csv_export import write_csv
from aecli.store.files import StoredFile
from aecli.store.kinds import kind_named

if TYPE_CHECKING:
    import pandas as pd

_TABLE_WRITERS = {".csv": write_csv}


def export(source: FileName, output: FileName) -> tuple[int, str]:
    """Write a file in the format that the ending of `output` names. Returns how many of what."""
    check_output(output, [source])
    suffix = Path(output).suffix.lower()
    with StoredFile(source) as stored, concerning(source):
        kind = kind_named(stored.kind)
        if suffix in kind.exports:
            with replacing(output) as partial:
                return kind.exports[suffix](stored, partial)
        allowed = [*(_TABLE_WRITERS if kind.tables else ()), *kind.exports]
        if not allowed:
            raise _no_table(stored)
        if suffix not in allowed:
            finding = f"the {stored.kind} file cannot be written as '{suffix}'"
            raise UsageError(finding, f"End the name in {' or '.join(allowed)}", output)
        return _TABLE_WRITERS[suffix](output, _tables(stored)), "rows"


def read_table(path: FileName) -> "pd.DataFrame":
    """The table that `export` writes of the file `path`, in SI units."""
    import pandas as pd

    with StoredFile(path) as stored, concerning(path):
        return pd.DataFrame(concatenate(list(_tables(stored))), copy=False)


def _tables(stored: StoredFile) -> Iterator[Table]:
    """The file's table in batches. Simulated data says so in every row."""
    if (tables := kind_named(stored.kind).tables) is None:
        raise _no_table(stored)
    for table in tables(stored):
        yield table | ({"simulated": np.full(row_count(table), True)} if stored.simulated else {})


def _no_table(stored: StoredFile) -> AecliError:
    finding = f"is a {stored.kind}, which has no table"
    return AecliError(finding, "Use aecli info --json or aecli plot")
