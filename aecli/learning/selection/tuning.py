"""Choosing a selector's limits by an SVM's score, in folds of the training hits."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from aecli import progress
from aecli.learning.models.scaling import fit_scaling
from aecli.learning.scores import balanced_accuracy
from aecli.learning.selection.candidates import Candidates, Selector, Verdict, prepare
from aecli.learning.selection.trials import fold_samples, svm_predictions
from aecli.learning.splits import inner_folds
from aecli.records.examples import Examples
from aecli.records.tables import Array
from aecli.settings.learning import SplitMethod
from aecli.settings.select import SelectSettings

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
    selector: Selector, candidates: Candidates, split_method: SplitMethod, settings: SelectSettings
) -> Verdict:
    """The verdict under the limits with the best balanced accuracy, the stricter on a tie.

    Each fold selects anew from its own training hits. Limits that leave no feature in some fold
    have no score, and limits that leave none of `candidates` are passed over.
    """
    grid = _GRIDS[settings.method](len(candidates.names))
    tries = [
        replace(settings, **dict(zip(grid, values, strict=True)))
        for values in itertools.product(*grid.values())
    ]
    training, folds = candidates.training, []
    drawn = inner_folds(training, split_method, settings.seed)
    for fitting, held_out in progress.track(drawn, "Tuning limits", len(drawn)):
        part = prepare(training.take(fitting), candidates.names, settings.log_scale)
        folds.append(_try_in_fold(selector, part, training.take(held_out), tries))
    truth, *predictions = np.hstack(folds)
    scores = np.array(
        [balanced_accuracy(truth, each) if each.min() >= 0 else np.nan for each in predictions]
    )
    for best in np.argsort(-scores, kind="stable"):
        if (verdict := selector(candidates, tries[best])).kept.any():
            break
    table = {name: np.array([getattr(each, name) for each in tries]) for name in grid}
    table |= {"balanced_accuracy": scores, "chosen": np.arange(len(tries)) == best}
    return replace(verdict, details=verdict.details | {"tuning": table})


def _try_in_fold(
    selector: Selector, part: Candidates, held_out: Examples, tries: list[SelectSettings]
) -> Array:
    """A row of true classes, then a row of predictions per try: -1 if it keeps no feature."""
    fitting, held_out = fold_samples(part.training, held_out, tries[0].seed)
    rows = [held_out.y]
    by_inputs: dict[tuple[str, ...], Array] = {(): np.full(len(held_out), -1)}
    for settings in tries:
        verdict = selector(part, settings)
        if (inputs := verdict.inputs(part.names)) not in by_inputs:
            scaling = verdict.projection or fit_scaling(
                part.training.table, inputs, settings.log_scale
            )
            by_inputs[inputs] = svm_predictions(scaling, fitting, held_out)
        rows.append(by_inputs[inputs])
    return np.array(rows)
