"""A study's manifest, and stages given by hand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.errors import AecliError, FileName
from aecli.records.signals import Stage
from aecli.records.spellings import Spellings, tidy
from aecli.settings.tables import TableSettings
from aecli.sources.tables import vocabulary
from aecli.sources.tables.reader import Chunk, TableReader, open_table


@dataclass(frozen=True)
class ManifestRow:
    specimen: str
    file: Path | None
    load: Path | None
    labels: dict[str, str]


def _open(path: FileName, names: vocabulary.Vocabulary, settings: TableSettings) -> TableReader:
    """--header-line is left to the load curve or the hit table that is read beside this table."""
    return open_table(Path(path), names, replace(settings, header_line=None))


def _chunks(table: TableReader) -> Iterator[Chunk]:
    count, remedy = 0, "Check that this is the right file"
    for chunk in table.chunks(others="text"):
        limits.check(count := count + len(chunk), limits.MANIFEST_ROWS, "rows", remedy, table.path)
        yield chunk


def read_manifest(path: FileName, settings: TableSettings = TableSettings()) -> list[ManifestRow]:
    """The rows of a manifest, with paths resolved against it. All other columns are labels."""
    table = _open(path, vocabulary.MANIFEST, settings)
    table.require("specimen")
    names = table.other_names()
    spellings = {index: Spellings(name) for index, name in names.items()}
    rows = []
    for chunk in _chunks(table):
        labels = {
            name: spellings[index].unify(chunk.values[index], table.path).tolist()
            for index, name in names.items()
            if table.layout.headers[index].text or (chunk.values[index] != "").any()
        }
        specimens = table.filled(chunk, table.by_name["specimen"]).tolist()
        files, loads = (list(_paths(table, chunk, name)) for name in ("file", "load_file"))
        for row, specimen in enumerate(specimens):
            own = {name: values[row] for name, values in labels.items()}
            rows.append(ManifestRow(tidy(specimen), files[row], loads[row], own))
    return rows


def _paths(table: TableReader, chunk: Chunk, name: str) -> Iterator[Path | None]:
    column = table.by_name.get(name)
    for cell in chunk.values[column.index].tolist() if column else [""] * len(chunk):
        yield table.path.parent / cell.replace("\\", "/") if cell else None


def read_stages(path: FileName, settings: TableSettings = TableSettings()) -> list[Stage]:
    """The intervals of a table with the columns specimen, stage, start_s and end_s."""
    table = _open(path, vocabulary.STAGES, settings)
    for quantity in vocabulary.STAGES:
        table.require(quantity.name)
    spellings = Spellings("stage")
    lines: dict[Stage, int] = {}
    for chunk in _chunks(table):
        specimens, names, starts, ends = (
            table.filled(chunk, table.by_name[quantity.column]) for quantity in vocabulary.STAGES
        )
        columns = (specimens, spellings.unify(names, table.path), starts, ends, chunk.lines)
        for specimen, name, start, end, line in zip(*map(np.ndarray.tolist, columns), strict=True):
            if end < start:
                finding = f"the stage on {table.layout.page.place(line)} ends before it starts"
                raise AecliError(finding, "Correct its times", path)
            lines[Stage(tidy(specimen), name, start, end)] = line
    ordered = sorted(lines, key=lambda stage: (stage.specimen, stage.start_s, stage.end_s))
    for before, after in pairwise(ordered):
        if before.specimen == after.specimen and after.start_s < before.end_s:
            places = " and ".join(table.layout.page.place(lines[each]) for each in (before, after))
            finding = f"the stages of {after.specimen} on {places} overlap"
            raise AecliError(finding, "Let one end where the next starts", path)
    return list(lines)
