"""Where each hit lies in its waveform, the sums over its samples, and its AIC onset.

`values` are the joined waveforms of a batch, in counts from zero.
"""

from typing import NamedTuple

import numpy as np

from aecli.compiled import kernel, quick_log
from aecli.records.tables import Array

# Without a threshold, the loud part of a record is what reaches this share of its peak.
_LOUD_SHARE = 0.25
_TRIGGER_LAG = 8  # an instrument's trigger may follow the first crossing by a few samples

_SHORTEST_PART = 2  # one sample has no variance
_REACH = 2**18  # samples either side of the first crossing: bounds the memory of a long hit
_FLOOR = 1e-12  # of the squared peak: keeps the logarithm of digital silence finite
_QUANTISATION_VARIANCE = 1 / 12


class Marks(NamedTuple):
    """Indices into the joined samples, one per hit."""

    first: Array
    peak: Array
    last: Array
    end: Array  # sums run from `first` to just before here
    loud_first: Array  # the spectrum is that of loud_first..loud_last
    loud_last: Array
    own_first: Array  # before here, and from `own_end` on, the record may hold other hits
    own_end: Array
    timed: Array  # whether `first` and `last` come from a threshold, or are the record's ends
    has_ended: Array  # whether the record goes on for a hit definition time after `last`


@kernel()
def centred(samples: Array, offsets: Array, zero_count: Array, scales: Array, out: Array) -> None:
    """Write to `out` each waveform's counts from its zero, with the sign of its volts."""
    for hit in range(len(zero_count)):
        source, target = samples[offsets[hit] : offsets[hit + 1]], out[offsets[hit] :]
        zero, sign = zero_count[hit], -1.0 if scales[hit] < 0 else 1.0
        for index in range(len(source)):
            target[index] = (source[index] - zero) * sign


@kernel()
def peak_index(values: Array) -> int:
    """The first index of the largest magnitude. Magnitudes order as their bits do."""
    bits = values.view(np.int32)
    best = np.int64(0)
    for index in range(len(bits)):
        best = max(best, (np.int64(bits[index] & 0x7FFFFFFF) << 32) - index)
    return int(-best & 0xFFFFFFFF)


@kernel()
def _first_crossing(values: Array, level: float, start: int, stop: int) -> int:
    for index, value in enumerate(values[start:stop]):
        if abs(value) >= level:
            return start + index
    return -1


@kernel()
def _last_crossing(values: Array, level: float, first: int, gap: int) -> int:
    """The last crossing before more than `gap` samples pass without one."""
    last = first
    while True:
        ahead = values[last + 1 : last + 1 + gap]
        step = len(ahead)
        while step > 0 and abs(ahead[np.uint64(step - 1)]) < level:
            step -= 1
        if step == 0:
            return last
        last += step


@kernel()
def mark_hits(
    values: Array,
    offsets: Array,
    triggers: Array,
    levels: Array,
    gaps: Array,
    known_lengths: Array,
    ends_late: bool,
    recrosses: bool,
    starts_at_trigger: bool,
    energy_runs_on: bool,
) -> Marks:
    """Mark each waveform, none of which is empty.

    `levels` are thresholds in counts, or NaN. `gaps` are hit definition times in samples, or -1.
    `known_lengths` are the lengths that detect-hits found, or 0. With `ends_late`, those lengths
    run past the last crossing. With `recrosses`, the maker defines a crossing differently, so the
    last crossing is found again, and the hit may end sooner.
    """
    count = len(triggers)
    found = np.empty((8, count), np.int64)
    timed, has_ended = np.zeros((2, count), np.bool_)
    for hit in range(count):
        record = values[offsets[hit] : offsets[hit + 1]]
        size, level, trigger = len(record), levels[hit], triggers[hit]
        gap = gaps[hit] if gaps[hit] >= 0 else size
        first, last = -1, -1
        if level > 0 and known_lengths[hit] > 0:
            first, last = trigger, min(trigger + known_lengths[hit], size) - 1
            if ends_late:
                crossing = _last_crossing(record[: last + 1], level, first, size)
                last = crossing if crossing > first else last
            elif recrosses and abs(record[first]) + 1 >= level:
                last = _last_crossing(record[: last + 1], level, first, gap)
        elif level > 0:
            earliest = max(trigger - _TRIGGER_LAG, 0)
            first = trigger if starts_at_trigger else _first_crossing(record, level, earliest, size)
            last = _last_crossing(record, level, first, gap) if first >= 0 else -1
        timed[hit] = first >= 0
        if not timed[hit]:
            first, last = 0, size - 1
        end = min(last + 1 + (max(gaps[hit], 0) if energy_runs_on else 0), size)
        peak = first + peak_index(record[first : last + 1])
        loud_first, loud_last = first, last
        if not timed[hit]:
            loud = _LOUD_SHARE * abs(record[peak])
            loud_first = _first_crossing(record, loud, 0, size)
            loud_last = _last_crossing(record, loud, peak, size)
        own_first, own_end = max(first - gap, 0), min(last + 1 + gap, size)
        has_ended[hit] = last + gap < size
        marks = first, peak, last, end, loud_first, loud_last, own_first, own_end
        for row, mark in enumerate(marks):
            found[row, hit] = offsets[hit] + mark
    return Marks(
        found[0],
        found[1],
        found[2],
        found[3],
        found[4],
        found[5],
        found[6],
        found[7],
        timed,
        has_ended,
    )


