import tracemalloc

import numpy as np
import pandas as pd
import pytest

from aecli.columns import STAGES
from aecli.records.meta import Meta, Stage
from aecli.records.signals import Hits, HitSource, Waveforms
from aecli.settings.label import LabelSettings
from aecli.simulation.loading import Compression
from aecli.steps.acquire import acquire
from aecli.steps.labelling.label import label
from aecli.steps.summaries.summarize import summarize
from aecli.store.hits import HitsFile, write_hits
from tests.builders import history, hits_file
from tests.stages import presses

LOADING = Compression(100, 5e7, 0.1, 0.3, 0.75, 2, 2, 0.5)
CURVE = LOADING.record(np.random.default_rng(0), 1000)
TIMES_S = np.array([-5, 20, 43, 65, 86, 120.0])
A_CURVE = ("--load", "a.csv", "--clock-offset-s", "0")
EXPECTED = ["", *STAGES, ""]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hits_file(tmp_path / "A.h5", {"time_s": TIMES_S})
    hits_file(tmp_path / "AB.h5", {"specimen": list("ABABAB"), "time_s": [20, 20, 65, 65, 2, 2.0]})
    np.savetxt("a.csv", np.column_stack([*CURVE.values()]), "%g", ",", header=",".join(CURVE))
    files = {
        "a.csv": (tmp_path / "a.csv").read_text().removeprefix("# "),
        "manifest.csv": "specimen,file,load,rock,water,label.clock_offset_s\n"
        "A,x.wav,a.csv,砂岩,007,0\nB,y.wav,,granite,,",
        "stages.csv": "specimen,stage,start_s,end_s\nA,late,43,86\nA,early,0,43\nB,early,0,30",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    return tmp_path


def read(path="out.h5"):
    with HitsFile(path) as file:
        return file.table(), file.meta, file.side_tables()


def test_manifest_labels_each_specimen(aecli):
    aecli("label", "AB.h5", "-o", "out.h5", "--manifest", "manifest.csv", "--no-manifest-load")
    table, meta, side_tables = read()
    assert table["rock"].tolist() == ["砂岩", "granite"] * 3
    assert table["water"].tolist() == ["007", ""] * 3
    assert meta.labels == ["rock", "water"] and not side_tables


@pytest.mark.parametrize("kind", ["hits", "features"])
def test_all_that_the_input_had_is_kept(folder, kind):
    waveforms = Waveforms.from_rows([np.arange(n, dtype=np.int16) for n in range(6)], 1e6)
    table = {"specimen": np.full(6, "A"), "time_s": TIMES_S, "lab": np.full(6, "x")}
    meta = Meta(convention="vallen", labels=["lab"], hdt_s=1e-4)
    parametric = {"time_s": TIMES_S, "parametric_1_v": TIMES_S}
    batch = Hits(table, waveforms if kind == "hits" else None)
    write_hits("in.h5", kind, HitSource(meta, [batch], {"parametric": parametric}), history())
    label("in.h5", "out.h5", LabelSettings(load="a.csv", clock_offset_s=0))
    with HitsFile("in.h5") as before, HitsFile("out.h5", kind) as after:
        np.testing.assert_equal(after.table(before.columns), before.table())
        np.testing.assert_equal(after.side_tables()["parametric"], parametric)
        assert (after.meta.convention, after.meta.hdt_s) == ("vallen", 1e-4)
        assert after.meta.labels == ["lab", "stage"]
        assert [step.command for step in after.history] == ["test", "label"]
        if kind == "hits":
            np.testing.assert_equal(vars(after.waveforms(slice(None))), vars(waveforms))


def test_a_specimen_named_after_its_file_gets_the_manifests_name(aecli, folder):
    hits_file(folder / "y.h5", {"time_s": TIMES_S})
    aecli("label", "y.h5", "-o", "out.h5", "--manifest", "manifest.csv")
    table = read()[0]
    assert set(table["specimen"]) == {"B"} and set(table["rock"]) == {"granite"}


def test_the_files_of_one_specimen_share_one_clock(folder):
    (folder / "t.csv").write_text("specimen,file,load\nA,x.wav,a.csv\nA,y.wav,a.csv")
    times_s = [25, 48, *(LOADING.failure_s + 5 + np.arange(30) / 300)]
    table = {"specimen": list("xx" + "y" * 30), "time_s": times_s}
    hits_file(folder / "in.h5", table | {"amplitude_db": [40.0, 50, 95, *range(60, 89)]})
    label("in.h5", "out.h5", LabelSettings(manifest="t.csv", align_failure=True))
    table, meta, _ = read()
    assert table["stage"].tolist() == ["compaction", "elastic", *["post_peak"] * 30]
    assert len(meta.stages) == 4


def test_intervals_are_half_open_and_in_time_order(aecli):
    aecli("label", "A.h5", "-o", "out.h5", "--manifest", "manifest.csv", "--stages", "stages.csv")
    table, meta, _ = read()
    assert table["stage"].tolist() == ["", "early", "late", "late", "", ""]
    assert meta.stages == [Stage("A", "early", 0, 43), Stage("A", "late", 43, 86)]
    assert "load_n" not in table


@pytest.mark.parametrize("flags", [A_CURVE, ("--manifest", "manifest.csv")])
def test_a_curve_gives_stage_and_load_and_none_outside(aecli, flags):
    assert "post_peak" in aecli("label", "A.h5", "-o", "out.h5", *flags).out
    table, meta, side_tables = read()
    assert table["stage"].tolist() == EXPECTED
    assert [stage.name for stage in meta.stages] == list(STAGES)
    true_pa = np.where(table["stage"] == "", np.nan, 5e7 * LOADING.stress(TIMES_S))
    np.testing.assert_allclose(table["stress_pa"], true_pa, atol=4e5)
    assert set(side_tables["load"]) == {"specimen", *CURVE}
    np.testing.assert_allclose(side_tables["load"]["load_n"], CURVE["load_n"], rtol=1e-5)


def test_a_specimen_without_a_curve_gets_no_stage(aecli):
    assert (
        "no load curve for B" in aecli("label", "AB.h5", "-oout.h5", "--manifest=manifest.csv").err
    )
    assert read()[0]["stage"].tolist() == ["", "", "compaction", "", "yield", ""]


def test_labelling_again_replaces_stages_and_curve(aecli):
    aecli("label", "A.h5", "-o", "one.h5", "--load", "a.csv", "--clock-offset-s", 24)
    assert read("one.h5")[0]["stage"].tolist() == ["", "", *STAGES]
    aecli("label", "one.h5", "-o", "two.h5", *A_CURVE)
    aecli("label", "A.h5", "-o", "out.h5", *A_CURVE)
    np.testing.assert_equal(read("two.h5"), read())


def own_table(folder, **more):
    """A hit table with the press's readings, whose loudest hits come long before the failure."""
    rows = np.sort(np.random.default_rng(1).choice(1000, 400, replace=False))
    table = {
        "time_s": CURVE["time_s"][rows].round(4),
        "amplitude_db": np.where(abs(rows - 850) < 3, 95, 45),
        "load_kN": -CURVE["load_n"][rows] / 1e3,
        "displacement_mm": CURVE["displacement_m"][rows] * 1e3,
    }
    pd.DataFrame(table | more).to_csv(folder / "own.csv", index=False)
    acquire("own.csv", "in.h5")
    return table


def test_clocks_are_not_questioned_when_load_and_hits_come_from_one_file(aecli, folder):
    own_table(folder)
    command = ("label", "in.h5", "-o", "out.h5", "--load")
    assert "(same file)" in aecli(*command, "own.csv", "--align-failure").out
    (folder / "press").mkdir()
    (folder / "a.csv").rename(folder / "press/own.csv")
    assert "+0.000 s (matched curves)" in aecli(*command, "press/own.csv").out


def test_the_load_comes_from_the_hits_own_column(aecli, folder):
    given = own_table(folder)
    aecli("label", "in.h5", "-o", "out.h5", "--diameter-mm", 50, "--length-mm", 100)
    table, meta, _ = read()
    load_n = -1e3 * given["load_kN"]
    np.testing.assert_allclose(table["load_n"], load_n)
    np.testing.assert_allclose(table["stress_pa"], load_n / (np.pi * 0.025**2))
    contact_mm = np.interp(
        LOADING.stages("A")[0].start_s, given["time_s"], given["displacement_mm"]
    )
    np.testing.assert_allclose(
        table["strain"], (given["displacement_mm"] - contact_mm) / 100, atol=1e-4
    )
    np.testing.assert_allclose(table["load_share"][:300], load_n[:300] / load_n.max())
    true_s = [stage.start_s for stage in LOADING.stages("A")]
    assert [stage.start_s for stage in meta.stages][1:] == pytest.approx(true_s[1:], abs=3)


def test_own_loads_that_miss_the_rise_give_no_stages(aecli, folder):
    late = CURVE["time_s"] > 60
    hits_file(folder / "in.h5", {name: CURVE[name][late] for name in ("time_s", "load_n")})
    assert "miss much of the rise" in aecli("label", "in.h5", "-o", "out.h5").err
    assert "stage" not in read()[0] and np.nanmax(read()[0]["load_share"]) == 1


def test_load_share_and_time_to_peak_end_at_the_peak():
    label("A.h5", "out.h5", LabelSettings(load="a.csv", clock_offset_s=0))
    table, peak = read()[0], CURVE["load_n"].argmax()
    before = np.array([np.nan, 1, 1, 1, np.nan, np.nan])
    np.testing.assert_allclose(table["load_share"], before * LOADING.stress(TIMES_S), atol=0.01)
    to_peak_s = before * (CURVE["time_s"][peak] - TIMES_S)
    np.testing.assert_allclose(table["time_to_peak_s"], to_peak_s, atol=1e-3)
    np.testing.assert_equal(table["cycle"], [np.nan, 1, 1, 1, 1, np.nan])
    np.testing.assert_equal(table["load_rising"], [np.nan, 1, 1, 1, 0, np.nan])


def save_curve(path, curve, *names):
    pd.DataFrame({name: curve[name] for name in names or curve}).to_csv(path, index=False)


def test_stress_and_strain_come_from_the_manifest_or_from_flags(folder):
    save_curve("b.csv", CURVE, "time_s", "load_n", "displacement_m")
    (folder / "t.csv").write_text("specimen,load,diameter_mm,length_mm\nA,b.csv,50,100")
    label("A.h5", "listed.h5", LabelSettings(manifest="t.csv", clock_offset_s=0))
    label("A.h5", "plain.h5", LabelSettings(load="b.csv", clock_offset_s=0))
    label("plain.h5", "later.h5", LabelSettings(area_mm2=np.pi * 25**2, length_mm=100))
    for path in ("listed.h5", "later.h5"):
        table, _, side_tables = read(path)
        assert table["stage"].tolist() == EXPECTED
        np.testing.assert_allclose(table["stress_pa"], table["load_n"] / (np.pi * 0.025**2))
        np.testing.assert_allclose(side_tables["load"]["stress_pa"], CURVE["stress_pa"])
        travel_m = CURVE["displacement_m"]
        travel_m = travel_m - np.interp(LOADING.stages("A")[0].start_s, CURVE["time_s"], travel_m)
        np.testing.assert_allclose(side_tables["load"]["strain"], travel_m / 0.1, atol=1e-4)
    label("A.h5", "out.h5", LabelSettings(manifest="t.csv", area_mm2=1000, clock_offset_s=0))
    np.testing.assert_allclose(read()[0]["stress_pa"], table["load_n"] * 1000)


def test_a_curve_with_a_gap_gives_stages_and_no_load_in_the_gap():
    kept = (CURVE["time_s"] < 38) | (CURVE["time_s"] > 49)
    save_curve("b.csv", {name: values[kept] for name, values in CURVE.items()})
    label("A.h5", "out.h5", LabelSettings(load="b.csv", clock_offset_s=0))
    table = read()[0]
    assert table["stage"].tolist() == EXPECTED
    for name in ("load_n", "load_share"):
        assert np.isfinite(table[name][1:4]).tolist() == [True, False, True]


def test_a_gap_that_hides_the_peak_is_refused(aecli):
    kept = (CURVE["time_s"] < 65) | (CURVE["time_s"] > 92)
    save_curve("b.csv", {name: values[kept] for name, values in CURVE.items()})
    assert "gap at its top" in aecli("label", "A.h5", "-oout.h5", "--load=b.csv", code=1).err


def test_each_hit_gets_its_cycle_and_whether_the_load_is_rising(folder):
    curve, edges_s = presses.stepped()
    save_curve("b.csv", curve)
    hits_file(folder / "in.h5", {"time_s": np.ravel(edges_s[:, 1, None] + [-20, 20])})
    label("in.h5", "out.h5", LabelSettings(load="b.csv", clock_offset_s=0))
    table = read()[0]
    assert table["cycle"].tolist() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert table["load_rising"].tolist() == [1, 0] * 5
    assert "stage" not in table  # it ends unbroken


def test_no_stage_is_given_across_a_restart_of_the_clock(aecli, folder):
    hits_file(folder / "A.h5", {"time_s": TIMES_S}, restart_s=43.0)
    for flags in (("--load", "a.csv"), ("--stages", "stages.csv")):
        assert "43 s" in aecli("label", "A.h5", "-o", "out.h5", *flags, code=1).err
    aecli("label", "A.h5", "-o", "out.h5", "--manifest", "manifest.csv", "--no-manifest-load")


def test_a_label_called_cycle_is_kept(aecli, folder):
    (folder / "t.csv").write_text("specimen,load,cycle,label.clock_offset_s\nA,a.csv,25,0")
    assert "cycle is left out" in aecli("label", "A.h5", "-oout.h5", "--manifest=t.csv").err
    assert set(read()[0]["cycle"]) == {"25"}


@pytest.mark.parametrize("noise_v", [0, 0.002])
def test_a_saturated_input_has_no_peak(aecli, noise_v):
    volts = 12 * CURVE["load_n"] / CURVE["load_n"].max()
    with_inputs(parametric_0_v=np.random.default_rng(0).normal(np.minimum(volts, 10), noise_v))
    command = ("label", "in.h5", "-o", "out.h5", "--load-input", 0, "--newtons-per-volt", 1e4)
    assert "saturated" in aecli(*command, code=1).err
    aecli(*command, "--no-find-stages")
    table = read()[0]
    assert np.isfinite(table["load_n"][1:4]).tolist() == [True, True, False]
    assert "load_share" not in table


@pytest.mark.parametrize(
    "flags",
    [
        "--manifest manifest.csv --newtons-per-volt 5",
        "--load a.csv --displacement-input 0",
        "--load a.csv --stages stages.csv --tolerance 0.02",
        "--load a.csv --no-find-stages --control load",
        "--load a.csv --no-find-stages --start-s yield=50",
        "--stages stages.csv --clock-offset-s 2",
        "--stages stages.csv --diameter-mm 50",
        "--manifest manifest.csv --no-manifest-load --figure f.png",
        "--stages stages.csv --loading held",
        "--stages stages.csv --confining-mpa 5",
        "--load-input 0 --length-mm 100",
    ],
)
def test_a_flag_that_cannot_apply_is_refused(aecli, flags):
    with_inputs(parametric_0_v=CURVE["load_n"] / 2e4)
    assert "does nothing" in aecli("label", "in.h5", "-o", "out.h5", *flags.split(), code=2).err


@pytest.mark.parametrize("flags", ["--no-find-stages", "--no-manifest-load", "--clock-offset-s 0"])
def test_one_whose_wish_is_met_is_accepted(aecli, flags):
    aecli("label", "A.h5", "-o", "out.h5", "--stages", "stages.csv", *flags.split())
    assert "stage" in read()[0]


def test_an_offset_of_zero_needs_no_curve(aecli):
    with_inputs(parametric_0_v=CURVE["load_n"] / 2e4)
    aecli("label", "in.h5", "-o", "out.h5", "--stages", "stages.csv", "--clock-offset-s", "0")


def test_boundaries_by_hand(aecli):
    flags = ("--start-s", "elastic=15", "--start-s", "yield=none")
    aecli("label", "A.h5", "-o", "out.h5", *A_CURVE, *flags)
    assert read()[0]["stage"].tolist() == ["", "elastic", "elastic", "elastic", "post_peak", ""]
    aecli("label", "A.h5", "-o", "out.h5", *A_CURVE, "--stages", "stages.csv")
    table = read()[0]
    assert table["stage"][1] == "early" and table["load_n"][1] > 0


def with_inputs(**inputs):
    batch = Hits({"specimen": np.full(6, "A"), "time_s": TIMES_S})
    tables = {"parametric": {"time_s": CURVE["time_s"], **inputs}}
    write_hits("in.h5", "hits", HitSource(Meta(), [batch], tables), history())


def test_the_systems_own_load_input_needs_no_curve(aecli):
    volts = CURVE["load_n"] / 2e4
    with_inputs(parametric_1_v=-volts)
    aecli("label", "in.h5", "-o", "out.h5")
    table = read()[0]
    assert table["stage"].tolist() == EXPECTED
    expected_v = np.interp(TIMES_S[1:-1], CURVE["time_s"], volts)
    np.testing.assert_allclose(table["load_v"][1:-1], expected_v)

    with_inputs(parametric_0_v=CURVE["displacement_m"], parametric_1_v=volts)
    assert "--load-input" in aecli("label", "in.h5", "-o", "out.h5", code=1).err
    flags = ("--load-input=1", "--displacement-input=0", "--newtons-per-volt=2e4", "--control=load")
    aecli("label", "in.h5", "-o", "out.h5", *flags)
    np.testing.assert_allclose(read()[0]["load_n"][1:-1], 2e4 * expected_v)


def test_the_figure_is_written(aecli, folder):
    aecli("label", "A.h5", "-o", "out.h5", *A_CURVE, "--figure", "f.svg")
    drawn = (folder / "f.svg").read_text("utf-8")
    assert all(
        text in drawn
        for text in ("compaction", "post-peak", "Stress (MPa)", "elastic line", "seating", "drop")
    )


@pytest.mark.parametrize(
    ("line", "table", "code", "finding"),
    [
        ("A.h5", "", 2, "nothing to label"),
        ("A.h5 --manifest t.csv", "specimen,rock\nC,x", 1, "t.csv: has no specimen 'A', only C"),
        ("A.h5 --manifest t.csv", "specimen,rock\nA,x\nA,y", 1, "differ in rock"),
        ("A.h5 --manifest t.csv", "specimen,counts\nA,1", 1, "would replace"),
        ("A.h5 --manifest t.csv", "specimen,load\nA,gone.csv", 1, "gone.csv: cannot be read"),
        ("A.h5 --stages t.csv", "specimen,stage,start_s,end_s\nC,x,0,1", 1, "no specimen 'A'"),
        ("A.h5 --stages stages.csv --align-failure", "", 2, "without a load curve"),
        ("A.h5 --load a.csv --diameter-mm 0", "", 2, "above 0"),
        ("A.h5 --load a.csv --diameter-mm 0.05", "", 1, "no specimen bears"),
        ("A.h5 --manifest t.csv", "specimen,load,area_mm2\nA,a.csv,9\nB,a.csv,", 1, "area"),
        ("AB.h5 --load a.csv", "", 1, "several specimens"),
        ("A.h5 --load-input 1", "", 1, "no load input"),
        ("A.h5 --load a.csv --align-failure", "", 1, "--clock-offset-s 0"),
        ("A.h5 --load a.csv --clock-offset-s 0 --start-s yield=5", "", 1, "elastic would start"),
        ("A.h5 --load a.csv --start-s yeild=5", "", 2, "Use 'yield'"),
        ("A.h5 --load a.csv --start-s yield=nan", "", 2, "Give seconds"),
        ("A.h5 --load a.csv --figure f.jpg", "", 2, ".png"),
        ("A.h5 --load a.csv --figure a.csv", "", 2, "both an input"),
        (
            "A.h5 --load t.csv --figure f.png",
            "time_s,load_n\n" + "\n".join(f"{n},{n * (n < 90)}" for n in range(99)),
            1,
            "t.csv: the load rises in a straight line",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_one_message_and_no_output(aecli, folder, line, table, code, finding):
    (folder / "t.csv").write_text(table)
    before = set(folder.iterdir())
    assert finding in aecli("label", *line.split(), "-o", "out.h5", code=code).err
    assert set(folder.iterdir()) == before


def test_a_manifests_curve_is_never_the_output(aecli):
    result = aecli("label", "A.h5", "-o", "a.csv", "--manifest", "manifest.csv", code=2)
    assert "both an input" in result.err


def test_hits_without_times_take_a_manifest_but_no_stages(aecli, folder):
    hits_file(folder / "A.h5", {"counts": [1.0, 2]})
    aecli("label", "A.h5", "-o", "out.h5", "--manifest", "manifest.csv")
    assert read()[1].labels == ["rock", "water"]
    assert "no times" in aecli("label", "A.h5", "-o", "out.h5", "--load", "a.csv", code=1).err


def test_memory_does_not_grow_with_the_hits(folder):
    peaks = []
    for count in (70_000, 280_000):
        table = {"time_s": np.linspace(0, 100, count), "amplitude_db": np.full(count, 50.0)}
        hits_file(folder / "A.h5", table)
        tracemalloc.start()
        label("A.h5", "out.h5", LabelSettings(manifest="manifest.csv"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_measured_pla_has_no_compaction_and_fails_in_its_rupture(data):
    study = data / "pla-tension"
    acquire(sorted(study.glob("Datos_EA/*/*.tradb")), "in.h5")
    label("in.h5", "hand.h5", LabelSettings(stages=study / "stages.csv"))
    table, by_author, _ = read("hand.h5")
    assert set(table["stage"]) == {"before_rupture", "rupture"}

    settings = LabelSettings(manifest=study / "manifest.csv")
    result = label("in.h5", "out.h5", settings)
    offsets_s = result.clock_offsets_s
    assert set(result.loadings["loading"]) == {"monotonic"} and not any(
        result.loadings["clock_doubt"]
    )
    stages = read()[1].stages
    assert [stage.name for stage in stages] == ["elastic", "yield", "post_peak"] * 17
    assert all(-1 < offset_s < 16 for offset_s in offsets_s.values())
    ruptures = {stage.specimen: stage for stage in by_author.stages if stage.name == "rupture"}
    for last in stages[2::3]:
        assert ruptures[last.specimen].start_s < last.end_s < ruptures[last.specimen].end_s


def test_a_measured_fatigue_load_gives_cycles_but_no_stages(aecli, data):
    acquire([data / "mistras/260114-4ch-1para__2.DTA"], "in.h5")
    assert "5 cycles" in aecli("label", "in.h5", "-o", "out.h5").err
    table = read()[0]
    assert np.isnan(table["time_to_peak_s"]).all()
    assert (
        "stage" not in table and 0.1 < np.nanmin(table["load_v"]) < np.nanmax(table["load_v"]) < 7.3
    )


def test_a_specimen_with_no_stages_is_counted_as_without(folder):
    (folder / "s.csv").write_text("specimen,stage,start_s,end_s\nA,early,0,43\n")
    assert label("AB.h5", "out.h5", LabelSettings(stages="s.csv")).without_stage == 4
    assert (read()[0]["stage"] == "").sum() == 4


def test_a_replaced_label_is_reported(aecli, folder):
    hits_file(folder / "B.h5", {"rock": ["granite", "marble", ""]}, labels=["rock"])
    result = aecli("label", "B.h5", "-o", "out.h5", "--manifest", "manifest.csv")
    assert "replaces another 'rock' in 1 of 3 hits" in result.err
    assert read()[0]["rock"].tolist() == ["granite"] * 3


def test_the_clock_is_kept_through_later_steps_and_reaches_the_summary(aecli):
    aecli("label", "A.h5", "-o", "one.h5", "--load", "a.csv", "--clock-offset-s", 2.5)
    aecli("filter", "one.h5", "-o", "two.h5", "--keep", "time_s > 0")
    aecli("label", "two.h5", "-o", "out.h5", "--diameter-mm", 50)
    row = {name: column.item() for name, column in read()[2]["loading"].items()}
    assert (row["loading"], row["clock_offset_s"], row["clock_source"]) == (
        "monotonic",
        2.5,
        "given",
    )
    assert summarize("out.h5", "summary.h5").specimens["clock_offset_s"] == 2.5
