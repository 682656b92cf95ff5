"""The b-value: the slope of the Gutenberg–Richter law, with the magnitude M = dB / 20.

`events` is a table in time order, as `catalogue` makes it, with `time_s`, `amplitude_db`,
`threshold_db` and `clipped`. Mc is the completeness level, above which no event is missed.
"""

import math
from dataclasses import dataclass

import numpy as np

from aecli.analysis.activity import window_ends
from aecli.errors import AecliError
from aecli.records.tables import Array, Table, row_count, take

FEWEST_EVENTS = 50
DB_PER_MAGNITUDE = 20
LEAST_RISE_DB = 4  # for b-positive: 0.2 in magnitude, since detection fades over a few dB
# Rounded amplitudes miss their grid by less than this share of a step on average. Others miss it by
# a quarter of a step.
OFF_GRID = 0.1

_OTHER_COMPLETENESS_DB = 10  # the error covers choices of Mc up to this much higher
_MODE_WIDTH_DB = 3  # the mode is sought over this width, since single bins are too noisy
_MOST_ABOVE_MODE_DB = 5
_FEWEST_FOR_COMPLETENESS = 300  # a window's Mc is found in at least this many of the latest events
_LONGEST_WINDOW = 5000  # this many events give b to 1.4 %
_AGREEING_ERRORS = 3  # with 2.5, a constant b would fluctuate twice as much by chance
_HIGHEST_DB = 200  # 10 kV
_ROUNDING_DB = 1e-3
_FEWEST_LEVELS = 6  # it takes this many distinct amplitudes to show a grid
_STRAYS = 0.01  # this share of the amplitudes may lie between a grid's steps
_THRESHOLD_ROUNDING_DB = 0.1  # instruments store a threshold of 36 dB as a whole number of µV


class NoBValue(AecliError):
    """These events have no b-value."""


@dataclass(frozen=True)
class Law:
    """The law fitted to the events at or above `completeness_db`."""

    b: float
    error: float  # √(sampling_error² + completeness_error²)
    sampling_error: float  # b / √n
    completeness_error: float  # root mean square of b's change when Mc is 1 to 10 dB higher
    events: int
    completeness_db: float
    step_db: float  # what the amplitudes are rounded to; 0 if they are not


def aki_b(mean_excess_db: Array | float, step_db: float = 0.0) -> Array:
    """Aki's maximum-likelihood b = log₁₀e / (mean M − (Mc − ΔM/2)), with Utsu's ΔM for rounding.

    `mean_excess_db` is the mean of amplitude − Mc over the events at or above Mc.
    """
    excess = (np.asarray(mean_excess_db) + step_db / 2) / DB_PER_MAGNITUDE
    return np.asarray(math.log10(math.e) / np.where(excess > 1e-9, excess, np.nan))


def fit_law(events: Table, completeness_db: float | None = None) -> Law:
    """The law of all the events. Mc is found, unless `completeness_db` gives it."""
    events = _measured(events)
    amplitude_db, step_db = events["amplitude_db"], amplitude_step_db(events["amplitude_db"])
    threshold_db = float(np.fmax.reduce(events["threshold_db"]))
    if completeness_db is None:
        _refuse_pile_at_top(amplitude_db[~events["clipped"]], step_db)
        completeness_db = _found_completeness_db(amplitude_db[~events["clipped"]], step_db)
    elif completeness_db < threshold_db - _THRESHOLD_ROUNDING_DB:
        raise AecliError(
            f"has thresholds of up to {threshold_db:.1f} dB, so weaker events are missing",
            f"Give --completeness-db {threshold_db:.1f} or more, or leave it out",
        )
    remedy = "Give a lower --completeness-db"
    if completeness_db <= threshold_db + _THRESHOLD_ROUNDING_DB:
        remedy = "That level is the highest threshold in use. Choose another figure or time range"
    level_db = _up_to_grid(np.fmax(completeness_db, threshold_db), amplitude_db[0], step_db)
    complete = amplitude_db >= level_db - _ROUNDING_DB
    where = f"at or above {level_db:.1f} dB"
    _require_enough(int(np.sum(complete & ~events["clipped"])), where, remedy)
    if np.ptp(amplitude_db[complete]) <= _ROUNDING_DB:
        finding = f"all events {where} have the same amplitude, so they have no b-value"
        raise NoBValue(finding, "Check the signal for clipping, or give a lower --completeness-db")
    return _law(amplitude_db[complete], events["clipped"][complete], level_db, step_db)


