"""The `recent_…` features: a specimen's activity up to each hit. No later hit is used.

An event counts once, by its first hit, and its other hits repeat that hit's values. Windows hold
a number of events and never a number of seconds, so they suit a test of any pace.
"""

from collections import defaultdict

import numpy as np

from aecli.analysis.b_value import FEWEST_EVENTS, OFF_GRID, aki_b
from aecli.columns import HISTORY_FEATURES, HISTORY_REACH_HITS
from aecli.compiled import kernel
from aecli.events.grouping import Grouper
from aecli.records.tables import Array, Coded, Table, numbers, row_count, take

# The columns that history is computed from. A table may lack any but the first two.
HISTORY_INPUTS = (
    *("specimen", "time_s", "channel", "event"),
    *("amplitude_db", "absolute_energy_aj", "duration_s", "spectral_centroid_hz"),
)
_MEASURES = HISTORY_INPUTS[4:]

_LARGEST = 1e30  # some programs write a larger number to mean "no value"
_FEWEST_FOR_A_SPREAD = 5  # events
_OVERLAPPING_EVENTS = 16  # up to this many of a source's own events may interleave their hits
_LEAST_RISE_DB = 1.0  # smaller differences of amplitude are left out of the b-value
_ROUNDING_DB = 1e-6


class RecentActivity:
    """Follows the activity of each specimen, given its hits in time order, batch by batch."""

    def __init__(self) -> None:
        self._specimens: dict[str, _Activity] = defaultdict(_Activity)

    def push(self, hits: Table) -> Table:
        """The history features of the next hits. They are NaN for a hit without a time."""
        inputs = {name: numbers(hits, name) for name in HISTORY_INPUTS[1:]}
        found = np.full((len(HISTORY_FEATURES), row_count(hits)), np.nan)
        timed = np.flatnonzero(np.isfinite(inputs["time_s"]))
        if len(timed):
            for name, rows in Coded.of(hits["specimen"][timed]).rows_by_name().items():
                found[:, timed[rows]] = self._specimens[name].push(take(inputs, timed[rows]))
        return dict(zip(HISTORY_FEATURES, found, strict=True))


class _Activity:
    """One specimen's latest events, and its totals."""

    def __init__(self) -> None:
        self._grouper, self._grouped = Grouper(), -1
        self._named = np.full(_OVERLAPPING_EVENTS, np.nan)  # the source's latest event numbers
        self._latest = {name: np.empty(0) for name in ("time_s", *_MEASURES)}
        self._totals: dict[str, float] = {}
        self._current = np.full((len(HISTORY_FEATURES), 1), np.nan)  # the last event's features

    def push(self, hits: Table) -> Array:
        """The features as rows, with a column per hit."""
        # A live source may give a hit just after a later one. It then counts as simultaneous.
        time_s = self._so_far("time_s", np.fmax, hits["time_s"])
        opens = self._opens_event(time_s, hits["channel"], hits["event"])
        by_event = self._current
        if opens.any():
            new = {name: hits[name][opens] for name in _MEASURES}
            new = {name: np.where(abs(x) < _LARGEST, x, np.nan) for name, x in new.items()}
            with np.errstate(all="ignore"):
                features = self._features(new | {"time_s": time_s[opens]})
            values = np.array([features[name] for name in HISTORY_FEATURES])
            values[np.isinf(values)] = np.nan
            by_event, self._current = np.hstack([by_event, values]), values[:, -1:].copy()
        return np.asarray(by_event[:, np.cumsum(opens)])

    def _opens_event(self, time_s: Array, channel: Array, event: Array) -> Array:
        """Which hits are the first of an event: by the source's own numbers, or else by time."""
        opens, named = np.zeros(len(time_s), bool), np.isfinite(event)
        if named.any():
            opens[named] = _not_lately_seen(event[named], self._named)
        if not named.all():
            grouped = self._grouper.push(time_s[~named], np.nan_to_num(channel[~named]))
            opens[~named] = np.diff(grouped, prepend=self._grouped) > 0
            self._grouped = int(grouped[-1])
        return opens

    def _so_far(self, name: str, operation: np.ufunc, values: Array) -> Array:
        """The running sum, least or greatest of `values`, continued from the batch before."""
        before = self._totals.get(name, 0.0 if operation is np.add else np.nan)
        running = operation.accumulate(np.append(before, values))[1:]
        self._totals[name] = running[-1]
        return running

    def _features(self, new: Table) -> Table:
        held = len(self._latest["time_s"])
        events = {name: np.append(earlier, new[name]) for name, earlier in self._latest.items()}
        self._latest = {name: x[-HISTORY_REACH_HITS:].copy() for name, x in events.items()}
        return (
            self._of_times(events["time_s"], held)
            | self._of_sizes(events, held)
            | _of_fluctuation(events["amplitude_db"], held)
        )

    def _of_times(self, time_s: Array, held: int) -> Table:
        """Rates and spacing. Here and below, the first `held` events belong to earlier batches."""
        now = np.arange(held, len(time_s))
        count = self._so_far("events", np.add, np.ones(len(now)))
        gaps_s = np.diff(time_s, prepend=np.nan)
        # On a coarse clock events coincide. They are then taken to span one of its ticks.
        tick_s = self._so_far("tick_s", np.fmin, np.where(gaps_s > 0, gaps_s, np.nan)[held:])

        def span_s(events: int) -> Array:
            return np.asarray(time_s[now] - time_s[np.maximum(now - events, 0)])

        def rate_hz(events: int) -> Array:
            """The last `events` intervals, or as many as there are, over the time they took."""
            return np.asarray(np.minimum(count - 1, events) / np.maximum(span_s(events), tick_s))

        age_s = time_s[now] - self._so_far("first_s", np.fmin, time_s[now])
        mean_gap_s, gap_variance = _mean_and_variance(gaps_s, held, 100)
        return {
            "recent_events": count,
            **{f"recent_{events}_rate_hz": rate_hz(events) for events in (3, 10, 30)},
            "recent_10_rate_ratio": rate_hz(10) * age_s / (count - 1),
            "recent_100_span_s": span_s(100),
            "recent_gap_s": gaps_s[held:],
            "recent_longest_gap_s": self._so_far("longest_s", np.fmax, gaps_s[held:]),
            "recent_100_gap_variation": np.sqrt(gap_variance) / mean_gap_s,
        }

    def _of_sizes(self, events: Table, held: int) -> Table:
        """Energy release and running means."""
        amplitude_db, energy_aj = events["amplitude_db"], events["absolute_energy_aj"]
        total_aj = self._so_far("total_aj", np.add, np.nan_to_num(energy_aj[held:]))
        window_aj, known = _trailing_sums(energy_aj, held, 30)
        window_aj[known == 0] = np.nan
        return {
            "recent_highest_amplitude_db": self._so_far("top_db", np.fmax, amplitude_db[held:]),
            "recent_total_energy_aj": np.where(total_aj > 0, total_aj, np.nan),
            "recent_30_energy_aj": window_aj,
            "recent_30_energy_share": window_aj / total_aj,
            "recent_30_amplitude_db": _mean(amplitude_db, held, 30),
            "recent_30_duration_s": _mean(events["duration_s"], held, 30),
            "recent_30_centroid_hz": _mean(events["spectral_centroid_hz"], held, 30),
            "recent_b_value": _b_positive(amplitude_db, held),
        }


