"""The multi-scale CNN on waveforms: training it, and checking and applying a stored one."""

import copy
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from functools import partial

import msgspec
import numpy as np
import torch
from torch import Tensor

from aecli.errors import AecliError
from aecli.learning.models.interface import Trained, TrainingSet
from aecli.learning.models.neural.augmentation import at_snr
from aecli.learning.models.neural.inputs import LEVELS, CnnConfig, FrontEnd, TrainingInputs
from aecli.learning.models.neural.network import Network
from aecli.learning.models.neural.training import (
    CPU,
    Placement,
    TrainingJob,
    mixed_precision,
    network_threads,
    train_ensemble,
)
from aecli.learning.models.neural.windows import choose_window, cut_windows, typical_level
from aecli.records.examples import Checkpoints, Examples
from aecli.records.learning import Fitted
from aecli.records.signals import Waveforms
from aecli.records.tables import Array
from aecli.settings.models import MOST_NETWORKS, Architecture, CnnSettings
from aecli.threads import thread_count

log = logging.getLogger(__name__)

# The most hits, and the most window samples, from which the typical levels are measured.
_SURVEYED_HITS, _SURVEYED_CELLS = 1000, 2**18


def fit(data: TrainingSet, settings: CnnSettings, checkpoints: Checkpoints | None) -> Trained:
    """Choose a window from the training waveforms, and train on it."""
    config, surveyed = _survey(data.examples, data.task.outputs, settings)
    with network_threads(1):
        inputs = TrainingInputs(data.examples, surveyed, config, settings)
        job = TrainingJob(
            build=partial(Network, config.architecture, data.task.outputs),
            inputs=inputs,
            data=data,
            config=msgspec.to_builtins(config),
            # Training is short, since a longer one learns the specimens and scores worse on others.
            default_epochs=6 if settings.filter_bank else 20,
            step_range=(200, 20_000),
            threads=thread_count(),
        )
        trained = train_ensemble(job, settings, checkpoints)
    arrays = trained.fitted.arrays | inputs.front_end.arrays
    return replace(trained, fitted=replace(trained.fitted, arrays=arrays))


def _survey(training: Examples, outputs: int, settings: CnnSettings) -> tuple[CnnConfig, Array]:
    """Choose the window and the scaling. Also return the sample of windows that set the level."""
    window = choose_window(training, settings)
    log.info(
        "The window is %d samples at a decimation of %d, from %d recorded samples before the %s.",
        *(window.samples, window.decimation, window.lead, "onset" if window.picked else "trigger"),
    )
    some = training.sample(min(_SURVEYED_CELLS // window.samples, _SURVEYED_HITS), settings.seed)
    windows = np.concatenate(list(cut_windows(some.waveforms(), window)))
    layout = Architecture(**{f.name: getattr(settings, f.name) for f in fields(Architecture)})
    # Before the filter bank, asinh would bury the weak bands under the strong ones' harmonics.
    scaling = settings.scaling or ("linear" if layout.filter_bank else "asinh")
    return CnnConfig(layout, window, scaling, typical_level(windows), outputs), windows


class Ensemble:
    """A stored CNN's networks, built once."""

    def __init__(self, fitted: Fitted, device: str) -> None:
        self._config, networks = rebuild(fitted)
        self._front_end, self._placement = FrontEnd(self._config, fitted.arrays), Placement(device)
        self._networks = {CPU: networks}  # a GPU gets copies, so that these survive if it fails

    def __call__(
        self, waveforms: Iterable[Waveforms], snr_db: float = math.inf, seed: int = 0
    ) -> Array:
        """The networks' mean outputs, with white noise at `snr_db`."""
        parts = [np.empty((0, self._config.classes))]

        def mean_outputs(inputs: Array, device: torch.device) -> Array:
            each = pool.map(partial(_applied, inputs=inputs, device=device), self._on(device))
            return np.asarray(np.mean(list(each), axis=0, dtype=float))

        with network_threads(thread_count()) as pool:
            for inputs in self._inputs(waveforms, snr_db, seed):
                parts.append(self._placement.run(partial(mean_outputs, inputs)))
        if not np.isfinite(outputs := np.concatenate(parts)).all():
            finding = "the waveforms are too far from the model's scale to be scored"
            raise AecliError(finding, "Check --volts-per-count and --gain-db of aecli acquire")
        return outputs

    def _inputs(self, waveforms: Iterable[Waveforms], snr_db: float, seed: int) -> Iterator[Array]:
        random = np.random.default_rng(seed)
        for windows in cut_windows(waveforms, self._config.window):
            yield self._front_end(at_snr(windows, snr_db, random))

    def _on(self, device: torch.device) -> list[Network]:
        if device not in self._networks:
            self._networks[device] = [copy.deepcopy(n).to(device) for n in self._networks[CPU]]
        return self._networks[device]

    def layers(
        self, waveforms: Iterable[Waveforms], snr_db: float = math.inf, seed: int = 0
    ) -> dict[str, Array]:
        """The first network's input, joined branches and pooled output, all on the CPU."""
        network = self._networks[CPU][0]
        layers: dict[str, Callable[[Tensor], Tensor]] = {
            "input": lambda x: x.flatten(1),
            "middle": lambda x: network.middle(x).transpose(0, 1).flatten(1),
            "pooled": lambda x: network.pooled(network.middle(x)),
        }
        with network_threads(1):
            batches = list(self._inputs(waveforms, snr_db, seed))
            return {
                name: np.concatenate([_applied(layer, inputs, CPU) for inputs in batches])
                for name, layer in layers.items()
            }


def _applied(layer: Callable[[Tensor], Tensor], inputs: Array, device: torch.device) -> Array:
    with torch.no_grad(), mixed_precision(device):
        return layer(torch.from_numpy(inputs).to(device)).float().cpu().numpy()


load = Ensemble


def rebuild(fitted: Fitted) -> tuple[CnnConfig, list[Network]]:
    """A stored model's networks, on the CPU.

    The file may be untrusted, so no memory is taken for a network until its arrays are checked.
    """
    try:
        config = msgspec.convert(fitted.config, CnnConfig)
        config.architecture.require_fit(config.window.samples)
    except (msgspec.ValidationError, AecliError) as error:
        raise _damaged(getattr(error, "finding", str(error))) from error
    with torch.device("meta"):
        outline = Network(config.architecture, config.classes)
    arrays = fitted.arrays
    count = arrays.get("output.bias", np.empty(0)).size // config.classes
    weights = {name: (count, *value.shape) for name, value in outline.named_parameters()}
    shapes = weights | ({LEVELS: (2, sum(outline.bands))} if outline.bands else {})
    if {name: array.shape for name, array in arrays.items()} != shapes:
        raise _damaged("its weights do not fit its layers")
    if not 1 <= count <= MOST_NETWORKS:
        raise _damaged(f"it has {count} networks")
    if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays.values()):
        raise _damaged("its weights are not all finite numbers")
    if LEVELS in arrays and (arrays[LEVELS][1] <= 0).any():
        raise _damaged("a band has no spread")
    with torch.random.fork_rng(devices=[]):
        networks = [Network(config.architecture, config.classes) for _ in range(count)]
    for number, network in enumerate(networks):
        network.load_state_dict({name: torch.tensor(arrays[name][number]) for name in weights})
    return config, [network.eval() for network in networks]


def _damaged(reason: str) -> AecliError:
    return AecliError(f"the model's CNN is damaged ({reason})", "Copy it again, or train it again")
