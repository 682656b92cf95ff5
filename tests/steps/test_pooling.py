"""Files that were made, named or spelt differently, pooled for training and scoring."""

import numpy as np
import pytest

import aecli as api
from aecli.errors import AecliError, UsageError
from aecli.records.signals import Waveforms
from aecli.store.checkpoints import CheckpointFile
from tests.builders import hits_file
from tests.studies import FEATURES, feature_files


def train(files, **settings):
    settings = {"target": "rock", "c": (1.0,), "gamma": (1.0,)} | settings
    return api.train_svm(files, files[0].with_name("m.h5"), api.SvmSettings(**settings))


def scored(files, forest=False):
    model, output = files[0].with_name("m.h5"), files[0].with_name("e.h5")
    return api.evaluate(model, files, output, api.EvaluateSettings(forest=forest)).models[0]


def read(path):
    with api.HitsFile(path) as file:
        return file.table([name for name in file.columns if name != "hit_id"])


def change(path, **columns):
    """Write the file again, with `columns` and so with new identities."""
    table = read(path)
    table |= {name: np.resize(values, len(table["rock"])) for name, values in columns.items()}
    return hits_file(path, table, kind="features")


@pytest.fixture
def files(tmp_path):
    """a0, a1, a2, b0, b1 and b2, whose features say nothing of their class."""
    return feature_files(tmp_path, "ab", specimens=3, effect=0)


def test_features_that_one_class_lacks_teach_neither_model_nor_forest(files):
    for path in files[:3]:
        change(path, skewness=np.nan, spectral_skewness=np.nan)
    assert train(files).scaling.features == ("amplitude_db",)
    evaluation = scored(files, forest=True)
    assert evaluation.scores.balanced_accuracy < 0.65
    assert evaluation.baselines["forest"].balanced_accuracy < 0.65
    assert train(files, features=FEATURES).scaling.features == FEATURES
    change(files[3], amplitude_db=np.nan)
    with pytest.raises(AecliError, match="absent from a0, a1, a2, b0"):
        train(files)


def test_a_file_of_unknown_rate_does_not_excuse_two_that_differ(files):
    change(files[1], sample_rate_hz=1e6)
    change(files[4], sample_rate_hz=5e6)
    with pytest.raises(AecliError, match="5,000,000 Hz against 1,000,000 Hz"):
        train(files)


def test_a_class_has_one_spelling_across_files_and_that_of_the_model(files):
    for path, name in zip(files, ["25", "25.0", 25.0, "Dry", "dry", "DRY"], strict=True):
        change(path, rock=name)
    model = train(files)
    assert (model.classes, model.split.method) == (("25", "Dry"), "specimen")
    new = change(files[5], specimen="new", time_s=1.0)
    assert set(scored([new]).hits["truth"]) == {"Dry"}
    assert "No scored hit is of class 25" in scored([new]).caveat


