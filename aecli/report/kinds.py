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
    evaluation,
    features,
    loading,
    locations,
    overview,
    selection,
    summary,
    tensors,
    training,
    waveforms,
)
from aecli.report.answer import named_apart
from aecli.report.b_value import draw_b_value
from aecli.report.catalogue import draw_catalogue, draw_timing
from aecli.report.envelope import draw_envelope
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.predictions import draw_predictions
from aecli.report.scatter import draw_scatter
from aecli.report.specimens import Specimen, read_one_specimen, read_specimens
from aecli.report.subset import COLOURING, FILE, NARROWING, PANELS, Subset
from aecli.settings.plot import PlotSettings
from aecli.store.files import StoredFile

log = logging.getLogger(__name__)

Record = TypeVar("Record")


@dataclass(frozen=True)
class Drawing:
    """One kind of figure. `plot` refuses any setting that is not among its `options`."""

    draw: Callable[[Sequence[Path], PlotSettings], Picture]
    options: tuple[str, ...] = ()


def _only(paths: Sequence[Path]) -> Path:
    if len(paths) > 1:
        raise AecliError("this kind of figure shows one file", "Give one file at a time")
    return paths[0]


def of_record(kind: type[Record], draw: Callable[..., Picture], *options: str) -> Drawing:
    """A figure of the record that one file holds. `draw` gets the settings if it has `options`."""

    def drawn(paths: Sequence[Path], settings: PlotSettings) -> Picture:
        with StoredFile(_only(paths)) as file:
            return draw(file.record(kind), settings) if options else draw(file.record(kind))

    return Drawing(drawn, options)


def of_file(draw: Callable[[Subset], Picture], *options: str) -> Drawing:
    """A figure of the hits or events of one file."""
    return Drawing(
        lambda paths, settings: draw(Subset(Collection(_only(paths)), settings)), options
    )


def of_hits(draw: Callable[[Subset], Picture], *options: str) -> Drawing:
    """A figure of the hits or events of several files, pooled unless they are the same hits."""

    def drawn(paths: Sequence[Path], settings: PlotSettings) -> Picture:
        hits = Collection(paths, may_repeat=len({path.resolve() for path in paths}) == len(paths))
        if hits.overlaps():
            return draw(Subset(hits, _files_apart(settings, options)))
        hits.refuse_repeats()
        return draw(Subset(hits, settings))

    return Drawing(drawn, NARROWING + options)


def _files_apart(settings: PlotSettings, options: Sequence[str]) -> PlotSettings:
    """Settings that give each file a colour or a panel, since pooling would count hits twice."""
    if "by" not in options:
        finding = "these files hold the same hits, and this kind of figure would count them twice"
        raise NothingToDraw(finding, "Give one file at a time")
    if FILE in (settings.by, settings.panels_by):
        return settings
    by = None if "by" in settings.from_config else settings.by
    # A figure can divide its hits by colour, by panel, or in both ways. The files need one.
    if bool(by) + bool(settings.panels_by) >= ("classes" in options) + ("panels_by" in options):
        raise AecliError("these files hold the same hits", "Give one of them, or only --by file")
    log.info("Some of the files hold the same hits, so each is drawn by itself.")
    if by and not settings.panels:
        return settings.but(panels_by=FILE)
    divided = {"panels": False, "panels_by": by} if by else {}
    return settings.but(by=FILE, classes=None, **divided)


def of_specimen(draw: Callable[[Specimen, PlotSettings], Picture], *options: str) -> Drawing:
    """A figure of one specimen's whole test."""

    def drawn(subset: Subset) -> Picture:
        return draw(read_one_specimen(subset, *overview.COLUMNS, "amplitude_db"), subset.settings)

    return Drawing(of_hits(drawn).draw, ("specimen", "keep", *options))


def _overview(subset: Subset) -> Picture:
    return overview.draw_overview(read_specimens(subset, *overview.COLUMNS), subset.settings)


def _b_value(subset: Subset) -> Picture:
    specimens = read_specimens(subset, *catalogue.COLUMNS, needs_clock=False)
    return draw_b_value(specimens, subset.settings)


def _of_models(kind: str, paths: Sequence[Path], settings: PlotSettings) -> Picture:
    """One model's figure or, if the kind can overlay them, all models together."""
    models = _evaluated(paths)
    if kind == "scores" or (
        models[1:] and not settings.model and kind in evaluation.OF_SEVERAL_MODELS
    ):
        splits = " and ".join(dict.fromkeys(model.split for model in models))
        try:
            picture = evaluation.OF_SEVERAL_MODELS[kind](named_apart(models))
            return replace(picture, subject=f"{splits} split")
        except NothingToDraw:
            if len(paths) > 1:  # with one file, draw its first model instead
                raise
    names = [model.name for model in models]
    name = settings.model or names[0]
    if name not in names:
        raise AecliError(f"holds no model '{name}'", suggestion(name, names))
    if len(names) > 1 and not settings.model:
        log.info("Drawing %s. Choose another with --model.", name)
    model = models[names.index(name)]
    draw = evaluation.draw_hit_classes if kind == "hits" else evaluation.OF_ONE_MODEL[kind]
    return replace(draw(model), subject=f"Model {name}, {model.split} split")


