import numpy as np
import pytest

from aecli.analysis.kaiser import cycle_ratios
from aecli.stages.boundaries import find_stages
from aecli.stages.curves import regular
from aecli.stages.loading import Loading
from aecli.stages.readings import local_means
from tests.stages import presses

FELICITY = [np.nan, 1, 0.95, 0.85, 0.7]
CALM = [0.02, 0.05, 0.15, 0.3, 0.45]


def starts_s(curve):
    return find_stages(Loading(regular(curve)), 0.01, "auto").starts_s


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "change",
    [lambda t: 0, lambda t: 2500 * np.exp(-abs(t - 103) / 10), lambda t: 1200 * np.sin(t / 5)],
    ids=["steady", "overshoot", "ripple"],
)
def test_creep_ends_at_its_drop(seed, change):
    found = starts_s(presses.creep(seed, change=change))
    assert list(found) == ["elastic", "yield", "post_peak"]
    assert found["post_peak"] == pytest.approx(3500, abs=0.5)


@pytest.mark.parametrize(
    "shape", [{}, {"seed": 1}, {"mean": 40e3, "amplitude": 40e3}, {"step_s": 2.5}]
)
def test_fatigue_has_cycles_and_a_failure_but_no_elastic_stage(shape):
    curve = presses.fatigue(**shape)
    assert starts_s(curve) == {"post_peak": pytest.approx(3950, abs=2.5)}
    assert len(Loading(curve).load_path.cycles) == 193


def test_a_long_fatigue_curve_keeps_its_cycles_when_thinned():
    curve = regular(presses.fatigue(step_s=0.01, period_s=2))
    assert len(curve["time_s"]) < 100_000 and len(Loading(curve).load_path.cycles) in (1925, 1926)


@pytest.mark.parametrize("curve", [presses.creep(failure_s=9e9), presses.fatigue(failure_s=9e9)])
def test_a_test_that_ends_unbroken_has_no_peak_in_time(curve):
    columns = Loading(curve).columns({"time_s": np.array([50, 3500.0])})
    assert "post_peak" not in starts_s(curve)
    assert np.isnan(columns["time_to_peak_s"]).all() and np.isfinite(columns["load_share"]).all()


@pytest.mark.parametrize("drop_n", [2500, 8e3, 20e3])
def test_each_slip_ends_a_cycle_and_none_is_the_peak(drop_n):
    curve, slips_s = presses.stick_slip(drop_n=drop_n)
    np.testing.assert_allclose(Loading(curve).load_path.cycles.start_s[1:], slips_s, atol=1)
    assert starts_s(curve) == {}


@pytest.mark.parametrize("hold_s", [0, 200])
def test_the_turns_of_a_stepped_test(hold_s):
    curve, edges_s = presses.stepped(hold_s=hold_s)
    cycles = Loading(curve).load_path.cycles
    found = np.column_stack([cycles.start_s, cycles.top_s, cycles.unload_s, cycles.end_s])
    np.testing.assert_allclose(found, edges_s, atol=3)
    assert not starts_s(curve)  # the last cycle is unloaded like the others


def test_seating_cycles_leave_the_last_rise_its_stages():
    curve, edges_s = presses.stepped(tops=(15e3, 15e3, 15e3, 100e3))
    curve["load_n"][curve["time_s"] > edges_s[3, 1]] = 0
    found = find_stages(Loading(regular(curve)), 0.01, "displacement").starts_s
    assert found == pytest.approx({"elastic": edges_s[3, 0], "post_peak": edges_s[3, 1]}, abs=3)


@pytest.mark.parametrize(("growth", "hits", "background_hz"), [(0, 300, 0.1), (1, 3000, 0.5)])
def test_felicity_and_calm_ratios_are_within_005_of_the_truth(growth, hits, background_hz):
    for seed in range(5):
        curve, edges_s = presses.stepped(seed)
        time_s = presses.kaiser_hits(edges_s, FELICITY, CALM, seed, growth, hits, background_hz)
        ratios = cycle_ratios(Loading(curve), time_s)
        np.testing.assert_allclose(ratios["felicity_ratio"], FELICITY, atol=0.05)
        np.testing.assert_allclose(ratios["net_calm_ratio"], CALM, atol=0.05)
        counts = np.array([np.histogram(time_s, edges)[0] for edges in edges_s])
        np.testing.assert_allclose(ratios["calm_ratio"], counts[:, 2] / counts.sum(1), atol=0.02)


def test_a_surge_before_failure_does_not_hide_the_onset():
    curve, edges_s = presses.stepped()
    surge_s = edges_s[-1, 1] - np.random.default_rng(0).exponential(5, 5000)
    time_s = np.r_[presses.kaiser_hits(edges_s, FELICITY, CALM), surge_s]
    assert cycle_ratios(Loading(curve), time_s)["felicity_ratio"][-1] == pytest.approx(
        0.7, abs=0.05
    )


def test_an_untared_gauge_changes_no_share_peak_or_ratio():
    curve, edges_s = presses.stepped(floor_n=0)
    untared = curve | {"load_n": curve["load_n"] - 30e3}
    time_s = presses.kaiser_hits(edges_s, FELICITY, CALM)
    for find in (
        lambda each: Loading(each).share_at(time_s),
        lambda each: Loading(each).peak_facts()["peak_load_n"] / 1e5,
        lambda each: cycle_ratios(Loading(each), time_s)["felicity_ratio"],
    ):
        np.testing.assert_allclose(find(untared), find(curve), atol=0.002)


