"""A trial is a model, and hits that had no part in making it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.inputs import usable_features
from aecli.learning.predictor import Predictor
from aecli.learning.splits import (
    among,
    draw_folds,
    fold_method,
    require_trainable,
    split_of,
    training_part,
)
from aecli.learning.training import Recipe, fit_model, restored
from aecli.records.examples import Examples
from aecli.records.learning import Model, Split
from aecli.records.tables import Array
from aecli.settings.evaluate import EvaluateSettings
from aecli.settings.learning import SelectSettings, SplitMethod
from aecli.settings.models import model_settings

_ALIKE_BY_CHANCE = 0.1  # of a new specimen's rows in a coarse table may equal training rows


@dataclass(frozen=True)
class Trial:
    predictor: Predictor
    training: Examples  # those of the model's training hits that are at hand
    test: Examples
    split: SplitMethod  # what is really held out

    @property
    def model(self) -> Model:
        return self.predictor.model

    def decisions_of(self, baseline: str) -> Array:
        """If this fold's model uses no history, it is also the baseline without history."""
        predictor, table = self.predictor, self.test.table
        if stored := self.model.baselines.get(baseline):
            return predictor.task.decide(predictor.baseline_outputs(stored, table))
        return predictor.task.decide(predictor.outputs(table))


def stored_baselines(trials: Sequence[Trial]) -> dict[str, tuple[str, Array]]:
    """By name: a baseline's key in the models, and its decisions on the scored hits.

    `clock_and_count` is whichever of its models does best there. That can only count against the
    model that is being scored.
    """
    task, y = trials[0].predictor.task, np.concatenate([trial.test.y for trial in trials])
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


def trained_on(split: Split, hits: Examples, alike: Collection[str]) -> Array:
    """Which hits trained a model. `alike` names the specimens that have a training one's values.

    If the split knows none of such a specimen's hits, it is a copy with other times.
    """
    ids, specimens = hits.table["hit_id"], hits.specimens
    trained = among(ids, split.train_ids)
    unknown = specimens.means(trained | among(ids, split.test_ids)) == 0
    return np.asarray(trained | (unknown & np.isin(specimens.names, [*alike]))[specimens.of_hit])


def held_out_trial(predictor: Predictor, examples: Examples, alike: Collection[str]) -> Trial:
    """The model as it is, on the hits that did not train it.

    Hits cut anew from a training specimen have new identities, but are not unseen. So such a
    specimen gives only the hits that the split held out, unless there was no split.
    """
    split = predictor.model.split
    trained = trained_on(split, examples, alike)
    seen = _of_training_specimens(examples, split, trained)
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


def _of_training_specimens(examples: Examples, split: Split, trained: Array) -> Array:
    """Which hits are of a specimen that trained the model, known by its name or by its hits."""
    specimens, known = examples.specimens, {name.casefold() for name in split.train_specimens}
    by_name = np.array([name.casefold() in known for name in specimens.names])
    return np.asarray((by_name | (specimens.means(trained) > _ALIKE_BY_CHANCE))[specimens.of_hit])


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
    # What is constant in all hits is so in each fold, and need be mentioned only once.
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
