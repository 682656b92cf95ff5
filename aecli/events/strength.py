"""An event's amplitude and residual, from its hits. The hits of event i start at `first[i]`."""

import numpy as np

from aecli.records.signals import Waveforms
from aecli.records.tables import Array

REFERENCE_M = 0.010
NEAREST_M = 0.003  # a source cannot be nearer to a sensor than the sensor's own radius


def _mean(values: Array, first: Array) -> Array:
    """Each event's mean over the values that are not NaN."""
    count = np.add.reduceat(np.isfinite(values), first, dtype=np.int32)
    total = np.add.reduceat(np.nan_to_num(values), first)
    return np.asarray(total / np.where(count, count, np.nan))


def weighted_rms(values: Array, weights: Array, first: Array) -> Array:
    """√(Σ w x² / Σ w) over each event's values that are not NaN."""
    weights = np.where(np.isnan(values), np.nan, weights)
    return np.asarray(np.sqrt(_mean(weights * values**2, first) / _mean(weights, first)))


def source_amplitude_v(amplitude_v: Array, distance_m: Array, first: Array) -> Array:
    """√mean((A r / 10 mm)²): the amplitude 10 mm from the source, for a wave that falls as 1/r."""
    corrected_v = amplitude_v * np.maximum(distance_m, NEAREST_M) / REFERENCE_M
    return np.asarray(np.sqrt(_mean(corrected_v**2, first)))


def peak_amplitudes_v(waveforms: Waveforms) -> Array:
    """Each waveform's greatest distance from its mean, or NaN if it is missing."""
    peaks, filled = np.full(len(waveforms), np.nan), waveforms.lengths > 0
    if filled.any():
        samples, starts = waveforms.samples, waveforms.offsets[:-1][filled]
        mean = np.add.reduceat(samples, starts, dtype=float) / waveforms.lengths[filled]
        highest, lowest = np.maximum.reduceat(samples, starts), np.minimum.reduceat(samples, starts)
        peaks[filled] = np.maximum(highest - mean, mean - lowest)
    return np.where(waveforms.usable(), peaks * abs(waveforms.volts_per_count), np.nan)
