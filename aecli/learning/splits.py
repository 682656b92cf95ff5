"""Which hits train and which are held out: the split of a study, and its folds.

A split holds out whole specimens, or else divides each into blocks of time or at random. No draw
depends on the order of the input files, so every command draws the same split.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from aecli.errors import AecliError, listing, suggestion
from aecli.events.grouping import event_numbers, first_hits
from aecli.records.examples import Examples, Fold
from aecli.records.learning import Split
from aecli.records.tables import Array
from aecli.settings.learning import LearningSettings, SplitMethod
from aecli.settings.models import INNER_FOLDS

log = logging.getLogger(__name__)

_FEWEST_TRAINING_HITS = 2  # per class: the inner folds need one to fit on and one to hold out
_FEWEST_SPECIMENS = 3  # for a regression: two with different values to train, and one to hold out
_SPECIMENS_A_RANGE = 4
_MOST_RANGES = 3
_DRAWS = 200  # how many shuffles of the specimens are tried, to get every stratum on both sides


class _Strata:
    """Which strata occur in each specimen.

    The strata are the classes or, if each specimen has one number, its low, middle and high range.
    A number that changes during a test has just one stratum.
    """

    def __init__(self, examples: Examples) -> None:
        specimens, strata = examples.specimens, examples.y
        if not examples.classes:
            most = 1 if examples.over_time else _MOST_RANGES
            ranges = np.clip(len(specimens) // _SPECIMENS_A_RANGE, 1, most)
            rank = np.argsort(np.argsort(specimens.means(examples.y), kind="stable"))
            strata = (rank * ranges // len(specimens))[specimens.of_hit]
        self.has = np.zeros((len(specimens), int(strata.max()) + 1), bool)
        self.has[specimens.of_hit, strata] = True
        self.specimen_counts = self.has.sum(axis=0)

    def hold_out(self, share: float, seed: int) -> Array:
        """Which specimens to hold out, with every stratum on both sides."""
        for shuffled in self._shuffles(seed):
            held_out = np.zeros(len(self.has), bool)
            for alike in shuffled:
                held_out[alike[: min(max(round(len(alike) * share), 1), len(alike) - 1)]] = True
            if self._all_occur_in(held_out) and self._all_occur_in(~held_out):
                return held_out
        finding = "no choice of specimens has every class among both the training and held-out hits"
        raise AecliError(finding, "Name some with --test-specimens, or use --split blocks")

    def deal(self, count: int, seed: int) -> Array:
        """Each specimen's fold. If possible, every stratum is among the training hits of each."""
        fold_of = np.empty(len(self.has), int)
        for shuffled in self._shuffles(seed):
            fold_of[np.concatenate(shuffled)] = np.arange(len(fold_of)) % count
            if all(self._all_occur_in(fold_of != fold) for fold in range(count)):
                break
        return fold_of

    def _all_occur_in(self, specimens: Array) -> bool:
        return bool(self.has[specimens].any(axis=0).all())

    def _shuffles(self, seed: int) -> Iterator[list[Array]]:
        """Seeded shuffles of the specimens, in groups by the rarest stratum that each has."""
        rarest = np.where(self.has, self.specimen_counts, np.inf).argmin(axis=1)
        random = np.random.default_rng(seed)
        for _ in range(_DRAWS):
            yield [random.permutation(np.flatnonzero(rarest == each)) for each in np.unique(rarest)]


def _too_few_specimens(examples: Examples) -> str:
    """Why whole specimens cannot be held out, or "" if they can."""
    count = len(examples.specimens)
    if count == 1:
        return "there is only one specimen"
    if not examples.classes:
        enough = examples.over_time or count >= _FEWEST_SPECIMENS
        return "" if enough else f"there are only {count} specimens"
    lone = np.array(examples.classes)[np.flatnonzero(_Strata(examples).specimen_counts < 2)]
    return f"there is only one specimen of class {listing(lone)}" if len(lone) else ""


def split_method(examples: Examples, settings: LearningSettings) -> SplitMethod:
    """The method that was asked for, or blocks of time if there are too few specimens."""
    method = settings.split or "specimen"
    if method == "specimen" and not settings.test_specimens and _too_few_specimens(examples):
        return "blocks"
    return method


