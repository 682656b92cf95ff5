"""Moment tensors from first motions, by least squares.

A first motion is u = s (cos θ / r) γᵀ M γ, for a ray of direction γ and length r that meets a
sensor of sensitivity s at the angle θ to its normal. M is in V·m: the sensors are not calibrated.
A prior that is learnt from the specimen's events damps the poorly resolved parts of M.
Its mean is zero, so it does not favour opening, closing or either direction of slip.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from aecli.events.source_types import describe, dyads, matrices
from aecli.events.strength import NEAREST_M
from aecli.records.location import NORMAL, SOLVED, TENSOR_STATUSES, Geometry, places
from aecli.records.tables import Array, Table

FEWEST_MOTIONS = 7  # a tensor fits any six exactly, so its error could not be estimated
_WORST_CONDITION = 300
_FALSE_SHARE = 0.05  # at most this share of the tensors may be fits to noise
_LARGEST_ERROR_DEG = 70
_FEWEST_FOR_PRIOR = 30  # events
_EVEN_SHARE = 0.3  # this share of the prior is isotropic, to leave room for rare mechanisms
_LEAST_NOISE = 0.02  # no ray model predicts first motions better than to this share
_POOLED_FREEDOM = 4  # the test's usual noise counts as much as this many spare first motions
_RADIUS_IN_SD = 2.8  # error_m is this many standard deviations along one axis


@dataclass(frozen=True)
class Motions:
    """First motions with a row per event and a column per sensor, and the rays that they took."""

    volts: Array  # 0 where there is none
    places_m: Array
    errors_m: Array
    sensors_m: Array
    normals: Array | None  # without them, incidence is left out

    @property
    def enough(self) -> Array:
        """Which events have enough first motions for a tensor."""
        return np.asarray(np.count_nonzero(self.volts, axis=1) >= FEWEST_MOTIONS)

    @cached_property
    def is_poor_array(self) -> bool:
        """Whether most events would have no tensor even with a first motion at every sensor.

        That is so if the rays lie on one cone or in two planes, as with one ring or two rows.
        """
        if len(self.sensors_m) < FEWEST_MOTIONS:
            return True
        every = np.ones(self.volts.shape)
        rays = replace(self, volts=every, normals=None).kernel()
        rays /= np.linalg.norm(rays, axis=2, keepdims=True) + 1e-30
        poor = least_squares(rays, every).condition > _WORST_CONDITION
        return bool(poor.sum() > 0.9 * len(poor))

    def take(self, events: Array | slice) -> "Motions":
        own = self.volts[events], self.places_m[events], self.errors_m[events]
        return Motions(*own, self.sensors_m, self.normals)

    def below(self, ceiling_v: float) -> "Motions":
        return replace(self, volts=self.volts * (abs(self.volts) <= ceiling_v))

    def kernel(self) -> Array:
        """What a tensor is multiplied by to give the first motions: (events, sensors, 6)."""
        paths, factors = self._paths(0.0)
        return np.asarray(dyads(paths, paths) * factors[..., None])

    def radiated(self, tensors: Array, shift_m: Array | float = 0.0) -> Array:
        """The first motions of these tensors at sensors of sensitivity 1, from shifted places."""
        paths, factors = self._paths(shift_m)
        return np.asarray(np.einsum("nsi,nsi->ns", paths @ matrices(tensors), paths) * factors)

    def _paths(self, shift_m: Array | float) -> tuple[Array, Array]:
        """Each ray as a vector p, and the factor f for which the first motion is f pᵀ M p."""
        paths = self.sensors_m - (self.places_m + shift_m)[:, None]
        squares = np.einsum("nsi,nsi->ns", paths, paths) + 1e-24
        lengths = np.sqrt(squares)
        factors = (self.volts != 0) / (np.maximum(lengths, NEAREST_M) * squares)
        if self.normals is not None:
            factors *= abs(np.einsum("nsi,si->ns", paths, self.normals)) / lengths
        return paths, factors


def ceiling_v(sizes_v: Array, channels: Array) -> float:
    """The level at which the largest first motions pile up, or infinity if they do not.

    First motions pile up if they are clipped, or if they are only signs such as ±1. A level
    counts as a pile if the values within 1 % below it outnumber those above it by more than five,
    and at least three sensors reach it repeatedly.
    """
    ordered_v = np.sort(sizes_v)
    from_each_up = len(ordered_v) - np.searchsorted(ordered_v, 0.99 * ordered_v, "right")
    strays = np.arange(len(ordered_v))[::-1]
    for level_v in 0.99 * ordered_v[from_each_up > 2 * strays + 5][-1:]:
        if np.count_nonzero(np.unique_counts(channels[sizes_v > level_v]).counts > 1) > 2:
            return float(level_v)
    return np.inf


def normals_of(geometry: Geometry) -> Array | None:
    """The sensors' own normals, or else those of the faces that they sit on, if there are any."""
    if NORMAL[0] in geometry.sensors:
        return np.column_stack([geometry.sensors[name] for name in NORMAL])
    if not (shape := geometry.shape):
        return None
    sensors = places(geometry.sensors)
    if shape.beyond_m(sensors).min() < -0.15 * np.subtract(shape.high_m, shape.low_m).min():
        return None  # a sensor lies deep inside the specimen, so it is on no face
    faces = np.maximum(np.subtract(shape.low_m, sensors), sensors - shape.high_m)
    radius = np.hypot(sensors[:, 0], sensors[:, 1])
    on_wall = radius - shape.radius_m >= faces.max(axis=1) - 1e-9
    outwards = sensors * [1, 1, 0] / (radius[:, None] + 1e-12)
    return np.asarray(np.where(on_wall[:, None], outwards, np.eye(3)[faces.argmax(axis=1)]))


