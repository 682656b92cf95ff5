"""A trial is a model, and hits that had no part in making it."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np

from aecli import progress
from aecli.errors import AecliError
from aecli.models.classifiers import SETTINGS, Recipe, fit_model
from aecli.records.examples import Examples
from aecli.records.learning import Model, Selection, Split
from aecli.selection.methods import choose
from aecli.settings.learning import SplitMethod
from aecli.settings.select import SelectSettings
from aecli.validation.splits import draw_folds, lone_classes, require_trainable, split_of
from aecli.validation.usable import usable_features


@dataclass(frozen=True)
class Trial:
    model: Model
    training: Examples  # those of the model's training hits that are at hand
    test: Examples
    split: SplitMethod  # what is really held out


def held_out_trial(model: Model, examples: Examples) -> Trial:
    """The model as it is, on the hits that did not train it."""
    specimen = examples.table["specimen"]
    trained = np.isin(examples.table["hit_id"], model.split.train_ids)
    familiar = np.isin(specimen, [*model.split.train_specimens, *np.unique(specimen[trained])])
    # Hits cut anew from a training specimen have new identities, but are not unseen.
    unseen = ~familiar if model.split.method == "specimen" else ~trained
    if not unseen.any():
        raise AecliError(
            "all these hits trained the model, or come from specimens that did",
            "Give files of other specimens, or cross-validate with --folds K",
        )
    split = model.split.method if familiar[unseen].any() else "specimen"
    return Trial(model, examples.take(trained), examples.take(unseen), split)


def cross_validation_trials(model: Model, examples: Examples, count: int, seed: int) -> list[Trial]:
    """The model's whole recipe, selection included, refitted in each of `count` grouped folds."""
    require_trainable(examples)
    method: SplitMethod = "blocks" if lone_classes(examples) else "specimen"
    specimens = len(np.unique(examples.table["specimen"]))
    if method == "specimen" and count > specimens:
        finding = f"{specimens} specimens cannot fill {count} folds"
        raise AecliError(finding, f"Give --folds {specimens} or fewer")
    settings = msgspec.convert(model.settings, SETTINGS[model.kind], strict=False)
    recipe = Recipe(settings, model.target, model.candidates, model.conditions)
    trials = []
    for train, test in progress.track(draw_folds(examples, method, count, seed), "Folds", count):
        training, held_out = examples.take(train), np.isin(np.arange(len(examples)), test)
        split = split_of(examples, held_out, method, confounded=method == "blocks")
        selection = model.selection and _select_again(model, model.selection, training, split)
        refitted = fit_model(recipe, training, split, selection)
        trials.append(Trial(refitted, training, examples.take(test), method))
    return trials


def _select_again(
    model: Model, selection: Selection, training: Examples, split: Split
) -> Selection:
    settings = msgspec.convert(selection.settings, SelectSettings, strict=False)
    choice = choose(training, usable_features(training, model.candidates), split.method, settings)
    return replace(selection, choice=choice, split=split)
