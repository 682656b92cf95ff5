"""A specimen's AE events in bins of time, and the bursts of activity among them."""

from dataclasses import dataclass, field

import numpy as np

from aecli.records.signals import Hits, Waveforms
from aecli.records.tables import Array, numbers
from aecli.units import db_to_volts

# In the order of preference. Only their relative size matters.
ENERGIES = ("absolute_energy_aj", "energy_v2s", "signal_strength_vs", "marse_vs", "amplitude_db")
FIRST_MOTION = "first_motion_v"  # a table of picks may have no other measure of size

_EVENT_S = 0.001  # hits on different channels within one bin of this length count as one event
_MOST_BINS = 2**15
_BURST_S, _BURST_SHARE = 0.25, 0.005  # a burst's usual length, and its largest share of a test
_WIDTHS = (0.25, 1, 4, 16)  # the lengths that are tried, as multiples of the usual one
_SURROUNDINGS = 20  # widths on each side, which give the rate that a burst is measured against
_MOST_BURSTS = 100
_FAINTEST = -3  # log-odds: a burst with less evidence is ignored
_SLOW = 0.8  # log-odds subtracted for each factor of e in length, as a long burst may be a swarm
_KNOCK = 3  # a knock on the rig gives about this many events as it bounces
_CLUSTER = 1.5  # an ordinary cluster of events has this many times the rate around it
_QUIET, _UNKNOWN, _LOUDEST = -2.5, -1.5, 1.5  # log-odds by energy: lowest, if unknown, highest
_LULL = 1.5  # log-odds: the most that a lull after a burst adds
_SUDDEN = 0.25  # a sudden burst has at most this ratio of events just before and after its onset
_LOUD = 0.01  # an event is loud if it has this share of the energy of its burst's loudest event


