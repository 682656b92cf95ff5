"""Predictions: a model's class or number for each hit, and its verdict on each specimen."""

from dataclasses import asdict
from typing import Any

import numpy as np

from aecli.records.learning import Predictions, task_name
from aecli.store.kinds import (
    NUMBER,
    TEXT,
    Checks,
    Facts,
    Kind,
    are_classes,
    are_classified,
    is_table,
    rows_of,
)


def _check(predictions: Predictions) -> Checks:
    hits, classes = predictions.hits, predictions.classes
    if classes:
        yield "classes", are_classes(classes)
        yield "hits", are_classified(hits, classes, "predicted")
        numbers, figures = [f"probability_{n}" for n in classes], ("probability", "share_of_hits")
    else:
        numbers = ["predicted", "predicted_low", "predicted_high"]
        figures = ("estimate_low", "estimate_high")
    yield "hits", is_table(hits, specimen=TEXT, time_s=NUMBER, **dict.fromkeys(numbers, "f"))
    kinds = dict.fromkeys(("start_s", "end_s", "hits", *figures), NUMBER)
    kinds |= dict.fromkeys(("specimen", "verdict", "doubt"), TEXT)
    yield "verdicts", is_table(predictions.verdicts, **kinds)


def _facts(predictions: Predictions) -> Facts:
    return {
        "target": predictions.target,
        "task": task_name(predictions.classes),
        "classes": list(predictions.classes),
        "hits": len(predictions.hits["predicted"]),
        "verdicts": rows_of(predictions.verdicts),
        "validation": predictions.validation and asdict(predictions.validation),
    }


def _from_schema_1(record: dict[str, Any]) -> dict[str, Any]:
    verdicts = record["verdicts"]
    verdicts["share_of_hits"] = verdicts.pop("share")
    verdicts["doubt"] = np.full(len(verdicts["verdict"]), "")
    return record


KIND = Kind(
    content=Predictions,
    facts=_facts,
    tables=lambda predictions: [predictions.hits],
    named_tables=lambda predictions: {"verdicts": predictions.verdicts},
    checks={Predictions: _check},
    migrations={1: _from_schema_1},
)
