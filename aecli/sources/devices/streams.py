"""What the protocols share: the description of a signal, and the count of losses."""

from collections.abc import Iterator

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Meta, Signal
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.link import Link
from aecli.sources.scale import sample_rate, sensor_scale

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


def stream_signal(
    settings: AcquireSettings, channels: int, dtype: np.dtype[np.generic], bits: int | None
) -> Signal:
    """The signal of a device that says nothing of itself. Its converter has `bits`, if known."""
    counts = dtype.kind != "f" or settings.volts_per_count is not None
    scale = sensor_scale(settings, counts=counts)
    zero, clip = settings.zero_count, None
    if dtype.kind == "u" and zero is None:
        remedy = "Give --zero-count, such as 2048 for 12 bits around mid-scale"
        raise AecliError("sends unsigned samples, and does not state which value is 0 V", remedy)
    if bits is not None:
        unsigned = dtype.kind == "u" or (settings.adc_bits and (zero or 0) >= 2 ** (bits - 2))
        lowest = 0 if unsigned else -(2 ** (bits - 1))
        clip = (float(lowest), float(lowest + 2**bits - 1))
    return Signal(
        sample_rate(settings),
        tuple(range(1, channels + 1)),
        (scale.volts_per_count,) * channels,
        (zero or 0.0,) * channels,
        clip,
        settings.specimen or "",
        settings.label,
    )
