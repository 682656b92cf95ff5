"""`train-svm`, `train-mlp` and `train-cnn`: labelled hits to a model."""

import hashlib
import json
import logging

import numpy as np

from aecli import __version__
from aecli.collection.pool import Inputs, Pool, as_paths
from aecli.errors import AecliError, FileName, UsageError, concerning, listing
from aecli.learning.models.classifiers import ModelSettings, Recipe, fit_model, portable
from aecli.learning.splits import draw_split, training_part
from aecli.records.examples import Examples
from aecli.records.learning import Model, Selection
from aecli.settings.train_cnn import CnnSettings
from aecli.settings.train_mlp import MlpSettings
from aecli.settings.train_svm import SvmSettings
from aecli.store.atomic import check_output
from aecli.store.checkpoints import CheckpointFile
from aecli.store.files import StoredFile, save_record
from aecli.store.history import extend_history

log = logging.getLogger(__name__)


def train_svm(inputs: Inputs, output: FileName, settings: SvmSettings) -> Model:
    """Train a class-weighted RBF SVM on features files, with C and gamma tuned in inner folds."""
    return _train(inputs, output, settings)


def train_mlp(inputs: Inputs, output: FileName, settings: MlpSettings) -> Model:
    """Train a multilayer perceptron on features files. After a kill, the same call resumes."""
    return _train(inputs, output, settings)


def train_cnn(inputs: Inputs, output: FileName, settings: CnnSettings) -> Model:
    """Train a multi-scale CNN on hits files. After a kill, the same call resumes."""
    return _train(inputs, output, settings)


def _train(inputs: Inputs, output: FileName, settings: ModelSettings) -> Model:
    selection_path = None if isinstance(settings, CnnSettings) else settings.selection
    parents = as_paths(inputs) + ([selection_path] if selection_path else [])
    check_output(output, parents)
    pool = Pool(inputs, "hits" if isinstance(settings, CnnSettings) else "features")
    if not settings.allow_mismatch:
        pool.require_alike()

    selection, target, histories = None, settings.target, pool.histories
    named = None if isinstance(settings, CnnSettings) else settings.features
    if selection_path:
        with StoredFile(selection_path, "selection") as stored, concerning(selection_path):
            selection, histories = stored.record(Selection), [*histories, stored.history]
            _require_agreement(selection, settings)
        choice, target = selection.choice, selection.target
        named = choice.projection.features if choice.projection else choice.selected
    if isinstance(settings, CnnSettings):
        examples, candidates = pool.examples(target, ()), list[str]()
    else:
        examples, candidates = pool.learning_data(target, named)

    with concerning(*pool.paths):
        if selection:
            _require_drawn_from(selection, examples)
        split = selection.split if selection else draw_split(examples, settings)
        training = training_part(examples, split)
        if isinstance(settings, CnnSettings):
            training = training.take(pool.with_waveforms(training.rows))
        offered = selection.choice.figures["feature"].tolist() if selection else candidates
        recipe = Recipe(settings, str(target), offered, pool.conditions)
        checkpoints = CheckpointFile(output, _digest(recipe, training, selection))
        model = fit_model(recipe, training, split, selection, checkpoints)
    history = extend_history(f"train-{model.kind}", settings, parents, *histories)
    save_record(output, "model", model, history, pool.simulated)
    checkpoints.remove()
    return model


def _require_agreement(selection: Selection, settings: ModelSettings) -> None:
    """The selector has seen its training hits, so no other split or target would be honest."""
    split, drawn_share = selection.split, selection.settings.get("test_share")
    agreeing = {
        "--target": (settings.target or selection.target).casefold() == selection.target.casefold(),
        "--split": settings.split in (None, split.method, selection.settings.get("split")),
        "--test-specimens": set(settings.test_specimens or ()) in (set(), {*split.test_specimens}),
        "--test-share": settings.test_share in (type(settings).test_share, drawn_share),
    }
    if differing := [flag for flag, agrees in agreeing.items() if not agrees]:
        raise UsageError(
            f"was made for '{selection.target}' with the {split.method} split, "
            f"and {differing[0]} says otherwise",
            f"Leave {differing[0]} out, or run aecli select again with it",
        )


def _require_drawn_from(selection: Selection, examples: Examples) -> None:
    split = selection.split
    known = np.isin(examples.table["hit_id"], np.concatenate([split.train_ids, split.test_ids]))
    if not known.all():
        specimens = listing(np.unique(examples.table["specimen"][~known]).tolist())
        finding = f"the selection's split does not cover the hits of {specimens}"
        raise AecliError(finding, "Run aecli select on the same files as this command")


def _digest(recipe: Recipe, training: Examples, selection: Selection | None) -> str:
    about = [__version__, recipe.kind, portable(recipe.settings), vars(recipe.conditions)]
    selected_by = selection.settings if selection else None
    digest = hashlib.sha256(json.dumps([*about, training.classes, selected_by]).encode())
    for column in (training.y, *training.table.values()):
        digest.update(column.tobytes())
    return digest.hexdigest()
