"""What the protocols share: the description of a signal, and the count of losses."""

from collections.abc import Iterator
from dataclasses import replace

from aecli.records.meta import Meta
from aecli.records.signals import Signal
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.link import Link
from aecli.sources.samples import Encoding
from aecli.sources.scale import sample_rate

_PAUSE_S = 1.0  # beyond the time of two samples


def count_loss(meta: Meta, name: str, count: int = 1) -> None:
    if count > 0:
        meta.losses[name] = meta.losses.get(name, 0) + count


def port_pieces(link: Link, settings: AcquireSettings, meta: Meta) -> Iterator[bytes]:
    """What a device sends unasked. It has no clock, so a pause is all that shows of a gap."""
    longest_s = _PAUSE_S + 2 / sample_rate(settings)
    started = paused = False
    while True:
        if piece := link.block():
            count_loss(meta, "pauses", int(paused))
            started, paused = True, False
        else:
            paused = started and link.quiet_s > longest_s
        yield piece


def stream_signal(settings: AcquireSettings, channels: int, encoding: Encoding) -> Signal:
    """The signal of a device that says nothing of itself."""
    signal = encoding.signal(sample_rate(settings), channels)
    return replace(signal, specimen=settings.specimen or "", labels=settings.label)
