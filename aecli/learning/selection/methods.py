"""The selectors, and the one way in to them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aecli.errors import AecliError
from aecli.learning.families import best_family
from aecli.learning.inputs import usable_features
from aecli.learning.selection.candidates import Candidates, Ranking, Selector, prepare
from aecli.learning.selection.pca import by_pca
from aecli.learning.selection.pearson import by_pearson
from aecli.learning.selection.sensitivity import by_sensitivity
from aecli.learning.selection.tuning import tuned
from aecli.records.examples import Examples
from aecli.records.learning import OTHER_FAMILY, Choice
from aecli.records.tables import Array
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