def test_one_specimen_under_two_names_in_one_table_is_refused(files):
    tables = [read(path) for path in files]
    tables.append(tables[0] | {"specimen": np.full(40, "copy")})
    joined = {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
    with pytest.raises(AecliError, match="specimens a0 and copy have the same hits"):
        train([hits_file(files[0], joined, kind="features")])


def test_a_row_alike_by_chance_neither_trains_twice_nor_hides_its_specimen(files):
    table, other = read(files[0]), read(files[1])
    for name in ("time_s", *FEATURES):
        table[name][0] = other[name][0]
    hits_file(files[0], table, kind="features")
    assert train(files, test_specimens=("a0", "b0")).class_counts == (80, 80)
    assert scored(files).specimens["hits"].tolist() == [39, 40]


def test_tables_of_unknown_columns_on_one_clock_are_different_hits(files):
    for seed, path in enumerate(files):
        table = {"time_s": np.arange(40.0), "own": np.random.default_rng(seed).random(40)}
        hits_file(path, table | {"rock": read(path)["rock"]}, kind="features")
    assert train(files, features=("own",)).class_counts == (80, 80)


@pytest.mark.parametrize("split", ["specimen", "blocks", "random"])
def test_training_hits_listed_anew_are_not_scored(files, split):
    name = train(files, split=split).split.train_specimens[0]
    again = change(files[0].with_name(f"{name}.h5"), time_s=np.nan, specimen=name.upper())
    with pytest.raises(AecliError, match="specimens that did"):
        scored([again])


def test_absurd_values_count_as_missing_and_flags_as_numbers(files):
    for path in files:
        skewness = np.r_[1e308, -9.9e37, np.inf, read(path)["skewness"][3:]]
        change(path, skewness=skewness, clipped=[True, False], rms_v=[1e-300, 2e-300])
    scaling = train(files, features=("skewness", "clipped", "rms_v")).scaling
    assert scaling.features == ("skewness", "clipped")
    assert scaling.scale == pytest.approx([1, 0.5], abs=0.2)
    assert scored(files, forest=True).baselines["forest"].confusion.sum() == 80
    with pytest.raises(UsageError, match="'specimen' is a name"):
        train(files, features=("specimen",))


def test_a_split_that_cannot_be_had_is_refused_by_its_flag(files, tmp_path):
    with pytest.raises(AecliError, match="--test-specimens holds out all of class 'a'"):
        train(files, test_specimens=("a0", "a1", "a2"))
    api.select(files, tmp_path / "s.h5", api.SelectSettings(target="rock"))
    with pytest.raises(UsageError, match="--test-share says otherwise"):
        train(files, selection=tmp_path / "s.h5", test_share=0.6)


def test_another_projection_does_not_resume_a_checkpoint(files, tmp_path, monkeypatch):
    from aecli.steps.modelling import train as step

    runs = []
    monkeypatch.setattr(
        step, "CheckpointFile", lambda path, run: runs.append(run) or CheckpointFile(path, run)
    )
    for components in (2, 2, 3):
        settings = api.SelectSettings(target="rock", method="pca", components=components)
        api.select(files, tmp_path / "s.h5", settings)
        train(files, selection=tmp_path / "s.h5")
    assert runs[0] == runs[1] != runs[2]


def test_a_specimen_in_two_letter_cases_is_on_one_side_of_the_split(files):
    for path in files[:3]:
        table = {name: column[::-1] for name, column in read(path).items()}
        table |= {"specimen": np.char.upper(table["specimen"]), "skewness": -table["skewness"]}
        files.append(hits_file(path.with_name(f"z{path.name}"), table, kind="features"))
    split = train(files).split
    assert sorted([*split.train_specimens, *split.test_specimens]) == [p.stem for p in files[:6]]


@pytest.mark.parametrize("split", ["specimen", "random"])
def test_a_copy_with_shifted_times_neither_trains_nor_is_scored_as_unseen(files, split):
    name = train(files, split=split).split.train_specimens[0]
    table = read(files[0].with_name(f"{name}.h5"))
    table |= {"specimen": np.full(40, "copy"), "time_s": table["time_s"] + 0.5}
    copy = hits_file(files[0].with_name("copy.h5"), table, kind="features")
    with pytest.raises(AecliError, match="trained"):
        scored([copy])
    predictions = api.predict(copy.with_name("m.h5"), copy, copy.with_name("p.h5"))
    assert predictions.hits["trained_on"].all()
    with pytest.raises(AecliError, match=f"specimens {name} and copy have the same hits"):
        train([*files, copy])


def test_classes_that_differ_only_in_their_pretrigger_are_refused(tmp_path):
    rng, files = np.random.default_rng(0), []
    for number in range(8):
        pretrigger, rows = (256, 300)[number % 2], rng.normal(0, 1e-5, (10, 1024))
        rows[:, pretrigger : pretrigger + 200] *= 100
        table = {"time_s": np.arange(10.0), "rock": ["ab"[number % 2]] * 10}
        waveforms = Waveforms.from_rows(list(rows), 1e6, pretrigger=pretrigger)
        files.append(tmp_path / f"f{number}.h5")
        api.extract(hits_file(tmp_path / f"s{number}.h5", table, waveforms), files[-1])
    with pytest.raises(AecliError, match=r"pre-trigger \(samples\) 300 against 256"):
        train(files)


def test_a_pretrigger_that_no_file_states_is_seen_in_the_onsets(tmp_path):
    rng, files = np.random.default_rng(0), []
    for number in range(4):
        onset, rows = (256, 512)[number % 2], rng.normal(0, 1e-5, (12, 1024))
        rows[:, onset : onset + 200] *= 100
        table = {"time_s": np.arange(12.0), "rock": ["ab"[number % 2]] * 12}
        hits = hits_file(tmp_path / f"s{number}.h5", table, Waveforms.from_rows(list(rows), 1e6))
        files.append(tmp_path / f"f{number}.h5")
        api.extract(hits, files[-1])
    with pytest.raises(AecliError, match=r"50 % against 25 % .* another pre-trigger"):
        train(files)


def test_a_model_notices_data_that_was_filtered_otherwise(files):
    def kept(path, *conditions):
        api.filter(path, output := path.with_suffix(".kept"), api.FilterSettings(keep=conditions))
        return output

    train([kept(path, "skewness > -1", "time_s < 90") for path in files])
    model, output = files[0].with_name("m.h5"), files[0].with_name("p.h5")
    api.predict(model, kept(files[0], "time_s<9e1", "specimen == a0", "Skewness > -1.0"), output)
    api.predict(model, kept(files[0], "skewness > -1"), output)  # a test has times of its own
    for other in (files[0], kept(files[0], "skewness > -2", "time_s < 90")):
        with pytest.raises(AecliError, match=r"filter .* against skewness > -1\."):
            api.predict(model, other, output)


def test_a_table_at_the_limit_of_columns_passes_through_the_chain(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path.joinpath
    names = ["specimen", "rock", "amplitude_db", *(f"c{n}" for n in range(997))]
    rows = [[f"s{n // 5}", "ab"[n // 10], *rng.uniform(40, 80, 998).round(2)] for n in range(20)]
    path("wide.csv").write_text("".join(",".join(map(str, r)) + "\n" for r in [names, *rows]))
    api.acquire(path("wide.csv"), path("hits.h5"))
    api.extract(path("hits.h5"), path("features.h5"))
    assert train([path("features.h5")], features=("c0", "c996")).class_counts == (5, 5)
    assert set(names) < set(api.read_table(path("features.h5")).columns)
