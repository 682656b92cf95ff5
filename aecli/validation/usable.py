"""Which columns can teach a model anything."""

import logging
from collections.abc import Sequence

import numpy as np

from aecli.errors import AecliError, listing
from aecli.records.examples import Examples

log = logging.getLogger(__name__)


def usable_features(training: Examples, candidates: Sequence[str]) -> list[str]:
    """The candidates that take more than one value among the training hits."""

    def varies(name: str) -> bool:
        known = training.table[name][np.isfinite(training.table[name])]
        return len(known) > 0 and bool(np.ptp(known) > 1e-12 * np.abs(known).max())

    usable = [name for name in candidates if varies(name)]
    if not usable:
        finding = "no feature varies among the training hits" if candidates else "has no features"
        raise AecliError(finding, "Check the output of aecli extract, or name some with --features")
    if useless := [name for name in candidates if name not in usable]:
        log.info("Left out as constant or missing: %s.", listing(useless))
    return usable