def trailing_b(
    events: Table, completeness_db: float | None = None, window_events: int | None = None
) -> Table:
    """The law in trailing windows of the events above Mc, each at the time of its last event.

    A window depends on no later event. It grows backwards in time until b changes by more than
    chance, unless `window_events` fixes its length. Its Mc is found in the latest events, because a
    system misses more weak events during a burst, which would look like a fall of b.
    """
    events = _measured(events)
    events = take(events, np.isfinite(events["time_s"]))
    time_s, amplitude_db, clipped = events["time_s"], events["amplitude_db"], events["clipped"]
    step_db = amplitude_step_db(amplitude_db)
    threshold_db = np.fmax.accumulate(events["threshold_db"])
    rows = []
    for end in window_ends(len(time_s), FEWEST_EVENTS) if len(time_s) else ():
        if (wanted_db := completeness_db) is None:
            latest = slice(max(end - max(10 * math.isqrt(end), _FEWEST_FOR_COMPLETENESS), 0), end)
            wanted_db = _found_completeness_db(amplitude_db[latest][~clipped[latest]], step_db)
        level_db = _up_to_grid(np.fmax(wanted_db, threshold_db[end - 1]), amplitude_db[0], step_db)
        window = _latest_from(amplitude_db[:end], level_db, window_events or _LONGEST_WINDOW)
        if len(window) < (window_events or FEWEST_EVENTS):
            continue
        if not window_events:
            excess_db = amplitude_db[window] - level_db + step_db / 2
            window = window[-_steady_length(excess_db, clipped[window]) :]
        law = _law(amplitude_db[window], clipped[window], level_db, step_db)
        last_s = time_s[end - 1]
        rows.append({"time_s": last_s, "start_s": time_s[window[0]], "end_s": last_s} | vars(law))
    return {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}


def b_positive(events: Table) -> Law:
    """The law of the rises in amplitude from one event to the next (van der Elst, 2021).

    A system that detected one event will also detect a stronger one just after it. So the rises
    are complete even while weak events are missed. `completeness_db` is the smallest rise used.
    """
    events = _measured(events)
    step_db, clipped = amplitude_step_db(events["amplitude_db"]), events["clipped"]
    rise_db, least_db = np.diff(events["amplitude_db"]), _up_to_grid(LEAST_RISE_DB, 0, step_db)
    counted = (rise_db >= least_db - _ROUNDING_DB) & ~clipped[:-1]
    which = f"that are at least {least_db:g} dB above the one before"
    _require_enough(int(np.sum(counted & ~clipped[1:])), which, "Use a longer time range")
    return _law(rise_db[counted], clipped[1:][counted], least_db, step_db)


def b_against_completeness(events: Table, step_db: float) -> Table:
    """b and its sampling error for each Mc, about 1 dB apart, that leaves 50 events or more."""
    events = _measured(events)
    amplitude_db = events["amplitude_db"]
    lowest_db = np.fmax(amplitude_db.min(), np.fmax.reduce(events["threshold_db"]))
    lowest_db = _up_to_grid(lowest_db, amplitude_db[0], step_db)
    complete = amplitude_db >= lowest_db - _ROUNDING_DB
    curve = _b_from_each_bin(
        amplitude_db[complete], events["clipped"][complete], lowest_db, step_db
    )
    return take(curve, curve["events"] >= FEWEST_EVENTS)


def histogram(amplitude_db: Array, step_db: float) -> Table:
    """The number of events in each occupied bin of about 1 dB, and the cumulative number."""
    ordered = np.sort(_on_their_grid(amplitude_db[np.isfinite(amplitude_db)]))
    counts = np.bincount(_bins(ordered, ordered[0], step_db))
    counts = counts[counts > 0]
    first = np.cumsum(counts) - counts
    at_or_above = len(ordered) - first
    return {"amplitude_db": ordered[first], "events": counts, "events_at_or_above": at_or_above}


