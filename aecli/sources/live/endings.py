"""The ways in which a live run ends."""

import contextlib
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from enum import StrEnum

from aecli.errors import AecliError

log = logging.getLogger(__name__)


class Ending(StrEnum):
    """Why a run ended, as `Meta.ended` words it."""

    DURATION = ""  # or the end of its source
    INTERRUPTED = "stopped by Ctrl-C"
    TERMINATED = "terminated by SIGTERM"
    HUNG_UP = "the terminal was closed"
    DISCONNECTED = "the device was disconnected"
    SILENT = "the device fell silent"
    DISK_FULL = "the disk is full"
    FAILED = "the recorder failed"


# The endings that are faults.
REMEDIES = {
    Ending.DISCONNECTED: "Check the cable, and that no other program reads the port",
    Ending.SILENT: "Check the device and --protocol, or raise --silence-s",
    Ending.DISK_FULL: "Free some space or write elsewhere",
}
_SIGNALS = {
    "SIGINT": Ending.INTERRUPTED,
    "SIGBREAK": Ending.INTERRUPTED,
    "SIGTERM": Ending.TERMINATED,
    "SIGHUP": Ending.HUNG_UP,
}


class Ended(Exception):
    """Nothing more will be read from the source."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending)
        self.ending = ending


class Stop:
    """Lets any thread ask a run to end. The first reason stands."""

    def __init__(self) -> None:
        self.ending: Ending | None = None

    def end(self, ending: Ending) -> None:
        if self.ending is None:
            self.ending = ending

    def check_running(self) -> None:
        if self.ending is not None:
            raise Ended(self.ending)


@contextlib.contextmanager
def ending_on_signals(end: Callable[[Ending], None]) -> Iterator[None]:
    """Let signals end a run in order. All but Ctrl-C then take their usual course."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        end(_SIGNALS[signal.Signals(number).name])

    numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    under_nohup = [
        n for n in numbers if n.name == "SIGHUP" and signal.getsignal(n) == signal.SIG_IGN
    ]
    before = {n: signal.signal(n, catch) for n in numbers if n not in under_nohup}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for number in caught:
            if _SIGNALS[signal.Signals(number).name] is not Ending.INTERRUPTED:
                signal.raise_signal(number)


def nothing_arrived(ending: Ending) -> BaseException:
    """What to raise when a run ends with nothing to save."""
    if ending is Ending.DURATION:
        return AecliError("gave no hits, so no file was written", "Lower --threshold-db")
    if ending in REMEDIES:
        return AecliError(f"{ending} before any data, so no file was written", REMEDIES[ending])
    log.warning("No file was written: %s before any data.", ending)
    return KeyboardInterrupt()
