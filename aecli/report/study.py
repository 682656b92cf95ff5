"""The study report: a summary's tables and comparisons, and each specimen's figures."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np

from aecli import __version__, progress
from aecli.analysis import catalogue
from aecli.collection.hits import Collection
from aecli.errors import AecliError, listing
from aecli.records.location import TENSOR
from aecli.records.spellings import file_stem
from aecli.records.summary import Summary
from aecli.records.tables import as_text, numbers
from aecli.report import locations, overview, study_tables, tensors
from aecli.report.b_value import draw_b_value
from aecli.report.catalogue import draw_catalogue, draw_timing
from aecli.report.loading import draw_cycles, draw_labelled, draw_strains
from aecli.report.page import Image, embedded, render_page
from aecli.report.picture import Picture
from aecli.report.specimens import Specimen, measured_in_all, read_specimens
from aecli.report.style import label_title, rendered_with_title, styled
from aecli.report.subset import Subset
from aecli.report.summary import draw_channels, draw_groups, draw_loads, draw_specimens, draw_stages
from aecli.settings.plot import PlotSettings
from aecli.settings.results import SummarizeSettings
from aecli.store.history import History

log = logging.getLogger(__name__)

_MOST_SPECIMENS = 200  # with figures of their own; each adds a page and about 0.3 MB
_OF_TENSORS = {
    "hudson": tensors.draw_hudson,
    "stereonet": tensors.draw_stereonet,
    "shares": tensors.draw_shares,
    "beachball": tensors.draw_beach_ball,
    "sensitivities": tensors.draw_sensitivities,
}

Drawings = dict[str, Callable[[], Picture]]


@dataclass
class _Section:
    """The figures of the study or of one specimen, by kind, and why others are missing."""

    source: str = ""  # a digest of all that they were drawn from
    images: dict[str, Image] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)


def study_files(
    summary: Summary, inputs: Sequence[Collection], history: History, settings: SummarizeSettings
) -> Iterator[tuple[Path, bytes]]:
    """The paths and contents of each figure in `settings.figures`, and then of the page.

    Drawing takes most of the time. So where both are asked for, each specimen's part of the page is
    kept in a hidden folder beside it, and is not drawn again while its files stay the same.
    """
    simulated = any(each.simulated for each in inputs)
    drawings = _drawings(summary, {each.kind: each for each in inputs}, settings)
    stems, sources = _file_stems(list(drawings)), _sources(inputs, settings)
    sections = {}
    for owner in progress.track(drawings, "Drawing the study", len(drawings)):
        stem, section = stems[owner], _Section(sources.get(owner or "", ""))
        if earlier := _kept_section(stem, section.source, settings):
            sections[owner] = earlier
            continue
        sections[owner] = section
        for kind, draw in drawings[owner].items():
            try:
                with styled():
                    picture = draw()
            except AecliError as refusal:
                section.missing[kind] = refusal.finding
                continue
            section.subjects[kind] = picture.subject
            if settings.report:
                section.images[kind] = embedded(picture)
                with styled():  # otherwise the user's matplotlibrc could choose another engine
                    picture.figure.set_layout_engine(None)  # the figure's file reuses this layout
            if settings.figures:
                path = settings.figures / f"{stem}-{kind}.{settings.figure_format}"
                title = picture.title(simulated)
                yield path, rendered_with_title(picture.figure, title, settings.figure_format)
        if section.source and (kept := _kept_file(stem, settings)):
            yield kept, msgspec.json.encode(section)
    if settings.report:
        by = label_title(summary.by)
        page = render_page(
            "study.html",
            title=f"Acoustic emission by {by}" if by else "Acoustic emission of a study",
            history=history,
            simulated=simulated,
            left_out=study_tables.left_out(summary),
            flagged=study_tables.entries(summary, minor=False),
            minor=study_tables.entries(summary, minor=True),
            summary=summary,
            views=_view_links(inputs, settings),
            by=by,
            tables=study_tables,
            anchors={owner: f"specimen-{n}" if n else "study" for n, owner in enumerate(drawings)},
            study=sections.pop(None),
            specimens=sections,
        )
        yield settings.report, page.encode()


def _files_by_specimen(hits: Collection) -> dict[str, list[Path]]:
    files, rows = hits.file_of_row(), hits.coded("specimen").rows_by_name()
    return {name: [hits.paths[index] for index in np.unique(files[rows[name]])] for name in rows}


def _view_links(
    inputs: Sequence[Collection], settings: SummarizeSettings
) -> dict[str | None, dict[str, str]]:
    """The addresses of the pages of `make view`, by specimen (None for the study) and by kind."""
    if not (settings.views and settings.report):
        return {}
    folder = Path(os.path.relpath(settings.views, settings.report.parent)).as_posix()
    links: dict[str | None, dict[str, str]] = {None: {"hits": quote(f"{folder}/study.html")}}
    for hits in inputs:
        kind = "events" if hits.kind == "events" else "hits"
        for name, (path, *_) in _files_by_specimen(hits).items():
            links.setdefault(name, {})[kind] = quote(f"{folder}/{kind}/{path.stem}.html")
    return links


def _sources(inputs: Sequence[Collection], settings: SummarizeSettings) -> dict[str, str]:
    """For each specimen, a digest of all that its own figures depend on."""
    stages = [dict.fromkeys(stage.name for stage in each.stages) for each in inputs]  # for colours
    drawn = settings.figures, settings.figure_format
    measured = settings.completeness_db, settings.event_window_s, settings.dimension_range_mm
    shared = __version__, stages, [each.simulated for each in inputs], drawn, measured
    files: dict[str, list[object]] = defaultdict(list)
    for hits in inputs:
        for name, paths in _files_by_specimen(hits).items():
            files[name] += [(p.resolve(), p.stat().st_size, p.stat().st_mtime_ns) for p in paths]
    return {
        name: sha256(repr([name, shared, own]).encode()).hexdigest() for name, own in files.items()
    }


def _kept_file(stem: str, settings: SummarizeSettings) -> Path | None:
    if not (settings.report and settings.figures):
        return None
    return settings.report.with_name(f".{settings.report.stem}-parts") / f"{stem}.json"


def _kept_section(stem: str, source: str, settings: SummarizeSettings) -> _Section | None:
    if not (settings.figures and (kept := _kept_file(stem, settings))):
        return None
    try:
        section = msgspec.json.decode(kept.read_bytes(), type=_Section)
    except (OSError, msgspec.DecodeError):
        return None
    names = (f"{stem}-{kind}.{settings.figure_format}" for kind in section.subjects)
    whole = all((settings.figures / name).is_file() for name in names)
    return section if whole and section.source == source else None


def _drawings(
    summary: Summary, collections: dict[str, Collection], given: SummarizeSettings
) -> dict[str | None, Drawings]:
    """What to draw for each specimen and, under None, for the whole study."""
    settings = PlotSettings(completeness_db=given.completeness_db)
    specimens = _specimens(collections, given.event_window_s)
    names = summary.specimens["specimen"].tolist()
    drawings: dict[str | None, Drawings] = {None: _of_study(summary, specimens, settings)}
    if len(names) > _MOST_SPECIMENS:
        log.info("Only the first %d specimens get figures of their own.", _MOST_SPECIMENS)
    placed = {  # events come last, so that they replace the hits of their specimens
        name: collections[kind]
        for kind in sorted(collections, key=lambda kind: kind == "events")
        if catalogue.has_places(collections[kind].columns)
        for name in collections[kind].specimens
    }
    cycles = numbers(summary.specimens, "load_cycles")
    strikes_deg = numbers(summary.specimens, "fault_strike_deg")
    for row, name in enumerate(names[:_MOST_SPECIMENS]):
        drawings[name] = {}
        if name in specimens:
            drawings[name] |= _of_specimen(specimens[name], settings, cycles[row] > 1)
        if name in placed:
            own = replace(settings, specimen=name, dimension_range_mm=given.dimension_range_mm)
            drawings[name] |= _of_events(Subset(placed[name], own), strikes_deg[row])
    return drawings


def _specimens(collections: dict[str, Collection], window_s: float | None) -> dict[str, Specimen]:
    """Each specimen from its hits, or from its events if the hits have no amplitudes."""
    specimens: dict[str, Specimen] = {}
    for kind in sorted(collections, key=lambda kind: kind != "events"):
        try:
            found = read_specimens(Subset(collections[kind]), *overview.COLUMNS, *catalogue.COLUMNS)
        except AecliError as refusal:
            files = listing(map(str, collections[kind].paths), most=3)
            log.info("No figures against time: %s %s.", files, refusal.finding)
            continue
        for each in found:
            if each.name not in specimens or measured_in_all([each], ["amplitude_db"]):
                specimens[each.name] = replace(each, event_window_s=window_s)
    return specimens


def _of_study(summary: Summary, specimens: dict[str, Specimen], settings: PlotSettings) -> Drawings:
    drawings: Drawings = {}
    if len(summary.specimens["specimen"]) > 1:
        if summary.groups:
            drawings["groups"] = partial(draw_groups, summary, settings)
        drawings["specimens"] = partial(draw_specimens, summary, settings)
    if summary.channels:
        drawings["channels"] = partial(draw_channels, summary)
    if len(set(summary.shapes.get("specimen", ()))) > 1:
        drawings["loads"] = partial(draw_loads, summary)
    if summary.stages:
        drawings["stages"] = partial(draw_stages, summary, settings)
    compared = list(specimens.values())
    if summary.by in summary.specimens:
        labels = as_text(summary.specimens[summary.by])
        groups = dict(zip(summary.specimens["specimen"], labels, strict=True))
        compared = [replace(s, group=groups[s.name]) for s in compared if groups.get(s.name)]
        several = len({each.group for each in compared}) > 1
        settings = replace(settings, by=summary.by, panels=several)
    if len(compared) > 1:
        drawings["overview"] = partial(overview.draw_overview, compared, settings)
        drawings["b-value"] = partial(draw_b_value, compared, settings)
    return drawings


def _of_specimen(specimen: Specimen, settings: PlotSettings, cyclic: bool) -> Drawings:
    drawings: Drawings = {}
    if specimen.curve:
        drawings["stages"] = partial(draw_labelled, specimen, settings)
    if specimen.curve.keys() & {"volumetric_strain", "differential_stress_pa"}:
        drawings["strains"] = partial(draw_strains, specimen, settings)
    drawings["overview"] = partial(overview.draw_overview, [specimen], settings)
    drawings["b-value"] = partial(draw_b_value, [specimen], settings)
    if cyclic:
        drawings["cycles"] = partial(draw_cycles, specimen, settings)
    return drawings


def _of_events(events: Subset, strike_deg: float) -> Drawings:
    """Where there is a fault, the axes are turned so that the first view looks along its strike."""
    hits, azimuth_deg = events.hits, round(-strike_deg) % 180 if strike_deg >= 0 else None
    turned = Subset(hits, replace(events.settings, azimuth_deg=azimuth_deg))
    drawings: Drawings = {
        "locations": partial(locations.draw_locations, turned),
        "density": partial(locations.draw_density, turned),
    }
    if any(stage.specimen == events.settings.specimen for stage in hits.stages):
        by_stage = Subset(hits, replace(turned.settings, panels=True))
        drawings["locations-by-stage"] = partial(locations.draw_locations, by_stage)
    others = {"mechanisms": tensors.draw_mechanisms}
    others |= _OF_TENSORS if hits.kind == "events" and events.numbers(TENSOR[0]) else {}
    others |= {"catalogue": draw_catalogue, "timing": draw_timing}
    return drawings | {kind: partial(draw, events) for kind, draw in others.items()}


def _file_stems(owners: Sequence[str | None]) -> dict[str | None, str]:
    """A safe start for each one's file names. No two are equal, even if letter case is ignored."""
    stems: dict[str | None, str] = {}
    for owner in owners:
        stem = base = "study" if owner is None else file_stem(owner)
        taken, copy = {each.casefold() for each in stems.values()}, 1
        while stem.casefold() in taken:
            stem = f"{base}_{(copy := copy + 1)}"
        stems[owner] = stem
    return stems