def amplitude_step_db(amplitude_db: Array) -> float:
    """The step of the grid that the amplitudes lie on, as 1 dB for Mistras; 0 if there is none."""
    gaps = np.diff(np.unique(amplitude_db))
    gaps = gaps[gaps > _ROUNDING_DB]
    step = round(float(gaps.min()), 3) if len(gaps) else 0.0
    on_grid = step >= 0.05 and np.allclose(gaps, step * np.round(gaps / step), 0, _ROUNDING_DB)
    return step if on_grid else 0.0


def _on_their_grid(amplitude_db: Array) -> Array:
    """The amplitudes moved back onto an instrument's steps, if rounding has moved them off.

    Whole decibels that were written in millivolts to three digits are up to 0.04 dB off.
    """
    levels, rows, counts = np.unique(amplitude_db, return_inverse=True, return_counts=True)
    if not _FEWEST_LEVELS <= len(levels) <= len(rows) / 2 or amplitude_step_db(levels):
        return amplitude_db
    rarer = np.minimum(counts[:-1], counts[1:])  # so that a stray amplitude counts for little
    gap = np.quantile(np.diff(levels), 0.5, weights=rarer, method="inverted_cdf")
    step = max(round(float(gap), 1), 0.1)
    turn = np.angle(counts @ np.exp(2j * np.pi * levels / step))
    phase = round(float(turn) / (2 * np.pi), 1)
    steps = np.round(levels / step - phase) + phase
    distinct = rarer[np.diff(steps) == 0].sum() <= _STRAYS * len(rows)
    fits = distinct and np.abs(levels / step - steps)[counts > 1].mean() < OFF_GRID
    return np.asarray(steps * step)[rows] if fits else amplitude_db


def _law(amplitude_db: Array, clipped: Array, completeness_db: float, step_db: float) -> Law:
    curve = _b_from_each_bin(amplitude_db, clipped, completeness_db, step_db)
    b, sampling = float(curve["b"][0]), float(curve["sampling_error"][0])
    others = curve["completeness_db"] <= completeness_db + _OTHER_COMPLETENESS_DB + _ROUNDING_DB
    changes = curve["b"][others & (curve["events"] >= FEWEST_EVENTS)][1:] - b
    choice = math.sqrt(np.mean(changes**2)) if len(changes) else 0.0
    error = math.hypot(sampling, choice)
    return Law(b, error, sampling, choice, len(amplitude_db), completeness_db, step_db)


def _b_from_each_bin(
    amplitude_db: Array, clipped: Array, lowest_db: float, step_db: float
) -> Table:
    """b for an Mc at the lower edge of each bin, given the events from `lowest_db` up.

    A clipped amplitude is only a lower bound. The likelihood of such censored data is greatest
    where the summed excess of all events is divided by the number of the unclipped ones.
    """
    bins = _bins(amplitude_db, lowest_db, step_db)

    def from_each_up(weights: Array | None) -> Array:
        return np.cumsum(np.bincount(bins, weights)[::-1])[::-1]

    events, intact = from_each_up(None), from_each_up(~clipped)
    intact = np.where(intact > 0, intact, np.nan)
    levels_db = lowest_db + _bin_width_db(step_db) * np.arange(len(events))
    b = aki_b(from_each_up(amplitude_db) / events - levels_db, step_db) * intact / events
    return {
        "completeness_db": levels_db,
        "events": events,
        "b": b,
        "sampling_error": b / np.sqrt(intact),
    }


def _steady_length(excess_db: Array, clipped: Array) -> int:
    """How many of the latest events share the same b, given their amplitudes above Mc − ΔM/2.

    By Lepski's rule, this is the longest window whose ln b lies within three standard errors of
    that of every shorter window. The standard error of ln b from n events is 1 / √n.
    """
    intact = np.maximum(np.cumsum(~clipped[::-1]), 1)[FEWEST_EVENTS - 1 :]
    sums = np.maximum(np.cumsum(excess_db[::-1]), _ROUNDING_DB)[FEWEST_EVENTS - 1 :]
    log_b, margin = np.log(intact / sums), _AGREEING_ERRORS / np.sqrt(intact)
    agrees = np.maximum.accumulate(log_b - margin) <= log_b
    agrees &= log_b <= np.minimum.accumulate(log_b + margin)
    return FEWEST_EVENTS + int(np.flatnonzero(agrees)[-1])


