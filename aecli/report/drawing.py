"""An entry of the registry of figures, and the ways in which one reads its files."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from aecli.collection.hits import Collection
from aecli.errors import AecliError
from aecli.report.narrowing import COLOURING, NARROWING, PANELS
from aecli.report.picture import FILE, NothingToDraw, Picture
from aecli.report.specimens import Specimen, read_one_specimen, read_specimens
from aecli.settings.plot import PlotSettings
from aecli.store.files import StoredFile

log = logging.getLogger(__name__)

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
    """A figure of the hits or events of several files, pooled unless they are the same hits."""

    def drawn(paths: Sequence[Path], settings: PlotSettings) -> Picture:
        hits = Collection(paths, may_repeat=len({path.resolve() for path in paths}) == len(paths))
        if hits.overlaps():
            return draw(hits, _files_apart(settings, options))
        hits.refuse_repeats()
        return draw(hits, settings)

    return Drawing(drawn, NARROWING + options)


def _files_apart(settings: PlotSettings, options: Sequence[str]) -> PlotSettings:
    """Settings that give each file a colour or a panel, since pooling would count hits twice."""
    if "by" not in options:
        finding = "these files hold the same hits, and this kind of figure would count them twice"
        raise NothingToDraw(finding, "Give one file at a time")
    if FILE in (settings.coloured_by, settings.panels_by):
        return settings
    log.info("Some of the files hold the same hits, so each is drawn by itself.")
    if settings.coloured_by is None or settings.from_config & {"by", "target"}:
        return settings.but(by=FILE, target=None, classes=None)
    if settings.panels:
        return settings.but(
            by=FILE, target=None, classes=None, panels=False, panels_by=settings.coloured_by
        )
    if "panels_by" in options and not settings.panels_by:
        return settings.but(panels_by=FILE)
    raise AecliError("these files hold the same hits", "Give one of them, or --by file")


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

    def drawn(hits: Collection, settings: PlotSettings) -> Picture:
        return draw(read_one_specimen(hits, settings, columns), settings)

    return Drawing(of_hits(drawn).draw, ("specimen", "keep", *options))


# Of a figure that can compare specimens.
COMPARING = (*COLOURING, *PANELS, "against", "event_window_us")
