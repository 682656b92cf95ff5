import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from aecli.errors import AecliError
from aecli.records.learning import Fitted
from aecli.records.meta import Meta
from aecli.records.signals import (
    Block,
    Hits,
    HitSource,
    Signal,
    SignalSource,
    Waveforms,
    cut_at_gaps,
)
from aecli.records.tables import concatenate
from aecli.store.files import StoredFile, save_record
from aecli.store.hits import HitsFile, write_hits
from aecli.store.recording import RecordingFile, write_recording
from tests.builders import history, hits_file

text = st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=12)


@st.composite
def batches(draw):
    count = draw(st.integers(1, 4))
    words = st.lists(text, min_size=count, max_size=count).map(lambda w: np.array(w, dtype=str))
    table = {"specimen": draw(words)}
    for name in draw(st.sets(st.sampled_from(["a/b", ".", "含水率", "50%25"]))):
        table[name] = draw(
            words if name == "含水率" else arrays(float, count) | arrays("i4", count)
        )
    rows = [draw(arrays(np.int16, st.integers(0, 9))) for _ in range(count)]
    return Hits(table, Waveforms.from_rows(rows, 1e6, 2e-6) if draw(st.booleans()) else None)


@given(st.lists(batches(), min_size=1, max_size=4))
def test_hits_come_back_as_written(tmp_path, written):
    write_hits(tmp_path / "h.h5", "hits", HitSource(Meta(), written), history())
    expected = [
        [] if hits.waveforms is None else hits.waveforms.counts(row).tolist()
        for hits in written
        for row in range(len(hits))
    ]
    with HitsFile(tmp_path / "h.h5") as stored:
        table = stored.table()
        for name, column in concatenate([hits.table for hits in written]).items():
            np.testing.assert_array_equal(table[name], column)
        assert stored.has_waveforms == any(expected)
        if stored.has_waveforms:
            waveforms = stored.waveforms(slice(None))
            assert [waveforms.counts(row).tolist() for row in range(len(stored))] == expected


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "f4"])
def test_a_recording_keeps_its_type_and_gaps(tmp_path, dtype):
    samples = np.arange(20, dtype=dtype).reshape(2, 10)
    blocks = [Block(samples[:, :4], 1.0), Block(samples[:, 4:6]), Block(samples[:, 6:], 7.5)]
    signal = Signal(1e3, (1, 4), (1e-6, 2e-6), (0.0, 3.0), specimen="岩", labels={"a": "1"})
    write_recording(tmp_path / "r.h5", SignalSource(Meta(), signal, blocks), history())
    with RecordingFile(tmp_path / "r.h5") as stored:
        assert stored.signal == signal
        read = list(stored.blocks(5))
    assert [block.start_s for block in read] == [1.0, None, 7.5]
    np.testing.assert_array_equal(np.hstack([b.samples for b in read]), samples, strict=True)


def test_a_record_comes_back_with_its_arrays(tmp_path):
    arrays = {"a/w": np.eye(2, dtype="f4"), "n": np.array(3), "none": np.empty(0)}
    fitted = Fitted(arrays, {"gamma": np.float32(0.5), "x": np.nan}, {"c": np.array(["é", ""])})
    save_record(tmp_path / "m.h5", "model", fitted, history(), simulated=True)
    with StoredFile(tmp_path / "m.h5") as stored:
        np.testing.assert_equal(vars(stored.record(Fitted)), vars(fitted))
        assert stored.simulated


def test_plain_h5py_reads_columns_and_units(tmp_path):
    hits_file(tmp_path / "a.h5", {"rise_time_s": [1e-6, 2e-6]})
    with h5py.File(tmp_path / "a.h5") as file:
        assert (file.attrs["kind"], file.attrs["schema_version"]) == (b"hits", 3)
        assert file["hits/rise_time_s"].attrs["unit"] == b"s"
        assert file["hits/specimen"].asstr()[:].tolist() == ["a", "a"]


def test_identity_follows_the_content_and_not_the_name(tmp_path):
    def ids(name, **table):
        with HitsFile(hits_file(tmp_path / name, table)) as stored:
            return set(stored.table()["hit_id"])

    assert ids("a.h5", time_s=[1.0, 2.0]) > ids("b.h5", time_s=[2.0])
    assert len(ids("c.h5", counts=[3, 3, 3])) == 3
    assert not ids("d.h5", counts=[1, 2]) & ids("e.h5", counts=[3, 4])


def test_a_file_that_h5py_holds_open_is_not_called_damaged(tmp_path):
    path = hits_file(tmp_path / "a.h5", {"counts": [1]})
    with h5py.File(path), pytest.raises(AecliError, match="is open in h5py"):
        HitsFile(path)


def test_blocks_are_cut_at_gaps_wherever_the_parts_end():
    samples, starts_s = np.arange(10)[None], {0: 1.0, 3: 2.0, 4: 3.0, 6: 4.0}
    blocks = cut_at_gaps(np.split(samples, [4, 8], axis=1), starts_s)
    found = [(block.samples[0].tolist(), block.start_s) for block in blocks]
    assert found == [([0, 1, 2], 1), ([3], 2), ([4, 5], 3), ([6, 7], 4), ([8, 9], None)]
