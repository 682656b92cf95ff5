"""Whether a model can judge a specimen, from the hits that have come so far.

Every test is a running sum, so the answer at a hit uses no later one, and does not depend on how
the hits were cut into batches. The answer at the last hit is that on the whole specimen.
"""

from dataclasses import dataclass

import numpy as np

from aecli.analysis.alarms import APPLICABLE, Alarms
from aecli.columns import is_history
from aecli.errors import listing
from aecli.records.conditions import Condition
from aecli.records.learning import BEYOND_RANGE, Reference
from aecli.records.tables import Array

FEWEST_HITS = 10  # fewer cannot show a wrong gain, so no verdict or alarm rests on them
UNLIKE = "unlike the training data"

_MOST_STRANGERS = 0.4  # the share of unfamiliar hits at which a specimen is unfamiliar
_FLOOR_ROOMS_DB = np.array([1.5, 3, 6, 12])  # the wider ones show a large error sooner
_STRAYS = 0.01  # the share of hits that may lie below a specimen's own threshold
_LEVELS_DB = np.arange(-300, 301)
_FLOOR_ODDS = 4.6  # the logarithm of the odds against so few low amplitudes by chance
_MOST_BELOW_FLOOR = 0.1  # of the hits
_SAME_EVENT_S = 1e-3
_CLEARLY_UNSTEADY = 3  # an alarm waits for this, since it has a chance at every hit
_NEVER_STEADY = 3.5  # a steady stream hardly ever rises so far, at any of its hits
_WILD = 6  # standard deviations, so that a few wild hits do not move a mean


@dataclass(frozen=True)
class Doubt:
    reason: str
    columns: tuple[str, ...] = ()  # those in which the data is unfamiliar, the worst first
    of_data: bool = True  # or else of the model itself

    def __str__(self) -> str:
        return self.reason + f" ({listing(self.columns, most=5)})" * bool(self.columns)


Finding = tuple[Array, Doubt]  # at which of some hits a doubt holds

_STEADY = Doubt("its events come at a steady rate or slow down, as if it were not being loaded")
_TOO_FEW = Doubt(f"it has fewer than {FEWEST_HITS} hits")


class _Running:
    """Sums that go on from batch to batch."""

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
    """How far one specimen's events are from coming at a steady rate, in standard deviations.

    For n intervals g that end at the times t, and span T, Laplace's statistic
    L = (Σ t/T − (n − 1)/2) / √((n − 1)/12), over all t but the last, sees a trend. Greenwood's,
    ((n + 1) Σ g²/T² − 2) √n / 2, sees bursts. The *change* is the larger of |L| and Greenwood's.

    Noise with echoes or pauses shows a change too. The *rise* is Lewis and Robinson's statistic,
    which allows for that: L over the intervals' coefficient of variation, taken from successive
    differences. A clear rise stays on record, since the rate falls again after a failure.
    """

    def __init__(self) -> None:
        self._so_far, self._latest_s, self._gap_s = _Running(), np.nan, np.nan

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
        rise = np.maximum(rise, self._so_far("risen", rise * (rise >= _NEVER_STEADY), np.maximum))
        return n, np.where(n > 1, [np.fmax(np.abs(trend), bursts), rise], np.nan)


def doublings(events: Array) -> Array:
    """The bin of a number of events: 0 up to one, and then a new one for each doubling."""
    return np.asarray(np.log2(np.maximum(events, 1)), int)


