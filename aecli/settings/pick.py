"""The settings of `pick`."""

from dataclasses import dataclass

from aecli.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class PickSettings(Settings):
    inverted_channels: tuple[int, ...] = setting(
        (),
        "The channels that give a negative voltage when a wave pushes their sensor. Their first "
        "motions are turned, so that positive is away from the source.",
    )
