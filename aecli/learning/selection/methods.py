"""The selectors, and the one way in to them.

Choosing a selector's limits by an SVM's score, in folds of the training hits.

The four methods and no selection, with one SVM on the same folds of the training hits.
"""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.families import best_family, fold_samples, quick_decisions
from aecli.learning.inputs import fit_scaling, usable_features
from aecli.learning.selection.selectors import (
    Candidates,
    Ranking,
    Selector,
    by_pca,
    by_pearson,
    by_sensitivity,
    prepare,
)
from aecli.learning.splits import inner_folds
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples, Fold
from aecli.records.learning import OTHER_FAMILY, Choice
from aecli.records.tables import Array, Table, table_of_rows
from aecli.settings.learning import SelectSettings, SplitMethod

_SMALL_FAMILY = 12
_MOST_VALUES = 2**24  # that a selector holds at once: of more hits it sees a sample


def _by_two_steps(candidates: Candidates, settings: SelectSettings) -> Ranking:
    from aecli.learning.selection.two_step import by_two_steps  # loads numba and SciPy

    return by_two_steps(candidates, settings)


SELECTORS: dict[str, Selector] = {
    "sensitivity": by_sensitivity,
    "two-step": _by_two_steps,
    "pearson": by_pearson,
    "pca": by_pca,
}


class NothingSelectedError(AecliError):
    """No feature passes the limits. `choice` has every feature's figures."""

    def __init__(self, method: str, choice: Choice) -> None:
        other = "pearson" if method == "sensitivity" else "sensitivity"
        super().__init__(
            f"no feature passes the limits of {method} selection",
            f"Keep the best N with --keep N, tune the limits with --tune, or use --method {other}",
        )
        self.choice = choice


def choose(
    training: Examples,
    candidates: Sequence[str],
    split_method: SplitMethod,
    settings: SelectSettings,
) -> Choice:
    """Select among the columns `candidates`, seeing only `training`. The choice is never empty.

    With `settings.tune`, the folds that tune the limits are grouped like `split_method`.
    """
    varying = usable_features(training, candidates)
    name, family = best_family(training, varying, split_method, settings)
    small = len(family) < len(varying) and len(family) <= _SMALL_FAMILY
    if small and settings.beta_limit is None:
        # The family won as a whole, and a member that says little alone can matter beside the rest.
        settings = replace(settings, beta_limit=0)
    training = training.sample(_MOST_VALUES // len(family), settings.seed)
    usable = prepare(training, family, settings.log_scale)
    selector = SELECTORS[settings.method]
    if settings.tune:
        ranking = tuned(selector, usable, training, split_method, settings)
    else:
        ranking = selector(usable, settings)
    passed_over = f"{OTHER_FAMILY} {name}, which scored best in the training folds"
    choice = _as_choice(ranking, usable, candidates, dict.fromkeys(varying, passed_over))
    if not training.classes:
        choice = replace(choice, ranges=usable.training.classes)
    if not choice.selected:
        raise NothingSelectedError(settings.method, choice)
    return choice


def _as_choice(
    ranking: Ranking, usable: Candidates, names: Sequence[str], passed_over: dict[str, str]
) -> Choice:
    """The ranking, with rows for the features that the selector never saw."""
    seen = np.isin(names, usable.names)
    missing = np.array([1 - np.isfinite(usable.training.table[name]).mean() for name in names])

    def spread(values: Array) -> Array:
        rows = np.full((len(names), *values.shape[1:]), np.nan)
        rows[seen] = values
        return rows

    reasons = np.where(missing == 1, "missing in every hit", "constant")
    reasons = np.array(
        [passed_over.get(*each) for each in zip(names, reasons, strict=True)], object
    )
    reasons[seen] = ranking.reasons
    kept = spread(ranking.kept) == 1
    figures = {"feature": np.array(names), "kept": kept, "reason": reasons.astype(str)}
    figures |= {name: spread(values) for name, values in ranking.figures.items()}
    return Choice(
        selected=ranking.inputs(usable.names),
        figures=figures | {"missing": missing},
        limits=ranking.limits,
        class_means=spread(usable.class_means),
        details=ranking.details,
        projection=ranking.projection,
    )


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
    return table_of_rows(rows)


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
