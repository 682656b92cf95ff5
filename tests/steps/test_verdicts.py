"""A model says when it is out of its depth."""

import numpy as np
import pytest

import aecli as api
from aecli.records.signals import Waveforms
from tests.builders import hits_file
from tests.studies import feature_files, tone_files


def specimen(path, level, seed, gain_db=0.0, duration_unit=1.0):
    random = np.random.default_rng(seed)
    size = random.exponential(8, 80)
    table = {
        "amplitude_db": 40 + size + gain_db,
        "absolute_energy_aj": 10 ** ((size + gain_db) / 10) * random.lognormal(0, 0.3, 80),
        "duration_s": 1e-5 * (1 + size) * random.lognormal(0, 0.3, 80) * duration_unit,
        "peak_frequency_hz": random.normal(2e5 + 3e4 * level, 2e4, 80),
        "rock": np.full(80, "ab"[round(level)]),
    }
    return hits_file(path, table, kind="features", labels=["rock"])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    files = [specimen(folder / f"{number}.h5", number % 2, number) for number in range(8)]
    api.train_svm(files, folder / "m.h5", api.SvmSettings(target="rock", split="none", c=(1.0,)))
    return folder / "m.h5"


def verdict_on(model, path):
    predictions = api.predict(model, path, path.with_name("p.h5"))
    row = {name: column[0] for name, column in predictions.verdicts.items()}
    return row, predictions.hits["familiar"].mean()


def test_an_ordinary_specimen_gets_a_verdict_beside_the_runner_up(model, tmp_path):
    row, familiar = verdict_on(model, specimen(tmp_path / "new.h5", 1, 99))
    assert (row["verdict"], row["runner_up"], row["familiar"]) == ("b", "a", True)
    assert row["held_out_score"] == pytest.approx(0.77, abs=0.06)  # Φ(0.75) is the best possible
    assert familiar > 0.9


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"gain_db": 20}, "amplitude_db"),
        ({"gain_db": -20}, "amplitude_db"),
        ({"duration_unit": 1e3}, "duration_s"),
        ({"duration_unit": 1e-6}, "duration_s"),
    ],
)
def test_a_wrong_gain_or_unit_is_undecided_and_named(model, tmp_path, fault, named):
    row, familiar = verdict_on(model, specimen(tmp_path / "new.h5", 1, 99, **fault))
    assert (row["verdict"], row["familiar"]) == ("undecided", False)
    assert named in row["unfamiliar_inputs"]
    assert familiar < 0.7  # a weak hit that is 20 dB too loud can pass for a strong one


def test_a_model_that_guesses_still_says_whether_the_data_is_familiar(tmp_path):
    levels = (0.49, 0.51)  # the two classes are all but equal
    files = [specimen(tmp_path / f"{n}.h5", levels[n % 2], n // 2) for n in range(8)]
    settings = api.SvmSettings(target="rock", split="none", c=(1.0,), gamma=(1.0,))
    model = tmp_path / "m.h5"
    assert not api.train_svm(files, model, settings).validation.beats_guessing
    guessing = "the model has not beaten guessing on its own held-out hits"

    row, _ = verdict_on(model, specimen(tmp_path / "usual.h5", 0.5, 99))
    assert (row["verdict"], row["doubt"], row["familiar"]) == ("undecided", guessing, True)

    row, _ = verdict_on(model, specimen(tmp_path / "in_ms.h5", 0.5, 99, duration_unit=1e3))
    assert (row["verdict"], row["familiar"]) == ("undecided", False)
    assert row["unfamiliar_inputs"] == "duration_s"
    assert row["doubt"].startswith(guessing) and row["doubt"].endswith("unlike the training data")


def test_a_specimen_between_two_classes_is_undecided(model, tmp_path):
    row, _ = verdict_on(model, specimen(tmp_path / "new.h5", 0.5, 99))
    assert (row["verdict"], row["doubt"]) == ("undecided", "no class stands out")


def test_a_cnn_notices_a_wrong_gain(tmp_path):
    files, model = tone_files(tmp_path), tmp_path / "cnn.h5"
    api.train_cnn(files, model, api.CnnSettings(target="pitch", epochs=10, whole_networks=0))
    with api.HitsFile(files[0]) as file:
        rows = [10 * file.waveforms(slice(None)).volts(index) for index in range(len(file))]
    loud = hits_file(tmp_path / "loud.h5", {}, Waveforms.from_rows(rows, 1e6))
    assert verdict_on(model, files[0])[0]["familiar"]
    assert verdict_on(model, loud)[0]["verdict"] == "undecided"


def test_the_other_pencil_series_gets_no_verdict(data, tmp_path):
    for path in sorted((data / "pencil-breaks").glob("*.npy")):
        api.acquire(path, tmp_path / "raw.h5", api.AcquireSettings(sample_rate_hz=1e7))
        labels = api.LabelSettings(manifest=data / "pencil-breaks" / "manifest.csv")
        api.label(tmp_path / "raw.h5", tmp_path / "hits.h5", labels)
        api.extract(tmp_path / "hits.h5", tmp_path / f"{path.stem}.h5")
    settings = api.SvmSettings(target="angle_deg", split="none")
    api.train_svm(sorted(tmp_path.glob("series1*")), tmp_path / "m.h5", settings)
    found = api.predict(tmp_path / "m.h5", sorted(tmp_path.glob("series*")), tmp_path / "p.h5")
    assert found.verdicts["verdict"].tolist() == ["20", "30", "40"] + ["undecided"] * 3


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("select", ("--components", 2)),
        ("select", ("--method", "pearson", "--beta-limit", 0.1)),
        ("select", ("--tune", "--beta-limit", 0.1)),
        ("select", ("--keep", 2, "--beta-limit", 0.1)),
        ("select", ("--split", "none", "--test-share", 0.5)),
        ("train-svm", ("--test-specimens", "a0", "--test-share", 0.5)),
        ("evaluate", ("--noise-sweep-db", 3)),
        ("evaluate", ("--hold-s", 3)),
        ("evaluate", ("--earliest-share", 0.2)),
        ("predict", ("--device", "cuda")),
    ],
    ids=str,
)
def test_a_flag_that_would_do_nothing_is_refused(aecli, model, tmp_path, command, flags):
    given = [model] if command in ("evaluate", "predict") else ["--target", "rock"]
    files = feature_files(tmp_path, "ab", specimens=2, hits=5)
    assert (
        "does nothing" in aecli(command, *given, *files, "-o", tmp_path / "o", *flags, code=2).err
    )


def test_an_empty_list_of_penalties_is_refused(aecli, tmp_path):
    assert "--c is empty" in aecli("train-svm", "f.h5", "-o", tmp_path / "m", "--c", "", code=2).err
