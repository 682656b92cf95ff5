"""The four damage stages of a load curve. Nothing here sees the AE."""

from dataclasses import dataclass

import numpy as np

from aecli.columns import STAGES
from aecli.errors import AecliError
from aecli.records.tables import Array, Table
from aecli.settings.label import Control
from aecli.stages.curves import TRAVELS, despiked, load_column, noise
from aecli.stages.line import Straight, straight_part

_CLEAR = 6  # times the noise
_LEAST_RISE = 20  # times the noise
_FEWEST_RISING = 8  # readings
_MOST_CYCLES = 4
_CONTACT = 0.0025  # of the peak
_LEAST_IDLE = 0.02  # of the time up to the peak
_SMOOTHING = 0.04  # of the readings from contact to peak
_POINTS = 300
_RAMP = (0.1, 0.95)  # of the peak: load control is straight in time over this range
_BY_HAND = "Give the stages with --stages, or --no-find-stages for each hit's load alone"


@dataclass(frozen=True)
class Finding:
    starts_s: dict[str, float]  # of each stage that is present, in order
    abscissa: str
    line: tuple[Array, Array]  # two points of the elastic line, in the curve's own units


def find_stages(curve: Table, tolerance: float, control: Control) -> Finding:
    """When each stage of a regular curve starts. `tolerance` is a share of the peak."""
    time_s, load = curve["time_s"], despiked(curve[load_column(curve)])
    peak = int(load.argmax())
    base = _base(load[: peak + 1])
    rise = load[peak] - base
    if rise <= _LEAST_RISE * noise(load) or peak < _FEWEST_RISING:
        raise AecliError("the load does not rise clearly out of its noise", _BY_HAND)
    y = (load - base) / rise
    if (cycles := _cycles(y)) > _MOST_CYCLES:
        raise AecliError(f"the load returns to its peak {cycles} times, as in fatigue", _BY_HAND)
    drop = max(tolerance, _CLEAR * noise(y))
    start = _contact(y[: peak + 1])
    if peak - start < _FEWEST_RISING:
        raise AecliError(f"the load reaches its peak in {peak - start} readings", _BY_HAND)
    loading = slice(start, peak + 1)

    abscissa = next((name for name in TRAVELS if _follows(curve, name, loading)), "time_s")
    if abscissa == "time_s" and control == "load":
        raise _load_controlled("the test is load-controlled")
    x = despiked(curve[abscissa])
    x0, span = x[loading].min(), np.ptp(x[loading])
    path = _path(time_s[loading], (x[loading] - x0) / (span or 1), y[loading], drop)
    if abscissa == "time_s" and control == "auto" and _is_ramp(path, tolerance):
        raise _load_controlled(
            "the load rises in a straight line up to failure, as under load control"
        )
    straight = straight_part(path["x"], path["y"], tolerance)

    falls = y[peak:].min() < 1 - drop
    top_s = time_s[peak] if falls else time_s[-1]
    edges_s = [time_s[start], *_ends_s(path, straight, time_s[start], top_s), top_s, time_s[-1]]
    starts = zip(STAGES, edges_s, edges_s[1:], strict=False)
    shares = np.array([0.0, 1.0])
    middle = (straight.first + straight.last) // 2
    line_x = (shares - straight.intercept) / straight.slope + path["closed"][middle]
    return Finding(
        {name: float(start_s) for name, start_s, end_s in starts if end_s > start_s},
        abscissa,
        (x0 + span * line_x, base + rise * shares),
    )


def _load_controlled(finding: str) -> AecliError:
    return AecliError(
        f"{finding}, and the curve has no displacement or strain that follows the load. Load "
        "against time then shows no stages",
        "Give a curve with displacement, --control displacement if its rate was constant, the "
        "stages with --stages, or --no-find-stages",
    )


def _base(rising: Array) -> float:
    """The load at rest: the level of the readings that are lowest, but for their noise."""
    if len(rising) < 3:
        return float(rising[0])
    return float(np.median(rising[rising <= rising.min() + _CLEAR * noise(rising)]))


