"""Regression: predictions with their intervals, verdicts, and scores in the target's unit."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aecli.learning.tasks.task import CONFIDENCE, BaseTask, Row, intervals, student_t
from aecli.records.examples import Examples, Groups
from aecli.records.learning import BEYOND_RANGE, INTERVAL_LEVEL, RANGE_MARGIN, NumberScale, Scores
from aecli.records.tables import Array, Table

_FEWEST_FOR_A_MARGIN = 3  # specimens
_FEWEST_FOR_A_LINE = 5  # specimens

_ERRORS = ("mean_absolute_error", "root_mean_square_error")
_BOUNDS = dict.fromkeys(_ERRORS, (-700.0, 700.0)) | {"r2": (-np.inf, 1)}  # of the errors' logs
_NO_VARIANCE = 1e-12  # a scatter below this share of the sum of squares is only rounding error


@dataclass(frozen=True)
class Regression(BaseTask):
    """The methods are those of `Classification`, which says what each is for."""

    scale: NumberScale

    name = "number"
    headline = "mean_absolute_error"
    sign = -1
    by_specimen = _ERRORS
    guess = "constant"
    outputs = 1

    @classmethod
    def of(cls, y: Array) -> Self:
        centre, spread, lowest, highest = map(float, (y.mean(), y.std() or 1, y.min(), y.max()))
        return cls(NumberScale(centre, spread, lowest, highest))

    def encode(self, y: Array) -> Array:
        return np.asarray((y - self.scale.centre) / self.scale.spread)

    def weights(self, training: Examples) -> Array:
        """Each specimen counts the same if it has one value. Otherwise each hit does."""
        if training.over_time:
            return np.ones(len(training))
        specimens = training.specimens
        return np.asarray(len(training) / len(specimens) / specimens.sizes[specimens.of_hit])

    def decide(self, outputs: Array) -> Array:
        values = self.scale.centre + self.scale.spread * outputs[:, 0].astype(float)
        return np.asarray(np.clip(values, self.scale.lowest, self.scale.highest))

    def to_column(self, values: Array) -> Array:
        return values

    from_column = to_column

    def calibration(self, outputs: Array, held_out: Examples) -> Row:
        """A hit's margin is a quantile of the held-out |errors|, as in conformal prediction.

        The errors within a specimen are alike, so n specimens give only about n independent
        observations. The quantile is therefore widened by the ratio of Student's t with n − 1
        degrees of freedom to the normal quantile z.
        """
        from scipy.special import ndtri

        decisions, specimens = self.decide(outputs), held_out.specimens
        errors, weights = self.errors(held_out.y, decisions), self.weights(held_out)
        margin = float(np.quantile(errors, INTERVAL_LEVEL, weights=weights, method="inverted_cdf"))
        if len(specimens) >= _FEWEST_FOR_A_MARGIN:
            z = float(ndtri((1 + INTERVAL_LEVEL) / 2))
            margin *= student_t(len(specimens) - 1, INTERVAL_LEVEL) / z
        scale = replace(self.scale, hit_margin=margin, bounded=held_out.over_time)
        if not held_out.over_time and len(specimens) >= _FEWEST_FOR_A_MARGIN:
            scale = _with_specimens(scale, specimens.means(decisions), specimens.means(held_out.y))
        return {"number": scale}

    def predictions(self, outputs: Array) -> Table:
        predicted, margin = self.decide(outputs), self.scale.hit_margin
        return self._with_interval("predicted", predicted, predicted - margin, predicted + margin)

    def verdict(self, predictions: Table, over_time: bool) -> Row:
        """The estimate for some hits of one specimen.

        If the number changes during a test, the interval covers the prediction intervals of the
        middle 90 % of the hits.
        """
        scale, predicted = self.scale, predictions["predicted"]
        estimate = scale.specimen_offset + scale.specimen_slope * predicted.mean()
        if over_time:
            tail = (1 - INTERVAL_LEVEL) / 2
            (low, high), margin = np.quantile(predicted, [tail, 1 - tail]), scale.hit_margin
        else:
            low = high = estimate
            margin = math.nan if scale.specimen_margin is None else scale.specimen_margin
        figures = self._with_interval("estimate", estimate, low - margin, high + margin)
        slack = RANGE_MARGIN * (scale.highest - scale.lowest)
        doubt = "" if scale.lowest - slack <= estimate <= scale.highest + slack else BEYOND_RANGE
        return {"verdict": f"{estimate:.4g}", "doubt": doubt} | figures

    def _with_interval(self, name: str, value: Array, low: Array, high: Array) -> Table:
        scale = self.scale
        ends = (scale.lowest, scale.highest) if scale.bounded else (-np.inf, np.inf)
        return {
            name: value,
            f"{name}_low": np.clip(low, *ends),
            f"{name}_high": np.clip(high, *ends),
        }

    def guess_from(self, training: Examples) -> float:
        """The median, since no other constant has a lower mean absolute error."""
        return float(np.median(training.y))

    def beats_guessing(self, held_out: Examples, decisions: Array, guess: float) -> bool:
        """Whether the specimens' mean predictions correlate with their true values.

        They may do so even if single hits say little. The test is on Pearson's r over n specimens,
        with t = r √(n − 2) / √(1 − r²). With few specimens, or a target that changes during a test,
        the errors are compared instead.
        """
        specimens = held_out.specimens
        if held_out.over_time or len(specimens) < _FEWEST_FOR_A_LINE:
            return super().beats_guessing(held_out, decisions, guess)
        means, freedom = specimens.means(decisions), len(specimens) - 2
        r = np.corrcoef(means, specimens.means(held_out.y))[0, 1] if np.ptp(means) else 0
        t = student_t(freedom, CONFIDENCE)
        return bool(r > t / math.sqrt(freedom + t**2))

    def errors(self, y: Array, decisions: Array) -> Array:
        return np.asarray(np.abs(decisions - y))

    def strata(self, y: Array) -> Array:
        return np.zeros(len(y), int)

    def main_scores(self, y: Array, decisions: Array) -> Row:
        totals = _totals(y, decisions, np.zeros(len(y), int))[0]
        return {name: float(value) for name, value in _scores(totals).items()}

    def score(self, y: Array, decisions: Array, specimens: Groups) -> Scores:
        """The errors' intervals are symmetric in their logarithm, so that they never reach zero."""

        def logged(totals: Array) -> dict[str, Array]:
            scores = _scores(totals)
            return scores | {name: np.log(np.maximum(scores[name], 1e-300)) for name in _ERRORS}

        totals = _totals(y, decisions, specimens.of_hit)
        pooled: Row = {name: float(value) for name, value in _scores(totals.sum(axis=0)).items()}
        ends = intervals(totals, logged, np.zeros(len(totals)), _BOUNDS)
        for name in ends.keys() & _ERRORS:
            ends[name] = (math.exp(ends[name][0]), math.exp(ends[name][1]))
        mean = float(_scores(totals)["mean_absolute_error"].mean())
        return Scores(**pooled, specimen_mean_error=mean, intervals=ends)


