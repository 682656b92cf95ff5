"""The input that all selectors share, and the sensitivity, Pearson and PCA selectors.

A selector takes `Candidates` and returns a `Choice`. docs/selection.md describes the methods.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aecli.errors import listing
from aecli.learning.inputs import apply_scaling, fit_scaling, usable_features
from aecli.learning.targets import as_classes
from aecli.records.examples import Examples
from aecli.records.learning import Choice, Scaling
from aecli.records.meta import Stage
from aecli.records.tables import Array, Table
from aecli.settings.learning import SelectSettings

# The default limit is this divided by the number of features. For the seven features of the
# published method, that gives its limit of 0.05.
_BETA_OF_ALL = 0.35
_FEWEST_IN_THE_MIDDLE = 5
_LEAST_VARIANCE = 1e-12  # keeps alpha finite for a feature that is constant within each class
_ROUNDING = 1e-12  # lets a limit of 1 catch exact copies


@dataclass(frozen=True)
class Candidates:
    """Features that vary among the training hits, with the values that a model would see."""

    training: Examples  # with a number cut into ranges
    scaling: Scaling
    values: Array  # (features, hits): logged and filled by `scaling`, then scaled to 0..1
    class_means: Array  # (features, classes)
    cache: dict[Hashable, object] = field(default_factory=dict)  # for a selector's own use

    @property
    def names(self) -> tuple[str, ...]:
        return self.scaling.features

    def choice(
        self,
        kept: Array,
        reasons: Iterable[str],
        figures: Table,
        limits: dict[str, float],
        details: dict[str, Table],
    ) -> Choice:
        """A selector's result. `kept`, `reasons` and `figures` have an entry per candidate."""
        table = {"feature": np.array(self.names), "kept": kept, "reason": np.array([*reasons])}
        selected = tuple(itertools.compress(self.names, kept))
        return Choice(selected, table | figures, limits, self.class_means, details)


Selector = Callable[[Candidates, SelectSettings], Choice]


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
    reasons = [f"rank {place} by {figure}; the best {count} are kept" for place in places]
    return places <= count, reasons


def by_sensitivity(candidates: Candidates, settings: SelectSettings) -> Choice:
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
        return candidates.choice(kept, reasons, figures, {"beta": float(beta[kept].min())}, details)
    limit = _BETA_OF_ALL / len(beta) if settings.beta_limit is None else settings.beta_limit
    kept = beta >= limit
    reasons = [f"beta is {'at least' if stays else 'below'} {limit:.3g}" for stays in kept]
    return candidates.choice(kept, reasons, figures, {"beta": limit}, details)


def _hits_to_compare(training: Examples) -> tuple[Array | slice, dict[str, Table]]:
    """Every hit or, for stages, the middle third of each, unless that has too few hits."""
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


def by_pearson(candidates: Candidates, settings: SelectSettings) -> Choice:
    """Drop features that repeat others. The classes play no part."""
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
    details = {"correlations": pairs}
    return candidates.choice(kept, reasons, figures, {"correlation": limit}, details)


def drop_correlated(matrix: Array, limit: float) -> dict[int, Array]:
    """The features in the order in which they are dropped, each with its partners at that time.

    Two features are partners if |r| ≥ `limit`. The feature with the most partners is dropped until
    none has any. On a tie, the later feature is dropped.
    """
    linked, dropped = _linked(matrix, limit), {}
    while linked.any():
        feature = len(linked) - 1 - int(linked.sum(axis=1)[::-1].argmax())
        dropped[feature] = np.flatnonzero(linked[feature])
        linked[feature] = linked[:, feature] = False
    return dropped


def _linked(matrix: Array, limit: float) -> Array:
    return np.asarray((np.abs(matrix) >= limit - _ROUNDING) & ~np.eye(len(matrix), dtype=bool))


def by_pca(candidates: Candidates, settings: SelectSettings) -> Choice:
    """Keep the first principal components, but no more than there are independent features."""
    scaling, table = candidates.scaling, candidates.training.table
    x = apply_scaling(scaling, table)
    count = min(settings.components, int(np.linalg.matrix_rank(x - x.mean(axis=0), rtol=1e-7)))
    scaling = replace(  # centred and scaled anew, now that missing values are filled
        scaling,
        centre=scaling.centre + x.mean(axis=0) * scaling.scale,
        scale=x.std(axis=0) * scaling.scale if settings.standardise else np.ones(x.shape[1]),
    )
    x = apply_scaling(scaling, table)
    # The SVD keeps small components that a covariance matrix would lose to rounding, as when
    # unscaled seconds stand beside hertz.
    _, lengths, vectors = np.linalg.svd(x, full_matrices=False)
    variances = lengths**2 / len(x)
    # A component's sign is arbitrary: its largest loading is made positive.
    components = np.array([row * np.sign(row[np.abs(row).argmax()]) for row in vectors[:count]])
    explained = variances[:count] @ components**2 / x.var(axis=0)
    names = tuple(f"pc{number + 1}" for number in range(len(variances)))
    shares = variances / variances.sum()
    reasons = [f"the components hold {share:.0%} of its variance" for share in explained]
    figures = dict(zip(names, components, strict=False)) | {"explained": explained}
    summary = {
        "component": np.array(names),
        "variance_share": shares,
        "cumulative_share": shares.cumsum(),
        "kept": np.arange(len(names)) < count,
    }
    all_kept = np.ones(len(explained), bool)
    choice = candidates.choice(all_kept, reasons, figures, {}, {"components": summary})
    projection = replace(scaling, components=components)
    return replace(choice, selected=names[:count], projection=projection)
