"""Where the four damage stages of a test start, from the straight part of the load's rise.

This module does not use the AE.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from aecli.columns import STAGES
from aecli.errors import AecliError
from aecli.records.tables import Array, Table
from aecli.settings.label import Control
from aecli.stages.curves import TRAVELS, despiked_load, load_column
from aecli.stages.load_path import LoadPath
from aecli.stages.loading import Loading
from aecli.stages.readings import denoised, despiked, local_means, noise
from aecli.stages.segments import CLEAR, DROP, HOLD, SOFTENING, UNLOADING

_CLEAR = 6  # a change is significant if it is this many times the noise
_LEAST_RISE = 20  # the rise must be this many times the noise
_FEWEST_ROWS = 10
_FEWEST_RISING = 8  # the rise must have more readings than this
_SMOOTHING = 0.04  # the width of the smoothing window, as a share of the rise
_TURN = 0.01  # of the load's range: a margin for the rounded start and end of an interruption
_SOFTENED = 0.35  # of the peak: softening above this load ends the elastic stage
_BESIDE = 0.08  # of the peak: how much of the rise on each side of an interruption is fitted
_POINTS = 300
_RAMP = (0.1, 0.95)  # of the peak: load control is straight in time over this range
_WOBBLE = 4  # the tolerance is at least this many times the noise that is left after smoothing
_SPARSE = (0.3, 0.2)  # of the peak: the most that a hit table's first load and steps may be
_BY_HAND = "Give the stages with --stages, or --no-find-stages for each hit's load alone"
# Finding the straight part.
_STRETCH = 0.25  # of the peak: the rise that the elastic line is fitted to
_STEADY = 1 / 3  # of the tolerance: the largest RMS distance of a steady stretch from its line
_BENDS = 4  # the bends are fitted up to this many tolerances from the line
_KNOTS = 40
_STILL = 1e-12  # a smaller variance of x means that a coarse gauge has not moved
_RIDGE = 1e-13
_STEADY_SLOPE = 0.03  # a bend begins where the slope differs by this share


@dataclass(frozen=True)
class Finding:
    starts_s: dict[str, float]  # of each stage that is present, in order
    abscissa: str = ""
    line: tuple[Array, Array] | None = None  # two points of the elastic line, in the curve's units
    why_no_line: str = ""

    def moved(self, offset_s: float) -> "Finding":
        """A copy with `offset_s` added to all times."""
        starts_s = {name: start_s + offset_s for name, start_s in self.starts_s.items()}
        line = self.line and (self.line[0] + offset_s * (self.abscissa == "time_s"), self.line[1])
        return replace(self, starts_s=starts_s, line=line)


def find_stages(loading: Loading, tolerance: float, control: Control) -> Finding:
    """When each stage starts. `tolerance` is a share of the peak.

    The stages before the peak belong to one steady rise. A test in cycles or in held steps has
    none of them, and gets only `post_peak`.
    """
    curve, load_path, peak = loading.curve, loading.load_path, loading.peak
    if load_path is None or peak is None:
        cause = "the load is saturated" if load_path is None else "the curve has a gap at its top"
        remedy = "Give a whole curve with --load, or --no-find-stages for the loads that are known"
        raise AecliError(f"{cause}, so its peak was not recorded", remedy)
    time_s, load = curve["time_s"], despiked_load(curve)
    if len(load) < _FEWEST_ROWS:
        raise AecliError(f"the load has only {len(load)} readings", _BY_HAND)
    least = max(tolerance * np.ptp(load), _CLEAR * noise(load))
    falls = load[time_s > peak.time_s].min(initial=np.inf) < peak.load - least
    post_peak = {"post_peak": peak.time_s} if falls else {}
    if load_path.kind == "cyclic":
        count = len(load_path.cycles)
        return Finding(post_peak, why_no_line=f"the load has {count:,} cycle{'s' * (count > 1)}")
    if load_path.in_steps:
        return Finding(post_peak, why_no_line="the load rises in steps that are held")
    if not load_path.start.from_rest and np.ptp(load[~(time_s > peak.time_s)]) < 2 * least:
        if falls and peak.time_s - time_s[0] > time_s[-1] - peak.time_s:
            return Finding(post_peak, why_no_line="the load is held from the curve's start")
        if falls:
            raise AecliError("the load starts at its highest and falls, as in relaxation", _BY_HAND)
    if loading.own_signs:
        shares = peak.share(load[: load.argmax() + 1])
        if shares[0] > _SPARSE[0] or np.diff(shares).max(initial=0) > _SPARSE[1]:
            remedy = "Give the curve with --load"
            raise AecliError("the hits' own loads miss much of the rise", remedy)
    end_s = peak.time_s if falls else time_s[-1]
    finding = _stages_of_rise(curve, load_path, end_s, tolerance, control)
    return replace(finding, starts_s=finding.starts_s | post_peak)


def rise_of(curve: Table, load_path: LoadPath) -> tuple[slice, Array]:
    """The rows from the start of the loading to its top, and which of them are a first loading.

    The others lie between an interruption and the load's return to its earlier level.
    """
    top = int(np.searchsorted(curve["time_s"], load_path.cycles.top_s[load_path.peak.cycle]))
    rows = slice(min(load_path.start.row, top), top + 1)
    load = denoised(despiked_load(curve))[0][: top + 1]
    new = np.ones(top + 1, bool)
    for first, last in load_path.segments.of(HOLD, UNLOADING, SOFTENING, DROP):
        if rows.start < first < top and new[first]:
            # The margin allows for rounded turns, and for noise that hides their exact rows.
            level, margin = load[first], _TURN * np.ptp(load)
            left = np.flatnonzero(np.append(True, load[1:first] < level - margin))[-1]
            regained = np.append(load[last + 1 :] >= level + margin, True)
            new[max(left, rows.start) + 1 : last + 1 + regained.argmax()] = False
    return rows, new[rows]


def _stages_of_rise(
    curve: Table, load_path: LoadPath, end_s: float, tolerance: float, control: Control
) -> Finding:
    """The stages from the start of the loading to `end_s`."""
    rows, new = rise_of(curve, load_path)
    sigma = noise(despiked_load(curve))
    curve = {name: despiked(values)[rows] for name, values in curve.items()}
    time_s, load = curve["time_s"], curve[load_column(curve)]
    base, rise = load[0], load[new].max() - load[0]
    if (load_path.peak.load - base <= _LEAST_RISE * sigma and len(load) > 2) or not np.ptp(load):
        raise AecliError("the load does not rise clearly out of its noise", _BY_HAND)
    if new.sum() <= _FEWEST_RISING or rise <= 0:
        if load_path.kind == "held":
            return Finding({}, why_no_line="the load is applied at once and then held")
        raise AecliError(f"the load reaches its peak in {new.sum() - 1} readings", _BY_HAND)

    gauges = (name for name in TRAVELS if name in curve and follows(curve[name][new]))
    abscissa = next(gauges, "time_s")
    x0, span = curve[abscissa].min(), np.ptp(curve[abscissa])
    rise = load_path.peak.load - base if load_path.kind != "held" else rise
    y = (load - base) / rise
    # Once the specimen has softened under a substantial load, the rest of the rise is not elastic.
    softened = _starts(load_path, rows, SOFTENING)
    softened = softened[y[softened + 1] > y[softened] - CLEAR]  # not a fault of the gauge
    new[softened[y[softened] > _SOFTENED].min(initial=len(y)) + 1 :] = False
    path = _smoothed_rise(time_s, (curve[abscissa] - x0) / (span or 1), y, new)
    tolerance = max(tolerance, _WOBBLE * sigma / rise / np.sqrt(max(1, _SMOOTHING * new.sum())))
    timed = abscissa == "time_s" and control != "displacement"
    if timed and load_path.kind == "held":  # a press that holds a load raised it under load control
        return Finding({}, why_no_line="the load is held, and the curve has no displacement")
    if timed and (control == "load" or _is_ramp(path, tolerance)):
        raise _load_controlled(control)
    straight = _straight_part(path["x"], path["y"], tolerance)

    elastic_s = time_s[0] if straight.first == 0 else path["time_s"][straight.first]
    yield_s = time_s[-1] if straight.last == _POINTS - 1 else path["time_s"][straight.last]
    if straight.last == _POINTS - 1 and load_path.kind != "held":
        yield_s = end_s
    # A crack ends the elastic stage unless the load then climbs clearly further on the line.
    cracks = _starts(load_path, rows, SOFTENING, DROP)
    ending = cracks[(y[cracks] > path["y"][straight.last] - CLEAR) & (time_s[cracks] > elastic_s)]
    times_s = [time_s[0], elastic_s, time_s[ending].min(initial=yield_s), end_s]
    times_s = np.minimum.accumulate(times_s[::-1])[::-1].tolist()
    starts = zip(STAGES, times_s, times_s[1:], strict=False)
    shares = np.array([0.0, 1.0])
    closed = path["closed"][(straight.first + straight.last) // 2]
    line_x = (shares - straight.intercept) / straight.slope + closed
    return Finding(
        {name: float(start_s) for name, start_s, stop_s in starts if stop_s > start_s},
        abscissa,
        (x0 + span * line_x, base + rise * shares),
    )


def _starts(load_path: LoadPath, rows: slice, *kinds: int) -> Array:
    """Where segments of these kinds start within `rows`, counted from their first."""
    firsts = np.array([first for first, _ in load_path.segments.of(*kinds)], int)
    return np.asarray(firsts[(firsts > rows.start) & (firsts < rows.stop - 1)] - rows.start)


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


def follows(travel: Array) -> bool:
    """Whether a gauge's reading grows during the rise. That of a broken gauge does not."""
    if len(travel) < 5:
        return False
    fifths = np.array([part.mean() for part in np.array_split(travel, 5)])
    grown = travel[-1] - travel[0]
    least = max(0.7 * np.ptp(travel), 2 * _CLEAR * noise(travel))
    return bool(grown > least and fifths.argmax() == 4)


