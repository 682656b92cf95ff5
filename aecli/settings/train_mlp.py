"""Settings of `train-mlp`."""

from dataclasses import dataclass, field
from typing import Any

from aecli.settings.base import setting
from aecli.settings.learning import FeatureModelSettings
from aecli.settings.training import TrainingSettings


def _with_default(name: str, default: float) -> Any:
    """A setting that both networks have, with the MLP's own default."""
    return field(default=default, metadata=TrainingSettings.__dataclass_fields__[name].metadata)


@dataclass(frozen=True, kw_only=True)
class MlpSettings(TrainingSettings, FeatureModelSettings):
    """Train a multilayer perceptron on features.

    It learns classes, which are weighted equally, or a number. If training is killed, the same
    command resumes it.

    \b
    Example:
      aecli train-mlp features/*.h5 -o mlp.h5 --target stage --selection selection.h5
    """

    # Strong weight decay takes the place of dropout, which biases a predicted number.
    learning_rate: float = _with_default("learning_rate", 0.02)
    weight_decay: float = _with_default("weight_decay", 0.5)
    dropout: float = _with_default("dropout", 0.0)
    hidden_layers: int = setting(2, "Hidden layers, each with ReLU.", at_least=1, at_most=16)
    hidden_width: int = setting(
        64,
        "Units in each hidden layer. 0 stands for the published rule, √(inputs + classes) + 4.",
        at_least=0,
        at_most=2048,
    )
