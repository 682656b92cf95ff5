"""Measures a signal's noise once, and settles the defaults of detection that depend on it."""

import logging
import math
from dataclasses import replace

from aecli.detection import advice
from aecli.detection.filters import design
from aecli.detection.noise import CALIBRATION_SAMPLES, clear_threshold_db, measure_noise, probe
from aecli.records.detection import Detection
from aecli.records.signals import Signal
from aecli.records.tables import Array
from aecli.settings.detect_hits import (
    DEFAULT_HDT_US,
    DEFAULT_PRETRIGGER_US,
    DEFAULT_THRESHOLD_DB,
    DetectSettings,
)
from aecli.units import db_to_volts

__all__ = ["CALIBRATION_SAMPLES", "calibrate", "probe", "recalled"]

log = logging.getLogger(__name__)

_THRESHOLD_STEP_DB = 5  # coarse, so that the specimens of one study get the same threshold
_WANDER_HIGHPASS_HZ = 1000.0
_HARMLESS_WANDER = 0.1  # of the threshold


def calibrate(
    samples: Array, signal: Signal, settings: DetectSettings = DetectSettings()
) -> Detection:
    """All that a `Detector` needs, from `settings` and some `samples`, shaped (channels, n).

    Give it the opening of a live signal, or the `probe` of a finished one.
    """
    detection, rate_hz = Detection.of(settings), signal.sample_rate_hz
    sections = design(rate_hz, detection.highpass_hz, detection.lowpass_hz)
    detection = replace(detection, noise=measure_noise(samples, signal, sections))
    if _wanders(detection):
        edge_hz = min(_WANDER_HIGHPASS_HZ, rate_hz / 1000)
        log.info(f"The baseline wanders, so a {edge_hz:g} Hz high-pass removes it.")
        noise = measure_noise(samples, signal, design(rate_hz, edge_hz, detection.lowpass_hz))
        detection = replace(detection, highpass_hz=edge_hz, noise=noise)
    return _with_defaults(detection)


def recalled(earlier: Detection | None, settings: DetectSettings) -> Detection | None:
    """As `calibrate`, from an `earlier` calibration of the signal. None if the filter differs."""
    if earlier is None or not earlier.noise or settings.lowpass_hz != earlier.lowpass_hz:
        return None
    detection = replace(Detection.of(settings), noise=earlier.noise)
    if _wanders(detection) and earlier.highpass_hz is not None:
        detection = replace(detection, highpass_hz=earlier.highpass_hz)
    if _wanders(detection) or detection.highpass_hz != earlier.highpass_hz:
        return None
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
    clear_db = clear_threshold_db(noise_v)
    if not clear_db > DEFAULT_THRESHOLD_DB:
        log.info(f"No threshold was given, so it is {DEFAULT_THRESHOLD_DB:g} dB.")
        return DEFAULT_THRESHOLD_DB
    raised_db = float(math.ceil(clear_db / _THRESHOLD_STEP_DB) * _THRESHOLD_STEP_DB)
    log.warning(
        f"No threshold was given, and the noise of {advice.level(noise_v)} RMS is too "
        f"high for the usual {DEFAULT_THRESHOLD_DB:g} dB, so it is {raised_db:g} dB. Give all "
        "the specimens of a study the same --threshold-db."
    )
    return raised_db
