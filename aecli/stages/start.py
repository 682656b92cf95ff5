"""Where the loading proper starts: after seating, travel before contact and a hydrostatic ramp."""

from dataclasses import dataclass

import numpy as np

from aecli.records.tables import Array, Table
from aecli.stages.curves import despiked_load, load_column
from aecli.stages.readings import corners, denoised, despiked, local_means, runs
from aecli.stages.segments import CLEAR, HOLD, UNLOADING, Outline

# Shares of the load's range.
SEATING_CYCLES = 0.35  # cycles that stay below this only seat the specimen
_PRELOAD = 0.1  # a load that rests below this only holds the specimen in place
_HIGHEST_REST = 0.7  # a rest above this is not taken for a confining pressure, unless one is stated
_CONTACT = 0.0025  # the load has left its rest once it has risen this much

_SHORTEST_REST = 0.02  # of the duration of the rise
_MOST_STEPS = 20
# A logged pressure counts as none if it stays below both 0.2 MPa and 1 % of the stress.
_NEGLIGIBLE_PA, _NEGLIGIBLE_SHARE = 0.2e6, 0.01
_PRESSURE_STEP = (0.005, 0.1)  # of the pressure: the least change, and the least step of a ramp
# Under a hydrostatic ramp a specimen is 1 / (1 − 2ν) times as stiff as under the deviator, whereas
# a pause does not change the stiffness. A ratio of stiffness between these two may be either.
_STIFFER = (1.2, 1.35)
# Damage also softens a specimen, but only above this share of the peak, and by a smaller ratio.
_UNDAMAGED, _MOST_DAMAGE = 0.5, 3
_BEND = 0.1  # of the compliance: a smaller change between two stretches leaves them straight


@dataclass(frozen=True)
class Start:
    row: int = 0  # of the curve, where the load starts to rise
    zero: float = 0.0  # the reading that the load counts from, in the curve's preferred column
    ramp_row: int = 0  # where a hydrostatic ramp ends, or 0
    confined: bool = False  # a confining pressure is stated, or shows in the load
    from_rest: bool = True  # the curve has the start of the loading
    unsure: bool = False  # whether a first rise is a hydrostatic ramp
    per_pa: float = 0.0  # what a pascal of confining pressure adds to the load's reading
    zero_known: bool = True  # false if the curve starts neither at 0 nor at the confining pressure


