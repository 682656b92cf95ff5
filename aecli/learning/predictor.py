"""A model, loaded once and applied to any number of batches of hits."""

from collections.abc import Iterable, Iterator

import numpy as np

from aecli.learning import familiarity
from aecli.learning.models.interface import model_module
from aecli.learning.models.scaling import apply_scaling
from aecli.learning.tasks import task_of
from aecli.records.examples import Columns, Rows
from aecli.records.learning import Baseline, Model
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table, concatenate
from aecli.settings.models import MODELS

_BATCH_HITS = 2**15


class Predictor:
    """A hit's prediction depends on that hit alone, so batches of any size give the same.

    `reads` is "features" or "hits". A model that reads features needs the columns `inputs` of a
    table, and compares `columns` with its training data where the table has them. One that reads
    hits needs their waveforms, with no DC offset.
    """

    def __init__(self, model: Model, device: str = "auto") -> None:
        self.model, self.task, self.reads = model, task_of(model), MODELS[model.kind].reads
        self.inputs = model.features
        compared = model.reference.columns if model.reference and self.inputs else ()
        self.columns = tuple(dict.fromkeys([*self.inputs, *compared]))
        self.scorer = model_module(model.kind).load(model.fitted, device)

    def predict(self, table: Columns, waveforms: Iterable[Waveforms] = ()) -> Table:
        """For each hit: `predicted`, its probabilities or its interval, and `familiar`.

        A model of schema 1 does not know its training data, and gives no `familiar`.
        """
        parts = []
        for batch, outputs in self._batches(table, waveforms, describing=True):
            parts.append(self.task.predictions(outputs))
            if reference := self.model.reference:
                z = familiarity.standardised(reference, batch, len(outputs))
                parts[-1]["familiar"] = familiarity.familiar_hits(reference, z)
        return concatenate(parts)

    def outputs(self, table: Columns, waveforms: Iterable[Waveforms] = ()) -> Array:
        """The model's own outputs, shaped (hits, outputs)."""
        return np.concatenate([outputs for _, outputs in self._batches(table, waveforms, False)])

    def unfamiliar_columns(self, table: Columns, waveforms: Iterable[Waveforms] = ()) -> list[str]:
        """Where some hits of one specimen are unlike the training data; empty if they are alike."""
        if (reference := self.model.reference) is None:
            return []
        table = table if self.inputs else familiarity.describe(waveforms)
        hits = len(table[next(name for name in (*self.inputs, *reference.columns))])
        z = familiarity.standardised(reference, table, hits)
        return familiarity.unfamiliar_columns(reference, z)

    def baseline_outputs(self, baseline: Baseline, table: Columns) -> Array:
        scorer = model_module(baseline.kind).load(baseline.fitted, "cpu")
        batches = _in_batches(table, baseline.scaling.features)
        return np.concatenate([scorer(apply_scaling(baseline.scaling, each)) for each in batches])

    def _batches(
        self, table: Columns, waveforms: Iterable[Waveforms], describing: bool
    ) -> Iterator[tuple[Columns, Array]]:
        """Each batch's columns, to compare with the training data, and its outputs."""
        if scaling := self.model.scaling:
            for batch in _in_batches(table, self.columns if describing else self.inputs):
                yield batch, self.scorer(apply_scaling(scaling, batch))
        else:
            for each in waveforms:
                yield familiarity.describe([each] if describing else []), self.scorer([each])


def _in_batches(table: Columns, names: tuple[str, ...]) -> Iterator[Columns]:
    """At least one batch, which may be empty."""
    whole = table if isinstance(table, Rows) else Rows(table, np.arange(len(table[names[0]])))
    for start in range(0, max(whole.hits, 1), _BATCH_HITS):
        batch = whole.part(slice(start, start + _BATCH_HITS))
        yield {name: batch[name] for name in names if name in batch}
