"""Making a load curve regular: its time increases, its loading is positive, its size is bounded.

A curve is a table of `time_s`, at least one of `LOADS` and any of `TRAVELS`, `STRAINS` and
`PRESSURES`. Its load is NaN only where the load input was saturated. A strain is NaN only after
the peak, once its gauge has come off.
"""

import logging

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aecli.errors import AecliError
from aecli.records.signals import LoadCurve
from aecli.records.tables import Array, Table, row_count, take
from aecli.stages.readings import despiked, least_swing, runs, turning_points

log = logging.getLogger(__name__)

# Each in the order of preference. Volts are the AE system's own inputs, with no scale given.
LOADS = ("stress_pa", "load_n", "load_v")
TRAVELS = ("strain", "displacement_m", "displacement_v")
STRAINS = ("strain", "radial_strain")
PRESSURES = ("confining_pa", "pore_pressure_pa")

_MOST_ROWS = 50_000
_ROWS_PER_CYCLE = 40  # a curve with many cycles keeps this many, even past `_MOST_ROWS`
_MOST_BACKWARD = 0.1  # a clock is refused if more than this share of its steps go backwards
_DEPARTURE = 0.25  # of a column's range: its first move this large gives the direction of loading
_NEAR = 0.05  # of a column's range: two values count as equal within this
_CLEAR_FALL = 0.08  # of a column's range: more than a ripple on a load that levels off
# A gauge has jumped if it moves by over this many usual steps, and this share of its range.
_JUMP_STEPS, _JUMP_SHARE = 10, 0.02
_SAME_READING_S = 0.01  # acquire keeps one reading of a load input for all the hits in this time
_GAP_STEPS = 20  # usual steps of the clock
_GAP_SHARE = 0.05  # of the curve's duration, or of the load's range


def columns_of(curve: LoadCurve) -> Table:
    return {name: each for name, each in vars(curve).items() if isinstance(each, np.ndarray)}


def load_column(curve: Table) -> str:
    """The preferred one of `LOADS` that has values."""
    return next(name for name in LOADS if name in curve and not np.isnan(curve[name]).all())


def despiked_load(curve: Table) -> Array:
    return despiked(curve[load_column(curve)])


def regular(curve: Table) -> Table:
    """`curve` with its clock and gauges mended, loading positive and about 50,000 rows at most."""
    known = [np.isfinite(column) for name, column in curve.items() if name not in STRAINS]
    if not (whole := np.all(known, axis=0)).all():
        curve = take(curve, whole)
    if (rows := row_count(curve)) < 2:
        raise AecliError(f"the load has only {rows} readings", "Give a curve of the whole test")
    curve = _without_resets(_thinned(_running_forward(curve)))
    return curve | {name: sign * curve[name] for name, sign in loading_signs(curve).items()}


def loading_signs(curve: Table) -> dict[str, float]:
    """For each load and travel, 1 if it grows with loading and -1 if it was saved the other way.

    A travel is judged on the way to the peak, since the ram may go anywhere afterwards. The radial
    strain must fall instead, as the specimen widens.
    """
    signs = {name: _sign_of_load(despiked(curve[name])) for name in LOADS if name in curve}
    load = signs[load_column(curve)] * despiked_load(curve)
    rising = load[: load.argmax() + 1]
    for name in (name for name in (*TRAVELS, "radial_strain") if name in curve):
        # A hydrostatic ramp shortens the radius, so that gauge is judged by the rise's last third.
        radial = name == "radial_strain"
        first = int(np.argmax(rising >= rising[-1] - np.ptp(rising) / 3)) if radial else 0
        rows = slice(first, len(rising))
        falls = np.dot(rising[rows] - rising[rows].mean(), despiked(curve[name])[rows]) < 0
        signs[name] = 1.0 if falls == radial else -1.0
    if "confining_pa" in curve:
        signs["confining_pa"] = float(np.sign(curve["confining_pa"].mean()) or 1)
    return signs


def _sign_of_load(values: Array) -> float:
    """The sign of loading: away from zero if the load nears zero, else its first large move's."""
    low, high = values.min(), values.max()
    away_from_zero = -1.0 if -low > high else 1.0
    if min(abs(low), abs(high)) <= _NEAR * (high - low):
        return away_from_zero
    moved = values - values[0]
    first_move = -1.0 if moved[np.argmax(np.abs(moved) >= _DEPARTURE * (high - low))] < 0 else 1.0
    # A load that keeps its sign may start high and fall, as in relaxation or stick-slip.
    if low * high > 0 and not _rises_once_from_rest(first_move * values):
        return away_from_zero
    return first_move


def _rises_once_from_rest(values: Array) -> bool:
    """Whether `values` start at their lowest, rise to one peak and fall from it."""
    span = np.ptp(values)
    starts_lowest = values[0] - values.min() <= _NEAR * span
    falls = values.max() - values[-1] > max(_CLEAR_FALL * span, least_swing(values))
    return bool(starts_lowest and falls and len(turning_points(values, _DEPARTURE * span)[0]) == 1)


def gaps(curve: Table) -> Array:
    """The rows after which the record pauses, so that the load in between is unknown.

    A pause lasts over 20 usual steps. It must also take 5 % of the curve's duration, or hide a
    fall of 5 % of the load's range. Slow logging during a hold is thus not taken for a gap.
    """
    time_s, load = curve["time_s"], curve[load_column(curve)]
    steps = np.diff(time_s)
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    long = steps > _GAP_SHARE * (time_s[-1] - time_s[0])
    fallen = -np.diff(load) > _GAP_SHARE * (np.nanmax(load) - np.nanmin(load))
    return np.flatnonzero((steps > _GAP_STEPS * usual) & (long | fallen))


