"""Several sources as one: hits are pooled, and recordings are joined as `--join` says."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from aecli import limits
from aecli.errors import AecliError, UsageError
from aecli.records.meta import Meta
from aecli.records.runs import FILE
from aecli.records.signals import (
    Findings,
    Hits,
    HitSource,
    SignalSource,
    Source,
    as_read,
)
from aecli.records.tables import Table, concatenate, numbers
from aecli.settings.acquire import AcquireSettings
from aecli.sources.pieces import Piece, batch_of, channel_traces, recording_of
from aecli.sources.runs import JOIN_OR_SEPARATE
from aecli.sources.scale import usual_value

_SEPARATELY = "Acquire each into a file of its own: select and train take several files"


def joined(sources: Iterable[Source], settings: AcquireSettings) -> Source:
    """One source from several. Sources of hits are opened one at a time."""
    rest = iter(sources)
    if settings.join == "events":
        rest = (_as_event(each) if isinstance(each, SignalSource) else each for each in rest)
    first = next(rest)
    meta = replace(first.meta, losses={}, stages=[])
    alike = _alike(first, rest)
    if isinstance(first, HitSource):
        return _pooled(alike, meta, settings)
    recordings = [source for source in alike if isinstance(source, SignalSource)]
    if settings.join is None:
        remedy = (
            "Give --join channels or --join time, or --join events if each is one event, or "
            "acquire each into a file of its own"
        )
        raise AecliError("are several recordings", remedy)
    if len({each.signal.sample_rate_hz for each in recordings}) > 1:
        raise AecliError("are recordings with different sample rates", _SEPARATELY)
    if settings.join == "channels":
        whole = _as_channels(recordings, meta)
    else:
        whole = _in_sequence(recordings, meta, settings.offset_s)

    def findings() -> Findings:
        parts = list(map(as_read, recordings))
        if any(tables for _, tables in parts[1:]):
            raise AecliError("are recordings with load records of their own", _SEPARATELY)
        found = _merged(parts)
        return replace(found, losses=Counter(found.losses) + Counter(whole.findings().losses))

    return replace(whole, findings=findings)


def _alike(first: Source, rest: Iterator[Source]) -> Iterator[Source]:
    for source in itertools.chain([first], rest):
        if type(source) is not type(first):
            raise AecliError("are both hits and recordings", _SEPARATELY)
        if source.meta.convention != first.meta.convention:
            raise AecliError("come from instruments that define features differently", _SEPARATELY)
        yield source


def _pooled(sources: Iterator[Source], meta: Meta, settings: AcquireSettings) -> HitSource:
    one_specimen = bool(settings.specimen or settings.join)
    found = Findings()

    def batches() -> Iterator[Hits]:
        nonlocal found
        parts, events, files = [], _EventNumbers(), 0
        for source in sources:
            assert isinstance(source, HitSource)
            events.next_file()
            first_file = files
            for hits in source.batches:  # a source may itself be several pooled files
                file = first_file + np.nan_to_num(numbers(hits.table, FILE))
                files = int(file.max(initial=first_file)) + 1
                table = events.apart(hits.table) if one_specimen else hits.table
                yield Hits(table | {FILE: file}, hits.waveforms)
            parts.append(as_read(source))
        if len({each.hdt_s for each, _ in parts}) > 1:
            raise AecliError("the files have different hit definition times", _SEPARATELY)
        if not one_specimen and any(tables for _, tables in parts):
            raise AecliError(
                "have load records that may be on clocks of their own", JOIN_OR_SEPARATE
            )
        found = _merged(parts)

    return HitSource(meta, batches(), findings=lambda: found)


class _EventNumbers:
    """Renumbers the events of one specimen's files, since each file may count from 1."""

    def __init__(self) -> None:
        self._last = 0
        self._channels: set[float] = set()
        self._shift: int | None = None

    def next_file(self) -> None:
        self._shift = None

    def apart(self, table: Table) -> Table:
        if np.isnan(events := numbers(table, "event")).all():
            return table
        channels = set(np.unique(np.nan_to_num(numbers(table, "channel"))).tolist())
        if self._shift is None:  # a file with other channels holds further hits of the same events
            repeats = np.nanmin(events) <= self._last and channels & self._channels
            self._shift = self._last + 1 - int(np.nanmin(events)) if repeats else 0
        self._last = max(self._last, int(np.nanmax(events)) + self._shift)
        self._channels |= channels
        return table | {"event": table["event"] + self._shift}


