"""Loads that come a poll at a time, against the same loads placed all at once."""

import numpy as np
import pytest

from aecli.records.runs import CLOCK_ZERO, RUN_START
from aecli.records.signals import Hits
from aecli.records.tables import concatenate
from aecli.settings.acquire import AcquireSettings
from aecli.sources.live.following import GrowingLoads
from aecli.sources.runs import Runs


@pytest.mark.parametrize(
    "settings", [{"join": "time"}, {"run": 1}, {"run": 2}, {"one_clock": True}]
)
def test_loads_are_placed_as_in_a_finished_file_but_rarely_as_a_whole(monkeypatch, settings):
    runs, wholes = Runs(AcquireSettings(**settings)), []
    loads, parts, placed = GrowingLoads(runs), [], runs.placed
    monkeypatch.setattr(runs, "placed", lambda table: wholes.append(table) or placed(table))
    for second in range(300):  # the clock stands still for a minute after every 100 s
        run = second // 100
        if second % 7 == 3:
            hit = {
                "specimen": "a",
                "time_s": second + 0.5,
                RUN_START: 100 * run,
                CLOCK_ZERO: 60 * run,
            }
            runs.push(Hits({name: np.array([value]) for name, value in hit.items()}))
        times_s = second + np.arange(4) / 4
        parts.append({"time_s": times_s, "parametric_0_v": times_s / 10})
        if second in range(50, 250):
            parts[-1]["parametric_1_v"] = -times_s
        loads.add({})
        loads.add(parts[-1])
    np.testing.assert_equal(loads.table, placed(concatenate(parts)))
    assert len(loads.table["time_s"]) == (400 if "run" in settings else 1200) and len(wholes) < 8
