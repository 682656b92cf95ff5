"""A finished source, flat out or at the pace at which it was recorded."""

import math
import time
from collections.abc import Generator, Iterator

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Block, HitSource, SignalSource, Source
from aecli.records.tables import numbers
from aecli.sources.live.endings import Stop
from aecli.sources.live.feed import TICK_S, Arrival


class _Clock:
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
    for arrival in arrivals:
        if stop.ending is not None:
            return
        yield arrival


def _samples(source: SignalSource, speed: float | None) -> Iterator[Arrival]:
    rate_hz, clock, time_s = source.signal.sample_rate_hz, None, 0.0
    for block in source.blocks:
        time_s = time_s if block.start_s is None else block.start_s
        step = math.ceil(TICK_S * speed * rate_hz) if speed else block.samples.shape[1]
        for first in range(0, block.samples.shape[1], step or 1):
            part = Block(block.samples[:, first : first + step], None if first else block.start_s)
            if speed:
                clock = clock or _Clock(time_s, speed)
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
            raise AecliError("has hits without a time, which cannot be paced", "Leave out --replay")
        # A clock that shows the time of day would wait for hours.
        clock = clock or _Clock(max(times_s[0] - speed, 0), speed)
        due_s, first = np.maximum.accumulate(times_s), 0
        while first < len(hits):
            yield from clock.waiting_for(max(due_s[first], clock.now_s() + TICK_S * speed / 2))
            end = max(int(np.searchsorted(due_s, clock.now_s(), "right")), first + 1)
            yield Arrival(hits.take(np.arange(first, end)), min(clock.now_s(), due_s[-1]))
            first = end
