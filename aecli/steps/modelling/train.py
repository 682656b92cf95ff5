"""`train-svm`, `train-mlp` and `train-cnn`: labelled hits to a model."""

import hashlib
import itertools
import json
from dataclasses import replace

import numpy as np

from aecli import __version__
from aecli.collection.differences import usual_setup
from aecli.collection.hits import Inputs, as_paths
from aecli.collection.setups import unlike
from aecli.errors import AecliError, FileName, UsageError, concerning, listing
from aecli.learning.splits import among, draw_split, training_part
from aecli.learning.training import Recipe, fit_model, restored
from aecli.records.examples import Examples
from aecli.records.learning import Model, Selection, task_name
from aecli.settings.commands import MODELS, model_settings
from aecli.settings.learning import FeatureModelSettings, LearningSettings, SelectSettings
from aecli.settings.models import CnnSettings, MlpSettings, SvmSettings
from aecli.settings.needs import UNSCALED
from aecli.steps.modelling.examples import (
    labelled,
    with_candidates,
    with_clocks,
    with_columns,
    with_waveforms,
)
from aecli.steps.modelling.models import mismatch_in, open_to_learn
from aecli.store.atomic import check_output
from aecli.store.checkpoints import CheckpointFile
from aecli.store.files import StoredFile, save_record
from aecli.store.history import extend_history


def train_svm(inputs: Inputs, output: FileName, settings: SvmSettings) -> Model:
    """Train an RBF SVM on features files, with C and gamma tuned in inner folds."""
    return train("svm", inputs, output, settings)


def train_mlp(inputs: Inputs, output: FileName, settings: MlpSettings) -> Model:
    """Train a multilayer perceptron on features files. After a kill, the same call resumes."""
    return train("mlp", inputs, output, settings)


def train_cnn(inputs: Inputs, output: FileName, settings: CnnSettings) -> Model:
    """Train a multi-scale CNN on hits files. After a kill, the same call resumes."""
    return train("cnn", inputs, output, settings)


def train(kind: str, inputs: Inputs, output: FileName, settings: LearningSettings) -> Model:
    """Train a model of any kind in the registry."""
    if not isinstance(settings, wanted := model_settings(kind)):
        raise UsageError(f"train-{kind} got {type(settings).__name__}", f"Give {wanted.__name__}")
    settings.check()
    on_features = settings if isinstance(settings, FeatureModelSettings) else None
    selection_path = on_features and on_features.selection
    parents = as_paths(inputs) + ([selection_path] if selection_path else [])
    check_output(output, parents)
    hits = open_to_learn(inputs, MODELS[kind].reads)

    selection = selecting = None
    histories, target = hits.histories, str(settings.target)
    if on_features and selection_path:
        with StoredFile(selection_path, "selection") as stored, concerning(selection_path):
            selection, histories = stored.record(Selection), [*histories, stored.history]
            _require_agreement(selection, on_features)
            selecting = restored(selection.settings, SelectSettings)
        target, candidates = selection.target, selection.choice.figures["feature"].tolist()
        hits.require_columns(selection.choice.columns)
        examples = labelled(hits, target, task_name(selection.classes))
        candidates = list(filter(hits.has_column, candidates))  # each inner fold selects anew
        examples = with_columns(examples, hits, candidates)
    else:
        examples, candidates = labelled(hits, settings.target, settings.task), []
    mismatch = mismatch_in(hits, examples, settings.allow_mismatch)
    if on_features and not selection:
        examples, candidates = with_candidates(examples, hits, on_features.features, settings)

    if examples.over_time:
        examples = with_clocks(examples, hits)

    with concerning(*hits.paths):
        if selection:
            _require_drawn_from(selection, examples)
        split = selection.split if selection else draw_split(examples, settings)
        training = training_part(examples, split)
        del examples
        if not on_features:
            training = with_waveforms(training, hits)
        recipe = Recipe(kind, settings, target, candidates, usual_setup(hits.setups), selecting)
        checkpoints = CheckpointFile(output, _digest(recipe, training, selection))
        model = fit_model(recipe, training, split, selection, checkpoints)
    others = {each.specimen: each.setup for each in hits.setups if unlike(each, model.conditions)}
    sketch = hits.sketch(split.train_specimens)
    model = replace(model, sketch=sketch, other_conditions=others, mismatch=mismatch)
    history = extend_history(f"train-{kind}", settings, parents, *histories)
    save_record(output, "model", model, history, hits.simulated)
    checkpoints.remove()
    return model


def _require_agreement(selection: Selection, settings: FeatureModelSettings) -> None:
    """Refuse a target or split other than the selection's, which could leak held-out hits."""
    split, drawn_share = selection.split, selection.settings.get("test_share")
    held_out = {name.casefold() for name in split.test_specimens}
    agreeing = {
        "--target": (settings.target or selection.target).casefold() == selection.target.casefold(),
        "--task": settings.task in (None, task_name(selection.classes)),
        "--split": settings.split in (None, split.method, selection.settings.get("split")),
        "--test-specimens": set(map(str.casefold, settings.test_specimens or held_out)) == held_out,
        "--test-share": settings.test_share in (type(settings).test_share, drawn_share),
    }
    if differing := [flag for flag, agrees in agreeing.items() if not agrees]:
        raise UsageError(
            f"was made for '{selection.target}' as {task_name(selection.classes)} with the "
            f"{split.method} split, and {differing[0]} says otherwise",
            f"Leave {differing[0]} out, or run aecli select again with it",
        )
    if selection.choice.projection and settings.log_scale != selection.settings.get("log_scale"):
        settings.check({UNSCALED: False})


def _require_drawn_from(selection: Selection, examples: Examples) -> None:
    split, ids = selection.split, examples.table["hit_id"]
    known = among(ids, split.train_ids) | among(ids, split.test_ids) | among(ids, split.gap_ids)
    if not known.all():
        specimens = listing(examples.take(~known).specimens.names.tolist())
        finding = f"the selection's split does not cover the hits of {specimens}"
        raise AecliError(finding, "Run aecli select on the same files as this command")


def _digest(recipe: Recipe, training: Examples, selection: Selection | None) -> str:
    """Identifies a training run, so that it resumes only from its own checkpoint."""
    about = [__version__, recipe.kind, recipe.portable_settings, vars(recipe.conditions)]
    selected_by = selection.settings if selection else None
    digest = hashlib.sha256(json.dumps([*about, training.classes, selected_by]).encode())
    for column in itertools.chain([training.y], training.table.values()):
        digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()
