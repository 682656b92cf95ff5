"""Whether a model applies to a specimen, given the hits that have come so far.

A *doubt* is a reason for the model to abstain. It then gives no verdict, and its predictions raise
no alarm. Every check is a running sum, so its result at a hit uses no later hit, and does not
depend on how the hits were cut into batches. The result at the last hit holds for the whole
specimen.
"""

from dataclasses import dataclass

import numpy as np

from aecli.analysis.alarms import APPLICABLE, Alarms
from aecli.columns import is_history
from aecli.errors import listing
from aecli.records.conditions import Condition
from aecli.records.learning import BEYOND_RANGE, Reference
from aecli.records.tables import Array

FEWEST_HITS = 10  # a verdict or an alarm needs this many, since fewer cannot reveal a wrong gain
UNLIKE = "unlike the training data"

_MOST_UNFAMILIAR = 0.4  # the share of unfamiliar hits at which a specimen is unfamiliar
_CLIP = 6  # standard deviations, so that a few outliers do not move a mean

# The amplitudes within each of these margins of the threshold are counted. A narrow margin detects
# a small shift, and a wide one detects a large shift after fewer hits. None is under 2 dB, since
# noise and a converter's steps thin out the amplitudes just above a threshold.
_MARGINS_DB = np.array([2, 3, 6, 12])
_BELOW_DB = 1.5  # a hit that is this much fainter than the training threshold lies below it
_STRAY_SHARE = 0.01  # the share of a specimen's hits that may lie below its own threshold
_LOG_ODDS = 4.6  # ln 100: the log likelihood ratio at which a threshold counts as higher
_MOST_BELOW = 0.1  # the share of hits that may lie below the training threshold
_LEVELS_DB = np.arange(-300, 301)

_SAME_EVENT_S = 1e-3  # a hit that follows another within this time belongs to the same event
# The rate statistic that an alarm needs. It is high because it is tested again at every hit.
_ALARM_STATISTIC = 3
# A rise that reaches this is remembered. Events at a steady rate hardly ever reach it.
_LASTING_RISE = 3.5


@dataclass(frozen=True)
class Doubt:
    reason: str
    columns: tuple[str, ...] = ()  # the columns that cause the doubt, the worst first

    def __str__(self) -> str:
        return self.reason + f" ({listing(self.columns, most=5)})" * bool(self.columns)


Finding = tuple[Array, Doubt]  # for each hit of a batch, whether the doubt holds

_STEADY = Doubt("its events come at a steady rate or slow down, as if it were not being loaded")
_BEYOND_RANGE = Doubt(BEYOND_RANGE)
_TOO_FEW = Doubt(f"it has fewer than {FEWEST_HITS} hits")


class _RunningSums:
    """Named cumulative sums or maxima, each continued from the end of the previous batch."""

    def __init__(self) -> None:
        self._totals: dict[str, Array] = {}

    def __call__(self, name: str, values: Array, operation: np.ufunc = np.add) -> Array:
        values = values.astype(np.int32 if values.dtype == bool else float)
        if name in self._totals:
            values[0] = operation(self._totals[name], values[0])
        operation.accumulate(values, out=values, dtype=values.dtype)
        self._totals[name] = values[-1].copy()
        return values


class RateTests:
    """Tests of whether one specimen's events come at a steady rate, as in a Poisson process.

    Each statistic is in standard deviations.

    Let there be n intervals g between events, with the sum T. They end at the times t, counted from
    the first event.

    - Laplace's statistic detects a trend: L = (Σ t/T − (n − 1)/2) / √((n − 1)/12), over all t but
      the last.
    - Greenwood's detects bursts: ((n + 1) Σ g²/T² − 2) √n / 2.
    - The *change* is the larger of |L| and Greenwood's. Noise with echoes or pauses raises it too.
    - The *rise* is Lewis and Robinson's statistic, which allows for such noise. It is L divided by
      the intervals' coefficient of variation, which is estimated from their successive differences.
      Once the rise is high it is never lowered, since the rate drops after a failure.
    """

    def __init__(self) -> None:
        self._so_far, self._latest_s, self._gap_s = _RunningSums(), np.nan, np.nan

    def push(self, time_s: Array) -> tuple[Array, Array]:
        """For each of the next hits, the number of intervals so far, and the change and rise."""
        reached_s = np.fmax.accumulate(np.append(self._latest_s, time_s))
        gaps_s, self._latest_s = np.diff(reached_s), reached_s[-1]
        gaps_s = np.where(opens := gaps_s > _SAME_EVENT_S, gaps_s, 0)
        n, span_s = self._so_far("n", opens), self._so_far("span", gaps_s)
        steps_s, intervals_s = np.zeros(len(gaps_s)), np.append(self._gap_s, gaps_s[opens])
        steps_s[opens], self._gap_s = np.nan_to_num(np.diff(intervals_s)), intervals_s[-1]
        with np.errstate(all="ignore"):
            places = self._so_far("times", span_s * opens) / span_s - 1
            trend = (places - (n - 1) / 2) / np.sqrt((n - 1) / 12)
            bursts = ((n + 1) * self._so_far("squares", gaps_s**2) / span_s**2 - 2) * np.sqrt(n) / 2
            variation = np.sqrt(self._so_far("steps", steps_s**2) / (2 * n - 2)) * n / span_s
        rise = np.where(n > 1, np.maximum(trend, 0) / np.maximum(variation, 1), 0)
        rise = np.maximum(rise, self._so_far("risen", rise * (rise >= _LASTING_RISE), np.maximum))
        return n, np.where(n > 1, [np.fmax(np.abs(trend), bursts), rise], np.nan)


