import numpy as np
import pytest

from aecli.detection.cut_hits import RecordSearch
from aecli.records.meta import Meta
from aecli.records.signals import Hits, Waveforms
from aecli.settings.detect_hits import DetectSettings


@pytest.mark.parametrize("method", ["threshold", "sta-lta"])
def test_records_of_two_rates_are_searched_at_their_own_and_stay_in_order(method):
    record = np.random.default_rng(0).integers(-5, 6, 3000).astype(np.int16)
    record[[1000, 1600]] = 3000
    rows, rates_hz = [record, record, record[:900], np.empty(0), record], np.array([1, 5, 1, 1, 1])
    waveforms = Waveforms.from_rows(rows, 1e6 * rates_hz, 1e-6)
    settings = DetectSettings(method=method, threshold_db=40, hdt_us=200)
    found = RecordSearch(Meta(), settings, True).push(Hits({"time_s": np.arange(5.0)}, waveforms))
    times_s = [0.001, 0.0016, 1.0002, 3, 4.001, 4.0016]
    assert found.table["time_s"] == pytest.approx(times_s, abs=1e-9)
    assert found.waveforms.counts(0)[found.waveforms.pretrigger[0]] == 3000
