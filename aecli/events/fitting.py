"""The place of each event, with a radius that holds the source 95 times in 100.

Exact solutions for a few picks at a time give the starts, so there is no grid. The best starts
settle into hypotheses of which picks are wild, and the heaviest one wins. The radius covers the
rivals too, in proportion to their weight. `solving` has the model and the coordinates.
"""

import math
from typing import NamedTuple

import numpy as np

from aecli.compiled import kernel
from aecli.events.solving import (
    CHI2,
    COVARIANCE,
    DOUBT,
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
    TIME,
    TRAVEL,
    VAGUE,
    WEIGHT,
    exact_places,
    inverse,
    is_flat,
    judge,
    settle,
    spread,
)
from aecli.records.tables import Array

# Indices into `records.location.STATUSES`.
LOCATED, TOO_FEW_SENSORS, FLAT_SENSORS, POOR_FIT, OUTSIDE, UNCERTAIN = range(6)

_STARTS = 4  # that are settled, besides plain least squares
_MOST_SUBSETS = 64
_LN_NO_SOURCE = math.log(0.01)  # the prior that an event's picks share no source at all
_OUTSIDE_SHARE = 0.01  # the prior that a source lies outside the specimen


class Space(NamedTuple):
    """Where sources are sought. Lengths are in m."""

    sensors: Array  # (sensors, 3)
    centre: Array
    directions: Array  # (axes, 3), orthonormal: they span the volume, plane or line
    low: Array  # the corners of the specimen, infinite if it has no shape
    high: Array
    radius: float  # of a cylinder about the z axis, or infinite
    size: float  # the longest path in the region where sources are expected
    aperture: float  # the greatest distance between two sensors


class Scatter(NamedTuple):
    """How far picks and the velocity can be trusted."""

    pick_s: float  # the standard deviation that every pick has, beyond its own error
    sharp_s: float  # the whole standard deviation of one of the sharper picks
    wild_share: float
    velocity_share: float = 0.0  # the velocity's relative standard deviation
    widening: float = 1.0  # of a place's variance, for errors in the travel times themselves


class Arrivals(NamedTuple):
    """The picks of event i are the entries from offsets[i] up to offsets[i + 1]."""

    offsets: Array
    sensor: Array  # an index into `Space.sensors`
    time_s: Array  # less the sensor's delay, from any origin near the event; NaN for no pick
    variance_s2: Array  # the pick's own
    slowness: Array  # (events, 3, 3): a path p takes |slowness @ p| seconds


class Fits(NamedTuple):
    """The best fit of each event, even where its status says that it is no location."""

    status: Array
    place: Array  # (events, 3)
    origin_s: Array
    error_m: Array
    moved_m: Array  # from just outside the specimen to inside it
    stretch: Array  # (events, 2): their ratio is the least-squares step in ln slowness
    # One value per pick:
    predicted_s: Array
    doubt_s: Array  # the standard deviation of the prediction
    used: Array


def empty_fits(events: int, picks: int) -> Fits:
    return Fits(
        np.full(events, TOO_FEW_SENSORS, np.int8),
        np.full((events, 3), np.nan),
        *np.full((3, events), np.nan),
        np.zeros((events, 2)),
        *np.full((2, picks), np.nan),
        np.zeros(picks, bool),
    )


