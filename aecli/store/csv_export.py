"""Tables as CSV that a spreadsheet opens safely."""

from collections.abc import Iterable

import numpy as np

from aecli.errors import FileName
from aecli.records.tables import Array, Table, is_text
from aecli.store.atomic import replacing

_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])(?![+-]?\d+\.?\d*\Z)"  # a plain signed number is harmless


def write_csv(output: FileName, tables: Iterable[Table]) -> int:
    """Write batches of rows with the same columns, and return the number of rows.

    A missing value is an empty cell. Text that would run as a formula gets a leading `'`.
    """
    import pandas as pd

    def defused(text: Array) -> Array:
        return np.asarray(pd.Series(text, dtype=object).str.replace(_FORMULA, "'", regex=True))

    rows = 0
    with replacing(output) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for number, table in enumerate(tables):
            frame = pd.DataFrame({k: defused(v) if is_text(v) else v for k, v in table.items()})
            header = number == 0 and list(defused(np.array(list(table), str)))
            frame.to_csv(file, header=header, index=False, lineterminator="\r\n")
            rows += len(frame)
    return rows
