"""Training and applying a model of any kind. Only the networks import torch."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from aecli.learning.calibration import fit_sharpness, probabilities
from aecli.learning.models.scaling import apply_scaling, fit_scaling
from aecli.learning.models.svm import fit_svm, svm_scores
from aecli.learning.splits import inner_folds, require_trainable, varies_within_specimens
from aecli.learning.usable import usable_features
from aecli.records.examples import Checkpoints, Examples
from aecli.records.learning import Conditions, Model, ModelKind, Selection, Split
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table
from aecli.settings.train_cnn import CnnSettings
from aecli.settings.train_mlp import MlpSettings
from aecli.settings.train_svm import SvmSettings

ModelSettings = SvmSettings | MlpSettings | CnnSettings

SETTINGS: dict[ModelKind, type[ModelSettings]] = {
    "svm": SvmSettings,
    "mlp": MlpSettings,
    "cnn": CnnSettings,
}


@dataclass(frozen=True)
class Recipe:
    """All that decides a model, apart from its training hits."""

    settings: ModelSettings
    target: str
    candidates: Sequence[str]
    conditions: Conditions

    @property
    def kind(self) -> ModelKind:
        return next(kind for kind, cls in SETTINGS.items() if isinstance(self.settings, cls))


def fit_model(
    recipe: Recipe,
    training: Examples,
    split: Split,
    selection: Selection | None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """Scale, tune, fit and calibrate, all on `training` alone."""
    settings, scaling = recipe.settings, None
    require_trainable(training)
    folds = inner_folds(training, split.method, settings.seed)
    if isinstance(settings, CnnSettings):
        from aecli.learning.models.neural.cnn import fit_cnn

        trained = fit_cnn(training, folds, settings, checkpoints)
    else:
        scaling = selection.choice.projection if selection else None
        if scaling is None:
            candidates = selection.choice.selected if selection else recipe.candidates
            features = usable_features(training, candidates)
            scaling = fit_scaling(training.table, features, settings.log_scale)
        x = apply_scaling(scaling, training.table)
        if isinstance(settings, SvmSettings):
            trained = fit_svm(x, training.y, folds, settings)
        else:
            from aecli.learning.models.neural.mlp import fit_mlp

            trained = fit_mlp(x, training.y, folds, settings, checkpoints)
    return Model(
        kind=recipe.kind,
        target=recipe.target,
        classes=training.classes,
        class_counts=tuple(training.class_counts.tolist()),
        fitted=trained.fitted,
        sharpness=fit_sharpness(trained.held_out_scores, trained.held_out_y),
        over_time=varies_within_specimens(training),
        candidates=tuple(recipe.candidates),
        scaling=scaling,
        selection=selection,
        split=split,
        settings=portable(settings),
        conditions=recipe.conditions,
    )


def portable(settings: ModelSettings) -> dict[str, Any]:
    """The settings without the selection's file, whose content the model holds itself."""
    return {name: value for name, value in settings.as_dict().items() if name != "selection"}


def input_columns(model: Model) -> tuple[str, ...]:
    return model.scaling.features if model.scaling else ()


def model_probabilities(
    model: Model,
    table: Table,
    waveforms: Iterable[Waveforms],
    snr_db: float = math.inf,
    seed: int = 0,
) -> Array:
    """A probability per hit and class. A CNN reads `waveforms`, with noise added at `snr_db`."""
    if model.scaling is None:
        from aecli.learning.models.neural.cnn import cnn_scores

        scores = cnn_scores(model.fitted, waveforms, snr_db, seed)
    elif model.kind == "svm":
        scores = svm_scores(model.fitted, apply_scaling(model.scaling, table))
    else:
        from aecli.learning.models.neural.mlp import mlp_scores

        scores = mlp_scores(model.fitted, apply_scaling(model.scaling, table))
    return probabilities(scores, model.sharpness)
