"""Whether the parts of a stored record fit each other, which its types alone do not say.

Checksums catch damage. This catches a file that was edited, or written by another program.
"""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from aecli.records.learning import (
    Choice,
    Evaluation,
    Evaluations,
    Model,
    Predictions,
    Scaling,
    Scores,
    Selection,
    Split,
)
from aecli.records.tables import Array, Table, row_count

Checks = Iterator[tuple[str, bool]]  # a part's name, and whether it is sound

_NUMBER, _TEXT = "biuf", "U"


def require_consistent(record: Any) -> None:
    """Raise ValueError at the first unsound part of `record`, inner records first."""
    if isinstance(record, dict):
        record = tuple(record.values())
    if isinstance(record, tuple):
        for item in record:
            require_consistent(item)
    elif is_dataclass(record):
        require_consistent(vars(record))
        for part, sound in _CHECKS[type(record)](record) if type(record) in _CHECKS else ():
            if not sound:
                raise ValueError(f"its '{part}' does not fit the rest")


def _finite(values: Array, *shape: int) -> bool:
    numeric = values.shape == shape and values.dtype.kind in _NUMBER
    return numeric and bool(np.isfinite(values).all())


def _table(table: Table, rows: int | None = None, /, **kinds: str) -> bool:
    """Whether the columns are equally long, and those named are there with such a dtype kind."""
    shape = (row_count(table) if rows is None else rows,)
    named = all(name in table and table[name].dtype.kind in kind for name, kind in kinds.items())
    return named and all(column.shape == shape for column in table.values())


def _classes(classes: tuple[str, ...]) -> bool:
    return len(set(classes)) == len(classes) > 1


def _classified(hits: Table, classes: tuple[str, ...], *columns: str) -> bool:
    """Whether there are hits, and each has one of the classes in each of `columns`."""
    whole = _table(hits, hit_id="iu", **dict.fromkeys(columns, _TEXT)) and row_count(hits) > 0
    return whole and all(np.isin(hits[name], classes).all() for name in columns)


def _split(split: Split) -> Checks:
    yield "train_ids", _table({"ids": split.train_ids}, ids="u")
    yield "test_ids", _table({"ids": split.test_ids}, ids="u")
    yield "train_specimens", bool(split.train_specimens)


def _scaling(scaling: Scaling) -> Checks:
    count = len(scaling.features)
    yield "features", count > 0
    yield "log_floor", _table({"floor": scaling.log_floor}, count, floor="f")
    yield "fill", _finite(scaling.fill, count)
    yield "centre", _finite(scaling.centre, count)
    yield "scale", _finite(scaling.scale, count) and bool((scaling.scale > 0).all())
    if (components := scaling.components) is not None:
        yield "components", _finite(components, max(len(components), 1), count)


def _choice(choice: Choice) -> Checks:
    means = choice.class_means
    yield "class_means", means.ndim == 2 and means.dtype.kind == "f"
    yield "figures", _table(choice.figures, len(means), feature=_TEXT, kept="b", reason=_TEXT)
    used = choice.projection.features if choice.projection else choice.selected
    yield "selected", bool(choice.selected) and set(used) <= set(choice.figures["feature"])
    yield "details", all(map(_table, choice.details.values()))


def _selection(selection: Selection) -> Checks:
    count = selection.choice.class_means.shape[1]
    yield "classes", _classes(selection.classes) and len(selection.classes) == count
    yield "comparison", _table(selection.comparison)


def _model(model: Model) -> Checks:
    yield "classes", _classes(model.classes)
    yield "class_counts", len(model.class_counts) == len(model.classes)
    yield "sharpness", 0 < model.sharpness < np.inf
    yield "scaling", (model.scaling is None) == (model.kind == "cnn")
    yield "candidates", model.scaling is None or set(model.scaling.features) <= {*model.candidates}
    yield "curves", _table(model.fitted.curves)


def _scores(scores: Scores) -> Checks:
    count = len(scores.confusion)
    kinds = {"class": _TEXT} | dict.fromkeys(("precision", "recall", "f1", "support"), _NUMBER)
    yield "confusion", _finite(scores.confusion, count, count)
    yield "per_class", _table(scores.per_class, count, **kinds)


def _evaluation(evaluation: Evaluation) -> Checks:
    classes, kinds = evaluation.classes, dict.fromkeys(("specimen", "truth", "verdict"), _TEXT)
    kinds |= dict.fromkeys(("hits", "accuracy", "balanced_accuracy"), _NUMBER)
    yield "classes", _classes(classes) and len(classes) == len(evaluation.scores.confusion)
    yield "baselines", "majority" in evaluation.baselines
    yield "specimens", _table(evaluation.specimens, **kinds)
    yield "hits", _classified(evaluation.hits, classes, "truth", "predicted")
    for name in ("inputs", "curves", "noise_sweep"):
        yield name, _table(getattr(evaluation, name))
    yield "embeddings", all(map(_table, evaluation.embeddings.values()))


def _evaluations(evaluations: Evaluations) -> Checks:
    yield "models", bool(evaluations.models)


def _predictions(predictions: Predictions) -> Checks:
    kinds = dict.fromkeys(("start_s", "end_s", "hits", "probability", "share"), _NUMBER)
    yield "classes", _classes(predictions.classes)
    yield "hits", _classified(predictions.hits, predictions.classes, "predicted")
    chances = {f"probability_{name}": "f" for name in predictions.classes}
    yield "hits", _table(predictions.hits, specimen=_TEXT, time_s=_NUMBER, **chances)
    yield "verdicts", _table(predictions.verdicts, specimen=_TEXT, verdict=_TEXT, **kinds)


_CHECKS: dict[type, Callable[[Any], Checks]] = {
    Split: _split,
    Scaling: _scaling,
    Choice: _choice,
    Selection: _selection,
    Model: _model,
    Scores: _scores,
    Evaluation: _evaluation,
    Evaluations: _evaluations,
    Predictions: _predictions,
}
