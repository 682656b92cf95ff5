"""A number as a few ordered classes, for the selectors and figures that compare classes."""

from dataclasses import replace

import numpy as np

from aecli.records.examples import Examples
from aecli.records.tables import Array

_MOST_RANGES = 5


def in_ranges(values: Array) -> tuple[Array, tuple[str, ...]]:
    """Each value's range, and the ranges' names. They hold about equally many values."""
    starts = np.unique(values)
    if len(starts) > _MOST_RANGES:
        shares = np.arange(_MOST_RANGES) / _MOST_RANGES
        quantiles = np.unique(np.quantile(values, shares, method="lower"))
        starts = quantiles if len(quantiles) > 1 else starts[:2]
    digits = next(n for n in range(3, 18) if len({f"{s:.{n}g}" for s in starts}) == len(starts))
    names = tuple(f"from {start:.{digits}g}" for start in starts)
    return np.searchsorted(starts, values, "right") - 1, names


def as_classes(examples: Examples) -> Examples:
    if examples.classes:
        return examples
    y, names = in_ranges(examples.y)
    return replace(examples, y=y, classes=names, ordered=True, stages=None)
