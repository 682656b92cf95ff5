"""The cycles of a load curve, in stepped, fatigue and stick-slip tests. Others have one."""

from dataclasses import dataclass

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array, Table
from aecli.stages.curves import load_column
from aecli.stages.readings import despiked, least_swing, noise, plateau, turning_points

# Shares of the load's range.
_LEAST_SLIP = 0.01
_RIPPLE = (0.04, 0.1)  # the largest, if it shows near the top alone and if it shows throughout
_LEAST_UNLOADING = 0.05
# Shares of the load that a fall starts from.
_UNLOADING = 0.15  # a gradual fall this deep is the press unloading
_COLLAPSE = 0.5  # and so is any fall this deep, if the load then rises again

_SUDDEN = 0.15  # a slip takes less than this share of the time of the rise that follows
_REGAINED = 0.25  # of a fall: a smaller rise after it is a rebound, not a new cycle
_FEWEST_REPEATS = 3  # returns to about the same top, in fatigue and stick-slip
_FEWEST_SLIPS = 8  # or so many regained falls, whatever their tops


@dataclass(frozen=True)
class Cycles:
    """A value per cycle, in time order. A cycle rises, may be held at its top, and falls."""

    start_s: Array
    top_s: Array  # when the rise ends
    unload_s: Array  # when the fall begins: later than `top_s` only if the load is held
    end_s: Array
    top: Array  # the highest and the last load, in the unit of the curve's preferred column
    trough: Array
    stick_slip: bool  # most falls are sudden

    def __len__(self) -> int:
        return len(self.start_s)

    def index_at(self, time_s: Array) -> Array:
        """At each time the index of its cycle, or -1 outside the curve."""
        index = np.searchsorted(self.start_s, time_s, side="right") - 1
        return np.where(time_s <= self.end_s[-1], index, -1)


def is_saturated(curve: Table) -> bool:
    return bool(np.isnan(curve[load_column(curve)]).any())


def find_cycles(curve: Table) -> Cycles:
    """The cycles of a regular curve. Each but the first starts where the load leaves a trough."""
    if is_saturated(curve):
        remedy = "Label the hits with the press's own curve"
        raise AecliError("the load is saturated, so its tops are unknown", remedy)
    time_s, load = curve["time_s"], despiked(curve[load_column(curve)])
    span, sigma = float(np.ptp(load)), noise(load)
    troughs = _troughs(time_s, load, least_swing(load))
    edges = np.concatenate([[0], troughs, [len(load) - 1]]).astype(int)
    tops = np.empty((len(edges) - 1, 2), int)
    for cycle in range(len(tops)):
        rows = slice(edges[cycle], edges[cycle + 1] + 1)
        held = plateau(time_s[rows], load[rows], span, sigma)
        tops[cycle] = np.add(rows.start, held or load[rows].argmax())
    highest, lowest = np.maximum.reduceat(load, edges[:-1]), load[edges[1:]]
    for cycle in range(1, len(tops)):  # a rest at the bottom belongs to the cycle before
        rows = slice(tops[cycle - 1, 1], tops[cycle, 0] + 1)
        if rest := plateau(time_s[rows], -load[rows], span, sigma):
            edges[cycle] = rows.start + rest[1]
    sudden = _sudden(time_s[tops[:-1, 1]], time_s[troughs], time_s[tops[1:, 0]])
    return Cycles(
        time_s[edges[:-1]],
        time_s[tops[:, 0]],
        time_s[tops[:, 1]],
        time_s[edges[1:]],
        highest,
        lowest,
        stick_slip=2 * sudden.sum() > len(sudden),
    )


def _troughs(time_s: Array, load: Array, noise_swing: float) -> Array:
    """The rows of the troughs that part two cycles.

    Where the load keeps returning, every swing counts. Elsewhere only unloadings do, so that a
    few drops from cracking leave a test its one cycle.
    """
    span = np.ptp(load)
    tops, troughs = turning_points(load, max(_LEAST_SLIP * span, noise_swing))
    fall, rise = load[tops[:-1]] - load[troughs], load[tops[1:]] - load[troughs]
    repeats = np.abs(rise - fall) <= fall / 2
    least = max(_LEAST_UNLOADING * span, noise_swing)
    if repeats.sum() >= _FEWEST_REPEATS or np.count_nonzero(rise > fall / 2) >= _FEWEST_SLIPS:
        sudden = _sudden(time_s[tops[:-1]], time_s[troughs], time_s[tops[1:]])
        # A pump's ripple or mains hum is small, and also rides on the low loads.
        also_low = np.mean(load[tops] < load.min() + span / 2) > 0.1
        if sudden.mean() > 0.5 or np.median(fall) > _RIPPLE[int(also_low)] * span:
            return troughs
        least = max(least, 3 * np.median(fall))
    tops, troughs = turning_points(load, least)
    fall, rise = load[tops[:-1]] - load[troughs], load[tops[1:]] - load[troughs]
    depth = fall / (load[tops[:-1]] - load.min())
    sudden = _sudden(time_s[tops[:-1]], time_s[troughs], time_s[tops[1:]])
    unloaded = depth >= np.where(sudden, _COLLAPSE, _UNLOADING)
    return np.asarray(troughs[unloaded & (rise >= _REGAINED * fall)])


def _sudden(top_s: Array, trough_s: Array, next_top_s: Array) -> Array:
    return np.asarray(trough_s - top_s < _SUDDEN * (next_top_s - trough_s))
