import csv
import json

import numpy as np
import pytest

from aecli.records.signals import Waveforms
from tests.builders import hits_file
from tests.studies import FEATURES, feature_files, tone_files

MEASURED = {"extraction": {"bands_hz": [0, 1e5], "rule_version": 1}, "convention": "vallen"}


@pytest.fixture
def model(aecli, tmp_path):
    from aecli import HitsFile

    files = feature_files(tmp_path)
    for path in files:
        with HitsFile(path) as file:
            table = file.table()
        table |= {"sample_rate_hz": np.full(40, 5e6), "threshold_v": np.full(40, 100.47e-6)}
        hits_file(path, table, kind="features", **MEASURED)
    aecli("train-svm", *files, "-o", tmp_path / "model.h5", "--target", "rock", "--c", 1)
    return tmp_path / "model.h5"


def new_specimen(path, rate=5e6, threshold_v=100e-6, **meta):
    x = np.random.default_rng(5).normal(size=(3, 50)) + np.array([[6], [0], [0]])
    table = dict(zip(FEATURES, x, strict=True))
    table |= {"sample_rate_hz": np.full(50, rate), "threshold_v": np.full(50, threshold_v)}
    return hits_file(path, table, kind="features", **(MEASURED | meta))


def test_an_unlabelled_specimen_gets_classes_probabilities_and_a_verdict(aecli, model, tmp_path):
    aecli("predict", model, new_specimen(tmp_path / "new.h5"), "-o", tmp_path / "p.h5")
    (verdict,) = json.loads(aecli("info", tmp_path / "p.h5", "--json").out)["verdicts"]
    assert (verdict["specimen"], verdict["verdict"], verdict["hits"]) == ("new", "c", 50)
    aecli("export", tmp_path / "p.h5", "-o", tmp_path / "p.csv")
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert len(rows) == 50
    for row in rows:
        chances = {name: float(row[f"probability_{name}"]) for name in "abc"}
        assert sum(chances.values()) == pytest.approx(1)
        assert row["predicted"] == max(chances, key=chances.get)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"rate": 2e6}, "sample rate 2,000,000 Hz against 5,000,000 Hz"),
        ({"threshold_v": 1e-3}, "threshold 60.0 dB against 40.0 dB"),
        ({"convention": "astm"}, "feature convention astm against vallen"),
        ({"extraction": {"bands_hz": [0, 2e5], "rule_version": 1}}, "bands_hz"),
    ],
)
def test_other_conditions_are_refused_by_name(aecli, model, tmp_path, change, named):
    command = ["predict", model, new_specimen(tmp_path / "new.h5", **change), "-o", tmp_path / "p"]
    assert named in aecli(*command, code=1).err
    assert not (tmp_path / "p").exists()
    assert named in aecli(*command, "--allow-mismatch").err
    pooled = ["train-svm", tmp_path / "a0.h5", tmp_path / "new.h5", "-o", tmp_path / "m"]
    assert named in aecli(*pooled, "--target", "rock", code=1).err


def test_a_specimen_with_no_values_gets_no_verdict(aecli, model, tmp_path):
    empty = hits_file(tmp_path / "e.h5", dict.fromkeys(FEATURES, (np.nan,) * 3), kind="features")
    assert "has no value" in aecli("predict", model, empty, "-o", tmp_path / "p", code=1).err


def test_a_cnn_is_trained_scored_swept_and_applied(aecli, tmp_path):
    files, model, scores = tone_files(tmp_path), tmp_path / "cnn.h5", tmp_path / "scores.h5"
    aecli("train-cnn", *files, "-o", model, "--target", "pitch", "--epochs", 20)
    assert not list(tmp_path.glob("*.checkpoint"))
    sweep = ["--noise-sweep-db", "30,-40"]
    aecli("evaluate", model, *files, "-o", scores, "--report", tmp_path / "r.html", *sweep)
    facts = json.loads(aecli("info", scores, "--json").out)
    assert facts["balanced_accuracy"] == facts["baselines"]["forest"]["balanced_accuracy"] == 1
    clean, mild, drowned = (row["accuracy"] for row in facts["noise_sweep"])
    assert clean == 1 and mild > 0.9 and drowned < 0.75
    assert "t-SNE" in (tmp_path / "r.html").read_text()
    assert " low " in aecli("predict", model, files[0], "-o", tmp_path / "p.h5").out


def test_a_dc_offset_does_not_teach_the_forest_beside_a_cnn(aecli, tmp_path):
    random, files = np.random.default_rng(0), []
    for number in range(6):
        rows = random.normal(1000 + 4000 * (number % 2), 50, (60, 256)).astype(np.int16)
        table, waveforms = {"rock": ["ab"[number % 2]] * 60}, Waveforms.from_rows(rows, 1e6, 1e-6)
        files.append(hits_file(tmp_path / f"{number}.h5", table, waveforms, labels=["rock"]))
    aecli("train-cnn", *files, "-o", tmp_path / "cnn.h5", "--target", "rock", "--epochs", 1)
    aecli("evaluate", tmp_path / "cnn.h5", *files, "-o", tmp_path / "scores.h5", "--no-tsne")
    facts = json.loads(aecli("info", tmp_path / "scores.h5", "--json").out)
    assert facts["baselines"]["forest"]["balanced_accuracy"] < 0.7
