"""The figures of `distributions.py`, for the hits of some files."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from aecli.collection.hits import Collection
from aecli.columns import is_history
from aecli.errors import AecliError, listing
from aecli.records.tables import Table
from aecli.report import distributions
from aecli.report.narrowing import classify, narrowed, numbers_at, require_column, subject_at
from aecli.report.picture import Picture, drawn_rows
from aecli.settings.plot import PlotSettings

_MOST_VALUES = 30_000_000  # in memory at once


def _names(hits: Collection, settings: PlotSettings) -> Sequence[str]:
    """The columns of `--features`, or else the features of single hits."""
    for name in settings.features or ():
        require_column(hits, name)
    return settings.features or [name for name in hits.features if not is_history(name)]


def _require_values(found: Container[str], settings: PlotSettings) -> None:
    if empty := [name for name in settings.features or () if name not in found]:
        raise AecliError(f"has no values of {listing(empty)}", "Name columns of numbers")


def draw_distributions(hits: Collection, settings: PlotSettings) -> Picture:
    rows, names = narrowed(hits, settings), _names(hits, settings)
    classes, step = classify(hits, rows, settings), max(_MOST_VALUES // len(hits), 1)
    boxes: dict[str, Table] = {}
    for first in range(0, len(names), step):
        some = names[first : first + step]
        boxes |= distributions.boxes_by_class(numbers_at(hits, some, rows), classes)
    _require_values(boxes, settings)
    picture = distributions.draw_boxes(boxes, classes, len(settings.features or ()))
    return replace(picture, subject=subject_at(hits, rows, settings, classes))


def draw_correlations(hits: Collection, settings: PlotSettings) -> Picture:
    """Of a seeded sample, where the hits are many."""
    rows = np.arange(len(hits))[narrowed(hits, settings)]
    table = numbers_at(hits, _names(hits, settings), np.sort(rows[drawn_rows(len(rows))]))
    _require_values(table, settings)
    return replace(distributions.draw_correlations(table), subject=subject_at(hits, rows, settings))
