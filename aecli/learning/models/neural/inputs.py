"""What the CNN is fed: from windows to its inputs, and their store during training."""

from dataclasses import dataclass

import numpy as np

from aecli import progress
from aecli.learning.models.neural.augmentation import (
    CLEAN,
    DROWNED,
    MILD,
    AddedNoise,
    at_snr,
    draw_kinds,
    vary_bands,
    vary_samples,
)
from aecli.learning.models.neural.filter_bank import band_levels, log_powers
from aecli.learning.models.neural.stored import LEVELS, Config
from aecli.learning.models.neural.windows import cut_windows, scaled
from aecli.learning.spilled import Spilled
from aecli.records.examples import Examples
from aecli.records.tables import Array
from aecli.settings.models import CnnSettings

_SURVEY_PARTS = 8  # in which the surveyed windows pass the filter bank, to save memory


@dataclass(frozen=True)
class FrontEnd:
    """The part of a CNN that is not trained, and that all its networks share."""

    config: Config
    arrays: dict[str, Array]  # with the filter bank, they hold LEVELS

    def __call__(self, windows: Array) -> Array:
        """From windows in volts to (windows, time, channels)."""
        windows = scaled(windows, self.config.scaling, self.config.level_v)
        if not self.config.architecture.filter_bank:
            return windows[..., None]
        mean, spread = self.arrays[LEVELS]
        return np.asarray((log_powers(windows, self.config.architecture) - mean) / spread)


class TrainingInputs:
    """The training hits as inputs. `surveyed` are some of their windows, which set the levels.

    The filter bank would take much of each step's time, so it runs beforehand, on each window with
    each kind of noise. Only without it, or with `train_snr_db`, is noise drawn anew in each step.
    """

    def __init__(
        self, training: Examples, surveyed: Array, config: Config, settings: CnnSettings
    ) -> None:
        self._settings, self._noise = settings, AddedNoise.suiting(surveyed)
        self._beforehand = settings.filter_bank and settings.train_snr_db is None
        random, arrays = np.random.default_rng(settings.seed), {}
        if settings.filter_bank:
            typical = scaled(self._varied(surveyed, random), config.scaling, config.level_v)
            parts = np.array_split(typical, min(len(typical), _SURVEY_PARTS))
            powers = (log_powers(part, config.architecture) for part in parts)
            arrays[LEVELS] = band_levels(np.concatenate(list(powers)))
        self.front_end = FrontEnd(config, arrays)
        batches = cut_windows(training.waveforms(), config.window)
        if self._beforehand:
            batches = (self._clean_and_noisy(windows, random) for windows in batches)
        count = -(-len(training) // config.window.batch)
        self._stored = Spilled(progress.track(batches, "Cutting windows", count))

    def __call__(self, rows: Array, random: np.random.Generator | None) -> Array:
        varying = random if self._settings.augment else None
        if self._beforehand:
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
        kinds = (MILD, DROWNED) if self._settings.augment else ()
        noisy = [self._noise.added_to(windows, kind, random) for kind in kinds]
        inputs = [self.front_end(each) for each in (windows, *noisy)]
        stacked = np.empty((len(windows), len(inputs), *inputs[0].shape[1:]), np.float32)
        return np.stack(inputs, axis=1, out=stacked)  # `out` puts each hit's values together