def _cycles(y: Array) -> int:
    """How often the load rises from below half of the peak to near it."""
    high = y[(y < 0.5) | (y > 0.9)] > 0.9
    return int(np.sum(high[1:] & ~high[:-1]))


def _contact(rising: Array) -> int:
    """The reading where the load starts to rise, after any idle lead-in."""
    width = int(np.clip((4 * noise(rising) / _CONTACT) ** 2, 1, max(1, _SMOOTHING * len(rising))))
    smooth = _moving_mean(rising, width)
    smooth = smooth[: np.argmax(smooth >= min(0.2, smooth.max())) + 1]
    # The load starts as a parabola, which takes as long to one level as from there to four.
    one, four = (
        np.flatnonzero(smooth <= level * _CONTACT).max(initial=0) + width // 2 for level in (1, 4)
    )
    start = int(2 * one - four)
    return start if start > _LEAST_IDLE * len(rising) else 0


def _moving_mean(values: Array, width: int) -> Array:
    return np.convolve(values, np.ones(width) / width, mode="valid")


def _follows(curve: Table, name: str, loading: slice) -> bool:
    """Whether a gauge grows with the load, as a dead, broken or unplugged one does not."""
    if name not in curve:
        return False
    travel = despiked(curve[name])[loading]
    fifths = np.array([part.mean() for part in np.array_split(travel, 5)])
    grown = travel[-1] - travel[0]
    return bool(
        grown > max(0.7 * np.ptp(travel), 2 * _CLEAR * noise(travel)) and fifths.argmax() == 4
    )


def _path(time_s: Array, x: Array, y: Array, drop: float) -> Table:
    """The smoothed rise without its drops and unloadings.

    After a drop the curve either returns to its line or goes on beside it. So the gaps are left
    open or closed, whichever is smoother; `closed` is how far each point was moved.
    """
    highest = np.maximum.accumulate(y)
    records = np.flatnonzero(y == highest)
    kept, closed = np.ones(len(y), bool), np.zeros(len(y))
    for notch in np.flatnonzero(np.maximum.reduceat(highest - y, records) > drop):
        left, right = records[notch : notch + 2]  # the last reading is the peak, so a record
        kept[left + 1 : right] = False
        closed[right:] += x[right - 1] - x[left]
    columns = {"time_s": time_s[kept], "y": y[kept]}
    shifts = [np.zeros(len(y))] + ([] if kept.all() else [closed])
    paths = (_smoothed(columns | {"x": (x - by)[kept], "closed": by[kept]}) for by in shifts)
    return min(paths, key=lambda path: float(np.sum(np.diff(path["y"], 2) ** 2)))


def _smoothed(path: Table) -> Table:
    """A moving mean, at points evenly spaced along the curve, so that a hold counts for nothing."""
    width = max(1, int(_SMOOTHING * len(path["y"])))
    path = {name: _moving_mean(values, width) for name, values in path.items()}
    along = np.maximum.accumulate(path["x"]) + np.maximum.accumulate(path["y"])
    grid = np.linspace(along[0], along[-1], _POINTS)
    return {name: np.interp(grid, along, values) for name, values in path.items()}


def _is_ramp(path: Table, tolerance: float) -> bool:
    rows = (path["y"] > _RAMP[0]) & (path["y"] < _RAMP[1])
    x, y = path["x"][rows], path["y"][rows]
    return len(x) < 3 or bool(np.abs(y - np.polyval(np.polyfit(x, y, 1), x)).max() <= tolerance)


def _ends_s(path: Table, straight: Straight, start_s: float, top_s: float) -> tuple[float, float]:
    """When the straight part begins and ends. It may reach either end of the loading."""
    return (
        start_s if straight.first == 0 else path["time_s"][straight.first],
        top_s if straight.last == _POINTS - 1 else path["time_s"][straight.last],
    )
