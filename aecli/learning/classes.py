"""The order of a label's classes."""

import math
import re
from collections.abc import Iterable, Sequence

from aecli.columns import STAGES
from aecli.records.meta import Stage


def as_number(name: str) -> float:
    try:
        return float(name)
    except ValueError:
        return math.nan


def _natural_order(names: set[str], stage_order: Sequence[str]) -> list[str] | None:
    if all(math.isfinite(as_number(name)) for name in names):
        return sorted(names, key=lambda name: (as_number(name), name))
    for order in (STAGES, stage_order):
        if names <= set(order):
            return sorted(names, key=order.index)
    return None


def ordered_classes(names: Iterable[str], stage_order: Sequence[str] = ()) -> tuple[str, ...]:
    """The distinct names: numbers by value, stages in their order, and others by alphabet."""
    distinct = {str(name) for name in names} - {""}
    return tuple(_natural_order(distinct, stage_order) or sorted(distinct, key=_by_parts))


def _by_parts(name: str) -> tuple[list[str | int], str]:
    """Sorts "grade 2" before "grade 10"."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def have_an_order(classes: Iterable[str], stage_order: Sequence[str] = ()) -> bool:
    """Whether the classes are numbers or stages, which have a natural order."""
    return _natural_order(set(classes), stage_order) is not None


def order_in_time(stages: Iterable[Stage]) -> list[str]:
    """The stage names in order of time. The specimen with the most stages decides the order."""
    by_specimen: dict[str, list[str]] = {}
    for stage in sorted(stages, key=lambda stage: stage.start_s):
        by_specimen.setdefault(stage.specimen, []).append(stage.name)
    fullest_first = sorted(by_specimen.values(), key=lambda names: -len(set(names)))
    return list(dict.fromkeys(name for names in fullest_first for name in names))
