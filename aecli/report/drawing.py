"""An entry of the registry of figures, and the ways in which one reads its files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from aecli.collection.hits import Collection
from aecli.errors import AecliError
from aecli.report.narrowing import COLOURING, NARROWING
from aecli.report.picture import Picture
from aecli.report.specimens import Specimen, read_one_specimen, read_specimens
from aecli.settings.plot import PlotSettings
from aecli.store.files import StoredFile

Record = TypeVar("Record")


@dataclass(frozen=True)
class Drawing:
    """One kind of figure. `plot` refuses any setting that is not among its `options`."""

    draw: Callable[[Sequence[Path], PlotSettings], Picture]
    options: tuple[str, ...] = ()


def of_file(draw: Callable[[Path, PlotSettings], Picture], *options: str) -> Drawing:
    """A figure of one file."""

    def drawn(paths: Sequence[Path], settings: PlotSettings) -> Picture:
        if len(paths) > 1:
            raise AecliError("this kind of figure shows one file", "Give one file at a time")
        return draw(paths[0], settings)

    return Drawing(drawn, options)


def of_record(
    kind: type[Record], draw: Callable[[Record, PlotSettings], Picture], *options: str
) -> Drawing:
    """A figure of the record that one file holds."""

    def drawn(path: Path, settings: PlotSettings) -> Picture:
        with StoredFile(path) as file:
            return draw(file.record(kind), settings)

    return of_file(drawn, *options)


def of_hits(draw: Callable[[Collection, PlotSettings], Picture], *options: str) -> Drawing:
    """A figure of the hits or events of several files, pooled."""
    return Drawing(lambda paths, settings: draw(Collection(paths), settings), NARROWING + options)


def of_specimens(
    draw: Callable[[list[Specimen], PlotSettings], Picture],
    columns: Sequence[str],
    *options: str,
    needs_clock: bool = True,
) -> Drawing:
    """A figure of each specimen's course, from these `columns` of its hits."""

    def drawn(hits: Collection, settings: PlotSettings) -> Picture:
        return draw(read_specimens(hits, settings, columns, needs_clock), settings)

    return of_hits(drawn, *options)


def of_specimen(
    draw: Callable[[Specimen, PlotSettings], Picture], columns: Sequence[str], *options: str
) -> Drawing:
    """A figure of one specimen's whole test."""

    def drawn(paths: Sequence[Path], settings: PlotSettings) -> Picture:
        return draw(read_one_specimen(Collection(paths), settings, columns), settings)

    return Drawing(drawn, ("specimen", *options))


# Of a figure that can compare specimens.
COMPARING = (*COLOURING, "panels", "against", "event_window_s")
