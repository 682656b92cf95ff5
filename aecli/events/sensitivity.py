"""Each sensor's sensitivity, from the first motions of many events.

Minimising the misfits does not work, because it sets some sensitivities to zero and fits the other
sensors exactly. Instead we assume that the tensors come from a normal distribution, and estimate
that distribution, the sensitivities and each sensor's noise together by maximum likelihood.
"""

from typing import NamedTuple

import numpy as np

from aecli.events.tensors import Motions, least_squares, sizes
from aecli.records.tables import Array

FEWEST_EVENTS = 12
_SPREAD = 0.5  # the prior standard deviation of a sensitivity about 1
_MOST_EVENTS = 100  # more events do not lessen the error, which then comes from the ray model
_ROUNDS = 25
_TAILS = 4  # noise varies from event to event as in Student's t with these degrees of freedom


class Coupling(NamedTuple):
    sensitivity: Array  # relative to the median sensor; 0 for one that is left out
    covariance: Array
    kept: bool = False
    # The scores of the cross-validation, each without and with the sensitivities: the share of
    # signs that are predicted correctly, and the median relative error of the predictions.
    signs: tuple[float, float] = (np.nan, np.nan)
    misses: tuple[float, float] = (np.nan, np.nan)

    @classmethod
    def alike(cls, sensors: int) -> "Coupling":
        return cls(np.ones(sensors), np.zeros((sensors, sensors)))

    @property
    def errors(self) -> Array:
        """Standard deviations. They are NaN if the sensors are only taken to be alike."""
        return np.where(self.kept, np.sqrt(np.diag(self.covariance)), np.nan)

    def findings(self) -> dict[str, float]:
        return {
            "sensitivities_kept": self.kept,
            "right_signs_alike": self.signs[0],
            "right_signs_coupled": self.signs[1],
            "miss_alike": self.misses[0],
            "miss_coupled": self.misses[1],
        }


def coupling_of(sample: Motions) -> Coupling:
    """The sensitivities if they predict left-out first motions better, or else all 1.

    Each half of the events is judged with sensitivities from the other half.
    """
    sample = sample.take(sample.enough)
    heard, alike = sample.volts != 0, Coupling.alike(len(sample.sensors_m))
    if len(heard) < FEWEST_EVENTS:
        return alike
    kernel_size, size_v = sizes(kernel := sample.kernel(), sample.volts)
    kernel, volts = kernel / kernel_size[:, None, None], sample.volts / size_v[:, None]
    half, start = np.arange(len(volts)) % 2, _wiring(kernel, volts)
    halves = np.array([_learn(kernel[half != own], volts[half != own], start)[0] for own in (0, 1)])
    plain, coupled = (
        _left_out(kernel * each[..., None], volts) for each in (alike.sensitivity, halves[half])
    )
    scores = alike._replace(
        signs=(plain.right.sum() / heard.sum(), coupled.right.sum() / heard.sum()),
        misses=(float(np.median(plain.miss)), float(np.median(coupled.miss))),
    )
    if not coupled.beats(plain):
        return scores
    sensitivity, covariance = _learn(kernel, volts, start)
    error = np.sqrt(np.diag(covariance))
    inverted = (sensitivity < -4 * error) & (halves < 0).all(axis=0)
    silent = ~inverted & (sensitivity < np.minimum(3 * error, 0.1))
    sensitivity[silent] = 0
    return scores._replace(sensitivity=sensitivity, covariance=covariance, kept=True)


class _LeftOut(NamedTuple):
    """How well each first motion is predicted by a tensor fitted to its event's other ones."""

    right: Array  # the number of signs that are predicted rightly
    miss: Array  # the mean miss, relative to the RMS of the event's first motions

    def beats(self, other: "_LeftOut") -> bool:
        gain = np.log((other.miss + 1e-3) / (self.miss + 1e-3))
        return _t_score(gain) > 3 and _t_score(self.right - other.right) > -2


def _left_out(kernel: Array, volts: Array) -> _LeftOut:
    fit, heard = least_squares(kernel, volts), volts != 0
    guesses = (fit.predicted - fit.leverage * volts) / (1 - fit.leverage).clip(1e-9)
    misses = abs(guesses - volts).clip(max=2) * heard
    return _LeftOut((guesses * volts > 0).sum(axis=1), misses.sum(axis=1) / heard.sum(axis=1))