def count_bins(events: Array) -> Array:
    """The bin ⌊log₂ n⌋ of each number n of events. The first bin also takes n = 0."""
    return np.asarray(np.log2(np.maximum(events, 1)), int)


class ApplicabilityCheck:
    """Checks, hit by hit, whether a model applies to one specimen.

    `model_doubt` is a doubt about the model itself, which holds whatever the hits are. `data_doubt`
    is the doubt about the specimen as a whole, given all its hits so far.

    Each single hit must pass stricter checks than the whole specimen, since one hit can raise an
    alarm. `abstentions` lists the start time and the reason of each run of hits that fail them.
    `abstention` is the reason while such a run lasts, and otherwise None.
    """

    def __init__(self, reference: Reference, model_doubt: Doubt | None) -> None:
        self.model_doubt = model_doubt
        self.data_doubt: Doubt | None = None
        self.abstention: Doubt | None = None
        self.abstentions: list[tuple[float, Doubt]] = []
        self._reference, self._so_far, self._rate_tests = reference, _RunningSums(), RateTests()
        self._is_history = np.array(list(map(is_history, reference.columns)))
        # `Alarms` finds the runs of failing hits. It is given the hit count in place of the time.
        self._runs = Alarms([Condition.parse(f"{APPLICABLE} == false")], hold_s=FEWEST_HITS)

    def push(
        self, z: Array, familiar: Array, time_s: Array, decisions: Array, lacking: Finding
    ) -> Array:
        """Whether the model applies to each of the next hits.

        `z` has their columns in the reference's standard units, and `decisions` has the model's
        predictions. `lacking` says at which of them too many inputs are still absent.
        """
        hits = self._so_far("hits", np.ones(len(z), bool))
        # The doubts in `found` concern the whole specimen, and those in `stricter` only single
        # hits. Where several doubts hold, the first in the list is reported.
        found, stricter = [lacking], [(~familiar, Doubt(UNLIKE))]
        optional = self._threshold(z, hits), self._rate(time_s, decisions)
        for clearly, possibly in filter(None, optional):
            found.append(clearly)
            stricter.insert(0, possibly)
        found.append(self._unlike(z, familiar, hits))
        if line := self._reference.linear_fit:
            # The model itself cannot tell: far from its training hits it falls back on their mean.
            estimate = self._so_far("estimates", linear_inputs(z) @ line.weights) / hits
            found.append(((estimate < line.lowest) | (estimate > line.highest), _BEYOND_RANGE))
        found.append((hits < FEWEST_HITS, _TOO_FEW))
        self.data_doubt = _first(found, -1)
        if self.model_doubt:
            found.insert(0, (np.ones(len(z), bool), self.model_doubt))
        found += stricter
        applicable: Array = ~np.any([holds for holds, _ in found], axis=0)
        for run in self._runs.push({APPLICABLE: applicable, "time_s": hits.astype(float)}):
            self.abstention = _first(found, run.row) or Doubt(UNLIKE)
            self.abstentions.append((time_s[run.row], self.abstention))
        self.abstention = (_first(found, -1) or self.abstention) if self._runs.raised else None
        return applicable

    def _unlike(self, z: Array, familiar: Array, hits: Array) -> Finding:
        """Where the specimen is unlike the training data.

        That is so if many of its hits are unfamiliar, if a column's median is out of range, or if a
        fifth of a column's values are.

        The median of a history feature depends on how far the test has got, and is not checked.
        """
        reference, own = self._reference, ~self._is_history
        # For each hit and column: the number of values out of range so far, minus the number
        # allowed.
        outside = self._so_far("outside", reference.out_of_range(z))
        excess = outside - (_MOST_UNFAMILIAR / 2 * hits + 2)[:, None]
        low, high = reference.median_range[:, own]
        known = self._so_far("known", ~np.isnan(values := z[:, own]))
        beyond = np.maximum(self._so_far("low", values < low), self._so_far("high", values > high))
        # The median is out of range if more than n / 2 + √n of the n values lie beyond one end. The
        # term √n is two standard errors of that count.
        excess[:, own] = np.maximum(excess[:, own], beyond - known / 2 - np.sqrt(known))
        many_unfamiliar = self._so_far("unfamiliar", ~familiar) > _MOST_UNFAMILIAR * hits
        # If no single column is out of range, name those that disagree most with the others.
        precision = np.linalg.inv(reference.covariance)
        misfit = np.abs(np.nan_to_num(z[~familiar]).clip(-_CLIP, _CLIP) @ precision).sum(axis=0)
        misfit = self._so_far("misfit", misfit[None] / np.sqrt(np.diag(precision)))[0]
        worst = excess[-1] if (excess[-1] > 0).any() else misfit - 0.7 * misfit.max()
        named = (reference.columns[i] for i in np.argsort(-worst, kind="stable") if worst[i] > 0)
        return (excess > 0).any(axis=1) | many_unfamiliar, Doubt(UNLIKE, tuple(named))

    def _threshold(self, z: Array, hits: Array) -> tuple[Finding, Finding] | None:
        """Where the threshold clearly differs from that in training, and where it may differ.

        Above a threshold, amplitudes in dB fall off exponentially. So a share 1 − exp(−d / m) of
        them lies within d dB of it, where m is their mean excess over it. With a higher threshold,
        only a few stray hits would lie there. Wald's sequential test decides between the two.
        """
        reference = self._reference
        if (threshold := reference.threshold) is None:
            return None
        index = reference.columns.index(threshold.column)
        level_db = reference.centre[index] + reference.scale[index] * z[:, index]
        share = -np.expm1(-_MARGINS_DB / threshold.mean_excess_db)
        share = share.clip(_STRAY_SHARE, 1 - _STRAY_SHARE)
        near = self._so_far("near", level_db[:, None] < threshold.highest_db + _MARGINS_DB)
        odds = near * np.log(_STRAY_SHARE / share)
        odds += (hits[:, None] - near) * np.log((1 - _STRAY_SHARE) / (1 - share))
        below = self._so_far("below", level_db < threshold.lowest_db - _BELOW_DB)
        below = below - _MOST_BELOW * hits
        # The level at which the amplitudes begin is needed only for the message.
        counts = np.histogram(level_db.round(6), _LEVELS_DB)[0]
        counts = self._so_far("levels", counts[None])[0].cumsum()
        lowest_db = _LEVELS_DB[np.argmax(counts > 3 * _STRAY_SHARE * counts[-1])]
        usual_db = np.clip(lowest_db, threshold.lowest_db, threshold.highest_db)
        reason = (
            f"its amplitudes begin at {lowest_db:.0f} dB and the training data's at "
            f"{usual_db:.0f} dB, which suggests another threshold or gain"
        )
        doubt = Doubt(reason, (threshold.column,))
        clearly = (odds > _LOG_ODDS).any(axis=1) | (below > 2)
        return (clearly, doubt), ((near[:, 0] == 0) | (below > 0), doubt)

    def _rate(self, time_s: Array, decisions: Array) -> tuple[Finding, Finding] | None:
        """Where the event rate is clearly steadier than in training, and where it may be.

        The statistics must reach two limits from the training tests: one for this number of events,
        and one for the predicted class or value.
        """
        if (limits := self._reference.rate_limits) is None:
            return None
        events, statistics = self._rate_tests.push(time_s)
        by_count = limits.by_count.take(count_bins(events), axis=1, mode="clip")
        by_value = limits.by_value[:, np.searchsorted(limits.edges, decisions, "right")]
        least = np.maximum(by_count, by_value)
        clearly, possibly = statistics < least, (least > 0) & (statistics < _ALARM_STATISTIC)
        return (clearly[0] | clearly[1], _STEADY), (possibly[0] | possibly[1], _STEADY)


def _first(found: list[Finding], row: int) -> Doubt | None:
    return next((doubt for holds, doubt in found if holds[row]), None)


def linear_inputs(z: Array) -> Array:
    """Standardised columns as the inputs of a `LinearFit`, with a last column of ones."""
    return np.column_stack([np.nan_to_num(z).clip(-_CLIP, _CLIP), np.ones(len(z))])
