"""A model's inputs: which columns it may use, and how they are scaled."""

import logging
from collections.abc import Sequence
from typing import Literal

import numpy as np

from aecli.columns import is_history
from aecli.errors import AecliError, listing
from aecli.records.examples import Columns, Examples
from aecli.records.learning import Scaling
from aecli.records.tables import Array, Table

log = logging.getLogger(__name__)

_FEWEST_TO_LACK = 10  # a specimen with fewer hits than this may lack a feature by chance
_HARDLY, _MOSTLY = 0.1, 0.5  # shares of a specimen's hits that have a value
_LEAST_SPREAD = 1e-100  # so that a variance does not underflow

_FARTHEST = 1e30  # keeps any input within single precision


def single_hit(names: Sequence[str]) -> list[str]:
    return [name for name in names if not is_history(name)]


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


def gaps(examples: Examples, names: Sequence[str]) -> Table:
    """The columns that some specimens have and others lack, with the names of those that lack it.

    For example, a table has no spectral features, a waveform with no threshold has no duration, and
    a short record has no late envelope. Such a gap would tell a model how a specimen was saved,
    which may reveal its class. History features are not counted, since any specimen with few hits
    lacks them.
    """
    specimens, found = examples.specimens, {}
    for name in single_hit(names):
        shares = specimens.means(np.isfinite(examples.table[name]))
        lacks = shares < _HARDLY if shares.max() > _MOSTLY else (shares == 0) & shares.any()
        if (lacks := lacks & (specimens.sizes >= _FEWEST_TO_LACK)).any():
            found[name] = specimens.names[lacks]
    return found


def without_gaps(examples: Examples, candidates: Sequence[str]) -> list[str]:
    if found := gaps(examples, candidates):
        lacking = listing(np.unique(np.concatenate(list(found.values()))))
        measured = [name for name in candidates if np.isfinite(examples.table[name]).any()]
        if list(found) == measured:
            finding = f"no feature has values in every specimen: some are absent from {lacking}"
            raise AecliError(finding, "Detect and extract all specimens alike, or leave those out")
        log.warning("features that are absent from %s are left out: %s.", lacking, listing(found))
    return [name for name in candidates if name not in found]


def fit_scaling(
    table: Columns, features: Sequence[str], log_scale: bool, always: bool = False
) -> Scaling:
    """Fit the standardisation of each feature to training hits. The median fills missing values.

    With `log_scale`, a feature that is never negative is logged if that makes it less skewed. If
    `always` is set too, every feature is logged, and a negative value counts as zero.
    """
    floors, fills, centres, scales = [], [], [], []
    for name in features:
        known = table[name].astype(float, copy=False)
        known = known[np.isfinite(known)]
        floor = _log_floor(known, always) if log_scale and not name.endswith("_db") else np.nan
        known = _logged(known, floor) if len(known) else np.zeros(1)
        floors.append(floor)
        fills.append(np.median(known))
        centres.append(known.mean())
        scales.append(known.std() if np.ptp(known) > 0 and known.std() > 0 else 1.0)
    return Scaling(tuple(features), *map(np.array, (floors, fills, centres, scales)))


def apply_scaling(scaling: Scaling, table: Columns, order: Literal["C", "F"] = "C") -> Array:
    """The inputs, shaped (hits, inputs)."""
    x = np.empty((len(table[scaling.features[0]]), len(scaling.features)), order=order)
    for index, name in enumerate(scaling.features):
        values = _logged(table[name].astype(float, copy=False), scaling.log_floor[index])
        x[:, index] = np.where(np.isfinite(values), values, scaling.fill[index])
    x -= scaling.centre
    x /= scaling.scale
    np.clip(x, -_FARTHEST, _FARTHEST, out=x)
    return x if scaling.components is None else x @ scaling.components.T


def _logged(values: Array, floor: float) -> Array:
    return values if np.isnan(floor) else np.asarray(np.log(np.maximum(values, 0) + floor))


def _log_floor(known: Array, always: bool) -> float:
    """The offset that keeps the logarithm of zero near the other values. NaN means no logarithm."""
    if len(known) < 3 or known.max() <= 0 or (known.min() < 0 and not always):
        return np.nan
    floor = float(np.percentile(known[known > 0], 1))
    return floor if always or abs(_skewness(_logged(known, floor))) < _skewness(known) else np.nan


def _skewness(values: Array) -> float:
    if not (spread := (deviation := values - values.mean()).std()):
        return 0.0
    z = deviation / spread
    return float(z**2 @ z / len(z))