def _smoothed_rise(time_s: Array, x: Array, y: Array, new: Array) -> Table:
    """The smoothed rise without its interruptions.

    After an interruption, the curve may continue with an offset in x. Parallel lines are fitted on
    both sides, and the offset between them is subtracted. `closed` is each point's total offset.
    """
    time_s, x, y, closed = time_s[new], x[new], y[new], np.zeros(new.sum())
    for after in np.flatnonzero(np.diff(np.flatnonzero(new)) > 1) + 1:
        later = np.arange(len(y)) >= after
        near = np.abs(y - y[after]) < _BESIDE
        near[after - 1] = True
        terms = np.column_stack([np.ones(len(y)), y, later])[near]
        closed[later] += np.linalg.lstsq(terms, (x - closed)[near])[0][2]
    return smoothed({"time_s": time_s, "x": x - closed, "y": y, "closed": closed}, new)


def smoothed(path: Table, new: Array) -> Table:
    """Means at points that are evenly spaced along a rising curve y(x), however it was logged.

    `path` has the rows of a rise that are `new`.
    """
    steps_s = np.diff(path["time_s"]) * (np.diff(np.flatnonzero(new)) == 1)
    rising_s = np.append(0, np.cumsum(steps_s))
    along = local_means(rising_s, path["x"] + path["y"], rising_s, _SMOOTHING / 2 * rising_s[-1])
    along = np.maximum.accumulate(along)
    width = _SMOOTHING * np.ptp(along)
    grid = np.linspace(along[0] + width / 2, along[-1] - width / 2, _POINTS)
    return {name: local_means(along, values, grid, width) for name, values in path.items()}


