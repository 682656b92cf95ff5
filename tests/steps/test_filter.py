import numpy as np
import pandas as pd
import pytest

import aecli as api
from aecli.collection.hits import Collection
from aecli.collection.setups import conditions_of, joined, lasting_conditions, only_chooses
from aecli.records.conditions import Condition
from aecli.records.meta import Meta, Setup, Stage
from aecli.records.signals import Hits, HitSource, Waveforms
from aecli.store.hits import write_hits
from tests.builders import history

STAGES = [Stage("a", name, 20 * n, 20 * n + 20) for n, name in enumerate(("early", "mid", "late"))]


@pytest.fixture
def hits(tmp_path):
    rng, time_s = np.random.default_rng(0), np.arange(60.0)
    table = {
        "specimen": np.full(60, "a"),
        "time_s": time_s,
        "channel": rng.integers(1, 4, 60),
        "counts": np.where(time_s == 7, np.nan, rng.integers(1, 9, 60)),
        "clipped": rng.random(60) < 0.2,
        "stage": np.repeat([stage.name for stage in STAGES], 20),
        "water": np.resize(["5", "20", "100", ""], 60),
    }
    rows = [rng.integers(-n - 9, n + 9, 200 + n, np.int16) for n in range(60)]
    load = {"specimen": np.array(["a", "a"]), "time_s": np.array([0.0, 60]), "load_n": np.ones(2)}
    meta = Meta(simulated=True, labels=["stage", "water"], stages=STAGES)
    source = HitSource(meta, [Hits(table, Waveforms.from_rows(rows, 1e6, 1e-5))], {"load": load})
    write_hits(tmp_path / "hits.h5", "hits", source, history())
    return tmp_path / "hits.h5"


def test_post_peak_may_be_spelt_as_the_figures_spell_it():
    table = {"stage": np.array(["yield", "post_peak"])}
    assert Condition.parse("stage != Post-peak").holds(table).tolist() == [True, False]


@pytest.mark.parametrize("value", ["sand or gravel", "a or b < 1"])
def test_or_may_be_part_of_a_value(value):
    condition = Condition.parse(f"rock == {value!r} or rock == clay")
    table = {"rock": np.array([value, "sand", "clay"])}
    assert condition.holds(table).tolist() == [True, False, True]
    assert Condition.parse("rock == sand or gravel").columns == ["rock"]


@pytest.mark.parametrize("value", ["", "sand or gravel", "a, b", "p < q", "Young's", "(wet)", " x"])
@pytest.mark.parametrize("form", ["{0} == {1} or z == 1", "{0} in {1},b", "{0} in {1}"])
def test_a_stored_condition_means_the_same(value, form):
    table = {"p < q": np.array([value, "a", "sand", "wet", "x"]), "z": np.zeros(5)}
    condition = Condition.parse(form.format('"p < q"', f'"{value}"'))
    for each in (condition, Condition.parse(str(condition))):
        assert each.holds(table).tolist() == [True, False, False, False, False]


def test_a_specimen_is_named_and_not_numbered():
    names = np.array(["1.1", "1.10", "1.100"])
    for text in ("Specimen == 1.10", str(Condition.parse("specimen in 1.10,2.0"))):
        holds = Condition.parse(text).holds({"specimen": names, "Specimen": names})
        assert holds.tolist() == [False, True, False]
    assert Condition.parse("water == 1.10").holds({"water": names}).all()


def test_what_a_model_asks_of_a_new_test():
    lasting = {"rock != 'a; b'", "note != 'x or time_s < 1'", "channel != 3"}
    own = {"channel != 3 or specimen != b", "event != 12", "counts > 2 or time_s < 9"}
    stored = joined(str(Condition.parse(text)) for text in lasting | own)
    assert lasting_conditions(Setup((), None, {"filter": stored})) == lasting
    assert set(filter(only_chooses, own)) == {"channel != 3 or specimen != b"}


def test_files_and_models_that_stored_no_quotes_agree_with_new_ones():
    old, new = ["rock == sand or gravel", "stage != "], ["rock == 'sand or gravel'", "stage != ''"]
    assert Meta(filtering=old).filtering == new == [str(Condition.parse(each)) for each in new]
    assert conditions_of(Setup((), None, {"filter": "; ".join(old)})) == set(new)


def filtered(aecli, path, *flags, code=0):
    output = path.with_name("kept.h5")
    result = aecli("filter", path, "-o", output, *flags, code=code)
    assert output.exists() == (code == 0)
    return result, output


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ("counts >= 3", "counts >= 3"),
        ("Counts!=4.0", "counts != 4"),
        ("channel in 1, 3", "channel in (1, 3)"),
        ("time_s<1.5e1", "time_s < 15"),
        ("clipped == false", "not clipped"),
        ("stage in EARLY,late", "stage != 'mid'"),
        ("water > 5", "water in ('20', '100')"),
        ("water == 20.0", "water == '20'"),
        ("water != ''", "water.notna()"),
        ("time_s < 10 or time_s > 45", "time_s < 10 or time_s > 45"),
        ("Channel in 1,2 OR counts>6 or stage == 'mid'", "channel<3 or counts>6 or stage=='mid'"),
        ("counts < 3 or counts == nan", "counts < 3 or counts.isna()"),
    ],
)
def test_a_condition_keeps_the_rows_that_pandas_keeps(aecli, hits, condition, query):
    _, output = filtered(aecli, hits, "--keep", condition)
    wanted = api.read_table(hits).query(query).reset_index(drop=True)
    pd.testing.assert_frame_equal(api.read_table(output), wanted)


