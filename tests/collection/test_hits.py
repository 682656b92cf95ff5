"""Several files opened as one, and the same hits met twice."""

import numpy as np
import pytest

import aecli as api
from aecli.collection.hits import Collection
from aecli.records.meta import Stage
from aecli.records.signals import Waveforms
from aecli.records.tables import take
from tests.builders import hits_file


def fine(seed, hits=300):
    rng = np.random.default_rng(seed)
    values = {"amplitude_db": rng.uniform(40, 90, hits), "duration_s": rng.random(hits)}
    return {"time_s": np.sort(rng.random(hits))} | values


def coarse(seed, hits=300):
    """Whole decibels on a common clock: most rows are some other specimen's too."""
    amplitudes = 40 + np.random.default_rng(seed).geometric(0.2, hits)
    return {"time_s": np.arange(hits, dtype=float), "amplitude_db": amplitudes.astype(float)}


def own_columns(seed, hits=300):
    return dict(zip(("time_s", "x", "y"), fine(seed, hits).values(), strict=True))


def files_of(folder, tables):
    return [hits_file(folder / f"s{n}.h5", t, kind="features") for n, t in enumerate(tables)]


@pytest.mark.parametrize("kept", [100, 0])
def test_a_hits_file_has_the_features_that_extract_gives(tmp_path, monkeypatch, kept):
    monkeypatch.setattr("aecli.collection.hits._MOST_HITS_TO_KEEP_FEATURES", kept)
    rows = [(500 + 90 * np.sin(np.arange(600) * n)).astype(np.int16) for n in (0.3, 0.5, 0.7)]
    path = hits_file(tmp_path / "h.h5", {"time_s": [1.0, 2, 3]}, Waveforms.from_rows(rows, 1e6))
    api.extract(path, tmp_path / "f.h5")
    hits, features = Collection(path), Collection(tmp_path / "f.h5")
    assert hits.features == features.features
    assert "duration_s" not in hits.features
    np.testing.assert_equal(hits.table(features.columns), features.table(features.columns))
    names, last = ["specimen", "time_s", "rms_v"], np.array([2])
    np.testing.assert_equal(hits.table(names, last), take(features.table(names), last))
    assert hits.table(["peak_amplitude_v"])["peak_amplitude_v"] == pytest.approx(90, abs=3)
    (waveforms,) = hits.waveforms(np.array([0, 2]))
    assert [np.median(waveforms.volts(row)) for row in (0, 1)] == [0, 0]


def test_a_users_column_that_begins_like_a_history_feature_is_kept(tmp_path):
    table = {"time_s": [1.0, 2], "amplitude_db": [50.0, 60], "recent_rain": ["no", "heavy"]}
    path = hits_file(tmp_path / "h.h5", table)
    api.extract(path, tmp_path / "f.h5")
    for hits in map(Collection, (path, tmp_path / "f.h5")):
        assert "recent_rain" not in hits.features
        assert hits.table(["recent_rain"])["recent_rain"].tolist() == ["no", "heavy"]


def test_a_hits_file_has_the_features_of_later_hits_that_lack_a_threshold(tmp_path):
    rows = [np.sin(np.arange(600) * n) for n in (0.3, 0.5, 0.7)]
    table = {"time_s": [1.0, 2, 3], "threshold_v": [0.1, 0.1, np.nan]}
    path = hits_file(tmp_path / "h.h5", table, Waveforms.from_rows(rows, 1e6))
    api.extract(path, tmp_path / "f.h5")
    assert "band_20_db" in Collection(path).features
    assert Collection(path).features == Collection(tmp_path / "f.h5").features


def test_a_specimen_in_two_letter_cases_and_files_is_one_in_time_order(tmp_path):
    stages = [Stage("s4", "early", 0, 9)]
    first = hits_file(tmp_path / "a.h5", {"specimen": ["S4"] * 2, "time_s": [1.0, 3], "w": [5, 6]})
    second = hits_file(tmp_path / "b.h5", {"specimen": ["s4"], "time_s": [2.0]}, stages=stages)
    hits = Collection([second, first])
    assert hits.specimens == [hits.stages[0].specimen] == ["S4"]
    assert hits.rows_by_specimen()["S4"].tolist() == [0, 2, 1]
    assert hits.coded("W").text().tolist() == ["5", "6", ""]


@pytest.mark.parametrize("make", [fine, coarse, own_columns])
@pytest.mark.parametrize("rows", [slice(None), slice(100, 250)])
def test_a_copy_with_shifted_times_is_recognised(tmp_path, make, rows):
    tables = [make(seed) for seed in range(12)]
    copy = take(tables[3], rows)
    *files, last = files_of(tmp_path, [*tables, copy | {"time_s": copy["time_s"] + 1000.1}])
    training = Collection(files)
    training.refuse_copies()
    with pytest.raises(api.AecliError, match="specimens s12 and s3 have the same hits"):
        Collection([*files, last]).refuse_copies()
    assert Collection(last).copies_of(training.sketch(["s1", "s3"])) == {"s12": "s3"}
    assert Collection(last).copies_of(training.sketch(["s1", "s4"])) == {}


def test_a_copy_that_lacks_every_other_hit_and_some_digits_is_recognised(tmp_path):
    table = fine(0, 5000)
    copy = {name: np.char.mod("%.6g", column[::2]).astype(float) for name, column in table.items()}
    with pytest.raises(api.AecliError, match="the same hits"):
        Collection(files_of(tmp_path, [table, copy])).refuse_copies()


def test_small_coarse_specimens_are_not_taken_for_copies(tmp_path):
    tables = [coarse(seed, hits=6 + seed) for seed in range(60)]
    tables = [t | {"specimen": np.full(6 + n, f"s{n}")} for n, t in enumerate(tables)]
    joined = {name: np.concatenate([t[name] for t in tables]) for name in tables[0]}
    hits = Collection(files_of(tmp_path, [joined]))
    hits.refuse_copies()
    assert all(name == same for name, same in hits.copies_of(hits.sketch(hits.specimens)).items())


def test_a_file_that_is_replaced_between_two_reads_is_not_mixed_with_its_successor(tmp_path):
    hits = Collection(files_of(tmp_path, [fine(0)]))
    files_of(tmp_path, [fine(1)])
    with pytest.raises(api.AecliError, match="replaced while it was being read"):
        hits.table(["time_s"])
