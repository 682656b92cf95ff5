import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from aecli.errors import AecliError, UsageError
from aecli.learning.inputs import apply_scaling
from aecli.learning.selection.methods import SELECTORS, choose, compare
from aecli.learning.selection.selectors import drop_correlated, middle_thirds
from aecli.records.meta import Stage
from aecli.settings.learning import SelectSettings
from tests.learning.selection.tables import examples, graded

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def chosen(columns, y, stages=None, **settings):
    names = [name for name in columns if name not in ("specimen", "time_s")]
    settings = SelectSettings(**{"log_scale": False} | settings)
    return choose(examples(columns, y, stages=stages), names, "specimen", settings)


def test_the_published_pearson_matrix_drops_energy_and_counts():
    upper = np.zeros((6, 6))
    upper[np.triu_indices(6, 1)] = [
        *(0.8999, 0.9129, 0.6856, -0.0350, 0.8657),
        *(0.9028, 0.8140, -0.1541, 0.8447),
        *(0.7464, -0.1123, 0.8152),
        *(-0.1400, 0.6372),
        -0.0455,
    ]
    assert list(drop_correlated(upper + upper.T + np.eye(6), 0.85)) == [0, 2]


def test_pearson_drops_the_later_of_a_mirrored_pair_and_names_the_other():
    first, other = np.random.default_rng(0).random((2, 100))
    columns = {"first": first, "other": other, "mirror": -3 * first}
    choice = chosen(columns, np.arange(100) % 2, method="pearson", correlation_limit=1)
    assert choice.selected == ("first", "other")
    assert choice.figures["reason"][2].endswith("with first")


@pytest.mark.parametrize("standardise", [True, False])
def test_pca_gives_scikit_learns_components(standardise):
    columns, y = graded(300)
    choice = chosen(columns, y, method="pca", standardise=standardise)
    x = StandardScaler(with_std=standardise).fit_transform(np.column_stack([*columns.values()]))
    theirs = PCA(4).fit(x)
    assert choice.selected == ("pc1", "pc2", "pc3", "pc4")
    assert apply_scaling(choice.projection, columns) == pytest.approx(theirs.transform(x))
    shares = choice.details["components"]["variance_share"]
    assert shares[:4] == pytest.approx(theirs.explained_variance_ratio_)


def test_unscaled_pca_keeps_the_components_of_small_units():
    sizes = {"hertz": 1e5, "counts": 10, "seconds": 1e-4, "volt_seconds": 1e-7}
    random = np.random.default_rng(0)
    columns = {name: random.normal(0, size, 2000) for name, size in sizes.items()}
    choice = chosen(columns, np.arange(2000) % 2, method="pca", standardise=False)
    spreads = apply_scaling(choice.projection, columns).std(axis=0)
    assert spreads == pytest.approx(list(sizes.values()), rel=0.05)


def test_pca_keeps_no_component_without_variance():
    first, other = np.random.default_rng(0).random((2, 100))
    columns = {"first": first, "other": other, "sum": first + other}
    assert chosen(columns, np.arange(100) % 2, method="pca").selected == ("pc1", "pc2")


def test_alpha_is_between_over_within_in_any_unit():
    y, values = np.array([0, 0, 1, 1, 1, 1]), np.array([-1.0, 1, 2, 2, 6, 6])
    choice = chosen({"volts": values, "microvolts": values * 1e6 + 5}, y)
    assert choice.figures["alpha"] == pytest.approx([4 / 2.5] * 2)
    assert choice.limits == {"beta": 0.35 / 2}


def test_logarithms_reveal_a_heavy_tailed_feature():
    random, y = np.random.default_rng(0), np.arange(4000) % 2
    columns = {"energy": random.lognormal(3 * y, 4), "plain": random.normal(y, 1)}
    assert chosen(columns, y).selected == ("plain",)
    assert chosen(columns, y, log_scale=True).selected == ("energy", "plain")


def test_stages_are_judged_by_their_middle_thirds():
    random, time = np.random.default_rng(0), np.arange(600.0)
    y, middle = (time >= 300).astype(int), (time % 300 >= 100) & (time % 300 < 200)
    columns = {
        "middle": random.normal(y * middle, 0.1),
        "edges": random.normal(y * ~middle, 0.1),
        "specimen": np.full(600, "A"),
    }
    choice = chosen(columns, y, stages=(Stage("A", "0", 0, 300), Stage("A", "1", 300, 600)))
    assert choice.selected == ("middle",)
    assert choice.details["stages"]["used"].tolist() == [100, 100]
    assert "edges" in chosen(columns, y).selected  # any other target uses every hit


def test_each_specimen_has_its_own_middle_third():
    table = {"specimen": np.repeat(["A", "B", "C"], 10), "time_s": np.tile(np.arange(10.0), 3)}
    stages = (Stage("A", "0", 0, 21), Stage("B", "0", -9, np.inf))
    middle = middle_thirds(examples(table, np.zeros(30, int), stages=stages)).reshape(3, 10)
    assert [np.flatnonzero(row).tolist() for row in middle] == [[7, 8, 9], [0, 1, 2], [3, 4, 5]]


