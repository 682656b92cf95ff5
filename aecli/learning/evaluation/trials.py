"""Trials: a model together with hits that had no part in making it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.inputs import usable_features
from aecli.learning.models.interface import outputs_of
from aecli.learning.predictor import Predictor
from aecli.learning.splits import (
    among,
    draw_folds,
    fold_method,
    require_trainable,
    split_of,
    training_part,
)
from aecli.learning.tasks import Task
from aecli.learning.training import Recipe, fit_model, restored
from aecli.records.examples import Examples
from aecli.records.learning import Model, Split
from aecli.records.tables import Array
from aecli.settings.commands import model_settings
from aecli.settings.evaluate import EvaluateSettings
from aecli.settings.learning import SelectSettings, SplitMethod

_ALIKE_BY_CHANCE = 0.1  # this share of a new specimen's rows may equal training rows by chance


@dataclass(frozen=True)
class Trial:
    predictor: Predictor
    training: Examples  # the model's training hits, as far as the input files hold them
    test: Examples
    split: SplitMethod  # what is really held out

    @property
    def model(self) -> Model:
        return self.predictor.model

    @property
    def task(self) -> Task:
        return self.predictor.task

    def decisions_of(self, baseline: str) -> Array:
        """A baseline's decisions. A model with no history features is its own `without_history`."""
        stored, table = self.model.baselines.get(baseline), self.test.table
        outputs = outputs_of(stored, table) if stored else self.predictor.outputs(table)
        return self.task.decide(outputs)


def stored_baselines(trials: Sequence[Trial]) -> dict[str, tuple[str, Array]]:
    """For each baseline's name, its key in the models and its decisions on the scored hits.

    `clock_and_count` has a model for each clock, and the one that does best on these hits is
    taken. This favours the baseline, and never the model that is being scored.
    """
    task, y = trials[0].task, np.concatenate([trial.test.y for trial in trials])
    stored = {key: each for trial in trials for key, each in trial.model.baselines.items()}
    tried: dict[str, list[tuple[str, Array]]] = {}
    for key, baseline in stored.items():
        everywhere = key == "without_history" or all(key in t.model.baselines for t in trials)
        if everywhere and all(name in trials[0].test.table for name in baseline.scaling.features):
            decisions = np.concatenate([trial.decisions_of(key) for trial in trials])
            tried.setdefault(key.split()[0], []).append((key, decisions))
    return {
        name: min(each, key=lambda own: task.losses(y, own[1]).sum())
        for name, each in tried.items()
    }


def trained_on(split: Split, hits: Examples, copies: Collection[str]) -> Array:
    """Which hits trained a model.

    `copies` names the specimens whose values equal those of a training specimen. If the split has
    none of a copy's `hit_id`s, its times were changed, and all its hits count as training hits.
    """
    ids, specimens = hits.table["hit_id"], hits.specimens
    trained = among(ids, split.train_ids)
    unknown = specimens.means(trained | among(ids, split.test_ids)) == 0
    return np.asarray(trained | (unknown & np.isin(specimens.names, [*copies]))[specimens.of_hit])


def held_out_trial(predictor: Predictor, examples: Examples, copies: Collection[str]) -> Trial:
    """The model as it is, on the hits that did not train it.

    Hits that are detected again in a training specimen get new `hit_id`s, but the model has still
    seen their signal. So of such a specimen, only the hits that the split held out are scored. A
    model with no split is scored on all hits that are not known to have trained it.
    """
    split = predictor.model.split
    trained = trained_on(split, examples, copies)
    # A training specimen is known by its name, or by its hits if it has been renamed.
    specimens, names = examples.specimens, {name.casefold() for name in split.train_specimens}
    by_name = np.array([name.casefold() in names for name in specimens.names])
    seen = (by_name | (specimens.means(trained) > _ALIKE_BY_CHANCE))[specimens.of_hit]
    unseen = ~trained
    if split.method == "specimen":
        unseen &= ~seen
    elif split.method != "none":
        unseen &= ~seen | among(examples.table["hit_id"], split.test_ids)
    if not unseen.any():
        raise AecliError(
            "all these hits trained the model, or come from specimens that did",
            "Give files of other specimens, or cross-validate with --folds K",
        )
    method = split.method if seen[unseen].any() else "specimen"
    return Trial(predictor, training_part(examples, split), examples.take(unseen), method)


def cross_validation_trials(
    model: Model, examples: Examples, count: int, settings: EvaluateSettings
) -> list[Trial]:
    """The model's whole recipe, selection included, refitted in each of `count` grouped folds."""
    require_trainable(examples)
    method, specimens = fold_method(examples, "specimen"), len(examples.specimens)
    if method == "specimen" and count > specimens:
        finding = f"{specimens} specimens cannot fill {count} folds"
        raise AecliError(finding, f"Give --folds {specimens} or fewer")
    kind = model_settings(model.kind)
    stored = model.settings | ({"device": settings.device} if hasattr(kind, "device") else {})
    # Constant features are dropped here, or each fold would mention them again.
    candidates = usable_features(examples, model.candidates) if model.candidates else []
    own, selection = restored(stored, kind), model.selection
    selecting = restored(selection.settings, SelectSettings) if selection else None
    recipe = Recipe(model.kind, own, model.target, candidates, model.conditions, selecting)
    trials = []
    for fold in progress.track(draw_folds(examples, method, count, settings.seed), "Folds", count):
        training, test = map(examples.take, fold)
        split = split_of(examples, fold, method)
        if selection and (choice := recipe.select(training, method)):
            selection = replace(selection, choice=choice, split=split)
        refitted = Predictor(fit_model(recipe, training, split, selection), settings.device)
        trials.append(Trial(refitted, training, test, method))
    return trials
