"""The split of a study, and its folds.

No draw depends on the order of the input files, so every command draws the same split.
"""

import logging
from dataclasses import replace

import numpy as np

from aecli.errors import AecliError, listing, suggestion
from aecli.learning.splits.groups import Stratified
from aecli.learning.splits.within import beside, first_of_events, places_at_random, places_in_time
from aecli.records.examples import Examples, Fold
from aecli.records.learning import Split
from aecli.records.tables import Array
from aecli.settings.learning import LearningSettings, SplitMethod
from aecli.settings.models import INNER_FOLDS

log = logging.getLogger(__name__)

_FEWEST_TRAINING_HITS = 2  # a class needs one to fit on and one for the inner folds
_FEWEST_VALUES = 3  # specimens with one value each: any two of them can teach a number
_SPECIMENS_A_RANGE = 4
_MOST_RANGES = 3


def _stratified(examples: Examples) -> Stratified:
    """The specimens by class or, if each has one number, by its low, middle or high range."""
    specimens = examples.specimens
    if examples.classes or examples.over_time:
        return Stratified(specimens, examples.y if examples.classes else None)
    ranges = np.clip(len(specimens) // _SPECIMENS_A_RANGE, 1, _MOST_RANGES)
    rank = np.argsort(np.argsort(specimens.means(examples.y), kind="stable"))
    return Stratified(specimens, (rank * ranges // len(specimens))[specimens.of_hit])


def too_few_specimens(examples: Examples) -> str:
    """Why whole specimens cannot be held out, or "" if they can."""
    count = len(examples.specimens)
    if count == 1:
        return "there is only one specimen"
    if not examples.classes:
        enough = examples.over_time or count >= _FEWEST_VALUES
        return "" if enough else f"there are only {count} specimens"
    lone = np.array(examples.classes)[np.flatnonzero(_stratified(examples).groups_per_stratum < 2)]
    return f"there is only one specimen of class {listing(lone)}" if len(lone) else ""


def split_method(examples: Examples, settings: LearningSettings) -> SplitMethod:
    """The method asked for, but blocks of time where specimens are too few to hold any out."""
    method = settings.split or "specimen"
    if method == "specimen" and not settings.test_specimens and too_few_specimens(examples):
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
    trains = ~held_out & ~beside(examples, held_out) if method == "blocks" else ~held_out
    split = split_of(examples, (np.flatnonzero(trains), np.flatnonzero(held_out)), method)
    if method != (settings.split or "specimen"):
        log.warning(
            "%s, so blocks of later hits are held out instead. %s",
            too_few_specimens(examples),
            "The target and the specimen cannot be told apart."
            if split.confounded
            else "The scores will not show how a model does on a new specimen.",
        )
    require_trainable(examples.take(trains))
    return split


def split_of(examples: Examples, fold: Fold, method: SplitMethod) -> Split:
    ids, (train, test) = examples.table["hit_id"], fold
    in_gap = np.ones(len(examples), bool)
    in_gap[train] = in_gap[test] = False
    return Split(
        method=method,
        confounded=method != "specimen"
        and not examples.over_time
        and bool(too_few_specimens(examples)),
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
    if split.method == "specimen":  # a held-out row of a coarse table can equal a training row
        specimens = examples.specimens
        trains &= ~np.isin(specimens.names, split.test_specimens)[specimens.of_hit]
    return examples.take(trains)


def require_trainable(training: Examples) -> None:
    remedy = "Add hits of that class, merge it with another, or leave its label empty"
    if training.gap_hits:
        remedy += f". With recent_ features, blocks also lose a gap of {training.gap_hits} hits"
    if not training.classes and len(np.unique(training.y)) < 2:
        finding = "the training hits have fewer than two values of the target"
        raise AecliError(finding, "Add specimens with other values, or hold out fewer")
    for name, count in zip(training.classes, training.class_counts, strict=True):
        if count < _FEWEST_TRAINING_HITS:
            finding = f"class '{name}' has {count} hit{'' if count == 1 else 's'} left to train on"
            raise AecliError(finding, remedy)


def _held_out_specimens(examples: Examples, settings: LearningSettings) -> Array:
    specimens = _stratified(examples)
    if not settings.test_specimens:
        if (held_out := specimens.hold_out(settings.test_share, settings.seed)) is not None:
            return held_out
        finding = "no choice of specimens has every class among both the training and held-out hits"
        raise AecliError(finding, "Name some with --test-specimens, or use --split blocks")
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


def _places(examples: Examples, method: SplitMethod, seed: int) -> tuple[Array, Array]:
    return places_at_random(examples, seed) if method == "random" else places_in_time(examples)


def fold_method(examples: Examples, method: SplitMethod) -> SplitMethod:
    """What the folds within a split hold out: specimens where they can, unless it divides them."""
    if method in ("specimen", "none"):
        return "blocks" if too_few_specimens(examples) else "specimen"
    return method


def draw_folds(examples: Examples, method: SplitMethod, count: int, seed: int) -> list[Fold]:
    """Up to `count` folds, grouped by `fold_method`, that hold out each hit once."""
    method, specimen = fold_method(examples, method), examples.specimens.of_hit
    if method == "specimen":
        fold_of_hit = _stratified(examples).deal(count, seed)[specimen]
    else:
        place, size = _places(examples, method, seed)
        # Runs shorter than `count` would all start in the first fold, so they are turned.
        turn = np.where(size < count, specimen * (method != "random"), 0)
        fold_of_hit = ((place * count // size + turn) % count)[first_of_events(examples)]
    folds = []
    for fold in np.flatnonzero(np.bincount(fold_of_hit)):
        held_out = fold_of_hit == fold
        trains = ~held_out & ~beside(examples, held_out) if method == "blocks" else ~held_out
        if not (trains.any() and examples.take(trains).class_counts.all()):
            finding = f"a class is too rare, or the hits too few, to train in each of {count} folds"
            raise AecliError(finding, "Add hits of the rarest class, or merge it with another")
        folds.append((np.flatnonzero(trains), np.flatnonzero(held_out)))
    return folds


def specimen_folds(examples: Examples, seed: int) -> list[Fold]:
    """Folds of whole specimens, in which the only specimen of a class always trains.

    There are none unless two classes, or a number, have specimens to spare.
    """
    specimens = _stratified(examples)
    spare = specimens.groups_per_stratum > 1
    if spare.sum() < 2 if examples.classes else too_few_specimens(examples):
        return []
    fold_of = specimens.deal(min(INNER_FOLDS, len(specimens.has)), seed)
    fold_of = np.where(specimens.has[:, spare].any(axis=1), fold_of, -1)[examples.specimens.of_hit]
    folds = np.unique(fold_of[fold_of >= 0])
    return [(np.flatnonzero(fold_of != each), np.flatnonzero(fold_of == each)) for each in folds]


def inner_folds(examples: Examples, method: SplitMethod, seed: int) -> list[Fold]:
    """Folds for tuning and early stopping: few enough that each can hold out every class.

    No published score comes from them, so the gap between blocks shrinks where hits are few.
    Within another inner fold a class may be down to one hit. All hits then serve on both sides.
    """
    count = int(examples.class_counts.min(initial=min(INNER_FOLDS, len(examples))))
    if count < _FEWEST_TRAINING_HITS:
        return [(np.arange(len(examples)),) * 2]
    if examples.classes and fold_method(examples, method) == "specimen":
        count = min(count, int(_stratified(examples).groups_per_stratum.min()))
    gap_hits = min(examples.gap_hits, int(examples.class_counts.min(initial=len(examples))) // 16)
    try:
        return draw_folds(replace(examples, gap_hits=gap_hits), method, count, seed)
    except AecliError:
        return draw_folds(replace(examples, gap_hits=0), method, count, seed)
