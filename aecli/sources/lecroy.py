"""LeCroy oscilloscopes' .trc files, by the template LECROY_2_3 of their remote-control manuals."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from aecli import progress
from aecli.compiled import native
from aecli.errors import AecliError, concerning
from aecli.records.meta import Meta
from aecli.records.signals import Block, SignalSource, Source
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.sources.arrays import StoredArray, file_array
from aecli.sources.captures import Capture, captures_as_hits
from aecli.sources.joining import joined
from aecli.sources.pieces import BLOCK_SAMPLES
from aecli.sources.scale import Encoding, sample_rate, sensor_scale, signal_of

_DESCRIPTOR_BYTES = 346
_NO_WAVEFORM = range(2, 7)  # the record types from histograms to extrema
_CHANNEL_IN_NAME = re.compile(r"^C\d", re.I)  # as in C2Trace00017.trc


@dataclass(frozen=True)
class _File:
    """One channel's file. A sequence has a segment per trigger, and other files have one."""

    path: Path
    channel: int
    samples: StoredArray  # (segment, sample)
    sample_rate_hz: float
    encoding: Encoding
    stamp: tuple[datetime, float] | None  # the minute of the first trigger, and its seconds
    # For each segment, the seconds from the first trigger to its own, and from that to sample 0.
    triggers: Array


def read_lecroy(paths: Sequence[Path], settings: AcquireSettings) -> Source:
    """The files of one trigger are a recording. Several triggers are hits, with their times."""
    by_trigger: dict[object, list[_File]] = {}
    for path in progress.track(paths, "Reading headers", len(paths)):
        with concerning(path):
            file = _file(path, settings)
        shot = file.stamp or path.parent / _CHANNEL_IN_NAME.sub("", path.name)
        by_trigger.setdefault(shot, []).append(file)
    shots = [sorted(files, key=lambda file: file.channel) for files in by_trigger.values()]
    if all(files[0].stamp for files in shots):
        shots.sort(key=lambda files: files[0].stamp or ())
    meta = Meta("LeCroy", gain_db=settings.gain_db)
    single = all(len(files[0].triggers) == 1 for files in shots)
    if single and settings.join != "events" and len(shots) == 1:
        return _recording(shots[0], 0, meta)
    if single and settings.join == "channels":
        return joined((_recording(files, 0, meta) for files in shots), settings)
    specimen = paths[0].resolve().parent.name if len(shots) > 1 else paths[0].stem
    return captures_as_hits(_captures(shots, meta), meta, specimen)


def _file(path: Path, settings: AcquireSettings) -> _File:
    with path.open("rb") as file:
        start = file.read(64).find(b"WAVEDESC")  # a length such as #9000004346 may precede it
        if start < 0:
            raise AecliError("is not a LeCroy waveform", "Save it from the oscilloscope as Binary")
        file.seek(start)
        descriptor = file.read(_DESCRIPTOR_BYTES)
    if len(descriptor) < _DESCRIPTOR_BYTES:
        raise AecliError("is cut short within its header", "Copy or save it again")
    order = "<" if descriptor[34] else ">"

    def field(offset: int, codes: str) -> tuple[Any, ...]:
        return struct.unpack_from(order + codes, descriptor, offset)

    unit, time_unit = (descriptor[at : at + 48].split(b"\0")[0].upper() for at in (196, 244))
    if (unit, time_unit) != (b"V", b"S") or field(316, "h")[0] in _NO_WAVEFORM:
        raise AecliError("does not hold volts against time", "Save the channel's own trace")
    count, _, first_valid, last_valid, _, sparsing = field(116, "6i")
    if sparsing > 1:
        raise AecliError(f"holds only one sample in {sparsing}", "Save it with all its samples")
    lengths = field(36, "6i")  # of the blocks before the samples; the fourth holds the triggers
    dtype = np.dtype(order + ("i2" if field(32, "h")[0] else "i1"))
    (interval_s,), (start_s,) = field(176, "f"), field(180, "d")
    offset = start + sum(lengths)
    if segments := lengths[3] // 16:
        if count % segments:
            raise AecliError("has segments of unequal length", "Copy or save it again")
        length = count // segments
        segments = min(segments, last_valid // length + 1)  # the sequence may have been stopped
        stored = file_array(path, start + sum(lengths[:3]), (segments, 2), np.dtype(order + "f8"))
        triggers = stored.read(slice(None), slice(None))
    else:
        length, segments = min(last_valid + 1, count) - first_valid, 1
        offset += first_valid * dtype.itemsize
        triggers = np.array([[0, start_s + first_valid * interval_s]])
    if not np.isfinite(triggers).all():
        raise AecliError("has a trigger time that is not a number", "Copy or save it again")

    # Volts are VERTICAL_GAIN × count − VERTICAL_OFFSET. The screen spans MIN_VALUE to MAX_VALUE.
    gain, offset_v, top, bottom = field(156, "4f")
    scale = sensor_scale(settings, counts=True, stated_volts_per_count=float(f"{gain:.7g}"))
    lowest, highest = float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
    if bottom < lowest / 4 and top > highest / 4:  # else they are not in counts
        lowest, highest = max(bottom, lowest), min(top, highest)
    minute, hour, day, month, year = field(304, "4Bh")
    source = field(344, "h")[0]
    return _File(
        path,
        source + 1 if 0 <= source < 8 else 1,
        file_array(path, offset, (segments, length), dtype),
        sample_rate(settings, float(f"{1 / interval_s:.7g}") if interval_s else 0),
        replace(scale, zero_count=offset_v / gain, rails=(lowest, highest)),
        (datetime(year, month, day, hour, minute), field(296, "d")[0]) if year else None,
        triggers,
    )


def _recording(files: list[_File], segment: int, meta: Meta) -> SignalSource:
    """One segment of all the channels that a trigger started."""
    first, channels = files[0], {file.channel: file.encoding for file in files}
    with concerning(*(file.path for file in files)):
        if len(channels) < len(files):
            finding = "hold the same channel of the same trigger"
            raise AecliError(finding, "Give only one of them")
        if len({(each.samples.shape, each.sample_rate_hz) for each in files}) > 1:
            finding = "are of one trigger, but differ in their length or sample rate"
            raise AecliError(finding, "Give only the traces of the AE channels")

    def blocks() -> Iterator[Block]:
        step = BLOCK_SAMPLES // len(files)
        for start in range(0, first.samples.shape[1], step):
            spans = slice(segment, segment + 1), slice(start, start + step)
            rows = np.concatenate([native(file.samples.read(*spans)) for file in files])
            yield Block(rows, None if start else float(first.triggers[segment, 1]))

    return SignalSource(meta, signal_of(first.sample_rate_hz, channels), blocks())


def _captures(shots: list[list[_File]], meta: Meta) -> Iterator[Capture]:
    origin = shots[0][0].stamp
    for files in progress.track(shots, "Reading", len(shots)):
        first = files[0]
        if origin and first.stamp:
            shot_s = (first.stamp[0] - origin[0]).total_seconds() + first.stamp[1] - origin[1]
        else:
            shot_s = 0.0 if len(shots) == 1 else np.nan
        for segment, (trigger_s, _) in enumerate(first.triggers):
            yield Capture(first.path, _recording(files, segment, meta), time_s=shot_s + trigger_s)
