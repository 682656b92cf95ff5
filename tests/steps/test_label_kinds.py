"""Simulated curves of known course, read by `label` and `summarize`."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection

from aecli import AecliError, LabelSettings, PlotSettings, acquire, figure, label, summarize
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource
from aecli.store.hits import HitsFile, write_hits
from tests.builders import history, hits_file

AREA_MM2 = np.pi * 25**2
HITS_S = np.arange(5.0, 1000, 10)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hits_file(tmp_path / "in.h5", {"time_s": HITS_S, "channel": np.ones(100, int)})
    return tmp_path


def through(*points, step_s=0.5, travel=None, noise_kn=0.05):
    """A curve through points of time and kN. `travel` gives the mm from the times and loads."""
    time_s = np.arange(0, points[-1][0], step_s)
    load = np.interp(time_s, *zip(*points, strict=True))
    curve = {"time_s": time_s, "load_kN": np.random.default_rng(0).normal(load, noise_kn)}
    return curve | ({"displacement_mm": travel(time_s, load)} if travel else {})


def steadily(time_s, _):
    return 0.003 * time_s


def labelled(curve, **settings):
    """The description, the start of each stage and the summary's row."""
    pd.DataFrame(curve).to_csv("press.csv", index=False)
    settings = LabelSettings(load="press.csv", clock_offset_s=0, **settings)
    result = label("in.h5", "out.h5", settings)
    stages = result.stages
    starts_s = dict(zip(stages["stage"], stages["start_s"], strict=True)) if stages else {}
    row = {name: column[0] for name, column in summarize("out.h5", "s.h5").specimens.items()}
    return result.loadings["description"][0], starts_s, row


def hits():
    with HitsFile("out.h5") as file:
        return file.table()


def test_a_crack_ends_the_elastic_stage_though_a_second_top_is_higher():
    points = (0, 0), (250, 50), (250.1, 41), (400, 49), (450, 47), (600, 50.4), (1000, 35)
    _, starts_s, _ = labelled(through(*points, travel=steadily))
    assert starts_s == pytest.approx({"elastic": 0, "yield": 250, "post_peak": 600}, abs=2)


def test_an_overshoot_is_not_the_peak_of_a_hold():
    points = (0, 0), (30, 0), (50, 93), (140, 93), (143, 103), (150, 100), (950, 100), (954, 0)
    told, starts_s, _ = labelled(through(*points, (1000, 0), noise_kn=0.2))
    assert told.startswith("held") and starts_s == {"post_peak": pytest.approx(950, abs=1)}


@pytest.mark.parametrize("with_travel", [True, False])
@pytest.mark.parametrize("wander", [0.005, 0.02])
def test_wander_is_not_the_peak_of_a_creep_test(wander, with_travel):
    for seed in range(3):
        curve = through((0, 0), (100, 150), (950, 150), (950.1, 2), (1000, 2))
        time_s, kernel = curve["time_s"], np.exp(-(np.linspace(-3, 3, 361) ** 2) / 2)
        slow = np.convolve(np.random.default_rng(seed).normal(size=2000), kernel, "same")
        curve["load_kN"] *= 1 + wander * slow / slow.std()
        if with_travel:
            curve["displacement_mm"] = np.interp(time_s, [0, 100, 900, 950], [0, 0.2, 0.24, 0.3])
        assert labelled(curve)[2]["peak_time_s"] == pytest.approx(950, abs=0.5)


@pytest.mark.parametrize("with_travel", [True, False])
def test_cycles_that_soften_end_unbroken(with_travel):
    curve = through((0, 0), (1000, 0))
    travel_mm = 2 - np.abs(curve["time_s"] % 100 - 50) / 25
    curve["load_kN"] += 30 * np.maximum(travel_mm - curve["time_s"] / 7000, 0)
    told, starts_s, row = labelled(curve | ({"displacement_mm": travel_mm} if with_travel else {}))
    assert told == "cyclic, 10 cycles, ends unbroken" and not starts_s and "peak_time_s" not in row


def elastically(_, load):
    return load / 400


STEPPED = (0, 0), (100, 40), (200, 2), (350, 60), (500, 2), (700, 80), (900, 2)


