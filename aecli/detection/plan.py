"""The settings of a detection in samples, and those that a file records."""

from dataclasses import dataclass
from typing import Any

from aecli import limits
from aecli.settings.detect_hits import DEFAULT_HDT_US, DetectSettings
from aecli.units import db_to_volts, volts_to_db

_OF_FILTER = ("highpass_hz", "lowpass_hz")
_OF_HITS = ("hdt_us", "hlt_us", "max_duration_us", "pretrigger_us", "min_samples", *_OF_FILTER)
_DECIDING = {
    "threshold": _OF_HITS,
    "floating": (*_OF_HITS, "floating_factor", "floating_window_us", "consecutive"),
    "sta-lta": (*_OF_HITS, "sta_us", "lta_us", "on_ratio", "off_ratio"),
    "windows": (*_OF_FILTER, "window_samples"),
}


def threshold_volts(settings: DetectSettings) -> float | None:
    if settings.threshold_db is None:
        return settings.threshold_v
    return float(db_to_volts(settings.threshold_db))


def deciding_settings(settings: DetectSettings) -> dict[str, Any]:
    """The settings that decide a hit's numbers, the same however the threshold was spelled."""
    deciding: dict[str, Any] = {"method": settings.method}
    if settings.method != "windows" and (volts := threshold_volts(settings)):
        deciding["threshold_db"] = round(float(volts_to_db(volts)), 4)
    values = {name: getattr(settings, name) for name in _DECIDING[settings.method]}
    return deciding | {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Plan:
    """Settings at one sample rate. Its lengths are in samples."""

    settings: DetectSettings
    rate_hz: float

    def __post_init__(self) -> None:
        if self.settings.method == "floating":
            window = self.samples(self.settings.floating_window_us)
            remedy = "Give a shorter --floating-window-us"
            limits.check(window, limits.WAVEFORM_SAMPLES, "samples in the floating window", remedy)
        remedy = "Give a shorter --pretrigger-us or --hdt-us"
        margins = self.pretrigger + self.hdt
        limits.check(margins, limits.WAVEFORM_SAMPLES // 2, "samples around each hit", remedy)

    def samples(self, microseconds: float, least: int = 1) -> int:
        return max(round(microseconds * 1e-6 * self.rate_hz), least)

    @property
    def hdt(self) -> int:
        hdt_us = self.settings.hdt_us
        return self.samples(DEFAULT_HDT_US if hdt_us is None else hdt_us)

    @property
    def hlt(self) -> int:
        return self.samples(self.settings.hlt_us, least=0)

    @property
    def pretrigger(self) -> int:
        windows = self.settings.method == "windows"
        return 0 if windows else self.samples(self.settings.pretrigger_us, least=0)

    @property
    def longest(self) -> int:
        """The maximum duration, shortened if the stored waveform would be past the limit."""
        room = limits.WAVEFORM_SAMPLES - self.pretrigger - self.hdt
        return min(self.samples(self.settings.max_duration_us), room)

    @property
    def posttrigger(self) -> int:
        return 0 if self.settings.method == "windows" else self.hdt

    @property
    def shortest_stored(self) -> int:
        return 1 if self.settings.method == "windows" else self.settings.min_samples

    @property
    def block_step(self) -> int:
        """Blocks must be a multiple of this long."""
        floating = self.settings.method == "floating"
        return self.samples(self.settings.floating_window_us) if floating else 1
