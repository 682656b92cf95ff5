"""Learning a number that each specimen has one of."""

import numpy as np
import pytest

import aecli as api
from aecli.errors import AecliError
from aecli.learning.targets import as_numbers, natural_task
from aecli.learning.tasks.number import Regression
from aecli.records.learning import NumberScale
from tests.builders import hits_file
from tests.studies import FEATURES

QUICK = {"svm": ("--c", 1, "--gamma", 0.3), "mlp": ("--whole-networks", 0)}


def strengths(path, specimens, seed, hits=30):
    """A hit's amplitude is its specimen's strength / 10, with a scatter as large as theirs."""
    random, number = np.random.default_rng(seed), np.repeat(np.arange(specimens), hits)
    strength = random.uniform(50, 150, specimens).round(1)[number]
    table = {name: random.normal(size=len(number)) for name in FEATURES}
    table["amplitude_db"] = random.normal(strength / 10, 3)
    table |= {"specimen": [f"{seed}-{n}" for n in number], "strength": strength.astype(str)}
    return hits_file(path, table, kind="features", labels=["strength"])


@pytest.mark.parametrize("kind", QUICK)
def test_intervals_cover_unseen_specimens(aecli, tmp_path, kind):
    known, new = strengths(tmp_path / "a.h5", 24, 0), strengths(tmp_path / "b.h5", 100, 1)
    model, scores = tmp_path / "m.h5", tmp_path / "e.h5"
    train = [f"train-{kind}", known, "-o", model, "--target", "strength", "--split", "none"]
    assert "learnt as a number" in aecli(*train, *QUICK[kind]).err
    aecli("evaluate", model, new, "-o", scores)
    facts = api.info(scores)
    # With as much scatter as signal, the best R² for a hit is about 0.5.
    assert facts["r2"] == pytest.approx(0.47, abs=0.1)
    assert facts["mean_absolute_error"] < facts["baselines"]["constant"]["mean_absolute_error"]
    assert facts["coverage"] == pytest.approx(0.9, abs=0.06)
    # The mean of 30 hits is good to 5.5, if its pull towards the overall mean is undone.
    assert facts["per_specimen"]["root_mean_square_error"] < 8
    assert facts["per_specimen"]["coverage"] > 0.8
    assert facts["importance"][0]["features"] == "amplitude_db"


def test_a_number_is_selected_cross_validated_drawn_and_predicted(aecli, tmp_path):
    data, selection, model = (
        strengths(tmp_path / "a.h5", 9, 0),
        tmp_path / "s.h5",
        tmp_path / "m.h5",
    )
    aecli("select", data, "-o", selection, "--target", "strength", "--tune", "--compare")
    betas = {row["feature"]: row["beta"] for row in api.info(selection)["figures"]}
    assert betas["amplitude_db"] > 0.8
    aecli("train-svm", data, "-o", model, "--selection", selection, *QUICK["svm"])
    aecli(
        "evaluate", model, data, "-o", tmp_path / "e.h5", "--folds", 3, "--report", tmp_path / "r"
    )
    assert len(api.info(tmp_path / "e.h5")["specimens"]) == 9
    assert "with a mean absolute error of" in (tmp_path / "r").read_text("utf-8")
    hits = api.predict(model, data, tmp_path / "p.h5").hits
    assert (hits["predicted_low"] < hits["predicted"]).all()
    aecli("plot", tmp_path / "p.h5", "-o", tmp_path / "p.csv")
    aecli("plot", selection, "-o", tmp_path / "c.csv", "--kind", "comparison")


@pytest.mark.parametrize(
    ("values", "specimens", "task"),
    [
        (["0", "25", "50", "75", "100"], 5, "classes"),
        (["1", "2", "3", "4", "5", "6"], 18, "classes"),
        (["91", "85", "102", "77", "96", "88"], 7, "number"),
        (["9.1", "8.5", "10.2", "7.7"], 4, "number"),
    ],
)
def test_nearly_a_value_a_specimen_is_a_number(values, specimens, task):
    assert natural_task(np.array(values), specimens, False, "x") == task


def test_nearly_a_name_a_specimen_is_refused():
    with pytest.raises(AecliError, match="would learn the specimens"):
        natural_task(np.array(list("abcdefg")), 8, False, "x")


def test_a_stretch_has_an_interval_that_spans_its_changing_number():
    task = Regression(NumberScale(0.5, 0.3, 0, 1, hit_margin=0.02, bounded=True))
    verdict = task.verdict({"predicted": np.linspace(0.1, 0.5, 41)}, over_time=True)
    figures = [verdict[name] for name in ("estimate_low", "estimate", "estimate_high")]
    assert figures == pytest.approx([0.1, 0.3, 0.5])


@pytest.mark.parametrize("label", ["weak", "nan", "inf"])
def test_a_label_that_is_not_a_finite_number_is_refused(label):
    with pytest.raises(AecliError, match=f"it has the value '{label}'"):
        as_numbers(np.array(["", "80", label]), "strength")
