"""The uncertainty of the velocity, in each part of a test.

The residuals reveal little of a wrong velocity. Between two rings of sensors, it mostly shrinks or
expands the cloud of events. So we try a grid of stretches (changes of ln slowness, as in `Fits`).
A stretch remains possible unless it fits the picks worse or puts events outside the specimen.

The test is divided into parts with equal numbers of events. The stretch may change from one part to
the next, as the state of a hidden Markov chain.
"""

from typing import NamedTuple

import numpy as np

from aecli.events.locating import locate_events, survey
from aecli.events.space import Arrivals, Fits, FitStatus, PickScatter, Space
from aecli.records.tables import Array

ERROR_EVENTS = 1000  # a sample of this size is enough for `velocity_error`


class VelocityPrior(NamedTuple):
    """The probabilities that the initial velocity is only a guess, and that it changes later."""

    guessed: float
    changes: float


STATED = VelocityPrior(1, 0.7)  # the user gave one number
MEASURED = VelocityPrior(0.003, 0.5)  # it was measured before the test
FOLLOWED = VelocityPrior(0.003, 0.01)  # it was measured throughout the test

# The standard deviations of a stretch's mean, and of its split: the difference of its components.
_GUESS, _MEASUREMENT = (0.15, 0.1), (0.015, 0.015)
_GUESS_VARIANCE = 2 * _GUESS[0] ** 2 + _GUESS[1] ** 2 / 2  # the sum over both components
_CRACKING = 0.1  # the usual rise of the mean and of the split, as cracks open along the axis
_MOST_PARTS, _PART_EVENTS = 16, 30
# The predicted χ² has a small bias that does not average out. So with 300 events or more, χ² is
# halved, and the remaining variance is tripled but kept below that of a guess. These factors were
# chosen on simulated tests.
_MANY_EVENTS, _EVIDENCE, _VARIANCE = 300, 0.5, 3
_MOST_CHI2 = 9  # one event's χ² grows only as a logarithm beyond this

_STEPS = 0.5 * np.linspace(-1, 1, 25) * abs(np.linspace(-1, 1, 25))  # finer near no change
_MEAN, _SPLIT = (each.ravel() for each in np.meshgrid(_STEPS, _STEPS))
_STRETCHES = np.array([_MEAN + _SPLIT / 2, _MEAN - _SPLIT / 2])
_AREAS = np.outer(np.gradient(_STEPS), np.gradient(_STEPS)).ravel()
# A fit predicts χ² only for small stretches, so the events are located again at the expected one.
_MOST_ROUNDS, _SETTLED = 3, 0.02
_PART_FREEDOM = 10  # with fewer spare picks in a part, its fitted stretch could hide their scatter


class VelocityError(NamedTuple):
    events: Array  # the number of the event in the middle of each part
    products: Array  # (parts, 2, 2): the mean of s sᵀ over the stretches s that remain possible
    # The scatter to locate with. Its widening excludes the part that a changing velocity explains.
    scatter: PickScatter

    def at(self, events: Array) -> Array:
        """The `products` for the events with these numbers."""
        columns = [np.interp(events, self.events, each) for each in self.products.reshape(-1, 4).T]
        return np.column_stack(columns).reshape(-1, 2, 2)

    @property
    def greatest_share(self) -> float:
        """The 95 % bound on the mean velocity's relative error, where it is widest."""
        return float(1.96 * np.sqrt(self.products.mean(axis=(1, 2)).max()))


