import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from aecli.errors import AecliError
from aecli.records.location import PLACE, Geometry, Located
from aecli.records.meta import Meta
from aecli.settings.label import LabelSettings
from aecli.settings.results import SummarizeSettings
from aecli.simulation.loading import Compression
from aecli.steps.acquire import acquire
from aecli.steps.export import read_table
from aecli.steps.labelling.label import label
from aecli.steps.summaries.summarize import summarize
from aecli.store.events import EventsFile, write_events
from tests.builders import history, hits_file

ROCKS = {
    "g1": "granite",
    "g2": "granite",
    "g3": "granite",
    "m1": "tuff",
    "m2": "tuff",
    "m3": "tuff",
}
STRENGTHS_PA = dict(zip(ROCKS, (150e6, 160e6, 155e6, 50e6, 45e6, 52e6), strict=True))


def simulated_hits(rng, count, threshold_db=40):
    return {
        "time_s": np.sort(100 * rng.random(count) ** 0.5),
        "amplitude_db": threshold_db + rng.exponential(20 / np.log(10) / 1.2, count),
        "threshold_v": np.full(count, 1e-6 * 10 ** (threshold_db / 20)),
        "counts": rng.integers(1, 90, count).astype(float),
        "absolute_energy_aj": rng.lognormal(5, 2, count),
        "ra_s_per_v": rng.lognormal(-4, 1, count),
        "average_frequency_hz": rng.uniform(5e4, 3e5, count),
        "peak_frequency_hz": rng.uniform(5e4, 4e5, count),
    }


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Six simulated tests of two rocks, labelled with their curves and dimensions."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    rows = [f"{name},{name}.csv,{rock},50,100" for name, rock in ROCKS.items()]
    (folder / "m.csv").write_text("\n".join(["specimen,load,rock,diameter_mm,length_mm", *rows]))
    for name, strength_pa in STRENGTHS_PA.items():
        curve = Compression(100, strength_pa, 0.1, 0.3, 0.75, 2, 2, 0.5).record(rng, 1000)
        pd.DataFrame(curve).drop(columns="stress_pa").to_csv(folder / f"{name}.csv", index=False)
        hits = simulated_hits(rng, rng.integers(800, 1200))
        hits_file(
            folder / "in.h5", hits | {"specimen": [name] * len(hits["time_s"])}, kind="features"
        )
        settings = LabelSettings(manifest=folder / "m.csv", clock_offset_s=0)
        label(folder / "in.h5", folder / f"{name}.h5", settings)
    return [folder / f"{name}.h5" for name in ROCKS]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_summary_agrees_with_plain_pandas(study):
    summarize(study, "out.h5", SummarizeSettings(band_edges_hz=(1e5, 2.5e5), completeness_db=42))
    hits = pd.concat(map(read_table, study))
    hits["tensile"] = hits.average_frequency_hz / 1e3 > 10 * hits.ra_s_per_v * 1e3
    hits["middle"] = hits.peak_frequency_hz.between(1e5, 2.5e5)
    hits["excess"] = (hits.amplitude_db - 42).where(hits.amplitude_db >= 41.999) / 20
    for table, keys in (("specimens", ["specimen"]), ("stages", ["specimen", "stage"])):
        expected = hits[hits.stage.fillna("") != ""] if "stage" in keys else hits
        expected = expected.groupby(keys).agg(
            rock=("rock", "first"),
            hits=("time_s", "size"),
            total_counts=("counts", "sum"),
            total_energy_aj=("absolute_energy_aj", "sum"),
            highest_amplitude_db=("amplitude_db", "max"),
            tensile_share=("tensile", "mean"),
            band_share_100k_250k=("middle", "mean"),
            b_value=("excess", lambda m: np.log10(np.e) / m.mean() if m.count() >= 50 else np.nan),
        )
        found = read_table("out.h5", table).set_index(keys).sort_index()
        pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False)
    np.testing.assert_allclose(found.hit_rate_hz, found.hits / (found.end_s - found.start_s))
    spans_s = hits.groupby("specimen").time_s.agg(np.ptp)
    np.testing.assert_allclose(
        read_table("out.h5").hit_rate_hz, hits.groupby("specimen").size() / spans_s
    )


def test_peak_modulus_and_boundaries_are_those_of_the_simulated_curves(study):
    table = summarize(study, "out.h5").specimens
    strengths_pa = np.array(list(STRENGTHS_PA.values()))
    np.testing.assert_allclose(table["peak_stress_pa"], strengths_pa, rtol=0.01)
    np.testing.assert_allclose(table["peak_load_n"], strengths_pa * np.pi * 0.025**2, rtol=0.01)
    np.testing.assert_allclose(table["modulus_pa"], strengths_pa / 4e-3, rtol=0.02)
    np.testing.assert_allclose(table["peak_strain"], 1.55 * 4e-3, rtol=0.08)  # the top is flat
    np.testing.assert_allclose(table["elastic_start_load_share"], 0.3, atol=0.05)
    np.testing.assert_allclose(table["yield_start_load_share"], 0.75, atol=0.05)


