"""A noisy series of readings: its spikes, its noise, its means and its corners."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aecli.records.tables import Array

_CLEAR_SWING = 12  # times the noise: more than the range of millions of noisy readings
_SPIKE = 0.1  # of the range
_MOST_SPIKES = 0.02  # of the readings
_WIDTHS = (41, 21, 11, 5)  # of a running median, in readings
_QUIET = 0.001  # of the range: less noise than this needs no smoothing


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


def denoised(values: Array) -> tuple[Array, float]:
    """A running median, which keeps drops and corners, and the noise that is left in it.

    The window is as wide as the noise calls for, unless that would remove more than the noise.
    """
    sigma, span = noise(values, order=4), np.ptp(values)
    needed = min(2 * (sigma / (_QUIET * span or 1)) ** 2, len(values) / 20)
    for width in (each for each in _WIDTHS if each <= needed):
        windows = sliding_window_view(np.pad(values, width // 2, mode="edge"), width)
        medians = np.partition(windows, width // 2)[:, width // 2].copy()
        if np.std(values - medians) <= 1.5 * sigma:
            return medians, sigma * math.sqrt(math.pi / 2 / width)
    # A coarse gauge repeats its readings, and flickers by one step.
    steps = np.abs(np.diff(values))
    coarse = np.mean(steps == 0) > 0.2 and steps.any()
    return values, max(sigma, min(steps[steps > 0].min(), 0.02 * span) / 5 if coarse else 0)


def local_means(along: Array, values: Array, at: Array, width: float) -> Array:
    """The means of `values` over windows around `at`, on an axis `along` that does not fall.

    Each reading is weighted by the length of axis that it covers, so dense logging adds no weight.
    """
    low, high = np.clip([at - width / 2, at + width / 2], along[0], along[-1])
    areas = np.append(0, np.cumsum(np.diff(along) * (values[1:] + values[:-1]) / 2))

    def area_to(ends: Array) -> Array:
        row = np.searchsorted(along, ends, side="right") - 1
        heights = (values[row] + np.interp(ends, along, values)) / 2
        return np.asarray(areas[row] + (ends - along[row]) * heights)

    means = np.interp(at, along, values)
    wide = high - low > 1e-9 * (along[-1] - along[0])  # a narrower window is lost in rounding
    np.divide(area_to(high) - area_to(low), high - low, out=means, where=wide)
    return np.asarray(means)


def corners(time_s: Array, values: Array, rows: Array, tolerance: float) -> Array:
    """`rows`, and enough further rows that lines between them fit `values` within `tolerance`.

    This is the method of Douglas and Peucker, which here splits all the lines at once.
    """
    rows = np.unique(np.concatenate([[0, len(values) - 1], rows])).astype(int)
    while True:
        off = np.abs(values - np.interp(time_s, time_s[rows], values[rows]))
        off[rows] = 0
        worst = np.repeat(np.maximum.reduceat(off, rows), np.diff(rows, append=len(off)))
        new = np.flatnonzero((off == worst) & (off > tolerance))
        if not len(new):
            return np.asarray(rows)
        rows = np.union1d(rows, new[np.diff(np.searchsorted(rows, new), prepend=0) > 0])


def runs(chosen: Array) -> list[tuple[int, int]]:
    """The first index and the stop of each unbroken run of true values."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
