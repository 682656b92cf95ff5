"""The compiled locator agrees with its plain twin."""

import numpy as np
import pytest

from aecli.events.locating import locate_events
from aecli.events.space import PickScatter, search_space
from aecli.simulation.core import SENSORS
from tests.events import plain_locator as plain
from tests.events.cores import arrivals, geometry, inner_sources, travel_s

SCATTER_US, VELOCITY = 0.1, np.array([4000, 4000, 4800])
SLOWNESS = np.diag(1e3 / VELOCITY)


@pytest.fixture(params=[None, (1, 0, 0.2, 0.01)], ids=["volume", "plane"])
def case(request):
    space, sources = search_space(geometry(shape=None, plane=request.param)), inner_sources(12)
    sources = space.centre + (sources - space.centre) @ space.directions.T @ space.directions
    times_s = travel_s(sources, velocity=VELOCITY, scatter_s=SCATTER_US * 1e-6)
    return space, times_s


def compiled(space, times_s, outlier_share, doubts=None):
    scatter = PickScatter(SCATTER_US * 1e-6, SCATTER_US * 1e-6, outlier_share)
    return locate_events(space, scatter, arrivals(times_s, VELOCITY), None, doubts)


def model(space, slowness=SLOWNESS):
    return SENSORS * 1e3, slowness, SCATTER_US, space.centre * 1e3, space.directions


def test_the_same_picks_are_outliers_and_give_the_same_place(case):
    space, times_s = case
    times_s[np.arange(8), np.arange(8)] += np.linspace(2e-6, 9e-6, 8)
    times_s[:2, 6] += 5e-6
    fits = compiled(space, times_s, 0.05)
    for event, times in enumerate(times_s * 1e6):
        twin = plain.locate(times, *model(space))
        assert fits.used.reshape(-1, 8)[event].tolist() == twin.good.tolist()
        assert fits.place[event] * 1e3 == pytest.approx(twin.place, abs=0.02)
        assert fits.origin_s[event] * 1e6 == pytest.approx(twin.origin, abs=0.005)


def test_the_radius_and_the_answer_to_another_velocity_are_the_same(case):
    space, times_s = case
    doubt, good, step = np.array([[4, 1], [1, 2]]) * 1e-4, np.ones(8, bool), 1e-4
    fits = compiled(space, times_s, 1e-9, np.tile(doubt, (len(times_s), 1, 1)))
    for event, times in enumerate(times_s * 1e6):
        twin = plain.fit(times, good, *model(space))
        changed = [
            plain.fit(times, good, *model(space, SLOWNESS * np.exp(step * np.array(along))))
            for along in ((1, 1, 0), (0, 0, 1))
        ]
        slopes = [(twin.chi2 - each.chi2) / step / 2 for each in changed]
        assert fits.stretch[event, :, 2] == pytest.approx(slopes, rel=0.03, abs=0.3)
        shifts = np.array([(each.place - twin.place) / step for each in changed])
        widening = max(1, (5 + twin.chi2) / (5 + 7 - len(space.directions)))
        expected = plain.radius(widening * twin.covariance + shifts.T @ doubt @ shifts)
        assert fits.error_m[event] * 1e3 == pytest.approx(expected, rel=0.04)
