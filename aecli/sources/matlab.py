"""MATLAB files of every version, PicoScope's among them."""

import re
from functools import partial
from pathlib import Path

import h5py

from aecli.records.signals import Source
from aecli.settings.acquire import AcquireSettings
from aecli.sources import mat5
from aecli.sources.arrays import StoredArray, array_source, chosen_names
from aecli.sources.hdf5 import dataset_array, numeric_datasets
from aecli.sources.scale import rate_of
from aecli.store.files import open_hdf5

_PICOSCOPE_CHANNEL = re.compile("[A-H]")


def read_matlab(path: Path, settings: AcquireSettings) -> Source:
    variables = _v73_variables(path) if h5py.is_hdf5(path) else mat5.variables(path)
    arrays = [name for name, variable in variables.items() if variable.size > 1]

    def scalar(name: str) -> float | None:
        found = name in variables and variables[name].size == 1
        return float(variables[name].matrix().first_values()[0, 0]) if found else None

    interval_s = scalar("Tinterval")
    channels = sorted(filter(_PICOSCOPE_CHANNEL.fullmatch, arrays))
    if not (interval_s and channels and settings.dataset is None):
        channels = chosen_names(arrays, settings)
    matrices = [variables[name].matrix() for name in channels]
    rate = rate_of(interval_s) if interval_s else None
    return array_source(matrices, settings, "MATLAB", rate, scalar("Tstart") or 0.0)


def _v73_variables(path: Path) -> dict[str, mat5.Variable]:
    """v7.3 is HDF5 with the axes reversed, text as numbers, and cells under `#refs#`."""

    def matrix(dataset: h5py.Dataset) -> StoredArray:
        return dataset_array(dataset).transposed()

    return {
        name.replace("/", "."): mat5.Variable(dataset.size, partial(matrix, dataset))
        for name, dataset in numeric_datasets(open_hdf5(path)).items()
        if not name.startswith("#")
        and not {"MATLAB_int_decode", "MATLAB_empty", "MATLAB_object_decode"} & set(dataset.attrs)
        and "MATLAB_sparse" not in dataset.parent.attrs
    }
