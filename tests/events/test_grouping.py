from types import SimpleNamespace

import numpy as np
import pytest
from vallenae.processor import EventBuilder

from aecli.events.grouping import Grouper, event_numbers, first_hits, group_hits


def crowded_hits(seed, count=3000):
    random = np.random.default_rng(seed)
    return np.cumsum(random.exponential(40e-6, count)), random.integers(1, 9, count)


@pytest.mark.parametrize("window_s", [20e-6, 60e-6, 150e-6])
def test_isolated_events_are_those_of_vallenae(window_s):
    time_s, channel = crowded_hits(0)
    hits = [
        SimpleNamespace(time=time, channel=channel[row], status=0, row=row)
        for row, time in enumerate(time_s)
    ]
    expected = np.full(len(hits), -1)
    for number, event in enumerate(EventBuilder(window_s, window_s, window_s).process_all(hits)):
        expected[[hit.row for hit in event.hits]] = number
    assert expected.max() > 50
    np.testing.assert_array_equal(group_hits(time_s, channel, window_s, isolated=True), expected)


@pytest.mark.parametrize("isolated", [False, True])
def test_batches_give_the_same_events(isolated):
    time_s, channel = crowded_hits(1)
    grouper = Grouper(60e-6, isolated)
    parts = [grouper.push(time_s[at : at + 7], channel[at : at + 7]) for at in range(0, 3000, 7)]
    np.testing.assert_array_equal(
        np.concatenate(parts), group_hits(time_s, channel, 60e-6, isolated)
    )


def test_every_hit_has_an_event_and_specimens_share_none():
    hits = {
        "specimen": np.array(["a", "a", "a", "a", "b", "b", "b"]),
        "time_s": np.array([1.00001, 1, 1.00002, 2, 1, 1, 5]),
        "channel": np.array([2, 1, 1, 1, 1, 2, 3]),
        "event": np.array([np.nan] * 4 + [7, 9, 7]),
    }
    event = event_numbers(hits)
    assert event.tolist() == [0, 0, 1, 2, 3, 4, 3]
    assert first_hits(event, hits["time_s"]).tolist() == [1, 2, 3, 4, 5]
