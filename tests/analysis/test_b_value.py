import numpy as np
import pytest

from aecli.analysis.b_value import amplitude_step_db, fit_law, sliding_b
from aecli.errors import AecliError


def law(b, count, seed=0, from_db=40):
    """Amplitudes in dB with log10 N(≥ M) = a − b M."""
    return from_db - 20 / b * np.log10(np.random.default_rng(seed).uniform(size=count))


@pytest.mark.parametrize("b", [0.7, 1.0, 1.8])
@pytest.mark.parametrize(
    ("stored", "step_db"),
    [
        (lambda db: db, 0),
        (np.floor, 1),
        (lambda db: db.round(1).astype(np.float32), 0.1),
        (lambda db: np.floor(db / 2) * 2, 2),
    ],
)
def test_a_known_law_is_recovered_however_amplitudes_are_rounded(b, stored, step_db):
    fitted = fit_law(stored(law(b, 100_000)))
    assert fitted.step_db == step_db
    assert fitted.b == pytest.approx(b, rel=0.02)


def test_the_estimate_is_akis_formula():
    fitted = fit_law(np.repeat([39.0, 40, 41, 42, np.nan], [5, 50, 30, 20, 7]))
    assert (fitted.completeness_db, fitted.hits) == (40, 100)
    assert fitted.b == pytest.approx(np.log10(np.e) / ((40.7 - 39.5) / 20))
    assert fitted.error == pytest.approx(fitted.b / 10)


def test_hits_missed_near_the_threshold_do_not_lower_b():
    db = law(1.2, 200_000, from_db=30)
    seen = db[np.random.default_rng(1).uniform(size=len(db)) < (db - 34) / 6]
    fitted = fit_law(seen)
    assert fitted.completeness_db == pytest.approx(39.5, abs=1)
    assert fitted.b == pytest.approx(1.2, rel=0.03)
    assert fit_law(seen, completeness_db=34).b < 0.9


def test_a_completeness_between_two_steps_moves_to_the_next():
    db = np.floor(law(1, 5000))
    assert fit_law(db, 44.3) == fit_law(db, 45)


def test_the_error_is_the_scatter_of_the_estimate():
    fits = [fit_law(law(1.3, 400, seed), completeness_db=40) for seed in range(300)]
    assert np.std([fit.b for fit in fits]) == pytest.approx(fits[0].error, rel=0.15)


def test_windows_follow_a_fall_of_b_whatever_the_order_of_the_hits():
    db = np.concatenate([law(1.6, 10_000, 1), law(0.8, 10_000, 2)])
    time_s = np.arange(len(db)) / 100
    shuffled = np.random.default_rng(0).permutation(len(db))
    windows = sliding_b(time_s[shuffled], db[shuffled], fit_law(db, 40))
    assert windows["b"][windows["end_s"] < 100] == pytest.approx(1.6, rel=0.12)
    assert windows["b"][windows["start_s"] >= 100] == pytest.approx(0.8, rel=0.12)
    assert (windows["start_s"][0], windows["end_s"][-1]) == (0, time_s[-1])
    assert windows["b"][0] == pytest.approx(fit_law(db[:1000], 40).b)


def test_a_window_has_at_least_fifty_hits():
    db = law(1, 120)
    assert set(sliding_b(np.arange(120.0), db, fit_law(db, 40))["hits"]) == {50}


def test_counts_of_a_converter_are_no_grid_in_db():
    assert amplitude_step_db(20 * np.log10(np.arange(30, 500) * 3.05)) == 0


@pytest.mark.parametrize(
    ("db", "message"),
    [
        (law(1, 49), "there are 49"),
        (np.full(60, np.nan), "there are 0"),
        (np.append(law(1, 100), np.full(60, 130)), "same amplitude"),
    ],
)
def test_too_little_is_refused(db, message):
    with pytest.raises(AecliError, match=message):
        fit_law(db)


def test_a_pile_of_clipped_hits_is_not_the_completeness():
    clipped_db = np.minimum(law(0.5, 5000), 80.3 + np.arange(5000) % 2 * 0.1)  # two channels
    with pytest.raises(AecliError, match="clipping"):
        fit_law(clipped_db)
    assert fit_law(clipped_db, 40).hits == 5000
