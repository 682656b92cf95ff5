"""The segments of a TDMS file: that they are whole, and small enough to be read at once.

npTDMS holds all that one call of the writing program saved, which after defragmenting is the whole
file. So its list of segments is rewritten. That list is private, hence the narrow version range.
"""

import logging
import struct
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any, BinaryIO

from nptdms import TdmsFile
from nptdms.log import log_manager
from nptdms.tdms_segment import TdmsSegment

from aecli.errors import AecliError

log_manager.set_level(logging.ERROR)  # what matters is reported here

_LEAD_IN = 28  # bytes at the start of each segment
_BIG_ENDIAN = 1 << 6  # one of its flags
_PIECE_BYTES = 2**23  # over all channels


def check_segments(path: Path) -> None:
    """Refuse a cut file, which npTDMS reads in part."""
    position, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while position < size:
            file.seek(position)
            lead_in = file.read(_LEAD_IN).ljust(_LEAD_IN, b"\0")
            if not lead_in.startswith(b"TDSm"):
                raise ValueError(f"no segment starts at byte {position:,}")
            (length,) = struct.unpack_from(">Q" if lead_in[4] & _BIG_ENDIAN else "<Q", lead_in, 12)
            if length == 2**64 - 1:  # LabVIEW did not close it, so it runs to the end
                return
            position += _LEAD_IN + length
    if position > size:
        raise AecliError(f"is cut short by {position - size:,} bytes", "Copy or save it again")


def open_in_pieces(file: BinaryIO) -> TdmsFile:
    """Takes an open file, since a name would make npTDMS trust an index file beside it."""
    tdms = TdmsFile.open(file)
    reader = tdms._reader
    reader._segments = [piece for segment in reader._segments for piece in _pieces(segment)]
    return tdms


def _pieces(segment: TdmsSegment) -> Iterator[TdmsSegment]:
    channels = [each for each in segment.ordered_objects if each.has_data]
    size = segment.next_segment_pos - segment.data_position
    if size <= _PIECE_BYTES or segment._have_daqmx_objects():  # DAQmx writes buffer by buffer
        yield segment
    elif segment._have_interleaved_data():
        row_bytes = sum(each.data_type.size for each in channels)
        step = _PIECE_BYTES // row_bytes
        yield from _rows(segment, channels, segment.data_position, size // row_bytes, step)
    elif segment._get_chunk_size() <= _PIECE_BYTES:  # such a segment is read chunk by chunk
        yield segment
    else:
        position, cut = segment.data_position, segment.final_chunk_lengths_override
        for chunk in range(segment.num_chunks):
            is_cut = cut is not None and chunk == segment.num_chunks - 1
            for each in channels:
                if (width := each.data_type.size) is None:  # text
                    position += each.data_size
                    continue
                count = cut.get(each.path, 0) if is_cut else each.number_values
                step = _PIECE_BYTES // (width * len(channels))
                yield from _rows(segment, [each], position, count, step)
                position += count * width


def _rows(
    segment: TdmsSegment, channels: list[Any], position: int, count: int, step: int
) -> Iterator[TdmsSegment]:
    """Segments of up to `step` of the `count` rows that `channels` have from `position` on."""
    for first in range(0, count, step):
        objects = list(map(copy, channels))
        for each in objects:
            each.number_values = min(step, count - first)
            each.data_size = each.number_values * each.data_type.size
        end = position + sum(each.data_size for each in objects)
        piece = TdmsSegment(segment.position, segment.toc_mask, end, position, False)
        piece.num_chunks, piece.ordered_objects = 1, objects
        piece.object_index = {each.path: index for index, each in enumerate(objects)}
        yield piece
        position = end
