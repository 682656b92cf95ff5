"""The multi-scale CNN on waveforms: training it, and applying a stored one."""

import contextlib
import logging
import math
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from functools import partial

import msgspec
import numpy as np
import torch
from torch import Tensor

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.models.interface import Trained, TrainingSet, WaveformScorer
from aecli.learning.models.neural.devices import best_device, mixed_precision, network_threads
from aecli.learning.models.neural.filter_bank import band_levels, log_powers
from aecli.learning.models.neural.member import Budget, Job
from aecli.learning.models.neural.network import Network
from aecli.learning.models.neural.stored import LEVELS, Config, rebuild
from aecli.learning.models.neural.training import train_ensemble
from aecli.learning.models.neural.windows import (
    augmented,
    choose_window,
    cut_windows,
    scaled,
    typical_level,
    with_noise,
)
from aecli.records.examples import Checkpoints, Examples
from aecli.records.learning import Fitted
from aecli.records.signals import Waveforms
from aecli.records.tables import Array
from aecli.settings.train_cnn import Architecture, CnnSettings
from aecli.threads import thread_count

log = logging.getLogger(__name__)

_SURVEYED_HITS = 1000  # that set the window and the levels
_SURVEYED_CELLS = 2**18  # but no more window samples than this
_JITTER = 0.3  # of each band's level, in standard deviations


def fit(data: TrainingSet, settings: CnnSettings, checkpoints: Checkpoints | None) -> Trained:
    """Choose a window from the training waveforms, and train on it."""
    training, random = data.examples, np.random.default_rng(settings.seed)
    config, surveyed = _survey(training, data.task.outputs, settings)
    layout, bank = config.architecture, settings.filter_bank

    def varied(windows: Array, random: np.random.Generator) -> Array:
        if settings.augment and not bank:
            windows = augmented(windows, random)
        return with_noise(windows, settings.train_snr_db, random)

    # With the filter bank and no noise, a window gives the same input in every epoch.
    constant = bank and settings.train_snr_db is None
    with network_threads(1), contextlib.ExitStack() as stack:
        typical = scaled(varied(surveyed, random), config.scaling, config.level_v)
        shared = {LEVELS: band_levels(log_powers(typical, layout))} if bank else {}
        prepared = partial(_network_inputs, config, shared)
        batches = cut_windows(training.waveforms(), config.window)
        stored = _spilled(map(prepared, batches) if constant else batches, len(training), stack)

        def inputs(rows: Array, random: np.random.Generator | None) -> Array:
            batch = np.asarray(stored[rows])
            return batch if constant else prepared(varied(batch, random) if random else batch)

        job = Job(
            build=lambda: Network(layout, config.classes, _JITTER * (bank and settings.augment)),
            inputs=inputs,
            data=data,
            config=msgspec.to_builtins(config),
            budget=Budget(6 if bank else 20, fewest_steps=200, most_steps=20_000),
            seed=settings.seed,
            threads=thread_count(),
        )
        trained = train_ensemble(job, settings, checkpoints)
    return replace(trained, fitted=replace(trained.fitted, arrays=trained.fitted.arrays | shared))


def _survey(training: Examples, outputs: int, settings: CnnSettings) -> tuple[Config, Array]:
    """Settle what the settings leave open. Also return the windows that were looked at."""
    window = choose_window(training.sample(_SURVEYED_HITS, settings.seed).waveforms(), settings)
    log.info(
        "The window is %d samples at a decimation of %d, from %d recorded samples before the "
        "trigger.",
        *(window.samples, window.decimation, window.lead),
    )
    some = training.sample(min(_SURVEYED_CELLS // window.samples, _SURVEYED_HITS), settings.seed)
    windows = np.concatenate(list(cut_windows(some.waveforms(), window)))
    layout = Architecture(**{f.name: getattr(settings, f.name) for f in fields(Architecture)})
    scaling = settings.scaling or ("linear" if layout.filter_bank else "asinh")
    return Config(layout, window, scaling, typical_level(windows), outputs), windows


def _network_inputs(config: Config, arrays: dict[str, Array], windows: Array) -> Array:
    """From windows in volts to (windows, time, channels)."""
    windows = scaled(windows, config.scaling, config.level_v)
    if not config.architecture.filter_bank:
        return windows[..., None]
    mean, spread = arrays[LEVELS]
    return np.asarray((log_powers(windows, config.architecture) - mean) / spread)


def _spilled(batches: Iterable[Array], count: int, stack: contextlib.ExitStack) -> Array:
    """All `count` rows, mapped from a nameless scratch file: they need not fit in memory."""
    try:
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with progress.task("Cutting windows", count) as advance:
            for batch in batches:
                file.write(batch.tobytes())
                advance(len(batch))
        file.flush()
    except OSError as error:
        finding = f"the windows cannot be written to a scratch file ({error.strerror})"
        raise AecliError(finding, "Set TMPDIR to a folder with about 7 kB free per hit") from error
    return np.memmap(file, np.float32, "r", shape=(count, *batch.shape[1:]))


def load(fitted: Fitted, device: str) -> WaveformScorer:
    return _Ensemble(fitted)


class _Ensemble:
    """A stored CNN's networks, built once."""

    def __init__(self, fitted: Fitted) -> None:
        self._config, self._networks = rebuild(fitted)
        self._inputs = partial(_network_inputs, self._config, fitted.arrays)

    def __call__(
        self, waveforms: Iterable[Waveforms], snr_db: float = math.inf, seed: int = 0
    ) -> Array:
        """The networks' mean outputs, with white noise at `snr_db`."""
        random, parts = np.random.default_rng(seed), [np.empty((0, self._config.classes))]
        with network_threads(thread_count()) as pool:
            for windows in cut_windows(waveforms, self._config.window):
                inputs = self._inputs(with_noise(windows, snr_db, random))
                each = list(pool.map(partial(_applied, inputs=inputs), self._networks))
                parts.append(np.mean(each, axis=0, dtype=float))
        if not np.isfinite(outputs := np.concatenate(parts)).all():
            finding = "the waveforms are too far from the model's scale to be scored"
            raise AecliError(finding, "Check --volts-per-count and --gain-db of aecli acquire")
        return outputs

    def layers(self, waveforms: Iterable[Waveforms]) -> dict[str, Array]:
        """The first network's input, joined branches and pooled output."""
        network = self._networks[0]
        layers: dict[str, Callable[[Tensor], Tensor]] = {
            "input": lambda x: x.flatten(1),
            "middle": lambda x: network.middle(x).transpose(0, 1).flatten(1),
            "pooled": lambda x: network.pooled(network.middle(x)),
        }
        with network_threads(1):
            batches = list(map(self._inputs, cut_windows(waveforms, self._config.window)))
            return {
                name: np.concatenate([_applied(layer, inputs) for inputs in batches])
                for name, layer in layers.items()
            }


def _applied(layer: Callable[[Tensor], Tensor], inputs: Array) -> Array:
    device = best_device()
    with torch.no_grad(), mixed_precision(device):
        return layer(torch.from_numpy(inputs).to(device)).float().cpu().numpy()