@pytest.mark.parametrize(
    ("points", "travel"),
    [
        (STEPPED, elastically),
        (STEPPED, None),
        (((0, 0), (100, 80), (800, 80), (900, 0)), elastically),
        (((0, 0), (100, 80), (800, 80), (900, 0)), None),
        (((0, 0), (500, 80), (900, 0)), elastically),
    ],
    ids=["stepped", "stepped, no travel", "creep", "creep, no travel", "one rise"],
)
def test_a_specimen_that_the_press_unloads_ends_unbroken(points, travel):
    told, starts_s, row = labelled(through(*points, (1000, 0), travel=travel))
    assert told.endswith("ends unbroken") and "post_peak" not in starts_s
    assert "peak_time_s" not in row and np.isnan(hits().get("time_to_peak_s", np.nan)).all()
    assert row["peak_load_n"] == pytest.approx(80e3, rel=0.005)


def test_stepped_cycles_that_break_below_an_earlier_top_fail_at_the_break():
    curve = through(*STEPPED, (970, 70), (970.1, 0), (1000, 0), travel=elastically)
    curve["displacement_mm"][curve["time_s"] > 970] = 0.18
    assert labelled(curve)[1] == {"post_peak": pytest.approx(970, abs=1)}


def test_stepped_cycles_with_no_travel_that_end_by_softening_have_a_peak():
    curve = through(*STEPPED[:5], (650, 70), (680, 77), (720, 80), (760, 76), (1000, 30))
    assert labelled(curve)[1] == {"post_peak": pytest.approx(720, abs=3)}


def test_a_ram_that_follows_a_snap_back_does_not_end_the_test_unbroken():
    times_s, travels = [0, 500, 560, 600, 660, 1000], [0, 2.25, 2.6, 2.8, 2.7, 2.2]
    points = zip(times_s, [0, 90, 98, 100, 90, 30], strict=True)
    curve = through(*points, travel=lambda time_s, _: np.interp(time_s, times_s, travels) / 10)
    assert labelled(curve)[1]["post_peak"] == pytest.approx(600, abs=3)


def test_a_held_load_that_gives_way_ever_faster_has_failed():
    curve = through((0, 0), (100, 80), (1000, 80))
    curve["load_kN"] *= 1 - np.clip((curve["time_s"] - 800) / 150, 0, 1) ** 2
    assert labelled(curve)[1] == {"post_peak": pytest.approx(820, abs=20)}


SERRATED = (0, 0), (200, 50), (280, 60), (280.1, 45), (400, 43), (400.1, 25), (650, 40)
SERRATED += (650.1, 26), (800, 35), (1000, 22)


def test_serrations_are_no_cycles_unless_the_user_says_so():
    curve = through(*SERRATED, travel=steadily)
    told, starts_s, row = labelled(curve)
    assert told == "monotonic, 3 drops, peak at 280.0 s" and row["load_cycles"] == 1
    assert list(starts_s) == ["elastic", "yield", "post_peak"]
    told, starts_s, row = labelled(curve, loading="cyclic")
    assert told.startswith("cyclic") and row["load_cycles"] == 3 and list(starts_s) == ["post_peak"]


def test_bursts_that_crowd_the_readings_are_no_holds(folder):
    rng = np.random.default_rng(0)
    crowds_s = [rng.normal(each_s, 0.5, 300) for each_s in (150, 260, 380)]
    time_s = np.sort(np.concatenate([np.arange(0, 1000, 7.0), *crowds_s]))
    volts = np.interp(time_s, [0, 100, 350, 480, 481, 1000], [0, 0, 5, 6, 4, 3])
    inputs = {"time_s": time_s, "parametric_1_v": time_s / 300, "parametric_2_v": volts}
    batch = Hits({"specimen": np.full(100, "A"), "time_s": HITS_S})
    write_hits("in.h5", "hits", HitSource(Meta(), [batch], {"parametric": inputs}), history())
    result = label("in.h5", "out.h5", LabelSettings(load_input=2, displacement_input=1))
    assert result.stages["stage"].tolist() == ["elastic", "yield", "post_peak"]
    np.testing.assert_allclose(
        result.stages["start_s"], [100, 350, 480], atol=15
    )  # 5 % of the peak


