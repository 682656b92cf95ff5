import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aecli.analysis.activity import activity
from aecli.analysis.cracks import band_shares, even_band_edges, tensile_shares
from aecli.analysis.envelope import Envelope


def test_activity_counts_each_timed_hit_once():
    time_s = np.array([6.5, 2.0, 3.9, np.nan, 7.0])
    bins = activity(time_s, np.array([10, 1, 2, 1000, np.nan]), 2)
    assert bins["start_s"].tolist() == [2, 4, 6]
    assert bins["hit_rate_hz"].tolist() == [1, 0, 1]
    assert bins["cumulative"].tolist() == [3, 3, 13]


def test_the_slope_is_in_kilohertz_per_millisecond_per_volt():
    ra_s_per_v = np.array([2e-3, 20e-3, 0, np.nan])  # at 100 kHz, slopes of 50, 5 and infinity
    shares = tensile_shares(ra_s_per_v, np.full(4, 100e3), np.array([4, 6, 49, 51]))
    assert shares["tensile_share"] == pytest.approx([1, 2 / 3, 2 / 3, 1 / 3])


def test_bands_hold_every_hit_and_an_edge_belongs_to_the_upper():
    shares = band_shares(np.array([0, 99e3, 100e3, 5e6, np.nan]), [100e3, 200e3])
    assert shares["share"].tolist() == [0.5, 0.25, 0.25]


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
