"""The public functions as a notebook uses them, on simulated hits."""

import errno
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import aecli
from aecli.api import public
from aecli.records.signals import Hits, HitSource
from aecli.store.atomic import replacing
from aecli.store.hits import write_hits
from tests.builders import hits_file
from tests.studies import feature_files, tone_files


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """One simulated specimen's hits, with waveforms and a load curve."""
    folder = tmp_path_factory.mktemp("api")
    aecli.simulate(folder / "study", specimens=1, hits=60)
    aecli.acquire(min((folder / "study/recordings").iterdir()), folder / "raw.h5")
    aecli.detect_hits(folder / "raw.h5", folder / "hits.h5", threshold_db=40)
    aecli.label(folder / "hits.h5", folder / "labelled.h5", manifest=folder / "study/manifest.csv")
    return folder / "labelled.h5"


def test_keywords_are_settings_and_override_an_object(tmp_path):
    (path, *_) = feature_files(tmp_path, "a", 1)
    amplitudes, output = aecli.read_table(path).amplitude_db, tmp_path / "kept.h5"
    assert aecli.filter(path, output, keep="amplitude_db > 0").kept == (amplitudes > 0).sum()
    settings = aecli.FilterSettings(keep=("amplitude_db > 0",), recode=("rock:a=b",))
    aecli.filter(path, output, settings, keep=["amplitude_db > 1"])
    kept = aecli.read_table(output)
    assert len(kept) == (amplitudes > 1).sum() and set(kept.rock) == {"b"}
    assert pickle.loads(pickle.dumps(aecli.filter)) is aecli.filter


def test_wrong_settings_are_named(tmp_path):
    with pytest.raises(aecli.UsageError, match=r"got a MlpSettings.*aecli\.SvmSettings"):
        aecli.train_svm("a.h5", tmp_path / "svm.h5", aecli.MlpSettings(target="rock"))
    with pytest.raises(aecli.UsageError, match=r"no setting 'treshold_db'.*'threshold_db'"):
        aecli.detect_hits("a.h5", tmp_path / "hits.h5", treshold_db=40)


def test_several_files_are_one_table(tmp_path):
    paths = feature_files(tmp_path, "ab", 1)
    table = aecli.read_table(paths)
    for path in paths:
        own = table[table.file == str(path)].drop(columns="file").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, aecli.read_table(path))
    with pytest.raises(aecli.AecliError, match="hits"):
        aecli.read_table([paths[0], tone_files(tmp_path, 1)[0]])


def test_files_with_other_columns_are_stacked_and_keep_their_own_column_file(tmp_path):
    one = {"time_s": [1.0, 2], "file": ["x.wav", "y.wav"], "depth": [0.5, 1.5], "size": [0.5, 1]}
    other = {"time_s": [3.0], "depth": ["deep"], "size": [2], "w": [7.0]}
    paths = [hits_file(tmp_path / f"{n}.h5", own) for n, own in enumerate((one, other))]
    table = aecli.read_table(paths)
    assert table.aecli_file.tolist() == [str(paths[0])] * 2 + [str(paths[1])]
    expected = pd.concat(map(aecli.read_table, paths), ignore_index=True)
    pd.testing.assert_frame_equal(table.drop(columns="aecli_file"), expected)


@pytest.mark.filterwarnings("error")
def test_a_wide_table_of_whole_numbers_is_read_and_extended_without_a_warning(tmp_path):
    columns = {f"n{n}": [n, n] for n in range(120)}
    table = aecli.read_table(hits_file(tmp_path / "a.h5", columns | {"time_s": [1.0, 2]}))
    table["added"] = 1
    assert table.loc[1, list(columns)].tolist() == list(range(120))


