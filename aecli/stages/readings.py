"""A noisy series of readings: its spikes, its noise, its turning points and its plateaus."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aecli.records.tables import Array

_CLEAR_SWING = 12  # times the noise: more than the range of millions of noisy readings

_SPIKE = 0.1  # of the range
_MOST_SPIKES = 0.02  # of the readings
_NOISE_BAND = 8  # times the noise: how far a plateau's readings lie below the highest
_FEWEST_HELD = 10  # readings
# A plateau spends nearly as long within a band below its top as within four times that band.
# The ratio is 0.25 for a sharp peak and 0.5 for a rounded one. Wider bands allow for drift and
# overshoot, and so need a clearer ratio.
_LEAST_RATIO_BY_BAND = {0.005: 0.8, 0.02: 0.9, 0.05: 0.97}


def despiked(values: Array) -> Array:
    """`values` with each spike of one or two readings replaced by the local median."""
    median = np.median(sliding_window_view(np.pad(values, 2, mode="edge"), 5), axis=1)
    spike = np.abs(values - median) > _SPIKE * np.ptp(median)
    # Where they are many, they are the tops of cycles that have few readings each.
    return values if spike.mean() > _MOST_SPIKES else np.where(spike, median, values)


def noise(values: Array, order: int = 2) -> float:
    """The standard deviation of white noise on a smooth trend, in the unit of `values`.

    σ = median |n-th difference| / (0.6745 √C(2n, n)). A higher `order` n ignores sharper bends.
    """
    if len(values) <= order:
        return 0.0
    spread = 0.6745 * math.sqrt(math.comb(2 * order, order))
    return float(np.median(np.abs(np.diff(values, order))) / spread)


def least_swing(values: Array) -> float:
    """The largest swing that noise alone may make, even where a cycle has few readings."""
    return _CLEAR_SWING * noise(values, order=4)


def turning_points(values: Array, least: float) -> tuple[Array, Array]:
    """The rows of the tops and of the troughs between them, ignoring swings of `least` or less.

    There is one top more than troughs: the first or the last reading may count as a top.
    """
    moves = np.flatnonzero(np.diff(values))
    rises = values[moves + 1] > values[moves]
    rows = [0, *moves[1:][rises[1:] != rises[:-1]].tolist(), len(values) - 1]
    turns, sign, extreme = [0], 1, float(values[0])  # the last turn is the running extreme
    for row, value in zip(rows, values[rows].tolist(), strict=True):
        if sign * (value - extreme) > 0:
            turns[-1], extreme = row, value
        elif sign * (extreme - value) > least:
            turns.append(row)
            sign, extreme = -sign, value
    tops = np.array(turns[::2])
    return tops, np.array(turns[1::2][: len(tops) - 1], int)


def plateau(time_s: Array, values: Array, span: float, sigma: float) -> tuple[int, int] | None:
    """The first and last row at which `values` are held at their top, if they are.

    `span` is the range of the whole record and `sigma` its noise.
    """
    if len(values) < _FEWEST_HELD:
        return None
    steps = np.diff(time_s, prepend=-np.inf, append=np.inf)
    weights = np.minimum(steps[:-1], steps[1:])  # the time that a reading stands for, gaps aside
    below = values.max() - values
    for share, least_ratio in _LEAST_RATIO_BY_BAND.items():
        band = max(share * span, _NOISE_BAND * sigma)
        near = np.flatnonzero(below <= band)
        wider_s = weights[below <= 4 * band].sum()
        if len(near) >= _FEWEST_HELD and weights[near].sum() >= least_ratio * wider_s:
            return int(near[0]), int(near[-1])
    return None
