"""The place, error and status of each event, in one compiled loop.

The heaviest of the `hypotheses` wins, and `error_radius` covers its rivals in proportion to their
weight. `solving` has the model and the coordinates.

The radius that holds a source 95 times in 100, and the specimen's surface.

A `place` is nine numbers in metres: x, y and z, then their covariance xx, yy, zz, xy, xz, yz.
Row i of `steps` is the step in metres along axis i of the search.
"""

import math

import numpy as np

from aecli.compiled import kernel
from aecli.events.hypotheses import (
    AXIAL,
    CHI2,
    DOUBT,
    FAST,
    FIT_ENTRIES,
    FLIP,
    GOOD,
    HEIGHT2,
    IF_GOOD,
    IF_WILD,
    LOG_WEIGHT,
    ORIGIN,
    PICK_COLUMNS,
    RESIDUAL,
    SLOPE,
    STARTS,
    TIME,
    TRAVEL,
    VAGUE,
    WEIGHT,
    cloud_density,
    differences,
    find_hypotheses,
    fits_well,
    is_flat,
    mean_variance,
    settle,
    spread,
)
from aecli.events.space import (
    FLAT_SENSORS,
    LOCATED,
    OUTSIDE,
    POOR_FIT,
    UNCERTAIN,
    Arrivals,
    Fits,
    Scatter,
    Space,
)
from aecli.records.tables import Array

_OUTSIDE_SHARE = 0.01  # the prior that a source lies outside the specimen

_ROWS, _COLUMNS = (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)  # of a covariance's entries


def fit_events(
    space: Space,
    scatter: Scatter,
    arrivals: Arrivals,
    doubts: Array,
    fits: Fits,
    events: Array,
    clouds: Array,
) -> None:
    """Fill in `fits` for `events`. `clouds` is empty, or has a row from `Neighbours` for each.

    `doubts` has a matrix from `velocity_doubt` for every event of `arrivals`.
    """
    sensors = len(space.sensors)
    by_pick = np.zeros((sensors, PICK_COLUMNS)), *np.zeros((2, sensors), np.int64)
    by_rival = np.zeros((STARTS + 1, FIT_ENTRIES)), np.zeros((STARTS + 1, sensors), np.int8)
    matrices = map(np.zeros, [(STARTS, 5), (5, 5), (STARTS + sensors + 1, 3), (2, 3), (3, 3, 3)])
    vectors = np.zeros(FIT_ENTRIES), np.zeros(9), np.full(4, np.nan)
    scratch = *by_pick, *by_rival, *matrices, *vectors
    _fit_events(space, scatter, arrivals, doubts, fits, events, clouds, scratch)


