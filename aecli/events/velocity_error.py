"""How wrong the velocity may be, at each part of a test.

Residuals show little of it: between two rings of sensors, a wrong velocity mostly shrinks or swells
the cloud. So every change of ln slowness on a grid, across the z axis and along it, stays possible
unless it fits the picks worse or puts events outside the specimen. The test is cut into parts of
equally many events, between which the slowness may change: a hidden Markov chain.
"""

from typing import NamedTuple

import numpy as np

from aecli.events.locating import locate_events, survey
from aecli.events.space import (
    FLAT_SENSORS,
    POOR_FIT,
    TOO_FEW_SENSORS,
    Arrivals,
    Fits,
    Scatter,
    Space,
)
from aecli.records.tables import Array

DOUBT_EVENTS = 1000  # as many as `velocity_doubt` needs


class Knowledge(NamedTuple):
    """The chances that the velocity is no more than a guess at the start, and that it changes."""

    guessed: float
    changes: float


STATED = Knowledge(1, 0.7)  # one number
MEASURED = Knowledge(0.003, 0.5)  # before the test
FOLLOWED = Knowledge(0.003, 0.01)  # through the test

# Standard deviations of ln slowness: in all directions, and across the axis against along it.
_GUESS, _MEASUREMENT = (0.15, 0.1), (0.015, 0.015)
_GUESS_VARIANCE = 2 * _GUESS[0] ** 2 + _GUESS[1] ** 2 / 2  # across the axis plus along it
_CRACKING = 0.1  # the usual rise of both, as cracks open along the axis
_MOST_PARTS, _PART_EVENTS = 16, 30
# The forecast of χ² is a little biased, which does not average out over many events. From this many
# on, their evidence counts half and the variance that is left 3 times, up to that of a guess.
# Chosen on simulated tests.
_MANY_EVENTS, _EVIDENCE, _VARIANCE = 300, 0.5, 3
_MOST_CHI2 = 9  # that one event can count against a change

_STEPS = 0.5 * np.linspace(-1, 1, 25) * abs(np.linspace(-1, 1, 25))  # finer near no change
_MEAN, _SPLIT = (each.ravel() for each in np.meshgrid(_STEPS, _STEPS))
_CHANGES = np.array([_MEAN + _SPLIT / 2, _MEAN - _SPLIT / 2])
_AREAS = np.outer(np.gradient(_STEPS), np.gradient(_STEPS)).ravel()
# A fit forecasts χ² well only nearby, so the events are located again at the expected change.
_MOST_ROUNDS, _SETTLED = 3, 0.02
_PART_FREEDOM = 10  # spare picks for each part, so that its fitted change cannot hide their scatter


class Doubt(NamedTuple):
    events: Array  # the number of the event in the middle of each part
    products: Array  # (parts, 2, 2): the mean of s sᵀ over the changes s that remain possible
    scatter: Scatter  # to locate with: its widening takes out what a drift explains

    def at(self, events: Array) -> Array:
        columns = [np.interp(events, self.events, each) for each in self.products.reshape(-1, 4).T]
        return np.column_stack(columns).reshape(-1, 2, 2)

    @property
    def greatest_share(self) -> float:
        """The 95 % bound on the mean velocity's relative error, where it is widest."""
        return float(1.96 * np.sqrt(self.products.mean(axis=(1, 2)).max()))


