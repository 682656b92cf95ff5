"""The tables that location needs: sensors, sources at known places, and wave velocities."""

import logging
import re
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.errors import AecliError, FileName, listing
from aecli.records.location import NORMAL
from aecli.records.tables import Array, Table, take
from aecli.settings.acquire import TableSettings
from aecli.settings.location import GeometrySettings
from aecli.sources.tables import measures, vocabulary
from aecli.sources.tables.body import Chunk
from aecli.sources.tables.headers import Column, by_quantity, key, written_unit
from aecli.sources.tables.reader import TableReader, check_quantities, open_table

log = logging.getLogger(__name__)

_HEIGHT = re.compile("^(z|up|down|h)$|height|depth|elevation")  # headers that may mean z


def read_sensors(path: FileName, settings: GeometrySettings = GeometrySettings()) -> Table:
    """The columns channel, x_m, y_m and z_m, and perhaps unit normals, in the order of channels."""
    flags = TableSettings(column=settings.column, unit=settings.unit)
    check_quantities(flags, vocabulary.SENSORS, "a table of sensors")
    table = _read(Path(path), vocabulary.SENSORS, settings.level_m, flags)
    if given := [name for name in NORMAL if name in table]:
        remedy = "Give every sensor the direction that it faces as nx, ny and nz, or give none"
        if len(given) < len(NORMAL):
            raise AecliError(f"has only {listing(given)} of a normal", remedy, path)
        length = np.linalg.norm([table[name] for name in NORMAL], axis=0)
        for channel in table["channel"][length == 0][:1]:
            raise AecliError(f"the normal of channel {channel} has zero length", remedy, path)
        table |= {name: table[name] / length for name in NORMAL}
    return table


def read_known_sources(path: FileName, settings: GeometrySettings = GeometrySettings()) -> Table:
    """The columns event, x_m, y_m and z_m, in the order of the events."""
    return _read(Path(path), vocabulary.KNOWN_SOURCES, settings.level_m)


def read_velocities(path: FileName) -> Table:
    """The columns time_s, axial_m_s and radial_m_s, in the order of time."""
    return _read(Path(path), vocabulary.VELOCITIES)


def _read(
    path: Path,
    quantities: vocabulary.Vocabulary,
    level_m: float | None = None,
    flags: TableSettings | None = None,
) -> Table:
    """A table with a value in every cell, sorted by its first quantity, which may not repeat.

    Places with no z lie at `level_m`. `flags` is None for a table to which no flags apply.
    """
    try:
        reader = open_table(path, quantities, flags or TableSettings())
        flat = _is_flat(reader, flags)
        optional = (*NORMAL, "z") if flat else NORMAL
        reader.require(*([each.name] for each in quantities if each.name not in optional))
        if flat and level_m is None:
            remedy = "Add a column z or, if they lie on one plane, give --plane-mm 0,0,1,0"
            raise AecliError(f"has no column for the z: {reader.what_it_has()}", remedy, path)
        reader.prepare()
        rows = reader.whole(limits.MANIFEST_ROWS, "rows", "Check that this is the right file")
        table = {name: _checked(reader, rows, column) for name, column in reader.by_name.items()}
    except AecliError as error:
        # The reader's remedies name the flags of acquire, most of which these commands lack.
        usable = {"--plane-mm", *(("--column", "--unit") if flags else ())}
        if not usable.issuperset(re.findall(r"--[a-z-]+", error.remedy)):
            header = ",".join(
                f"{each.name} (UNIT)" if each.unit else each.name
                for each in quantities
                if each.name not in NORMAL
            )
            error.remedy = f"Save it as a UTF-8 CSV with decimal points and the header {header}"
        raise
    if flat:
        log.info(f"{path.name} has no z, so its places lie on the plane of --plane-mm.")
        table["z_m"] = np.full(len(rows), level_m)
    first = quantities[0].column
    table = take(table | {"line": rows.lines}, np.argsort(table[first], kind="stable"))
    for row in np.flatnonzero(np.diff(table[first]) == 0)[:1]:
        places = " and ".join(map(reader.layout.page.place, table["line"][row : row + 2]))
        finding = f"{places} both have the {first} {table[first][row]}"
        raise AecliError(finding, "Correct or remove one of them", path)
    return {each.column: table[each.column] for each in quantities if each.column in table}


def _is_flat(reader: TableReader, flags: TableSettings | None) -> bool:
    """Whether a table of places has an x and a y, and no other column that may be its z."""
    others = [reader.layout.headers[index] for index in reader.others]
    z = next(each for each in vocabulary.SENSORS if each.name == "z")
    may_be_z = any(
        measures.fits(written_unit(header, z), z.unit) or _HEIGHT.search(key(header.text))
        for header in others
    )
    if flags and "z" in by_quantity(flags.column, "--column"):  # --column settles which is the z
        may_be_z = False
    return reader.by_name.keys() & {"x_m", "y_m", "z_m"} == {"x_m", "y_m"} and not may_be_z


def _checked(reader: TableReader, rows: Chunk, column: Column) -> Array:
    values = reader.filled(rows, column)
    if column.quantity.name in ("channel", "event"):
        wrong = (values % 1 != 0) | (values < 0) | (values > 2**53)
        reader.refuse(rows, wrong, column, "a whole number of 0 or more")
        return values.astype(np.int64)
    if column.quantity.unit == "m/s":
        reader.refuse(rows, values <= 0, column, "above 0")
    return values
