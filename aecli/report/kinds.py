"""The registry of figures: for each kind of file, its figures by `--kind`, the natural one first.

A new figure is a function that returns a `Picture`, and a line here.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from aecli.analysis import catalogue
from aecli.errors import AecliError, suggestion
from aecli.records.learning import Evaluation, Evaluations, Model, Predictions, Selection
from aecli.records.summary import Summary
from aecli.report import (
    b_value,
    checks,
    cracks,
    evaluation,
    labelled,
    locations,
    overlays,
    overview,
    scores,
    summary,
    tensors,
)
from aecli.report.answer import named_apart
from aecli.report.beach_ball import draw_beach_ball
from aecli.report.catalogue import draw_catalogue
from aecli.report.clusters import draw_clusters
from aecli.report.curves import draw_curves
from aecli.report.cycles import draw_cycles
from aecli.report.drawing import (
    COMPARING,
    Drawing,
    of_file,
    of_hits,
    of_record,
    of_specimen,
    of_specimens,
)
from aecli.report.envelope import draw_envelope
from aecli.report.event_waveforms import draw_event
from aecli.report.mechanisms import draw_mechanisms
from aecli.report.narrowing import COLOURING, NARROWING, PANELS
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.pooled import draw_correlations, draw_distributions, draw_series
from aecli.report.predictions import draw_predictions
from aecli.report.scatter import SCATTERING, draw_scatter
from aecli.report.selection import draw_choice, draw_comparison
from aecli.report.selection_details import DETAILS, draw_detail
from aecli.report.strains import draw_strains
from aecli.report.timing import draw_timing
from aecli.report.training import draw_layers, draw_split
from aecli.report.waveform_sheet import draw_waveforms
from aecli.settings.plot import PlotSettings
from aecli.store.files import StoredFile


def _hit(path: Path, settings: PlotSettings) -> Picture:
    from aecli.report.waveform import draw_hit  # slow to import

    return draw_hit(path, settings)


def _noise(path: Path, settings: PlotSettings) -> Picture:
    from aecli.report.waveform import draw_noise

    return draw_noise(path, settings)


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
    if len(models) > 1 and not settings.model and kind in overlays.FIGURES:
        try:
            return replace(overlays.FIGURES[kind](named_apart(models)), subject=_splits(models))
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
    draw = scores.draw_hit_classes if kind == "hits" else evaluation.FIGURES[kind]
    return replace(draw(model), subject=f"Model {name}, {model.split} split")


def _scores(paths: Sequence[Path], _: PlotSettings) -> Picture:
    models = _evaluated(paths)
    return replace(scores.draw_scores(named_apart(models)), subject=_splits(models))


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
        "ra-af": of_hits(cracks.draw_ra_af, *SCATTERING, "slope"),
        "bands": of_hits(cracks.draw_bands, *COLOURING, "band_edges_hz"),
        "stages": of_specimen(labelled.draw_labelled, labelled.COLUMNS),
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
        "hit": of_file(_hit, *NARROWING, "hit"),
        "waveforms": of_hits(draw_waveforms, *COLOURING, "count"),
        "noise": of_file(_noise, *NARROWING, "hit", "snr_db"),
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
            "channels": of_record(Summary, checks.draw_channels),
            "loads": of_record(Summary, checks.draw_loads),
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
            kind: Drawing(partial(_of_models, kind), ("model",))
            for kind in (*evaluation.FIGURES, "hits")
        },
        "predictions": {"predictions": of_record(Predictions, draw_predictions, *NARROWING)},
    }


FIGURES = _registry()
