"""Following a file that another program is still writing, and telling whether one is."""

import contextlib
import itertools
import logging
import math
import os
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from aecli.errors import AecliError
from aecli.records.runs import STEP_BACK_S
from aecli.records.signals import Block, Findings, Hits, Source
from aecli.records.tables import Table, concatenate, numbers, row_count, take
from aecli.settings.acquire import AcquireSettings
from aecli.sources.live.feed import TICK_S, Arrival, Ended, Ending, Feed, Stop, Unreadable
from aecli.sources.opening import emissions, named, named_hits
from aecli.sources.runs import Runs

log = logging.getLogger(__name__)

FILE_SILENCE_S = math.inf  # unlike a port, a specimen may be quiet for any time
RECENT_S = 600.0  # a file that has not changed for longer is taken to be finished
_WATCHED_S = 5.0

_WARNING_S, _PATIENCE_S = 2.0, 10.0  # for a file that cannot be read
_LAST_POLLS_S = 1.0  # how long reading goes on after Ctrl-C

_Items = Sequence[Block | Hits]


def stamps(files: Sequence[Path]) -> list[tuple[int, int]]:
    """The size and modification time of each file, and of its SQLite write-ahead log."""
    found = []
    for path, ending in itertools.product(files, ("", "-wal")):
        with contextlib.suppress(FileNotFoundError):
            status = path.with_name(path.name + ending).stat()
            found.append((status.st_size, status.st_mtime_ns))
    return found


def age_s(files: Sequence[Path]) -> float:
    """The seconds since one of `files` was written to."""
    return time.time() - max((ns for _, ns in stamps(files)), default=0) / 1e9


def grows(files: Sequence[Path]) -> bool:
    """Whether one of `files` has a writer, or changes again within seconds of its last change."""
    before, age = stamps(files), max(age_s(files), 0)
    if age < RECENT_S and is_held_open(files):
        return True
    until = time.monotonic() + _WATCHED_S - age
    while stamps(files) == before:
        if time.monotonic() > until:
            return False
        time.sleep(TICK_S)
    return True


def is_held_open(files: Sequence[Path]) -> bool:
    """Whether another program has one of `files` open for writing. This works only on Linux."""
    import psutil

    paths = set(map(os.path.realpath, files))
    for process in psutil.process_iter() if psutil.LINUX else ():
        with contextlib.suppress(psutil.Error, OSError):  # it has ended, or is another user's
            opened = process.open_files() if process.pid != os.getpid() else []
            if any(each.path in paths and each.mode != "r" for each in opened):
                return True
    return False


class GrowingLoads:
    """The load inputs, on the clock of the hits. New rows are appended, which is fast."""

    def __init__(self, runs: Runs) -> None:
        self.table: Table = {}  # the filled rows of `_buffer`
        self._buffer: Table = {}
        self._as_read: list[Table] = []
        self._runs, self._spans = runs, runs.spans()

    def add(self, new: Table) -> None:
        goes_on = not new or self._goes_on_with(new)
        self._as_read += [new] if new else []
        spans, before = self._runs.spans(), self._spans
        if not spans:  # the chosen run has not begun yet
            return
        if self._as_read and (spans != before or not goes_on):
            self.table = self._buffer = self._runs.placed(concatenate(self._as_read))
            self._spans = spans
        elif new and spans[-1][1] == math.inf:  # the present run is kept
            self._append(new | {"time_s": new["time_s"] + spans[-1][2]})

    def _goes_on_with(self, new: Table) -> bool:
        if not self.table or not new.keys() <= self.table.keys():
            return False
        return bool((np.diff(new["time_s"], prepend=self._as_read[-1]["time_s"][-1]) >= 0).all())

    def _append(self, new: Table) -> None:
        start = row_count(self.table)
        end = start + row_count(new)
        if end > row_count(self._buffer):
            self._buffer = {name: np.resize(column, 2 * end) for name, column in self.table.items()}
        for name, column in self._buffer.items():
            column[start:end] = new.get(name, np.nan)
        self.table = take(self._buffer, slice(end))


class Follower(Protocol):
    has_waveforms: bool
    time_s: float  # the latest time in the file besides those of its hits; NaN if there is none
    is_closed: bool  # whether its writer is known to have finished, and all has been read

    @property
    def source(self) -> Source | None:
        """What the file holds, with no blocks or batches. None until it holds something."""

    @property
    def extent(self) -> tuple[int, int]:
        """How much has been read, and the size of the file at the last poll, in any unit."""

    def take_loads(self) -> Table:
        """The readings of the load inputs that were polled since the last call."""

    def poll(self, last: bool) -> _Items:
        """The next complete batches. A `last` poll also gives hits that still lack a waveform."""

    def finish(self) -> Sequence[Hits]:
        """The hits that were read but not yet returned. It is called even after an error."""


