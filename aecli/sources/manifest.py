"""A study's manifest, and stages given by hand."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from aecli import limits
from aecli.errors import AecliError, FileName, UsageError, concerning, listing, raise_all
from aecli.records.meta import Stage
from aecli.records.spellings import MISSING, Spellings
from aecli.settings.acquire import TableSettings
from aecli.settings.cells import Cells, cell_value, settings_of, step_and_key
from aecli.sources.tables import vocabulary
from aecli.sources.tables.cells import Mark, mark_votes, number
from aecli.sources.tables.reader import Chunk, TableReader, open_table

_PATH_COLUMNS = ("file", "load_file", "sensors")
_AREA_TOLERANCE = 0.02  # between a stated area and that of the stated diameter
_EXCLUDE = re.compile(r"(exclude|excluded|exclusion)([\W_]+reason)?\W*$", re.I)
_CLOCK_OFFSET = re.compile(r"(label[_ ])?clock[_ -]offset([\W_]+s)?\W*$", re.I)
_NO_VALUE = {"", "-", "–", "na", "n/a"}
_NO_REASON = MISSING | {"–", "no", "n", "false", "0"}


@dataclass(frozen=True)
class ManifestRow:
    specimen: str
    file: Path | None
    load: Path | None
    labels: dict[str, str]
    sensors: Path | None = None
    area_m2: float | None = None  # of the cross-section: as stated, or π d² / 4
    length_m: float | None = None
    cells: Cells = field(default_factory=dict)  # the specimen's own settings
    excluded: str = ""  # why the specimen is left out of the study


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

    A column that is no path, no `STEP.KEY` and not `exclude` is a label, as the dimensions are.
    Each row has the dimensions, the settings and the exclusion of its whole specimen.
    """
    table = _open(path, vocabulary.MANIFEST, settings)
    table.require(["specimen"])
    sizes = TableReader(table.layout, vocabulary.DIMENSIONS, settings)
    if sizes.columns:
        sizes.prepare(others="text")
    names = table.other_names()
    excluding = [index for index, name in names.items() if _EXCLUDE.match(name)]
    sized = {column.index for column in sizes.columns}
    own = _OwnSettings(table, {i: name for i, name in names.items() if i not in sized})
    names = {i: name for i, name in names.items() if i not in (*excluding, *own.columns)}
    decimal = settings.decimal or _decimal_mark(table, names)
    spellings = {index: Spellings(name, decimal) for index, name in names.items()}
    specimen_spellings = Spellings.of_specimens()
    rows, reasons = [], {}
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
            its = {name: values[row] for name, values in labels.items()}
            area_m2, length_m = dimensions[row]
            rows.append(
                ManifestRow(specimen, files[row], loads[row], its, sensors[row], area_m2, length_m)
            )
            own.read(specimen, chunk, row, decimal)
            cells = (str(chunk.values[index][row]) for index in excluding)
            if said := [cell for cell in cells if cell.casefold() not in _NO_REASON]:
                reasons[specimen] = ", ".join(said)
    raise_all(own.errors)
    included = [row for row in rows if row.specimen not in reasons]
    areas = _by_specimen(included, "area_m2", "diameter or area", table.path)
    lengths = _by_specimen(included, "length_m", "length", table.path)
    return [
        replace(
            row,
            area_m2=areas.get(row.specimen, row.area_m2),
            length_m=lengths.get(row.specimen, row.length_m),
            cells=own.cells.get(row.specimen, {}),
            excluded=reasons.get(row.specimen, ""),
        )
        for row in rows
    ]


class _OwnSettings:
    """Gathers each specimen's cells of the columns `STEP.KEY`, and all that is wrong with them."""

    def __init__(self, table: TableReader, names: Mapping[int, str]) -> None:
        self._path = table.path
        self.columns: dict[int, tuple[str, str]] = {}
        self.cells: dict[str, dict[str, dict[str, Any]]] = {}
        self.errors: list[AecliError] = []
        for index in names:
            try:
                with concerning(table.path):
                    self._add_column(index, table.layout.headers[index].text)
            except UsageError as error:
                self.errors.append(error)

    def _add_column(self, index: int, header: str) -> None:
        if _CLOCK_OFFSET.match(header):
            finding = f"the column '{header}' would only be a label, and move no clock"
            raise UsageError(finding, "Name it label.clock_offset_s")
        if found := step_and_key(header):
            if found in self.columns.values():
                raise UsageError(f"has the column '{header}' twice", "Keep one of them")
            self.columns[index] = found

    def read(self, specimen: str, chunk: Chunk, row: int, decimal: Mark | None) -> None:
        for index, (step, key) in self.columns.items():
            if (cell := str(chunk.values[index][row])).casefold() in _NO_VALUE:
                continue
            try:
                read = partial(_number, decimal=decimal)
                value = cell_value(settings_of(step)[key], cell, self._path.parent, read)
                values = self.cells.setdefault(specimen, {}).setdefault(step, {})
                if values.setdefault(key, value) != value:
                    raise UsageError("differs between its rows", "Give it in one of them")
            except UsageError as error:
                finding = f"{step}.{key} of {specimen} {error.finding}"
                self.errors.append(UsageError(finding, error.remedy, self._path))


def _number(cell: str, decimal: Mark | None) -> float | None:
    """A cell is typed by hand, with either mark. Only 1,250 needs the manifest's own."""
    mark, either = mark_votes([cell])
    if either and ("," in cell) != (decimal == "comma"):
        remedy = f"Write {re.sub('[.,]', '', cell)}, or {cell}0 if it has decimals"
        raise UsageError(f"cannot be '{cell}', which reads two ways", remedy)
    value = number(cell, mark or decimal)
    return None if value is None or math.isnan(value) else value


def _decimal_mark(table: TableReader, labels: Iterable[int]) -> Mark | None:
    """The mark that the labels show. Between commas, a label such as "1,2" may be a list."""
    mark, _ = mark_votes(cell for index in labels for cell in table.sample(index))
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


def _by_specimen(rows: list[ManifestRow], name: str, what: str, path: Path) -> dict[str, float]:
    """One dimension of every specimen, or of none."""
    values: dict[str, float] = {}
    for row in rows:
        if (value := getattr(row, name)) and values.setdefault(row.specimen, value) != value:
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
    table.require(*([quantity.name] for quantity in vocabulary.STAGES))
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
