"""What decided the hits of a file."""

from dataclasses import dataclass, fields
from typing import Literal

Method = Literal["threshold", "floating", "sta-lta", "windows"]

_FILTER_EDGES = ("highpass_hz", "lowpass_hz")


@dataclass(frozen=True)
class Noise:
    """One channel between its hits."""

    zero_count: float  # the baseline: the converter's zero and the DC offset
    rms_v: float  # at the sensor, after the filter; 0 for a dead channel
    wander_v: float  # the baseline's interquartile range, or 0 if the noise hides it


@dataclass(frozen=True, kw_only=True)
class Detection:
    """The settings of a detection with no default left open, and its calibration.

    The fields are those of `DetectSettings`. One that the method does not use is None.
    """

    method: Method
    threshold_db: float | None = None  # for floating and sta-lta, the lowest allowed
    highpass_hz: float | None = None  # given, or chosen because the baseline wanders
    lowpass_hz: float | None = None
    hdt_us: float | None = None
    hlt_us: float | None = None
    max_duration_us: float | None = None
    pretrigger_us: float | None = None
    min_samples: int | None = None
    floating_factor: float | None = None
    floating_window_us: float | None = None
    consecutive: int | None = None
    sta_us: float | None = None
    lta_us: float | None = None
    on_ratio: float | None = None
    off_ratio: float | None = None
    window_samples: int | None = None
    hop_samples: int | None = None
    first_hits: int | None = None
    noise: tuple[Noise, ...] = ()  # per channel of a recording; empty for hits searched anew

    @property
    def adaptive(self) -> bool:
        """Whether each hit's threshold follows the signal, and so is no part of the set-up."""
        return self.method in ("floating", "sta-lta")

    def setup(self) -> dict[str, str | float]:
        """The settings that shape a hit's numbers, and so must agree between specimens.

        A filter edge that is not in use is 0, so that filtered and unfiltered hits differ.
        """
        skipped = ("noise", "hop_samples", "first_hits")
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in skipped}
        values |= {edge: values[edge] or 0.0 for edge in _FILTER_EDGES}
        return {name: value for name, value in values.items() if value is not None}
