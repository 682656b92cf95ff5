"""Cutting a load curve into straight pieces, and naming what the press did in each.

A piece is classified by its rate of loading and the ram's speed, relative to those in the rise.
Sizes are shares of the load's range.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aecli.records.tables import Array, Table
from aecli.stages.curves import despiked_load
from aecli.stages.readings import (
    corners,
    denoised,
    despiked,
    runs,
    turning_points,
    weighted_median,
)

# In softening the load falls although the ram does not go back, and in a drop it does so at once.
SEGMENTS = ("seating", "hydrostatic", "rise", "hold", "unloading", "softening", "drop")
SEATING, HYDROSTATIC, RISE, HOLD, UNLOADING, SOFTENING, DROP = range(len(SEGMENTS))

CLEAR = 0.05  # a change of load that is too large for an overshoot or a drift
_SMALLEST = 0.01  # the smallest change that counts
_RAM_TURN = 0.03  # a change of the ram's speed counts if it makes this much travel
_NOISE_SWING = 10  # times the noise
_RIPPLE, _FEWEST_RIPPLES = 0.04, 10  # so many gradual swings of under this size come from a pump
_WANDER = 0.12  # the most that a held load strays, as a share of itself
# Rates of the load, as multiples of the rate at which it rose.
_SUDDEN, _DELIBERATE, _SLOW, _STILL = 4, 0.3, 0.2, 0.05
# The ram's speed in a hold, and the load's rate just before one, over their rates in the rise.
# Between the two values of each, a level load may or may not be held.
_RAM_SLOWED, _ABRUPT = (0.3, 0.7), (0.4, 0.7)
_SHORT_HOLD, _LONG_HOLD = 0.1, 3  # times the duration of the rise
_RAMS = ("displacement_m", "displacement_v", "strain")  # in the order of preference


@dataclass(frozen=True)
class Outline:
    """A curve as straight pieces. Piece i runs from corner i to corner i + 1."""

    rows: Array  # of the corners in the curve
    time_s: Array
    load: Array  # from 0 at its lowest to 1 at its highest
    least: float  # the smallest change that is neither noise nor ripple
    travel: Array | None = None  # scaled to grow like `load` in the rise; None without a gauge
    travel_noise: float = 0.0
    gauge: str = ""  # the column of the travel

    @cached_property
    def rates(self) -> Array:
        return np.asarray(np.diff(self.load) / self.durations_s)

    @cached_property
    def speeds(self) -> Array:
        """The ram's speed in each piece, over its speed in the rise. It is NaN without a gauge."""
        if self.travel is None:
            return np.full(len(self.durations_s), np.nan)
        widths_s = np.maximum(self.durations_s, self.shortest_hold_s)  # a shorter one is all noise
        middles_s = self.time_s[:-1] + self.durations_s / 2
        ends = np.interp(middles_s + [[-0.5], [0.5]] * widths_s, self.time_s, self.travel)
        return np.asarray(np.abs(ends[1] - ends[0]) / widths_s * self.rise_s)

    @cached_property
    def durations_s(self) -> Array:
        return np.asarray(np.maximum(np.diff(self.time_s), 1e-9))

    @cached_property
    def later(self) -> Array:
        """The highest load from each corner on."""
        return np.maximum.accumulate(self.load[::-1])[::-1]

    @cached_property
    def gains(self) -> Array:
        """What each piece adds to the square of the highest load so far.

        The square gives less weight to seating and to a hydrostatic ramp, whose rates differ.
        """
        highest = np.maximum.accumulate(self.load)
        return np.asarray(np.diff((highest - highest[0]) ** 2))

    @cached_property
    def rise_s(self) -> float:
        """How long the load would take through its whole range, at the usual rate of its rise."""
        if self.load.max() - self.load[0] > self.least:
            return 1 / weighted_median(self.rates, self.gains)
        rises = np.maximum(np.diff(self.load) - self.least, 0)  # the curve starts at its top
        return 1 / weighted_median(self.rates, rises) if rises.any() else np.ptp(self.time_s) / 10

    @cached_property
    def ledges(self) -> Array:
        """The pieces in which the load stays level just after a step up, whatever the ram does."""
        before = np.interp(self.time_s - self.shortest_hold_s, self.time_s, self.load)
        level = np.abs(self.rates) * self.rise_s < _STILL
        lasting = self.durations_s > self.shortest_hold_s
        return np.flatnonzero((self.load - before > self.least)[:-1] & level & lasting)

    @property
    def shortest_hold_s(self) -> float:
        """A hold must last this long, since any smoothed turn of the load is briefly level."""
        return 3 * self.least * self.rise_s


