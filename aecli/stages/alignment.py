"""The offset between two clocks, from the failure that both of them saw."""

from dataclasses import dataclass, field

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Hits, Waveforms
from aecli.records.tables import Array, Table, numbers, take
from aecli.stages.curves import TRAVELS, load_column
from aecli.stages.cycles import find_cycles
from aecli.stages.readings import despiked, noise
from aecli.units import db_to_volts

# In the order of preference. Only their relative size matters.
ENERGIES = ("absolute_energy_aj", "energy_v2s", "signal_strength_vs", "marse_vs", "amplitude_db")
FIRST_MOTION = "first_motion_v"  # all that a table of picks may have

Jumps = list[tuple[float, float]]  # drops or bursts: time and size, the largest first

_CANDIDATES = 5
_CLEAR = 8  # times the noise
_BIN_S = 0.001
_KEPT_BINS = 4096
_BURST_S = 0.25
_FAILURE_BINS = 5  # a failure is many hits, where a knock or a spike is one
_DROP_SHARE = 0.002  # of the readings: how many one drop may take
_LEAST_DROP = 0.02  # of the load's range
_SUDDEN = 3  # times what the load of a cyclic test usually rises in as many readings
_MANY_CYCLES = 4
_ALIKE = 0.7  # if all the candidates are this share of the largest drop, none stands out
_RETREAT = 0.05  # of the travel's range: the ram is being drawn back


class NoFailure(AecliError):
    """The curve and the hits show no failure to put on one clock."""

    def __init__(self, finding: str, remedy: str = "") -> None:
        super().__init__(finding, remedy or "Give --clock-offset-s instead of --align-failure")


@dataclass
class Bursts:
    """The milliseconds with the most AE energy, in time order."""

    time_s: Array = field(default_factory=lambda: np.zeros(0))
    energy: Array = field(default_factory=lambda: np.zeros(0))

    def add(self, time_s: Array, energy: Array) -> None:
        known = np.isfinite(time_s + energy) & (energy > 0)
        ticks = np.round(np.append(self.time_s, time_s[known]) / _BIN_S)
        bins, where = np.unique(ticks, return_inverse=True)
        sums = np.bincount(where, np.append(self.energy, energy[known]), len(bins))
        kept = np.sort(np.argsort(sums)[-_KEPT_BINS:])
        self.time_s, self.energy = bins[kept] * _BIN_S, sums[kept]

    def largest(self) -> Jumps:
        """The quarter-seconds with the most energy, each at the time of its strongest hits."""
        stops = np.searchsorted(self.time_s, self.time_s + _BURST_S)
        return _largest(self.time_s, self.energy, stops, 0)

    def has_failure(self) -> bool:
        """Whether one burst of many hits has most of the energy."""
        loudest_s, energy = self.largest()[0]
        many = np.count_nonzero(abs(self.time_s - loudest_s) <= _BURST_S) >= _FAILURE_BINS
        return bool(many and 2 * energy > self.energy.sum())


def hit_energy(hits: Hits) -> Array:
    """A measure of each hit's energy: from its waveform if given, else the best column."""
    if hits.waveforms is not None:
        return _waveform_energy(hits.waveforms)
    name = next((name for name in ENERGIES if name in hits.table), None)
    if name is None:
        return numbers(hits.table, FIRST_MOTION) ** 2
    return db_to_volts(hits.table[name]) ** 2 if name == "amplitude_db" else hits.table[name]


def _waveform_energy(waveforms: Waveforms) -> Array:
    lengths = waveforms.lengths
    squares = (waveforms.samples - np.repeat(waveforms.zero_count, lengths)) ** 2
    sums = np.zeros(len(lengths))
    if len(squares):
        sums[lengths > 0] = np.add.reduceat(squares, waveforms.offsets[:-1][lengths > 0])
    return np.asarray(sums * waveforms.volts_per_count**2 / waveforms.sample_rate_hz)


def largest_drops(curve: Table) -> Jumps:
    """The sudden falls of the load, other than those of the press unloading."""
    curve = take(curve, np.isfinite(curve[load_column(curve)]))
    time_s, load = curve["time_s"], despiked(curve[load_column(curve)])
    falls, rows = load[:-1] - load[1:], np.arange(len(load) - 1)
    least = max(_LEAST_DROP * np.ptp(load), _CLEAR * noise(load))
    if len(find_cycles(curve)) > _MANY_CYCLES:  # an unloading is about as steep as a loading
        stops = np.minimum(rows + 2, len(falls))
        least = max(least, _SUDDEN * np.percentile(load[stops] - load[:-1], 90))
    else:
        stops = np.minimum(rows + max(2, int(_DROP_SHARE * len(load))), len(falls))
        for travel in (despiked(curve[name]) for name in TRAVELS if name in curve):
            retreat = max(_RETREAT * np.ptp(travel), _CLEAR * noise(travel))
            falls[np.maximum.accumulate(travel)[1:] - travel[1:] > retreat] = 0
    return _largest((time_s[:-1] + time_s[1:]) / 2, falls, stops, least)


def _largest(time_s: Array, sizes: Array, stops: Array, least: float) -> Jumps:
    """The largest sums over `least` of sizes[i:stops[i]], no two of which share a row."""
    sizes, found = sizes.copy(), []
    for _ in range(_CANDIDATES if len(sizes) else 0):
        totals = np.append(0, np.cumsum(sizes))
        first = int(np.argmax(totals[stops] - totals[:-1]))
        window = sizes[first : stops[first]]
        if window.sum() > least:
            found.append((float(time_s[first + window.argmax()]), float(window.sum())))
            window[:] = 0
    return found


def failure_offset_s(curve: Table, bursts: Bursts) -> float:
    """What to add to the curve's times to put its largest drop on the largest burst.

    Where a specimen fails in several drops, the loudest need not be the largest. So of all ways to
    put a drop on a burst, the one wins under which large drops and large bursts coincide the most.
    """
    drops, loudest = largest_drops(curve), bursts.largest()
    if not drops:
        raise NoFailure("the load has no sudden drop, other than unloading")
    if len(drops) == _CANDIDATES and drops[-1][1] > _ALIKE * drops[0][1]:
        raise NoFailure("the load has many drops of a size, and none that stands out")
    if not loudest:
        raise NoFailure("the hits have no energy, amplitude or waveform")
    pairs = [(burst, drop) for drop in drops for burst in loudest]
    offsets_s = np.array([burst[0] - drop[0] for burst, drop in pairs])
    weights = np.array([np.sqrt(burst[1]) * drop[1] for burst, drop in pairs])
    alike = np.abs(offsets_s - offsets_s[:, None]) <= _resolution_s(curve)
    return float(offsets_s[np.argmax(weights * alike[np.argmax(alike @ weights)])])


def _resolution_s(curve: Table) -> float:
    """How far apart a drop and its burst may seem on clocks that agree."""
    return max(_BURST_S, float(np.median(np.diff(curve["time_s"]))))
