import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aecli.analysis.activity import (
    RunningTotal,
    band_shares,
    even_band_edges,
    ra_af,
    tensile_shares,
)
from aecli.analysis.waveforms import Envelope
from aecli.records.signals import Waveforms
from aecli.steps.info import info
from aecli.units import volts_to_db
from tests.builders import hits_file, recording_file


def test_totals_and_rates_hold_only_earlier_hits():
    time_s, at_s = np.array([2.0, 3.9, 6.5, 7.0]), np.array([2, 4, 6, 8])
    assert RunningTotal(time_s).rate(at_s, 2).tolist() == [0, 1, 0, 1]
    assert RunningTotal(time_s, np.array([1, 2, 10, np.nan])).before(at_s).tolist() == [0, 3, 3, 13]


def test_an_average_frequency_above_the_nyquist_limit_is_none():
    frequency_hz = np.array([2e5, 2.5e6, 5e6, 5e6])
    hits = {"ra_s_per_v": np.ones(4), "average_frequency_hz": frequency_hz}
    ra, kept_hz = ra_af(hits | {"sample_rate_hz": np.array([5e6, 5e6, 5e6, 2e7])})
    assert np.isnan(ra).tolist() == np.isnan(kept_hz).tolist() == [False, False, True, False]


@pytest.mark.parametrize("kind", ["table", "waveforms", "recording"])
def test_an_impossible_amplitude_looks_wrong(tmp_path, kind):
    for volts, wrong in ((0.1, False), (2.24e12, True)):
        path, burst = tmp_path / f"{volts}.h5", np.array([0, 1, -1, 0, 0.5])
        if kind == "table":
            hits_file(path, {"amplitude_db": [45, volts_to_db(volts)]})
        elif kind == "waveforms":
            hits_file(path, {"time_s": [1.0]}, Waveforms.from_rows([volts * burst], 1e6))
        else:
            recording_file(path, burst, volts_per_count=volts)
        assert any("367 dB" in each for each in info(path)["problems"]) == wrong
        assert bool(info(path)["problems"]) == wrong


def test_the_slope_is_in_kilohertz_per_millisecond_per_volt():
    ra_s_per_v = np.array([2e-3, 20e-3, 0, np.nan])  # at 100 kHz, slopes of 50, 5 and infinity
    shares = tensile_shares(ra_s_per_v, np.full(4, 100e3), np.array([4, 6, 49, 51]))
    assert shares["tensile_share"] == pytest.approx([1, 2 / 3, 2 / 3, 1 / 3])


def test_bands_hold_every_hit_and_an_edge_belongs_to_the_upper():
    shares = band_shares(np.array([0, 99e3, 100e3, 5e6, np.nan]), [100e3, 200e3])
    assert shares["share_of_hits"].tolist() == [0.5, 0.25, 0.25]


@pytest.mark.parametrize(("top", "edges"), [(480, [100, 200, 300, 400]), (90, [20, 40, 60, 80])])
def test_default_bands_suit_the_sensor(top, edges):
    assert even_band_edges(np.linspace(0, 1e3 * top, 1000)) == [1e3 * edge for edge in edges]


@given(st.integers(1, 700), st.sampled_from([np.int16, np.float32]))
def test_the_envelope_is_exact_for_any_block_size(size, dtype):
    samples = np.random.default_rng(0).integers(-30000, 30000, (2, 600)).astype(dtype)
    envelope = Envelope(2, 0.1, 0.1 + 600 / 3e6, 20)
    for start in range(0, 600, size):
        envelope.add(samples[:, start : start + size], 0.1 + start / 3e6, 3e6)
    assert np.array_equal(envelope.low, samples.reshape(2, 20, 30).min(axis=2))
    assert np.array_equal(envelope.high, samples.reshape(2, 20, 30).max(axis=2))
