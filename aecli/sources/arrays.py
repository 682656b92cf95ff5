"""An array of samples in a file, read piece by piece as a recording or as hits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from aecli import limits
from aecli.compiled import native
from aecli.errors import AecliError, listing, suggestion
from aecli.progress import track
from aecli.records.signals import (
    Block,
    Hits,
    HitSource,
    Meta,
    SignalSource,
    Source,
    Waveforms,
)
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings, Layout
from aecli.sources.pieces import BATCH_ROWS, BLOCK_SAMPLES
from aecli.sources.samples import Encoding, encoding_of
from aecli.sources.scale import sample_rate

# Rows outside this range may as well be channels, or single moments: --layout must say.
_USUAL_HIT_SAMPLES = range(32, 2**16 + 1)

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Matrix:
    """Numbers on two axes, of which `read(rows, columns)` loads a part. A vector is one row."""

    shape: tuple[int, int]
    read: Callable[[slice, slice], Array]

    def transposed(self) -> "Matrix":
        return Matrix(self.shape[::-1], lambda rows, columns: self.read(columns, rows).T)

    def first_values(self) -> Array:
        return self.read(slice(0, min(self.shape[0], 16)), slice(0, min(self.shape[1], 2**12)))


def two_axes(shape: Sequence[int]) -> tuple[int, int]:
    """`shape` as rows and columns, without further axes of length 1."""
    axes = tuple(shape) if len(shape) == 2 else (1, 1, *(size for size in shape if size != 1))
    if len(axes) > 4:
        finding = f"holds an array of {' × '.join(map(str, shape))}, with more than two axes"
        raise AecliError(finding, "Save each channel as an array of its own, a row per hit")
    if 0 in axes:
        raise AecliError("holds an array with no samples", "Check that this is the right file")
    return axes[-2], axes[-1]


def require_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        remedy = "Save the samples as one array of integers or floating-point numbers"
        raise AecliError(f"holds values of type {dtype}, which are no samples", remedy)


def file_matrix(opener: Opener, offset: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Matrix:
    """An array stored row after row from byte `offset`.

    It is read, not mapped: mapped pages count towards a job's memory.
    """
    require_numbers(dtype)
    height, width = two_axes(shape)
    with opener() as file:
        missing = offset + height * width * dtype.itemsize - file.seek(0, 2)
    if missing > 0:
        raise AecliError(f"is cut short by {missing:,} bytes", "Copy or save it again")

    def read(rows: slice, columns: slice) -> Array:
        wanted_rows, wanted_columns = range(height)[rows], range(width)[columns]
        values = np.empty((len(wanted_rows), len(wanted_columns)), dtype)
        runs = values.reshape(1, -1) if len(wanted_columns) == width else values
        with opener() as file:
            for row, run in zip(wanted_rows, runs, strict=False):
                file.seek(offset + (row * width + wanted_columns.start) * dtype.itemsize)
                run[:] = np.frombuffer(file.read(run.nbytes), dtype)
        return values

    return Matrix((height, width), read)


def chosen_names(arrays: Sequence[str], settings: AcquireSettings) -> list[str]:
    """The arrays that `--dataset` names or, without it, the only one."""
    if not arrays:
        raise AecliError("holds no array of numbers", "Save the samples as a plain matrix")
    if settings.dataset is None:
        if len(arrays) > 1:
            remedy = f"Name the samples with --dataset: {listing(arrays)}"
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
    matrices: Sequence[Matrix],
    settings: AcquireSettings,
    source_format: str,
    stated_rate_hz: float | None = None,
    start_s: float = 0.0,
) -> Source:
    """One matrix as hits or a recording, as its layout has it; several vectors as channels."""
    matrix, layout = _oriented(matrices, settings.layout)
    rate = sample_rate(settings, stated_rate_hz)
    encoding = encoding_of(native(matrix.first_values()), settings)
    meta = Meta(source_format, gain_db=encoding.gain_db)
    count, length = matrix.shape
    if layout.startswith("hit"):
        remedy = "If it is a recording, give --layout channel-per-row or channel-per-column"
        limits.check(length, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
        return HitSource(meta, _batches(matrix, rate, encoding))
    limits.check(count, limits.CHANNELS, "channels", "Check --layout, or split the file")
    return SignalSource(meta, encoding.signal(rate, count), _blocks(matrix, start_s))


def _oriented(matrices: Sequence[Matrix], layout: Layout | None) -> tuple[Matrix, Layout]:
    """One matrix with time along its rows, and what the rows are."""
    if len(matrices) > 1:
        return _stacked(matrices), "channel-per-row"
    (matrix,) = matrices
    rows, columns = matrix.shape
    if rows * columns == 1:
        raise AecliError("holds a single number", "Check that this is the right file")
    if 1 in matrix.shape:
        return (matrix if rows == 1 else matrix.transposed()), layout or "channel-per-row"
    if layout is None and columns not in _USUAL_HIT_SAMPLES:
        finding = f"holds {rows:,} rows of {columns:,} values, which may be hits or channels"
        remedy = "Give --layout hit-per-row, hit-per-column, channel-per-row or channel-per-column"
        raise AecliError(finding, remedy)
    layout = layout or "hit-per-row"
    return (matrix.transposed() if layout.endswith("column") else matrix), layout


def _stacked(matrices: Sequence[Matrix]) -> Matrix:
    vectors = [each if each.shape[0] == 1 else each.transposed() for each in matrices]
    kinds = {(each.shape, each.first_values().dtype) for each in vectors}
    if len(kinds) > 1 or vectors[0].shape[0] != 1:
        finding = "the arrays are not vectors of one length and type, so they are not channels"
        raise AecliError(finding, "Name one at a time with --dataset")
    return Matrix(
        (len(vectors), vectors[0].shape[1]),
        lambda rows, columns: np.concatenate(
            [vector.read(slice(0, 1), columns) for vector in vectors[rows]]
        ),
    )


def _spans(length: int, step: int) -> Iterator[slice]:
    starts = range(0, length, step)
    for start in track(starts, "Reading", len(starts)):
        yield slice(start, min(start + step, length))


def _blocks(matrix: Matrix, start_s: float) -> Iterator[Block]:
    channels, length = matrix.shape
    for span in _spans(length, BLOCK_SAMPLES // channels):
        samples = native(matrix.read(slice(0, channels), span))
        yield Block(samples, None if span.start else start_s)


def _batches(matrix: Matrix, rate: float, encoding: Encoding) -> Iterator[Hits]:
    count, length = matrix.shape
    for span in _spans(count, min(max(BLOCK_SAMPLES // length, 1), BATCH_ROWS)):
        rows = _without_padding(native(matrix.read(span, slice(0, length))))
        waveforms = Waveforms.from_rows(rows, rate, encoding.volts_per_count, encoding.zero_count)
        yield Hits(encoding.columns(waveforms), waveforms)


def _without_padding(rows: Array) -> list[Array]:
    """Each row without the NaNs that fill it up to the length of the longest."""
    if rows.dtype.kind != "f" or not np.isnan(rows[:, -1]).any():
        return list(rows)
    padding = np.logical_and.accumulate(np.isnan(rows[:, ::-1]), axis=1).sum(axis=1)
    return [row[: len(row) - padded] for row, padded in zip(rows, padding, strict=True)]
