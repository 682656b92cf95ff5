"""Names that look like markup, mathematics or a formula stay text wherever they are shown."""

import csv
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
