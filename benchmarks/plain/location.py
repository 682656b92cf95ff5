"""Pencil breaks located with SciPy's least_squares. Lengths are in mm, and times in µs.

`picks` has a row of onsets for each break, and a column for each sensor.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import least_squares

TravelTimes = Callable[[np.ndarray], np.ndarray]  # from a source to each sensor


def _travel_us(sensors: np.ndarray, model: np.ndarray, source: np.ndarray) -> np.ndarray:
    """`model` holds the lower triangle of a slowness matrix, and then each sensor's delay."""
    slowness = np.zeros((3, 3))
    slowness[np.tril_indices(3)] = model[:6]
    return np.linalg.norm((sensors - source) @ slowness, axis=1) + model[6:]


def _isotropic(sensors: np.ndarray, mm_per_us: float) -> np.ndarray:
    return np.append(np.eye(3)[np.tril_indices(3)] / mm_per_us, np.zeros(len(sensors)))


def one_velocity(sensors: np.ndarray, mm_per_us: float) -> TravelTimes:
    return partial(_travel_us, sensors, _isotropic(sensors, mm_per_us))


def calibrated(
    sensors: np.ndarray, mm_per_us: float, picks: np.ndarray, sources: np.ndarray, loss: str
) -> TravelTimes:
    """With an elliptical anisotropy and sensor delays, fitted to breaks at known positions."""

    def residuals(guess: np.ndarray) -> np.ndarray:
        origins, model = np.split(guess, [len(picks)])
        travel = np.array([_travel_us(sensors, model, source) for source in sources])
        return (picks - origins[:, None] - travel).ravel()

    start = np.append(np.zeros(len(picks)), _isotropic(sensors, mm_per_us))
    start[: len(picks)] = residuals(start).reshape(picks.shape).mean(axis=1)
    return partial(_travel_us, sensors, least_squares(residuals, start, loss=loss).x[len(picks) :])


def locate(onsets: np.ndarray, travel: TravelTimes, box: tuple, loss: str) -> np.ndarray:
    """The position inside the box (x0, x1, y0, y1, z0, z1), sought from its middle."""
    low, high = np.reshape(box, (3, 2)).T
    middle = (low + high) / 2
    return least_squares(
        lambda guess: onsets - guess[3] - travel(guess[:3]),
        [*middle, np.mean(onsets - travel(middle))],
        bounds=([*low, -np.inf], [*high, np.inf]),
        loss=loss,
    ).x[:3]
