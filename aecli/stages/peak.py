"""The peak of a load curve: its highest load, and when the specimen last bore that load.

The highest reading marks the peak only of a curve that passes its top once. Where the load is
held there (creep) or keeps returning (fatigue, stick-slip), noise would choose that reading.
"""

from dataclasses import dataclass

import numpy as np

from aecli.records.tables import Array, Table
from aecli.stages.curves import load_column
from aecli.stages.cycles import Cycles, find_cycles
from aecli.stages.readings import despiked, noise

_CLEAR = 8  # times the noise
_SAME_TOP = 0.02  # of the range
_OFFSET = 0.05  # of the range: a load at rest that is further below zero is the gauge's offset
_FEWEST_RETURNS = 3  # to the top, for a test that repeats its cycles
_FEWEST_SCATTERED = 8  # tops, to measure their scatter
_RECENT = 5  # cycles that show what is usual before the failure
_OVERDUE = 2.5  # times the longest of those: the load has not come back
_STEEPER = 3  # than any fall of those: a failure


@dataclass(frozen=True)
class Peak:
    load: float  # the highest, in the unit of the curve's preferred column
    zero: float  # what that column reads with no load
    time_s: float  # NaN if the test ends with the load still held or cycled at its top
    cycle: int  # the index of the last cycle to reach the top

    def share(self, load: Array) -> Array:
        """(load − zero) / (peak − zero)."""
        return (load - self.zero) / ((self.load - self.zero) or np.nan)


def find_peak(curve: Table, cycles: Cycles | None = None) -> Peak:
    """The peak of a regular curve, whose `cycles` may be known already."""
    cycles = find_cycles(curve) if cycles is None else cycles
    time_s, load = curve["time_s"], despiked(curve[load_column(curve)])
    band = max(_SAME_TOP * np.ptp(load), _CLEAR * noise(load, order=4))
    returns = _returns_to_top(cycles, band)
    last = int(returns[-1])
    peak_s = float(cycles.unload_s[last])
    if len(returns) >= _FEWEST_RETURNS:
        peak_s = _failure_s(time_s, load, cycles, last, band)
    elif peak_s > cycles.top_s[last] and load[time_s >= peak_s].min() > load.max() - 3 * band:
        peak_s = np.nan
    # A load that reverses, as in tension-compression fatigue, goes well below its start.
    from_rest = len(cycles) == 1 or load[0] - load.min() <= _OFFSET * np.ptp(load)
    zero = load[0] if from_rest and load[0] < -_OFFSET * np.ptp(load) else 0.0
    return Peak(float(load.max()), float(zero), peak_s, last)


def _returns_to_top(cycles: Cycles, band: float) -> Array:
    """The cycles whose top is as high as the highest, but for noise or chance."""
    tops = cycles.top
    highest = int(tops.argmax())
    in_steps = highest >= 2 and np.all(np.diff(tops[: highest + 1]) > band)
    if len(tops) >= _FEWEST_RETURNS and not in_steps:
        usual_fall = np.median((tops - cycles.trough)[:-1])
        if cycles.stick_slip:
            band = max(band, usual_fall)
        elif len(tops) >= _FEWEST_SCATTERED:  # cycles of random height
            scatter = min(6 * noise(tops), usual_fall)
            band = max(band, scatter) if np.median(tops) >= tops.max() - scatter else band
    return np.flatnonzero(tops >= tops.max() - band)


def _failure_s(time_s: Array, load: Array, cycles: Cycles, last: int, band: float) -> float:
    """When repeated cycles end, of which `last` is the last at the top. NaN if they do not."""
    recent = slice(max(last - _RECENT, 0), last)
    first, start, top = np.searchsorted(
        time_s, [cycles.start_s[recent][0], cycles.start_s[last], cycles.unload_s[last]]
    )
    falls = -np.diff(load)
    if falls[top:].max(initial=0) > _STEEPER * falls[first:start].max(initial=0):
        return float(time_s[top + falls[top:].argmax()])
    margin = max(band, np.median(cycles.top[recent] - cycles.trough[recent]) / 2)
    collapsed = load[top:].min() < cycles.trough[:last].min() - margin
    overdue = time_s[-1] - time_s[top] > _OVERDUE * np.diff(cycles.start_s)[recent].max()
    return float(time_s[top]) if collapsed or overdue else np.nan
