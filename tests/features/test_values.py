from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openae import features as openae
from vallenae.timepicker import aic

from aecli.columns import (
    BAND_FEATURES,
    CLASSIC_FEATURES,
    ENVELOPE_FEATURES,
    OPENAE_FEATURES,
    is_default_input,
    is_feature,
)
from aecli.features import measure
from aecli.features.definitions import (
    DERIVED,
    OF_STORED_PART,
    OF_WHOLE_HIT,
    band_names,
    with_unlimited_rates,
)
from aecli.features.extractor import feature_table
from aecli.features.measure import FeatureRules, picture_hit
from aecli.records.meta import Meta
from aecli.records.signals import Hits, Waveforms
from aecli.settings.hits import ExtractSettings
from tests.detection.signals import burst, with_bursts
from tests.features import reference

RATE = 1e6
RULES = FeatureRules.of(Meta(hdt_s=250e-6))
BANDS = band_names(RULES.settings.band_edges_hz)
SPECTRAL = [name for name in OPENAE_FEATURES if name.startswith(("spectral", "peak_freq"))]
OPENAE_NAMES = {"peak_frequency_hz": "spectral_peak_frequency"}


def hits(rows, threshold=100.5e-6, pretrigger=0, rate=RATE):
    table = {"threshold_v": np.full(len(rows), threshold)}
    return Hits(table, Waveforms.from_rows(rows, rate, 1e-6, 0, pretrigger))


def features(rows, rules=RULES, **options):
    return feature_table(hits(rows, **options), rules)


def random_hit(seed, decay):
    rng = np.random.default_rng(seed)
    start, size = rng.integers(50, 700), int(8 * decay) + 50
    signal = rng.normal(0, 10, start + size + rng.integers(0, 900))
    signal[start : start + size] += burst(
        rng.uniform(300, 9000), size, decay, rng.uniform(0.03, 0.3)
    )
    return np.rint(signal).astype(np.int16)


def test_every_named_feature_has_a_formula():
    assert {*OF_WHOLE_HIT, *OF_STORED_PART, *DERIVED} == {*CLASSIC_FEATURES, *OPENAE_FEATURES}


def test_a_decaying_sine_has_its_analytic_features():
    rate, amplitude, decay, tone, threshold = 1e7, 0.01, 200e-6, 150e3, 1e-4
    time = np.arange(20_000) / rate
    volts = amplitude * np.exp(-time / decay) * np.sin(2 * np.pi * tone * time)
    table = features([np.append(np.zeros(500), volts) * 1e6], threshold=threshold, rate=rate)
    duration = decay * np.log(amplitude / threshold)
    expected = {
        "amplitude_db": 80,
        "arrival_s": 50e-6,
        "aic_onset_s": 50e-6,
        "duration_s": duration,
        "counts": duration * tone,
        "counts_to_peak": 1,
        "marse_vs": amplitude * decay * 0.99,
        "signal_strength_vs": amplitude * decay * 0.99 * 2 / np.pi,
        "absolute_energy_aj": amplitude**2 * decay / 4 / 10e3 * 1e18,
        "average_frequency_hz": tone,
        "reverberation_frequency_hz": tone,
        "peak_frequency_hz": tone,
        "spectral_centroid_hz": tone,
        "weighted_peak_frequency_hz": tone,
        "partial_power_130k_170k": 0.98,
    }
    assert {name: table[name][0] for name in expected} == pytest.approx(expected, rel=0.012)
    rise = table["rise_time_s"][0]
    assert rise == pytest.approx(0.25 / tone, abs=1.5 / rate)
    assert table["ra_s_per_v"][0] == pytest.approx(rise / amplitude, rel=0.012)
    assert table["initiation_frequency_hz"][0] == pytest.approx(1 / rise)


