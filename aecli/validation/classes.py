"""The order of classes."""

import math
from collections.abc import Iterable, Sequence

from aecli.columns import STAGES


def _number(name: str) -> float:
    try:
        return float(name)
    except ValueError:
        return math.nan


def _natural_order(names: set[str], stage_order: Sequence[str]) -> list[str] | None:
    if all(math.isfinite(_number(name)) for name in names):
        return sorted(names, key=lambda name: (_number(name), name))
    for order in (STAGES, stage_order):
        if names <= set(order):
            return sorted(names, key=order.index)
    return None


def ordered_classes(names: Iterable[str], stage_order: Sequence[str] = ()) -> tuple[str, ...]:
    """The distinct names: numbers by value, stages in their order, and others by alphabet."""
    distinct = {str(name) for name in names} - {""}
    return tuple(_natural_order(distinct, stage_order) or sorted(distinct))


def have_an_order(classes: Iterable[str], stage_order: Sequence[str] = ()) -> bool:
    """Whether the classes are numbers or stages, so that neighbours mean something."""
    return _natural_order(set(classes), stage_order) is not None