def _wiring(kernel: Array, volts: Array) -> Array:
    """Each sensor's initial sign. `_learn` needs it, since it may fail to change a sign itself.

    All sensors are first scaled to the same level. Then the sensor whose inversion lowers the
    misfits most is inverted. This is repeated until no inversion lowers them, or until one makes
    the predictions of left-out first motions clearly worse.
    """
    level = volts / np.sqrt(((volts**2).sum(axis=0) + 1) / ((kernel**2).sum(axis=(0, 2)) + 1))
    signs, best = np.ones(volts.shape[1]), None
    unexplained = np.eye(len(signs)) - kernel @ least_squares(kernel, volts).inverse
    misfits = np.einsum("ni,nij,nj->ij", level, unexplained, level)  # a quadratic form of the signs
    np.fill_diagonal(misfits, 0)

    def score(signs: Array) -> _LeftOut:
        return _left_out(kernel * _learn(kernel, volts, signs)[0][:, None], volts)

    for _ in range(len(signs) // 2):
        if (gains := signs * (misfits @ signs)).max() <= 0:
            break
        tried = np.where(gains == gains.max(), -signs, signs)
        best, other = best or score(signs), score(tried)
        if best.beats(other):
            break
        signs, best = tried, other
    return signs


def _t_score(gains: Array) -> float:
    """The mean of the gains, in units of its standard error."""
    return float(gains.mean() * np.sqrt(len(gains)) / (gains.std() + 1e-12))


def _learn(kernel: Array, volts: Array, signs: Array) -> tuple[Array, Array]:
    """The sensitivities and their covariance, by expectation–maximisation."""
    heard, (events, sensors) = volts != 0, volts.shape
    sensitivity, noise = signs, np.full(sensors, 0.1)
    mean, spread, precision = np.zeros(6), np.eye(6), np.ones(events)
    for number in range(_ROUNDS):
        # The expectation step gives each tensor's posterior mean and covariance.
        weights = heard * precision[:, None] / noise
        weighted = kernel * (weights * sensitivity)[..., None]
        prior = np.linalg.inv(spread)
        posterior = np.linalg.inv(weighted.mT @ (kernel * sensitivity[:, None]) + prior)
        projected = np.einsum("nsk,ns->nk", weighted, volts) + prior @ mean
        tensors = np.einsum("nij,nj->ni", posterior, projected)
        radiated = np.einsum("nsk,nk->ns", kernel, tensors)
        variances = np.vecdot(kernel @ posterior, kernel)
        residuals = volts - sensitivity * radiated

        # The sensitivities take a damped Newton step.
        gradient = (weights * (radiated * residuals - sensitivity * variances)).sum(axis=0)
        absorbed = weighted * radiated[..., None]  # the tensors absorb this part of a step
        curvature = np.diag((weights * radiated**2).sum(axis=0))
        curvature -= np.tensordot(absorbed @ posterior, absorbed, ([0, 2], [0, 2]))
        by_prior = (signs - sensitivity) / (
            _SPREAD**2 + (signs - sensitivity) ** 2
        )  # a Cauchy prior
        damping = np.diag(1 / _SPREAD**2 + (heard.sum(axis=0)) * 0.5)
        step = np.linalg.solve(curvature + damping, gradient + by_prior)

        # The maximisation step updates the noise and the tensors' distribution.
        squares = residuals**2 + sensitivity**2 * variances
        precision = (_TAILS + heard.sum(axis=1)) / (_TAILS + squares @ (1 / noise))
        squares *= precision[:, None] / precision.mean()
        usual = squares.sum() / heard.sum()
        noise = (squares.sum(axis=0) + 10 * usual) / (heard.sum(axis=0) + 10)
        noise = np.maximum(noise, max(np.median(noise) / 4, 1e-5))
        sensitivity = sensitivity + step
        scale = np.median(abs(sensitivity)) * np.copysign(1, np.median(sensitivity))
        sensitivity, tensors = sensitivity / scale, tensors * scale
        mean = tensors.mean(axis=0)
        spread = np.cov(tensors.T, bias=True) + posterior.mean(axis=0) * scale**2 + 1e-4 * np.eye(6)
        if abs(step - (scale - 1) * sensitivity).max() < 1e-3 and number > 5:
            break
    return sensitivity, _covariance(kernel, volts, sensitivity, noise / precision[:, None])


def _covariance(kernel: Array, volts: Array, sensitivity: Array, noise: Array) -> Array:
    """The covariance of the sensitivities, with no prior on the tensors.

    If all events have one mechanism and one place, a sensitivity cannot be separated from their
    radiation pattern. Noise makes such events look varied, so its contribution to the information
    matrix is subtracted.
    """
    whitened = kernel / np.sqrt(noise)[..., None]
    fit = least_squares(whitened * sensitivity[:, None], volts / np.sqrt(noise))
    radiated = np.einsum("nsk,nk->ns", whitened, fit.tensors)
    by_noise = whitened @ fit.inverse
    unexplained = np.eye(len(sensitivity)) - by_noise * sensitivity[:, None]
    varied = radiated[:, None] * radiated[..., None] - by_noise @ by_noise.mT
    information = (unexplained * varied).sum(axis=0) * min(1, _MOST_EVENTS / len(volts))
    values, directions = np.linalg.eigh(information)
    covariance = directions / (values.clip(0) + _SPREAD**-2) @ directions.T
    # The sensitivities are relative, so remove the error of a factor that they all share.
    common = np.outer(sensitivity, np.sign(sensitivity)) / abs(sensitivity).sum()
    relative = np.eye(len(values)) - common
    return np.asarray(relative @ covariance @ relative.T)
