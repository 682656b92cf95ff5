"""A signal's baseline and noise, and the thresholds that follow from them."""

import math
from collections.abc import Callable

import numpy as np

from aecli.detection.filters import Filter
from aecli.records.detection import Noise
from aecli.records.signals import Signal
from aecli.records.tables import Array
from aecli.units import volts_to_db

_PROBES = 64
_PROBE_SAMPLES = 4096
CALIBRATION_SAMPLES = _PROBES * _PROBE_SAMPLES  # per channel; more are not looked at

_FRAME_SAMPLES = 256
_LULL_SAMPLES = 16  # short enough to fit between hits that follow each other closely
_LULL_POWER_RATIO = 9  # noise stays within three times the RMS of its typical frame
_CROWDED_RATIO = 2  # of the usual frame's RMS to that of the lulls, which noise alone stays under
_CLEAR_OF_NOISE = 7  # times its RMS: Gaussian noise gets there once in 4 × 10¹¹ samples


def probe(read: Callable[[int, int], Array], samples: int) -> Array:
    """Up to 64 stretches spread over a signal, joined: enough to calibrate on at any size.

    `read(start, stop)` gives those of the signal's `samples`, along its last axis.
    """
    size = min(_PROBE_SAMPLES, samples)
    starts = np.linspace(0, samples - size, min(_PROBES, samples // size)).astype(int)
    return np.concatenate([read(start, start + size) for start in starts.tolist()], axis=-1)


def measure_noise(
    samples: Array, signal: Signal, sections: Array | None = None
) -> tuple[Noise, ...]:
    """The noise of each channel of `samples`, shaped (channels, n), after the filter `sections`."""
    count = samples.shape[1]
    joined = probe(lambda start, stop: samples[:, start:stop], count)
    by_channel = joined.reshape(len(samples), -1, min(_PROBE_SAMPLES, count))
    scales = zip(signal.zero_count, signal.volts_per_count, strict=True)
    return tuple(
        _channel_noise(probes, zero, abs(volts), sections)
        for probes, (zero, volts) in zip(by_channel, scales, strict=True)
    )


def _channel_noise(probes: Array, nominal: float, volts: float, sections: Array | None) -> Noise:
    """The zero is the median sample, and the wander the interquartile range of frames' means."""
    step = 0 if probes.dtype.kind == "f" else 1
    probes = probes[np.isfinite(probes).all(axis=1)].astype(float)
    if not len(probes):
        return Noise(nominal, math.nan, 0.0)
    zero = float(np.median(np.median(probes, axis=1)))
    wander = float(np.ptp(np.percentile(_frames(probes).mean(axis=1), [25, 75])))
    wander *= wander > max(frame_noise(probes), step)
    if sections is not None:
        probes = np.array([Filter(sections, zero, each)(each) for each in probes])
    return Noise(zero, _noise_rms(probes) * volts, wander * volts)


def _noise_rms(probes: Array) -> float:
    """The RMS of the median frame or, where hits crowd the signal, that of the lulls between them.

    The median frame is the better measure of slow or narrow-band noise, but it lies in a hit once
    hits touch half of the frames.
    """
    usual = frame_noise(probes)
    lulls = float(np.median(_lull_rms(probes)))
    return lulls if usual > _CROWDED_RATIO * lulls > 0 else usual


def _lull_rms(probes: Array) -> Array:
    """Each probe's RMS between hits, or 0 where it is mostly constant.

    The level starts at the quietest short frames, and rises to the median of all that lie within
    three times its RMS until that changes no more.
    """
    deviations = probes - np.median(probes, axis=1, keepdims=True)
    powers = (_frames(deviations, _LULL_SAMPLES) ** 2).mean(axis=1).reshape(len(probes), -1)
    powers.sort(axis=1)
    rows, rank = np.arange(len(powers)), np.full(len(powers), powers.shape[1] // 20)
    while True:
        alike = powers <= _LULL_POWER_RATIO * powers[rows, rank][:, None]
        risen = np.maximum(rank, alike.sum(axis=1) // 2)
        if (risen == rank).all():
            return np.asarray(np.sqrt(powers[rows, rank]))
        rank = risen


def _frames(samples: Array, frame: int = _FRAME_SAMPLES) -> Array:
    frame = min(frame, samples.shape[-1])
    return samples[..., : samples.shape[-1] // frame * frame].reshape(-1, frame)


def frame_noise(samples: Array, frame: int = _FRAME_SAMPLES, quantile: float = 0.5) -> float:
    """A quantile of the standard deviations of the frames that fit along the last axis."""
    frames = _frames(samples, frame)
    # Less its first sample, a constant frame has a deviation of exactly 0.
    deviations = np.sort((frames - frames[:, :1].astype(float)).std(axis=1))
    return float(deviations[int(quantile * (len(deviations) - 1))])


def clear_threshold_db(rms_v: float) -> float:
    """The lowest whole number of dB that noise of this RMS does not reach; NaN with no noise."""
    return float(np.ceil(volts_to_db(_CLEAR_OF_NOISE * rms_v)))
