"""The Felicity and calm ratios of each cycle of a test."""

from functools import lru_cache

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array, Table
from aecli.stages.curves import load_column
from aecli.stages.load_path import Cycles
from aecli.stages.loading import Loading
from aecli.stages.readings import despiked

_LEVELS = 200  # a rise is divided into this many equal steps of load
_FEWEST_HITS = 5  # emission takes this many hits beyond the background
# The gain in log-likelihood over background alone that makes emission significant. Background
# reaches it in about 1 of 100 tests. It grows by ln(cycles), as each cycle is another chance.
_LEAST_GAIN = 6.5
# How emission per unit of load may grow from its onset: the weights of 1, u and u², where u runs
# from 0 at the onset to 1 at the top.
_GROWTHS = np.array([(1, 0, 0), (1, 1, 0), (1, 4, 0), (1, 0, 6), (0, 1, 0), (0, 0, 1)])
# With few hits, a late step and an early ramp fit equally well. These priors then favour the step.
# Once a cycle has an onset, its posterior is the prior of the next cycle.
_LOG_PRIORS = np.array([0.0, -1, -1, -1, -3, -3])
_MOST_DISFAVOURED = -8  # no log-prior falls lower, since the growth may change towards failure
_NEAR = 0.045  # an onset counts as correct within this share of the highest earlier load


def cycle_ratios(loading: Loading, time_s: Array) -> Table:
    """A row for each cycle of one specimen's curve, given the times of its hits or events.

    Felicity ratio = load at which significant emission resumes / highest earlier load. It is NaN
    in the first cycle and where nothing stands out of the background.

    Calm ratio = hits while unloading / all hits of the cycle. `net_calm_ratio` first subtracts the
    background from both counts. The background rate is that during loading, before the onsets.
    """
    if loading.load_path is None:
        remedy = "Label the hits with the press's own curve"
        raise AecliError(
            "the load signal is saturated, so the peaks of its cycles are unknown", remedy
        )
    curve, cycles, name = loading.curve, loading.load_path.cycles, load_column(loading.curve)
    load, time_s = despiked(curve[name]), np.sort(time_s[np.isfinite(time_s)])
    onset, onset_s = np.full((2, len(cycles)), np.nan)
    least_gain = _LEAST_GAIN + np.log(len(cycles))
    rising = _count(time_s, cycles.start_s, cycles.top_s)
    earlier_top = np.append(np.nan, np.maximum.accumulate(cycles.top)[:-1])
    zero, log_priors = loading.load_path.peak.zero, _LOG_PRIORS
    for cycle in np.flatnonzero(rising[1:] >= _FEWEST_HITS) + 1:
        first, last = np.searchsorted(curve["time_s"], [cycles.start_s[cycle], cycles.top_s[cycle]])
        highest = np.maximum.accumulate(load[first : last + 1])
        levels = np.linspace(highest[0], highest[-1], _LEVELS + 1)
        edges_s = np.interp(levels, highest, curve["time_s"][first : last + 1])
        counts = np.diff(np.searchsorted(time_s, edges_s))
        if (odds := _first_onset(counts, np.diff(edges_s), log_priors, least_gain)) is not None:
            step = _likeliest(odds.sum(axis=0), levels, _NEAR * (earlier_top[cycle] - zero))
            onset[cycle], onset_s[cycle] = levels[step], edges_s[step]
            growths = odds.sum(axis=1)
            log_priors = np.log(np.maximum(growths / growths.max(), np.exp(_MOST_DISFAVOURED)))
    return {
        "cycle": np.arange(1, len(cycles) + 1),
        "start_s": cycles.start_s,
        "top_s": cycles.top_s,
        "end_s": cycles.end_s,
        "hits": _count(time_s, cycles.start_s, cycles.end_s),
        f"top_{name}": cycles.top,
        f"earlier_top_{name}": earlier_top,
        f"onset_{name}": onset,
        "felicity_ratio": (onset - zero) / np.where(earlier_top > zero, earlier_top - zero, np.nan),
        "calm_ratio": _calm_ratio(cycles, time_s, 0.0),
        "net_calm_ratio": _calm_ratio(cycles, time_s, _background_hz(cycles, time_s, onset_s)),
    }


