"""A trial is a model, and hits that had no part in making it."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.models.classifiers import SETTINGS, Recipe, fit_model
from aecli.learning.selection.methods import NothingSelectedError, choose
from aecli.learning.splits import (
    draw_folds,
    lone_classes,
    require_trainable,
    split_of,
    training_part,
)
from aecli.learning.usable import usable_features
from aecli.records.examples import Examples
from aecli.records.learning import Model, Selection, Split
from aecli.records.tables import Array
from aecli.settings.config import SomeSettings
from aecli.settings.learning import SplitMethod
from aecli.settings.select import SelectSettings

_ALIKE_BY_CHANCE = 0.1  # of a new specimen's rows in a coarse table may equal training rows


@dataclass(frozen=True)
class Trial:
    model: Model
    training: Examples  # those of the model's training hits that are at hand
    test: Examples
    split: SplitMethod  # what is really held out


def held_out_trial(model: Model, examples: Examples) -> Trial:
    """The model as it is, on the hits that did not train it.

    Hits cut anew from a training specimen have new identities, but are not unseen. So such a
    specimen gives only the hits that the split held out, unless there was no split.
    """
    split, ids = model.split, examples.table["hit_id"]
    trained = np.isin(ids, split.train_ids)
    familiar = _of_training_specimens(examples, split, trained)
    unseen = ~trained
    if split.method == "specimen":
        unseen &= ~familiar
    elif split.method != "none":
        unseen &= ~familiar | np.isin(ids, split.test_ids)
    if not unseen.any():
        raise AecliError(
            "all these hits trained the model, or come from specimens that did",
            "Give files of other specimens, or cross-validate with --folds K",
        )
    method = split.method if familiar[unseen].any() else "specimen"
    return Trial(model, training_part(examples, split), examples.take(unseen), method)


def _of_training_specimens(examples: Examples, split: Split, trained: Array) -> Array:
    """Which hits are of a specimen that trained the model, known by its name or by its hits."""
    names, of_hit = np.unique(examples.table["specimen"], return_inverse=True)
    known = {name.casefold() for name in split.train_specimens}
    held_out = set(split.test_specimens) - set(split.train_specimens)
    by_name = np.array([name.casefold() in known and name not in held_out for name in names])
    by_hits = np.bincount(of_hit, trained) > _ALIKE_BY_CHANCE * np.bincount(of_hit)
    return np.asarray((by_name | by_hits)[of_hit])


def cross_validation_trials(model: Model, examples: Examples, count: int, seed: int) -> list[Trial]:
    """The model's whole recipe, selection included, refitted in each of `count` grouped folds."""
    require_trainable(examples)
    method: SplitMethod = "blocks" if lone_classes(examples) else "specimen"
    specimens = len(np.unique(examples.table["specimen"]))
    if method == "specimen" and count > specimens:
        finding = f"{specimens} specimens cannot fill {count} folds"
        raise AecliError(finding, f"Give --folds {specimens} or fewer")
    settings = _restored(model.settings, SETTINGS[model.kind])
    # What is constant in all hits is so in each fold, and need be mentioned only once.
    candidates = usable_features(examples, model.candidates) if model.candidates else []
    recipe = Recipe(settings, model.target, candidates, model.conditions)
    trials = []
    for train, test in progress.track(draw_folds(examples, method, count, seed), "Folds", count):
        training, held_out = examples.take(train), np.isin(np.arange(len(examples)), test)
        split = split_of(examples, held_out, method, confounded=method == "blocks")
        selection = model.selection and _select_again(model.selection, candidates, training, split)
        refitted = fit_model(recipe, training, split, selection)
        trials.append(Trial(refitted, training, examples.take(test), method))
    return trials


def _select_again(
    selection: Selection, candidates: list[str], training: Examples, split: Split
) -> Selection:
    settings = _restored(selection.settings, SelectSettings)
    try:
        choice = choose(training, candidates, split.method, settings)
    except NothingSelectedError as error:
        remedy = "Run aecli select again with --keep N or --tune, and train on that selection"
        raise AecliError(f"in one fold, {error.finding}", remedy) from error
    return replace(selection, choice=choice, split=split)


def _restored(stored: dict[str, Any], kind: type[SomeSettings]) -> SomeSettings:
    try:
        return msgspec.convert(stored, kind, strict=False)
    except msgspec.ValidationError as error:
        raise AecliError(f"the model's settings are damaged ({error})", "Train it again") from error
