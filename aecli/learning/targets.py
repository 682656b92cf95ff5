"""A label or column as what a model learns: classes, or a number."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aecli import limits
from aecli.errors import AecliError, listing
from aecli.learning.classes import as_number
from aecli.records.examples import Examples
from aecli.records.tables import Array
from aecli.settings.learning import TaskName

log = logging.getLogger(__name__)

_MOST_NUMBERED_CLASSES = 20
# A target counts as measured on each specimen if it has at least 0.7 distinct values per specimen,
# and six in all, or four if they have decimals. Fewer are taken to be levels that the experimenter
# chose, such as five saturations.
_VALUES_A_SPECIMEN = 0.7
_FEWEST_VALUES, _FEWEST_WITH_DECIMALS = 6, 4

_MOST_RANGES = 5


def require_classes(found: Sequence[str], known: Sequence[str] | None, target: str) -> None:
    """Refuse one class, or too many. With a model's `known` classes, refuse any others instead."""
    if known is None:
        remedy = "Give --task number, or choose a target with a few distinct values"
        limits.check(len(found), limits.CLASSES, f"classes of '{target}'", remedy)
        if len(found) == 1:
            finding = f"'{target}' has only one class, '{found[0]}'"
            raise AecliError(finding, "Add files of another class, or choose another --target")
    elif unknown := [name for name in found if name not in known]:
        finding = f"'{target}' is {listing(unknown)} here, but the model knows {listing(known)}"
        raise AecliError(finding, "Correct the labels, or leave those files out")


def specimens_by_target(examples: Examples) -> dict[str, list[str]]:
    """The specimens of each class or, for one number per specimen, of low and of high values."""
    specimens = examples.specimens
    if examples.classes:
        return {
            name: examples.take(examples.y == index).specimens.names.tolist()
            for index, name in enumerate(examples.classes)
        }
    if examples.over_time:
        return {}
    values = examples.y[[own[0] for own in specimens.members()]]
    high = (values > np.median(values)) | (values == values.max())
    return {
        "low values": specimens.names[~high].tolist(),
        "high values": specimens.names[high].tolist(),
    }


def as_numbers(values: Array, target: str) -> Array:
    """Distinct labels as numbers, with NaN for an empty one."""
    numbers = np.array([as_number(value) for value in values.tolist()])
    if len(words := values[~np.isfinite(numbers) & (values != "")]):
        finding = f"'{target}' is not a number: it has the value '{words[0]}'"
        raise AecliError(finding, "Correct that label, or give --task classes")
    return numbers


def natural_task(values: Array, specimens: int, over_time: bool, target: str) -> TaskName:
    """Whether the distinct known `values` of a target are classes or a number.

    If a class has only one specimen, a model learns to recognise that specimen. So a label that
    differs for nearly every specimen is never taken to be classes.
    """
    numbers = values if values.dtype.kind != "U" else np.array([as_number(v) for v in values])
    numeric = bool(np.isfinite(numbers).all())
    fewest = _FEWEST_WITH_DECIMALS if numeric and (numbers % 1).any() else _FEWEST_VALUES
    one_each = not over_time and len(values) >= max(fewest, _VALUES_A_SPECIMEN * specimens)
    finding = f"'{target}' has {len(values):,} values in {specimens:,} specimen(s)"
    if numeric and (one_each or len(values) > _MOST_NUMBERED_CLASSES):
        log.info("%s, so it is learnt as a number. For classes, give --task classes.", finding)
        return "number"
    if one_each:
        raise AecliError(
            f"{finding}, so a model would learn the specimens and not the target",
            "Merge its values with aecli filter --recode, or give --task classes to go on anyway",
        )
    return "classes"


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
    """The examples with a number cut into ranges, for the methods that compare classes."""
    if examples.classes:
        return examples
    y, names = in_ranges(examples.y)
    return replace(examples, y=y, classes=names, ordered=True, stages=None)
