"""Fitting the slowness and the sensor delays to known sources, and matching those to events.

`picks_s` is an array shaped (sources, sensors), with NaN where a sensor has no pick.
"""

from typing import NamedTuple

import numpy as np

from aecli.records.location import places
from aecli.records.tables import Array, Table

# The slowness matrix is a weighted sum of the first 1, 2 or 6 of these symmetric matrices.
_TERMS = np.zeros((6, 3, 3))
_TERMS[0] = np.eye(3)
for _term, (_row, _column) in enumerate([(2, 2), (0, 0), (0, 1), (0, 2), (1, 2)], 1):
    _TERMS[_term, _row, _column] = _TERMS[_term, _column, _row] = 1
ISOTROPIC, AXIAL, ELLIPTICAL = 1, 2, 6

# The standard deviations of weak priors. They keep a value near 0 if the picks do not determine it.
_USUAL_DELAY = 0.05  # of the longest travel time
_USUAL_ANISOTROPY = 0.1
_CAUCHY = 2.4  # the loss's width in standard deviations: 95 % as efficient as least squares

_BY_NUMBER = 0.03  # this bonus for pairing source n with event n breaks a near tie
# Matching starts from these factors on a guessed slowness, because evenly spaced sources can also
# fit a wrong slowness when they are paired wrongly.
_STARTS = 1.1 ** np.arange(-4, 5)
_STRAY_MISS = 5  # an event with this many times the usual residual is not one of the known sources


class TravelModel(NamedTuple):
    terms: int  # ISOTROPIC, AXIAL or ELLIPTICAL
    delays: bool

    def __str__(self) -> str:
        kinds = {ISOTROPIC: "one velocity", AXIAL: "axial and radial", ELLIPTICAL: "elliptical"}
        return kinds[self.terms] + (" with delays" if self.delays else "")


class Travel(NamedTuple):
    slowness: Array
    delay_s: Array

    def times_s(self, sources: Array, sensors: Array) -> Array:
        paths = (sources[:, None] - sensors) @ self.slowness
        return np.asarray(np.linalg.norm(paths, axis=2) + self.delay_s)


def median(values: Array, axis: int) -> Array:
    """The median of the values that are not NaN, or 0 where all are."""
    empty = np.isnan(values).all(axis=axis, keepdims=True)
    return np.asarray(np.nanmedian(np.where(empty, 0, values), axis))


def deviation(residuals: Array) -> float:
    """A robust standard deviation about zero: 1.4826 times the median absolute residual."""
    sizes = abs(residuals[np.isfinite(residuals)])
    return 1.4826 * float(np.median(sizes)) if len(sizes) else np.nan


def without_origins(residuals: Array) -> Array:
    """The residuals minus each source's origin time, which is estimated as their robust mean."""
    residuals = residuals - median(residuals, 1)[:, None]
    for _ in range(3):
        weights = _cauchy_weights(residuals, deviation(residuals) + 1e-15)
        residuals = residuals - _weighted_mean(np.nan_to_num(residuals), weights)
    return residuals


def _cauchy_weights(residuals: Array, scale: float) -> Array:
    return np.nan_to_num(1 / (1 + (residuals / (_CAUCHY * scale)) ** 2))


def _weighted_mean(values: Array, weights: Array) -> Array:
    """The mean over each source's sensors."""
    shares = weights / (weights.sum(axis=1, keepdims=True) + 1e-300)
    return np.asarray(np.einsum("ij,ij...->i...", shares, values)[:, None])


def rough_slowness(picks_s: Array, sources: Array, sensors: Array) -> float:
    """The median of Δt / Δdistance over pairs of picks of one source, or NaN if there is none."""
    distances = np.linalg.norm(sources[:, None] - sensors, axis=2)
    shifts = range(1, min(len(sensors), 9))
    lags = np.array([picks_s - np.roll(picks_s, shift, 1) for shift in shifts])
    extra = np.array([distances - np.roll(distances, shift, 1) for shift in shifts])
    useful = np.isfinite(lags) & (abs(extra) > 0.01 * distances.max())
    if not useful.any():
        return np.nan
    slopes, weights = lags[useful] / extra[useful], abs(extra[useful])
    return float(np.quantile(slopes, 0.5, weights=weights, method="inverted_cdf"))


