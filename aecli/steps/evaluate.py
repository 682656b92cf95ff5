"""`evaluate`: models scored on hits that did not train them."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from aecli.collection.pool import Inputs, Pool, as_paths
from aecli.columns import is_feature
from aecli.errors import FileName, UsageError, concerning
from aecli.learning.evaluation import evaluation_of
from aecli.learning.models.classifiers import input_columns
from aecli.learning.trials import cross_validation_trials, held_out_trial
from aecli.learning.usable import gaps
from aecli.records.learning import Evaluation, Evaluations, Model
from aecli.records.tables import Table, concatenate
from aecli.settings.evaluate import EvaluateSettings
from aecli.steps.models import input_kind, load_model, require_values
from aecli.store.atomic import check_output, replacing
from aecli.store.files import kind_of, save_record
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile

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

    loaded, histories, marks = zip(*map(load_model, model_paths), strict=True)
    kinds = {input_kind(model) for model in loaded}
    of_kind = {kind: [path for path in data_paths if kind_of(path) == kind] for kind in kinds}
    for path in set(data_paths).difference(*of_kind.values()):
        Pool(path, min(kinds))  # says what kind of file was wanted
    pools = {kind: Pool(paths, kind) for kind, paths in sorted(of_kind.items())}
    evaluations = Evaluations(
        tuple(
            _evaluate(name, model, pools[input_kind(model)], settings)
            for name, model in zip(_names(model_paths), loaded, strict=True)
        )
    )

    simulated = any(marks) or any(pool.simulated for pool in pools.values())
    earlier = [history for pool in pools.values() for history in pool.histories]
    history = extend_history("evaluate", settings, parents, *earlier, *histories)
    if settings.report is None:
        save_record(output, "evaluation", evaluations, history, simulated)
        return evaluations
    from aecli.report.evaluation_page import render_report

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


def _evaluate(name: str, model: Model, pool: Pool, settings: EvaluateSettings) -> Evaluation:
    pool.require_conditions(model.conditions, settings.allow_mismatch)
    columns = model.candidates if settings.folds else input_columns(model)
    pool.require_columns(columns)
    examples = pool.examples(model.target, columns, model.classes)
    if model.kind == "cnn":
        examples = examples.take(pool.with_waveforms(examples.rows))
    with concerning(*pool.paths):
        if settings.folds:
            trials = cross_validation_trials(model, examples, settings.folds, settings.seed)
        else:
            trials = [held_out_trial(model, examples)]
            require_values(model, trials[0].test.table)
            if left_out := len(examples) - len(trials[0].test):
                log.info(
                    "Left out %s hits, as they or their specimens trained %s.",
                    f"{left_out:,}",
                    name,
                )
        return evaluation_of(name, model, trials, _features(model, pool, settings), settings)


def _features(model: Model, pool: Pool, settings: EvaluateSettings) -> Table:
    """For the forest and for showing the inputs: the features of all hits, less any with gaps."""
    inputs = input_columns(model)
    if inputs:
        names = [*pool.candidates(None, model.target), *inputs]
        table = pool.numbers(names)
    elif settings.forest:
        table = _measured(pool, model.target)
        names, table = list(table), table | pool.table(())
    else:
        return {}
    with_gaps = gaps(table, names)
    return {name: table[name] for name in names if name in inputs or name not in with_gaps}


def _measured(pool: Pool, target: str) -> Table:
    """What `extract` would give a CNN's hits."""
    from aecli.detection.offsets import without_offsets
    from aecli.features.measure import Recipe
    from aecli.features.table import feature_table

    parts = []
    for path in pool.paths:
        with HitsFile(path) as file:
            for hits in without_offsets(file.batches(), file.meta, quiet=True):
                table = feature_table(hits, Recipe.of(file.meta))
                parts.append({k: v for k, v in table.items() if is_feature(k) and k != target})
    return concatenate(parts)
