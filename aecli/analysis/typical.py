"""The waveform and the spectrum that stand for a group of hits."""

from collections.abc import Iterable

import numpy as np
from scipy.signal import periodogram

from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table

_BANDS = 256


def first_waveform(waveforms: Waveforms) -> Table:
    """Volts at the sensor against seconds from the trigger."""
    volts = waveforms.volts(0)
    time_s = (np.arange(len(volts)) - waveforms.pretrigger[0]) / waveforms.sample_rate_hz[0]
    return {"time_s": time_s, "signal_v": volts}


def median_spectrum(batches: Iterable[Waveforms]) -> Table:
    """The median over the hits of each band's share of a hit's power.

    The bands are equally wide, and end at the first hit's Nyquist frequency.
    """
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
