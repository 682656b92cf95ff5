"""What live runs show: a recording's outcome, and `monitor`'s panel or lines of JSON."""

import contextlib
import json
import math
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aecli import progress
from aecli.cli import terminal
from aecli.cli.terminal import printable
from aecli.errors import FileName
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.ports import attached_ports
from aecli.steps.live.status import RaisedAlarm, Show, Status

if TYPE_CHECKING:
    from rich.console import RenderableType

_BAR_DB = (20, 100)
_BAR_WIDTH = 24
_TREND = "▁▂▃▄▅▆▇█"
_TREND_WIDTH = 40


def record_live(port: FileName, output: Path, settings: AcquireSettings) -> None:
    """Record, and print what was saved."""
    from aecli.sources.live.feed import Ending
    from aecli.steps.record import record

    recorded = record(port, output, settings)
    unit = "samples per channel" if recorded.kind == "recording" else "hits"
    losses = "with losses" if recorded.losses else "no losses"
    terminal.say(f"{output}: {recorded.count:,} {unit}, {losses}")
    if recorded.ending is Ending.INTERRUPTED:
        raise SystemExit(130)


def print_ports() -> None:
    """List the attached serial ports."""
    if (ports := attached_ports())["port"]:
        terminal.show_table(ports)
    else:
        terminal.say("No serial port is attached. To try without one: aecli simulate-device")


def print_json(news: Status | RaisedAlarm) -> None:
    print(json.dumps(_without_nan(asdict(news))))  # first, or a progress bar hides the bell
    if isinstance(news, RaisedAlarm) and sys.stderr.isatty():
        print("\a", end="", file=sys.stderr)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextlib.contextmanager
def live_panel() -> Iterator[Show]:
    """A panel that is redrawn in place. Messages and alarms scroll above it."""
    from rich.console import Console
    from rich.live import Live

    progress.install(lambda *_: contextlib.nullcontext(lambda amount=1, note="": None))  # no bars
    console = Console(markup=False, emoji=False, highlight=False)
    live = Live(console=console, auto_refresh=False, redirect_stderr=sys.stderr.isatty())
    rates_hz: deque[float] = deque(maxlen=_TREND_WIDTH)

    def show(news: Status | RaisedAlarm) -> None:
        if isinstance(news, RaisedAlarm):
            console.bell()
            text = f"ALARM at {news.time_s:,.2f} s: {printable(news.alarm)}"
            console.print(text, style="bold red")
            return
        rates_hz.append(sum(each.hit_rate_hz for each in news.channels))
        live.start()
        live.update(_panel(news, list(rates_hz)), refresh=True)

    try:
        yield show
    finally:
        live.stop()


def _panel(status: Status, rates_hz: list[float]) -> "RenderableType":
    from rich import box
    from rich.console import Group
    from rich.panel import Panel
    from rich.table import Table
    from rich.text import Text

    facts = Table.grid(padding=(0, 2))
    for name, value in _facts(status, rates_hz):
        style = "bold red" if name in ("Alarm", "Model") else ""
        facts.add_row(Text(name, "dim"), Text(printable(value), style))
    channels = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in ("channel", "level (dB)", "", "hits/s", "hits"):
        channels.add_column(name, justify="right" if name else "left", no_wrap=True)
    for each in status.channels:
        share = (each.level_db - _BAR_DB[0]) / (_BAR_DB[1] - _BAR_DB[0])
        bar = "█" * round(min(share, 1) * _BAR_WIDTH) if share > 0 else ""
        level, rate = _number(each.level_db, ".0f"), _number(each.hit_rate_hz, ",.1f")
        channels.add_row(
            f"{each.channel:g}", level, Text(bar.ljust(_BAR_WIDTH), "cyan"), rate, f"{each.hits:,}"
        )
    title, colour = Text(printable(status.specimen)), "red" if status.raised else "none"
    content = Group(facts, "", channels)
    return Panel(content, title=title, title_align="left", border_style=colour, expand=False)


def _facts(status: Status, rates_hz: list[float]) -> Iterator[tuple[str, str]]:
    yield "Time", f"{_number(status.time_s, ',.1f')} s"
    yield "Hits", f"{status.hits:,}"
    yield "Rate", f"{_number(rates_hz[-1], ',.1f')}/s  {_trend(rates_hz)}"
    yield "Energy", f"{_number(status.energy_aj, '.3g')} aJ"
    yield "b-value", _number(status.b_value, ".2f")
    for name, value in status.load.items():
        yield "Load", _load(name, value)
    if status.doubt:
        yield "Model", f"CANNOT JUDGE, and raises no alarm: {status.doubt}"
    elif status.predicted is not None:
        yield "Predicted", _prediction(status.predicted, status.interval, status.familiar)
    for name, count in status.losses.items():
        yield "Lost", f"{count:,} {name.replace('_', ' ')}"
    for condition in status.raised:
        yield "Alarm", condition


def _prediction(
    predicted: str | float, interval: tuple[float, float] | None, familiar: bool | None
) -> str:
    """A model's interval is valid only on familiar data, so it is not shown for other data."""
    text = predicted if isinstance(predicted, str) else _number(predicted, ".3g")
    if text in ("", "–"):
        return "–"
    if familiar is False:
        return f"unknown: UNFAMILIAR data (the model guesses {text})"
    if interval:
        text += ", between {} and {}".format(*(_number(end, ".3g") for end in interval))
    return text + (" (familiar data)" if familiar else " (familiarity unknown)")


def _load(column: str, value: float) -> str:
    unit, size = {"n": ("kN", 1e3), "pa": ("MPa", 1e6)}.get(column.rpartition("_")[2], ("V", 1))
    where = f" on input {column.split('_')[1]}" if column.startswith("parametric_") else ""
    return f"{_number(value / size, ',.4g')} {unit}{where}"


def _trend(rates_hz: list[float]) -> str:
    highest = max((rate for rate in rates_hz if rate > 0), default=1)
    steps = (round(rate / highest * (len(_TREND) - 1)) if rate > 0 else 0 for rate in rates_hz)
    return "".join(_TREND[step] for step in steps)


def _number(value: float, form: str) -> str:
    return format(value, form) if math.isfinite(value) else "–"
