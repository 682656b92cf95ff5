"""Which protocol reads a serial port. A new one is a function and a line in `PROTOCOLS`.

What a live display shows: time, rate, level and clipping.

Reads a device on a thread of its own, so that a slow disk never stalls the port.

A serial port as a live source.
"""

import collections
import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aecli.errors import FileName, concerning
from aecli.records.signals import Block, Findings, Hits, SignalSource, Source
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import (
    BARE_SAMPLES,
    COUNTS,
    GROWING,
    PORT,
    PRETRIGGER,
    SPOTWAVE,
    STREAM,
    UNSTATED_ZERO,
    Need,
)
from aecli.sources.devices.link import Link
from aecli.sources.devices.spotwave import SpotWaveLink, open_spotwave
from aecli.sources.devices.streams import Losses, open_lines, open_raw
from aecli.sources.live.feed import (
    TICK_S,
    Arrival,
    Ended,
    Ending,
    Feed,
    Stop,
    ending_on_signals,
    nothing_arrived,
)
from aecli.sources.opening import named
from aecli.sources.pieces import adjoined
from aecli.units import volts_to_db


@dataclass(frozen=True)
class Protocol:
    link: type[Link]
    open: Callable[[Any, AcquireSettings], Source]
    offers: tuple[Need, ...]  # of what settings need


_STREAM = (PORT, GROWING, STREAM, BARE_SAMPLES, UNSTATED_ZERO, COUNTS)

PROTOCOLS = {
    "raw": Protocol(Link, open_raw, _STREAM),
    "lines": Protocol(Link, open_lines, _STREAM),
    "spotwave": Protocol(SpotWaveLink, open_spotwave, (PORT, GROWING, SPOTWAVE, PRETRIGGER)),
}


_HOLD_S = 1.0  # how long the display holds a peak
_RATE_TOLERANCE = 0.02
_JITTER_S = 0.5  # of the moments at which blocks arrive


class Meter:
    """Told by the port's thread what arrives, and when."""

    def __init__(self, source: Source, clock: Callable[[], float] = time.monotonic) -> None:
        self.clipped = 0  # samples, or hits
        self._signal = source.signal if isinstance(source, SignalSource) else None
        self._clock = clock
        self._start_s = clock()
        self._hits = 0
        self._peak = (-math.inf, math.nan)  # when, and the level in dB
        self._first: tuple[float, int] | None = None  # when, and the samples up to then
        self._span = (0.0, 0)  # seconds and samples since the first block

    @property
    def elapsed_s(self) -> float:
        return self._clock() - self._start_s

    @property
    def measuring_s(self) -> float:
        """Seconds from the first block of samples to the latest."""
        return self._span[0]

    def see_hits(self, hits: Hits) -> None:
        self._hits += len(hits)
        self.clipped += int(hits.table["clipped"].sum())
        self._hold(float(np.fmax.reduce(hits.table["amplitude_db"])))

    def see_samples(self, samples: Array, position: int) -> None:
        """Note a block, with which the device has reached the sample number `position`."""
        assert self._signal is not None
        now = self._clock()
        self._first = self._first or (now, position)
        self._span = (now - self._first[0], position - self._first[1])
        zero = self._signal.zero_count[0]
        peak = max(float(samples.max()) - zero, zero - float(samples.min()))
        self._hold(float(volts_to_db(peak * self._signal.volts_per_count[0])))
        if (clip := self._signal.clip_counts) is not None:
            self.clipped += int(np.count_nonzero((samples <= clip[0]) | (samples >= clip[1])))

    def _hold(self, level_db: float) -> None:
        since, held_db = self._peak
        if not level_db < held_db or self._clock() > since + _HOLD_S:
            self._peak = (self._clock(), level_db)

    @property
    def measured_rate_hz(self) -> float | None:
        """Samples a second by this computer's clock, known gaps included."""
        seconds, samples = self._span
        return samples / seconds if seconds > 0 and samples > 0 else None

    @property
    def rate_is_off(self) -> bool:
        """Whether the samples' time and the clock's differ by more than jitter explains."""
        seconds, samples = self._span
        if self._signal is None or self.measured_rate_hz is None:
            return False
        apart_s = abs(samples / self._signal.sample_rate_hz - seconds)
        return apart_s > _JITTER_S + _RATE_TOLERANCE * seconds

    def status(self) -> str:
        if self._signal is None:
            rate = f"{self._hits:,} hits, {self._hits / max(self.elapsed_s, 1):.1f}/s"
        else:
            rate = f"{(self.measured_rate_hz or 0) / 1e3:,.2f} kS/s"
        level = "–" if math.isnan(self._peak[1]) else f"{self._peak[1]:.0f}"
        return f"{rate}  peak {level} dB  clipped {self.clipped:,}"


