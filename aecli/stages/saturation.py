"""A load that went past the range of its input, so that its peak was not recorded."""

import numpy as np

from aecli.records.tables import Array, Table
from aecli.stages.curves import LOADS, load_column
from aecli.stages.readings import noise

_RAIL = (0.99, 1.05)  # of the range: where such an input stops
_BAND = 0.005  # of the range
_PILED = 4  # times as many readings at the top as just below it
_FEWEST = 3  # readings
_LEAST_NOISE = 1e-5  # of the load's range


def without_saturated(curve: Table, input_range: float | None = None) -> Table:
    """A regular curve with NaN for each saturated load. `input_range` is in the load's unit."""
    load = curve[load_column(curve)]
    saturated = _cut_off(load)
    if input_range:
        saturated |= _at_rail(load / input_range)
    return curve | {
        name: np.where(saturated, np.nan, curve[name]) for name in LOADS if name in curve
    }


def _at_rail(share: Array) -> Array:
    """The readings that pile up at the end of the input's range."""
    below = share.max() - share
    piled = below <= _BAND
    next_band = np.count_nonzero(below <= 2 * _BAND) - piled.sum()
    found = _RAIL[0] <= share.max() <= _RAIL[1] and piled.sum() >= max(_FEWEST, _PILED * next_band)
    return np.asarray(piled & (found and not piled.all()))


def _cut_off(load: Array) -> Array:
    """The readings of a top that has no noise where the rest has. A held load keeps its noise."""
    top = load == load.max()
    rest = load[~top & (load > load.max() - np.ptp(load) / 2)]
    if top.sum() < _FEWEST or len(rest) < 10:
        return np.zeros(len(load), bool)
    bends = np.abs(np.diff(rest, 2))
    rounding = bends[bends > 1e-9 * np.ptp(load)].min(initial=np.inf)  # the readings' step
    noisy = noise(rest, order=4) > max(0.75 * rounding, _LEAST_NOISE * np.ptp(load))
    most_alike = np.unique(rest, return_counts=True)[1].max()
    return np.asarray(top & (noisy and top.sum() > _PILED * most_alike))
