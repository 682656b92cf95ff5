"""A signal's baseline and noise, the defaults that follow from them, and advice on thresholds."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aecli.detection.filters import Filter, design
from aecli.errors import AecliError
from aecli.records.meta import Detection, Noise
from aecli.records.signals import Signal
from aecli.records.tables import Array
from aecli.settings.detect_hits import (
    DEFAULT_HDT_US,
    DEFAULT_PRETRIGGER_US,
    DEFAULT_THRESHOLD_DB,
    DetectSettings,
)
from aecli.units import db_to_volts, volts_to_db

log = logging.getLogger(__name__)

_THRESHOLD_STEP_DB = 5  # coarse, so that the specimens of one study get the same threshold
_WANDER_HIGHPASS_HZ = 1000.0
_HARMLESS_WANDER = 0.1  # a baseline that moves by less than this share of the threshold is left

_PROBES = 64
_PROBE_SAMPLES = 4096
CALIBRATION_SAMPLES = _PROBES * _PROBE_SAMPLES  # per channel; more are not looked at

_FRAME_SAMPLES = 256
_LULL_SAMPLES = 16  # short enough to fit between hits that follow each other closely
_LULL_POWER_RATIO = 9  # noise stays within three times the RMS of its typical frame
_CROWDED_RATIO = 2  # in pure noise, the median frame's RMS is less than twice that of the lulls
_CLEAR_OF_NOISE = 7  # times its RMS: Gaussian noise gets there once in 4 × 10¹¹ samples

_BELOW_PEAK_DB = 3
_NOISE_REACHES = 4.5  # times its RMS: Gaussian noise gets there a few times in a million samples
_RANGE_WITHOUT_NOISE_DB = 30
_EASED_BY = {"floating": "--floating-factor", "sta-lta": "--on-ratio"}


def calibrate(
    samples: Array,
    signal: Signal,
    settings: DetectSettings = DetectSettings(),
    earlier: Detection | None = None,
) -> Detection:
    """The complete settings of a `Detector`, from `settings` and `samples`, shaped (channels, n).

    The samples are the start of a live signal, or the `probe` of a finished one. The noise of an
    `earlier` calibration is reused if its filter was the same, so that the recording of a monitored
    signal gives the same hits again.
    """
    detection, rate_hz = Detection.of(settings), signal.sample_rate_hz
    if earlier and earlier.noise and settings.lowpass_hz == earlier.lowpass_hz:
        reused = replace(detection, noise=earlier.noise)
        if _wanders(reused):
            reused = replace(reused, highpass_hz=earlier.highpass_hz)
        if reused.highpass_hz == earlier.highpass_hz and not _wanders(reused):
            return _with_defaults(reused)
    sections = design(rate_hz, detection.highpass_hz, detection.lowpass_hz)
    detection = replace(detection, noise=measure_noise(samples, signal, sections))
    if _wanders(detection):
        edge_hz = min(_WANDER_HIGHPASS_HZ, rate_hz / 1000)
        log.info(f"The baseline wanders, so a {edge_hz:g} Hz high-pass filter is applied.")
        noise = measure_noise(samples, signal, design(rate_hz, edge_hz, detection.lowpass_hz))
        detection = replace(detection, highpass_hz=edge_hz, noise=noise)
    return _with_defaults(detection)


def _wanders(detection: Detection) -> bool:
    """Whether drift or mains hum would shift the threshold, with no high-pass to remove it."""
    if detection.highpass_hz is not None or detection.method == "windows":
        return False
    threshold_v = detection.threshold_v or db_to_volts(DEFAULT_THRESHOLD_DB)
    harmless_v = 0 if detection.adaptive else _HARMLESS_WANDER * threshold_v
    return any(noise.wander_v > harmless_v for noise in detection.noise)


def _with_defaults(detection: Detection) -> Detection:
    if detection.method == "windows":
        return detection
    if detection.hdt_us is None:
        detection = replace(detection, hdt_us=DEFAULT_HDT_US)
    if detection.pretrigger_us is None:
        detection = replace(detection, pretrigger_us=DEFAULT_PRETRIGGER_US)
    if detection.method == "threshold" and detection.threshold_db is None:
        detection = replace(detection, threshold_db=_default_threshold_db(detection.noise_v))
    return detection


def _default_threshold_db(noise_v: float) -> float:
    clear_db = _clear_threshold_db(noise_v)
    if not clear_db > DEFAULT_THRESHOLD_DB:
        log.info(f"No threshold was given, so it is {DEFAULT_THRESHOLD_DB:g} dB.")
        return DEFAULT_THRESHOLD_DB
    raised_db = float(math.ceil(clear_db / _THRESHOLD_STEP_DB) * _THRESHOLD_STEP_DB)
    log.warning(
        f"No threshold was given, so it is {raised_db:g} dB. The noise of {level(noise_v)} RMS is "
        f"too high for the usual {DEFAULT_THRESHOLD_DB:g} dB. Give all the specimens of a study "
        "the same --threshold-db."
    )
    return raised_db


def probe(read: Callable[[int, int], Array], samples: int) -> Array:
    """Up to 64 stretches spread over a signal, joined: enough to calibrate on at any size.

    The signal is `samples` long, and `read(start, stop)` returns a part of it along the last axis.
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
    """The zero is the median sample. The wander is the interquartile range of frames' means."""
    step = 0 if probes.dtype.kind == "f" else 1
    probes = probes[np.isfinite(probes).all(axis=1)].astype(float)
    if not len(probes):
        return Noise(nominal, math.nan, 0.0)
    zero = float(np.median(np.median(probes, axis=1)))
    wander = float(np.ptp(np.percentile(_frames(probes).mean(axis=1), [25, 75])))
    wander *= wander > max(frame_noise(probes), step)
    if sections is not None:
        probes = np.array([Filter(sections, zero, each)(each) for each in probes])
    # The median frame is the better measure of slow or narrow-band noise, but it lies in a hit
    # once hits touch half of the frames. Then the lulls between hits are measured instead.
    usual, lulls = frame_noise(probes), float(np.median(_lull_rms(probes)))
    rms = lulls if usual > _CROWDED_RATIO * lulls > 0 else usual
    return Noise(zero, rms * volts, wander * volts)


