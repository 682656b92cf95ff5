"""Sensitivity selection: how far the class means lie apart, against the scatter within classes."""

from collections import defaultdict

import numpy as np

from aecli.learning.selection.candidates import Candidates, Verdict, keep_best, means_by_class
from aecli.records.examples import Examples
from aecli.records.signals import Stage
from aecli.records.tables import Array, Table
from aecli.settings.select import SelectSettings

_BETA_OF_ALL = 0.35  # the default limit times the number of features: 0.05 for the study's seven
_FEWEST_IN_THE_MIDDLE = 5
_LEAST_VARIANCE = 1e-12  # keeps alpha finite for a feature that is constant within each class


def by_sensitivity(candidates: Candidates, settings: SelectSettings) -> Verdict:
    """Keep the features with beta = alpha / sum(alpha) at the limit or above, for alpha = Q / P.

    P is the mean of the variances within classes, and Q the variance of the class means.
    """
    rows, details = _telling_hits(candidates.training)
    values, y = candidates.values[:, rows], candidates.training.y[rows]
    means = means_by_class(values, y)
    within = means_by_class((values - means[:, y]) ** 2, y).mean(axis=1)
    between = means.var(axis=1)
    alpha = between / np.maximum(within, _LEAST_VARIANCE)
    beta = alpha / (alpha.sum() or 1)
    figures = {"within": within, "between": between, "alpha": alpha, "beta": beta}
    if settings.keep:
        kept, reasons = keep_best(-beta, settings.keep, "beta")
        return Verdict(kept, reasons, figures, {"beta": float(beta[kept].min())}, details)
    limit = _BETA_OF_ALL / len(beta) if settings.beta_limit is None else settings.beta_limit
    kept = beta >= limit
    reasons = [f"beta is {'at least' if stays else 'below'} {limit:.3g}" for stays in kept]
    return Verdict(kept, reasons, figures, {"beta": limit}, details)


def _telling_hits(training: Examples) -> tuple[Array | slice, dict[str, Table]]:
    """For stages the middle thirds, or all of a stage with too few hits there; else every hit."""
    if training.stages is None:
        return slice(None), {}
    middle = middle_thirds(training)
    sparse = np.bincount(training.y, middle) < _FEWEST_IN_THE_MIDDLE
    rows = np.flatnonzero(middle | sparse[training.y])
    table = {
        "stage": np.array(training.classes),
        "hits": training.class_counts,
        "used": np.bincount(training.y[rows]),
        "part": np.where(sparse, "all: too few in the middle third", "the middle third in time"),
    }
    return rows, {"stages": table}


def middle_thirds(examples: Examples) -> Array:
    """Whether each hit lies in the middle third, in time, of its specimen's stage.

    A stage whose start or end is not known runs from its first hit or to its last.
    """
    known: dict[tuple[str, str], list[Stage]] = defaultdict(list)
    for stage in examples.stages or ():
        known[stage.specimen, stage.name].append(stage)
    middle = np.zeros(len(examples), bool)
    timed = np.flatnonzero(np.isfinite(examples.table["time_s"]))
    _, of_hit = np.unique(examples.table["specimen"][timed], return_inverse=True)
    group = of_hit * len(examples.classes) + examples.y[timed]
    for each in np.unique(group):
        rows = timed[group == each]
        times = examples.table["time_s"][rows]
        stages = known[examples.table["specimen"][rows[0]], examples.classes[examples.y[rows[0]]]]
        for edges in [(stage.start_s, stage.end_s) for stage in stages] or [(np.nan, np.nan)]:
            start, end = np.where(np.isfinite(edges), edges, (times.min(), times.max()))
            third = (end - start) / 3
            middle[rows] |= (times >= start + third) & (times < end - third)
    return middle
