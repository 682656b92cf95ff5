"""Progress bars, which are drawn on standard error if that is a terminal."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from aecli import progress
from aecli.cli.terminal import Outlet, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_S = 1.5
_lock = threading.RLock()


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
    if not sys.stderr.isatty():
        yield lambda amount=1, note="": None
        return
    with _lock:
        bars = _bars()
        task = bars.add_task(printable(description), total=total, note="")
        bars.start()
    try:
        yield lambda amount=1, note="": bars.update(task, advance=amount, note=printable(note))
    finally:
        with _lock:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()


@contextmanager
def shown(command: str, results: Outlet) -> Iterator[None]:
    """Show the steps' bars, and one for the whole command while it prints nothing."""
    progress.install(_bar)
    if not sys.stderr.isatty():
        yield
        return
    whole, ended = ExitStack(), threading.Event()
    quiet_since: float | None = time.monotonic()  # None while the bar is shown

    def hide() -> None:
        nonlocal quiet_since
        with _lock:
            whole.close()
            quiet_since = time.monotonic()

    def watch() -> None:
        nonlocal quiet_since
        while not ended.wait(_QUIET_S / 5):
            with _lock:
                if quiet_since is not None and time.monotonic() - quiet_since > _QUIET_S:
                    whole.enter_context(progress.task(f"aecli {command}"))
                    quiet_since = None

    results.before_writing = hide
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
        hide()
