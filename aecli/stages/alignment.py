"""The offset between two clocks, from the failure that both of them saw."""

from dataclasses import dataclass, field

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Hits, Waveforms
from aecli.records.tables import Array, Table
from aecli.stages.curves import TRAVELS, despiked, load_column, noise
from aecli.units import db_to_volts

# In the order of preference. Only their relative size matters.
ENERGIES = ("absolute_energy_aj", "energy_v2s", "signal_strength_vs", "marse_vs", "amplitude_db")

Events = list[tuple[float, float]]  # time and size, the largest first

_CANDIDATES = 5
_CLEAR = 8  # times the noise
_BIN_S = 0.001
_KEPT_BINS = 4096
_BURST_S = 0.25
_FAILURE_BINS = 5  # a failure is many hits, where a knock or a spike is one
_QUIET = 0.01  # of the largest burst's energy
_DROP_SHARE = 0.002  # of the readings: how many one drop may take
_LEAST_DROP = 0.02  # of the load's range
_RETREAT = 0.05  # of the travel's range: the ram is being drawn back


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

    def largest(self) -> Events:
        """The quarter-seconds with the most energy, each at the time of its strongest hits."""
        stops = np.searchsorted(self.time_s, self.time_s + _BURST_S)
        return _largest(self.time_s, self.energy, stops, 0)

    def fail_away_from(self, time_s: float, reach_s: float) -> bool:
        """Whether one burst of many hits has most of the energy, and `time_s` next to none."""
        loudest_s, energy = self.largest()[0]
        many = np.count_nonzero(abs(self.time_s - loudest_s) <= _BURST_S) >= _FAILURE_BINS
        heard = self.energy[abs(self.time_s - time_s) <= reach_s].sum()
        return bool(many and 2 * energy > self.energy.sum() and heard < _QUIET * energy)


def hit_energy(hits: Hits) -> Array:
    """A measure of each hit's energy: from its waveform if given, else the best column."""
    if hits.waveforms is not None:
        return _waveform_energy(hits.waveforms)
    name = next((name for name in ENERGIES if name in hits.table), None)
    if name is None:
        return np.full(len(hits), np.nan)
    return db_to_volts(hits.table[name]) ** 2 if name == "amplitude_db" else hits.table[name]


def _waveform_energy(waveforms: Waveforms) -> Array:
    lengths = waveforms.lengths
    squares = (waveforms.samples - np.repeat(waveforms.zero_count, lengths)) ** 2
    sums = np.zeros(len(lengths))
    if len(squares):
        sums[lengths > 0] = np.add.reduceat(squares, waveforms.offsets[:-1][lengths > 0])
    return np.asarray(sums * waveforms.volts_per_count**2 / waveforms.sample_rate_hz)


def largest_drops(curve: Table) -> Events:
    """The sudden falls of the load, other than those of the press unloading."""
    time_s, load = curve["time_s"], despiked(curve[load_column(curve)])
    falls = load[:-1] - load[1:]
    for name in TRAVELS:
        if name in curve:
            travel = despiked(curve[name])
            retreat = max(_RETREAT * np.ptp(travel), _CLEAR * noise(travel))
            falls[np.maximum.accumulate(travel)[1:] - travel[1:] > retreat] = 0
    stops = np.minimum(np.arange(len(falls)) + max(2, int(_DROP_SHARE * len(load))), len(falls))
    least = max(_LEAST_DROP * np.ptp(load), _CLEAR * noise(load))
    return _largest((time_s[:-1] + time_s[1:]) / 2, falls, stops, least)


def _largest(time_s: Array, sizes: Array, stops: Array, least: float) -> Events:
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
    remedy = "Give --clock-offset-s instead of --align-failure"
    if not drops:
        raise AecliError("the load has no sudden drop to align, other than unloading", remedy)
    if not loudest:
        raise AecliError("the hits have no energy, amplitude or waveform to align", remedy)
    pairs = [(burst, drop) for drop in drops for burst in loudest]
    offsets_s = np.array([burst[0] - drop[0] for burst, drop in pairs])
    weights = np.array([np.sqrt(burst[1]) * drop[1] for burst, drop in pairs])
    alike = np.abs(offsets_s - offsets_s[:, None]) <= resolution_s(curve)
    return float(offsets_s[np.argmax(weights * alike[np.argmax(alike @ weights)])])


def resolution_s(curve: Table) -> float:
    """How far apart a drop and its burst may seem on clocks that agree."""
    return max(_BURST_S, float(np.median(np.diff(curve["time_s"]))))