def find_start(curve: Table, outline: Outline, kinds: Array, differential: bool) -> Start:
    """`differential` says that the load is known not to include the confining pressure."""
    time_s, load = curve["time_s"], despiked_load(curve)
    top = int(np.argmax(outline.load > 1 - CLEAR))  # a corner
    top_row, span = outline.rows[top], np.ptp(load) or 1.0
    ramp_row, unsure, pressure_pa, per_pa = 0, False, np.nan, np.nan
    if "confining_pa" in curve:
        ramp_row, pressure_pa, per_pa = _logged_ramp(curve, load, top_row)
    in_load = pressure_pa if "stress_pa" in curve and not differential else np.nan
    if not (ramp_row or differential or pressure_pa == 0):
        corner, unsure = _end_of_ramp(curve, outline, kinds[:top], (in_load - load.min()) / span)
        ramp_row, unsure = int(outline.rows[corner]), unsure and np.isnan(pressure_pa)

    first = int(np.searchsorted(outline.rows, ramp_row))
    floor = outline.load[first]
    highest = (np.maximum.accumulate(outline.load) - floor) / ((1 - floor) or 1)
    seated = [b for _, b in runs(kinds[:top] == UNLOADING) if highest[b] < SEATING_CYCLES]
    if len(seated) < 2 or (kinds[seated[-1] : top] == UNLOADING).any():
        seated = []  # they are the first of the test's own cycles, or one loop on the way up
    # A small preload is held, or the ram overcomes its seal's friction and travels on to contact.
    rests = runs(kinds[:top] == HOLD) + [(a, a + 1) for a in outline.ledges.tolist() if a < top]
    seated += [a for a, b in rests if a > first and highest[b] < _PRELOAD]
    since = max(ramp_row, outline.rows[max(seated, default=0)])
    if ramp_row and kinds[piece := np.searchsorted(outline.rows, ramp_row, "right") - 1] == HOLD:
        since = max(since, (ramp_row + outline.rows[piece + 1]) // 2)  # past the ramp's last rise
    rest_rows, rest = _contact(time_s[since : top_row + 1], load[since : top_row + 1], outline)

    share = rest / (load.max() or np.nan)
    stays_above = load[since : load.argmax() + 1].min(initial=np.inf) > rest - CLEAR * span
    resting = rest_rows > 0 and _PRELOAD < share < _HIGHEST_REST and stays_above
    confined = bool(pressure_pa > 0 or ramp_row or (resting and np.isnan(pressure_pa)))
    zero_known = True
    # The ram may advance for a while before it meets the specimen. What the cell reads then is
    # pressure or friction, however small.
    if confined and (rest_rows or ramp_row or np.isnan(in_load)) and not differential:
        zero = rest
    elif confined and not differential:  # the curve starts with the deviator or later
        zero = in_load if rest > 0.8 * in_load else 0.0
        zero_known = bool(abs(rest - zero) <= CLEAR * span)
    else:  # a gauge that was not tared, unless the load reverses as in fatigue
        untared = load[0] < -CLEAR * span and load[0] - load.min() <= CLEAR * span
        zero = float(rest if rest_rows and not since else load[0]) if untared else 0.0
    from_rest = bool(since or rest_rows or rest - zero < _PRELOAD * span)
    if differential or np.isnan(per_pa):  # a cell outside the vessel rests at about the pressure
        per_pa = zero / pressure_pa if pressure_pa > 0 else 0.0
    row, zero, per_pa = int(since + rest_rows), float(zero), float(per_pa)
    return Start(row, zero, ramp_row, confined, from_rest, bool(unsure), per_pa, zero_known)


def _logged_ramp(curve: Table, load: Array, top_row: int) -> tuple[int, float, float]:
    """The hydrostatic ramp in a logged confining pressure.

    Returns the row at which it ends, the pressure there, and what a pascal adds to the load. With
    no ramp, the row is 0 and the last value is NaN.

    The ramp lasts while the load only follows the pressure. What the pressure does later, as when
    the piston displaces oil or in a test of several stages, belongs to the deviatoric loading.
    """
    pressure, sigma = denoised(despiked(curve["confining_pa"]))
    pressure, time_s = pressure[: top_row + 1], curve["time_s"][: top_row + 1]
    highest, stress_pa = pressure.max(), np.ptp(load) if "stress_pa" in curve else np.inf
    if highest <= min(_NEGLIGIBLE_PA, _NEGLIGIBLE_SHARE * stress_pa):
        return 0, 0.0, 0.0
    least, step = np.maximum(np.multiply(_PRESSURE_STEP, highest), 8 * sigma)
    rows = corners(time_s, pressure, np.zeros(0), least)
    if (raised := pressure[rows] > max(pressure[0] + step, 1.25 * pressure[0])).any():
        end = rows[raised.argmax()]
        first = rows[(rows < end) & (pressure[rows] <= pressure[0] + least)][-1]
        part = slice(first + (end - first) // 4, end + 1)  # a preload may come with its start
        per_pa = float(np.polyfit(pressure[part], load[part], 1)[0])
        deviator = load[rows] - per_pa * pressure[rows]
        loaded = deviator > deviator[raised.argmax()] + CLEAR * np.ptp(load)
        rows = rows[: np.append(loaded & (rows > end), True).argmax()]
        end = rows[np.argmax(pressure[rows] >= pressure[rows].max() - least)]
        # A step in pressure under a deviatoric load belongs to a later stage of the test.
        before = load[first] - max(load[0], per_pa * pressure[first])
        if end < top_row and before < 2 * _PRELOAD * np.ptp(load):
            return int(end), float(pressure[end]), per_pa
    return 0, float(max(np.median(pressure[: 1 + top_row // 10]), least)), np.nan


def _end_of_ramp(curve: Table, outline: Outline, kinds: Array, pressure: float) -> tuple[int, bool]:
    """The corner at which a hydrostatic ramp ends, or 0, and whether that is unsure.

    Such a ramp is the first rise, and ends in a hold, at the confining `pressure` or at a kink.
    The pressure is on the outline's scale, and NaN if unknown.
    """
    load = outline.load
    ends = [(a, b) for a, b in runs(kinds == HOLD) if load[a] - load[0] > CLEAR]
    if not ends and abs(load[corner := int(np.argmax(load > pressure - 0.02))] - pressure) < 0.02:
        ends = [(corner, corner)] * (0 < corner < len(kinds))
    low = load[: len(kinds)] < _UNDAMAGED
    if not ends and np.isnan(pressure) and outline.gauge and (kinds[low] <= HOLD).all():
        kinks = low & (load[: len(kinds)] - load[0] > max(_PRELOAD, 4 * outline.least))
        ends = [(corner, corner) for corner in np.flatnonzero(kinks).tolist()]
    # The pressure may be raised in steps, so the last hold that fits is taken.
    verdicts = [_ends_ramp(curve, outline, kinds, *each, pressure) for each in ends[:_MOST_STEPS]]
    fitting = [first for (first, _), odds in zip(ends, verdicts, strict=False) if odds > 0.5]
    unsure = 0 < max(verdicts, default=0) < 1 and (len(ends) == 1 or outline.travel is not None)
    return max(fitting, default=0), unsure


def _ends_ramp(
    curve: Table, outline: Outline, kinds: Array, first: int, stop: int, pressure: float
) -> float:
    """Whether a hold or a corner ends a ramp: 1 if so, 0 if not, and between them if unsure."""
    level = outline.load[first]
    if (kinds[:first] == UNLOADING).any():
        return 0
    if outline.load[stop : len(kinds) + 1].min() < level - CLEAR:  # the deviator would be negative
        return 0
    if stop > first and abs(level - pressure) < 0.1 * pressure:
        return 1
    if (level > _HIGHEST_REST and np.isnan(pressure)) or level < 0.8 * pressure:
        return 0
    load, along = (
        denoised(despiked(curve[name]))[0]
        for name in (load_column(curve), outline.gauge or "time_s")
    )
    load = (load - load.min()) / np.ptp(load)
    reach = min(0.1, (level - outline.load[0]) / 2, (1 - level) / 2)

    def compliances(rows: slice, low: float) -> Array:
        """The travel per load over two stretches from `low` up."""
        levels = low + reach * np.arange(3)
        return np.diff(np.interp(levels, np.maximum.accumulate(load[rows]), along[rows])) / reach

    earlier, before = compliances(slice(outline.rows[first] + 1), level - 2 * reach)
    after, later = compliances(slice(outline.rows[stop], None), outline.load[stop])
    stiffer = after / before if before > 0 else np.inf
    if outline.travel is None:  # two rates of loading tell little, unless they are the same
        alike = 1 / _STIFFER[1] < stiffer < _STIFFER[1]
        return 0.5 * (not alike and level > _PRELOAD)
    odds = float(np.interp(stiffer, _STIFFER, [0, 1]))
    approached = outline.speeds[stop - 1] > 0.5  # the ram travelled up to the specimen
    if not np.isnan(pressure) or (stop > first and (approached or stiffer > _MOST_DAMAGE)):
        return odds
    if before - earlier > _BEND * after and later > after:  # it yields, and bends gradually
        return 0
    if stop == first:  # a kink without a hold is unsure, unless the curve goes on bending
        return 0.5 * (odds == 1 and later - after < _BEND * after)
    undamaged = level < _UNDAMAGED and not (kinds[stop:] == HOLD).any()
    return odds if undamaged else min(odds, 0.5)


def _contact(time_s: Array, rising: Array, outline: Outline) -> tuple[int, float]:
    """The reading at which the load leaves its rest, and its level at rest."""
    rise = np.ptp(rising)
    if len(rising) < 3 or not rise:
        return 0, float(rising[0])
    foot = int(np.flatnonzero(rising <= rising.min() + max(0.2, 2 * outline.least) * rise)[-1]) + 2
    duration_s = min(np.ptp(time_s), 2 * outline.rise_s)
    time_s, rising = time_s[:foot], rising[:foot]
    widest_s = 0.04 * max(time_s[-1] - time_s[0], duration_s / 4)
    scatter = np.median(np.abs(rising - local_means(time_s, rising, time_s, widest_s))) / 0.6745
    step_s = np.median(np.diff(time_s)) or widest_s or 1.0
    width_s = min((6 * scatter / (_CONTACT * rise)) ** 2 * step_s, widest_s)
    smooth = local_means(time_s, rising, time_s, width_s)
    level = max(_CONTACT * rise, 3 * scatter / np.sqrt(max(width_s / step_s, 1)))
    rest = float(np.median(smooth[smooth <= smooth.min() + 2 * level]))
    rest = float(np.median(smooth[smooth <= rest + level / 2]))
    # The load starts as a parabola, which reaches four times a level in twice the time.
    one_s, four_s = (time_s[np.flatnonzero(smooth <= rest + n * level)[-1]] for n in (1, 4))
    contact_s = 2 * one_s - four_s
    if contact_s - time_s[0] <= _SHORTEST_REST * duration_s:
        return 0, min(rest, float(smooth[0]))
    return int(np.searchsorted(time_s, contact_s)), rest
