"""Simulated files of schema 2 must open, whole, in every later release."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import aecli as api
from aecli.collection.hits import Collection
from aecli.store.kinds import KINDS

HERE = Path(__file__).parent
KIND_OF = {name: name for name in KINDS if name not in ("model", "predictions")}
KIND_OF |= dict.fromkeys(("svm", "number", "mlp", "cnn"), "model")
KIND_OF |= dict.fromkeys(("svm-predictions", "number-predictions"), "predictions")
KIND_OF |= dict.fromkeys(("clusters", "monitored"), "features")
KIND_OF["events-summary"] = "summary"


def stored(group):
    return {key: c.asstr()[:] if c.dtype.kind == "S" else c[:] for key, c in group.items()}


@pytest.mark.parametrize(("name", "kind"), KIND_OF.items())
def test_each_kind_opens(aecli, name, kind):
    facts = api.info(path := HERE / f"{name}.h5")
    assert (facts["kind"], facts["schema_version"], facts["simulated"]) == (kind, 2, True)
    assert kind in aecli("info", path).out
    for table in facts["other_tables"]:
        assert len(api.read_table(path, table)) > 0


@pytest.mark.parametrize(
    ("name", "table", "group"),
    [
        ("hits", None, "hits"),
        ("features", None, "hits"),
        ("features", "load", "tables/load"),
        ("monitored", "alarms", "tables/alarms"),
        ("events", "picks", "picks"),
        ("summary", None, "arrays/specimens"),
        ("calibration", None, "arrays/sensors"),
    ],
)
def test_tables_come_back_whole(name, table, group):
    frame = api.read_table(HERE / f"{name}.h5", table)
    with h5py.File(HERE / f"{name}.h5", locking=False) as plain:
        for key, column in stored(plain[group]).items():
            found = frame[key].fillna("") if column.dtype == object else frame[key]
            np.testing.assert_array_equal(found, column, err_msg=key)


@pytest.mark.parametrize("model", ["svm", "number", "mlp", "cnn"])
def test_a_stored_model_predicts_the_same(tmp_path, model):
    data = HERE / ("hits.h5" if model == "cnn" else "features.h5")
    found = api.predict(HERE / f"{model}.h5", data, tmp_path / "p.h5").hits
    with h5py.File(HERE / f"{model}-predictions.h5", locking=False) as then:
        for key, column in stored(then["arrays/hits"]).items():
            if column.dtype.kind == "f":
                np.testing.assert_allclose(found[key], column, atol=1e-4, err_msg=key)
            else:
                assert found[key].tolist() == column.tolist(), key


def test_an_old_mechanism_is_the_polarity_class_and_no_mechanism(aecli, tmp_path):
    with h5py.File(HERE / "events.h5", locking=False) as plain:
        then = stored(plain["hits"])
    aecli("filter", HERE / "events.h5", "-o", tmp_path / "again.h5", "--keep", "event > 0")
    for path in (HERE / "events.h5", tmp_path / "again.h5"):
        events = api.read_table(path)
        assert events["polarity_class"].tolist() == then["mechanism"].tolist()
        assert events["mechanism"].isna().all() and api.info(path)["mechanisms"] == {}
        np.testing.assert_array_equal(events["polarity"], then["polarity"])


def test_the_empty_mechanism_is_explained_once(aecli, tmp_path):
    events = shutil.copy(HERE / "events.h5", tmp_path)
    assert aecli("export", events, "-o", tmp_path / "e.csv").err.count("polarity_class") == 1


def test_a_feature_that_came_later_asks_to_extract_again():
    features = Collection(HERE / "features.h5")
    with pytest.raises(api.AecliError, match="run aecli extract again"):
        features.require_columns(["first_32_octave_1_db"])
    with pytest.raises(api.AecliError, match="amplitude_db"):
        features.require_columns(["amplitud_db"])


def test_a_new_summary_keeps_the_old_shares_of_mechanisms(tmp_path):
    then = api.read_table(HERE / "events-summary.h5")
    now = api.summarize(HERE / "events.h5", tmp_path / "s.h5").specimens
    for name in ("tensile", "shear", "compaction"):
        assert now[f"{name}_polarity_share"] == pytest.approx(then[f"{name}_event_share"])
