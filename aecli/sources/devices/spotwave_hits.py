"""A triggered spotWave's hits: each hit record joined to its waveform."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from waveline import AERecord, Setup, TRRecord

from aecli.records.signals import Hits, Signal, Waveforms
from aecli.records.tables import Array
from aecli.sources.devices.streams import Losses
from aecli.units import AJ_PER_V2S, volts_to_db

CLIP_COUNTS = (-32768.0, 32767.0)

_V2S_PER_EU = 1e-14
_BATCH_S = 0.2
_PATIENCE = 3  # batches for which one half of a hit waits for the other


@dataclass
class Poll:
    """The device's answers to one round of questions."""

    elapsed_s: float
    hits: list[AERecord] = field(default_factory=list)
    waveforms: list[TRRecord] = field(default_factory=list)


@dataclass
class _Hit:
    """Its halves come in separate replies, in either order, and either may be lost."""

    trai: int
    time_s: float
    record: AERecord | None = None
    samples: Array | None = None
    batches_waited: int = 0

    @property
    def key(self) -> tuple[int, float]:
        return self.trai, 0.0 if self.trai else self.time_s  # TRAI 0 means no waveform

    def is_ready(self) -> bool:
        whole = self.record is not None and (self.samples is not None or self.trai == 0)
        return whole or self.batches_waited >= _PATIENCE


def triggered_hits(
    polls: Iterable[Poll], signal: Signal, setup: Setup, losses: Losses, duration_s: float
) -> Iterator[Hits]:
    """Batches in order of time. A hit that lacks one half is kept and counted."""
    last_trai = None
    for batch in _joined(polls):
        if not (batch := [hit for hit in batch if hit.time_s < duration_s]):
            continue
        for hit in batch:
            losses.count("lost_waveforms", hit.samples is None)
            losses.count("lost_hit_records", hit.record is None)
            if hit.trai:
                losses.count("lost_hits", hit.trai - (last_trai or hit.trai) - 1)
                last_trai = max(hit.trai, last_trai or 0)
        yield _as_hits(batch, signal, setup)


def _joined(polls: Iterable[Poll]) -> Iterator[list[_Hit]]:
    waiting: dict[tuple[int, float], _Hit] = {}

    def entry(half: AERecord | TRRecord) -> _Hit:
        hit = _Hit(half.trai, half.time)
        return waiting.setdefault(hit.key, hit)

    def in_order() -> list[_Hit]:
        return sorted(waiting.values(), key=lambda hit: hit.time_s)

    next_s = 0.0
    for poll in polls:
        for record in poll.hits:
            entry(record).record = record
        for waveform in poll.waveforms:
            entry(waveform).samples = waveform.data
        if poll.elapsed_s >= next_s:
            next_s = poll.elapsed_s + _BATCH_S
            ready = itertools.takewhile(_Hit.is_ready, in_order())
            yield [waiting.pop(hit.key) for hit in ready]
            for hit in waiting.values():
                hit.batches_waited += 1
    yield in_order()


def _as_hits(batch: list[_Hit], signal: Signal, setup: Setup) -> Hits:
    def reported(name: str) -> Array:
        return np.array([getattr(hit.record, name, np.nan) for hit in batch], float)

    count = len(batch)
    volts_per_count = signal.volts_per_count[0]
    to_sensor = volts_per_count / setup.adc_to_volts
    rows = [np.empty(0, np.int16) if hit.samples is None else hit.samples for hit in batch]
    peaks = np.array([max(row.max(initial=0), -int(row.min(initial=0))) for row in rows], float)
    peaks = np.fmax(peaks, np.round(reported("amplitude") / setup.adc_to_volts))
    table = {
        "channel": np.ones(count, np.int32),
        "time_s": np.array([hit.time_s for hit in batch]),
        "threshold_v": np.full(count, setup.threshold_volts * to_sensor),
        "clipped": peaks >= CLIP_COUNTS[1],
        "amplitude_db": volts_to_db(reported("amplitude") * to_sensor),
        "rise_time_s": reported("rise_time"),
        "duration_s": reported("duration"),
        "counts": reported("counts"),
        "absolute_energy_aj": reported("energy") * _V2S_PER_EU * to_sensor**2 * AJ_PER_V2S,
    }
    pretrigger = setup.tr_pretrigger_samples
    waveforms = Waveforms.from_rows(rows, signal.sample_rate_hz, volts_per_count, 0.0, pretrigger)
    return Hits(table, waveforms)
