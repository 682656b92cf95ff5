"""Simulated studies in which a model knows nothing, or less than it seems to."""

import html
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import aecli as api
from aecli.report.answer import against_baselines
from benchmarks.trials import baselines, emitters, runner, verdicts
from benchmarks.trials.emitters import Rig, features, hits, loaded, steady

QUICK = {"c": (1.0,), "gamma": (1.0,)}
PLAIN = {"forest": False, "importance": False}
RIG = Rig(events=80)
PITCHES = ("peak_frequency_hz", "average_frequency_hz")


def trained(data, **settings):
    model = data[0].with_name("m.h5") if isinstance(data, list) else data.with_name("m.h5")
    return model, api.train_svm(data, model, api.SvmSettings(**QUICK | settings))


def watched(model, table, alarm):
    """The alarms that `monitor` raises on a table, and the verdicts of `predict`."""
    source = model.with_name("new.csv")
    table.drop(columns=["stage", "share"], errors="ignore").to_csv(source, index=False)
    settings = api.MonitorSettings(model=model, alarm=(alarm,), follow=False)
    alarms = api.monitor(source, model.with_name("live.h5"), settings).alarms
    return alarms, api.predict(model, source, model.with_name("p.h5")).verdicts


def test_steady_hits_beat_neither_the_clock_and_count_nor_its_alarm(aecli, tmp_path):
    random, files = np.random.default_rng(0), []
    for number in range(6):
        start_s, time_s = random.uniform(0, 600), np.arange(0, 310, 0.5)
        load = {"Time (s)": start_s + time_s, "Load (kN)": np.where(time_s <= 300, time_s, 2)}
        pd.DataFrame(load).to_csv(tmp_path / "load.csv", index=False)
        table = steady(random, RIG).assign(time_s=lambda own, at=start_s: own["time_s"] + at)
        files.append(tmp_path / f"s{number}.h5")
        labels = api.LabelSettings(load=tmp_path / "load.csv", clock_offset_s=0, find_stages=False)
        api.label(features([table], tmp_path / f"t{number}.h5"), files[-1], labels)
    model, scores, page = trained(files, target="load_share")[0], tmp_path / "e.h5", tmp_path / "r"
    flags = ("--folds", 3, "--no-forest", "--alarm", "predicted > 0.8", "--report", page)
    said = aecli("evaluate", model, *files, "-o", scores, "--no-importance", *flags).out
    for text in (said, html.unescape(page.read_text("utf-8"))):
        assert "count of events scores" in text and "so the model has not beaten it" in text
        assert "by clock and count for 6, so the alarm has not beaten that" in text
    table = api.read_table(scores, "scores").set_index(["model", "score"])["value"]
    error = table.xs("mean_absolute_error", level="score")
    assert error["clock_and_count"] < error["m"] < error["elapsed_time"] / 3
    assert error["m"] == api.info(scores)["mean_absolute_error"]


def test_the_clock_and_count_of_the_pla_tests_is_as_strong_as_a_plain_script(data, tmp_path):
    study = data / "pla-tension"
    labels = api.LabelSettings(manifest=study / "manifest.csv", align_failure=True)
    for row in pd.read_csv(study / "manifest.csv").itertuples():
        api.acquire(study / row.file, tmp_path / "raw", api.AcquireSettings(specimen=row.specimen))
        api.label(tmp_path / "raw", tmp_path / "hits", labels)
        with api.HitsFile(tmp_path / "hits") as file:
            table = pd.DataFrame(file.table(["specimen", "time_s", "channel", "counts", "stage"]))
        table.to_csv(tmp_path / f"{row.specimen}.csv", index=False)
    api.acquire(pd.concat(map(pd.read_csv, sorted(tmp_path.glob("*.csv")))), tmp_path / "hits")
    api.extract(tmp_path / "hits", tmp_path / "f.h5")
    model, _ = trained(tmp_path / "f.h5", target="stage", features=("recent_3_rate_hz",))
    scoring = api.EvaluateSettings(folds=5, **PLAIN)
    (found,) = api.evaluate(model, tmp_path / "f.h5", tmp_path / "e.h5", scoring).models
    # scikit-learn's SVM has 0.74 on the time, and 0.84 on the time and the events so far.
    assert found.baselines["clock_and_count"].balanced_accuracy > 0.8


