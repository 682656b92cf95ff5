"""Files with a waveform each, as one set of hits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from aecli import limits
from aecli.records.signals import Hits, HitSource, Meta, SignalSource, Waveforms
from aecli.records.tables import Array
from aecli.sources.pieces import BLOCK_SAMPLES
from aecli.sources.scale import usual_value


@dataclass(frozen=True)
class Capture:
    """One file of samples. An oscilloscope's "shot" is a recording if alone, else a hit."""

    path: Path
    source: SignalSource
    kind: Literal["hit", "stream", "shot"] = "shot"
    time_s: float | None = None
    specimen: str = ""


class _Hit(NamedTuple):
    samples: Array
    sample_rate_hz: float
    volts_per_count: float
    pretrigger: int
    specimen: str
    channel: int
    time_s: float


def as_hits(captures: Iterable[Capture], first: Meta, specimen: str) -> HitSource:
    """A hit for each channel of each capture. `specimen` serves those that name none."""
    meta = replace(first)
    return HitSource(meta, _batches(captures, meta, specimen))


def _batches(captures: Iterable[Capture], meta: Meta, specimen: str) -> Iterator[Hits]:
    hits: list[_Hit] = []
    gains, size = [], 0
    for capture in captures:
        for hit in _hits(capture, specimen):
            hits.append(hit)
            size += len(hit.samples)
        gains.append(capture.source.meta.gain_db)
        meta.simulated |= capture.source.meta.simulated
        if size >= BLOCK_SAMPLES:
            yield _batch(hits)
            hits, size = [], 0
    if hits:
        yield _batch(hits)
    meta.gain_db = usual_value(gains, "gain in dB")


def _hits(capture: Capture, specimen: str) -> Iterator[_Hit]:
    blocks, count, signal = [], 0, capture.source.signal
    for block in capture.source.blocks:
        count += block.samples.size
        remedy = "Acquire it alone, as a recording"
        limits.check(count, limits.WAVEFORM_SAMPLES, "samples in one capture", remedy, capture.path)
        blocks.append(block)
    samples = np.concatenate([block.samples for block in blocks], axis=1)
    trigger = round(-(blocks[0].start_s or 0) * signal.sample_rate_hz)
    pretrigger = min(max(trigger, 0), samples.shape[1] - 1)
    time_s = np.nan if capture.time_s is None else capture.time_s
    for row, volts, channel in zip(samples, signal.volts_per_count, signal.channels, strict=True):
        yield _Hit(
            row,
            signal.sample_rate_hz,
            volts,
            pretrigger,
            capture.specimen or specimen,
            channel,
            time_s,
        )


def _batch(hits: list[_Hit]) -> Hits:
    samples, *rest = zip(*hits, strict=True)
    rates, volts, pretriggers, specimens, channels, times = map(np.array, rest)
    table = {"specimen": specimens, "channel": channels.astype(np.int32), "time_s": times}
    return Hits(table, Waveforms.from_rows(samples, rates, volts, pretrigger=pretriggers))
