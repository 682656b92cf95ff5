"""`predict`: a model applied to new hits."""

import logging

from aecli.collection.hits import Collection, Inputs, as_paths
from aecli.errors import FileName, concerning
from aecli.learning.evaluation.trials import trained_on
from aecli.learning.verdicts import verdicts
from aecli.records.learning import Predictions
from aecli.settings.evaluate import PredictSettings
from aecli.steps.examples import unlabelled, with_model_columns, with_waveforms
from aecli.steps.models import load_model, require_values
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
    """Give each hit a class or a number, and each specimen a verdict.

    `inputs` are features files or, for a CNN, hits files. They need no labels.
    """
    parents = [model_file, *as_paths(inputs)]
    check_output(output, parents)
    loaded = load_model(model_file, settings.device)
    predictor, model = loaded.predictor, loaded.predictor.model
    if predictor.inputs:
        settings.refuse_unused(["device"], "for a model that reads features")
    hits = Collection(inputs, predictor.reads)
    hits.require_setup(model.conditions, settings.allow_mismatch)
    hits.require_columns(predictor.inputs)
    examples = with_model_columns(unlabelled(hits), hits, model, predictor.columns)
    if not predictor.inputs:
        examples = with_waveforms(examples, hits)
    with concerning(*hits.paths):
        require_values(model, examples)
    with concerning(model_file):
        predicted = predictor.predict(examples.table, examples.waveforms())
    if model.reference is None:
        log.info("This model cannot say whether data is familiar. Train it again for that.")

    trained = trained_on(model.split, examples, hits.copies_of(model.sketch))
    if trained.any():
        log.warning("%d of these hits trained the model, so it flatters them.", trained.sum())
    labels = {name: column[examples.rows] for name, column in hits.table(hits.labels).items()}
    predictions = Predictions(
        target=model.target,
        classes=model.classes,
        hits=examples.identity() | labels | predicted | {"trained_on": trained},
        verdicts=verdicts(predictor, examples, predicted),
        validation=model.validation,
    )
    history = extend_history("predict", settings, parents, loaded.history, *hits.histories)
    save_record(output, "predictions", predictions, history, loaded.simulated or hits.simulated)
    return predictions
