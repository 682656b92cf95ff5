"""NumPy's .npy files. Only the header is parsed, so nothing is ever unpickled."""

from pathlib import Path

from numpy.lib import format as npy_format

from aecli.records.signals import Source
from aecli.settings.acquire import AcquireSettings
from aecli.sources.arrays import array_source, file_array


def read_npy(path: Path, settings: AcquireSettings) -> Source:
    with path.open("rb") as file:
        if npy_format.read_magic(file) == (1, 0):
            shape, by_column, dtype = npy_format.read_array_header_1_0(file)
        else:
            shape, by_column, dtype = npy_format.read_array_header_2_0(file)
        array = file_array(
            lambda: path.open("rb"), file.tell(), shape[::-1] if by_column else shape, dtype
        )
    return array_source([array.transposed() if by_column else array], settings, "NumPy")
