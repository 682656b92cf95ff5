"""What the module of a kind of model provides: `fit` and `load`."""

import importlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

from aecli.learning.inputs import apply_scaling
from aecli.learning.tasks.task import Task
from aecli.records.examples import Checkpoints, Examples, Fold
from aecli.records.learning import Fitted, Scaling
from aecli.records.signals import Waveforms
from aecli.records.tables import Array
from aecli.settings.models import MODELS


@dataclass(frozen=True)
class TrainingSet:
    examples: Examples  # their `y`, and their waveforms
    x: Array  # the scaled features, (hits, inputs); no columns for a model that reads waveforms
    task: Task  # how many outputs, what they are fitted to, the hits' weights, and the score
    folds: list[Fold]  # inner folds, for tuning and early stopping
    # If the fit is a baseline's or an inner fold's, the training hits of the model that it serves.
    # It then spends less on tuning and on learning curves.
    parent_hits: int = 0

    def with_inputs(self, scaling: Scaling | None) -> "TrainingSet":
        return replace(self, x=apply_scaling(scaling, self.examples.table)) if scaling else self


@dataclass(frozen=True)
class Trained:
    """A model, and the outputs that it (or its like) gave hits that had not trained it."""

    fitted: Fitted
    held_out_outputs: Array  # (hits, task.outputs)
    held_out_rows: Array  # where those hits stand in the training set


class FeatureScorer(Protocol):
    def __call__(self, x: Array) -> Array:
        """The outputs for scaled features, shaped (hits, outputs)."""


class WaveformScorer(Protocol):
    def __call__(self, waveforms: Iterable[Waveforms], snr_db: float = ..., seed: int = 0) -> Array:
        """The outputs for waveforms, with white noise added at `snr_db` if that is given."""

    def layers(
        self, waveforms: Iterable[Waveforms], snr_db: float = ..., seed: int = 0
    ) -> dict[str, Array]:
        """By name, what some layers make of the waveforms, with a row for each."""


class ModelModule(Protocol):
    def fit(self, data: TrainingSet, settings: Any, checkpoints: Checkpoints | None) -> Trained:
        """Train with the kind's own settings."""

    def load(self, fitted: Fitted, device: str) -> Any:
        """A `FeatureScorer` or a `WaveformScorer`, by what the kind reads."""


def model_module(kind: str) -> ModelModule:
    return cast(ModelModule, importlib.import_module(f"{__package__}.{MODELS[kind].module}"))
