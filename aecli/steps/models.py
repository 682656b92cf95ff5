"""Opening a model together with data that it can be applied to."""

import logging

import numpy as np

from aecli.errors import AecliError, FileName, listing
from aecli.learning.models.classifiers import input_columns, model_probabilities
from aecli.learning.usable import absent_by_specimen
from aecli.records.learning import Model
from aecli.records.tables import Table
from aecli.store.files import StoredFile, reading
from aecli.store.history import History
from aecli.store.hits import HitsKind

log = logging.getLogger(__name__)


def load_model(path: FileName) -> tuple[Model, History, bool]:
    """A model, its history, and whether it was trained on simulated data."""
    with StoredFile(path, "model") as stored, reading(path):
        model = stored.record(Model)
        if model.kind != "cnn":  # a CNN checks its own arrays as it is rebuilt
            trial = {name: np.zeros(1) for name in input_columns(model)}
            chances = model_probabilities(model, trial, ())
            if chances.shape != (1, len(model.classes)) or not np.isfinite(chances).all():
                raise ValueError("its arrays do not fit its classes")
        return model, stored.history, stored.simulated


def input_kind(model: Model) -> HitsKind:
    return "hits" if model.kind == "cnn" else "features"


def require_values(model: Model, table: Table) -> None:
    """Refuse a specimen that lacks most inputs altogether: its class would be guesswork."""
    lacking = absent_by_specimen(table, input_columns(model))
    for specimen in sorted({each for specimens in lacking.values() for each in specimens}):
        absent = [name for name, specimens in lacking.items() if specimen in specimens]
        finding = f"specimen {specimen} has no value for the model's input {listing(absent)}"
        if 2 * len(absent) >= len(lacking):
            raise AecliError(finding, "Detect and extract it like the training data")
        log.warning("%s. The training median stands in.", finding)