@kernel(_nrt=False)  # it makes no array, and so compiles sooner with no counting of references
def _fit_events(
    space: Space,
    scatter: Scatter,
    arrivals: Arrivals,
    doubts: Array,
    fits: Fits,
    events: Array,
    clouds: Array,
    scratch: tuple[Array, ...],
) -> None:
    picks, entries, order, rivals, masks = scratch[:5]
    starts, work, outcomes, shifts, frame, fit, place, cloud = scratch[5:]
    axes, to_metres = len(space.directions), frame[1]
    for index, event in enumerate(events):
        unit_s = _set_frame(space, arrivals.slowness[event], frame)
        count = _load_picks(space, scatter, arrivals, event, frame, unit_s, picks, entries)
        if count <= axes:
            continue
        fits.status[event] = FLAT_SENSORS
        if is_flat(picks, count, axes):
            continue
        size = space.size / space.aperture
        pull = 1 / size**2
        if len(clouds):
            cloud[0], cloud[1], cloud[2], _ = _stretched(space, frame, clouds[index])
            cloud[3] = (clouds[index, 3] / space.aperture) ** 2
        found = find_hypotheses(picks, count, axes, pull, cloud, rivals, masks, starts, work, order)
        best = 0
        for rival in range(found):
            place_in_metres(space, to_metres, rivals[rival], 1.0, place)
            beyond, deviation = distance_outside(space, place, False)
            inside = math.erfc(beyond / deviation / math.sqrt(2)) / 2
            variance = mean_variance(rivals[rival], axes)
            among = cloud_density(cloud, rivals[rival], variance, axes) * size**axes
            rivals[rival, LOG_WEIGHT] += math.log((inside + _OUTSIDE_SHARE) * (1 + among))
            if rivals[rival, LOG_WEIGHT] > rivals[best, LOG_WEIGHT]:
                best = rival
        for entry in range(FIT_ENTRIES):
            fit[entry] = rivals[best, entry]
        for pick in range(count):
            picks[pick, GOOD] = masks[best, pick]
        if starts[0, 4] > -np.inf:  # other starts were settled, and `picks` describes the last
            settle(picks, count, axes + 1, pull, fit)

        good = _report_picks(picks, entries, count, unit_s, fit, event, fits)
        # An event whose picks scatter more than most has a larger error.
        widening = scatter.widening * max(1.0, (5 + fit[CHI2]) / (5 + good - axes - 1))
        place_in_metres(space, to_metres, fit, widening, place)
        listed = list_outcomes(picks, count, rivals, masks, found, best, to_metres, space, outcomes)
        by_picks = place[3] + place[4] + place[5]

        for pick in range(count):
            sensor, axial = arrivals.sensor[entries[pick]], 0.0
            for axis in range(3):
                axial += frame[2, 2, axis] * (place[axis] - space.sensors[sensor, axis])
            picks[pick, AXIAL] = axial**2 / picks[pick, TRAVEL]
        stretch_response(picks, count, fit, fits.stretch[event], shifts)
        beyond, deviation = distance_outside(space, place, False)
        _, nx, ny, nz = nearest_face(space, place)
        add_velocity_error(to_metres, shifts, doubts[event], place)
        for part in range(2):
            outward = shifts[part, 0] * nx + shifts[part, 1] * ny + shifts[part, 2] * nz
            fits.outside[event, part] = outward / deviation
        fits.outside[event, 2] = beyond / deviation
        # On a line, all sources beyond a sensor seem to be at it, as near as the picks can tell.
        at_end = beyond > -deviation
        radius = mixture_radius(outcomes, listed, place)
        fits.origin_s[event], fits.error_m[event] = fit[ORIGIN] * unit_s, radius
        fits.scatter_m[event] = radius * math.sqrt(by_picks / (place[3] + place[4] + place[5]))

        beyond, deviation = distance_outside(space, place, False)
        density = cloud_density(cloud, fit, mean_variance(fit, axes), axes)
        fits.moved_m[event] = np.nan
        if not fits_well(picks, count, axes, size, rivals[best], density):
            fits.status[event] = POOR_FIT
        elif is_flat(picks, count, axes):
            fits.status[event] = FLAT_SENSORS
        elif (beyond > min(radius, 3.5 * deviation)) if axes > 1 else at_end:
            fits.status[event] = OUTSIDE
        elif not max(radius, 3 * math.sqrt(by_picks)) < space.aperture:
            fits.status[event] = UNCERTAIN
        else:  # by the picks' error alone: the velocity's would shrink the cloud
            place_in_metres(space, to_metres, fit, widening, place)
            fits.status[event], fits.moved_m[event] = LOCATED, move_inside(space, place)
        for axis in range(3):
            fits.place[event, axis] = place[axis]


@kernel(inline="always")
def _stretched(space: Space, frame: Array, point: Array) -> tuple[float, float, float, float]:
    """A point in metres as coordinates of `solving`, and its squared distance h² from them."""
    x = y = z = length2 = 0.0
    for row in range(3):
        part = 0.0
        for column in range(3):
            part += frame[2, row, column] * (point[column] - space.centre[column])
        x, y = x + frame[0, 0, row] * part, y + frame[0, 1, row] * part
        z, length2 = z + frame[0, 2, row] * part, length2 + part**2
    return x, y, z, max(length2 - x * x - y * y - z * z, 0.0)


