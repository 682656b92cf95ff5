"""The place, error radius and status of each event, in one compiled loop.

The hypothesis with the greatest weight gives the place. The true source lies within the error
radius with a probability of 95 %, counting the other hypotheses in proportion to their weights.

A `fit` is in the coordinates that `hypotheses` defines, and a `place` is the same in metres. Row i
of `steps` is the step in metres along axis i of the search.
"""

import math
from typing import Any

import numpy as np

from aecli.compiled import kernel
from aecli.events.hypotheses import (
    FAST,
    FIT,
    PICK,
    STARTS,
    Record,
    Vector,
    cloud_density,
    covariance_times,
    differences,
    dot,
    find_hypotheses,
    fits_well,
    is_flat,
    mean_variance,
    refine,
)
from aecli.events.space import Arrivals, Fits, FitStatus, PickScatter, Space
from aecli.records.tables import Array

_OUTSIDE_SHARE = 0.01  # the prior probability that a source lies outside the specimen


def fit_events(
    space: Space,
    scatter: PickScatter,
    arrivals: Arrivals,
    velocity_errors: Array,
    fits: Fits,
    events: Array,
    clouds: Array,
) -> None:
    """Fill in `fits` for `events`. `clouds` is empty, or has a row from `Neighbours` for each."""
    sensors = len(space.sensors)
    scratch = (
        np.zeros(sensors, PICK),
        np.zeros(STARTS + 1, FIT),
        np.zeros((STARTS + 1, sensors), np.int8),
        (np.zeros(STARTS, FIT), np.zeros(2, FIT), np.zeros((3, 5)), np.zeros(sensors, np.int64)),
        np.zeros((STARTS + 1 + sensors, 3)),
        np.zeros((3, 3, 3)),
        np.zeros(2, FIT),
    )
    _fit_events(space, scatter, arrivals, velocity_errors, fits, events, clouds, scratch)


@kernel(_nrt=False)  # it allocates no array, and compiles sooner without reference counting
def _fit_events(
    space: Space,
    scatter: PickScatter,
    arrivals: Arrivals,
    velocity_errors: Array,
    fits: Fits,
    events: Array,
    clouds: Array,
    scratch: tuple[Any, ...],
) -> None:
    all_picks, hypotheses, masks, search, outcomes, frame, spare = scratch
    axes, size = len(space.directions), space.size / space.aperture
    steps, starts, fit, place = frame[1], search[0], spare[0], spare[1]
    for row, event in enumerate(events):
        unit_s = _set_frame(space, arrivals.slowness[event], frame)
        picks = all_picks[: _load_picks(space, scatter, arrivals, event, frame, unit_s, all_picks)]
        if len(picks) <= axes:
            continue
        fits.status[event] = FitStatus.FLAT_SENSORS
        if is_flat(picks, axes):
            continue
        cloud = np.nan, np.nan, np.nan, np.nan
        if len(clouds):
            x, y, z, _, _ = _in_frame(space, frame, clouds[row])
            cloud = x, y, z, (clouds[row, 3] / space.aperture) ** 2

        # A hypothesis gets more weight if it lies inside the specimen, or near the latest events.
        found, best = find_hypotheses(picks, axes, size, cloud, hypotheses, masks, search), 0
        for number in range(found):
            each = hypotheses[number]
            _set_place(space, steps, each, 1.0, place)
            beyond, deviation, _ = _nearest_face(space, place)
            inside = math.erfc(beyond / deviation / math.sqrt(2)) / 2
            among = cloud_density(cloud, each, mean_variance(each, axes), axes) * size**axes
            each.log_weight += math.log((inside + _OUTSIDE_SHARE) * (1 + among))
            if each.log_weight > hypotheses[best].log_weight:
                best = number
        spare[0], good = hypotheses[best], 0
        for index in range(len(picks)):
            picks[index].good = masks[best, index]
        if starts[0].log_weight > -np.inf:  # then `picks` may hold another hypothesis's residuals
            refine(picks, axes, size, fit)
        for index in range(len(picks)):
            pick = picks[index]
            fits.predicted_s[pick.entry] = (fit.origin + pick.travel) * unit_s
            fits.predicted_error_s[pick.entry] = math.sqrt(pick.variance) * unit_s
            fits.used[pick.entry] = pick.good > 0
            good += pick.good > 0

        # An event whose picks scatter more than most has a larger error.
        widening = scatter.widening * max(1.0, (5 + fit.chi2) / (5 + good - axes - 1))
        _set_place(space, steps, fit, widening, place)
        listed = _list_outcomes(space, steps, picks, hypotheses[:found], masks, best, outcomes)
        by_picks = place.xx + place.yy + place.zz

        shifts = _stretch_response(picks, fit, frame, fits.stretch[event])
        beyond, deviation, normal = _nearest_face(space, place)
        for part in range(2):
            fits.outside[event, part] = dot(shifts[part], normal) / deviation
        fits.outside[event, 2] = beyond / deviation
        at_end = beyond > -deviation  # on a line, a source past the last sensor is located at it
        _add_velocity_error(shifts, velocity_errors[event], place)
        radius = _mixture_radius(outcomes[:listed], place)
        fits.origin_s[event], fits.error_m[event] = fit.origin * unit_s, radius
        fits.scatter_m[event] = radius * math.sqrt(by_picks / (place.xx + place.yy + place.zz))

        beyond, deviation, _ = _nearest_face(space, place)
        density = cloud_density(cloud, fit, mean_variance(fit, axes), axes)
        fits.moved_m[event] = np.nan
        if not fits_well(picks, axes, size, hypotheses[best], density):
            fits.status[event] = FitStatus.POOR_FIT
        elif is_flat(picks, axes):
            fits.status[event] = FitStatus.FLAT_SENSORS
        elif (beyond > min(radius, 3.5 * deviation)) if axes > 1 else at_end:
            fits.status[event] = FitStatus.OUTSIDE
        elif not max(radius, 3 * math.sqrt(by_picks)) < space.aperture:
            fits.status[event] = FitStatus.UNCERTAIN
        else:  # the move leaves out the velocity's error, which would shrink the cloud of events
            _set_place(space, steps, fit, widening, place)
            fits.status[event], fits.moved_m[event] = FitStatus.LOCATED, _move_inside(space, place)
        fits.place[event, 0], fits.place[event, 1], fits.place[event, 2] = place.x, place.y, place.z


