"""The multi-scale CNN on waveforms: training it, and applying a stored one."""

import contextlib
import logging
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated

import msgspec
import numpy as np
import torch
from msgspec import Meta
from torch import Tensor

from aecli import limits, progress
from aecli.errors import AecliError
from aecli.models.neural.devices import best_device, mixed_precision, network_threads
from aecli.models.neural.member import Budget, Task
from aecli.models.neural.network import Network
from aecli.models.neural.training import train_ensemble
from aecli.models.neural.windows import (
    Window,
    augmented,
    choose_window,
    cut_windows,
    scaled,
    typical_level,
    with_noise,
)
from aecli.records.examples import Checkpoints, Examples, Fold, Trained
from aecli.records.learning import Fitted
from aecli.records.signals import Waveforms
from aecli.records.tables import Array
from aecli.settings.train_cnn import Architecture, CnnSettings, WindowScaling
from aecli.settings.training import MOST_NETWORKS
from aecli.threads import thread_count

log = logging.getLogger(__name__)

_SURVEYED_HITS = 2000  # that the window is chosen from
_SURVEYED_CELLS = 2**18  # window samples that set the level, and each band's mean and spread
_JITTER = 0.3  # of each band's level, in standard deviations
_SCORED_CELLS = 2**16  # window samples scored at once


@dataclass(frozen=True)
class Config:
    """All that rebuilds a model around its weights."""

    architecture: Architecture
    window: Window
    scaling: WindowScaling
    level_v: Annotated[float, Meta(ge=1e-30, le=1e30)]
    classes: Annotated[int, Meta(ge=2, le=limits.CLASSES)]