def followed(follower: Follower, specimen: str, stop: Stop, settings: AcquireSettings) -> Feed:
    """Wait until the file holds something. Raises `Ended` if the run ends before that."""
    polls = _polls(follower, stop, settings)
    first = next((items for items in polls if follower.source), ())
    if follower.source is None:
        raise Ended(stop.ending or Ending.DURATION)
    source, runs = named(follower.source, specimen, settings), Runs(settings)
    loads = GrowingLoads(runs)

    def arrivals() -> Iterator[Arrival]:
        latest_s = math.nan
        for items in itertools.chain([first], polls):
            for item in items:
                if isinstance(item, Hits):
                    item = item if settings.test_pulses else _without_pulses(item)
                    item = runs.push(named_hits(item, specimen, settings))
                    try:
                        runs.check(more_may_come=True)
                    except AecliError:
                        yield Arrival(_before_restart(item, latest_s), latest_s)
                        raise
                    latest_s = np.fmax.reduce(numbers(item.table, "time_s"), initial=latest_s)
                yield Arrival(item, latest_s)
            loads.add(follower.take_loads())
            yield Arrival(None, np.fmax(latest_s, follower.time_s))
        if stop.ending is Ending.DURATION:
            runs.check()

    def findings() -> Findings:
        tables = {"parametric": loads.table} if loads.table else {}
        return replace(source.findings(), side_tables=tables)

    later = arrivals()
    opening = next(later)
    first_hits = opening.item if isinstance(opening.item, Hits) else None
    described, all_arrivals = replace(source, findings=findings), itertools.chain([opening], later)
    return Feed(described, all_arrivals, stop, follower.has_waveforms, first_hits=first_hits)


def _polls(follower: Follower, stop: Stop, settings: AcquireSettings) -> Iterator[_Items]:
    """Poll until the writer closes the file, the time is up, or the run is stopped."""
    now = heard = time.monotonic()
    end = now + (settings.duration_s or math.inf)
    silence_s = settings.silence_s or FILE_SILENCE_S
    try:
        while stop.ending is None and not follower.is_closed and now <= min(end, heard + silence_s):
            items = yield from _patiently(follower, stop, last=False)
            now = time.monotonic()
            if items:
                heard = now
            else:
                time.sleep(TICK_S)
        yield from _to_its_end(follower, stop)
    except AecliError:
        yield follower.finish()
        raise
    yield follower.finish()
    stop.end(Ending.DURATION)


def _to_its_end(follower: Follower, stop: Stop) -> Iterator[_Items]:
    """Read what the file holds by now, since a run that began late may be far behind."""
    items = yield from _patiently(follower, stop, last=True)
    goal, deadline = follower.extent[1], time.monotonic() + _LAST_POLLS_S
    while items and (done := follower.extent[0]) < goal:
        if stop.ending is not None and time.monotonic() > deadline:
            log.warning(f"Stopped after {done / goal:.0%} of the file. aecli acquire reads it all.")
            return
        items = yield from _patiently(follower, stop, last=True)


def _patiently(follower: Follower, stop: Stop, last: bool) -> Generator[_Items, None, _Items]:
    """Yield and return one poll. While the file cannot be read, yield empty ones and retry."""
    begun, has_warned = time.monotonic(), False
    while True:
        try:
            yield (items := follower.poll(last))
            return items
        except Unreadable as fault:
            waited_s = time.monotonic() - begun
            if waited_s > (_PATIENCE_S if stop.ending is None else _LAST_POLLS_S):
                raise _final_error(fault) from fault
            if waited_s > _WARNING_S and not has_warned:
                log.warning(
                    f"{fault.file}: {_final_error(fault).finding}. Waiting a few seconds more."
                )
                has_warned = True
        yield ()
        time.sleep(TICK_S)


def _final_error(fault: Unreadable) -> AecliError:
    finding, remedy = fault.finding, fault.remedy
    if fault.file and not ((path := Path(fault.file)).exists() and path.stat().st_size):
        finding = "was removed or emptied while it was followed"
        remedy = "If the test goes on in another file, follow that into a new output"
    return AecliError(finding, remedy, fault.file)


def _before_restart(hits: Hits, latest_s: float) -> Hits | None:
    """The hits of a batch that come before its clock steps back."""
    times_s = numbers(hits.table, "time_s")
    count = np.argmax(np.diff(times_s, prepend=latest_s) < -STEP_BACK_S) if len(hits) else 0
    return hits.take(np.arange(count)) if count else None


def _without_pulses(hits: Hits) -> Hits:
    others = emissions(hits)
    if pulses := len(hits) - len(others):
        log.info(f"{pulses:,} hits are test pulses, and are left out.")
    return others