@kernel(fastmath=FAST)
def _set_frame(space: Space, slowness: Array, frame: Array) -> float:
    """Set up the coordinates of `hypotheses`, and return their unit of time in seconds.

    frame[2] is the slowness matrix in that unit. The rows of frame[0] are the axes of the search,
    multiplied by that matrix and made orthonormal (Gram–Schmidt). frame[1] is `steps`.
    """
    total = 0.0
    for row in range(3):
        for column in range(3):
            total += slowness[row, column] ** 2
    unit_s = space.aperture * math.sqrt(total / 3)
    for row in range(3):
        for column in range(3):
            frame[0, row, column] = frame[1, row, column] = 0
            frame[2, row, column] = slowness[row, column] / unit_s
    for axis in range(len(space.directions)):
        for row in range(3):
            frame[1, axis, row] = space.directions[axis, row]
            for column in range(3):
                frame[0, axis, row] += frame[2, row, column] * space.directions[axis, column]
        for earlier in range(axis + 1):
            overlap = 0.0
            for row in range(3):
                overlap += frame[0, axis, row] * frame[0, earlier, row]
            for part in range(2):
                for row in range(3):
                    if earlier < axis:
                        frame[part, axis, row] -= overlap * frame[part, earlier, row]
                    else:
                        frame[part, axis, row] /= math.sqrt(overlap)
    return unit_s


@kernel(inline="always")
def _in_frame(space: Space, frame: Array, point: Array) -> tuple[float, ...]:
    """The x, y, z, height2 and axial of a `PICK` at `point`, which is in metres."""
    x = y = z = length2 = 0.0
    for row in range(3):
        part = 0.0
        for column in range(3):
            part += frame[2, row, column] * (point[column] - space.centre[column])
        x, y = x + frame[0, 0, row] * part, y + frame[0, 1, row] * part
        z, length2 = z + frame[0, 2, row] * part, length2 + part**2
    return x, y, z, max(length2 - x * x - y * y - z * z, 0.0), part


