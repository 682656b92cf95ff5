from itertools import permutations

import numpy as np
import pytest

from aecli.learning.selection.methods import NothingSelectedError, choose
from aecli.learning.selection.two_step import cluster_error, score_clusterers
from aecli.settings.learning import SelectSettings
from tests.learning.selection import reference
from tests.learning.selection.tables import examples, graded


def two_step(columns, y, ordered=True, **settings):
    settings = SelectSettings(method="two-step", log_scale=False, **settings)
    return choose(examples(columns, y, ordered), list(columns), "specimen", settings)


def test_the_published_silhouettes_choose_k_means():
    published = np.array([(0.805, 0.88), (0.79, 0.87), (0.10, 0.86)]).T[:, :, None]
    _, scores = score_clusterers(published)
    assert scores.argmax() == 0
    assert scores[0] == pytest.approx(0.8425)


def test_clusterers_are_judged_at_the_k_that_suits_them_all():
    best, scores = score_clusterers(np.array([[[0.9, 0.5], [0.2, 0.6], [0.2, 0.55]]]))
    assert best.tolist() == [1]
    assert scores.argmax() == 1


def test_a_perfect_clustering_has_no_error_under_any_numbering():
    for numbering in permutations(range(5)):
        assert cluster_error(100 * np.eye(5)[:, numbering]) == 0


def test_the_error_is_the_least_over_all_numberings():
    random, y = np.random.default_rng(0), np.arange(200) % 4
    clusters = np.where(random.random(200) < 0.5, (y + 1) % 4, random.integers(4, size=200))
    confusion = np.histogram2d(y, clusters, 4)[0]
    assert cluster_error(confusion) == reference.least_error(clusters, y)


def test_classes_weigh_alike_in_the_error():
    assert cluster_error(np.array([[990, 0], [10, 0]])) == 500  # no better than guessing


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_it_agrees_with_the_plain_reference(seed):
    columns, y = graded(500, seed)
    kept, _, _ = reference.two_step(columns, y, seed)
    assert two_step(columns, y, seed=seed).selected == kept == tuple(columns)[:4]


def test_the_draw_of_features_follows_the_seed_and_takes_survivors():
    columns, y = graded(200)

    def drawn(seed):
        return frozenset(two_step(columns, y, seed=seed).details["silhouettes"]["feature"])

    draws = [drawn(seed) for seed in range(12)]
    assert drawn(0) == draws[0]
    assert len(set(draws)) > 1
    assert all(len(draw) == 2 and "kurtosis" not in draw for draw in draws)


def test_r_at_its_limit_stays_and_e_at_its_limit_goes():
    y = np.arange(500) % 5
    blurred = np.where(np.arange(500) < 125, 4.0 - y, y)  # E is 25 × (4 + 2 + 0 + 2 + 4)
    columns = {"close": np.array([0, 0.05, 0.1, 0.15, 1])[y], "blurred": blurred}
    choice = two_step(columns, y)
    assert choice.limits == {"r": 3, "e": 300}
    assert (choice.figures["r"][0], choice.figures["e"][1]) == (3, 300)
    assert choice.selected == ("close",)


def test_two_classes_can_lose_a_feature_to_r():
    random, y = np.random.default_rng(0), np.arange(200) % 2
    choice = two_step({"good": random.normal(y, 0.1), "noise": random.random(200)}, y)
    assert choice.figures["r"].tolist() == [0, 1]
    assert "too alike" in choice.figures["reason"][1]


def test_classes_without_an_order_are_ordered_by_each_features_mean():
    columns, y = graded(500)
    renamed = np.array([3, 0, 4, 1, 2])[y]
    monotonic = {name: columns[name] for name in list(columns)[:4]}
    ordered, unordered = two_step(monotonic, y), two_step(monotonic, renamed, ordered=False)
    for figure in ("r", "e"):
        assert np.array_equal(ordered.figures[figure], unordered.figures[figure])


def test_where_nothing_passes_the_best_can_be_kept():
    random, y = np.random.default_rng(0), np.arange(2000) % 2
    columns = {f"apart_{gap}": random.normal(gap * y, 1) for gap in (0, 0.5, 0.3)}
    with pytest.raises(NothingSelectedError, match="--keep") as failure:
        two_step(columns, y)
    assert np.isfinite(failure.value.choice.figures["e"]).all()
    assert two_step(columns, y, keep=2).selected == ("apart_0.5", "apart_0.3")
