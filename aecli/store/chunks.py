"""Reads a dataset's chunks straight from the file.

h5py has one lock for all files, so a read through it waits for every write. These reads do not.
"""

import os

import h5py
import numpy as np

from aecli.records.tables import Array

_MOST_BUFFERS = 256  # in one system call


class RawChunks:
    """The rows of a two-dimensional dataset whose chunks each hold a stretch of one row."""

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