def _found_completeness_db(amplitude_db: Array, step_db: float) -> float:
    """Estimate Mc as the histogram's mode plus a margin.

    The margin is the distance from the lowest amplitude to the mode, but at most 5 dB. A histogram
    rises to its mode because weak events are missed, and some are still missed at the mode. If a
    threshold cuts the histogram off, it starts at its mode, and is complete from there.
    """
    if not len(amplitude_db):
        return math.inf
    lowest_db, width_db = float(amplitude_db.min()), _bin_width_db(step_db)
    counts, span = np.bincount(_bins(amplitude_db, lowest_db, step_db)), _MODE_WIDTH_DB / width_db
    sums = np.convolve(counts, np.ones(math.ceil(span)))[math.ceil(span) - 1 :]
    rise_db = width_db * int(np.argmax(sums))
    return lowest_db + rise_db + min(rise_db, _MOST_ABOVE_MODE_DB)


def _up_to_grid(level_db: float, on_grid_db: float, step_db: float) -> float:
    """The lowest amplitude at or above `level_db` that the instrument can give."""
    if not step_db:
        return float(level_db)
    steps = np.ceil((level_db - on_grid_db - _ROUNDING_DB) / step_db)
    return round(float(on_grid_db + steps * step_db), 4)


def _bin_width_db(step_db: float) -> float:
    """About 1 dB, and a whole number of the amplitudes' steps."""
    return step_db * math.ceil(1 / step_db - 1e-9) if step_db else 1.0


def _bins(amplitude_db: Array, lowest_db: float, step_db: float) -> Array:
    return ((amplitude_db - lowest_db + _ROUNDING_DB) / _bin_width_db(step_db)).astype(np.int64)


def _latest_from(amplitude_db: Array, level_db: float, count: int) -> Array:
    """The rows of the last `count` events at or above `level_db`, or of all if there are fewer."""
    reach = count
    while True:
        start = max(len(amplitude_db) - (reach := 2 * reach), 0)
        rows = start + np.flatnonzero(amplitude_db[start:] >= level_db - _ROUNDING_DB)
        if len(rows) >= count or start == 0:
            return rows[-count:]


def _measured(events: Table) -> Table:
    """The events that have an amplitude, if they are enough and their amplitudes are possible."""
    known = np.isfinite(events["amplitude_db"])
    if len(known) and not known.any():
        remedy = "Give hits with amplitudes or waveforms, or the events that aecli locate makes"
        raise NoBValue("has no amplitudes, so there is no b-value", remedy)
    events = events if known.all() else take(events, known)
    remedy = "Use a lower threshold, or a longer time range"
    _require_enough(row_count(events), "with an amplitude", remedy)
    if (extreme_db := np.abs(events["amplitude_db"]).max()) > _HIGHEST_DB:
        raise NoBValue(
            f"has an amplitude of {extreme_db:.0f} dB, which no sensor gives",
            "Check the unit and gain given to aecli acquire, or drop such hits with aecli filter",
        )
    return events | {"amplitude_db": _on_their_grid(events["amplitude_db"])}


def _refuse_pile_at_top(amplitude_db: Array, step_db: float) -> None:
    """Refuse a histogram whose mode is its highest bin. That is clipping which is not flagged."""
    if len(amplitude_db) >= FEWEST_EVENTS:
        bins = histogram(amplitude_db, step_db)
        if np.argmax(bins["events"]) == len(bins["events"]) - 1:
            top_db = bins["amplitude_db"][-1]
            finding = f"the strongest events pile up at the same amplitude ({top_db:.1f} dB)"
            raise NoBValue(finding, "Check the signal for clipping, or give --completeness-db")


def _require_enough(count: int, which: str, remedy: str) -> None:
    if count < FEWEST_EVENTS:
        finding = f"the b-value needs {FEWEST_EVENTS} events {which}, but there are {count:,}"
        raise NoBValue(finding, remedy)
