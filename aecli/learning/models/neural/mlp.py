"""The multilayer perceptron on features. Only training needs torch."""

import math
from functools import partial

import numpy as np

from aecli.learning.models.interface import FeatureScorer, Trained, TrainingSet
from aecli.records.examples import Checkpoints
from aecli.records.learning import Fitted
from aecli.records.tables import Array
from aecli.settings.train_mlp import MlpSettings

_CELLS = 2**22  # of one layer's output held at once


def layer_widths(inputs: int, outputs: int, settings: MlpSettings) -> list[int]:
    """The units of each layer, from the input to the output."""
    hidden = settings.hidden_width or round(math.sqrt(inputs + outputs)) + 4
    return [inputs, *[hidden] * settings.hidden_layers, outputs]


def fit(data: TrainingSet, settings: MlpSettings, checkpoints: Checkpoints | None) -> Trained:
    from aecli.learning.models.neural.member import Budget, Job
    from aecli.learning.models.neural.perceptron import Perceptron
    from aecli.learning.models.neural.training import train_ensemble

    x = data.x
    widths = layer_widths(x.shape[1], data.task.outputs, settings)
    job = Job(
        build=lambda: Perceptron(widths),
        inputs=lambda rows, random: x[rows].astype(np.float32),
        data=data,
        config={"widths": widths},
        budget=Budget(epochs=15, fewest_steps=500, most_steps=30_000),
        seed=settings.seed,
        threads=1,  # such small steps hold the interpreter's lock nearly throughout
    )
    return train_ensemble(job, settings, checkpoints)


def load(fitted: Fitted, device: str) -> FeatureScorer:
    """So small a network is applied by NumPy, on the CPU whatever `device` is."""
    return partial(mean_outputs, fitted)


def mean_outputs(fitted: Fitted, x: Array) -> Array:
    """The networks' mean outputs, shaped (hits, outputs)."""
    layers = [
        (fitted.arrays[f"layers.{index}.weight"].mT, fitted.arrays[f"layers.{index}.bias"][:, None])
        for index in range(len(fitted.arrays) // 2)
    ]
    step, parts = max(_CELLS // max(weight[:, 0].size for weight, _ in layers), 1), []
    for start in range(0, max(len(x), 1), step):
        values = x[start : start + step]
        for index, (weight, bias) in enumerate(layers):
            values = (np.maximum(values, 0) if index else values) @ weight + bias
        parts.append(values.mean(axis=0))
    return np.concatenate(parts)
