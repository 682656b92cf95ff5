"""A study's manifest, and stages given by hand."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.errors import AecliError, FileName, listing
from aecli.records.meta import Stage
from aecli.records.spellings import Spellings
from aecli.settings.tables import TableSettings
from aecli.sources.tables import vocabulary
from aecli.sources.tables.cells import Mark, mark_votes
from aecli.sources.tables.reader import Chunk, TableReader, open_table

_PATH_COLUMNS = ("file", "load_file", "sensors")
_AREA_TOLERANCE = 0.02  # between a stated area and that of the stated diameter


@dataclass(frozen=True)
class ManifestRow:
    specimen: str
    file: Path | None
    load: Path | None
    labels: dict[str, str]
    sensors: Path | None = None
    area_m2: float | None = None  # of the cross-section: as stated, or π d² / 4
    length_m: float | None = None


def _open(path: FileName, names: vocabulary.Vocabulary, settings: TableSettings) -> TableReader:
    """--header-line and --skip-lines are left to the load curve that is read beside this table."""
    return open_table(Path(path), names, replace(settings, header_line=None, skip_lines=0))


def _chunks(table: TableReader) -> Iterator[Chunk]:
    count, remedy = 0, "Check that this is the right file"
    for chunk in table.chunks(others="text"):
        limits.check(count := count + len(chunk), limits.MANIFEST_ROWS, "rows", remedy, table.path)
        yield chunk


def read_manifest(path: FileName, settings: TableSettings = TableSettings()) -> list[ManifestRow]:
    """The rows of a manifest, with paths resolved against it.

    All other columns are labels, the dimensions among them. Each row has its specimen's dimensions.
    """
    table = _open(path, vocabulary.MANIFEST, settings)
    table.require("specimen")
    sizes = TableReader(table.layout, vocabulary.DIMENSIONS, settings)
    if sizes.columns:
        sizes.prepare(others="text")
    names = table.other_names()
    decimal = settings.decimal or _decimal_mark(table)
    spellings = {index: Spellings(name, decimal) for index, name in names.items()}
    specimen_spellings = Spellings.of_specimens()
    rows = []
    for chunk in _chunks(table):
        labels = {
            name: spellings[index].unify(chunk.values[index], table.path).tolist()
            for index, name in names.items()
            if table.layout.headers[index].text or (chunk.values[index] != "").any()
        }
        specimens = table.filled(chunk, table.by_name["specimen"])
        files, loads, sensors = (list(_paths(table, chunk, each)) for each in _PATH_COLUMNS)
        dimensions = _dimensions(sizes, chunk)
        for row, specimen in enumerate(specimen_spellings.unify(specimens, table.path).tolist()):
            own = {name: values[row] for name, values in labels.items()}
            rows.append(
                ManifestRow(specimen, files[row], loads[row], own, sensors[row], *dimensions[row])
            )
    areas = _by_specimen(rows, "area_m2", "diameter or area", table.path)
    lengths = _by_specimen(rows, "length_m", "length", table.path)
    return [
        replace(row, area_m2=areas.get(row.specimen), length_m=lengths.get(row.specimen))
        for row in rows
    ]


def _decimal_mark(table: TableReader) -> Mark | None:
    """The mark that the labels show. Between commas, a label such as "1,2" may be a list."""
    mark, _ = mark_votes(cell for index in table.others for cell in table.sample(index))
    return None if mark == "comma" and table.layout.separator == "," else mark


def _dimensions(sizes: TableReader, texts: Chunk) -> list[list[float | None]]:
    """The area and the length in each row of `texts`, where it has them."""
    found = dict.fromkeys(("diameter_m", "area_m2", "length_m"), np.full(len(texts), np.nan))
    for name, column in sizes.by_name.items():
        found[name] = sizes.parse_columns(texts.lines, texts.values).values[column.index]
        if (wrong := found[name] <= 0).any():
            raise sizes.fault(texts, wrong, column, "above 0")
    circles = math.pi / 4 * found["diameter_m"] ** 2
    if (wrong := np.abs(found["area_m2"] / circles - 1) > _AREA_TOLERANCE).any():
        place = sizes.layout.page.place(texts.lines[wrong.argmax()])
        finding = f"the area on {place} is not that of its diameter"
        raise AecliError(finding, "Correct them, or give only one of the two", sizes.path)
    areas = np.where(np.isnan(found["area_m2"]), circles, found["area_m2"])
    both = np.column_stack([areas, found["length_m"]])
    return [[None if math.isnan(value) else value for value in row] for row in both.tolist()]


def _by_specimen(rows: list[ManifestRow], field: str, what: str, path: Path) -> dict[str, float]:
    """One dimension of every specimen, or of none."""
    values: dict[str, float] = {}
    for row in rows:
        if (value := getattr(row, field)) and values.setdefault(row.specimen, value) != value:
            finding = f"the rows of {row.specimen} differ in their {what}"
            raise AecliError(finding, "Give them one value, or each specimen its own name", path)
    lacking = dict.fromkeys(row.specimen for row in rows if row.specimen not in values)
    if values and lacking:
        finding = f"has no {what} for {listing(lacking)}, but has one for the other specimens"
        raise AecliError(finding, "Fill it in for all of them, or for none", path)
    return values


def _paths(table: TableReader, chunk: Chunk, name: str) -> Iterator[Path | None]:
    column = table.by_name.get(name)
    for cell in chunk.values[column.index].tolist() if column else [""] * len(chunk):
        yield table.path.parent / cell.replace("\\", "/") if cell else None


def read_stages(path: FileName, settings: TableSettings = TableSettings()) -> list[Stage]:
    """The intervals of a table with the columns specimen, stage, start_s and end_s."""
    table = _open(path, vocabulary.STAGES, settings)
    for quantity in vocabulary.STAGES:
        table.require(quantity.name)
    spellings, specimen_spellings = Spellings("stage"), Spellings.of_specimens()
    lines: dict[Stage, int] = {}
    for chunk in _chunks(table):
        specimens, names, starts, ends = (
            table.filled(chunk, table.by_name[quantity.column]) for quantity in vocabulary.STAGES
        )
        specimens = specimen_spellings.unify(specimens, table.path)
        columns = (specimens, spellings.unify(names, table.path), starts, ends, chunk.lines)
        for specimen, name, start, end, line in zip(*map(np.ndarray.tolist, columns), strict=True):
            if end < start:
                finding = f"the stage on {table.layout.page.place(line)} ends before it starts"
                raise AecliError(finding, "Correct its times", path)
            lines[Stage(specimen, name, start, end)] = line
    ordered = sorted(lines, key=lambda stage: (stage.specimen, stage.start_s, stage.end_s))
    for before, after in pairwise(ordered):
        if before.specimen == after.specimen and after.start_s < before.end_s:
            places = " and ".join(table.layout.page.place(lines[each]) for each in (before, after))
            finding = f"the stages of {after.specimen} on {places} overlap"
            raise AecliError(finding, "Let one end where the next starts", path)
    return list(lines)
