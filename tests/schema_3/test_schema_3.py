"""Simulated files of schema 3 must open, whole, in every later release."""

import json
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
import pytest

import aecli as api
from aecli.records.learning import Evaluations, Model
from aecli.store.files import StoredFile

HERE = Path(__file__).parent
MODELS = ("svm", "number", "mlp", "cnn")
KIND_OF = {name: name for name in ("recording", "hits", "features", "events", "calibration")}
KIND_OF |= {name: name for name in ("selection", "evaluation", "summary")}
KIND_OF |= dict.fromkeys(MODELS, "model") | {f"{m}-predictions": "predictions" for m in MODELS}
KIND_OF |= {"clusters": "features", "monitored": "features", "tensors": "events"}


def stored(name, group):
    with h5py.File(HERE / f"{name}.h5", locking=False) as plain:
        columns = plain[group].items()
        return {key: c.asstr()[:] if c.dtype.kind == "S" else c[:] for key, c in columns}


def stored_json(name, dataset):
    with h5py.File(HERE / f"{name}.h5", locking=False) as plain:
        return json.loads(plain[dataset][0])


def record(name, kind):
    with StoredFile(HERE / f"{name}.h5") as file:
        return file.record(kind)


@pytest.mark.parametrize(("name", "kind"), KIND_OF.items())
def test_each_kind_opens(aecli, name, kind):
    facts = api.info(path := HERE / f"{name}.h5")
    assert (facts["kind"], facts["schema_version"], facts["simulated"]) == (kind, 3, True)
    assert kind in aecli("info", path).out
    for table in facts["other_tables"]:
        assert len(api.read_table(path, table)) > 0


@pytest.mark.parametrize(
    ("name", "table", "group", "column"),
    [
        ("hits", None, "hits", "stage"),
        ("features", None, "hits", "first_128_octave_3_db"),
        ("features", "load", "tables/load", "time_s"),
        ("features", "loading", "tables/loading", "clock_source"),
        ("monitored", "alarms", "tables/alarms", "time_s"),
        ("events", None, "hits", "polarity_class"),
        ("tensors", None, "hits", "tensor_status"),
        ("tensors", "picks", "picks", "first_motion_v"),
        ("summary", None, "arrays/specimens", "b_positive"),
        ("summary", "checks", "arrays/checks", "finding"),
        ("summary", "channels", "arrays/channels", "hits"),
        ("calibration", None, "arrays/sensors", "delay_s"),
        ("svm-predictions", None, "arrays/hits", "applicable"),
    ],
)
def test_tables_come_back_whole(name, table, group, column):
    frame, then = api.read_table(HERE / f"{name}.h5", table), stored(name, group)
    assert len(then[column]) > 0
    then.pop("first_pick", None)  # it only links the events to their picks
    for key, values in then.items():
        found = frame[key].fillna("") if values.dtype == object else frame[key]
        np.testing.assert_array_equal(found, values, err_msg=key)


@pytest.mark.parametrize("model", MODELS)
def test_a_stored_model_predicts_the_same(tmp_path, model):
    data = HERE / ("hits.h5" if model == "cnn" else "features.h5")
    found = api.predict(HERE / f"{model}.h5", data, tmp_path / "p.h5").hits
    for key, column in stored(f"{model}-predictions", "arrays/hits").items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(found[key], column, atol=1e-4, err_msg=key)
        else:
            assert found[key].tolist() == column.tolist(), key


def test_a_specimen_with_a_setup_of_its_own_stays_on_record():
    (setup,) = record("svm", Model).other_conditions.values()
    assert setup.settings["filter"] == "counts >= 3"
    with api.HitsFile(HERE / "clusters.h5") as file:
        assert file.meta.pooled_setups["sim_hard_2"] == {"filter": "counts >= 3"}


def test_a_model_keeps_its_guess_and_an_evaluation_its_leads():
    assert record("number", Model).guess == stored_json("number", "record")["guess"] > 0
    (evaluation,) = record("evaluation", Evaluations).models
    (then,) = stored_json("evaluation", "record")["models"]
    assert "majority" in then["leads"]
    np.testing.assert_equal(asdict(evaluation)["leads"], then["leads"])


def test_a_replayed_run_says_so_in_its_first_bytes():
    assert b"aecli run: replayed" in (HERE / "monitored.h5").read_bytes()[:4096]
