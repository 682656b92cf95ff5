"""From the predictions for hits to a verdict on a specimen, or none."""

import itertools

import numpy as np

from aecli.errors import listing
from aecli.learning.predictor import Predictor
from aecli.learning.tasks.task import Row, Task
from aecli.records.examples import Examples
from aecli.records.learning import UNDECIDED, table_of
from aecli.records.tables import Array, Table, take

_STRETCHES = {"classes": 25, "number": 10}  # stretches of one class are joined afterwards
_FEWEST_HITS_A_STRETCH = 15
_COMPARED_HITS = 5000  # of a specimen, to say whether it is familiar


def verdicts(predictor: Predictor, hits: Examples, predictions: Table) -> Table:
    """A row per specimen or, where the target changes during a test, per stretch of its hits.

    The verdict is `undecided` if there is a `doubt`: the specimen is unlike the training data, or
    no class stands out. The figures beside it are the model's all the same.
    """
    model, time_s, rows = predictor.model, hits.table["time_s"], []
    for name, own in zip(hits.specimens.names, hits.specimens.members(), strict=True):
        some = hits.take(own[:: -(-len(own) // _COMPARED_HITS)])
        unlike = predictor.unfamiliar_columns(some.table, some.waveforms())
        own = own[np.argsort(time_s[own], kind="stable")]
        for run in _stretches(predictor.task, predictions, own) if model.over_time else [own]:
            row: Row = {"specimen": name, "start_s": time_s[run[0]], "end_s": time_s[run[-1]]}
            row |= {"hits": len(run)}
            row |= predictor.task.verdict(take(predictions, run), model.over_time)
            if model.reference:
                row |= {"familiar": not unlike, "unfamiliar_inputs": listing(unlike, most=5)}
            if model.validation:
                row["held_out_score"] = model.validation.score
            else:  # a model of schema 1 gives the verdicts that it always gave
                row["doubt"] = ""
            row["doubt"] = "unlike the training data" if unlike else row["doubt"]
            rows.append(row | {"verdict": UNDECIDED if row["doubt"] else row["verdict"]})
    return table_of(rows)


def _stretches(task: Task, predictions: Table, in_order: Array) -> list[Array]:
    """Runs of successive hits, with neighbours that lean the same way joined."""
    count = min(_STRETCHES[task.name], len(in_order) // _FEWEST_HITS_A_STRETCH)
    runs = np.array_split(in_order, max(count, 1))
    alike = itertools.groupby(
        runs, lambda run: task.verdict(take(predictions, run), True)["verdict"]
    )
    return [np.concatenate(list(agreeing)) for _, agreeing in alike]
