from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

from aecli.learning.selection.clusters import CLUSTERERS, Line

SHAPES = {
    "uniform": lambda random: random.random(400),
    "lumps": lambda random: random.normal(random.integers(4, size=400), 0.25),
    "heavy tail": lambda random: random.lognormal(0, 1.5, 400),
    "repeats": lambda random: random.choice(random.random(40), 400),
    "needle in a heap": lambda random: random.normal(0, random.choice([0.02, 1], 400)),
}


@pytest.fixture(params=SHAPES)
def values(request):
    values = SHAPES[request.param](np.random.default_rng(0))
    return (values - values.min()) / np.ptp(values)


def scatter(values, labels):
    return sum(values[labels == c].var() * (labels == c).sum() for c in np.unique(labels))


@pytest.mark.parametrize("k", [2, 3, 6])
def test_k_means_is_at_least_as_tight_as_scikit_learns_best_start(values, k):
    line = Line(values, 6)
    ours = scatter(values, line.k_means(k)[line.of_hit])
    theirs = KMeans(k, n_init=20, random_state=0).fit(values[:, None]).inertia_
    assert 0.98 * theirs < ours <= theirs * (1 + 1e-9)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=12), st.integers(2, 4))
def test_k_means_is_the_best_of_all_partitions(numbers, k):
    values = np.array(numbers) / 30
    line = Line(values, k)
    partitions = combinations(line.points[1:], min(k, len(line.points)) - 1)
    best = min(scatter(values, np.searchsorted(cuts, values, "right")) for cuts in partitions)
    assert scatter(values, line.k_means(k)[line.of_hit]) == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize("k", [2, 3, 6, 25])
def test_ward_gives_scikit_learns_partition(values, k):
    line = Line(values, 25)
    theirs = AgglomerativeClustering(k, linkage="ward").fit_predict(values[:, None])
    assert adjusted_rand_score(theirs, line.ward(k)[line.of_hit]) == 1


@pytest.mark.parametrize("k", [2, 3, 6])
def test_the_mixture_gives_scikit_learns_labels_from_the_same_start(values, k):
    line = Line(values, 6)
    parts = [values[line.k_means(k)[line.of_hit] == c] for c in range(k)]
    theirs = GaussianMixture(
        k,
        weights_init=[len(part) / len(values) for part in parts],
        means_init=[[part.mean()] for part in parts],
        precisions_init=[[[1 / (part.var() + 1e-6)]] for part in parts],
        random_state=0,
    ).fit_predict(values[:, None])
    assert np.array_equal(line.gaussian_mixture(k)[line.of_hit], theirs)


def test_silhouettes_are_scikit_learns(values):
    line = Line(values, 5)
    interleaved = np.random.default_rng(1).choice([0, 1, 3], len(line.points))
    one_alone = np.append(interleaved[:-1], 4)
    for labels in (interleaved, one_alone, *(each(line, 5) for each in CLUSTERERS.values())):
        theirs = silhouette_score(values[:, None], labels[line.of_hit], metric="manhattan")
        assert line.silhouette(labels) == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("clusterer", CLUSTERERS)
def test_two_distinct_values_make_two_clusters(clusterer):
    line = Line(np.array([0.0, 1, 1, 0, 1]), 4)
    labels = CLUSTERERS[clusterer](line, 4)
    assert labels[line.of_hit].tolist() == [0, 1, 1, 0, 1]
    assert line.silhouette(labels) == 1


def test_one_cluster_has_no_silhouette():
    assert Line(np.array([0, 0.4, 1]), 2).silhouette(np.zeros(3, int)) == 0
