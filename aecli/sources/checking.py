"""Counts what `acquire` reads, and refuses values that no AE sensor gives.

Such values show a wrong unit, scale or type of sample.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.results import Result
from aecli.records.signals import Block, Hits, Signal, SignalSource, Source
from aecli.records.tables import Array, Table, numbers
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import JOINABLE, WAVEFORMS
from aecli.units import db_to_volts, volts_to_db

HIGHEST_DB = 180.0  # 1 kV. A sensor's own signal stays below 10 V, which is 140 dB.
_NOT_FINITE = "Cut that part out, or save the samples again"


@dataclass
class Acquired(Result):
    """What `acquire` has written."""

    kind: str  # "recording" or "hits"
    meta: Meta = field(default_factory=Meta)
    side_tables: dict[str, Table] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)  # the given files and their companions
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


def watched(source: Source, settings: AcquireSettings) -> tuple[Source, Acquired]:
    """Wrap `source` so that it is checked as it is read. The summary fills in meanwhile."""
    if isinstance(source, SignalSource):
        signal = source.signal
        summary = Acquired("recording")
        summary.specimens[signal.specimen] = None
        summary.channels.update(signal.channels)
        summary.sample_rates_hz.add(signal.sample_rate_hz)
        summary.volts_per_count.update(signal.volts_per_count)
        return replace(source, blocks=_blocks(source, summary, settings)), summary
    summary = Acquired("hits")
    return replace(source, batches=_batches(source.batches, summary, settings)), summary


def _blocks(source: SignalSource, summary: Acquired, settings: AcquireSettings) -> Iterator[Block]:
    dtype = None
    for block in source.blocks:
        _check_block(block, source.signal, summary.samples, settings)
        if not np.can_cast(block.samples.dtype, dtype := dtype or block.samples.dtype):
            finding = f"samples are both {dtype} and {block.samples.dtype}"
            raise AecliError(finding, "Acquire each kind of source into a file of its own")
        summary.gaps += block.start_s is not None and summary.samples > 0
        summary.samples += block.samples.shape[1]
        yield block
    if summary.samples == 0:
        raise AecliError("holds no samples", "Check that this is the right file")


def _batches(
    batches: Iterable[Hits], summary: Acquired, settings: AcquireSettings
) -> Iterator[Hits]:
    for hits in batches:
        _check_hits(hits, summary.hits, settings)
        table = hits.table
        if (waveforms := hits.waveforms) is not None:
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
    if summary.hits:
        joined = settings.join != "events" or "event" in summary.columns
        settings.check({WAVEFORMS: summary.waveforms, JOINABLE: joined})


def _check_block(block: Block, signal: Signal, before: int, settings: AcquireSettings) -> None:
    """`before` is the number of earlier samples, for the message."""
    samples = block.samples
    if samples.dtype.kind == "f" and not (finite := np.isfinite(samples).all(axis=0)).all():
        raise AecliError(f"sample {before + finite.argmin() + 1:,} is NaN or infinite", _NOT_FINITE)
    for row, scale in zip(samples, signal.volts_per_count, strict=True):
        _check_level(row, scale, settings)


def _check_hits(hits: Hits, before: int, settings: AcquireSettings) -> None:
    """`before` is the number of earlier hits, for the message."""
    amplitudes_db = numbers(hits.table, "amplitude_db")
    if (absurd := amplitudes_db > HIGHEST_DB).any():
        row = int(absurd.argmax())
        raise AecliError(
            f"hit {before + row + 1:,} has an amplitude of {amplitudes_db[row]:.0f} dB, "
            "where 140 dB would be 10 V at the sensor",
            "Give its true unit with --unit amplitude=UNIT, or correct that value",
        )
    if (waveforms := hits.waveforms) is None or not len(samples := waveforms.samples):
        return
    if samples.dtype.kind == "f" and not (finite := np.isfinite(samples)).all():
        hit = before + np.searchsorted(waveforms.offsets, finite.argmin(), side="right")
        raise AecliError(f"waveform {hit:,} holds NaN or infinity", _NOT_FINITE)
    _check_level(samples, np.nanmin(abs(waveforms.volts_per_count)), settings)


def _check_level(samples: Array, volts_per_count: float, settings: AcquireSettings) -> None:
    most = float(db_to_volts(HIGHEST_DB)) / abs(volts_per_count)
    within_type = samples.dtype.kind != "f" and 2.0 ** (8 * samples.itemsize - 1) <= most
    if within_type or settings.volts_per_count == 1 or not samples.size:
        return
    if (swing := float(samples.max()) / 2 - float(samples.min()) / 2) > most:
        volts = swing * abs(volts_per_count)
        raise AecliError(
            f"its samples reach {volts:.3g} V at the sensor ({volts_to_db(volts):.0f} dB)",
            "Check --volts-per-count, --gain-db and the type of sample. For uncalibrated "
            "numbers, give --volts-per-count 1",
        )
