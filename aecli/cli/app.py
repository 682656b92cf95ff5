"""The `aecli` program."""

import _thread
import gc
import os
import shlex
import signal
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from aecli import __version__
from aecli.cli import bars, terminal
from aecli.cli.parser import Program
from aecli.errors import AecliError, UsageError


def _expanded(arguments: Sequence[str]) -> list[str]:
    """Replace each `@NAME.args` by the arguments in that file, quoted as for a shell."""
    expanded = []
    for argument in arguments:
        if not (argument.startswith("@") and argument.endswith(".args")):
            expanded.append(argument)
            continue
        try:
            expanded += shlex.split(Path(argument[1:]).read_text("utf-8-sig"), comments=True)
        except (OSError, ValueError) as error:
            finding = f"cannot be read as arguments ({getattr(error, 'strerror', error)})"
            raise UsageError(finding, "Check its path and its quotes", argument[1:]) from error
    return expanded


def run(arguments: Sequence[str], errors: list[AecliError] | None = None) -> int:
    """Run one command line, and return its exit status. It raises nothing.

    It prints to `sys.stdout` and `sys.stderr` as they are now, so a caller may redirect them. An
    error that it prints is also added to `errors`.
    """
    status = 0
    with terminal.attached() as results:
        try:
            with bars.shown("".join(arguments[:1]), results):
                program = Program()
                with program.make_context("aecli", _expanded(arguments)) as context:
                    program.invoke(context)
        except BaseException as error:
            status = _reported(error, errors)
        return status or (_reported(results.fault, errors) if results.fault else 0)


def _reported(error: BaseException, errors: list[AecliError] | None) -> int:
    """Print an exception, and return its exit status. An exit or a signal prints nothing."""
    if isinstance(error, SystemExit):
        return error.code if isinstance(error.code, int) else int(error.code is not None)
    if isinstance(error, KeyboardInterrupt):
        return 130
    if isinstance(error, click.ClickException):
        error.show()
    if isinstance(error, click.ClickException | click.exceptions.Exit):
        return error.exit_code
    shown = _for_user(error)
    with_traceback = os.environ.get("AECLI_TRACEBACK", "") not in ("", "0")
    details = traceback.format_exception(error) if with_traceback else []
    terminal.tell("".join([*details, f"Error: {shown}"]))
    if errors is not None:
        errors.append(shown)
    return shown.exit_code


def _for_user(error: BaseException) -> AecliError:
    match error:
        case AecliError():
            return error
        case OSError():
            remedy = "Check the path, its permissions and the free space"
            return AecliError(error.strerror or str(error), remedy, error.filename)
        case MemoryError():
            return AecliError("out of memory", "Give the job more memory, or fewer hits")
    return _as_bug(error)


def _as_bug(error: BaseException) -> AecliError:
    places = [
        f" in {module}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if (module := frame.f_globals.get("__name__", "")).startswith("aecli.")
    ]
    what = f"{type(error).__name__}{''.join(places[-1:])}: {error!s:.300}"
    remedy = "Please report it, with the traceback that the variable AECLI_TRACEBACK=1 adds"
    return AecliError(f"this is a mistake in aecli {__version__} ({what})", remedy)


def _stop_again(lost: "sys.UnraisableHookArgs") -> None:
    """Repeat a Ctrl-C or SIGTERM that arrived in a clean-up callback, where Python ignores it."""
    number = {KeyboardInterrupt: signal.SIGINT, SystemExit: signal.SIGTERM}.get(lost.exc_type)
    if number is None:
        sys.__unraisablehook__(lost)
    else:
        # `Thread.start` would wait here for the thread, and the signal could be lost in this hook.
        _thread.start_new_thread(_raise_soon, (number,))


def _raise_soon(number: int) -> None:
    time.sleep(0.005)
    signal.raise_signal(number)


@contextmanager
def as_program() -> Iterator[None]:
    """Set up a process that runs commands and then ends."""
    terminal.occupy_closed_descriptors()
    sys.unraisablehook = _stop_again  # h5py spends much of its time in such callbacks
    gc.set_threshold(100_000)  # by default, it collects often while numba or torch loads
    # SIGTERM raises an exception, so that a job removes its temporary file when it is stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # collecting numba's objects at exit takes a third of a short run


def main() -> None:
    with as_program():
        sys.exit(run(sys.argv[1:]))