def _lull_rms(probes: Array) -> Array:
    """Each probe's RMS between hits, or 0 where it is mostly constant.

    The estimate starts at the level of the quietest short frames. It is then raised to the median
    of all frames below three times its RMS, and this is repeated until it stops changing.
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
    # Subtracting the first sample gives a constant frame a standard deviation of exactly 0.
    deviations = np.sort((frames - frames[:, :1].astype(float)).std(axis=1))
    return float(deviations[int(quantile * (len(deviations) - 1))])


def _clear_threshold_db(rms_v: float) -> float:
    """The lowest whole number of dB that noise of this RMS does not reach; NaN with no noise."""
    return float(np.ceil(volts_to_db(_CLEAR_OF_NOISE * rms_v)))


def level(volts: float) -> str:
    return f"{volts_to_db(volts):.1f} dB ({volts:.3g} V)" if volts > 0 else "0 V"


def no_hits_error(detection: Detection, noise_v: float, peak_v: float) -> AecliError:
    """The error for a signal in which nothing was found, with a threshold that would find some."""
    if detection.method == "windows":
        finding = f"has no stretch as long as a window of {detection.window_samples:,} samples"
        return AecliError(finding, "Give a smaller --window-samples")
    if peak_v == 0:
        finding = "has no hits: the signal is constant, with no noise at all"
        return AecliError(finding, "No threshold can help: check the sensor and its cable")
    peak_db = float(volts_to_db(peak_v))
    noise = f"the noise is {level(noise_v)} RMS and " if not math.isnan(noise_v) else ""
    fixed_v = detection.threshold_v if detection.method == "threshold" else None
    where = f"at {level(fixed_v)}" if fixed_v else f"by --method {detection.method}"
    finding = f"has no hits {where}: {noise}the highest peak is {level(peak_v)}"
    clear_db = _clear_threshold_db(noise_v) if noise_v > 0 else peak_db - _RANGE_WITHOUT_NOISE_DB
    remedy = f"--threshold-db {math.floor(min(clear_db, peak_db - _BELOW_PEAK_DB))}"
    if clear_db > peak_db:
        remedy += ", though no peak is clearly above the noise"
    if detection.method in _EASED_BY:
        remedy = f"a lower {_EASED_BY[detection.method]}, or --method threshold {remedy}"
    return AecliError(finding, f"Try {remedy}")


def noise_triggers(detection: Detection, noise_v: float) -> bool:
    threshold_v = detection.threshold_v or math.inf
    return detection.method == "threshold" and threshold_v < _NOISE_REACHES * noise_v


def noise_advice(detection: Detection, noise_v: float) -> str:
    """The measured noise, and what to try when it triggers hits."""
    remedy = "a higher --threshold-db"
    if noise_v > 0:
        remedy = f"--threshold-db {_clear_threshold_db(noise_v):g}"
    if detection.method in _EASED_BY:
        remedy = f"a higher {_EASED_BY[detection.method]}, or {remedy}"
    return f"The noise is {level(noise_v)} RMS. Try {remedy}."
