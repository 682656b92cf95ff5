"""Groups of hits without labels: how many there are, whether they are real, and how stable.

Any cloud of points can be cut into parts that have a fair silhouette. So clusters count as real
only if few hits lie between them. This is tested on hits that were left out of the fit.

Many features mostly measure a hit's size. Size varies smoothly and widely, and would hide a gap in
any other direction. So the hits are clustered in several *views*, each a projection of the
features.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import bdtr
from sklearn.cluster import KMeans
from sklearn.covariance import ledoit_wolf
from sklearn.metrics import confusion_matrix, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GroupKFold

from aecli import progress
from aecli.columns import BAND_FEATURES, PARTIAL_POWER
from aecli.errors import AecliError
from aecli.records.tables import Array, Table, numbers
from aecli.settings.learning import ClusterSettings

LEAST_SEPARATION = 0.4  # the parts of a single smooth cloud reach 0.2 at most

_FEWEST_HITS = 20  # per cluster
_SILHOUETTE_HITS = 2_000
_STARTING_HITS = 2_000  # the size of the sample on which k-means tries its random starts
_FOLDS = 5
_WINDOW = 0.25  # the width in which hits are counted, as a share of the distance between clusters
_CHANCE = 0.001  # the significance level of the binomial test for a dip in density
_MOST_AXES = 12
_LEAST_VARIANCE = 0.02  # an axis with less holds only rounding errors; a scaled feature has 1
_SPECTRAL = ("spectral_", PARTIAL_POWER, *BAND_FEATURES)
# These jump from one of a sensor's resonances to the next, however smoothly the spectrum changes.
_JUMPING = ("peak_frequency_hz", "weighted_peak_frequency_hz", "spectral_rolloff_hz")

_FEWEST_COUNTS = 3  # with fewer, the threshold decides a hit's duration, rise time and frequency
_MOSTLY, _SELDOM = 0.8, 0.3  # an artefact has its trait in most of its hits, and others seldom do
CAUSE_COLUMNS = ("channel", "counts", "clipped")


@dataclass(frozen=True)
class Clusters:
    """A fitted k-means or mixture. Its clusters are numbered from 1, the largest first."""

    estimator: Any
    axes: Array  # the projection of the chosen view, shaped (features, axes)
    numbers: Array  # the cluster's number for each of the estimator's own labels
    trials: Table  # a row per number of clusters tried: clusters, view, separation, silhouette

    def assign(self, x: Array) -> Array:
        return np.asarray(self.numbers[self.estimator.predict(x @ self.axes)])


class _Partition(NamedTuple):
    view: str
    separation: float = 0.0  # of the two least separated clusters
    centres: Array | None = None
    sample: tuple[Array, Array] | None = None  # some hits, and their clusters

    @property
    def silhouette(self) -> float:
        return float(silhouette_score(*self.sample)) if self.sample else np.nan


def find_clusters(x: Array, features: Sequence[str], settings: ClusterSettings) -> Clusters:
    """Cluster the scaled `features` in `x`, shaped (hits, features).

    Unless `settings` gives the number of clusters, it is the highest number at which all clusters
    are well separated in some view. If there is no such number, all hits form one cluster.
    """
    room = min(len(x) // _FEWEST_HITS, len(np.unique(x, axis=0)) // 2)
    if room < (fewest := settings.clusters or 2):
        finding = f"{len(x):,} hits are too few, or too alike, for {fewest} clusters"
        raise AecliError(finding, f"Give at least {_FEWEST_HITS} different hits for each cluster")
    counts = [fewest] if settings.clusters else range(2, min(settings.max_clusters, room) + 1)
    random = np.random.default_rng(settings.seed)
    shuffled = random.permutation(np.column_stack([_dithered(each, random) for each in x.T]))
    views = _views(x, [] if settings.features else features)
    in_view = {name: shuffled @ axes for name, axes in views.items()}
    tracked = progress.track(counts, "Clustering", len(counts))
    tried = {count: _best_partition(in_view, count, settings) for count in tracked}
    trials = {"clusters": np.array(counts)}
    for name in ("view", "separation", "silhouette"):
        trials[name] = np.array([getattr(each, name) for each in tried.values()])
    apart = trials["clusters"][trials["separation"] >= LEAST_SEPARATION]
    count = settings.clusters or apart.max(initial=1)
    best = tried.get(count, _Partition("all features"))
    x = x @ views[best.view]
    estimator = _fit(x, count, settings, best.centres)  # a fresh start might find other clusters
    by_size = np.argsort(-np.bincount(estimator.predict(x), minlength=count), kind="stable")
    return Clusters(estimator, views[best.view], np.argsort(by_size) + 1, trials)


def _views(x: Array, features: Sequence[str]) -> dict[str, Array]:
    """Each view's principal axes, in order of preference.

    One view has the spectral features, and one has all features. Each also comes whitened, with
    equal variance on every axis, so that information shared by many features counts only once. If
    `features` is empty, there is no spectral view.
    """
    every = np.ones(x.shape[1], bool)
    if any(name.startswith(PARTIAL_POWER) for name in features):
        every = ~np.isin(features, _JUMPING)
    spectral = np.array([name.endswith("_hz") or name.startswith(_SPECTRAL) for name in features])
    subsets = {"spectrum": spectral & every} if 0 < spectral.sum() < len(spectral) else {}
    covariance, plain, whitened = np.atleast_2d(np.cov(x, rowvar=False)), {}, {}
    for name, used in (subsets | {"all features": every}).items():
        variances, axes = np.linalg.eigh(covariance * np.outer(used, used))
        kept = slice(-int(np.clip(np.sum(variances > _LEAST_VARIANCE), 1, _MOST_AXES)), None)
        plain[name] = axes[:, kept]
        spreads = np.sqrt(variances[kept].clip(_LEAST_VARIANCE))
        whitened[f"{name}, whitened"] = axes[:, kept] / spreads
    return plain | whitened


def _best_partition(views: dict[str, Array], count: int, settings: ClusterSettings) -> _Partition:
    """The partition of the first view in which `count` clusters stand apart, or else the best."""
    tried = []
    for view, x in views.items():
        tried.append(_partition(view, x, count, settings))
        if tried[-1].separation >= LEAST_SEPARATION:
            break
    return max(tried, key=lambda each: each.separation)


def _dithered(values: Array, random: np.random.Generator) -> Array:
    """Spread each value over its rounding step, so that gaps between integers make no clusters."""
    levels, level = np.unique(values, return_inverse=True)
    gaps = np.pad(np.diff(levels), 1, constant_values=np.inf)
    steps = np.nan_to_num(np.minimum(gaps[:-1], gaps[1:]), posinf=0)
    return np.asarray(values + steps[level] * random.uniform(-0.5, 0.5, len(values)))


def _fit(x: Array, count: int, settings: ClusterSettings, centres: Array | None = None) -> Any:
    """The best of a few random starts, or else the fit that starts from `centres`."""
    seed, fresh = settings.seed, centres is None
    if settings.method == "k-means":
        several = KMeans(count, n_init=8, random_state=seed)
        if fresh and len(x) <= 2 * _STARTING_HITS:
            return several.fit(x)
        if fresh:
            some, weights = _coreset(x, seed)
            centres = several.fit(some, sample_weight=weights).cluster_centers_
        return KMeans(count, init=centres, random_state=seed).fit(x)
    # The floor on the variances keeps a component from collapsing on one value of a count.
    start = {"n_init": 2} if fresh else {"means_init": centres}
    return GaussianMixture(count, reg_covar=0.01, random_state=seed, **start).fit(x)


def _coreset(x: Array, seed: int) -> tuple[Array, Array]:
    """A weighted sample that favours hits far from the mean, so that a rare cluster is not lost.

    It is the lightweight coreset of Bachem, Lucic and Krause (2018).
    """
    squares = ((x - x.mean(axis=0)) ** 2).sum(axis=1)
    chances = squares + (squares.mean() or 1.0)
    rows = np.random.default_rng(seed).choice(len(x), _STARTING_HITS, p=chances / chances.sum())
    return x[rows], chances.mean() / chances[rows]


def _partition(view: str, x: Array, count: int, settings: ClusterSettings) -> _Partition:
    """Fit the clusters on half of the hits, and measure their separation on the other half."""
    fitting, testing = x[::2], x[1::2]
    estimator = _fit(fitting, count, settings)
    of_fitting, of_testing = estimator.predict(fitting), estimator.predict(testing)
    if min(len(np.unique(of_fitting)), len(np.unique(of_testing))) < count:
        return _Partition(view)
    separations = []
    for first, second in combinations(range(count), 2):
        axis = _discriminant(fitting[of_fitting == first], fitting[of_fitting == second])
        along = testing @ axis
        separations.append(_separation(along[of_testing == first], along[of_testing == second]))
    centres = np.array([fitting[of_fitting == each].mean(axis=0) for each in range(count)])
    some = testing[:_SILHOUETTE_HITS], of_testing[:_SILHOUETTE_HITS]
    return _Partition(view, min(separations), centres, some)


def _discriminant(first: Array, second: Array) -> Array:
    """Fisher's axis S⁻¹ (m₂ − m₁), with S the shrunk covariance within the two clusters."""
    within = np.concatenate([first - first.mean(axis=0), second - second.mean(axis=0)])
    covariance = ledoit_wolf(within)[0] + 1e-6 * np.eye(within.shape[1])
    return np.asarray(np.linalg.solve(covariance, second.mean(axis=0) - first.mean(axis=0)))


