from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aecli.errors import AecliError
from aecli.learning.classes import have_an_order, ordered_classes
from aecli.learning.splits import draw_folds, draw_split, inner_folds, training_part
from aecli.settings.learning import LearningSettings
from tests.studies import examples


@st.composite
def studies(draw):
    """Two to six specimens a class, or specimens that each pass through all classes."""
    classes, specimen, y = draw(st.integers(2, 4)), [], []
    staged = draw(st.booleans())
    for index in range(classes):
        for number in range(draw(st.integers(2, 6))):
            count = draw(st.integers(4, 12))
            specimen += [f"s{number}" if staged else f"s{index}-{number}"] * count
            y += [index] * count
    return examples(specimen, y, np.random.default_rng(len(y)).random(len(y)))


seeds = st.integers(0, 1000)


@given(studies(), seeds, st.floats(0.05, 0.9))
def test_the_default_split_holds_out_whole_specimens_of_every_class(study, seed, share):
    split = draw_split(study, LearningSettings(seed=seed, test_share=share))
    assert split.method == "specimen"
    assert not set(split.train_specimens) & set(split.test_specimens)
    assert sorted([*split.train_ids, *split.test_ids]) == study.table["hit_id"].tolist()
    training = training_part(study, split).class_counts
    assert training.all() and (study.class_counts - training).all()


@given(studies(), seeds, st.sampled_from(["specimen", "blocks", "random"]))
def test_a_split_does_not_depend_on_the_order_of_rows(study, seed, method):
    settings = LearningSettings(seed=seed, split=method)
    shuffled = study.take(np.random.default_rng(seed).permutation(len(study)))
    assert draw_split(study, settings).test_ids.tolist() == (
        draw_split(shuffled, settings).test_ids.tolist()
    )


@given(studies(), seeds, st.integers(2, 6), st.sampled_from(["specimen", "blocks", "random"]))
def test_folds_hold_out_each_hit_once(study, seed, count, method):
    folds = draw_folds(study, method, count, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(study)))
    for train, test in folds:
        assert set(study.y[train]) == set(study.y)
        if method == "specimen":
            assert not set(study.table["specimen"][train]) & set(study.table["specimen"][test])


@given(studies(), seeds)
def test_inner_folds_are_grouped_like_the_split(study, seed):
    for train, test in inner_folds(study, "specimen", seed):
        assert not set(study.table["specimen"][train]) & set(study.table["specimen"][test])


def test_a_class_of_one_specimen_holds_out_its_latest_hits(caplog):
    study = examples(["a"] * 10 + ["b"] * 10, [0] * 10 + [1] * 10, [*range(9, -1, -1), *range(10)])
    split = draw_split(study, LearningSettings())
    assert (split.method, split.confounded) == ("blocks", True)
    assert split.test_ids.tolist() == [0, 1, 2, 17, 18, 19]
    assert "cannot be told apart" in caplog.text


@pytest.mark.parametrize(("event_s", "delay_s"), [(1.0, 20e-6), (50e-6, 0.0)])
def test_blocks_keep_the_channels_of_an_event_or_a_window_together(event_s, delay_s):
    event, channel = np.divmod(np.arange(40), 4)
    study = examples(event // 5, event // 5, event * event_s + channel * delay_s)
    study.columns["channel"] = channel
    held_out = draw_split(study, LearningSettings()).test_ids
    assert event[held_out].tolist() == [4] * 4 + [9] * 4
    for train, test in inner_folds(study, "blocks", seed=0):
        assert not set(event[train]) & set(event[test])


def test_without_a_time_blocks_are_of_rows():
    study = examples(["a"] * 10 + ["b"] * 10, [0] * 10 + [1] * 10)
    assert draw_split(study, LearningSettings()).test_ids.tolist() == [7, 8, 9, 17, 18, 19]


def test_a_random_split_is_stratified():
    study = examples(["a"] * 100, [0] * 80 + [1] * 20)
    split = draw_split(study, LearningSettings(split="random"))
    assert training_part(study, split).class_counts.tolist() == [56, 14]


def test_a_class_of_one_hit_is_refused():
    with pytest.raises(AecliError, match="class '1' has 1 hit left"):
        draw_split(examples(["a"] * 9, [0] * 8 + [1]), LearningSettings())


def test_classes_sort_as_numbers_or_stages():
    assert ordered_classes(["100", "25", "", "0"]) == ("0", "25", "100")
    assert ordered_classes(["post_peak", "yield", "elastic"]) == ("elastic", "yield", "post_peak")
    assert ordered_classes(["late", "start"], ["start", "late"]) == ("start", "late")
    assert ordered_classes(["grade 10", "grade 2"]) == ("grade 2", "grade 10")
    assert not have_an_order(["shale", "granite"])


@pytest.mark.parametrize("method", ["blocks", "random"])
def test_the_hits_of_a_numbered_event_stay_together_even_across_a_stage_boundary(method):
    hit = np.arange(120)
    study = examples(np.zeros(120), (hit > 61).astype(int), hit * 1.0)
    study.columns.update(event=hit // 4, channel=hit % 4)
    split = draw_split(study, LearningSettings(split=method))
    assert len(split.test_ids) and not set(split.train_ids // 4) & set(split.test_ids // 4)
    for train, test in draw_folds(study, method, 3, seed=0):
        assert not set(train // 4) & set(test // 4)


def test_history_leaves_a_gap_on_both_sides_of_a_held_out_block():
    study = replace(examples(np.zeros(300), np.arange(300.0), np.arange(300.0)), gap_hits=20)
    train, test = draw_folds(study, "blocks", 3, seed=0)[1]
    assert test.tolist() == list(range(100, 200))
    assert train.tolist() == [*range(80), *range(220, 300)]


def test_specimens_with_a_number_each_are_held_out_from_its_whole_range():
    study = examples(np.repeat(np.arange(12), 3), np.repeat(np.arange(12.0), 3))
    for seed in range(5):
        held_out = draw_split(study, LearningSettings(seed=seed)).test_specimens
        assert sorted(int(name) // 4 for name in held_out) == [0, 1, 2]