BACKLOG_BYTES = 2**29  # two minutes at 4 MB/s
_ITEM_BYTES = 1024  # what a block costs beside its samples


def _size(item: Block | Hits) -> int:
    holder = item if isinstance(item, Block) else item.waveforms
    return _ITEM_BYTES + (0 if holder is None else holder.samples.nbytes)


class Reader(threading.Thread):
    """Queues what `source` yields until it is stopped. Past the backlog, it drops and counts."""

    def __init__(self, stop: Stop, source: Source, duration_s: float | None) -> None:
        super().__init__(daemon=True)
        self.meter = Meter(source)
        self._losses, self._told = Losses(), set[str]()
        self.error: Exception | None = None
        self._until, self._source, self._duration_s = stop, source, duration_s
        self._queue: collections.deque[Block | Hits] = collections.deque()
        self._bytes_in = self._bytes_out = 0  # each is written by one thread only

    def take(self, most_bytes: int) -> list[Block | Hits]:
        """The oldest items, until they pass `most_bytes`."""
        items, limit = [], self._bytes_out + most_bytes
        while self._queue and self._bytes_out < limit:
            items.append(self._queue.popleft())
            self._bytes_out += _size(items[-1])
        return items

    @property
    def waiting_bytes(self) -> int:
        return self._bytes_in - self._bytes_out

    def findings(self) -> Findings:
        """What the source and this queue have lost so far, and the rate if it is not as stated."""
        found = self._source.findings()
        return replace(
            found,
            losses={**found.losses, **self._losses.findings().losses},
            measured_rate_hz=self.meter.measured_rate_hz if self.meter.rate_is_off else None,
        )

    def new_troubles(self) -> list[str]:
        """Each kind of trouble once, so that it can be mended before a long test is spoilt."""
        found = self.findings()
        troubles = [name.replace("_", " ") for name in found.losses]
        if found.measured_rate_hz:
            troubles.append("samples do not arrive at the stated rate")
        new = [trouble for trouble in troubles if trouble not in self._told]
        self._told.update(new)
        return new

    def run(self) -> None:
        try:
            if isinstance(self._source, SignalSource):
                self._read_blocks(self._source.blocks, self._source.signal.sample_rate_hz)
            else:
                self._read_hits(self._source.batches)
        except Ended as ended:
            self._until.end(ended.ending)
        except Exception as error:  # raised again once the file is closed
            self.error = error
            self._until.end(Ending.FAILED)

    def _offer(self, item: Block | Hits) -> bool:
        if self.waiting_bytes > BACKLOG_BYTES:
            self._losses.count("backlog_overflows")
            return False
        self._bytes_in += _size(item)
        self._queue.append(item)
        return True

    def _read_hits(self, batches: Iterable[Hits]) -> None:
        for hits in batches:
            self.meter.see_hits(hits)
            if not self._offer(hits):
                self._losses.count("dropped_hits", len(hits))

    def _read_blocks(self, blocks: Iterable[Block], rate: float) -> None:
        wanted = max(round(self._duration_s * rate), 1) if self._duration_s else math.inf
        position, dropped = 0, False  # in samples since time zero, gaps included
        for block in blocks:
            if block.start_s is not None:
                position = round(block.start_s * rate)
            count = block.samples.shape[1]
            if position < wanted:
                kept = block.samples[:, : int(min(count, wanted - position))]
                self.meter.see_samples(kept, position + count)
                start_s = position / rate if dropped and block.start_s is None else block.start_s
                if dropped := not self._offer(Block(kept, start_s)):
                    self._losses.count("dropped_samples", kept.shape[1])
            position += count
            if position >= wanted:
                self._until.ending = Ending.DURATION  # whatever befell the port afterwards
                return


