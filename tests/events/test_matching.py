import numpy as np
import pytest

from aecli.events.travel import match_in_order
from aecli.simulation.core import SENSORS
from tests.events.cores import inner_sources, surface_sources, table, travel_s


@pytest.mark.parametrize("missed", [[4, 9], [0, 1, 2], [6, 7, 8]])
def test_evenly_spaced_breaks_on_a_bar_keep_their_places_past_missed_ones(missed):
    ends, breaks = np.outer([0, 0.3], [1, 0, 0]), np.outer(np.arange(1, 15) * 0.02, [1, 0, 0])
    heard = np.delete(np.arange(14), missed)
    picks_s = travel_s(breaks[heard], ends, scatter_s=0.3e-6)
    assert match_in_order(picks_s, table(breaks, "event"), ends)[0].tolist() == heard.tolist()


def test_a_stray_does_not_stand_in_for_a_missed_break():
    breaks, sources = surface_sources(12), surface_sources(12)
    sources[5] = inner_sources(2)[1]
    picks_s = travel_s(sources, scatter_s=0.3e-6)
    source, event = match_in_order(picks_s, table(breaks, "event"), SENSORS)
    assert source.tolist() == event.tolist() == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11]
