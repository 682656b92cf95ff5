"""A study's manifest, and stages given by hand."""

import math
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from aecli import limits
from aecli.errors import AecliError, FileName, UsageError, listing, raise_all
from aecli.records.meta import Stage
from aecli.records.spellings import MISSING, Spellings
from aecli.settings.acquire import TableSettings
from aecli.settings.cells import Cells, cell_value, settings_of, step_and_key
from aecli.sources.tables import vocabulary
from aecli.sources.tables.body import Chunk
from aecli.sources.tables.cells import Mark, mark_votes, number
from aecli.sources.tables.reader import TableReader, open_table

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


def require_utf8(path: Path) -> None:
    """A manifest and a plan are text, so they cannot hold a path in an old encoding such as GBK."""
    try:
        str(path).encode()
    except UnicodeEncodeError as error:
        remedy = "Rename the file or folder, or unpack its archive again with the right encoding"
        raise AecliError("has a path that is not UTF-8 text", remedy, path) from error


def _open(path: FileName, names: vocabulary.Vocabulary, settings: TableSettings) -> TableReader:
    """--header-line and --skip-lines apply only to the load curve that is read with this table."""
    return open_table(Path(path), names, replace(settings, header_line=None, skip_lines=0))


def _rows(table: TableReader) -> Chunk:
    table.prepare(keep_texts=True)
    return table.whole(limits.MANIFEST_ROWS, "rows", "Check that this is the right file")


def _specimens(table: TableReader, rows: Chunk) -> list[str]:
    names = table.filled(rows, table.by_name["specimen"])
    return list(Spellings.of_specimens().unify(names, table.path).tolist())


def read_manifest(path: FileName, settings: TableSettings = TableSettings()) -> list[ManifestRow]:
    """The rows of a manifest, with paths resolved against it.

    Every column is a label, except the paths, `exclude` and those named `STEP.KEY`. Each row has
    the dimensions, the settings and the exclusion of its whole specimen.
    """
    table = _open(path, vocabulary.MANIFEST, settings)
    table.require(["specimen"])
    sizes = TableReader(table.layout, vocabulary.DIMENSIONS, settings)
    if sizes.columns:
        sizes.prepare(keep_texts=True)
    names, rows = table.other_names(), _rows(table)
    excluding = [index for index, name in names.items() if _EXCLUDE.match(name)]
    own, errors = _setting_columns(table, [index for index in names if index in sizes.others])
    names = {i: name for i, name in names.items() if i not in (*excluding, *own)}
    decimal = settings.decimal or _decimal_mark(table, names)
    labels = {
        name: Spellings(name, decimal).unify(rows.values[index], table.path).tolist()
        for index, name in names.items()
        if table.layout.headers[index].text or (rows.values[index] != "").any()
    }
    specimens, (areas, lengths) = _specimens(table, rows), _dimensions(sizes, rows)
    cells: dict[str, dict[str, dict[str, Any]]] = {specimen: {} for specimen in specimens}
    reasons = {}
    for row, specimen in enumerate(specimens):
        for index, (step, key) in own.items():
            try:
                _add_setting(
                    cells[specimen], step, key, rows.values[index][row], table.path, decimal
                )
            except UsageError as error:
                finding = f"{step}.{key} of {specimen} {error.finding}"
                errors.append(UsageError(finding, error.remedy, table.path))
        said = (str(rows.values[index][row]) for index in excluding)
        if reason := ", ".join(cell for cell in said if cell.casefold() not in _NO_REASON):
            reasons[specimen] = reason
    raise_all(errors)
    areas = _shared(specimens, areas, reasons, "diameter or area", table.path)
    lengths = _shared(specimens, lengths, reasons, "length", table.path)
    files, loads, sensors = (_paths(table, rows, name) for name in _PATH_COLUMNS)
    return [
        ManifestRow(
            specimen,
            files[row],
            loads[row],
            {name: values[row] for name, values in labels.items()},
            sensors[row],
            areas[row],
            lengths[row],
            cells[specimen],
            reasons.get(specimen, ""),
        )
        for row, specimen in enumerate(specimens)
    ]