def _merged(parts: Sequence[tuple[Meta, dict[str, Table]]]) -> Findings:
    metas = [meta for meta, _ in parts]
    names = dict.fromkeys(name for _, tables in parts for name in tables)
    return Findings(
        losses=sum((Counter(each.losses) for each in metas), Counter()),
        ended="; ".join(dict.fromkeys(each.ended for each in metas if each.ended)),
        side_tables={
            name: concatenate([tables[name] for _, tables in parts if name in tables])
            for name in names
        },
        labels=[name for each in metas for name in each.labels],
        stages=[stage for each in metas for stage in each.stages],
        simulated=any(each.simulated for each in metas),
        gain_db=usual_value((each.gain_db for each in metas), "gain in dB"),
        hdt_s=metas[0].hdt_s,
        source_format=", ".join(dict.fromkeys(each.source_format for each in metas)),
    )


def _as_channels(parts: Sequence[SignalSource], meta: Meta) -> SignalSource:
    signals = [part.signal for part in parts]
    if len({signal.clip_counts for signal in signals}) > 1:
        raise AecliError("are recordings with different types of sample", _SEPARATELY)
    channels = [channel for signal in signals for channel in signal.channels]
    signal = replace(
        signals[0],
        channels=tuple(
            channels if len(set(channels)) == len(channels) else range(1, len(channels) + 1)
        ),
        volts_per_count=tuple(volts for each in signals for volts in each.volts_per_count),
        zero_count=tuple(zero for each in signals for zero in each.zero_count),
    )
    return recording_of(meta, signal, list(map(_pieces, parts)))


def _pieces(source: SignalSource) -> Iterator[Piece]:
    first = 0
    for block in source.blocks:
        if block.start_s is not None:
            first = round(block.start_s * source.signal.sample_rate_hz)
        yield first, block.samples
        first += block.samples.shape[1]


def _in_sequence(
    parts: Sequence[SignalSource], meta: Meta, offsets_s: Sequence[float]
) -> SignalSource:
    """Without offsets, a part begins where the last one ends, unless its own time is later."""
    signal = parts[0].signal
    if any(replace(part.signal, specimen=signal.specimen) != signal for part in parts):
        raise AecliError("are recordings with different channels or scales", _SEPARATELY)
    if offsets_s and len(offsets_s) != len(parts) - 1:
        finding = f"--offset-s has {len(offsets_s)} values for {len(parts)} recordings"
        raise UsageError(finding, "Give one for each recording after the first")
    shifts = [round(offset_s * signal.sample_rate_hz) for offset_s in offsets_s]

    def pieces() -> Iterator[Piece]:
        end = 0
        for part, shift in itertools.zip_longest(parts, [0, *shifts]):
            for first, samples in _pieces(part):
                if shift is None:
                    shift = max(end - first, 0)
                elif part is not parts[0] and first + shift < end:
                    finding = "would overlap in time"
                    raise AecliError(finding, "Give them in their order, and check --offset-s")
                yield first + shift, samples
                end = first + shift + samples.shape[1]

    return recording_of(meta, signal, [pieces()])


def _as_event(recording: SignalSource) -> HitSource:
    """A hit on each channel. The hits have no time, as a single record has no clock."""

    def batches() -> Iterator[Hits]:
        signal, blocks, length = recording.signal, [], 0
        for block in recording.blocks:
            if length and block.start_s is not None:
                raise AecliError("has gaps, so it is not one event", "Leave out --join events")
            length += block.samples.shape[1]
            remedy = "Leave out --join events, to read it as a recording"
            limits.check(length, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
            blocks.append(block)
        if not length:
            raise AecliError("holds no samples", "Check that this is the right file")
        trigger = round(-(blocks[0].start_s or 0) * signal.sample_rate_hz)
        yield batch_of(channel_traces(signal, blocks, np.nan, min(max(trigger, 0), length - 1), 1))

    return HitSource(recording.meta, batches(), findings=recording.findings)
