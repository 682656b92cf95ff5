"""Scores of a classification, and their intervals from resampling specimens."""

import numpy as np

from aecli.records.learning import Scores
from aecli.records.tables import Array

_RESAMPLES = 2000
_FEWEST_DEGREES_OF_FREEDOM = 2


def confusion_matrix(truth: Array, predicted: Array, classes: int) -> Array:
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def headline_scores(truth: Array, predicted: Array) -> dict[str, float]:
    """Accuracy, balanced accuracy and the Matthews coefficient."""
    classes = int(max(truth.max(), predicted.max())) + 1
    totals = _totals(confusion_matrix(truth, predicted, classes))
    return {name: float(value) for name, value in _headline(totals).items()}


def balanced_accuracy(truth: Array, predicted: Array) -> float:
    """The mean recall of the classes that occur in `truth`."""
    return headline_scores(truth, predicted)["balanced_accuracy"]


def score(truth: Array, predicted: Array, classes: tuple[str, ...], specimen: Array) -> Scores:
    """Score class indices. Precision or recall is NaN for a class never predicted or never true."""
    confusion = confusion_matrix(truth, predicted, len(classes))
    right, true, called = totals = _totals(confusion)
    headline = _headline(totals)
    return Scores(
        accuracy=float(headline["accuracy"]),
        balanced_accuracy=float(headline["balanced_accuracy"]),
        matthews=float(headline["matthews"]),
        per_class={
            "class": np.array(classes, str),
            "precision": _ratio(right, called),
            "recall": _ratio(right, true),
            "f1": _ratio(2 * right, true + called),
            "support": true.astype(int),
        },
        confusion=confusion,
        intervals=_intervals(truth, predicted, len(classes), specimen),
    )


def _totals(confusion: Array) -> Array:
    """Per class: hits called rightly, hits that are of it, and hits that were called it."""
    return np.stack([np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)], dtype=float)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def _headline(totals: Array) -> dict[str, Array]:
    """The three scores from totals shaped (3, …, classes)."""
    right, true, called = totals
    hits = true.sum(-1)
    covariance = right.sum(-1) * hits - (true * called).sum(-1)
    spread = np.sqrt((hits**2 - (true**2).sum(-1)) * (hits**2 - (called**2).sum(-1)))
    return {
        "accuracy": right.sum(-1) / hits,
        "balanced_accuracy": np.nanmean(_ratio(right, true), axis=-1),
        "matthews": np.nan_to_num(_ratio(covariance, spread)),
    }


def _intervals(
    truth: Array, predicted: Array, classes: int, specimen: Array
) -> dict[str, tuple[float, float]]:
    """95 % intervals. Specimens are resampled, since their hits are not independent.

    The spread of the resamples is scaled by Student's t: their percentiles would be far too
    narrow for the handful of specimens that a study has. Where each specimen has one class, they
    are resampled within their class, so that no resample lacks one.
    """
    from scipy.special import stdtrit

    names, of_hit = np.unique(specimen, return_inverse=True)
    totals = np.zeros((3, len(names), classes))
    np.add.at(totals[0], (of_hit, truth), truth == predicted)
    np.add.at(totals[1], (of_hit, truth), 1)
    np.add.at(totals[2], (of_hit, predicted), 1)
    one_class_each = (np.count_nonzero(totals[1], axis=1) == 1).all()
    stratum = totals[1].argmax(axis=1) * one_class_each
    groups = [np.flatnonzero(stratum == each) for each in np.unique(stratum)]
    if (freedom := len(names) - len(groups)) < _FEWEST_DEGREES_OF_FREEDOM:
        return {}
    random = np.random.default_rng(0)
    draws = np.hstack([random.choice(group, (_RESAMPLES, len(group))) for group in groups])
    resampled = np.stack([totals[:, draw].sum(axis=1) for draw in draws], axis=1)
    spreads = {name: float(values.std()) for name, values in _headline(resampled).items()}
    if spreads["accuracy"] < 1e-12:  # all specimens score alike, which bounds nothing
        return {}
    reach = float(stdtrit(freedom, 0.975) * np.sqrt(len(names) / freedom))
    intervals = {}
    for name, value in _headline(totals.sum(axis=1)).items():
        half, lowest = reach * spreads[name], -1.0 if name == "matthews" else 0.0
        intervals[name] = (max(float(value) - half, lowest), min(float(value) + half, 1.0))
    return intervals
