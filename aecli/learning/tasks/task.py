"""What classification and regression share: losses, comparisons and their intervals.

A model gives each hit a row of *outputs*. `y` is the true value and a *decision* the predicted
one: a class's index, or a number in the target's unit. Intervals come from resampling specimens,
since the hits of one specimen are not independent.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from aecli.records.examples import Examples, Groups
from aecli.records.learning import Lead
from aecli.records.tables import Array

Row = dict[str, Any]

# The two-sided confidence levels at which a model must beat guessing. At the first, one in twenty
# models of pure noise passes. The second is for a target that changes during a test. It is lower,
# since a model cannot predict such a target merely by recognising specimens.
CONFIDENCE, _CONFIDENCE_OVER_TIME = 0.9, 0.5

_RESAMPLES = 2000
_FEWEST_DEGREES_OF_FREEDOM = 2
# If all specimens show the same lead, it has no interval. It still counts as significant from this
# many degrees of freedom on.
_FEWEST_UNANIMOUS = 4
_NO_SPREAD = 1e-12
_BLOCKS = 8  # with too few specimens, a standard error comes from this many blocks of hits


class BaseTask(ABC):
    headline: str  # the score by which models are tuned and compared

    @abstractmethod
    def main_scores(self, y: Array, decisions: Array) -> Row:
        """The main scores, by name, with no intervals."""

    @abstractmethod
    def errors(self, y: Array, decisions: Array) -> Array:
        """Each hit's error: 1 for a wrong class, or the distance from the true number."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """Each hit's class, or 0 for a number. Every stratum counts the same in a score."""

    def headline_score(self, y: Array, decisions: Array) -> float:
        return float(self.main_scores(y, decisions)[self.headline])

    def losses(self, y: Array, decisions: Array) -> Array:
        """Each hit's part of 1 − the balanced accuracy, or of the mean absolute error."""
        counts = np.bincount(strata := self.strata(y))
        return np.asarray(self.errors(y, decisions) / counts[strata] / np.count_nonzero(counts))

    def lead(self, hits: Examples, decisions: Array, others: Array, level: float = 0.95) -> Lead:
        """By how much the headline score of `decisions` is better than that of `others`.

        The comparison is paired. Two scores of the same specimens rise and fall together, so
        their difference is known far better than their own intervals suggest.
        """
        gains = self.errors(hits.y, others) - self.errors(hits.y, decisions)
        totals = sums_and_counts(gains, self.strata(hits.y), hits.specimens)

        def mean_gain(totals: Array) -> dict[str, Array]:
            return {"lead": np.nanmean(ratio(*np.moveaxis(totals, -2, 0)), axis=-1)}

        value, bounds = float(mean_gain(totals.sum(axis=0))["lead"]), {"lead": (-np.inf, np.inf)}
        found = intervals(totals, mean_gain, sole_strata(totals[:, 1]), bounds, level)
        unanimous = len(hits.specimens) - totals.shape[-1] >= _FEWEST_UNANIMOUS
        return Lead(value, *found.get("lead", (value, value) if unanimous else (np.nan, np.nan)))

    def beats_guessing(self, held_out: Examples, decisions: Array, guess: float) -> bool:
        """Whether verdicts are worth giving. A lead with no interval need only be positive."""
        level = _CONFIDENCE_OVER_TIME if held_out.over_time else CONFIDENCE
        lead = self.lead(held_out, decisions, np.full(len(held_out), guess), level)
        return lead.value > 0 and not lead.low <= 0

    def first_as_good(self, held_out: Examples, options: Sequence[Array], errors: float) -> int:
        """The first option within `errors` standard errors of the best, and within twice its loss.

        Each of `options` has a decision for every hit, and they come in order of preference. With a
        dozen specimens, the best of many options is usually just the luckiest. It then does worse
        on new specimens than a plain default.

        An option's loss minus the best option's is summed within each of n specimens, or within n
        blocks of hits if there are fewer than four specimens. The standard error is √n × the
        standard deviation of those sums.
        """
        unit = held_out.specimens.of_hit
        if (specimens := len(held_out.specimens)) < _BLOCKS / 2:
            unit = np.arange(len(held_out)) * _BLOCKS // len(held_out) * specimens + unit
            unit = np.unique(unit, return_inverse=True)[1]
        losses = np.array([np.bincount(unit, self.losses(held_out.y, each)) for each in options])
        best = losses[losses.sum(axis=1).argmin()]
        excess = losses - best
        error = np.sqrt(excess.shape[1]) * excess.std(axis=1, ddof=min(excess.shape[1] - 1, 1))
        return int(np.argmax(excess.sum(axis=1) <= np.minimum(errors * error, best.sum()) + 1e-12))


def student_t(freedom: int, level: float) -> float:
    """The t that bounds a two-sided interval at the confidence `level`."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))


def intervals(
    totals: Array,
    scores_of: Callable[[Array], dict[str, Array]],
    strata: Array,
    bounds: Mapping[str, tuple[float, float]],
    level: float = 0.95,
) -> dict[str, tuple[float, float]]:
    """Each score ± Student's t × its bootstrap standard error, within its `bounds`.

    `totals` has the specimens along its first axis, and `scores_of` takes their sum, or a stack of
    such sums. Specimens are redrawn within their stratum. Percentiles of the resamples would be
    far too narrow for the handful of specimens that a study has, so Student's t is used.
    There are no intervals if the specimens are too few, or if they all have the same score.
    """
    groups = [np.flatnonzero(strata == each) for each in np.unique(strata)]
    if (freedom := len(totals) - len(groups)) < _FEWEST_DEGREES_OF_FREEDOM:
        return {}
    random = np.random.default_rng(0)
    draws = np.hstack([random.choice(group, (_RESAMPLES, len(group))) for group in groups])
    resampled = scores_of(np.stack([totals[draw].sum(axis=0) for draw in draws]))
    factor = student_t(freedom, level) * np.sqrt(len(totals) / freedom)
    found = {}
    for name, value in scores_of(totals.sum(axis=0)).items():
        known = resampled[name][np.isfinite(resampled[name])]
        half = factor * known.std() if len(known) else np.nan
        low, high = np.clip([value - half, value + half], *bounds[name]).tolist()
        found[name] = (low, high)
    return found if any(high - low > _NO_SPREAD for low, high in found.values()) else {}


def sums_and_counts(values: Array, strata: Array, specimens: Groups) -> Array:
    """The sum and the count of `values` by specimen and stratum, shaped (specimens, 2, strata).

    Strata with no hits are left out.
    """
    shape = len(specimens), strata.max() + 1
    cells = np.ravel_multi_index((specimens.of_hit, strata), shape)
    both = [np.bincount(cells, each, np.prod(shape)).reshape(shape) for each in (values, None)]
    return np.stack(both, axis=1)[..., both[1].any(axis=0)]


def sole_strata(hits: Array) -> Array:
    """Each specimen's only stratum, or all zeros if any has several. `hits` counts by both."""
    return np.asarray(hits.argmax(axis=1) * (np.count_nonzero(hits, axis=1) == 1).all())


def ratio(top: Array, bottom: Array) -> Array:
    """NaN where `bottom` is not positive."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))
