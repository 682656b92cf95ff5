"""Specimens whose set-ups differ are not pooled, and a model notices another set-up."""

import numpy as np
import pytest

import aecli as api
from aecli.collection.hits import Collection
from aecli.records.detection import Detection
from aecli.records.setup import Setup
from aecli.records.signals import Waveforms
from aecli.units import db_to_volts
from tests.builders import hits_file


def table_of(tmp_path, channel=1, **thresholds_db):
    """One file, with 40 hits of each specimen named."""
    levels = np.concatenate([np.resize(each, 40) for each in thresholds_db.values()])
    table = {
        "specimen": np.repeat(list(thresholds_db), 40),
        "channel": np.resize(channel, len(levels)),
        "time_s": np.arange(len(levels), dtype=float),
        "threshold_v": db_to_volts(levels),
    }
    return Collection(hits_file(tmp_path / "t.h5", table, kind="features"))


def recorded(path, pretrigger=256, length=1024, **meta):
    rng = np.random.default_rng(list(path.stem.encode()))
    rows = [rng.integers(-99, 99, n, np.int16) for n in np.resize(length, 10)]
    waveforms = Waveforms.from_rows(rows, 1e6, 1e-6, pretrigger=pretrigger)
    return hits_file(path, {"time_s": np.arange(10.0)}, waveforms, **meta)


def test_one_stray_row_neither_hides_another_threshold_nor_makes_one(tmp_path):
    with pytest.raises(api.AecliError, match=r"b differs from a: threshold 50.0 dB against 40.0"):
        table_of(tmp_path, a=40, b=[40] + [50] * 39).require_alike()
    alike = table_of(tmp_path, a=40, b=[50] + [40] * 39)
    alike.require_alike()
    assert alike.setup.threshold_db == (40, 40)


def test_thresholds_are_compared_channel_by_channel(tmp_path):
    table_of(tmp_path, [1, 2], a=[40, 45], b=[40, 45]).require_alike()
    for other in ([45, 40], 40):
        with pytest.raises(api.AecliError, match="on channel"):
            table_of(tmp_path, [1, 2], a=[40, 45], b=other).require_alike()


@pytest.mark.parametrize("extracted", [False, True])
@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ({}, {"pretrigger": 300}, r"pre-trigger \(samples\) 300 against 256"),
        ({}, {"length": 2048}, r"record length \(samples\) 2048 against 1024"),
        ({"gain_db": 40}, {"gain_db": 60}, r"gain \(dB\) 60.0 against 40.0"),
        ({}, {"filtering": ["counts >= 3"]}, "filter counts >= 3 against none"),
        (
            {"detection": Detection(method="threshold")},
            {"detection": Detection(method="threshold", highpass_hz=1e4)},
            "highpass_hz 10000.0 against 0.0",
        ),
    ],
)
def test_another_setup_is_refused(tmp_path, extracted, one, other, message):
    files = [recorded(tmp_path / "a.h5", **one), recorded(tmp_path / "b.h5", **other)]
    if extracted:
        for path in files:
            api.extract(path, path.with_suffix(".features"))
        files = [path.with_suffix(".features") for path in files]
    with pytest.raises(api.AecliError, match=message):
        Collection(files).require_alike()
    with pytest.raises(api.AecliError, match=f"model's training data: {message}"):
        Collection(files[1]).require_setup(Collection(files[0]).setup, allow_mismatch=False)


def test_a_lower_threshold_in_detect_hits_does_not_undo_the_instruments(tmp_path):
    def searched(name, recorded_db, threshold_db):
        burst = np.r_[np.zeros(256), np.sin(np.arange(99)) * recorded_db * 1e-4, np.zeros(669)]
        table = {"time_s": [1.0], "threshold_v": db_to_volts([recorded_db])}
        path = hits_file(
            tmp_path / f"{name}.h5", table, Waveforms.from_rows([burst], 1e6, 1, 0, 256)
        )
        api.detect_hits(
            path, path.with_suffix(".new"), api.DetectSettings(threshold_db=threshold_db)
        )
        return path.with_suffix(".new")

    Collection([searched("a", 40, 50), searched("b", 50, 50)]).require_alike()
    with pytest.raises(api.AecliError, match=r"threshold 50.0 dB against 40.0"):
        Collection([searched("a", 40, 40), searched("b", 50, 40)]).require_alike()


def test_a_record_length_that_follows_the_hit_is_no_setup(tmp_path):
    short = recorded(tmp_path / "a.h5", length=[600, 700, 800])
    Collection([short, recorded(tmp_path / "b.h5", length=[2000, 3000, 4000])]).require_alike()


def test_a_model_from_before_the_rules_had_versions_notices_new_rules(tmp_path):
    api.extract(recorded(tmp_path / "h.h5", convention="mistras"), tmp_path / "f.h5")
    hits = Collection(tmp_path / "f.h5")
    old = hits.setup
    del old.settings["feature rule version"], old.settings["filter"]
    with pytest.raises(api.AecliError, match="feature rule version 2 against 1"):
        hits.require_setup(old, allow_mismatch=False)


def test_an_old_model_still_takes_features_of_another_convention_than_the_instruments(tmp_path):
    settings = api.ExtractSettings(convention="vallen")
    api.extract(recorded(tmp_path / "h.h5"), tmp_path / "f.h5", settings)
    hits, old = Collection(tmp_path / "f.h5"), {"feature convention": "astm"}
    hits.require_setup(Setup((), None, old), allow_mismatch=False)
    with pytest.raises(api.AecliError, match="feature convention vallen against astm"):
        hits.require_setup(Setup((), None, old | {"filter": "none"}), allow_mismatch=False)
