"""What a figure can show of long signals, and of the waveforms of many hits."""

from collections.abc import Iterable

import numpy as np

from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table

_BANDS = 256


def thinned(volts: Array, sample_rate_hz: float, runs: int) -> Table:
    """A waveform's samples or, of a long one, the least and greatest in each of `runs` runs."""
    size = -(-len(volts) // runs)
    parts = np.pad(volts, (0, -len(volts) % size), mode="edge").reshape(-1, size)
    starts = size * np.arange(len(parts))
    kept = np.union1d(starts + parts.argmin(axis=1), starts + parts.argmax(axis=1))
    return {"record_time_s": kept / sample_rate_hz, "signal_v": volts[kept]}


class Envelope:
    """The least and greatest sample in each bin of time, taken block by block. A gap stays NaN."""

    def __init__(self, channels: int, start_s: float, end_s: float, bins: int) -> None:
        self.edges_s = np.linspace(start_s, end_s, bins + 1)
        self.low = np.full((channels, bins), np.nan)
        self.high = np.full((channels, bins), np.nan)

    def add(self, samples: Array, start_s: float, sample_rate_hz: float) -> None:
        """Take in `samples`, shaped (channels, n), of which the first was taken at `start_s`."""
        # The tolerance keeps a sample that lies on an edge in the later bin, despite rounding.
        cuts = np.ceil((self.edges_s - start_s) * sample_rate_hz - 1e-3)
        cuts = np.clip(cuts, 0, samples.shape[1]).astype(np.int64)
        if len(bins := np.flatnonzero(np.diff(cuts))) == 0:
            return
        inside = samples[:, : cuts[-1]]
        least, greatest = (
            (np.fmin, np.fmax) if samples.dtype.kind == "f" else (np.minimum, np.maximum)
        )
        self.low[:, bins] = np.fmin(self.low[:, bins], least.reduceat(inside, cuts[bins], axis=1))
        self.high[:, bins] = np.fmax(
            self.high[:, bins], greatest.reduceat(inside, cuts[bins], axis=1)
        )


def first_waveform(waveforms: Waveforms) -> Table:
    """Volts at the sensor against seconds from the trigger."""
    volts = waveforms.volts(0)
    time_s = (np.arange(len(volts)) - waveforms.pretrigger[0]) / waveforms.sample_rate_hz[0]
    return {"time_s": time_s, "signal_v": volts}


def median_spectrum(batches: Iterable[Waveforms]) -> Table:
    """The median over the hits of each band's share of a hit's power.

    The bands are equally wide, and end at the first hit's Nyquist frequency.
    """
    from scipy.signal import periodogram  # slow to import

    shares: list[Array] = []
    edges_hz = np.empty(0)
    for waveforms in batches:
        for index, rate_hz in enumerate(waveforms.sample_rate_hz):
            if not shares:
                edges_hz = np.linspace(0, rate_hz / 2, _BANDS + 1)
            frequency_hz, power = periodogram(waveforms.volts(index), rate_hz, ("tukey", 0.1))
            below = np.interp(edges_hz, frequency_hz, np.cumsum(power))
            shares.append(np.diff(below) / (power.sum() or 1))
    return {
        "frequency_hz": (edges_hz[:-1] + edges_hz[1:]) / 2,
        "power_share": np.median(shares, axis=0),
    }
