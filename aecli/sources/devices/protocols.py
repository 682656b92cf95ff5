"""Which protocol reads a serial port. A new one is a function and a line in `PROTOCOLS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from aecli.records.signals import Source
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.lines import open_lines
from aecli.sources.devices.link import Link
from aecli.sources.devices.raw import open_raw
from aecli.sources.devices.spotwave import open_spotwave
from aecli.sources.devices.spotwave_link import SpotWaveLink


@dataclass(frozen=True)
class Protocol:
    link: type[Link]
    open: Callable[[Any, AcquireSettings], Source]
    takes: str  # the settings that it uses, beside those of every port


_EVERY_PORT = "specimen label protocol duration_s silence_s sample_rate_hz volts_per_count gain_db"
_STREAM = "baud_rate sample_type channels zero_count adc_bits"
_SPOTWAVE = "continuous threshold_db hdt_us pretrigger_us post_duration_us highpass_hz lowpass_hz"

PROTOCOLS = {
    "raw": Protocol(Link, open_raw, _STREAM),
    "lines": Protocol(Link, open_lines, _STREAM),
    "spotwave": Protocol(SpotWaveLink, open_spotwave, _SPOTWAVE),
}


def refuse_idle_settings(settings: AcquireSettings) -> None:
    """Refuse a setting that the chosen protocol has no use for."""
    name = settings.protocol or "raw"
    used = f"{_EVERY_PORT} {PROTOCOLS[name].takes}".split()
    idle = [each for each in settings.changed() if each not in used]
    settings.refuse_unused(idle, f"for a port with --protocol {name}")
