"""Samples in pieces of bounded size: blocks of a recording, and batches of waveforms.

A reader of a binary format need only find its traces, which become a recording or hits here.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from aecli import limits, progress
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Findings, Hits, Signal, SignalSource, Waveforms
from aecli.records.tables import Array, Table
from aecli.sources.scale import Encoding, signal_of

BLOCK_SAMPLES = 2**21  # over all channels, or all waveforms of a batch
BATCH_ROWS = 2**14
FULL_SCALE = 2**15
SATURATION = 0.95  # of the input range: an AE system's amplifier saturates before its converter

Item = TypeVar("Item")
Piece = tuple[int, Array]  # the number of its first sample, and samples shaped (channels, n)


def in_batches(items: Iterable[Item], length: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Group hits into batches of bounded size. `length` gives the number of samples of a hit."""
    batch, samples = [], 0
    for item in items:
        batch.append(item)
        samples += length(item)
        if len(batch) == BATCH_ROWS or samples >= BLOCK_SAMPLES:
            yield batch
            batch, samples = [], 0
    if batch:
        yield batch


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
    """Stack the streams' channels wherever all have samples. The rest are counted as losses."""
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
                "--layout hit-per-row for TDMS, or --join events for other formats"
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


@dataclass(frozen=True)
class Trace:
    """Samples of one channel with no gap between them."""

    channel: int
    length: int
    sample_rate_hz: float
    encoding: Encoding
    parts: Iterable[Array]  # its samples; read them only once, and the traces in their order
    time_s: float = math.nan  # of its trigger
    pretrigger: int = 0
    event: int | None = None

    @property
    def first_sample(self) -> int:
        """Its place in a recording, counted in samples from time 0."""
        trigger = 0 if math.isnan(self.time_s) else round(self.time_s * self.sample_rate_hz)
        return trigger - self.pretrigger


def channel_traces(
    signal: Signal, blocks: Sequence[Block], time_s: float, pretrigger: int, event: int
) -> list[Trace]:
    """A trace for each channel of a short recording."""
    length, traces = sum(block.samples.shape[1] for block in blocks), []
    for row, channel in enumerate(signal.channels):
        volts, zero = signal.volts_per_count[row], signal.zero_count[row]
        encoding = Encoding(volts, None, zero, signal.clip_counts)
        parts, rate_hz = [block.samples[row] for block in blocks], signal.sample_rate_hz
        traces.append(Trace(channel, length, rate_hz, encoding, parts, time_s, pretrigger, event))
    return traces


def traces_as_recording(traces: Sequence[Trace], meta: Meta, remedy: str) -> SignalSource:
    """Each channel's traces at their times. `remedy` is for channels that do not fit together."""
    by_channel: dict[int, list[Trace]] = {}
    for trace in traces:
        by_channel.setdefault(trace.channel, []).append(trace)
    limits.check(len(by_channel), limits.CHANNELS, "channels", remedy)
    if len({trace.sample_rate_hz for trace in traces}) > 1:
        raise AecliError("its channels differ in sample rate", remedy)

    def pieces(own: list[Trace]) -> Iterator[Piece]:
        total = sum(trace.length for trace in own)
        with progress.task(f"Channel {own[0].channel}", total) as advance:
            for trace in own:
                first = trace.first_sample
                for part in trace.parts:
                    yield first, part[np.newaxis]
                    first += len(part)
                    advance(len(part))

    encodings = {channel: own[0].encoding for channel, own in by_channel.items()}
    signal = signal_of(traces[0].sample_rate_hz, encodings)
    return recording_of(meta, signal, list(map(pieces, by_channel.values())))


def traces_as_hits(traces: Iterable[Trace], remedy: str) -> Iterator[Hits]:
    """A hit for each trace, in batches. `remedy` is for a trace that is too long for a hit."""

    def checked_length(trace: Trace) -> int:
        limits.check(trace.length, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
        return trace.length

    return map(batch_of, in_batches(traces, checked_length))


def batch_of(traces: Sequence[Trace]) -> Hits:
    waveforms = Waveforms.from_rows(
        [np.concatenate(list(trace.parts)) for trace in traces],
        np.array([trace.sample_rate_hz for trace in traces]),
        np.array([trace.encoding.volts_per_count for trace in traces]),
        np.array([trace.encoding.zero_count for trace in traces]),
        np.array([trace.pretrigger for trace in traces]),
    )
    table: Table = {"channel": np.array([trace.channel for trace in traces], np.int32)}
    if not np.isnan(times_s := np.array([trace.time_s for trace in traces])).all():
        table["time_s"] = times_s
    if traces[0].event is not None:
        table["event"] = np.array([trace.event for trace in traces])
    rails = [trace.encoding.rails for trace in traces]
    ends = tuple(zip(*filter(None, rails), strict=True)) if all(rails) else None
    return Hits(table | waveform_columns(waveforms, ends), waveforms)


def waveform_columns(waveforms: Waveforms, rails: tuple[Any, ...] | None) -> Table:
    """The columns of hits that have only a waveform. Each of the two `rails` may be per hit."""
    table: Table = {"threshold_v": np.full(len(waveforms), np.nan)}
    if rails:
        lowest, highest = extremes(waveforms)
        table["clipped"] = (lowest <= rails[0]) | (highest >= rails[1])
    return table
