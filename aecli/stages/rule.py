"""The four damage stages of a load curve. Nothing here sees the AE."""

from dataclasses import dataclass, replace

import numpy as np

from aecli.columns import STAGES
from aecli.errors import AecliError
from aecli.records.tables import Array, Table
from aecli.settings.label import Control
from aecli.stages.curves import TRAVELS, load_column
from aecli.stages.line import straight_part
from aecli.stages.loading import Loading
from aecli.stages.readings import despiked, noise

_CLEAR = 6  # times the noise
_LEAST_RISE = 20  # times the noise
_FEWEST_ROWS = 10
_FEWEST_RISING = 8  # readings
_MOST_UNLOADINGS = 1  # before the peak, in a test that is not cyclic
_SEATING = 0.35  # of the peak: cycles that stay below this only seat the specimen
_CONTACT = 0.0025  # of the peak
_LEAST_IDLE = 0.02  # of the time up to the peak
_SMOOTHING = 0.04  # of the readings from contact to peak
_MOST_DROPS = 15  # more than these are a ripple, which the smoothing removes
_POINTS = 300
_RAMP = (0.1, 0.95)  # of the peak: load control is straight in time over this range
_WOBBLE = 4  # times the noise that smoothing leaves: a ramp may stray so far from its line
_LEVELS, _HELD = 40, 5  # a level of the load is held if it has 5 times the usual readings
_SPARSE = (0.3, 0.2)  # of the peak: the highest first reading and the widest step, among hits
_BY_HAND = "Give the stages with --stages, or --no-find-stages for each hit's load alone"


@dataclass(frozen=True)
class Finding:
    starts_s: dict[str, float]  # of each stage that is present, in order
    abscissa: str = ""
    line: tuple[Array, Array] | None = None  # two points of the elastic line, in the curve's units
    why_no_line: str = ""


def find_stages(loading: Loading, tolerance: float, control: Control) -> Finding:
    """When each stage starts. `tolerance` is a share of the peak.

    The stages before the peak belong to one steady rise. A test in cycles or in held steps has
    none of them, and gets only `post_peak`.
    """
    curve, cycles, peak = loading.curve, loading.cycles, loading.peak
    if cycles is None or peak is None:
        cause = "the load is saturated" if cycles is None else "the curve has a gap at its top"
        remedy = "Give a whole curve with --load, or --no-find-stages for the loads that are known"
        raise AecliError(f"{cause}, so its peak was not recorded", remedy)
    time_s, load = curve["time_s"], despiked(curve[load_column(curve)])
    if len(load) < _FEWEST_ROWS:
        raise AecliError(f"the load has only {len(load)} readings", _BY_HAND)
    drop = max(tolerance * np.ptp(load), _CLEAR * noise(load))
    after = load[time_s >= peak.time_s]
    post_peak = {"post_peak": peak.time_s} if after.min(initial=np.inf) < peak.load - drop else {}

    if post_peak and len(cycles) == 1 and np.ptp(load[time_s <= peak.time_s]) < 2 * drop:
        if peak.time_s - time_s[0] > time_s[-1] - peak.time_s:
            return Finding(post_peak, why_no_line="the load is held from the curve's start")
        raise AecliError("the load starts at its highest and falls, as in relaxation", _BY_HAND)
    first_s = time_s[0]
    if peak.cycle > _MOST_UNLOADINGS:
        if peak.share(cycles.top[: peak.cycle]).max() > _SEATING:
            return Finding(post_peak, why_no_line=f"the load has {len(cycles):,} cycles")
        first_s = cycles.start_s[peak.cycle]
    if loading.own_signs:
        curve = _evenly_timed(curve, peak.load)
    finding = _stages_of_rise(
        curve,
        (first_s, cycles.top_s[peak.cycle], post_peak.get("post_peak", time_s[-1])),
        tolerance,
        control,
    )
    return replace(finding, starts_s=finding.starts_s | post_peak)


