import numpy as np
import pytest

from aecli.errors import AecliError
from aecli.stages.alignment import Bursts, failure_offset_s

TIME_S = np.arange(0, 100, 0.1)


def bursts(times_s, energies):
    found = Bursts()
    found.add(np.array(times_s, float), np.array(energies, float))
    return found


def falling(drops):
    load = TIME_S - sum(size * (when < TIME_S) for when, size in drops.items())
    return {"time_s": TIME_S, "load_n": load}


def test_the_largest_drop_meets_the_largest_burst():
    offset_s = failure_offset_s(falling({40.05: 5, 80.05: 50}), bursts([20, 71, 92], [3, 1, 9]))
    assert offset_s == pytest.approx(11.95)


def test_many_hits_at_once_outweigh_one_stronger_hit():
    times_s = [30, *np.linspace(83, 83.1, 20)]
    offset_s = failure_offset_s(falling({80.05: 50}), bursts(times_s, [5] + [1] * 20))
    assert offset_s == pytest.approx(3, abs=0.1)


def test_several_drops_are_matched_as_a_pattern():
    curve = falling({50.05: 20, 70.05: 12, 80.05: 27})
    assert failure_offset_s(curve, bursts([53, 73, 83], [10, 3, 5])) == pytest.approx(2.95)


def test_unloading_is_no_failure():
    curve = falling({60.05: 10, 90.05: 80}) | {"displacement_m": TIME_S * (TIME_S < 90.05)}
    assert failure_offset_s(curve, bursts([62], [1])) == pytest.approx(1.95)


def test_bursts_stay_bounded_and_keep_the_largest():
    rng, found = np.random.default_rng(0), bursts([123.456], [1e9])
    for _ in range(5):
        found.add(rng.uniform(0, 1000, 20_000), rng.exponential(1, 20_000))
    assert len(found.time_s) <= 4096
    assert found.largest()[0][0] == pytest.approx(123.456)


def test_it_needs_a_drop_and_a_burst():
    with pytest.raises(AecliError, match="no sudden drop"):
        failure_offset_s(falling({}), bursts([1], [1]))
    with pytest.raises(AecliError, match="no energy"):
        failure_offset_s(falling({80: 50}), bursts([1], [np.nan]))
