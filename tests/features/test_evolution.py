import numpy as np
import pytest
from scipy.signal import periodogram

from aecli.columns import EVOLUTION_EDGES_KHZ, EVOLUTION_FEATURES
from aecli.features.rules import FeatureRules
from aecli.features.table import feature_table
from aecli.records.meta import Meta
from aecli.records.signals import Hits, Waveforms


def features(rows, rates, pretrigger):
    """Of hits that start exactly at their trigger."""
    waveforms = Waveforms.from_rows(rows, np.array(rates), 1e-6, pretrigger=np.array(pretrigger))
    table = {"threshold_v": np.full(len(rows), 100e-6)}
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
