"""Specimens whose set-ups differ are not pooled, and a model notices another set-up."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import aecli as api
from aecli.analysis.confounding import Floor, pile_up
from aecli.collection.differences import usual_setup
from aecli.collection.hits import Collection
from aecli.collection.setups import unlike
from aecli.records.meta import Detection
from aecli.records.signals import Waveforms
from aecli.steps.modelling.models import load_model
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
    assert usual_setup(alike.setups).threshold_db == (40, 40)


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
    (one,), (other,) = (Collection(path).setups for path in files)
    assert re.search(message, "; ".join(unlike(other, one.setup)))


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


def test_a_model_of_schema_1_notices_new_rules_and_another_instrument(tmp_path):
    old = load_model(Path(__file__).parents[1] / "schema_1" / "svm.h5").predictor.model.conditions
    assert old.settings["instrument's convention"] == "astm"

    def differences(instrument, convention):
        settings = api.ExtractSettings(convention=convention)
        api.extract(recorded(tmp_path / "h.h5", convention=instrument), tmp_path / "f.h5", settings)
        return "; ".join(unlike(Collection(tmp_path / "f.h5").setups[0], old))

    assert "feature rule version 2 against 1" in differences("mistras", None)
    assert "feature convention vallen against astm" in differences("vallen", None)
    assert "convention" not in differences("astm", "vallen") + differences("vallen", "astm")


ROCKS = {"dry": ["d1", "d2", "d3", "d4", "d5"], "wet": ["w1", "w2", "w3", "w4", "w5"]}


@pytest.mark.parametrize(
    ("odd", "refused"),
    [("w1", False), ("w1 d1", False), ("w1 w2 d1 d2", False), ("w1 w2", True), ("w1 w2 w3", True)],
)
def test_a_threshold_is_refused_only_where_it_goes_with_the_class(tmp_path, caplog, odd, refused):
    names = [name for own in ROCKS.values() for name in own]
    hits = table_of(tmp_path, **{name: 45 if name in odd else 40 for name in names})
    said = f"{', '.join(sorted(odd.split()))} differs? from .*: threshold 45.0 dB against 40.0 dB"
    if refused:
        with pytest.raises(api.AecliError, match=f"{said}, so a model could tell dry from wet"):
            hits.require_alike(ROCKS)
    else:
        hits.require_alike(ROCKS)
        assert re.search(said, caplog.text) and usual_setup(hits.setups).threshold_db == (40, 40)


def test_thresholds_that_are_all_different_are_refused_if_they_rise_with_the_class(tmp_path):
    names = [name for own in ROCKS.values() for name in own]
    with pytest.raises(api.AecliError, match="could tell dry from wet"):
        table_of(tmp_path, **dict(zip(names, range(40, 50), strict=True))).require_alike(ROCKS)


@pytest.mark.parametrize(
    ("condition", "fewest"), [("channel != 3", 3), ("time_s < 9", 3), ("counts >= 3", 2)]
)
def test_a_filter_that_leaves_the_hits_as_they_were_counts_for_less(tmp_path, condition, fewest):
    def pooled(count):
        filtered, paths = ROCKS["wet"][:count], []
        for name in ROCKS["dry"] + ROCKS["wet"]:
            paths.append(
                recorded(tmp_path / f"{name}.h5", filtering=[condition] * (name in filtered))
            )
        Collection(paths).require_alike(ROCKS)

    pooled(fewest - 1)
    with pytest.raises(api.AecliError, match=f"w1, w2.* filter {condition} against none"):
        pooled(fewest)


@pytest.mark.parametrize(
    ("dry", "wet", "named"),
    [
        ((64, 60), (64, 60), None),
        ((64, 60), (64, 2000), None),
        ((64, 60), (8, 200), "8 against 6[34]"),
        ((64, 100), (32, 100), "32 against 64"),
        ((64, 2000), (32, 2000), "32 against 64"),
    ],
)
def test_channels_that_few_hits_miss_by_chance_are_no_other_setup(tmp_path, dry, wet, named):
    random, paths = np.random.default_rng(0), []
    for state, (channels, hits) in (("dry", dry), ("wet", wet)):
        for name in ROCKS[state]:
            table = {"time_s": random.random(hits), "channel": random.integers(0, channels, hits)}
            paths.append(hits_file(tmp_path / f"{name}.h5", table, kind="features"))
    if named:
        with pytest.raises(api.AecliError, match=f"number of channels {named}"):
            Collection(paths).require_alike(ROCKS)
    else:
        assert not Collection(paths).differences


def test_a_threshold_shows_in_the_amplitudes_and_a_bell_curve_shows_none():
    random = np.random.default_rng(0)
    each = 45 + random.exponential(8, (200, 100))
    assert all(43 < Floor.of(own).least_db < 45.8 for own in each)
    assert np.mean([pile_up([own]) for own in each]) > 0.9
    assert not any(pile_up([own]) for own in random.normal(70, 5, (200, 100)))


@pytest.mark.parametrize(
    ("hits", "blur_db", "strays", "channels", "named"),
    [
        (25, 0, 0, 1, "lowest amplitude 45"),
        (100, 1, 0, 1, "lowest amplitude 4[45]"),
        (100, 0, 3, 1, "lowest amplitude 45"),
        (200, 0, 0, 2, "on channel 2, as with another threshold"),
    ],
)
def test_a_threshold_shows_in_untidy_tables_too(tmp_path, hits, blur_db, strays, channels, named):
    random = np.random.default_rng(1)

    def study(raised_db):
        tables = []
        for name in ROCKS["dry"] + ROCKS["wet"]:
            channel = 1 + np.arange(hits) % channels
            level_db = random.normal(40, blur_db, hits) + random.exponential(8.7, hits)
            level_db += raised_db * (name in ROCKS["wet"]) * (channel == channels)
            level_db[:strays] = 25
            own = {"time_s": np.arange(hits), "channel": channel, "amplitude_db": level_db}
            tables.append(pd.DataFrame(own).assign(specimen=name))
        api.acquire(pd.concat(tables), tmp_path / "hits.h5")
        return Collection(tmp_path / "hits.h5")

    assert not study(0).differences
    with pytest.raises(api.AecliError, match=named):
        study(5).require_alike(ROCKS)


def test_pencil_breaks_that_differ_in_loudness_are_not_taken_for_other_thresholds(data, tmp_path):
    settings, faces = api.AcquireSettings(sample_rate_hz=1e7, volts_per_count=1e-4), {}
    for path in sorted((data / "plate-depth").glob("*.npy")):
        api.acquire(path, tmp_path / f"{path.stem}.h5", settings)
        faces.setdefault(path.stem.split("_")[1], []).append(path.stem)
    hits = Collection(sorted(tmp_path.iterdir()))
    hits.require_alike(faces)
    assert not hits.differences
