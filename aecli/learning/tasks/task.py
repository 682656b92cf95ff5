"""What training, prediction and evaluation ask of a task.

A model gives each hit a row of *outputs*. `y` is the true value and a *decision* the predicted
one: a class's index, or a number in the target's unit.

95 % intervals of scores. Specimens are resampled, since their hits are not independent.

Choosing among options by their scores in folds, without chasing noise.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from aecli.records.examples import Examples, Groups
from aecli.records.learning import Lead, Scores
from aecli.records.tables import Array, Table
from aecli.settings.learning import TaskName

Row = dict[str, Any]

SURE = 0.9  # a two-sided level: one model of pure noise in twenty passes for better than guessing
# A target that changes in a test cannot be learnt from the quirks of specimens, so less is asked.
_FAIRLY_SURE = 0.5


_RESAMPLES = 2000
_FEWEST_DEGREES_OF_FREEDOM = 2
_FEWEST_UNANIMOUS = 4  # degrees of freedom at which a lead that all specimens share is no luck
_NO_SPREAD = 1e-12

_FEWEST_UNITS = 8


class Task(ABC):
    name: ClassVar[TaskName]
    headline: ClassVar[str]  # the score by which models are tuned and compared
    sign: ClassVar[int]  # 1 if a higher headline score is better, −1 if a lower one is
    by_specimen: ClassVar[tuple[str, ...]]  # the scores that mean something for one specimen
    guess: ClassVar[str]  # the name of the baseline that always gives the same answer

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many outputs a model gives each hit."""

    @abstractmethod
    def encode(self, y: Array) -> Array:
        """What a model is fitted to: class indices, or numbers with unit variance."""

    @abstractmethod
    def weights(self, training: Examples) -> Array:
        """How much each training hit counts. The mean is 1."""

    @abstractmethod
    def decide(self, outputs: Array) -> Array:
        """Each hit's decision."""

    @abstractmethod
    def spell(self, values: Array) -> Array:
        """True values or decisions as a table shows them."""

    @abstractmethod
    def calibrated(self, outputs: Array, held_out: Examples) -> Self:
        """With probabilities or intervals fitted to the outputs for hits that had not trained."""

    @abstractmethod
    def stored(self) -> Row:
        """The fields of a `Model` that hold the calibration."""

    @abstractmethod
    def predictions(self, outputs: Array) -> Table:
        """`predicted`, with its probabilities or its interval."""

    @abstractmethod
    def verdict(self, predictions: Table, over_time: bool) -> Row:
        """What some hits of one specimen say together: `verdict`, its `doubt` and its figures."""

    @abstractmethod
    def decisions(self, spelt: Array) -> Array:
        """The reverse of `spell`."""

    @abstractmethod
    def guess_from(self, training: Examples) -> float:
        """The best decision that is the same for every hit."""

    @abstractmethod
    def errors(self, y: Array, decisions: Array) -> Array:
        """Each hit's error: 1 for a wrong class, or the distance from the true number."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """Each hit's class, or 0 for a number. Every stratum counts the same in a score."""

    @abstractmethod
    def headline_scores(self, y: Array, decisions: Array) -> dict[str, float]:
        """The main scores, by name, with no intervals."""

    @abstractmethod
    def score(self, y: Array, decisions: Array, specimens: Groups) -> Scores:
        """All scores, with intervals from resampling the specimens."""

    def headline_score(self, y: Array, decisions: Array) -> float:
        return self.headline_scores(y, decisions)[self.headline]

    def losses(self, y: Array, decisions: Array) -> Array:
        """Each hit's part of 1 − the balanced accuracy, or of the mean absolute error."""
        counts = np.bincount(strata := self.strata(y))
        return np.asarray(self.errors(y, decisions) / counts[strata] / np.count_nonzero(counts))

    def lead(self, hits: Examples, decisions: Array, others: Array, level: float = 0.95) -> Lead:
        """By how much the headline score of `decisions` is better than that of `others`."""
        gains = self.errors(hits.y, others) - self.errors(hits.y, decisions)
        return lead_of(gains, self.strata(hits.y), hits.specimens, level)

    def beats_guessing(self, held_out: Examples, decisions: Array, guess: float) -> bool:
        """Whether verdicts are worth giving. Where there is no interval, any lead will do."""
        level = _FAIRLY_SURE if held_out.over_time else SURE
        lead = self.lead(held_out, decisions, np.full(len(held_out), guess), level)
        return lead.value > 0 and not lead.low <= 0


