"""A class-weighted RBF support vector machine, tuned in folds and evaluated from its arrays."""

import itertools
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from aecli import progress
from aecli.records.examples import Fold, Trained
from aecli.records.learning import Fitted
from aecli.records.tables import Array
from aecli.settings.train_svm import SvmSettings
from aecli.threads import thread_count
from aecli.validation.scores import balanced_accuracy

log = logging.getLogger(__name__)

_TUNING_HITS = 3000
_KERNEL_CELLS = 2**22  # of the kernel matrix held at once
_SGD_EPOCHS = 5
_SGD_HITS = 3_000_000  # fewer epochs once they have seen this many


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
    """A score per hit and class.

    For the exact machine it is the class's worst margin against any other, so a class that wins
    all its one-against-one votes has the only positive score.
    """
    arrays, parts = fitted.arrays, []
    for _, kernel in _kernel_blocks(x, arrays["support"], fitted.config["gamma"]):
        if fitted.config["exact"]:
            parts.append(pairwise_margins(arrays, kernel).min(axis=2))
        else:
            parts.append(kernel @ arrays["weights"] + arrays["intercept"])
    return np.concatenate(parts)


def pairwise_margins(arrays: dict[str, Array], kernel: Array) -> Array:
    """[hit, i, j] is positive where the machine for classes i and j votes for i."""
    edges = np.cumsum([0, *arrays["support_counts"]])
    sums = [kernel[:, a:b] @ arrays["dual"][:, a:b].T for a, b in itertools.pairwise(edges)]
    margins = np.full((len(kernel), len(sums), len(sums)), np.inf)
    for pair, (i, j) in enumerate(itertools.combinations(range(len(sums)), 2)):
        margins[:, i, j] = sums[i][:, j - 1] + sums[j][:, i] + arrays["intercept"][pair]
        margins[:, j, i] = -margins[:, i, j]
    return margins


def _thinned(rows: Array, y: Array, most: int) -> Array:
    """About `most` evenly spaced rows, with every class that they had."""
    parts = [rows[y[rows] == each] for each in np.unique(y[rows])]
    if len(rows) <= most:
        return rows
    share = most // len(parts)
    return np.sort(np.concatenate([part[:: -(-len(part) // share)] for part in parts]))


def _kernel_blocks(x: Array, support: Array, gamma: float) -> Iterator[tuple[slice, Array]]:
    step = max(min(_KERNEL_CELLS // len(support), 4096), 1)
    support_norms = (support**2).sum(axis=1)
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        distances = (x[rows] ** 2).sum(axis=1)[:, None] + support_norms - 2 * x[rows] @ support.T
        yield rows, np.exp(-gamma * distances)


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
    """One-against-the-rest linear machines on Nyström features, streamed in blocks."""
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import SGDClassifier

    random = np.random.default_rng(settings.seed)
    count = min(settings.landmarks, len(x))
    basis = Nystroem(gamma=gamma, n_components=count, random_state=settings.seed).fit(x)
    counts = np.bincount(y)
    class_weights = len(y) / (len(counts) * counts)
    machine = SGDClassifier(
        alpha=1 / (c * len(y)),
        learning_rate="constant",
        eta0=0.05,
        average=True,
        random_state=settings.seed,
    )
    for _ in range(min(_SGD_EPOCHS, -(-_SGD_HITS // len(y)))):
        order = random.permutation(len(y))
        for rows, kernel in _kernel_blocks(x[order], basis.components_, gamma):
            truth = y[order[rows]]
            features = kernel @ basis.normalization_.T
            machine.partial_fit(features, truth, np.arange(len(counts)), class_weights[truth])
    weights, intercept = basis.normalization_.T @ machine.coef_.T, machine.intercept_
    if len(counts) == 2:
        weights, intercept = np.hstack([-weights, weights]), np.hstack([-intercept, intercept])
    return {"support": basis.components_, "weights": weights, "intercept": intercept}
