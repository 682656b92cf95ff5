"""The offset between the press's clock and the AE system's is found by evidence, or asked for."""

import re

import numpy as np
import pandas as pd
import pytest

from aecli import AcquireSettings, AecliError, LabelSettings, acquire, label
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource, Waveforms
from aecli.stages.bursts import BinnedEvents
from aecli.store.hits import write_hits
from benchmarks.trials import label as trials
from benchmarks.trials import runner
from tests.builders import history, hits_file

TIME_S = np.arange(0, 400, 0.1)
DROP_S = 303.05


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_press()
    return tmp_path


def load_kn(time_s, drops=((DROP_S, 80),)):
    """It peaks at 300 s, and softens from there."""
    dome = np.interp(time_s, [0, 40, 220, 260, 300, 400], [0, 8, 80, 94, 100, 85])
    return dome - sum(size * (time_s > when_s) for when_s, size in drops)


def save_press(travel_mm=TIME_S / 1000, **shape):
    load = np.random.default_rng(0).normal(load_kn(TIME_S, **shape), 0.1)
    columns = {"time_s": TIME_S, "load_kN": load, "displacement_mm": travel_mm}
    pd.DataFrame(columns).to_csv("press.csv", index=False)


def emission(bursts=((DROP_S, 100, 20),), offset_s=0.0, until_s=np.inf, seed=0):
    """Hits that quicken up to the failure, and bursts: their time, hits and gain in dB."""
    rng = np.random.default_rng(seed)
    parts = [(np.r_[rng.uniform(0, 400, 400), DROP_S - rng.exponential(25, 1200)], 0)]
    parts += [(when_s + rng.exponential(0.05, hits), gain) for when_s, hits, gain in bursts]
    time_s = np.concatenate([times_s for times_s, _ in parts])
    gain_db = np.concatenate([np.full(len(times_s), gain) for times_s, gain in parts])
    rows = np.argsort(time_s)[: np.count_nonzero(time_s < until_s)]
    level_db = 40 + gain_db + rng.exponential(7, len(time_s))
    return {"time_s": time_s[rows] + offset_s, "amplitude_db": level_db[rows]}


def clock(folder, table, waveforms=None, **settings):
    hits_file(folder / "in.h5", table, waveforms)
    return clock_of_file(**settings)


def clock_of_file(load="press.csv", **settings):
    found = label("in.h5", "out.h5", LabelSettings(load=load, **settings)).loadings
    return {name.removeprefix("clock_"): column.item() for name, column in found.items()}


def candidates(question):
    return [float(each) for each in re.findall(r"--clock-offset-s (\S+)", question.value.remedy)]


@pytest.mark.parametrize("flags", [{}, {"align_failure": True}])
@pytest.mark.parametrize("offset_s", [-20, 0.5, 30, 600])
def test_a_burst_at_the_drop_gives_the_offset(folder, offset_s, flags):
    found = clock(folder, emission(offset_s=offset_s), **flags)
    assert found["offset_s"] == pytest.approx(offset_s, abs=0.06)
    assert (found["source"], found["doubt"]) == ("drops and bursts", "") and found["odds"] > 30


@pytest.mark.parametrize(("hits", "gain_db"), [(100, 20), (30, 10)])
def test_clocks_that_agree_are_left_alone(folder, hits, gain_db):
    for seed in range(4):
        assert clock(folder, emission([(DROP_S, hits, gain_db)], seed=seed))["offset_s"] == 0


def test_the_rate_of_hits_is_evidence_where_they_have_no_size(folder):
    table = {"time_s": emission(offset_s=12)["time_s"]}
    assert clock(folder, table)["offset_s"] == pytest.approx(12, abs=0.06)


def test_waveforms_give_the_energy_without_their_dc_offset(folder):
    table = emission([(DROP_S, 30, 20)], offset_s=12)
    by_amplitude = clock(folder, table)
    sizes = 10 ** ((table.pop("amplitude_db") - 40) / 20)
    counts = 1e4 * (table["time_s"] < 100)[:, None] + np.outer(sizes, np.tile([1, 0, -1, 0], 5))
    assert clock(folder, table, Waveforms.from_rows(counts, 1e6)) == pytest.approx(by_amplitude)


def test_a_burst_shows_among_a_thousand_hits_a_second(folder):
    rng = np.random.default_rng(0)
    time_s = np.sort(np.r_[rng.uniform(200, 303, 100_000), DROP_S + rng.exponential(0.1, 2000)])
    level_db = 40 + rng.exponential(8, len(time_s)) + 15 * (time_s > DROP_S)
    found = clock(folder, {"time_s": time_s + 9, "amplitude_db": level_db})
    assert found["offset_s"] == pytest.approx(9, abs=0.06)