@given(seed=st.integers(0, 10**6), decay=st.integers(5, 900), hdt=st.integers(20, 700))
def test_classic_features_match_the_plain_reference(seed, decay, hdt):
    row = random_hit(seed, decay)
    first = reference.span(row, 100.5, hdt)[0]
    for convention, run_on in (("astm", 0), ("vallen", hdt)):
        rules = replace(RULES, convention=convention, hdt_s=hdt / RATE)
        table = features([row], rules, pretrigger=first)
        expected = reference.classic(row * 1e-6, RATE, 100.5e-6, hdt, run_on)
        assert {name: table[name][0] for name in expected} == pytest.approx(expected, 1e-6, 0)


@given(seed=st.integers(0, 10**6), decay=st.integers(20, 2000), size=st.sampled_from([256, 2048]))
def test_openae_features_match_openae_core(seed, decay, size):
    row = random_hit(seed, decay)
    table = features([row], replace(RULES, fft_samples=size))
    first, last = reference.span(row, 100.5, 250)
    spectrum = np.sqrt(reference.power(row * 1.0, first, last, 250, size)).astype(np.complex64)
    hit = openae.Input(RATE, (row[first : last + 1] * 1e-6).astype(np.float32), spectrum)
    for name in OPENAE_FEATURES:
        stem = name.removesuffix("_hz").removesuffix("_hz2").removesuffix("_v2s").removesuffix("_v")
        extra = (0.95,) if "rolloff" in name else ()
        expected = getattr(openae, OPENAE_NAMES.get(name, stem))(hit, *extra)
        tolerance = 1e-3 if "skewness" in name else 0
        assert table[name][0] == pytest.approx(expected, 1e-3, tolerance), name
    for name, (low, high) in zip(BANDS, pairwise(RULES.settings.band_edges_hz), strict=True):
        expected = openae.partial_power(hit, low, high) if low < RATE / 2 else np.nan
        assert table[name][0] == pytest.approx(expected, rel=1e-3, nan_ok=True), name


def test_the_onset_matches_vallenaes_picker():
    rng = np.random.default_rng(0)
    time = np.arange(1500)
    rows = []
    for start in rng.integers(100, 600, 100):
        since = np.maximum(time - start, 0)
        envelope = rng.uniform(300, 3000) * since / 60 * np.exp(1 - since / 60)
        rows.append(envelope * np.sin(0.6 * since) + rng.normal(0, 10, len(time)))
    # vallenae gives the last sample before the onset, and may split off a single sample.
    curves = [aic(row[: abs(row).argmax() + 1])[0] for row in rows]
    expected = [curve[1:-2].argmin() + 2 for curve in curves]
    np.testing.assert_allclose(features(rows)["aic_onset_s"] * RATE, expected)


def test_the_onset_ignores_the_zeros_that_mistras_pads_with():
    row = np.append(np.zeros(400, np.int16), with_bursts(1500, {300: 900}))
    onset_s = features([row], FeatureRules.of(Meta(convention="mistras")))["aic_onset_s"]
    np.testing.assert_allclose(onset_s, 700e-6, atol=4e-6)


@pytest.mark.parametrize("threshold", [100e-6, np.nan])
def test_spectral_features_do_not_betray_the_length_of_the_record(threshold):
    row = with_bursts(30_000, {200: 900})
    table = features([row[:size] for size in (1024, 1500, 4096, 30_000)], threshold=threshold)
    for name in SPECTRAL + BANDS:
        np.testing.assert_array_equal(table[name], table[name][0], name)


def test_the_next_hit_in_a_record_changes_nothing():
    alone, followed = (with_bursts(2000, {100: 300} | more) for more in ({}, {500: 9000}))
    for name, (one, other) in features([alone, followed]).items():
        np.testing.assert_equal(one, other, name)


def test_features_do_not_depend_on_the_batch_or_the_threads(monkeypatch):
    rows = [random_hit(seed, 10 + 30 * seed) for seed in range(30)]
    together = features(rows)
    monkeypatch.setattr(measure, "_PART_SAMPLES", 20_000)
    monkeypatch.setattr(measure, "_SPECTRUM_SAMPLES", 5000)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    for name, column in features(rows).items():
        np.testing.assert_allclose(column, together[name], rtol=1e-5, err_msg=name)


