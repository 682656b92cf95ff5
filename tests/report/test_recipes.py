"""The figures that the three published studies show."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import aecli as api
from aecli.learning.evaluation.diagnostics import noise_sweep
from aecli.records.examples import Examples
from aecli.records.learning import Evaluations, Model
from aecli.records.signals import Waveforms
from aecli.report.kinds import FIGURES
from aecli.store.files import StoredFile, save_record
from tests.builders import history, hits_file
from tests.learning.selection.tables import GRADED, graded
from tests.report.records import evaluation

TESTS = Path(__file__).parents[1]
COLUMNS, CLASS = graded(400)


@pytest.fixture
def numbers(tmp_path):
    def call(inputs, kind, **flags):
        api.plot(inputs, tmp_path / "out.csv", api.PlotSettings(kind=kind, **flags))
        return pd.read_csv(tmp_path / "out.csv")

    return call


@pytest.fixture
def features(tmp_path):
    table = COLUMNS | {"grade": CLASS.astype(str)}
    return hits_file(tmp_path / "a.h5", table, kind="features", labels=["grade"])


def selected(features, method, split="none"):
    settings = api.SelectSettings(
        target="grade", task="classes", method=method, split=split, log_scale=False
    )
    api.select(features, features.with_name("selection.h5"), settings)
    return features.with_name("selection.h5")


def evaluated(folder, *models):
    for model in models:
        save_record(folder / model.name, "evaluation", Evaluations((model,)), history(), True)
    return [folder / model.name for model in models]


def test_the_recipes_name_only_figures_that_exist():
    rules = (TESTS.parent / "configs/figures.mk").read_text()
    kinds = set(re.findall(r"^\$\(call figure,[\w-]+,[^,]+,([\w-]+)", rules, re.MULTILINE))
    assert len(kinds) > 12 and kinds <= {kind for each in FIGURES.values() for kind in each}


def test_a_feature_hit_by_hit(numbers, features):
    own = numbers(features, "series", features=("counts",)).query("`class` == 3")
    assert own.hit.tolist() == list(range(1, 81))
    np.testing.assert_allclose(own.counts, COLUMNS["counts"][CLASS == 3])


def test_the_gaps_and_clusters_of_two_step_selection(numbers, features):
    selection, values = selected(features, "two-step"), COLUMNS["absolute_energy_aj"]
    gaps = numbers(selection, "gaps").query("feature == 'absolute_energy_aj'").set_index("between")
    assert gaps.gap["1 to 2"] == pytest.approx((7.9 - 6.0) / np.ptp(values), abs=0.02)
    clusters = numbers(selection, "clusters").query("feature == 'absolute_energy_aj'")
    assert len(clusters) == 400 and np.mean(clusters.cluster == 5 - clusters["class"]) > 0.93
    assert set(numbers(selection, "silhouettes").k) == {2, 3, 4, 5}
    with pytest.raises(api.AecliError, match="--method pearson"):
        numbers(selection, "correlations")


def test_the_pearson_matrix_and_the_principal_components(numbers, features):
    x = pd.DataFrame(COLUMNS)
    matrix = numbers(selected(features, "pearson"), "correlations").set_index("feature")
    np.testing.assert_allclose(matrix.loc[list(GRADED), list(GRADED)], x.corr())
    found = numbers(selected(features, "pca"), "components").set_index("feature").loc[list(GRADED)]
    np.testing.assert_allclose(abs(found.T), abs(PCA(4).fit(x / x.std()).components_), atol=1e-6)


def test_the_hits_of_a_split(numbers, features):
    selection = selected(features, "sensitivity", "random")
    sides = numbers(selection, "split", hits=features)
    assert pd.crosstab(sides["class"], sides.side).to_numpy().tolist() == [[24, 56]] * 5
    with pytest.raises(api.AecliError, match="--hits FILE"):
        numbers(selection, "split")


@pytest.mark.parametrize("name", ["schema_1/cnn", "schema_2/cnn", "schema_2/mlp"])
def test_the_layers_hold_all_of_a_networks_weights(numbers, name):
    layers = numbers(TESTS / f"{name}.h5", "layers")
    with StoredFile(TESTS / f"{name}.h5") as file:
        model = file.record(Model)
    weights = [each[0].size for key, each in model.fitted.arrays.items() if "." in key]
    assert layers.parameters.sum() == sum(weights)
    assert str(layers.output.iloc[-1]) == str(len(model.classes))


def test_a_waveform_in_noise(numbers, tmp_path):
    tone = Waveforms.from_rows([np.sin(np.arange(1500.0))], 1e6, 1e-3)
    found = numbers(
        hits_file(tmp_path / "h.h5", {"counts": [1]}, tone), "noise", noise_sweep_db=(0, -6)
    )
    powers = found.groupby("snr_db").signal_v.var() / 0.5e-6
    assert powers[[np.inf, 0, -6]].tolist() == pytest.approx([1, 2, 4.98], rel=0.1)


def test_each_scored_hit(numbers, tmp_path):
    hits = numbers(evaluated(tmp_path, evaluation()), "hits")
    assert len(hits) == 300 and np.mean(hits.truth == hits.predicted) == 0.75


def swept(truth, decided):
    """The noise sweep of a model that says `decided`. A hit's row stands for its waveform."""
    task = SimpleNamespace(decide=decided.take, main_scores=lambda y, _: {"hits": len(y)})
    trial = SimpleNamespace(
        task=task,
        predictor=SimpleNamespace(scorer=lambda rows, *_: rows),
        test=Examples({}, truth, tuple("abc"), np.arange(len(truth)), read_waveforms=np.copy),
    )
    return noise_sweep([trial], [0], seed=0)


