"""Groups of hits without labels: how many there are, whether they are real, and how stable.

Any cloud of points can be cut into parts with a fair silhouette. So clusters count as real only
if few hits lie between them, and that is judged on hits that did not place them.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import binom
from sklearn.cluster import KMeans
from sklearn.covariance import ledoit_wolf
from sklearn.metrics import confusion_matrix, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GroupKFold

from aecli.errors import AecliError
from aecli.records.tables import Array, Table
from aecli.settings.cluster import ClusterSettings

LEAST_SEPARATION = 0.4  # cutting up one smooth cloud gives 0.2 at most

_FEWEST_HITS = 20  # for each cluster tried
_SILHOUETTE_HITS = 2_000
_FOLDS = 5
_WINDOW = 0.25  # of the distance between two clusters
_CHANCE = 0.01


@dataclass(frozen=True)
class Clusters:
    """A fitted k-means or mixture. Its clusters are numbered from 1, the largest first."""

    estimator: Any
    numbers: Array  # by the estimator's own index
    trials: Table  # a row per number of clusters tried: clusters, separation, silhouette

    def assign(self, x: Array) -> Array:
        return np.asarray(self.numbers[self.estimator.predict(x)])


def find_clusters(x: Array, settings: ClusterSettings) -> Clusters:
    """Cluster the scaled features `x`, shaped (hits, features).

    Unless `settings` gives their number, it is the highest at which all clusters stand apart.
    If there is no such number, all hits form one cluster.
    """
    room = min(len(x) // _FEWEST_HITS, len(np.unique(x, axis=0)) // 2)
    if room < (fewest := settings.clusters or 2):
        finding = f"{len(x):,} hits are too few, or too alike, for {fewest} clusters"
        raise AecliError(finding, f"Bring at least {_FEWEST_HITS} different hits a cluster")
    counts = [fewest] if settings.clusters else range(2, min(settings.max_clusters, room) + 1)
    random = np.random.default_rng(settings.seed)
    shuffled = random.permutation(np.column_stack([_unrounded(each, random) for each in x.T]))
    separations, silhouettes = np.transpose([_trial(shuffled, n, settings) for n in counts])
    trials = {"clusters": np.array(counts), "separation": separations, "silhouette": silhouettes}
    count = settings.clusters or trials["clusters"][separations >= LEAST_SEPARATION].max(initial=1)
    estimator = _fit(x, count, settings)
    sizes = np.bincount(estimator.predict(x), minlength=count)
    return Clusters(estimator, np.argsort(np.argsort(-sizes, kind="stable")) + 1, trials)


def _unrounded(values: Array, random: np.random.Generator) -> Array:
    """Spread each value over its rounding step, or the gap between two counts would be a valley."""
    levels, level = np.unique(values, return_inverse=True)
    gaps = np.pad(np.diff(levels), 1, constant_values=np.inf)
    steps = np.nan_to_num(np.minimum(gaps[:-1], gaps[1:]), posinf=0)
    return np.asarray(values + steps[level] * random.uniform(-0.5, 0.5, len(values)))


def _fit(x: Array, count: int, settings: ClusterSettings) -> Any:
    if settings.method == "k-means":
        return KMeans(count, n_init=4, random_state=settings.seed).fit(x)
    # The floor on the variances keeps a component from collapsing on one value of a count.
    return GaussianMixture(count, reg_covar=0.01, n_init=2, random_state=settings.seed).fit(x)


def _trial(x: Array, count: int, settings: ClusterSettings) -> tuple[float, float]:
    """The separation of the two least separated clusters, and the mean silhouette.

    Half of the hits place the clusters, and the other half judge them.
    """
    placing, judging = x[::2], x[1::2]
    estimator = _fit(placing, count, settings)
    placed, judged = estimator.predict(placing), estimator.predict(judging)
    if min(len(np.unique(placed)), len(np.unique(judged))) < count:
        return 0.0, np.nan
    separations = []
    for first, second in combinations(range(count), 2):
        axis = _discriminant(placing[placed == first], placing[placed == second])
        along = judging @ axis
        separations.append(_separation(along[judged == first], along[judged == second]))
    sample = slice(_SILHOUETTE_HITS)
    return min(separations), float(silhouette_score(judging[sample], judged[sample]))


def _discriminant(first: Array, second: Array) -> Array:
    """Fisher's axis S⁻¹ (m₂ − m₁), with S the shrunk covariance within the two clusters."""
    within = np.concatenate([first - first.mean(axis=0), second - second.mean(axis=0)])
    covariance = ledoit_wolf(within)[0] + 1e-6 * np.eye(within.shape[1])
    return np.asarray(np.linalg.solve(covariance, second.mean(axis=0) - first.mean(axis=0)))


def _separation(first: Array, second: Array) -> float:
    """1 − (the lowest density between two clusters) / (that at the thinner one's median).

    The arguments are the hits' places along one axis. A valley that may be chance gives 0.
    """
    places = np.concatenate([first, second])
    centres = np.linspace(np.median(first), np.median(second), 9)
    reach = abs(centres[-1] - centres[0]) * _WINDOW / 2
    counts = [np.count_nonzero(abs(places - centre) <= reach) for centre in centres]
    peak, valley = min(counts[0], counts[-1]), min(counts[2:-2])
    return 1 - valley / peak if binom.cdf(valley, valley + peak, 0.5) < _CHANCE else 0.0


def stability(x: Array, specimen: Array, clusters: Clusters, settings: ClusterSettings) -> Array:
    """For each cluster, the share of its hits that stay in it when their specimen is left out.

    The clusters are fitted again without a fifth of the specimens at a time, and matched to the
    first ones on the other hits. With one specimen or one cluster, the shares are NaN.
    """
    count, folds = len(clusters.numbers), min(len(np.unique(specimen)), _FOLDS)
    if min(count, folds) < 2:
        return np.full(count, np.nan)
    first = clusters.assign(x) - 1
    stays = np.zeros(len(x), bool)
    for kept, left_out in GroupKFold(folds).split(x, groups=specimen):
        if len(kept) >= count:
            again = _fit(x[kept], count, settings).predict(x)
            shared = confusion_matrix(again[kept], first[kept], labels=range(count))
            matched = linear_sum_assignment(shared, maximize=True)[1]
            stays[left_out] = matched[again[left_out]] == first[left_out]
    return np.asarray(np.bincount(first, stays, count) / np.bincount(first, None, count).clip(1))