def velocity_error(
    space: Space,
    scatter: PickScatter,
    arrivals: Arrivals,
    events: Array,
    prior: VelocityPrior,
    factor: float = 1,
) -> VelocityError:
    """Estimate the error from the `arrivals` of a sample of events, numbered `events`.

    If the given velocity was multiplied by `factor`, the error covers the given one too.
    """
    count = np.clip(len(events) // _PART_EVENTS, 1, _MOST_PARTS)
    parts = np.array_split(np.arange(len(events)), count)
    many = min(len(events) / _MANY_EVENTS, 1)
    middles = np.array([events[part].mean() for part in parts])

    def chances_near(tried: Array, own: PickScatter) -> Array:
        each = _chi2(locate_events(space, own, _stretched(arrivals, tried)), tried)
        chi2 = _EVIDENCE**many * np.array([each[part].sum(axis=0) for part in parts])
        return _chances(np.exp((chi2.min(axis=1, keepdims=True) - chi2) / 2) + 1e-100, prior)

    tried, own = np.zeros((len(events), 2)), scatter
    chances = chances_near(tried, own)
    for _ in range(_MOST_ROUNDS):
        expected = np.column_stack([np.interp(events, middles, chances @ s) for s in _STRETCHES])
        if np.allclose(expected, tried, rtol=0, atol=_SETTLED):
            break
        # A constant stretch may really be delays or anisotropy, so it is left in the scatter.
        tried, steady = expected, expected[np.argmin((expected**2).sum(axis=1))]
        found = survey(space, _stretched(arrivals, tried - steady))
        is_known = found.freedom > _PART_FREEDOM * count
        own = min(scatter, found.scatter, key=_variance) if is_known else scatter
        chances = chances_near(tried, own)

    growth = np.expm1(-_STRETCHES)  # the cloud of events expands in proportion to the velocity
    known = np.einsum("pi,pj->pij", *[chances @ growth.T] * 2)
    left = np.einsum("pc,ic,jc->pij", chances, growth, growth) - known
    room = _GUESS_VARIANCE / np.maximum(np.einsum("pii->p", left), 1e-12)
    left *= np.clip(room, 1, _VARIANCE**many)[:, None, None]
    # Events are located at the given velocity, so the given scatter must still find the outliers.
    scatter = scatter._replace(widening=_variance(own) / scatter.sharp_s**2)
    return VelocityError(middles, known + left + (np.log(factor) / 2) ** 2, scatter)


def _stretched(arrivals: Arrivals, stretches: Array) -> Arrivals:
    return arrivals._replace(slowness=np.exp(stretches[:, [0, 0, 1], None]) * arrivals.slowness)


def _variance(scatter: PickScatter) -> float:
    return scatter.widening * scatter.sharp_s**2


def _chances(likelihoods: Array, prior: VelocityPrior) -> Array:
    """The chance of each stretch in each part, by the forward–backward algorithm."""
    count = len(likelihoods)
    guess, cracked = _gaussian(*_GUESS), _gaussian(*_GUESS, _CRACKING)
    change = 1 - (1 - prior.changes) ** (1 / count)
    before, after = np.empty((2, *likelihoods.shape))
    before[0] = prior.guessed * guess + (1 - prior.guessed) * _gaussian(*_MEASUREMENT)
    after[-1] = 1
    for part in range(1, count):
        earlier = before[part - 1] * likelihoods[part - 1]
        before[part] = (1 - change) * earlier / earlier.sum() + change * cracked
        later = after[-part] * likelihoods[-part]
        after[-part - 1] = (1 - change) * later / (later @ cracked) + change
    chances = before * likelihoods * after
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _gaussian(mean: float, split: float, centre: float = 0) -> Array:
    squares = ((_MEAN - centre) / mean) ** 2 + ((_SPLIT - centre) / split) ** 2
    chances = _AREAS * np.exp(-squares / 2)
    return np.asarray(chances / chances.sum())


def _chi2(fits: Fits, tried: Array) -> Array:
    """Each event's χ² at each stretch, minus its lowest. `fits` were made at `tried`."""
    across, along = _STRETCHES[:, None] - tried.T[..., None]
    (aa, ab, ag), (_, bb, bg) = fits.stretch.transpose(1, 2, 0)[..., None]
    chi2 = across * (aa * across + 2 * (ab * along - ag)) + along * (bb * along - 2 * bg)
    # A source on the surface is found outside half of the time, so one deviation costs nothing.
    by_across, by_along, outside = fits.outside.T[..., None]
    chi2 += np.maximum(by_across * across + by_along * along + outside - 1, 0) ** 2
    unusable = FitStatus.TOO_FEW_SENSORS, FitStatus.FLAT_SENSORS, FitStatus.POOR_FIT
    chi2[np.isin(fits.status, unusable)] = 0
    chi2 -= chi2.min(axis=1, keepdims=True)
    return np.asarray(_MOST_CHI2 * np.log1p(chi2 / _MOST_CHI2))
