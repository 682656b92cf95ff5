"""The plain twin of the location kernels: try every set of good picks, with scipy's solver.

Lengths are in mm and times in µs. `slowness` is a matrix, and `axes` span the search from `centre`.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares


class Fit(NamedTuple):
    place: np.ndarray
    origin: float
    good: np.ndarray
    covariance: np.ndarray
    chi2: float
    ln_weight: float


def fit(times, good, sensors, slowness, scatter, centre, axes, outlier_share=0.05):
    """The least-squares place of the good picks, and its marginal likelihood after Laplace."""

    def residuals(guess):
        travel = np.linalg.norm((centre + guess[1:] @ axes - sensors) @ slowness, axis=1)
        return (times - guess[0] - travel) / scatter

    start = np.append(times[good].min() - 3, np.zeros(len(axes)))
    found = least_squares(lambda guess: residuals(guess)[good], start, method="lm", xtol=1e-12)
    information = found.jac.T @ found.jac
    aperture = np.linalg.norm(sensors[:, None] - sensors, axis=2).max()
    crossing = aperture * np.sqrt((slowness**2).sum() / 3)
    # An outlier falls anywhere within the crossing time, and is late nine times in ten.
    ln_outlier = np.log(outlier_share * np.where(residuals(found.x) > 0, 0.9, 0.1) / crossing)
    ln_good = np.log((1 - outlier_share) / (np.sqrt(2 * np.pi) * scatter))
    ln_weight = np.where(good, ln_good, ln_outlier).sum() - found.cost
    is_near = np.linalg.norm(found.x[1:]) < aperture
    ln_weight -= np.linalg.slogdet(information)[1] / 2 if is_near else np.inf
    covariance = axes.T @ np.linalg.pinv(information)[1:, 1:] @ axes
    return Fit(centre + found.x[1:] @ axes, found.x[0], good, covariance, 2 * found.cost, ln_weight)


def locate(times, *model, most_outliers=2):
    """The fit of the likeliest set of good picks."""
    picks = np.arange(len(times))
    outliers = (each for count in range(most_outliers + 1) for each in combinations(picks, count))
    return max(
        (fit(times, ~np.isin(picks, each), *model) for each in outliers), key=lambda f: f[-1]
    )


def radius(covariance):
    """The distance that 5 in 100 draws from a Gaussian exceed."""
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 20_000)
    return np.quantile(np.linalg.norm(draws, axis=1), 0.95)
