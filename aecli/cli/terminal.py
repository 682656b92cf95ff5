"""Printing: results to standard output, messages to standard error.

Users' text stays text: nothing is read as markup, and control characters are spelled out.
"""

import io
import logging
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from aecli.errors import AecliError
from aecli.store.atomic import is_out_of_room, write_error

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PIPE_WIDTH = 100_000  # so that a row is one line
_GUTTER = 3  # between two columns


def printable(text: object) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: object = "") -> None:
    """Print a result."""
    print(printable(text))


def tell(text: object) -> None:
    """Print a message."""
    print(printable(text), file=sys.stderr)


def show_table(columns: Mapping[str, Sequence[Any] | Any], title: str = "") -> None:
    """Print equally long columns under their names. Floats get four significant digits.

    A table that is too wide for the terminal goes on below, with its first column repeated.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table

    if title:
        say(title)
    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    cells = {name: list(map(_cell, values)) for name, values in columns.items()}
    for number, names in enumerate(_fitting(cells, console.width)):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in names:
            is_text = any(isinstance(value, str) for value in columns[name])
            table.add_column(
                printable(name), justify="left" if is_text else "right", overflow="fold"
            )
        for row in zip(*map(cells.__getitem__, names), strict=True):
            table.add_row(*row)
        console.print(*[""] * bool(number), table)


def _fitting(cells: Mapping[str, list[str]], width: int) -> Iterator[list[str]]:
    """The columns in groups that fit `width` with no word or number broken."""
    needs = {
        name: _GUTTER + max(map(len, " ".join([name, *texts]).split()), default=0)
        for name, texts in cells.items()
    }
    group: list[str] = []
    for name in cells:
        if len(group) > 1 and sum(needs[each] for each in (*group, name)) > width + _GUTTER:
            yield group
            group = group[:1]
        group.append(name)
    yield group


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


class Outlet:
    """A standard stream whose failure does not stop the job. Text that it cannot take is dropped.

    `fault` is set if the disk is full. A closed pipe is no fault, since its reader wants no more.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self.fault: AecliError | None = None
        self.before_writing: Callable[[], None] = lambda: None
        self._stream = stream or io.StringIO()  # None if it was closed before the program began
        if hasattr(self._stream, "reconfigure"):  # a Windows pipe cannot encode every label
            self._stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        self.before_writing()
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            if is_out_of_room(error):
                self.fault = write_error("standard output", error)
            with Path(os.devnull).open("wb") as nowhere:  # or Python tries again when it exits
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def attached() -> Iterator[Outlet]:
    """Send the steps' messages to standard error, and yield standard output."""
    logger = logging.getLogger("aecli")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)
    is_closed = sys.stdout is None
    with redirect_stdout(Outlet(sys.stdout)) as results, redirect_stderr(Outlet(sys.stderr)):
        if is_closed:
            logger.warning("standard output is closed, so no results are shown.")
        yield results


def occupy_closed_descriptors() -> None:
    """Open the null device for each closed standard stream.

    Otherwise an output file could get that stream's descriptor, and libraries would print into it.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