def test_loud_knocks_do_not_beat_the_burst(folder):
    bursts = [(DROP_S, 100, 10), (150, 3, 60), (330, 1, 70)]
    assert clock(folder, emission(bursts, 30))["offset_s"] == pytest.approx(30, abs=0.06)


def test_several_drops_are_matched_as_a_pattern(folder):
    save_press(drops=[(DROP_S, 20), (330.05, 12), (370.05, 45)])
    bursts = [(DROP_S, 120, 25), (330.05, 30, 10), (370.05, 50, 15)]
    assert clock(folder, emission(bursts, 7))["offset_s"] == pytest.approx(7, abs=0.06)


def test_an_unloading_is_no_drop(folder):
    save_press(TIME_S / 1000 - (TIME_S > 369.95), drops=[(DROP_S, 15), (369.95, 70)])
    assert clock(folder, emission(offset_s=7))["offset_s"] == pytest.approx(7, abs=0.06)


def test_a_quick_unloading_with_no_travel_is_no_evidence(folder):
    load = load_kn(TIME_S, drops=[]) * np.interp(TIME_S, [370, 372], [1, 0])
    pd.DataFrame({"time_s": TIME_S, "load_kN": load}).to_csv("press.csv", index=False)
    with pytest.raises(AecliError, match="is unknown"):
        clock(folder, emission())


@pytest.mark.parametrize("burst", [(300, 100, 20), (305, 8, 5)], ids=["at the peak", "weak"])
def test_a_quick_softening_is_not_matched_as_a_drop(folder, burst):
    load = load_kn(TIME_S, drops=[]) * np.exp(-((np.maximum(TIME_S - 300, 0) / 25) ** 2))
    pd.read_csv("press.csv").assign(load_kN=load).to_csv("press.csv", index=False)
    with pytest.raises(AecliError, match=r"falls only gradually.* all may be wrong") as question:
        clock(folder, emission([burst], offset_s=12))
    assert "drop" not in question.value.remedy


def test_a_collapse_over_several_readings_is_still_a_drop(folder):
    save_press(drops=[(DROP_S + 0.1 * n, 20 - n) for n in range(5)])
    assert clock(folder, emission(offset_s=12))["offset_s"] == pytest.approx(12, abs=0.2)


def test_a_press_that_logs_the_time_of_day_is_not_offered_an_offset_of_0(folder):
    pd.read_csv("press.csv").assign(time_s=TIME_S + 43_160).to_csv("press.csv", index=False)
    with pytest.raises(AecliError, match="-43160 is right if one trigger"):
        clock(folder, emission([]))


@pytest.mark.parametrize(
    ("drops", "table"),
    [
        ([(DROP_S, 80)], emission([], 30)),
        ([(DROP_S, 80)], emission([(200, 3, 60)], 30)),
        ([(DROP_S, 80)], emission(offset_s=30, until_s=280)),
        ([], emission([], 30)),
        ([], emission([], 0)),
    ],
    ids=["no burst", "a knock", "stopped early", "softening", "softening on one clock"],
)
def test_without_evidence_it_asks_and_never_assumes_0(folder, drops, table):
    save_press(drops=drops)
    with pytest.raises(AecliError, match=r"press.csv: .* offset .* is unknown") as question:
        clock(folder, table, align_failure=True)
    assert candidates(question)[-1] == 0 and not (folder / "out.h5").exists()


def test_one_burst_for_two_like_drops_is_asked_about_with_both(folder):
    save_press(drops=[(DROP_S, 30), (330.05, 55)])
    with pytest.raises(AecliError, match="several offsets") as question:
        clock(folder, emission(offset_s=60, until_s=304))
    assert sorted(candidates(question)[:2]) == pytest.approx([33, 60], abs=0.06)


def test_a_given_offset_is_kept_and_doubted_if_clear_evidence_is_against_it(folder, caplog):
    table = emission(offset_s=30)
    right, wrong = (clock(folder, table, clock_offset_s=given_s) for given_s in (30, 0))
    assert (right["source"], right["doubt"]) == ("given", "") and right["odds"] > 30
    assert wrong["offset_s"] == 0 and wrong["odds"] < 1 / 30
    assert re.search(r"offset of \+(29.9|30.0)", wrong["doubt"]) and wrong["doubt"] in caplog.text
    unknown = clock(folder, emission([], 30), clock_offset_s=0)
    assert np.isnan(unknown["odds"]) and not unknown["doubt"]


def with_inputs(time_s, bursts=(), **inputs):
    table = emission(bursts, 41.234)
    hits = Hits(table | {"specimen": np.full(len(table["time_s"]), "A")})
    tables = {"parametric": {"time_s": time_s, **inputs}}
    write_hits("in.h5", "hits", HitSource(Meta(), [hits], tables), history())


