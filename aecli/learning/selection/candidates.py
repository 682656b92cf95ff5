"""What every selector is given, and what it gives back."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from aecli.learning.inputs import usable_features
from aecli.learning.models.scaling import apply_scaling, fit_scaling
from aecli.learning.selection.ranges import as_classes
from aecli.records.examples import Examples
from aecli.records.learning import Scaling
from aecli.records.tables import Array, Table
from aecli.settings.learning import SelectSettings


@dataclass(frozen=True)
class Candidates:
    """Features that vary among the training hits, with the values that a model would see."""

    training: Examples  # with a number cut into ranges
    scaling: Scaling
    values: Array  # (features, hits): logged and filled by `scaling`, then scaled to 0..1
    class_means: Array  # (features, classes)
    measured: dict[Hashable, object] = field(default_factory=dict)  # a selector's own cache

    @property
    def names(self) -> tuple[str, ...]:
        return self.scaling.features


@dataclass(frozen=True)
class Ranking:
    """A selector's figures and decisions, each with an entry per candidate."""

    kept: Array
    reasons: list[str]
    figures: Table
    limits: dict[str, float] = field(default_factory=dict)
    details: dict[str, Table] = field(default_factory=dict)
    projection: Scaling | None = None

    def inputs(self, names: Sequence[str]) -> tuple[str, ...]:
        """What a model gets: the kept ones of the candidates `names`, or their components."""
        if self.projection and self.projection.components is not None:
            return component_names(len(self.projection.components))
        return tuple(itertools.compress(names, self.kept))


Selector = Callable[[Candidates, SelectSettings], Ranking]


def component_names(count: int) -> tuple[str, ...]:
    return tuple(f"pc{number}" for number in range(1, count + 1))


def prepare(training: Examples, names: Sequence[str], log_scale: bool) -> Candidates:
    """Those of the columns `names` that vary, ready for a selector."""
    scaling = fit_scaling(training.table, usable_features(training, names), log_scale)
    values, training = apply_scaling(scaling, training.table, order="F").T, as_classes(training)
    values -= values.min(axis=1, keepdims=True)
    values /= values.max(axis=1, keepdims=True)
    return Candidates(training, scaling, values, means_by_class(values, training.y))


def means_by_class(values: Iterable[Array], y: Array) -> Array:
    """The mean of each row of `values` in each class."""
    return np.array([np.bincount(y, row) for row in values]) / np.bincount(y)


def keep_best(costs: Array, count: int, figure: str) -> tuple[Array, list[str]]:
    """Which `count` features have the least cost, the earlier on a tie, and each one's reason."""
    places = np.argsort(np.argsort(costs, kind="stable")) + 1
    reasons = [f"place {place} by {figure}; the best {count} stay" for place in places]
    return places <= count, reasons