def draw_split(examples: Examples, settings: LearningSettings) -> Split:
    method = split_method(examples, settings)
    if method == "specimen":
        held_out = _held_out_specimens(examples, settings)[examples.specimens.of_hit]
    elif method == "none":
        held_out = np.zeros(len(examples), bool)
    else:
        place, size = _places(examples, method, settings.seed)
        held_out = place >= np.clip(np.round(size * (1 - settings.test_share)), 1, None)
        held_out = held_out[first_of_events(examples)]
    fold = _fold(examples, held_out, method)
    split = split_of(examples, fold, method)
    if method != (settings.split or "specimen"):
        log.warning(
            "%s, so blocks of later hits are held out instead. %s",
            _too_few_specimens(examples),
            "The target and the specimen cannot be told apart."
            if split.confounded
            else "The scores will not show how a model does on a new specimen.",
        )
    require_trainable(examples.take(fold[0]))
    return split


def split_of(examples: Examples, fold: Fold, method: SplitMethod) -> Split:
    ids, (train, test) = examples.table["hit_id"], fold
    in_gap = np.ones(len(examples), bool)
    in_gap[train] = in_gap[test] = False
    divided = method != "specimen" and not examples.over_time
    return Split(
        method=method,
        confounded=divided and bool(_too_few_specimens(examples)),
        train_ids=np.sort(ids[train]),
        test_ids=np.sort(ids[test]),
        train_specimens=tuple(examples.take(train).specimens.names.tolist()),
        test_specimens=tuple(examples.take(test).specimens.names.tolist()),
        gap_ids=np.sort(ids[in_gap]),
    )


def among(ids: Array, sorted_ids: Array) -> Array:
    """Which `ids` are in `sorted_ids`. It needs a fraction of the memory of `np.isin`."""
    if not len(sorted_ids):
        return np.zeros(len(ids), bool)
    return np.asarray(sorted_ids.take(np.searchsorted(sorted_ids, ids), mode="clip") == ids)


def training_part(examples: Examples, split: Split) -> Examples:
    trains = among(examples.table["hit_id"], split.train_ids)
    if split.method == "specimen":  # in a coarse table, two specimens' hits can share a `hit_id`
        specimens = examples.specimens
        trains &= ~np.isin(specimens.names, split.test_specimens)[specimens.of_hit]
    return examples.take(trains)


def require_trainable(training: Examples) -> None:
    remedy = "Add hits of that class, merge it with another, or leave its label empty"
    if training.gap_hits:
        remedy += f". With recent_ features, {training.gap_hits} hits between blocks are unused too"
    if not training.classes and len(np.unique(training.y)) < 2:
        finding = "the training hits have fewer than two values of the target"
        raise AecliError(finding, "Add specimens with other values, or hold out fewer")
    for name, count in zip(training.classes, training.class_counts, strict=True):
        if count < _FEWEST_TRAINING_HITS:
            finding = f"class '{name}' has {count} hit{'' if count == 1 else 's'} left to train on"
            raise AecliError(finding, remedy)


def _held_out_specimens(examples: Examples, settings: LearningSettings) -> Array:
    specimens = _Strata(examples)
    if not settings.test_specimens:
        return specimens.hold_out(settings.test_share, settings.seed)
    names = examples.specimens.names.tolist()
    folded = [name.casefold() for name in names]
    for name in settings.test_specimens:
        if name.casefold() not in folded:
            raise AecliError(f"no labelled specimen is named '{name}'", suggestion(name, names))
    named = np.isin(folded, [name.casefold() for name in settings.test_specimens])
    if examples.classes and (lost := np.flatnonzero(~specimens.has[~named].any(axis=0)).tolist()):
        finding = f"--test-specimens holds out all of class '{examples.classes[lost[0]]}'"
        raise AecliError(finding, "Leave a specimen of each class to train on")
    return named


def fold_method(examples: Examples, method: SplitMethod) -> SplitMethod:
    """How folds are grouped: like a block or random split, or else by specimen if possible."""
    if method in ("specimen", "none"):
        return "blocks" if _too_few_specimens(examples) else "specimen"
    return method


