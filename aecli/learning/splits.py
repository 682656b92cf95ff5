"""Which hits train and which are held out.

No draw depends on the order of the input files, so every command draws the same split.
"""

import logging
from collections.abc import Iterator

import numpy as np

from aecli.errors import AecliError, listing, suggestion
from aecli.records.examples import Examples, Fold
from aecli.records.learning import Split
from aecli.records.tables import Array, numbers
from aecli.settings.learning import LearningSettings, SplitMethod

log = logging.getLogger(__name__)

_DRAWS = 200
_EVENT_S = 100e-6  # about what a wave takes to cross a laboratory specimen
_FEWEST_TRAINING_HITS = 2  # a class needs one to fit on and one for the inner folds


class _Specimens:
    """The specimens among some examples, and the classes that each has."""

    def __init__(self, examples: Examples) -> None:
        self.names, self.of_hit = np.unique(examples.table["specimen"], return_inverse=True)
        self.has = np.zeros((len(self.names), len(examples.classes)), bool)
        self.has[self.of_hit, examples.y] = True
        self.per_class = self.has.sum(axis=0)

    def shuffles(self, seed: int) -> Iterator[list[Array]]:
        """Seeded shuffles of the specimens, grouped by the rarest class that each has."""
        rarest = np.where(self.has, self.per_class, np.inf).argmin(axis=1)
        random = np.random.default_rng(seed)
        for _ in range(_DRAWS):
            yield [random.permutation(np.flatnonzero(rarest == each)) for each in np.unique(rarest)]

    def cover_all_classes(self, chosen: Array) -> bool:
        return bool(self.has[chosen].any(axis=0).all())


def lone_classes(examples: Examples) -> list[str]:
    """The classes that occur in one specimen only."""
    counts = _Specimens(examples).per_class
    return [name for name, count in zip(examples.classes, counts, strict=True) if count < 2]


def varies_within_specimens(examples: Examples) -> bool:
    """Whether a specimen passes through classes, as with stages, rather than having one."""
    return bool((_Specimens(examples).has.sum(axis=1) > 1).any())


def draw_split(examples: Examples, settings: LearningSettings) -> Split:
    """Hold out specimens, or blocks of time where a class has only one specimen."""
    method = settings.split or "specimen"
    lone = lone_classes(examples)
    if method == "specimen" and lone and not settings.test_specimens:
        log.warning(
            "there is only one specimen of class %s, so blocks of later hits are held out instead. "
            "Class and specimen cannot be told apart.",
            listing(lone),
        )
        method = "blocks"
    if method == "specimen":
        held_out = _held_out_specimens(examples, settings)
    elif method == "none":
        held_out = np.zeros(len(examples), bool)
    else:
        place, size = _places(examples, method, settings.seed)
        held_out = place >= np.clip(np.round(size * (1 - settings.test_share)), 1, None)
    require_trainable(examples.take(~held_out))
    return split_of(examples, held_out, method, confounded=bool(lone) and method != "specimen")


def split_of(examples: Examples, held_out: Array, method: SplitMethod, confounded: bool) -> Split:
    ids, specimens = examples.table["hit_id"], examples.table["specimen"]
    return Split(
        method=method,
        confounded=confounded,
        train_ids=np.sort(ids[~held_out]),
        test_ids=np.sort(ids[held_out]),
        train_specimens=tuple(np.unique(specimens[~held_out]).tolist()),
        test_specimens=tuple(np.unique(specimens[held_out]).tolist()),
    )


def training_part(examples: Examples, split: Split) -> Examples:
    trains = np.isin(examples.table["hit_id"], split.train_ids)
    if split.method == "specimen":  # a held-out row of a coarse table can equal a training row
        trains &= ~np.isin(examples.table["specimen"], split.test_specimens)
    return examples.take(trains)


def require_trainable(training: Examples) -> None:
    for name, count in zip(training.classes, training.class_counts, strict=True):
        if count < _FEWEST_TRAINING_HITS:
            raise AecliError(
                f"class '{name}' has {count} hit{'' if count == 1 else 's'} left to train on",
                "Add hits of that class, merge it with another, or leave its label empty",
            )