def test_a_selection_on_noise_gets_an_own_score_of_chance_and_gives_no_verdicts(tmp_path):
    names, scores, firm = tuple(f"f{index}" for index in range(40)), [], []
    for random in map(np.random.default_rng, range(5)):
        noise = [random.normal(random.normal(size=40), 1, (20, 40)) for _ in range(16)]
        tables = [
            pd.DataFrame(each, columns=names).assign(
                time_s=np.arange(20.0), counts=5, y="ab"[n % 2]
            )
            for n, each in enumerate(noise)
        ]
        data, held_out = features(tables, tmp_path / "s.h5"), ("s12", "s13", "s14", "s15")
        selecting = api.SelectSettings(features=names, keep=4, target="y", test_specimens=held_out)
        api.select(data, tmp_path / "selection.h5", selecting)
        path, model = trained(data, selection=tmp_path / "selection.h5")
        scores.append(model.validation.score)
        firm.extend(api.predict(path, data, tmp_path / "p.h5").verdicts["verdict"] != "undecided")
    assert np.mean(scores) == pytest.approx(0.5, abs=0.1)  # with one selection for all folds, 0.8
    assert np.mean(firm) <= 0.2


def test_a_skewed_number_is_not_learnt_by_naming_its_median(tmp_path):
    random = np.random.default_rng(0)
    tables = [steady(random, RIG) for _ in range(9)]
    tables = [each.assign(y=random.lognormal(0, 1.5, len(each))) for each in tables]
    model, _ = trained(
        data := features(tables, tmp_path / "s.h5"), target="y", features=("counts",)
    )
    (found,) = api.evaluate(
        model, data, tmp_path / "e.h5", api.EvaluateSettings(folds=3, **PLAIN)
    ).models
    assert "beats" not in against_baselines(found)[0]


@pytest.mark.parametrize(
    ("other", "named", "tested"),
    [
        ({"threshold_db": 45}, "lowest amplitude 45.0 dB against 40.0 dB", set()),
        ({"channels": 2}, "number of channels 2 against 4", {"tensile_share"}),
    ],
)
def test_a_setup_that_no_file_states_is_read_from_the_hits(aecli, tmp_path, other, named, tested):
    random, dry = np.random.default_rng(0), replace(RIG, channels=4, whole_db=True)
    rigs = {"dry": dry, "wet": replace(dry, **other)}
    tables = [steady(random, rigs[state]).assign(state=state) for state in rigs for _ in range(4)]
    data, model = features(tables, tmp_path / "s.h5"), tmp_path / "m.h5"
    train = ("train-svm", data, "-o", model, "--target", "state", "--c", 1, "--gamma", 1)
    assert (
        f"s04, s05, s06, s07 differ from s00, s01, s02, s03: {named}" in aecli(*train, code=1).err
    )
    aecli(*train, "--allow-mismatch")
    said = aecli("evaluate", model, data, "-o", tmp_path / "e.h5", "--no-importance").out
    assert "The score may come from the set-up" in said and named in said
    api.acquire(tables[0], new := tmp_path / "new.h5")
    for command in (("predict", model, new), ("monitor", new, "--model", model)):
        assert "may have learnt the set-up" in aecli(*command, "-o", tmp_path / "o.h5").err
    summary = api.summarize(data, tmp_path / "summary.h5", api.SummarizeSettings(by="state"))
    tests = pd.DataFrame(summary.comparisons).dropna(subset="p_value")["quantity"]
    assert set(tests[~tests.str.startswith(("band_share", "b_value"))]) == tested
    assert any(named in note for note in summary.notes)