def _is_ramp(path: Table, tolerance: float) -> bool:
    rows = (path["y"] > _RAMP[0]) & (path["y"] < _RAMP[1])
    x, y = path["x"][rows], path["y"][rows]
    return len(x) < 3 or bool(np.abs(y - np.polyval(np.polyfit(x, y, 1), x)).max() <= tolerance)


@dataclass(frozen=True)
class _StraightPart:
    first: int  # index of its first point
    last: int
    slope: float
    intercept: float


def _straight_part(x: Array, y: Array, tolerance: float) -> _StraightPart:
    """Where a smooth rising curve y(x) keeps within `tolerance` of its steepest steady stretch.

    Both x and y run from about 0 to 1.
    A curve leaves its tangent slowly, so it begins to bend well before it is outside the tolerance.
    Each end is therefore moved back to where the slope of a fitted bend is 3 % off the line's.
    """
    slope, intercept, centre = _steepest_steady(x, y, tolerance)
    above = y - (slope * x + intercept)
    first, last = _band(above, centre, tolerance)
    near, far = _band(above, centre, _BENDS * tolerance)
    knots = np.unique(np.linspace(first, last, _KNOTS).round().astype(int)).tolist()
    lows, highs = knots if first > 0 else [first], knots if last < len(x) - 1 else [last]
    pairs = np.array([(low, high) for low, high in product(lows, highs) if low <= high])
    low, high, slopes = _best_bends(x, y, slice(near, far + 1), pairs)
    steady = np.abs(slopes / slopes[low] - 1) <= _STEADY_SLOPE
    start, end = np.flatnonzero(steady)[[0, -1]]
    # A curve that bends throughout has no point where the bend begins, so it keeps its ends.
    weight = min(1, 2 * (high - low) / max(last - first, 1))
    trims = (weight * np.maximum([start - first, last - end], 0)).round().astype(int).tolist()
    return _StraightPart(first + trims[0], last - trims[1], slope, intercept)


