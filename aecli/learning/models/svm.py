"""A class-weighted RBF support vector machine, tuned in folds and evaluated from its arrays."""

import itertools
import logging
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from aecli import progress
from aecli.learning.models.kernel import fit_on_landmarks, kernel_blocks
from aecli.learning.scores import balanced_accuracy
from aecli.records.examples import Fold, Trained
from aecli.records.learning import Fitted
from aecli.records.tables import Array
from aecli.settings.train_svm import SvmSettings
from aecli.threads import thread_count

log = logging.getLogger(__name__)

_TUNING_HITS = 3000


def fit_svm(x: Array, y: Array, folds: list[Fold], settings: SvmSettings) -> Trained:
    """Try each C and gamma in `folds`, then fit the best pair on all of `x`."""
    unit = 1 / (x.var(axis=0).sum() or 1.0)
    grid = [(c, gamma * unit) for gamma in sorted(settings.gamma) for c in sorted(settings.c)]
    folds = [
        (_thinned(train, y, _TUNING_HITS), _thinned(test, y, _TUNING_HITS)) for train, test in folds
    ]
    truth = np.concatenate([y[test] for _, test in folds])

    def held_out_scores(pair: tuple[float, float], exact: bool = True) -> Array:
        parts = []
        for train, test in folds:
            parts.append(svm_scores(_fit(x[train], y[train], *pair, exact, settings), x[test]))
        return np.concatenate(parts)

    with ThreadPoolExecutor(thread_count()) as pool:
        tried = list(progress.track(pool.map(held_out_scores, grid), "Tuning the SVM", len(grid)))
    accuracies = np.array([balanced_accuracy(truth, scores.argmax(axis=1)) for scores in tried])
    best = int(accuracies.argmax())

    exact = len(y) <= settings.exact_up_to
    if not exact:
        log.info(
            "%s training hits are more than --exact-up-to %s, so the kernel is approximated "
            "(Nyström, %d landmarks).",
            *(f"{len(y):,}", f"{settings.exact_up_to:,}", settings.landmarks),
        )
    with progress.task("Fitting the SVM"):
        fitted = _fit(x, y, *grid[best], exact, settings)
    c, gamma = np.array(grid).T
    curves = {"c": c, "gamma": gamma, "balanced_accuracy": accuracies}
    scores = tried[best] if exact else held_out_scores(grid[best], exact=False)
    return Trained(Fitted(fitted.arrays, fitted.config, curves), scores, truth)


def svm_scores(fitted: Fitted, x: Array) -> Array:
    """A score per hit and class: its worst margin against any other class.

    A class that wins all its one-against-one votes has the only positive score.
    """
    blocks = kernel_blocks(x, fitted.arrays["support"], fitted.config["gamma"])
    return np.concatenate([_worst(pairwise_margins(fitted, kernel)) for _, kernel in blocks])


def pairwise_margins(fitted: Fitted, kernel: Array) -> Array:
    """A column for each pair of classes i < j, positive where its machine votes for i."""
    arrays = fitted.arrays
    if not fitted.config["exact"]:
        return np.asarray(kernel @ arrays["weights"] + arrays["intercept"])
    edges = np.cumsum([0, *arrays["support_counts"]])
    sums = [kernel[:, a:b] @ arrays["dual"][:, a:b].T for a, b in itertools.pairwise(edges)]
    pairs = itertools.combinations(range(len(sums)), 2)
    margins = np.column_stack([sums[i][:, j - 1] + sums[j][:, i] for i, j in pairs])
    return np.asarray(margins + arrays["intercept"])


def _worst(margins: Array) -> Array:
    classes = math.isqrt(2 * margins.shape[1]) + 1
    first, second = np.triu_indices(classes, 1)
    against = np.full((len(margins), classes, classes), np.inf)
    against[:, first, second], against[:, second, first] = margins, -margins
    return np.asarray(against.min(axis=2))


def _thinned(rows: Array, y: Array, most: int) -> Array:
    """About `most` evenly spaced rows, with every class that they had."""
    parts = [rows[y[rows] == each] for each in np.unique(y[rows])]
    if len(rows) <= most:
        return rows
    share = most // len(parts)
    return np.sort(np.concatenate([part[:: -(-len(part) // share)] for part in parts]))


def _fit(x: Array, y: Array, c: float, gamma: float, exact: bool, settings: SvmSettings) -> Fitted:
    arrays = _fit_exact(x, y, c, gamma) if exact else _fit_approximate(x, y, c, gamma, settings)
    return Fitted(arrays, {"c": c, "gamma": gamma, "exact": exact})


def _fit_exact(x: Array, y: Array, c: float, gamma: float) -> dict[str, Array]:
    from sklearn.svm import SVC

    machine = SVC(C=c, gamma=gamma, class_weight="balanced", cache_size=500).fit(x, y)
    sign = -1 if len(machine.classes_) == 2 else 1  # scikit-learn flips it for two classes
    return {
        "support": machine.support_vectors_,
        "support_counts": machine.n_support_,
        "dual": sign * machine.dual_coef_,
        "intercept": sign * machine.intercept_,
    }


def _fit_approximate(
    x: Array, y: Array, c: float, gamma: float, settings: SvmSettings
) -> dict[str, Array]:
    """A machine per pair of classes, each a weighted sum of kernels around the same landmarks."""
    order = np.random.default_rng(settings.seed).permutation(len(y))
    x, y, counts = x[order], y[order], np.bincount(y)
    landmarks, costs = x[: settings.landmarks], (c * len(y) / len(counts) / counts)[y]
    machines = []
    for pair in itertools.combinations(range(len(counts)), 2):
        rows = np.flatnonzero(np.isin(y, pair))
        signs = np.where(y[rows] == pair[0], 1.0, -1.0)
        machines.append(fit_on_landmarks(x[rows], signs, costs[rows], landmarks, gamma))
    weights = np.column_stack(machines)
    return {"support": landmarks, "weights": weights[:-1], "intercept": weights[-1]}
