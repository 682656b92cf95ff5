"""Printing: results to standard output, messages and progress to standard error.

Users' text stays text: nothing is read as markup, and control characters are spelled out.
"""

import logging
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from aecli import progress

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: object = "") -> None:
    """Print a result."""
    print(printable(text))


def tell(text: object) -> None:
    """Print a message."""
    print(printable(text), file=sys.stderr)


def show_table(columns: Mapping[str, Sequence[Any] | Any], title: str = "") -> None:
    """Print equally long columns under their names. Floats get four significant digits."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    if title:
        say(title)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, values in columns.items():
        numeric = not any(isinstance(value, str) for value in values)
        table.add_column(printable(name), justify="right" if numeric else "left", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(_cell, row))
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def show_facts(facts: Iterable[tuple[str, object]]) -> None:
    """Print a line per fact, with the values aligned."""
    facts = list(facts)
    width = max(len(name) for name, _ in facts)
    for name, value in facts:
        say(f"{name:<{width}}  {_cell(value)}")


def _cell(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return (
            "–" if math.isnan(value) else f"{value:.0f}" if 1e4 <= value < 1e9 else f"{value:.4g}"
        )
    return printable(value)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@cache
def _bars() -> "Progress":
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False),
        redirect_stdout=False,
        transient=True,
    )


@contextmanager
def _bar(description: str, total: float | None) -> Iterator[progress.Advance]:
    bars = _bars()
    task = bars.add_task(printable(description), total=total, note="")
    bars.start()
    try:
        yield lambda amount=1, note="": bars.update(task, advance=amount, note=printable(note))
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


def attach() -> None:
    """Send the steps' messages, and on a terminal their progress, to standard error."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a Windows pipe cannot encode every label
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("aecli")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)
    if sys.stderr.isatty():
        progress.install(_bar)