def intervals(
    totals: Array,
    scores_of: Callable[[Array], dict[str, Array]],
    strata: Array,
    bounds: Mapping[str, tuple[float, float]],
    level: float = 0.95,
) -> dict[str, tuple[float, float]]:
    """Each score ± t × its spread over resamples, within its `bounds`.

    `totals` has the specimens along its first axis, and `scores_of` takes their sum, or a stack of
    such sums. Specimens are redrawn within their stratum. Percentiles of the resamples would be
    far too narrow for the handful of specimens that a study has, hence Student's t.
    There are no intervals if the specimens are too few or all score alike, which bounds nothing.
    """
    from scipy.special import stdtrit

    groups = [np.flatnonzero(strata == each) for each in np.unique(strata)]
    if (freedom := len(totals) - len(groups)) < _FEWEST_DEGREES_OF_FREEDOM:
        return {}
    random = np.random.default_rng(0)
    draws = np.hstack([random.choice(group, (_RESAMPLES, len(group))) for group in groups])
    resampled = scores_of(np.stack([totals[draw].sum(axis=0) for draw in draws]))
    reach = float(stdtrit(freedom, (1 + level) / 2) * np.sqrt(len(totals) / freedom))
    found = {}
    for name, value in scores_of(totals.sum(axis=0)).items():
        known = resampled[name][np.isfinite(resampled[name])]
        half = reach * float(known.std()) if len(known) else np.nan
        low, high = np.clip([value - half, value + half], *bounds[name]).tolist()
        found[name] = (low, high)
    return found if any(high - low > _NO_SPREAD for low, high in found.values()) else {}


def lead_of(gains: Array, strata: Array, specimens: Groups, level: float) -> Lead:
    """The mean over the strata of some hits' mean `gains`, with its interval.

    Two scores of the same specimens rise and fall together, so their difference is known far
    better than their own intervals suggest.
    """
    totals = sums_and_counts(gains, strata, specimens)

    def lead(totals: Array) -> dict[str, Array]:
        sums, hits = np.moveaxis(totals, -2, 0)
        return {"lead": np.nanmean(sums / np.where(hits > 0, hits, np.nan), axis=-1)}

    value, bounds = float(lead(totals.sum(axis=0))["lead"]), {"lead": (-np.inf, np.inf)}
    found = intervals(totals, lead, sole_strata(totals[:, 1]), bounds, level)
    unanimous = len(specimens) - totals.shape[-1] >= _FEWEST_UNANIMOUS
    return Lead(value, *found.get("lead", (value, value) if unanimous else (np.nan, np.nan)))


def sums_and_counts(values: Array, strata: Array, specimens: Groups) -> Array:
    """The sum of some hits' values and their number, shaped (specimens, 2, strata that occur)."""
    shape = len(specimens), strata.max() + 1
    cells = np.ravel_multi_index((specimens.of_hit, strata), shape)
    both = [np.bincount(cells, each, np.prod(shape)).reshape(shape) for each in (values, None)]
    return np.stack(both, axis=1)[..., both[1].any(axis=0)]


def sole_strata(hits: Array) -> Array:
    """From hits by specimen and stratum: each specimen's stratum, or zeros if any has several."""
    return np.asarray(hits.argmax(axis=1) * (np.count_nonzero(hits, axis=1) == 1).all())


def first_as_good(task: Task, held_out: Examples, decisions: Sequence[Array], errors: float) -> int:
    """The first option within some standard `errors` of the best, and with under twice its loss.

    Give the options in order of preference. With a dozen specimens the best of many is mostly the
    luckiest, and does worse on new ones than a plain default. The standard error is that of the
    difference from the best, over the specimens, or over runs of hits where those are few: √n ×
    the deviation of n such sums.
    """
    unit = held_out.specimens.of_hit
    if (specimens := len(held_out.specimens)) < _FEWEST_UNITS / 2:
        unit = np.arange(len(held_out)) * _FEWEST_UNITS // len(held_out) * specimens + unit
        unit = np.unique(unit, return_inverse=True)[1]
    losses = np.array([np.bincount(unit, task.losses(held_out.y, each)) for each in decisions])
    best = losses[losses.sum(axis=1).argmin()]
    excess = losses - best
    error = np.sqrt(excess.shape[1]) * excess.std(axis=1, ddof=min(excess.shape[1] - 1, 1))
    return int(np.argmax(excess.sum(axis=1) <= np.minimum(errors * error, best.sum()) + 1e-12))