def _count(time_s: Array, start_s: Array, end_s: Array) -> Array:
    """How many of the sorted times lie in each interval [start_s, end_s)."""
    return np.asarray(np.searchsorted(time_s, end_s) - np.searchsorted(time_s, start_s))


def _background_hz(cycles: Cycles, time_s: Array, onset_s: Array) -> float:
    known = np.isfinite(onset_s)
    quiet_s = np.sum(onset_s[known] - cycles.start_s[known])
    return float(_count(time_s, cycles.start_s[known], onset_s[known]).sum() / (quiet_s or np.nan))


def _calm_ratio(cycles: Cycles, time_s: Array, background_hz: float) -> Array:
    unloading, whole = (
        _count(time_s, start_s, cycles.end_s) - background_hz * (cycles.end_s - start_s)
        for start_s in (cycles.unload_s, cycles.start_s)
    )
    known = (whole > 0) & (cycles.end_s > cycles.unload_s)
    return np.asarray(np.clip(unloading / np.where(known, whole, np.nan), 0, 1))


def _first_onset(
    counts: Array, durations_s: Array, log_priors: Array, least_gain: float
) -> Array | None:
    """The odds of each (growth, onset) for the hits of one rise, or None if all are background.

    The search is repeated below each onset found, so that a surge before failure does not hide
    the weaker emission that began earlier.
    """
    odds, step = None, len(counts)
    while (gains := _gains(counts[:step], durations_s[:step])).max(initial=0) >= least_gain:
        odds = np.exp(gains - gains.max() + log_priors[:, None])
        below = np.cumsum(odds.sum(axis=0))
        step = int(np.searchsorted(below, below[-1] / 2)) + 1
    return odds


def _likeliest(odds: Array, levels: Array, near: float) -> int:
    """The index of the level that most probably lies within `near` of the onset.

    `odds` are those of an onset at each of the `levels` from the second on.
    """
    onsets = levels[1 : len(odds) + 1]
    closeness = np.exp(-(((onsets[:, None] - onsets) / max(abs(near), 1e-12)) ** 4))
    return int(np.argmax(closeness @ odds)) + 1


def _gains(counts: Array, durations_s: Array) -> Array:
    """The log-likelihood ratio of each (growth, onset from step 1 on) against background alone.

    Hits are a Poisson process. The background has a constant rate in time, and the emission per
    unit of load follows one of `_GROWTHS`.
    """
    steps, total = len(counts), counts.sum()
    if total < _FEWEST_HITS or steps < 3 or durations_s.sum() <= 0:
        return np.empty(0)
    filled = np.flatnonzero(counts)
    background = np.maximum(durations_s / durations_s.sum(), 1e-12)
    # For each onset, the share of all hits that is background, judged by those before it.
    share = np.minimum(np.cumsum(counts)[:-1] / np.cumsum(background)[:-1] / total, 1)[:, None]
    emission = _emission(steps)[:, :, filled] / background[filled]
    gains = np.log(np.maximum(share + (1 - share) * emission, 1e-300)) @ counts[filled]
    gains[:, (1 - share[:, 0]) * total < _FEWEST_HITS - 1e-9] = -np.inf
    return np.asarray(gains)


@lru_cache(maxsize=32)
def _emission(steps: int) -> Array:
    """The share of the emission in each step, shaped (growth, onset from step 1 on, step)."""
    onsets = np.arange(1, steps)[:, None]
    u = np.maximum(np.arange(steps + 1) - onsets, 0) / (steps - onsets)
    integrals = np.tensordot(_GROWTHS, [u, u**2 / 2, u**3 / 3], 1)
    return np.asarray(np.diff(integrals) / integrals[..., -1:], np.float32)
