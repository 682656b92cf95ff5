"""Traces as a recording or as hits. A reader of a binary format need only find its traces."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aecli import limits, progress
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Hits, Signal, SignalSource, Waveforms
from aecli.records.tables import Array, Table
from aecli.sources.pieces import BLOCK_SAMPLES, Piece, extremes, recording_of
from aecli.sources.scale import Encoding, signal_of


@dataclass(frozen=True)
class Trace:
    """Samples of one channel with no gap between them."""

    channel: int
    length: int
    sample_rate_hz: float
    encoding: Encoding
    parts: Iterable[Array]  # its samples, which are read once, after those of earlier traces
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
    batch, size = [], 0
    for trace in traces:
        limits.check(trace.length, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
        batch.append(trace)
        if (size := size + trace.length) >= BLOCK_SAMPLES:
            yield batch_of(batch)
            batch, size = [], 0
    if batch:
        yield batch_of(batch)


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
    """What is known of hits that are only waveforms. The two `rails` may differ between them."""
    table: Table = {"threshold_v": np.full(len(waveforms), np.nan)}
    if rails:
        lowest, highest = extremes(waveforms)
        table["clipped"] = (lowest <= rails[0]) | (highest >= rails[1])
    return table
