"""An RBF support vector machine, tuned in folds and evaluated from its arrays.

LIBSVM fits it exactly. For larger training sets, the kernel is approximated on a sample of hits,
the *landmarks* (Nyström's method). scikit-learn's Nystroem with LinearSVC fits the same
approximation, but one such fit takes about as long as all our tuning and fitting.
benchmarks/paths/models.py compares them.
"""

import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from aecli import progress
from aecli.learning.models.interface import FeatureScorer, Trained, TrainingSet
from aecli.records.examples import Checkpoints, Fold
from aecli.records.learning import Fitted
from aecli.records.tables import Array
from aecli.settings.models import SvmSettings
from aecli.threads import thread_count

log = logging.getLogger(__name__)

# The most hits per fold for tuning, as (exact, approximate). An exact regression is slow, since
# nearly every hit becomes a support vector. An approximate one is fast, since it needs no
# iteration.
_TUNING_HITS = {"classes": (3000, 3000), "number": (1000, 8000)}
_EXACT_HITS = {"classes": 20_000, "number": 6000}  # the defaults of --exact-up-to
_THINNING = 4  # a baseline or an inner fold is tuned on this many times fewer hits
# A fit on a subset of n hits uses at most 6 √n landmarks, or 3 √n when it tunes a classifier.
_LANDMARK_FACTOR = 6
# Per class, in an approximate fit. This keeps one kernel matrix to 290 MB.
_MOST_HITS = {"classes": 30_000, "number": 60_000}
_CACHE_MB = 500
_EPSILON = 0.05  # a regression ignores errors below this share of the target's standard deviation

_KERNEL_CELLS = 2**17
_STARTING_HITS = 4000  # on a large set, Newton's method starts from a fit to this many hits
_SUMMED_HITS = 1024  # how many hits are added to the normal equations at once
_MOST_STEPS = 30
_TOLERANCE = 0.003  # a step that lowers the objective by less than this share is the last
# A small ridge, as a share of the largest possible trace. It keeps the equations solvable when two
# landmarks are equal.
_JITTER = 1e-15


def fit(data: TrainingSet, settings: SvmSettings, checkpoints: Checkpoints | None) -> Trained:
    """Try each C and gamma in the inner folds, then fit the best pair on all hits."""
    x, y, task = data.x, data.examples.y, data.task
    unit = 1 / (sum(column.var() for column in x.T) or 1.0)
    penalties, gammas = sorted(settings.c), [gamma * unit for gamma in sorted(settings.gamma)]
    grid = [(c, gamma) for gamma in gammas for c in penalties]
    exact_up_to = settings.exact_up_to or _EXACT_HITS[task.name]
    exact = (data.parent_hits or len(y)) <= exact_up_to
    regression = not data.examples.classes
    most = _TUNING_HITS[task.name][not exact] // (_THINNING if data.parent_hits else 1)
    folds = [(_thinned(data, own, most), _thinned(data, test, most)) for own, test in data.folds]
    held_out = np.concatenate([test for _, test in folds])

    def try_penalties(gamma: float) -> Array:
        """The held-out outputs at each penalty. All share their kernel matrices."""
        in_fold = _try_exactly if exact else partial(_try_on_landmarks, settings)
        values = np.concatenate([in_fold(data, fold, gamma, penalties) for fold in folds], 1)
        return values if regression else np.array([_least_margins(each) for each in values])

    with ThreadPoolExecutor(thread_count()) as pool:
        by_gamma = progress.track(pool.map(try_penalties, gammas), "Tuning the SVM", len(gammas))
        tried = np.concatenate(list(by_gamma))
    scores = np.array([task.headline_score(y[held_out], task.decide(each)) for each in tried])
    # C = 1 and γ = 1 / the total variance are the usual start, and stay unless clearly beaten.
    preferred = np.argsort(np.abs(np.log(np.array(grid) / (1, unit))).sum(axis=1), kind="stable")
    decisions = [task.decide(tried[index]) for index in preferred]
    errors = 2 if data.parent_hits else 1  # scores of thinned folds are noisier
    best = preferred[task.first_as_good(data.examples.take(held_out), decisions, errors)]

    if not (exact or data.parent_hits):
        log.info(
            "%s training hits are more than --exact-up-to %s, so the kernel is approximated "
            "(Nyström, %d landmarks), and fitted to at most %s hits%s.",
            *(f"{len(y):,}", f"{exact_up_to:,}", settings.landmarks),
            *(f"{_MOST_HITS[task.name]:,}", "" if regression else " of each class"),
        )
    c, gamma = grid[best]
    with progress.task("Fitting the SVM"):
        if exact:
            costs = c * task.weights(data.examples)
            support, arrays = _exact(x, task.encode(y), costs, regression, gamma=gamma)
            arrays["support"] = x[support]
        else:
            [arrays] = _approximate(data, np.arange(len(y)), gamma, [c], settings)
    config = {"c": c, "gamma": gamma, "exact": exact, "regression": regression}
    curves = dict(zip(("c", "gamma", task.headline), (*np.array(grid).T, scores), strict=True))
    return Trained(Fitted(arrays, config, curves), tried[best], held_out)


