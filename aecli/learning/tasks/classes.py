"""Classification: probabilities, verdicts and scores.

Every class counts the same, in training, in the probabilities and in the scores. How many hits a
class happened to give in training says nothing about a new specimen.
"""

from dataclasses import dataclass

import numpy as np

from aecli.learning.tasks.task import BaseTask, Row, intervals, ratio, sole_strata
from aecli.records.examples import Examples, Groups
from aecli.records.learning import Scores
from aecli.records.tables import Array, Table

_LEAST_LEAD = 0.05  # a verdict's class must lead the runner-up by this much in mean probability
_STANDARD_ERRORS = 2  # and by this many standard errors
_BOUNDS = {"accuracy": (0, 1), "balanced_accuracy": (0, 1), "matthews": (-1, 1)}


@dataclass(frozen=True)
class Classification(BaseTask):
    names: tuple[str, ...]
    inverse_temperature: float = 1.0

    name = "classes"
    headline = "balanced_accuracy"
    sign = 1  # a higher headline score is better
    by_specimen = ("accuracy", "balanced_accuracy")  # the scores that suit a single specimen
    guess = "majority"  # the name of the baseline that always gives the same answer

    @property
    def outputs(self) -> int:
        """How many outputs a model gives each hit."""
        return len(self.names)

    def encode(self, y: Array) -> Array:
        """What a model is fitted to."""
        return y

    def weights(self, training: Examples) -> Array:
        """How much each training hit counts. The mean is 1."""
        counts = training.class_counts
        return np.asarray(len(training) / np.count_nonzero(counts) / counts[training.y])

    def decide(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmax(axis=1))

    def to_column(self, values: Array) -> Array:
        """True values or decisions as a table shows them."""
        return np.asarray(np.array(self.names)[values])

    def from_column(self, column: Array) -> Array:
        order = np.argsort(self.names)
        return np.asarray(order[np.searchsorted(self.names, column, sorter=order)])

    def calibration(self, outputs: Array, held_out: Examples) -> Row:
        """The calibration field of a `Model`, fitted to the outputs for held-out hits."""
        return {"inverse_temperature": fit_inverse_temperature(outputs, held_out.y)}

    def predictions(self, outputs: Array) -> Table:
        probabilities = softmax(outputs, self.inverse_temperature).T
        each = {f"probability_{n}": p for n, p in zip(self.names, probabilities, strict=True)}
        return {"predicted": self.to_column(self.decide(outputs))} | each

    def verdict(self, predictions: Table, over_time: bool) -> Row:
        """The class with the highest mean probability among some hits of one specimen."""
        probabilities = np.array([predictions[f"probability_{name}"] for name in self.names])
        means = probabilities.mean(axis=1)
        first, second = np.argsort(-means, kind="stable")[:2]
        leads = probabilities[first] - probabilities[second]
        # If the class changes during a test, the scatter of the leads is real and not noise.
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

    def guess_from(self, training: Examples) -> float:
        """The best decision that is the same for every hit."""
        return int(training.class_counts.argmax())

    def errors(self, y: Array, decisions: Array) -> Array:
        return np.asarray(decisions != y, float)

    def strata(self, y: Array) -> Array:
        return y

    def main_scores(self, y: Array, decisions: Array) -> Row:
        totals = _totals(confusion_matrix(y, decisions, self.outputs))
        return {name: float(value) for name, value in _scores(totals).items()}

    def score(self, y: Array, decisions: Array, specimens: Groups) -> Scores:
        """All scores. Precision or recall is NaN for a class that is never predicted or true.

        If each specimen has one class, specimens are resampled within their class, so that no
        resample lacks a class. Every class then also counts the same in the mean over specimens.
        """
        each = [confusion_matrix(y[r], decisions[r], self.outputs) for r in specimens.members()]
        totals = np.array(list(map(_totals, each)))
        right, true, predicted = totals.sum(axis=0)
        strata, own = sole_strata(totals[:, 1]), _scores(totals)["balanced_accuracy"]
        by_stratum = [own[strata == stratum].mean() for stratum in np.unique(strata)]
        return Scores(
            specimen_mean_accuracy=float(np.mean(by_stratum)),
            per_class={
                "class": np.array(self.names, str),
                "precision": ratio(right, predicted),
                "recall": ratio(right, true),
                "f1": ratio(2 * right, true + predicted),
                "support": true.astype(int),
            },
            confusion=np.sum(each, axis=0),
            intervals=intervals(totals, _scores, strata, _BOUNDS),
            **self.main_scores(y, decisions),
        )


def softmax(outputs: Array, inverse_temperature: float) -> Array:
    """p = exp(β z) / Σ exp(β z) along each row of outputs z, for the inverse temperature β."""
    below_best = (outputs - outputs.max(axis=1, keepdims=True)).astype(float)
    weights = np.exp(inverse_temperature * below_best)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def fit_inverse_temperature(outputs: Array, truth: Array) -> float:
    """Temperature scaling: the β that gives held-out outputs the least weighted cross-entropy.

    As in Platt's method the targets stop short of 0 and 1, so that a few well-separated hits do
    not claim certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    classes = outputs.shape[1]
    size = np.bincount(truth, minlength=classes)[truth][:, None]
    targets = (np.eye(classes)[truth] * size + 1) / (size + classes)

    def loss(log_beta: float) -> float:
        return float(-(targets * log_softmax(np.exp(log_beta) * outputs, axis=1) / size).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 5), method="bounded").x))


def confusion_matrix(truth: Array, predicted: Array, classes: int) -> Array:
    cells = truth.astype(np.intp) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def _totals(confusion: Array) -> Array:
    """For each class, the counts of its correct predictions, its true hits and its predictions."""
    return np.stack([np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)], dtype=float)


def _scores(totals: Array) -> dict[str, Array]:
    """The three scores from totals shaped (…, 3, classes).

    Balanced accuracy is the mean recall of the classes that occur. Let c of n hits be correct,
    and let each class have t true hits and p predictions. Matthews' correlation coefficient is then
    (c n − Σ t p) / √((n² − Σt²)(n² − Σp²)).
    """
    right, true, predicted = np.moveaxis(totals, -2, 0)
    hits = true.sum(-1)
    covariance = right.sum(-1) * hits - (true * predicted).sum(-1)
    spread = np.sqrt((hits**2 - (true**2).sum(-1)) * (hits**2 - (predicted**2).sum(-1)))
    return {
        "accuracy": right.sum(-1) / hits,
        "balanced_accuracy": np.nanmean(ratio(right, true), axis=-1),
        "matthews": np.nan_to_num(ratio(covariance, spread)),
    }
