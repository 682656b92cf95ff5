"""Checks that refuse a velocity, a shape or sensor positions that do not fit the picks."""

from itertools import combinations

import numpy as np

from aecli.errors import AecliError
from aecli.events.locating import FEWEST_FOR_A_SHARE, Survey, crossing_time_s, locate_events, survey
from aecli.events.space import Arrivals, FitStatus, PickScatter, Space
from aecli.records.tables import Array

# These two scatters of the picks are shares of the crossing time.
_SUSPECT_SCATTER = 0.03  # beyond it, swapped channels are looked for
_MOST_SCATTER = 0.15  # beyond it, places are little better than guesses

_ENOUGH_FREEDOM = 10  # this many spare picks distinguish a wrong set-up from a few outliers
_MOST_REFINED = 1.12  # a velocity is refined by this factor at most; a larger error is refused
_MOST_MISTAKEN = 2  # anisotropy or late picks can look like a velocity wrong by up to this factor
_LATENESS = 8  # late picks can lengthen the crossing time by up to this many of their deviations
_SWAP_EVENTS = 40  # swapped channels are looked for in this many events
_SWAP_SENSORS = 24  # with more sensors than this, the picks of a swapped pair are just outliers


def checked_survey(
    space: Space, arrivals: Arrivals, channels: Array, refine: bool, usual_s: float | None = None
) -> tuple[PickScatter, float]:
    """The scatter of the picks, and the factor by which to multiply the velocity.

    The factor is 1 unless `refine` is on and another velocity fits far better.
    `usual_s` is a calibration's scatter.
    """
    given = survey(space, arrivals, usual_s)
    crossing_s = crossing_time_s(space, arrivals.slowness)
    velocity = space.aperture / crossing_s
    factor, best = _best_velocity(space, arrivals, given, usual_s)
    if best.scatter.pick_s > _SUSPECT_SCATTER * crossing_s / factor or best.poor_share > 0.25:
        _check_swaps(space, arrivals, channels, best)

    gain, change = np.log(given.scatter.pick_s / best.scatter.pick_s), abs(float(np.log(factor)))
    is_better = gain > np.log(1.25) and 2 * gain * best.freedom > _ENOUGH_FREEDOM
    is_better &= best.scatter.pick_s < _MOST_SCATTER * crossing_s / factor
    # Distant sensors get a weaker signal and so a later pick, which looks like a slower wave. Late
    # picks also scatter, so a lower velocity counts only if the change far exceeds the scatter.
    is_better &= factor > 1 or change * crossing_s > _LATENESS * best.scatter.sharp_s
    is_better &= usual_s is None or best.freedom > 2 * _ENOUGH_FREEDOM  # to overrule a calibration
    if is_better and change > np.log(_MOST_REFINED if refine else _MOST_MISTAKEN):
        remedy = "Check the velocity, and that the sensor positions are in millimetres"
        if len(space.directions) == 2:
            remedy += ". The D of --plane-mm is in millimetres too"
        if change < np.log(_MOST_MISTAKEN):
            remedy += (
                ". Anisotropy or late picks can have the same effect. In that case, run aecli "
                "calibrate, give --velocities, or keep this velocity with --no-refine-velocity"
            )
        raise AecliError(
            f"the picks do not fit a velocity of {velocity:,.0f} m/s. With these sensors they "
            f"would fit about {float(f'{velocity * factor:.3g}'):,.0f} m/s",
            remedy,
        )
    if is_better and refine:
        # If all events lie in one spot, late sensors look like another velocity. That velocity
        # removes their bias from the residuals but not from the places, so the widening stays.
        widening = max(best.scatter.widening, given.scatter.widening)
        return best.scatter._replace(widening=widening), factor

    too_wide = given.scatter.pick_s > _MOST_SCATTER * crossing_s
    if (too_wide and given.freedom >= _ENOUGH_FREEDOM) or given.poor_share > 0.5:
        raise AecliError(
            f"the picks of most events fit no location at {velocity:,.0f} m/s",
            "Check the velocity, the sensor positions and their units, the plane if you gave one, "
            "and that each sensor has the right channel number",
        )
    if refine:
        _check_spans(space, arrivals, given)
    return given.scatter._replace(pick_s=min(given.scatter.pick_s, 0.1 * crossing_s)), 1.0


