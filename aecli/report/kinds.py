"""Which figures each kind of file has. The first is its natural one."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from aecli.errors import AecliError, suggestion
from aecli.records.learning import Evaluations, Model, Predictions, Selection
from aecli.report import cracks, distributions, evaluation, timeline
from aecli.report.answer import named_apart
from aecli.report.curves import draw_curves
from aecli.report.envelope import draw_envelope
from aecli.report.hit_set import read_hits
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.predictions import draw_predictions
from aecli.report.scores import draw_scores
from aecli.report.selection import draw_choice, draw_comparison
from aecli.settings.plot import PlotSettings
from aecli.store.files import Kind, StoredFile

Draw = Callable[[Sequence[Path], PlotSettings], Picture]
Record = TypeVar("Record")


def _only(paths: Sequence[Path]) -> Path:
    if len(paths) > 1:
        raise AecliError("this kind of figure shows one file", "Give one file at a time")
    return paths[0]


def _record(paths: Sequence[Path], kind: type[Record]) -> Record:
    with StoredFile(_only(paths)) as file:
        return file.record(kind)


def _hit(paths: Sequence[Path], settings: PlotSettings) -> Picture:
    from aecli.report.waveform import draw_hit  # imports numba

    return draw_hit(_only(paths), settings)


def _distributions(paths: Sequence[Path], settings: PlotSettings) -> Picture:
    hits, classes = read_hits(paths, settings, settings.features).classified()
    picture = distributions.draw_distributions(
        hits.features(), classes, len(settings.features or ())
    )
    return replace(picture, subject=hits.subject)


def _correlations(paths: Sequence[Path], settings: PlotSettings) -> Picture:
    hits = read_hits(paths, settings, settings.features)
    return replace(distributions.draw_correlations(hits.features()), subject=hits.subject)


def _selection(selection: Selection | None) -> Picture:
    if selection is None:
        raise NothingToDraw("was trained without a selection", "Choose another --kind")
    return draw_choice(selection.choice, selection.classes, selection.target)


def _of_one_model(kind: str, paths: Sequence[Path], settings: PlotSettings) -> Picture:
    models = _record(paths, Evaluations).models
    names = [model.name for model in models]
    name = settings.model or names[0]
    if name not in names:
        raise AecliError(f"holds no model '{name}'", suggestion(name, names))
    if len(models) > 1 and not settings.model:
        logging.getLogger(__name__).info("Drawing %s. Choose another with --model.", name)
    model = models[names.index(name)]
    return replace(evaluation.FIGURES[kind](model), subject=f"Model {name}, {model.split} split")


def _scores(paths: Sequence[Path], _: PlotSettings) -> Picture:
    models = _record(paths, Evaluations).models
    splits = " and ".join(dict.fromkeys(model.split for model in models))
    return replace(draw_scores(named_apart(models)), subject=f"{splits} split")


_OF_FEATURES: dict[str, Draw] = {
    "distributions": _distributions,
    "correlations": _correlations,
    "overview": timeline.draw_overview,
    "b-value": timeline.draw_b_value,
    "ra-af": cracks.draw_ra_af,
    "bands": cracks.draw_bands,
}

FIGURES: dict[Kind, dict[str, Draw]] = {
    "recording": {"envelope": lambda paths, settings: draw_envelope(_only(paths), settings)},
    "hits": {"overview": timeline.draw_overview, "hit": _hit} | _OF_FEATURES,
    "features": _OF_FEATURES,
    "selection": {
        "selection": lambda paths, _: _selection(_record(paths, Selection)),
        "comparison": lambda paths, _: draw_comparison(_record(paths, Selection).comparison),
    },
    "model": {
        "curves": lambda paths, _: draw_curves(_record(paths, Model).fitted.curves),
        "selection": lambda paths, _: _selection(_record(paths, Model).selection),
    },
    "evaluation": {"scores": _scores}
    | {kind: partial(_of_one_model, kind) for kind in evaluation.FIGURES},
    "predictions": {
        "predictions": lambda paths, settings: draw_predictions(
            _record(paths, Predictions), settings
        )
    },
}
