"""Reads a device on a thread of its own, so that a slow disk never stalls the port."""

import collections
import math
import threading
from collections.abc import Iterable

from aecli.records.signals import Block, Hits, SignalSource, Source
from aecli.sources.devices.link import Ended, Ending, Link
from aecli.sources.devices.monitor import Monitor
from aecli.sources.devices.streams import count_loss

BACKLOG_BYTES = 2**29  # two minutes at 4 MB/s
_ITEM_BYTES = 1024  # what a block costs beside its samples


def _size(item: Block | Hits) -> int:
    holder = item if isinstance(item, Block) else item.waveforms
    return _ITEM_BYTES + (0 if holder is None else holder.samples.nbytes)


class Reader(threading.Thread):
    """Queues what `source` yields until its link ends. Past the backlog, it drops and counts."""

    def __init__(self, link: Link, source: Source, duration_s: float | None) -> None:
        super().__init__(daemon=True)
        self.monitor = Monitor(source)
        self.error: Exception | None = None
        self._link, self._source, self._duration_s = link, source, duration_s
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

    def run(self) -> None:
        try:
            if isinstance(self._source, SignalSource):
                self._read_blocks(self._source.blocks, self._source.signal.sample_rate_hz)
            else:
                self._read_hits(self._source.batches)
        except Ended as ended:
            self._link.end(ended.ending)
        except Exception as error:  # raised again once the file is closed
            self.error = error
            self._link.end(Ending.FAILED)

    def _offer(self, item: Block | Hits) -> bool:
        if self.waiting_bytes > BACKLOG_BYTES:
            count_loss(self._source.meta, "backlog_overflows")
            return False
        self._bytes_in += _size(item)
        self._queue.append(item)
        return True

    def _read_hits(self, batches: Iterable[Hits]) -> None:
        for hits in batches:
            self.monitor.see_hits(hits)
            if not self._offer(hits):
                count_loss(self._source.meta, "dropped_hits", len(hits))

    def _read_blocks(self, blocks: Iterable[Block], rate: float) -> None:
        wanted = max(round(self._duration_s * rate), 1) if self._duration_s else math.inf
        position, dropped = 0, False  # in samples since time zero, gaps included
        for block in blocks:
            if block.start_s is not None:
                position = round(block.start_s * rate)
            count = block.samples.shape[1]
            if position < wanted:
                kept = block.samples[:, : int(min(count, wanted - position))]
                self.monitor.see_samples(kept, position + count)
                start_s = position / rate if dropped and block.start_s is None else block.start_s
                if dropped := not self._offer(Block(kept, start_s)):
                    count_loss(self._source.meta, "dropped_samples", kept.shape[1])
            position += count
            if position >= wanted:
                self._link.ending = Ending.DURATION  # whatever befell the port afterwards
                return
