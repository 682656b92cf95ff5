"""A hit's id, and its place in time."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aecli as api
from aecli.collection.hits import Collection
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource, Waveforms
from aecli.store.files import describe, new_hdf5
from aecli.store.hits import HitsWriter, write_hits
from aecli.store.identity import hit_ids
from tests.builders import history, hits_file
from tests.schema_1.test_schema_1 import HERE as SCHEMA_1

TABLE = {
    "time_s": np.array([1.5, 2.5, np.nan]),
    "channel": np.array([1, 2, 1]),
    "amplitude_db": np.array([60, np.nan, 45]),
    "own": np.array([7.0, 8, 9]),
}


def read(path, *names):
    with api.HitsFile(path) as file:
        return file.table(names or None)


def test_ids_are_those_of_release_0_1_0():
    of_rows = [8139414513820619403, 2284025779410858942, 4348135722111798484]
    of_waveforms = [15894552486094681810, 17985658142976614379, 10667389460770394611]
    waveforms = Waveforms.from_rows([np.arange(100, dtype=np.int16)] * 3, 1e6)
    assert hit_ids(Hits(TABLE), 0).tolist() == of_rows
    assert hit_ids(Hits(TABLE, waveforms), 0).tolist() == of_waveforms
    every_feature = read(SCHEMA_1 / "features.h5")
    del every_feature["hit_id"]
    assert hit_ids(Hits(every_feature), 0)[0] == 16322896694569330785


def test_a_later_feature_does_not_change_an_id():
    later = TABLE | {"recent_rate_hz": np.ones(3)}
    assert hit_ids(Hits(later), 0)[0] == hit_ids(Hits(TABLE), 0)[0]


def test_alike_hits_get_ids_of_their_own_which_last(tmp_path):
    thrice = {name: np.repeat(column[:1], 3) for name, column in TABLE.items()}
    ids = read(hits_file(tmp_path / "h.h5", thrice))["hit_id"]
    assert ids[0] == 8139414513820619403
    assert len(set(ids)) == 3
    api.extract(tmp_path / "h.h5", tmp_path / "f.h5")
    assert read(tmp_path / "f.h5")["hit_id"].tolist() == ids.tolist()


def as_it_comes(path, source):
    """As a live recording and release 0.1.0 write."""
    with new_hdf5(path) as file:
        writer = HitsWriter(file)
        for hits in source.batches:
            writer.append(hits)
        describe(file, "hits", source.meta, {}, history())


@pytest.mark.parametrize("write", [as_it_comes, lambda p, s: write_hits(p, "hits", s, history())])
@given(st.lists(st.tuples(st.sampled_from("aAb"), st.integers(0, 9)), min_size=1, max_size=12))
def test_each_specimen_is_read_in_time_order_with_its_waveforms(tmp_path, write, hits):
    batches = [
        Hits(
            {"specimen": np.array([name]), "time_s": np.array([time_s], float), "n": np.array([n])},
            Waveforms.from_rows([np.full(n + 1, n, np.int16)], 1e6),
        )
        for n, (name, time_s) in enumerate(hits)
    ]
    write(tmp_path / "h.h5", HitSource(Meta(), batches))
    with api.HitsFile(tmp_path / "h.h5") as file:
        (found,) = file.batches()
    numbers, names = found.table["n"], found.table["specimen"]
    assert len(set(names)) == len({name.lower() for name, _ in hits})
    for specimen in "ab":
        own = [n for n, (name, _) in enumerate(hits) if name.lower() == specimen]
        in_order = sorted(own, key=lambda n: hits[n][1])
        assert numbers[np.char.lower(names) == specimen].tolist() == in_order
    for row, n in enumerate(numbers):
        assert found.waveforms.counts(row).tolist() == [n] * (n + 1)
    assert [path.name for path in tmp_path.iterdir()] == ["h.h5"]


def test_other_programs_find_the_hits_in_order_and_untimed_ones_in_place(tmp_path):
    path = hits_file(tmp_path / "h.h5", {"time_s": [np.nan, 3, np.nan, 1], "n": range(4)})
    with h5py.File(path) as file:
        assert file["hits/n"][:].tolist() == [0, 3, 1, 2]


def test_the_runs_of_an_old_file_whose_clock_restarts_are_not_shuffled_together(tmp_path):
    table = {"specimen": np.full(20, "a"), "time_s": np.tile(np.arange(10.0) * 30, 2)}
    as_it_comes(
        old := tmp_path / "h.h5", HitSource(Meta(), [Hits(table | {"counts": np.ones(20)})])
    )
    with h5py.File(old, "r+") as file:
        file.attrs["schema_version"] = 1
    api.extract(old, features := tmp_path / "f.h5")
    for path in (old, features):
        assert read(path)["time_s"].tolist() == table["time_s"].tolist()
        assert "The clock restarts after 270 s" in api.info(path)["problems"][0]
        with pytest.raises(api.AecliError, match="its clock restarts after 270 s"):
            Collection(path).rows_by_specimen()


def test_an_old_file_with_its_latest_hit_first_has_no_restart(tmp_path):
    times_s = np.r_[np.arange(10) / 10, 5 + np.arange(10) / 10]
    table = {"specimen": np.full(20, "a"), "time_s": times_s[::-1]}
    as_it_comes(old := tmp_path / "h.h5", HitSource(Meta(), [Hits(table)]))
    with h5py.File(old, "r+") as file:
        file.attrs["schema_version"] = 1
    assert read(old)["time_s"].tolist() == times_s.tolist()


def test_missing_columns_take_no_space(tmp_path):
    table = {"time_s": np.arange(50_000.0)}
    empty = {f"c{n}": np.full(50_000, np.nan) for n in range(20)}
    plain, wide = hits_file(tmp_path / "a.h5", table), hits_file(tmp_path / "b.h5", table | empty)
    assert wide.stat().st_size < 1.05 * plain.stat().st_size
    assert np.isnan(read(wide, "c7")["c7"]).sum() == 50_000