def test_groups_are_compared_by_their_specimens(study):
    summary = summarize(study, "out.h5", SummarizeSettings(by="Rock"))
    granite, tuff = np.split(summary.specimens["peak_stress_pa"], 2)
    groups = read_table("out.h5", "groups").set_index(["quantity", "group"])
    interval = groups.loc[("peak_stress_pa", "tuff"), ["interval_low", "interval_high"]]
    assert tuple(interval) == pytest.approx(stats.t.interval(0.95, 2, tuff.mean(), stats.sem(tuff)))
    tests = read_table("out.h5", "comparisons").set_index("quantity")
    strength = tests.loc["peak_stress_pa"]
    assert strength.p_value == pytest.approx(stats.ttest_ind(granite, tuff, equal_var=False).pvalue)
    assert strength.specimens == 6 and strength.effect_size > 0.95
    assert 5 * strength.p_value < strength.p_corrected < 0.01
    assert tests.p_corrected["b_value"] > 0.05


def test_too_few_specimens_get_means_and_no_p_value(study):
    summary = summarize(study[1:], "out.h5", SummarizeSettings(by="rock"))
    assert np.isnan(summary.comparisons["p_value"]).all()
    assert np.isfinite(summary.groups["mean"]).all()
    assert any("too few specimens" in note for note in summary.notes)


def test_stages_are_compared_within_each_specimen(study):
    summary = summarize(study, "out.h5", SummarizeSettings(by="stage"))
    assert summary.groups["group"][:4].tolist() == ["compaction", "elastic", "yield", "post_peak"]
    rate = read_table("out.h5", "comparisons").set_index("quantity").loc["hit_rate_hz"]
    assert (rate.test, rate.specimens) == ("repeated-measures ANOVA", 6) and rate.p_corrected < 0.01


def test_groups_with_other_thresholds_are_not_tested_on_their_hits(folder):
    rng = np.random.default_rng(0)
    for name, rock in ROCKS.items():
        count, threshold_db = (900, 40) if rock == "tuff" else (300, 50)
        hits = simulated_hits(rng, count := count + rng.integers(20), threshold_db)
        hits_file(folder / f"{name}.h5", hits | {"rock": [rock] * count}, labels=["rock"])
    summary = summarize(sorted(folder.iterdir()), "out.h5", SummarizeSettings(by="rock"))
    tested = summary.comparisons["quantity"][np.isfinite(summary.comparisons["p_value"])]
    assert tested.tolist() == ["b_value", "b_positive"]
    assert np.isnan(summary.specimens["peak_load_n"]).all() and not summary.stages


def test_rates_and_b_values_count_an_event_once(folder):
    events = simulated_hits(np.random.default_rng(0), 500) | {"event": np.arange(500)}
    hits = {name: np.repeat(values, 3) for name, values in events.items()}
    hits["channel"] = np.tile([1, 2, 3], 500)
    hits["amplitude_db"] = hits["amplitude_db"] - np.tile([5, 0, 9], 500)
    once, thrice = (
        summarize(hits_file(folder / "in.h5", table), "out.h5").specimens
        for table in (events, hits)
    )
    assert (thrice["hits"], thrice["events"]) == (1500, 500)
    for name in ("event_rate_hz", "b_value", "b_error"):
        assert thrice[name] == pytest.approx(once[name])


def test_events_keep_their_picks_when_labelled_and_join_their_specimens_row(study, folder):
    events = {
        "specimen": np.full(3, "G1"),
        "time_s": np.array([20.0, 43, 65]),
        "event": np.arange(3),
        "hits": np.array([4, 5, 6]),
        "status": np.array(["located", "located", "poor_fit"]),
        "mechanism": np.array(["tensile", "shear", ""]),
    } | dict.fromkeys(("x_m", "y_m", "z_m", "error_m"), np.array([0, 0, np.nan]))
    picks = {"event": np.repeat(events["event"], events["hits"]), "channel": np.arange(15)}
    picks["hit_id"] = np.arange(15)
    sensors = {"channel": np.arange(3)} | dict.fromkeys(PLACE, np.zeros(3))
    located = Located({"G1": Geometry(sensors)}, {"specimen": np.array(["G1"])})
    meta = Meta(simulated=True, labels=["status", "mechanism"])
    write_events("in.h5", [(events, picks)], lambda: located, meta, {}, history())
    label(
        "in.h5", "events.h5", LabelSettings(manifest=study[0].with_name("m.csv"), clock_offset_s=0)
    )
    with EventsFile("events.h5") as file:
        assert file.table()["stage"].tolist() == ["compaction", "elastic", "yield"]
        assert file.picks(1)["channel"].tolist() == [4, 5, 6, 7, 8]
        assert list(file.located.geometries) == ["g1"]
    alone = summarize("events.h5", "out.h5").specimens
    assert (alone["events"], alone["hits"], alone["event_rate_hz"]) == (
        3,
        15,
        pytest.approx(3 / 45),
    )
    both = summarize([study[0], "events.h5"], "out.h5").specimens
    assert (both["events"], both["located_events"], both["tensile_event_share"]) == (3, 2, 0.5)
    assert both["hits"] == len(read_table(study[0])) and both["b_value"] > 1


