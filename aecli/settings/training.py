"""How both networks are trained."""

from dataclasses import dataclass

from aecli.settings.base import Settings, setting

MOST_NETWORKS = 32


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    epochs: int | None = setting(
        None,
        "Passes over the training hits. By default, more for a small set and fewer for a huge one.",
        at_least=1,
        at_most=100_000,
    )
    patience: int | None = setting(
        None,
        "Stop after this many epochs with no better validation loss, and keep the best epoch. "
        "By default all epochs run, at a falling learning rate.",
        at_least=1,
    )
    batch_size: int = setting(128, "Hits in each step.", at_least=1, at_most=65_536)
    learning_rate: float = setting(0.005, "Adam's highest step size.", above=0, at_most=1)
    weight_decay: float = setting(0.05, "Decoupled weight decay.", at_least=0, at_most=10)
    dropout: float = setting(
        0.2, "The share of units dropped in training.", at_least=0, at_most=0.9
    )
    fold_networks: int = setting(
        4,
        "At most this many networks each leave out one inner fold, which validates them.",
        at_least=1,
        at_most=MOST_NETWORKS // 2,
    )
    whole_networks: int = setting(
        2,
        "Further networks that train on all the training hits. The model is the mean of all.",
        at_least=0,
        at_most=MOST_NETWORKS // 2,
    )