def outline_of(curve: Table) -> Outline:
    time_s = curve["time_s"]
    load, sigma = denoised(despiked_load(curve))
    span = float(np.ptp(load)) or 1.0
    load, least = (load - load.min()) / span, max(_SMALLEST, _NOISE_SWING * sigma / span)
    tops, troughs = turning_points(load, least)
    gradual = 7 * (time_s[troughs] - time_s[tops[:-1]]) > time_s[tops[1:]] - time_s[troughs]
    ripples = (load[tops[:-1]] - load[troughs])[gradual]
    if len(ripples) >= _FEWEST_RIPPLES and np.median(ripples) < _RIPPLE:
        least = 2 * float(np.median(ripples))
        tops, troughs = turning_points(load, least)
    rows = corners(time_s, load, np.append(tops, troughs), least)
    plain = Outline(rows, time_s[rows], load[rows], least)
    changes = np.diff(plain.load)
    weights = plain.gains + 1e-6 * np.maximum(changes, 0)
    whole = [name for name in _RAMS if name in curve and np.isfinite(curve[name]).all()]
    for name in whole if weights.any() else ():
        travel, sigma = denoised(despiked(curve[name]))
        slope = weighted_median(np.diff(travel[rows]) / np.where(changes > 0, changes, 1), weights)
        if slope > 5 * _NOISE_SWING * sigma:  # a dead or unplugged gauge does not follow the load
            travel, sigma = travel / slope, sigma / slope
            rows = corners(time_s, travel, rows, max(_RAM_TURN, 2 * _NOISE_SWING * sigma))
            return Outline(rows, time_s[rows], load[rows], least, travel[rows], sigma, name)
    return plain


def classified(outline: Outline) -> tuple[Array, bool]:
    """Each piece's kind, and whether a level top could be either a hold or a rounded peak."""
    changes = np.diff(outline.load)
    kinds = np.where(changes > 0, RISE, SOFTENING)
    kinds[_sudden(outline) & (changes < -outline.least / 2)] = DROP
    unsure = False
    for first, stop in _level_stretches(outline, kinds):
        likelihood = _held(outline, first, stop)
        if likelihood >= 0.5:
            # The hold begins when the ram slows down, which may be after a rounded peak.
            driven = outline.speeds[first:stop] > _RAM_SLOWED[1]
            kinds[first + driven.argmin() : stop] = HOLD
        else:  # the ram may still have stood for a part of it
            for a, b in first + np.array(runs(outline.speeds[first:stop] < 2 * _STILL), int):
                if outline.time_s[b] - outline.time_s[a] > outline.shortest_hold_s:
                    kinds[a:b] = HOLD
        unsure |= 0 < likelihood < 1 and outline.load[first : stop + 1].max() > 1 - CLEAR
    _mark_unloadings(outline, kinds)
    # A rise or a fall within the noise belongs to its neighbour.
    for kind in (DROP, SOFTENING, RISE):
        for first, stop in runs(kinds == kind):
            before = kinds[first - 1] if first else DROP
            after = kinds[stop] if stop < len(kinds) else DROP
            if abs(changes[first:stop].sum()) < outline.least:
                neighbour = before if before < DROP else after
                kinds[first:stop] = neighbour if neighbour < DROP else SOFTENING
    return kinds, bool(unsure)


def _sudden(outline: Outline) -> Array:
    """The pieces that fall much faster than the load rose, both usually and just beside them.

    In a hold that is logged slowly, a large and permanent loss between two readings counts too.
    """
    changes, steps = np.diff(outline.load), np.diff(outline.rows)
    rising = np.where(changes > outline.least, outline.rates, 0)
    beside = sliding_window_view(np.pad(rising, 4), 9).max(axis=1)
    lost = outline.load[:-1] - outline.later[1:]
    at_once = (steps == 1) & (np.append(1, steps[:-1]) > 1) & (lost > 2 * _WANDER)
    return np.asarray(at_once | (-outline.rates > _SUDDEN * np.maximum(beside, 1 / outline.rise_s)))


def _level_stretches(outline: Outline, kinds: Array) -> list[tuple[int, int]]:
    """The runs of pieces in which the load barely moves, or relaxes while the ram stands."""
    level = np.abs(outline.rates) * outline.rise_s < _SLOW
    # Beside a fast rise, a hydrostatic ramp or a failure may be slow too, but they go further.
    room = np.maximum(_WANDER * outline.load, 2 * outline.least)
    level &= np.abs(np.diff(outline.load)) < np.maximum(room[:-1], room[1:])
    for first, stop in runs(level):
        strayed = np.abs(outline.load[first + 1 : stop + 1] - outline.load[first]) > room[first]
        end = first + int(np.append(strayed, True).argmax())
        longest = first + outline.durations_s[first : max(end, first + 1)].argmax()
        while end < len(level) and longest < end - 1 and kinds[end] == kinds[end - 1] == SOFTENING:
            end -= 1  # the fall that ends it had begun by then
        level[end:stop] = False
    if outline.travel is not None:
        moved = np.abs(np.diff(outline.travel)) - 4 * outline.travel_noise
        level |= (kinds == SOFTENING) & (moved < -_STILL * np.diff(outline.load))
    for first, stop in runs(~level):  # a hold continues through drift, but ends at a step
        loads = outline.load[first : stop + 1]
        change = abs(loads[-1] - loads[0])
        brisk = change * outline.rise_s > 2 * _DELIBERATE * outline.durations_s[first:stop].sum()
        step = brisk and change > max(CLEAR, outline.least)
        if first and stop < len(level) and np.ptp(loads) < _WANDER * loads.max() and not step:
            level[first:stop] = True
    shortest_s = outline.shortest_hold_s
    return [(a, b) for a, b in runs(level) if outline.time_s[b] - outline.time_s[a] > shortest_s]