@dataclass
class BinnedEvents:
    """The events in bins of time, which widen as they become too many. Empty bins are left out."""

    time_s: Array = field(default_factory=lambda: np.zeros(0))  # of each bin's loudest hit
    events: Array = field(default_factory=lambda: np.zeros(0))
    energy: Array = field(default_factory=lambda: np.zeros(0))  # of that hit; 0 if unknown
    bin_s: float = _EVENT_S

    def add(self, time_s: Array, energy: Array, channels: int = 1) -> None:
        """Add hits. One event gives at most one hit on each of the `channels`."""
        timed = np.isfinite(time_s)
        time_s, energy = time_s[timed], np.nan_to_num(energy[timed], posinf=0).clip(0)
        time_s, hits, energy = _binned(time_s, np.ones(len(time_s)), energy, _EVENT_S)
        events = np.append(self.events, np.ceil(hits / channels))
        time_s, energy = np.append(self.time_s, time_s), np.append(self.energy, energy)
        self.time_s, self.events, self.energy = _binned(time_s, events, energy, self.bin_s)
        while len(self.time_s) > _MOST_BINS:
            self.bin_s *= 2
            binned = _binned(self.time_s, self.events, self.energy, self.bin_s)
            self.time_s, self.events, self.energy = binned

    @property
    def burst_s(self) -> float:
        """How long a burst lasts, as far as this record shows it."""
        usual_s = min(_BURST_S, _BURST_SHARE * np.ptp(self.time_s)) if len(self.time_s) else 0
        return float(max(usual_s, 2 * self.bin_s))

    def events_between(self, start_s: Array | float, end_s: Array | float) -> Array:
        totals = np.append(0, np.cumsum(self.events))
        first, stop = np.searchsorted(self.time_s, start_s), np.searchsorted(self.time_s, end_s)
        return np.asarray(totals[stop] - totals[first])

    def bursts(self) -> tuple[Array, Array]:
        """The times of the clearest bursts, and the log-odds that a load drop caused each.

        A failure gives many events, and loud ones. A knock gives few events, and a swarm gives no
        loud ones, so both get low odds.
        """
        if len(self.time_s) < 2:
            return self.time_s, np.full(len(self.time_s), -np.inf)
        widths_s = self.burst_s * np.array(_WIDTHS)
        widths_s = widths_s[widths_s <= max(self.burst_s, _BURST_SHARE * np.ptp(self.time_s))]
        evidence = np.array([self._by_rate(each) for each in widths_s]) + self._by_energy(widths_s)
        evidence -= np.log(np.maximum(widths_s / self.burst_s, 1))[:, None] * _SLOW
        best, width_s = evidence.max(axis=0), widths_s[evidence.argmax(axis=0)]
        found: dict[float, float] = {}
        for _ in range(_MOST_BURSTS):
            if best[first := int(best.argmax())] < _FAINTEST:
                break
            start_s, end_s = self.time_s[first], self.time_s[first] + width_s[first]
            found.setdefault(self._time_of(first, end_s), best[first])
            apart_s = max(self.burst_s, width_s[first]) / 2
            near = slice(
                *np.searchsorted(self.time_s, [start_s - 2 * widths_s[-1], end_s + apart_s])
            )
            best[near][self.time_s[near] + width_s[near] > start_s - apart_s] = -np.inf
        return np.array(list(found)), np.array(list(found.values()))

    def _time_of(self, first: int, end_s: float) -> float:
        """The time of a burst, which is always that of one of its loud events.

        It is the onset if the burst begins suddenly and then decays. Otherwise it is the middle of
        the densest part.
        """
        low, high = np.searchsorted(self.time_s, [self.time_s[first] - self.burst_s / 2, end_s])
        if not self.energy[low:high].any():
            return float(self.time_s[first])
        loudest = low + self.energy[low:high].argmax()
        loudest_s, reach_s = float(self.time_s[loudest]), 2 * self.burst_s
        near = slice(*np.searchsorted(self.time_s, [loudest_s - reach_s, loudest_s + reach_s]))
        time_s, energy = self.time_s[near], self.energy[near]
        loud_s = time_s[energy >= _LOUD * self.energy[loudest]]
        loud_s = loud_s[:: 1 + len(loud_s) // _MOST_BURSTS]
        lags = (time_s - loud_s[:, None]) / (self.burst_s / 4)
        weights = np.exp(-np.abs(lags)) * self.events[near]
        earlier, later = (weights * (lags < 0)).sum(axis=1), (weights * (lags > 0)).sum(axis=1)
        onset = np.argmax(later - 2 * earlier)
        sudden = earlier[onset] <= _SUDDEN * later[onset] and 2 * later[onset] > later.max()
        return float(loud_s[onset if sudden else np.argmax(earlier + later)])

    def _by_rate(self, width_s: float) -> Array:
        """The log-odds of a burst in the window from each bin on, by its number of events."""
        time_s, around_s = self.time_s, _SURROUNDINGS * width_s
        # The surroundings are eight stretches, of which the busiest may hold another burst.
        sides_s = np.linspace(0, around_s, 5)
        edges_s = np.concatenate([-width_s - sides_s[::-1], [0, width_s], 2 * width_s + sides_s])
        totals = np.append(0, np.cumsum(self.events))
        counts = np.diff(totals[np.searchsorted(time_s, time_s + edges_s[:, None])], axis=0)
        before, events, after = counts[:4], counts[5], counts[7:]
        busy = np.sort(np.vstack([before, after]), axis=0)[-2] * 4 / _SURROUNDINGS
        expected = np.maximum(busy, self.events.sum() * width_s / max(np.ptp(time_s), around_s))
        # The Poisson deviance is divided by the largest that chance gives in this many windows.
        # Real events come in clusters, so only the logarithm of that ratio counts as evidence.
        deviance = events * np.log(np.maximum(events / expected, 1)) - events + expected
        surprise = deviance * (events > expected) / np.log(np.ptp(time_s) / width_s + 20)
        limit = events / np.maximum(_KNOCK, _CLUSTER * expected)
        by_rate = 2 * np.log(np.maximum(np.minimum(surprise, limit), 0.6))
        # Activity grows up to a drop and is lower after it. The end of the recording is no lull.
        lull = np.clip(np.log((before.sum(axis=0) + 5) / (after.sum(axis=0) + 5)), 0, _LULL)
        lull *= (events > 2 * _KNOCK) * (time_s + around_s / 2 < time_s[-1])
        return np.asarray(by_rate + lull)

    def _by_energy(self, widths_s: Array) -> Array | float:
        """The log-odds of a burst in windows of each width, by the loudness of its events."""
        if not np.ptp(self.energy):
            return _UNKNOWN
        stops = np.searchsorted(self.time_s, self.time_s + widths_s[:, None])

        def summed(values: Array) -> Array:
            totals = np.append(0, np.cumsum(values))
            return np.asarray(totals[stops] - totals[:-1])

        # Whatever the distribution of energies, −ln(the share that is as loud) is exponential.
        rarity = -np.log(1 - np.searchsorted(np.sort(self.energy), self.energy) / len(self.energy))
        bins = stops - np.arange(len(self.energy))
        mean = np.maximum(summed(rarity) / bins, 1)
        many_loud = np.minimum(np.log1p(bins * (mean - 1 - np.log(mean))), 4 * np.log(mean))
        # The reference is the fifth loudest stretch, which is unlikely to be a knock or a failure.
        stretches = np.flatnonzero(np.diff(self.time_s // (4 * self.burst_s), prepend=-np.inf))
        loudest = np.sort(np.maximum.reduceat(self.energy, stretches))
        usual = max(loudest[-min(5, len(loudest))], 1e-12 * loudest[-1])
        very_loud = np.log10(np.maximum(summed(np.minimum(self.energy / usual, 1e4)), 1))
        very_loud[summed(self.energy == loudest[-1]) > 0] += 1
        return np.asarray(np.minimum(np.maximum(many_loud, very_loud) + _QUIET, _LOUDEST))


def _binned(
    time_s: Array, events: Array, energy: Array, bin_s: float
) -> tuple[Array, Array, Array]:
    """For each bin, the time of its loudest hit, all its events, and that hit's energy."""
    order = np.argsort(time_s, kind="stable")
    time_s, events, energy = time_s[order], events[order], energy[order]
    firsts = np.flatnonzero(np.diff(np.floor(time_s / bin_s), prepend=-np.inf))
    highest = np.maximum.reduceat(energy, firsts)
    loudest = np.flatnonzero(energy == np.repeat(highest, np.diff(firsts, append=len(energy))))
    loudest_s = time_s[loudest[np.searchsorted(loudest, firsts)]]
    return loudest_s, np.add.reduceat(events, firsts), highest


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
