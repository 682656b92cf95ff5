"""Which conditions of `filter` can be applied while a test runs."""

import logging

from aecli.records.conditions import Condition
from aecli.settings.hits import FilterSettings
from aecli.settings.needs import FINISHED
from aecli.stages.loading import FROM_CURVE

log = logging.getLogger(__name__)

_FROM_LABEL = ("stage", "load_n", *FROM_CURVE)


def keep_conditions(settings: FilterSettings) -> list[Condition]:
    """The conditions to apply. A study's config may have some that need a finished test."""
    settings.check({FINISHED: False})
    conditions = [Condition.parse(text) for text in settings.keep]
    if "keep" not in settings.from_config:
        return conditions
    now = []
    for each in conditions:
        if later := [name for name in each.columns if name in _FROM_LABEL]:
            log.info(f"The config's '{each}' is left out: {later[0]} is known only afterwards.")
        else:
            now.append(each)
    return now
