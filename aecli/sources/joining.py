"""Several sources as one: hits are pooled, and recordings joined as `--join` says."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Hits, HitSource, SignalSource, Source
from aecli.records.tables import concatenate
from aecli.settings.acquire import AcquireSettings
from aecli.sources.pieces import Piece, side_by_side
from aecli.sources.scale import usual_value

_SEPARATELY = "Acquire each into a file of its own: select and train take several files"


def joined(sources: Iterable[Source], settings: AcquireSettings) -> Source:
    """One source from two or more. Those of hits are opened one at a time."""
    rest = iter(sources)
    first = next(rest)
    meta = replace(first.meta, losses={})
    alike = _alike(first, rest)
    if isinstance(first, HitSource):
        whole = HitSource(meta, ())
        return replace(whole, batches=_pooled(alike, whole, settings))
    recordings = [source for source in alike if isinstance(source, SignalSource)]
    if settings.join is None:
        remedy = "Give --join channels or --join time, or acquire each into a file of its own"
        raise AecliError("are several recordings", remedy)
    if len({each.signal.sample_rate_hz for each in recordings}) > 1:
        raise AecliError("are recordings with different sample rates", _SEPARATELY)
    join = _as_channels if settings.join == "channels" else _in_sequence
    source = join(recordings, meta)
    return replace(source, blocks=_completing(source, recordings, settings))


def _alike(first: Source, rest: Iterator[Source]) -> Iterator[Source]:
    for source in itertools.chain([first], rest):
        if type(source) is not type(first):
            raise AecliError("are both hits and recordings", _SEPARATELY)
        if source.meta.convention != first.meta.convention:
            raise AecliError("come from instruments that define features differently", _SEPARATELY)
        yield source


def _pooled(
    sources: Iterator[Source], whole: HitSource, settings: AcquireSettings
) -> Iterator[Hits]:
    parts = []
    for source in sources:
        assert isinstance(source, HitSource)
        yield from source.batches
        parts.append(replace(source, batches=()))
    if len({part.meta.hdt_s for part in parts}) > 1:
        raise AecliError("the files have different hit definition times", _SEPARATELY)
    _complete(whole, parts, settings)


def _completing(
    whole: SignalSource, parts: Sequence[Source], settings: AcquireSettings
) -> Iterator[Block]:
    yield from whole.blocks
    _complete(whole, parts, settings)


def _complete(whole: Source, parts: Sequence[Source], settings: AcquireSettings) -> None:
    """Add what the parts say of themselves, which they may know only once they have been read."""
    _merge([part.meta for part in parts], whole.meta)
    for name in dict.fromkeys(name for part in parts for name in part.side_tables):
        table = concatenate([part.side_tables[name] for part in parts if name in part.side_tables])
        if not (settings.specimen and (np.diff(table["time_s"]) >= 0).all()):
            remedy = "If they are one test, give them in order with --specimen; else one at a time"
            raise AecliError("have load records that may be on clocks of their own", remedy)
        whole.side_tables[name] = table


def _merge(metas: Sequence[Meta], meta: Meta) -> None:
    meta.source_format = ", ".join(dict.fromkeys(each.source_format for each in metas))
    meta.simulated = any(each.simulated for each in metas)
    meta.gain_db = usual_value((each.gain_db for each in metas), "gain in dB")
    meta.hdt_s = metas[0].hdt_s
    meta.labels = list(dict.fromkeys(name for each in metas for name in each.labels))
    meta.stages = [stage for each in metas for stage in each.stages]
    meta.ended = "; ".join(dict.fromkeys(each.ended for each in metas if each.ended))
    for each in metas:
        for name, count in each.losses.items():
            meta.losses[name] = meta.losses.get(name, 0) + count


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
    blocks = side_by_side(list(map(_pieces, parts)), signal.sample_rate_hz, meta)
    return SignalSource(meta, signal, blocks)


def _pieces(source: SignalSource) -> Iterator[Piece]:
    first = 0
    for block in source.blocks:
        if block.start_s is not None:
            first = round(block.start_s * source.signal.sample_rate_hz)
        yield first, block.samples
        first += block.samples.shape[1]


def _in_sequence(parts: Sequence[SignalSource], meta: Meta) -> SignalSource:
    """A part that starts later than the last one ended keeps its time. Any other follows on."""
    signal = parts[0].signal
    if any(replace(part.signal, specimen=signal.specimen) != signal for part in parts):
        raise AecliError("are recordings with different channels or scales", _SEPARATELY)

    def pieces() -> Iterator[Piece]:
        end = None
        for part in parts:
            shift = None
            for first, samples in _pieces(part):
                if shift is None:
                    shift = 0 if end is None else max(end - first, 0)
                yield first + shift, samples
                end = first + shift + samples.shape[1]

    return SignalSource(meta, signal, side_by_side([pieces()], signal.sample_rate_hz, meta))
