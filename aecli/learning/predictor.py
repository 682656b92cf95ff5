"""Applying a model, for files and live data alike: predictions for hits, and verdicts."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from aecli import progress
from aecli.analysis.alarms import APPLICABLE
from aecli.columns import is_history
from aecli.errors import AecliError, listing
from aecli.features.definitions import COUNT_RATE_INPUTS, with_unlimited_rates
from aecli.learning import familiarity
from aecli.learning.applicability import FEWEST_HITS, UNLIKE, ApplicabilityCheck, Doubt, Finding
from aecli.learning.inputs import apply_scaling
from aecli.learning.models.interface import model_module
from aecli.learning.tasks import Task, task_of
from aecli.learning.tasks.task import Row
from aecli.records.examples import Columns, Examples, Groups, in_batches
from aecli.records.learning import UNDECIDED, Model
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table, concatenate, table_of_rows, take
from aecli.settings.commands import MODELS

log = logging.getLogger(__name__)

_FEWEST_TO_LACK = 20  # a specimen with fewer hits than this may lack a feature by chance
_MOST_ABSENT = 0.1  # the model abstains if absent inputs hold more than this share of `reliance`
_GUESSING = Doubt("the model has not beaten guessing on its own held-out hits")
_OVERFITTED = Doubt("the model may only have learnt its training specimens")

_STRETCHES = {"classes": 25, "number": 10}  # the most stretches into which a test is cut
_FEWEST_HITS_A_STRETCH = 15


class Predictor:
    """A model, loaded once. Its outputs for a hit depend on that hit alone.

    `reads` is "features" or "hits". A model that reads features needs the columns `inputs` of a
    table, and also uses the other `columns` where the table has them. One that reads hits needs
    their waveforms, with no DC offset.
    """

    def __init__(self, model: Model, device: str = "auto") -> None:
        self.model, self.task, self.reads = model, task_of(model), MODELS[model.kind].reads
        self.inputs = model.features
        self._needed = (*self.inputs, *COUNT_RATE_INPUTS * model.unlimited_rates)
        compared = model.reference.columns if model.reference and self.inputs else ()
        self.columns = tuple(dict.fromkeys([*self._needed, *compared]))
        self.scorer = model_module(model.kind).load(model.fitted, device)

    def outputs(self, table: Columns) -> Array:
        """The outputs of a model that reads features, shaped (hits, outputs)."""
        return np.concatenate([outputs for _, outputs in self.batches(table, (), self._needed)])

    def batches(
        self, table: Columns, waveforms: Iterable[Waveforms], columns: Sequence[str]
    ) -> Iterator[tuple[Table, Array]]:
        """For each batch, its `columns` or the description of its waveforms, and its outputs."""
        if scaling := self.model.scaling:
            for batch in in_batches(table, columns):
                batch = with_unlimited_rates(batch) if self.model.unlimited_rates else batch
                yield batch, self.scorer(apply_scaling(scaling, batch))
        else:
            for each in waveforms:
                yield familiarity.describe([each]), self.scorer([each])


class PredictionStream:
    """A model applied to some specimens, given their hits in time order, batch by batch."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.checks: dict[str, ApplicabilityCheck] = {}  # by specimen
        self._known: dict[str, _KnownInputs] = defaultdict(lambda: _KnownInputs(predictor.model))

    def predict_all(self, hits: Examples) -> Table:
        """The predictions for all the hits of some specimens."""
        with progress.task("Predicting", len(hits)) as advance:
            return self.push(hits.table, hits.specimens, hits.waveforms(), True, advance)

    def push(
        self,
        table: Columns,
        specimens: Groups,
        waveforms: Iterable[Waveforms],
        gaps_are_final: bool,
        advance: Callable[[int], None] = lambda hits: None,
    ) -> Table:
        """For each hit: `predicted`, its probabilities or interval, `familiar` and `applicable`.

        `familiar` describes the hit alone. `applicable` also requires that there is no doubt about
        the model, or about the specimen's hits so far.

        A specimen that lacks half of the inputs is refused. `gaps_are_final` says that later hits
        cannot supply them, so that the refusal comes at once. Otherwise it waits for more hits.
        """
        predictor, parts, first = self.predictor, [], 0
        if absent := [name for name in predictor.inputs if name not in table]:
            finding = f"has no column for the model's input {listing(absent)}"
            raise AecliError(finding, "Train the model on data from the same kind of source")
        time_s = table["time_s"]
        for batch, outputs in predictor.batches(table, waveforms, predictor.columns):
            rows, first = slice(first, first + len(outputs)), first + len(outputs)
            groups = Groups.of(specimens.names, specimens.of_hit[rows])
            parts.append(self._predictions(batch, outputs, time_s[rows], groups))
            advance(len(outputs))
        for name in specimens.names.tolist():
            self._known[name].require(name, gaps_are_final)
        return concatenate(parts)

    def _predictions(self, batch: Table, outputs: Array, time_s: Array, groups: Groups) -> Table:
        model, task = self.predictor.model, self.predictor.task
        found = task.predictions(outputs)
        # History features are always missing for the first hits. So they count as absent only if
        # the hits have no times.
        sources = [time_s if is_history(name) else batch[name] for name in model.features]
        has_value = np.isfinite(sources).reshape(len(sources), len(outputs)).T
        if reference := model.reference:
            z = familiarity.standardised(reference, batch, len(outputs))
            familiar, decisions = familiarity.familiar_hits(reference, z), task.decide(outputs)
            found |= {"familiar": familiar, APPLICABLE: np.zeros(len(z), bool)}
        for name, own in zip(groups.names.tolist(), groups.members(), strict=False):
            lacking = self._known[name].push(has_value[own])
            if reference:
                if name not in self.checks:
                    self.checks[name] = ApplicabilityCheck(reference, _model_doubt(model, name))
                hits = z[own], familiar[own], time_s[own], decisions[own]
                found[APPLICABLE][own] = self.checks[name].push(*hits, lacking)
        return found

    def doubt(self, specimen: str) -> Doubt | None:
        """Why the model abstains on a specimen, given its hits so far. None if it does not."""
        check = self.checks.get(specimen)
        return (check.model_doubt or check.data_doubt) if check else None


