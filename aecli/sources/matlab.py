"""MATLAB files of every version, PicoScope's among them."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from aecli import limits
from aecli.compiled import native
from aecli.errors import AecliError, listing
from aecli.records.signals import HitSource, SignalSource, Source
from aecli.records.tables import Table
from aecli.settings.acquire import AcquireSettings, TableSettings
from aecli.settings.needs import COLUMNS, COUNTS, UNSTATED_ZERO
from aecli.sources import mat5
from aecli.sources.arrays import StoredArray, array_source, chosen_names
from aecli.sources.hdf5 import dataset_array
from aecli.sources.pieces import BLOCK_SAMPLES
from aecli.sources.scale import rate_of
from aecli.sources.tables.headers import Header, is_called, key, recognise
from aecli.sources.tables.vocabulary import HITS, HITS_ONLY, SPECIMEN, Vocabulary
from aecli.store.files import open_hdf5

log = logging.getLogger(__name__)

_MOST_COLUMNS = 31  # a wider matrix holds waveforms, and is not part of a table
_MOST_VALUES = 10**8  # a table is held in memory whole
_OR_A_TABLE = ". If they are a table of hits, name its columns, as in --column amplitude=NAME"
_PICOSCOPE_CHANNEL = re.compile("[A-H]")
_PICOSCOPE_RANGES_V = [step * 10.0**power for power in range(-2, 3) for step in (1, 2, 5)]
_NOT_SAMPLES = {"MATLAB_int_decode", "MATLAB_empty", "MATLAB_object_decode", "MATLAB_sparse"}


def read_matlab(path: Path, settings: AcquireSettings) -> Source:
    """Arrays of samples, or vectors that are the columns of a table of hits."""
    variables = _variables(path)
    arrays = [name for name, variable in variables.items() if variable.size > 1]
    is_table = _are_hits({name: variables[name] for name in arrays}, settings)
    settings.check({COLUMNS: is_table, UNSTATED_ZERO: not is_table, COUNTS: not is_table})
    if is_table:
        return _hit_table(path, variables, settings)

    def scalar(name: str) -> float | None:
        found = name in variables and variables[name].size == 1
        return float(variables[name].array().first_values()[0, 0]) if found else None

    interval_s = scalar("Tinterval")
    channels = sorted(filter(_PICOSCOPE_CHANNEL.fullmatch, arrays))
    if not (interval_s and channels and settings.dataset is None):
        channels = chosen_names(arrays, settings, _OR_A_TABLE)
    chosen = [variables[name].array() for name in channels]
    if not interval_s:
        return array_source(chosen, settings, "MATLAB")
    chosen, ranges_v = _within_range(chosen)
    source = array_source(chosen, settings, "MATLAB", rate_of(interval_s), scalar("Tstart") or 0.0)
    return _clipped_at(ranges_v, source) if ranges_v else source


def _variables(path: Path) -> dict[str, mat5.Variable]:
    return _v73_variables(path) if h5py.is_hdf5(path) else mat5.variables(path)


def _are_hits(arrays: dict[str, mat5.Variable], settings: AcquireSettings) -> bool:
    """Whether the arrays are a table of hits, according to the flags or their names and shapes."""
    if settings.dataset or settings.layout or settings.sample_rate_hz:
        return False
    headers = [Header(name.rpartition(".")[2]) for name in arrays]
    named = any(recognise(each, HITS_ONLY) or key(each.text).endswith("db") for each in headers)
    mapped = any(is_called(each, name) for each in headers for name in settings.column.values())
    # A config applies to files of several kinds, so only a flag shows what this file is.
    flagged = {"column", "unit"} & settings.changed().keys() - settings.from_config
    if flagged or mapped or not named or len(arrays) < 2:
        return bool(flagged or mapped)
    shapes = [each.array().shape for each in arrays.values()]
    return all(map(_is_narrow, shapes)) and len(set(map(max, shapes))) == 1


def _is_narrow(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and min(shape) <= _MOST_COLUMNS


def _hit_table(
    path: Path, variables: dict[str, mat5.Variable], settings: AcquireSettings
) -> HitSource:
    import pandas as pd

    from aecli.sources.tables.frames import read_frame

    texts = (name for name, each in variables.items() if each is mat5.NO_NUMBERS)
    fields = dict.fromkeys(name.rpartition(".")[2].partition("{")[0] for name in texts)
    for name in fields if settings.specimen is None else ():
        if recognise(Header(name), (SPECIMEN,)):
            remedy = "Save the table as CSV or, if it is of one specimen, give --specimen NAME"
            raise AecliError(f"its '{name}' is text, which is not read from a MATLAB file", remedy)
    columns, left_out = _columns(variables, HITS, settings)
    if left_out:
        log.warning(f"{path.name}: left out {listing(left_out)}: text, or arrays of another shape.")
    source = read_frame(pd.DataFrame(columns), settings, path, first_row=1)
    return replace(source, meta=replace(source.meta, source_format="MATLAB hit table"))


def read_columns(path: Path, vocabulary: Vocabulary, settings: TableSettings) -> Table:
    """The vectors of a MATLAB file as the columns of a table."""
    columns, left_out = _columns(_variables(path), vocabulary, settings)
    if left_out:
        log.info(f"{path.name}: left out {listing(left_out)}: text, or arrays of another shape.")
    return columns


def _columns(
    variables: dict[str, mat5.Variable], vocabulary: Vocabulary, settings: TableSettings
) -> tuple[Table, list[str]]:
    """The columns of a table, and the names of the arrays that are left out.

    The vectors are grouped by length, and the group with the most known names is the table. A
    struct's field drops the struct's name if it is unique without it. A narrow matrix gives the
    columns `name_1`, `name_2` and so on.
    """
    fields = Counter(name.rpartition(".")[2] for name in variables)
    by_length: dict[int, dict[str, tuple[StoredArray, int]]] = {}
    lengths = {}
    for name, variable in variables.items():
        if variable.size < 2 or not _is_narrow((array := variable.array()).shape):
            continue
        lengths[name], field = max(array.shape), name.rpartition(".")[2]
        name = field if fields[field] == 1 and name not in settings.column.values() else name
        array = array.transposed() if array.shape[0] > array.shape[1] else array
        count, length = array.shape
        for row in range(count):
            header = name if count == 1 else f"{name}_{row + 1}"
            by_length.setdefault(length, {})[header] = array, row
    if not by_length:
        remedy = "Save each column as a vector of numbers: a MATLAB table cannot be read"
        raise AecliError("holds no vectors of numbers", remedy)

    def known(names: Iterable[str]) -> int:
        mapped = settings.column.values()
        return sum(name in mapped or bool(recognise(Header(name), vocabulary)) for name in names)

    length = max(by_length, key=lambda length: (known(by_length[length]), length))
    chosen = by_length[length]
    limits.check(length * len(chosen), _MOST_VALUES, "values in its vectors", "Save them as CSV")
    others = (name for name, each in variables.items() if each.size != 1)
    left_out = [name.partition("{")[0] for name in others if lengths.get(name) != length]
    columns = {
        name: native(array.read(slice(row, row + 1), slice(0, length)))[0]
        for name, (array, row) in chosen.items()
    }
    return columns, list(dict.fromkeys(left_out))


def _within_range(channels: list[StoredArray]) -> tuple[list[StoredArray], list[float]]:
    """A PicoScope's channels divided by their ranges, and those ranges, if any sample overflows.

    It saves such a sample as ±Inf, and does not save the range. So the range is taken to be the
    smallest of the scope's that holds the other samples.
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
    names = (name for name in file if name[0] != "#")  # #refs# holds the contents of cells
    return dict(item for name in names for item in _v73_items(name, file[name]))


def _v73_items(
    name: str, node: h5py.HLObject, depth: int = 0
) -> Iterator[tuple[str, mat5.Variable]]:
    """v7.3 is HDF5 with the axes reversed, text as numbers, and cells as references."""
    if depth > mat5.DEEPEST:
        return
    if _NOT_SAMPLES & set(node.attrs):
        yield name, mat5.NO_NUMBERS
    elif isinstance(node, h5py.Group):
        for field, child in node.items():
            yield from _v73_items(f"{name}.{field}", child, depth + 1)
    elif h5py.check_ref_dtype(node.dtype):
        struct, _, field = name.rpartition(".")
        is_cell = "MATLAB_class" in node.attrs  # else it is a field of an array of structs
        for number, reference in enumerate(np.ravel(node[()]), start=1):
            item = f"{name}{{{number}}}" if is_cell else f"{struct}({number}).{field}"
            child = node.file[reference]
            # Cells within cells are not followed, as they may form a loop.
            if isinstance(child, h5py.Dataset) and child.dtype.kind in "iuf":
                yield from _v73_items(item, child, depth + 1)
    elif node.dtype.kind in "iuf" and node.size:
        yield name, mat5.Variable(node.size, lambda: dataset_array(node).transposed())
