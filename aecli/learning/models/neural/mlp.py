"""The multilayer perceptron on features. Only training needs torch."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from aecli.learning.models.interface import FeatureScorer, Trained, TrainingSet
from aecli.records.examples import Checkpoints
from aecli.records.learning import Fitted
from aecli.records.tables import Array
from aecli.settings.models import MlpSettings

_CELLS = 2**22  # the most values of one layer's output that are held at once
_RANGE = "input_range"  # each input's lowest and highest value in training


def layer_widths(inputs: int, outputs: int, settings: MlpSettings) -> list[int]:
    """The units of each layer, from the input to the output."""
    hidden = settings.hidden_width or round(math.sqrt(inputs + outputs)) + 4
    return [inputs, *[hidden] * settings.hidden_layers, outputs]


def fit(data: TrainingSet, settings: MlpSettings, checkpoints: Checkpoints | None) -> Trained:
    from aecli.learning.models.neural.network import Perceptron
    from aecli.learning.models.neural.training import TrainingJob, train_ensemble

    if data.parent_hits:
        settings = replace(settings, fold_networks=1, whole_networks=settings.whole_networks or 1)
    x = data.x
    widths = layer_widths(x.shape[1], data.task.outputs, settings)
    job = TrainingJob(
        build=lambda: Perceptron(widths),
        inputs=lambda rows, random: x[rows].astype(np.float32),
        data=data,
        config={"widths": widths},
        default_epochs=15,
        step_range=(500, 5000),  # more steps gain little
        threads=1,  # more would not help, since such small steps rarely release Python's GIL
    )
    trained = train_ensemble(job, settings, checkpoints)
    # A fold's network may never have seen an unusual specimen. It is then so confidently wrong on
    # such data that it outweighs the other networks. So only the networks that were trained on all
    # hits are kept, if there are any.
    kept = slice(-settings.whole_networks or None, None)
    arrays = {name: weights[kept] for name, weights in trained.fitted.arrays.items()}
    arrays[_RANGE] = np.stack([x.min(axis=0), x.max(axis=0)])
    return replace(trained, fitted=replace(trained.fitted, arrays=arrays))


def load(fitted: Fitted, device: str) -> FeatureScorer:
    """The network is so small that NumPy applies it on the CPU, whatever `device` is."""
    return partial(mean_outputs, fitted)


def mean_outputs(fitted: Fitted, x: Array) -> Array:
    """The networks' mean outputs, shaped (hits, outputs).

    Inputs are clipped to their training range, since a ReLU network extrapolates without bound.
    """
    lowest, highest = fitted.arrays[_RANGE]
    layers = [
        (fitted.arrays[f"layers.{index}.weight"].mT, fitted.arrays[f"layers.{index}.bias"][:, None])
        for index in range(len(fitted.arrays.keys() - {_RANGE}) // 2)
    ]
    step, parts = max(_CELLS // max(weight[:, 0].size for weight, _ in layers), 1), []
    for start in range(0, max(len(x), 1), step):
        values = np.clip(x[start : start + step], lowest, highest)
        for index, (weight, bias) in enumerate(layers):
            values = (np.maximum(values, 0) if index else values) @ weight + bias
        parts.append(values.mean(axis=0))
    return np.concatenate(parts)
