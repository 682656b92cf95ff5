import csv
import json

import numpy as np
import pandas as pd
import pytest

import aecli as api
from aecli.records.signals import Waveforms
from tests.builders import hits_file
from tests.studies import FEATURES, feature_files, tone_files

MEASURED = {"extraction": {"bands_hz": [0, 1e5], "rule_version": 1}, "convention": "vallen"}


@pytest.fixture
def model(aecli, tmp_path):
    files = feature_files(tmp_path)
    for path in files:
        with api.HitsFile(path) as file:
            table = file.table()
        table |= {"sample_rate_hz": np.full(40, 5e6), "threshold_v": np.full(40, 100.47e-6)}
        hits_file(path, table, kind="features", **MEASURED)
    aecli("train-svm", *files, "-o", tmp_path / "model.h5", "--target", "rock", "--c", 1)
    return tmp_path / "model.h5"


def new_specimen(path, rate=5e6, threshold_v=100e-6, **meta):
    x = np.random.default_rng(5).normal(size=(3, 50)) + np.array([[6], [0], [0]])
    table = dict(zip(FEATURES, x, strict=True)) | {"rock": np.full(50, "c")}
    table |= {"sample_rate_hz": np.full(50, rate), "threshold_v": np.full(50, threshold_v)}
    return hits_file(path, table, kind="features", **(MEASURED | meta))


def test_a_new_specimen_gets_classes_probabilities_and_a_verdict(aecli, model, tmp_path):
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
    assert [row["f1"] > 0.9 for row in facts["noise_sweep"]] == [True, True, False]
    assert "t-SNE" in (tmp_path / "r.html").read_text()
    aecli("plot", scores, "--kind", "tsne", "-o", tmp_path / "maps.csv")
    assert pd.read_csv(tmp_path / "maps.csv").layer.iloc[-1] == "pooled at 30 dB"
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


def burst_file(path, hertz, seed):
    """Simulated counts at 1 MHz, amplified by 40 dB, with 60 bursts of varied size."""
    random, time = np.random.default_rng(seed), np.arange(600) / 1e6
    samples = random.normal(0, 3, 300_000)
    for start in range(2000, 299_000, 5000):
        size = 150 * 10 ** (min(random.exponential(6), 35) / 20) if start % 3 else 60
        pitch = 2 * np.pi * hertz * random.lognormal(0, 0.05)
        samples[start : start + 600] += size * np.sin(pitch * time) * np.exp(-time / 6e-5)
    samples.astype("<i2").tofile(path)
    return path


def test_monitor_goes_on_past_the_first_hits_that_trained_its_model(aecli, tmp_path):
    reading = ("--sample-rate-hz", 1e6, "--volts-per-count", 1e-4, "--gain-db", 40)
    known = [tmp_path / f"s{n}.h5" for n in range(4)]
    for n, features in enumerate(known):
        raw = burst_file(features.with_suffix(".raw"), (60_000, 150_000)[n % 2], n)
        aecli("acquire", raw, "-o", tmp_path / "a.h5", *reading, "--label", f"f={n % 2}")
        cutting = ("--threshold-db", 32, "--first-hits", 12)
        aecli("detect-hits", tmp_path / "a.h5", "-o", tmp_path / "b.h5", *cutting)
        aecli("extract", tmp_path / "b.h5", "-o", features)
    model, output = tmp_path / "m.h5", tmp_path / "out.h5"
    aecli("train-svm", *known, "-o", model, "--target", "f", "--split", "none", "--c", 1)
    raw = burst_file(tmp_path / "new.raw", 150_000, 9)
    aecli("monitor", raw, "-o", output, *reading, "--threshold-db", 32)
    every = api.info(output)["hits"]
    aecli("monitor", raw, "-o", output, "--model", model)
    assert api.info(output)["hits"] == every > 12
    assert len(api.predict(model, raw, tmp_path / "p.h5").hits["time_s"]) == 12


def test_a_raw_file_gets_the_models_own_setup_in_predict_and_monitor(aecli, tmp_path):
    reading = ("--sample-rate-hz", 1e6, "--volts-per-count", 1e-4, "--gain-db", 40)
    steps = [
        ("detect-hits", "--threshold-db", 32, "--hdt-us", 100),
        ("filter", "--keep", "counts >= 6"),
        ("extract", "--rolloff", 0.9),
    ]

    def by_hand(name, hertz, seed):
        made = [burst_file(tmp_path / f"{name}.raw", hertz, seed)]
        for number, (command, *flags) in enumerate([("acquire", *reading), *steps]):
            made.append(tmp_path / f"{name}.{number}.h5")
            aecli(
                command, made[-2], "-o", made[-1], *flags, *["--label", f"f={hertz}"] * (not number)
            )
        return made

    known = [by_hand(f"s{n}", (60_000, 150_000)[n % 2], n)[-1] for n in range(4)]
    model, output = tmp_path / "m.h5", tmp_path / "out" / "p.h5"
    aecli("train-svm", *known, "-o", model, "--target", "f", "--split", "none", "--c", 1)
    raw, recording, hits, _, features = by_hand("new", 150_000, 9)
    right = api.predict(model, features, output)
    assert right.verdicts["verdict"].tolist() == ["150000"]
    assert len(right.hits["time_s"]) < api.info(hits)["hits"]
    assert "--gain-db 40" in aecli("predict", model, raw, "-o", output).err
    found = [api.read_table(output)]
    found += [pd.DataFrame(api.predict(model, each, output).hits) for each in (recording, hits)]
    assert list(output.parent.iterdir()) == [output]
    aecli("monitor", raw, "-o", tmp_path / "live.h5", "--model", model)
    for table in (*found, api.read_table(tmp_path / "live.h5")):
        for name in ("time_s", "probability_60000", "applicable"):
            np.testing.assert_allclose(table[name], right.hits[name], atol=1e-6)
    twin = burst_file(output.with_name(raw.name), 60_000, 10)
    assert (
        "is of specimen new, and so" in aecli("predict", model, raw, twin, "-o", output, code=1).err
    )
    error = aecli("predict", model, raw, "-o", output, "--gain-db", 46, code=1).err
    assert "new.raw: specimen new differs" in error and "gain (dB) 46.0 against 40.0" in error
