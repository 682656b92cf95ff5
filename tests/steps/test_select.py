import numpy as np
import pandas as pd
import pytest

from aecli.learning.selection.clusters import CLUSTERERS
from aecli.learning.selection.methods import SELECTORS
from aecli.records.learning import Selection
from aecli.settings.learning import SelectSettings
from aecli.steps.modelling.select import select
from aecli.store.files import StoredFile
from tests.builders import hits_file
from tests.learning.selection.tables import graded

MOISTURE = ("energy_db", "duration_s", "counts", "rise_time_s", "arrival_s", "amplitude_db")


@pytest.fixture
def as_published(data, tmp_path):
    """Select on the whole made-up moisture table, without logarithms."""
    frame = pd.read_csv(data / "made-up" / "moisture-table.csv")
    table = {name: frame[name].tolist() for name in frame}
    path = hits_file(tmp_path / "moisture.h5", table, kind="features")
    recipe = {"target": "moisture", "features": MOISTURE, "split": "none", "log_scale": False}
    return lambda **more: select(path, tmp_path / "out.h5", SelectSettings(**recipe, **more)).choice


@pytest.mark.parametrize("clusterer", ["auto", *CLUSTERERS])
def test_two_step_gives_the_published_r_and_features(as_published, clusterer):
    choice = as_published(method="two-step", clusterer=clusterer)
    assert choice.figures["r"].tolist() == [0, 0, 0, 2, 4, 2]
    assert choice.selected == ("energy_db", "duration_s", "counts", "amplitude_db")
    assert choice.figures["reason"][3].startswith("E is 300")
    assert choice.figures["reason"][4].endswith("r is above 3")
    assert choice.class_means[0] == pytest.approx([0.95, 0.79, 0.60, 0.38, 0.16], abs=0.01)


def test_k_means_gives_the_known_errors(as_published):
    # Counts is left out: random starts give it 170, from a looser partition than the optimum.
    e = as_published(method="two-step", clusterer="k-means").figures["e"]
    assert e[[0, 1, 3, 5]].tolist() == [30, 61, 387, 247]


def test_sensitivity_gives_the_known_betas(as_published):
    choice = as_published(beta_limit=0.05)
    known = [0.328, 0.420, 0.110, 0.080, 0.002, 0.060]
    assert choice.figures["beta"] == pytest.approx(known, abs=5e-4)
    assert set(MOISTURE) - set(choice.selected) == {"arrival_s"}


def study(path, spoil=()):
    """Six specimens of five grades. The features of the specimens `spoil` are noise."""
    columns, y = graded(600)
    specimen = np.repeat(list("ABCDEF"), 100)
    for values in columns.values():
        values[np.isin(specimen, spoil)] = np.random.default_rng(1).normal(50, 20, 100 * len(spoil))
    table = columns | {"specimen": specimen, "grade": y.astype(str), "time_s": np.arange(600.0)}
    return hits_file(path, table, kind="features", labels=["grade"])


def stored(path):
    with StoredFile(path, "selection") as file:
        return file.record(Selection)


@pytest.mark.parametrize("method", SELECTORS)
def test_every_features_figures_are_printed_and_stored(aecli, tmp_path, method):
    source, output = study(tmp_path / "in.h5"), tmp_path / "out.h5"
    lines = aecli("select", source, "-o", output, "--target", "grade", "--method", method).out
    selection = stored(output)
    figures = selection.choice.figures
    assert figures["feature"].tolist() == list(graded(5)[0])
    for name, reason in zip(figures["feature"], figures["reason"], strict=True):
        assert any(line.startswith(name) and reason in line for line in lines.splitlines())
    assert selection.choice.limits.keys() <= figures.keys()
    assert (selection.split.method, len(selection.split.test_specimens)) == ("specimen", 2)
    assert SelectSettings(**selection.settings).method == method


@pytest.mark.parametrize("method", SELECTORS)
def test_held_out_specimens_change_nothing(tmp_path, method):
    settings = SelectSettings(target="grade", method=method, tune=True, test_specimens=("B", "E"))
    clean = select(study(tmp_path / "a.h5"), tmp_path / "out.h5", settings).choice
    spoiled = select(study(tmp_path / "b.h5", ["B", "E"]), tmp_path / "out.h5", settings).choice
    np.testing.assert_equal(spoiled.figures, clean.figures)
    np.testing.assert_equal(spoiled.details, clean.details)


def test_the_comparison_is_printed_and_stored(aecli, tmp_path):
    source, output = study(tmp_path / "in.h5"), tmp_path / "out.h5"
    printed = aecli("select", source, "-o", output, "--target", "grade", "--compare").out
    comparison = stored(output).comparison
    assert comparison["method"].tolist() == [*SELECTORS, "none"]
    assert (comparison["balanced_accuracy"] > 0.9).all()
    assert (comparison["select_s"][:4] > 0).all()
    assert all(f"\n{method} " in printed for method in comparison["method"])


def test_an_empty_selection_shows_the_figures_and_fails(aecli, tmp_path):
    source, output = study(tmp_path / "in.h5"), tmp_path / "out.h5"
    result = aecli("select", source, "-o", output, "--target", "grade", "--beta-limit", 0.9, code=1)
    assert result.out.count("beta is below 0.9") == 6
    assert all(word in result.err for word in ("in.h5", "--keep", "--tune"))
    assert not output.exists()


@pytest.mark.parametrize(
    ("arguments", "code", "finding"),
    [
        ([], 2, "no --target"),
        (["--target", "grad"], 1, "Use 'grade'"),
        (["--target", "grade", "--features", "count"], 1, "Use 'counts'"),
        (["--target", "grade", "--keep", 2, "--tune"], 2, "only one"),
    ],
)
def test_bad_settings_are_refused(aecli, tmp_path, arguments, code, finding):
    source, output = study(tmp_path / "in.h5"), tmp_path / "out.h5"
    assert finding in aecli("select", source, "-o", output, *arguments, code=code).err
    assert not output.exists()