@kernel(fastmath=FAST, forceinline=True)
def _in_metres(steps: Array, vector: Vector) -> Vector:
    return (
        dot(vector, (steps[0, 0], steps[1, 0], steps[2, 0])),
        dot(vector, (steps[0, 1], steps[1, 1], steps[2, 1])),
        dot(vector, (steps[0, 2], steps[1, 2], steps[2, 2])),
    )


@kernel(fastmath=FAST)
def _set_place(space: Space, steps: Array, fit: Record, widening: float, place: Record) -> None:
    """Fill `place` from `fit`, with its covariance multiplied by `widening`."""
    x, y, z = _in_metres(steps, (fit.x, fit.y, fit.z))
    place.x, place.y, place.z = space.centre[0] + x, space.centre[1] + y, space.centre[2] + z
    xx, xy, xz = _in_metres(steps, covariance_times(fit, (steps[0, 0], steps[1, 0], steps[2, 0])))
    _, yy, yz = _in_metres(steps, covariance_times(fit, (steps[0, 1], steps[1, 1], steps[2, 1])))
    _, _, zz = _in_metres(steps, covariance_times(fit, (steps[0, 2], steps[1, 2], steps[2, 2])))
    place.xx, place.yy, place.zz = widening * xx, widening * yy, widening * zz
    place.xy, place.xz, place.yz = widening * xy, widening * xz, widening * yz


@kernel(fastmath=FAST)
def _load_picks(
    space: Space,
    scatter: PickScatter,
    arrivals: Arrivals,
    event: int,
    frame: Array,
    unit_s: float,
    picks: Array,
) -> int:
    """Fill `picks` with those of `event`, and return their number."""
    count = 0
    earlier = if_good = if_outlier = -1.0
    for entry in range(arrivals.offsets[event], arrivals.offsets[event + 1]):
        if count == len(picks) or not math.isfinite(arrivals.time_s[entry]):
            continue
        pick, sensor, count = picks[count], space.sensors[arrivals.sensor[entry]], count + 1
        pick.x, pick.y, pick.z, pick.height2, pick.axial = _in_frame(space, frame, sensor)
        pick.entry, pick.time, pick.good = entry, arrivals.time_s[entry] / unit_s, 1
        # A pick is vague when its waveform has several possible onsets. If the picker chose the
        # right one, the pick is nearly as good as a sharp one. More often it chose a later wave,
        # and the pick is an outlier.
        ratio = (arrivals.variance_s2[entry] + scatter.pick_s**2) / scatter.sharp_s**2
        variance = min(ratio, 9.0) * (scatter.sharp_s / unit_s) ** 2
        pick.vague, pick.weight = max(ratio - 1, 0.0) / (ratio + 8), 1 / variance
        if ratio != earlier:  # picks from a table all have one ratio, so reuse the logarithms
            share = scatter.outlier_share + (0.7 - scatter.outlier_share) * pick.vague
            earlier, if_good = ratio, math.log((1 - share) / math.sqrt(2 * math.pi * variance))
            # An outlier falls within the crossing time, or 10 standard deviations if longer.
            if_outlier = math.log(share / max(1.0, 10 * math.sqrt(variance)))
        pick.if_good, pick.if_outlier = if_good, if_outlier
    return count


