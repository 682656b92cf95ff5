"""The RBF kernel in blocks of bounded size, and a machine for more hits than LIBSVM can take."""

from collections.abc import Iterator

import numpy as np

from aecli.records.tables import Array

_KERNEL_CELLS = 2**22
_ROUGH_HITS = 30_000
_ROUGH_STEPS = 20
_FULL_STEPS = 2
_JITTER = 1e-15  # of the trace: landmarks may repeat


def kernel_blocks(x: Array, support: Array, gamma: float) -> Iterator[tuple[slice, Array]]:
    """Some rows of `x` at a time, and their kernel with each row of `support`."""
    step = max(min(_KERNEL_CELLS // len(support), 2048), 1)
    support_norms = (support**2).sum(axis=1)
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        exponent = x[rows] @ (2 * gamma * support.T)
        exponent -= gamma * support_norms
        exponent -= gamma * (x[rows] ** 2).sum(axis=1)[:, None]
        yield rows, np.exp(exponent, out=exponent)


def fit_on_landmarks(x: Array, signs: Array, costs: Array, landmarks: Array, gamma: float) -> Array:
    """A weight per landmark, then the intercept, of an SVM with squared hinge loss (Nyström).

    Each Newton step is a ridge regression on the hits inside the margin. Most steps are taken on
    the first hits alone, so `x` must be shuffled. Gradient descent would be far from the answer
    after as many passes, since a smooth kernel's columns are nearly parallel.
    """
    size = len(landmarks) + 1
    weights: Array = np.zeros(size)
    penalty = np.zeros((size, size))
    for rows, kernel in kernel_blocks(landmarks, landmarks, gamma):
        penalty[:-1, :-1][rows] = kernel
    rough = [min(_ROUGH_HITS, len(x))] * _ROUGH_STEPS
    settled_at = 0
    for count in rough + [len(x)] * _FULL_STEPS:
        if count == settled_at:
            continue
        curvature, pull = penalty * count / len(x), np.zeros(size)
        for rows, kernel in kernel_blocks(x[:count], landmarks, gamma):
            sign = signs[:count][rows]
            inside = sign * (kernel @ weights[:-1] + weights[-1]) < 1
            root = np.sqrt(costs[:count][rows][inside])
            terms = np.column_stack([kernel[inside], np.ones(len(root))]) * root[:, None]
            curvature += terms.T @ terms
            pull += terms.T @ (root * sign[inside])
        if not pull.any():  # no hit is inside the margin
            continue
        curvature[np.diag_indices(size)] += _JITTER * np.trace(curvature)
        earlier, weights = weights, np.linalg.solve(curvature, pull)
        if np.allclose(weights, earlier, rtol=1e-3, atol=0):
            settled_at = count
    return weights
