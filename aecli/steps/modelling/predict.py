"""`predict`: a model applied to new specimens, from their features, hits or raw files."""

import logging

from aecli.collection.hits import Collection, Inputs, as_paths
from aecli.collection.setups import require_like_model
from aecli.errors import FileName, concerning
from aecli.learning.evaluation.trials import trained_on
from aecli.learning.predictor import PredictionStream, verdicts
from aecli.records.learning import Predictions
from aecli.settings.acquire import AcquireSettings
from aecli.settings.evaluate import PredictSettings
from aecli.settings.needs import NETWORK
from aecli.steps.modelling.examples import unlabelled, with_columns, with_waveforms
from aecli.steps.modelling.models import load_model, tell_limits
from aecli.steps.modelling.processing import prepared
from aecli.store.atomic import check_output
from aecli.store.files import save_record
from aecli.store.history import extend_history

log = logging.getLogger(__name__)


def predict(
    model_file: FileName,
    inputs: Inputs,
    output: FileName,
    settings: PredictSettings = PredictSettings(),
    *,
    acquire: AcquireSettings = AcquireSettings(),
) -> Predictions:
    """Give each hit a class or a number, and each specimen a verdict.

    `inputs` are features, hits, recordings, or anything that `acquire` reads. They need no labels.
    Each goes through the steps that it still lacks, with the settings of the model's training
    data. `acquire` adds what that data cannot tell, such as the run to read.
    """
    parents = [model_file, *as_paths(inputs)]
    check_output(output, parents)
    loaded = load_model(model_file, settings.device)
    predictor, model = loaded.predictor, loaded.predictor.model
    settings.check({NETWORK: not predictor.inputs})
    with prepared(as_paths(inputs), loaded, acquire, output) as paths:
        hits = Collection(paths, predictor.reads)
        require_like_model(hits.setups, model, settings.allow_mismatch)
        hits.require_columns(predictor.inputs)
        examples = with_columns(unlabelled(hits), hits, predictor.columns)
        if not predictor.inputs:
            examples = with_waveforms(examples, hits)
        with concerning(*hits.paths):
            predicted = (stream := PredictionStream(predictor)).predict_all(examples)
        trained = trained_on(model.split, examples, hits.copies_of(model.sketch))
        labels = {name: column[examples.rows] for name, column in hits.table(hits.labels).items()}
    tell_limits(model)
    if trained.any():
        log.warning("%d of these hits trained the model, so it may look too good.", trained.sum())
    predictions = Predictions(
        target=model.target,
        classes=model.classes,
        hits=examples.identity() | labels | predicted | {"trained_on": trained},
        verdicts=verdicts(stream, examples, predicted),
        validation=model.validation,
    )
    history = extend_history("predict", settings, parents, loaded.history, *hits.histories)
    save_record(output, "predictions", predictions, history, loaded.simulated or hits.simulated)
    return predictions
