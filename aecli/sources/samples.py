"""What the numbers of a plain array mean, from a file or a port that has no place for a scale."""

from dataclasses import dataclass

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Signal, Waveforms
from aecli.records.tables import Array, Table
from aecli.settings.acquire import AcquireSettings
from aecli.sources.pieces import extremes
from aecli.sources.scale import sensor_scale


@dataclass(frozen=True)
class Encoding:
    volts_per_count: float  # at the sensor
    gain_db: float | None
    zero_count: float
    rails: tuple[float, float] | None  # the converter's lowest and highest value

    def signal(self, rate_hz: float, channels: int) -> Signal:
        """A recording whose channels are all alike, and numbered from 1."""
        scales, zeros = (self.volts_per_count,) * channels, (self.zero_count,) * channels
        return Signal(rate_hz, tuple(range(1, channels + 1)), scales, zeros, self.rails)

    def columns(self, waveforms: Waveforms) -> Table:
        """What is known of hits that are only waveforms."""
        table: Table = {"threshold_v": np.full(len(waveforms), np.nan)}
        if self.rails:
            lowest, highest = extremes(waveforms)
            table["clipped"] = (lowest <= self.rails[0]) | (highest >= self.rails[1])
        return table


def encoding_of(first: Array, settings: AcquireSettings, padded: bool = False) -> Encoding:
    """The meaning of samples that start with `first`.

    Floating-point samples are volts, unless they are whole numbers and a scale is given: MATLAB
    users often keep counts as doubles. The type of `padded` integers says nothing of the converter.
    """
    kind = first.dtype.kind
    whole = np.array_equal(first, np.rint(first), equal_nan=True) and bool(first.any())
    counts = kind != "f" or (whole and settings.volts_per_count is not None)
    scale = sensor_scale(settings, counts=counts)
    if kind == "u" and settings.zero_count is None:
        remedy = "Give --zero-count, such as 2048 for 12 bits around mid-scale"
        raise AecliError("holds unsigned samples, and does not state which value is 0 V", remedy)
    bits = settings.adc_bits or (None if kind == "f" or padded else 8 * first.dtype.itemsize)
    rails = _converter_rails(first.dtype, bits, settings) if counts and bits else None
    return Encoding(scale.volts_per_count, scale.gain_db, settings.zero_count or 0.0, rails)


def _converter_rails(
    dtype: np.dtype[np.generic], bits: int, settings: AcquireSettings
) -> tuple[float, float]:
    """The lowest and highest value of a converter, which may be unsigned inside a signed type."""
    mid_scale = settings.adc_bits and (settings.zero_count or 0) >= 2 ** (bits - 2)
    lowest = 0.0 if dtype.kind == "u" or mid_scale else -(2.0 ** (bits - 1))
    return lowest, lowest + 2.0**bits - 1