def velocity_doubt(
    space: Space,
    scatter: Scatter,
    arrivals: Arrivals,
    events: Array,
    knowledge: Knowledge,
    factor: float = 1,
) -> Doubt:
    """The doubt, by the `arrivals` of events with these numbers from all over the test.

    If the velocity was multiplied by `factor`, the one that was given stays possible too.
    """
    count = np.clip(len(events) // _PART_EVENTS, 1, _MOST_PARTS)
    parts = np.array_split(np.arange(len(events)), count)
    many = min(len(events) / _MANY_EVENTS, 1)
    middles = np.array([events[part].mean() for part in parts])

    def chances_near(tried: Array, own: Scatter) -> Array:
        each = _chi2(locate_events(space, own, _changed(arrivals, tried)), tried)
        chi2 = _EVIDENCE**many * np.array([each[part].sum(axis=0) for part in parts])
        return _chances(np.exp((chi2.min(axis=1, keepdims=True) - chi2) / 2) + 1e-100, knowledge)

    tried, own = np.zeros((len(events), 2)), scatter
    chances = chances_near(tried, own)
    for _ in range(_MOST_ROUNDS):
        expected = np.column_stack([np.interp(events, middles, chances @ s) for s in _CHANGES])
        if np.allclose(expected, tried, rtol=0, atol=_SETTLED):
            break
        # A steady change may stand for delays or another anisotropy, so it stays in the scatter.
        tried, steady = expected, expected[np.argmin((expected**2).sum(axis=1))]
        found = survey(space, _changed(arrivals, tried - steady))
        is_sure = found.freedom > _PART_FREEDOM * count
        own = min(scatter, found.scatter, key=_variance) if is_sure else scatter
        chances = chances_near(tried, own)

    growth = np.expm1(-_CHANGES)  # a cloud grows as the velocity does
    known = np.einsum("pi,pj->pij", *[chances @ growth.T] * 2)
    left = np.einsum("pc,ic,jc->pij", chances, growth, growth) - known
    room = _GUESS_VARIANCE / np.maximum(np.einsum("pii->p", left), 1e-12)
    left *= np.clip(room, 1, _VARIANCE**many)[:, None, None]
    # The given scatter still tells which picks are wild, as the given velocity places the events.
    scatter = scatter._replace(widening=_variance(own) / scatter.sharp_s**2)
    return Doubt(middles, known + left + (np.log(factor) / 2) ** 2, scatter)


def _changed(arrivals: Arrivals, changes: Array) -> Arrivals:
    return arrivals._replace(slowness=np.exp(changes[:, [0, 0, 1], None]) * arrivals.slowness)


def _variance(scatter: Scatter) -> float:
    return scatter.widening * scatter.sharp_s**2


def _chances(likelihoods: Array, knowledge: Knowledge) -> Array:
    """The chance of each change in each part, by the likelihoods of all parts."""
    count = len(likelihoods)
    guess, cracked = _prior(*_GUESS), _prior(*_GUESS, _CRACKING)
    change = 1 - (1 - knowledge.changes) ** (1 / count)
    before, after = np.empty((2, *likelihoods.shape))
    before[0] = knowledge.guessed * guess + (1 - knowledge.guessed) * _prior(*_MEASUREMENT)
    after[-1] = 1
    for part in range(1, count):
        earlier = before[part - 1] * likelihoods[part - 1]
        before[part] = (1 - change) * earlier / earlier.sum() + change * cracked
        later = after[-part] * likelihoods[-part]
        after[-part - 1] = (1 - change) * later / (later @ cracked) + change
    chances = before * likelihoods * after
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _prior(mean: float, split: float, centre: float = 0) -> Array:
    chances = _AREAS * np.exp(
        -(((_MEAN - centre) / mean) ** 2 + ((_SPLIT - centre) / split) ** 2) / 2
    )
    return np.asarray(chances / chances.sum())


def _chi2(fits: Fits, tried: Array) -> Array:
    """How much worse each event fits with each change than with its best, by `fits` at `tried`."""
    across, along = _CHANGES[:, None] - tried.T[..., None]
    (aa, ab, ag), (_, bb, bg) = fits.stretch.transpose(1, 2, 0)[..., None]
    chi2 = across * (aa * across + 2 * (ab * along - ag)) + along * (bb * along - 2 * bg)
    # A source on the surface is found outside half of the time, so one deviation is free.
    by_across, by_along, outside = fits.outside.T[..., None]
    chi2 += np.maximum(by_across * across + by_along * along + outside - 1, 0) ** 2
    chi2[np.isin(fits.status, (TOO_FEW_SENSORS, FLAT_SENSORS, POOR_FIT))] = 0
    chi2 -= chi2.min(axis=1, keepdims=True)
    return np.asarray(_MOST_CHI2 * np.log1p(chi2 / _MOST_CHI2))