def test_all_else_is_kept_and_each_condition_is_counted(aecli, hits):
    result, output = filtered(aecli, hits, "--keep", "time_s >= 10", "--keep", "stage == late")
    assert "time_s >= 10: removed 10\nstage == late: removed 30 (10 more" in result.out
    with api.HitsFile(hits) as before, api.HitsFile(output) as after:
        np.testing.assert_equal(
            vars(after.waveforms(slice(None))), vars(before.waveforms(slice(40, None)))
        )
        np.testing.assert_equal(after.side_tables(), before.side_tables())
        assert (after.meta.stages, after.history[:-1]) == (STAGES, before.history)
        assert after.meta.filtering == ["stage == late", "time_s >= 10"]


def test_hits_can_be_kept_by_a_feature_that_is_yet_to_be_extracted(aecli, hits, tmp_path):
    _, output = filtered(aecli, hits, "--keep", "amplitude_db > 52")
    api.extract(hits, tmp_path / "features.h5")
    wanted = api.read_table(tmp_path / "features.h5").query("amplitude_db > 52")["hit_id"]
    assert 0 < len(wanted) < 60
    assert api.read_table(output)["hit_id"].tolist() == wanted.tolist()


def test_filtering_before_or_after_extract_gives_the_same_history(hits, tmp_path):
    settings, path = api.FilterSettings(keep=["channel != 2"]), tmp_path.joinpath
    api.filter(hits, path("kept.h5"), settings)
    api.extract(path("kept.h5"), path("before.h5"))
    api.extract(hits, path("all.h5"))
    api.filter(path("all.h5"), path("after.h5"), settings)
    before, after = api.read_table(path("before.h5")), api.read_table(path("after.h5"))
    pd.testing.assert_frame_equal(before, after)
    unfiltered = api.read_table(path("all.h5"))
    assert after["recent_30_rate_hz"].median() < 0.8 * unfiltered["recent_30_rate_hz"].median()


def test_a_class_that_was_merged_away_is_noticed(aecli, hits):
    merged = Collection(filtered(aecli, hits, "--recode", "stage:MID=early")[1])
    merged.require_classes_kept("stage", ("early", "late"))
    with pytest.raises(api.AecliError, match="'mid' was recoded"):
        merged.require_classes_kept("Stage", ("early", "mid", "late"))


def test_recoding_merges_and_swaps_labels_and_their_stages(aecli, hits):
    recodes = ("stage:Mid=early", "water:5=20", "water:20=5", "water:100=", "water:7=8")
    result, output = filtered(aecli, hits, *(f"--recode={each}" for each in recodes))
    assert "stage:Mid=early: recoded 20" in result.out
    assert "No hit has the water '7'" in result.err
    with api.HitsFile(output) as file:
        assert file.table()["stage"].tolist() == ["early"] * 40 + ["late"] * 20
        assert file.table()["water"][:4].tolist() == ["20", "5", "", ""]
        assert file.meta.stages == [Stage("a", "early", 0, 40), STAGES[2]]


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ((), 2, "Give --keep or --recode"),
        (("--keep", "count >= 3"), 1, "has no column 'count'. Use 'counts'"),
        (("--keep", "counts => 3"), 2, "unknown operator '=>'"),
        (("--keep", "counts"), 2, "is not a condition"),
        (("--keep", "1 < counts < 3"), 2, "more than one comparison"),
        (("--keep", "counts > 1 + 1"), 2, "not a number"),
        (("--keep", "counts == many"), 1, "holds numbers"),
        (("--keep", "stage > 1"), 1, "holds text"),
        (("--keep", "stage == middle"), 1, "Its values here: early, late, mid"),
        (("--keep", "counts > 99"), 1, "none of its 60 hits would be left: 60 fail 'counts > 99'"),
        (("--recode", "stage=late"), 2, "Write NAME:OLD=NEW"),
        (("--recode", "stag:a=b"), 1, "has no label 'stag'. Use 'stage'"),
        (("--recode", "channel:1=2"), 2, "not a label"),
        (("--recode", "stage:mid=a", "--recode", "stage:mid=b"), 2, "twice"),
    ],
)
def test_bad_input_is_refused_with_no_output(aecli, hits, flags, code, message):
    assert message in filtered(aecli, hits, *flags, code=code)[0].err
