"""The registry of figures: for each kind of file, its figures by `--kind`, the default first.

A new figure is a function that returns a `Picture`, and a line here.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from aecli.analysis import catalogue
from aecli.collection.hits import Collection
from aecli.errors import AecliError, suggestion
from aecli.records.learning import Evaluation, Evaluations, Model, Predictions, Selection
from aecli.records.summary import Summary
from aecli.report import (
    b_value,
    locations,
    overview,
    summary,
    tensors,
)
from aecli.report.answer import named_apart
from aecli.report.catalogue import draw_catalogue, draw_timing
from aecli.report.envelope import draw_envelope
from aecli.report.evaluation import OF_ONE_MODEL, OF_SEVERAL_MODELS, draw_hit_classes, draw_scores
from aecli.report.features import (
    draw_bands,
    draw_clusters,
    draw_correlations,
    draw_distributions,
    draw_ra_af,
    draw_series,
)
from aecli.report.loading import LABELLED_COLUMNS, draw_cycles, draw_labelled, draw_strains
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.predictions import draw_predictions
from aecli.report.scatter import SCATTERING, draw_scatter
from aecli.report.selection import DETAILS, draw_choice, draw_comparison, draw_detail
from aecli.report.specimens import Specimen, read_one_specimen, read_specimens
from aecli.report.subset import COLOURING, FILE, NARROWING, PANELS
from aecli.report.summary import draw_channels, draw_loads
from aecli.report.tensors import draw_beach_ball, draw_mechanisms
from aecli.report.training import draw_curves, draw_layers, draw_split
from aecli.report.waveforms import draw_event, draw_hit, draw_noise, draw_waveforms
from aecli.settings.plot import PlotSettings
from aecli.store.files import StoredFile

log = logging.getLogger(__name__)

Record = TypeVar("Record")
# Of a figure that can compare specimens.
COMPARING = (*COLOURING, *PANELS, "against", "event_window_us")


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


def _selection(selection: Selection | None) -> Picture:
    if selection is None:
        raise NothingToDraw("was trained without a selection", "Choose another --kind")
    return draw_choice(selection.choice, selection.classes, selection.target)


def _evaluated(paths: Sequence[Path]) -> list[Evaluation]:
    """The models of all files. Namesakes in different files are told apart by their file."""
    found: list[tuple[Path, Evaluation]] = []
    for path in paths:
        with StoredFile(path) as file:
            found += [(path, model) for model in file.record(Evaluations).models]
    return [
        replace(model, name=f"{model.name} in {path}")
        if any(other.name == model.name and place != path for place, other in found)
        else model
        for path, model in found
    ]


def _of_models(kind: str, paths: Sequence[Path], settings: PlotSettings) -> Picture:
    """One model's figure or, if the kind can overlay them, all models together."""
    models = _evaluated(paths)
    if len(models) > 1 and not settings.model and kind in OF_SEVERAL_MODELS:
        try:
            return replace(OF_SEVERAL_MODELS[kind](named_apart(models)), subject=_splits(models))
        except NothingToDraw:
            if len(paths) > 1:  # from one file, no model can be left out
                raise
    names = [model.name for model in models]
    name = settings.model or names[0]
    if name not in names:
        raise AecliError(f"holds no model '{name}'", suggestion(name, names))
    if len(names) > 1 and not settings.model:
        logging.getLogger(__name__).info("Drawing %s. Choose another with --model.", name)
    model = models[names.index(name)]
    draw = draw_hit_classes if kind == "hits" else OF_ONE_MODEL[kind]
    return replace(draw(model), subject=f"Model {name}, {model.split} split")


def _scores(paths: Sequence[Path], _: PlotSettings) -> Picture:
    models = _evaluated(paths)
    return replace(draw_scores(named_apart(models)), subject=_splits(models))


def _splits(models: Sequence[Evaluation]) -> str:
    return " and ".join(dict.fromkeys(model.split for model in models)) + " split"


