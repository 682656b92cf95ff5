"""A recording's baseline and noise, and the thresholds that follow from them."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from aecli.detection.filters import Filter
from aecli.records.signals import Signal
from aecli.records.tables import Array
from aecli.units import volts_to_db

_PROBES = 64
_PROBE_SAMPLES = 4096
_FRAME_SAMPLES = 256
_CLEAR_OF_NOISE = 7  # times its RMS: Gaussian noise gets there once in 4 × 10¹¹ samples


class Recording(Protocol):
    """What detection needs of a recording."""

    signal: Signal
    samples: int
    dtype: np.dtype[np.generic]

    def read(self, start: int, stop: int, channel: int | slice = ...) -> Array: ...

    def spans(self) -> list[tuple[int, int, float]]: ...


@dataclass(frozen=True)
class Noise:
    """One channel between its hits."""

    zero_count: float  # the baseline: the converter's zero and the DC offset
    rms_v: float  # at the sensor; 0 for a dead channel
    wander_v: float  # the baseline's interquartile range, or 0 if the noise hides it


def measure_noise(recording: Recording, sections: Array | None = None) -> list[Noise]:
    """Each channel's noise, from 64 stretches spread over the recording, so quick at any size.

    It is the median standard deviation of 256-sample frames, after the filter `sections`, and
    holds as long as hits fill less than half of the time.
    """
    size = min(_PROBE_SAMPLES, recording.samples)
    count = min(_PROBES, recording.samples // size)
    starts = np.linspace(0, recording.samples - size, count).astype(int).tolist()
    step = 0 if recording.dtype.kind == "f" else 1
    found = []
    for row, scale in enumerate(recording.signal.volts_per_count):
        probes = np.array([recording.read(start, start + size, row) for start in starts], float)
        probes = probes[np.isfinite(probes).all(axis=1)]
        if not len(probes):
            found.append(Noise(recording.signal.zero_count[row], math.nan, 0.0))
            continue
        zero = float(np.median(np.median(probes, axis=1)))
        wander = float(np.ptp(np.percentile(_frames(probes).mean(axis=1), [25, 75])))
        wander *= wander > max(frame_noise(probes), step)
        if sections is not None:
            probes = np.array([Filter(sections, zero, probe)(probe) for probe in probes])
        found.append(Noise(zero, frame_noise(probes) * abs(scale), wander * abs(scale)))
    return found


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
