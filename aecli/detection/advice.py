"""What to tell a user whose threshold does not suit the signal."""

import math

from aecli.detection.noise import clear_threshold_db
from aecli.errors import AecliError
from aecli.records.detection import Detection
from aecli.units import volts_to_db

_BELOW_PEAK_DB = 3
_NOISE_REACHES = 4.5  # times its RMS, a few times in a million samples
_RANGE_WITHOUT_NOISE_DB = 30
_EASED_BY = {"floating": "--floating-factor", "sta-lta": "--on-ratio"}


def level(volts: float) -> str:
    return f"{volts_to_db(volts):.1f} dB ({volts:.3g} V)" if volts > 0 else "0 V"


def no_hits(detection: Detection, noise_v: float, peak_v: float) -> AecliError:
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
    clear_db = clear_threshold_db(noise_v) if noise_v > 0 else peak_db - _RANGE_WITHOUT_NOISE_DB
    remedy = f"--threshold-db {math.floor(min(clear_db, peak_db - _BELOW_PEAK_DB))}"
    if clear_db > peak_db:
        remedy += ", though nothing stands clear of the noise"
    if detection.method in _EASED_BY:
        remedy = f"a lower {_EASED_BY[detection.method]}, or --method threshold {remedy}"
    return AecliError(finding, f"Try {remedy}")


def noise_triggers(detection: Detection, noise_v: float) -> bool:
    threshold_v = detection.threshold_v or math.inf
    return detection.method == "threshold" and threshold_v < _NOISE_REACHES * noise_v


def too_low(detection: Detection, noise_v: float) -> str:
    """The measured noise, and what to try when it triggers hits."""
    remedy = "a higher --threshold-db"
    if noise_v > 0:
        remedy = f"--threshold-db {clear_threshold_db(noise_v):g}"
    if detection.method in _EASED_BY:
        remedy = f"a higher {_EASED_BY[detection.method]}, or {remedy}"
    return f"The noise is {level(noise_v)} RMS. Try {remedy}."


def endless(detection: Detection, noise_v: float) -> str:
    """What to try when a channel never falls quiet: the noise or crowded hits may be the cause."""
    if detection.adaptive or noise_triggers(detection, noise_v):
        return too_low(detection, noise_v)
    return f"The noise is only {level(noise_v)} RMS, so hits run together. Try a shorter --hdt-us."
