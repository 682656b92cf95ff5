from contextlib import nullcontext
from itertools import product

import numpy as np
import pytest
from scipy.optimize import least_squares

from aecli.errors import AecliError
from aecli.events.locating import Neighbours, locate_events, survey
from aecli.events.plausibility import check_shape, checked_survey
from aecli.events.space import search_space
from aecli.events.velocity_error import FOLLOWED, MEASURED, STATED, velocity_error
from aecli.records.location import STATUSES, Shape
from aecli.simulation.core import SENSORS
from tests.events.cores import CORE, arrivals, geometry, inner_sources, surface_sources, travel_s


def located(times_s, where=geometry(), velocity=4500):
    space, picks = search_space(where), arrivals(times_s, velocity)
    fits = locate_events(space, survey(space, picks).scatter, picks)
    return fits, np.array(list(STATUSES))[fits.status]


def checked(space, picks, refine=True):
    return checked_survey(space, picks, np.arange(len(space.sensors)) + 1, refine)


def doubting(space, scatter, picks, prior=STATED, factor=1):
    """The fits whose errors allow for a wrong velocity."""
    events = np.arange(len(picks.slowness))
    doubt = velocity_error(space, scatter, picks, events, prior, factor)
    return locate_events(space, doubt.scatter, picks, None, doubt.at(events))


def misses(fits, sources):
    return np.linalg.norm(fits.place - sources, axis=1)


@pytest.mark.parametrize("velocity", [4500, np.array([4000, 4000, 5200])])
def test_exact_picks_give_the_source_and_its_time(velocity):
    sources = inner_sources(200)
    fits, status = located(travel_s(sources, velocity=velocity) + 7e-6, velocity=velocity)
    assert set(status) == {"located"}
    assert misses(fits, sources).max() < 1e-6
    np.testing.assert_allclose(fits.origin_s, 7e-6, atol=1e-9)


def test_clean_picks_give_the_least_squares_place():
    sources = inner_sources(300)
    times_s = travel_s(sources, scatter_s=0.2e-6)
    fits, _ = located(times_s)

    def residuals_us(guess, times):
        return times * 1e6 - guess[3] - np.linalg.norm(guess[:3] - SENSORS * 1e3, axis=1) / 4.5

    peer = [least_squares(residuals_us, [0, 0, 50, 0], args=(row,)).x[:3] for row in times_s[:30]]
    assert np.median(np.linalg.norm(fits.place[:30] * 1e3 - peer, axis=1)) < 0.01


@pytest.mark.parametrize("late_share", [0, 0.1])
@pytest.mark.parametrize("scatter_s", [0.05e-6, 0.4e-6])
def test_the_radius_holds_the_source_and_outliers_cost_little(scatter_s, late_share):
    sources = inner_sources(2000)
    fits, status = located(travel_s(sources, scatter_s=scatter_s, late_share=late_share))
    found, miss_m = status == "located", misses(fits, sources)
    assert found.mean() > 0.95
    assert 0.94 < np.mean(miss_m[found] < fits.error_m[found]) < 0.995
    assert np.median(miss_m) < 1.3 * scatter_s * 4500


def test_a_tilted_plane_under_sensors_that_are_flat():
    sensors = np.array([[0, 0, 0], [200, 0, 0], [0, 200, 0], [200, 200, 0], [90, 110, 0]]) / 1e3
    x, y = np.random.default_rng(0).uniform(0, 0.2, (2, 50))
    sources = np.column_stack([x, y, 0.05 - 0.1 * x])
    fits, status = located(travel_s(sources, sensors), geometry(sensors, None, (0.1, 0, 1, 0.05)))
    assert set(status) == {"located"} and misses(fits, sources).max() < 1e-6
    with pytest.raises(AecliError, match=r"one plane.*--plane-mm.*0,0,1,0"):
        search_space(geometry(sensors, None))


def test_a_line_between_two_sensors_pins_nothing_to_its_ends():
    ends = np.array([[10, 20, 0], [70, 100, 0]]) / 1e3
    sources = ends[0] + np.array([0.1, 0.5, 0.85, 1.3, -0.2, 0.5])[:, None] * (ends[1] - ends[0])
    times_s = travel_s(sources, ends)
    times_s[-1, 0] += 40e-6  # further apart than a wave takes from one to the other
    fits, status = located(times_s, geometry(ends, None))
    assert status.tolist() == ["located"] * 3 + ["outside"] * 2 + ["poor_fit"]
    assert misses(fits, sources)[:3].max() < 5e-5