def fit_cnn(
    training: Examples, folds: list[Fold], settings: CnnSettings, checkpoints: Checkpoints | None
) -> Trained:
    """Choose a window from the training waveforms, and train on it."""
    window = choose_window(training.sample(_SURVEYED_HITS, settings.seed).waveforms(), settings)
    log.info(
        "The window is %d samples at a decimation of %d, from %d recorded samples before the "
        "trigger.",
        *(window.samples, window.decimation, window.lead),
    )
    layout = Architecture(**{f.name: getattr(settings, f.name) for f in fields(Architecture)})
    with _stored_windows(training, window) as windows:
        surveyed = np.array(windows[:: windows.size // _SURVEYED_CELLS + 1])
        scaling = settings.scaling or ("linear" if layout.filter_bank else "asinh")
        config = Config(layout, window, scaling, typical_level(surveyed), len(training.classes))
        jitter = _JITTER if settings.augment else 0.0

        def prepared(batch: Array, random: np.random.Generator | None) -> Array:
            if random and settings.augment:
                batch = augmented(batch, random)
            if random and settings.train_snr_db is not None:
                batch = with_noise(batch, settings.train_snr_db, random)
            return scaled(batch, scaling, config.level_v)

        typical = torch.from_numpy(prepared(surveyed, np.random.default_rng(settings.seed)))
        task = Task(
            build=lambda: Network(layout, config.classes, jitter).standardised_on(typical),
            inputs=lambda rows, random: prepared(np.asarray(windows[rows]), random),
            y=training.y,
            config=msgspec.to_builtins(config),
            budget=Budget(6 if layout.filter_bank else 20, fewest_steps=200, most_steps=20_000),
            seed=settings.seed,
            threads=thread_count(),
        )
        return train_ensemble(task, folds, settings, checkpoints)


@contextlib.contextmanager
def _stored_windows(training: Examples, window: Window) -> Iterator[Array]:
    """All windows, mapped from a nameless scratch file, so that they need not fit in memory."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile())
            with progress.task("Cutting windows", len(training)) as advance:
                for batch in cut_windows(training.waveforms(), window):
                    file.write(batch.data)
                    advance(len(batch))
            file.flush()
        except OSError as error:
            size_mb = math.ceil(len(training) * window.samples * 4 / 1e6)
            finding = f"the windows cannot be written to a scratch file ({error.strerror})"
            remedy = f"Set TMPDIR to a folder with {size_mb:,} MB free"
            raise AecliError(finding, remedy) from error
        yield np.memmap(file, np.float32, "r", shape=(len(training), window.samples))


def cnn_scores(
    fitted: Fitted, waveforms: Iterable[Waveforms], snr_db: float = math.inf, seed: int = 0
) -> Array:
    """The networks' mean logits, shaped (waveforms, classes), with white noise at `snr_db`."""
    config, networks = rebuild(fitted)
    random, parts = np.random.default_rng(seed), [np.empty((0, config.classes))]
    with network_threads(thread_count()) as pool:
        for windows in cut_windows(waveforms, config.window):
            if snr_db < math.inf:
                windows = with_noise(windows, snr_db, random)
            inputs = scaled(windows, config.scaling, config.level_v)
            each = list(pool.map(partial(_applied, inputs=inputs), networks))
            parts.append(np.mean(each, axis=0, dtype=float))
    if not np.isfinite(scores := np.concatenate(parts)).all():
        finding = "the waveforms are too far from the model's scale to be scored"
        raise AecliError(finding, "Check --volts-per-count and --gain-db of aecli acquire")
    return scores


def cnn_layers(fitted: Fitted, waveforms: Iterable[Waveforms]) -> dict[str, Array]:
    """The first network's input, joined branches and pooled output, with a row per waveform."""
    config, (network, *_) = rebuild(fitted)
    windows = np.concatenate(list(cut_windows(waveforms, config.window)))
    inputs = scaled(windows, config.scaling, config.level_v)
    with network_threads(1):
        middle = _applied(lambda x: network.middle(x).transpose(0, 1).flatten(1), inputs)
        pooled = _applied(lambda x: network.pooled(network.middle(x)), inputs)
    return {"input": inputs, "middle": middle, "pooled": pooled}


def _applied(layers: Callable[[Tensor], Tensor], inputs: Array) -> Array:
    device = best_device()
    batches = torch.from_numpy(inputs).split(_SCORED_CELLS // inputs.shape[1])
    with torch.no_grad(), mixed_precision(device):
        return torch.cat([layers(batch.to(device)).float().cpu() for batch in batches]).numpy()


def rebuild(fitted: Fitted) -> tuple[Config, list[Network]]:
    """A stored model's networks. Nothing is allocated until its arrays prove to fit its config."""
    try:
        config = msgspec.convert(fitted.config, Config)
        config.architecture.require_fit(config.window.samples)
    except (msgspec.ValidationError, AecliError) as error:
        raise _damaged(getattr(error, "finding", str(error))) from error
    with torch.device("meta"):
        outline = Network(config.architecture, config.classes)
    arrays = fitted.arrays
    count = next((len(array) for array in arrays.values() if array.ndim), 0)
    shapes = {name: (count, *value.shape) for name, value in outline.state_dict().items()}
    if {name: array.shape for name, array in arrays.items()} != shapes:
        raise _damaged("its weights do not fit its layers")
    if not 1 <= count <= MOST_NETWORKS:
        raise _damaged(f"it has {count} networks")
    if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays.values()):
        raise _damaged("its weights are not all finite numbers")
    if any(name.endswith(".spread") and (array <= 0).any() for name, array in arrays.items()):
        raise _damaged("a band has no spread")
    with torch.random.fork_rng(devices=[]):
        networks = [Network(config.architecture, config.classes) for _ in range(count)]
    for number, network in enumerate(networks):
        network.load_state_dict({name: torch.tensor(each[number]) for name, each in arrays.items()})
    return config, [network.to(best_device()).eval() for network in networks]


def _damaged(reason: str) -> AecliError:
    return AecliError(f"the model's CNN is damaged ({reason})", "Copy it again, or train it again")
