"""Reads many files, each of which holds one triggered waveform, as one set of hits."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Findings, Hits, HitSource, SignalSource, Waveforms
from aecli.records.tables import Array
from aecli.sources.pieces import BLOCK_SAMPLES, Trace, batch_of, channel_traces
from aecli.sources.scale import agreed, usual_value

log = logging.getLogger(__name__)

Kind = Literal["hit", "stream", "shot"]

HIT_NUMBER = "hit number"  # a temporary column, for pairing waveforms with an AEwin listing

_UNSTATED = -1  # a pre-trigger that is still to be measured
_NOISE_SAMPLES = 16  # over the first samples, a running peak rises even in noise
_MOST_RISE_DB = 12  # each waveform's rise is capped, so that one outlier cannot decide
_LEAST_RISE_DB = 2  # measured hits rise by 7 dB at their trigger, and by 0.2 dB after it


@dataclass(frozen=True)
class Capture:
    """One file of samples. An oscilloscope's "shot" is a recording if it is the only file."""

    path: Path
    source: SignalSource
    kind: Kind = "shot"
    time_s: float = math.nan
    specimen: str = ""
    hit_number: int = 0  # AEwin's count of a channel's hits, from 1
    records: "Iterable[Capture] | None" = None  # set if the file holds several captures in a row
    read_alike: "Callable[[Path], Capture | None] | None" = None  # reads a similar file fast


def records(
    path: Path, source: SignalSource, spans: Iterable[tuple[int, float]]
) -> Iterator[Capture]:
    """Cut a file's samples into captures. `spans` gives the length and the time of each."""
    rest, start_s = np.empty((len(source.signal.channels), 0), np.int8), None
    length, time_s = next(spans := iter(spans))
    for block in source.blocks:
        start_s = block.start_s if start_s is None else start_s
        rest = np.hstack([rest, block.samples])
        while rest.shape[1] >= length:
            record = replace(source, blocks=[Block(rest[:, :length], start_s)])
            yield Capture(path, record, time_s=time_s)
            rest = rest[:, length:]
            length, time_s = next(spans, (length, math.nan))
    if rest.size:
        finding = f"its last record has {rest.shape[1]:,} samples, but its header says {length:,}"
        remedy = "Copy it again if it is cut short. If it is one recording, give --join time"
        raise AecliError(finding, remedy, path)


def captures_as_hits(
    captures: Iterable[Capture],
    meta: Meta,
    specimen: str,
    pretrigger_us: float | None = None,
    numbered: bool = False,
) -> HitSource:
    """A hit for each channel of each capture.

    `specimen` and `pretrigger_us` apply to the captures that do not state their own.
    """
    found = Findings()
    measured: dict[tuple[str, int], int] = {}  # pre-triggers, by specimen and length

    def batch(hits: list[tuple[Trace, str, int]]) -> Hits:
        traces, specimens, numbers = zip(*hits, strict=True)
        read = batch_of(traces)
        assert read.waveforms is not None
        _measure_pretriggers(read.waveforms, specimens, measured)
        table = {"specimen": np.array(specimens)} | read.table
        del table["threshold_v"]  # it is unknown, unless a listing gives it
        if len({trace.event for trace in traces}) == len(traces):  # each file has one channel
            del table["event"]
        if numbered:
            table[HIT_NUMBER] = np.array(numbers)
        return Hits(table, read.waveforms)

    def batches() -> Iterator[Hits]:
        nonlocal found
        hits: list[tuple[Trace, str, int]] = []  # a capture would keep its file's text in memory
        gains, simulated, size = [], False, 0
        every = (record for each in captures for record in each.records or [each])
        for event, capture in enumerate(every, 1):
            for trace in _traces(capture, event, pretrigger_us):
                hits.append((trace, capture.specimen or specimen, capture.hit_number))
                size += trace.length
            gains.append(capture.source.meta.gain_db)
            simulated |= capture.source.meta.simulated
            if size >= BLOCK_SAMPLES:
                yield batch(hits)
                hits, size = [], 0
        if hits:
            yield batch(hits)
        found = Findings(simulated=simulated, gain_db=usual_value(gains, "gain in dB"))

    return HitSource(meta, batches(), findings=lambda: found)


def _traces(capture: Capture, event: int, pretrigger_us: float | None) -> list[Trace]:
    """A trace for each channel. The pre-trigger comes from the file's times, or else the flag."""
    blocks, count, signal = [], 0, capture.source.signal
    for block in capture.source.blocks:
        count += block.samples.size
        what, remedy = "samples in one capture", "Acquire it alone, as a recording"
        limits.check(count, limits.WAVEFORM_SAMPLES, what, remedy, capture.path)
        blocks.append(block)
    length, start_s = count // len(signal.channels), blocks[0].start_s or 0
    stated_us = -start_s * 1e6 if start_s < 0 else None
    if (before_us := agreed("pretrigger_us", pretrigger_us, stated_us)) is None:
        pretrigger = _UNSTATED if capture.kind == "hit" else 0
    else:
        pretrigger = round(before_us * signal.sample_rate_hz / 1e6)
    if pretrigger >= length and stated_us is None:
        finding = f"--pretrigger-us is {before_us:g}, which is longer than this waveform"
        raise AecliError(finding, "Give the pre-trigger that was set in the test", capture.path)
    return channel_traces(signal, blocks, capture.time_s, min(pretrigger, length - 1), event)


def _measure_pretriggers(
    waveforms: Waveforms, specimens: Sequence[str], measured: dict[tuple[str, int], int]
) -> None:
    """Fill in the unstated pre-triggers. Each test's is measured once, on its first batch."""
    setups = list(zip(specimens, waveforms.lengths.tolist(), strict=True))
    for row in np.flatnonzero(waveforms.pretrigger == _UNSTATED).tolist():
        if (setup := setups[row]) not in measured:
            alike = [waveforms.counts(i) for i, each in enumerate(setups) if each == setup]
            measured[setup] = trigger_index(np.array(alike))
            log.info(
                f"{specimens[row]}: the files do not state their pre-trigger. The waveforms "
                f"show {measured[setup] / waveforms.sample_rate_hz[row] * 1e6:g} µs. "
                "To use another, give --pretrigger-us."
            )
        waveforms.pretrigger[row] = measured[setup]


def trigger_index(waveforms: Array) -> int:
    """The sample at which a threshold triggered the equally long rows of `waveforms`.

    Whatever the threshold was, |v| there exceeds all that came before it. So it is the sample at
    which the running peak, 20 log10 max(|v[:i]|), rises most in the mean over the rows. Without a
    clear rise the waveforms begin at their trigger, and the result is 0.
    """
    peaks = np.maximum.accumulate(np.abs(waveforms.astype(float)), axis=1)[:, _NOISE_SAMPLES - 1 :]
    if peaks.shape[1] < 2:
        return 0
    levels_db = 20 * np.log10(np.maximum(peaks, 1e-4 * peaks[:, -1:] + 1e-30))  # zeros may pad it
    rises_db = np.minimum(np.diff(levels_db), _MOST_RISE_DB).mean(axis=0)
    return _NOISE_SAMPLES + int(rises_db.argmax()) if rises_db.max() >= _LEAST_RISE_DB else 0
