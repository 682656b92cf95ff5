"""What every live source gives, how a run ends, and the replay of a finished source."""

import contextlib
import itertools
import logging
import math
import signal
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Block, Hits, HitSource, SignalSource, Source
from aecli.records.tables import numbers

log = logging.getLogger(__name__)

TICK_S = 0.05

Item = TypeVar("Item")


class Ending(StrEnum):
    """Why a run ended. The values are the texts that `Meta.ended` stores."""

    DURATION = ""  # a normal end: the time is up, or the source has ended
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
def running(stop: Stop) -> Iterator[None]:
    """Let signals end a run cleanly. `Ended`, raised if no data came, becomes a message.

    Afterwards, any signal but Ctrl-C is raised again, so that the process ends with its status.
    """
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        stop.end(ending := _SIGNALS[signal.Signals(number).name])
        if ending is not Ending.INTERRUPTED:
            caught.append(number)

    before = {}
    for name in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
        number = getattr(signal, name, None)
        is_under_nohup = name == "SIGHUP" and number and signal.getsignal(number) == signal.SIG_IGN
        if number and not is_under_nohup:
            before[number] = signal.signal(number, catch)
    try:
        yield
    except Ended as ended:
        raise _nothing_arrived(ended.ending) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for number in caught:
            signal.raise_signal(number)


def _nothing_arrived(ending: Ending) -> BaseException:
    if ending is Ending.DURATION:
        return AecliError("gave no hits, so no file was written", "Lower --threshold-db")
    if ending in REMEDIES:
        return AecliError(f"{ending} before any data, so no file was written", REMEDIES[ending])
    log.warning(f"No file was written: {ending} before any data.")
    return KeyboardInterrupt()


class Unreadable(AecliError):
    """A followed file cannot be read just now. Its program may be saving it, so this may pass."""


@dataclass(frozen=True)
class Arrival:
    """Samples or hits, or nothing but the passing of time."""

    item: Block | Hits | None
    time_s: float  # the time that the test has reached; NaN if unknown


@dataclass(frozen=True)
class Feed:
    """`arrivals` yields about every `TICK_S` or sooner, and runs out once `stop` has an ending."""

    source: Source  # describes what arrives; do not read its own blocks or batches
    arrivals: Iterator[Arrival]
    stop: Stop
    has_waveforms: bool = True
    is_finished: bool = False  # a whole file, whose hits are in time order
    first_hits: Hits | None = None  # the first of `arrivals`, if a followed file already has hits


class Backlog(Generic[Item]):
    """Items that one thread puts and another takes, in order."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Item, int]] = deque()
        self._bytes_in = self._bytes_out = 0  # each is written by one thread only

    @property
    def size(self) -> int:
        return self._bytes_in - self._bytes_out

    def put(self, item: Item, size: int) -> None:
        self._bytes_in += size
        self._waiting.append((item, size))

    def take(self, most: float) -> list[Item]:
        """Remove and return the oldest items, until their total size reaches `most`."""
        items, limit = [], self._bytes_out + most
        while self._waiting and self._bytes_out < limit:
            item, size = self._waiting.popleft()
            items.append(item)
            self._bytes_out += size
        return items


class _ReplayClock:
    """The test's time, running `speed` times as fast as real time from its first reading."""

    def __init__(self, start_s: float, speed: float) -> None:
        self._start_s, self._speed, self._begun = start_s, speed, time.monotonic()

    def now_s(self) -> float:
        return self._start_s + (time.monotonic() - self._begun) * self._speed

    def waiting_for(self, time_s: float) -> Iterator[Arrival]:
        while (left_s := (time_s - self.now_s()) / self._speed) > 0:
            time.sleep(min(left_s, TICK_S))
            if left_s > TICK_S:
                yield Arrival(None, self.now_s())


def replayed(source: Source, speed: float | None, stop: Stop) -> Generator[Arrival]:
    """All of `source`, as if it were being recorded `speed` times as fast as it was."""
    arrivals = _samples(source, speed) if isinstance(source, SignalSource) else _hits(source, speed)
    yield from itertools.takewhile(lambda _: stop.ending is None, arrivals)


def _samples(source: SignalSource, speed: float | None) -> Iterator[Arrival]:
    rate_hz, clock, time_s = source.signal.sample_rate_hz, None, 0.0
    for block in source.blocks:
        time_s = time_s if block.start_s is None else block.start_s
        step = math.ceil(TICK_S * speed * rate_hz) if speed else block.samples.shape[1]
        for first in range(0, block.samples.shape[1], step or 1):
            part = Block(block.samples[:, first : first + step], None if first else block.start_s)
            if speed:
                clock = clock or _ReplayClock(time_s, speed)
            time_s += part.samples.shape[1] / rate_hz
            yield from clock.waiting_for(time_s) if clock else ()
            yield Arrival(part, time_s)


def _hits(source: HitSource, speed: float | None) -> Iterator[Arrival]:
    clock = None
    for hits in source.batches:
        times_s = numbers(hits.table, "time_s")
        if speed is None:
            yield Arrival(hits, times_s[-1])
            continue
        if np.isnan(times_s).any():
            raise AecliError(
                "has hits without a time, so it cannot be replayed", "Leave out --replay"
            )
        # Start just before the first hit. From 0, times of day would mean a wait of hours.
        clock = clock or _ReplayClock(max(times_s[0] - speed, 0), speed)
        due_s, first = np.maximum.accumulate(times_s), 0
        while first < len(hits):
            yield from clock.waiting_for(max(due_s[first], clock.now_s() + TICK_S * speed / 2))
            end = max(int(np.searchsorted(due_s, clock.now_s(), "right")), first + 1)
            yield Arrival(hits.take(np.arange(first, end)), min(clock.now_s(), due_s[-1]))
            first = end