log = logging.getLogger(__name__)

_OVERTIME_S = 10.0  # past --duration-s, for a device slower than it was said to be
_FEED_BYTES = 2**22


@dataclass(frozen=True)
class OpenPort:
    source: Source
    link: Link
    reader: Reader
    duration_s: float | None

    def arriving(self, every_s: float, most_bytes: int) -> Iterator[list[Block | Hits]]:
        """What has come, every `every_s` or whenever it passes `most_bytes`, until the end."""
        reader = self.reader
        while reader.is_alive() or reader.waiting_bytes:
            if reader.waiting_bytes < most_bytes:
                reader.join(every_s)
            yield reader.take(most_bytes)
            for trouble in reader.new_troubles():
                log.warning("After %.1f s: %s.", reader.meter.elapsed_s, trouble)
            if self.duration_s and reader.meter.measuring_s > self.duration_s + _OVERTIME_S:
                self.link.stop.end(Ending.DURATION)
        if reader.error is not None:
            raise reader.error

    def feed(self) -> Feed:
        def arrivals() -> Iterator[Arrival]:
            for items in self.arriving(TICK_S, _FEED_BYTES):
                blocks = [item for item in items if isinstance(item, Block)]
                for item in adjoined(blocks) or items or [None]:
                    yield Arrival(item, self.reader.meter.elapsed_s)

        return Feed(self.source, arrivals(), self.link.stop)

    def warn_of_faults(self) -> None:
        found, clipped = self.reader.findings(), self.reader.meter.clipped
        if isinstance(self.source, SignalSource) and found.measured_rate_hz:
            log.warning(
                "The rate is stated as %.10g Hz, but about %s Hz arrived. Samples are timed by the "
                "stated rate: check --sample-rate-hz, --channels, --sample-type and --baud-rate.",
                self.source.signal.sample_rate_hz,
                f"{found.measured_rate_hz:,.0f}",
            )
        if found.losses:
            counts = (f"{count:,} {name.replace('_', ' ')}" for name, count in found.losses.items())
            log.warning("Losses: %s. Nothing was filled in.", ", ".join(counts))
        if clipped:
            unit = "samples" if isinstance(self.source, SignalSource) else "hits"
            log.warning("%s %s are clipped: lower the gain.", f"{clipped:,}", unit)


@contextlib.contextmanager
def open_port(port: FileName, specimen: str, settings: AcquireSettings) -> Iterator[OpenPort]:
    """Read `port` on a thread of its own, until the block or a signal ends it."""
    settings.check()
    settings.check_source(*PROTOCOLS[settings.protocol or "raw"].offers)
    protocol = PROTOCOLS[settings.protocol or "raw"]
    with concerning(port), protocol.link(port, settings) as link, ending_on_signals(link.stop.end):
        try:
            source = named(protocol.open(link, settings), specimen, settings)
        except Ended as ended:
            raise nothing_arrived(ended.ending) from None
        log.info("Recording %s. Ctrl-C ends it.", _described(source))
        reader = Reader(link.stop, source, settings.duration_s)
        reader.start()
        try:
            yield OpenPort(
                replace(source, findings=reader.findings), link, reader, settings.duration_s
            )
        finally:
            link.stop.end(Ending.FAILED)
            reader.join()


def _described(source: Source) -> str:
    device = "a simulated device" if source.meta.simulated else "the device"
    gain = f", {source.meta.gain_db:g} dB of gain removed" if source.meta.gain_db else ""
    if not isinstance(source, SignalSource):
        return f"the hits of {device}{gain}"
    stated = source.signal
    return (
        f"{len(stated.channels)} channel(s) of {device} at {stated.sample_rate_hz:,.10g} Hz, "
        f"{stated.volts_per_count[0]:.4g} V a count at the sensor{gain}"
    )