def test_a_class_that_is_only_predicted_lowers_no_mean_of_the_noise_sweep():
    truth = np.repeat([0, 1], 10)
    assert swept(truth, np.append(2, truth[1:]))["recall"].tolist() == pytest.approx([0.95] * 2)


def test_a_noise_sweep_of_many_hits_scores_a_sample_from_all_over():
    truth = np.repeat([0, 1], 30_000)
    found = swept(truth, np.where(np.arange(60_000) < 45_000, truth, 0))
    assert found["hits"].tolist() == [20_000] * 2
    assert found["recall"].tolist() == pytest.approx([0.75] * 2, abs=0.01)


def test_several_evaluations_are_drawn_together(numbers, tmp_path):
    sweep = {"snr_db": np.array([np.inf, 0]), "accuracy": np.array([0.9, 0.8])}
    models = evaluation(name="eca"), evaluation(name="cbam", noise_sweep=sweep)
    paths = evaluated(tmp_path, *models)
    save_record(both := tmp_path / "both", "evaluation", Evaluations(models), history(), True)
    assert numbers(paths, "curves").model.tolist() == ["eca"] * 5 + ["cbam"] * 5
    for files in (paths, both):
        assert numbers(files, "noise").accuracy.tolist() == [0.75, 0.6, 0.4, 0.9, 0.8]
    assert len(numbers([paths[1], both], "noise", model=f"cbam in {both}")) == 2
    assert set(numbers(paths, "tsne")["map"]) == {"eca: pooled", "cbam: pooled"}
    with pytest.raises(api.AecliError, match="no t-SNE of svm"):
        numbers(paths + evaluated(tmp_path, evaluation(name="svm", embeddings={})), "tsne")


@pytest.mark.parametrize(
    "tuning",
    [
        {"trees": [10, 100], "balanced_accuracy": [0.7, 0.8]},
        {"rule": ["gini", "entropy"], "loss": [0.4, np.nan]},
        {"epoch": [1, 2], "deviance": [0.4, 0.3]},
    ],
)
def test_a_model_may_have_a_tuning_table_of_its_own(tmp_path, tuning):
    with StoredFile(TESTS / "schema_2/svm.h5") as file:
        model = file.record(Model)
    fitted = replace(model.fitted, curves={name: np.array(each) for name, each in tuning.items()})
    save_record(tmp_path / "m.h5", "model", replace(model, fitted=fitted), history(), True)
    texts = [text.get_text() for axes in api.figure(tmp_path / "m.h5").axes for text in axes.texts]
    assert {str(each) for each in next(iter(tuning.values()))} <= set(texts)
