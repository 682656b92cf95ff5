import numpy as np
import pytest

from aecli.learning.models.neural.windows import (
    Window,
    augmented,
    choose_window,
    cut_windows,
    scaled,
    with_noise,
)
from aecli.records.signals import Waveforms
from aecli.settings.train_cnn import CnnSettings


def tones(lengths, cycles_per_sample=0.02, pretrigger=0):
    rows = [np.sin(2 * np.pi * cycles_per_sample * np.arange(n) + 1) for n in lengths]
    return [Waveforms.from_rows(rows, 1e6, pretrigger=pretrigger)]


def cut(rows, window, **given):
    return np.concatenate(list(cut_windows([Waveforms.from_rows(rows, 1e6, **given)], window)))


@pytest.mark.parametrize(
    ("waveforms", "expected"),
    [
        (tones([256] * 5), Window(256, 1, 0)),
        (tones([1024] * 5), Window(256, 4, 0)),
        (tones([2250, 3000, 90_000], pretrigger=250), Window(256, 8, 250)),
        (tones([4096] * 5, pretrigger=3000), Window(256, 5, 320)),  # a long lead is cut short
        (tones([8192] * 5, cycles_per_sample=0.2), Window(1024, 2, 0)),  # the band must pass
        (tones([10] * 5), Window(128, 1, 0)),
        (tones([40] + [512] * 99), Window(256, 2, 0)),
    ],
)
def test_the_default_window_suits_the_waveforms(waveforms, expected):
    assert choose_window(waveforms, CnnSettings()) == expected


def test_given_settings_are_kept():
    settings = CnnSettings(window_samples=300, decimation=3)
    assert choose_window(tones([256] * 3), settings) == Window(300, 3, 0)


def test_windows_are_in_volts_and_aligned_on_the_trigger():
    counts = np.random.default_rng(0).integers(1, 4096, 400).astype(np.uint16)
    given = {"volts_per_count": 1e-3, "zero_count": 2048.5, "pretrigger": np.array([100, 60])}
    first, second = cut([counts, counts[40:]], Window(128, 1, 20), **given)
    np.testing.assert_allclose(first, (counts[80:208] - counts[80:208].mean()) / 1000, atol=1e-6)
    np.testing.assert_array_equal(first, second)


def test_decimation_passes_the_band_and_stops_aliases():
    low, high = cut(
        [np.sin(2 * np.pi * f * np.arange(1024)) for f in (0.05, 0.3)], Window(256, 4, 0)
    )
    assert low[20:-20].std() == pytest.approx(0.5**0.5, rel=0.01)
    assert high[20:-20].std() < 0.002


def test_neither_length_nor_zero_padding_shows():
    record = np.random.default_rng(0).normal(size=600)
    record[50:150] *= 30
    rows = [record, record[:300], np.pad(record[:300], (0, 700)), np.pad(record, (80, 0))]
    whole, short, padded, late = cut(rows, Window(512, 1, 0), pretrigger=np.array([0, 0, 0, 80]))
    np.testing.assert_array_equal(short, padded)
    np.testing.assert_array_equal(whole, late)
    assert short[300:].std() == pytest.approx(whole[300:].std(), rel=0.25)


@pytest.mark.parametrize("scaling", ["linear", "asinh", "min-max"])
def test_flat_missing_and_tiny_waveforms_give_finite_windows(scaling):
    rows = [np.zeros(300), np.ones(300), np.full(300, np.nan), np.ones(1), np.empty(0)]
    windows = scaled(cut(rows, Window(128, 2, 500), pretrigger=5), scaling, 1.0)
    np.testing.assert_array_equal(windows, np.zeros((5, 128)))


def test_min_max_discards_amplitude_and_asinh_keeps_it():
    windows = np.float32([[-1, 0, 3], [-10, 0, 30]])
    np.testing.assert_allclose(scaled(windows, "min-max", 2.0), [[0, 0.25, 1]] * 2)
    np.testing.assert_allclose(np.sinh(scaled(windows, "asinh", 2.0)), windows / 2, rtol=1e-6)


@pytest.mark.parametrize("snr_db", [0, -3, -9])
def test_noise_follows_each_windows_zero_mean_power(snr_db):
    windows = np.float32(np.sin(np.arange(20_000)) * [[1], [50]] + 7)
    noise = with_noise(windows, snr_db, np.random.default_rng(0)) - windows
    measured = 10 * np.log10(windows.var(axis=1) / noise.var(axis=1))
    np.testing.assert_allclose(measured, snr_db, atol=0.15)


def test_augmentation_only_shifts_and_flips():
    windows = np.zeros((300, 256), np.float32)
    windows[:, 100] = 1
    changed = augmented(windows, np.random.default_rng(0))
    assert set(changed.sum(axis=1)) == {-1, 1}
    assert set(np.abs(changed).argmax(axis=1)) == set(range(92, 109))