def _registry() -> dict[str, dict[str, Drawing]]:
    course = of_specimens(
        overview.draw_overview, overview.COLUMNS, *COMPARING, "activity", "twin", "log", "bin_s"
    )
    of_b = (*COMPARING, "window_hits", "completeness_db")
    b_values = of_specimens(b_value.draw_b_value, catalogue.COLUMNS, *of_b, needs_clock=False)
    of_windows = ("event_window_us", "window_hits", "completeness_db")
    places = {
        "locations": of_hits(locations.draw_locations, *COLOURING, *PANELS, "azimuth_deg"),
        "density": of_hits(locations.draw_density, "by", "target", *PANELS, "azimuth_deg"),
        "mechanisms": of_hits(draw_mechanisms, "against"),
    }
    of_tensors = {
        "hudson": of_hits(tensors.draw_hudson, *COLOURING, *PANELS),
        "stereonet": of_hits(tensors.draw_stereonet, *COLOURING, *PANELS),
        "shares": of_hits(tensors.draw_shares, "against"),
        "beachball": of_file(draw_beach_ball, "specimen", "keep", "event"),
        "sensitivities": of_file(tensors.draw_sensitivities, "specimen"),
    }
    features = {
        "distributions": of_hits(draw_distributions, *COLOURING, "features"),
        "series": of_hits(draw_series, *COLOURING, "features", "log"),
        "correlations": of_hits(draw_correlations, "features"),
        "overview": course,
        "b-value": b_values,
        "ra-af": of_hits(draw_ra_af, *SCATTERING, "slope"),
        "bands": of_hits(draw_bands, *COLOURING, "band_edges_hz"),
        "stages": of_specimen(draw_labelled, LABELLED_COLUMNS),
        "cycles": of_specimen(
            draw_cycles, overview.COLUMNS, "channel", "activity", "event_window_us"
        ),
        "strains": of_specimen(draw_strains, overview.COLUMNS, "activity", "event_window_us"),
        "scatter": of_hits(draw_scatter, *SCATTERING, "x", "y"),
        "catalogue": of_hits(draw_catalogue, *of_windows, "dimension_range_mm", "failure_s"),
        "timing": of_hits(draw_timing, "event_window_us", "failure_s"),
    }
    clusters = {"clusters": of_hits(draw_clusters)}
    waveforms = {
        "hit": of_file(draw_hit, *NARROWING, "hit"),
        "waveforms": of_hits(draw_waveforms, *COLOURING, "count"),
        "noise": of_file(draw_noise, *NARROWING, "hit", "snr_db"),
    }
    of_a_split = ("hits", *NARROWING, *COLOURING)
    of_a_recording = ("channel", "start_s", "end_s", "hits", "keep", "threshold_db", "threshold_v")

    return {
        "recording": {"envelope": of_file(draw_envelope, *of_a_recording)},
        "hits": clusters | {"overview": course} | waveforms | features | places,
        "features": clusters | features | places,
        "events": places
        | {"event": of_file(draw_event, "specimen", "keep", "event", "hits")}
        | of_tensors
        | features,
        "summary": {
            "groups": of_record(Summary, summary.draw_groups, "features", "classes", "error_bars"),
            "specimens": of_record(Summary, summary.draw_specimens, "features", "classes"),
            "stages": of_record(Summary, summary.draw_stages, "features", "classes"),
            "channels": of_record(Summary, draw_channels),
            "loads": of_record(Summary, draw_loads),
        },
        "selection": {
            "selection": of_record(Selection, lambda selection, _: _selection(selection)),
            "comparison": of_record(Selection, lambda each, _: draw_comparison(each.comparison)),
            **{kind: of_record(Selection, partial(draw_detail, kind)) for kind in DETAILS},
            "split": of_record(Selection, draw_split, *of_a_split),
        },
        "model": {
            "curves": of_record(Model, lambda model, _: draw_curves(model.fitted.curves)),
            "selection": of_record(Model, lambda model, _: _selection(model.selection)),
            "layers": of_record(Model, lambda model, _: draw_layers(model)),
            "split": of_record(Model, draw_split, *of_a_split),
        },
        "evaluation": {"scores": Drawing(_scores)}
        | {
            kind: Drawing(partial(_of_models, kind), ("model",)) for kind in (*OF_ONE_MODEL, "hits")
        },
        "predictions": {"predictions": of_record(Predictions, draw_predictions, *NARROWING)},
    }


FIGURES = _registry()
