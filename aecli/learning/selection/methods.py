"""Running a selector, tuning its limits, and comparing the selectors."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aecli import progress
from aecli.errors import AecliError
from aecli.learning.families import best_family, quick_decisions
from aecli.learning.inputs import apply_scaling, fit_scaling, usable_features
from aecli.learning.selection.selectors import (
    Candidates,
    Selector,
    by_pca,
    by_pearson,
    by_sensitivity,
    prepare,
)
from aecli.learning.splits import inner_folds
from aecli.learning.tasks import Task, task_for
from aecli.records.examples import Examples
from aecli.records.learning import OTHER_FAMILY, Choice, Scaling
from aecli.records.tables import Array, Table, table_of_rows
from aecli.settings.learning import SelectSettings, SplitMethod

_SMALL_FAMILY = 12  # features
_MOST_VALUES = 2**24  # a selector gets a sample of the hits if the table has more values than this
_FOLD_HITS = 3000  # in each fold, the most hits that the quick SVM fits on, and the most it scores

# The limits that --tune tries for each method, given the number of features. They run from strict
# to loose, and the loosest keep nearly every feature.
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


def _by_two_steps(candidates: Candidates, settings: SelectSettings) -> Choice:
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
        # Keep the whole family, since a feature that is weak alone can matter beside the others.
        settings = replace(settings, beta_limit=0)
    training = training.sample(_MOST_VALUES // len(family), settings.seed)
    usable = prepare(training, family, settings.log_scale)
    if settings.tune:
        choice = _tuned(usable, training, split_method, settings)
    else:
        choice = SELECTORS[settings.method](usable, settings)
    passed_over = f"{OTHER_FAMILY} {name}, which scored best in the training folds"
    choice = _with_all_rows(choice, training, candidates, dict.fromkeys(varying, passed_over))
    if not training.classes:
        choice = replace(choice, ranges=usable.training.classes)
    if not choice.selected:
        raise NothingSelectedError(settings.method, choice)
    return choice


def _with_all_rows(
    choice: Choice, training: Examples, names: Sequence[str], passed_over: dict[str, str]
) -> Choice:
    """The choice with a row for each of `names`, even if the selector never saw that feature."""
    seen = np.isin(names, choice.figures["feature"])
    missing = np.array([1 - np.isfinite(training.table[name]).mean() for name in names])

    def padded(values: Array) -> Array:
        rows = np.full((len(names), *values.shape[1:]), np.nan)
        rows[seen] = values
        return rows

    own = dict(choice.figures)
    known = passed_over | dict(zip(own.pop("feature"), own.pop("reason"), strict=True))
    unusable = np.where(missing == 1, "missing in every hit", "constant")
    reasons = np.array(list(map(known.get, names, unusable)))
    figures = {"feature": np.array(names), "kept": padded(own.pop("kept")) == 1, "reason": reasons}
    figures |= {name: padded(values) for name, values in own.items()} | {"missing": missing}
    return replace(choice, figures=figures, class_means=padded(choice.class_means))


def _tuned(
    candidates: Candidates, training: Examples, split_method: SplitMethod, settings: SelectSettings
) -> Choice:
    """The choice under the limits that score best in the inner folds. A tie goes to the stricter.

    Each fold selects again from its own training hits. Limits that leave no feature in some fold
    get no score. Limits that leave none of `candidates` are skipped.
    """
    selector, grid = SELECTORS[settings.method], _GRIDS[settings.method](len(candidates.names))
    limits = [dict(zip(grid, each, strict=True)) for each in itertools.product(*grid.values())]
    tries = [replace(settings, **each) for each in limits]
    task, truth, by_fold = task_for(training), [], []
    folds = inner_folds(training, split_method, settings.seed)
    for fold in progress.track(folds, "Tuning limits", len(folds)):
        part = prepare(training.take(fold[0]), candidates.names, settings.log_scale)
        choices = [selector(part, each) for each in tries]
        fitting, held_out = training.fold_samples(fold, _FOLD_HITS, settings.seed)
        decisions = {}
        for inputs, each in {each.selected: each for each in choices if each.selected}.items():
            scaling = each.projection or fit_scaling(
                part.training.table, inputs, settings.log_scale
            )
            decisions[inputs] = _quick_decisions(scaling, fitting, held_out)
        truth.append(held_out.y)
        by_fold.append([decisions.get(each.selected) for each in choices])
    scores = np.array([_score(task, truth, each) for each in zip(*by_fold, strict=True)])
    for best in np.argsort(-task.sign * scores, kind="stable"):
        if (choice := selector(candidates, tries[best])).selected:
            break
    table = {name: np.array([getattr(each, name) for each in tries]) for name in grid}
    table |= {task.headline: scores, "chosen": np.arange(len(tries)) == best}
    return replace(choice, details=choice.details | {"tuning": table})


def compare(
    training: Examples, names: Sequence[str], split_method: SplitMethod, settings: SelectSettings
) -> Table:
    """A row for each method and for no selection, scored by one SVM on the same inner folds.

    Each fold selects anew among the features `names`, and `inputs` is the mean over the folds.
    Times are those of the quickest fold, so that they exclude the loading of libraries.
    """
    task, folds = task_for(training), inner_folds(training, split_method, settings.seed)

    def select(method: Any, part: Examples) -> tuple[Sequence[str], Scaling | None]:
        try:
            choice = choose(part, names, split_method, replace(settings, method=method))
        except NothingSelectedError:
            return (), None
        return choice.selected, choice.projection

    rows = []
    for method in progress.track([*SELECTORS, "none"], "Comparing methods", len(SELECTORS) + 1):
        truth, decisions, counts, select_s, svm_s = [], [], [], [], []
        for fold in folds:
            part, start = training.take(fold[0]), time.perf_counter()
            inputs, projection = select(method, part) if method in SELECTORS else (names, None)
            select_s.append(time.perf_counter() - start if method in SELECTORS else 0.0)
            counts.append(len(inputs))
            if inputs:
                scaling = projection or fit_scaling(part.table, inputs, settings.log_scale)
                fitting, held_out = training.fold_samples(fold, _FOLD_HITS, settings.seed)
                start = time.perf_counter()
                decisions.append(_quick_decisions(scaling, fitting, held_out))
                svm_s.append(time.perf_counter() - start)
                truth.append(held_out.y)
        empty = counts.count(0)
        row = {"method": method, "inputs": np.mean(counts)}
        row[task.headline] = np.nan if empty else _score(task, truth, decisions)
        row |= {"select_s": min(select_s), "svm_s": min(svm_s, default=np.nan)}
        row["note"] = f"no feature passes in {empty} of {len(folds)} folds" if empty else ""
        rows.append(row)
    return table_of_rows(rows)


def _quick_decisions(scaling: Scaling, fitting: Examples, held_out: Examples) -> Array:
    x, unseen = (apply_scaling(scaling, each.table) for each in (fitting, held_out))
    return quick_decisions(fitting, x, unseen)


def _score(task: Task, truth: list[Array], decisions: Sequence[Any]) -> float:
    """The headline score over all folds, or NaN if some fold has no decisions."""
    if any(each is None for each in decisions):
        return np.nan
    return task.headline_score(np.hstack(truth), np.hstack(decisions))
