"""The straight part of a smooth rising curve y(x), both scaled to about 0..1."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array

_STRETCH = 0.25  # of the peak
_STEADY = 1 / 3  # of the tolerance: a steady stretch's RMS distance from its line
_BENDS = 4  # times the tolerance: how far off the line the bends are fitted
_KNOTS = 40
_STILL = 1e-9  # of the range of x: a gauge too coarse to have moved
_STEADY_SLOPE = 0.03


@dataclass(frozen=True)
class Straight:
    first: int  # index of its first point
    last: int
    slope: float
    intercept: float


def straight_part(x: Array, y: Array, tolerance: float) -> Straight:
    """Where the curve keeps within `tolerance` of the line of its steepest steady stretch.

    A curve leaves its tangent slowly, so it has begun to bend well before it is a tolerance away.
    Each end is therefore moved back to where the slope of a fitted bend is 3 % off the line's.
    """
    slope, intercept, centre = _steepest_steady(x, y, tolerance)
    above = y - (slope * x + intercept)
    first, last = _band(above, centre, tolerance)
    near, far = _band(above, centre, _BENDS * tolerance)
    knots = np.unique(np.linspace(first, last, _KNOTS).round().astype(int)).tolist()
    lows, highs = knots if first > 0 else [first], knots if last < len(x) - 1 else [last]
    pairs = [(low, high) for low, high in product(lows, highs) if low <= high]
    fits = (_with_bends(x, y, slice(near, far + 1), *pair) for pair in pairs)
    _, low, high, slopes = min(fits, key=lambda fit: fit[0])
    steady = np.abs(slopes / slopes[low] - 1) <= _STEADY_SLOPE
    start, end = np.flatnonzero(steady)[[0, -1]]
    # A curve that bends throughout has no point where the bend begins, so it keeps its ends.
    weight = min(1, 2 * (high - low) / max(last - first, 1))
    trims = (weight * np.maximum([start - first, last - end], 0)).round().astype(int).tolist()
    return Straight(first + trims[0], last - trims[1], slope, intercept)


def _with_bends(
    x: Array, y: Array, rows: slice, low: int, high: int
) -> tuple[float, int, int, Array]:
    """Fit a line that turns into a parabola before `low` and after `high`, with no kink.

    Returns the misfit over `rows`, the two knots, and the slope at every point.
    """
    before, after = np.minimum(x - x[low], 0), np.maximum(x - x[high], 0)
    terms = np.column_stack([np.ones(len(x)), x, before**2, after**2])[rows]
    weights = np.linalg.lstsq(terms, y[rows])[0]
    slopes = weights[1] + 2 * (weights[2] * before + weights[3] * after)
    return float(np.sum((terms @ weights - y[rows]) ** 2)), low, high, slopes


def _steepest_steady(x: Array, y: Array, tolerance: float) -> tuple[float, float, int]:
    """The slope, intercept and middle point of the best stretch that rises by a quarter."""
    stops = np.searchsorted(np.maximum.accumulate(y), y + _STRETCH)
    stops = np.maximum(stops, np.arange(len(y)) + 2)
    stretches = [
        slice(start, stop + 1) for start, stop in enumerate(stops.tolist()) if stop < len(y)
    ]
    fits = []
    for rows in stretches or [slice(0, len(y))]:
        (spread_x, together), _ = np.cov(x[rows], y[rows])
        if np.ptp(x[rows]) > _STILL and together > 0:
            slope = together / spread_x
            rest = y[rows] - slope * x[rows]
            fits.append((slope, rest.mean(), (rows.start + rows.stop) // 2, rest.std()))
    if not fits:
        raise AecliError("the load has no steady rise", "Give the stages with --stages")
    steady = max(_STEADY * tolerance, 1.5 * min(each[3] for each in fits))
    return max(each[:3] for each in fits if each[3] <= steady)


def _band(above: Array, centre: int, tolerance: float) -> tuple[int, int]:
    """Compaction lies above the line and yield below. A curve that comes back has not left."""
    first = np.argmax(np.append(above[:centre] <= tolerance, True))
    last = len(above) - 1 - np.argmax(np.append(above[:centre:-1] >= -tolerance, True))
    return int(first), int(last)
