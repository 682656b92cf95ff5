import numpy as np
import pytest

from aecli.stages.curves import broken_at_gaps, regular, value_at
from aecli.stages.load_input import without_saturated
from tests.stages import presses


def test_no_load_is_made_up_in_a_gap_of_the_curve():
    time_s = np.r_[np.arange(0, 10, 0.01), np.arange(60, 70, 0.01)]
    curve = {"time_s": time_s, "load_n": 2 * time_s}
    found = value_at(curve, "load_n", np.array([5.005, 30, 65.005, 80]))
    np.testing.assert_allclose(found, [10.01, np.nan, 130.01, np.nan])
    assert np.flatnonzero(np.isnan(broken_at_gaps(curve)["load_n"])).tolist() == [1000]


def test_a_slowly_logged_hold_is_no_gap_but_a_pause_that_hides_a_drop_is():
    time_s = np.r_[np.arange(0, 100, 0.1), np.arange(100, 3000, 30)]
    curve = {"time_s": time_s, "load_n": np.minimum(time_s, 100) * (time_s < 2000)}
    np.testing.assert_equal(value_at(curve, "load_n", np.array([1010, 2000])), [100, np.nan])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_load_that_starts_high_and_falls_keeps_its_size(sign):
    time_s = np.arange(0, 100, 0.5)
    for load in (2e4 + 2e4 * np.exp(-time_s / 40), 8e4 + 1e4 * np.cos(time_s)):
        np.testing.assert_equal(regular({"time_s": time_s, "load_n": sign * load})["load_n"], load)


def test_a_top_with_no_noise_is_saturated_and_a_held_load_is_not():
    curve = presses.creep()
    assert np.isfinite(without_saturated(curve)["load_n"]).all()
    cut = without_saturated(curve | {"load_n": np.minimum(curve["load_n"], 70e3)})
    np.testing.assert_equal(np.isnan(cut["load_n"]), curve["load_n"] >= 70e3)
    exact = curve | {"load_n": np.minimum(777.7 * curve["time_s"], 80e3).round(-1)}
    assert np.isfinite(without_saturated(exact)["load_n"]).all()
