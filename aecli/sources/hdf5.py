"""A named dataset of any HDF5 file, and aecli's own recordings and hits."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from aecli import limits
from aecli.records.signals import Block, Hits, HitSource, Seekable, SignalSource, Source
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import AXES, COUNTS, DATASETS, PRETRIGGER, UNSTATED_ZERO
from aecli.sources.arrays import (
    StoredArray,
    array_source,
    chosen_names,
    require_numbers,
    usual_axes,
)
from aecli.sources.scale import check_calibrated, sample_rate
from aecli.store.files import StoredFile, open_hdf5, reading
from aecli.store.history import History
from aecli.store.hits import HitsFile
from aecli.store.recording import RecordingFile

_CHUNK_BYTES = 2**27  # HDF5 inflates a compressed chunk whole


def read_hdf5(path: Path, settings: AcquireSettings) -> Source:
    file = open_hdf5(path)  # it closes with the last reference to one of its datasets
    if _is_ours(file):
        file.close()
        return read_stored(path, settings)
    arrays = numeric_datasets(file)
    names = chosen_names([name for name, dataset in arrays.items() if dataset.size > 1], settings)
    return array_source([dataset_array(arrays[name]) for name in names], settings, "HDF5")


def numeric_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    found = {}

    def visit(name: str, node: h5py.HLObject) -> None:
        if isinstance(node, h5py.Dataset) and node.dtype.kind in "iuf" and node.size:
            found[name] = node

    file.visititems(visit)
    return found


def dataset_array(dataset: h5py.Dataset) -> StoredArray:
    require_numbers(dataset.dtype)
    height, *middle, _ = shape = usual_axes(dataset.shape)
    if dataset.chunks and dataset.id.get_create_plist().get_nfilters():
        size = int(np.prod(dataset.chunks)) * dataset.dtype.itemsize
        limits.check(size, _CHUNK_BYTES, "bytes in a chunk", "Repack it in smaller chunks")

    def read(rows: slice, columns: slice) -> Array:
        spans = (rows, *[slice(None)] * len(middle), columns)
        long_axes = (span for span, size in zip(spans, shape, strict=True) if size > 1)
        index = tuple(next(long_axes) if size > 1 else 0 for size in dataset.shape)
        return np.asarray(dataset[index]).reshape(len(range(height)[rows]), *middle, -1)

    return StoredArray(shape, read)


def _is_ours(file: h5py.File) -> bool:
    return "schema_version" in file.attrs and "kind" in file.attrs and "history" in file


def stored_history(path: Path) -> History:
    """The history of a file that aecli wrote. Other HDF5 files have none."""
    with reading(path), open_hdf5(path) as file:
        if not _is_ours(file):
            return ()
    with StoredFile(path) as stored:
        return stored.history


def read_stored(path: Path, settings: AcquireSettings) -> Source:
    """Read aecli's own file as a source. A manifest may name one that was recorded from a port."""
    settings.check(dict.fromkeys((DATASETS, AXES, UNSTATED_ZERO, COUNTS, PRETRIGGER), False))

    def blocks() -> Iterator[Block]:
        with RecordingFile(path) as recording:
            yield from recording.blocks()

    def span(start: int, stop: int) -> Array:
        with RecordingFile(path) as recording:
            return recording.read(start, stop)

    def batches() -> Iterator[Hits]:
        with HitsFile(path, "hits") as file:
            for hits in file.batches():
                if (waves := hits.waveforms) is not None:
                    stored = waves.lengths > 0
                    for rate_hz in np.unique(waves.sample_rate_hz[stored]).tolist():
                        sample_rate(settings, rate_hz)
                    for volts in np.unique(waves.volts_per_count[stored]).tolist():
                        check_calibrated(settings, volts, file.meta.gain_db)
                yield hits

    with StoredFile(path, "recording", "hits") as stored:
        kind = stored.kind
    with RecordingFile(path) if kind == "recording" else HitsFile(path) as file:
        check_calibrated(settings, None, file.meta.gain_db)
        if isinstance(file, HitsFile):
            meta = replace(file.meta, restart_s=None)  # acquire finds its runs again
            return HitSource(meta, batches(), file.side_tables())
        sample_rate(settings, file.signal.sample_rate_hz)
        for volts_per_count in file.signal.volts_per_count:
            check_calibrated(settings, volts_per_count, file.meta.gain_db)
        seekable = Seekable(span, file.samples)
        return SignalSource(file.meta, file.signal, blocks(), file.side_tables(), seekable=seekable)