@kernel(fastmath=FAST)
def _set_frame(space: Space, slowness: Array, frame: Array) -> float:
    """Set up the coordinates of `solving`, and return their unit of time in seconds.

    frame[0] holds the search axes as rows, orthonormal once stretched (Gram–Schmidt). Row i of
    frame[1] is the step in metres along axis i, and frame[2] is the slowness in the new unit.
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


@kernel(fastmath=FAST)
def _load_picks(
    space: Space,
    scatter: Scatter,
    arrivals: Arrivals,
    event: int,
    frame: Array,
    unit_s: float,
    picks: Array,
    entries: Array,
) -> int:
    """Fill `picks`, and `entries` with each one's place in `arrivals`. Returns their number."""
    count, most = 0, len(space.sensors)
    earlier = if_good = if_wild = -1.0
    for entry in range(arrivals.offsets[event], arrivals.offsets[event + 1]):
        if count == most or not math.isfinite(arrivals.time_s[entry]):
            continue
        x, y, z, height2 = _stretched(space, frame, space.sensors[arrivals.sensor[entry]])
        picks[count, 0], picks[count, 1], picks[count, 2] = x, y, z
        # A pick is vague when two or more onsets compete. It is either on the right one, and then
        # nearly as good as a sharp pick, or more often on a later wave.
        ratio = (arrivals.variance_s2[entry] + scatter.pick_s**2) / scatter.sharp_s**2
        vague = picks[count, VAGUE] = max(ratio - 1, 0.0) / (ratio + 8)
        wild = scatter.wild_share + (0.7 - scatter.wild_share) * vague
        variance = min(ratio, 9.0) * (scatter.sharp_s / unit_s) ** 2
        picks[count, HEIGHT2], picks[count, WEIGHT] = height2, 1 / variance
        picks[count, TIME], picks[count, GOOD] = arrivals.time_s[entry] / unit_s, 1
        if ratio != earlier:  # picks from a table all have the same
            earlier, if_good = ratio, math.log((1 - wild) / math.sqrt(2 * math.pi * variance))
            # A wild pick falls anywhere within the crossing time, or within 10 of its own errors.
            if_wild = math.log(wild / max(1.0, 10 * math.sqrt(variance)))
        picks[count, IF_GOOD], picks[count, IF_WILD] = if_good, if_wild
        entries[count] = entry
        count += 1
    return count


@kernel()
def _report_picks(
    picks: Array,
    entries: Array,
    count: int,
    unit_s: float,
    fit: Array,
    event: int,
    fits: Fits,
) -> int:
    """Fill in the event's picks, and return the number of good picks."""
    good = 0
    for pick in range(count):
        entry = entries[pick]
        fits.predicted_s[entry] = (fit[ORIGIN] + picks[pick, TRAVEL]) * unit_s
        fits.doubt_s[entry] = math.sqrt(picks[pick, DOUBT]) * unit_s
        fits.used[entry] = picks[pick, GOOD] > 0
        good += fits.used[entry]
    return good


@kernel(fastmath=FAST)
def place_in_metres(space: Space, steps: Array, fit: Array, widening: float, place: Array) -> None:
    """Fill `place` from `fit`, with its covariance multiplied by `widening`."""
    for entry in range(6):
        row, column = _ROWS[entry], _COLUMNS[entry]
        x, y, z = spread(fit, steps[0, row], steps[1, row], steps[2, row])
        product = x * steps[0, column] + y * steps[1, column] + z * steps[2, column]
        place[3 + entry] = widening * product
    for row in range(3):
        along = fit[0] * steps[0, row] + fit[1] * steps[1, row] + fit[2] * steps[2, row]
        place[row] = space.centre[row] + along


@kernel(fastmath=FAST)
def stretch_response(picks: Array, count: int, fit: Array, stretch: Array, shifts: Array) -> None:
    """Fill the event's `Fits.stretch`, and `shifts` with how far each change moves its place.

    The change across z lengthens a travel time in proportion to a, and that along z to b.
    """
    total = sum_a = sum_b = aa = ab = bb = ar = br = 0.0
    ax = ay = az = bx = by = bz = rx = ry = rz = 0.0
    for pick in range(count):
        weight, r = picks[pick, WEIGHT] * picks[pick, GOOD], picks[pick, RESIDUAL]
        a, b = picks[pick, TRAVEL] - picks[pick, AXIAL], picks[pick, AXIAL]
        x, y, z = picks[pick, SLOPE], picks[pick, SLOPE + 1], picks[pick, SLOPE + 2]
        wa, wb, wr = weight * a, weight * b, weight * r
        total, sum_a, sum_b = total + weight, sum_a + wa, sum_b + wb
        aa, ab, bb, ar, br = aa + wa * a, ab + wa * b, bb + wb * b, ar + wa * r, br + wb * r
        ax, ay, az = ax + wa * x, ay + wa * y, az + wa * z
        bx, by, bz = bx + wb * x, by + wb * y, bz + wb * z
        rx, ry, rz = rx + wr * x, ry + wr * y, rz + wr * z
    # What the origin time and a shift of the place absorb is no evidence.
    x, y, z = shifts[0, 0], shifts[0, 1], shifts[0, 2] = spread(fit, -ax, -ay, -az)
    stretch[0, 0] = aa - sum_a * sum_a / total + x * ax + y * ay + z * az
    stretch[0, 1] = stretch[1, 0] = ab - sum_a * sum_b / total + x * bx + y * by + z * bz
    stretch[0, 2] = ar + x * rx + y * ry + z * rz
    x, y, z = shifts[1, 0], shifts[1, 1], shifts[1, 2] = spread(fit, -bx, -by, -bz)
    stretch[1, 1] = bb - sum_b * sum_b / total + x * bx + y * by + z * bz
    stretch[1, 2] = br + x * rx + y * ry + z * rz