def _stages_of_rise(
    curve: Table, edges_s: tuple[float, float, float], tolerance: float, control: Control
) -> Finding:
    """The stages between the first and the last of `edges_s`. At the middle one the load has
    reached its top, where it may be held."""
    sigma = noise(despiked(curve[load_column(curve)]))
    first, stop = np.searchsorted(curve["time_s"], edges_s[::2])
    curve = {name: despiked(values)[first : stop + 1] for name, values in curve.items()}
    time_s, load, end_s = curve["time_s"], curve[load_column(curve)], edges_s[2]
    reached = int(np.searchsorted(time_s, edges_s[1]))
    top = int(load[: reached + 1].argmax())
    base = _base(load[: top + 1])
    rise = load[top] - base
    if rise <= _LEAST_RISE * sigma or top < _FEWEST_RISING:
        raise AecliError("the load does not rise clearly out of its noise", _BY_HAND)
    y = (load - base) / rise
    start = _contact(y[: top + 1])
    if top - start < _FEWEST_RISING:
        raise AecliError(f"the load reaches its peak in {top - start} readings", _BY_HAND)
    rising = slice(start, top + 1)
    if _rises_in_steps(y[rising]):
        return Finding({}, why_no_line="the load rises in steps that are held")

    abscissa = next((name for name in TRAVELS if follows(curve, name, rising)), "time_s")
    x0, span = curve[abscissa][rising].min(), np.ptp(curve[abscissa][rising])
    x = (curve[abscissa] - x0) / (span or 1)
    path = _path(time_s[rising], x[rising], y[rising], max(tolerance, _CLEAR * sigma / rise))
    is_held = end_s - time_s[top] > time_s[top] - time_s[start]
    if abscissa == "time_s" and control != "displacement":
        smoothed_sigma = sigma / rise / np.sqrt(max(1, _SMOOTHING * (top - start)))
        is_ramp = control == "load" or _is_ramp(path, max(tolerance, _WOBBLE * smoothed_sigma))
        if is_ramp and is_held:
            return Finding({}, why_no_line="the load is held, and the curve has no displacement")
        if is_ramp:
            raise _load_controlled(control)
    straight = straight_part(path["x"], path["y"], tolerance)

    closed = path["closed"][(straight.first + straight.last) // 2]
    elastic_s = time_s[start] if straight.first == 0 else path["time_s"][straight.first]
    yield_s = path["time_s"][straight.last]
    if straight.last == _POINTS - 1:  # straight up to the top, so only creep can leave the line
        below = straight.slope * (x - path["closed"][-1]) + straight.intercept - y
        on_line = np.flatnonzero(below[top:] <= max(tolerance, below[top]))
        crept = is_held and abscissa != "time_s"
        yield_s = time_s[top + on_line[-1]] if crept else end_s
    times_s = [time_s[start], elastic_s, yield_s, end_s]
    starts = zip(STAGES, times_s, times_s[1:], strict=False)
    shares = np.array([0.0, 1.0])
    line_x = (shares - straight.intercept) / straight.slope + closed
    return Finding(
        {name: float(start_s) for name, start_s, stop_s in starts if stop_s > start_s},
        abscissa,
        (x0 + span * line_x, base + rise * shares),
    )


def _evenly_timed(curve: Table, peak_load: float) -> Table:
    """A curve that has a reading at each hit, resampled so that bursts count for no more."""
    time_s, load = curve["time_s"], curve[load_column(curve)]
    shares = load[: load.argmax() + 1] / peak_load
    if shares[0] > _SPARSE[0] or np.diff(shares).max(initial=0) > _SPARSE[1]:
        raise AecliError("the hits' own loads miss much of the rise", "Give the curve with --load")
    even_s = np.linspace(time_s[0], time_s[-1], max(len(time_s), 10 * _POINTS))
    return {name: np.interp(even_s, time_s, values) for name, values in curve.items()}


def _rises_in_steps(y: Array) -> bool:
    """Whether most readings of a rise lie at a few held levels, as in a stepwise creep test."""
    readings, _ = np.histogram(y, _LEVELS, _RAMP)
    held = readings > _HELD * max(np.median(readings), 1)
    levels = np.count_nonzero(np.diff(held, prepend=False) & held)
    return bool(levels > 1 and 2 * readings[held].sum() > readings.sum())


def _load_controlled(control: Control) -> AecliError:
    finding = "the load rises in a straight line up to failure, as under load control"
    if control == "load":
        finding = "the test is load-controlled"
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


def follows(curve: Table, name: str, rising: slice) -> bool:
    """Whether a gauge grows with the load, as a dead, broken or unplugged one does not."""
    if name not in curve:
        return False
    travel = curve[name][rising]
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
    depths = np.maximum.reduceat(highest - y, records)
    if np.count_nonzero(depths > drop) > _MOST_DROPS:
        drop = 2 * np.median(depths[depths > drop])
    for notch in np.flatnonzero(depths > drop):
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