def test_a_table_is_not_held_twice_while_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("aecli.store.hits._BATCH_ROWS", 4096)
    columns = {f"x{n}": np.arange(50_000.0) for n in range(30)}
    path = hits_file(tmp_path / "a.h5", columns | {"time_s": columns["x0"]})
    tracemalloc.start()
    table = aecli.read_table([path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * table.memory_usage().sum()


def test_a_frame_with_its_own_column_file_keeps_its_load_curve(labelled, tmp_path):
    with aecli.HitsFile(labelled) as file:
        hits = Hits(file.table() | {"file": np.full(len(file), "x.wav")})
        source = HitSource(file.meta, [hits], file.side_tables())
        write_hits(path := tmp_path / "named.h5", "hits", source, file.history)
    for frame in (aecli.read_table(path), aecli.read_table([path])):
        assert aecli.figure(frame, y="channel").axes[1].get_ylabel() == "Stress (MPa)"


def test_chosen_rows_keep_their_waveforms_and_curve(labelled, tmp_path):
    aecli.extract(labelled, tmp_path / "features.h5")
    features = aecli.read_table(tmp_path / "features.h5")
    chosen = features.nlargest(7, "amplitude_db")
    assert aecli.filter(labelled, tmp_path / "loud.h5", rows=chosen.set_index("hit_id")).kept == 7
    with aecli.HitsFile(labelled) as whole, aecli.HitsFile(tmp_path / "loud.h5") as part:
        for row, source in enumerate(sorted(chosen.index)):
            expected = whole.waveforms(slice(source, source + 1)).volts(0)
            assert np.array_equal(part.waveforms(slice(row, row + 1)).volts(0), expected)
    curves = (aecli.read_table(path, "load") for path in (labelled, tmp_path / "loud.h5"))
    pd.testing.assert_frame_equal(*curves)


def test_rows_of_other_hits_are_refused(labelled, tmp_path):
    other = aecli.read_table(feature_files(tmp_path, "a", 1)[0])
    with pytest.raises(aecli.AecliError, match="holds none of the 40 chosen rows"):
        aecli.filter(labelled, tmp_path / "kept.h5", rows=other)
    with pytest.raises(aecli.UsageError, match="hit_id"):
        aecli.filter(labelled, tmp_path / "kept.h5", rows=other.drop(columns="hit_id"))
    first = aecli.read_table(labelled)[:1]
    with pytest.raises(aecli.AecliError, match="none of the chosen rows meets"):
        aecli.filter(labelled, tmp_path / "kept.h5", rows=first, keep=f"time_s > {first.time_s[0]}")


def _lines(figure):
    return [line.get_xydata().tolist() for axes in figure.axes for line in axes.lines]


def test_a_frame_is_drawn_as_the_file_of_its_rows(labelled, tmp_path):
    late = aecli.read_table(labelled).iloc[20:]
    aecli.filter(labelled, tmp_path / "late.h5", rows=late)
    drawn = _lines(aecli.figure(late, kind="overview"))
    np.testing.assert_equal(drawn, _lines(aecli.figure(tmp_path / "late.h5", kind="overview")))
    assert drawn != _lines(aecli.figure(labelled, kind="overview"))


def test_a_merged_frame_keeps_its_load_curve_or_says_so(labelled, caplog):
    hits = aecli.read_table([labelled])
    merged = hits.merge(pd.DataFrame({"specimen": hits.specimen[:1], "batch": "a"}))
    assert aecli.figure(merged, y="channel").axes[1].get_ylabel() == "Stress (MPa)"
    assert len(aecli.figure(merged.drop(columns="file"), y="channel").axes) == 1
    assert "load curves, stages and sensors are left out" in caplog.text


def test_a_hit_that_is_in_a_frame_twice_is_drawn_twice(labelled, tmp_path):
    raw = aecli.read_table(labelled).assign(version="raw", level_db=50.0)
    both = pd.concat([raw, raw.assign(version="corrected", level_db=56.0)])
    aecli.plot(both, tmp_path / "dots.csv", y="level_db", by="version")
    dots = pd.read_csv(tmp_path / "dots.csv").groupby("class").level_db.sum()
    assert dots.to_dict() == {"raw": 50 * len(raw), "corrected": 56 * len(raw)}


def test_a_frame_of_no_file_is_drawn_and_named_in_errors():
    frame = pd.DataFrame({"time_s": np.arange(50.0), "amplitude_db": 50.0})
    assert any(line[-1][1] == 50 for line in _lines(aecli.figure(frame, kind="overview")) if line)
    with pytest.raises(aecli.AecliError, match=r"^DataFrame: "):
        aecli.figure(frame, kind="ra-af")


@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda frame: frame.assign(time_s="noon"), "column 'time_s' is of the type"),
        (lambda frame: frame.assign(time_s=pd.Timestamp(0)), "column 'time_s' is of the type"),
        (lambda frame: frame.assign(channel="A"), "column 'channel' is of the type"),
        (lambda frame: frame.assign(**{"": 1}), "a column with no name"),
        (lambda frame: pd.concat([frame, frame + 6], axis=1), "2 columns named 'time_s'"),
        (lambda frame: frame.assign(rock="x" * 1001), "characters in a cell"),
    ],
)
def test_a_frame_that_cannot_be_drawn_is_refused_by_name(spoil, finding):
    with pytest.raises(aecli.AecliError, match=f"^DataFrame: .*{finding}"):
        aecli.figure(spoil(pd.DataFrame({"time_s": [1.0, 2.0], "amplitude_db": 50.0})))


def test_a_frame_may_have_truths_with_gaps(tmp_path):
    wet = pd.array([True, None, False], "boolean")
    frame = pd.DataFrame({"time_s": [1.0, 2, 3], "amplitude_db": 50.0, "wet": wet})
    aecli.plot(frame, tmp_path / "dots.csv", kind="scatter", keep="wet == True")
    assert pd.read_csv(tmp_path / "dots.csv").time_s.tolist() == [1]


def test_a_full_temporary_folder_does_not_cost_a_frame_its_load_curve(labelled, monkeypatch):
    def fail_once(output, *_):
        monkeypatch.undo()
        with replacing(output):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("aecli.steps.frames.write_hits", fail_once)
    with pytest.raises(aecli.AecliError, match=r"^DataFrame: .*Point TMPDIR"):
        aecli.figure(aecli.read_table(labelled))


def test_a_frame_is_not_taken_for_a_list_of_files(tmp_path):
    with pytest.raises(aecli.UsageError, match="takes files, and no DataFrame"):
        aecli.view(pd.DataFrame({"time_s": [1.0]}), tmp_path / "page.html")


def test_results_print_in_a_few_lines(tmp_path):
    paths, model = feature_files(tmp_path, "ab", 3), tmp_path / "svm.h5"
    trained = aecli.train_svm(paths, model, target="rock")
    scored = aecli.evaluate(model, paths, tmp_path / "scores.h5")
    predicted = aecli.predict(model, paths, tmp_path / "predictions.h5")
    for text in map(repr, (trained, scored, predicted)):
        assert len(text.splitlines()) < 12 and len(text) < 800 and "array" not in text
    assert f"{scored.models[0].scores.balanced_accuracy:.2f}" in repr(scored)
    assert "b0 b" in repr(predicted)
    assert repr(aecli.SvmSettings(target="rock")) == "SvmSettings(target='rock')"


def test_blas_has_one_thread_during_a_call_and_the_callers_own_after_it():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def step(settings: aecli.PickSettings):
        return counts()

    with threadpool_limits(2, "blas"):
        own = counts()
        assert public(step)() <= {1}
        assert counts() == own