def _b_positive(amplitude_db: Array, held: int) -> Array:
    """The b-value of the latest events, from the rises of amplitude between neighbours.

    Under the Gutenberg–Richter law those rises are exponential with the same b as the amplitudes
    (van der Elst's b-positive). They need no level of completeness, and so stay right when the
    threshold is raised or a burst hides weak events.

    Mistras and many tables round to 1 dB. If the rises in a window lie near whole decibels, they
    are rounded to them, and the b-value allows for that step.
    """
    window = HISTORY_REACH_HITS

    def b(rises_db: Array, step_db: float) -> Array:
        excess_db = np.where(rises_db > _LEAST_RISE_DB - _ROUNDING_DB, rises_db, np.nan)
        return aki_b(_mean(excess_db - _LEAST_RISE_DB, held, window), step_db)

    rises_db = np.diff(amplitude_db, prepend=np.nan)
    on_grid = _mean(abs(rises_db - np.rint(rises_db)), held, window) < OFF_GRID
    found = np.where(on_grid, b(np.rint(rises_db), 1), b(rises_db, 0))
    return np.where(_trailing_sums(amplitude_db, held, window)[1] >= FEWEST_EVENTS, found, np.nan)


def _of_fluctuation(amplitude_db: Array, held: int) -> Table:
    """The variance and lag-1 autocorrelation of amplitude, which rise near a critical point."""
    steps_db2 = np.diff(amplitude_db, prepend=np.nan) ** 2
    variance, correlation = {}, {}
    for window in (30, 100):
        variance[window] = _mean_and_variance(amplitude_db, held, window)[1]
        # Von Neumann's form: mean (xᵢ − xᵢ₋₁)² = 2 (1 − r) var x.
        correlation[window] = 1 - _mean(steps_db2, held, window - 1) / (2 * variance[window])
    return {
        "recent_30_spread_db": np.sqrt(variance[30]),
        "recent_variance_ratio": variance[30] / variance[100],
        "recent_30_autocorrelation": correlation[30],
        "recent_autocorrelation_rise": correlation[30] - correlation[100],
    }


def _mean(values: Array, held: int, window: int) -> Array:
    sums, counts = _trailing_sums(values, held, window)
    return np.asarray(sums / counts)


def _mean_and_variance(values: Array, held: int, window: int) -> tuple[Array, Array]:
    """The mean and the unbiased variance of each window. Too few values give no variance."""
    sums, counts = _trailing_sums(values, held, window)
    squares = _trailing_sums(values**2, held, window)[0]
    deviations = squares - sums**2 / counts
    deviations[deviations < 1e-12 * squares] = 0  # what rounding leaves of a constant
    variances = np.where(counts >= _FEWEST_FOR_A_SPREAD, deviations / (counts - 1), np.nan)
    return sums / counts, variances


@kernel(fastmath={"reassoc"})
def _trailing_sums(values: Array, start: int, window: int) -> tuple[Array, Array]:
    """The sum and number of the known values in the `window` that ends at each from `start` on.

    Each window is added up anew, since one huge energy would spoil a running sum for good.
    """
    sums, counts = np.empty(len(values) - start), np.empty(len(values) - start)
    addends, count = np.empty(len(values)), 0  # a kernel with np.where would import scipy.linalg
    for end in range(len(values)):
        addends[end] = 0.0 if np.isnan(values[end]) else values[end]
        count += not np.isnan(values[end])
        count -= end >= window and not np.isnan(values[end - window])
        if end >= start:
            part, total = addends[max(end + 1 - window, 0) : end + 1], 0.0
            for index in range(len(part)):
                total += part[index]
            sums[end - start], counts[end - start] = total, count
    return sums, counts


@kernel()
def _not_lately_seen(numbers: Array, lately: Array) -> Array:
    """Which `numbers` are new. `lately` holds the latest distinct numbers, and is updated."""
    new = np.zeros(len(numbers), np.bool_)
    for index in range(len(numbers)):
        new[index] = numbers[index] not in lately
        if new[index]:
            for place in range(len(lately) - 1, 0, -1):
                lately[place] = lately[place - 1]
            lately[0] = numbers[index]
    return new
