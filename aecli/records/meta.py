"""How the hits of a file were recorded, cut and measured, and what a model remembers of that."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np

from aecli.errors import AecliError
from aecli.records.conditions import respelt
from aecli.records.tables import Table
from aecli.settings.detect_hits import DetectSettings, Method
from aecli.units import db_to_volts, volts_to_db

_FILTER_EDGES = ("highpass_hz", "lowpass_hz")


@dataclass(frozen=True)
class Noise:
    """One channel between its hits."""

    zero_count: float  # the baseline: the converter's zero and the DC offset
    rms_v: float  # at the sensor, after the filter; 0 for a dead channel
    wander_v: float  # the interquartile range of the baseline, or 0 if the noise hides it


@dataclass(frozen=True, kw_only=True)
class Detection:
    """The settings of a detection with all defaults filled in, and its calibration.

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

    @classmethod
    def of(cls, settings: DetectSettings) -> "Detection":
        """The detection before its calibration. A setting that the method ignores is refused."""
        settings.check()
        values, used = settings.as_dict(), settings.in_use()
        if (volts := values.pop("threshold_v")) is not None:
            values["threshold_db"] = float(volts_to_db(volts))
        return cls(**{name: value for name, value in values.items() if name in used})

    def settings(self) -> DetectSettings:
        """The settings that repeat this detection."""
        values = {
            name: vars(self).get(name) for name in DetectSettings(method=self.method).in_use()
        }
        return DetectSettings(**{key: value for key, value in values.items() if value is not None})

    @property
    def threshold_v(self) -> float | None:
        return None if self.threshold_db is None else float(db_to_volts(self.threshold_db))

    @property
    def hdt_s(self) -> float | None:
        return None if self.hdt_us is None else self.hdt_us / 1e6

    @property
    def noise_v(self) -> float:
        """The noisiest channel's RMS, or NaN if none was measured."""
        return float(np.fmax.reduce([noise.rms_v for noise in self.noise], initial=np.nan))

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
        if self.threshold_db is not None:  # rounded, so that one given in volts compares equal
            values["threshold_db"] = round(self.threshold_db, 4)
        return {name: value for name, value in values.items() if value is not None}


Convention = Literal["astm", "vallen", "mistras"]


@dataclass(frozen=True)
class Stage:
    """The interval [start_s, end_s) of one specimen's test, on the AE clock."""

    specimen: str
    name: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Meta:
    """What is known of a recording, hits or features beyond their numbers."""

    source_format: str = ""
    simulated: bool = False
    convention: Convention = "astm"
    gain_db: float | None = None  # already removed from all values
    hdt_s: float | None = None  # the hit definition time that cut the hits
    labels: list[str] = field(default_factory=list)  # which columns are labels
    stages: list[Stage] = field(default_factory=list)
    detection: Detection | None = None  # None for an instrument's own hits
    filtering: list[str] = field(default_factory=list)  # the conditions that `filter` applied
    recoded: dict[str, list[str]] = field(default_factory=dict)  # by label: values that it renamed
    extraction: dict[str, Any] = field(default_factory=dict)
    # Of a file that pools specimens of different set-ups: by specimen, the settings that differ.
    pooled_setups: dict[str, dict[str, Any]] = field(default_factory=dict)
    losses: dict[str, int] = field(default_factory=dict)  # such as {"garbled_lines": 2}
    ended: str = ""  # why the data stops, if not simply at the end of its source
    measured_rate_hz: float | None = None  # by the computer's clock, if far from the stated rate
    # When the clock of the hits first restarts. Only release 0.1.0 let such hits in.
    restart_s: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "filtering", sorted(map(respelt, self.filtering)))

    def require_one_clock(self) -> None:
        """Refuse hits across which no stage, rate or b-value can be computed."""
        if self.restart_s is not None:
            finding = f"its clock restarts after {self.restart_s:,.0f} s"
            raise AecliError(finding, "Acquire its source again, with --run N or --join time")


@dataclass(frozen=True)
class Setup:
    """How hits were recorded, cut, filtered and measured. Features depend on all of it."""

    sample_rates_hz: tuple[float, ...]  # empty if unknown
    threshold_db: tuple[float, float] | None  # lowest and highest; None if unknown or adaptive
    settings: dict[str, Any]  # all else by name; what is unknown is absent


@dataclass(frozen=True)
class Sketch:
    """A sample of hashes of some specimens' values, by which a copy of one is recognised.

    Times, names and channels are not hashed, so a copy is recognised even if they were changed.
    """

    columns: tuple[str, ...]  # whose values were hashed
    specimens: tuple[str, ...]
    marks: Table  # specimen (an index), run (how many consecutive hits were hashed), mark
