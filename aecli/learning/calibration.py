"""From a classifier's scores to probabilities.

The models weight classes equally, and so do their probabilities: how many hits a class happened
to give in training says nothing about a new specimen.
"""

import numpy as np

from aecli.records.tables import Array


def probabilities(scores: Array, sharpness: float) -> Array:
    weights = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)).astype(float))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def fit_sharpness(scores: Array, truth: Array) -> float:
    """The factor on held-out `scores` with the least class-weighted cross-entropy.

    As in Platt's method the targets stop short of 0 and 1, so that a few well-separated hits do
    not claim certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    classes = scores.shape[1]
    peers = np.bincount(truth, minlength=classes)[truth][:, None]
    targets = (np.eye(classes)[truth] * peers + 1) / (peers + classes)

    def loss(log_sharpness: float) -> float:
        return float(-(targets * log_softmax(np.exp(log_sharpness) * scores, axis=1) / peers).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 5), method="bounded").x))
