"""Choosing a selector's limits by an SVM's score, in folds of the training hits."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from aecli import progress
from aecli.learning.judge import fold_samples, quick_decisions
from aecli.learning.models.scaling import fit_scaling
from aecli.learning.selection.candidates import Candidates, Ranking, Selector, prepare
from aecli.learning.splits.draws import inner_folds
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples
from aecli.records.tables import Array
from aecli.settings.learning import SelectSettings, SplitMethod

# By method, the values to try for a number of features. The loosest keep nearly every feature.
_GRIDS: dict[str, Callable[[int], dict[str, list[Any]]]] = {
    "sensitivity": lambda count: {
        "beta_limit": [share / count for share in (1, 0.7, 0.5, 0.35, 0.2, 0.1, 0.05, 0)]
    },
    "two-step": lambda _: {
        "mean_gap": [0.15, 0.09, 0.05, 0.02, 0],
        "e_share": [0.25, 0.375, 0.5, 0.65, 0.8, 0.9, 1],
    },
    "pearson": lambda _: {"correlation_limit": [0.7, 0.8, 0.85, 0.9, 0.95, 0.99, 1]},
    "pca": lambda count: {
        "components": sorted({min(each, count) for each in (1, 2, 3, 4, 6, 8, 12, 16, count)})
    },
}


def tuned(
    selector: Selector,
    candidates: Candidates,
    training: Examples,
    split_method: SplitMethod,
    settings: SelectSettings,
) -> Ranking:
    """The ranking under the limits with the best score, the stricter on a tie.

    Each fold selects anew from its own training hits. Limits that leave no feature in some fold
    have no score, and limits that leave none of `candidates` are passed over.
    """
    grid = _GRIDS[settings.method](len(candidates.names))
    tries = [
        replace(settings, **dict(zip(grid, values, strict=True)))
        for values in itertools.product(*grid.values())
    ]
    task, folds = task_for(training), []
    drawn = inner_folds(training, split_method, settings.seed)
    for fitting, held_out in progress.track(drawn, "Tuning limits", len(drawn)):
        fold = training.take(fitting), training.take(held_out)
        folds.append(_try_in_fold(selector, candidates.names, *fold, tries))
    truth, *decisions = np.hstack(folds)
    scores = np.full(len(tries), np.nan)
    for index, each in enumerate(decisions):
        if not np.isnan(each).any():
            scores[index] = task.headline_score(*np.array([truth, each], training.y.dtype))
    for best in np.argsort(-task.sign * scores, kind="stable"):
        if (ranking := selector(candidates, tries[best])).kept.any():
            break
    table = {name: np.array([getattr(each, name) for each in tries]) for name in grid}
    table |= {task.headline: scores, "chosen": np.arange(len(tries)) == best}
    return replace(ranking, details=ranking.details | {"tuning": table})


def _try_in_fold(
    selector: Selector,
    names: tuple[str, ...],
    training: Examples,
    held_out: Examples,
    tries: list[SelectSettings],
) -> Array:
    """A row of true values, then a row of decisions per try: NaN if it keeps no feature."""
    part = prepare(training, names, tries[0].log_scale)
    fitting, held_out = fold_samples(training, held_out, tries[0].seed)
    rows = [held_out.y]
    by_inputs: dict[tuple[str, ...], Array] = {(): np.full(len(held_out), np.nan)}
    for settings in tries:
        ranking = selector(part, settings)
        if (inputs := ranking.inputs(part.names)) not in by_inputs:
            scaling = ranking.projection or fit_scaling(
                part.training.table, inputs, settings.log_scale
            )
            by_inputs[inputs] = quick_decisions(scaling, fitting, held_out)
        rows.append(by_inputs[inputs])
    return np.array(rows)