class TensorFit(NamedTuple):
    tensors: Array
    inverse: Array  # (events, 6, sensors): the generalised inverse of the kernel
    predicted: Array
    leverage: Array
    condition: Array  # a little more than the kernel's condition number


def least_squares(kernel: Array, volts: Array, damping: Array | float = 0.0) -> TensorFit:
    """Solve (KᵀK + `damping`) m = Kᵀ u for each event's kernel K and first motions u."""
    normal = kernel.mT @ kernel
    size = np.einsum("nii->n", normal) + 1e-30
    inverted = np.linalg.inv(normal + damping + 1e-12 * size[:, None, None] * np.eye(6))
    inverse = inverted @ kernel.mT
    tensors = np.einsum("nks,ns->nk", inverse, volts)
    predicted = np.einsum("nsk,nk->ns", kernel, tensors)
    leverage = np.einsum("nsk,nks->ns", kernel, inverse)
    condition = np.sqrt(abs(size * np.einsum("nii->n", inverted)))
    return TensorFit(tensors, inverse, predicted, leverage, condition)


def sizes(kernel: Array, volts: Array) -> tuple[Array, Array]:
    """The RMS of each event's kernel and of its first motions. They bring events to one scale."""
    count = np.count_nonzero(volts, axis=1)
    squares = np.einsum("nsk,nsk->n", kernel, kernel) + 1e-30, np.vecdot(volts, volts)
    return np.sqrt(squares[0] / count), np.sqrt(squares[1] / count)


class _Residuals(NamedTuple):
    freedom: Array
    pattern: Array  # in V²; times `factor`, it is each first motion's variance
    factor: Array  # from this event's own residuals
    chance: Array  # the p-value of the fit: the chance that mere noise would fit as well


def _residuals(fit: TensorFit, volts: Array) -> _Residuals:
    """Half of the noise variance is the same at all sensors, and half grows with the motion."""
    heard = volts != 0
    count, squares = heard.sum(axis=1), np.vecdot(volts, volts)
    left = np.vecdot(volts - fit.predicted, volts - fit.predicted)
    pattern = heard * (fit.predicted**2 + (squares / count)[:, None]) / 2
    factor = left / np.vecdot(pattern, 1 - fit.leverage)
    unexplained = (left / squares).clip(max=1)
    chance = special.betainc((count - 6) / 2, 3, unexplained)
    return _Residuals(count - 6, pattern, factor, chance)


