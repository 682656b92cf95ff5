"""The raw protocol: interleaved little-endian samples with no framing."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from aecli.records.meta import Meta
from aecli.records.signals import Block, SignalSource
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.link import Link
from aecli.sources.devices.streams import Losses, port_pieces
from aecli.sources.samples import encoding_of
from aecli.sources.scale import sample_rate

_FEWEST_FRAMES, _MOST_FRAMES = 64, 1024  # of a block, to judge its alignment by
_SMOOTHER = 8  # a reading that is off by a byte is up to 256 times rougher than the right one


def open_raw(link: Link, settings: AcquireSettings) -> SignalSource:
    dtype = np.dtype(settings.sample_type).newbyteorder("<")
    channels = settings.channels or 1
    meta = Meta("serial raw", link.simulated, gain_db=settings.gain_db)
    losses, rate_hz = Losses(), sample_rate(settings)
    blocks = raw_blocks(port_pieces(link, settings, losses), dtype, channels, losses)
    first = np.empty(0, dtype)
    # Only the values show whether floats are counts, and which bits are the converter's.
    if settings.adc_bits or (dtype.kind == "f" and settings.volts_per_count is not None):
        block = next(blocks)
        first, blocks = block.samples, itertools.chain([block], blocks)
    signal = encoding_of(first, settings).signal(rate_hz, channels)
    return SignalSource(meta, signal, blocks, findings=losses.findings)


def raw_blocks(
    pieces: Iterable[bytes], dtype: np.dtype[np.generic], channels: int, losses: Losses
) -> Iterator[Block]:
    """The whole frames in `pieces`, however they are cut."""
    rest = b""
    for piece in pieces:
        data = rest + piece
        whole = len(data) - len(data) % (channels * dtype.itemsize)
        data, rest = data[:whole], data[whole:]
        if not data:
            continue
        frames = np.frombuffer(data, dtype).reshape(-1, channels)
        if dtype.itemsize == 2 and _looks_misaligned(data, dtype, channels):
            losses.count("misaligned_samples", len(frames))
        if dtype.kind == "f":
            losses.count("non_finite_samples", int(np.count_nonzero(~np.isfinite(frames))))
        yield Block(frames.T)


def _looks_misaligned(data: bytes, dtype: np.dtype[np.generic], channels: int) -> bool:
    """Whether 16-bit words are far smoother when read one byte later, as after a lost byte."""
    frames = min(len(data) // (2 * channels) - 1, _MOST_FRAMES)
    if frames < _FEWEST_FRAMES:
        return False
    stated, shifted = (
        np.frombuffer(data, dtype, frames * channels, offset).reshape(frames, channels)
        for offset in (0, 1)
    )
    rails = np.iinfo(stated.dtype)
    clipped = np.isin(stated, (rails.min, rails.max)).mean() > 0.1
    if clipped or not (stated % 256).any():  # both have a low byte that hardly varies
        return False
    rough, smooth = (np.abs(np.diff(x.astype(float), axis=0)).mean() for x in (stated, shifted))
    return bool(rough > _SMOOTHER * smooth)