@kernel(fastmath=FAST)
def add_velocity_error(steps: Array, shifts: Array, doubt: Array, place: Array) -> None:
    """Put `shifts` in metres, and widen `place` for changes with the mean products `doubt`."""
    for part in range(2):
        x, y, z = shifts[part, 0], shifts[part, 1], shifts[part, 2]
        for row in range(3):
            shifts[part, row] = x * steps[0, row] + y * steps[1, row] + z * steps[2, row]
    for entry in range(6):
        row, column = _ROWS[entry], _COLUMNS[entry]
        for part in range(2):
            mixed = doubt[part, 0] * shifts[0, column] + doubt[part, 1] * shifts[1, column]
            place[3 + entry] += shifts[part, row] * mixed


@kernel(fastmath=FAST)
def list_outcomes(
    picks: Array,
    count: int,
    rivals: Array,
    masks: Array,
    found: int,
    best: int,
    steps: Array,
    space: Space,
    outcomes: Array,
) -> int:
    """List what might hold instead of the best hypothesis: a rival, or one pick changing sides.

    A row holds its odds against the best, its squared distance from it in m², and the variance
    that it adds in m². Returns the number of rows.
    """
    listed, fit = 0, rivals[best]
    for rival in range(found):
        odds = math.exp(rivals[rival, LOG_WEIGHT] - fit[LOG_WEIGHT])
        gap2 = _length2(
            steps, rivals[rival, 0] - fit[0], rivals[rival, 1] - fit[1], rivals[rival, 2] - fit[2]
        )
        if rival != best and differences(masks, rival, best, count) == 1:
            for pick in range(count):  # it is known better than the line below would guess it
                if masks[rival, pick] != masks[best, pick]:
                    picks[pick, FLIP] = -np.inf
        outcomes[listed, 0], outcomes[listed, 1], outcomes[listed, 2] = odds, gap2, 0
        listed += odds > 1e-3
    for pick in range(count):
        if picks[pick, FLIP] > -7:
            x, y, z = spread(
                fit, picks[pick, SLOPE], picks[pick, SLOPE + 1], picks[pick, SLOPE + 2]
            )
            sign = -1 if picks[pick, GOOD] else 1
            variance = max(1 / picks[pick, WEIGHT] + sign * picks[pick, DOUBT], 1e-18)
            reach2 = _length2(steps, x, y, z) / variance
            gap2, added = reach2 * picks[pick, RESIDUAL] ** 2 / variance, reach2 * picks[pick, GOOD]
            room2 = _chord(space, steps, x, y, z) ** 2 / 8
            kept = room2 / (room2 + added)  # the source cannot leave the specimen
            log_odds = min(picks[pick, FLIP], 0.0) - gap2 / (room2 + added) / 2
            outcomes[listed, 0] = math.exp(log_odds) * math.sqrt(kept)
            outcomes[listed, 1], outcomes[listed, 2] = gap2 * kept**2, added * kept
            listed += 1
    return listed


@kernel(fastmath=FAST)
def _chord(space: Space, steps: Array, x: float, y: float, z: float) -> float:
    """The longest path in metres that the specimen leaves along a direction of the search."""
    chord, length = min(space.size, 1.5 * space.aperture), math.sqrt(_length2(steps, x, y, z))
    for row in range(3):
        share = abs(x * steps[0, row] + y * steps[1, row] + z * steps[2, row]) / length
        if share > 1e-6:
            chord = min(chord, (space.high[row] - space.low[row]) / share)
    return chord


@kernel(inline="always")
def _length2(steps: Array, x: float, y: float, z: float) -> float:
    total = 0.0
    for row in range(3):
        total += (x * steps[0, row] + y * steps[1, row] + z * steps[2, row]) ** 2
    return total


