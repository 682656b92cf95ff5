"""An evaluation: the scores of one model or several, on hits that did not train them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from aecli.records.learning import Evaluation, Evaluations, Scores
from aecli.records.tables import Table, concatenate, row_count
from aecli.store.consistency import NUMBER, TEXT, are_classes, are_classified, is_finite, is_table
from aecli.store.files import StoredFile
from aecli.store.kinds import Checks, Facts, Kind, rows_of, selection


def _check_scores(scores: Scores) -> Checks:
    count = len(scores.confusion)
    kinds = {"class": TEXT} | dict.fromkeys(("precision", "recall", "f1", "support"), NUMBER)
    yield "confusion", is_finite(scores.confusion, count, count)
    yield "per_class", is_table(scores.per_class, count, **kinds)


def _check_evaluation(evaluation: Evaluation) -> Checks:
    classes, kinds = evaluation.classes, dict.fromkeys(("specimen", "truth", "verdict"), TEXT)
    kinds |= dict.fromkeys(("hits", "accuracy", "balanced_accuracy"), NUMBER)
    yield "classes", are_classes(classes) and len(classes) == len(evaluation.scores.confusion)
    yield "baselines", "majority" in evaluation.baselines
    yield "specimens", is_table(evaluation.specimens, **kinds)
    yield "hits", are_classified(evaluation.hits, classes, "truth", "predicted")
    for name in ("inputs", "curves", "noise_sweep"):
        yield name, is_table(getattr(evaluation, name))
    yield "embeddings", all(map(is_table, evaluation.embeddings.values()))


def _check(evaluations: Evaluations) -> Checks:
    yield "models", bool(evaluations.models)


def _facts(stored: StoredFile) -> Facts:
    """The first model's scores, and under `models` those of all."""
    models = [_model_facts(each) for each in stored.record(Evaluations).models]
    return models[0] | {"models": models}


def _model_facts(evaluation: Evaluation) -> Facts:
    def headline(scores: Any) -> Facts:
        names = ("accuracy", "balanced_accuracy", "matthews", "intervals")
        return {name: getattr(scores, name) for name in names}

    per_specimen = evaluation.specimen_scores
    return headline(evaluation.scores) | {
        "name": evaluation.name,
        "model": evaluation.kind,
        "target": evaluation.target,
        "classes": list(evaluation.classes),
        "split": evaluation.split,
        "folds": evaluation.folds,
        "caveat": evaluation.caveat,
        "hits": int(evaluation.scores.confusion.sum()),
        "confusion": evaluation.scores.confusion.tolist(),
        "per_class": rows_of(evaluation.scores.per_class),
        "specimens": rows_of(evaluation.specimens),
        "per_specimen": per_specimen and headline(per_specimen),
        "baselines": {name: headline(scores) for name, scores in evaluation.baselines.items()},
        "noise_sweep": rows_of(evaluation.noise_sweep),
    }


def _tables(stored: StoredFile) -> Iterator[Table]:
    models = stored.record(Evaluations).models
    yield concatenate([{"model": np.full(row_count(m.hits), m.name)} | m.hits for m in models])


KIND = Kind(
    made_by="evaluate",
    facts=_facts,
    tables=_tables,
    checks={
        **selection.KIND.checks,
        Scores: _check_scores,
        Evaluation: _check_evaluation,
        Evaluations: _check,
    },
)
