"""What a live display shows: time, rate, level and clipping."""

import math
import time
from collections.abc import Callable

import numpy as np

from aecli.records.signals import Hits, SignalSource, Source
from aecli.records.tables import Array
from aecli.units import volts_to_db

_HOLD_S = 1.0  # how long the display holds a peak
_RATE_TOLERANCE = 0.02
_JITTER_S = 0.5  # of the moments at which blocks arrive


class Meter:
    """Told by the port's thread what arrives, and when."""

    def __init__(self, source: Source, clock: Callable[[], float] = time.monotonic) -> None:
        self.clipped = 0  # samples, or hits
        self._signal = source.signal if isinstance(source, SignalSource) else None
        self._clock = clock
        self._start_s = clock()
        self._hits = 0
        self._peak = (-math.inf, math.nan)  # when, and the level in dB
        self._first: tuple[float, int] | None = None  # when, and the samples up to then
        self._span = (0.0, 0)  # seconds and samples since the first block

    @property
    def elapsed_s(self) -> float:
        return self._clock() - self._start_s

    @property
    def measuring_s(self) -> float:
        """Seconds from the first block of samples to the latest."""
        return self._span[0]

    def see_hits(self, hits: Hits) -> None:
        self._hits += len(hits)
        self.clipped += int(hits.table["clipped"].sum())
        self._hold(float(np.fmax.reduce(hits.table["amplitude_db"])))

    def see_samples(self, samples: Array, position: int) -> None:
        """Note a block, with which the device has reached the sample number `position`."""
        assert self._signal is not None
        now = self._clock()
        self._first = self._first or (now, position)
        self._span = (now - self._first[0], position - self._first[1])
        zero = self._signal.zero_count[0]
        peak = max(float(samples.max()) - zero, zero - float(samples.min()))
        self._hold(float(volts_to_db(peak * self._signal.volts_per_count[0])))
        if (clip := self._signal.clip_counts) is not None:
            self.clipped += int(np.count_nonzero((samples <= clip[0]) | (samples >= clip[1])))

    def _hold(self, level_db: float) -> None:
        since, held_db = self._peak
        if not level_db < held_db or self._clock() > since + _HOLD_S:
            self._peak = (self._clock(), level_db)

    @property
    def measured_rate_hz(self) -> float | None:
        """Samples a second by this computer's clock, known gaps included."""
        seconds, samples = self._span
        return samples / seconds if seconds > 0 and samples > 0 else None

    @property
    def rate_is_off(self) -> bool:
        """Whether the samples' time and the clock's differ by more than jitter explains."""
        seconds, samples = self._span
        if self._signal is None or self.measured_rate_hz is None:
            return False
        apart_s = abs(samples / self._signal.sample_rate_hz - seconds)
        return apart_s > _JITTER_S + _RATE_TOLERANCE * seconds

    def status(self) -> str:
        if self._signal is None:
            rate = f"{self._hits:,} hits, {self._hits / max(self.elapsed_s, 1):.1f}/s"
        else:
            rate = f"{(self.measured_rate_hz or 0) / 1e3:,.2f} kS/s"
        level = "–" if math.isnan(self._peak[1]) else f"{self._peak[1]:.0f}"
        return f"{rate}  peak {level} dB  clipped {self.clipped:,}"
