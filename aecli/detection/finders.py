"""The methods that find hits in one channel, block by block.

A trigger says which samples are active, and a finder groups those into hits. A new method is a
function in `TRIGGERS`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from aecli import limits
from aecli.compiled import kernel
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table, concatenate
from aecli.settings.detect_hits import DEFAULT_HDT_US, DEFAULT_PRETRIGGER_US, DetectSettings

_ROUNDING = 1e-6  # a sample that equals the threshold must reach it
_LEAST_LEVEL = 1e-30  # a level of 0 would read as inactive
_QUANTISATION_POWER = 1 / 12
_FADED = 1e-8  # in a signal without noise, a hit ends at this share of its greatest power
_NONE = -1

HitTimes = tuple[int, int, int]  # in samples: definition time, lockout time, maximum duration


class Timing:
    """The times of `settings` at one sample rate. Every attribute is a length in samples."""

    def __init__(self, settings: DetectSettings, rate_hz: float) -> None:
        def samples(microseconds: float | None, default_us: float = 0, least: int = 1) -> int:
            microseconds = default_us if microseconds is None else microseconds
            return max(round(microseconds * 1e-6 * rate_hz), least)

        self.hdt = samples(settings.hdt_us, DEFAULT_HDT_US)
        self.hlt = samples(settings.hlt_us, least=0)
        self.floating_window = samples(settings.floating_window_us)
        self.sta, self.lta = samples(settings.sta_us), samples(settings.lta_us)

        # What is stored around a hit.
        self.pretrigger = samples(settings.pretrigger_us, DEFAULT_PRETRIGGER_US, least=0)
        self.posttrigger, self.shortest_stored = self.hdt, settings.min_samples
        if settings.method == "windows":
            self.pretrigger, self.posttrigger, self.shortest_stored = 0, 0, 1

        most, margins = limits.WAVEFORM_SAMPLES, self.pretrigger + self.hdt
        if settings.method == "floating":
            remedy = "Give a shorter --floating-window-us"
            limits.check(self.floating_window, most, "samples in the floating window", remedy)
        remedy = "Give a shorter --pretrigger-us or --hdt-us"
        limits.check(margins, most // 2, "samples around each hit", remedy)
        # The maximum duration is shortened if the stored waveform would exceed the size limit.
        self.longest = min(samples(settings.max_duration_us), most - margins)
        self.of_hits: HitTimes = self.hdt, self.hlt, self.longest


class Levels(NamedTuple):
    """One channel's levels, in counts."""

    dtype: np.dtype[Any]
    zero: float
    noise: float  # RMS
    threshold: float  # the lowest allowed, if the method sets its own; 0 for none


class Decided(NamedTuple):
    """A trigger's answer: a sample is active if its value lies outside the quiet range."""

    values: Array
    quiet_low: Any
    quiet_high: Any
    levels: Array  # the threshold at each sample, in counts


Trigger = Callable[[Array, bool], Decided]  # takes the next samples, and whether they are the last


def _where_set(levels: Array) -> Decided:
    return Decided(levels, np.float32(0), np.float32(0), levels)


def quiet_band(dtype: np.dtype[Any], zero: float | Array, threshold: float | Array) -> Array:
    """The lowest and highest sample with |sample − zero| < threshold, in the samples' own type."""
    reach = threshold * (1 - _ROUNDING)
    low, high = zero - reach, zero + reach
    if dtype.kind == "f":
        return np.array([low, high], dtype)
    least, most = np.iinfo(dtype).min, np.nextafter(np.iinfo(dtype).max + 1.0, 0)
    return np.asarray(np.clip([np.ceil(low), np.floor(high)], least, most).astype(dtype))


def fixed(settings: DetectSettings, timing: Timing, channel: Levels) -> Trigger:
    """Active where a sample reaches the threshold."""
    low, high = quiet_band(channel.dtype, channel.zero, channel.threshold)
    return lambda samples, final: Decided(
        samples, low, high, np.broadcast_to(channel.threshold, samples.shape)
    )


def floating(settings: DetectSettings, timing: Timing, channel: Levels) -> Trigger:
    """Active from β half-cycles in a row above the threshold until β in a row lie below it.

    A window's threshold is a multiple of its envelope's mean. The published method takes the mean
    of all local maxima. This takes one peak per half-cycle, weighted by its length, because raw
    samples never stay above a threshold.
    """
    window = timing.floating_window
    state = np.zeros(4)  # is active, contrary half-cycles in a row, their samples, threshold
    least = max(channel.threshold, _LEAST_LEVEL)
    rule = (window, settings.floating_factor, settings.consecutive, least)
    unfinished = np.empty(0, channel.dtype)  # a window's level is known only at its end

    def trigger(samples: Array, final: bool) -> Decided:
        nonlocal unfinished
        samples = np.concatenate([unfinished, samples]) if len(unfinished) else samples
        whole = len(samples) if final else len(samples) // window * window
        unfinished = samples[whole:].copy()
        return _where_set(_float(samples[:whole], channel.zero, *rule, state))

    return trigger


