"""Samples in pieces of bounded size: blocks of a recording, and batches of waveforms."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Findings, Signal, SignalSource, Waveforms
from aecli.records.tables import Array

BLOCK_SAMPLES = 2**21  # over all channels, or all waveforms of a batch
BATCH_ROWS = 2**14
FULL_SCALE = 2**15
SATURATION = 0.95  # of the input range: an AE system's amplifier saturates before its converter

Piece = tuple[int, Array]  # the number of its first sample, and samples shaped (channels, n)


def batch_spans(lengths: Sequence[int]) -> Iterator[slice]:
    """Cut a run of waveforms with these lengths into batches."""
    cuts = (np.flatnonzero(np.diff(np.cumsum(lengths) // BLOCK_SAMPLES)) + 1).tolist()
    return map(slice, [0, *cuts], [*cuts, len(lengths)])


def extremes(waveforms: Waveforms) -> tuple[Array, Array]:
    """Each waveform's lowest and highest sample; NaN for an absent one."""
    lowest, highest = np.full((2, len(waveforms)), np.nan)
    stored = waveforms.lengths > 0
    lowest[stored] = np.minimum.reduceat(waveforms.samples, waveforms.offsets[:-1][stored])
    highest[stored] = np.maximum.reduceat(waveforms.samples, waveforms.offsets[:-1][stored])
    return lowest, highest


def saturated(waveforms: Waveforms) -> Array:
    """Which of an AE system's 16-bit waveforms come near the end of its input range."""
    return np.asarray(np.abs(extremes(waveforms)).max(axis=0) >= SATURATION * FULL_SCALE)


def recording_of(meta: Meta, signal: Signal, streams: Sequence[Iterable[Piece]]) -> SignalSource:
    """A recording whose channels come in separate streams."""
    losses: Counter[str] = Counter()
    blocks = side_by_side(streams, signal.sample_rate_hz, losses)
    return SignalSource(meta, signal, blocks, findings=lambda: Findings(losses))


def side_by_side(
    streams: Sequence[Iterable[Piece]], rate: float, losses: Counter[str]
) -> Iterator[Block]:
    """Blocks of the times that every stream covers. Other samples are counted as losses."""
    pieces = [_gathered(stream, BLOCK_SAMPLES // len(streams)) for stream in streams]
    heads = [next(stream, None) for stream in pieces]
    expected = None
    while present := [head for head in heads if head is not None]:
        start = max(first for first, _ in present)
        stop = min(first + samples.shape[1] for first, samples in present)
        shared = max(stop - start, 0) if len(present) == len(heads) else 0
        if shared:
            rows = [samples[:, start - first : stop - first] for first, samples in present]
            yield Block(np.concatenate(rows), None if start == expected else start / rate)
            expected = stop
        for index, head in enumerate(heads):
            if head is None or head[0] >= stop:
                continue
            first, samples = head
            if lost := (stop - first - shared) * len(samples):
                losses["samples_while_another_channel_had_none"] += lost
            rest = samples[:, stop - first :]
            heads[index] = (stop, rest) if rest.size else next(pieces[index], None)


def adjoined(blocks: Iterable[Block]) -> list[Block]:
    """The same samples in as few blocks as their gaps allow."""
    runs: list[list[Block]] = []
    for block in blocks:
        if block.start_s is not None or not runs:
            runs.append([])
        runs[-1].append(block)
    return [Block(np.hstack([each.samples for each in run]), run[0].start_s) for run in runs]


def _gathered(stream: Iterable[Piece], size: int) -> Iterator[Piece]:
    """Joins adjoining pieces up to about `size` samples, because small ones are slow to write."""
    run: list[Array] = []
    start = end = 0
    for first, samples in stream:
        if run and first < end:
            finding = "has records that overlap in time, as when two tests are saved in one file"
            remedy = (
                "Save each test in a file of its own. If the records were triggered, give "
                "--layout hit-per-row for TDMS, or else --join events"
            )
            raise AecliError(finding, remedy)
        if run and (first > end or (end - start) * len(samples) >= size):
            yield start, np.concatenate(run, axis=1)
            run = []
        if samples.size:
            start = start if run else first
            end = first + samples.shape[1]
            run.append(samples)
    if run:
        yield start, np.concatenate(run, axis=1)