def test_a_record_with_no_onset_has_the_same_features_at_the_head_of_a_batch():
    row = np.random.default_rng(0).integers(-9, 10, 4000).astype(np.int16)
    row[0] = 3000
    table = features([row, row], threshold=np.nan)
    assert np.isnan(table["level_2_db"]).all()
    for name, column in table.items():
        np.testing.assert_allclose(column[0], column[1], rtol=1e-5, err_msg=name)


def test_a_named_feature_is_there_even_if_no_hit_of_the_batch_has_it():
    table = feature_table(hits([random_hit(0, 100)]), RULES, ["envelope_01_db", "band_01_db"])
    assert np.isnan([table["envelope_01_db"], table["band_01_db"]]).all()


def test_a_sample_that_equals_the_threshold_is_no_crossing_for_vallen():
    row = np.array([0, 150, 0, 100, 0, 0], np.int16)
    for convention, counts in (("astm", 2), ("vallen", 1)):
        rules = replace(RULES, convention=convention)
        assert features([row], rules, threshold=100e-6, pretrigger=1)["counts"] == counts


def test_mistras_halves_the_excursions_of_both_signs():
    row = np.array([0, -150, 0, -150, 0, -150, 0, 150, 0], np.int16)
    assert features([row], replace(RULES, convention="mistras"))["counts"] == 2
    assert features([row])["counts"] == 1


def test_the_mistras_counter_rearms_only_at_a_zero_crossing():
    row = np.tile(np.array([900, 20, 900, 0, -900, -20, -900, 0], np.int16), 10)
    assert features([row], replace(RULES, convention="mistras"))["counts"] == 10


def test_a_frequency_above_the_nyquist_limit_is_missing():
    rows = [np.array([0, 150, -150, 0], np.int16), np.array([0, 150, 0, -150, 0], np.int16)]
    table = features(rows)
    np.testing.assert_equal(table["average_frequency_hz"], [np.nan, RATE / 2])
    assert with_unlimited_rates(table)["average_frequency_hz"].tolist() == [RATE, RATE / 2]


def test_without_a_threshold_the_whole_waveform_is_the_hit():
    row = with_bursts(2000, {300: 900})
    table = features([row], threshold=np.nan)
    assert table["peak_amplitude_v"][0] == pytest.approx(abs(row).max() * 1e-6)
    assert table["rms_v"][0] == pytest.approx(np.sqrt(np.mean((row * 1e-6) ** 2)))
    assert table["peak_frequency_hz"][0] == pytest.approx(110e3, rel=0.01)
    assert table["rise_time_s"][0] * RATE == pytest.approx(abs(row).argmax() - 301, abs=1.01)
    for name in ("duration_s", "counts", "counts_to_peak", "arrival_s"):
        assert np.isnan(table[name][0]), name


@pytest.mark.parametrize("band", [2, 12, 33])
def test_without_a_threshold_the_bands_span_what_the_record_resolves(band):
    tone = 0.5 * 2 ** (-(band - 0.5) / 3)  # cycles per sample, in the middle of the band
    row = np.random.default_rng(0).normal(0, 1, 2**17)
    row[5000:] += 1000 * np.cos(2 * np.pi * tone * np.arange(len(row) - 5000))
    table = features([row, row[4800:5824]], threshold=np.nan)
    assert table[f"band_{band:02}_db"][0] == pytest.approx(0, abs=0.1)
    assert table["envelope_12_db"][0] == pytest.approx(57, abs=0.1)
    assert np.isfinite([table[name][1] for name in BAND_FEATURES]).tolist() == [1] * 27 + [0] * 9
    assert np.isfinite([table[name][1] for name in ENVELOPE_FEATURES]).sum() == 6


