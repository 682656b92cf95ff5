"""Two-step selection written plainly on scikit-learn, for the tests and the benchmark."""

from itertools import permutations

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture

CLUSTERERS = {
    "k-means": lambda k: KMeans(k, n_init=10, random_state=0),
    "ward": lambda k: AgglomerativeClustering(k, linkage="ward"),
    "gaussian-mixture": lambda k: GaussianMixture(k, random_state=0),
}


def least_error(clusters, y):
    """E under the best of all numberings of the clusters, for equally large classes."""
    numberings = permutations(range(y.max() + 1))
    return min(np.abs(np.array(numbering)[clusters] - y).sum() for numbering in numberings)


def two_step(columns, y, seed=0):
    """The kept columns, the clusterer and the survivors' E, with the published limits."""
    m = y.max() + 1
    scaled = {name: ((x - x.min()) / np.ptp(x))[:, None] for name, x in columns.items()}

    def cluster(name, clusterer, k):
        return CLUSTERERS[clusterer](k).fit_predict(scaled[name])

    def alike(name):
        return (np.abs(np.diff([scaled[name][y == c].mean() for c in range(m)])) < 0.09).sum()

    survivors = [name for name in scaled if alike(name) <= 0.75 * (m - 1)]
    totals = np.zeros(len(CLUSTERERS))
    for name in np.random.default_rng(seed).permutation(survivors)[:2]:
        by_k = [
            [silhouette_score(scaled[name], cluster(name, each, k)) for each in CLUSTERERS]
            for k in range(2, m + 1)
        ]
        totals += max(by_k, key=sum)
    winner = list(CLUSTERERS)[totals.argmax()]
    errors = {name: least_error(cluster(name, winner, m), y) for name in survivors}
    limit = 0.375 * len(y) * (m**2 - 1) / (3 * m)
    return tuple(name for name in survivors if errors[name] < limit), winner, errors
