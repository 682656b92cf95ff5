"""A number as a few ordered classes, since two of the selectors compare classes."""

from dataclasses import replace

import numpy as np

from aecli.records.examples import Examples

_MOST_RANGES = 5


def as_classes(examples: Examples) -> Examples:
    """Classes stay. A number is cut into ranges with about equally many hits."""
    if examples.classes:
        return examples
    starts = np.unique(examples.y)
    if len(starts) > _MOST_RANGES:
        shares = np.arange(_MOST_RANGES) / _MOST_RANGES
        quantiles = np.unique(np.quantile(examples.y, shares, method="lower"))
        starts = quantiles if len(quantiles) > 1 else starts[:2]
    digits = next(n for n in range(3, 18) if len({f"{s:.{n}g}" for s in starts}) == len(starts))
    return replace(
        examples,
        y=np.searchsorted(starts, examples.y, "right") - 1,
        classes=tuple(f"from {start:.{digits}g}" for start in starts),
        ordered=True,
        stages=None,
    )
