"""The registry of models. A line here gives a kind its `train-*` command and a place in studies."""

import pkgutil
from dataclasses import dataclass
from typing import Literal

from aecli.settings.learning import LearningSettings


@dataclass(frozen=True)
class ModelEntry:
    reads: Literal["features", "hits"]  # the kind of file: its features, or its hits' waveforms
    settings: str  # the class in aecli.settings.train_KIND, whose docstring is the command's help
    module: str  # in aecli.learning.models, with `fit` and `load`; imported only when used


MODELS = {
    "svm": ModelEntry("features", "SvmSettings", "svm"),
    "mlp": ModelEntry("features", "MlpSettings", "neural.mlp"),
    "cnn": ModelEntry("hits", "CnnSettings", "neural.cnn"),
}


def model_settings(kind: str) -> type[LearningSettings]:
    """The class that holds the settings of a kind of model."""
    found: type[LearningSettings] = pkgutil.resolve_name(
        f"aecli.settings.train_{kind}:{MODELS[kind].settings}"
    )
    return found