def test_each_failure_has_its_reason():
    sources = np.vstack([inner_sources(200), [[0, 0.045, 0.05]]])
    times_s = travel_s(sources, scatter_s=0.05e-6)
    times_s[0, 3:] = np.nan
    times_s[1] = np.random.default_rng(0).uniform(0, 20e-6, 8)
    _, status = located(times_s)
    assert status[[0, 1, -1]].tolist() == ["too_few_sensors", "poor_fit", "outside"]

    corners = np.array([[x, y, z] for z in (0, 0.1) for x in (0, 0.1) for y in (0, 0.1)])
    times_s = travel_s([[0.03, 0.04, 0.02]], corners)
    times_s[0, 4:] = np.nan
    assert located(times_s, geometry(corners, None))[1].tolist() == ["flat_sensors"]


def test_sources_at_the_surface_end_inside_and_not_on_it():
    fits, status = located(travel_s(surface_sources(500), scatter_s=0.2e-6))
    beyond_m = CORE.beyond_m(fits.place[status == "located"])
    assert len(beyond_m) > 475 and beyond_m.max() < 0
    assert np.mean(beyond_m > -2e-5) < 0.03
    assert 0.3 < np.mean(fits.moved_m > 0) < 0.7


@pytest.mark.parametrize("velocity", [60, 3000, 6500, 19_000])
def test_a_wrong_velocity_is_refused_with_the_right_one(velocity):
    picks = arrivals(travel_s(inner_sources(200), scatter_s=0.1e-6), velocity)
    with pytest.raises(AecliError, match=r"would fit about 4,[45]\d0 m/s"):
        checked(search_space(geometry()), picks)


def test_a_velocity_is_changed_only_where_the_picks_insist():
    space = search_space(geometry())

    def factor(velocity, scatter_s, refine=True):
        picks = arrivals(travel_s(inner_sources(200), scatter_s=scatter_s), velocity)
        return checked(space, picks, refine)[1]

    assert factor(4500, 0.02e-6) == factor(4400, 0.3e-6) == factor(4200, 0.02e-6, False) == 1
    assert 4200 * factor(4200, 0.02e-6) == pytest.approx(4500, rel=0.005)


def test_four_sensors_do_not_hide_a_velocity_that_is_ten_times_too_low():
    sensors = SENSORS[[0, 1, 6, 7]]
    space, times_s = search_space(geometry(sensors)), travel_s(inner_sources(50), sensors)
    assert checked(space, arrivals(times_s))[1] == 1
    with pytest.raises(AecliError, match="midway"):
        checked(space, arrivals(times_s, 450))


def test_late_sensors_that_pass_for_another_velocity_leave_the_radius_honest():
    sensors, sources = SENSORS[:6], np.random.default_rng(0).normal((8, -5, 60), 1, (200, 3)) / 1e3
    space, times_s = search_space(geometry(sensors)), travel_s(sources, sensors, scatter_s=0.05e-6)
    late_s = 0.07 * times_s.mean(axis=0) + np.array([0.5, -0.5, 0, 0.5, 0, -0.5]) * 0.1e-6
    scatter, factor = checked(space, arrivals(times_s + late_s))
    fits = doubting(space, scatter, arrivals(times_s + late_s, 4500 * factor), factor=factor)
    assert factor < 0.97
    assert np.mean(misses(fits, sources) < fits.error_m) > 0.94


def test_a_velocity_can_be_kept_in_anisotropic_rock_with_a_radius_to_match():
    sources, space = inner_sources(200), search_space(geometry())
    picks = arrivals(travel_s(sources, velocity=np.array([4500, 4500, 5500]), scatter_s=0.1e-6))
    with pytest.raises(AecliError, match="--no-refine-velocity"):
        checked(space, picks)
    scatter, factor = checked(space, picks, refine=False)
    fits = doubting(space, scatter, picks)
    assert factor == 1 and np.mean(misses(fits, sources) < fits.error_m) > 0.94


@pytest.mark.parametrize("sensors", [SENSORS[[0, 1, 6, 7]], SENSORS])
@pytest.mark.parametrize("given", [3600, 4050, 4950])
def test_the_radius_allows_for_a_velocity_that_two_rings_hide(sensors, given):
    sources, space = inner_sources(400), search_space(geometry(sensors))
    picks = arrivals(travel_s(sources, sensors, scatter_s=0.3e-6), given)
    fits = doubting(space, checked(space, picks, refine=False)[0], picks)
    assert np.mean((misses(fits, sources) < fits.error_m)[fits.status == 0]) > 0.94


