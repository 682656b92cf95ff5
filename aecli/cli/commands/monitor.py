import contextlib
import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from aecli.cli import terminal
from aecli.cli.options import Argument, FlagsOf, Output
from aecli.settings.acquire import AcquireSettings
from aecli.settings.base import Settings
from aecli.settings.config import load_settings
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.hits import ExtractSettings, FilterSettings
from aecli.settings.monitor import MonitorSettings


def command(
    source: Annotated[
        str, Argument(help="A serial port, a file that is still being written, or any file.")
    ],
    output: Output,
    settings: MonitorSettings,
    config: Path | None,
    flags: Annotated[
        dict[str, Any], FlagsOf(AcquireSettings, DetectSettings, FilterSettings, ExtractSettings)
    ],
) -> None:
    """Watch a test as it runs: features, predictions and alarms in one pass.

    It does the work of acquire, detect-hits, filter, extract and predict, and takes their flags and
    their tables of --config. A model brings the settings of its training data. It follows a Vallen
    file or a hit table that is still growing. The output is a features file, saved as it grows. On
    a terminal it shows a live panel, and elsewhere it prints a JSON object a line. It is a research
    aid, not a safety device.

    \b
    Example:
      aecli monitor core7.pridb -o core7.h5 --follow --model stage.h5 --alarm 'predicted == yield'
      aecli monitor COM3 -o core8.h5 --protocol spotwave --alarm 'recent_30_rate_hz > 50'
      aecli monitor core9.wav -o core9.h5 --volts-per-count 1e-6 --replay 10
    """
    from aecli.cli.live import live_panel, print_json
    from aecli.sources.live.feed import Ending
    from aecli.steps.live.monitor import monitor

    steps = _step_settings(flags, config)
    with live_panel() if sys.stdout.isatty() else contextlib.nullcontext(print_json) as show:
        monitored = monitor(source, output, settings, **steps, show=show)
    count = len(monitored.alarms)
    alarms = f", {count:,} alarm{'' if count == 1 else 's'}" if settings.alarm else ""
    losses = "".join(f", {name.replace('_', ' ')}: {n:,}" for name, n in monitored.losses.items())
    terminal.tell(f"{output}: {monitored.hits:,} hits{alarms}{losses}")
    if monitored.ending is Ending.INTERRUPTED:
        raise SystemExit(130)


def _step_settings(flags: dict[str, Any], config: Path | None) -> dict[str, Any]:
    """Each step's settings. A flag that two have goes to whatever cuts the hits."""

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
