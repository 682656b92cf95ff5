from dataclasses import replace

import numpy as np
import pytest

from aecli.learning.models.neural.windows import (
    Window,
    choose_window,
    cut_windows,
    pick_onset,
    scaled,
)
from aecli.records.signals import Waveforms
from aecli.settings.models import CnnSettings
from tests.studies import examples


def chosen(waveforms, specimens=None, **settings):
    hits = examples(specimens or [0] * len(waveforms), np.zeros(len(waveforms), int))
    hits = replace(hits, read_waveforms=lambda rows: iter([waveforms.take(rows)]))
    return choose_window(hits, CnnSettings(**settings))


def burst_records(count=20):
    """Simulated records of 2,000 samples, each with a burst from sample 400."""
    random, time = np.random.default_rng(0), np.arange(1600)
    records = random.normal(size=(count, 2000))
    records[:, 400:] += 40 * np.sin(0.2 * time) * np.exp(-time / 200)
    return records


def tones(lengths, cycles_per_sample=0.02, pretrigger=0):
    rows = [np.sin(2 * np.pi * cycles_per_sample * np.arange(n) + 1) for n in lengths]
    return Waveforms.from_rows(rows, 1e6, pretrigger=pretrigger)


def cut(rows, window, **given):
    return np.concatenate(list(cut_windows([Waveforms.from_rows(rows, 1e6, **given)], window)))


@pytest.mark.parametrize(
    ("waveforms", "expected"),
    [
        (tones([256] * 5), (256, 1, 0)),
        (tones([1024] * 5), (256, 4, 0)),
        (tones([2250, 3000, 90_000], pretrigger=250), (256, 8, 250)),
        (tones([4096] * 5, pretrigger=3000), (256, 5, 320)),  # a long lead is cut short
        (tones([8192] * 5, cycles_per_sample=0.2), (1024, 2, 0)),  # the band must pass
        (tones([10] * 5), (128, 1, 0)),
        (tones([40] + [512] * 99), (256, 2, 0)),
    ],
)
def test_the_default_window_suits_the_waveforms(waveforms, expected):
    window = chosen(waveforms)
    assert (window.samples, window.decimation, window.lead) == expected


def test_given_settings_are_kept():
    assert chosen(tones([256] * 3), window_samples=300, decimation=3) == Window(300, 3, 0)


@pytest.mark.parametrize(
    ("pretriggers", "lengths", "stated"),
    [
        ((256, 256), (1000, 1500), True),
        ((256, 300), (1024, 1024), True),
        ((256, 300), (1024, 1024), False),
        ((100, 300), (1500, 900), False),
    ],
)
def test_the_same_hits_give_the_same_windows_under_two_set_ups(pretriggers, lengths, stated):
    rows = [
        record[400 - pretrigger :][:length]
        for pretrigger, length in zip(pretriggers, lengths, strict=True)
        for record in burst_records()
    ]
    waveforms = Waveforms.from_rows(rows, 1e6, pretrigger=np.repeat(pretriggers, 20) * stated)
    window = chosen(waveforms, [0] * 20 + [1] * 20)
    one, other = np.split(np.concatenate(list(cut_windows([waveforms], window))), 2)
    assert np.isclose(one, other, atol=1e-4).all(axis=1).mean() >= 0.9
    assert window.samples * window.decimation > 600


def test_one_small_specimen_with_short_records_shortens_the_window():
    window = chosen(tones([512] * 3 + [2048] * 197), [0] * 3 + [1] * 197)
    assert window.samples * window.decimation == 512


def test_windows_of_a_long_signal_are_not_aligned_on_an_onset():
    rows = [
        record[start:][:450]
        for start, record in zip(range(0, 400, 20), burst_records(), strict=True)
    ]
    assert not chosen(Waveforms.from_rows(rows, 1e6)).picked


def test_the_onset_is_picked_where_the_burst_begins():
    assert all(400 <= pick_onset(record) <= 403 for record in burst_records())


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
