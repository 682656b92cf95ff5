import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from aecli.learning.tasks import Classification, Regression
from aecli.learning.tasks.classes import fit_inverse_temperature, softmax
from aecli.records.examples import Groups


def groups(specimen):
    return Groups(*np.unique(specimen, return_inverse=True))


def score(truth, called, classes, specimen):
    return Classification(classes).score(truth, called, groups(specimen))


@pytest.mark.parametrize("classes", [2, 5])
def test_scores_agree_with_scikit_learn(classes):
    random = np.random.default_rng(0)
    truth = random.choice(classes, 500, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    called = np.where(random.random(500) < 0.6, truth, random.integers(classes, size=500))
    scores = score(truth, called, tuple("abcde"[:classes]), np.zeros(500))
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, called))
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, called))
    assert scores.matthews == pytest.approx(metrics.matthews_corrcoef(truth, called))
    np.testing.assert_array_equal(scores.confusion, metrics.confusion_matrix(truth, called))
    np.testing.assert_allclose(
        [scores.per_class[name] for name in ("precision", "recall", "f1", "support")],
        metrics.precision_recall_fscore_support(truth, called),
    )
    assert scores.intervals == {}  # one specimen cannot be resampled


@pytest.mark.parametrize("specimens", [4, 20])
def test_intervals_are_those_of_a_mean_over_specimens(specimens):
    shares = np.random.default_rng(0).integers(300, 400, specimens) / 500
    right = (np.arange(500) < 500 * shares[:, None] - 0.5).ravel()
    truth, specimen = np.arange(len(right)) % 2, np.repeat(np.arange(specimens), 500)
    scores = score(truth, np.where(right, truth, 1 - truth), ("a", "b"), specimen)
    expected = stats.ttest_1samp(shares, 0).confidence_interval()
    assert scores.intervals["accuracy"] == pytest.approx(expected, abs=0.005)


def test_specimens_of_one_class_are_resampled_within_it():
    # Recalls of 0.9, 0.8, 0.7 and 0.4, 0.3, 0.2: the pooled deviation is 0.1, with 4 degrees.
    specimen = np.repeat(np.arange(6), 10)
    truth, right = specimen // 3, (np.arange(10) < np.array([[9], [8], [7], [4], [3], [2]])).ravel()
    scores = score(truth, np.where(right, truth, 1 - truth), ("a", "b"), specimen)
    half = stats.t.ppf(0.975, 4) * 0.1 / np.sqrt(6)
    assert scores.intervals["balanced_accuracy"] == pytest.approx((0.55 - half, 0.55 + half), 0.02)


def test_a_few_perfect_specimens_get_no_interval():
    assert score(np.arange(3), np.arange(3), ("a", "b", "c"), np.arange(3)).intervals == {}


def test_calibration_finds_the_true_odds_whatever_the_class_sizes():
    # For unit normals at ±1 the log-odds are 2x.
    random = np.random.default_rng(0)
    truth = (random.random(40_000) < 0.15).astype(int)
    x = random.normal(2 * truth - 1)
    scores = np.column_stack([-5 * x, 5 * x])
    assert fit_inverse_temperature(scores, truth) == pytest.approx(0.2, rel=0.04)
    np.testing.assert_allclose(softmax(scores, 0.2)[:, 1], 1 / (1 + np.exp(-2 * x)))


def test_a_few_perfect_hits_do_not_claim_certainty():
    scores, truth = np.array([[1.0, -1], [-1, 1]] * 4), np.array([0, 1] * 4)
    assert softmax(scores, fit_inverse_temperature(scores, truth)).max() == pytest.approx(
        5 / 6, 1e-3
    )


def test_scores_of_a_number_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.normal(1e6, 3, 500)
    called = truth + random.normal(0, 1, 500)
    scores = Regression.of(truth).score(truth, called, groups(np.arange(500) % 10))
    assert scores.mean_absolute_error == pytest.approx(metrics.mean_absolute_error(truth, called))
    rmse = metrics.root_mean_squared_error(truth, called)
    assert scores.root_mean_square_error == pytest.approx(rmse)
    assert scores.r2 == pytest.approx(metrics.r2_score(truth, called))
    errors = np.abs(truth - called).reshape(50, 10).mean(axis=0)
    expected = stats.ttest_1samp(errors, 0).confidence_interval()
    assert scores.intervals["mean_absolute_error"] == pytest.approx(expected, abs=0.01)