@kernel(fastmath=FAST)
def _stretch_response(
    picks: Array, fit: Record, frame: Array, stretch: Array
) -> tuple[Vector, Vector]:
    """Fill the event's `Fits.stretch`. Return the place's shift in m per unit of each component.

    A change of ln slowness across the z axis lengthens a travel time by a, and one along it by b.
    """
    total = sum_a = sum_b = aa = ab = bb = ar = br = 0.0
    ax = ay = az = bx = by = bz = rx = ry = rz = 0.0
    axial = dot((fit.x, fit.y, fit.z), (frame[0, 0, 2], frame[0, 1, 2], frame[0, 2, 2]))
    for index in range(len(picks)):
        pick = picks[index]
        b = (axial - pick.axial) ** 2 / pick.travel
        a, r, x, y, z = pick.travel - b, pick.residual, pick.gx, pick.gy, pick.gz
        weight = pick.weight * pick.good
        wa, wb, wr = weight * a, weight * b, weight * r
        total, sum_a, sum_b = total + weight, sum_a + wa, sum_b + wb
        aa, ab, bb, ar, br = aa + wa * a, ab + wa * b, bb + wb * b, ar + wa * r, br + wb * r
        ax, ay, az = ax + wa * x, ay + wa * y, az + wa * z
        bx, by, bz = bx + wb * x, by + wb * y, bz + wb * z
        rx, ry, rz = rx + wr * x, ry + wr * y, rz + wr * z
    # Remove the part that a change of origin time or place can explain. It is no evidence about
    # the slowness.
    by_a, by_b = covariance_times(fit, (-ax, -ay, -az)), covariance_times(fit, (-bx, -by, -bz))
    stretch[0, 0] = aa - sum_a * sum_a / total + dot(by_a, (ax, ay, az))
    stretch[0, 1] = stretch[1, 0] = ab - sum_a * sum_b / total + dot(by_a, (bx, by, bz))
    stretch[1, 1] = bb - sum_b * sum_b / total + dot(by_b, (bx, by, bz))
    stretch[0, 2], stretch[1, 2] = ar + dot(by_a, (rx, ry, rz)), br + dot(by_b, (rx, ry, rz))
    return _in_metres(frame[1], by_a), _in_metres(frame[1], by_b)


@kernel(fastmath=FAST)
def _add_velocity_error(shifts: tuple[Vector, Vector], products: Array, place: Record) -> None:
    """Add Jᵀ V J to the covariance of `place`, for J = `shifts` and V = `products`."""
    for row in range(2):
        for column in range(2):
            (x, y, z), (u, v, w), product = shifts[row], shifts[column], products[row, column]
            x, y, z = product * x, product * y, product * z
            place.xx, place.yy, place.zz = place.xx + x * u, place.yy + y * v, place.zz + z * w
            place.xy, place.xz, place.yz = place.xy + x * v, place.xz + x * w, place.yz + y * w


@kernel(fastmath=FAST)
def _list_outcomes(
    space: Space,
    steps: Array,
    picks: Array,
    hypotheses: Array,
    masks: Array,
    best: int,
    outcomes: Array,
) -> int:
    """List the possible places: each hypothesis, and the best one with a single pick flipped.

    To flip a pick is to change it from good to outlier, or back. A row of `outcomes` has the odds
    relative to the best hypothesis, the squared distance from it in m², and the extra variance in
    m². Returns the number of rows.
    """
    listed, fit = 0, hypotheses[best]
    for number in range(len(hypotheses)):
        other = hypotheses[number]
        odds = math.exp(other.log_weight - fit.log_weight)
        gap = _in_metres(steps, (other.x - fit.x, other.y - fit.y, other.z - fit.z))
        outcomes[listed, 0], outcomes[listed, 1], outcomes[listed, 2] = odds, dot(gap, gap), 0
        listed += odds > 1e-3
        if differences(masks, number, best, len(picks)) == 1:  # that flip must not count twice
            for index in range(len(picks)):
                if masks[number, index] != masks[best, index]:
                    picks[index].flip = -np.inf
    for index in range(len(picks)):
        pick = picks[index]
        if pick.flip > -7:  # its shift is estimated to first order
            shift = _in_metres(steps, covariance_times(fit, (pick.gx, pick.gy, pick.gz)))
            variance = max(1 / pick.weight + (-1 if pick.good else 1) * pick.variance, 1e-18)
            reach2 = dot(shift, shift) / variance
            gap2, added = reach2 * pick.residual**2 / variance, reach2 * pick.good
            # The source cannot leave the specimen, which acts as a prior along the shift.
            chord = min(space.size, 1.5 * space.aperture)
            for axis in range(3):
                share = abs(shift[axis]) / math.sqrt(dot(shift, shift))
                if share > 1e-6:
                    chord = min(chord, (space.high[axis] - space.low[axis]) / share)
            room2 = chord**2 / 8
            kept = room2 / (room2 + added)
            log_odds = min(pick.flip, 0.0) - gap2 / (room2 + added) / 2
            outcomes[listed, 0] = math.exp(log_odds) * math.sqrt(kept)
            outcomes[listed, 1], outcomes[listed, 2] = gap2 * kept**2, added * kept
            listed += 1
    return listed


