import numpy as np
import pytest
from scipy import signal

from aecli.events.picking import pick_between, pick_waveforms
from aecli.records.signals import Waveforms


def burst(onset, size=2048, period=20, decay=100):
    age = np.maximum(np.arange(size) - onset, 0)
    return np.sin(2 * np.pi * age / period) * np.exp(-age / decay)


def slow_noise(random, size=2048):
    slow = signal.sosfilt(signal.butter(3, 0.008, output="sos"), random.normal(size=3 * size))
    return slow[-size:] / slow[-size:].std()


def picks_of(rows, threshold_v=np.nan, pretrigger=0):
    return pick_waveforms(Waveforms.from_rows(rows, 1e7, pretrigger=pretrigger), threshold_v)


@pytest.mark.parametrize("slow", [0, 100])
@pytest.mark.parametrize("period", [8, 20, 60])
def test_onset_error_and_first_motion_of_a_known_arrival(period, slow):
    random = np.random.default_rng(period)
    onsets, signs = random.uniform(200, 1200, 40), random.choice([-1, 1], 40)
    rows = [
        100 * sign * burst(onset, period=period, decay=5 * period)
        + random.normal(size=2048)
        + slow * slow_noise(random)
        for onset, sign in zip(onsets, signs, strict=True)
    ]
    picks = picks_of(rows)
    miss = abs(picks.onset - onsets)
    assert np.mean(miss < 2) >= 0.9
    assert np.mean(miss < 3 * picks.error) >= 0.9
    stated = (picks.first_motion_v * signs)[np.isfinite(picks.first_motion_v)]
    assert len(stated) >= 35 and np.sum(abs(stated - 95) >= 25) <= 4 and (stated > 0).all()


def test_noise_alone_gets_no_pick():
    random = np.random.default_rng(0)
    white = [random.normal(size=2048) for _ in range(40)]
    rows = [
        *white,
        *(row + 50 * slow_noise(random) for row in white),
        *(np.round(0.25 * row) for row in white),  # a converter's last bit
        *(row * (np.arange(2048) > 100) for row in white),  # padded with zeros
        np.zeros(2048),
        np.ones(3),
        np.full(100, np.nan),
        np.empty(0),
    ]
    assert np.isfinite(picks_of(rows).onset).sum() <= 1


def test_the_length_of_the_lead_in_changes_nothing():
    record = 30 * burst(6000, 8000) + np.random.default_rng(1).normal(size=8000)
    cuts = np.array([0, 1001, 4000, 5700, 5950])
    onsets = picks_of([record[cut:] for cut in cuts]).onset + cuts
    assert np.ptp(onsets) <= 1
    assert abs(onsets[0] - 6000.5) <= 1


def test_a_weak_first_arrival_comes_before_a_strong_second():
    noise = np.random.default_rng(2).normal(size=2048)
    record = 8 * burst(600, decay=300) + 300 * burst(800) + noise
    assert picks_of([record]).onset[0] == pytest.approx(601, abs=3)


def test_a_triggered_hit_is_picked_at_its_own_arrival():
    noise = np.random.default_rng(3).normal(size=8000)
    record = 20 * burst(250, 8000) + 2000 * burst(5000, 8000) + noise
    assert picks_of([record], np.array([10.0]), 252).onset[0] == pytest.approx(251, abs=2)


@pytest.mark.parametrize("threshold_v", [np.nan, np.full(20, 20.0)])
def test_a_faint_precursor_does_not_take_the_pick(threshold_v):
    random = np.random.default_rng(5)
    rows = [
        30 * burst(onset, period=14, decay=300) - 10_000 * burst(800) + random.normal(size=2048)
        for onset in random.uniform(300, 770, 20)
    ]
    picks = picks_of(rows, threshold_v, 250)
    assert picks.onset == pytest.approx(801, abs=2)
    assert not (picks.first_motion_v > 0).any()


@pytest.mark.parametrize("peak_db", [18, 22, 26, 30, 35, 50])
def test_a_hidden_first_half_cycle_gives_no_sign_rather_than_the_wrong_one(peak_db):
    age = np.maximum(np.arange(1024) - 400, 0)
    push = age**2 * burst(400, 1024, period=33, decay=40)
    noise = np.random.default_rng(peak_db).normal(0, 10 ** (-peak_db / 20), (100, 1024))
    signs = picks_of(list(push / abs(push).max() + noise)).first_motion_v
    assert np.mean(signs < 0) <= 0.05 and (peak_db < 50 or np.mean(signs > 0) > 0.95)


def test_noise_reverses_hardly_a_sign_of_measured_records(data):
    breaks = np.concatenate([np.load(path) for path in sorted(data.glob("pencil-breaks/**/*.npy"))])
    for records in (breaks[::4], np.load(data / "rock-fault/records.npy").reshape(176, -1) * 1.0):
        clean, peaks = picks_of(list(records)).first_motion_v, np.ptp(records, axis=1)[:, None] / 2
        assert np.isfinite(clean).mean() > 0.45
        for level in (0.003, 0.01, 0.03):
            noisy = np.random.default_rng(0).normal(records, level * peaks)
            assert np.sum(picks_of(list(noisy)).first_motion_v * clean < 0) <= 2


def test_records_without_noise():
    assert picks_of([burst(500), np.round(1000 * burst(500))]).onset == pytest.approx(501, abs=1)


def test_picking_near_a_predicted_time_finds_only_what_is_there():
    record = 6 * burst(600) + 300 * burst(1500) + np.random.default_rng(4).normal(size=2048)
    waveforms = Waveforms.from_rows([record, record], 1e7)
    picks = pick_between(waveforms, np.array([570.0, 300]), np.array([630.0, 360]))
    assert picks.onset[0] == pytest.approx(601, abs=3)
    assert np.isnan(picks.onset[1])


def test_a_pick_does_not_depend_on_the_records_beside_it():
    random = np.random.default_rng(6)
    rows = [
        (size * burst(300, length) + precursor * burst(150, length) + random.normal(size=length))
        * (np.arange(length) >= padding)
        for size, length in ((0, 700), (4, 1024), (30, 333), (5000, 2048))
        for precursor in (0, 20)
        for padding in (0, 60)
    ]
    for threshold_v in (np.nan, 10.0):
        alone = [picks_of([row], np.array([threshold_v]), 250) for row in rows]
        together = picks_of(rows, np.full(len(rows), threshold_v), 250)
        np.testing.assert_allclose(together, np.hstack(alone), rtol=1e-6)
        assert np.isfinite(together.onset).sum() >= 12


def test_a_clear_arrival_is_not_skipped_for_a_stronger_one_long_after_it():
    ages = np.maximum(np.arange(2048) - np.array([[700], [1150]]), 0)
    both = np.array([30, 150]) @ (np.sin(0.1 * ages) * np.exp(-ages / 200))
    onsets = picks_of(list(both + np.random.default_rng(0).normal(size=(50, 2048)))).onset
    assert np.mean(abs(onsets - 700) < 12) > 0.9