@kernel()
def fit_events(
    space: Space, scatter: Scatter, arrivals: Arrivals, first: int, last: int, fits: Fits
) -> None:
    """Fill in `fits` for the events from `first` up to `last`."""
    axes, sensors = len(space.directions), len(space.sensors)
    picks, entries = np.zeros((sensors, PICK_COLUMNS)), np.zeros(sensors, np.int64)
    rivals, masks = np.zeros((_STARTS + 1, FIT_ENTRIES)), np.zeros((_STARTS + 1, sensors), np.int8)
    starts, work = np.zeros((_STARTS, 5)), np.zeros((5, 5))
    frame, order = np.zeros((3, 3, 3)), np.zeros(sensors, np.int64)
    outcomes, fit = np.zeros((_STARTS + sensors + 1, 3)), np.zeros(FIT_ENTRIES)
    to_metres, place = frame[1], np.zeros(9)

    for event in range(first, last):
        unit_s = _set_frame(space, arrivals.slowness[event], frame)
        count = _load_picks(space, scatter, arrivals, event, frame, unit_s, picks, entries)
        if count <= axes:
            continue
        fits.status[event] = FLAT_SENSORS
        if is_flat(picks, count, axes):
            continue
        size = space.size / space.aperture
        pull = 1 / size**2
        found = _search(picks, count, axes, pull, rivals, masks, starts, work, order)
        best = 0
        for rival in range(found):
            _to_metres(space, to_metres, rivals[rival], 1.0, place)
            beyond, deviation = _beyond(space, place, False)
            inside = math.erfc(beyond / deviation / math.sqrt(2)) / 2
            rivals[rival, LOG_WEIGHT] += math.log(inside + _OUTSIDE_SHARE)
            if rivals[rival, LOG_WEIGHT] > rivals[best, LOG_WEIGHT]:
                best = rival
        for entry in range(FIT_ENTRIES):
            fit[entry] = rivals[best, entry]
        for pick in range(count):
            picks[pick, GOOD] = masks[best, pick]
        settle(picks, count, axes + 1, pull, fit)  # so that `picks` describes this place again

        good = _report_picks(picks, entries, count, unit_s, fit, event, fits)
        # An event whose picks scatter more than most has a larger error.
        widening = scatter.widening * max(1.0, (5 + fit[CHI2]) / (5 + good - axes - 1))
        _add_velocity_error(picks, count, scatter.velocity_share / math.sqrt(widening), fit)
        _to_metres(space, to_metres, fit, widening, place)
        listed = _list_outcomes(
            picks, count, rivals, masks, found, best, to_metres, space, outcomes
        )
        radius = _radius(outcomes, listed, place)
        fits.origin_s[event], fits.error_m[event] = fit[ORIGIN] * unit_s, radius

        beyond, deviation = _beyond(space, place, False)
        if not _fits_well(picks, count, axes, size, rivals[best]):
            fits.status[event] = POOR_FIT
        elif is_flat(picks, count, axes):
            fits.status[event] = FLAT_SENSORS
        elif beyond > (min(radius, 3.5 * deviation) if axes > 1 else -deviation):
            fits.status[event] = OUTSIDE  # on a line, all sources beyond a sensor seem to be at it
        elif not max(radius, 3 * math.sqrt(place[3] + place[4] + place[5])) < space.aperture:
            fits.status[event] = UNCERTAIN
        else:
            fits.status[event], fits.moved_m[event] = LOCATED, _move_inside(space, place)
        for axis in range(3):
            fits.place[event, axis] = place[axis]


@kernel()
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


@kernel()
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
    for entry in range(arrivals.offsets[event], arrivals.offsets[event + 1]):
        if count == most or not math.isfinite(arrivals.time_s[entry]):
            continue
        sensor, height2 = arrivals.sensor[entry], 0.0
        picks[count, 0] = picks[count, 1] = picks[count, 2] = 0
        for row in range(3):
            stretched = 0.0
            for column in range(3):
                path = space.sensors[sensor, column] - space.centre[column]
                stretched += frame[2, row, column] * path
            height2 += stretched**2
            for axis in range(3):
                picks[count, axis] += frame[0, axis, row] * stretched
        for axis in range(3):
            height2 -= picks[count, axis] ** 2
        # A pick is vague when two or more onsets compete. It is either on the right one, and then
        # nearly as good as a sharp pick, or more often on a later wave.
        ratio = (arrivals.variance_s2[entry] + scatter.pick_s**2) / scatter.sharp_s**2
        vague = picks[count, VAGUE] = max(ratio - 1, 0.0) / (ratio + 8)
        wild = scatter.wild_share + (0.7 - scatter.wild_share) * vague
        variance = min(ratio, 9.0) * (scatter.sharp_s / unit_s) ** 2
        picks[count, HEIGHT2], picks[count, WEIGHT] = max(height2, 0.0), 1 / variance
        picks[count, TIME], picks[count, GOOD] = arrivals.time_s[entry] / unit_s, 1
        picks[count, IF_GOOD] = math.log((1 - wild) / math.sqrt(2 * math.pi * variance))
        # A wild pick falls anywhere within the crossing time, or within 10 of its own errors.
        picks[count, IF_WILD] = math.log(wild / max(1.0, 10 * math.sqrt(variance)))
        entries[count] = entry
        count += 1
    return count