def draw_folds(examples: Examples, method: SplitMethod, count: int, seed: int) -> list[Fold]:
    """Up to `count` folds, grouped by `fold_method`, that hold out each hit once."""
    method, specimen = fold_method(examples, method), examples.specimens.of_hit
    if method == "specimen":
        fold_of_hit = _Strata(examples).deal(count, seed)[specimen]
    else:
        place, size = _places(examples, method, seed)
        # Runs of fewer than `count` hits would all fall in the same folds, so each specimen's are
        # shifted.
        shift = np.where(size < count, specimen * (method != "random"), 0)
        fold_of_hit = ((place * count // size + shift) % count)[first_of_events(examples)]
    numbers = np.flatnonzero(np.bincount(fold_of_hit))
    folds = [_fold(examples, fold_of_hit == number, method) for number in numbers]
    if not all(len(train) and examples.take(train).class_counts.all() for train, _ in folds):
        finding = f"a class is too rare, or the hits too few, to train in each of {count} folds"
        raise AecliError(finding, "Add hits of the rarest class, or merge it with another")
    return folds


def specimen_folds(examples: Examples, seed: int) -> list[Fold]:
    """Folds of whole specimens, in which the only specimen of a class always trains.

    There are none if the specimens are too few, or if only one class has several.
    """
    specimens = _Strata(examples)
    spare = specimens.specimen_counts > 1
    if spare.sum() < 2 if examples.classes else _too_few_specimens(examples):
        return []
    fold_of = specimens.deal(min(INNER_FOLDS, len(specimens.has)), seed)
    fold_of = np.where(specimens.has[:, spare].any(axis=1), fold_of, -1)[examples.specimens.of_hit]
    folds = np.unique(fold_of[fold_of >= 0])
    return [_fold(examples, fold_of == each, "specimen") for each in folds]


def inner_folds(examples: Examples, method: SplitMethod, seed: int) -> list[Fold]:
    """Folds for tuning and early stopping. They are so few that each can hold out every class.

    No score of `evaluate` is measured in them, so the gap between blocks may shrink where hits are
    few. A class may have only one hit, as within another inner fold. Then all hits both train and
    are held out.
    """
    count = int(examples.class_counts.min(initial=min(INNER_FOLDS, len(examples))))
    if count < _FEWEST_TRAINING_HITS:
        return [(np.arange(len(examples)),) * 2]
    if examples.classes and fold_method(examples, method) == "specimen":
        count = min(count, int(_Strata(examples).specimen_counts.min()))
    gap_hits = min(examples.gap_hits, int(examples.class_counts.min(initial=len(examples))) // 16)
    try:
        return draw_folds(replace(examples, gap_hits=gap_hits), method, count, seed)
    except AecliError:
        return draw_folds(replace(examples, gap_hits=0), method, count, seed)


def _places(examples: Examples, method: SplitMethod, seed: int) -> tuple[Array, Array]:
    """Each hit's place in its run of hits, and the size of that run.

    For a random split, a run is a shuffled class. For blocks, it is one specimen's hits of one
    class, in order of time.
    """
    run = examples.y if examples.classes else np.zeros(len(examples), int)
    if method == "random":
        key = np.empty(len(examples))
        by_identity = np.argsort(examples.table["hit_id"], kind="stable")
        key[by_identity] = np.random.default_rng(seed).random(len(examples))
    else:
        key = examples.table["time_s"]
        run = examples.specimens.of_hit.astype(np.int64) * max(len(examples.classes), 1) + run
    order, sizes = np.lexsort((key, run)), np.bincount(run)
    place = np.empty(len(run), int)
    place[order] = np.arange(len(run)) - (sizes.cumsum() - sizes)[run[order]]
    return place, sizes[run]


def first_of_events(examples: Examples) -> Array:
    """For each hit, the index of the first hit of its event. A split keeps an event together."""
    table = examples.table
    if "event" not in table and ("channel" not in table or np.ptp(table["channel"]) == 0):
        return np.arange(len(examples))
    hits = {n: table[n] for n in ("specimen", "channel", "time_s", "event") if n in table}
    event = event_numbers(hits)
    return np.asarray(first_hits(event, hits["time_s"])[event])


def _fold(examples: Examples, held_out: Array, method: SplitMethod) -> Fold:
    """The indices of the training hits and of the `held_out` hits.

    Between blocks, the events within `gap_hits` of a held-out one are on neither side, since their
    history features overlap.
    """
    in_gap = np.zeros(len(examples), bool)
    if method == "blocks" and examples.gap_hits:
        first = first_of_events(examples)
        for own in examples.members_by_time().values():
            event = np.cumsum(first[own] == own)  # history features count events, not hits
            marks = event[held_out[own]]
            before = np.searchsorted(marks, event - examples.gap_hits)
            in_gap[own] = np.searchsorted(marks, event + examples.gap_hits, "right") > before
        in_gap = in_gap[first]
    return np.flatnonzero(~held_out & ~in_gap), np.flatnonzero(held_out)
