"""What a source's samples mean: their rate, scale, gain and range.

Nothing is guessed. If a value is missing, the error names the flag that gives it. A flag that
contradicts the source is refused.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Signal
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.settings.base import flag
from aecli.settings.needs import COUNTS

log = logging.getLogger(__name__)

VOLTS_PER_UNIT = dict.fromkeys(("", "v", "volt", "volts"), 1.0) | {"mv": 1e-3}
VOLTS_PER_UNIT |= dict.fromkeys(("uv", "µv", "μv"), 1e-6)
_TOLERANCE = 1e-3  # a flag may be a rounded copy of the stated value


@dataclass(frozen=True)
class Encoding:
    """How to read one channel: volts at the sensor = (sample − zero_count) × volts_per_count."""

    volts_per_count: float
    gain_db: float | None = None  # the gain that `volts_per_count` removes, if known
    zero_count: float = 0.0
    rails: tuple[float, float] | None = None  # the converter's lowest and highest value

    def signal(self, rate_hz: float, channels: int) -> Signal:
        """A recording whose channels are all alike, and numbered from 1."""
        return signal_of(rate_hz, dict.fromkeys(range(1, channels + 1), self))


def signal_of(rate_hz: float, channels: Mapping[int, Encoding]) -> Signal:
    """A recording of these channels. Its range is the one that all of them share."""
    rails = [each.rails for each in channels.values() if each.rails]
    return Signal(
        rate_hz,
        tuple(channels),
        tuple(each.volts_per_count for each in channels.values()),
        tuple(each.zero_count for each in channels.values()),
        (max(low for low, _ in rails), min(high for _, high in rails)) if rails else None,
    )


def amplification(gain_db: float | None) -> float:
    """The voltage ratio of a gain; 1 for None."""
    return math.pow(10, (gain_db or 0) / 20)


def agreed(name: str, given: float | None, stated: float | None) -> float | None:
    """The value that the source states, else the one given for the setting `name`."""
    if stated is None:
        return given
    if given is not None and not math.isclose(given, stated, rel_tol=_TOLERANCE):
        finding = f"{flag(name)} is {given:.10g}, but the source says {stated:.10g}"
        raise AecliError(finding, f"Leave out {flag(name)} ({name} in a config file)")
    return stated


def sample_rate(settings: AcquireSettings, stated_hz: float | None = None) -> float:
    """The sample rate in Hz."""
    rate = agreed("sample_rate_hz", settings.sample_rate_hz, stated_hz)
    if rate is None:
        raise AecliError("does not state its sample rate", "Give --sample-rate-hz")
    if not 0 < rate < math.inf:
        raise AecliError(f"states a sample rate of {rate:g} Hz", "Copy or save it again")
    return float(rate)


def rate_of(interval_s: float) -> float:
    """The rate of a stored sample interval, without the error of its rounding."""
    return float(f"{1 / interval_s:.12g}")


def sensor_scale(
    settings: AcquireSettings,
    *,
    counts: bool,
    stated_volts_per_count: float | None = None,
    stated_gain_db: float | None = None,
    amplified: bool = False,
) -> Encoding:
    """What turns a source's samples into volts at the sensor.

    `--volts-per-count` is at the sensor unless `--gain-db` is given too.

    Parameters
    ----------
    counts
        Whether the samples are a converter's counts. If not, they are volts.
    stated_volts_per_count
        The source's own scale at the converter, so before the gain is removed.
    stated_gain_db
        The source's own figure for the gain that its samples include.
    amplified
        The samples are known to include a gain, so one must be stated or given.
    """
    gain_db = agreed("gain_db", settings.gain_db, stated_gain_db)
    given = settings.volts_per_count
    if given is not None and settings.gain_db is None:
        given *= amplification(gain_db)
    if not counts and given not in (None, 1):
        remedy = "Leave out --volts-per-count; --gain-db removes an amplifier's gain"
        raise AecliError("holds volts, not counts", remedy)
    if amplified and gain_db is None and (given is None or stated_volts_per_count or not counts):
        finding = "includes the amplifier's gain, and does not state it"
        raise AecliError(finding, "Give --gain-db (0 if there was no amplifier)")

    volts = agreed("volts_per_count", given, stated_volts_per_count) if counts else 1.0
    if volts is None:
        remedy = "Give --volts-per-count at the sensor, or at the converter together with --gain-db"
        raise AecliError("holds counts, and does not state their scale", remedy)
    if not 0 < volts < math.inf:
        raise AecliError(f"states a scale of {volts:g} V per count", "Copy or save it again")
    return Encoding(volts / amplification(gain_db), gain_db)


def check_calibrated(
    settings: AcquireSettings, volts_per_count: float | None, gain_db: float | None
) -> None:
    """Refuse flags that contradict a source whose scale is already at the sensor."""
    if gain_db is None and settings.gain_db:
        finding = "is calibrated at the sensor already, so --gain-db would remove a gain twice"
        raise AecliError(finding, "Leave out --gain-db (gain_db in a config file)")
    agreed("gain_db", settings.gain_db, gain_db)
    stated = volts_per_count and volts_per_count * amplification(settings.gain_db)
    agreed("volts_per_count", settings.volts_per_count, stated)


def usual_value(values: Iterable[float | None], what: str) -> float | None:
    """The commonest of the channels' or files' values, with a warning if they differ."""
    counts = Counter(value for value in values if value is not None and not math.isnan(value))
    usual = counts.most_common(1)[0][0] if counts else None
    if len(counts) > 1:
        shown = ", ".join(f"{value:g}" for value in sorted(counts))
        log.warning(f"The {what} varies ({shown}). The commonest, {usual:g}, is noted.")
    return usual


def encoding_of(
    first: Array,
    settings: AcquireSettings,
    padded: bool = False,
    stated_volts_per_count: float | None = None,
) -> Encoding:
    """The meaning of samples that start with `first`.

    Floating-point samples are volts, unless they are whole numbers and a scale is given: MATLAB
    users often keep counts as doubles. If `padded`, the integers are wider than the converter's.
    """
    kind = first.dtype.kind
    whole = np.array_equal(first, np.rint(first), equal_nan=True) and bool(first.any())
    counts = kind != "f" or (whole and settings.volts_per_count is not None)
    counts |= stated_volts_per_count is not None
    scale = sensor_scale(settings, counts=counts, stated_volts_per_count=stated_volts_per_count)
    if kind == "u" and settings.zero_count is None:
        remedy = "Give --zero-count VALUE, which for most converters is the middle of their range"
        raise AecliError("holds unsigned samples, and does not state which value is 0 V", remedy)
    settings.check({COUNTS: counts})
    width = None if kind == "f" or padded else 8 * first.dtype.itemsize
    rails = converter_rails(first, width, settings) if counts else None
    return replace(scale, zero_count=settings.zero_count or 0.0, rails=rails)


def converter_rails(
    first: Array, width: int | None, settings: AcquireSettings
) -> tuple[float, float] | None:
    """The lowest and highest value of a converter whose samples are stored in `width` bits.

    With `--adc-bits`, the converter fills the upper bits if the lower ones are all zero in `first`,
    as in a WAV. Otherwise it fills the lower bits. It may be unsigned inside a signed type.
    """
    if (bits := settings.adc_bits or width) is None:
        return None
    if width and bits > width:
        finding = f"--adc-bits is {bits}, but its samples have only {width}"
        raise AecliError(finding, "Leave out --adc-bits")
    step = 2 ** ((width or bits) - bits)
    if step > 1 and (not first.any() or (first.astype(np.int64) % step).any()):
        step = 1
    span = 2.0**bits * step
    mid_scale = settings.adc_bits and (settings.zero_count or 0) >= span / 4
    lowest = 0.0 if first.dtype.kind == "u" or mid_scale else -span / 2
    return lowest, lowest + span - step