@kernel()
def _search(
    picks: Array,
    count: int,
    axes: int,
    pull: float,
    rivals: Array,
    masks: Array,
    starts: Array,
    work: Array,
    order: Array,
) -> int:
    """Fill `rivals` and `masks` with distinct hypotheses, and return their number."""
    for pick in range(count):  # sort by vagueness, then by time
        slot = pick
        while slot and _is_before(picks, pick, order[slot - 1]):
            order[slot], slot = order[slot - 1], slot - 1
        order[slot] = pick
    for slot in range(axes + 1, count):
        picks[order[slot], GOOD] = picks[order[slot], VAGUE] < 0.5
    for axis in range(3):
        rivals[0, axis] = picks[order[0], axis] / 3
    settle(picks, count, axes + 1, pull, rivals[0])
    good = 0
    for pick in range(count):
        masks[0, pick] = picks[pick, GOOD]
        good += masks[0, pick]

    # Enough subsets that one is very likely to be free of wild picks.
    subsets = 1 if count == axes + 1 else min(6 + 12 * (count - good), _MOST_SUBSETS)
    for start in range(_STARTS):
        starts[start, 4] = -np.inf
    least, roots, state = judge(picks, count, rivals, 0) - 8, work[3:], 1
    for subset in range(subsets):
        pool = min(count, axes + 1 + subset)  # the most trusted picks are tried first
        for slot in range(axes + 1):
            state = state * 48271 % 2147483647  # the same draws for every event and every run
            other = slot + (state * (pool - slot) >> 31)
            order[slot], order[other] = order[other], order[slot]
        for root in range(exact_places(picks, order, axes, work, roots)):
            score, worst = judge(picks, count, roots, root), 0
            for start in range(_STARTS):
                if starts[start, 4] < starts[worst, 4]:
                    worst = start
            if score > max(least, starts[worst, 4]) and _gap2(rivals, 0, roots, root) > 9:
                for entry in range(4):
                    starts[worst, entry] = roots[root, entry]
                starts[worst, 4] = score

    found = 1
    for start in range(_STARTS):
        if starts[start, 4] > least:
            judge(picks, count, starts, start)
            for axis in range(3):
                rivals[found, axis] = starts[start, axis]
            settle(picks, count, axes + 1, pull, rivals[found])
            is_new = math.isfinite(rivals[found, LOG_WEIGHT])
            for pick in range(count):
                masks[found, pick] = picks[pick, GOOD]
            for rival in range(found):
                if _differences(masks, rival, found, count) == 0:
                    is_new &= _gap2(rivals, rival, rivals, found) > 1
            found += is_new
    return found


@kernel()
def _is_before(picks: Array, one: int, other: int) -> bool:
    return bool((picks[one, VAGUE], picks[one, TIME]) < (picks[other, VAGUE], picks[other, TIME]))


@kernel(inline="always")
def _differences(masks: Array, one: int, other: int, count: int) -> int:
    differences = 0
    for pick in range(count):
        differences += masks[one, pick] != masks[other, pick]
    return differences


@kernel()
def _gap2(rivals: Array, rival: int, others: Array, other: int) -> float:
    """The squared Mahalanobis distance of a place from a hypothesis."""
    at = COVARIANCE
    xx, yy, zz, xy, xz, yz, _ = inverse(
        rivals[rival, at],
        rivals[rival, at + 1],
        rivals[rival, at + 2],
        rivals[rival, at + 3],
        rivals[rival, at + 4],
        rivals[rival, at + 5],
    )
    x, y = others[other, 0] - rivals[rival, 0], others[other, 1] - rivals[rival, 1]
    z = others[other, 2] - rivals[rival, 2]
    return float(xx * x * x + yy * y * y + zz * z * z + 2 * (xy * x * y + xz * x * z + yz * y * z))


@kernel()
def _fits_well(picks: Array, count: int, axes: int, size: float, fit: Array) -> bool:
    """Whether the sharp picks bear out `fit`. Vague ones count neither for it nor against."""
    sharp = agreeing = good = 0
    earliest, latest, evidence = np.inf, -np.inf, fit[LOG_WEIGHT]
    for pick in range(count):
        earliest, latest = min(earliest, picks[pick, TIME]), max(latest, picks[pick, TIME])
        good += picks[pick, GOOD] > 0
        sharp += picks[pick, VAGUE] < 0.5
        agreeing += picks[pick, VAGUE] < 0.5 and picks[pick, GOOD] > 0
        evidence += picks[pick, VAGUE] / 2  # about what such a pick costs any hypothesis
    if fit[CHI2] > 9 * (good - axes):
        return False
    if sharp <= axes + 1:  # there are none to spare, so nothing can be checked
        return agreeing == sharp
    # The ln likelihood of one source, anywhere in the specimen, over that of unrelated picks.
    # `least_squares` counts the axes that are not searched, each with a variance of size².
    evidence += (axes + 1) / 2 * math.log(2 * math.pi) - 3 * math.log(size) + axes * math.log(2)
    evidence += (count - 1) * math.log(max(1.0, latest - earliest))
    return agreeing > axes + 1 and 2 * agreeing >= sharp and evidence > _LN_NO_SOURCE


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
    """Fill in the event's picks and stretch, and return the number of good picks."""
    good = 0
    for pick in range(count):
        entry = entries[pick]
        fits.predicted_s[entry] = (fit[ORIGIN] + picks[pick, TRAVEL]) * unit_s
        fits.doubt_s[entry] = math.sqrt(picks[pick, DOUBT]) * unit_s
        fits.used[entry] = picks[pick, GOOD] > 0
        good += fits.used[entry]
    x, y, z, mean = _along_travel(picks, count)
    cx, cy, cz = spread(fit, x, y, z)
    fits.stretch[event, 1] = -(x * cx + y * cy + z * cz)
    for pick in range(count):
        weight, travel = picks[pick, WEIGHT] * picks[pick, GOOD], picks[pick, TRAVEL] - mean
        fits.stretch[event, 0] += weight * travel * picks[pick, RESIDUAL]
        fits.stretch[event, 1] += weight * travel**2
    return good