class Inversion:
    """Fits the tensors of one specimen. The noise and the prior are estimated from a sample."""

    def __init__(self, sample: Motions, sensitivity: Array, covariance: Array, prior: bool) -> None:
        """`covariance` is that of the sensitivities. A sensor of sensitivity 0 is left out."""
        self._sensitivity, self._poor_array = sensitivity, sample.is_poor_array
        variances, directions = np.linalg.eigh(covariance)
        self._gain_errors = directions * np.sqrt(variances.clip(0))
        self._usual_factor, self._largest_chance = 0.0, _FALSE_SHARE
        self._prior: Array | None = None
        sample = self._heard(sample)
        if self._poor_array or not (count := int(sample.enough.sum())):
            return
        sample = sample.take(sample.enough)
        kernel = sample.kernel() * sensitivity[:, None]
        left = _residuals(least_squares(kernel, sample.volts), sample.volts)
        medians = special.chdtri(left.freedom, 0.5) / left.freedom
        self._usual_factor = float(np.median(left.factor / medians))
        # Limit the false discovery rate by Benjamini and Hochberg's rule. The share of the events
        # that are only noise is estimated by Storey's method.
        noise_share = np.clip((2 * np.sum(left.chance > 0.5) + 2) / count, 0.5, 1)
        bounds = _FALSE_SHARE / noise_share * np.arange(1, count + 1) / count
        self._largest_chance = bounds[np.sort(left.chance) <= bounds].max(initial=bounds[0])
        if prior and count >= _FEWEST_FOR_PRIOR:
            self._prior = _learn_prior(kernel, sample.volts, self._pooled(left)[0])

    def _heard(self, motions: Motions) -> Motions:
        return replace(motions, volts=motions.volts * (self._sensitivity != 0))

    def _pooled(self, left: _Residuals) -> tuple[Array, Array]:
        """Each event's noise factor, pooled with the usual one, and its degrees of freedom."""
        pooled = _POOLED_FREEDOM * (self._usual_factor > 0)
        freedom = left.freedom + pooled
        return (left.freedom * left.factor + pooled * self._usual_factor) / freedom, freedom

    def _chance_of_worse(self, left: _Residuals) -> Array:
        """The chance that a true source of this specimen would fit worse, by an F-test."""
        ratio = left.factor / (self._usual_factor + _LEAST_NOISE**2)
        return np.asarray(special.fdtrc(left.freedom, _POOLED_FREEDOM, ratio))

    def columns(self, motions: Motions) -> Table:
        """Each event's tensor and all that follows from it, or the status that says why not."""
        motions = self._heard(motions)
        count, located = np.count_nonzero(motions.volts, axis=1), ~np.isnan(motions.errors_m)
        status = np.full(len(count), "not_located", np.array(list(TENSOR_STATUSES)).dtype)
        status[located] = "poor_array" if self._poor_array else "too_few_sensors"
        rows = np.flatnonzero(located & motions.enough & (not self._poor_array))
        motions = motions.take(rows)
        kernel, volts = motions.kernel() * self._sensitivity[:, None], motions.volts
        plain = least_squares(kernel, volts)
        left = _residuals(plain, volts)
        factor, freedom = self._pooled(left)
        fit, covariance = self._damped(kernel, volts, factor, plain)
        noise = left.pattern * (factor[:, None] + _LEAST_NOISE**2)
        covariance += (fit.inverse * noise[:, None]) @ fit.inverse.mT
        covariance += self._systematic(motions, fit)
        error_deg = _error_deg(fit.tensors, covariance, freedom)
        faults = {
            "poor_coverage": plain.condition > _WORST_CONDITION,
            "poor_fit": left.chance > np.minimum(self._largest_chance, self._chance_of_worse(left)),
            "uncertain": ~(error_deg <= _LARGEST_ERROR_DEG),
        }
        status[rows] = np.select(list(faults.values()), list(faults), SOLVED)
        solved = status[rows] == SOLVED
        student = special.stdtrit(np.arange(freedom.max(initial=0) + 1), 0.975)[freedom[solved]]
        found = describe(fit.tensors[solved], covariance[solved], student)
        found["tensor_error_deg"] = error_deg[solved]
        misfit = np.linalg.norm(volts - fit.predicted, axis=1) / np.linalg.norm(volts, axis=1)
        table = {name: _filled(values, rows[solved], len(count)) for name, values in found.items()}
        return table | {
            "tensor_misfit": _filled(misfit, rows, len(count)),
            "first_motions": count.astype(np.int32),
            "tensor_status": status,
        }

    def _damped(
        self, kernel: Array, volts: Array, factor: Array, plain: TensorFit
    ) -> tuple[TensorFit, Array]:
        """The fit under the prior, and the covariance of the bias that the damping causes."""
        if self._prior is None:
            return plain, np.zeros((len(volts), 6, 6))
        kernel_size, size_v = sizes(kernel, volts)
        damping = (factor * kernel_size**2)[:, None, None] * np.linalg.inv(self._prior)
        fit = least_squares(kernel, volts, damping)
        lost = (np.eye(6) - fit.inverse @ kernel) * (size_v / kernel_size)[:, None, None]
        return fit, lost @ self._prior @ lost.mT

    def _systematic(self, motions: Motions, fit: TensorFit) -> Array:
        """The covariance that comes from the errors of the place and of the sensitivities."""
        step_m = motions.errors_m[:, None] / _RADIUS_IN_SD
        radiated = motions.radiated(fit.tensors)
        moved = np.stack([motions.radiated(fit.tensors, step_m * axis) for axis in np.eye(3)], 2)
        by_place = fit.inverse @ ((moved - radiated[..., None]) * self._sensitivity[:, None])
        by_sensors = (fit.inverse * radiated[:, None]) @ self._gain_errors
        return np.asarray(by_place @ by_place.mT + by_sensors @ by_sensors.mT)


