"""Cuts the waveforms of found hits out of a stream of blocks, and gathers them into batches."""

from collections.abc import Iterator

import numpy as np

from aecli import limits
from aecli.compiled import kernel
from aecli.records.tables import Array, Table, concatenate, take

_BATCH_SAMPLES = limits.WAVEFORM_SAMPLES
_BATCH_HITS = 2**16


class Recent:
    """The latest block of all channels, and as much before it as hits still need."""

    def __init__(self, channels: int, dtype: np.dtype[np.generic]) -> None:
        self._tail = self._block = np.empty((channels, 0), dtype)
        self._origin = 0  # the number of the tail's first sample
        self.dtype = dtype

    def advance(self, block: Array, keep_from: int) -> None:
        """Take the next block, and forget the samples before `keep_from`."""
        held = self._tail.shape[1]
        skip = min(max(keep_from - self._origin, 0), held + self._block.shape[1])
        self._tail = np.hstack([self._tail[:, skip:], self._block[:, max(skip - held, 0) :]])
        self._block, self._origin = block, self._origin + skip

    def copy(self, rows: Array, starts: Array, stops: Array, out: Array) -> None:
        """Write these stretches of the channels `rows` to `out`, one after another."""
        _copy(self._tail, self._block, rows, starts - self._origin, stops - self._origin, out)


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


class Gatherer:
    """Collects hits until they fill a batch, since each write to a file has a fixed cost."""

    def __init__(self, dtype: np.dtype[np.generic]) -> None:
        self._dtype = dtype
        self._begin()

    def _begin(self) -> None:
        self._samples = np.empty(_BATCH_SAMPLES, self._dtype)
        self._tables: list[Table] = []
        self._used = self._hits = 0

    def add(
        self, hits: Table, signal: Recent, raw: Recent, ends: tuple[float, float]
    ) -> Iterator[tuple[Table, Array]]:
        """Cut `hits` from `signal`, flag those that clip in `raw`, and yield full batches."""
        while len(hits["row"]):
            lengths = hits["stop"] - hits["start"]
            filled = np.cumsum(lengths)
            count = int(np.searchsorted(filled, _BATCH_SAMPLES - self._used, side="right"))
            count = min(count, _BATCH_HITS - self._hits)
            if count == 0:
                yield from self.flush()
                continue
            part, hits = take(hits, slice(count)), take(hits, slice(count, None))
            samples = self._samples[self._used : self._used + filled[count - 1]]
            signal.copy(part["row"], part["start"], part["stop"], samples)
            self._used, self._hits = self._used + len(samples), self._hits + count
            if raw is not signal:
                samples = np.empty(len(samples), raw.dtype)
                raw.copy(part["row"], part["start"], part["stop"], samples)
            shift = filled[:count] - part["stop"]
            clipped = reaches(samples, part["first"] + shift, part["last"] + 1 + shift, ends)
            self._tables.append(part | {"clipped": clipped})

    def flush(self) -> Iterator[tuple[Table, Array]]:
        if self._tables:
            yield concatenate(self._tables), self._samples[: self._used]
            self._begin()
