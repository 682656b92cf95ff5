from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aecli.columns import HISTORY_FEATURES
from aecli.features.history import RecentActivity
from aecli.records.tables import concatenate, take
from tests.builders import hits_file, recording_file
from tests.detection.signals import stored, with_bursts


def activity(count=600, seed=0, b=1.0, channels=1, specimens="A"):
    """Simulated hits. Channel 2 hears some of the events 20 µs after channel 1."""
    rng = np.random.default_rng(seed)
    channel = rng.integers(1, channels + 1, count)
    amplitude_db = 40 + rng.exponential(20 * np.log10(np.e) / b, count)
    return {
        "specimen": rng.choice(list(specimens), count),
        "time_s": np.cumsum(np.where(channel == 2, 20e-6, 0.01 + rng.exponential(1, count))),
        "channel": channel,
        "amplitude_db": amplitude_db,
        "absolute_energy_aj": 10 ** (amplitude_db / 10),
        "duration_s": rng.uniform(1e-5, 1e-3, count),
        "spectral_centroid_hz": np.where(
            rng.random(count) < 0.1, np.nan, rng.normal(1e5, 9, count)
        ),
    }


def history(hits):
    return RecentActivity().push(hits)


@settings(max_examples=30, deadline=None)
@given(seed=st.integers(0, 99), cuts=st.lists(st.integers(0, 700), min_size=1, max_size=5))
def test_cutting_off_the_end_or_into_batches_changes_no_value(seed, cuts):
    hits = activity(700, seed, channels=2, specimens="AAB")
    whole, streaming, edges = history(hits), RecentActivity(), [0, *sorted(cuts)]
    parts = [streaming.push(take(hits, slice(a, b))) for a, b in pairwise(edges)]
    np.testing.assert_equal(concatenate(parts), take(whole, slice(edges[-1])))


def test_the_features_match_a_plain_calculation():
    hits = activity()
    table = pd.DataFrame(hits)
    gap, amplitude = table["time_s"].diff(), table["amplitude_db"]
    energy = table["absolute_energy_aj"]

    def last(column, count, fewest=1):
        return column.rolling(count, min_periods=fewest)

    def correlation(count):
        return (
            1 - last(amplitude.diff() ** 2, count - 1).mean() / 2 / last(amplitude, count, 5).var()
        )

    rises = amplitude.diff().where(lambda rise: rise >= 1)
    expected = {
        "recent_events": table.index + 1,
        **{f"recent_{count}_rate_hz": 1 / last(gap, count).mean() for count in (3, 10, 30)},
        "recent_10_rate_ratio": gap.expanding().mean() / last(gap, 10).mean(),
        "recent_100_span_s": last(gap, 100).sum().fillna(0),
        "recent_longest_gap_s": gap.cummax(),
        "recent_highest_amplitude_db": amplitude.cummax(),
        "recent_gap_s": gap,
        "recent_100_gap_variation": last(gap, 100, 5).std() / last(gap, 100).mean(),
        "recent_total_energy_aj": energy.cumsum(),
        "recent_30_energy_aj": last(energy, 30).sum(),
        "recent_30_energy_share": last(energy, 30).sum() / energy.cumsum(),
        "recent_30_amplitude_db": last(amplitude, 30).mean(),
        "recent_30_duration_s": last(table["duration_s"], 30).mean(),
        "recent_30_centroid_hz": last(table["spectral_centroid_hz"], 30).mean(),
        "recent_b_value": (20 / np.log(10) / (last(rises, 200).mean() - 1)).where(
            table.index >= 49
        ),
        "recent_30_spread_db": last(amplitude, 30, 5).std(),
        "recent_variance_ratio": last(amplitude, 30, 5).var() / last(amplitude, 100, 5).var(),
        "recent_30_autocorrelation": correlation(30),
        "recent_autocorrelation_rise": correlation(30) - correlation(100),
    }
    assert tuple(expected) == HISTORY_FEATURES
    for name, values in history(hits).items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-6, atol=1e-9, err_msg=name)


def test_a_slower_or_later_test_changes_only_the_unit_of_time():
    hits = activity()
    usual, slow = history(hits), history(hits | {"time_s": 500 + 10 * hits["time_s"]})
    for name in HISTORY_FEATURES:
        factor = 0.1 if "rate_hz" in name else 10 if name.endswith(("gap_s", "span_s")) else 1
        np.testing.assert_allclose(slow[name], factor * usual[name], rtol=1e-8, err_msg=name)


@pytest.mark.parametrize("numbered", [False, True])
def test_an_event_counts_once_however_many_sensors_hear_it(numbered):
    hits = activity(100) | ({"event": np.arange(100.0)} if numbered else {})
    echo = hits | {"channel": hits["channel"] + 1, "time_s": hits["time_s"] + 5e-5}
    both = concatenate([hits, echo])
    both = history(take(both, np.argsort(both["time_s"])))
    for rows in (slice(0, None, 2), slice(1, None, 2)):
        np.testing.assert_equal(take(both, rows), history(hits))


def test_a_sources_events_may_interleave():
    hits = activity(6) | {"event": np.array([7, 8, 7, 8, 9, 8])}
    assert history(hits)["recent_events"].tolist() == [1, 2, 2, 2, 3, 3]


def test_specimens_do_not_share_a_past():
    hits = activity(specimens="AB")
    own = hits["specimen"] == "B"
    np.testing.assert_equal(take(history(hits), own), history(take(hits, own)))


@pytest.mark.parametrize("rounded", [False, True])
def test_the_b_value_stays_right_when_the_threshold_is_raised(rounded):
    hits = activity(40_000, b=1.5)
    hits["amplitude_db"][20_000:] += 10
    hits["amplitude_db"] = np.floor(hits["amplitude_db"]) if rounded else hits["amplitude_db"]
    b = history(hits)["recent_b_value"]
    assert [np.nanmean(half) for half in np.split(b, 2)] == pytest.approx([1.5, 1.5], abs=0.06)


def test_whole_decibels_that_were_written_in_millivolts_give_the_same_b_value():
    hits = activity(2000)
    whole_db = np.floor(hits["amplitude_db"])
    millivolts = np.array([float(f"{each:.3g}") for each in 10 ** (whole_db / 20 - 3)])
    exact, rounded = (
        history(hits | {"amplitude_db": amplitude_db})["recent_b_value"]
        for amplitude_db in (whole_db, 20 * np.log10(millivolts) + 60)
    )
    np.testing.assert_allclose(rounded, exact)


def test_a_coarse_clock_and_missing_times_give_no_infinity():
    hits = activity(7) | {"time_s": np.array([1, 2, 2, 2, 2, np.nan, 4])}
    np.testing.assert_equal(history(hits)["recent_3_rate_hz"], [np.nan, 1, 2, 3, 3, np.nan, 1.5])


def test_extract_adds_history_to_a_table_but_not_to_windows(aecli, tmp_path):
    out, hits = tmp_path / "features.h5", activity()
    aecli("extract", hits_file(tmp_path / "hits.h5", hits), "-o", out)
    np.testing.assert_equal(
        {name: stored(out)[0][name] for name in HISTORY_FEATURES}, history(hits)
    )
    source = recording_file(tmp_path / "in.h5", with_bursts(2000, {}))
    aecli("detect-hits", source, "-o", tmp_path / "windows.h5", "--method", "windows")
    aecli("extract", tmp_path / "windows.h5", "-o", out)
    assert not set(HISTORY_FEATURES) & set(stored(out)[0])