def _separation(first: Array, second: Array) -> float:
    """1 − (the lowest density between two clusters) / (the lower density at their medians).

    The arguments are the positions of each cluster's hits along one axis. The result is 0 if the
    dip in density could be due to chance.
    """
    places = np.concatenate([first, second])
    centres = np.linspace(np.median(first), np.median(second), 9)
    reach = abs(centres[-1] - centres[0]) * _WINDOW / 2
    counts = [np.count_nonzero(abs(places - centre) <= reach) for centre in centres]
    peak, valley = min(counts[0], counts[-1]), min(counts[2:-2])
    return 1 - valley / peak if bdtr(valley, valley + peak, 0.5) < _CHANCE else 0.0


def stability(x: Array, specimen: Array, clusters: Clusters, settings: ClusterSettings) -> Array:
    """For each cluster, the share of its hits that stay in it when their specimen is left out.

    A fifth of the specimens is left out at a time, and the clusters are fitted again. The remaining
    hits show which new cluster matches which original one. With one specimen or one cluster, the
    shares are NaN.
    """
    count, folds = len(clusters.numbers), min(len(np.unique(specimen)), _FOLDS)
    if min(count, folds) < 2:
        return np.full(count, np.nan)
    first, x = clusters.assign(x) - 1, x @ clusters.axes
    stays = np.zeros(len(x), bool)
    for kept, left_out in GroupKFold(folds).split(x, groups=specimen):
        if len(kept) >= count:
            again = _fit(x[kept], count, settings).predict(x)
            shared = confusion_matrix(again[kept], first[kept], labels=range(count))
            matched = linear_sum_assignment(shared, maximize=True)[1]
            stays[left_out] = matched[again[left_out]] == first[left_out]
    return np.asarray(np.bincount(first, stays, count) / np.bincount(first, None, count).clip(1))


def artefacts(hits: Table, cluster: Array, count: int) -> Array:
    """For each cluster, the trait of the recording that may have made it, or "".

    Most of the cluster's hits have that trait, and few of the others. `hits` has CAUSE_COLUMNS.
    """
    channel = numbers(hits, "channel")
    traits = {
        "the threshold": numbers(hits, "counts") < _FEWEST_COUNTS,
        "clipping": numbers(hits, "clipped") == 1,
    }
    traits |= {f"channel {each:g}": channel == each for each in np.unique(channel)}
    inside = np.bincount(cluster - 1, minlength=count)
    causes = np.full(count, "", object)
    for cause, has in reversed(traits.items()):
        own = np.bincount(cluster - 1, has, count)
        causes[(own > _MOSTLY * inside) & (has.sum() - own < _SELDOM * (len(has) - inside))] = cause
    return causes.astype(str)