@pytest.mark.parametrize("threshold", [100e-6, np.nan])
def test_no_default_input_gives_the_pretrigger_away(threshold):
    """The same simulated hits, recorded with 256 and with 300 samples before them."""
    rng = np.random.default_rng(0)
    signals = rng.normal(0, 10, (200, 2400))
    for signal in signals:
        signal[300:1500] += burst(
            10 ** rng.uniform(2.4, 3.6), 1200, *rng.uniform((30, 0.08), (90, 0.2))
        )
    short, long = (
        features(list(signals[:, 300 - lead :][:, :2048]), threshold=threshold, pretrigger=lead)
        for lead in (256, 300)
    )
    shifts = {
        name: abs(np.nanmedian(short[name] - long[name])) / np.nanstd(long[name])
        for name in filter(is_feature, long)
        if np.isfinite(long[name]).sum() > 100
    }
    assert shifts["aic_onset_s"] > 1
    assert {name: x for name, x in shifts.items() if is_default_input(name) and x > 0.05} == {}


@pytest.mark.parametrize("convention", ["astm", "vallen", "mistras"])
@pytest.mark.parametrize("threshold", [100e-6, np.nan])
def test_odd_waveforms_give_nan_and_never_infinity(convention, threshold):
    good = with_bursts(1000, {100: 900}, dtype=float)
    broken = np.where(np.arange(1000) == 400, np.nan, good)
    rows = [np.zeros(500), np.full(500, 0.3), broken, np.full(9, np.inf), [], [500.0], good]
    rules = FeatureRules.of(Meta(hdt_s=250e-6), ExtractSettings(convention=convention))
    table = features([np.array(row) for row in rows], rules, threshold=threshold, pretrigger=100)
    alone = features([good], rules, threshold=threshold, pretrigger=100)
    assert not any(np.isinf(column).any() for column in table.values())
    assert np.isnan(table["amplitude_db"][[0, 2, 3, 4]]).all()
    for name in ("kurtosis", "aic_onset_s", *SPECTRAL, *BANDS):
        assert np.isnan(table[name][:6]).all(), name
        np.testing.assert_allclose(table[name][6], alone[name], rtol=1e-5)


def test_each_hit_is_measured_at_its_own_sample_rate():
    rates = np.array([1e6, 5e6])
    rows = [burst(900, int(rate * 1e-3), rate * 60e-6, 110e3 / rate) for rate in rates]
    table = features(rows, rate=rates)
    np.testing.assert_allclose(table["peak_frequency_hz"], 110e3, rtol=0.012)
    np.testing.assert_allclose(*table["duration_s"], rtol=0.1)
    assert np.isnan(table["partial_power_700k_1000k"]).tolist() == [True, False]


def test_the_picture_of_a_hit_shows_what_was_measured():
    hit = hits([with_bursts(2000, {300: 900})])
    picture, table = picture_hit(hit, RULES), feature_table(hit, RULES)
    assert picture.first_s == table["arrival_s"][0]
    assert picture.onset_s == table["aic_onset_s"][0]
    assert picture.last_s - picture.first_s == pytest.approx(table["duration_s"][0])
    assert picture.frequency_hz[picture.power_share.argmax()] == table["peak_frequency_hz"][0]
    assert picture_hit(hits([np.empty(0)]), RULES) is None


@pytest.mark.parametrize("threshold", [100.5e-6, np.nan])
def test_a_feature_that_is_measured_alone_has_the_same_value(threshold):
    batch = hits([random_hit(seed, 100) for seed in range(3)] + [np.empty(0)], threshold)
    together = feature_table(batch, RULES)
    for name in [*CLASSIC_FEATURES, *OPENAE_FEATURES, *list(together)[::9]]:
        alone = feature_table(batch, RULES, [name])
        assert set(alone) & {*CLASSIC_FEATURES, *OPENAE_FEATURES} <= {name}
        np.testing.assert_equal(alone[name], together[name], name)