def test_clustering_does_not_erase_a_mismatch(aecli, tmp_path):
    random, files = np.random.default_rng(0), []
    for name in ("a1", "a2", "b1", "b2"):
        files.append(features([steady(random, RIG).assign(y=name[0])], tmp_path / f"{name}.h5"))
        if name[0] == "b":
            api.filter(files[-1], tmp_path / name, api.FilterSettings(keep=("counts >= 3",)))
            files[-1] = tmp_path / name
    pooled, again, named = tmp_path / "c.h5", tmp_path / "d.h5", "filter counts >= 3"
    assert named in aecli("cluster", *files, "-o", pooled, code=1).err
    aecli("cluster", *files, "-o", pooled, "--allow-mismatch", "--clusters", 2)
    aecli("filter", pooled, "-o", again, "--keep", "time_s < 250")
    for path in (pooled, again):
        assert named in aecli("train-svm", path, "-o", tmp_path / "m", "--target", "y", code=1).err


def test_one_odd_specimen_is_pooled_scored_and_named(aecli, tmp_path):
    random = np.random.default_rng(0)
    tables = [steady(random, RIG, pitch=1 + n % 2).assign(y="ab"[n % 2]) for n in range(7)]
    tables.append(steady(random, replace(RIG, events=400)).assign(y="b"))  # it sounds like an a
    files = [features([each], tmp_path / f"s{n}.h5") for n, each in enumerate(tables)]
    api.filter(files.pop(), tmp_path / "odd.h5", api.FilterSettings(keep=("counts >= 2",)))
    files, scores = [*files, tmp_path / "odd.h5"], tmp_path / "e.h5"
    model, _ = trained(files, target="y", split="none")
    result = aecli("evaluate", model, *files, "-o", scores, "--folds", 4, "--no-forest")
    assert "specimen s700 differs" in result.err and "filter counts >= 2" in result.err
    for said in (result.out, aecli("info", scores).out):
        assert "s700 dominates and drags the pooled score: it holds" in said
    facts, table = api.info(scores), api.read_table(scores, "specimens").set_index("specimen")
    assert table["remark"].dropna().index.tolist() == ["s700"]
    assert facts["specimen_mean_accuracy"] == pytest.approx(table["accuracy"].mean())
    rest = api.read_table(scores).query("specimen != 's700'")
    recalls = (rest["truth"] == rest["predicted"]).groupby(rest["truth"]).mean()
    assert table["score_without"]["s700"] == pytest.approx(recalls.mean())


def test_a_wrong_gain_raises_no_alarm_and_is_named(tmp_path, caplog):
    random = np.random.default_rng(0)
    tables = [steady(random, RIG, pitch=1 + n % 2).assign(y="ab"[n % 2]) for n in range(8)]
    model, _ = trained(features(tables, tmp_path / "s.h5"), target="y", split="none")
    new = steady(random, RIG, pitch=2)
    alarms, found = watched(model, new, "predicted == b")
    assert alarms and found["verdict"].tolist() == ["b"] and "CANNOT" not in caplog.text
    for gain_db in (10, 20, -20):
        louder = new.assign(amplitude_db=new["amplitude_db"] + gain_db)
        louder["absolute_energy_aj"] *= 10 ** (gain_db / 10)
        caplog.clear()
        alarms, found = watched(model, louder, "predicted in a,b")
        assert not alarms and found["verdict"].tolist() == ["undecided"]
        assert f"begin at {40 + gain_db} dB and the training data's at 40 dB" in found["doubt"][0]
        assert "THE MODEL CANNOT JUDGE new" in caplog.text


def test_few_hits_just_above_the_threshold_are_no_other_gain(tmp_path):
    random = np.random.default_rng(0)
    tables = [steady(random, RIG, ring=1 + n % 2).assign(y="ab"[n % 2]) for n in range(8)]
    for table in tables:
        table.loc[:3, "amplitude_db"] = 40
    model, _ = trained(features(tables, tmp_path / "s.h5"), target="y", split="none")
    new = steady(random, Rig(events=150), ring=2)
    new.loc[new["amplitude_db"] < 41.8, "amplitude_db"] = 41.8
    assert watched(model, new, "predicted == b")[1]["verdict"].tolist() == ["b"]


