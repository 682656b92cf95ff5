"""Names that look like markup, mathematics or a formula stay text wherever they are shown."""

import csv
import os
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.builders import hits_file

NAMES = ("<b>&amp;", r"$\frac{$", "=1+1", '{{7*7}}"/')


@pytest.fixture
def study(tmp_path):
    rng = np.random.default_rng(0)
    table = {
        "specimen": np.repeat(NAMES, 60),
        "<i>rock": np.repeat(NAMES[:2], 120),
        "time_s": np.tile(np.arange(60.0), 4),
        "amplitude_db": 40 + rng.exponential(9, 240),
        "counts": rng.integers(1, 99, 240).astype(float),
    }
    return hits_file(tmp_path / "f.h5", table, kind="features", labels=["<i>rock"])


def test_in_a_study_report_and_its_table(aecli, study, tmp_path):
    summary, page = tmp_path / "summary.h5", tmp_path / "study.html"
    aecli("summarize", study, "-o", summary, "--by", "<i>rock", "--report", page)
    html = page.read_text("utf-8")
    assert "&lt;b&gt;&amp;amp;" in html and "{{7*7}}" in html
    assert "<b>&amp;" not in html and "<i>rock" not in html
    aecli("export", summary, "-o", tmp_path / "t.csv")
    rows = csv.DictReader((tmp_path / "t.csv").read_text("utf-8").splitlines())
    assert {row["specimen"] for row in rows} == {*NAMES, "'=1+1"} - {"=1+1"}


def test_in_a_file_for_paraview(commands, aecli, tmp_path):
    (_, picks, *flags), _ = commands["locate"]
    named, events = tmp_path / "named.h5", tmp_path / "events.h5"
    aecli("acquire", picks, "-o", named, "--specimen", NAMES[0], "--label", f'a"<b={NAMES[3]}')
    aecli("locate", named, "-o", events, *flags)
    aecli("export", events, "-o", tmp_path / "events.vtp")
    assert ElementTree.parse(tmp_path / "events.vtp").getroot().tag == "VTKFile"


@pytest.fixture
def gbk_folder(tmp_path):
    """As a zip archive from a Chinese Windows leaves it."""
    try:
        (folder := tmp_path / os.fsdecode("花岗岩".encode("gbk"))).mkdir()
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only Unicode names")
    return folder


def test_a_sound_file_may_have_a_path_that_is_not_utf8(commands, aecli, gbk_folder):
    aecli("export", commands["acquire"][1], "-o", gbk_folder / "a.wav")
    aecli("acquire", gbk_folder / "a.wav", "-o", gbk_folder / "a.h5")
    assert (gbk_folder / "a.h5").exists()


def test_a_study_refuses_a_path_that_is_not_utf8(aecli, gbk_folder, tmp_path):
    (gbk_folder / "a.wav").touch()
    (manifest := gbk_folder / "manifest.csv").write_text("specimen,file\na,a.wav\n")
    for arguments in (["init", tmp_path], ["plan", "--manifest", manifest, "-o", tmp_path / "p"]):
        assert "not UTF-8 text. Rename" in aecli(*arguments, code=1).err
    assert list(tmp_path.iterdir()) == [gbk_folder]
