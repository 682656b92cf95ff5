"""What the module of a kind of model provides, and how any kind is fitted and applied."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import numpy as np

from aecli.learning.inputs import apply_scaling
from aecli.learning.tasks import Task
from aecli.records.examples import Checkpoints, Columns, Examples, Fold, in_batches
from aecli.records.learning import Baseline, Fitted, Scaling
from aecli.records.tables import Array
from aecli.settings.commands import MODELS
from aecli.settings.learning import LearningSettings

FeatureScorer = Callable[[Array], Array]  # from scaled features to outputs, a row for each hit


@dataclass(frozen=True)
class TrainingSet:
    examples: Examples  # supplies the targets and the waveforms
    x: Array  # the scaled features, (hits, inputs); no columns for a model that reads waveforms
    task: Task
    folds: list[Fold]  # inner folds, for tuning and early stopping
    # When a baseline or an inner fold is fitted, this is the number of training hits of the main
    # model. Such a fit spends less time on tuning and learning curves. For the main model it is 0.
    parent_hits: int = 0

    def with_inputs(self, scaling: Scaling | None) -> "TrainingSet":
        return replace(self, x=apply_scaling(scaling, self.examples.table)) if scaling else self


@dataclass(frozen=True)
class Trained:
    """A model, and the outputs that the models of its inner folds gave their held-out hits."""

    fitted: Fitted
    held_out_outputs: Array  # (hits, task.outputs)
    held_out_rows: Array  # where those hits stand in the training set


class ModelModule(Protocol):
    def fit(self, data: TrainingSet, settings: Any, checkpoints: Checkpoints | None) -> Trained:
        """Train with the kind's own settings."""

    def load(self, fitted: Fitted, device: str) -> Any:
        """A `FeatureScorer` or, for a kind that reads waveforms, an object like `cnn.Ensemble`."""


def model_module(kind: str) -> ModelModule:
    return cast(ModelModule, importlib.import_module(f"{__package__}.{MODELS[kind].module}"))


def fit_on(kind: str, settings: LearningSettings, data: TrainingSet, inputs: Scaling) -> Baseline:
    """Fit a model to the given inputs, with no calibration and no checkpoints."""
    trained = model_module(kind).fit(data.with_inputs(inputs), settings, None)
    return Baseline(kind, inputs, trained.fitted)


def outputs_of(model: Baseline, table: Columns) -> Array:
    """The outputs of a model from `fit_on`, shaped (hits, outputs)."""
    scorer, scaling = model_module(model.kind).load(model.fitted, "cpu"), model.scaling
    batches = in_batches(table, scaling.features)
    return np.concatenate([scorer(apply_scaling(scaling, batch)) for batch in batches])
