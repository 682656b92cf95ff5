"""The load path of a test: its segments, and the kind, cycles and peak that follow.

This module does not use the AE. Sizes are shares of the load's range.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from aecli.records.tables import Array, Table
from aecli.stages.curves import despiked_load
from aecli.stages.readings import runs
from aecli.stages.segments import (
    CLEAR,
    DROP,
    HOLD,
    HYDROSTATIC,
    RISE,
    SEATING,
    SOFTENING,
    UNLOADING,
    Outline,
    classified,
    outline_of,
)
from aecli.stages.start import SEATING_CYCLES, Start, find_start

_REGAINED = 0.25  # of a fall: a smaller rise after it is a rebound, not a new cycle
_SLIPS = (3, 6)  # three drops that the load recovers from may be stick-slip, and six surely are
_LEFT = 0.002  # a load that has fallen so far has left its hold
_SAME_TOP = 0.02  # cycles whose tops differ by less reach the same top
_FEWEST_RETURNS = 3  # to the top, for a test that repeats its cycles
_WEAKENED = 0.1  # a weakened specimen bears this much less load at this much more travel
_STEP = 0.88  # a hold below this is a step on the way to the top
_BENT = 2  # a curve has bent over if a gain in load takes this many times its usual travel
_DEEP = 0.3  # a gradual fall and rise of this size is an unloading, not a crack


@dataclass(frozen=True)
class Segments:
    """A value per segment, in time order. Each ends at the row at which the next starts."""

    kind: Array  # an index into `SEGMENTS`
    first: Array  # rows of the curve
    last: Array

    def of(self, *kinds: int) -> list[tuple[int, int]]:
        """The first and last row of each segment of these kinds."""
        chosen = np.isin(self.kind, kinds)
        return list(zip(self.first[chosen].tolist(), self.last[chosen].tolist(), strict=True))


@dataclass(frozen=True)
class Cycles:
    """A value per cycle, in time order. A cycle rises, may be held at its top, and falls."""

    start_s: Array
    top_s: Array  # when the rise ends
    unload_s: Array  # when the fall begins: later than `top_s` only if the load is held
    end_s: Array
    top: Array  # the highest load, in the unit of the curve's preferred column

    def __len__(self) -> int:
        return len(self.start_s)

    def index_at(self, time_s: Array) -> Array:
        """At each time the index of its cycle, or -1 outside the curve."""
        index = np.searchsorted(self.start_s, time_s, side="right") - 1
        return np.where(time_s <= self.end_s[-1], index, -1)


@dataclass(frozen=True)
class Peak:
    load: float  # the highest, in the unit of the curve's preferred column
    zero: float  # what that column reads at the start of the loading
    time_s: float  # NaN if the test ends with the specimen unbroken
    cycle: int  # the index of the last cycle to reach the top

    def share(self, load: Array) -> Array:
        """(load − zero) / (peak − zero)."""
        return (load - self.zero) / ((self.load - self.zero) or np.nan)


@dataclass(frozen=True)
class LoadPath:
    kind: str  # "monotonic", "held" or "cyclic"
    segments: Segments
    start: Start
    cycles: Cycles
    peak: Peak
    in_steps: bool  # the load is held at several levels on its way up
    alternative: str = ""  # another kind that fits as well


def describe(curve: Table, given: str = "auto", differential: bool = False) -> LoadPath:
    """Describe a regular curve. A `given` kind overrules the one that the curve suggests."""
    outline = outline_of(curve)
    kinds, maybe_held = classified(outline)
    start = find_start(curve, outline, kinds, differential)
    seen = _load_path(curve, outline, kinds, start, "auto", maybe_held)
    if given in ("auto", seen.kind):
        return seen
    top = np.flatnonzero(outline.load > 1 - CLEAR)
    if given == "held":
        kinds[top[0] : top[-1]] = HOLD
    elif given == "monotonic":
        shown = outline.travel is not None
        wrong = np.isin(np.arange(len(kinds)), top) & (kinds == HOLD)
        wrong |= (kinds == UNLOADING) & (not shown)
        kinds[wrong] = np.where(np.diff(outline.load) > 0, RISE, SOFTENING)[wrong]
    return _load_path(curve, outline, kinds, start, given, False)


def _load_path(
    curve: Table, outline: Outline, kinds: Array, start: Start, given: str, maybe_held: bool
) -> LoadPath:
    time_s, load = curve["time_s"], despiked_load(curve)
    slips, maybe_slips = _slips(outline, kinds, given)
    unloadings = runs(kinds >= UNLOADING if given == "cyclic" else kinds == UNLOADING)
    edges = _edges(outline, kinds, sorted({*unloadings, *slips}))
    tops = _tops(outline, kinds, edges, load)
    starts_s, ends_s = outline.time_s[edges[:-1]], outline.time_s[edges[1:]]
    highest = np.maximum.reduceat(load, outline.rows[edges[:-1]])
    cycles = Cycles(starts_s, time_s[tops[0]], time_s[tops[1]], ends_s, highest)

    slip = float(np.median([outline.load[a] - outline.load[b] for a, b in slips] or [0]))
    band = max(_SAME_TOP, outline.least, slip) * np.ptp(load)
    returns = np.flatnonzero(cycles.top >= load.max() - band)
    last = int(returns[-1])
    repeated = len(returns) >= _FEWEST_RETURNS or len(cycles) - last >= _FEWEST_RETURNS
    held = tops[1, last] > tops[0, last]
    peak_s = float(time_s[tops[1, last]])
    corner = int(np.abs(outline.time_s - peak_s).argmin())
    loaded = cycles.top - start.zero > SEATING_CYCLES * (load.max() - start.zero)
    stepped = bool(np.count_nonzero(loaded[:last]) > 1)
    if given == "monotonic":
        last = int(cycles.top.argmax())
        peak_s = float(time_s[_highest(load)])
    elif repeated or (held and len(cycles) == 1) or _turned_back(outline, kinds, corner, stepped):
        peak_s = max(_failure_s(outline, kinds, corner, slip), peak_s)  # NaN stays
    peak = Peak(float(load.max()), start.zero, peak_s, last)

    until_s = time_s[-1] if np.isnan(peak_s) else peak_s
    before = (ends_s <= until_s) & loaded
    holds_s = [
        outline.time_s[b] - outline.time_s[a]
        for a, b in runs(kinds == HOLD)
        if outline.rows[a] > start.row
        and outline.rows[b] < tops[0, last]
        and outline.load[a] < _STEP
    ]
    in_steps = len(holds_s) > 1 and bool(2 * sum(holds_s) > cycles.top_s[last] - time_s[start.row])
    cyclic = np.count_nonzero(before[:-1]) > 1
    kind = "cyclic" if cyclic else "held" if held or in_steps else "monotonic"

    depths = [outline.load[a] - outline.load[b] for a, b in unloadings]
    maybe_cracks = (
        outline.travel is None and not slips and 0 < len(depths) < _SLIPS[1] and max(depths) < _DEEP
    )
    # Later tops that are much lower may follow a failure, or be part of the press's program.
    sunk = (cycles.top[last:-1] < load.max() - 2 * _WEAKENED * np.ptp(load)).any()
    maybe_failed = outline.travel is None and repeated and sunk and not slips
    if kind == "monotonic":
        alternative = "held" if maybe_held else "cyclic" if maybe_slips else ""
    else:
        unsure = maybe_held if kind == "held" else maybe_cracks or maybe_failed or maybe_slips
        alternative = "monotonic" if unsure else ""
    segments = _segments(outline, kinds, start, until_s)
    if given != "auto":
        return LoadPath(given, segments, start, cycles, peak, in_steps and given == "held")
    return LoadPath(kind, segments, start, cycles, peak, in_steps, alternative)


def _slips(outline: Outline, kinds: Array, given: str) -> tuple[list[tuple[int, int]], bool]:
    """The drops of stick-slip, and whether it is unsure that the test has stick-slip.

    It is unsure for a few drops at the top, and for many on a load that still climbs. Both may be
    cracks.
    """
    drops = runs(kinds == DROP)
    if len(drops) < _SLIPS[0] or given not in ("auto", "cyclic"):
        return [], False
    firsts, stops = np.array(drops).T
    falls = outline.load[firsts] - outline.load[stops]
    rises = np.maximum.reduceat(outline.load, stops) - outline.load[stops]
    recovered = (rises > 0.65 * falls) & (rises < 1.6 * falls)
    if recovered.sum() >= _SLIPS[1] or given == "cyclic":
        tops = outline.load[firsts[recovered]]
        return drops, bool(len(tops) and tops[-1] - tops[0] > 2 * np.median(falls[recovered]))
    at_top = firsts[recovered & (outline.load[firsts] > 1 - falls)]
    lasting = len(at_top) >= _SLIPS[0] and np.ptp(outline.time_s[at_top]) > _DEEP * outline.rise_s
    return [], bool(lasting)


def _edges(outline: Outline, kinds: Array, falls: list[tuple[int, int]]) -> Array:
    """The corners between the cycles: where the load rises again after one of the `falls`."""
    edges, load = [0], outline.load
    rises = np.flatnonzero(kinds == RISE)
    for (first, stop), (following, _) in zip(falls, [*falls[1:], (len(kinds), 0)], strict=False):
        place = np.searchsorted(rises, stop)
        edge = int(rises[place]) if place < len(rises) else following
        regained = load[edge : following + 1].max(initial=0) - load[edge]
        if edges[-1] < edge < following and regained >= _REGAINED * (load[first] - load[edge]):
            edges.append(edge)
    return np.array([*edges, len(kinds)])


def _tops(outline: Outline, kinds: Array, edges: Array, load: Array) -> Array:
    """The rows at which each cycle reaches its top and leaves it, shaped (2, cycles).

    They differ if the load is held there. Its highest reading is then noise or an overshoot.
    """
    bounds, span = outline.rows[edges].tolist(), np.ptp(load)
    highest = [a + _highest(load[a : b + 1]) for a, b in pairwise(bounds)]
    tops = np.array([highest, highest])
    for first, stop in runs(kinds == HOLD):
        cycle = int(np.searchsorted(edges, first, side="right")) - 1
        top = edges[cycle] + int(outline.load[edges[cycle] : first + 1].argmax())
        own, again = outline.load[first : stop + 1].max(), tops[1, cycle] > tops[0, cycle]
        # A higher load before the hold is an overshoot, unless the specimen gave way from it.
        gave_way = (kinds[top:first] == DROP).any()
        if outline.travel is not None and not again:
            gave_way |= outline.travel[first] - outline.travel[top] > _WEAKENED / 2
        higher_before = outline.load[top] - own > (outline.least if gave_way else CLEAR)
        higher_after = outline.load[stop : edges[cycle + 1] + 1].max() - own > 2 * outline.least
        if higher_before or higher_after:
            continue
        # Noise puts the corner a little before the load leaves the hold.
        leaving = load[outline.rows[stop] : outline.rows[min(stop + 1, len(kinds))] + 1]
        left = np.flatnonzero(leaving >= leaving[0] - _LEFT * span)[-1] * (leaving[-1] < leaving[0])
        tops[:, cycle] = tops[0, cycle] if again else outline.rows[first], outline.rows[stop] + left
    return tops


def _highest(load: Array) -> int:
    """The row of the highest reading, or the middle one if a coarse gauge repeats it."""
    rows = np.flatnonzero(load == load.max())
    return int(rows[len(rows) // 2])


def _turned_back(outline: Outline, kinds: Array, top: int, stepped: bool) -> bool:
    """Whether the press ended the rise at the corner `top`, which is then not the strength.

    A snap-back may look like an unloading, and so may softening if the travel is unknown. But both
    come only after the curve has flattened.
    """
    load = outline.load
    fall = top + int(np.argmax(load[top:] < load[top] - CLEAR))
    if top in (0, fall) or kinds[fall - 1] != UNLOADING:
        return False
    if kinds[top - 1] == HOLD or (stepped and outline.travel is not None):
        return True
    along = outline.time_s / outline.rise_s if outline.travel is None else outline.travel
    foot = np.flatnonzero(load[:top] < load[top] - CLEAR).max(initial=0)
    since = np.interp(load[top] - CLEAR, load[foot : foot + 2], along[foot : foot + 2])
    return bool(along[top] - since < _BENT * CLEAR)


def _failure_s(outline: Outline, kinds: Array, top: int, slip: float) -> float:
    """The time of failure, for a specimen that bore its highest load until the corner `top`.

    It is NaN if the press ended the test. `slip` is the usual drop of stick-slip, or 0.
    """
    level, later = outline.load, outline.later
    failed, failed_s = len(kinds), np.nan
    for first, stop in runs(kinds >= SOFTENING):
        lost = level[first] - later[stop]
        lasting = outline.time_s[-1] - outline.time_s[stop] > 3 * slip * outline.rise_s
        if stop > top and lost > (max(CLEAR, slip / 2) if lasting else 2 * slip):
            drops = first + np.flatnonzero(kinds[first:stop] == DROP)
            failed = max(first, top)
            if len(drops) and level[failed] - level[drops[0]] < _WEAKENED:
                failed = int(drops[0])
            failed_s = float(outline.time_s[failed])
            break
    between = slice(top, failed + 1)
    if outline.travel is not None:
        further = outline.travel[between] - outline.travel[top] > _WEAKENED + 2 * slip
        if (further & (later[between] < level[top] - _WEAKENED - 2 * slip)).any():
            return float(outline.time_s[top])
    return failed_s


def _segments(outline: Outline, kinds: Array, start: Start, peak_s: float) -> Segments:
    """The hydrostatic ramp, the seating, and then the pieces, with neighbours of a kind joined."""
    if outline.travel is None:  # a level load after the failure is what the specimen still bears
        kinds = np.where((kinds == HOLD) & (outline.time_s[:-1] > peak_s), SOFTENING, kinds)
    following = int(np.searchsorted(outline.rows, start.row, side="right"))
    firsts = np.concatenate([[0, start.ramp_row, start.row], outline.rows[following:-1]])
    named = np.concatenate([[HYDROSTATIC, SEATING], kinds[following - 1 :]])
    named = np.append(named, RISE)[: len(firsts)]
    rising = np.flatnonzero(named == RISE)
    if start.row and len(rising):  # the load first grows too slowly to be classed as a rise
        named[2 : rising[0]] = RISE
    kept = np.diff(firsts, append=outline.rows[-1]) > 0
    firsts, named = firsts[kept], named[kept]
    new = np.diff(named, prepend=-1) != 0
    return Segments(named[new], firsts[new], np.append(firsts[new][1:], outline.rows[-1]))
