"""Cuts the waveforms of found hits out of a stream of blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from aecli import limits
from aecli.compiled import kernel
from aecli.records.tables import Array, Table, take

_BATCH_SAMPLES = limits.WAVEFORM_SAMPLES
_BATCH_HITS = 2**16


@dataclass(frozen=True)
class Recent:
    """The latest block of all channels, and a copy of as much before it as hits still need."""

    tail: Array = field(default_factory=lambda: np.empty((0, 0)))
    block: Array = field(default_factory=lambda: np.empty((0, 0)))
    origin: int = 0  # the number of the tail's first sample

    def since(self, sample: int) -> "Recent":
        """All from `sample` on, copied into the tail so that the block is free."""
        held = self.tail.shape[1]
        skip = max(sample - self.origin, 0)
        tail = np.hstack([self.tail[:, skip:], self.block[:, max(skip - held, 0) :]])
        return Recent(tail, tail[:, :0].copy(), self.origin + skip)

    def followed_by(self, block: Array) -> "Recent":
        return Recent(self.tail if len(self.tail) else block[:, :0].copy(), block, self.origin)

    def stretches(self, rows: Array, starts: Array, stops: Array) -> Array:
        """These stretches of the channels `rows`, joined."""
        joined = np.empty((stops - starts).sum(), self.block.dtype)
        _copy(self.tail, self.block, rows, starts - self.origin, stops - self.origin, joined)
        return joined


def cut(
    hits: Table, signal: Recent, raw: Recent, ends: tuple[float, float]
) -> Iterator[tuple[Table, Array]]:
    """Batches of `hits` with their samples from `signal`, flagged where `raw` reaches `ends`."""
    while len(hits["row"]):
        filled = np.cumsum((hits["stop"] - hits["start"])[:_BATCH_HITS])
        count = int(np.searchsorted(filled, _BATCH_SAMPLES, side="right"))
        part, hits = take(hits, slice(count)), take(hits, slice(count, None))
        where = part["row"], part["start"], part["stop"]
        samples = signal.stretches(*where)
        unfiltered = samples if raw is signal else raw.stretches(*where)
        shift = filled[:count] - part["stop"]
        clipped = reaches(unfiltered, part["first"] + shift, part["last"] + 1 + shift, ends)
        yield part | {"clipped": clipped}, samples


@kernel()
def _copy(tail: Array, block: Array, rows: Array, starts: Array, stops: Array, out: Array) -> None:
    held, at = tail.shape[1], 0
    for hit in range(len(rows)):
        start, stop = starts[hit], stops[hit]
        earlier = tail[rows[hit]][start:stop]
        later = block[rows[hit]][max(start - held, 0) : max(stop - held, 0)]
        for source in (earlier, later):
            target = out[at:]
            for index in range(len(source)):
                target[index] = source[index]
            at += len(source)


def reaches(samples: Array, starts: Array, stops: Array, ends: tuple[float, float]) -> Array:
    """Whether each of these stretches, none empty, touches either of the converter's `ends`."""
    lowest, highest = _extremes(samples, starts, stops)
    return np.asarray((lowest <= ends[0]) | (highest >= ends[1]))


@kernel()
def _extremes(samples: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    lowest, highest = np.empty(len(starts), samples.dtype), np.empty(len(starts), samples.dtype)
    for hit in range(len(starts)):
        stretch = samples[starts[hit] : stops[hit]]
        low = high = stretch[0]
        for index in range(len(stretch)):
            low, high = min(low, stretch[index]), max(high, stretch[index])
        lowest[hit], highest[hit] = low, high
    return lowest, highest


def type_ends(dtype: np.dtype[np.generic]) -> tuple[float, float]:
    """The values at which samples of this type clip, if the converter's are not known."""
    if dtype.kind == "f":
        return -np.inf, np.inf
    return np.iinfo(dtype.str).min, np.iinfo(dtype.str).max
