"""The CNN's inputs: the filter bank, and the store of inputs that training reads.

The filter bank is each branch's fixed first convolution. It gives the log power in equally wide
frequency bands over time. Nothing in it is learnt, so it runs once for all networks and epochs.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np
from msgspec import Meta

from aecli import limits, progress
from aecli.learning.models.neural.augmentation import (
    CLEAN,
    HEAVY,
    MILD,
    AddedNoise,
    at_snr,
    draw_kinds,
    vary_bands,
    vary_samples,
)
from aecli.learning.models.neural.fused import patches_of
from aecli.learning.models.neural.windows import Window, cut_windows, scaled
from aecli.learning.scratch import ScratchArray
from aecli.records.examples import Examples
from aecli.records.tables import Array
from aecli.settings.models import Architecture, CnnSettings, WindowScaling

_POWER_FLOOR = 1e-6  # 60 dB below a typical window
_LEAST_SPREAD = 0.1  # of a band's log power, so that a constant band stays finite

_SURVEY_PARTS = 8  # the surveyed windows are filtered in this many parts, to save memory

LEVELS = "band_levels"  # the one array that all networks share: each band's mean and spread


def band_count(kernel: int) -> int:
    return (kernel + 1) // 2


@cache
def filters(kernel: int) -> Array:
    """Sine-tapered cosines and then sines, shaped (2 × bands, kernel).

    Band b of B is centred on (b + ½) / B of the Nyquist frequency.
    """
    time, bands = np.arange(kernel) + 0.5, band_count(kernel)
    phase = np.pi * (np.arange(bands)[:, None] + 0.5) / bands * time
    taper = np.sin(np.pi * time / kernel)
    waves = np.vstack([np.cos(phase), np.sin(phase)])
    return np.asarray(waves * taper / np.linalg.norm(taper), np.float32)


def log_powers(windows: Array, layout: Architecture) -> Array:
    """From (windows, samples) to (windows, time, bands), with one branch's bands after another.

    A value is ln(c² + s² + 10⁻⁶), where c and s are the outputs of a band's cosine and sine. The
    power is averaged over time until every branch has the steps of the one with the longest stride.
    """
    longest = max(layout.branch_strides)
    steps, parts = windows.shape[1] // longest, []
    for kernel, stride in zip(layout.kernels, layout.branch_strides, strict=True):
        pool = longest // stride
        waves = filters(kernel) @ patches_of(windows.T[:, None], kernel, stride)[: steps * pool]
        waves = waves.reshape(steps, 2 * pool, -1, len(windows))
        parts.append(np.einsum("tpbw,tpbw->tbw", waves, waves) / pool)
    return np.asarray(np.log(np.concatenate(parts, axis=1) + _POWER_FLOOR).transpose(2, 0, 1))


@dataclass(frozen=True)
class CnnConfig:
    """What a model file holds beside its arrays."""

    architecture: Architecture
    window: Window
    scaling: WindowScaling
    level_v: Annotated[float, Meta(ge=1e-30, le=1e30)]
    classes: Annotated[int, Meta(ge=1, le=limits.CLASSES)]  # how many outputs: 1 for a number


@dataclass(frozen=True)
class FrontEnd:
    """The part of a CNN that is not trained, and that all its networks share."""

    config: CnnConfig
    arrays: dict[str, Array]  # with the filter bank, they hold LEVELS

    def __call__(self, windows: Array) -> Array:
        """From windows in volts to (windows, time, channels), with each band standardised."""
        windows = scaled(windows, self.config.scaling, self.config.level_v)
        if not self.config.architecture.filter_bank:
            return windows[..., None]
        mean, spread = self.arrays[LEVELS]
        return np.asarray((log_powers(windows, self.config.architecture) - mean) / spread)


class TrainingInputs:
    """The network's inputs for the training hits. `surveyed` are sample windows that set levels.

    The filter bank would take much of each step's time. So it runs beforehand, once for each window
    and each kind of noise. Noise is drawn again in each step only if there is no filter bank, or if
    `train_snr_db` is set.
    """

    def __init__(
        self, training: Examples, surveyed: Array, config: CnnConfig, settings: CnnSettings
    ) -> None:
        self._settings, self._noise = settings, AddedNoise.suiting(surveyed)
        self._precomputed = settings.filter_bank and settings.train_snr_db is None
        random, arrays = np.random.default_rng(settings.seed), {}
        if settings.filter_bank:
            typical = scaled(self._varied(surveyed, random), config.scaling, config.level_v)
            parts = np.array_split(typical, min(len(typical), _SURVEY_PARTS))
            powers = np.concatenate([log_powers(part, config.architecture) for part in parts])
            spreads = powers.std(axis=(0, 1)).clip(_LEAST_SPREAD)
            arrays[LEVELS] = np.stack([powers.mean(axis=(0, 1)), spreads])
        self.front_end = FrontEnd(config, arrays)
        batches = cut_windows(training.waveforms(), config.window)
        if self._precomputed:
            batches = (self._clean_and_noisy(windows, random) for windows in batches)
        count = -(-len(training) // config.window.batch)
        self._stored = ScratchArray(progress.track(batches, "Cutting windows", count))

    def __call__(self, rows: Array, random: np.random.Generator | None) -> Array:
        varying = random if self._settings.augment else None
        if self._precomputed:
            kinds = draw_kinds(len(rows), varying) if varying else CLEAN
            inputs = self._stored[rows, kinds]
        else:
            windows = self._stored[rows]
            inputs = self.front_end(self._varied(windows, random) if random else windows)
        if varying and self._settings.filter_bank:
            vary_bands(inputs, self.front_end.arrays[LEVELS][1], varying)
        return inputs

    def _varied(self, windows: Array, random: np.random.Generator) -> Array:
        if self._settings.augment:
            windows = self._noise.added_to(windows, draw_kinds(len(windows), random), random)
            if not self._settings.filter_bank:
                windows = vary_samples(windows, random)
        return at_snr(windows, self._settings.train_snr_db, random)

    def _clean_and_noisy(self, windows: Array, random: np.random.Generator) -> Array:
        """Shaped (windows, kinds of noise, time, bands)."""
        kinds = (MILD, HEAVY) if self._settings.augment else ()
        noisy = [self._noise.added_to(windows, kind, random) for kind in kinds]
        inputs = [self.front_end(each) for each in (windows, *noisy)]
        stacked = np.empty((len(windows), len(inputs), *inputs[0].shape[1:]), np.float32)
        return np.stack(inputs, axis=1, out=stacked)  # `out` keeps each hit contiguous in memory