def _check_spans(space: Space, arrivals: Arrivals, given: Survey) -> None:
    """Refuse events whose picks are almost simultaneous, since all would be located in the middle.

    Electrical spikes give such picks. So do real events if the given velocity is far too low, and
    without a spare pick the residuals cannot show that. On a line the limit is lower, because a
    notch midway between two sensors gives such picks too.
    """
    axes, crossing_s = len(space.directions), crossing_time_s(space, arrivals.slowness)
    spans = _spans_s(arrivals, axes + 1) / crossing_s
    least = 0.1 if axes > 1 and given.freedom < 1 else 0.02
    if len(spans) >= FEWEST_FOR_A_SHARE and np.quantile(spans, 0.9) < least:
        raise AecliError(
            f"the hits of each event come almost at once, so at {space.aperture / crossing_s:,.0f} "
            "m/s nearly all events would lie midway between the sensors",
            "Check the velocity and the units, and that the hits are not electrical spikes. If "
            "all of these are right, add --no-refine-velocity",
        )


def check_shape(space: Space, scatter: PickScatter, arrivals: Arrivals) -> None:
    """Refuse a specimen so small that most events would have to be moved well into it."""
    if np.isinf(thinnest_m := (space.high - space.low).min()):
        return
    fits = locate_events(space, scatter, arrivals)
    moved_m = fits.moved_m[fits.status == FitStatus.LOCATED]
    if len(moved_m) >= FEWEST_FOR_A_SHARE and np.mean(moved_m > 0.04 * thinnest_m) > 2 / 3:
        raise AecliError(
            f"most events lie about {np.median(moved_m) * 1e3:.2g} mm outside the specimen",
            "Check the specimen's size: --cylinder-mm takes the diameter, not the radius. To allow "
            "locations outside the specimen, leave out the shape",
        )


def _check_swaps(space: Space, arrivals: Arrivals, channels: Array, best: Survey) -> None:
    """Refuse the sensors if exchanging two of them makes the scatter small, and far smaller."""
    if not len(space.directions) + 2 <= len(channels) <= _SWAP_SENSORS:
        return
    crossing_s = crossing_time_s(space, arrivals.slowness)
    scatter = PickScatter(_SUSPECT_SCATTER * crossing_s, _SUSPECT_SCATTER * crossing_s, 0.05)
    few = arrivals._replace(offsets=arrivals.offsets[: _SWAP_EVENTS + 1])

    def swapped(pair: tuple[int, int]) -> Space:
        sensors = space.sensors.copy()
        sensors[list(pair)] = sensors[list(pair[::-1])]
        return space._replace(sensors=sensors)

    def misfit(pair: tuple[int, int]) -> float:
        residuals_s = few.time_s - locate_events(swapped(pair), scatter, few).predicted_s
        return float(np.fmin(abs(residuals_s), 3 * scatter.pick_s).sum())

    pair = min(combinations(range(len(channels)), 2), key=misfit)
    other = survey(swapped(pair), arrivals)
    is_better = other.scatter.pick_s < min(best.scatter.pick_s / 2.5, scatter.pick_s)
    is_better &= other.poor_share < 0.25 and other.scatter.outlier_share < 0.2
    if is_better and other.freedom > 2 * _ENOUGH_FREEDOM:
        raise AecliError(
            "the picks fit far better with the positions of channels "
            f"{channels[pair[0]]} and {channels[pair[1]]} exchanged",
            "Check their cables and their rows in the table of sensors, or run aecli calibrate",
        )


def _spans_s(arrivals: Arrivals, fewest_picks: int) -> Array:
    """The time from the first pick to the last, of the events with enough picks."""
    first, time_s = arrivals.offsets[:-1], arrivals.time_s
    spans = np.fmax.reduceat(time_s, first) - np.fmin.reduceat(time_s, first)
    picks = np.add.reduceat(np.isfinite(time_s), first, dtype=int)
    return np.asarray(spans[(picks >= fewest_picks) & (spans > 0)])


def _best_velocity(
    space: Space, arrivals: Arrivals, given: Survey, usual_s: float | None
) -> tuple[float, Survey]:
    """The factor on the velocity at which the picks scatter least, by Gauss–Newton steps."""
    factor, best = 1.0, given

    def at(factor: float) -> Survey:
        return survey(space, arrivals._replace(slowness=arrivals.slowness / factor), usual_s)

    # An event's picks span about half the crossing time. If the spans are very different, a unit
    # may be wrong, so try the velocity that would give that span.
    if len(spans := _spans_s(arrivals, len(space.directions) + 2)):
        guess = crossing_time_s(space, arrivals.slowness) / 2 / float(np.median(spans))
        if not 0.4 < guess < 3 and (other := at(guess)).scatter.pick_s < given.scatter.pick_s:
            factor, best = guess, other
    trial, latest = factor, best
    for _ in range(8):
        explained = (latest.stretch / latest.stretch_error) ** 2  # of the squared residuals
        if explained < max(4, 0.03 * latest.freedom):
            break
        trial *= float(np.exp(-np.clip(latest.stretch, -0.5, 0.5)))
        if (latest := at(trial)).scatter.pick_s < best.scatter.pick_s:
            factor, best = trial, latest
    return factor, best
