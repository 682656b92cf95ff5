"""An array of samples, read piece by piece as a recording or as hits; NumPy and raw files."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from aecli import limits
from aecli.compiled import native
from aecli.errors import AecliError, listing, suggestion
from aecli.progress import track
from aecli.records.meta import Meta
from aecli.records.signals import Block, Hits, HitSource, Seekable, SignalSource, Source, Waveforms
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings, Layout
from aecli.settings.needs import AXES
from aecli.sources.pieces import BATCH_ROWS, BLOCK_SAMPLES, waveform_columns
from aecli.sources.scale import Encoding, encoding_of, sample_rate

# A longer row may be a channel, and a shorter one a sample of each channel. Both need --layout.
_USUAL_HIT_SAMPLES = range(32, 2**16 + 1)

Opener = Callable[[], AbstractContextManager[Any]]  # opens a file to read its bytes


@dataclass(frozen=True)
class StoredArray:
    """Numbers on two or three axes. A vector is one row.

    `read(first, last)` loads a span of the first and of the last axis, and all of a middle one.
    """

    shape: tuple[int, ...]
    read: Callable[[slice, slice], Array]

    def transposed(self) -> "StoredArray":
        return StoredArray(self.shape[::-1], lambda first, last: self.read(last, first).T)

    def first_values(self) -> Array:
        return self.read(slice(0, min(self.shape[0], 16)), slice(0, min(self.shape[-1], 2**12)))


def usual_axes(shape: Sequence[int]) -> tuple[int, ...]:
    """`shape` as two or three axes. Axes of length 1 are added or dropped to get there."""
    long_axes = [size for size in shape if size != 1]
    if 0 in shape:
        raise AecliError("holds an array with no samples", "Check that this is the right file")
    if len(long_axes) > 3:
        finding = f"holds an array of {_shown(shape)}, with more than three axes"
        raise AecliError(finding, "Save it as (event, channel, sample)")
    if len(shape) == 2 or (len(shape) == 3 and len(long_axes) > 1):
        return tuple(shape)
    return (1, 1, *long_axes)[-max(len(long_axes), 2) :]


def _shown(shape: Sequence[int]) -> str:
    return " × ".join(f"{size:,}" for size in shape)


def require_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        remedy = "Save the samples as one array of integers or floating-point numbers"
        raise AecliError(f"holds values of type {dtype}, which cannot be samples", remedy)


def file_array(
    source: Path | Opener, offset: int, shape: Sequence[int], dtype: np.dtype[Any]
) -> StoredArray:
    """An array stored row after row from byte `offset`.

    It is read and not mapped, because mapped pages count towards a job's memory.
    """
    opener: Opener = partial(source.open, "rb") if isinstance(source, Path) else source
    require_numbers(dtype)
    height, *middle, width = axes = usual_axes(shape)
    depth = math.prod(middle)
    with opener() as file:
        missing = offset + math.prod(axes) * dtype.itemsize - file.seek(0, 2)
    if missing > 0:
        raise AecliError(f"is cut short by {missing:,} bytes", "Copy or save it again")

    def read(first: slice, last: slice) -> Array:
        layers, columns = range(height)[first], range(width)[last]
        rows = range(layers.start * depth, layers.stop * depth)
        values = np.empty((len(rows), len(columns)), dtype)
        runs = values.reshape(1, -1) if len(columns) == width else values
        with opener() as file:
            for row, run in zip(rows, runs, strict=False):
                file.seek(offset + (row * width + columns.start) * dtype.itemsize)
                if file.readinto(run.view(np.uint8).data) < run.nbytes:
                    raise EOFError("it ends before its samples do")
        return values.reshape(len(layers), *middle, len(columns))

    return StoredArray(axes, read)


def chosen_names(arrays: Sequence[str], settings: AcquireSettings, hint: str = "") -> list[str]:
    """The arrays that `--dataset` names or, without it, the only one. `hint` adds to the remedy."""
    if not arrays:
        raise AecliError("holds no array of numbers", "Save the samples as a plain array")
    if settings.dataset is None:
        if len(arrays) > 1:
            remedy = f"Name the samples with --dataset: {listing(arrays)}{hint}"
            raise AecliError(f"holds {len(arrays)} arrays", remedy)
        return list(arrays)
    parts = [settings.dataset] if settings.dataset in arrays else settings.dataset.split(",")
    names = [part if part in arrays else part.strip().strip("/") for part in parts]
    for name in names:
        if name not in arrays:
            raise AecliError(f"holds no array of numbers called '{name}'", suggestion(name, arrays))
        if names.count(name) > 1:
            raise AecliError(f"--dataset names '{name}' twice", "Name it once")
    return names


def array_source(
    arrays: Sequence[StoredArray],
    settings: AcquireSettings,
    source_format: str,
    stated_rate_hz: float | None = None,
    start_s: float = 0.0,
) -> Source:
    """One array as hits or a recording, according to its layout, or several vectors as channels."""
    array, layout = _oriented(arrays, settings)
    rate = sample_rate(settings, stated_rate_hz)
    encoding = encoding_of(native(array.first_values()), settings)
    meta = Meta(source_format, gain_db=encoding.gain_db)
    count, length = array.shape[0], array.shape[-1]
    if layout.startswith("hit"):
        remedy = "If it is a recording, give --layout channel-per-row or channel-per-column"
        limits.check(length, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
        pretrigger = round((settings.pretrigger_us or 0) * rate / 1e6)
        if pretrigger >= length:
            finding = f"--pretrigger-us is longer than its waveforms of {length:,} samples"
            raise AecliError(finding, "Check it and --sample-rate-hz")
        return HitSource(meta, _batches(array, rate, encoding, pretrigger))
    limits.check(count, limits.CHANNELS, "channels", "Check --layout, or split the file")
    seekable = Seekable(lambda *span: native(array.read(slice(0, count), slice(*span))), length)
    return SignalSource(
        meta, encoding.signal(rate, count), _blocks(array, start_s), seekable=seekable
    )


def _oriented(
    arrays: Sequence[StoredArray], settings: AcquireSettings
) -> tuple[StoredArray, Layout]:
    """One array with time along its last axis, and what its rows are."""
    layout = settings.layout
    if len(arrays) > 1:
        settings.check({AXES: not (layout or "").startswith("hit")})
        return _stacked(arrays), "channel-per-row"
    (array,) = arrays
    if len(array.shape) == 3:
        array = _without_a_lone_axis(array, layout)
    if len(array.shape) == 3:
        return _events(array, layout), "hit-per-row"
    if layout is None and settings.join == "events":
        layout = "channel-per-row" if array.shape[0] < array.shape[1] else "channel-per-column"
    rows, columns = array.shape
    if rows * columns == 1:
        raise AecliError("holds a single number", "Check that this is the right file")
    if 1 in array.shape:
        return (array if rows == 1 else array.transposed()), layout or "channel-per-row"
    if layout is None and columns not in _USUAL_HIT_SAMPLES:
        finding = f"holds {rows:,} rows of {columns:,} values, which may be hits or channels"
        remedy = "Give --layout hit-per-row, hit-per-column, channel-per-row or channel-per-column"
        raise AecliError(finding, remedy)
    layout = layout or "hit-per-row"
    return (array.transposed() if layout.endswith("column") else array), layout


def _without_a_lone_axis(array: StoredArray, layout: Layout | None) -> StoredArray:
    """Drop an axis of length 1 from an array of three, unless it is (event, channel, sample)."""
    if 1 not in array.shape or (layout is None and array.shape[-1] > 1):
        return array
    lone = array.shape.index(1)

    def read(rows: slice, columns: slice) -> Array:
        if lone == 0:
            return array.read(slice(0, 1), columns)[0, rows]
        if lone == 1:
            return array.read(rows, columns)[:, 0]
        return array.read(rows, slice(0, 1))[:, columns, 0]

    return StoredArray(array.shape[:lone] + array.shape[lone + 1 :], read)


def _events(array: StoredArray, layout: Layout | None) -> StoredArray:
    """An array of three axes, as (event, channel, sample)."""
    events = array.transposed() if layout == "hit-per-column" else array
    _, channels, length = events.shape
    if layout not in (None, "hit-per-row", "hit-per-column"):
        finding = f"holds an array of {_shown(array.shape)}, which is hits, not a recording"
        raise AecliError(finding, "Leave out --layout")
    if channels > limits.CHANNELS or (layout is None and length < _USUAL_HIT_SAMPLES.start):
        finding = (
            f"holds an array of {_shown(array.shape)}, which is not (event, channel, sample) with "
            f"at most {limits.CHANNELS} channels and at least {_USUAL_HIT_SAMPLES.start} samples"
        )
        remedy = (
            "Reorder its axes. If they are (sample, channel, event), give --layout hit-per-column"
        )
        raise AecliError(finding, remedy)
    return events


def _stacked(arrays: Sequence[StoredArray]) -> StoredArray:
    vectors = [each if each.shape[0] == 1 else each.transposed() for each in arrays]
    kinds = {(each.shape, each.first_values().dtype) for each in vectors}
    if len(kinds) > 1 or vectors[0].shape[:-1] != (1,):
        finding = "the arrays are not vectors of one length and type, so they are not channels"
        raise AecliError(finding, "Name one at a time with --dataset")
    return StoredArray(
        (len(vectors), vectors[0].shape[1]),
        lambda rows, columns: np.concatenate(
            [vector.read(slice(0, 1), columns) for vector in vectors[rows]]
        ),
    )


def _spans(length: int, step: int) -> Iterator[slice]:
    starts = range(0, length, step)
    for start in track(starts, "Reading", len(starts)):
        yield slice(start, min(start + step, length))


def _blocks(array: StoredArray, start_s: float) -> Iterator[Block]:
    channels, length = array.shape
    for span in _spans(length, BLOCK_SAMPLES // channels):
        samples = native(array.read(slice(0, channels), span))
        yield Block(samples, None if span.start else start_s)


def _batches(
    array: StoredArray, rate: float, encoding: Encoding, pretrigger: int
) -> Iterator[Hits]:
    count, *middle, length = array.shape
    channels = math.prod(middle)
    for span in _spans(count, max(min(BLOCK_SAMPLES // length, BATCH_ROWS) // channels, 1)):
        rows = _without_padding(native(array.read(span, slice(0, length))).reshape(-1, length))
        waveforms = Waveforms.from_rows(
            rows, rate, encoding.volts_per_count, encoding.zero_count, pretrigger
        )
        table = waveform_columns(waveforms, encoding.rails)
        if middle:
            events, places = np.divmod(np.arange(len(rows)), channels)
            table |= {"event": span.start + events + 1, "channel": places.astype(np.int32) + 1}
        yield Hits(table, waveforms)


def _without_padding(rows: Array) -> list[Array]:
    """Each row without the NaNs that fill it up to the length of the longest."""
    if rows.dtype.kind != "f" or not np.isnan(rows[:, -1]).any():
        return list(rows)
    padding = np.logical_and.accumulate(np.isnan(rows[:, ::-1]), axis=1).sum(axis=1)
    return [row[: len(row) - padded] for row, padded in zip(rows, padding, strict=True)]


def read_npy(path: Path, settings: AcquireSettings) -> Source:
    """Only the header is parsed, so nothing is ever unpickled."""
    with path.open("rb") as file:
        if npy_format.read_magic(file) == (1, 0):
            shape, by_column, dtype = npy_format.read_array_header_1_0(file)
        else:
            shape, by_column, dtype = npy_format.read_array_header_2_0(file)
        array = file_array(path, file.tell(), shape[::-1] if by_column else shape, dtype)
    return array_source([array.transposed() if by_column else array], settings, "NumPy")


def read_raw(path: Path, settings: AcquireSettings) -> Source:
    """Little-endian samples, with the channels interleaved."""
    dtype, channels = np.dtype(settings.sample_type).newbyteorder("<"), settings.channels or 1
    size = max(path.stat().st_size - settings.header_bytes, 0)
    length, spare = divmod(size, channels * dtype.itemsize)
    if spare:
        finding = f"its {size:,} bytes do not divide into samples of {channels} × {dtype.name}"
        raise AecliError(finding, "Check --sample-type, --channels and --header-bytes")
    array = file_array(path, settings.header_bytes, (length, channels), dtype)
    if length == 1:
        raise AecliError("holds a single sample", "Check --channels and --header-bytes")
    settings.check({AXES: channels == 1 or settings.layout == "channel-per-column"})
    if channels > 1:
        settings = replace(settings, layout="channel-per-column")
    return array_source([array], settings, "raw binary")