def _held(outline: Outline, first: int, stop: int) -> float:
    """Whether the press held a level stretch: 1 if so, 0 if not, and between them if unsure.

    In a hold the ram nearly stops. If its travel is unknown, a hold is recognised by an abrupt
    start or a long duration. The load of a yielding specimen levels off gradually instead.
    """
    loads, durations_s = outline.load[first : stop + 1], outline.durations_s[first:stop]
    length = durations_s.sum() / outline.rise_s
    if outline.travel is not None:
        speed = weighted_median(outline.speeds[first:stop], durations_s)
        likelihood = float(np.interp(speed, _RAM_SLOWED, [1, 0]))
    else:
        path = np.append(0, np.cumsum(np.abs(np.diff(outline.load[: first + 1]))))
        before_s = np.interp(path[-1] - CLEAR, path, outline.time_s[: first + 1])
        rate = CLEAR * outline.rise_s / (outline.time_s[first] - before_s or np.inf)
        # A specimen that softens slowly from a sharp peak looks held for a short while.
        flat = np.ptp(loads) <= outline.least and length > _SHORT_HOLD
        abrupt = np.interp(rate, _ABRUPT, [0, 1]) * (flat or length > 1 or loads.max() < 1 - CLEAR)
        likelihood = float(max(abrupt, np.interp(length, [_LONG_HOLD / 2, _LONG_HOLD], [0, 1])))
    # A press that slows down before the peak draws one wide hump.
    hump = min(loads.max() - loads[0], loads.max() - loads[-1]) > max(0.03, outline.least)
    if hump and len(turning_points(loads, outline.least)[0]) == 1 and length < 2 * _LONG_HOLD:
        likelihood = min(likelihood, 0.4)
    return float(likelihood if length > 1 else likelihood == 1)  # a short stretch is never unsure


def _mark_unloadings(outline: Outline, kinds: Array) -> None:
    """An unloading is a clear fall for which the ram goes back.

    If the travel is unknown, it is a fall that the load recovers from. The last fall counts too if
    it is as slow as those, or if it takes a held load off at an even rate.
    """
    load, changes, later = outline.load, np.diff(outline.load), outline.later
    if outline.travel is not None:
        # A gauge springs back at a failure too. So a sudden fall is an unloading only if the
        # ram goes back further than that, or steadily, or if the same load is borne again.
        steady = (np.diff(outline.rows) > 3) | ((later[1:] > load[:-1] - CLEAR) & (changes < -0.5))
        sudden = np.where(steady, 0.5, 1.3) if outline.gauge != "strain" else np.inf
        share = np.where(kinds == DROP, sudden, 0.05)
        retreat = np.maximum(share * np.maximum(-changes, 1e-9), 4 * outline.travel_noise)
        moves = np.diff(outline.travel)
        back = moves < -retreat
        # Short pieces beside an unloading belong to it, though noise may hide their own retreat.
        stands = (changes > -CLEAR) & (moves < 4 * outline.travel_noise)
        follows = (changes > -_WANDER) & (moves < 0.5 * changes)
        short = outline.durations_s < outline.shortest_hold_s
        joined = (kinds >= SOFTENING) & (back | (short & (stands | follows)))
        falls = [(a, b) for a, b in runs(joined) if back[a:b].any()]
    else:
        falls = [(a, b) for a, b in runs(kinds == SOFTENING) if 2 * later[b] > load[a] + load[b]]
        for first, stop in runs(kinds == SOFTENING)[-1:]:
            rates = outline.rates[first:stop]
            alike = len(falls) > 1 and rates.min() > 2 * outline.rates[:first].min(initial=0)
            # A specimen that fails under a held load does not shed it all at one rate.
            even = (changes[first:stop] < (_WANDER - 1) * load[first]).any() and load[stop] < CLEAR
            if alike or (even and first and kinds[first - 1] == HOLD):
                falls.append((first, stop))
        # Some presses unload at once. A drop of most of the load is no crack if the specimen then
        # bears the same load again.
        deep = [(a, b) for a, b in runs(kinds == DROP) if load[b] < load[a] / 4]
        falls += [(a, b) for a, b in deep if later[b] > load[a] - CLEAR]
    for first, stop in falls:
        depth = load[first] - load[stop]
        rate = depth * outline.rise_s / outline.durations_s[first:stop].sum()
        if depth > max(outline.least, CLEAR if rate > _DELIBERATE else _WANDER):
            kinds[first:stop] = UNLOADING
