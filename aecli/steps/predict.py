"""`predict`: a model applied to new hits."""

import logging

import numpy as np

from aecli.collection.pool import Inputs, Pool, as_paths
from aecli.columns import IDENTITY
from aecli.errors import FileName, concerning
from aecli.learning.models.classifiers import input_columns, model_probabilities
from aecli.learning.verdicts import hit_table, verdicts
from aecli.records.learning import Predictions
from aecli.records.tables import row_count, take
from aecli.settings.evaluate import PredictSettings
from aecli.steps.models import input_kind, load_model, require_values
from aecli.store.atomic import check_output
from aecli.store.files import save_record
from aecli.store.history import extend_history

log = logging.getLogger(__name__)


def predict(
    model_file: FileName,
    inputs: Inputs,
    output: FileName,
    settings: PredictSettings = PredictSettings(),
) -> Predictions:
    """Give each hit a class and probabilities, and each specimen a verdict.

    `inputs` are features files or, for a CNN, hits files. They need no labels.
    """
    parents = [model_file, *as_paths(inputs)]
    check_output(output, parents)
    model, model_history, simulated = load_model(model_file)
    pool = Pool(inputs, input_kind(model))
    pool.require_conditions(model.conditions, settings.allow_mismatch)
    pool.require_columns(input_columns(model))
    table = pool.numbers(input_columns(model), *pool.labels)
    rows = np.arange(row_count(table))
    if model.kind == "cnn":
        rows = rows[pool.with_waveforms(rows)]
        table = take(table, rows)
    with concerning(*pool.paths):
        require_values(model, table)
    with concerning(model_file):
        probabilities = model_probabilities(model, table, pool.waveforms(rows))

    trained_on = np.isin(table["hit_id"], model.split.train_ids)
    if trained_on.any():
        log.warning("%d of these hits trained the model, so it flatters them.", trained_on.sum())
    known = {name: table[name] for name in (*IDENTITY, *pool.labels)}
    predictions = Predictions(
        target=model.target,
        classes=model.classes,
        hits=hit_table(known, probabilities, model.classes) | {"trained_on": trained_on},
        verdicts=verdicts(table, probabilities, model.classes, model.over_time),
    )
    history = extend_history("predict", settings, parents, model_history, *pool.histories)
    save_record(output, "predictions", predictions, history, simulated or pool.simulated)
    return predictions