@kernel()
def _mixture_radius(outcomes: Array, place: Record) -> float:
    """The 95 % quantile of the distance from `place`, in m, over the mixture of `outcomes`.

    Each outcome's squared distance is taken as a scaled χ² with the same mean and variance. Its
    cube root is nearly Gaussian (Wilson and Hilferty, 1931). Bisection then finds the quantile.
    """
    squares = place.xx**2 + place.yy**2 + place.zz**2
    squares += 2 * (place.xy**2 + place.xz**2 + place.yz**2)
    low, high, total = np.inf, 0.0, 0.0
    for row in range(len(outcomes)):
        gap2, added = outcomes[row, 1], outcomes[row, 2]
        widest = math.sqrt(squares) + added  # the added variance likely lies along the widest axis
        mean = place.xx + place.yy + place.zz + added + gap2
        variance = 2 * (squares + added * (2 * widest - added)) + 4 * gap2 * widest
        ninth, root = variance / (9 * mean**2), mean ** (1 / 3)
        centre, deviation = root * (1 - ninth), root * math.sqrt(ninth)
        outcomes[row, 1], outcomes[row, 2] = centre, deviation * math.sqrt(2)
        low, high = min(low, centre + 1.645 * deviation), max(high, centre + 1.645 * deviation)
        total += outcomes[row, 0]
    while high > 1.005 * low > 0:
        middle, tail = math.sqrt(low * high), 0.0
        for row in range(len(outcomes)):
            tail += outcomes[row, 0] * math.erfc((middle - outcomes[row, 1]) / outcomes[row, 2]) / 2
        low, high = (middle, high) if tail > 0.05 * total else (low, middle)
    return float(high**1.5) if math.isfinite(total) and len(outcomes) else np.nan


@kernel()
def _nearest_face(space: Space, place: Record) -> tuple[float, float, Vector]:
    """The distance of `place` outside the nearest face, its standard deviation, and the normal."""
    if len(space.directions) == 1:  # the ends of a line are its outermost sensors
        nx, ny, nz = space.directions[0, 0], space.directions[0, 1], space.directions[0, 2]
        x, y, z = place.x - space.centre[0], place.y - space.centre[1], place.z - space.centre[2]
        along = x * nx + y * ny + z * nz
        beyond, sign = abs(along) - space.aperture / 2, math.copysign(1.0, along)
        normal = sign * nx, sign * ny, sign * nz
    else:
        from_axis = math.hypot(place.x, place.y) + 1e-15
        beyond, normal = from_axis - space.radius, (place.x / from_axis, place.y / from_axis, 0.0)
        point, variances = (place.x, place.y, place.z), (place.xx, place.yy, place.zz)
        for axis in range(3):
            above, below = point[axis] - space.high[axis], space.low[axis] - point[axis]
            # If the search is on a face, the variance across that face is 0, and it is skipped.
            if max(above, below) > beyond and variances[axis] > 1e-24:
                beyond, sign = max(above, below), 1.0 if above > below else -1.0
                normal = sign * (axis == 0), sign * (axis == 1), sign * (axis == 2)
    return beyond, math.sqrt(max(dot(normal, covariance_times(place, normal)), 1e-24)), normal


@kernel()
def _move_inside(space: Space, place: Record) -> float:
    """Move a place that is outside the specimen into it, and return the distance in m.

    The new place is the mean of the place's Gaussian distribution, truncated at the nearest face.
    """
    x, y, z = place.x, place.y, place.z
    for _ in range(6):  # at an edge, it lies beyond more than one face
        beyond, deviation, normal = _nearest_face(space, place)
        if not beyond > 0:
            break
        ratio = min(beyond / deviation, 20.0)  # the inverse Mills ratio gives the truncated mean
        mills = math.sqrt(2 / math.pi) * math.exp(-(ratio**2) / 2) / math.erfc(ratio / math.sqrt(2))
        step = (mills + beyond / deviation - ratio) / deviation
        dx, dy, dz = covariance_times(place, normal)
        place.x, place.y, place.z = place.x - step * dx, place.y - step * dy, place.z - step * dz
    return math.sqrt((place.x - x) ** 2 + (place.y - y) ** 2 + (place.z - z) ** 2)
