"""The onset by Akaike's information criterion, on a window that ends at the peak."""

import numpy as np

from aecli.compiled import kernel
from aecli.features.marks import Marks
from aecli.records.tables import Array

_SHORTEST_PART = 2  # one sample has no variance
_REACH = 2**18  # samples either side of the first crossing: bounds the memory of a long hit
_FLOOR = 1e-12  # of the squared peak: keeps the logarithm of digital silence finite
_QUANTISATION_VARIANCE = 1 / 12


def pick_onsets(values: Array, starts: Array, marks: Marks, quantised: bool) -> Array:
    """The k that minimises k ln var(x[:k]) + (N − k − 1) ln var(x[k:]), or NaN if N < 4.

    x runs from `starts` to the peak, and the result is an index into `values`.
    """
    starts = np.maximum(starts, marks.loud_first - _REACH)
    lasts = np.maximum(np.minimum(marks.peak, marks.loud_first + _REACH), starts)
    bounds = np.zeros(len(starts) + 1, np.int64)
    np.cumsum(lasts + 1 - starts, out=bounds[1:])
    variances = np.empty((2, bounds[-1]), np.float32)
    least = _QUANTISATION_VARIANCE * quantised
    _split_variances(values, starts, bounds, values[marks.peak], least, variances)
    np.log(variances, out=variances)  # NumPy's logarithm is vectorised, numba's is not
    return np.asarray(starts + _best_splits(variances, bounds))


@kernel(fastmath=True)
def _split_variances(
    values: Array, starts: Array, bounds: Array, peaks: Array, least: float, out: Array
) -> None:
    """At position k − 1 of each window: var(x[:k]) and var(x[k:]), over the peak's square."""
    longest = 0
    for hit in range(len(starts)):
        longest = max(longest, bounds[hit + 1] - bounds[hit])
    sums, squares = np.empty(longest), np.empty(longest)
    for hit in range(len(starts)):
        size = bounds[hit + 1] - bounds[hit]
        window = values[starts[hit] : starts[hit] + size]
        total = square = 0.0
        for index in range(size):
            value = np.float64(window[index])
            total += value
            square += value * value
            sums[index], squares[index] = total, square
        scale = 1 / max(np.float64(peaks[hit]) ** 2, 1e-100)
        floor = max(least * scale, _FLOOR)
        left, right = out[0, bounds[hit] : bounds[hit + 1]], out[1, bounds[hit] : bounds[hit + 1]]
        for index in range(size):
            share, rest = 1 / (index + 1), 1 / max(size - index - 1, 1)
            before = squares[index] * share - (sums[index] * share) ** 2
            after = (square - squares[index]) * rest - ((total - sums[index]) * rest) ** 2
            left[index], right[index] = max(before * scale, floor), max(after * scale, floor)


@kernel()
def _best_splits(logs: Array, bounds: Array) -> Array:
    splits = np.full(len(bounds) - 1, np.nan)
    for hit in range(len(splits)):
        left, right = logs[0, bounds[hit] : bounds[hit + 1]], logs[1, bounds[hit] : bounds[hit + 1]]
        size, lowest, best = len(left), np.inf, -1
        for k in range(_SHORTEST_PART, size - _SHORTEST_PART + 1):
            at = np.uint64(k - 1)
            criterion = k * np.float64(left[at]) + (size - k - 1) * np.float64(right[at])
            if criterion < lowest:
                lowest, best = criterion, k
        if best >= 0:
            splits[hit] = best
    return splits


@kernel()
def after_padding(values: Array, starts: Array, peaks: Array) -> Array:
    """Each window's start, moved past the zeros that it begins with."""
    moved = starts.copy()
    for hit in range(len(moved)):
        while moved[hit] < peaks[hit] and values[moved[hit]] == 0:
            moved[hit] += 1
    return moved
