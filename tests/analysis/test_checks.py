"""Specimens to look at."""

import re

import numpy as np
import pandas as pd
import pytest

import aecli as api
from aecli.analysis.checks import far_by_factor
from benchmarks.trials import checks as trials
from benchmarks.trials import runner


def far(values, groups=None):
    groups = None if groups is None else np.array(list(groups))
    return {each.row: round(each.usual) for each in far_by_factor(np.array(values), 3, groups)}


def test_a_specimen_is_set_against_its_group():
    assert far([100, 110, 90, 5000, 5100, 120], "aaabbb") == {5: 5000}
    assert far([100, 110, 900]) == {2: 110}
    assert far([100, 900]) == {}  # either may be the odd one
    assert far([100, 110, 90, 95, 105, 5000, 5100], "aaaaabb") == {}  # two that agree are a group
    assert far([10, 40, 100, 300, 900, 2000]) == {}  # all scatter widely


@pytest.mark.parametrize("seed", range(len(trials.FAULTS)))
def test_a_planted_fault_is_named(seed):
    (outcome,) = runner.run(trials.SUBJECT, [seed]).values()
    assert outcome.verdict != "wrong", outcome
    assert outcome.kind != "none" or outcome.verdict == "right", outcome


def test_the_report_opens_with_the_findings_and_each_links_to_a_figure(aecli, tmp_path):
    labelled = trials.write_study(np.random.default_rng(11), "slip in the grips", tmp_path)
    keep = ("specimen in s0,s1,s2,s3",)
    api.filter(labelled, four := tmp_path / "four.h5", api.FilterSettings(keep=keep))
    summary, page = tmp_path / "s.h5", tmp_path / "s.html"
    assert "Look at s0: Its" in aecli("summarize", four, "-o", summary, "--report", page).out
    text = page.read_text("utf-8")
    assert re.search("<h2>(.*?)</h2>", text)[1] == "Specimens to look at"
    links = re.findall(r'href="#([^"]+)">Figure<', text)
    assert "study-loads" in links and all(f'<figure id="{link}"' in text for link in links)
    checks = api.read_table(summary, "checks")
    assert list(checks) == ["specimen", "check", "finding"]
    assert set(checks.specimen[checks.check != "clipped_hits"]) == {"s0"}


def test_a_copied_curve_an_odd_offset_and_unmarked_clipping_are_named(tmp_path):
    random, time_s = np.random.default_rng(0), np.linspace(0, 100, 200)
    hits = pd.DataFrame({"time_s": np.sort(random.uniform(20, 90, 800)), "channel": 1})
    hits["specimen"] = random.choice(list("abcd"), 800)
    ceiling_db = np.where(hits.specimen == "b", 55, 200)
    hits["amplitude_db"] = np.minimum(40 + random.exponential(8, 800), ceiling_db).round()
    for name in "abc":
        load_kn = random.uniform(48, 52) * np.sin(time_s / 55)
        pd.DataFrame({"time_s": time_s, "load_kn": load_kn}).to_csv(tmp_path / name, index=False)
    rows = "specimen,load,label.clock_offset_s\na,a,3\nb,b,3.2\nc,c,-7\nd,a,3.1\n"
    (manifest := tmp_path / "manifest.csv").write_text(rows)
    api.acquire(hits, tmp_path / "h.h5")
    api.label(tmp_path / "h.h5", tmp_path / "l.h5", api.LabelSettings(manifest=manifest))
    checks = pd.DataFrame(api.summarize(tmp_path / "l.h5", tmp_path / "s.h5").checks)
    found = checks.groupby("check").specimen.agg(sorted).to_dict()
    assert found == {"load_curve": ["a", "d"], "clipped_channel": ["b"], "clock": ["c"]}


def test_a_study_with_nothing_to_look_at_exports_the_header(tmp_path):
    api.acquire(pd.DataFrame({"time_s": [1, 2], "amplitude_db": [50, 60]}), tmp_path / "h.h5")
    api.summarize(tmp_path / "h.h5", tmp_path / "s.h5")
    api.export(tmp_path / "s.h5", tmp_path / "c.csv", api.ExportSettings(table="checks"))
    assert (tmp_path / "c.csv").read_text() == "specimen,check,finding\n"


def test_of_the_measured_specimens_the_slipped_one_is_flagged_and_few_sound_ones(tmp_path, data):
    rows = pd.read_csv(data / "pla-tension/manifest.csv")
    tests = {
        row.specimen: (data / "pla-tension" / row.file, data / "pla-tension" / row.load)
        for row in rows.itertuples()
    }
    awkward = data / "pla-awkward"
    tests["P0_90W_2"] = awkward / "ae/P0_90W_2.pridb", awkward / "press/P0_90W_2.csv"
    for name, (file, load) in tests.items():
        api.acquire(file, tmp_path / "h.h5")
        settings = api.LabelSettings(load=load, align_failure=True)
        api.label(tmp_path / "h.h5", tmp_path / f"{name}.hits", settings)
    *sound, slipped = (tmp_path / f"{name}.hits" for name in tests)
    assert len(api.summarize(sound, tmp_path / "s.h5").flagged()) <= 3
    checks = pd.DataFrame(api.summarize([*sound, slipped], tmp_path / "s.h5").checks)
    assert {"hit_count", "load_curve"} <= set(checks.check[checks.specimen == "P0_90W_2"])
