"""MATLAB files of every version, PicoScope's among them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import SignalSource, Source
from aecli.settings.acquire import AcquireSettings
from aecli.sources import mat5
from aecli.sources.arrays import StoredArray, array_source, chosen_names
from aecli.sources.hdf5 import dataset_array
from aecli.sources.pieces import BLOCK_SAMPLES
from aecli.sources.scale import rate_of
from aecli.store.files import open_hdf5

_PICOSCOPE_CHANNEL = re.compile("[A-H]")
_PICOSCOPE_RANGES_V = [step * 10.0**power for power in range(-2, 3) for step in (1, 2, 5)]
_NOT_SAMPLES = {"MATLAB_int_decode", "MATLAB_empty", "MATLAB_object_decode", "MATLAB_sparse"}


def read_matlab(path: Path, settings: AcquireSettings) -> Source:
    variables = _v73_variables(path) if h5py.is_hdf5(path) else mat5.variables(path)
    arrays = [name for name, variable in variables.items() if variable.size > 1]

    def scalar(name: str) -> float | None:
        found = name in variables and variables[name].size == 1
        return float(variables[name].array().first_values()[0, 0]) if found else None

    interval_s = scalar("Tinterval")
    channels = sorted(filter(_PICOSCOPE_CHANNEL.fullmatch, arrays))
    if not (interval_s and channels and settings.dataset is None):
        channels = chosen_names(arrays, settings)
    chosen = [variables[name].array() for name in channels]
    if not interval_s:
        return array_source(chosen, settings, "MATLAB")
    chosen, ranges_v = _within_range(chosen)
    source = array_source(chosen, settings, "MATLAB", rate_of(interval_s), scalar("Tstart") or 0.0)
    return _clipped_at(ranges_v, source) if ranges_v else source


def _within_range(channels: list[StoredArray]) -> tuple[list[StoredArray], list[float]]:
    """If a PicoScope's channels overflow, them as shares of their ranges, and those ranges.

    It saves a sample beyond its range as ±Inf, and does not save the range. That is taken to be
    the smallest of its ranges that holds the other samples.
    """
    peaks_v, overflows = zip(*map(_finite_peak, channels), strict=True)
    if not any(overflows):
        return channels, []
    ranges_v = [next((v for v in _PICOSCOPE_RANGES_V if v > peak), 2 * peak) for peak in peaks_v]

    def share(channel: StoredArray, range_v: float) -> StoredArray:
        return replace(channel, read=lambda *spans: (channel.read(*spans) / range_v).clip(-1, 1))

    return list(map(share, channels, ranges_v)), ranges_v


def _finite_peak(channel: StoredArray) -> tuple[float, bool]:
    """The largest finite magnitude, and whether there is an infinite one."""
    peak, overflows = 0.0, False
    for start in range(0, channel.shape[0], BLOCK_SAMPLES):
        values = np.abs(channel.read(slice(start, start + BLOCK_SAMPLES), slice(None)))
        peak = max(peak, float(values.max(initial=0, where=np.isfinite(values))))
        overflows |= bool(np.isinf(values).any())
    return peak, overflows


def _clipped_at(ranges_v: list[float], source: Source) -> Source:
    if not isinstance(source, SignalSource):
        raise AecliError("has samples beyond the scope's range", "Read it without --layout")
    volts = tuple(np.multiply(source.signal.volts_per_count, ranges_v).tolist())
    return replace(
        source, signal=replace(source.signal, volts_per_count=volts, clip_counts=(-1.0, 1.0))
    )


def _v73_variables(path: Path) -> dict[str, mat5.Variable]:
    file = open_hdf5(path)
    tops = (
        item for name, node in file.items() if name[0] != "#" for item in _v73_items(name, node)
    )
    return dict(tops)


def _v73_items(
    name: str, node: h5py.HLObject, depth: int = 0
) -> Iterator[tuple[str, mat5.Variable]]:
    """v7.3 is HDF5 with the axes reversed, text as numbers, and cells as references."""
    if depth > mat5.DEEPEST or _NOT_SAMPLES & set(node.attrs):
        return
    if isinstance(node, h5py.Group):
        for field, child in node.items():
            yield from _v73_items(f"{name}.{field}", child, depth + 1)
    elif h5py.check_ref_dtype(node.dtype):
        struct, _, field = name.rpartition(".")
        is_cell = "MATLAB_class" in node.attrs  # else it is a field of an array of structs
        for number, reference in enumerate(np.ravel(node[()]), start=1):
            item = f"{name}{{{number}}}" if is_cell else f"{struct}({number}).{field}"
            child = node.file[reference]
            if (
                isinstance(child, h5py.Dataset) and child.dtype.kind in "iuf"
            ):  # cells may form a loop
                yield from _v73_items(item, child, depth + 1)
    elif node.dtype.kind in "iuf" and node.size:
        yield name, mat5.Variable(node.size, lambda: dataset_array(node).transposed())
