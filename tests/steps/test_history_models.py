"""Models of a target that changes during a test."""

import numpy as np
import pytest

import aecli as api
from aecli.columns import HISTORY_REACH_HITS, is_history
from aecli.learning.predictor import PredictionStream, Predictor
from aecli.records.examples import Groups
from aecli.records.tables import concatenate, take
from aecli.steps.modelling import examples
from tests.studies import loaded_tests

QUICK = {"c": (1.0,), "gamma": (1.0,)}
NO_EXTRAS = api.EvaluateSettings(forest=False, importance=False)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The files, and a model of `load_share` that has not seen s1 and s4."""
    folder = tmp_path_factory.mktemp("study")
    files = loaded_tests(folder)
    settings = api.SvmSettings(target="load_share", test_specimens=("s1", "s4"), **QUICK)
    return files, folder / "m.h5", api.train_svm(files, folder / "m.h5", settings)


def test_history_beats_the_baselines_that_the_model_brings_along(study, tmp_path):
    files, path, model = study
    assert all(map(is_history, model.features))
    (found,) = api.evaluate(path, [files[1], files[4]], tmp_path / "e.h5").models
    errors = {name: each.mean_absolute_error for name, each in found.baselines.items()}
    assert errors.keys() == {"constant", "elapsed_time", "clock_and_count", "without_history"}
    # Every test has 100 hits, so the count alone does as well as the model.
    assert errors.pop("clock_and_count") < 1.2 * found.scores.mean_absolute_error
    assert found.scores.mean_absolute_error < 0.5 * min(errors.values())
    assert "recent_events" in found.importance["features"][0]


def test_a_study_ten_times_slower_scores_alike(study, tmp_path):
    files, path, _ = study
    slow = loaded_tests(tmp_path, pace=10)
    settings = api.SvmSettings(target="load_share", test_specimens=("s1", "s4"), **QUICK)
    api.train_svm(slow, tmp_path / "m.h5", settings)
    (usual,) = api.evaluate(path, files, tmp_path / "e.h5", NO_EXTRAS).models
    (slower,) = api.evaluate(tmp_path / "m.h5", slow, tmp_path / "e.h5", NO_EXTRAS).models
    np.testing.assert_allclose(slower.hits["predicted"], usual.hits["predicted"], atol=0.005)


def test_a_test_at_a_pace_that_the_model_never_saw_is_undecided(study, tmp_path):
    slow = loaded_tests(tmp_path, pace=30)[4]
    assert set(api.predict(study[1], slow, tmp_path / "p.h5").verdicts["verdict"]) == {"undecided"}


def test_batches_of_any_size_give_the_same_predictions(study):
    files, _, model = study
    with api.HitsFile(files[1]) as file:
        table = file.table()

    def predicted(size):
        applied, parts = PredictionStream(Predictor(model)), []
        for part in (take(table, slice(at, at + size)) for at in range(0, 100, size)):
            specimens = Groups(np.array(["s1"]), np.zeros(len(part["time_s"]), int))
            parts.append(applied.push(part, specimens, (), gaps_are_final=True))
        return concatenate(parts)

    whole = predicted(100)
    assert not whole["applicable"][:9].any() and whole["applicable"][9:].any()
    for size in (1, 7):
        for name, column in predicted(size).items():
            np.testing.assert_allclose(column, whole[name], atol=1e-9)


def test_columns_in_a_scratch_file_give_the_same_scores(study, tmp_path, monkeypatch):
    files, path, _ = study
    (loaded,) = api.evaluate(path, files[:2], tmp_path / "e.h5", NO_EXTRAS).models
    monkeypatch.setattr(examples, "_MOST_VALUES", 0)
    (stored,) = api.evaluate(path, files[:2], tmp_path / "e.h5", NO_EXTRAS).models
    np.testing.assert_equal(stored.hits, loaded.hits)


@pytest.mark.parametrize("split", ["random", "blocks"])
def test_a_split_within_specimens_takes_no_history_by_default(study, tmp_path, split):
    settings = api.SelectSettings(target="stage", split=split)
    selection = api.select(study[0], tmp_path / "s.h5", settings)
    assert not any(map(is_history, selection.choice.figures["feature"]))


def test_named_history_is_refused_at_random_and_leaves_a_gap_between_blocks(aecli, tmp_path):
    (path,) = loaded_tests(tmp_path, specimens=1, hits=600)
    select = ["select", path, "-o", tmp_path / "s.h5", "--target", "load_share"]
    select += ["--features", "recent_30_rate_hz"]
    assert "reveal the held-out hits" in aecli(*select, "--split", "random", code=2).err
    assert "told apart" not in aecli(*select).err
    facts = api.info(tmp_path / "s.h5")
    assert (facts["split"], facts["confounded"]) == ("blocks", False)
    assert (facts["train_hits"], facts["test_hits"]) == (420 - HISTORY_REACH_HITS, 180)
    aecli("train-svm", path, "-o", tmp_path / "m.h5", "--selection", tmp_path / "s.h5", "--c", 1)


def test_an_alarm_is_replayed_beside_the_clock(aecli, study, tmp_path):
    files, path, _ = study
    scores, page = tmp_path / "e.h5", tmp_path / "r.html"
    evaluate = ["evaluate", path, *files, "-o", scores, "--no-forest", "--hold-s", 0]

    def replayed(alarm, *more):
        aecli(*evaluate, "--alarm", alarm, *more)
        return api.read_table(scores, table="warnings")

    table = replayed("predicted > 0.8", "--report", page)
    assert table["outcome"].tolist() == ["in time"] * 2
    assert table["load_share"].tolist() == pytest.approx([0.8, 0.8], abs=0.08)
    np.testing.assert_allclose(table["lead_s"], (1 - table["load_share"]) * table["peak_s"], 0.05)
    assert "not a\nsafety device" in page.read_text()
    # No fixed time suits tests of 100 to 400 s, but a count of events does.
    assert {*table["clock_outcome"], *table["clock_and_count_outcome"]} == {"in time"}
    early = replayed("recent_events > 1", "--earliest-share", 0.7)
    assert early["outcome"].tolist() == ["far too early"] * 2
    assert replayed("recent_events > 100")["outcome"].tolist() == ["missed"] * 2
    assert "'predicted'" in aecli(*evaluate, "--alarm", "predictd > 1", code=1).err


def test_the_default_selection_keeps_a_small_family_whole(study, tmp_path):
    files, _, model = study
    settings = api.SelectSettings(target="load_share", test_specimens=("s1", "s4"))
    assert api.select(files, tmp_path / "s.h5", settings).choice.selected == model.features