@kernel()
def _half_cycles(samples: Array, zero: float, ends: Array, peaks: Array) -> tuple[int, float]:
    """Fill in each half-cycle's end and peak. Return their number and the envelope's mean."""
    count, start, peak, area, previous = 0, 0, 0.0, 0.0, samples[0] - zero
    for index in range(len(samples) + 1):
        value = samples[index] - zero if index < len(samples) else 0.0
        silent = index > 0 and value == 0 and previous == 0
        if index == len(samples) or silent or (value < 0) != (previous < 0):
            ends[count], peaks[count] = index, peak
            area += peak * (index - start)
            count, start, peak = count + 1, index, 0.0
        peak, previous = max(peak, abs(value)), value
    return count, area / len(samples)


@kernel()
def _float(
    samples: Array, zero: float, window: int, factor: float, beta: int, least: float, state: Array
) -> Array:
    active, run, lag, level = state[0] > 0, int(state[1]), int(state[2]), state[3]
    levels, done = np.zeros(lag + len(samples), np.float32), 0
    room = min(window, len(samples))
    ends, peaks = np.empty(room, np.int64), np.empty(room)
    for start in range(0, len(samples), window):
        part = samples[start : start + window]
        count, mean = _half_cycles(part, zero, ends, peaks)
        if 2 * len(part) >= window or level == 0:  # a short last window keeps the level before
            level = max(factor * mean, least)
        for cycle in range(count):
            run = run + 1 if (peaks[cycle] > level) != active else 0
            if run == beta:
                active, run = not active, 0
            if run == 0:
                end = lag + start + ends[cycle]
                if active:
                    levels[done:end] = level
                done = end
    state[0], state[1], state[2], state[3] = active, run, len(levels) - done, level
    return levels[:done]


def sta_lta(settings: DetectSettings, timing: Timing, channel: Levels) -> Trigger:
    """Active from when STA/LTA, the ratio of two recursive averages of power, exceeds the on ratio.

    A hit's threshold is √(2 × on ratio × LTA), the amplitude of a sine that just triggers.
    """
    least = max(
        channel.threshold**2 / (2 * settings.on_ratio),
        _LEAST_LEVEL if channel.dtype.kind == "f" else _QUANTISATION_POWER,
    )
    # Starting both averages at the noise leaves no blind time at the start.
    state = np.array([channel.noise**2, channel.noise**2, 0, 0])  # STA, LTA, samples on, top STA
    weights = 1 / timing.sta, 1 / timing.lta
    rule = (*weights, settings.on_ratio, settings.off_ratio, timing.longest, least)
    return lambda samples, final: _where_set(_sta_lta(samples, channel.zero, *rule, state))


@kernel()
def _sta_lta(
    samples: Array,
    zero: float,
    short_weight: float,
    long_weight: float,
    on: float,
    off: float,
    longest: int,
    least: float,
    state: Array,
) -> Array:
    short, long, samples_on, top = state[0], state[1], int(state[2]), state[3]
    levels = np.zeros(len(samples), np.float32)
    for index in range(len(samples)):
        power = (samples[index] - zero) ** 2 + _LEAST_LEVEL**2  # keeps clear of denormals
        short = short * (1 - short_weight) + power * short_weight
        background = max(long, least)
        if short > (max(off * background, _FADED * top) if samples_on else on * background):
            samples_on, top = samples_on + 1, max(top, short)
            levels[index] = np.sqrt(2 * on * background)
        else:
            samples_on, top = 0, 0.0
        if not 0 < samples_on <= longest:  # the LTA is frozen during a hit, up to its longest
            long = long * (1 - long_weight) + power * long_weight
    state[0], state[1], state[2], state[3] = short, long, samples_on, top
    return levels


TRIGGERS: dict[str, Callable[[DetectSettings, Timing, Levels], Trigger]] = {
    "threshold": fixed,
    "floating": floating,
    "sta-lta": sta_lta,
}


class _WindowFinder:
    """Cuts fixed windows. It has the interface of `_TriggerFinder`."""

    def __init__(self, settings: DetectSettings) -> None:
        self.settled = self._seen = 0
        self._size = settings.window_samples
        self._hop = settings.hop_samples or self._size

    def feed(self, samples: Array, final: bool) -> Table:
        self._seen += len(samples)
        first = np.arange(self.settled, self._seen - self._size + 1, self._hop, dtype=np.int64)
        self.settled += len(first) * self._hop
        return {"first": first, "last": first + self._size - 1, "level": first * np.nan}


