"""Short recordings of several channels as events: a hit on each channel of each."""

from collections.abc import Iterator

import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.signals import Hits, HitSource, SignalSource, Waveforms
from aecli.sources.samples import waveform_columns


def as_event(recording: SignalSource) -> HitSource:
    """The hits of one event. They have no time, since a lone record has no clock."""
    return HitSource(recording.meta, _hits(recording), findings=recording.findings)


def _hits(recording: SignalSource) -> Iterator[Hits]:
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
    waveforms = Waveforms.from_rows(
        list(np.concatenate([block.samples for block in blocks], axis=1)),
        signal.sample_rate_hz,
        np.array(signal.volts_per_count),
        np.array(signal.zero_count),
        min(max(trigger, 0), length - 1),
    )
    table = {"event": np.ones(len(waveforms), int), "channel": np.array(signal.channels, np.int32)}
    yield Hits(table | waveform_columns(waveforms, signal.clip_counts), waveforms)
