"""Which columns can teach a model anything."""

import logging
from collections.abc import Sequence

import numpy as np

from aecli.errors import AecliError, listing
from aecli.records.examples import Examples
from aecli.records.tables import Array, Table

log = logging.getLogger(__name__)

_FEWEST_TO_LACK = 10  # hits: fewer can all be without a feature by chance
_LEAST_SPREAD = 1e-100  # its square, and so a variance, does not underflow


def usable_features(training: Examples, candidates: Sequence[str]) -> list[str]:
    """The candidates that take more than one value among the training hits."""

    def varies(name: str) -> bool:
        known = training.table[name][np.isfinite(training.table[name])]
        least = max(1e-12 * np.abs(known).max(initial=0), _LEAST_SPREAD)
        return len(known) > 0 and bool(np.ptp(known) > least)

    usable = [name for name in candidates if varies(name)]
    if not usable:
        finding = "no feature varies among the training hits" if candidates else "has no features"
        raise AecliError(finding, "Check the output of aecli extract, or name some with --features")
    if useless := [name for name in candidates if name not in usable]:
        log.info("Left out as constant or missing: %s.", listing(useless))
    return usable


def absent_by_specimen(table: Table, names: Sequence[str], fewest_hits: int = 1) -> Table:
    """For each column, the specimens of at least `fewest_hits` that have no value in it."""
    known = {name: np.isfinite(table[name]) for name in names}
    if all(each.all() for each in known.values()):
        return dict.fromkeys(names, np.empty(0, str))
    specimens, of_hit, sizes = np.unique(table["specimen"], return_inverse=True, return_counts=True)

    def without(has_value: Array) -> Array:
        return np.asarray(specimens[(np.bincount(of_hit, has_value) == 0) & (sizes >= fewest_hits)])

    return {name: without(has_value) for name, has_value in known.items()}


def gaps(table: Table, names: Sequence[str]) -> Table:
    """The columns that some specimens have and others lack altogether, each with those others.

    A table has no spectrum, and a waveform with no threshold no duration. Such a gap would tell a
    model how a specimen was saved, and with that perhaps its class.
    """
    absent = absent_by_specimen(table, _measured(table, names), _FEWEST_TO_LACK)
    return {name: specimens for name, specimens in absent.items() if len(specimens)}


def without_gaps(table: Table, candidates: Sequence[str]) -> list[str]:
    if found := gaps(table, candidates):
        lacking = listing(np.unique(np.concatenate(list(found.values()))))
        if list(found) == _measured(table, candidates):
            finding = f"no feature has values in every specimen: some are absent from {lacking}"
            raise AecliError(finding, "Detect and extract all specimens alike, or leave those out")
        log.warning("features that are absent from %s are left out: %s.", lacking, listing(found))
    return [name for name in candidates if name not in found]


def _measured(table: Table, names: Sequence[str]) -> list[str]:
    return [name for name in names if np.isfinite(table[name]).any()]