@pytest.mark.parametrize("prior", [STATED, MEASURED])
def test_the_radius_grows_as_the_velocity_falls_and_not_before(prior):
    sources, space = inner_sources(900), search_space(geometry())
    fall = np.clip(np.linspace(-2, 1, 900), 0, 1)[:, None, None] * (0.25, 0.25, 0.05)
    picks = arrivals(travel_s(sources, velocity=4500 * (1 - fall), scatter_s=0.3e-6))
    scatter, factor = checked(space, picks)
    fits, exact = doubting(space, scatter, picks, prior), locate_events(space, scatter, picks)
    held, held_if_exact = (misses(each, sources) < each.error_m for each in (fits, exact))
    assert factor == 1 and held[-90:].mean() > 0.9 > 0.7 > held_if_exact[-90:].mean()
    assert np.median(fits.error_m[:300] / exact.error_m[:300]) < 1.5


def test_the_radius_follows_a_velocity_that_falls_on_a_plate():
    corners = np.array([[0, 0, 0], [0.26, 0, 0], [0.26, 0.26, 0], [0, 0.26, 0]])
    sources = np.random.default_rng(0).uniform(0, (0.26, 0.26, 0), (300, 3))
    velocity = 4500 * (1 - 0.25 * np.linspace(0, 1, 300)[:, None, None] ** 2)
    space = search_space(geometry(corners, None, (0, 0, 1, 0)))
    picks = arrivals(travel_s(sources, corners, velocity, 0.3e-6))
    fits = doubting(space, survey(space, picks).scatter, picks)
    late = (fits.status == 0) & (np.arange(300) >= 200)
    assert late.sum() > 70 and np.mean((misses(fits, sources) < fits.error_m)[late]) > 0.9


def test_the_radius_allows_for_a_high_velocity_in_a_cube():
    sensors = np.array(list(product((0, 0.1), (0.01, 0.09), (0.01, 0.09))))
    sources = np.random.default_rng(0).uniform(0.003, 0.097, (300, 3))
    space = search_space(geometry(sensors, Shape((0, 0, 0), (0.1, 0.1, 0.1))))
    picks = arrivals(travel_s(sources, sensors, scatter_s=0.3e-6), 1.15 * 4500)
    fits = doubting(space, checked(space, picks)[0], picks)
    assert np.mean(misses(fits, sources) < fits.error_m) > 0.94


def test_a_late_fall_of_velocity_does_not_pass_for_scatter_before_it():
    sensors = np.outer([0, 0.15, 0.3], [1, 0, 0])
    sources = np.outer(np.random.default_rng(0).uniform(0.01, 0.29, 300), [1, 0, 0])
    velocity = 4500 * (1 - 0.25 * np.linspace(0, 1, 300)[:, None, None] ** 2)
    space = search_space(geometry(sensors, None))
    picks = arrivals(travel_s(sources, sensors, velocity, 0.3e-6))
    fits = doubting(space, checked(space, picks)[0], picks)
    assert np.median(fits.error_m[:100]) < 0.004
    assert np.mean((misses(fits, sources) < fits.error_m)[fits.status == 0]) > 0.94


def test_a_doubtful_velocity_loses_no_event_near_the_ends_of_a_bar():
    ends, sources = np.outer([0, 0.3], [1, 0, 0]), np.outer(np.linspace(0.01, 0.29, 50), [1, 0, 0])
    space, picks = search_space(geometry(ends, None)), arrivals(travel_s(sources, ends))
    assert not doubting(space, survey(space, picks).scatter, picks).status.any()


def test_a_doubtful_velocity_moves_no_source_further_in():
    space, picks = search_space(geometry()), arrivals(travel_s(surface_sources(50), scatter_s=3e-7))
    scatter = checked(space, picks)[0]
    exact = locate_events(space, scatter, picks)
    assert exact.moved_m.max() > 0
    assert doubting(space, scatter, picks).place == pytest.approx(exact.place)


def test_a_velocity_that_is_known_adds_little_to_the_radius():
    space, picks = search_space(geometry()), arrivals(travel_s(inner_sources(400), scatter_s=3e-7))
    scatter = checked(space, picks)[0]
    exact = locate_events(space, scatter, picks)
    assert np.median(doubting(space, scatter, picks, FOLLOWED).error_m / exact.error_m) < 1.15


