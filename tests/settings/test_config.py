import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aecli import (
    AcquireSettings,
    DetectSettings,
    LabelSettings,
    SelectSettings,
    SvmSettings,
    UsageError,
    load_settings,
)
from aecli.settings.needs import WAVEFORMS
from aecli.units import db_to_volts, split_unit, volts_to_db


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "c.toml").write_text(text, encoding)
        return tmp_path / "c.toml"

    return write


def test_flag_beats_file_beats_default(config):
    path = config("[detect-hits]\nhdt_us = 100\nhlt_us = 300\n", "utf-8-sig")
    found = load_settings(DetectSettings, "detect-hits", path, hlt_us=5.0)
    assert found == DetectSettings(hdt_us=100, hlt_us=5)


def test_a_flag_displaces_its_rival_in_the_file(config):
    path = config("[detect-hits]\nthreshold_db = 40\n")
    found = load_settings(DetectSettings, "detect-hits", path, threshold_v=1e-3)
    assert (found.threshold_db, found.threshold_v) == (None, 1e-3)
    with pytest.raises(UsageError, match="both set"):
        DetectSettings(threshold_db=40, threshold_v=1e-3)


def test_a_flag_that_turns_something_off_displaces_nothing(config):
    path = config("[label]\nclock_offset_s = 2.5\n[select]\nkeep = 4\n")
    assert load_settings(LabelSettings, "label", path, align_failure=False).clock_offset_s == 2.5
    assert load_settings(SelectSettings, "select", path, tune=False).keep == 4


def test_zero_counts_as_given():
    with pytest.raises(UsageError, match="both set"):
        DetectSettings(threshold_db=0, threshold_v=1e-3)
    with pytest.raises(UsageError, match="both set"):
        LabelSettings(load="press.csv", load_input=0)


@pytest.mark.parametrize(
    ("kind", "given", "words"),
    [
        (DetectSettings, {"threshold_db": "40"}, "threshold_db cannot be the str '40'. Give a num"),
        (DetectSettings, {"hlt_us": None}, "Give a number"),
        (DetectSettings, {"first_hits": 2.5}, "Give a whole number"),
        (DetectSettings, {"first_hits": True}, "Give a whole number"),
        (DetectSettings, {"method": 3}, "--method cannot be '3'"),
        (SvmSettings, {"features": "counts"}, r"Give a list, such as \['counts'\]"),
        (SvmSettings, {"c": ()}, "--c is empty"),
        (SvmSettings, {"target": 3}, "Give text"),
        (LabelSettings, {"align_failure": "no"}, "Give True or False"),
        (LabelSettings, {"manifest": 1}, "Give a path"),
        (AcquireSettings, {"label": "rock=granite"}, "Give a dict"),
    ],
)
def test_a_wrong_type_is_named(kind, given, words):
    with pytest.raises(UsageError, match=words):
        kind(**given)


def test_lists_and_numpy_numbers_are_taken():
    given = SvmSettings(c=np.array([1, 10]), seed=np.int64(3), features=["counts"])
    assert given.as_dict() == SvmSettings(c=(1.0, 10.0), seed=3, features=("counts",)).as_dict()
    assert type(given.seed) is int


def test_a_setting_that_would_do_nothing_is_refused_only_if_changed():
    DetectSettings(hlt_us=0).check({WAVEFORMS: False})
    DetectSettings(hlt_us=5).check({WAVEFORMS: True})
    with pytest.raises(UsageError, match="--hlt-us does nothing for hits without waveforms"):
        DetectSettings(hlt_us=5).check({WAVEFORMS: False})


def test_an_unused_value_of_the_config_is_reported(config, caplog):
    caplog.set_level("INFO", "aecli")
    path = config("[detect-hits]\nsta_us = 5\n")
    load_settings(DetectSettings, "detect-hits", path).check()
    assert caplog.messages == ["The setting sta_us does nothing without --method sta-lta."]
    with pytest.raises(UsageError):
        load_settings(DetectSettings, "detect-hits", path, sta_us=6).check()


def test_paths_are_relative_to_the_file_and_labels_merge(config, tmp_path):
    path = config('[label]\nmanifest = "m.csv"\n[acquire]\nlabel = {water = 25, rock = "a"}\n')
    assert load_settings(LabelSettings, "label", path).manifest == tmp_path / "m.csv"
    found = load_settings(AcquireSettings, "acquire", path, label={"rock": "b"})
    assert found.label == {"water": "25", "rock": "b"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[detect-hits]\ntreshold_db = 1", "Use 'threshold_db'"),
        ("[detect_hits]\nhdt_us = 1", "Use 'detect-hits'"),
        ("hdt_us = 1", "outside any table"),
        ('[detect-hits]\nmethod = "sta"', "sta-lta"),
        ('[detect-hits]\nhdt_us = "long"', "hdt_us cannot be 'long'"),
        ("[detect-hits]\nhdt_us = -1", "at least 0"),
        ("[detect-hits]\nhdt_us = nan", "cannot be nan"),
        ("[detect-hits", "not valid TOML"),
    ],
)
def test_a_slip_is_named(config, text, words):
    with pytest.raises(UsageError, match=words):
        load_settings(DetectSettings, "detect-hits", config(text))


@given(st.floats(-100, 200))
def test_decibels_round_trip(db):
    assert volts_to_db(db_to_volts(db)) == pytest.approx(db, abs=1e-9)


def test_units_by_their_definitions():
    assert db_to_volts([0, 40, 120]) == pytest.approx([1e-6, 1e-4, 1])
    assert np.isnan(volts_to_db(0))
    assert (split_unit("ra_s_per_v"), split_unit("counts")) == (("ra", "s/V"), ("counts", ""))
