"""Clocks that restart, rows out of order, and tests in several files."""

import numpy as np
import pytest

from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource
from aecli.records.tables import Coded
from aecli.settings.acquire import AcquireSettings
from aecli.sources.runs import on_one_clock
from aecli.store.identity import first_restart_s
from tests.acquiring import acquired, refused

FIRST, SECOND = np.arange(10, 301, 10.0), np.arange(5, 100, 10.0)


def table(path, times_s, channels=1, specimens="A"):
    rows = np.broadcast(specimens, channels, times_s)
    lines = (f"{name},{channel},{time_s},5\n" for name, channel, time_s in rows)
    path.write_text("specimen,channel,time_s,counts\n" + "".join(lines))
    return path


def test_a_restart_is_named_and_the_user_chooses_or_joins(tmp_path):
    path = table(tmp_path / "a.csv", np.r_[FIRST, SECOND])
    assert "the clock of A restarts after 300 s" in refused(path, tmp_path)
    for run, expected in [(1, FIRST), (2, SECOND)]:
        np.testing.assert_array_equal(acquired(path, tmp_path, run=run).table["time_s"], expected)
    assert "no run 3" in refused(path, tmp_path, run=3)
    assert "Give --offset-s" in refused(path, tmp_path, join="time")
    assert "would begin 95 s before" in refused(path, tmp_path, join="time", offset_s=[200])
    found = acquired(path, tmp_path, join="time", offset_s=[320])
    np.testing.assert_array_equal(found.table["time_s"], np.r_[FIRST, SECOND + 320])
    found = acquired(path, tmp_path, one_clock=True)
    np.testing.assert_array_equal(found.table["time_s"], np.sort(np.r_[FIRST, SECOND]))


def test_a_restart_is_found_among_many_harmless_steps_back(tmp_path):
    def in_blocks(end_s):  # each channel writes five hits in its turn
        grid = np.mgrid[0:end_s:5, 1:5, 0:5].reshape(3, -1)
        return np.array([grid[0] + grid[2], grid[1]])

    found = acquired(table(tmp_path / "a.csv", *in_blocks(2000)), tmp_path)
    assert len(found.table["time_s"]) == 8000
    times_s, channels = np.hstack([in_blocks(2000), in_blocks(100)])
    assert "restarts after 1,999 s" in refused(
        table(tmp_path / "b.csv", times_s, channels), tmp_path
    )
    assert first_restart_s(Coded.of(np.full(len(times_s), "A")), channels, 1.0 * times_s) == 1999


def test_files_of_one_test_are_joined_with_their_offsets(tmp_path):
    files = [table(tmp_path / "a.csv", FIRST / 1e3), table(tmp_path / "b.csv", SECOND / 1e3)]
    assert "restarts" in refused(files, tmp_path)
    found = acquired(files, tmp_path, join="time", offset_s=[2])
    assert found.table["time_s"] == pytest.approx(np.r_[FIRST / 1e3, SECOND / 1e3 + 2])
    assert len(set(found.table["specimen"])) == 1


@pytest.mark.parametrize(
    "rows",
    [
        {"times_s": np.r_[FIRST, SECOND], "channels": np.repeat([1, 2], [30, 10])},
        {"times_s": np.random.default_rng(0).permutation(FIRST)},
        {"times_s": FIRST[::-1]},
        {"times_s": np.r_[np.arange(10) / 4, 50 + np.arange(10) / 4][::-1]},
        {"times_s": np.r_[FIRST, 299.99]},
    ],
    ids=["by channel", "shuffled", "reversed", "reversed bursts", "written as they end"],
)
def test_rows_in_another_order_are_sorted(tmp_path, rows):
    found = acquired(table(tmp_path / "a.csv", **rows), tmp_path)
    np.testing.assert_array_equal(found.table["time_s"], np.sort(rows["times_s"]))


def test_hits_without_times_cannot_be_joined_in_time(tmp_path):
    (path := tmp_path / "a.csv").write_text("counts\n3\n4\n")
    (other := tmp_path / "b.csv").write_text("counts\n5\n6\n")
    assert "--join does nothing" in refused([path, other], tmp_path, join="time")


def test_each_specimen_has_its_own_clock(tmp_path):
    path = table(tmp_path / "a.csv", np.r_[FIRST, SECOND], 1, np.repeat(["A", "B"], [30, 10]))
    assert len(acquired(path, tmp_path).table["time_s"]) == 40
    path = table(tmp_path / "a.csv", np.r_[FIRST, SECOND], 1, np.repeat(["A", "a"], [30, 10]))
    assert "restarts" in refused(path, tmp_path)


@pytest.mark.parametrize("size", [1, 7, 30, 100])
def test_runs_and_their_loads_do_not_depend_on_the_batches(size):
    times_s = np.r_[FIRST, SECOND]
    parts = np.split(times_s, range(size, len(times_s), size))
    batches = [Hits({"specimen": np.full(len(part), "A"), "time_s": part}) for part in parts]
    loads = {"parametric": {"time_s": times_s - 1, "parametric_1_v": np.arange(40.0)}}
    source = on_one_clock(HitSource(Meta(), batches, loads), AcquireSettings(run=2))
    assert np.hstack([hits.table["time_s"] for hits in source.batches]).tolist() == list(SECOND)
    assert source.findings().side_tables["parametric"]["time_s"].tolist() == list(SECOND - 1)