def test_a_long_level_top_with_no_travel_is_asked_about_and_the_answer_is_kept():
    points = (0, 0), (200, 80), (290, 100), (450, 100.6), (900, 100), (900.1, 0)
    curve = through(*points, (1000, 0))
    with pytest.raises(AecliError, match=r"--loading held if .* --loading monotonic if"):
        labelled(curve)
    for kind, peak_s in (("held", 900), ("monotonic", 450)):
        told, starts_s, row = labelled(curve, loading=kind)
        assert told.startswith(kind)
        assert starts_s["post_peak"] == row["peak_time_s"] == pytest.approx(peak_s, abs=40)
    assert labelled(curve | {"displacement_mm": curve["time_s"] / 100})[0].startswith("monotonic")


def test_a_few_slips_at_the_top_are_asked_about():
    slips = [point for at in (400, 500, 600, 700) for point in ((at, 80), (at + 0.1, 60))]
    with pytest.raises(AecliError, match="both a cyclic and a monotonic"):
        labelled(through((0, 0), *slips, (800, 80), (800.1, 0), (1000, 0), travel=steadily))


def test_many_drops_on_a_load_that_still_climbs_are_asked_about():
    drops = [
        p for n in range(8) for p in ((300 + 30 * n, 72 + 3 * n), (300.1 + 30 * n, 66 + 3 * n))
    ]
    curve = through((0, 0), *drops, (560, 100), (560.1, 0), (1000, 0), travel=steadily)
    with pytest.raises(AecliError, match="both a cyclic and a monotonic"):
        labelled(curve)
    assert list(labelled(curve, loading="monotonic")[1]) == ["elastic", "yield", "post_peak"]


# A rock of 40 GPa and 100 MPa with ν = 0.25, whose cracks open from 40 MPa on. The volumetric
# strain s (1 − 2ν) / E − 2 k (s − 40)² turns at s = 75 MPa. The radial strain is furthest from its
# chord where their slopes agree: 2 k (s − 40) = k 35² / 75.
K = 0.5 / 40e3 / 4 / 35
INITIATION_PA, DAMAGE_PA = 1e6 * (40 + 35**2 / 75 / 2), 75e6


def rock(confining_mpa=0.0, total=True, idle_s=0.0):
    """The pressure rises for 100 s and rests for as long. The peak is 300 s after the contact."""
    rng, time_s = np.random.default_rng(0), np.arange(0, 700, 0.2)
    stresses = np.linspace(0, 100, 1000)
    strains = stresses / 40e3 + 6e-4 * np.maximum((stresses - 80) / 20, 0) ** 2
    advance = np.maximum(time_s - 200, 0) * strains[-1] / 300
    axial = np.maximum(advance - idle_s * strains[-1] / 300, 0)
    highest = np.interp(axial, strains, stresses)
    stress = np.where(time_s > 500 + idle_s, 30, highest)
    pressure = confining_mpa * np.minimum(time_s / 100, 1)
    squeeze = pressure * 0.5 / 40e3
    radial = -0.25 * highest / 40e3 - K * np.maximum(highest - 40, 0) ** 2
    radial -= axial - highest / 40e3  # yield, from 80 MPa on
    return {
        "Time (s)": time_s,
        "Load (kN)": rng.normal(stress + total * pressure, 0.1) * AREA_MM2 / 1e3,
        "Displacement (mm)": 100 * (advance + squeeze),
        "Confining pressure (MPa)": rng.normal(pressure, 0.002 * confining_mpa),
        "Pore pressure (MPa)": np.full(len(time_s), 2.0),
        "Axial strain (%)": 100 * rng.normal(axial + squeeze, 2e-6),
        "Radial strain (%)": 100 * rng.normal(radial + squeeze, 2e-6),
    }


def only(curve, *starts):
    return {
        name: each for name, each in curve.items() if name.startswith(("Time", "Load", *starts))
    }


