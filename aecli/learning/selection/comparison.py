"""The four methods and no selection, with one SVM on the same folds of the training hits."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aecli import progress
from aecli.learning.judge import fold_samples, quick_decisions
from aecli.learning.models.scaling import fit_scaling
from aecli.learning.selection.methods import SELECTORS, NothingSelectedError, choose
from aecli.learning.splits.draws import inner_folds
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples, Fold
from aecli.records.learning import table_of
from aecli.records.tables import Table
from aecli.settings.learning import SelectSettings, SplitMethod

NO_SELECTION = "none"


def compare(
    training: Examples,
    candidates: Sequence[str],
    split_method: SplitMethod,
    settings: SelectSettings,
) -> Table:
    """A row per method, which selects anew in each fold.

    `inputs` is the mean over the folds. Times are those of the quickest fold, which leaves out
    the loading of libraries. A method that keeps nothing in some fold has no score.
    """
    folds = inner_folds(training, split_method, settings.seed)
    methods = [*SELECTORS, NO_SELECTION]
    rows = [
        _row(method, training, candidates, folds, split_method, settings)
        for method in progress.track(methods, "Comparing methods", len(methods))
    ]
    return table_of(rows)


def _row(
    method: Any,
    training: Examples,
    candidates: Sequence[str],
    folds: list[Fold],
    split_method: SplitMethod,
    settings: SelectSettings,
) -> dict[str, Any]:
    truth, predicted, counts, select_s, svm_s = [], [], [], [], []
    for fitting_rows, held_out_rows in folds:
        part, start = training.take(fitting_rows), time.perf_counter()
        inputs, projection = tuple(candidates), None
        if method != NO_SELECTION:
            try:
                choice = choose(part, candidates, split_method, replace(settings, method=method))
                inputs, projection = choice.selected, choice.projection
            except NothingSelectedError:
                inputs = ()
        select_s.append(time.perf_counter() - start if method != NO_SELECTION else 0.0)
        counts.append(len(inputs))
        if inputs:
            scaling = projection or fit_scaling(part.table, inputs, settings.log_scale)
            fitting, held_out = fold_samples(part, training.take(held_out_rows), settings.seed)
            start = time.perf_counter()
            predicted.append(quick_decisions(scaling, fitting, held_out))
            svm_s.append(time.perf_counter() - start)
            truth.append(held_out.y)
    task, empty = task_for(training), counts.count(0)
    score = np.nan if empty else task.headline_score(np.hstack(truth), np.hstack(predicted))
    return {
        "method": method,
        "inputs": np.mean(counts),
        task.headline: score,
        "select_s": min(select_s),
        "svm_s": min(svm_s, default=np.nan),
        "note": f"no feature passes in {empty} of {len(folds)} folds" if empty else "",
    }