def _try_exactly(data: TrainingSet, fold: Fold, gamma: float, penalties: list[float]) -> Array:
    fitting = data.examples.take(fold[0])
    own, held_out = (kernel_matrix(data.x[rows], data.x[fold[0]], gamma) for rows in fold)
    y, weights, found = data.task.encode(fitting.y), data.task.weights(fitting), []
    for c in penalties:
        support, arrays = _exact(own, y, c * weights, not fitting.classes, kernel="precomputed")
        found.append(machine_values(arrays, held_out[:, support]))
    return np.array(found)


def _try_on_landmarks(
    settings: SvmSettings, data: TrainingSet, fold: Fold, gamma: float, penalties: list[float]
) -> Array:
    each = _approximate(data, fold[0], gamma, penalties, settings)
    held_out = kernel_matrix(data.x[fold[1]], each[0]["support"], gamma)
    return np.array([machine_values(arrays, held_out) for arrays in each])


def load(fitted: Fitted, device: str) -> FeatureScorer:
    return partial(outputs, fitted)


def outputs(fitted: Fitted, x: Array) -> Array:
    """A regression's value or, for each class, its worst margin against any other class.

    A class that wins all its one-against-one votes has the only positive output.
    """
    blocks = kernel_blocks(x, fitted.arrays["support"], fitted.config["gamma"])
    values = (machine_values(fitted.arrays, kernel) for kernel in blocks)
    regression = fitted.config.get("regression")
    return np.concatenate(list(values if regression else map(_least_margins, values)))


def machine_values(arrays: dict[str, Array], kernel: Array) -> Array:
    """The decision values: one column for a regression, or one for each pair of classes i < j.

    A positive value favours class i.
    """
    if "weights" in arrays:
        return np.asarray(kernel @ arrays["weights"] + arrays["intercept"])
    edges = np.cumsum([0, *arrays["support_counts"]])
    sums = [kernel[:, a:b] @ arrays["dual"][:, a:b].T for a, b in itertools.pairwise(edges)]
    pairs = itertools.combinations(range(len(sums)), 2)
    margins = np.column_stack([sums[i][:, j - 1] + sums[j][:, i] for i, j in pairs])
    return np.asarray(margins + arrays["intercept"])


def _least_margins(margins: Array) -> Array:
    """From a column for each pair of classes to each class's smallest margin."""
    classes = math.isqrt(2 * margins.shape[1]) + 1
    first, second = np.triu_indices(classes, 1)
    against = np.full((len(margins), classes, classes), np.inf)
    against[:, first, second], against[:, second, first] = margins, -margins
    return np.asarray(against.min(axis=2))


