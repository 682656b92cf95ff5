"""Load curves made regular: a clock that runs forward, loading positive, a bounded size.

A curve is a table of `time_s`, at least one of `LOADS` and any of `TRAVELS`.
"""

import logging

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aecli.errors import AecliError
from aecli.records.signals import LoadCurve
from aecli.records.tables import Array, Table, row_count, take

log = logging.getLogger(__name__)

# Each in the order of preference. Volts are the AE system's own inputs, with no scale given.
LOADS = ("stress_pa", "load_n", "load_v")
TRAVELS = ("strain", "displacement_m", "displacement_v")

_FEWEST_ROWS, _MOST_ROWS = 10, 50_000
_MOST_BACKWARD = 0.1  # of the clock's steps
_DEPARTURE = 0.25  # of a column's range: its first move this large is the direction of loading
_OFFSET = 0.05  # of a column's range: an end this near to zero is the unloaded one
_SPIKE = 0.1  # of a column's range


def columns_of(curve: LoadCurve) -> Table:
    return {name: each for name, each in vars(curve).items() if isinstance(each, np.ndarray)}


def load_column(curve: Table) -> str:
    return next(name for name in LOADS if name in curve)


def regular(curve: Table) -> Table:
    """`curve` with its clock mended, loading positive and at most 50,000 rows. Offsets stay."""
    if not (whole := np.all([np.isfinite(column) for column in curve.values()], axis=0)).all():
        curve = take(curve, whole)
    if (rows := row_count(curve)) < _FEWEST_ROWS:
        raise AecliError(f"the load has only {rows} readings", "Give a curve of the whole test")
    curve = _thinned(_running_forward(curve))
    return {
        name: values if name == "time_s" else values * _direction(despiked(values))
        for name, values in curve.items()
    }


def despiked(values: Array) -> Array:
    """`values` with each spike of one or two readings replaced by the local median."""
    median = np.median(sliding_window_view(np.pad(values, 2, mode="edge"), 5), axis=1)
    spike = np.abs(values - median) > _SPIKE * np.ptp(median)
    return np.where(spike, median, values)


def noise(values: Array) -> float:
    """The standard deviation of the noise, from second differences, so blind to the trend."""
    return float(np.median(np.abs(np.diff(values, 2))) / (0.6745 * np.sqrt(6)))


def _direction(values: Array) -> float:
    """Away from zero if the values span from about zero, else the way that they first move."""
    low, high = values.min(), values.max()
    if min(abs(low), abs(high)) <= _OFFSET * (high - low):
        return -1.0 if -low > high else 1.0
    moved = values - values[0]
    return -1.0 if moved[np.argmax(np.abs(moved) >= _DEPARTURE * np.ptp(values))] < 0 else 1.0


def _running_forward(curve: Table) -> Table:
    """Drop readings with a stray time, and let a clock that was set back run on."""
    if np.all(curve["time_s"][1:] > curve["time_s"][:-1]):
        return curve
    if np.all(np.diff(curve["time_s"]) <= 0):  # saved latest first
        curve = take(curve, slice(None, None, -1))
    time_s = curve["time_s"]
    before, own, after = time_s[:-2], time_s[1:-1], time_s[2:]
    stray = np.pad((before <= after) & ((own < before) | (own > after)), 1)
    steps = np.diff(time_s[~stray])
    if not (steps > 0).any() or np.mean(np.diff(time_s) < 0) > _MOST_BACKWARD:
        remedy = "Sort the rows by time, or name the right column with --column time=HEADER"
        raise AecliError("the load's clock does not run forward", remedy)
    if stray.any():
        log.warning("Left out %d readings of the load whose time is out of order.", stray.sum())
        curve = take(curve, ~stray)
    if (back := steps < 0).any():
        lost_s = np.cumsum(np.where(back, np.median(steps[steps > 0]) - steps, 0))
        log.warning(
            "The load's clock steps back after %g s. Later times are moved on by %.3g s, so that "
            "they count the time that has passed.",
            curve["time_s"][back.argmax()],
            lost_s[-1],
        )
        curve = curve | {"time_s": curve["time_s"] + np.append(0, lost_s)}
    return curve


def _thinned(curve: Table) -> Table:
    """Of each run of readings the lowest and the highest load, so that peaks and drops stay."""
    load = curve[load_column(curve)]
    if len(load) <= _MOST_ROWS:
        return curve
    run = -(-len(load) // (_MOST_ROWS // 2 - 1))
    runs = np.pad(load, (0, -len(load) % run), mode="edge").reshape(-1, run)
    starts = run * np.arange(len(runs))
    rows = [[0, len(load) - 1], starts + runs.argmin(axis=1), starts + runs.argmax(axis=1)]
    return take(curve, np.unique(np.concatenate(rows)))
