import numpy as np
import pytest
from scipy.signal import periodogram

from aecli.columns import EVOLUTION_EDGES_KHZ, EVOLUTION_FEATURES, SHAPE_FEATURES
from aecli.features.extractor import feature_table
from aecli.features.measure import FeatureRules
from aecli.records.meta import Meta
from aecli.records.signals import Hits, Waveforms
from tests.features import reference


def features(rows, rates, pretrigger, threshold_v=100e-6):
    """Of hits that start exactly at their trigger."""
    waveforms = Waveforms.from_rows(rows, np.array(rates), 1e-6, pretrigger=np.array(pretrigger))
    table = {"threshold_v": np.full(len(rows), threshold_v)}
    return feature_table(
        Hits(table, waveforms), FeatureRules.of(Meta(convention="vallen", hdt_s=250e-6))
    )


def two_tones(rate, end_us=400):
    """100 µs of faint hum, 50 µs of 1 mV at 250 kHz, then 0.2 mV at 50 kHz."""
    us = np.arange(round((100 + end_us) * rate / 1e6)) / rate * 1e6 - 100
    hum, onset, coda = (np.cos(2 * np.pi * khz * us / 1e3) for khz in (200, 250, 50))
    return np.select([us < -1e-6, us < 50 - 1e-6], [10 * hum, 1000 * onset], 200 * coda)


def test_levels_and_bands_of_known_tones_at_two_rates():
    found = features([two_tones(5e6), two_tones(2e6)], [5e6, 2e6], [500, 200])
    for name, peak in {"background_db": 10, "level_1_db": 1000, "level_4_db": 200}.items():
        assert found[name] == pytest.approx(20 * np.log10(peak / np.sqrt(2)), abs=0.01)
    assert found["onset_200k_300k_db"] == pytest.approx(0, abs=0.3)
    assert found["coda_40k_70k_db"] == pytest.approx(0, abs=0.01)
    assert (found["coda_200k_300k_db"] < -60).all()


def test_bands_agree_with_a_periodogram():
    noise = np.random.default_rng(0).normal(0, 300, 2000)
    hertz, power = periodogram(noise[750:1750], 5e6, np.hanning(1000), nfft=1024)
    expected = np.histogram(hertz, np.array(EVOLUTION_EDGES_KHZ) * 1e3, weights=power)[0]
    found = features([noise], [5e6], [500])
    coda = [found[name][0] for name in EVOLUTION_FEATURES if name.startswith("coda")]
    assert coda == pytest.approx(10 * np.log10(expected / expected.sum()), abs=1e-3)


def test_a_longer_record_changes_nothing_and_a_short_one_gives_nan():
    rows = [two_tones(5e6, end_us) for end_us in (250, 900, 130)]
    found = features(rows, [5e6] * 3, [500] * 3)
    for name in EVOLUTION_FEATURES:
        exact, long, short = found[name]
        assert exact == pytest.approx(long)
        assert np.isnan(short) if name.startswith(("coda", "level_4")) else short == exact


@pytest.mark.parametrize("rate", [192e3, 40e6])
@pytest.mark.parametrize("threshold_v", [100e-6, np.nan])
def test_the_shape_of_two_tones_in_a_row(rate, threshold_v):
    """A window of N samples holds Σ taper² = 3N/8 samples' worth of a steady tone."""
    n = np.arange(2000)
    tones = 1000 * np.cos(2 * np.pi * np.where(n < 120, 3 / 16, 3 / 128) * n)
    row = np.append(np.random.default_rng(0).normal(0, 1, 300), tones)
    found = features([row, 7 * row], [rate] * 2, [300] * 2, threshold_v)
    for size in (64, 128):
        expected = 10 * np.log10(3 / 8 * (size - 8) / len(n))  # the first 8 are before the hit
        assert found[f"first_{size}_octave_2_db"] == pytest.approx(expected, abs=0.2)
        assert (found[f"first_{size}_octave_5_db"] < expected - 25).all()
    late = np.sum(np.cos(np.pi / 2 * np.arange(120, 504) / 504) ** 4) / len(n)
    assert found["first_512_octave_5_db"] == pytest.approx(10 * np.log10(late), abs=0.5)


@pytest.mark.parametrize("length", [20, 100, 900])
def test_the_shape_agrees_with_its_plain_twin(length):
    rng = np.random.default_rng(length)
    row = rng.normal(0, 10, 1500)
    row[100 : 100 + length] = rng.choice([-1, 1], length) * rng.uniform(200, 900, length)
    found = features([row], [1e6], [100])
    expected = reference.first_octaves(row, 100, 99 + length, hdt=250)
    assert tuple(expected) == SHAPE_FEATURES
    for name, value in expected.items():
        assert found[name][0] == pytest.approx(value, abs=0.01), name


def test_a_shape_needs_its_window_or_the_end_of_its_hit():
    brief, lasting = np.zeros((2, 900))
    brief[100:130], lasting[100:] = (500 * np.cos(np.arange(size)) for size in (30, 800))
    found = features([brief, brief[:380], lasting[:380]], [1e6] * 3, [100] * 3)
    for name in SHAPE_FEATURES:
        whole, ended, cut = found[name]
        assert whole == ended and np.isnan(cut) == name.startswith("first_512")