def _thinned(data: TrainingSet, rows: Array, most: int) -> Array:
    """Up to `most` evenly spaced `rows` to tune on, in equal shares from each class."""
    if len(rows) <= most:
        return rows
    strata = data.task.strata(data.examples.y[rows])
    parts = [rows[strata == each] for each in np.unique(strata)]
    share = most // len(parts)
    return np.sort(np.concatenate([part[:: -(-len(part) // share)] for part in parts]))


def _exact(
    x: Array, y: Array, costs: Array, regression: bool, **kernel: object
) -> tuple[Array, dict[str, Array]]:
    """LIBSVM's support vectors, as rows of `x`, and its other arrays."""
    from sklearn.svm import SVC, SVR

    if regression:
        machine = SVR(epsilon=_EPSILON, cache_size=_CACHE_MB, **kernel).fit(x, y, costs)
        return machine.support_, {"weights": machine.dual_coef_.T, "intercept": machine.intercept_}
    machine = SVC(cache_size=_CACHE_MB, **kernel).fit(x, y, costs)
    sign = -1 if len(machine.classes_) == 2 else 1  # scikit-learn flips it for two classes
    return machine.support_, {
        "support_counts": machine.n_support_,
        "dual": sign * machine.dual_coef_,
        "intercept": sign * machine.intercept_,
    }


def _approximate(
    data: TrainingSet, rows: Array, gamma: float, penalties: list[float], settings: SvmSettings
) -> list[dict[str, Array]]:
    """The arrays of a Nyström model for each penalty. All machines share their landmarks."""
    task, classes, count = data.task, len(data.examples.classes), settings.landmarks
    if len(rows) < (data.parent_hits or len(data.examples)):
        factor = _LANDMARK_FACTOR // (2 if classes and len(penalties) > 1 else 1)
        count = min(count, factor * math.isqrt(len(rows)))
    rows = np.random.default_rng(settings.seed).permutation(rows)
    landmarks, strata = data.x[rows[:count]], task.strata(data.examples.y[rows])
    places = [np.flatnonzero(strata == each)[: _MOST_HITS[task.name]] for each in np.unique(strata)]
    fitting = data.examples.take(rows := rows[np.sort(np.concatenate(places))])
    y, weights, machines = task.encode(fitting.y), task.weights(fitting), []
    for pair in itertools.combinations(range(classes), 2) if classes else [None]:
        own = np.isin(y, pair) if pair else slice(None)
        wanted = np.where(y[own] == pair[0], 1.0, -1.0) if pair else y
        hits = data.x[rows[own]], wanted, weights[own]
        machines.append(fit_on_landmarks(*hits, landmarks, gamma, penalties, hinge=bool(pair)))
    return [
        {"support": landmarks, "weights": each[:-1], "intercept": each[-1]}
        for each in np.stack(machines, axis=-1)
    ]


def _exponents(x: Array, support: Array, gamma: float) -> Iterator[tuple[slice, Array]]:
    """For each block of rows of `x`: its slice, and −gamma ‖x − s‖² for each row s of `support`."""
    step = max(_KERNEL_CELLS // max(len(support), 1), 32)
    # −‖x − s‖² = 2 x·s − ‖s‖² − ‖x‖², so one matrix product with two extra columns computes it.
    right = gamma * np.vstack([2 * support.T, -(support**2).sum(axis=1), -np.ones(len(support))])
    for start in range(0, max(len(x), 1), step):
        some = x[rows := slice(start, start + step)]
        yield rows, np.column_stack([some, np.ones(len(some)), (some**2).sum(axis=1)]) @ right


def kernel_blocks(x: Array, support: Array, gamma: float) -> Iterator[Array]:
    return (np.exp(each, out=each) for _, each in _exponents(x, support, gamma))


def kernel_matrix(x: Array, support: Array, gamma: float) -> Array:
    return np.concatenate(list(kernel_blocks(x, support, gamma)))


def fit_on_landmarks(
    x: Array,
    y: Array,
    weights: Array,
    landmarks: Array,
    gamma: float,
    penalties: Sequence[float],
    hinge: bool,
) -> Array:
    """For each penalty C, a row with a weight per landmark and then the intercept (Nyström).

    It minimises wᵀKw + C Σ weight × (y − f(x))², for the landmarks' own kernel matrix K. That is a
    kernel ridge regression. With `hinge`, y is ±1 and only the hits inside the margin count, which
    is an SVM with squared hinge loss. `x` must be shuffled.
    """
    terms = np.empty((len(x), len(landmarks) + 1))
    terms[:, -1] = 1
    for rows, exponents in _exponents(x, landmarks, gamma):
        # Single precision is three times as fast, and its rounding errors are below the jitter.
        np.exp(exponents, out=terms[rows, :-1], dtype=np.float32)
    own = np.pad(kernel_matrix(landmarks, landmarks, gamma), (0, 1))
    w, found = np.zeros(len(own)), []
    if hinge and len(x) > 2 * _STARTING_HITS:
        rough = _Newton(terms[:_STARTING_HITS], y[:_STARTING_HITS], weights[:_STARTING_HITS], hinge)
        w = rough.minimum(own / penalties[0], w)
    newton = _Newton(terms, y, weights, hinge)
    for c in penalties:
        found.append(w := newton.minimum(own / c, w))
    return np.array(found)


class _Newton:
    """Newton's method, in which each step is a ridge regression on the active hits.

    A hit is active if it lies inside the margin, or always in a regression. Few hits change
    between steps or penalties, so the normal equations (gram + ridge) w = moments are updated and
    not rebuilt.
    Gradient descent would be far slower, since a smooth kernel's columns are nearly parallel.
    """

    def __init__(self, terms: Array, y: Array, weights: Array, hinge: bool) -> None:
        self._terms, self._y, self._weights, self._hinge = terms, y, weights, hinge
        self._active, size = np.zeros(len(y), bool), terms.shape[1]
        self._gram = _JITTER * size * weights.sum() * np.eye(size)
        self._moments = np.zeros(size)

    def minimum(self, ridge: Array, w: Array) -> Array:
        """Minimise from the given start. A step that would overshoot is halved."""

        def objective(w: Array, values: Array) -> float:
            errors = (self._y - values) * self._is_active(values)
            return float(w @ ridge @ w + self._weights @ errors**2)

        values = self._terms @ w
        least = objective(w, values)
        for _ in range(_MOST_STEPS if self._hinge else 1):
            self._update(self._is_active(values))
            step = np.linalg.solve(self._gram + ridge, self._moments) - w
            change, before = self._terms @ step, least
            for share in 0.5 ** np.arange(_MOST_STEPS):
                if (least := objective(w + share * step, values + share * change)) <= before:
                    w, values = w + share * step, values + share * change
                    break
            if least >= (1 - _TOLERANCE * share) * before:
                break
        return w

    def _is_active(self, values: Array) -> Array:
        return np.asarray((self._y * values < 1) | (not self._hinge))

    def _update(self, active: Array) -> None:
        for sign, changed in ((1, active > self._active), (-1, active < self._active)):
            rows = np.flatnonzero(changed)
            for start in range(0, len(rows), _SUMMED_HITS):
                root = np.sqrt(self._weights[some := rows[start : start + _SUMMED_HITS]])
                terms = self._terms[some]
                terms *= root[:, None]
                self._gram += sign * (terms.T @ terms)
                self._moments += sign * (root * self._y[some]) @ terms
        self._active = active