class ApplicabilityCheck:
    """Follows one specimen.

    `latest` is the doubt on it as a whole at its last hit so far, if there is one. It takes less
    for single hits to go unjudged. `abstentions` has the time and reason of each run of such hits,
    and `abstention` the reason while one lasts.
    """

    def __init__(self, reference: Reference) -> None:
        self.latest: Doubt | None = None
        self.abstention: Doubt | None = None
        self.abstentions: list[tuple[float, Doubt]] = []
        self._reference, self._so_far, self._unsteadiness = reference, _Running(), RateTests()
        self._is_history = np.array(list(map(is_history, reference.columns)))
        # A run of unjudged hits is an alarm on a clock that counts hits.
        self._runs = Alarms([Condition.parse(f"{APPLICABLE} == false")], hold_s=FEWEST_HITS)

    def push(
        self, z: Array, familiar: Array, time_s: Array, decisions: Array, known: list[Finding]
    ) -> Array:
        """Whether the model can judge each of the next hits, given the doubts `known` already.

        `z` has their columns in the reference's standard units, and `decisions` the model's own.
        """
        hits = self._so_far("hits", np.ones(len(z), bool))
        unsteadiness, least = self._unsteadiness_and_limit(time_s, decisions)
        other_floor, unproven_floor = self._other_floor(z, hits)
        found: list[Finding] = [
            *known,
            other_floor,
            (np.logical_or.reduce(unsteadiness < least), _STEADY),
            self._unlike(z, familiar, hits),
            self._beyond_range(z, hits),
            (hits < FEWEST_HITS, _TOO_FEW),
        ]
        self.latest = _first(found, -1)
        unproven = (least > 0) & (unsteadiness < _CLEARLY_UNSTEADY)
        found.append((np.logical_or.reduce(unproven), _STEADY))
        found.append(unproven_floor)
        found.append((~familiar, Doubt(UNLIKE)))
        judged: Array = ~np.any([holds for holds, _ in found], axis=0)
        for run in self._runs.push({APPLICABLE: judged, "time_s": hits.astype(float)}):
            self.abstention = _first(found, run.row) or Doubt(UNLIKE)
            self.abstentions.append((time_s[run.row], self.abstention))
        self.abstention = (_first(found, -1) or self.abstention) if self._runs.raised else None
        return judged

    def _unlike(self, z: Array, familiar: Array, hits: Array) -> Finding:
        """A column's median or a fifth of its values are out of range, or many hits are strange.

        The median of a history feature depends on how far the test has got, and is not judged.
        """
        reference, own = self._reference, ~self._is_history
        outside = (z < reference.hit_range[0]) | (z > reference.hit_range[1])
        excess = self._so_far("outside", outside) - (_MOST_STRANGERS / 2 * hits + 2)[:, None]
        low, high = reference.median_range[:, own]
        known = self._so_far("known", ~np.isnan(values := z[:, own]))
        beyond = np.maximum(self._so_far("low", values < low), self._so_far("high", values > high))
        # A share of a half has the standard error 1 / 2√n.
        excess[:, own] = np.maximum(excess[:, own], beyond - known / 2 - np.sqrt(known))
        strange = self._so_far("strangers", ~familiar) > _MOST_STRANGERS * hits
        # Where only the combination is strange, the columns that fit the rest least are named.
        precision = np.linalg.inv(reference.covariance)
        misfit = np.abs(np.nan_to_num(z[~familiar]).clip(-_WILD, _WILD) @ precision).sum(axis=0)
        misfit = self._so_far("misfit", misfit[None] / np.sqrt(np.diag(precision)))[0]
        worst = excess[-1] if (excess[-1] > 0).any() else misfit - 0.7 * misfit.max()
        named = (reference.columns[i] for i in np.argsort(-worst, kind="stable") if worst[i] > 0)
        return (excess > 0).any(axis=1) | strange, Doubt(UNLIKE, tuple(named))

    def _other_floor(self, z: Array, hits: Array) -> tuple[Finding, Finding]:
        """Where the amplitudes begin at another level than the training hits', and where they may.

        Above a threshold they fall off exponentially, so a share 1 − exp(−d / their mean excess)
        lies within d of it. Wald's sequential test weighs that share against one of strays.
        """
        reference = self._reference
        if (floor := reference.floor) is None:
            never = np.zeros(len(z), bool), Doubt("")
            return never, never
        index = reference.columns.index(floor.column)
        level_db = reference.centre[index] + reference.scale[index] * z[:, index]
        share = -np.expm1(-_FLOOR_ROOMS_DB / floor.mean_excess_db).clip(-1 + _STRAYS, -_STRAYS)
        near = self._so_far("near", level_db[:, None] < floor.highest_db + _FLOOR_ROOMS_DB)
        odds = near * np.log(_STRAYS / share)
        odds += (hits[:, None] - near) * np.log((1 - _STRAYS) / (1 - share))
        below = self._so_far("below", level_db < floor.lowest_db - _FLOOR_ROOMS_DB[0])
        below = below - _MOST_BELOW_FLOOR * hits
        counts = np.histogram(level_db.round(6), _LEVELS_DB)[0]
        counts = self._so_far("levels", counts[None])[0].cumsum()
        lowest_db = _LEVELS_DB[np.argmax(counts > 3 * _STRAYS * counts[-1])]
        usual_db = np.clip(lowest_db, floor.lowest_db, floor.highest_db)
        reason = (
            f"its amplitudes begin at {lowest_db:.0f} dB and the training data's at "
            f"{usual_db:.0f} dB, as with another threshold or gain"
        )
        doubt = Doubt(reason, (floor.column,))
        clearly = (odds > _FLOOR_ODDS).any(axis=1) | (below > 2)
        return (clearly, doubt), ((near[:, 0] == 0) | (below > 0), doubt)

    def _unsteadiness_and_limit(self, time_s: Array, decisions: Array) -> tuple[Array, Array]:
        """The limit is what training tests showed with as many events, or at that prediction."""
        if (limits := self._reference.unsteadiness) is None:
            return np.zeros((1, len(time_s))), np.zeros((1, len(time_s)))
        events, unsteadiness = self._unsteadiness.push(time_s)
        by_count = limits.by_count.take(doublings(events), axis=1, mode="clip")
        by_value = limits.by_value[:, np.searchsorted(limits.edges, decisions, "right")]
        return unsteadiness, np.maximum(by_count, by_value)

    def _beyond_range(self, z: Array, hits: Array) -> Finding:
        """A straight line through the training data puts the number beyond those trained on.

        The model itself cannot tell: far from its training hits it falls back on their mean.
        """
        doubt = Doubt(BEYOND_RANGE)
        if (trend := self._reference.trend) is None:
            return np.zeros(len(z), bool), doubt
        estimate = self._so_far("trend", linear_inputs(z) @ trend.weights) / hits
        return (estimate < trend.lowest) | (estimate > trend.highest), doubt


def _first(found: list[Finding], row: int) -> Doubt | None:
    return next((doubt for holds, doubt in found if holds[row]), None)


def linear_inputs(z: Array) -> Array:
    """Standardised columns as a straight line takes them, with a last column of ones."""
    return np.column_stack([np.nan_to_num(z).clip(-_WILD, _WILD), np.ones(len(z))])