def _model_doubt(model: Model, specimen: str) -> Doubt | None:
    """The doubt about the model itself, which holds whatever the specimen's hits are."""
    if (validation := model.validation) is None:
        return None
    if not validation.suits_new_specimens and specimen not in model.split.train_specimens:
        return _OVERFITTED
    return None if validation.beats_guessing else _GUESSING


class _KnownInputs:
    """The inputs of a model for which one specimen has had a value so far."""

    def __init__(self, model: Model) -> None:
        self._inputs, count = np.array(model.features, str), len(model.features)
        self._seen, self._reliance = np.zeros(count, bool), np.array(model.reliance or [1] * count)
        self._hits, self._warned = 0, False

    def push(self, has_value: Array) -> Finding:
        """At which of the next hits the model relies too much on inputs that are still absent."""
        seen = np.logical_or.accumulate(has_value) | self._seen
        self._seen, self._hits = seen[-1], self._hits + len(seen)
        doubt = Doubt("it lacks inputs of the model", tuple(self._inputs[~self._seen].tolist()))
        return ~seen @ self._reliance > _MOST_ABSENT * self._reliance.sum(), doubt

    def require(self, specimen: str, gaps_are_final: bool) -> None:
        """Refuse a specimen that lacks half of the inputs, and warn once if it lacks fewer."""
        absent = self._inputs[~self._seen].tolist()
        if not (absent and (gaps_are_final or self._hits >= _FEWEST_TO_LACK)):
            return
        finding = f"specimen {specimen} has no value for the model's input {listing(absent)}"
        if 2 * len(absent) >= len(self._inputs):
            raise AecliError(finding, "Detect and extract it like the training data")
        if not self._warned:
            log.warning("%s. The training median is used instead.", finding)
        self._warned = True


def verdicts(stream: PredictionStream, hits: Examples, predictions: Table) -> Table:
    """A row per specimen or, where the target changes during a test, per stretch of its hits.

    The verdict is `undecided` if there is a `doubt`, as when the model does not apply to the
    specimen or no class stands out. The row still shows the model's figures. `familiar` and
    `unfamiliar_inputs` describe the data alone, whether or not the model itself is in doubt.
    """
    model, task = stream.predictor.model, stream.predictor.task
    time_s, rows = hits.table["time_s"], []
    for name, own in hits.members_by_time().items():
        check = stream.checks.get(name)
        model_doubt, last = (check.model_doubt, check.data_doubt) if check else (None, None)
        parts = _stretches(task, predictions, own, last) if model.over_time else [(own, last)]
        for run, doubt in parts:
            row: Row = {"specimen": name, "start_s": time_s[run[0]], "end_s": time_s[run[-1]]}
            row |= {"hits": len(run)} | task.verdict(take(predictions, run), model.over_time)
            reasons = [each.reason for each in (model_doubt, doubt) if each]
            both = ", and the specimen is in doubt too: ".join(reasons)
            # A model of release 0.1.0 has no reference, and never abstains.
            row["doubt"] = (both or row["doubt"]) if model.reference else ""
            if model.reference:
                row["familiar"] = doubt is None
                row["unfamiliar_inputs"] = listing(doubt.columns if doubt else (), most=5)
            if model.validation:
                row["held_out_score"] = model.validation.score
            rows.append(row | {"verdict": UNDECIDED if row["doubt"] else row["verdict"]})
    return table_of_rows(rows)


def _stretches(
    task: Task, predictions: Table, in_order: Array, doubt: Doubt | None
) -> list[tuple[Array, Doubt | None]]:
    """Runs of successive hits, each with its doubt. Neighbours with the same verdict are joined.

    `doubt` is the doubt about the data at the last hit. It holds for the whole test, with one
    exception. A test may become unlike the training data only late, as at a rupture that the model
    never saw. Then a run has no doubt if the model applied to most of its hits. If the model
    applied to most of the test, it is enough that most of the run's hits are familiar.
    A model that is itself in doubt applies to no hit, so the exception never holds for it.
    """
    unlike = doubt is not None and doubt.reason == UNLIKE
    column = "familiar" if unlike and predictions[APPLICABLE][in_order].mean() > 0.5 else APPLICABLE

    def verdict_and_doubt(run: Array) -> tuple[str, Doubt | None]:
        counted = np.setdiff1d(run, in_order[: FEWEST_HITS - 1])
        stands = unlike and 2 * predictions[column][counted].sum() > len(counted)
        return task.verdict(take(predictions, run), True)["verdict"], None if stands else doubt

    count = min(_STRETCHES[task.name], len(in_order) // _FEWEST_HITS_A_STRETCH)
    alike = itertools.groupby(np.array_split(in_order, max(count, 1)), verdict_and_doubt)
    return [(np.concatenate(list(runs)), own) for (_, own), runs in alike]
