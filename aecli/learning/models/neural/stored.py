"""A CNN as a model file holds it. The file may be a stranger's, so all of it is checked."""

from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
import torch
from msgspec import Meta

from aecli import limits
from aecli.errors import AecliError
from aecli.learning.models.neural.network import Network
from aecli.learning.models.neural.windows import Window
from aecli.records.learning import Fitted
from aecli.settings.models import MOST_NETWORKS, Architecture, WindowScaling

LEVELS = "band_levels"  # the one array that all networks share: each band's mean and spread


@dataclass(frozen=True)
class Config:
    """All that rebuilds a model around its arrays."""

    architecture: Architecture
    window: Window
    scaling: WindowScaling
    level_v: Annotated[float, Meta(ge=1e-30, le=1e30)]
    classes: Annotated[int, Meta(ge=1, le=limits.CLASSES)]  # how many outputs: 1 for a number


def rebuild(fitted: Fitted) -> tuple[Config, list[Network]]:
    """A stored model's networks, on the CPU. None is built until the arrays prove to fit."""
    try:
        config = msgspec.convert(fitted.config, Config)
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
