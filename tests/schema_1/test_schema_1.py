"""Simulated files of schema 1 must open, whole, in every later release."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import aecli as api
from aecli.steps.modelling.models import load_model
from aecli.steps.modelling.processing import acquiring

HERE = Path(__file__).parent
KINDS = {name: name for name in ("recording", "hits", "features", "selection", "evaluation")}
KINDS |= {"svm": "model", "mlp": "model", "cnn": "model", "svm-predictions": "predictions"}


@pytest.mark.parametrize(("name", "kind"), KINDS.items())
def test_each_kind_opens(aecli, tmp_path, name, kind):
    facts = api.info(HERE / f"{name}.h5")
    assert (facts["kind"], facts["schema_version"], facts["simulated"]) == (kind, 1, True)
    assert facts["history"][0]["command"] == "acquire"
    assert kind in aecli("info", HERE / f"{name}.h5").out
    aecli("plot", HERE / f"{name}.h5", "-o", tmp_path / "numbers.csv")
    assert len((tmp_path / "numbers.csv").read_text("utf-8").splitlines()) > 1


def test_samples_and_columns_come_back_whole():
    with (
        h5py.File(HERE / "recording.h5", locking=False) as plain,
        api.RecordingFile(HERE / "recording.h5") as ours,
    ):
        np.testing.assert_array_equal(ours.read(0, ours.samples), plain["samples"][:], strict=True)
    for name in ("features.h5", "hits.h5"):
        with h5py.File(HERE / name, locking=False) as plain, api.HitsFile(HERE / name) as ours:
            for found, group in (
                (ours.table(), "hits"),
                (ours.side_tables()["load"], "tables/load"),
            ):
                for key, column in plain[group].items():
                    stored = column.asstr()[:] if column.dtype.kind == "S" else column[:]
                    np.testing.assert_array_equal(found[key], stored)
            if ours.has_waveforms:
                samples = ours.waveforms(slice(None)).samples
                np.testing.assert_array_equal(samples, plain["waveforms/samples"][:], strict=True)


@pytest.mark.parametrize(
    ("kind", "data"), [("svm", "features"), ("mlp", "features"), ("cnn", "hits")]
)
def test_a_stored_model_predicts_the_same(tmp_path, kind, data):
    found = api.predict(HERE / f"{kind}.h5", HERE / f"{data}.h5", tmp_path / "p.h5")
    with h5py.File(HERE / f"{kind}-predictions.h5") as then:
        assert found.hits["predicted"].tolist() == then["arrays/hits/predicted"].asstr()[:].tolist()
        for name in found.classes:
            column = f"probability_{name}"
            np.testing.assert_allclose(found.hits[column], then["arrays/hits"][column], atol=1e-4)


def test_extract_still_gives_the_stored_features(tmp_path):
    api.extract(HERE / "hits.h5", tmp_path / "f.h5")
    with api.HitsFile(HERE / "features.h5") as then, api.HitsFile(tmp_path / "f.h5") as now:
        stored, found = then.table(), now.table(then.columns)
    for name, column in stored.items():
        if column.dtype.kind == "f":  # spectra are computed in single precision
            slack = 1e-5 * np.abs(column[np.isfinite(column)]).max(initial=0)
            np.testing.assert_allclose(found[name], column, rtol=1e-5, atol=slack, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], column, err_msg=name)


def test_a_model_passes_on_no_pretrigger_that_its_files_never_had():
    settings = acquiring(load_model(HERE / "svm.h5"), api.AcquireSettings(), "new.flac")
    assert settings.pretrigger_us is None
