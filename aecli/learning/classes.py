"""The classes of a target, and their order."""

import math
from collections.abc import Iterable, Sequence

from aecli.columns import STAGES
from aecli.errors import AecliError, listing
from aecli.records.signals import Stage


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


def order_in_time(stages: Iterable[Stage]) -> list[str]:
    """Stage names in order of time, led by the specimen that has the most of them."""
    by_specimen: dict[str, list[str]] = {}
    for stage in sorted(stages, key=lambda stage: stage.start_s):
        by_specimen.setdefault(stage.specimen, []).append(stage.name)
    fullest_first = sorted(by_specimen.values(), key=lambda names: -len(set(names)))
    return list(dict.fromkeys(name for names in fullest_first for name in names))


def require_classes(found: Sequence[str], known: Sequence[str] | None, target: str) -> None:
    """Refuse too few classes to learn or, if a model has `known` ones, any others."""
    if not found:
        raise AecliError(f"no hit has a value for '{target}'", "Label them with aecli label")
    if known is None:
        if len(found) == 1:
            finding = f"'{target}' has only one class, '{found[0]}'"
            raise AecliError(finding, "Add files of another class, or choose another --target")
    elif unknown := [name for name in found if name not in known]:
        finding = f"'{target}' is {listing(unknown)} here, but the model knows {listing(known)}"
        raise AecliError(finding, "Correct the labels, or leave those files out")
