"""Random changes to the CNN's training windows, which make it robust to other noise and gain.

Every level is relative to the training data, and none is fixed in volts.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aecli.learning.models.neural.windows import typical_level
from aecli.records.tables import Array

# A training window is clean, or gets mild or heavy noise, in these shares. Heavy noise teaches the
# network to be unsure of very noisy hits, where it would otherwise grow more confident.
CLEAN, MILD, HEAVY = range(3)
_SHARES = (0.5, 0.42, 0.08)
_MILD_DB = 10  # mild noise lies within this many dB of the noise floor
_HEAVY_DB = 20  # heavy noise ranges from there up to this many dB above a typical window's level

_FLOOR_PARTS = 16  # a window is cut into this many parts, and the quietest gives its noise floor
_LOWEST_FLOOR_DB = -40  # relative to a typical window; it applies to signals with almost no noise
_GAIN_DB = 6  # the largest random change of gain, up or down
_JITTER = 0.15  # the random offset of each band's level, in that band's standard deviations
_SHIFT = 1 / 32  # the largest random shift in time, as a share of the window


@dataclass(frozen=True)
class AddedNoise:
    """White noise of a random level. Both fields are RMS volts within a window's band."""

    floor_v: float
    typical_v: float

    @classmethod
    def suiting(cls, windows: Array) -> Self:
        """The floor is the median, over `windows`, of the RMS of each one's quietest part."""
        size = max(windows.shape[1] // _FLOOR_PARTS, 2)
        parts = sliding_window_view(windows, size, axis=1)[:, ::size]
        floor_v, typical_v = np.median(parts.std(axis=2).min(axis=1)), typical_level(windows)
        return cls(max(float(floor_v), typical_v * 10 ** (_LOWEST_FLOOR_DB / 20)), typical_v)

    def added_to(self, windows: Array, kinds: Array | int, random: np.random.Generator) -> Array:
        """Add the noise of each window's kind, at a level that is uniform in dB."""
        highest_db = 20 * np.log10(max(self.typical_v / self.floor_v, 1)) + _HEAVY_DB
        mild_db = random.uniform(-_MILD_DB, _MILD_DB, len(windows))
        heavy_db = random.uniform(_MILD_DB, highest_db, len(windows))
        levels_v = self.floor_v * 10 ** (np.choose(kinds, [-np.inf, mild_db, heavy_db]) / 20)
        return _with_white_noise(windows, levels_v.astype(np.float32)[:, None], random)


def draw_kinds(count: int, random: np.random.Generator) -> Array:
    """CLEAN, MILD or HEAVY, for each of `count` windows."""
    return random.choice(len(_SHARES), count, p=_SHARES)


def at_snr(windows: Array, snr_db: float | None, random: np.random.Generator) -> Array:
    """Add white noise `snr_db` below each window's zero-mean power; None for no noise."""
    if snr_db is None or snr_db == np.inf:
        return windows
    levels_v = windows.std(axis=1, keepdims=True) * np.float32(10 ** (-snr_db / 20))
    return _with_white_noise(windows, levels_v, random)


def _with_white_noise(windows: Array, levels_v: Array, random: np.random.Generator) -> Array:
    return np.asarray(windows + levels_v * random.standard_normal(windows.shape, np.float32))


def _gains_db(count: int, random: np.random.Generator) -> Array:
    return random.uniform(-_GAIN_DB, _GAIN_DB, (count, 1)).astype(np.float32)


def vary_samples(windows: Array, random: np.random.Generator) -> Array:
    """Each window shifted a little, with a random gain and a random sign."""
    count, samples = windows.shape
    reach = int(samples * _SHIFT)
    views = sliding_window_view(np.pad(windows, ((0, 0), (reach, reach)), "reflect"), samples, 1)
    shifted = views[np.arange(count), random.integers(2 * reach + 1, size=count)]
    signs = random.choice(np.array([-1, 1], np.float32), (count, 1))
    return np.asarray(shifted * signs * 10 ** (_gains_db(count, random) / 20))


def vary_bands(bands: Array, spreads: Array, random: np.random.Generator) -> None:
    """Give each window of `bands` (windows, time, bands) a random gain, and each band an offset.

    Each band holds ln(power) / its spread, so a gain of G dB adds G ln(10) / 10 / spread.
    """
    gains = _gains_db(len(bands), random) * np.float32(np.log(10) / 10) / spreads
    offsets = np.float32(_JITTER) * random.standard_normal(gains.shape, np.float32)
    bands += (gains + offsets)[:, None]
