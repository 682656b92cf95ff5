"""`filter` on hits as they come."""

import logging
from dataclasses import replace

import numpy as np

from aecli.columns import is_feature
from aecli.errors import AecliError, suggestion
from aecli.features.extractor import Extractor
from aecli.records.conditions import Condition
from aecli.records.meta import Meta
from aecli.records.signals import Hits
from aecli.records.tables import spelt_as
from aecli.settings.filter import FilterSettings
from aecli.stages.loading import FROM_CURVE

log = logging.getLogger(__name__)

_FROM_LABEL = ("stage", "load_n", *FROM_CURVE)


def keep_conditions(settings: FilterSettings) -> list[Condition]:
    """The conditions to apply. A study's config may have some that need a finished test."""
    settings.refuse_unused(["recode"], "in monitor")
    conditions = [Condition.parse(text) for text in settings.keep]
    if "keep" not in settings.from_config:
        return conditions
    for later in (each for each in conditions if each.column in _FROM_LABEL):
        log.info(f"The config's '{later}' is left out: {later.column} is known only afterwards.")
    return [each for each in conditions if each.column not in _FROM_LABEL]


class Sieve:
    """As in `filter`, a feature is the instrument's value or, if it has none, that of `extract`."""

    def __init__(self, meta: Meta, conditions: list[Condition]) -> None:
        noted = {str(each) for each in conditions if each.column != "specimen"}
        self.meta = replace(meta, filtering=sorted(noted.union(meta.filtering)))
        self._conditions, self._extractor = conditions, Extractor(meta)

    def push(self, hits: Hits) -> Hits:
        """The hits that meet every condition."""
        values = {
            name: column
            for name, column in hits.table.items()
            if not (is_feature(name) and np.isnan(column).all())
        }
        if not all(spelt_as(each.column, list(values)) for each in self._conditions):
            values = self._extractor.push(hits) | values
        keep = np.ones(len(hits), bool)
        for condition in self._conditions:
            if not (column := spelt_as(condition.column, list(values))):
                finding = f"has no column '{condition.column}' to keep hits by"
                raise AecliError(finding, suggestion(condition.column, values))
            keep &= replace(condition, column=column).holds(values)
        return hits if keep.all() else hits.take(np.flatnonzero(keep))
