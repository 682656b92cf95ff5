"""A model: a trained classifier, with all that is needed to apply it and to train it again."""

from dataclasses import asdict

import numpy as np

from aecli.records.learning import Model
from aecli.store.consistency import are_classes, is_table
from aecli.store.files import StoredFile
from aecli.store.kinds import Checks, Facts, Kind, selection


def _check(model: Model) -> Checks:
    yield "classes", are_classes(model.classes)
    yield "class_counts", len(model.class_counts) == len(model.classes)
    yield "sharpness", 0 < model.sharpness < np.inf
    yield "scaling", (model.scaling is None) == (model.kind == "cnn")
    yield "candidates", model.scaling is None or set(model.scaling.features) <= {*model.candidates}
    yield "curves", is_table(model.fitted.curves)


def _facts(stored: StoredFile) -> Facts:
    model = stored.record(Model)
    return selection.split_facts(model.split) | {
        "model": model.kind,
        "target": model.target,
        "classes": list(model.classes),
        "features": list(model.scaling.features) if model.scaling else [],
        "conditions": asdict(model.conditions),
        "config": model.fitted.config,
    }


KIND = Kind(
    made_by="train-svm, train-mlp or train-cnn",
    facts=_facts,
    checks={**selection.KIND.checks, Model: _check},
)
