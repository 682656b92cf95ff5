import numpy as np
import pandas as pd
import pytest

from aecli.columns import PARTIAL_POWER
from aecli.records.signals import Waveforms
from aecli.records.tables import concatenate
from aecli.store.hits import HitsFile
from tests.builders import hits_file, recording_file
from tests.detection.signals import stored, with_bursts


@pytest.fixture
def extract(aecli, tmp_path):
    """The features of a hits file, and the messages."""

    def run(source, *flags):
        result = aecli("extract", source, "-o", tmp_path / "features.h5", *flags)
        return stored(tmp_path / "features.h5")[0], result.err

    return run


@pytest.fixture
def measured(aecli, extract, tmp_path):
    def run(source, *flags):
        aecli("acquire", source, "-o", tmp_path / "hits.h5")
        return extract(tmp_path / "hits.h5", *flags)[0]

    return run


def error(table, name):
    return abs(table[name] - table["instrument_" + name])


def test_the_instruments_values_stand_in_for_short_and_absent_waveforms(extract, tmp_path):
    row = with_bursts(1000, {100: 1000})
    given = {
        "threshold_v": [1e-4] * 3,
        "amplitude_db": [61.0, 80, 40],
        "rise_time_s": [9e-6, 2e-3, 1e-5],
        "duration_s": [140e-6, 5e-3, 1e-4],
        "counts": [99, 500, 20],
        "peak_frequency_hz": [1e3, 2e3, 3e3],
        "energy_db": [1.0, 2, 3],
        "grade": ["x", "y", "z"],
    }
    waveforms = Waveforms.from_rows([row, row, np.empty(0)], 1e6, 1e-6, 0, 100)
    source = hits_file(tmp_path / "hits.h5", given, waveforms, labels=["grade"])
    table, messages = extract(source)
    assert table["from_waveform"].tolist() == [True, False, False]
    np.testing.assert_allclose(table["amplitude_db"], [60, 80, 40], atol=0.2)
    np.testing.assert_allclose(table["counts"], [16, 500, 20], atol=1)
    np.testing.assert_allclose(table["peak_frequency_hz"], [110e3, 110e3, 3e3], rtol=0.01)
    np.testing.assert_allclose(table["ra_s_per_v"][1:], [0.2, 0.1])
    np.testing.assert_equal(table["sample_rate_hz"], [1e6, 1e6, np.nan])
    assert np.isnan(table["absolute_energy_aj"][1:]).all()
    assert table["instrument_counts"].tolist() == given["counts"]
    for name in ("hit_id", "energy_db", "grade"):
        np.testing.assert_equal(table[name], stored(source)[0][name])
    assert "1 of 3 hits outlast" in messages
    assert "1 of 3 hits have no waveform" in messages


def test_a_table_gets_what_can_be_derived(extract, tmp_path):
    given = {
        "amplitude_db": [60.0, 40],
        "rise_time_s": [1e-5, 0],
        "duration_s": [1e-4, 0],
        "counts": [20, 1],
        "counts_to_peak": [2, 1],
        "partial_power_0k_100k": [0.25, 0.5],
    }
    table, _ = extract(hits_file(tmp_path / "hits.h5", given))
    for name, values in given.items():
        assert table[name].tolist() == values
    np.testing.assert_allclose(table["ra_s_per_v"], [0.01, 0])
    for name in ("average", "initiation", "reverberation"):
        np.testing.assert_allclose(table[f"{name}_frequency_hz"], [2e5, np.nan])


def test_hits_keep_the_ends_that_detection_gave_them(aecli, extract, tmp_path):
    source = recording_file(tmp_path / "in.h5", with_bursts(9000, {2000: 9000}))
    aecli("detect-hits", source, "-o", tmp_path / "hits.h5", "--max-duration-us", 100)
    table, _ = extract(tmp_path / "hits.h5")
    assert len(table["counts"]) == 3
    np.testing.assert_allclose(table["duration_s"] * 1e6, table["hit_samples"] - 1)
    assert (np.diff(table["amplitude_db"]) < -10).all()


def test_messages_name_missing_thresholds_odd_waveforms_and_mixed_rates(extract, tmp_path):
    rows = [with_bursts(1000, {100: 900}, dtype=float), np.full(9, np.nan), np.ones(99)]
    waveforms = Waveforms.from_rows(rows, np.array([1e6, 1e6, 2e6]))
    _, messages = extract(hits_file(tmp_path / "hits.h5", {}, waveforms))
    for finding in ("--threshold-db", "have NaN", "constant", "1,000,000 to 2,000,000 Hz"):
        assert finding in messages


def test_a_hit_that_its_waveform_cuts_short_is_reported(extract, tmp_path):
    rows = [with_bursts(size, {100: 9000}) for size in (200, 1000)]
    waveforms = Waveforms.from_rows(rows, 1e6, 1e-6)
    source = hits_file(tmp_path / "hits.h5", {"threshold_v": [1e-4] * 2}, waveforms)
    table, messages = extract(source)
    assert "1 of 2 hits still cross" in messages
    assert table["cut_short"].tolist() == [True, False]