class Sums(NamedTuple):
    """Sums over each hit's samples x, from which the time-domain features follow."""

    samples: Array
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
    early_magnitude: Array  # Σ|x| of the first samples, which a maker's energies may leave out
    early_square: Array  # Σx² of those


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
def _rises(values: Array, level: float) -> int:
    """How often the signal rises to `level`."""
    before, after = values[:-1], values[1:]
    count = int(values[0] >= level)
    for index in range(len(after)):
        count += (before[index] < level) & (after[index] >= level)
    return count


@kernel()
def _loud_cycles(values: Array, level: float) -> int:
    """Half of the half-cycles that reach ±`level`, rounded up.

    The counter re-arms only where the signal crosses zero, so a ripple on a crest counts once.
    """
    count, armed, was_negative = 0, True, values[0] < 0
    for value in values:
        armed |= (value < 0) != was_negative
        loud, was_negative = abs(value) >= level, value < 0
        count += armed & loud
        armed &= not loud
    return (count + 1) // 2


@kernel()
def add_up(values: Array, marks: Marks, levels: Array, by_zeros: bool, energy_lag: int) -> Array:
    """The fields of `Sums` as rows. With `by_zeros`, the counter re-arms at zero crossings."""
    sums = np.zeros((13, len(levels)))
    ends, peaks = np.empty(len(values), np.int32), np.empty(len(values), np.int32)
    for hit in range(len(levels)):
        first, peak, level = marks.first[hit], marks.peak[hit], levels[hit]
        span = values[first : marks.end[hit]]
        sums[0, hit] = len(span)
        for row, moment in enumerate(_moments(span)):
            sums[1 + row, hit] = moment
        sums[7, hit], sums[8, hit] = _half_cycles(span, ends, peaks)
        for row, last in ((9, marks.last[hit]), (10, peak)):
            part = values[first : last + 1]
            sums[row, hit] = _loud_cycles(part, level) if by_zeros else _rises(part, level)
        for value in span[: min(energy_lag, len(span) - 1) if marks.timed[hit] else 0]:
            sums[11, hit] += abs(value)
            sums[12, hit] += np.float64(value) ** 2
    return sums


def pick_onsets(values: Array, starts: Array, marks: Marks, quantised: bool) -> Array:
    """The onset by Akaike's information criterion, as an index into `values`.

    It is the k that minimises k ln var(x[:k]) + (N − k − 1) ln var(x[k:]), where the N samples x
    run from `starts` to the peak. It is NaN if N < 4.
    """
    starts = np.maximum(starts, marks.loud_first - _REACH)
    lasts = np.maximum(np.minimum(marks.peak, marks.loud_first + _REACH), starts)
    scratch = np.empty((3, (lasts + 1 - starts).max()))
    least = _QUANTISATION_VARIANCE * quantised
    splits = _best_splits(values, starts, lasts, values[marks.peak], least, scratch)
    return np.asarray(starts + splits)


@kernel(fastmath={"reassoc", "contract", "arcp"})
def _best_splits(
    values: Array, starts: Array, lasts: Array, peaks: Array, least: float, scratch: Array
) -> Array:
    splits, sums, squares, criteria = np.empty(len(starts)), scratch[0], scratch[1], scratch[2]
    for hit in range(len(starts)):
        window, total, square = values[starts[hit] : lasts[hit] + 1], 0.0, 0.0
        for index in range(len(window)):
            total = sums[index] = total + window[index]
            square = squares[index] = square + np.float64(window[index]) ** 2
        floor = max(least, _FLOOR * max(np.float64(peaks[hit]) ** 2, 1e-100))
        for index in range(len(window) - 1):
            k = float(np.int32(index + 1))  # SIMD converts only 32-bit integers
            rest = len(window) - k
            before = squares[index] / k - (sums[index] / k) ** 2
            after = (square - squares[index]) / rest - ((total - sums[index]) / rest) ** 2
            # Dividing by the floor makes silent parts tie exactly, so the first k wins.
            before, after = max(before / floor, 1.0), max(after / floor, 1.0)
            criteria[index] = k * quick_log(before) + (rest - 1) * quick_log(after)
        lowest, splits[hit] = np.inf, np.nan
        for index in range(_SHORTEST_PART - 1, len(window) - _SHORTEST_PART):
            if criteria[index] < lowest:
                lowest, splits[hit] = criteria[index], index + 1
    return splits


@kernel()
def after_padding(values: Array, starts: Array, peaks: Array) -> Array:
    """Each window's start, moved past the zeros that it begins with."""
    moved = starts.copy()
    for hit in range(len(moved)):
        while moved[hit] < peaks[hit] and values[moved[hit]] == 0:
            moved[hit] += 1
    return moved
