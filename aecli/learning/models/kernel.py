"""The RBF kernel in blocks of bounded size, and machines for more hits than LIBSVM can take.

scikit-learn's Nystroem with LinearSVC fits the same machine, but one such fit takes about as long
as all our tuning and fitting. benchmarks/paths/models.py compares them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from aecli.records.tables import Array

_KERNEL_CELLS = 2**17
_STARTING_HITS = 4000  # of a large set, a fit on so many gives Newton's method its start
_SUMMED_HITS = 1024
_MOST_STEPS = 30
_TOLERANCE = 0.003  # a step that lowers the objective by less than this share is the last
_JITTER = 1e-15  # times the largest possible trace: a ridge, since landmarks may repeat


def _exponents(x: Array, support: Array, gamma: float) -> Iterator[tuple[slice, Array]]:
    """Some rows of `x` at a time, and −gamma ‖x − s‖² for each row s of `support`."""
    step = max(_KERNEL_CELLS // max(len(support), 1), 32)
    # With the squared norms as two more columns, one product gives the whole of it.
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
        # Single precision is three times as fast, and the jitter outweighs its rounding.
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
    between steps or penalties, so the normal equations (gram + ridge) w = moments are only updated.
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