def test_only_broken_waveforms_are_refused(aecli, tmp_path):
    source = hits_file(tmp_path / "hits.h5", {}, Waveforms.from_rows([np.full(9, np.nan)], 1e6))
    assert "NaN" in aecli("extract", source, "-o", tmp_path / "out.h5", code=1).err
    assert list(tmp_path.iterdir()) == [source]


def test_the_recorded_settings_do_not_vary_with_the_file(extract, tmp_path):
    recorded = []
    for rate in (192e3, 1e7):
        waveforms = Waveforms.from_rows([with_bursts(1000, {100: 900})], rate)
        table, _ = extract(hits_file(tmp_path / "hits.h5", {}, waveforms))
        with HitsFile(tmp_path / "features.h5") as file:
            recorded.append((file.meta.extraction, list(table)))
    assert recorded[0] == recorded[1]


def test_bands_are_configurable_and_checked(aecli, extract, tmp_path):
    waveforms = Waveforms.from_rows([with_bursts(1000, {100: 9000})], 1e6)
    source = hits_file(tmp_path / "hits.h5", {}, waveforms)
    table, _ = extract(source, "--band-edges-hz", "0,62500,2e5")
    bands = {name: column[0] for name, column in table.items() if PARTIAL_POWER in name}
    expected = {"partial_power_0k_62.5k": 0, "partial_power_62.5k_200k": 1}
    assert bands == pytest.approx(expected, abs=0.01)
    aecli("extract", source, "-o", tmp_path / "out.h5", "--band-edges-hz", "2e5,1e5", code=2)


def test_a_recording_is_sent_to_detect_hits(aecli, tmp_path):
    source = recording_file(tmp_path / "in.h5", np.zeros(9, np.int16))
    assert "detect-hits" in aecli("extract", source, "-o", tmp_path / "out.h5", code=1).err


def test_agreement_with_vallen_on_measured_specimens(data, measured):
    table = concatenate([measured(path) for path in sorted(data.glob("pla-tension/*/*/*.tradb"))])
    assert len(table["counts"]) == 6034
    assert table["from_waveform"].all()
    for name, tolerance, share in [
        ("amplitude_db", 0.2, 0.97),
        ("duration_s", 1e-6, 0.97),
        ("rise_time_s", 1e-6, 0.97),
        ("absolute_energy_aj", 0.02 * table["instrument_absolute_energy_aj"], 0.97),
        ("counts", np.maximum(1, 0.05 * table["instrument_counts"]), 0.93),
    ]:
        assert share <= np.mean(error(table, name) <= tolerance) < 1, name


def test_agreement_with_mistras_on_a_measured_test(data, measured):
    edges_hz = ",".join(str((edge + 0.01) * 5e6 / 1024) for edge in (102, 204, 307, 410, 512))
    table = measured(data / "mistras/260114-4ch-1para__2.DTA", "--band-edges-hz", edges_hz)
    whole, recorded = table["from_waveform"], ~np.isnan(table["sample_rate_hz"])
    assert (whole.sum(), recorded.sum()) == (31, 243)
    assert (np.floor(table["amplitude_db"]) == table["instrument_amplitude_db"])[whole].sum() >= 29
    assert (error(table, "counts")[whole] == 0).all()
    for name in ("rise_time_s", "duration_s"):
        assert error(table, name).max() <= 1.2e-6
    for name, share in [
        ("absolute_energy_aj", 0.02),
        ("signal_strength_vs", 0.015),
        ("spectral_centroid_hz", 0.01),
    ]:
        assert (error(table, name) <= share * table["instrument_" + name]).all(), name
    assert error(table, "peak_frequency_hz").max() < 1e3  # it floors to kHz
    ours, theirs = (
        np.array(
            [table[name][recorded] for name in table if name.startswith(start + PARTIAL_POWER)]
        )
        for start in ("", "instrument_")
    )
    np.testing.assert_allclose(ours, theirs, atol=0.006)


@pytest.mark.parametrize(("hdt_us", "durations"), [(75, 0.95), (150, 0.8)])
def test_agreement_with_a_third_mistras_system(aecli, data, extract, tmp_path, hdt_us, durations):
    """No hit of this system has a pause of over 75 µs, so that was its definition time."""
    theirs = pd.read_csv(data / "mistras-pairs/hits.csv")
    rows = list(np.load(data / "mistras-pairs/waveforms.npy"))
    waveforms = Waveforms.from_rows(rows, 5e6, 10 / 32768 / 100, 0, 97)
    given = {"threshold_v": np.full(len(rows), 10 ** (45 / 20) * 1e-6)}
    path = hits_file(tmp_path / "h.h5", given, waveforms, convention="mistras", hdt_s=hdt_us / 1e6)
    ours, whole = extract(path)[0], theirs["DURATION"] < (len(rows[0]) - 97) / 5
    for name, scale, column, slack, share in [
        ("counts", 1, "COUN", 1, 0.95),
        ("duration_s", 1e6, "DURATION", 2, durations),
        ("absolute_energy_aj", 1, "ABS-ENERGY", 0, 0.93),
    ]:
        near = abs(ours[name] * scale - theirs[column]) <= np.maximum(slack, 0.05 * theirs[column])
        assert near[whole].mean() >= share, name