def test_stages_without_times_use_every_hit():
    columns, y = graded(100)
    choice = chosen(columns | {"time_s": np.full(100, np.nan)}, y, stages=())
    assert choice.figures["beta"] == pytest.approx(chosen(columns, y).figures["beta"])


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize("method", SELECTORS)
def test_constant_and_missing_features_are_listed_and_change_nothing(method, tune):
    columns, y = graded(200)
    useless = {"flat": np.full(200, 3.0), "absent": np.full(200, np.nan)}
    clean = chosen(columns, y, method=method, tune=tune)
    choice = chosen(useless | columns, y, method=method, tune=tune)
    assert choice.selected == clean.selected
    assert choice.figures["feature"].tolist() == [*useless, *columns]
    assert choice.figures["reason"][:2].tolist() == ["constant", "missing in every hit"]
    assert not choice.figures["kept"][:2].any()
    assert np.array_equal(choice.class_means[2:], clean.class_means)


@pytest.mark.parametrize("method", SELECTORS)
def test_missing_and_infinite_values_count_as_the_median(method):
    columns, y = graded(500)
    holed = columns["counts"].copy()
    holed[:10], holed[10:20] = np.nan, np.inf
    filled = np.where(np.isfinite(holed), holed, np.median(holed[20:]))
    choice = chosen(columns | {"counts": holed}, y, method=method)
    expected = chosen(columns | {"counts": filled}, y, method=method)
    assert choice.selected == expected.selected
    assert choice.figures["missing"] == pytest.approx([0, 0, 0.04, 0, 0, 0])
    for name in choice.figures.keys() - {"feature", "reason", "missing"}:
        assert choice.figures[name] == pytest.approx(expected.figures[name])


@pytest.mark.parametrize("method", SELECTORS)
def test_one_feature_that_is_constant_within_classes_is_kept(method):
    y = np.arange(60) % 3
    assert len(chosen({"step": y * 2.0}, y, method=method).selected) == 1


def test_only_useless_features_are_refused():
    with pytest.raises(AecliError, match="no feature varies"):
        chosen({"flat": np.ones(10)}, np.arange(10) % 2)


@pytest.mark.parametrize("method", ["pearson", "pca"])
def test_keep_is_refused_where_nothing_is_ranked(method):
    with pytest.raises(UsageError, match="--keep"):
        SelectSettings(method=method, keep=2)


def overlapping():
    """Four weak features, which together beat each alone, and one of noise."""
    random, y = np.random.default_rng(0), np.arange(800) % 2
    columns = {f"weak_{number}": random.normal(y, 1) for number in range(4)}
    return columns | {"noise": random.normal(size=800)}, y


def test_tuning_finds_limits_where_the_published_ones_keep_nothing():
    columns, y = overlapping()
    choice = chosen(columns, y, method="two-step", tune=True)
    tuning = choice.details["tuning"]
    assert set(columns) - {"noise"} <= set(choice.selected)
    assert np.isnan(tuning["balanced_accuracy"][tuning["e_share"] <= 0.375]).all()
    assert tuning["balanced_accuracy"][tuning["chosen"]] == np.nanmax(tuning["balanced_accuracy"])
    again = {name: tuning[name][tuning["chosen"]].item() for name in ("mean_gap", "e_share")}
    assert chosen(columns, y, method="two-step", **again).selected == choice.selected


def test_the_comparison_scores_each_method_and_says_which_kept_nothing():
    columns, y = overlapping()
    table = compare(examples(columns, y), list(columns), "specimen", SelectSettings())
    assert table["method"].tolist() == ["sensitivity", "two-step", "pearson", "pca", "none"]
    assert table["inputs"].tolist() == [4, 0, 5, 4, 5]
    assert table["note"][1] == "no feature passes in 4 of 4 folds"
    scores = table["balanced_accuracy"]
    assert np.isnan(scores[1])
    assert scores[2] == scores[4]  # the same inputs, SVM and folds
    assert scores[0] == pytest.approx(0.84, abs=0.04)  # the best possible is Φ(1)


def test_selecting_among_much_noise_does_not_flatter_the_scores():
    random, y = np.random.default_rng(0), np.arange(80) % 2
    columns = {f"noise_{number}": random.normal(size=80) for number in range(300)}
    settings = SelectSettings(keep=10, compare=True, log_scale=False)
    honest = compare(examples(columns, y), list(columns), "specimen", settings)
    peeked = chosen(columns, y, keep=10).selected
    flattered = compare(examples(columns, y), peeked, "specimen", settings)
    chance = 0.5 + 2 * (0.25 / 80) ** 0.5  # two standard errors above guessing
    assert honest["balanced_accuracy"][0] < chance < flattered["balanced_accuracy"][0]