@pytest.mark.parametrize("drops", [[], [(DROP_S, 80)]])
def test_a_load_that_both_systems_recorded_is_matched(drops):
    save_press(drops=drops)
    time_s = np.arange(0, 380, 0.02)
    volts = np.random.default_rng(1).normal(0.3 - load_kn(time_s - 41.234, drops) / 20, 0.005)
    with_inputs(time_s, parametric_0_v=time_s / 100, parametric_1_v=volts)
    found = clock_of_file()
    assert found["source"] == "matched curves"
    assert found["offset_s"] == pytest.approx(41.234, abs=0.1)  # a reading of the press


def test_a_gauge_that_looks_like_the_load_does_not_overrule_a_clear_burst():
    time_s = np.arange(0, 440, 0.1)
    press_s = time_s - 41.234
    # It is nearly the load, but comes off 30 s before the failure.
    volts = load_kn(press_s + 30) / 20 + 0.25 * np.sin(press_s / 30)
    with_inputs(time_s, [(DROP_S, 100, 20)], parametric_1_v=volts)
    with pytest.raises(AecliError, match="disagree") as question:
        clock_of_file()
    assert pytest.approx(41.234, abs=0.1) in candidates(question)


@pytest.mark.parametrize("seed", range(4))
def test_loads_at_sparse_hits_are_matched_closely(folder, seed):
    time_s = np.sort(np.random.default_rng(seed).uniform(0, 400, 150))
    found = clock(folder, {"time_s": time_s + 55, "load_n": 1e3 * load_kn(time_s)})
    assert found["offset_s"] == pytest.approx(55, abs=0.2)  # the hits are 2.7 s apart


def test_a_straight_or_idle_input_matches_nothing():
    time_s = np.arange(0, 100, 0.1)
    noise = np.random.default_rng(1).normal(0, 0.005, len(time_s))
    with_inputs(time_s, parametric_0_v=time_s / 50 + noise, parametric_1_v=noise)
    with pytest.raises(AecliError, match="is unknown"):
        clock_of_file()


def test_each_specimen_has_its_own_cells_which_flags_beat(aecli, folder):
    hits_file(folder / "in.h5", {"specimen": ["A", "B"], "time_s": [50.0, 50]})
    rows = "specimen,load,label.clock_offset_s\nA,press.csv,1.5\nB,press.csv,-2"
    (folder / "m.csv").write_text(rows)
    (folder / "c.toml").write_text("[label]\nalign_failure = true")
    command = ("label", "in.h5", "-o", "out.h5", "--manifest", "m.csv")
    told = aecli(*command, "--config", "c.toml").out
    assert "A: +1.500 s (given)" in told and "B: -2.000 s (given)" in told
    assert aecli(*command, "--clock-offset-s", 4).out.count("+4.000 s") == 2


def test_the_activity_stays_bounded_and_keeps_its_count_and_its_loudest():
    rng, activity = np.random.default_rng(0), BinnedEvents()
    activity.add(np.array([123.456]), np.array([1e9]))
    for _ in range(5):
        activity.add(rng.uniform(0, 1e5, 20_000), rng.exponential(1, 20_000))
    assert len(activity.time_s) <= 2**15 and activity.events.sum() == 100_001
    assert activity.time_s[activity.energy.argmax()] == 123.456


@pytest.mark.parametrize(
    ("name", "run", "offset_s", "asked"),
    [
        ("P90_A1", None, -0.35, True),  # the AE system recorded the first of two breaks
        ("P0_1", None, 20.9, True),  # the press's record ends before the break
        ("P0_90W_2", None, 0, False),
        ("P0_3", 2, 389.25, False),
        ("P0_3", 1, 0, True),  # these are the hits of another specimen
    ],
)
def test_measured_awkward_specimens(data, name, run, offset_s, asked):
    acquire(data / f"pla-awkward/ae/{name}.pridb", "in.h5", AcquireSettings(run=run))
    load = data / f"pla-awkward/press/{name}.csv"
    if asked:
        with pytest.raises(AecliError, match="is unknown") as question:
            clock_of_file(load)
        assert pytest.approx(offset_s, abs=0.1) in candidates(question)
    else:
        assert clock_of_file(load)["offset_s"] == pytest.approx(offset_s, abs=0.1)


def test_the_first_of_the_trials():
    """Too few for their limits of 1 and 10 %, so these are the counts that such shares allow."""
    outcomes = list(runner.run(trials.SUBJECT, range(60)).values())
    assert sum(each.verdict == "wrong" for each in outcomes) <= 1
    assert sum(each.verdict == "asked" and each.clear for each in outcomes) <= 4
    assert sum(each.verdict == "right" for each in outcomes) >= 25
