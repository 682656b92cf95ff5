"""`monitor` on the command line."""

import contextlib
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from aecli.cli.live import live_panel, print_json
from aecli.cli.terminal import tell
from aecli.settings.acquire import AcquireSettings
from aecli.settings.base import Settings
from aecli.settings.config import load_settings
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.hits import ExtractSettings, FilterSettings
from aecli.settings.monitor import MonitorSettings
from aecli.sources.live.feed import Ending
from aecli.steps.live.monitor import monitor


def run_monitor(
    source: str, output: Path, settings: MonitorSettings, config: Path | None, flags: dict[str, Any]
) -> None:
    steps = _step_settings(flags, config)
    with live_panel() if sys.stdout.isatty() else contextlib.nullcontext(print_json) as show:
        monitored = monitor(source, output, settings, **steps, show=show)
    count = len(monitored.alarms)
    alarms = f", {count:,} alarm{'' if count == 1 else 's'}" if settings.alarm else ""
    losses = "".join(f", {name.replace('_', ' ')}: {n:,}" for name, n in monitored.losses.items())
    tell(f"{output}: {monitored.hits:,} hits{alarms}{losses}")
    if monitored.ending is Ending.INTERRUPTED:
        raise SystemExit(130)


def _step_settings(flags: dict[str, Any], config: Path | None) -> dict[str, Any]:
    """Each step's settings.

    Some flags belong to both acquire and detect-hits. They go to a device that detects the hits
    itself, and otherwise to detect-hits.
    """

    def own(kind: type[Settings]) -> dict[str, Any]:
        return {each.name: flags[each.name] for each in fields(kind) if each.name in flags}

    acquiring, detecting = own(AcquireSettings), own(DetectSettings)
    device = load_settings(AcquireSettings, "acquire", config, **acquiring)
    device_cuts = device.protocol == "spotwave" and not device.continuous
    for name in acquiring.keys() & detecting.keys():
        del (detecting if device_cuts else acquiring)[name]
    return {
        "acquire": load_settings(AcquireSettings, "acquire", config, **acquiring),
        "detect": load_settings(DetectSettings, "detect-hits", config, **detecting),
        "filter": load_settings(FilterSettings, "filter", config, **own(FilterSettings)),
        "extract": load_settings(ExtractSettings, "extract", config, **own(ExtractSettings)),
    }