@pytest.mark.parametrize("radial_sign", [1, -1])
@pytest.mark.parametrize("total", [True, False], ids=["outer cell", "inner cell"])
def test_a_triaxial_test_gives_its_constants_and_crack_stresses(total, radial_sign):
    curve = rock(30, total)
    curve["Radial strain (%)"] *= radial_sign
    told, starts_s, row = labelled(curve, diameter_mm=50)
    assert told.startswith("monotonic, triaxial") and min(starts_s.values()) == pytest.approx(
        200, abs=3
    )
    true = {"peak_differential_stress_pa": 100e6, "modulus_pa": 40e9, "peak_strain": 0.0031}
    true |= {"confining_pa": 30e6, "pore_pressure_pa": 2e6, "poisson_ratio": 0.25}
    true |= {"crack_initiation_stress_pa": INITIATION_PA, "crack_damage_stress_pa": DAMAGE_PA}
    assert {name: row[name] for name in true} == pytest.approx(true, rel=0.02)
    table = {name: column[[5, 30]] for name, column in hits().items()}  # at 55 and 305 s
    stress = 105 / 300 * 0.0031 * 40e9
    assert table["differential_stress_pa"] == pytest.approx([0, stress], abs=0.4e6)
    assert table["load_share"] == pytest.approx([0, stress / 100e6], abs=0.005)
    assert table["volumetric_strain"][1] == pytest.approx(stress * 0.5 / 40e9, abs=2e-5)
    assert table["stage"].tolist() == ["", "elastic"]


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("confining_mpa", [10, 40, 150])
def test_a_hydrostatic_ramp_is_not_the_elastic_stage(confining_mpa, given):
    curve = only(rock(confining_mpa, idle_s=50), "Disp")
    flags = {"confining_mpa": confining_mpa} if given else {}
    _, starts_s, row = labelled(curve, diameter_mm=50, length_mm=100, **flags)
    assert starts_s["elastic"] == pytest.approx(250, abs=3)
    found = row["modulus_pa"], row["peak_differential_stress_pa"], row["peak_strain"]
    assert found == pytest.approx((40e9, 100e6, 0.0031), rel=0.015)


@pytest.mark.parametrize("total", [True, False], ids=["outer cell", "inner cell"])
@pytest.mark.parametrize(
    "added_mpa", [((200, 0), (500, 1.5)), ((300, 0), (320, 10), (400, 10), (420, 20))]
)
def test_a_pressure_that_creeps_or_is_raised_later_is_no_part_of_the_ramp(added_mpa, total):
    curve = rock(30, total)
    added = np.interp(curve["Time (s)"], *zip(*added_mpa, strict=True))
    curve["Confining pressure (MPa)"] += added
    curve["Load (kN)"] += total * added * AREA_MM2 / 1e3
    _, starts_s, row = labelled(curve, diameter_mm=50)
    assert min(starts_s.values()) == pytest.approx(200, abs=3)
    found = row["peak_differential_stress_pa"], row["peak_strain"], row["modulus_pa"]
    assert found == pytest.approx((100e6, 0.0031, 40e9), rel=0.015)


def test_an_idle_pressure_gauge_confines_nothing():
    curve = rock()
    curve["Confining pressure (MPa)"] = 0.01 + curve["Time (s)"] / 2e4
    told, starts_s, row = labelled(curve, diameter_mm=50)
    assert "triaxial" not in told and min(starts_s.values()) == pytest.approx(200, abs=3)
    # The unconfined specimens of a triaxial series are compared with the others.
    assert row["peak_differential_stress_pa"] == pytest.approx(100e6, rel=0.005)


def test_the_friction_of_the_ram_is_no_differential_stress():
    curve = only(rock(30, idle_s=60), "Disp", "Conf")
    curve["Load (kN)"] += np.interp(curve["Time (s)"], [200, 202], [0, 10])
    row = labelled(curve, diameter_mm=50, length_mm=100)[2]
    found = row["peak_differential_stress_pa"], row["peak_strain"]
    assert found == pytest.approx((100e6, 0.0031), rel=0.01)


def test_a_total_load_beside_a_deviator_stress_keeps_its_meaning():
    curve = rock(30)
    curve["Deviator stress (MPa)"] = rock(30, total=False)["Load (kN)"] * 1e3 / AREA_MM2
    for flags in ({}, {"diameter_mm": 50}):
        row = labelled(curve, **flags)[2]
        assert row["peak_differential_stress_pa"] == pytest.approx(100e6, rel=0.005)