def _held_out_specimens(examples: Examples, settings: LearningSettings) -> Array:
    specimens = _Specimens(examples)
    if settings.test_specimens:
        names = specimens.names.tolist()
        for name in settings.test_specimens:
            if name not in names:
                raise AecliError(f"no labelled specimen is named '{name}'", suggestion(name, names))
        named = np.isin(names, settings.test_specimens)
        if lost := np.flatnonzero(~specimens.has[~named].any(axis=0)).tolist():
            finding = f"--test-specimens holds out all of class '{examples.classes[lost[0]]}'"
            raise AecliError(finding, "Leave a specimen of each class to train on")
        return np.asarray(named[specimens.of_hit])
    for groups in specimens.shuffles(settings.seed):
        held_out = np.zeros(len(specimens.names), bool)
        for group in groups:
            count = min(max(round(len(group) * settings.test_share), 1), len(group) - 1)
            held_out[group[:count]] = True
        if specimens.cover_all_classes(held_out) and specimens.cover_all_classes(~held_out):
            return held_out[specimens.of_hit]
    finding = "no choice of specimens has every class among both the training and the held-out hits"
    raise AecliError(finding, "Name some with --test-specimens, or use --split blocks")


def _places(examples: Examples, method: SplitMethod, seed: int) -> tuple[Array, Array]:
    """Each hit's place in its group, and that group's size.

    For blocks a group is one class of one specimen, in order of time and then of rows, and the
    hits of one event share a place. For a random split it is a whole class, shuffled.
    """
    if method == "blocks":
        group = _Specimens(examples).of_hit * len(examples.classes) + examples.y
        key = examples.table["time_s"]
    else:
        group, key = examples.y, np.empty(len(examples))
        by_identity = np.argsort(examples.table["hit_id"], kind="stable")
        key[by_identity] = np.random.default_rng(seed).random(len(examples))
    order = np.lexsort((key, group))
    place = np.empty(len(examples), int)
    place[order] = np.arange(len(examples)) - np.searchsorted(group[order], group[order])
    if method == "blocks":
        place[order] -= _places_in_events(examples, order, place[order] == 0)
    return place, np.bincount(group)[group]


def _places_in_events(examples: Examples, order: Array, starts_group: Array) -> Array:
    """For the hits in `order`, how many channels caught the same event before them."""
    time_s, channel = examples.table["time_s"][order], numbers(examples.table, "channel")[order]
    follows = np.r_[False, (np.diff(time_s) < _EVENT_S) & (np.diff(channel) != 0)] & ~starts_group
    index = np.arange(len(order))
    in_run = index - np.maximum.accumulate(np.where(follows, 0, index))
    return np.asarray(in_run % len(np.unique(channel)))  # fixed windows form one endless run


def draw_folds(examples: Examples, method: SplitMethod, count: int, seed: int) -> list[Fold]:
    """Up to `count` folds that hold out each hit once, and train on every class.

    They are grouped like the split `method`; "none" groups by specimen. Where a class has only
    one specimen, blocks of time stand in for specimens.
    """
    if method in ("specimen", "none") and not lone_classes(examples):
        fold_of_hit = _deal_specimens(_Specimens(examples), count, seed)
    else:
        place, size = _places(examples, "random" if method == "random" else "blocks", seed)
        # Groups smaller than `count` would all start in the first fold, so they are turned.
        turn = np.where(size < count, _Specimens(examples).of_hit * (method != "random"), 0)
        fold_of_hit = (place * count // size + turn) % count
    folds = [
        (np.flatnonzero(fold_of_hit != fold), np.flatnonzero(fold_of_hit == fold))
        for fold in np.unique(fold_of_hit)
    ]
    if any(len(np.unique(examples.y[train])) < len(examples.classes) for train, _ in folds):
        finding = f"a class is too rare to train on in each of {len(folds)} folds"
        raise AecliError(finding, "Add hits of the rarest class, or merge it with another")
    return folds


def inner_folds(examples: Examples, method: SplitMethod, seed: int, count: int = 4) -> list[Fold]:
    """Folds for tuning and early stopping: few enough that each can hold out every class."""
    fewest = int(_Specimens(examples).per_class.min())
    if method in ("specimen", "none") and fewest >= 2:
        count = min(count, fewest)
    return draw_folds(examples, method, min(count, int(examples.class_counts.min())), seed)


def _deal_specimens(specimens: _Specimens, count: int, seed: int) -> Array:
    fold_of = np.empty(len(specimens.names), int)
    for groups in specimens.shuffles(seed):
        fold_of[np.concatenate(groups)] = np.arange(len(fold_of)) % count
        if all(specimens.cover_all_classes(fold_of != fold) for fold in range(count)):
            break
    return fold_of[specimens.of_hit]
