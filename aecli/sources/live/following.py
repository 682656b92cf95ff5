"""Following a file that another program is still writing."""

import contextlib
import itertools
import logging
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from aecli.records.signals import Block, Hits, Source
from aecli.records.tables import numbers
from aecli.settings.acquire import AcquireSettings
from aecli.sources.live.endings import Ended, Ending, Stop
from aecli.sources.live.feed import TICK_S, Arrival, Feed
from aecli.sources.opening import named, named_hits
from aecli.sources.pulses import TEST_PULSE
from aecli.sources.runs import Runs

log = logging.getLogger(__name__)

Stamp = list[tuple[int, int] | None]


class Follower(Protocol):
    @property
    def source(self) -> Source | None:
        """What the file holds, with no blocks or batches. None until it holds something."""

    @property
    def has_waveforms(self) -> bool: ...

    @property
    def time_s(self) -> float:
        """The latest time in the file besides those of its hits; NaN if there is none."""

    @property
    def is_closed(self) -> bool:
        """Whether its writer is known to have finished, and all has been read."""

    def poll(self, last: bool) -> Sequence[Block | Hits]:
        """What is new and whole. The `last` poll also gives what still waits for a part."""


def stamp(path: Path) -> Stamp:
    """What changes when a file, or the log of an SQLite database, is written to."""
    found: Stamp = []
    for ending in ("", "-wal"):
        found.append(None)
        with contextlib.suppress(FileNotFoundError):
            status = path.with_name(path.name + ending).stat()
            found[-1] = status.st_size, status.st_mtime_ns
    return found


def age_s(files: Sequence[Path]) -> float:
    """The seconds since one of `files` was written to."""
    return time.time() - max(each[1] for file in files for each in stamp(file) if each) / 1e9


def followed(follower: Follower, specimen: str, stop: Stop, settings: AcquireSettings) -> Feed:
    """Wait until the file holds something. Raises `Ended` if the run ends before that."""
    polls = _polls(follower, stop, settings)
    first = next((items for items in polls if follower.source), ())
    if (source := follower.source) is None:
        raise Ended(stop.ending or Ending.DURATION)
    runs = Runs(settings)

    def arrivals() -> Iterator[Arrival]:
        latest_s = math.nan
        for items in itertools.chain([first], polls):
            for item in items:
                if isinstance(item, Hits):
                    item = runs.push(
                        named_hits(_without_pulses(item, settings), specimen, settings)
                    )
                    runs.check()
                    latest_s = np.fmax.reduce(numbers(item.table, "time_s"), initial=latest_s)
                yield Arrival(item, latest_s)
            yield Arrival(None, np.fmax(latest_s, follower.time_s))

    return Feed(
        runs.with_loads(named(source, specimen, settings)), arrivals(), stop, follower.has_waveforms
    )


def longest_silence_s(settings: AcquireSettings) -> float:
    """A specimen may be quiet for long, so the default, which is a port's, does not apply."""
    return settings.silence_s or math.inf


def _polls(
    follower: Follower, stop: Stop, settings: AcquireSettings
) -> Iterator[Sequence[Block | Hits]]:
    """Poll until the writer closes the file, the time is up, or the run is stopped."""
    silence_s = longest_silence_s(settings)
    begun = heard = time.monotonic()
    while stop.ending is None:
        yield (items := follower.poll(last=False))
        now = time.monotonic()
        heard = now if items else heard
        if follower.is_closed or now > min(
            begun + (settings.duration_s or math.inf), heard + silence_s
        ):
            stop.end(Ending.DURATION)
        elif not items:
            time.sleep(TICK_S)
    yield follower.poll(last=True)


def _without_pulses(hits: Hits, settings: AcquireSettings) -> Hits:
    if settings.test_pulses or TEST_PULSE not in hits.table:
        return hits
    table = dict(hits.table)
    rows = np.flatnonzero(table.pop(TEST_PULSE) != 1)
    if len(rows) == len(hits):
        return Hits(table, hits.waveforms)
    log.info(f"{len(hits) - len(rows):,} hits are test pulses, and left out.")
    return Hits(table, hits.waveforms).take(rows)
