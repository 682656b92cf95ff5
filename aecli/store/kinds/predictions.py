"""Predictions: what a model made of each hit, and its verdict on each specimen."""

from aecli.records.learning import Predictions
from aecli.store.consistency import NUMBER, TEXT, are_classes, are_classified, is_table
from aecli.store.files import StoredFile
from aecli.store.kinds import Checks, Facts, Kind, rows_of


def _check(predictions: Predictions) -> Checks:
    kinds = dict.fromkeys(("start_s", "end_s", "hits", "probability", "share"), NUMBER)
    yield "classes", are_classes(predictions.classes)
    yield "hits", are_classified(predictions.hits, predictions.classes, "predicted")
    chances = {f"probability_{name}": "f" for name in predictions.classes}
    yield "hits", is_table(predictions.hits, specimen=TEXT, time_s=NUMBER, **chances)
    yield "verdicts", is_table(predictions.verdicts, specimen=TEXT, verdict=TEXT, **kinds)


def _facts(stored: StoredFile) -> Facts:
    predictions = stored.record(Predictions)
    return {
        "target": predictions.target,
        "classes": list(predictions.classes),
        "hits": len(predictions.hits["predicted"]),
        "verdicts": rows_of(predictions.verdicts),
    }


KIND = Kind(
    made_by="predict",
    facts=_facts,
    tables=lambda stored: [stored.record(Predictions).hits],
    checks={Predictions: _check},
)
