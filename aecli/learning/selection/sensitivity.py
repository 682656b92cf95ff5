"""Sensitivity selection: how far the class means lie apart, against the scatter within classes."""

from collections import defaultdict

import numpy as np

from aecli.learning.selection.candidates import Candidates, Ranking, keep_best, means_by_class
from aecli.records.examples import Examples
from aecli.records.meta import Stage
from aecli.records.tables import Array, Table
from aecli.settings.learning import SelectSettings

_BETA_OF_ALL = 0.35  # the default limit times the number of features: 0.05 for the study's seven
_FEWEST_IN_THE_MIDDLE = 5
_LEAST_VARIANCE = 1e-12  # keeps alpha finite for a feature that is constant within each class


def by_sensitivity(candidates: Candidates, settings: SelectSettings) -> Ranking:
    """Keep the features with beta = alpha / sum(alpha) at the limit or above, for alpha = Q / P.

    P is the mean of the variances within classes, and Q the variance of the class means.
    """
    rows, details = _hits_to_compare(candidates.training)
    y = candidates.training.y[rows]
    means = means_by_class((each[rows] for each in candidates.values), y)
    squares = ((v[rows] - mean[y]) ** 2 for v, mean in zip(candidates.values, means, strict=True))
    within = means_by_class(squares, y).mean(axis=1)
    between = means.var(axis=1)
    alpha = between / np.maximum(within, _LEAST_VARIANCE)
    beta = alpha / (alpha.sum() or 1)
    figures = {"within": within, "between": between, "alpha": alpha, "beta": beta}
    if settings.keep:
        kept, reasons = keep_best(-beta, settings.keep, "beta")
        return Ranking(kept, reasons, figures, {"beta": float(beta[kept].min())}, details)
    limit = _BETA_OF_ALL / len(beta) if settings.beta_limit is None else settings.beta_limit
    kept = beta >= limit
    reasons = [f"beta is {'at least' if stays else 'below'} {limit:.3g}" for stays in kept]
    return Ranking(kept, reasons, figures, {"beta": limit}, details)


def _hits_to_compare(training: Examples) -> tuple[Array | slice, dict[str, Table]]:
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
    middle, specimens = np.zeros(len(examples), bool), examples.specimens
    timed = np.flatnonzero(np.isfinite(time_s := examples.table["time_s"]))
    group = specimens.of_hit[timed] * len(examples.classes) + examples.y[timed]
    for each in np.unique(group):
        rows = timed[group == each]
        times, (specimen, index) = time_s[rows], divmod(each, len(examples.classes))
        stages = known[specimens.names[specimen], examples.classes[index]]
        for edges in [(stage.start_s, stage.end_s) for stage in stages] or [(np.nan, np.nan)]:
            start, end = np.where(np.isfinite(edges), edges, (times.min(), times.max()))
            third = (end - start) / 3
            middle[rows] |= (times >= start + third) & (times < end - third)
    return middle
