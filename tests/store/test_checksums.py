"""A changed sample is refused, wherever it lies and however the samples were appended."""

import io
import struct

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aecli.errors import AecliError
from aecli.store.hits import read_ahead
from aecli.store.recording import RecordingFile
from aecli.store.samples import RawChunks, SampleReader, SampleWriter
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


@pytest.mark.parametrize("channels", [1, 3])
def test_reading_past_h5py_gives_the_same_samples_and_finds_a_change(tmp_path, channels):
    samples = np.random.default_rng(0).integers(-99, 99, (channels, 300_001)).astype(">i2")
    path = recording_file(tmp_path / "a.h5", samples)
    with RecordingFile(path) as file:
        assert RawChunks.of(file.file["samples"]) is not None
        for size in (None, 50_000):
            found = np.hstack([block.samples for block in file.blocks(size)])
            np.testing.assert_array_equal(found, samples)
    with h5py.File(path, "r+") as file:
        file["samples"][-1, 200_000] = 100
    with RecordingFile(path) as file, pytest.raises(AecliError, match="checksum"):
        list(read_ahead(file.blocks()))


def test_samples_that_another_program_compressed_are_read_through_h5py(tmp_path):
    samples = np.arange(40_000, dtype=np.int32)[None]
    path = recording_file(tmp_path / "a.h5", samples)
    with h5py.File(path, "r+") as file:
        del file["samples"]
        file.create_dataset("samples", data=samples, chunks=(1, 999), compression="gzip")
    with RecordingFile(path) as file:
        np.testing.assert_array_equal(next(file.blocks()).samples, samples)


def test_samples_edited_on_purpose_are_read_without_their_checksums(aecli, tmp_path):
    path = recording_file(tmp_path / "a.h5", np.zeros(100, np.float32), volts_per_count=1)
    with h5py.File(path, "r+") as file:
        file["samples"][0, 7] = 1
        del file["checksums"]
    aecli("export", path, "-o", tmp_path / "a.npy")
    assert np.flatnonzero(np.load(tmp_path / "a.npy")).tolist() == [7]
