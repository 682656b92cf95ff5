"""Reads a device on a thread of its own, so that a slow disk never stalls the port."""

import collections
import math
import threading
from collections.abc import Iterable
from dataclasses import replace

from aecli.records.signals import Block, Findings, Hits, SignalSource, Source
from aecli.sources.devices.meter import Meter
from aecli.sources.devices.streams import Losses
from aecli.sources.live.endings import Ended, Ending, Stop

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