@pytest.mark.parametrize(("gain_db", "strays"), [(3, 0), (-4, 0), (5, 2), (8, 2)])
def test_a_small_error_of_gain_shows_despite_strays(tmp_path, gain_db, strays):
    random, rig = np.random.default_rng(0), Rig(events=150)
    tables = [steady(random, RIG, ring=1 + n % 2).assign(y="ab"[n % 2]) for n in range(8)]
    model, _ = trained(features(tables, tmp_path / "s.h5"), target="y", split="none")
    new = steady(random, rig, ring=2)
    new["amplitude_db"] += gain_db
    new["absolute_energy_aj"] *= 10 ** (gain_db / 10)
    new.loc[[70, 110][:strays], "amplitude_db"] = 40
    alarms, found = watched(model, new, "predicted in a,b")
    assert not alarms and f"begin at {40 + gain_db} dB" in found["doubt"][0]


def test_a_model_can_do_without_an_input_only_if_it_does_not_rely_on_it(tmp_path):
    random = np.random.default_rng(0)

    def specimen(pitch):
        table = steady(random, RIG)
        return table.assign(peak_frequency_hz=pitch * table["peak_frequency_hz"], y=f"x{pitch}")

    tables = [specimen(1 + n % 2) for n in range(6)]
    model, _ = trained(features(tables, tmp_path / "s.h5"), target="y", split="none")
    alarms, found = watched(model, specimen(2).drop(columns="peak_frequency_hz"), "predicted == x1")
    assert not alarms and found["doubt"].tolist() == ["it lacks inputs of the model"]
    found = watched(model, specimen(2).drop(columns="rise_time_s"), "predicted == x1")[1]
    assert found["verdict"].tolist() == ["x2"]
    found = watched(model, specimen(2)[:5], "predicted == x1")[1]
    assert found["verdict"].tolist() == ["undecided"]


@pytest.mark.parametrize(
    ("labels", "split"),
    [("aabb", None), ("aab", "none"), ("aaaabbbbc", "none"), ("aaaabbbb", "random")],
)
def test_a_model_that_learnt_its_specimens_gives_no_verdicts_on_new_ones(tmp_path, labels, split):
    """Every specimen has a pitch of its own, and those of a and b lie in turn."""
    random = np.random.default_rng(0)
    places = [2 * labels[:n].count(y) + {"a": 0, "b": 1, "c": 8}[y] for n, y in enumerate(labels)]
    tables = [
        steady(random, RIG, pitch=1.5**place).assign(y=y)
        for place, y in zip(places, labels, strict=True)
    ]
    data = features(tables, tmp_path / "s.h5")
    path, model = trained(data, target="y", split=split, gamma=(3.0,), features=PITCHES)
    assert model.validation.score > 0.7 and model.validation.beats_guessing
    assert "training specimens" in watched(path, tables[0], "predicted == a")[1]["doubt"][0]
    own = pd.DataFrame(api.predict(path, data, tmp_path / "p.h5").verdicts).set_index("specimen")
    assert "undecided" not in own["verdict"][list(model.split.train_specimens)].tolist()


def test_one_class_of_one_specimen_does_not_silence_a_sound_model(tmp_path):
    random, pitches = np.random.default_rng(0), {"a": 1, "b": 2, "c": 4}
    tables = [steady(random, RIG, pitch=pitches[y]).assign(y=y) for y in "aaabbbc"]
    model, _ = trained(features(tables, tmp_path / "s.h5"), target="y")
    assert watched(model, steady(random, RIG, pitch=2), "predicted == b")[1]["verdict"][0] == "b"


def test_a_new_test_is_not_cut_off_at_the_times_of_the_training_tests(tmp_path):
    random = np.random.default_rng(0)
    tables = [steady(random, RIG, pitch=1 + n % 2).assign(y="ab"[n % 2]) for n in range(6)]
    cutting = api.FilterSettings(keep=("time_s < 200", "counts > 2"))
    api.filter(features(tables, tmp_path / "s.h5"), data := tmp_path / "cut.h5", cutting)
    model, _ = trained(data, target="y", split="none")
    found = watched(model, new := steady(random, RIG), "predicted == b")[1]
    assert found["hits"][0] == len(api.read_table(tmp_path / "live.h5")) == sum(new["counts"] > 2)