def _with_specimens(scale: NumberScale, means: Array, truth: Array) -> NumberScale:
    """Fit the line from a specimen's mean prediction to its estimate, and the estimate's margin.

    If single hits say little, their predictions shrink towards the overall mean, and averaging them
    does not undo that. A straight line fitted to the held-out specimens does undo it. The line is
    used if it lowers the leave-one-out error. The margin is Student's t × the RMS error.
    """
    errors, freedom = truth - means, len(means) - 1
    if len(means) >= _FEWEST_FOR_A_LINE and len(np.unique(means)) > 2:
        slope, offset = np.polyfit(means, truth, 1)
        leverage = (1 + ((means - means.mean()) / means.std()) ** 2) / len(means)
        left_out = (truth - offset - slope * means) / (1 - leverage)
        if slope > 1 and np.mean(left_out**2) < np.mean(errors**2):
            scale = replace(scale, specimen_offset=float(offset), specimen_slope=float(slope))
            errors, freedom = left_out, freedom - 1
    margin = student_t(freedom, INTERVAL_LEVEL) * float(np.sqrt(np.mean(errors**2)))
    return replace(scale, specimen_margin=margin)


def _totals(truth: Array, predicted: Array, group: Array) -> Array:
    """A row per group: n, Σ|e|, Σe², Σy and Σy², for the errors e and the centred truth y."""
    error, y = predicted - truth, truth - truth.mean()
    terms = (None, np.abs(error), error**2, y, y**2)
    return np.column_stack([np.bincount(group, term) for term in terms])


def _scores(totals: Array) -> dict[str, Array]:
    """Σ|e| / n, √(Σe² / n) and R² = 1 − Σe² / Σ(y − ȳ)², which is NaN for a constant truth."""
    count, absolute, squared, y, y_squared = np.moveaxis(totals, -1, 0)
    scatter = y_squared - y**2 / count
    return {
        "mean_absolute_error": absolute / count,
        "root_mean_square_error": np.sqrt(squared / count),
        "r2": 1 - squared / np.where(scatter > _NO_VARIANCE * y_squared, scatter, np.nan),
    }
