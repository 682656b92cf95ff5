"""Studies in which the classes are alike, and only a leak could score above chance."""

import numpy as np
import pandas as pd
import pytest

import aecli as api
from aecli.records.signals import Waveforms
from tests.builders import hits_file
from tests.studies import FEATURES, feature_files

QUICK = ("--target", "rock", "--c", 1, "--gamma", 1)


def pretrigger_study(folder):
    """Eight specimens from one distribution, with 256 or 300 samples before the trigger."""
    random, time, paths = np.random.default_rng(0), np.arange(700), []
    for number in range(8):
        pretrigger = (256, 300)[number % 2]
        rows = random.normal(0, 20, (30, pretrigger + 700))
        pitch, size = random.uniform(0.4, 0.9, (30, 1)), random.uniform(1000, 3000, (30, 1))
        rows[:, pretrigger:] += size * np.sin(pitch * time) * np.exp(-time / 80)
        waveforms = Waveforms.from_rows(
            list(rows.astype(np.int16)), 1e6, 1e-6, pretrigger=pretrigger
        )
        table = {"time_s": np.sort(random.uniform(0, 99, 30)), "threshold_v": np.full(30, 2e-4)}
        table["rock"] = np.full(30, "ab"[number % 2])
        paths.append(hits_file(folder / f"h{number}.h5", table, waveforms, labels=["rock"]))
    return paths


def test_a_pretrigger_that_differs_by_class_teaches_no_model(aecli, tmp_path):
    hits, model, scores = pretrigger_study(tmp_path), tmp_path / "m.h5", tmp_path / "e.h5"
    features = [tmp_path / f"f{number}.h5" for number in range(8)]
    for source, output in zip(hits, features, strict=True):
        api.extract(source, output)
    for command, files, more in (
        ("train-svm", features, QUICK),
        ("train-cnn", hits, ("--target", "rock", "--epochs", 8, "--whole-networks", 0)),
    ):
        assert "pre-trigger" in aecli(command, *files, "-o", model, *more, code=1).err
        aecli(command, *files, "-o", model, *more, "--allow-mismatch")
        assert not {"arrival_s", "aic_onset_s"} & set(api.info(model)["features"])
        quick = ("--no-tsne", "--noise-sweep-db", "") if command == "train-cnn" else ()
        aecli("evaluate", model, *files, "-o", scores, "--allow-mismatch", *quick)
        facts = api.info(scores)
        assert facts["balanced_accuracy"] < 0.7
        assert facts["baselines"]["forest"]["balanced_accuracy"] < 0.7


def one_table(path, change):
    """The features of twelve specimens in one CSV. Each is a tight cloud, whatever its class."""
    random, number = np.random.default_rng(1), np.repeat(np.arange(12), 30)
    frame = pd.DataFrame({"specimen": [f"s{n}" for n in number], "rock": number % 2})
    frame["time_s"], frame["threshold_db"] = np.tile(np.arange(30.0), 12), 40
    for name, centre in (("amplitude_db", 60), ("counts", 100), ("absolute_energy_aj", 500)):
        frame[name] = centre * (1 + random.normal(random.normal(0, 0.1, 12)[number], 0.003))
    change(frame).to_csv(path.with_suffix(".csv"), index=False)
    api.acquire(path.with_suffix(".csv"), path.with_suffix(".hits"))
    api.extract(path.with_suffix(".hits"), path)
    return path


def test_thresholds_are_compared_by_specimen_despite_a_stray_row(aecli, tmp_path):
    def by_class(frame):
        frame["threshold_db"] += 10 * frame["rock"]
        frame.loc[45, "threshold_db"] = 40
        return frame

    data = one_table(tmp_path / "f.h5", by_class)
    for command in (("train-svm", *QUICK), ("select", "--target", "rock")):
        error = aecli(*command, data, "-o", tmp_path / "m.h5", code=1).err
        assert "threshold 50.0 dB against 40.0 dB" in error


def test_a_name_in_two_letter_cases_is_one_specimen(aecli, tmp_path):
    def two_cases(frame):
        frame.loc[::2, "specimen"] = frame["specimen"].str.upper()
        return frame

    data = one_table(tmp_path / "f.h5", two_cases)
    aecli("train-svm", data, "-o", tmp_path / "m.h5", *QUICK, "--gamma", 100)
    aecli("evaluate", tmp_path / "m.h5", data, "-o", tmp_path / "e.h5", "--folds", 5, "--no-forest")
    facts = api.info(tmp_path / "e.h5")
    assert len(facts["specimens"]) == 12
    assert facts["balanced_accuracy"] < 0.7


@pytest.mark.parametrize("split", ["specimen", "blocks", "none"])
def test_a_copy_with_shifted_times_is_not_a_new_specimen(aecli, tmp_path, split):
    files, model = feature_files(tmp_path), tmp_path / "m.h5"
    aecli("train-svm", *files, "-o", model, *QUICK, "--split", split)
    with api.HitsFile(tmp_path / f"{api.info(model)['train_specimens'][0]}.h5") as file:
        table = file.table(["time_s", "rock", *FEATURES])
    table["time_s"] += 1000
    copy = hits_file(tmp_path / "copy.h5", table, kind="features", labels=["rock"])
    assert "same hits" in aecli("train-svm", *files, copy, "-o", tmp_path / "n", *QUICK, code=1).err
    assert "trained the model" in aecli("evaluate", model, copy, "-o", tmp_path / "e", code=1).err
    assert api.predict(model, copy, tmp_path / "p.h5").hits["trained_on"].all()


def test_a_feature_that_one_class_hardly_ever_has_is_left_out(aecli, tmp_path):
    files = feature_files(tmp_path, "ab", effect=0)
    for path in files[:4]:
        with api.HitsFile(path) as file:
            table = file.table(["time_s", "rock", *FEATURES])
        table["skewness"][2:] = np.nan
        hits_file(path, table, kind="features", labels=["rock"])
    aecli("train-svm", *files, "-o", tmp_path / "m.h5", *QUICK)
    assert api.info(tmp_path / "m.h5")["features"] == ["amplitude_db", "spectral_skewness"]