def broken_at_gaps(curve: Table) -> Table:
    """`curve` with a row of NaN in the middle of each gap, where a drawn line must break."""
    after = gaps(curve) + 1
    middles_s = (curve["time_s"][after - 1] + curve["time_s"][after]) / 2
    return {
        name: np.insert(values.astype(float), after, middles_s if name == "time_s" else np.nan)
        for name, values in curve.items()
    }


def value_at(curve: Table, name: str, time_s: Array, gap_rows: Array | None = None) -> Array:
    """The curve's column `name` at each time, and NaN outside the curve or in a gap of it.

    A caller with many batches can pass `gaps(curve)` as `gap_rows`.
    """
    times = curve["time_s"]
    values = np.interp(time_s, times, curve[name], left=np.nan, right=np.nan)
    before = np.searchsorted(times, time_s, side="right") - 1
    in_gap = np.isin(before, gaps(curve) if gap_rows is None else gap_rows)
    return np.where(in_gap & (time_s > times[before] + _SAME_READING_S), np.nan, values)


def _running_forward(curve: Table) -> Table:
    """Drop readings whose time is out of order, and correct a clock that was set back."""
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
        usual_s = np.median(steps[steps > 0])
        _refuse_restart(curve["time_s"], usual_s)
        lost_s = np.cumsum(np.where(back, usual_s - steps, 0))
        log.warning(
            "The load's clock steps back after %g s. Later times are increased by %.3g s, so that "
            "they give the elapsed time.",
            curve["time_s"][back.argmax()],
            lost_s[-1],
        )
        curve = curve | {"time_s": curve["time_s"] + np.append(0, lost_s)}
    return curve


def _refuse_restart(time_s: Array, usual_s: float) -> None:
    """A clock that starts again from zero was stopped, and the file does not say for how long."""
    elapsed_s = time_s - time_s[0]
    restarts = (elapsed_s[:-1] > _GAP_STEPS * usual_s) & (elapsed_s[1:] <= 2 * usual_s)
    if restarts.any():
        raise AecliError(
            f"the load's clock restarts after {time_s[restarts.argmax()]:g} s",
            "Give the curve of one run, or name a column of the whole test's time with --column "
            "time=HEADER",
        )


def _without_resets(curve: Table) -> Table:
    """Mend a gauge that was re-zeroed during the rise, and so jumps back while the load stays.

    Its jumps forward are removed too, since it may only have dropped out for a while.
    """
    load = despiked_load(curve)
    load = _sign_of_load(load) * load
    load = (load[: load.argmax() + 1] - load[0]) / ((load.max() - load[0]) or 1)
    # Below its highest load so far, the ram may have lifted off the specimen.
    pressed = load > np.maximum(np.maximum.accumulate(load) - _NEAR, _NEAR)
    for name in (name for name in (*TRAVELS, "radial_strain") if name in curve and pressed.any()):
        gauge = curve[name][: len(load)]
        steps, span = np.diff(gauge), np.ptp(gauge)
        if not span > 0:
            continue
        # The logging may change its rate, and a coarse gauge mostly repeats its readings.
        usual = np.median(sliding_window_view(np.pad(np.abs(steps), 10, "reflect"), 21), axis=1)
        usual, kept = np.maximum(usual, np.median(np.abs(steps[steps != 0]))), steps.copy()
        for a, b in runs(np.abs(steps) > _JUMP_STEPS * usual):
            size = abs(gauge[b] - gauge[a]) / span
            if pressed[a] and size > max(_JUMP_SHARE, 5 * np.ptp(load[a : b + 1])):
                kept[a:b] = 0
        back = np.flatnonzero((steps - kept) * kept.sum() < 0)
        # A gauge that came off is not mended. It does not follow the load afterwards.
        if len(back) and kept[back[-1] :].sum() / kept.sum() > (1 - load[back[-1]]) / 4:
            log.warning(
                "The %s jumps back at %g s, as if it was re-zeroed. The jump is removed.",
                name.removesuffix("_m").removesuffix("_v").replace("_", " "),
                curve["time_s"][back[0]],
            )
            lost = np.pad(kept - steps, (1, len(curve[name]) - len(load)))
            curve = curve | {name: curve[name] + np.cumsum(lost)}
    return curve


def _thinned(curve: Table) -> Table:
    """Keep the lowest and highest load of each block of readings, to preserve peaks and drops."""
    load = curve[load_column(curve)]
    if len(load) <= _MOST_ROWS:
        return curve
    tops, _ = turning_points(load, max(_NEAR * np.ptp(load), least_swing(load)))
    run = -(-len(load) // (max(_MOST_ROWS, _ROWS_PER_CYCLE * len(tops)) // 2 - 1))
    if run <= 2:
        return curve
    blocks = np.pad(load, (0, -len(load) % run), mode="edge").reshape(-1, run)
    starts = run * np.arange(len(blocks))
    rows = [[0, len(load) - 1], starts + blocks.argmin(axis=1), starts + blocks.argmax(axis=1)]
    return take(curve, np.unique(np.concatenate(rows)))