def test_the_ram_does_not_replace_the_axial_gauge_beside_a_radial_one():
    curve = rock()
    curve["Displacement (mm)"] += curve["Load (kN)"] / 400  # the press's own give
    row = labelled(curve, diameter_mm=50, length_mm=100)[2]
    found = row["poisson_ratio"], row["crack_damage_stress_pa"]
    assert found == pytest.approx((0.25, DAMAGE_PA), rel=0.02)
    labelled(only(rock(), "Disp", "Radial"), length_mm=50)
    label("out.h5", "longer.h5", LabelSettings(length_mm=100))
    peak_strain = summarize("longer.h5", "s.h5").specimens["peak_strain"]
    assert peak_strain == pytest.approx([0.0031], rel=0.01)


@pytest.mark.parametrize("travel", ["Disp", "Time"])
def test_gauges_that_come_off_at_the_failure_still_give_the_rise(travel):
    curve = only(rock(), "Axial", "Radial", travel)
    for name in ("Axial strain (%)", "Radial strain (%)"):
        curve[name][curve["Time (s)"] > 500.5] = np.nan
    _, starts_s, row = labelled(curve, diameter_mm=50, figure="stages.png")
    assert (row["modulus_pa"], row["poisson_ratio"]) == pytest.approx((40e9, 0.25), rel=0.02)
    assert starts_s["post_peak"] == pytest.approx(500, abs=1)
    np.testing.assert_equal(np.isnan(hits()["strain"]), HITS_S > 500)
    assert np.isfinite(hits()["load_n"][HITS_S < 690]).all()
    assert figure("out.h5", PlotSettings(kind="strains")).axes[0].get_xlim()[1] > 0.31


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "zeroed_s", [(350, 700), (470, 700), (350, 353)], ids=["early", "late", "a dropout"]
)
@pytest.mark.parametrize("gauge", ["Displacement (mm)", "Axial strain (%)"])
def test_a_gauge_that_is_zeroed_during_the_rise_runs_on(gauge, zeroed_s, sign, caplog):
    curve = only(rock(), gauge)
    first, stop = np.searchsorted(curve["Time (s)"], zeroed_s)
    curve[gauge][first:stop] -= curve[gauge][first]
    curve[gauge] *= sign
    length = {"length_mm": 100} if "mm" in gauge else {}
    row = labelled(curve, diameter_mm=50, **length)[2]
    assert (row["modulus_pa"], row["peak_strain"]) == pytest.approx((40e9, 0.0031), rel=0.02)
    assert f"jumps back at {zeroed_s[0] - 0.2:g} s" in caplog.text


def test_a_gauge_that_dies_during_the_rise_is_not_made_to_run_on(caplog):
    curve = only(rock(), "Axial")
    curve["Axial strain (%)"][curve["Time (s)"] > 450] = 0
    assert "modulus_pa" not in labelled(curve, diameter_mm=50)[2]
    assert "jumps back" not in caplog.text


@pytest.mark.parametrize(("share", "known"), [(0, True), (0.6, False), (1, True), (1.5, False)])
def test_a_curve_that_starts_at_the_deviator_needs_a_cell_of_known_zero(share, known, caplog):
    curve = {name: each[1000:] for name, each in rock(30, total=share).items()}
    row = labelled(curve, diameter_mm=50)[2]
    true = {"peak_differential_stress_pa": 100e6, "crack_damage_stress_pa": DAMAGE_PA}
    found = {name: row[name] for name in true if name in row}
    assert found == pytest.approx(true if known else {}, rel=0.02)
    assert ("gets no differential stress" in caplog.text) != known
    assert row["modulus_pa"] == pytest.approx(40e9, rel=0.02)


@pytest.mark.parametrize("at_rest_mpa", [40, 70])
def test_the_axial_stress_is_told_if_the_cell_does_not_read_it(at_rest_mpa):
    labelled(only(rock(at_rest_mpa), "Disp"), diameter_mm=50, confining_mpa=40)
    notes = " ".join(summarize("out.h5", "s.h5").notes)
    told = re.findall(r"plus the confining pressure: ([\d.]+) MPa", notes)
    assert list(map(float, told)) == pytest.approx([140] * (at_rest_mpa != 40), abs=1)


