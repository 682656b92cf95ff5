"""The tables that location needs: sensors, sources at known places, and wave velocities."""

from pathlib import Path

import numpy as np

from aecli import limits
from aecli.errors import AecliError, FileName
from aecli.records.tables import Table, concatenate, take
from aecli.settings.tables import TableSettings
from aecli.sources.tables import vocabulary
from aecli.sources.tables.reader import Chunk, TableReader, open_table


def read_sensors(path: FileName) -> Table:
    """The columns channel, x_m, y_m and z_m, in the order of the channels."""
    return _read(Path(path), vocabulary.SENSORS, "channel,x_mm,y_mm,z_mm")


def read_known_sources(path: FileName) -> Table:
    """The columns event, x_m, y_m and z_m, in the order of the events."""
    return _read(Path(path), vocabulary.KNOWN_SOURCES, "event,x_mm,y_mm,z_mm")


def read_velocities(path: FileName) -> Table:
    """The columns time_s, axial_m_s and radial_m_s, in the order of time."""
    return _read(Path(path), vocabulary.VELOCITIES, "time_s,axial_m_s,radial_m_s")


def _read(path: Path, quantities: vocabulary.Vocabulary, header: str) -> Table:
    """A table with a value in every cell, sorted by its first quantity, which may not repeat."""
    try:
        reader = open_table(path, quantities, TableSettings())
        for quantity in quantities:
            reader.require(quantity.name)
        parts, count = [], 0
        for chunk in reader.chunks():
            remedy = "Check that this is the right file"
            limits.check(count := count + len(chunk), limits.MANIFEST_ROWS, "rows", remedy, path)
            parts.append(_checked(reader, chunk))
    except AecliError as error:
        if "--" in error.remedy:  # the commands that read these tables have no table flags
            error.remedy = f"Save it as a CSV with the header {header} and decimal points"
        raise
    table, first = concatenate(parts), quantities[0].column
    table = take(table, np.argsort(table[first], kind="stable"))
    lines = table.pop("line")
    for row in np.flatnonzero(np.diff(table[first]) == 0)[:1]:
        places = " and ".join(map(reader.layout.page.place, lines[row : row + 2]))
        finding = f"{places} both have the {first} {table[first][row]}"
        raise AecliError(finding, "Correct or remove one of them", path)
    return {quantity.column: table[quantity.column] for quantity in quantities}


def _checked(reader: TableReader, chunk: Chunk) -> Table:
    table = {"line": chunk.lines}
    for name, column in reader.by_name.items():
        values = reader.filled(chunk, column)
        if name in ("channel", "event"):
            if (wrong := (values % 1 != 0) | (values < 0) | (values > 2**53)).any():
                raise reader.fault(chunk, wrong, column, "a whole number of 0 or more")
            values = values.astype(np.int64)
        elif column.quantity.unit == "m/s" and (wrong := values <= 0).any():
            raise reader.fault(chunk, wrong, column, "above 0")
        table[name] = values
    return table
