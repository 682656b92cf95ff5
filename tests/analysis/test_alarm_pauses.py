"""Silence between hits is no evidence that a condition has held."""

import numpy as np
import pytest

from aecli.analysis.alarms import Alarms
from aecli.records.conditions import Condition


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(
    ("times_s", "raised_s"),
    [
        ([10, 500], []),
        ([10, 10.0001, 10.0002, 500], []),  # one event on three channels, and a stray hit
        ([10, 20, 30, 40], [30]),
        (np.arange(20) / 10, [0.5]),
    ],
)
def test_a_pause_counts_as_half_the_hold_at_most(times_s, raised_s, size):
    alarms, times_s = Alarms([Condition.parse("time_s >= 0")], 0.5), np.array(times_s, float)
    batches = (times_s[first : first + size] for first in range(0, len(times_s), size))
    assert [each.time_s for batch in batches for each in alarms.push({"time_s": batch})] == raised_s