def test_early_weak_events_are_drawn_beside_many_loud_ones(folder):
    time_s = np.append(100, np.linspace(800, 900, 5000))
    hits = {"time_s": time_s, "channel": np.ones(5001, int), "amplitude_db": time_s / 10}
    hits_file(folder / "in.h5", hits)
    labelled(through((0, 0), (900, 100), (1000, 20), travel=steadily))
    drawn = figure("out.h5", PlotSettings(kind="stages")).axes[0].collections
    bars = next(each for each in drawn if isinstance(each, LineCollection))
    assert min(bar[0, 0] for bar in bars.get_segments()) == 100


def test_a_ramp_with_no_hold_is_asked_about():
    curve = only(rock(40), "Disp")
    kept = (curve["Time (s)"] < 100) | (curve["Time (s)"] >= 200)
    curve = {name: each[kept] for name, each in curve.items()}
    curve["Time (s)"] = 0.2 * np.arange(kept.sum())
    with pytest.raises(AecliError, match="--confining-mpa P"):
        labelled(curve, diameter_mm=50, length_mm=100)
    row = labelled(curve, diameter_mm=50, length_mm=100, confining_mpa=40)[2]
    assert row["modulus_pa"] == pytest.approx(40e9, rel=0.01)


def test_a_pause_in_the_yield_is_no_hydrostatic_ramp():
    loads = np.linspace(0, 100, 500)
    travels = loads + 120 * (np.maximum(loads - 55, 0) / 45) ** 2
    time_s = np.arange(0, 400, 0.2)
    travel = time_s - np.clip(time_s - np.interp(65, loads, travels), 0, 100)
    load = np.random.default_rng(0).normal(np.interp(travel, travels, loads, right=5), 0.1)
    told, starts_s, _ = labelled({"time_s": time_s, "load_kN": load, "displacement_mm": travel})
    assert "triaxial" not in told and starts_s["elastic"] < 2


def test_creep_steps_that_soften_are_not_taken_for_a_ramp():
    times_s = [0, 30, 230, 240, 440, 460, 660, 680, 900, 900.1, 1000]
    points = zip(times_s, [0, 45, 45, 60, 60, 80, 80, 100, 100, 0, 0], strict=True)
    travels = [0, 45, 47, 62, 64, 92, 94, 126, 130, 130, 130]
    curve = through(*points, travel=lambda time_s, _: np.interp(time_s, times_s, travels) / 400)
    with pytest.raises(AecliError, match="--confining-mpa 0"):
        labelled(curve)
    assert labelled(curve, confining_mpa=0)[1] == {"post_peak": pytest.approx(900, abs=1)}


def test_a_later_confining_pressure_may_not_move_the_start_under_the_stages():
    labelled(only(rock(30), "Disp"), diameter_mm=50, confining_mpa=0)
    with pytest.raises(AecliError, match="Give the curve again"):
        label("out.h5", "again.h5", LabelSettings(confining_mpa=30))
    labelled(only(rock(30), "Disp"), diameter_mm=50)
    label("out.h5", "again.h5", LabelSettings(confining_mpa=30))
    assert summarize("again.h5", "s.h5").specimens["confining_pa"] == [30e6]


def test_a_first_rise_that_may_be_a_ramp_or_a_pause_is_asked_about():
    curve = through((0, 0), (50, 30), (200, 30), (400, 80), (550, 100), (550.1, 0), (1000, 0))
    with pytest.raises(AecliError, match=r"--confining-mpa P .* --confining-mpa 0"):
        labelled(curve)
    assert min(labelled(curve, area_mm2=1000, confining_mpa=30)[1].values()) > 195
    assert min(labelled(curve, confining_mpa=0)[1].values()) < 5


def test_a_uniaxial_test_has_crack_stresses_but_no_differential_stress():
    row = labelled(only(rock(), "Axial", "Radial"), diameter_mm=50)[2]
    assert row["crack_damage_stress_pa"] == pytest.approx(DAMAGE_PA, rel=0.02)
    assert "peak_differential_stress_pa" not in row and "differential_stress_pa" not in hits()


def test_a_volume_that_never_turns_back_has_no_crack_stresses():
    curve = only(rock(), "Axial")
    row = labelled(curve | {"Radial strain (%)": -0.3 * curve["Axial strain (%)"]}, diameter_mm=50)[
        2
    ]
    assert row["poisson_ratio"] == pytest.approx(0.3) and not any("crack" in name for name in row)