def test_background_alone_has_no_felicity_ratio():
    time_s = np.random.default_rng(0).uniform(0, 2900, 2000)
    assert np.isnan(cycle_ratios(Loading(presses.stepped()[0]), time_s)["felicity_ratio"]).all()


def through(time_s, *points):
    return np.interp(time_s, *zip(*points, strict=True))


def test_a_dead_weight_that_is_logged_slowly_ends_in_a_drop():
    time_s = np.r_[np.arange(0, 60, 0.5), np.arange(60, 8e5, 60)]
    curve = {"time_s": time_s, "load_n": 8e4 * (time_s > 30) * (time_s < 7e5)}
    assert Loading(curve).description == "held, 1 hold, 1 drop, peak at 699,960.0 s"
    assert starts_s(curve) == {"post_peak": 699_960}


def test_cycles_that_go_on_past_the_strength_have_their_peak_at_the_highest_top():
    time_s, tops = np.arange(0, 1000, 0.25), np.array([0.3, 0.5, 0.7, 0.9, 1, 0.85, 0.7, 0.55])
    turns_s = np.append(0, np.ravel(125 * np.arange(8)[:, None] + [70, 125]))
    furthest = 0.3 + 0.25 * np.arange(8)
    load = np.interp(time_s, turns_s, np.append(0, np.column_stack([tops, 0 * tops])))
    travel = np.interp(time_s, turns_s, np.append(0, np.column_stack([furthest, furthest - tops])))
    curve = presses.recorded(time_s, 1e5 * load) | {"displacement_m": 1e-3 * travel}
    assert starts_s(curve) == {"post_peak": pytest.approx(570, abs=1)}
    del curve["displacement_m"]
    assert Loading(curve).load_path.alternative == "monotonic"


def test_a_confining_pressure_that_is_raised_in_steps_is_one_ramp():
    time_s = np.arange(0, 600, 0.25)
    pressure = through(time_s, (0, 0), (30, 15), (60, 15), (90, 30), (120, 30), (150, 45))
    deviator = through(time_s, (200, 0), (500, 100), (600, 80))
    travel_m = 4e-6 * pressure + np.maximum(time_s - 200, 0) / 3e5
    curve = presses.recorded(time_s, 1e3 * (pressure + deviator)) | {"displacement_m": travel_m}
    start = Loading(curve).load_path.start
    assert (time_s[start.row], start.zero) == pytest.approx((200, 45e3), rel=0.015)


def test_noise_makes_no_drop_of_a_part_of_a_quick_unloading():
    time_s = np.arange(0, 130, 0.04)
    load = through(time_s, (0, 0), (70, 1), (120, 0.5), (123, 0), (130, 0))
    travel = through(time_s, (0, 0), (120, 1.7), (123, 0.7), (130, 0.7))
    for seed in range(30):
        rng = np.random.default_rng(seed)
        curve = {"load_n": rng.normal(load, 0.004), "displacement_m": rng.normal(travel, 0.003)}
        assert "drop" not in Loading(curve | {"time_s": time_s}).description


def test_the_peak_of_a_coarse_gauge_is_the_middle_of_its_top():
    time_s = np.arange(0, 1000, 0.25)
    load = np.round(50 - 50 * (time_s / 700 - 1) ** 2)
    curve = {"time_s": time_s, "load_n": load, "displacement_m": time_s / 1e6}
    assert Loading(curve).peak.time_s == pytest.approx(700, abs=1)


def test_a_slow_failure_ends_a_hold_that_was_reached_quickly():
    time_s = np.arange(0, 3000, 0.25)
    failing = np.maximum(time_s - 2500, 0) / 500
    curve = presses.recorded(time_s, 8e4 * np.minimum(time_s / 5, 1) * (1 - failing**2))
    curve["displacement_m"] = 1e-3 * (np.minimum(time_s / 5, 1) + time_s / 1e4 + 3 * failing**2)
    assert starts_s(curve)["post_peak"] == pytest.approx(2550, abs=100)


def test_a_ram_that_is_stopped_just_past_the_peak_does_not_make_a_held_test():
    time_s = np.arange(0, 1000, 0.25)
    travel = through(time_s, (0, 0), (480, 1.2), (900, 1.2), (1000, 0.7))
    load = through(time_s, (900, 1), (1000, 0)) * (1 - (np.minimum(time_s, 480) / 400 - 1) ** 2)
    curve = presses.recorded(time_s, 1e5 * load) | {"displacement_m": 1e-3 * travel}
    assert starts_s(curve)["post_peak"] == pytest.approx(400, abs=15)


@pytest.mark.parametrize("width_s", [1e-13, 1e-10, 1e-6])
def test_a_load_with_no_noise_keeps_its_level_in_a_tiny_window(width_s):
    time_s = np.arange(150, 300, 0.2)
    means = local_means(time_s, np.full(len(time_s), 4e7), time_s, width_s)
    np.testing.assert_allclose(means, 4e7, rtol=1e-6)
