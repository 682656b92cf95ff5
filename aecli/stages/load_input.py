"""Load curves that the AE system recorded itself, and the detection of a saturated load."""

import re

import numpy as np

from aecli.errors import AecliError, listing
from aecli.records.tables import Array, Table, take
from aecli.settings.label import LabelSettings
from aecli.stages.curves import LOADS, STRAINS, load_column, regular
from aecli.stages.readings import noise

_INPUT_RANGE_V = 10.0  # of the parametric inputs of Vallen and Mistras systems
# The press's readings that a hit table may have for each hit.
PRESS_COLUMNS = (*LOADS, "displacement_m", *STRAINS)
_RAIL = (0.99, 1.05)  # of the range: where a saturated input stops
_BAND = 0.005  # of the range: readings this near the highest count as being at the top
_PILED = 4  # a saturated input has this many times as many readings at the top as just below it
_FEWEST = 3  # readings
_LEAST_NOISE = 1e-5  # of the load's range


def curve_of_inputs(parametric: Table, settings: LabelSettings) -> Table:
    """The regular curve on the AE system's parametric inputs."""
    inputs = {
        int(found[1]): values
        for name, values in parametric.items()
        if (found := re.fullmatch(r"parametric_(\d+)_v", name))
    }
    if not inputs:
        remedy = "Give the press's curve with --load"
        raise AecliError("has no load input of its own to label by", remedy)
    known = listing(map(str, inputs))
    for number in (settings.load_input, settings.displacement_input):
        if number is not None and number not in inputs:
            raise AecliError(f"has no input {number}", f"Choose from {known}")
    others = [number for number in inputs if number != settings.displacement_input]
    if settings.load_input is None and len(others) != 1:
        raise AecliError(f"has the inputs {known}", "Say which is the load with --load-input")
    number = others[0] if settings.load_input is None else settings.load_input
    curve, input_range = {"time_s": parametric["time_s"]}, None
    if scale := settings.newtons_per_volt:
        curve["load_n"], input_range = inputs[number] * scale, _INPUT_RANGE_V * scale
    elif (in_newtons := f"parametric_{number}_n") in parametric:
        curve["load_n"] = parametric[in_newtons]
    else:
        curve["load_v"], input_range = inputs[number], _INPUT_RANGE_V
    if settings.displacement_input is not None:
        curve["displacement_v"] = inputs[settings.displacement_input]
    return without_saturated(regular(curve), input_range)


def curve_of_hits(hits: Table) -> Table:
    """The curve in the `PRESS_COLUMNS` of one specimen's hits, or {} if they have no loads."""
    filled = {name: np.isfinite(values) for name, values in hits.items()}
    loads = [name for name in LOADS if name in hits]
    if not loads:
        return {}
    rows = filled["time_s"] & max((filled[name] for name in loads), key=np.count_nonzero)
    curve = {name: values[rows] for name, values in hits.items() if filled[name][rows].all()}
    times, first = np.unique(curve["time_s"], return_index=True)
    return take(curve, first) if len(times) > 1 else {}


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
    """The readings of a clipped top, which has no noise although the rest of the curve has.

    A load that the press holds is not clipped, as it keeps its noise.
    """
    top = load == load.max()
    rest = load[~top & (load > load.max() - np.ptp(load) / 2)]
    if top.sum() < _FEWEST or len(rest) < 10:
        return np.zeros(len(load), bool)
    bends = np.abs(np.diff(rest, 2))
    rounding = bends[bends > 1e-9 * np.ptp(load)].min(initial=np.inf)  # the readings' step
    noisy = noise(rest, order=4) > max(0.75 * rounding, _LEAST_NOISE * np.ptp(load))
    most_alike = np.unique(rest, return_counts=True)[1].max()
    return np.asarray(top & (noisy and top.sum() > _PILED * most_alike))
