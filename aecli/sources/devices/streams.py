"""The protocols of boards that stream their samples: `raw` binary frames, and `lines` of text."""

import itertools
import logging
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, SignalSource
from aecli.settings.acquire import PORT_SILENCE_S, AcquireSettings
from aecli.sources.devices.link import Link, Losses
from aecli.sources.scale import encoding_of, sample_rate

log = logging.getLogger(__name__)

_PAUSE_S = 1.0  # a silence longer than this plus two sample intervals counts as a pause

_FEWEST_FRAMES, _MOST_FRAMES = 64, 1024  # used to judge the alignment of a block
_SMOOTHER = 8  # a reading that is off by a byte is up to 256 times rougher than the right one

_INTEGER = rb"[-+]?\d{1,9}+"
_DECIMAL = rb"[-+]?(?:\d{1,20}+\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,2}+)?"
_SEPARATORS = (b";", b"\t", b",")  # the first that a line holds is taken, or else spaces
_TO_SPACES = bytes.maketrans(b";\t,", b"   ")
_ALIKE = 3  # this many lines of numbers in a row end the banner
_LONGEST_LINE = 32 * limits.CHANNELS


def port_pieces(link: Link, settings: AcquireSettings, losses: Losses) -> Iterator[bytes]:
    """The bytes that a board sends. It has no clock, so a pause is the only sign of a gap."""
    longest_s = _PAUSE_S + 2 / sample_rate(settings)
    started = paused = False
    while True:
        if piece := link.block():
            losses.count("pauses", int(paused))
            started, paused = True, False
        else:
            paused = started and link.quiet_s > longest_s
        yield piece


def open_raw(link: Link, settings: AcquireSettings) -> SignalSource:
    """Interleaved little-endian samples with no framing."""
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
    if clipped or not (stated % 256).any():  # in both cases the low byte hardly varies
        return False
    rough, smooth = (np.abs(np.diff(x.astype(float), axis=0)).mean() for x in (stated, shifted))
    return bool(rough > _SMOOTHER * smooth)


class _LineLayout(NamedTuple):
    separator: bytes
    columns: int

    def pattern(self, number: bytes) -> re.Pattern[bytes]:
        """Matches a run of whole, well-formed lines, as its one group."""
        between = b" *+" + self.separator + b" *+" if self.separator else b" ++"
        others = b"(?:%s%s){%d}" % (between, number, self.columns - 1)
        line = rb"^ *+%s%s(?:%s)? *+\n++" % (number, others, between)
        # Not possessive: before Python 3.11.5, such a group keeps a part of the first bad line.
        return re.compile(b"((?:%s)+)" % line, re.MULTILINE)


def _layout_of(line: bytes) -> _LineLayout | None:
    """None unless `line` holds only numbers."""
    separator = next((each for each in _SEPARATORS if each in line), b"")
    columns = len(line.translate(_TO_SPACES).split())
    if not (columns and re.fullmatch(rb"[-+.\deE ;\t,]+", line)):
        return None
    layout = _LineLayout(separator, columns)
    return layout if layout.pattern(_DECIMAL).fullmatch(line + b"\n") else None


def _whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """`pieces` cut at line ends, without the first line, whose start may be missing."""
    rest, joined = b"", False
    for piece in pieces:
        text = rest + piece.replace(b"\r", b"\n")
        if not joined:
            _, joined_at, text = text.partition(b"\n")
            joined = bool(joined_at)
        whole, end, rest = text.rpartition(b"\n")
        if len(rest) > _LONGEST_LINE:
            rest = b"?"  # one garbled line, however long it goes on
        yield whole + end


def open_lines(link: Link, settings: AcquireSettings) -> SignalSource:
    """A line of text per sample, with a column per channel."""
    meta = Meta("serial lines", link.simulated, gain_db=settings.gain_db)
    losses = Losses()
    return lines_source(port_pieces(link, settings, losses), meta, losses, settings)


def lines_source(
    pieces: Iterable[bytes], meta: Meta, losses: Losses, settings: AcquireSettings
) -> SignalSource:
    """Read past the banner, and learn the columns from the first lines of numbers."""
    rate = sample_rate(settings)
    texts = _whole_lines(pieces)
    layout, first = _after_banner(texts, settings.silence_s or PORT_SILENCE_S)
    losses.forget()  # a board may pause after its banner
    limits.check(layout.columns, limits.CHANNELS, "columns", "Send a line per sample")
    if settings.channels not in (None, layout.columns):
        finding = f"sends {layout.columns} columns, but --channels is {settings.channels}"
        raise AecliError(finding, "Leave out --channels")
    opening = b" ".join(first.split(b"\n", _ALIKE)[:_ALIKE])
    decimal = settings.sample_type.startswith("float") or bool(re.search(rb"[.eE]", opening))
    dtype = np.dtype(np.float64 if decimal else np.int32)
    values = np.array(opening.translate(_TO_SPACES).split(), float).astype(dtype)
    signal = encoding_of(values, settings, padded=True).signal(rate, layout.columns)
    blocks = _line_blocks(itertools.chain([first], texts), layout, dtype, rate, losses)
    return SignalSource(meta, signal, blocks, findings=losses.findings)


def _after_banner(texts: Iterator[bytes], patience_s: float) -> tuple[_LineLayout, bytes]:
    """The layout of the first lines of numbers that are alike, and the text from there on."""
    until = time.monotonic() + patience_s
    run: list[bytes] = []
    known, seen, last = None, 0, b""
    for text in texts:
        lines = [line for line in text.split(b"\n") if line.strip()]
        for index, line in enumerate(lines):
            layout = _layout_of(line)
            run = [*run, line] if layout and layout == known else [line]
            known, seen, last = layout, seen + 1, line
            if layout and len(run) == _ALIKE:
                log.info(
                    "Skipped %d opening line(s): a banner, or a partial line.", seen - _ALIKE + 1
                )
                return layout, b"\n".join([*run, *lines[index + 1 :], b""])
        if time.monotonic() > until:
            break
    example = f" (it sent {last[:40].decode(errors='replace')!r})" if last else ""
    finding = f"sent no lines of numbers in {patience_s:g} s{example}"
    raise AecliError(finding, "Check --baud-rate and --protocol, or raise --silence-s")


def _line_blocks(
    texts: Iterable[bytes], layout: _LineLayout, dtype: np.dtype[Any], rate: float, losses: Losses
) -> Iterator[Block]:
    """A block per run of good lines. A garbled line is a gap of one sample."""
    runs = layout.pattern(_DECIMAL if dtype.kind == "f" else _INTEGER)
    position, gap = 0, False
    for text in texts:
        for index, part in enumerate(runs.split(text)):
            if index % 2:
                rows = np.fromstring(part.translate(_TO_SPACES), dtype, sep=" ")
                block = Block(rows.reshape(-1, layout.columns).T, position / rate if gap else None)
                position, gap = position + block.samples.shape[1], False
                yield block
            elif garbled := sum(bool(line.strip()) for line in part.split(b"\n")):
                losses.count("garbled_lines", garbled)
                position, gap = position + garbled, True
