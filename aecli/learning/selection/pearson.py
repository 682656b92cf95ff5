"""Pearson selection: drop features that repeat others. The classes play no part."""

import numpy as np

from aecli.errors import listing
from aecli.learning.selection.candidates import Candidates, Ranking
from aecli.records.tables import Array
from aecli.settings.learning import SelectSettings

_ROUNDING = 1e-12  # lets a limit of 1 catch exact copies


def by_pearson(candidates: Candidates, settings: SelectSettings) -> Ranking:
    names, limit = np.array(candidates.names), settings.correlation_limit
    matrix = np.atleast_2d(np.corrcoef(candidates.values))
    kept = np.ones(len(names), bool)
    reasons = [f"|r| is below {limit:.3g} with every other kept feature"] * len(names)
    for feature, partners in drop_correlated(matrix, limit).items():
        kept[feature] = False
        reasons[feature] = f"|r| is at least {limit:.3g} with {listing(names[partners], most=3)}"
    figures = {
        "correlation": np.abs(matrix - np.eye(len(names))).max(axis=1),
        "partners": _linked(matrix, limit).sum(axis=1),
    }
    first, second = np.triu_indices(len(names), 1)
    pairs = {"feature": names[first], "other": names[second], "correlation": matrix[first, second]}
    return Ranking(kept, reasons, figures, {"correlation": limit}, {"correlations": pairs})


def drop_correlated(matrix: Array, limit: float) -> dict[int, Array]:
    """The dropped features in order, each with the partners that it had left.

    While any pair has |r| >= `limit`, the feature with the most such partners goes, the later
    on a tie.
    """
    linked, dropped = _linked(matrix, limit), {}
    while linked.any():
        feature = len(linked) - 1 - int(linked.sum(axis=1)[::-1].argmax())
        dropped[feature] = np.flatnonzero(linked[feature])
        linked[feature] = linked[:, feature] = False
    return dropped


def _linked(matrix: Array, limit: float) -> Array:
    return np.asarray((np.abs(matrix) >= limit - _ROUNDING) & ~np.eye(len(matrix), dtype=bool))
