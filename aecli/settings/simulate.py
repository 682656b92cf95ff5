"""The settings of `simulate` and `simulate-device`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from aecli import limits
from aecli.errors import UsageError
from aecli.settings.acquire import Protocol
from aecli.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class SimulateSettings(Settings):
    """Write a simulated study, on which to try the other commands.

    It has recordings, load curves, a manifest, a config and the true hits.

    No score on it says anything about real rock. No existing file is replaced.

    \b
    Example:
      aecli simulate s && aecli init s && make -C s
      aecli simulate c --study core && aecli init c && make -C c    # with location
    """

    study: Literal["demo", "moisture", "damage-stage", "brittleness", "core"] = setting(
        "demo",
        "demo is a small study, and core has cores with eight sensors for location. The others "
        "imitate the size and instrument of a published study.",
    )
    specimens: int | None = setting(
        None, "Specimens in each class. The default depends on --study.", at_least=1, at_most=100
    )
    hits: int | None = setting(
        None,
        "Hits in each specimen on average, or events in a core. The default depends on --study.",
        at_least=10,
        at_most=100_000,
    )
    seed: int = setting(0, "The seed of all random choices.", at_least=0, at_most=2**31)


@dataclass(frozen=True, kw_only=True)
class SimulateDeviceSettings(Settings):
    """Run a simulated serial device, to try acquire on.

    It prints the name of its port, a pseudo-terminal, and runs until Ctrl-C. Whatever is recorded
    from it is marked as simulated.

    \b
    Example:
      aecli simulate-device --protocol spotwave --link port
      aecli acquire port -o hits.h5 --protocol spotwave --duration-s 3    (in another terminal)
    """

    protocol: Protocol = setting("raw", "The protocol of the simulated device.")
    sample_rate_hz: float | None = setting(
        None,
        "The sample rate of each channel, in Hz. By default 1000000 for raw and 20000 for lines.",
        above=0,
    )
    channels: int = setting(1, "Channels of raw or lines.", at_least=1, at_most=limits.CHANNELS)
    duration_s: float | None = setting(
        None, "Unplug the device after this many seconds. By default, at Ctrl-C.", above=0
    )
    once: bool = setting(False, "Unplug the device when the first recording ends.")
    link: Path | None = setting(None, "Also make the port appear at this path, while it runs.")
    seed: int = setting(0, "The seed of the simulated signal.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.protocol == "spotwave" and (self.sample_rate_hz or self.channels > 1):
            finding = "a spotWave has one channel, and is told its rate by aecli acquire"
            raise UsageError(finding, "Leave out --sample-rate-hz and --channels")
