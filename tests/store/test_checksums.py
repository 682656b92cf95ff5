"""A changed sample is refused, wherever it lies and however the samples were appended."""

import io
import struct

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aecli.store.samples import SampleReader, SampleWriter
from tests.builders import recording_file

RUN = 16_384
sizes = st.sampled_from([1, 3, RUN - 1, RUN, RUN + 1, 2 * RUN, 40_001])


def plain_checksums(row):
    """As docs/file-format.md describes them."""
    runs = (row[start : start + RUN].tobytes() for start in range(0, len(row), RUN))
    padded = (run + bytes(-len(run) % 8) for run in runs)
    return [sum(struct.unpack(f"<{len(run) // 8}Q", run)) % 2**64 for run in padded]


@given(
    st.lists(sizes, min_size=1, max_size=4),
    st.sampled_from(["i1", "<i2", ">i2", "<f4", "<f8"]),
    st.sampled_from([(), (1,), (3,)]),
    st.data(),
)
def test_checksums_do_not_depend_on_the_pieces_and_find_a_change(pieces, dtype, rows, data):
    count = sum(pieces)
    samples = np.random.default_rng(0).integers(-99, 99, (*rows, count)).astype(dtype)
    start = data.draw(st.integers(0, count - 1))
    stop = data.draw(st.integers(start + 1, count))
    every = [slice(None)] * len(rows)
    with h5py.File(io.BytesIO(), "w") as file:
        writer = SampleWriter(file, samples)
        for piece in np.split(samples, np.cumsum(pieces)[:-1], axis=-1):
            writer.append(piece)
        stored = np.atleast_2d(file["checksums"][:]).tolist()
        assert stored == list(map(plain_checksums, np.atleast_2d(samples)))
        found = SampleReader(file).read(start, stop, *every)
        np.testing.assert_array_equal(found, samples[..., start:stop], strict=True)
        file["samples"][..., data.draw(st.integers(start, stop - 1))] = 100
        with pytest.raises(ValueError, match="checksum"):
            SampleReader(file).read(start, stop, *every)


def test_samples_edited_on_purpose_are_read_without_their_checksums(aecli, tmp_path):
    path = recording_file(tmp_path / "a.h5", np.zeros(100, np.float32), volts_per_count=1)
    with h5py.File(path, "r+") as file:
        file["samples"][0, 7] = 1
        del file["checksums"]
    aecli("export", path, "-o", tmp_path / "a.npy")
    assert np.flatnonzero(np.load(tmp_path / "a.npy")).tolist() == [7]
