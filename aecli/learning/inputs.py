"""Which columns a model may use, and which of them can teach it anything."""

import logging
from collections.abc import Sequence

import numpy as np

from aecli.columns import is_history
from aecli.errors import AecliError, UsageError, listing
from aecli.records.examples import Columns, Examples, Groups
from aecli.records.tables import Array, Table
from aecli.settings.learning import SplitMethod

log = logging.getLogger(__name__)

_FEWEST_TO_LACK = 10  # hits: fewer can all be without a feature by chance
_LEAST_SPREAD = 1e-100  # its square, and so a variance, does not underflow


def single_hit(names: Sequence[str]) -> list[str]:
    return [name for name in names if not is_history(name)]


def history_by_default(examples: Examples, method: SplitMethod) -> bool:
    """History helps where the target changes during a test, and is safe between specimens."""
    return examples.over_time and method in ("specimen", "none")


def refuse_history_at_random(named: Sequence[str], method: SplitMethod) -> None:
    if method == "random" and (history := list(filter(is_history, named))):
        raise UsageError(
            f"a random split would let {listing(history, most=3)} give away the held-out hits, "
            "whose neighbours train",
            "Use --split specimen or blocks, or take them out of --features",
        )


def varies(values: Array) -> bool:
    known = values[np.isfinite(values)]
    least = max(1e-12 * np.abs(known).max(initial=0), _LEAST_SPREAD)
    return len(known) > 0 and bool(np.ptp(known) > least)


def usable_features(training: Examples, candidates: Sequence[str]) -> list[str]:
    """The candidates that take more than one value among the training hits."""
    usable = [name for name in candidates if varies(training.table[name])]
    if not usable:
        finding = "no feature varies among the training hits" if candidates else "has no features"
        raise AecliError(finding, "Check the output of aecli extract, or name some with --features")
    if useless := [name for name in candidates if name not in usable]:
        log.info("Left out as constant or missing: %s.", listing(useless))
    return usable


def absent_by_specimen(
    table: Columns, specimens: Groups, names: Sequence[str], fewest_hits: int = 1
) -> Table:
    """For each column, the specimens of at least `fewest_hits` that have no value in it."""
    large = specimens.sizes >= fewest_hits
    return {
        name: specimens.names[large & (specimens.means(np.isfinite(table[name])) == 0)]
        for name in names
    }


def gaps(examples: Examples, names: Sequence[str]) -> Table:
    """The columns that some specimens have and others lack altogether, each with those others.

    A table has no spectrum, and a waveform with no threshold no duration. Such a gap would tell a
    model how a specimen was saved, and with that perhaps its class. History is missing where a
    specimen has few hits, which is no gap.
    """
    measured = _measured(examples, single_hit(names))
    absent = absent_by_specimen(examples.table, examples.specimens, measured, _FEWEST_TO_LACK)
    return {name: specimens for name, specimens in absent.items() if len(specimens)}


def without_gaps(examples: Examples, candidates: Sequence[str]) -> list[str]:
    if found := gaps(examples, candidates):
        lacking = listing(np.unique(np.concatenate(list(found.values()))))
        if list(found) == _measured(examples, candidates):
            finding = f"no feature has values in every specimen: some are absent from {lacking}"
            raise AecliError(finding, "Detect and extract all specimens alike, or leave those out")
        log.warning("features that are absent from %s are left out: %s.", lacking, listing(found))
    return [name for name in candidates if name not in found]


def _measured(examples: Examples, names: Sequence[str]) -> list[str]:
    return [name for name in names if np.isfinite(examples.table[name]).any()]
