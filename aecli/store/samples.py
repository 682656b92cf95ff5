"""Raw samples, with a checksum for each run of them along the last axis.

HDF5's own checksum makes reading four times as slow. A sum of 64-bit words takes almost no time.
"""

import os

import h5py
import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array

_RUN = 2**14  # samples per checksum
_LONGEST_CHUNK = 2**17
_MOST_BUFFERS = 256  # in one system call


def _checksums(samples: Array) -> Array:
    """Each run's bytes, summed as little-endian 64-bit words. Zeros fill up the last run."""
    whole = samples.shape[-1] // _RUN * _RUN
    runs = [samples[..., :whole]]
    if rest := samples.shape[-1] - whole:
        runs.append(np.zeros((*samples.shape[:-1], _RUN), samples.dtype))
        runs[-1][..., :rest] = samples[..., whole:]
    shape = (*samples.shape[:-1], -1, _RUN * samples.itemsize // 8)
    return np.concatenate([run.view("<u8").reshape(shape).sum(axis=-1) for run in runs], axis=-1)


class SampleWriter:
    """Appends arrays along their last axis. Their type and other axes are those of `first`."""

    def __init__(self, group: h5py.Group, first: Array, chunk: int = _LONGEST_CHUNK) -> None:
        rows = first.shape[:-1]
        growing = {"shape": (*rows, 0), "maxshape": (*rows, None), "fill_time": "never"}
        chunks = (*[1] * len(rows), min(max(chunk, _RUN), _LONGEST_CHUNK))
        self._samples = group.create_dataset("samples", dtype=first.dtype, chunks=chunks, **growing)
        self._sums = group.create_dataset("checksums", dtype="<u8", chunks=(*rows, 256), **growing)
        self._open_run = np.empty((*rows, 0), first.dtype)
        self.count = 0

    def append(self, samples: Array) -> None:
        dtype = self._open_run.dtype
        if not np.can_cast(samples.dtype, dtype):
            finding = f"samples are both {dtype} and {samples.dtype}"
            raise AecliError(finding, "Acquire each kind of source into a file of its own")
        samples = np.ascontiguousarray(samples, dtype)
        _put(self._samples, self.count, samples)
        closing, rest = np.split(samples, [_RUN - self._open_run.shape[-1]], axis=-1)
        first_run = np.concatenate([self._open_run, closing], axis=-1, dtype=dtype)
        sums = np.concatenate([_checksums(first_run), _checksums(rest)], axis=-1)
        _put(self._sums, self.count // _RUN, sums)
        self.count += samples.shape[-1]
        last = rest if rest.size else first_run
        self._open_run = last[..., last.shape[-1] - self.count % _RUN :].copy()


def _put(dataset: h5py.Dataset, start: int, values: Array) -> None:
    dataset.resize(start + values.shape[-1], axis=values.ndim - 1)
    dataset[..., start:] = values


class SampleReader:
    """Reads samples, and refuses those that have changed since they were written."""

    def __init__(self, group: h5py.Group) -> None:
        access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
        access.set_chunk_cache(1, 0, 1.0)  # a cache would only copy them a second time
        self._samples = h5py.Dataset(h5py.h5d.open(group.id, b"samples", access), readonly=True)
        self._sums = group.get("checksums")  # a user who edits the samples may delete them
        self._chunks: RawChunks | None = None
        self.dtype: np.dtype[np.generic] = self._samples.dtype
        self.shape = tuple(map(int, self._samples.shape))
        if self.dtype.kind not in "iuf":
            raise ValueError("its samples are not numbers")

    def bypass_h5py(self) -> None:
        """Prepare a long read of all rows, which then need not wait for h5py's lock."""
        if self._chunks is None:
            self._chunks = RawChunks.of(self._samples)
            self._sums = None if self._sums is None else self._sums[()]

    def read(self, start: int, stop: int, *rows: int | slice) -> Array:
        first, end = start // _RUN, -(-stop // _RUN)
        if self._chunks is not None and rows == (slice(None),):
            runs = self._chunks.read(first * _RUN, end * _RUN)
        else:
            runs = np.asarray(self._samples[*rows, first * _RUN : end * _RUN])
        sums = self._sums
        if sums is not None and not np.array_equal(_checksums(runs), sums[*rows, first:end]):
            raise ValueError(f"samples between {start:,} and {stop:,} fail their checksum")
        return runs[..., start - first * _RUN : stop - first * _RUN]


class RawChunks:
    """Reads a two-dimensional dataset, whose chunks each lie in one row, straight from the file.

    h5py has one lock for all files, so its reads wait for every write. Direct reads do not.
    """

    def __init__(self, dataset: h5py.Dataset, offsets: Array) -> None:
        self._descriptor: int = dataset.file.id.get_vfd_handle()
        self._offsets = offsets  # in the file, by row and chunk
        self._dtype, self._chunk, self._length = dataset.dtype, dataset.chunks[1], dataset.shape[1]

    @classmethod
    def of(cls, dataset: h5py.Dataset) -> "RawChunks | None":
        """None where only h5py can read it: on Windows, or if another program has rewritten it."""
        file = dataset.file
        plain_file = hasattr(os, "preadv") and file.driver == "sec2" and not file.userblock_size
        by_row = dataset.ndim == 2 and dataset.chunks is not None and dataset.chunks[0] == 1
        unfiltered = dataset.id.get_create_plist().get_nfilters() == 0
        if not (plain_file and by_row and unfiltered and hasattr(dataset.id, "chunk_iter")):
            return None
        size = dataset.chunks[1]
        offsets = np.full((dataset.shape[0], -(-dataset.shape[1] // size)), -1)

        def note(chunk: h5py.h5d.StoreInfo) -> None:
            row, start = chunk.chunk_offset
            if row < dataset.shape[0] and start // size < offsets.shape[1]:
                offsets[row, start // size] = chunk.byte_offset

        dataset.id.chunk_iter(note)
        return cls(dataset, offsets) if (offsets >= 0).all() else None

    def read(self, start: int, stop: int) -> Array:
        """As `dataset[:, start:stop]`."""
        stop, width = max(min(stop, self._length), start), self._dtype.itemsize
        samples = np.empty((len(self._offsets), stop - start), self._dtype)
        pieces = []
        for chunk in range(start // self._chunk, -(-stop // self._chunk)):
            origin = chunk * self._chunk
            first, end = max(start, origin), min(stop, origin + self._chunk)
            for row, offset in enumerate(self._offsets[:, chunk].tolist()):
                target = samples[row, first - start : end - start].view(np.uint8)
                pieces.append((offset + (first - origin) * width, target))
        pieces.sort(key=lambda piece: piece[0])

        # Pieces that adjoin in the file take one call, since each call waits for Python's lock.
        targets: list[Array] = []
        begin = end = 0
        for offset, target in pieces:
            if offset != end or len(targets) == _MOST_BUFFERS:
                self._fill(targets, begin, end)
                targets, begin = [], offset
            targets.append(target)
            end = offset + len(target)
        self._fill(targets, begin, end)
        return samples

    def _fill(self, targets: list[Array], begin: int, end: int) -> None:
        if targets and os.preadv(self._descriptor, [t.data for t in targets], begin) != end - begin:
            raise ValueError("it ends within its samples")