def fit_travel(model: TravelModel, picks_s: Array, sources: Array, sensors: Array) -> Travel:
    """Minimise a Cauchy loss of the residuals, by reweighted Gauss–Newton steps."""
    rough = rough_slowness(picks_s, sources, sensors)
    paths, terms, count = sources[:, None] - sensors, rough * _TERMS[: model.terms], len(sensors)
    longest_s = rough * np.linalg.norm(paths, axis=2).max()
    usual = np.array([1e3, *[_USUAL_ANISOTROPY] * (model.terms - 1), *[_USUAL_DELAY] * count])
    values = np.zeros(len(usual))  # the weights of the terms, then the delays / `longest_s`
    values[0] = 1

    def travel() -> Travel:
        slowness = np.tensordot(values[: model.terms], terms, 1)
        return Travel(slowness, values[model.terms :] * longest_s)

    if model.delays:
        lateness = without_origins(picks_s - travel().times_s(sources, sensors))
        values[model.terms :] = median(lateness, 0) / longest_s
    by_delay = np.broadcast_to(np.eye(count) * longest_s * model.delays, (*picks_s.shape, count))
    residuals = without_origins(picks_s - travel().times_s(sources, sensors))
    for _ in range(40):
        scale = max(deviation(residuals), 1e-6 * longest_s)
        weights, stretched = _cauchy_weights(residuals, scale), paths @ travel().slowness
        rays = stretched / (np.linalg.norm(stretched, axis=2, keepdims=True) + 1e-300)
        by_term = np.einsum("sri,tij,srj->srt", rays, terms, paths)
        slopes = np.concatenate([by_term, by_delay], axis=2)
        slopes = (slopes - _weighted_mean(slopes, weights)).reshape(-1, len(values))
        weighted, prior = slopes.T * weights.ravel(), (scale / usual) ** 2
        gradient = weighted @ np.nan_to_num(residuals).ravel() - prior * values
        step = np.linalg.lstsq(weighted @ slopes + np.diag(prior), gradient)[0]
        values += step
        residuals = picks_s - travel().times_s(sources, sensors)
        residuals -= _weighted_mean(np.nan_to_num(residuals), weights)
        if abs(step).max() < 0.01 * scale / longest_s:
            break
    return travel()


def match_in_order(picks_s: Array, known: Table, sensors: Array) -> tuple[Array, Array]:
    """The rows of `known` and of `picks_s`, shaped (events, sensors), that belong together.

    Both are in time order, but some events may be strays that match no source, and some sources
    may have no event. Of all pairings that keep the order, this returns the one that fits best.
    """
    distances = np.linalg.norm(places(known)[:, None] - sensors, axis=2)
    spread_s = np.median(np.fmax.reduce(picks_s, axis=1) - np.fmin.reduce(picks_s, axis=1))
    by_number = _BY_NUMBER * (known["event"][:, None] == np.arange(len(picks_s)) + 1)

    def settled(slowness: float) -> tuple[float, Array, Array]:
        for _ in range(3):
            gains = np.array([_fit(picks_s - slowness * each, spread_s / 4) for each in distances])
            source, event = _best_pairs(gains := gains + by_number)
            slowness = rough_slowness(picks_s[event], places(known)[source], sensors)
        return gains[source, event].sum(), source, event

    guess = spread_s / np.median(np.ptp(distances, axis=1))
    _, source, event = max((settled(guess * each) for each in _STARTS), key=lambda found: found[0])
    # Every pair scores above zero, so a stray event next to a missed source gets paired with it.
    # Such pairs fit badly, and are removed here.
    slowness = rough_slowness(picks_s[event], places(known)[source], sensors)
    miss_s = median(_misses_s(picks_s[event] - slowness * distances[source]), 1)
    stray = miss_s > max(_STRAY_MISS * np.median(miss_s), spread_s / 30)
    return source[~stray], event[~stray]


def _misses_s(origins_s: Array) -> Array:
    return np.asarray(abs(origins_s - median(origins_s, 1)[:, None]))


def _fit(origins_s: Array, within_s: float) -> Array:
    """From 0 to 1 for each event: how well its picks agree on one origin time."""
    misses = _misses_s(origins_s) / (within_s + 1e-15)
    return np.asarray(np.nan_to_num(1 / (1 + misses) ** 2).mean(axis=1) + 1e-9)


def _best_pairs(gains: Array) -> tuple[Array, Array]:
    """The pairs (row, column), both increasing, with the greatest sum of `gains`.

    They are found by dynamic programming, as in the alignment of two sequences.
    """
    best = np.zeros(np.add(gains.shape, 1))
    for row, own in enumerate(gains):
        best[row + 1, 1:] = np.maximum.accumulate(np.maximum(best[row, :-1] + own, best[row, 1:]))
    pairs, (row, column) = [], gains.shape
    while row and column:
        if best[row, column] == best[row, column - 1]:
            column -= 1
        elif best[row, column] == best[row - 1, column]:
            row -= 1
        else:
            row, column = row - 1, column - 1
            pairs.append((row, column))
    rows, columns = np.array(pairs[::-1]).T
    return rows, columns