def test_a_label_keeps_its_values_beside_a_quantity_of_its_name(folder):
    hits_file(folder / "in.h5", {"time_s": [1.0, 2], "events": ["few"] * 2}, labels=["events"])
    assert summarize("in.h5", "out.h5").specimens["events_label"].tolist() == ["few"]


def test_the_command_info_and_export(aecli, study):
    assert "p_corrected" in aecli("summarize", *study, "-o", "out.h5", "--by", "rock").out
    assert "mean granite" in aecli("info", "out.h5").out
    assert json.loads(aecli("info", "out.h5", "--json").out)["specimens"][0]["rock"] == "granite"
    aecli("export", "out.h5", "-o", "out.csv")
    assert pd.read_csv("out.csv").specimen.tolist() == list(ROCKS)


@pytest.mark.parametrize(
    ("settings", "finding"),
    [
        ({"by": "rok"}, "Use 'rock'"),
        ({"by": "time_s"}, "values of time_s"),
        ({"completeness_db": 30}, "weaker events are missing"),
        ({"band_edges_hz": (2e5, 1e5)}, "rising order"),
        ({"figure_format": "png"}, "does nothing"),
        ({"report": "out.pdf"}, ".html"),
        ({"figures": "out.h5"}, "the same name"),
    ],
)
def test_bad_settings_get_one_message_and_no_output(study, folder, settings, finding):
    with pytest.raises(AecliError, match=finding):
        summarize(study, "out.h5", SummarizeSettings(**settings))
    assert not list(folder.iterdir())


def test_the_summary_is_not_written_unless_its_report_is(study, folder):
    (folder / "file").touch()
    with pytest.raises(AecliError, match="cannot be written"):
        summarize(
            study[0], "out.h5", SummarizeSettings(figures="file/figures", figure_format="svg")
        )
    assert [path.name for path in folder.iterdir()] == ["file"]


def test_bad_inputs_are_refused(study, folder):
    summarize(study[0], "summary.h5")
    with pytest.raises(AecliError, match="is a summary file"):
        summarize("summary.h5", "out.h5")
    with pytest.raises(AecliError, match="same hits"):
        summarize([study[0], study[0]], "out.h5")
    with pytest.raises(AecliError, match="does nothing without RA"):
        summarize(
            hits_file(folder / "in.h5", {"counts": [1.0]}), "out.h5", SummarizeSettings(slope=5)
        )
    assert not (folder / "out.h5").exists()


def test_the_measured_granite_has_its_peak_and_a_b_value_near_1_4_before_it(data):
    acquire(data / "granite-triaxial/catalogue.csv", "in.h5")
    label("in.h5", "labelled.h5", LabelSettings(load=data / "granite-triaxial/load.csv"))
    summary = summarize("labelled.h5", "out.h5")
    assert summary.specimens["peak_load_n"] == pytest.approx(803.4e3, abs=50)
    offset_s = summary.specimens["clock_offset_s"]
    assert 1.5 < offset_s < 3  # the loudest events come so long after the press logs its drop
    assert summary.specimens["peak_time_s"] - offset_s == pytest.approx(7969.8)
    assert summary.stages["b_value"][summary.stages["stage"] == "yield"] == pytest.approx(
        1.4, abs=0.1
    )


def test_the_faintest_events_are_no_set_up_where_their_hits_are_given(folder):
    random, names = np.random.default_rng(0), np.repeat(["a", "b"], 300)
    shared = {"specimen": names, "time_s": np.tile(np.arange(300.0), 2)}
    levels_db = 40 + random.exponential(8, 600)
    hits_file(folder / "hits.h5", shared | {"amplitude_db": levels_db})
    events = shared | {"event": np.arange(600), "amplitude_db": levels_db + 6 * (names == "b")}
    events |= {"hits": np.ones(600, int), "status": np.full(600, "located")}
    events |= dict.fromkeys((*PLACE, "error_m"), np.zeros(600))
    picks = {"event": events["event"], "channel": events["hits"], "hit_id": events["event"]}
    geometry = Geometry({"channel": np.arange(3)} | dict.fromkeys(PLACE, np.zeros(3)))
    located = Located(dict.fromkeys("ab", geometry), {"specimen": np.array(["a", "b"])})
    write_events("e.h5", [(events, picks)], lambda: located, Meta(simulated=True), {}, history())
    assert "set-ups differ" in str(summarize("e.h5", "out.h5").notes)
    assert "set-ups differ" not in str(summarize([folder / "hits.h5", "e.h5"], "out.h5").notes)
