"""A model, with all that is needed to apply it and to train it again."""

from dataclasses import asdict, astuple
from typing import Any

import numpy as np

from aecli.columns import is_history
from aecli.errors import AecliError
from aecli.records.learning import BASELINE_NAMES, Model, NumberScale, Reference, task_name
from aecli.settings.commands import MODELS
from aecli.store.kinds import Checks, Facts, Kind, are_classes, is_finite, is_table, selection


def _check_number(scale: NumberScale) -> Checks:
    yield "number", bool(np.isfinite([value or 0 for value in astuple(scale)]).all())


def _check_reference(reference: Reference) -> Checks:
    count, line = len(reference.columns), reference.linear_fit
    yield "logged", count > 0 and is_finite(reference.logged, count)
    yield "centre", is_finite(reference.centre, count)
    yield "scale", is_finite(reference.scale, count) and bool((reference.scale > 0).all())
    yield "hit_range", is_finite(reference.hit_range, 2, count)
    yield "median_range", is_finite(reference.median_range, 2, count)
    square = is_finite(reference.covariance, count, count)
    yield "covariance", square and np.linalg.eigvalsh(reference.covariance).min() > 0
    yield "threshold", not reference.threshold or reference.threshold.column in reference.columns
    yield "linear_fit", not line or is_finite(line.weights, count + 1)
    if limits := reference.rate_limits:
        yield "by_count", is_finite(limits.by_count, 2, max(limits.by_count.size // 2, 1))
        yield "edges", is_finite(limits.edges, limits.edges.size)
        yield "by_value", is_finite(limits.by_value, 2, limits.edges.size + 1)


def _check(model: Model) -> Checks:
    for kind in (model.kind, *(baseline.kind for baseline in model.baselines.values())):
        if kind not in MODELS:
            raise AecliError(f"holds a model of the unknown kind '{kind}'", "Upgrade aecli")
    yield "classes", not model.classes if model.number else are_classes(model.classes)
    yield "class_counts", len(model.class_counts) == len(model.classes)
    yield "baselines", all(key.partition(" ")[0] in BASELINE_NAMES for key in model.baselines)
    yield "guess", model.guess in range(len(model.classes)) or bool(model.number)
    yield "inverse_temperature", 0 < model.inverse_temperature < np.inf
    yield "scaling", (model.scaling is None) == (MODELS[model.kind].reads == "hits")
    yield "candidates", set(model.features) <= set(model.candidates)
    yield "reliance", len(model.reliance) in (0, len(model.features))
    yield "curves", is_table(model.fitted.curves)


def _facts(model: Model) -> Facts:
    return selection.split_facts(model.split) | {
        "model": model.kind,
        "target": model.target,
        "task": task_name(model.classes),
        "classes": list(model.classes),
        "features": list(model.features),
        "uses_history": any(map(is_history, model.features)),
        "validation": model.validation and asdict(model.validation),
        "conditions": asdict(model.conditions),
        "config": model.fitted.config,
    }


def _from_schema_1(record: dict[str, Any]) -> dict[str, Any]:
    """Such a model does not describe its training data, and has no score of its own."""
    record["inverse_temperature"] = record.pop("sharpness")
    record |= {"reference": None, "validation": None, "sketch": None}
    record["unlimited_rates"] = record["kind"] != "cnn"
    if record["kind"] == "mlp":
        record["fitted"]["arrays"].setdefault("input_range", np.array([-np.inf, np.inf]))
    # Schema 1 had no filter, and only the first rules for features. Its "feature convention" was
    # the instrument's, and not the one that `extract` used.
    settings = record["conditions"]["settings"]
    settings["filter"] = "none"
    settings.setdefault("feature rule version", 1)
    if "feature convention" in settings:
        settings["instrument's convention"] = settings.pop("feature convention")
    return record


def _from_schema_2(record: dict[str, Any]) -> dict[str, Any]:
    number = record.get("number")  # schema 2 stores no median, so the mean is the guess
    record["guess"] = number["centre"] if number else np.argmax(record["class_counts"]).item()
    if reference := record.get("reference"):  # schema 2 stores this range without its margin
        reference["median_range"] = reference["median_range"] + [[-1], [1]]
    return record


KIND = Kind(
    content=Model,
    facts=_facts,
    checks={
        **selection.KIND.checks,
        NumberScale: _check_number,
        Reference: _check_reference,
        Model: _check,
    },
    migrations={1: _from_schema_1, 2: _from_schema_2},
)
