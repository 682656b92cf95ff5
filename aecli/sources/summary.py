"""What `acquire` understood of its sources, counted and checked as their data passes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Hits, SignalSource, Source
from aecli.records.tables import Array, Table

_NOT_FINITE = "Cut that part out, or save the samples again"


@dataclass
class Acquired:
    """What was written."""

    kind: str  # "recording" or "hits"
    meta: Meta
    side_tables: dict[str, Table]
    files: list[str] = field(default_factory=list)  # with those that were found beside the given
    specimens: dict[str, None] = field(default_factory=dict)  # in their order
    channels: set[int] = field(default_factory=set)
    sample_rates_hz: set[float] = field(default_factory=set)
    volts_per_count: set[float] = field(default_factory=set)  # at the sensor
    samples: int = 0  # per channel of a recording
    gaps: int = 0
    hits: int = 0
    waveforms: int = 0
    clipped: int = 0
    columns: dict[str, None] = field(default_factory=dict)


def watched(source: Source) -> tuple[Source, Acquired]:
    """`source`, and a summary that is complete once it has been read."""
    if isinstance(source, SignalSource):
        signal = source.signal
        summary = Acquired("recording", source.meta, source.side_tables)
        summary.specimens[signal.specimen] = None
        summary.channels.update(signal.channels)
        summary.sample_rates_hz.add(signal.sample_rate_hz)
        summary.volts_per_count.update(signal.volts_per_count)
        return replace(source, blocks=_blocks(source.blocks, summary)), summary
    summary = Acquired("hits", source.meta, source.side_tables)
    return replace(source, batches=_batches(source.batches, summary)), summary


def _not_finite(samples: Array) -> Array:
    """The indices along time of the samples that are NaN or infinite."""
    if samples.dtype.kind != "f":
        return np.empty(0, int)
    return np.flatnonzero(~np.isfinite(np.atleast_2d(samples)).all(axis=0))


def _blocks(blocks: Iterable[Block], summary: Acquired) -> Iterator[Block]:
    dtype = None
    for block in blocks:
        if len(bad := _not_finite(block.samples)):
            finding = f"sample {summary.samples + bad[0] + 1:,} is NaN or infinite"
            raise AecliError(finding, _NOT_FINITE)
        if not np.can_cast(block.samples.dtype, dtype := dtype or block.samples.dtype):
            finding = f"samples are both {dtype} and {block.samples.dtype}"
            raise AecliError(finding, "Acquire each kind of source into a file of its own")
        summary.gaps += block.start_s is not None and summary.samples > 0
        summary.samples += block.samples.shape[1]
        yield block
    if summary.samples == 0:
        raise AecliError("holds no samples", "Check that this is the right file")


def _batches(batches: Iterable[Hits], summary: Acquired) -> Iterator[Hits]:
    for hits in batches:
        table = hits.table
        if (waveforms := hits.waveforms) is not None:
            if len(bad := _not_finite(waveforms.samples)):
                hit = summary.hits + np.searchsorted(waveforms.offsets, bad[0], side="right")
                raise AecliError(f"waveform {hit:,} holds NaN or infinity", _NOT_FINITE)
            present = waveforms.lengths > 0
            summary.waveforms += int(present.sum())
            summary.sample_rates_hz.update(np.unique(waveforms.sample_rate_hz[present]).tolist())
            summary.volts_per_count.update(np.unique(waveforms.volts_per_count[present]).tolist())
        summary.hits += len(hits)
        summary.clipped += int(np.sum(table.get("clipped", 0) == 1))
        summary.columns |= dict.fromkeys(table)
        summary.specimens |= dict.fromkeys(np.unique(table["specimen"]).tolist())
        summary.channels.update(np.unique(table.get("channel", 1)).tolist())
        limits.check(len(summary.channels), limits.CHANNELS, "channels", "Check the channel column")
        yield hits
