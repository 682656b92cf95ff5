"""What every selector is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from aecli.models.scaling import apply_scaling, fit_scaling
from aecli.records.examples import Examples
from aecli.records.learning import Scaling
from aecli.records.tables import Array, Table


@dataclass(frozen=True)
class Candidates:
    """Features that vary among the training hits, with the values that a model would see."""

    training: Examples
    scaling: Scaling
    values: Array  # (features, hits): logged and filled by `scaling`, then scaled to 0..1
    class_means: Array  # (features, classes)

    @property
    def names(self) -> tuple[str, ...]:
        return self.scaling.features


@dataclass(frozen=True)
class Verdict:
    """A selector's figures and decisions, each with an entry per candidate."""

    kept: Array
    reasons: list[str]
    figures: Table
    limits: dict[str, float] = field(default_factory=dict)
    details: dict[str, Table] = field(default_factory=dict)
    projection: Scaling | None = None


def prepare(training: Examples, names: Sequence[str], log_scale: bool) -> Candidates:
    scaling = fit_scaling(training.table, names, log_scale)
    values = np.ascontiguousarray(apply_scaling(scaling, training.table).T)
    values -= values.min(axis=1, keepdims=True)
    spans = values.max(axis=1, keepdims=True)
    values /= np.where(spans > 0, spans, 1)
    return Candidates(training, scaling, values, means_by_class(values, training.y))


def means_by_class(values: Array, y: Array) -> Array:
    """The mean of each row of `values` in each class."""
    return np.array([np.bincount(y, row) for row in values]) / np.bincount(y)


def keep_best(costs: Array, count: int, figure: str) -> tuple[Array, list[str]]:
    """Which `count` features have the least cost, the earlier on a tie, and each one's reason."""
    places = np.argsort(np.argsort(costs, kind="stable")) + 1
    return places <= count, [
        f"place {place} by {figure}; the best {count} stay" for place in places
    ]