@kernel()
def mixture_radius(outcomes: Array, listed: int, place: Array) -> float:
    """The distance from `place` that the mixture of `outcomes` exceeds 5 times in 100.

    Each outcome's squared distance is taken as a scaled χ² of the right mean and variance, whose
    cube root is Gaussian (Wilson and Hilferty).
    """
    trace = place[3] + place[4] + place[5]
    squares = place[3] ** 2 + place[4] ** 2 + place[5] ** 2
    squares += 2 * (place[6] ** 2 + place[7] ** 2 + place[8] ** 2)
    low, high, total = np.inf, 0.0, 0.0
    for row in range(listed):
        gap2, added = outcomes[row, 1], outcomes[row, 2]
        widest = math.sqrt(squares) + added  # the added variance is likely to lie along it
        mean = trace + added + gap2
        variance = 2 * (squares + added * (2 * widest - added)) + 4 * gap2 * widest
        ninth, root = variance / (9 * mean**2), mean ** (1 / 3)
        centre, deviation = root * (1 - ninth), root * math.sqrt(ninth)
        outcomes[row, 1], outcomes[row, 2] = centre, deviation * math.sqrt(2)
        low, high = min(low, centre + 1.645 * deviation), max(high, centre + 1.645 * deviation)
        total += outcomes[row, 0]
    while high > 1.005 * low > 0:
        middle, tail = math.sqrt(low * high), 0.0
        for row in range(listed):
            tail += outcomes[row, 0] * math.erfc((middle - outcomes[row, 1]) / outcomes[row, 2]) / 2
        low, high = (middle, high) if tail > 0.05 * total else (low, middle)
    return float(high**1.5) if math.isfinite(total) and listed else np.nan


@kernel(inline="always")
def nearest_face(space: Space, place: Array) -> tuple[float, float, float, float]:
    """How far `place` lies beyond the nearest face, and that face's outward normal."""
    x, y, z = place[0] - space.centre[0], place[1] - space.centre[1], place[2] - space.centre[2]
    if len(space.directions) == 1:  # the ends of a line are its outermost sensors
        nx, ny, nz = space.directions[0, 0], space.directions[0, 1], space.directions[0, 2]
        side = math.copysign(1.0, x * nx + y * ny + z * nz)
        nx, ny, nz = side * nx, side * ny, side * nz
        beyond = x * nx + y * ny + z * nz - space.aperture / 2
    else:
        from_axis = math.hypot(place[0], place[1]) + 1e-15
        beyond, nx, ny, nz = from_axis - space.radius, place[0] / from_axis, place[1] / from_axis, 0
        for axis in range(3):
            above, below = place[axis] - space.high[axis], space.low[axis] - place[axis]
            # A plane that lies in a face does not leave the specimen there.
            if max(above, below) > beyond and place[3 + axis] > 1e-24:
                beyond, sign = max(above, below), 1.0 if above > below else -1.0
                nx, ny, nz = sign * (axis == 0), sign * (axis == 1), sign * (axis == 2)
    return beyond, nx, ny, nz


@kernel()
def distance_outside(space: Space, place: Array, move: bool) -> tuple[float, float]:
    """How far `place` lies beyond the nearest face, and the standard deviation of that.

    With `move`, a place outside goes to the mean of the part of its Gaussian that is inside.
    """
    beyond, nx, ny, nz = nearest_face(space, place)
    cx = place[3] * nx + place[6] * ny + place[7] * nz
    cy = place[6] * nx + place[4] * ny + place[8] * nz
    cz = place[7] * nx + place[8] * ny + place[5] * nz
    deviation = math.sqrt(max(cx * nx + cy * ny + cz * nz, 1e-24))
    if move and beyond > 0:
        ratio = min(beyond / deviation, 20.0)
        mills = math.sqrt(2 / math.pi) * math.exp(-(ratio**2) / 2) / math.erfc(ratio / math.sqrt(2))
        mills += beyond / deviation - ratio
        place[0] -= cx * mills / deviation
        place[1] -= cy * mills / deviation
        place[2] -= cz * mills / deviation
    return beyond, deviation


@kernel()
def move_inside(space: Space, place: Array) -> float:
    """Bring a place that its error alone has put outside back in, and return how far it moved."""
    x, y, z = place[0], place[1], place[2]
    for _ in range(6):  # at an edge, more than one face is crossed
        if distance_outside(space, place, True)[0] <= 0:
            break
    return math.sqrt((place[0] - x) ** 2 + (place[1] - y) ** 2 + (place[2] - z) ** 2)
