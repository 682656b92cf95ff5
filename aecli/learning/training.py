"""From a recipe and its training hits to a model of any kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aecli.columns import is_history
from aecli.learning.familiarity import fit_reference
from aecli.learning.families import best_family
from aecli.learning.inputs import single_hit, usable_features, varies
from aecli.learning.models.interface import Trained, TrainingSet, model_module
from aecli.learning.models.scaling import apply_scaling, fit_scaling
from aecli.learning.splits.draws import fold_method, inner_folds, require_trainable
from aecli.learning.tasks import task_for
from aecli.records.examples import Checkpoints, Examples
from aecli.records.learning import Baseline, Model, Scaling, Selection, Split, Validation
from aecli.records.setup import Setup
from aecli.settings.learning import FeatureLearningSettings, LearningSettings
from aecli.settings.train_svm import SvmSettings

_CLOCK = SvmSettings(c=(1.0,), gamma=(0.3, 3.0), exact_up_to=1000, landmarks=40)
_CLOCK_HITS = 1000


@dataclass(frozen=True)
class Recipe:
    """All that decides a model, apart from its training hits."""

    kind: str
    settings: LearningSettings
    target: str
    candidates: Sequence[str]  # none for a model that reads waveforms
    conditions: Setup

    @property
    def portable_settings(self) -> dict[str, Any]:
        """The settings without the selection's file, whose content the model holds itself."""
        return {k: v for k, v in self.settings.as_dict().items() if k != "selection"}


def fit_model(
    recipe: Recipe,
    training: Examples,
    split: Split,
    selection: Selection | None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """Scale, tune, fit and calibrate, all on `training` alone."""
    require_trainable(training)
    settings, task = recipe.settings, task_for(training)
    folds = inner_folds(training, split.method, settings.seed)
    data = TrainingSet(training, np.empty((len(training), 0)), task, folds)
    scaling = _scaling(recipe, training, split, selection)
    trained = _fit(recipe.kind, data, scaling, settings, checkpoints)
    held_out, outputs = training.take(trained.held_out_rows), trained.held_out_outputs
    features = scaling.features if scaling else ()
    own = [name for name in single_hit(recipe.candidates) if name in training.table]
    return Model(
        kind=recipe.kind,
        target=recipe.target,
        classes=training.classes,
        class_counts=tuple(training.class_counts.tolist()),
        fitted=trained.fitted,
        over_time=training.over_time,
        candidates=tuple(recipe.candidates),
        scaling=scaling,
        selection=selection,
        split=split,
        settings=recipe.portable_settings,
        conditions=recipe.conditions,
        baselines=_clock(data, split, settings.seed)
        | (_without_history(recipe, data, own) if any(map(is_history, features)) else {}),
        reference=fit_reference(training, [*features, *own], split.method, settings.seed),
        validation=Validation(
            task.headline_score(held_out.y, task.decide(outputs)),
            fold_method(training, split.method),
        ),
        **task.calibrated(outputs, held_out).stored(),
    )


def _scaling(
    recipe: Recipe, training: Examples, split: Split, selection: Selection | None
) -> Scaling | None:
    settings = recipe.settings
    if not isinstance(settings, FeatureLearningSettings):
        return None
    if selection and selection.choice.projection:
        return selection.choice.projection
    if selection:
        features = usable_features(training, selection.choice.selected)
    else:
        usable = usable_features(training, recipe.candidates)
        features = best_family(training, usable, split.method, settings)[1]
    return fit_scaling(training.table, features, settings.log_scale)


def _fit(
    kind: str,
    data: TrainingSet,
    scaling: Scaling | None,
    settings: LearningSettings,
    checkpoints: Checkpoints | None = None,
) -> Trained:
    if scaling:
        data = replace(data, x=apply_scaling(scaling, data.examples.table))
    return model_module(kind).fit(data, settings, checkpoints)


# The baselines are trained now and stored, since a model is often scored without its training hits.


def _clock(data: TrainingSet, split: Split, seed: int) -> dict[str, Baseline]:
    """Where the target changes during a test: a small SVM that sees only the elapsed time."""
    if not (data.examples.over_time and varies(data.examples.table["time_s"])):
        return {}
    some = replace(data.examples.sample(_CLOCK_HITS, seed), gap_hits=0)
    data = replace(data, examples=some, folds=inner_folds(some, split.method, seed))
    scaling = fit_scaling(some.table, ["time_s"], log_scale=True)
    return {"elapsed_time": Baseline("svm", scaling, _fit("svm", data, scaling, _CLOCK).fitted)}


def _without_history(recipe: Recipe, data: TrainingSet, own: list[str]) -> dict[str, Baseline]:
    """Where a model uses history: the same kind of model on the single-hit candidates, `own`."""
    settings, table = recipe.settings, data.examples.table
    own = [name for name in own if varies(table[name])]
    if not (own and isinstance(settings, FeatureLearningSettings)):
        return {}
    scaling = fit_scaling(table, own, settings.log_scale)
    fitted = _fit(recipe.kind, data, scaling, settings).fitted
    return {"without_history": Baseline(recipe.kind, scaling, fitted)}
