import numpy as np
import pytest

from aecli.analysis.health import gap_problems


@pytest.mark.parametrize(
    ("records", "every_s", "is_problem"),
    [(1, 1, False), (50, 1.1, True), (2, 99, True), (50, 99, False)],
)
def test_gaps_are_a_problem_unless_the_recorder_was_triggered(records, every_s, is_problem):
    segments = {"start_sample": np.arange(records) * 1000, "start_s": np.arange(records) * every_s}
    assert bool(gap_problems(segments, 1000.0)) == is_problem
