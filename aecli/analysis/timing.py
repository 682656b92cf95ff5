"""Event rates before and after a specimen's failure, and the intervals between its events.

All of it describes a finished test. None of it is a forecast.
"""

import math
from dataclasses import dataclass

import numpy as np

from aecli.records.tables import Array, Table
from aecli.stages.curves import load_column
from aecli.stages.loading import Loading
from aecli.stages.segments import DROP

FEWEST_EVENTS = 50

_BINS_PER_DECADE = 4
_FEWEST_IN_A_BIN = 5
_FEWEST_BINS = 6  # of a power law: 1.5 decades
_STRAIGHT = 1.3  # a rate may miss the law by this factor, in addition to chance
_FEWEST_TICKS = 2  # on a coarse clock, intervals up to this many ticks are left out
_BUSY = 2  # the busiest moment marks a failure only if it has this many times the mean rate
_LATEST = 20  # the current rate is estimated from this many events


@dataclass(frozen=True)
class Failure:
    time_s: float
    name: str  # what marks it
    step_s: float = 0.0  # how well the time is known, as from the step between the load's readings


@dataclass(frozen=True)
class PowerLaw:
    """rate = rate_at_1_s_hz × (lag / 1 s)^−exponent, which is Omori's law far from its start."""

    exponent: float
    exponent_error: float  # it includes the change when a quarter of the range is left out
    rate_at_1_s_hz: float
    start_s: float
    end_s: float


def find_failure(time_s: Array, loading: Loading | None) -> Failure | None:
    """The steepest point of the load's largest drop after its peak, or else the peak.

    Without a known peak, the middle of the densest twentieth of the events is used. The result
    is None if the specimen did not break, or if there is no known peak and the rate is steady.
    """
    if loading and loading.load_path and np.isnan(loading.load_path.peak.time_s):
        return None
    if not (loading and loading.load_path and loading.peak):
        run = min(max(len(time_s) // 20, _LATEST), len(time_s) - 1)
        first = int(np.argmin(took_s := time_s[run:] - time_s[: len(time_s) - run]))
        if _BUSY * took_s[first] * len(time_s) > run * np.ptp(time_s):
            return None
        return Failure(float(time_s[first + run // 2]), "the busiest moment", took_s[first])
    read_s, load = loading.curve["time_s"], loading.curve[load_column(loading.curve)]
    drops = [
        (a, b) for a, b in loading.load_path.segments.of(DROP) if read_s[b] > loading.peak.time_s
    ]
    if not drops:
        return Failure(loading.peak.time_s, "the peak", float(np.median(np.diff(read_s))))
    first, last = max(drops, key=lambda rows: load[rows[0]] - load[rows[1]])
    row = first + int(np.argmin(np.diff(load[first : last + 1])))
    before_s, after_s = read_s[row : row + 2].tolist()
    return Failure((before_s + after_s) / 2, "the load's drop", after_s - before_s)


def rates(lag_s: Array, shortest_s: float = 0.0) -> Table:
    """The event rate in logarithmic bins of the time from the failure. Empty for too few events."""
    lag_s = np.sort(lag_s[lag_s > shortest_s])
    if len(lag_s) < 2 * _FEWEST_IN_A_BIN or lag_s[_FEWEST_IN_A_BIN] == lag_s[-1]:
        return {}
    edges_s = _edges(lag_s[_FEWEST_IN_A_BIN], lag_s[-1])
    counts = np.histogram(lag_s, edges_s)[0]
    return _bins(edges_s) | {"events": counts, "event_rate_hz": counts / np.diff(edges_s)}


def power_law(binned: Table) -> PowerLaw | None:
    """The law of the longest run of bins that lie on one line, if that spans 1.5 decades."""
    counts = binned.get("events", np.empty(0))
    for length in range(len(counts), _FEWEST_BINS - 1, -1):
        for first in range(len(counts) - length + 1):
            run = slice(first, first + length)
            if counts[run].min() < _FEWEST_IN_A_BIN:
                continue
            x, y = np.log(binned["middle_s"][run]), np.log(binned["event_rate_hz"][run])
            allowed = np.hypot(math.log(_STRAIGHT), 3 / np.sqrt(counts[run]))
            line, covariance = np.polyfit(x, y, 1, w=1 / allowed, cov=True)
            if np.all(np.abs(y - np.polyval(line, x)) <= allowed):
                ends_s = binned["start_s"][first], binned["end_s"][run][-1]
                inner = slice(length // 4, None), slice(-(length // 4))
                others = [np.polyfit(x[n], y[n], 1, w=1 / allowed[n])[0] for n in inner]
                error = math.hypot(math.sqrt(covariance[0, 0]), np.abs(others - line[0]).max())
                return PowerLaw(-line[0], error, math.exp(line[1]), *ends_s)
    return None


def intervals(time_s: Array) -> Table:
    """The probability density of the time between events, and that of independent events.

    A changing rate alone makes the density look like a power law. So the reference assumes that
    each event occurs at random, at the rate of the 20 events before it. If those took the time T,
    the next interval exceeds τ with the probability (1 + τ / T)^−20.
    """
    gaps_s, took_s = np.diff(time_s)[_LATEST:], (time_s[_LATEST:] - time_s[:-_LATEST])[:-1]
    gaps_s, took_s = gaps_s[took_s > 0], took_s[took_s > 0]
    if len(positive_s := gaps_s[gaps_s > 0]) < 2 or positive_s.max() < 1.01 * positive_s.min():
        return {}
    edges_s = _edges(positive_s.min(), positive_s.max())
    if len(positive_s) < len(gaps_s):  # rounded times pile up at the first few ticks of their clock
        ticks = np.unique(np.round(edges_s / edges_s[0]))
        edges_s = edges_s[0] * (ticks[ticks >= _FEWEST_TICKS] + 0.5)
    if len(edges_s) < 2:
        return {}
    counts, widths_s = np.histogram(gaps_s, edges_s)[0], np.diff(edges_s)
    longer = [np.mean((1 + edge_s / took_s) ** -_LATEST) for edge_s in edges_s]
    return _bins(edges_s) | {
        "events": counts,
        "density_per_s": counts / len(gaps_s) / widths_s,
        "independent_density_per_s": -np.diff(longer) / widths_s,
    }


def _edges(low: float, high: float) -> Array:
    return np.geomspace(low, high, 1 + math.ceil(_BINS_PER_DECADE * math.log10(high / low)))


def _bins(edges_s: Array) -> Table:
    start_s, end_s = edges_s[:-1], edges_s[1:]
    return {"start_s": start_s, "end_s": end_s, "middle_s": np.sqrt(start_s * end_s)}
