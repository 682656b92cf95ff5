"""Two-step selection: a feature's class means must differ, and its clusters match the classes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from aecli import progress
from aecli.learning.selection.clusters import CLUSTERERS, Line
from aecli.learning.selection.selectors import Candidates, keep_best
from aecli.learning.tasks.classes import confusion_matrix
from aecli.records.learning import Choice
from aecli.records.tables import Array, Table, stacked
from aecli.settings.learning import SelectSettings
from aecli.threads import thread_count

# The default limit on r, as a share of the pairs of neighbouring classes. For the five classes of
# the published method, that gives its limit of 3.
_R_SHARE = 0.75
_DRAWN = 2  # how many features are drawn at random to compare the clusterers on
_SHOWN_HITS, _SHOWN_FEATURES = 500, 12
_DIGITS = 9  # E and its limit are rounded, so that rounding errors cannot decide a tie


def by_two_steps(candidates: Candidates, settings: SelectSettings) -> Choice:
    """Drop a feature with r above its limit, or with E at its limit or above.

    r counts the pairs of neighbouring classes whose means are alike. `cluster_error` defines E.
    """
    training, classes = candidates.training, len(candidates.training.classes)
    means = candidates.class_means if training.ordered else np.sort(candidates.class_means)
    gaps = np.abs(np.diff(means))
    r = (gaps < settings.mean_gap).sum(axis=1)
    r_limit = _R_SHARE * (classes - 1) if settings.r_limit is None else settings.r_limit
    passes_r = r <= r_limit

    clusterer: str = settings.clusterer
    details: dict[str, Table] = {}
    if clusterer == "auto":
        # If no feature passes step one, each still gets its E, for --keep and for the table.
        pool = np.flatnonzero(passes_r) if passes_r.any() else np.arange(len(r))
        drawn = np.sort(np.random.default_rng(settings.seed).permutation(pool)[:_DRAWN])
        clusterer, details = _best_clusterer(candidates, drawn)
    clusters = _for_each(candidates, range(len(r)), _clusters, clusterer)
    confusions = np.array([confusion_matrix(training.y, each, classes) for each in clusters])
    if not training.ordered:
        confusions = np.take_along_axis(confusions, candidates.class_means.argsort()[..., None], 1)
    e = np.array(list(map(cluster_error, confusions)))
    details |= {
        "gaps": _gap_table(candidates, gaps, settings.mean_gap),
        "clusters": _cluster_table(candidates, clusters, e),
    }

    figures = {"r": r, "e": e}
    if settings.keep:
        kept, reasons = keep_best(e, settings.keep, "E")
        return candidates.choice(kept, reasons, figures, {"e": float(e[kept].max())}, details)
    guessing = len(training) * (classes**2 - 1) / (3 * classes)  # the E of random clusters
    e_limit = round(settings.e_share * guessing, _DIGITS)
    why = np.select(
        [~passes_r, e >= e_limit],
        [f"class means too alike: r is above {r_limit:g}", f"E is {e_limit:.6g} or more"],
        f"r is at most {r_limit:g} and E is below {e_limit:.6g}",
    )
    kept = passes_r & (e < e_limit)
    return candidates.choice(kept, why, figures, {"r": r_limit, "e": e_limit}, details)


def score_clusterers(silhouettes: Array) -> tuple[Array, Array]:
    """Each feature's best K, as an index, and each clusterer's mean silhouette at those K.

    `silhouettes` is shaped (features, clusterers, K). A feature's best K is that with the best
    mean over the clusterers.
    """
    best = silhouettes.mean(axis=1).argmax(axis=1)
    return best, silhouettes[np.arange(len(best)), :, best].mean(axis=0)


def cluster_error(confusion: Array) -> float:
    """The error E, from the count of hits of each class (row) in each cluster (column).

    Each cluster is matched to one class. E is the sum over hits of |matched class − true class|,
    under the match that makes it least. The hits are weighted so that all classes count the same.
    """
    numbers = np.arange(len(confusion))
    weighted = confusion / confusion.sum(axis=1, keepdims=True) * confusion.sum() / len(confusion)
    costs = np.abs(numbers[:, None] - numbers) @ weighted
    return round(float(costs[linear_sum_assignment(costs)].sum()), _DIGITS)


def _best_clusterer(candidates: Candidates, drawn: Array) -> tuple[str, dict[str, Table]]:
    """The clusterer with the best silhouettes on the `drawn` features, and those silhouettes."""
    silhouettes = _for_each(candidates, drawn.tolist(), _silhouettes, *CLUSTERERS)
    best, scores = score_clusterers(silhouettes)
    names = np.array(list(CLUSTERERS))
    winner = str(names[scores.round(_DIGITS).argmax()])
    feature, clusterer, k = np.indices(silhouettes.shape).reshape(3, -1)
    return winner, {
        "silhouettes": {
            "feature": np.array(candidates.names)[drawn][feature],
            "clusterer": names[clusterer],
            "k": k + 2,
            "silhouette": silhouettes.ravel(),
            "best_k": k == best[feature],
        },
        "clusterers": {"clusterer": names, "silhouette": scores, "chosen": names == winner},
    }


def _silhouettes(values: Array, classes: int, *clusterers: str) -> list[list[float]]:
    line, counts = Line(values, classes), range(2, classes + 1)
    return [[line.silhouette(CLUSTERERS[name](line, k)) for k in counts] for name in clusterers]


def _clusters(values: Array, classes: int, clusterer: str) -> Array:
    """Each hit's cluster, when there are as many clusters as classes."""
    line = Line(values, classes)
    return np.asarray(CLUSTERERS[clusterer](line, classes).astype(np.int8)[line.of_hit])


def _gap_table(candidates: Candidates, gaps: Array, least: float) -> Table:
    """A row for each feature and pair of neighbours. Classes with no order are named by rank."""
    training = candidates.training
    ranks = [f"rank {each + 1}" for each in range(len(training.classes))]
    names = training.classes if training.ordered else ranks
    pairs = [f"{first} to {second}" for first, second in pairwise(names)]
    feature, pair = np.meshgrid(candidates.names, pairs, indexing="ij")
    table = {"feature": feature, "between": pair, "gap": gaps, "alike": gaps < least}
    return {name: column.ravel() for name, column in table.items()}


def _cluster_table(candidates: Candidates, clusters: Array, e: Array) -> Table:
    """For a figure: some hits in the order of their classes, in the features with the least E."""
    y = candidates.training.y
    rows = np.argsort(y, kind="stable")[:: -(-len(y) // _SHOWN_HITS)]
    hits = {
        "hit": np.arange(1, len(rows) + 1),
        "class": np.array(candidates.training.classes)[y[rows]],
    }
    tables = {
        candidates.names[each]: hits
        | {"scaled_value": candidates.values[each, rows], "cluster": clusters[each, rows] + 1}
        for each in np.sort(np.argsort(e, kind="stable")[:_SHOWN_FEATURES])
    }
    return stacked("feature", tables)


def _for_each(
    candidates: Candidates, features: Sequence[int], measure: Callable[..., object], *more: str
) -> Array:
    """Apply `measure` to each feature, in threads. Results are cached, since tuning reuses them."""
    classes = len(candidates.training.classes)

    def measured(feature: int) -> object:
        if (key := (measure, feature, more)) not in candidates.cache:
            candidates.cache[key] = measure(candidates.values[feature], classes, *more)
        return candidates.cache[key]

    with ThreadPoolExecutor(thread_count()) as pool:
        results = progress.track(pool.map(measured, features), "Clustering", len(features))
        return np.array(list(results))