def _best_bends(x: Array, y: Array, rows: slice, pairs: Array) -> tuple[int, int, Array]:
    """Fit a line that turns into a parabola before one knot and after another, with no kink.

    Returns the pair of knots that fits `rows` best, and the slope at every point.
    """
    before, after = np.minimum(x - x[pairs[:, :1]], 0), np.maximum(x - x[pairs[:, 1:]], 0)
    terms = np.stack(
        np.broadcast_arrays(1.0, x[rows], before[:, rows] ** 2, after[:, rows] ** 2), 1
    )
    squares = terms @ terms.transpose(0, 2, 1) + _RIDGE * np.eye(4)  # a bend may have no points
    weights = np.linalg.solve(squares, (terms @ y[rows])[..., None])[..., 0]
    best = int(np.sum(((weights[:, None] @ terms)[:, 0] - y[rows]) ** 2, axis=1).argmin())
    _, slope, closing, bending = weights[best]
    low, high = pairs[best].tolist()
    return low, high, slope + 2 * (closing * before[best] + bending * after[best])


def _steepest_steady(x: Array, y: Array, tolerance: float) -> tuple[float, float, int]:
    """The slope, intercept and middle point of the best stretch that rises by a quarter."""
    starts = np.arange(len(y))
    stops = np.maximum(np.searchsorted(np.maximum.accumulate(y), y + _STRETCH), starts + 2) + 1
    starts, stops = starts[stops <= len(y)], stops[stops <= len(y)]
    if not len(starts):
        starts, stops = np.array([0]), np.array([len(y)])
    sums = np.cumsum(np.pad([x, y, x * x, x * y, y * y], ((0, 0), (1, 0))), axis=1)
    mean_x, mean_y, xx, xy, yy = (sums[:, stops] - sums[:, starts]) / (stops - starts)
    spread_x, together = xx - mean_x**2, xy - mean_x * mean_y
    if not (usable := (spread_x > _STILL) & (together > 0)).any():
        raise AecliError("the load has no steady rise", "Give the stages with --stages")
    slopes = together / np.where(usable, spread_x, np.inf)
    scatter = np.sqrt(np.maximum(yy - mean_y**2 - slopes * together, 0))
    steady = usable & (scatter <= max(_STEADY * tolerance, 1.5 * scatter[usable].min()))
    best = np.argmax(slopes * steady)
    intercept = mean_y[best] - slopes[best] * mean_x[best]
    return float(slopes[best]), float(intercept), int(starts[best] + stops[best]) // 2


def _band(above: Array, centre: int, tolerance: float) -> tuple[int, int]:
    """The first and last point within `tolerance` of the line, on either side of `centre`.

    Compaction lies above the line and yield below. A curve that comes back has not left the band.
    """
    first = np.argmax(np.append(above[:centre] <= tolerance, True))
    last = len(above) - 1 - np.argmax(np.append(above[:centre:-1] >= -tolerance, True))
    return int(first), int(last)