@kernel()
def _along_travel(picks: Array, count: int) -> tuple[float, float, float, float]:
    """Σ w · travel time · slope over the good picks, and their weighted mean travel time."""
    x = y = z = mean = total = 0.0
    for pick in range(count):
        weight = picks[pick, WEIGHT] * picks[pick, GOOD]
        pull = weight * picks[pick, TRAVEL]
        x, y = x + pull * picks[pick, SLOPE], y + pull * picks[pick, SLOPE + 1]
        z, mean, total = z + pull * picks[pick, SLOPE + 2], mean + pull, total + weight
    return x, y, z, mean / total


@kernel()
def _add_velocity_error(picks: Array, count: int, share: float, fit: Array) -> None:
    """Widen the covariance by the shift that a velocity wrong by `share` would cause."""
    x, y, z, _ = _along_travel(picks, count)
    x, y, z = spread(fit, share * x, share * y, share * z)
    for entry, product in enumerate((x * x, y * y, z * z, x * y, x * z, y * z)):
        fit[COVARIANCE + entry] += product


@kernel()
def _to_metres(space: Space, steps: Array, fit: Array, widening: float, place: Array) -> None:
    """Write a fit's x, y and z, and then their covariance: xx, yy, zz, xy, xz, yz."""
    for entry, (row, column) in enumerate(((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))):
        x, y, z = spread(fit, steps[0, row], steps[1, row], steps[2, row])
        product = x * steps[0, column] + y * steps[1, column] + z * steps[2, column]
        place[3 + entry] = widening * product
    for row in range(3):
        along = fit[0] * steps[0, row] + fit[1] * steps[1, row] + fit[2] * steps[2, row]
        place[row] = space.centre[row] + along


@kernel()
def _beyond(space: Space, place: Array, move: bool) -> tuple[float, float]:
    """How far `place` lies beyond the nearest face, and the standard deviation of that.

    With `move`, a place outside goes to the mean of the part of its Gaussian that is inside.
    """
    x, y, z = place[0] - space.centre[0], place[1] - space.centre[1], place[2] - space.centre[2]
    if len(space.directions) == 1:  # the ends of a line are its outermost sensors
        nx, ny, nz = space.directions[0, 0], space.directions[0, 1], space.directions[0, 2]
        beyond = abs(x * nx + y * ny + z * nz) - space.aperture / 2
    else:
        from_axis = math.hypot(place[0], place[1]) + 1e-15
        beyond, nx, ny, nz = from_axis - space.radius, place[0] / from_axis, place[1] / from_axis, 0
        for axis in range(3):
            above, below = place[axis] - space.high[axis], space.low[axis] - place[axis]
            # A plane that lies in a face does not leave the specimen there.
            if max(above, below) > beyond and place[3 + axis] > 1e-24:
                beyond, sign = max(above, below), 1.0 if above > below else -1.0
                nx, ny, nz = sign * (axis == 0), sign * (axis == 1), sign * (axis == 2)
    cx = place[3] * nx + place[6] * ny + place[7] * nz
    cy = place[6] * nx + place[4] * ny + place[8] * nz
    cz = place[7] * nx + place[8] * ny + place[5] * nz
    deviation = math.sqrt(max(cx * nx + cy * ny + cz * nz, 1e-24))
    if move and beyond > 0:
        ratio = min(beyond / deviation, 20.0)
        mills = math.sqrt(2 / math.pi) * math.exp(-(ratio**2) / 2) / math.erfc(ratio / math.sqrt(2))
        place[0] -= cx * mills / deviation
        place[1] -= cy * mills / deviation
        place[2] -= cz * mills / deviation
    return beyond, deviation


@kernel()
def _move_inside(space: Space, place: Array) -> float:
    """Bring a place that its error alone has put outside back in, and return how far it moved."""
    x, y, z = place[0], place[1], place[2]
    for _ in range(6):  # at an edge, more than one face is crossed
        if _beyond(space, place, True)[0] <= 0:
            break
    return math.sqrt((place[0] - x) ** 2 + (place[1] - y) ** 2 + (place[2] - z) ** 2)


@kernel()
def _list_outcomes(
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
        if rival != best and _differences(masks, rival, best, count) == 1:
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


@kernel()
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
def _radius(outcomes: Array, listed: int, place: Array) -> float:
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
