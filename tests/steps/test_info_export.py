import csv
import json

import numpy as np
import pytest
import soundfile

from tests.builders import hits_file, recording_file


@pytest.fixture
def samples():
    """Three channels: a healthy one, one with three clipped samples, and a dead one."""
    values = np.random.default_rng(0).integers(-9000, 9000, (3, 5000), dtype=np.int16)
    values[1, [5, 6, 900]], values[2] = [32767, 32767, -32768], 12
    return values


def test_info_finds_clipping_and_a_dead_channel(aecli, tmp_path, samples):
    path = recording_file(tmp_path / "r.h5", samples, rate=2e6)
    facts = json.loads(aecli("info", path, "--json").out)
    wanted = {"kind": "recording", "schema_version": 2, "samples": 5000, "channels": 3}
    assert facts.items() >= (wanted | {"sample_rate_hz": 2e6}).items()
    assert facts["problems"] == [
        "Channel 2 is clipped in 3 samples.",
        "Channel 3 is dead: its samples never change.",
    ]
    assert "Channel 3 is dead" in aecli("info", path).out


def test_info_counts_hits_and_prints_strict_json(aecli, tmp_path):
    table = {"counts": [np.nan] * 3, "clipped": [True, False, False], "w": ["100", "25", "[b]\x1b"]}
    path = hits_file(tmp_path / "h.h5", table, labels=["w"])
    facts = json.loads(aecli("info", path, "--json").out, parse_constant=pytest.fail)
    assert (facts["hits"], facts["first_s"], facts["stages"]) == (3, None, [])
    assert facts["problems"] == ["Clipped: 1 of 3 hits.", "No hit has a value for counts."]
    assert "[b]\\x1b (1)" in aecli("info", path).out


def test_a_recording_exports_its_samples(aecli, tmp_path, samples):
    path = recording_file(tmp_path / "r.h5", samples, volts_per_count=2e-6)
    aecli("export", path, "-o", tmp_path / "r.wav")
    aecli("export", path, "-o", tmp_path / "r.npy")
    np.testing.assert_array_equal(soundfile.read(tmp_path / "r.wav", dtype="int16")[0], samples.T)
    np.testing.assert_array_equal(np.load(tmp_path / "r.npy"), samples.T * 2e-6)
    assert ".wav or .flac or .npy" in aecli("export", path, "-o", tmp_path / "r.csv", code=2).err


def test_no_cell_becomes_a_formula_and_numbers_stay_exact(aecli, tmp_path):
    notes = ["=1+1", "+A1", " @x", "-2+3", "-20", "花岗岩", 'a,"b"', ""]
    values = np.random.default_rng(0).normal(size=8)
    path = hits_file(tmp_path / "h.h5", {"=note": notes, "skewness": values}, labels=["=note"])
    aecli("export", path, "-o", tmp_path / "h.csv")
    rows = list(csv.DictReader((tmp_path / "h.csv").read_text("utf-8").splitlines()))
    assert list(rows[0])[:4] == ["specimen", "channel", "time_s", "'=note"]
    assert [row["'=note"] for row in rows] == ["'" + note for note in notes[:4]] + notes[4:]
    assert [float(row["skewness"]) for row in rows] == values.tolist()
    assert {(row["time_s"], row["simulated"]) for row in rows} == {("", "True")}


def test_info_does_not_fault_a_table_for_what_needs_waveforms(aecli, tmp_path):
    aecli("extract", hits_file(tmp_path / "h.h5", {"counts": [3.0]}), "-o", tmp_path / "f.h5")
    facts = json.loads(aecli("info", tmp_path / "f.h5", "--json").out)
    assert (facts["features"], facts["problems"]) == (["counts"], [])
