"""`evaluate`: models scored on hits that did not train them."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from aecli.collection.hits import Collection, Inputs, as_paths
from aecli.collection.setups import require_like_model
from aecli.columns import is_history
from aecli.errors import FileName, UsageError, concerning
from aecli.learning.evaluation.alarm_replay import replay
from aecli.learning.evaluation.scoring import evaluation_of
from aecli.learning.evaluation.trials import Trial, cross_validation_trials, held_out_trial
from aecli.learning.inputs import gaps
from aecli.learning.predictor import Predictor
from aecli.records.conditions import Condition
from aecli.records.learning import AlarmReplay, Evaluation, Evaluations, task_name
from aecli.settings.commands import model_settings
from aecli.settings.evaluate import EvaluateSettings
from aecli.settings.needs import CNN, NETWORK
from aecli.stages.loading import stored_loadings
from aecli.steps.modelling.examples import (
    default_inputs,
    gap_for,
    labelled,
    unlabelled,
    with_clocks,
    with_columns,
    with_waveforms,
)
from aecli.steps.modelling.models import load_model, mismatch_in
from aecli.store.atomic import check_output, replacing
from aecli.store.files import kind_of, save_record
from aecli.store.history import extend_history

log = logging.getLogger(__name__)


def evaluate(
    models: Inputs,
    inputs: Inputs,
    output: FileName,
    settings: EvaluateSettings = EvaluateSettings(),
) -> Evaluations:
    """Score one model, or several side by side, and write the scores and perhaps a report.

    A CNN reads the hits files among `inputs`, and the other models the features files.
    """
    model_paths, data_paths = as_paths(models), as_paths(inputs)
    parents = model_paths + data_paths
    check_output(output, parents)
    if settings.report:
        check_output(settings.report, parents)
        if os.path.realpath(settings.report) == os.path.realpath(output):
            raise UsageError("is both the output and the report", "Give each its own name", output)

    loaded = [load_model(path, settings.device) for path in model_paths]
    predictors = [each.predictor for each in loaded]
    _check_settings(settings, predictors)
    kinds = {predictor.reads for predictor in predictors}
    of_kind = {kind: [path for path in data_paths if kind_of(path) == kind] for kind in kinds}
    for path in set(data_paths).difference(*of_kind.values()):
        Collection(path, min(kinds))  # raises the error that says what kind was wanted
    data = {kind: Collection(paths, kind) for kind, paths in sorted(of_kind.items())}
    named = zip(_names(model_paths), predictors, strict=True)
    scored = (_evaluate(name, each, data[each.reads], settings) for name, each in named)
    evaluations = Evaluations(tuple(scored))

    simulated = any(m.simulated for m in loaded) or any(hits.simulated for hits in data.values())
    earlier = [history for hits in data.values() for history in hits.histories]
    earlier += [each.history for each in loaded]
    history = extend_history("evaluate", settings, parents, *earlier)
    if settings.report is None:
        save_record(output, "evaluation", evaluations, history, simulated)
        return evaluations
    from aecli.report.page import render_report

    page = render_report(evaluations, history, simulated)
    with replacing(settings.report) as partial:
        partial.write_text(page, encoding="utf-8")
        save_record(output, "evaluation", evaluations, history, simulated)
    return evaluations


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest names that tell the model files apart."""
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = ["/".join(path.with_suffix("").parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    raise UsageError("a model is given twice", "Give each model once")


def _check_settings(settings: EvaluateSettings, predictors: list[Predictor]) -> None:
    for text in settings.alarm:
        Condition.parse(text)
    settings.check()
    cnn = not all(predictor.inputs for predictor in predictors)
    networks = any(hasattr(model_settings(each.model.kind), "device") for each in predictors)
    settings.check({CNN: cnn, NETWORK: cnn or (settings.folds and networks)})


def _evaluate(
    name: str, predictor: Predictor, hits: Collection, settings: EvaluateSettings
) -> Evaluation:
    model = predictor.model
    require_like_model(hits.setups, model, settings.allow_mismatch)
    if not settings.allow_mismatch:
        hits.require_classes_kept(model.target, model.classes)
    hits.refuse_copies()
    needed = model.candidates if settings.folds else model.features
    hits.require_columns(needed)
    # The forest gets history only if the model could have had it.
    features = default_inputs(hits, model.target, any(map(is_history, model.candidates)))
    features = list(dict.fromkeys([*model.features, *(features if settings.forest else ())]))
    stored = [column for each in model.baselines.values() for column in each.scaling.features]
    examples = labelled(hits, model.target, task_name(model.classes), model.classes)
    # A mismatch of set-ups is refused only with --folds, which trains on these hits. Otherwise it
    # is reported beside the score.
    mismatch = mismatch_in(hits, examples, settings.allow_mismatch or not settings.folds)
    examples = with_columns(examples, hits, [*needed, *features, *stored, *predictor.columns])
    examples = replace(examples, gap_hits=gap_for(needed))
    if model.over_time or examples.over_time:
        examples = with_clocks(examples, hits)
    if not predictor.inputs:
        examples = with_waveforms(examples, hits)
    with_gaps = gaps(examples, features)
    features = [each for each in features if each in model.features or each not in with_gaps]
    with concerning(*hits.paths):
        if settings.folds:
            trials = cross_validation_trials(model, examples, settings.folds, settings)
        else:
            trials = [held_out_trial(predictor, examples, hits.copies_of(model.sketch))]
            if left_out := len(examples) - len(trials[0].test):
                message = "Left out %s hits, because they or their specimens were used to train %s."
                log.info(message, f"{left_out:,}", name)
        del examples
        warnings = _replay_alarm(trials, hits, settings) if settings.alarm else None
        found = evaluation_of(name, model, trials, features, settings)
    inherited = "" if settings.folds else model.mismatch
    return replace(found, warnings=warnings, mismatch=mismatch or inherited)


def _replay_alarm(trials: list[Trial], hits: Collection, settings: EvaluateSettings) -> AlarmReplay:
    columns = [name for trial in trials for name in trial.predictor.columns]
    examples = with_clocks(with_columns(unlabelled(hits), hits, columns), hits)
    watched = hits.table(name for text in settings.alarm for name in Condition.parse(text).columns)
    examples = replace(examples, columns={**watched, **examples.columns})
    if not trials[0].predictor.inputs:
        examples = with_waveforms(examples, hits)
    return replay(trials, examples, stored_loadings(hits.side_table), settings)
