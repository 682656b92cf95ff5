"""The script that extract replaces: vallenae and openae-core, hit by hit.

Run as a program, it takes a hits file, a .npy file to write, and the band edges in Hz. Without
edges it runs the lean loop.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray
from openae import features as openae
from scipy.fft import rfft
from vallenae import features as vallen
from vallenae.timepicker import aic

Hit = tuple[NDArray[np.float32], float, float]  # volts, threshold, sample rate

_FFT_SAMPLES = 2048
_OPENAE = (
    "peak_amplitude rms energy skewness kurtosis zero_crossing_rate crest_factor impulse_factor "
    "shape_factor clearance_factor spectral_peak_frequency spectral_centroid spectral_variance "
    "spectral_skewness spectral_kurtosis spectral_entropy spectral_flatness"
)


def read(path: str | Path) -> Iterator[Hit]:
    with h5py.File(path) as file:
        samples, index = file["waveforms/samples"][:], file["waveforms/index"]
        names = "offset", "length", "volts_per_count", "sample_rate_hz"
        columns = [index[name][:].tolist() for name in names] + [
            file["hits/threshold_v"][:].tolist()
        ]
    for offset, length, scale, rate_hz, threshold_v in zip(*columns, strict=True):
        yield samples[offset : offset + length] * np.float32(scale), threshold_v, rate_hz


def features(hits: Iterable[Hit], edges_hz: Sequence[float]) -> list[list[float]]:
    """Extract's hit and OpenAE features, but for MARSE and those that are ratios of others."""
    plain = [getattr(openae, name) for name in _OPENAE.split()]
    bands, rows = list(pairwise(edges_hz)), []
    for volts, threshold_v, rate_hz in hits:
        first = vallen.first_threshold_crossing(volts, threshold_v)
        last = vallen.last_threshold_crossing(volts, threshold_v)
        peak = vallen.peak_amplitude_index(volts)
        hit = volts[first : last + 1]
        given = openae.Input(rate_hz, hit, rfft(volts, _FFT_SAMPLES))
        rows.append(
            [
                first / rate_hz,
                (peak - first) / rate_hz,
                (last - first) / rate_hz,
                vallen.counts(volts, threshold_v),
                vallen.counts(volts[: peak + 1], threshold_v),
                vallen.signal_strength(hit, rate_hz),
                aic(volts[: peak + 1])[1] / rate_hz,
                openae.spectral_rolloff(given, 0.95),
                *[feature(given) for feature in plain],
                *[openae.partial_power(given, low, high) for low, high in bands],
            ]
        )
    return rows


def lean_features(hits: Iterable[Hit]) -> list[list[float]]:
    """About a quarter of extract's features: no onset, one band, and an FFT of half the length."""
    plain, rows = [getattr(openae, name) for name in _OPENAE.split()], []
    for volts, threshold_v, rate_hz in hits:
        given = openae.Input(rate_hz, volts, rfft(volts, _FFT_SAMPLES // 2))
        rows.append(
            [
                vallen.rise_time(volts, threshold_v, rate_hz),
                vallen.counts(volts, threshold_v),
                vallen.signal_strength(volts, rate_hz),
                openae.spectral_rolloff(given, 0.95),
                openae.partial_power(given, 100e3, 200e3),
                *[feature(given) for feature in plain],
            ]
        )
    return rows


if __name__ == "__main__":
    stored, edges_hz = read(sys.argv[1]), [float(edge) for edge in sys.argv[3:]]
    np.save(sys.argv[2], features(stored, edges_hz) if edges_hz else lean_features(stored))