def _evaluated(paths: Sequence[Path]) -> list[Evaluation]:
    """The models of all files. Those of one name in different files get the file in their name."""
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


_DIVIDING, _WINDOW = (*COLOURING, *PANELS), "event_window_us"
_SCATTERING = (*_DIVIDING, "log", "log_x", "log_y")
_OF_B = (_WINDOW, "window_hits", "completeness_db")
_OF_A_SPLIT = ("hits", *NARROWING, *COLOURING)
_CLUSTERS = {"clusters": of_hits(features.draw_clusters)}
_OVERVIEW = of_hits(_overview, *_DIVIDING, _WINDOW, "against", "activity", "twin", "log", "bin_s")
_WAVEFORMS = {
    "hit": of_file(waveforms.draw_hit, *NARROWING, "hit"),
    "waveforms": of_hits(waveforms.draw_waveforms, *COLOURING, "count"),
    "noise": of_file(waveforms.draw_noise, *NARROWING, "hit", "noise_sweep_db"),
}
_FEATURES = {
    "distributions": of_hits(features.draw_distributions, *COLOURING, "features"),
    "series": of_hits(features.draw_series, *COLOURING, "features", "log"),
    "correlations": of_hits(features.draw_correlations, "features"),
    "overview": _OVERVIEW,
    "b-value": of_hits(_b_value, *_DIVIDING, *_OF_B, "against"),
    "ra-af": of_hits(features.draw_ra_af, *_SCATTERING, "slope"),
    "bands": of_hits(features.draw_bands, *COLOURING, "band_edges_hz"),
    "stages": of_specimen(loading.draw_labelled),
    "cycles": of_specimen(loading.draw_cycles, "channel", "activity", _WINDOW),
    "strains": of_specimen(loading.draw_strains, "activity", _WINDOW),
    "scatter": of_hits(draw_scatter, *_SCATTERING, "x", "y"),
    "catalogue": of_hits(draw_catalogue, *_OF_B, "dimension_range_mm", "failure_s"),
    "timing": of_hits(draw_timing, _WINDOW, "failure_s"),
}
_PLACES = {
    "locations": of_hits(locations.draw_locations, *_DIVIDING, "azimuth_deg"),
    "density": of_hits(locations.draw_density, "by", *PANELS, "azimuth_deg"),
    "mechanisms": of_hits(tensors.draw_mechanisms, "against"),
}
_EVENTS = {
    "event": of_file(waveforms.draw_event, "specimen", "keep", "event", "hits"),
    "hudson": of_hits(tensors.draw_hudson, *_DIVIDING),
    "stereonet": of_hits(tensors.draw_stereonet, *_DIVIDING),
    "shares": of_hits(tensors.draw_shares, "against"),
    "beachball": of_file(tensors.draw_beach_ball, "specimen", "keep", "event"),
    "sensitivities": of_file(tensors.draw_sensitivities, "specimen"),
}
_ENVELOPE = Drawing(
    lambda paths, settings: draw_envelope(_only(paths), settings),
    ("channel", "start_s", "end_s", "hits", "keep", "threshold_db", "threshold_v"),
)

FIGURES: dict[str, dict[str, Drawing]] = {
    "recording": {"envelope": _ENVELOPE},
    "hits": _CLUSTERS | {"overview": _OVERVIEW} | _WAVEFORMS | _FEATURES | _PLACES,
    "features": _CLUSTERS | _FEATURES | _PLACES,
    "events": _PLACES | _EVENTS | _FEATURES,
    "summary": {
        "groups": of_record(Summary, summary.draw_groups, "features", "classes", "error_bars"),
        "specimens": of_record(Summary, summary.draw_specimens, "features", "classes"),
        "stages": of_record(Summary, summary.draw_stages, "features", "classes"),
        "channels": of_record(Summary, summary.draw_channels),
        "loads": of_record(Summary, summary.draw_loads),
    },
    "selection": {
        "selection": of_record(Selection, selection.draw_choice),
        "comparison": of_record(Selection, selection.draw_comparison),
        "gaps": of_record(Selection, selection.draw_gaps),
        "silhouettes": of_record(Selection, selection.draw_silhouettes),
        "clusters": of_record(Selection, selection.draw_feature_clusters),
        "correlations": of_record(Selection, selection.draw_pearson),
        "components": of_record(Selection, selection.draw_components),
        "split": of_record(Selection, training.draw_split, *_OF_A_SPLIT),
    },
    "model": {
        "curves": of_record(Model, lambda model: training.draw_curves(model.fitted.curves)),
        "selection": of_record(Model, lambda model: selection.draw_choice(model.selection)),
        "layers": of_record(Model, training.draw_layers),
        "split": of_record(Model, training.draw_split, *_OF_A_SPLIT),
    },
    "evaluation": {
        kind: Drawing(partial(_of_models, kind), () if kind == "scores" else ("model",))
        for kind in ("scores", *evaluation.OF_ONE_MODEL, "hits")
    },
    "predictions": {"predictions": of_record(Predictions, draw_predictions, *NARROWING)},
}