def test_the_version_of_a_makers_rules_is_recorded(extract, tmp_path):
    source = hits_file(
        tmp_path / "h.h5", {}, Waveforms.from_rows([with_bursts(999, {9: 900})], 1e6)
    )
    for convention, version in (("astm", 1), ("vallen", 1), ("mistras", 2)):
        extract(source, "--convention", convention)
        with HitsFile(tmp_path / "features.h5") as file:
            assert file.meta.extraction["rule_version"] == version


@pytest.mark.parametrize(
    "flags", [("--convention", "vallen"), ("--fft-samples", 512), ("--rolloff", 0.5)]
)
def test_settings_for_waveforms_are_refused_for_a_table(aecli, tmp_path, flags):
    source = hits_file(tmp_path / "hits.h5", {"counts": [1, 2]})
    assert "does nothing" in aecli("extract", source, "-o", tmp_path / "o.h5", *flags, code=2).err


def test_onsets_stay_on_the_tests_clock_through_further_searches(aecli, extract, tmp_path):
    path = recording_file(tmp_path / "in.h5", with_bursts(30_000, {9000: 3000, 20_000: 9000}))
    for number, flags in enumerate([(), ("--threshold-db", 60), ("--pretrigger-us", 40)]):
        aecli("detect-hits", path, "-o", path := tmp_path / f"{number}.h5", *flags)
        table, _ = extract(path)
        onsets_s = table["record_start_s"] + table["aic_onset_s"]
        np.testing.assert_allclose(onsets_s, [0.009001, 0.020001], atol=1.1e-6)


def test_records_without_a_clock_keep_their_own_through_further_searches(aecli, extract, tmp_path):
    rows = [with_bursts(2000, {start: 3000}) for start in (300, 800)]
    path = hits_file(tmp_path / "in.h5", {}, Waveforms.from_rows(rows, 1e6, 1e-6))
    for number, flags in enumerate([("--threshold-db", 60), ("--pretrigger-us", 40)]):
        aecli("detect-hits", path, "-o", path := tmp_path / f"{number}.h5", *flags)
        table, _ = extract(path)
        onsets_s = table["record_start_s"] + table["aic_onset_s"]
        np.testing.assert_allclose(onsets_s, [301e-6, 801e-6], atol=1.1e-6)


def test_agreement_with_a_second_mistras_system(data, measured):
    table = measured(data / "mistras/210527-CH1-15.DTA")
    assert table["from_waveform"].sum() == 7
    np.testing.assert_equal(
        np.floor(table["amplitude_db"] + 1e-9), table["instrument_amplitude_db"]
    )
    assert error(table, "rise_time_s").max() <= 1.01e-6
    assert error(table, "peak_frequency_hz").max() < 1e3
    assert (error(table, "spectral_centroid_hz") <= 0.012 * table["spectral_centroid_hz"]).all()


@pytest.mark.parametrize("detect", [False, True])
def test_waveforms_with_no_threshold_lose_their_dc_offset(aecli, extract, tmp_path, detect):
    rows = np.random.default_rng(0).normal(0, 1e-6, (3, 2048))
    rows[:, 500:900] += 1e-2 * np.sin(np.arange(400) * np.pi / 4)
    waveforms = Waveforms.from_rows(list(rows + np.array([[0], [0.02], [-1.65]])), 1e6)
    path = hits_file(tmp_path / "h.h5", {}, waveforms)
    if detect:
        aecli("detect-hits", path, "-o", tmp_path / "d.h5")
        path = tmp_path / "d.h5"
    table, _ = extract(path)
    assert table["amplitude_db"] == pytest.approx([80] * 3, abs=0.01)
    assert table["absolute_energy_aj"] == pytest.approx([2e6] * 3, rel=1e-3)


def test_an_sta_lta_hit_ends_at_its_last_crossing(aecli, extract, tmp_path):
    samples = np.random.default_rng(0).uniform(-5, 5, 20_000)
    samples[9000:9400] += 1e4 * np.sin(np.arange(400) * np.pi / 4)
    path = recording_file(tmp_path / "r.h5", samples.round().astype(np.int16))
    aecli("detect-hits", path, "-o", tmp_path / "h.h5", "--method", "sta-lta")
    table, _ = extract(tmp_path / "h.h5")
    assert table["duration_s"] == pytest.approx([398e-6])
    assert table["average_frequency_hz"] == pytest.approx([125e3], rel=0.01)
