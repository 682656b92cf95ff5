"""A CNN on a noisier day, or with another gain. All signals here are simulated."""

import numpy as np
import pytest
from scipy.signal import butter, sosfilt
from scipy.special import softmax

from aecli.learning.models.neural import cnn
from aecli.learning.models.neural.augmentation import AddedNoise, at_snr, vary_bands, vary_samples
from aecli.learning.models.neural.inputs import log_powers
from aecli.records.signals import Waveforms
from aecli.settings.models import Architecture, CnnSettings
from tests.studies import training_set

Y = np.arange(600) % 2


def filtered_bursts(seed):
    """The class is a burst's frequency, and the second class is also 6 dB louder on average.

    As in an instrument, a high-pass has emptied the low bands even of the noise, whose RMS is 1.
    """
    random, time, y = np.random.default_rng(seed), np.arange(192), Y[:, None]
    phase = 2 * np.pi * (0.30 + 0.03 * y) * time + random.uniform(0, 7, y.shape)
    rows = random.normal(size=(len(Y), 256))
    rows[:, 64:] += 5 * 2 ** random.normal(y, 0.3) * np.sin(phase) * np.exp(-time / 60)
    return sosfilt(butter(8, 0.45, "highpass", output="sos"), rows)


def scorer(unit_v, **settings):
    waveforms = Waveforms.from_rows(list(filtered_bursts(0) * unit_v), 1e6, pretrigger=64)
    folds = [(np.arange(500), np.arange(500, 600))]
    data = training_set(None, Y, folds, lambda rows: iter([waveforms.take(rows)]))
    small = CnnSettings(batch_size=32, whole_networks=0, **settings)
    model = cnn.load(cnn.fit(data, small, None).fitted, "cpu")

    def accuracy_and_sureness(noise=0.0, gain=1.0):
        rows = gain * filtered_bursts(1) + np.random.default_rng(2).normal(0, noise, (600, 256))
        outputs = model([Waveforms.from_rows(list(rows * unit_v), 1e6, pretrigger=64)])
        return np.mean(outputs.argmax(axis=1) == Y), softmax(outputs, axis=1).max(axis=1).mean()

    return accuracy_and_sureness


@pytest.mark.parametrize("unit_v", [4e-6, 0.1])
def test_the_default_bears_noise_and_gain_and_grows_unsure_in_heavy_noise(unit_v):
    tried = scorer(unit_v)
    for day in ({}, {"noise": 1}, {"gain": 0.5}, {"gain": 2}):
        assert tried(**day)[0] > 0.96, day
    assert tried(noise=30)[1] < 0.75 < 0.95 < tried()[1]


def test_the_floor_is_that_of_the_quiet_parts():
    windows = np.random.default_rng(0).normal(0, 3e-6, (200, 1024))
    windows[:, 200:700] *= 50
    assert AddedNoise.suiting(windows).floor_v == pytest.approx(3e-6, rel=0.2)


def test_signals_with_no_noise_still_get_some():
    windows = np.zeros((5, 256))
    windows[:, 128:] = np.sin(np.arange(128))
    assert AddedNoise.suiting(windows).floor_v == pytest.approx(windows.std() / 100)


def test_a_gain_on_the_bands_is_a_gain_on_the_samples():
    window = np.random.default_rng(0).normal(0, 10, (1, 256)).astype(np.float32)
    quiet, loud = (log_powers(window * gain, Architecture()) for gain in (1, 10 ** (6 / 20)))
    spreads = np.full(104, 0.01, np.float32)  # so small that each band's own offset vanishes
    varied = np.zeros((2000, 1, 104), np.float32)
    vary_bands(varied, spreads, np.random.default_rng(0))
    assert (varied * spreads).max() == pytest.approx(np.mean(loud - quiet), rel=0.05)


@pytest.mark.parametrize("snr_db", [0, -3, -9])
def test_noise_at_a_ratio_follows_each_windows_zero_mean_power(snr_db):
    windows = np.float32(np.sin(np.arange(20_000)) * [[1], [50]] + 7)
    noise = at_snr(windows, snr_db, np.random.default_rng(0)) - windows
    measured = 10 * np.log10(windows.var(axis=1) / noise.var(axis=1))
    np.testing.assert_allclose(measured, snr_db, atol=0.15)


def test_samples_are_shifted_flipped_and_amplified():
    windows = np.zeros((1000, 256), np.float32)
    windows[:, 100] = 1
    changed = vary_samples(windows, np.random.default_rng(0))
    assert changed.dtype == np.float32
    assert set(np.sign(changed.sum(axis=1))) == {-1, 1}
    assert set(np.abs(changed).argmax(axis=1)) == set(range(92, 109))
    assert np.ptp(20 * np.log10(np.abs(changed).max(axis=1))) == pytest.approx(12, rel=0.02)
