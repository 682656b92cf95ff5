"""Text and Excel files as a source: tells hit tables from waveforms, and reads a folder of them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

from aecli import progress
from aecli.errors import AecliError, concerning
from aecli.records.signals import HitSource, Source
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import PRETRIGGER
from aecli.sources.captures import Capture, captures_as_hits
from aecli.sources.joining import joined
from aecli.sources.registry import format_of, require_distinct
from aecli.sources.tables import measures
from aecli.sources.tables.aewin import FILE_NAME, AewinFile, aewin_layout, paired
from aecli.sources.tables.cells import natural_order
from aecli.sources.tables.headers import by_quantity, recognise
from aecli.sources.tables.hits import HitTable
from aecli.sources.tables.labview import labview_layout, read_labview
from aecli.sources.tables.layout import Layout, choose_layout, open_pages
from aecli.sources.tables.lines import opening
from aecli.sources.tables.reader import check_file_settings
from aecli.sources.tables.samples import SampleTable, rigol_axis
from aecli.sources.tables.vocabulary import FEATURES, HITS, HITS_ONLY, WAVEFORMS

log = logging.getLogger(__name__)

Opened = TypeVar("Opened", HitTable, Capture)

_KINDS = {
    "table": "a table of hits",
    "hit": "AEwin's waveform of a hit",
    "stream": "AEwin's streamed waveform",
    "shot": "a table of samples",
}


def read_text_source(paths: Sequence[Path], settings: AcquireSettings) -> Source:
    """Hit tables, files with a waveform each, or a recording, from text files and folders of them.

    One hit table among files that are named as AEwin names its waveforms is paired with them.
    Files are read in natural order, so that hit 10 comes after hit 2.
    """
    files = _files(paths)
    with concerning(*paths):
        check_file_settings(settings, files)
    waveforms = [file for file in files if FILE_NAME.fullmatch(file.stem)]
    if len(waveforms) == len(files) - 1 > 0:
        [other] = set(files) - set(waveforms)
        table = _open(other, settings, quiet=True)
        # The flags for columns and lines describe the table, and not the waveforms beside it.
        plain = replace(settings, column={}, unit={}, header_line=None, skip_lines=0)
        if isinstance(table, HitTable) and _open(waveforms[0], plain, quiet=True).kind == "hit":
            return paired(table, _hits_of(waveforms, table.path.stem, plain))

    first = _open(files[0], settings, quiet=False)
    if isinstance(first, HitTable):
        one_test = len(files) == 1 or bool(settings.join or settings.specimen)
        sources = (_hits_alone(table, one_test) for table in _alike(first, files[1:], settings))
        return next(sources) if len(files) == 1 else joined(sources, settings)

    captures = _alike(first, files[1:], settings)
    joins = settings.join and not (first.records and settings.join == "events")
    alone = len(files) == 1 and not first.records
    if first.kind == "stream" or (first.kind == "shot" and (joins or alone)):
        settings.check({PRETRIGGER: False})
        recordings = (each.source for each in captures)
        return first.source if len(files) == 1 else joined(recordings, settings)
    if len(files) > 1:
        log.info(f"Each of the {len(files):,} files gives a hit on each of its channels.")
    specimen = files[0].resolve().parent.name if len(files) > 1 else files[0].stem
    return captures_as_hits(captures, first.source.meta, specimen, settings.pretrigger_us)


def _hits_alone(table: HitTable, load_inputs: bool) -> HitSource:
    table.refuse_sample_settings()
    return table.source(load_inputs)


def _hits_of(files: Sequence[Path], specimen: str, settings: AcquireSettings) -> HitSource:
    first = _open(files[0], settings, quiet=False)
    assert isinstance(first, Capture)
    captures, meta = _alike(first, files[1:], settings), first.source.meta
    return captures_as_hits(captures, meta, specimen, settings.pretrigger_us, numbered=True)


def _alike(first: Opened, files: Sequence[Path], settings: AcquireSettings) -> Iterator[Opened]:
    """`first`, and then the other files, which must be of its kind."""
    yield (last := first)
    for file in progress.track(files, "Reading files", len(files)):
        read_alike = last.read_alike if isinstance(last, Capture) else None
        opened = (read_alike and read_alike(file)) or _open(file, settings, quiet=True)
        if opened.kind != first.kind:
            finding = f"is {_KINDS[opened.kind]}, but {first.path.name} is {_KINDS[first.kind]}"
            raise AecliError(finding, "Name only the files of one kind", file)
        yield (last := cast(Opened, opened))


def _files(paths: Sequence[Path]) -> list[Path]:
    files = [file for path in paths for file in (_inside(path) if path.is_dir() else [path])]
    require_distinct(files)
    return sorted(files, key=lambda file: [natural_order(part.casefold()) for part in file.parts])


def _inside(folder: Path) -> list[Path]:
    with opening(folder):
        entries = [each for each in folder.iterdir() if not each.name.startswith((".", "~$"))]
    files = [each for each in entries if format_of(each) == "text" and each.is_file()]
    if not files:
        finding = "is a folder with no text or Excel files"
        raise AecliError(finding, "Name the files to read", folder)
    if len(files) == 1 and (waveforms := files[0].with_suffix("")).is_dir():
        return files + _inside(waveforms)  # a listing, beside a folder of its name
    if left := len(entries) - len(files):
        log.info(f"{folder}: left out {left:,} of its entries, which are not text or Excel")
    return files


def _open(path: Path, settings: AcquireSettings, quiet: bool) -> HitTable | Capture:
    with concerning(path):
        pages = open_pages(path, settings)
        if len(pages) == 1:
            if layout := aewin_layout(pages[0], settings):
                return AewinFile(layout, settings, quiet).capture()
            if settings.header_line is None and (layout := labview_layout(pages[0])):
                return read_labview(layout, settings, quiet)
        layout = choose_layout(pages, HITS + WAVEFORMS, settings)
        explained = settings.column or settings.unit or settings.sample_rate_hz
        if layout.headerless and len(layout.headers) > 2 and not explained:
            remedy = (
                "Name its columns by number, as in --column amplitude=NUMBER, or its header with "
                "--header-line; if they are channels of samples, give --sample-rate-hz"
            )
            raise AecliError("has no header with known names", remedy)
        if _holds_samples(layout, settings):
            return Capture(path, SampleTable(layout, settings, rigol_axis(layout), quiet).source())
        return HitTable(layout, settings)


def _holds_samples(layout: Layout, settings: AcquireSettings) -> bool:
    """Whether the rows are samples. They are if the only feature is an amplitude in volts."""
    named = {*by_quantity(settings.column, "--column"), *by_quantity(settings.unit, "--unit")}
    if "signal" in named or any(feature.name in named for feature in FEATURES):
        return "signal" in named
    found = [recognise(header, WAVEFORMS) for header in layout.headers]
    units = [each[2] for each in found if each and each[0].name == "signal"]
    return layout.headerless or (
        bool(units)
        and not any(measures.size(unit, "dB") for unit in units)
        and not any(recognise(header, HITS_ONLY) for header in layout.headers)
    )