def _setting_columns(
    table: TableReader, indices: Iterable[int]
) -> tuple[dict[int, tuple[str, str]], list[AecliError]]:
    """The step and the key of each column `STEP.KEY`, and all that is wrong with such headers."""
    columns: dict[int, tuple[str, str]] = {}
    errors: list[AecliError] = []
    for index in indices:
        try:
            if _CLOCK_OFFSET.match(header := table.layout.headers[index].text):
                finding = f"the column '{header}' would only be a label, and shift no clock"
                raise UsageError(finding, "Name it label.clock_offset_s")
            if (found := step_and_key(header)) in columns.values():
                raise UsageError(f"has the column '{header}' twice", "Keep one of them")
            if found:
                columns[index] = found
        except UsageError as error:
            errors.append(UsageError(error.finding, error.remedy, table.path))
    return columns, errors


def _add_setting(
    cells: dict[str, dict[str, Any]], step: str, key: str, cell: str, path: Path, mark: Mark | None
) -> None:
    if cell.casefold() not in _NO_VALUE:
        read = partial(_number, decimal=mark)
        value = cell_value(settings_of(step)[key], str(cell), path.parent, read)
        if cells.setdefault(step, {}).setdefault(key, value) != value:
            raise UsageError("differs between its rows", "Give it in one of them")


def _number(cell: str, decimal: Mark | None) -> float | None:
    """A cell may have either decimal mark. An ambiguous one such as 1,250 needs the manifest's."""
    mark, either = mark_votes([cell])
    if either and ("," in cell) != (decimal == "comma"):
        remedy = f"Write {re.sub('[.,]', '', cell)}, or {cell}0 if it has decimals"
        raise UsageError(f"cannot be '{cell}', which can be read in two ways", remedy)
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
        sizes.refuse(texts, found[name] <= 0, column, "above 0")
    circles = math.pi / 4 * found["diameter_m"] ** 2
    if (wrong := np.abs(found["area_m2"] / circles - 1) > _AREA_TOLERANCE).any():
        place = sizes.layout.page.place(texts.lines[wrong.argmax()])
        finding = f"the area on {place} is not that of its diameter"
        raise AecliError(finding, "Correct them, or give only one of the two", sizes.path)
    both = np.where(np.isnan(found["area_m2"]), circles, found["area_m2"]), found["length_m"]
    return [[None if math.isnan(value) else value for value in each.tolist()] for each in both]


def _shared(
    specimens: list[str],
    values: list[float | None],
    excluded: Container[str],
    what: str,
    path: Path,
) -> list[float | None]:
    """Copy a dimension to all rows of its specimen. All included specimens need it, or none."""
    own: dict[str, float] = {}
    for specimen, value in zip(specimens, values, strict=True):
        if value and specimen not in excluded and own.setdefault(specimen, value) != value:
            finding = f"the rows of {specimen} differ in their {what}"
            raise AecliError(finding, "Give them one value, or each specimen its own name", path)
    lacking = dict.fromkeys(each for each in specimens if each not in own and each not in excluded)
    if own and lacking:
        finding = f"has no {what} for {listing(lacking)}, but has one for the other specimens"
        raise AecliError(finding, "Fill it in for all of them, or for none", path)
    return list(map(own.get, specimens, values))


def _paths(table: TableReader, rows: Chunk, name: str) -> list[Path | None]:
    column = table.by_name.get(name)
    cells = rows.values[column.index].tolist() if column else [""] * len(rows)
    return [table.path.parent / cell.replace("\\", "/") if cell else None for cell in cells]


def read_stages(path: FileName, settings: TableSettings = TableSettings()) -> list[Stage]:
    """The intervals of a table with the columns specimen, stage, start_s and end_s."""
    table = _open(path, vocabulary.STAGES, settings)
    table.require(*([quantity.name] for quantity in vocabulary.STAGES))
    specimens = _specimens(table, rows := _rows(table))
    names, starts, ends = (
        table.filled(rows, table.by_name[n]) for n in ("stage", "start_s", "end_s")
    )
    for line in rows.lines[ends < starts][:1]:
        finding = f"the stage on {table.layout.page.place(line)} ends before it starts"
        raise AecliError(finding, "Correct its times", path)
    names = Spellings("stage").unify(names, table.path)
    stages = map(Stage, specimens, names.tolist(), starts.tolist(), ends.tolist())
    lines = dict(zip(stages, rows.lines.tolist(), strict=True))
    ordered = sorted(lines, key=lambda stage: (stage.specimen, stage.start_s, stage.end_s))
    for before, after in pairwise(ordered):
        if before.specimen == after.specimen and after.start_s < before.end_s:
            places = " and ".join(table.layout.page.place(lines[each]) for each in (before, after))
            finding = f"the stages of {after.specimen} on {places} overlap"
            raise AecliError(finding, "Let one end where the next starts", path)
    return list(lines)