def test_travel_before_contact_is_no_strain():
    row = labelled(only(rock(idle_s=60), "Disp"), diameter_mm=50, length_mm=100)[2]
    assert row["peak_strain"] == pytest.approx(0.0031, rel=0.01)
    assert hits()["strain"][50] == pytest.approx(0.0031 * 245 / 300, rel=0.01)  # at 505 s


@pytest.mark.parametrize("factor", [1, 0.01], ids=["per cent", "ratio"])
def test_a_strain_with_no_unit_is_right_or_asked_for(factor):
    curve = rock()
    unitless = {"Strain": curve["Axial strain (%)"], "Radial strain": curve["Radial strain (%)"]}
    unitless = {name: factor * values for name, values in unitless.items()}
    row = labelled(only(curve, "Disp") | unitless, diameter_mm=50)[2]
    assert (row["modulus_pa"], row["poisson_ratio"]) == pytest.approx((40e9, 0.25), rel=0.02)
    alone, unit = only(curve) | {"Strain": unitless["Strain"]}, {}
    if factor == 1:
        with pytest.raises(AecliError, match="--unit strain=%"):
            labelled(alone, diameter_mm=50)
        unit = {"strain": "%"}
    assert labelled(alone, diameter_mm=50, unit=unit)[2]["modulus_pa"] == pytest.approx(
        40e9, rel=0.02
    )


def test_travel_before_contact_does_not_make_per_cent_a_ratio():
    curve = rock()
    curve["Displacement (mm)"] += 5 * np.minimum(curve["Time (s)"] / 100, 1)
    row = labelled(only(curve, "Disp") | {"Strain": curve["Axial strain (%)"]}, diameter_mm=50)[2]
    assert row["modulus_pa"] == pytest.approx(40e9, rel=0.02)


def test_a_small_strain_is_a_ratio_only_if_per_cent_makes_the_specimen_too_stiff():
    curve = only(rock()) | {"Strain": rock()["Axial strain (%)"] / 10}  # it reaches 0.031
    assert labelled(curve, diameter_mm=50)[2]["modulus_pa"] == pytest.approx(4e9, rel=0.02)
    with pytest.raises(AecliError, match="--unit strain=%"):  # 40 or 0.4 GPa
        labelled(curve | {"Load (kN)": curve["Load (kN)"] / 10}, diameter_mm=50)


def test_the_hits_own_strain_counts_from_contact():
    curve = {name: each[::5] for name, each in only(rock(idle_s=60), "Disp").items()}
    curve["Strain (%)"] = curve.pop("Displacement (mm)")
    acquire(pd.DataFrame(curve | {"amplitude_db": 50}), "own.h5")
    label("own.h5", "out.h5", LabelSettings(diameter_mm=50))
    assert hits()["strain"][560] == pytest.approx(0.0031, rel=0.02)  # not 0.0037


def test_the_figure_of_the_three_strains():
    labelled(rock(30), diameter_mm=50)
    drawn = figure("out.h5", PlotSettings(kind="strains"))
    axes, beside = drawn.axes
    assert axes.get_ylabel() == "Differential stress (MPa)" and "events" in beside.get_xlabel()
    axial, radial, volumetric = (line.get_xdata() for line in axes.lines[:3])
    np.testing.assert_allclose(volumetric, axial + 2 * radial, atol=1e-9)
    marks = sorted(line.get_ydata()[0] for line in beside.lines[1:])
    assert marks == pytest.approx([INITIATION_PA / 1e6, DAMAGE_PA / 1e6], rel=0.02)


def test_the_measured_granite_counts_from_its_resting_load(data):
    acquire(data / "granite-triaxial/catalogue.csv", "in.h5")
    load = data / "granite-triaxial/load.csv"
    label("in.h5", "out.h5", LabelSettings(load=load, diameter_mm=40, clock_offset_s=0))
    row = {name: column[0] for name, column in summarize("out.h5", "s.h5").specimens.items()}
    assert (row["peak_load_n"], row["peak_time_s"]) == pytest.approx((803.4e3, 7969.8), rel=1e-4)
    resting_n = pd.read_csv(load)["Load (kN)"][:10_000].mean() * 1e3
    true_pa = (803.4e3 - resting_n) / (np.pi * 0.02**2)
    assert row["peak_differential_stress_pa"] == pytest.approx(true_pa, rel=0.002)
