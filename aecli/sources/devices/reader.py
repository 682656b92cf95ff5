"""A serial port as a live source. A new protocol is a function and a line in `PROTOCOLS`."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aecli.errors import FileName, concerning
from aecli.records.signals import Block, Findings, Hits, SignalSource, Source
from aecli.records.tables import Array
from aecli.settings import needs
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.link import Link, Losses
from aecli.sources.devices.spotwave import SpotWaveLink, open_spotwave
from aecli.sources.devices.streams import open_lines, open_raw
from aecli.sources.live.feed import TICK_S, Arrival, Backlog, Ended, Ending, Stop, running
from aecli.sources.opening import named
from aecli.sources.pieces import adjoined
from aecli.units import volts_to_db

log = logging.getLogger(__name__)

_HOLD_S = 1.0  # how long the display holds a peak
_RATE_TOLERANCE = 0.02
_JITTER_S = 0.5  # a block may arrive this much late

BACKLOG_BYTES = 2**29  # two minutes at 4 MB/s
_OVERTIME_S = 10.0  # a device that is slower than stated may run this long past --duration-s
_FEED_BYTES = 2**22
_ITEM_BYTES = 1024  # the memory that a block takes besides its samples


class SerialProtocol(NamedTuple):
    link: type[Link]
    open: Callable[[Any, AcquireSettings], Source]
    offers: tuple[needs.Need, ...]  # the needs of settings that this protocol can meet


_STREAM = (needs.STREAM, needs.BARE_SAMPLES, needs.UNSTATED_ZERO, needs.COUNTS)
PROTOCOLS = {
    "raw": SerialProtocol(Link, open_raw, _STREAM),
    "lines": SerialProtocol(Link, open_lines, _STREAM),
    "spotwave": SerialProtocol(SpotWaveLink, open_spotwave, (needs.SPOTWAVE, needs.PRETRIGGER)),
}


class Meter:
    """The time, rate, level and clipping of what arrives, for a live display."""

    def __init__(self, source: Source, clock: Callable[[], float] = time.monotonic) -> None:
        self.clipped = 0  # samples, or hits
        self._signal = source.signal if isinstance(source, SignalSource) else None
        self._clock = clock
        self._start_s = clock()
        self._hits = 0
        self._peak = (-math.inf, math.nan)  # when, and the level in dB
        self._first: tuple[float, int] | None = None  # when, and the samples up to then
        self.span_s, self._samples = 0.0, 0  # from the first block to the latest

    @property
    def elapsed_s(self) -> float:
        return self._clock() - self._start_s

    def see_hits(self, hits: Hits) -> None:
        self._hits += len(hits)
        self.clipped += int(hits.table["clipped"].sum())
        self._hold(float(np.fmax.reduce(hits.table["amplitude_db"])))

    def see_samples(self, samples: Array, position: int) -> None:
        """Take note of a block that ends at the sample number `position`."""
        assert self._signal is not None
        now = self._clock()
        self._first = self._first or (now, position)
        self.span_s, self._samples = now - self._first[0], position - self._first[1]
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
        return self._samples / self.span_s if self.span_s > 0 and self._samples > 0 else None

    @property
    def rate_is_off(self) -> bool:
        """Whether the measured rate differs from the stated one by more than jitter explains."""
        if self._signal is None or self.measured_rate_hz is None:
            return False
        apart_s = abs(self._samples / self._signal.sample_rate_hz - self.span_s)
        return apart_s > _JITTER_S + _RATE_TOLERANCE * self.span_s

    def status(self) -> str:
        if self._signal is None:
            rate = f"{self._hits:,} hits, {self._hits / max(self.elapsed_s, 1):.1f}/s"
        else:
            rate = f"{(self.measured_rate_hz or 0) / 1e3:,.2f} kS/s"
        level = "–" if math.isnan(self._peak[1]) else f"{self._peak[1]:.0f}"
        return f"{rate}  peak {level} dB  clipped {self.clipped:,}"


class PortReader(threading.Thread):
    """Queues what a device sends, so that a slow disk never stalls the port.

    Once the backlog is full, it drops what comes and counts that as lost.
    """

    def __init__(self, stop: Stop, source: Source, duration_s: float | None) -> None:
        super().__init__(daemon=True)
        self.stop, self.meter = stop, Meter(source)
        self.source = replace(source, findings=self.findings)
        self._device_findings, self._duration_s = source.findings, duration_s
        self._losses, self._told = Losses(), set[str]()
        self._error: Exception | None = None
        self.backlog = Backlog[Block | Hits]()

    def arriving(self, every_s: float, most_bytes: int) -> Iterator[list[Block | Hits]]:
        """Yield what has arrived, every `every_s` or sooner, about `most_bytes` at a time."""
        while self.is_alive() or self.backlog.size:
            if self.backlog.size < most_bytes:
                self.join(every_s)
            yield self.backlog.take(most_bytes)
            for problem in self.new_problems():
                log.warning(f"After {self.meter.elapsed_s:.1f} s: {problem}.")
            if self._duration_s and self.meter.span_s > self._duration_s + _OVERTIME_S:
                self.stop.end(Ending.DURATION)
        if self._error is not None:
            raise self._error

    def arrivals(self) -> Iterator[Arrival]:
        for items in self.arriving(TICK_S, _FEED_BYTES):
            blocks = [item for item in items if isinstance(item, Block)]
            for item in adjoined(blocks) or items or [None]:
                yield Arrival(item, self.meter.elapsed_s)

    def findings(self) -> Findings:
        """What the source and this queue have lost so far, and the rate if it is not as stated."""
        found = self._device_findings()
        return replace(
            found,
            losses={**found.losses, **self._losses.findings().losses},
            measured_rate_hz=self.meter.measured_rate_hz if self.meter.rate_is_off else None,
        )

    def new_problems(self) -> list[str]:
        """The kinds of problem not yet reported, so that the user can fix them early in a test."""
        found = self.findings()
        problems = [name.replace("_", " ") for name in found.losses]
        if found.measured_rate_hz:
            problems.append("samples do not arrive at the stated rate")
        new = [problem for problem in problems if problem not in self._told]
        self._told.update(new)
        return new

    def run(self) -> None:
        try:
            if isinstance(self.source, SignalSource):
                self._read_blocks(self.source.blocks, self.source.signal.sample_rate_hz)
            else:
                self._read_hits(self.source.batches)
        except Ended as ended:
            self.stop.end(ended.ending)
        except Exception as error:  # raised again once the file is closed
            self._error = error
            self.stop.end(Ending.FAILED)

    def _offer(self, item: Block | Hits) -> bool:
        if self.backlog.size > BACKLOG_BYTES:
            self._losses.count("backlog_overflows")
            return False
        holder = item if isinstance(item, Block) else item.waveforms
        self.backlog.put(item, _ITEM_BYTES + (0 if holder is None else holder.samples.nbytes))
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
                self.stop.ending = Ending.DURATION  # all was recorded, even if the port then failed
                return

    def warn_of_faults(self) -> None:
        found, source = self.findings(), self.source
        if isinstance(source, SignalSource) and found.measured_rate_hz:
            log.warning(
                f"The rate is stated as {source.signal.sample_rate_hz:.10g} Hz, but about "
                f"{found.measured_rate_hz:,.0f} Hz arrived. Samples are timed by the stated rate: "
                "check --sample-rate-hz, --channels, --sample-type and --baud-rate."
            )
        if found.losses:
            counts = (f"{count:,} {name.replace('_', ' ')}" for name, count in found.losses.items())
            log.warning(f"Losses: {', '.join(counts)}. Nothing was filled in.")
        if self.meter.clipped:
            unit = "samples" if isinstance(source, SignalSource) else "hits"
            log.warning(f"{self.meter.clipped:,} {unit} are clipped: lower the gain.")


@contextlib.contextmanager
def open_port(port: FileName, specimen: str, settings: AcquireSettings) -> Iterator[PortReader]:
    """Read `port` on a thread of its own, until the `with` block ends or a signal comes."""
    settings.check()
    protocol = PROTOCOLS[settings.protocol or "raw"]
    settings.check_source(needs.PORT, needs.GROWING, *protocol.offers)
    with concerning(port), protocol.link(port, settings) as link, running(link.stop):
        source = named(protocol.open(link, settings), specimen, settings)
        log.info(f"Recording {_described(source)}. Ctrl-C ends it.")
        reader = PortReader(link.stop, source, settings.duration_s)
        reader.start()
        try:
            yield reader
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
        f"{stated.volts_per_count[0]:.4g} V per count at the sensor{gain}"
    )