def _learn_prior(kernel: Array, volts: Array, factor: Array) -> Array:
    """The mean of m mᵀ over events scaled by their `sizes`, by expectation–maximisation."""
    kernel_size, size_v = sizes(kernel, volts)
    noise = factor + _LEAST_NOISE**2
    kernel = kernel / kernel_size[:, None, None]
    normal = kernel.mT @ kernel / noise[:, None, None]
    projected = np.einsum("nsk,ns->nk", kernel, volts) / (size_v * noise)[:, None]
    prior = np.eye(6)
    for _ in range(8):
        posterior = np.linalg.inv(normal + np.linalg.inv(prior))
        tensors = np.einsum("nij,nj->ni", posterior, projected)
        prior = tensors.T @ tensors / len(tensors) + posterior.mean(axis=0)
    return np.asarray((1 - _EVEN_SHARE) * prior + _EVEN_SHARE * np.trace(prior) / 6 * np.eye(6))


def _error_deg(tensors: Array, covariance: Array, freedom: Array) -> Array:
    """The 95 % bound on the angle between each tensor and the true one, as vectors of six."""
    size = np.linalg.norm(tensors, axis=1)
    unit = tensors / (size[:, None] + 1e-300)
    turned = np.einsum("nij,nj->ni", covariance, unit)
    along = np.vecdot(turned, unit)
    across = abs(np.einsum("nii->n", covariance) - along)
    squares = (covariance**2).sum(axis=(1, 2)) - 2 * np.vecdot(turned, turned) + along**2
    # The number of directions over which the error is spread, after Satterthwaite.
    directions = np.nan_to_num(across**2 / (squares + 1e-300)).clip(1, 5).astype(int)
    quantiles = special.fdtri(np.arange(6)[:, None], np.arange(freedom.max(initial=0) + 1), 0.95)
    radius = np.sqrt(across * quantiles[directions, freedom])
    return np.asarray(np.degrees(np.arctan2(radius, size - np.sqrt(abs(along)))))


def _filled(values: Array, rows: Array, count: int) -> Array:
    """A column of `count` rows that is empty but for `values` at `rows`."""
    column = np.full(count, "" if values.dtype.kind == "U" else np.nan, values.dtype)
    column[rows] = values
    return column