def test_late_crossings_neither_change_nor_refuse_a_velocity_that_is_right():
    random, sources = np.random.default_rng(0), inner_sources(400)
    times_s = travel_s(sources, scatter_s=0.1e-6)
    excess = (1 + random.pareto(1, (400, 1))) * random.lognormal(0, 0.25, (400, 8)) * 2e-5 / times_s
    assert checked(search_space(geometry()), arrivals(times_s + 10e-6 / excess))[1] == 1


def test_a_wrong_unit_is_refused_even_if_the_velocity_is_to_be_kept():
    picks = arrivals(travel_s(inner_sources(100), scatter_s=0.1e-6))
    with pytest.raises(AecliError, match=r"would fit about 4,[45].0,000 m/s"):
        checked(search_space(geometry(SENSORS * 1e3, None)), picks, refine=False)


def test_swapped_channels_are_named():
    times_s = travel_s(inner_sources(100), scatter_s=0.1e-6)[:, [1, 0, 2, 3, 4, 5, 6, 7]]
    with pytest.raises(AecliError, match="channels 1 and 2 exchanged"):
        checked(search_space(geometry()), arrivals(times_s))


def test_a_radius_given_as_the_diameter_pins_no_cloud_to_the_surface():
    picks = arrivals(travel_s(surface_sources(100) * (0.6, 0.6, 1), scatter_s=0.4e-6))
    for diameter_m, outcome in ((0.03, nullcontext()), (0.025, pytest.raises(AecliError))):
        space = search_space(geometry(shape=Shape.cylinder(diameter_m, 0.1)))
        with outcome:
            check_shape(space, survey(space, picks).scatter, picks)


def test_electrical_spikes_get_no_place():
    sensors = (
        SENSORS + np.linspace(0, 0.004, 8)[:, None] * (0, 0, 1) * (-1) ** np.arange(8)[:, None]
    )
    times_s = travel_s(inner_sources(100), sensors, scatter_s=0.02e-6)
    times_s[:10] = np.random.default_rng(0).normal(0, 0.02e-6, (10, 8))
    assert "located" not in located(times_s, geometry(sensors))[1][:10]
    with pytest.raises(AecliError):
        checked(search_space(geometry(sensors)), arrivals(times_s[:10]))


def test_neighbours_choose_among_places_but_draw_no_event_towards_them():
    random, space = np.random.default_rng(0), search_space(geometry())
    lone = random.random(2000) < 0.2
    sources = np.where(lone[:, None], inner_sources(2000), random.normal(0.01, 5e-4, (2000, 3)))
    sources[~lone, 2] += 0.04
    times_s = travel_s(sources, scatter_s=0.05e-6, late_share=0.25)
    times_s[random.random(times_s.shape) < 0.2] = np.nan
    picks = arrivals(times_s)
    scatter = survey(space, picks).scatter
    alone, helped = (locate_events(space, scatter, picks, each) for each in (None, Neighbours(3)))
    right = [(fits.status == 0) & (misses(fits, sources) < 2e-3) for fits in (alone, helped)]
    assert right[1].mean() > right[0].mean() + 0.05
    found = lone & (helped.status == 0)
    assert np.mean(misses(helped, sources)[found] < helped.error_m[found]) > 0.92
    same = right[0] & right[1] & (alone.used == helped.used).reshape(-1, 8).all(axis=1)
    np.testing.assert_allclose(helped.place[same], alone.place[same], atol=2e-5)
    early = locate_events(space, scatter, arrivals(times_s[:300]), Neighbours(3))
    np.testing.assert_array_equal(early.place, helped.place[:300])


def test_unrelated_picks_give_no_cloud():
    picks = arrivals(np.random.default_rng(0).uniform(0, 20e-6, (200, 8)))
    with pytest.raises(AecliError, match="fit no location"):
        checked(search_space(geometry()), picks)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (geometry(SENSORS[:1]), "fewer than two"),
        (geometry(SENSORS / 1e3, None), "in metres"),
        (geometry(shape=Shape.cylinder(0.05e-3, 0.1e-3)), "outside the specimen"),
        (geometry(SENSORS[:2]), "too few"),
        (geometry(plane=(0, 0, 1, 50)), "does not cut"),
        (geometry(SENSORS[:2], plane=(0, 0, 1, 0.05)), "one line"),
    ],
)
def test_geometry_that_can_give_no_location_is_refused(where, message):
    with pytest.raises(AecliError, match=message):
        search_space(where)
