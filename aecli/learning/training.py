"""Training a model of any kind, with its calibration, its baselines and its own score."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.baselines import fit_baselines
from aecli.learning.familiarity import fit_reference
from aecli.learning.families import best_family
from aecli.learning.inputs import apply_scaling, fit_scaling, single_hit, usable_features, varies
from aecli.learning.models.interface import TrainingSet, fit_on, model_module, outputs_of
from aecli.learning.selection.methods import NothingSelectedError, choose
from aecli.learning.splits import fold_method, inner_folds, require_trainable, specimen_folds
from aecli.learning.tasks import task_for
from aecli.records.examples import Checkpoints, Examples
from aecli.records.learning import Choice, Fitted, Model, Scaling, Selection, Split, Validation
from aecli.records.meta import Setup
from aecli.records.tables import Array
from aecli.settings.config import SomeSettings
from aecli.settings.learning import (
    FeatureLearningSettings,
    LearningSettings,
    SelectSettings,
    SplitMethod,
)

_FOLD_HITS = 4000  # in each inner fold, the most hits to fit on and the most to score
_CHOOSING_HITS = 1500  # how many of the hits to fit on are used to select and scale the inputs
_RELIANCE_HITS = 200


@dataclass(frozen=True)
class Recipe:
    """Everything that determines a model, apart from its training hits."""

    kind: str
    settings: LearningSettings
    target: str
    candidates: Sequence[str]  # none for a model that reads waveforms
    conditions: Setup
    selecting: SelectSettings | None = None

    @property
    def portable_settings(self) -> dict[str, Any]:
        """The settings without the selection's file, whose content the model holds itself."""
        return {k: v for k, v in self.settings.as_dict().items() if k != "selection"}

    def select(self, training: Examples, method: SplitMethod) -> Choice | None:
        """The selector's choice on these hits. If no feature passes its limits, the best stays."""
        if self.selecting is None:
            return None
        try:
            return choose(training, self.candidates, method, self.selecting)
        except NothingSelectedError:
            best = replace(self.selecting, keep=1, tune=False, r_limit=len(training))
            return choose(training, self.candidates, method, best)


def restored(stored: dict[str, Any], kind: type[SomeSettings]) -> SomeSettings:
    """The settings that a model or a selection holds."""
    try:
        return msgspec.convert(stored, kind, strict=False)
    except msgspec.ValidationError as error:
        raise AecliError(
            f"its settings are damaged ({error})", "Run the command that wrote it again"
        ) from error


def fit_model(
    recipe: Recipe,
    training: Examples,
    split: Split,
    selection: Selection | None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """Scale, tune, fit and calibrate on `training` alone. `selection` was made on the same hits."""
    require_trainable(training)
    settings, task, method = recipe.settings, task_for(training), split.method
    folds = inner_folds(training, method, settings.seed)
    data = TrainingSet(training, np.empty((len(training), 0)), task, folds)
    scaling = _scaling(recipe, training, method, selection.choice if selection else None)
    trained = model_module(recipe.kind).fit(data.with_inputs(scaling), settings, checkpoints)
    if scaling:
        held_out, outputs = _nested_outputs(recipe, data, method)
    else:  # a CNN selects no inputs, so the held-out outputs from its training can be used
        held_out, outputs = training.take(trained.held_out_rows), trained.held_out_outputs
    features = scaling.features if scaling else ()
    own = [name for name in single_hit(recipe.candidates) if name in training.table]
    decisions, guess = task.decide(outputs), task.guess_from(training)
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
        baselines=fit_baselines(recipe.kind, settings, data, method, features, own),
        guess=guess,
        reliance=_reliance(recipe, trained.fitted, scaling, training) if scaling else (),
        reference=fit_reference(training, [*features, *own], method, settings.seed),
        validation=Validation(
            task.headline_score(held_out.y, decisions),
            fold_method(training, method),
            task.beats_guessing(held_out, decisions, guess),
            _suits_new_specimens(recipe, data, method),
        ),
        **task.calibration(outputs, held_out),
    )


def _scaling(
    recipe: Recipe, training: Examples, method: SplitMethod, choice: Choice | None
) -> Scaling | None:
    settings = recipe.settings
    if not isinstance(settings, FeatureLearningSettings):
        return None
    if choice and choice.projection:
        return choice.projection
    if choice:
        features = usable_features(training, choice.selected)
    else:
        usable = usable_features(training, recipe.candidates)
        features = best_family(training, usable, method, settings)[1]
    return fit_scaling(training.table, features, settings.log_scale)


def _suits_new_specimens(recipe: Recipe, data: TrainingSet, method: SplitMethod) -> bool:
    """Whether the recipe beats guessing on whole held-out specimens.

    This is tested only if the inner folds divide specimens. A model can then score well merely by
    recognising each specimen. A CNN is too slow to train again for the test, so it passes if there
    are enough specimens for one.
    """
    training, task = data.examples, data.task
    if training.over_time or fold_method(training, method) == "specimen":
        return True
    folds = specimen_folds(training, recipe.settings.seed)
    if not folds or not isinstance(recipe.settings, FeatureLearningSettings):
        return bool(folds)
    held_out, outputs = _nested_outputs(recipe, replace(data, folds=folds), method)
    return task.beats_guessing(held_out, task.decide(outputs), task.guess_from(held_out))


def _reliance(
    recipe: Recipe, fitted: Fitted, scaling: Scaling, training: Examples
) -> tuple[float, ...]:
    """Each feature's share of the squared change in the outputs when its median replaces it."""
    scorer = model_module(recipe.kind).load(fitted, "cpu")
    some = training.sample(_RELIANCE_HITS, recipe.settings.seed)
    table = {name: some.table[name] for name in scaling.features}
    absent = np.full(len(some), np.nan)
    whole = scorer(apply_scaling(scaling, table))
    without = (scorer(apply_scaling(scaling, table | {name: absent})) for name in table)
    changes = np.array([np.sum((each - whole) ** 2) for each in without], float)
    return tuple((changes / (changes.sum() or 1)).tolist())


def _nested_outputs(
    recipe: Recipe, data: TrainingSet, method: SplitMethod
) -> tuple[Examples, Array]:
    """Nested cross-validation: the held-out hits of all inner folds, and their outputs.

    The model's own score and its calibration come from these outputs. So selection, scaling and
    tuning are all repeated in each fold, without its held-out hits.
    """
    seed, scored, outputs = recipe.settings.seed, [], []
    for fold in progress.track(data.folds, "Scoring the recipe", len(data.folds)):
        fitting, held_out = data.examples.fold_samples(fold, _FOLD_HITS, seed)
        fitting = replace(fitting, gap_hits=0)
        some = fitting.sample(_CHOOSING_HITS, seed)
        scored.append(held_out)
        if not any(varies(some.table[name]) for name in recipe.candidates):
            outputs.append(np.zeros((len(held_out), data.task.outputs)))
            continue
        with _quietly():
            scaling = _scaling(recipe, some, method, recipe.select(some, method))
            assert scaling is not None
            folds = inner_folds(fitting, method, seed)
            part = replace(data, examples=fitting, folds=folds, parent_hits=len(data.examples))
            model = fit_on(recipe.kind, recipe.settings, part, scaling)
        outputs.append(outputs_of(model, held_out.table))
    return Examples.joined(scored), np.concatenate(outputs)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence the notes of an inner fold, which would repeat those of the model itself."""
    log = logging.getLogger(__package__)
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)
