"""From a classifier's outputs to probabilities.

The models weight classes equally, and so do their probabilities: how many hits a class happened
to give in training says nothing about a new specimen.
"""

import numpy as np

from aecli.records.tables import Array


def softmax(outputs: Array, inverse_temperature: float) -> Array:
    """p = exp(β z) / Σ exp(β z) along each row of outputs z, for the inverse temperature β."""
    below_best = (outputs - outputs.max(axis=1, keepdims=True)).astype(float)
    weights = np.exp(inverse_temperature * below_best)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def fit_inverse_temperature(outputs: Array, truth: Array) -> float:
    """The β that gives held-out `outputs` the least class-weighted cross-entropy.

    As in Platt's method the targets stop short of 0 and 1, so that a few well-separated hits do
    not claim certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    classes = outputs.shape[1]
    peers = np.bincount(truth, minlength=classes)[truth][:, None]
    targets = (np.eye(classes)[truth] * peers + 1) / (peers + classes)

    def loss(log_beta: float) -> float:
        return float(-(targets * log_softmax(np.exp(log_beta) * outputs, axis=1) / peers).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 5), method="bounded").x))
