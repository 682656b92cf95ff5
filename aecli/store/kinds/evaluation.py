"""An evaluation: the scores of one model or several, on hits that did not train them."""

import math
from collections.abc import Iterator

from aecli.records.learning import Evaluation, Evaluations, Scores, task_name
from aecli.records.tables import Table, row_count, stacked, table_of_rows
from aecli.store.kinds import (
    NUMBER,
    TEXT,
    Checks,
    Facts,
    Kind,
    are_classes,
    are_classified,
    is_finite,
    is_table,
    rows_of,
    selection,
)


def _check_scores(scores: Scores) -> Checks:
    count = len(scores.confusion)
    kinds = {"class": TEXT} | dict.fromkeys(("precision", "recall", "f1", "support"), NUMBER)
    yield "confusion", is_finite(scores.confusion, count, count)
    yield "per_class", not count or is_table(scores.per_class, count, **kinds)


def _check_evaluation(evaluation: Evaluation) -> Checks:
    classes, hits, specimens = evaluation.classes, evaluation.hits, evaluation.specimens
    yield "classes", len(classes) == len(evaluation.scores.confusion)
    if classes:
        yield "classes", are_classes(classes)
        yield "baselines", "majority" in evaluation.baselines
        yield "specimens", is_table(specimens, accuracy=NUMBER, balanced_accuracy=NUMBER)
        yield "hits", are_classified(hits, classes, "truth", "predicted")
    else:
        yield "baselines", "constant" in evaluation.baselines
        yield "specimens", is_table(specimens, mean_absolute_error=NUMBER)
        yield "hits", is_table(hits, hit_id="iu", truth="f", predicted="f") and row_count(hits) > 0
    either = TEXT + NUMBER
    yield "specimens", is_table(specimens, specimen=TEXT, hits=NUMBER, truth=either, verdict=either)
    yield "warnings", not evaluation.warnings or is_table(evaluation.warnings.specimens)
    for name in ("inputs", "curves", "noise_sweep", "importance"):
        yield name, is_table(getattr(evaluation, name))
    yield "embeddings", all(map(is_table, evaluation.embeddings.values()))


def _check(evaluations: Evaluations) -> Checks:
    yield "models", bool(evaluations.models)


def _facts(evaluations: Evaluations) -> Facts:
    """The first model's scores, and under `models` those of all."""
    models = [_model_facts(each) for each in evaluations.models]
    return models[0] | {"models": models}


def _model_facts(evaluation: Evaluation) -> Facts:
    def headline(scores: Scores) -> Facts:
        values: Facts = {name: scores[name] for name in evaluation.score_names}
        return values | {"intervals": scores.intervals}

    task, per_specimen = task_name(evaluation.classes), evaluation.specimen_scores
    warnings = evaluation.warnings
    return headline(evaluation.scores) | {
        "name": evaluation.name,
        "model": evaluation.kind,
        "target": evaluation.target,
        "task": task,
        "classes": list(evaluation.classes),
        "split": evaluation.split,
        "folds": evaluation.folds,
        "caveat": evaluation.caveat,
        "hits": row_count(evaluation.hits),
        "confusion": evaluation.scores.confusion.tolist(),
        "per_class": rows_of(evaluation.scores.per_class),
        "specimens": rows_of(evaluation.specimens),
        "per_specimen": per_specimen and headline(per_specimen),
        "baselines": {name: headline(scores) for name, scores in evaluation.baselines.items()},
        "leads": {name: vars(lead) for name, lead in evaluation.leads.items()},
        "noise_sweep": rows_of(evaluation.noise_sweep),
        "importance": rows_of(evaluation.importance),
        "warnings": warnings
        and vars(warnings)
        | {"specimens": rows_of(warnings.specimens), "summary": rows_of(warnings.summary)},
    }


def _tables(evaluations: Evaluations) -> Iterator[Table]:
    yield stacked("model", {each.name: each.hits for each in evaluations.models})


def _named_tables(evaluations: Evaluations) -> dict[str, Table]:
    models = evaluations.models
    by_model = {
        "specimens": {each.name: each.specimens for each in models},
        "importance": {each.name: each.importance for each in models if each.importance},
        "warnings": {each.name: each.warnings.specimens for each in models if each.warnings},
    }
    named = {name: stacked("model", tables) for name, tables in by_model.items() if tables}
    return {"scores": table_of_rows([row for each in models for row in _score_rows(each)])} | named


def _score_rows(evaluation: Evaluation) -> Iterator[Facts]:
    """A row for each score that the model or one of its baselines has, with its 95 % interval."""
    scorers = [(evaluation.name, "", evaluation.scores)]
    scorers += [(name, evaluation.name, own) for name, own in evaluation.baselines.items()]
    for model, baseline_of, scores in scorers:
        for name in (each for each in evaluation.score_names if not math.isnan(scores[each])):
            low, high = scores.interval(name) or (math.nan, math.nan)
            row = {"model": model, "score": name, "value": scores[name]}
            yield row | {"low": low, "high": high, "baseline_of": baseline_of}


KIND = Kind(
    content=Evaluations,
    facts=_facts,
    tables=_tables,
    named_tables=_named_tables,
    checks={
        **selection.KIND.checks,
        Scores: _check_scores,
        Evaluation: _check_evaluation,
        Evaluations: _check,
    },
)
