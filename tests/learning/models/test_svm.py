import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR, LinearSVC

from aecli.learning.inputs import apply_scaling, fit_scaling
from aecli.learning.models.svm import fit, fit_on_landmarks, machine_values, outputs
from aecli.settings.models import SvmSettings
from tests.studies import training_set


def rings(count, classes, seed):
    """Classes at different distances from the origin, which no straight line separates."""
    random = np.random.default_rng(seed)
    y = random.choice(classes, count, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    angle, radius = random.uniform(0, 7, count), random.normal(y + 0.5, 0.3)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), y


def fit_svm(x, y, folds, settings):
    return fit(training_set(x, y, folds), settings, None)


def halves(count):
    rows = np.arange(count)
    return [(rows[::2], rows[1::2]), (rows[1::2], rows[::2])]


@pytest.mark.parametrize("classes", [2, 4])
def test_the_stored_arrays_decide_as_scikit_learn_does(classes):
    (x, y), (new, _) = rings(300, classes, 0), rings(500, classes, 1)
    fitted = fit_svm(x, y, halves(300), SvmSettings()).fitted
    c, gamma = fitted.config["c"], fitted.config["gamma"]
    peer = SVC(C=c, gamma=gamma, class_weight="balanced", decision_function_shape="ovo").fit(x, y)
    pairs = machine_values(fitted.arrays, rbf_kernel(new, fitted.arrays["support"], gamma))
    expected = peer.decision_function(new)
    np.testing.assert_allclose(pairs, -expected[:, None] if classes == 2 else expected, atol=1e-9)
    np.testing.assert_array_equal(outputs(fitted, new).argmax(axis=1), peer.predict(new))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_approximation_says_so_and_does_as_well(classes, caplog):
    caplog.set_level("INFO")
    (x, y), (new, truth) = rings(5000, classes, 0), rings(3000, classes, 1)

    def accuracy(**settings):
        grid = SvmSettings(c=(3.0,), gamma=(3.0,), landmarks=150, **settings)
        return np.mean(outputs(fit_svm(x, y, halves(5000), grid).fitted, new).argmax(1) == truth)

    exact = accuracy()
    assert "approximated" not in caplog.text
    assert accuracy(exact_up_to=1000) > exact - 0.02 > 0.85
    assert "approximated" in caplog.text


@pytest.mark.parametrize("count", [600, 9000])
def test_landmarks_give_the_machine_that_liblinear_finds_at_each_penalty(count, monkeypatch):
    monkeypatch.setattr("aecli.learning.models.svm._TOLERANCE", 1e-12)
    x, y = rings(count, 2, 0)
    landmarks, signs, penalties = x[:15], 1.0 - 2 * y, (0.1, 1.0, 10.0)
    machines = fit_on_landmarks(x, signs, np.full(count, 2.0), landmarks, 1.0, penalties, True)
    features = Nystroem(gamma=1.0, n_components=15).fit(landmarks).transform(x)
    for c, weights in zip(penalties, machines, strict=True):
        peer = LinearSVC(C=c, intercept_scaling=100, tol=1e-10).fit(features, signs)
        margins = rbf_kernel(x, landmarks, 1.0) @ weights[:-1] + weights[-1]
        np.testing.assert_allclose(margins, peer.decision_function(features), atol=1e-3)


def test_landmarks_part_classes_that_lie_far_apart_and_repeat():
    x = np.random.default_rng(0).permutation(np.repeat([[-3.0], [-2], [2], [3]], 100, axis=0))
    signs = np.sign(x[:, 0])
    for weights in fit_on_landmarks(x, signs, np.ones(400), x[:50], 0.1, (1.0, 1e6), True):
        assert (signs * (rbf_kernel(x, x[:50], 0.1) @ weights[:-1] + weights[-1]) > 0.9).all()


def test_a_class_that_is_cut_down_still_counts_as_much_as_a_rare_one(monkeypatch):
    monkeypatch.setattr("aecli.learning.models.svm._MOST_HITS", {"classes": 1000})
    y = (np.arange(5000) % 25 == 0).astype(int)
    x = np.random.default_rng(0).normal(2.0 * y - 1)[:, None]
    settings = SvmSettings(c=(1.0,), gamma=(0.1,), exact_up_to=100, landmarks=20)
    fitted = fit_svm(x, y, halves(5000), settings).fitted
    assert outputs(fitted, np.array([[-0.25], [0.25]])).argmax(axis=1).tolist() == [0, 1]


def test_a_regression_predicts_as_scikit_learn_does():
    x, _ = rings(300, 2, 0)
    y = np.hypot(*x.T)
    fitted = fit_svm(x, y, halves(300), SvmSettings(c=(1.0, 10.0), gamma=(1.0,))).fitted
    peer = SVR(C=fitted.config["c"], gamma=fitted.config["gamma"], epsilon=0.05)
    peer.fit(x, (y - y.mean()) / y.std())
    np.testing.assert_allclose(outputs(fitted, x)[:, 0], peer.predict(x), atol=1e-9)
    assert fitted.curves["mean_absolute_error"].min() < 0.1 * y.std()


def test_a_regression_is_approximated_on_fewer_hits_than_a_classifier():
    x, _ = rings(6001, 2, 0)
    y, settings = np.hypot(*x.T), SvmSettings(c=(10.0,), gamma=(1.0,), landmarks=100)
    fitted = fit_svm(x, y, halves(200), settings).fitted
    assert not fitted.config["exact"]
    assert np.abs(outputs(fitted, x)[:, 0] - (y - y.mean()) / y.std()).mean() < 0.05


def test_a_regression_on_landmarks_is_a_ridge_regression():
    x, _ = rings(600, 2, 0)
    y, landmarks = np.hypot(*x.T), x[:15]
    [weights] = fit_on_landmarks(x, y, np.ones(600), landmarks, 1.0, [2.0], hinge=False)
    features = Nystroem(gamma=1.0, n_components=15).fit(landmarks).transform(x)
    ours = rbf_kernel(x, landmarks, 1.0) @ weights[:-1] + weights[-1]
    np.testing.assert_allclose(ours, Ridge(alpha=0.5).fit(features, y).predict(features), atol=1e-5)


def test_the_approximation_finds_rings_among_useless_inputs():
    noise = np.random.default_rng(0).normal(size=(7000, 10))
    y = np.digitize(np.hypot(noise[:, 0], noise[:, 1]), [0.8, 1.6])
    settings = SvmSettings(c=(100.0,), gamma=(0.1,), exact_up_to=1000, landmarks=200)
    fitted = fit_svm(noise[:6000], y[:6000], halves(600), settings).fitted
    assert np.mean(outputs(fitted, noise[6000:]).argmax(axis=1) == y[6000:]) > 0.9


def test_scaling_logs_heavy_tails_and_fills_with_the_median():
    normal = np.random.default_rng(0).normal(size=2000)
    table = {"energy_v2s": np.exp(normal - 30), "amplitude_db": np.exp(normal), "skewness": normal}
    scaling = fit_scaling(table, list(table), log_scale=True)
    assert np.isfinite(scaling.log_floor).tolist() == [True, False, False]
    x = apply_scaling(scaling, table)
    np.testing.assert_allclose([x.mean(axis=0), x.std(axis=0) - 1], 0, atol=1e-9)
    assert np.corrcoef(x[:, 0], normal)[0, 1] > 0.99
    missing = apply_scaling(scaling, {name: np.array([np.nan]) for name in table})
    np.testing.assert_allclose(missing[0], np.median(x, axis=0))
