"""Telling classes apart. Every class counts the same, however many hits it has.

From a classifier's outputs to probabilities.

The models weight classes equally, and so do their probabilities: how many hits a class happened
to give in training says nothing about a new specimen.

Scores of predicted classes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aecli.learning.tasks.task import Row, Task, intervals, sole_strata
from aecli.records.examples import Examples, Groups
from aecli.records.learning import Scores
from aecli.records.tables import Array, Table

_LEAST_LEAD = 0.05  # in mean probability, for a class to stand out from the runner-up
_STANDARD_ERRORS = 2  # of that lead, which it must also exceed


_BOUNDS = {"accuracy": (0, 1), "balanced_accuracy": (0, 1), "matthews": (-1, 1)}


@dataclass(frozen=True)
class Classes(Task):
    names: tuple[str, ...]
    inverse_temperature: float = 1.0

    name = "classes"
    headline = "balanced_accuracy"
    sign = 1
    by_specimen = ("accuracy", "balanced_accuracy")
    guess = "majority"

    @property
    def outputs(self) -> int:
        return len(self.names)

    def encode(self, y: Array) -> Array:
        return y

    def weights(self, training: Examples) -> Array:
        counts = training.class_counts
        return np.asarray(len(training) / np.count_nonzero(counts) / counts[training.y])

    def decide(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmax(axis=1))

    def spell(self, values: Array) -> Array:
        return np.asarray(np.array(self.names)[values])

    def calibrated(self, outputs: Array, held_out: Examples) -> Self:
        return replace(self, inverse_temperature=fit_inverse_temperature(outputs, held_out.y))

    def stored(self) -> Row:
        return {"inverse_temperature": self.inverse_temperature}

    def predictions(self, outputs: Array) -> Table:
        probabilities = softmax(outputs, self.inverse_temperature).T
        each = {f"probability_{n}": p for n, p in zip(self.names, probabilities, strict=True)}
        return {"predicted": self.spell(self.decide(outputs))} | each

    def verdict(self, predictions: Table, over_time: bool) -> Row:
        """The class with the highest mean probability. `share_of_hits` were given it too."""
        probabilities = np.array([predictions[f"probability_{name}"] for name in self.names])
        means = probabilities.mean(axis=1)
        first, second = np.argsort(-means, kind="stable")[:2]
        leads = probabilities[first] - probabilities[second]
        # Over time the scatter of the leads is a real change, and no noise.
        noise = 0 if over_time else _STANDARD_ERRORS * leads.std() / np.sqrt(len(leads))
        return {
            "verdict": self.names[first],
            "doubt": "" if leads.mean() >= max(_LEAST_LEAD, noise) else "no class stands out",
            "leading": self.names[first],
            "probability": means[first],
            "share_of_hits": np.mean(probabilities.argmax(axis=0) == first),
            "runner_up": self.names[second],
            "runner_up_probability": means[second],
        }

    def decisions(self, spelt: Array) -> Array:
        order = np.argsort(self.names)
        return np.asarray(order[np.searchsorted(self.names, spelt, sorter=order)])

    def guess_from(self, training: Examples) -> float:
        return int(training.class_counts.argmax())

    def errors(self, y: Array, decisions: Array) -> Array:
        return np.asarray(decisions != y, float)

    def strata(self, y: Array) -> Array:
        return y

    def headline_scores(self, y: Array, decisions: Array) -> dict[str, float]:
        return headline_scores(y, decisions)

    def score(self, y: Array, decisions: Array, specimens: Groups) -> Scores:
        return score(y, decisions, self.names, specimens)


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


def confusion_matrix(truth: Array, predicted: Array, classes: int) -> Array:
    cells = truth.astype(np.intp) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def headline_scores(truth: Array, predicted: Array) -> dict[str, float]:
    """Accuracy, balanced accuracy and the Matthews coefficient."""
    classes = int(max(truth.max(), predicted.max())) + 1
    totals = _totals(confusion_matrix(truth, predicted, classes))
    return {name: float(value) for name, value in _scores(totals).items()}


def score(truth: Array, predicted: Array, classes: tuple[str, ...], specimens: Groups) -> Scores:
    """Score class indices. Precision or recall is NaN for a class never predicted or never true.

    Where each specimen has one class, specimens are resampled within it, so that no resample
    lacks a class, and every class counts the same in the mean over the specimens.
    """
    count = len(classes)
    confusion = confusion_matrix(truth, predicted, count)
    right, true, called = totals = _totals(confusion)
    each = np.array(
        [_totals(confusion_matrix(truth[r], predicted[r], count)) for r in specimens.members()]
    )
    strata = sole_strata(each[:, 1])
    own = _scores(each)["balanced_accuracy"]
    found = _scores(totals)
    return Scores(
        accuracy=float(found["accuracy"]),
        balanced_accuracy=float(found["balanced_accuracy"]),
        specimen_mean_accuracy=float(np.mean([own[strata == s].mean() for s in np.unique(strata)])),
        matthews=float(found["matthews"]),
        per_class={
            "class": np.array(classes, str),
            "precision": _ratio(right, called),
            "recall": _ratio(right, true),
            "f1": _ratio(2 * right, true + called),
            "support": true.astype(int),
        },
        confusion=confusion,
        intervals=intervals(each, _scores, strata, _BOUNDS),
    )


def _totals(confusion: Array) -> Array:
    """Per class: hits called rightly, hits that are of it, and hits that were called it."""
    return np.stack([np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)], dtype=float)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def _scores(totals: Array) -> dict[str, Array]:
    """The three scores from totals shaped (…, 3, classes).

    Balanced accuracy is the mean recall of the classes that occur. For n hits, c of them right,
    t true and p predicted in each class, Matthews is (c n − Σ t p) / √((n² − Σt²)(n² − Σp²)).
    """
    right, true, called = np.moveaxis(totals, -2, 0)
    hits = true.sum(-1)
    covariance = right.sum(-1) * hits - (true * called).sum(-1)
    spread = np.sqrt((hits**2 - (true**2).sum(-1)) * (hits**2 - (called**2).sum(-1)))
    return {
        "accuracy": right.sum(-1) / hits,
        "balanced_accuracy": np.nanmean(_ratio(right, true), axis=-1),
        "matthews": np.nan_to_num(_ratio(covariance, spread)),
    }