def test_monitor_refuses_the_absent_inputs_that_predict_refuses(aecli, tmp_path):
    random = np.random.default_rng(0)
    tables = [steady(random, RIG, pitch=1 + n % 2).assign(y="ab"[n % 2]) for n in range(4)]
    inputs = ("counts", "peak_frequency_hz")
    model, _ = trained(features(tables, tmp_path / "s.h5"), target="y", features=inputs)
    steady(random, RIG).drop(columns="counts").to_csv(source := tmp_path / "new.csv", index=False)
    for command in (("predict", model, source), ("monitor", source, "--model", model)):
        error = aecli(*command, "-o", tmp_path / "out.h5", code=1).err
        assert "new.csv: specimen new has no value for the model's input counts" in error


def test_a_specimen_that_was_never_loaded_is_undecided_and_raises_no_alarm(tmp_path, caplog):
    random, rig = np.random.default_rng(0), Rig(events=150)
    data = features([loaded(random, rig, speeding=0.5) for _ in range(8)], tmp_path / "s.h5")
    model, _ = trained(data, target="share", split="none")
    alarms, found = watched(model, ordinary := loaded(random, rig, 0.5), "predicted > 0.8")
    assert 0.7 < ordinary.query(f"time_s >= {alarms[0].time_s}")["share"].iloc[0] < 0.95
    assert "undecided" not in found["verdict"]
    idle = hits(random, rig, np.cumsum(random.exponential(1 / 0.6, 200)))
    alarms, found = watched(model, idle, "predicted > 0.8")
    assert not alarms and set(found["verdict"]) == {"undecided"} and found["estimate"].max() > 0.9
    assert "steady rate" in found["doubt"][0] and "steady rate" in caplog.text
    for kind in emitters.NOISES * 3:
        idle = hits(random, rig, emitters.noise_times(random, kind, 150, rig.duration_s))
        alarms, found = watched(model, idle, "predicted > 0.8")
        assert not alarms and set(found["verdict"]) == {"undecided"}, kind


def test_a_running_maximum_does_not_make_a_specimen_unfamiliar(tmp_path):
    random = np.random.default_rng(0)
    tables = [loaded(random, RIG, speeding=0.9) for _ in range(10)]
    inputs = ("recent_30_rate_hz", "recent_highest_amplitude_db")
    model, _ = trained(features(tables, tmp_path / "s.h5"), target="stage", features=inputs)
    new = loaded(random, RIG, speeding=0.9)
    new.loc[3, "amplitude_db"] = 110
    assert watched(model, new, "predicted == yield")[1]["familiar"].all()


def test_a_number_beyond_the_training_range_is_undecided(tmp_path):
    random = np.random.default_rng(0)

    def study(values, name):
        tables = [steady(random, RIG, pitch=np.exp(-y / 100)).assign(y=y) for y in values]
        return features(tables, tmp_path / name)

    model, _ = trained(study(np.linspace(0, 60, 10), "s.h5"), target="y", split="none")
    found = api.predict(
        model, study([15, 30, 45, 85, 100, -30], "n.h5"), tmp_path / "p.h5"
    ).verdicts
    assert (found["verdict"] == "undecided").tolist() == [False] * 3 + [True] * 3
    np.testing.assert_allclose(found["estimate"][:3], [15, 30, 45], atol=10)


@pytest.mark.parametrize(("subject", "seeds"), [(baselines, [0]), (verdicts, range(12))])
def test_the_first_trials_are_not_wrong(subject, seeds):
    outcomes = list(runner.run(subject.SUBJECT, seeds).values())
    assert runner.share(outcomes, "wrong") == 0 and runner.share(outcomes, "right") > 0.25
