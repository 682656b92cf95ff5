"""The settings of `simulate`."""

from dataclasses import dataclass
from typing import Literal

from aecli.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class SimulateSettings(Settings):
    study: Literal["demo", "moisture", "damage-stage", "brittleness", "core"] = setting(
        "demo",
        "A small study, one with the size and instrument of a published recipe, or cores with "
        "eight sensors, for location.",
    )
    specimens: int | None = setting(
        None, "Specimens in each class. By default, the study's.", at_least=1, at_most=100
    )
    hits: int | None = setting(
        None,
        "Hits in each specimen on average, or events in a core. More of them make a longer test. "
        "By default, the study's.",
        at_least=10,
        at_most=100_000,
    )
    seed: int = setting(0, "Seeds every draw.", at_least=0, at_most=2**31)
