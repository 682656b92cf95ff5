import numpy as np
import pytest

from aecli.analysis.alarms import Alarms
from aecli.records.conditions import Condition
from aecli.records.tables import take

LOUD = [Condition.parse("amplitude_db > 60")]
# A hit a second: one loud, four loud with a gap, a quiet one, loud again, quiet, and loud.
LEVELS = [40, 70, 40, 70, 70, np.nan, 70, 40, 70, 70, 70, 40, 40, 40, 70, 70, 70]
HITS = {"time_s": np.arange(len(LEVELS), dtype=float), "amplitude_db": np.array(LEVELS)}


@pytest.mark.parametrize("size", [1, 2, 5, 100])
def test_an_alarm_is_held_before_it_is_raised_and_before_it_clears(size):
    alarms = Alarms(LOUD, hold_s=2)
    batches = (take(HITS, slice(first, first + size)) for first in range(0, len(LEVELS), size))
    raised = [(alarm.since_s, alarm.time_s) for batch in batches for alarm in alarms.push(batch)]
    assert (raised, alarms.raised) == ([(3, 6), (14, 16)], ["amplitude_db > 60"])


def test_with_no_hold_one_hit_raises_it():
    assert [alarm.row for alarm in Alarms(LOUD, hold_s=0).push(HITS)] == [1, 3, 8, 14]


def test_a_hit_without_a_prediction_is_no_other_class():
    hits = {"time_s": np.arange(3.0), "predicted": np.array(["", "elastic", "yield"])}
    (alarm,) = Alarms([Condition.parse("predicted != elastic")], hold_s=0).push(hits)
    assert alarm.time_s == 2


def test_an_unjudged_prediction_does_not_meet_its_part_of_an_alarm():
    hits = {
        "time_s": np.arange(3.0),
        "predicted": np.array(["yield", "yield", "elastic"]),
        "applicable": np.array([0, 0, 0]),
        "amplitude_db": np.array([40.0, 40, 70]),
    }
    either = Condition.parse("predicted == yield or amplitude_db > 60")
    assert [alarm.row for alarm in Alarms([either], hold_s=0).push(hits)] == [2]