class _TriggerFinder:
    """Finds the hits of one channel, in one stretch without a gap."""

    def __init__(self, settings: DetectSettings, timing: Timing, channel: Levels) -> None:
        self._trigger = TRIGGERS[settings.method](settings, timing, channel)
        self._times = timing.of_hits
        self._state = np.array([_NONE, _NONE, 0], np.int64)  # first, last, end of the lockout
        self._decided = 0
        self._open_level = np.nan

    @property
    def settled(self) -> int:
        """No hit that is still to come begins before this sample."""
        return self._decided if self._state[0] == _NONE else int(self._state[0])

    def feed(self, samples: Array, final: bool) -> Table:
        """The hits that these samples complete: `first` and `last` sample, `level` in counts."""
        values, low, high, levels = self._trigger(samples, final)
        origin, self._decided = self._decided, self._decided + len(values)
        first, last = _group(values, low, high, origin, self._times, final, self._state)
        level = np.full(len(first), self._open_level)
        level[first >= origin] = levels[first[first >= origin] - origin]
        if self._state[0] >= origin:
            self._open_level = float(levels[self._state[0] - origin])
        return {"first": first, "last": last, "level": level}


Finder = _WindowFinder | _TriggerFinder


def finder(settings: DetectSettings, timing: Timing, channel: Levels) -> Finder:
    if settings.method == "windows":
        return _WindowFinder(settings)
    return _TriggerFinder(settings, timing, channel)


def in_records(
    settings: DetectSettings, timing: Timing, records: Waveforms, thresholds: Array, noises: Array
) -> Table:
    """The hits of whole records of one rate, as a finder gives them, and each hit's `row`."""
    samples, offsets, zeros = records.samples, records.offsets, records.zero_count
    if settings.method == "threshold":  # it has no memory, so one loop serves all records
        low, high = quiet_band(samples.dtype, zeros, thresholds)
        row, first, last = _group_records(samples, offsets, low, high, timing.of_hits)
        return {"first": first, "last": last, "level": thresholds[row], "row": row}
    found = []
    for number, levels in enumerate(zip(zeros, noises, thresholds, strict=True)):
        own = finder(settings, timing, Levels(samples.dtype, *levels))
        found.append(own.feed(records.counts(number), final=True))
    counts = [len(each["first"]) for each in found]
    return concatenate(found) | {"row": np.repeat(np.arange(len(records)), counts)}


@kernel(inline="always")
def _any_active(values: Array, start: int, count: int, low: Any, high: Any) -> bool:
    found = False
    for index in range(count):
        value = values[np.uint64(start + index)]  # unsigned, or numba's wrap-around prevents SIMD
        found |= (value < low) | (value > high)
    return found


@kernel(inline="always")
def _first_active(values: Array, start: int, stop: int, low: Any, high: Any) -> int:
    """The first active sample, or `_NONE`. Quiet samples are skipped in blocks, for speed."""
    while start + 256 <= stop and not _any_active(values, start, 256, low, high):
        start += 256
    while start + 64 <= stop and not _any_active(values, start, 64, low, high):
        start += 64
    while start < stop and not _any_active(values, start, 1, low, high):
        start += 1
    return start if start < stop else _NONE


@kernel(inline="always")
def _last_active(values: Array, start: int, stop: int, low: Any, high: Any) -> int:
    while stop - 64 >= start and not _any_active(values, stop - 64, 64, low, high):
        stop -= 64
    while stop > start and not _any_active(values, stop - 1, 1, low, high):
        stop -= 1
    return stop - 1 if stop > start else _NONE


@kernel()
def _group(
    values: Array, low: Any, high: Any, origin: int, times: HitTimes, final: bool, state: Array
) -> tuple[Array, Array]:
    """The first and last samples of the hits that close. values[0] is sample number `origin`."""
    hdt, hlt, longest = times
    first, last, locked_until = state[0], state[1], state[2]
    size, at, count = len(values), 0, 0
    room = size // min(hdt, longest) + 2
    firsts, lasts = np.empty(room, np.int64), np.empty(room, np.int64)
    while True:
        if first == _NONE:
            index = _first_active(values, max(at, locked_until - origin), size, low, high)
            if index == _NONE:
                break
            first, last, at = origin + index, origin + index, index + 1
        # Only the latest crossing within the definition time matters, so search backwards.
        deadline = min(last + hdt + 1, first + longest) - origin
        stop = min(deadline, size)
        index, at = _last_active(values, at, stop, low, high), stop
        if index != _NONE:
            last = origin + index
        elif deadline <= size or final:
            firsts[count], lasts[count] = first, last
            first, locked_until, count = _NONE, origin + deadline + hlt, count + 1
        else:
            break
    state[0], state[1], state[2] = first, last, locked_until
    return firsts[:count], lasts[:count]


@kernel()
def _group_records(
    samples: Array, offsets: Array, low: Array, high: Array, times: HitTimes
) -> Array:
    """The record, first sample and last sample of each hit, as rows."""
    hdt, _, longest = times
    found = np.empty((3, len(samples) // min(hdt, longest) + 2 * len(low)), np.int64)
    count, state = 0, np.empty(3, np.int64)
    for row in range(len(low)):
        state[0], state[1], state[2] = _NONE, _NONE, 0
        record = samples[offsets[row] : offsets[row + 1]]
        firsts, lasts = _group(record, low[row], high[row], 0, times, True, state)
        for hit in range(len(firsts)):
            found[0, count], found[1, count], found[2, count] = row, firsts[hit], lasts[hit]
            count += 1
    return found[:, :count]
