"""Settings of `train-mlp`."""

from dataclasses import dataclass

from aecli.settings.base import setting
from aecli.settings.learning import FeatureModelSettings
from aecli.settings.training import TrainingSettings


@dataclass(frozen=True, kw_only=True)
class MlpSettings(TrainingSettings, FeatureModelSettings):
    """Train a multilayer perceptron on features.

    It learns classes, which are weighted equally, or a number. If training is killed, the same
    command resumes it.

    \b
    Example:
      aecli train-mlp features/*.h5 -o mlp.h5 --target stage --selection selection.h5
    """

    hidden_layers: int = setting(2, "Hidden layers, each with ReLU.", at_least=1, at_most=16)
    hidden_width: int = setting(
        64,
        "Units in each hidden layer. 0 stands for the published rule, √(inputs + classes) + 4.",
        at_least=0,
        at_most=2048,
    )
