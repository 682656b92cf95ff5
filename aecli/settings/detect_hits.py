"""The settings of `detect-hits`."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from aecli import limits
from aecli.errors import UsageError
from aecli.settings.base import Settings, flag, setting
from aecli.settings.needs import RECORDING, THRESHOLD, WAVEFORMS, Need

DEFAULT_THRESHOLD_DB = 40.0
DEFAULT_HDT_US = 250.0
DEFAULT_PRETRIGGER_US = 100.0

Method = Literal["threshold", "floating", "sta-lta", "windows"]


def _method(*names: Method) -> tuple[Need, Need]:
    lack = f"without --method {' or '.join(names)}"
    return WAVEFORMS, Need(lack, lambda given: given.method in names)


_HITS = Need("with --method windows", lambda given: given.method != "windows")
_TIMING = (WAVEFORMS, _HITS, THRESHOLD)
_LONGEST_US = 1e9
_RISING_PAIRS = (("highpass_hz", "lowpass_hz"), ("sta_us", "lta_us"), ("off_ratio", "on_ratio"))


@dataclass(frozen=True, kw_only=True)
class DetectSettings(Settings):
    """Find the hits in a recording, or keep an instrument's.

    A recording is searched channel by channel, after its DC offset is removed. Each hit is stored
    with its waveform. An instrument's hits are kept as they are, unless a threshold, a filter or
    another setting is given: then each stored waveform is searched again.

    \b
    Example:
      aecli detect-hits core1.h5 -o core1.hits.h5 --threshold-db 40 --hdt-us 200
    """

    headings: ClassVar = {
        "The length and number of hits": (
            "hlt_us max_duration_us pretrigger_us min_samples first_hits"
        ),
        "With --method floating": "floating_factor floating_window_us consecutive",
        "With --method sta-lta": "sta_us lta_us on_ratio off_ratio",
        "With --method windows": "window_samples hop_samples",
    }

    method: Method = setting(
        "threshold",
        "A fixed or a floating threshold, STA/LTA, or fixed windows for the CNN.",
        needs=WAVEFORMS,
    )
    threshold_db: float | None = setting(
        None,
        "The threshold in dB re 1 µV at the sensor. Without one an instrument's hits are kept, "
        f"and a recording gets {DEFAULT_THRESHOLD_DB:g} dB, or more if its noise needs it. For "
        "floating and sta-lta, the lowest threshold allowed.",
        at_least=-200,
        at_most=400,
        excludes=("threshold_v",),
        needs=_HITS,
    )
    threshold_v: float | None = setting(
        None, "The threshold in volts at the sensor.", at_least=1e-15, at_most=1e13, needs=_HITS
    )
    hdt_us: float | None = setting(
        None,
        "Hit definition time in µs: a hit ends after this long without a crossing. By default, "
        f"the instrument's for stored hits, or else {DEFAULT_HDT_US:g}.",
        at_least=0,
        at_most=_LONGEST_US,
        needs=_TIMING,
    )
    hlt_us: float = setting(
        0.0,
        "Hit lockout time in µs: the channel ignores the signal for this long after the "
        "definition time.",
        at_least=0,
        at_most=_LONGEST_US,
        needs=_TIMING,
    )
    max_duration_us: float = setting(
        100_000.0,
        "The longest duration of a hit, in µs. A longer hit is split.",
        above=0,
        at_most=_LONGEST_US,
        needs=_TIMING,
    )
    pretrigger_us: float | None = setting(
        None,
        f"How much to store before each hit, in µs. By default {DEFAULT_PRETRIGGER_US:g}, or all "
        "that a stored waveform has.",
        at_least=0,
        at_most=_LONGEST_US,
        needs=_TIMING,
    )
    min_samples: int = setting(
        1024,
        "Store at least this many samples of a recording's hits, pre-trigger included.",
        at_least=1,
        at_most=limits.WAVEFORM_SAMPLES,
        needs=(_HITS, RECORDING),
    )
    highpass_hz: float | None = setting(
        None, "The cut-off of a high-pass filter, in Hz.", above=0, needs=WAVEFORMS
    )
    lowpass_hz: float | None = setting(
        None, "The cut-off of a low-pass filter, in Hz.", above=0, needs=WAVEFORMS
    )
    first_hits: int | None = setting(
        None, "Keep only this many of each channel's earliest hits.", at_least=1, at_most=2**62
    )
    floating_factor: float = setting(
        4.0,
        "The threshold as a multiple of the envelope's mean.",
        above=0,
        needs=_method("floating"),
    )
    floating_window_us: float = setting(
        50_000.0,
        "The window of that mean, in µs.",
        above=0,
        at_most=_LONGEST_US,
        needs=_method("floating"),
    )
    consecutive: int = setting(
        3,
        "This many half-cycles in a row above the threshold begin a hit, and as many below it end "
        "the hit. The published method calls it β.",
        at_least=1,
        at_most=10_000,
        needs=_method("floating"),
    )
    sta_us: float = setting(
        50.0, "The short-term average's time, in µs.", above=0, needs=_method("sta-lta")
    )
    lta_us: float = setting(
        10_000.0,
        "The long-term average's time, in µs.",
        above=0,
        at_most=_LONGEST_US,
        needs=_method("sta-lta"),
    )
    on_ratio: float = setting(
        8.0, "The power ratio that begins a hit.", above=1, needs=_method("sta-lta")
    )
    off_ratio: float = setting(
        2.0, "The power ratio that ends a hit.", above=0, needs=_method("sta-lta")
    )
    window_samples: int = setting(
        256,
        "The length of a window, in samples.",
        at_least=2,
        at_most=limits.WAVEFORM_SAMPLES,
        needs=_method("windows"),
    )
    hop_samples: int | None = setting(
        None,
        "The samples from the start of one window to that of the next. By default, the window's "
        "length.",
        at_least=1,
        at_most=2**62,
        needs=_method("windows"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for low, high in _RISING_PAIRS:
            values = getattr(self, low), getattr(self, high)
            if None not in values and values[0] >= values[1]:
                finding = f"{flag(low)} {values[0]:g} is not below {flag(high)} {values[1]:g}"
                raise UsageError(finding, "Lower the first or raise the second")
        if self.hop_samples is not None and self.hop_samples < self.window_samples:
            finding = "overlapping windows would put the same samples in training and in scoring"
            raise UsageError(finding, f"Give --hop-samples of at least {self.window_samples}")
