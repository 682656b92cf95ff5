"""The segments of a TDMS file: where each channel's values lie, and when they were taken.

npTDMS reads the file, but leaves two gaps that this module fills. It keeps only the last start
time of a channel, where a triggered recording has one per segment. And it holds all that one call
of the writing program saved, which after defragmenting is the whole file: 1 GB of samples then
takes 1,010 MB of memory, where acquire takes 150 MB.
"""

import logging
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

from nptdms.log import log_manager
from nptdms.tdms_segment import read_property
from nptdms.types import String, tds_data_types

from aecli.errors import AecliError

log_manager.set_level(logging.ERROR)  # what matters is reported here

_LEAD_IN = 28  # bytes at the start of each segment
_METADATA, _NEW_LIST, _INTERLEAVED, _BIG_ENDIAN = 1 << 1, 1 << 2, 1 << 5, 1 << 6  # its flags
_NO_VALUES, _AS_BEFORE = 0xFFFFFFFF, 0
_SCALER_BYTES = {0x1269: 20, 0x126A: 17}  # by the mark of DAQmx values
_UNCLOSED = 2**64 - 1


@dataclass(frozen=True)
class Stretch:
    """Values of a channel that lie `stride` bytes apart."""

    offset: int
    count: int
    stride: int
    order: str  # of the bytes


@dataclass
class ChannelIndex:
    stretches: list[Stretch] = field(default_factory=list)
    # The seconds since 1904 of a value, by its number, wherever a segment states a new time.
    stamps: dict[int, Fraction] = field(default_factory=dict)
    values: int = 0
    daqmx: bool = False  # its values share buffers, which only npTDMS can take apart
    scaled: bool = False  # it has a scale, which npTDMS applies
    chunk: tuple[int, int] = (0, 0)  # its values in a chunk, and their bytes
    times: dict[str, Fraction] = field(default_factory=dict)


def index_channels(path: Path) -> dict[str, ChannelIndex]:
    """Each object of the file, by its path. A cut file is refused: npTDMS would read a part."""
    channels: dict[str, ChannelIndex] = {}
    listed: dict[str, bool] = {}  # for each object of a segment, whether it has values there
    with path.open("rb") as file:
        for flags, start, end in _segments(file, path.stat().st_size):
            order = ">" if flags & _BIG_ENDIAN else "<"
            if flags & _METADATA:
                listed = {} if flags & _NEW_LIST else listed
                for _ in range(_numbers(file, order, "I")[0]):
                    name = String.read(file, order)
                    channel = channels.setdefault(name, ChannelIndex())
                    listed[name] = _read_chunk_size(file, order, channel)
                    _read_times(file, order, channel)
            present = [channels[name] for name, has_values in listed.items() if has_values]
            _place_values(present, start, end, order, bool(flags & _INTERLEAVED))
    return channels


def check_segments(path: Path) -> None:
    """Refuse a cut file."""
    with path.open("rb") as file:
        for _ in _segments(file, path.stat().st_size):
            pass


def _segments(file: BinaryIO, size: int) -> Iterator[tuple[int, int, int]]:
    """Each segment's flags and the bounds of its values, with `file` at its metadata."""
    position = 0
    while position < size:
        file.seek(position)
        lead_in = file.read(_LEAD_IN).ljust(_LEAD_IN, b"\0")
        if not lead_in.startswith(b"TDSm"):
            raise ValueError(f"no segment starts at byte {position:,}")
        flags, start = lead_in[4], position + _LEAD_IN
        length, metadata = struct.unpack_from(">2Q" if flags & _BIG_ENDIAN else "<2Q", lead_in, 12)
        position = size if length == _UNCLOSED else start + length
        if position > size:
            raise AecliError(f"is cut short by {position - size:,} bytes", "Copy or save it again")
        if start + metadata <= size:
            yield flags, start + metadata, position


def _numbers(file: BinaryIO, order: str, codes: str) -> tuple[Any, ...]:
    return struct.unpack(order + codes, file.read(struct.calcsize(order + codes)))


def _read_chunk_size(file: BinaryIO, order: str, channel: ChannelIndex) -> bool:
    """Note what a chunk holds of `channel`, and return whether this segment has any of it."""
    (mark,) = _numbers(file, order, "I")
    if mark in (_NO_VALUES, _AS_BEFORE):
        return bool(mark == _AS_BEFORE)
    code, _, count = _numbers(file, order, "2IQ")
    if mark in _SCALER_BYTES:
        file.seek(_numbers(file, order, "I")[0] * _SCALER_BYTES[mark], 1)
        widths = _numbers(file, order, f"{_numbers(file, order, 'I')[0]}I")
        channel.daqmx, size = True, count * sum(widths)
    elif (width := tds_data_types[code].size) is None:  # text
        (size,) = _numbers(file, order, "Q")
    else:
        size = count * width
    channel.chunk = count, size
    return True


def _read_times(file: BinaryIO, order: str, channel: ChannelIndex) -> None:
    before = dict(channel.times)
    for _ in range(_numbers(file, order, "I")[0]):
        name, value = read_property(file, order)
        if name == "wf_start_time" and hasattr(value, "seconds"):
            channel.times[name] = value.seconds + Fraction(value.second_fractions, 2**64)
        elif name == "wf_start_offset" and isinstance(value, int | float):
            channel.times[name] = Fraction(value)
    if channel.times != before:
        channel.stamps[channel.values] = sum(channel.times.values(), Fraction())


def _place_values(
    channels: list[ChannelIndex], start: int, end: int, order: str, interleaved: bool
) -> None:
    channels = [each for each in channels if all(each.chunk)]
    if not channels:
        return
    if channels[0].daqmx:
        for each in channels:
            each.values += (end - start) * each.chunk[0] // each.chunk[1]
        return
    row_bytes = sum(size // count for count, size in (each.chunk for each in channels))
    position = start
    while position < end:
        for each in channels:
            count, size = each.chunk
            width = size // count
            if interleaved:
                stretch = Stretch(position, (end - start) // row_bytes, row_bytes, order)
            else:
                stretch = Stretch(
                    position, min(max(end - position, 0) // width, count), width, order
                )
            each.stretches.append(stretch)
            each.values += stretch.count
            position += width if interleaved else size
        if interleaved:
            return
