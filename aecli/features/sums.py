"""Sums over each hit's samples, in counts, from which the time-domain features follow."""

from typing import NamedTuple

import numpy as np

from aecli.compiled import kernel
from aecli.features.marks import Marks
from aecli.records.tables import Array


class Sums(NamedTuple):
    samples: Array
    peak: Array
    magnitude: Array  # Σ|x|
    root: Array  # Σ√|x|
    square: Array  # Σx²
    central2: Array  # Σ(x − mean)²
    central3: Array
    central4: Array
    zero_crossings: Array
    envelope: Array  # Σ of the peak of the half-cycle that each sample lies in
    counts: Array
    counts_to_peak: Array


@kernel(fastmath=True)
def _moments(values: Array) -> tuple[float, float, float, float, float, float]:
    total = magnitude = root = square = 0.0
    for index in range(len(values)):
        value = np.float64(values[index])
        total += value
        magnitude += abs(value)
        root += np.sqrt(abs(values[index]))
        square += value * value
    # In float32, so that a constant signal equals its mean exactly.
    mean = np.float32(total / len(values))
    central2 = central3 = central4 = 0.0
    for index in range(len(values)):
        deviation = np.float64(values[index] - mean)
        squared = deviation * deviation
        central2 += squared
        central3 += squared * deviation
        central4 += squared * squared
    return magnitude, root, square, central2, central3, central4


@kernel()
def _half_cycles(values: Array, ends: Array, peaks: Array) -> tuple[int, float]:
    """The number of zero crossings and the envelope's area. `ends` and `peaks` are scratch."""
    # Written without branches, since noise makes them unpredictable.
    bits = values.view(np.int32)
    crossings, peak, was_negative = np.uint64(0), np.int64(0), values[0] < 0
    for index in range(len(values)):
        negative = values[index] < 0
        crossings += np.uint64(negative != was_negative)
        peak = max(peak, (np.int64(crossings) << 32) | (bits[index] & 0x7FFFFFFF))
        ends[crossings], peaks[crossings] = index + 1, peak
        was_negative = negative
    heights = peaks.view(np.float32)
    area = np.float64(heights[0]) * ends[0]
    for cycle in range(1, np.int64(crossings) + 1):
        area += np.float64(heights[cycle]) * (ends[cycle] - ends[cycle - 1])
    return int(crossings), float(area)


@kernel()
def _excursions(values: Array, level: float, both_signs: bool) -> int:
    """How often the signal rises to `level` or, with `both_signs`, half of how often to ±level."""
    before, after = values[:-1], values[1:]
    up, down = int(values[0] >= level), int(values[0] <= -level)
    for index in range(len(after)):
        up += (before[index] < level) & (after[index] >= level)
        down += (before[index] > -level) & (after[index] <= -level)
    return (up + down + 1) // 2 if both_signs else up


@kernel()
def add_up(values: Array, marks: Marks, levels: Array, counts_both_signs: bool) -> Array:
    """The fields of `Sums` as rows, with a column per hit."""
    sums = np.empty((12, len(levels)))
    longest = 0
    for hit in range(len(levels)):
        longest = max(longest, marks.end[hit] - marks.first[hit])
    ends, peaks = np.empty(longest, np.int32), np.empty(longest, np.int32)
    for hit in range(len(levels)):
        first, peak, level = marks.first[hit], marks.peak[hit], levels[hit]
        span = values[first : marks.end[hit]]
        sums[0, hit], sums[1, hit] = len(span), abs(values[peak])
        for row, moment in enumerate(_moments(span)):
            sums[2 + row, hit] = moment
        sums[8, hit], sums[9, hit] = _half_cycles(span, ends, peaks)
        sums[10, hit] = _excursions(values[first : marks.last[hit] + 1], level, counts_both_signs)
        sums[11, hit] = _excursions(values[first : peak + 1], level, counts_both_signs)
    return sums
