"""Opening a model file, and opening the hits to train on."""

import logging
from dataclasses import dataclass, field

import numpy as np

from aecli.collection.hits import Collection, Inputs
from aecli.errors import FileName
from aecli.learning.baselines import CLOCKS
from aecli.learning.models.interface import outputs_of
from aecli.learning.predictor import Predictor
from aecli.learning.targets import specimens_by_target
from aecli.records.examples import Examples
from aecli.records.learning import Model
from aecli.store.files import StoredFile, reading
from aecli.store.history import History

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    predictor: Predictor
    history: History
    simulated: bool  # it was trained on simulated data
    told: set[str] = field(default_factory=set)  # the settings that have been announced


def load_model(path: FileName, device: str = "auto") -> LoadedModel:
    """A model file, checked and ready to predict."""
    with StoredFile(path, "model") as stored, reading(path):
        predictor = Predictor(stored.record(Model), device)
        _try_out(predictor)
        return LoadedModel(predictor, stored.history, stored.simulated)


def tell_limits(model: Model) -> None:
    """Warn if the model cannot abstain, or may have learnt the set-up."""
    if model.reference is None:
        log.info("This model cannot notice unfamiliar data. Train it again to add that check.")
    if model.mismatch:
        log.warning("The model may have learnt the set-up: %s.", model.mismatch)


def _try_out(predictor: Predictor) -> None:
    """Raise ValueError unless a hit of zeros gets finite outputs. A CNN is checked as it loads."""
    model = predictor.model
    row = {name: np.zeros(1) for name in (*model.candidates, *CLOCKS)}
    tried = [outputs_of(baseline, row) for baseline in model.baselines.values()]
    for outputs in tried + ([predictor.outputs(row)] if predictor.inputs else []):
        if outputs.shape != (1, predictor.task.outputs) or not np.isfinite(outputs).all():
            raise ValueError("its arrays do not fit its target")


def open_to_learn(inputs: Inputs, kind: str) -> Collection:
    """Open the hits to train or select on, and refuse copies of a specimen."""
    hits = Collection(inputs, kind)
    hits.refuse_copies()
    return hits


def mismatch_in(hits: Collection, examples: Examples, allowed: bool) -> str:
    """A difference of set-up that could reveal the target. It is refused unless `allowed`."""
    groups = specimens_by_target(examples)
    if not allowed:
        hits.require_alike(groups)
    harms = ((each, each.harm(groups)) for each in hits.differences)
    return next((f"{each}, so {harm}" for each, harm in harms if harm), "")
