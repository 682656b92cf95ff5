"""One event's place from its picks: the compiled parts that `fitting` puts together.

Coordinates are stretched by the slowness, so that distance is travel time, and turned so that the
search runs along the first one, two or three axes. The unit is the time in which a wave crosses
the array. A pick at the sensor s is then expected at t₀ + √(|u − s|² + h²), where u is the source
and h the sensor's distance from the plane or line of the search.

A pick is either good, with a Gaussian error, or wild. A hypothesis says which picks are good, and
its weight is its marginal likelihood by Laplace's approximation.

Which of an event's picks are wild.

Exact solutions for a few picks at a time give the starts, so there is no grid. The best starts
settle into rival hypotheses, each a place and a mask of its good picks.
"""

import math

import numpy as np

from aecli.compiled import kernel
from aecli.records.tables import Array

# The columns of the array `picks`, after the sensor's three coordinates.
HEIGHT2, TIME, WEIGHT = 3, 4, 5  # h², the onset, and 1 / its variance
IF_GOOD, IF_WILD = 6, 7  # ln of the prior times the density's peak, if good and if wild
GOOD = 8  # 1 or 0
# These follow from a place: ∂ travel time / ∂u less its weighted mean (3 columns), and so on.
SLOPE, TRAVEL, RESIDUAL = 9, 12, 13
DOUBT = 14  # the variance of the predicted onset
FLIP = 15  # the gain in ln weight if this pick changed sides
VAGUE = 16  # from 0 to 1: how much more its own error is than a sharp pick's
AXIAL = 17  # the part of the travel time that is owed to the slowness along z
PICK_COLUMNS = 18

# The entries of the array `fit`, after the source's three coordinates.
ORIGIN, CHI2, LOG_WEIGHT = 3, 4, 5
COVARIANCE = 6  # xx, yy, zz, xy, xz, yz
FIT_ENTRIES = 12

_LN_LATE, _LN_EARLY = math.log(0.9), math.log(0.1)  # most wild picks are late
FAST = {"nsz", "arcp", "contract", "reassoc"}

STARTS = 4  # that are settled, besides plain least squares
_MOST_SUBSETS = 64
_LOOSE = 0.1  # a standard deviation, as a share of the array's size
_TIGHT_CLOUD = 1000  # a density: wild picks give a place in such a cloud once in about 50 times
_LN_NO_SOURCE = math.log(0.01)  # the prior that an event's picks share no source at all


@kernel(fastmath=FAST, inline="always")
def inverse(
    xx: float, yy: float, zz: float, xy: float, xz: float, yz: float
) -> tuple[float, float, float, float, float, float, float]:
    """The entries of a symmetric matrix's inverse, in the same order, and its determinant."""
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    determinant = xx * a + xy * b + xz * c
    scale = 1 / determinant
    middle, last, corner = xx * zz - xz * xz, xx * yy - xy * xy, xy * xz - xx * yz
    return (
        a * scale,
        middle * scale,
        last * scale,
        b * scale,
        c * scale,
        corner * scale,
        determinant,
    )


@kernel(fastmath=FAST, inline="always")
def spread(fit: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    """The covariance of `fit` times a vector."""
    xx, yy, zz = fit[COVARIANCE], fit[COVARIANCE + 1], fit[COVARIANCE + 2]
    xy, xz, yz = fit[COVARIANCE + 3], fit[COVARIANCE + 4], fit[COVARIANCE + 5]
    return xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z


@kernel(fastmath=FAST, inline="always")
def mean_variance(fit: Array, axes: int) -> float:
    """The variance of `fit`, as a mean over the axes of the search."""
    total = 0.0
    for axis in range(axes):
        total += fit[COVARIANCE + axis]
    return total / axes


@kernel(fastmath=FAST, inline="always")
def _travel(picks: Array, pick: int, x: float, y: float, z: float) -> float:
    dx, dy, dz = x - picks[pick, 0], y - picks[pick, 1], z - picks[pick, 2]
    return math.sqrt(dx * dx + dy * dy + dz * dz + picks[pick, HEIGHT2] + 1e-18)


@kernel(fastmath=FAST, inline="always")
def _if_wild(picks: Array, pick: int, residual: float) -> float:
    return float(picks[pick, IF_WILD] + (_LN_LATE if residual > 0 else _LN_EARLY))


@kernel(fastmath=FAST)
def least_squares(picks: Array, count: int, pull: float, fit: Array) -> None:
    """Move `fit` to the minimum of Σ w r² + `pull` |u|² over the good picks, by Gauss–Newton.

    The origin time drops out once the weighted means are taken off. The pull towards the centre
    is weak: it only stops a source that the picks leave free from running off.
    """
    x, y, z = fit[0], fit[1], fit[2]
    dx = dy = dz = 0.0
    least = np.inf
    for attempt in range(40):
        total = mean = mx = my = mz = 0.0
        for pick in range(count):
            travel = picks[pick, TRAVEL] = _travel(picks, pick, x, y, z)
            gx = picks[pick, SLOPE] = (x - picks[pick, 0]) / travel
            gy = picks[pick, SLOPE + 1] = (y - picks[pick, 1]) / travel
            gz = picks[pick, SLOPE + 2] = (z - picks[pick, 2]) / travel
            weight = picks[pick, WEIGHT] * picks[pick, GOOD]
            total, mean = total + weight, mean + weight * (picks[pick, TIME] - travel)
            mx, my, mz = mx + weight * gx, my + weight * gy, mz + weight * gz
        mean, mx, my, mz = mean / total, mx / total, my / total, mz / total
        xx = yy = zz = pull
        xy = xz = yz = chi2 = 0.0
        bx, by, bz = -pull * x, -pull * y, -pull * z
        for pick in range(count):
            gx = picks[pick, SLOPE] = picks[pick, SLOPE] - mx
            gy = picks[pick, SLOPE + 1] = picks[pick, SLOPE + 1] - my
            gz = picks[pick, SLOPE + 2] = picks[pick, SLOPE + 2] - mz
            residual = picks[pick, RESIDUAL] = picks[pick, TIME] - picks[pick, TRAVEL] - mean
            weight = picks[pick, WEIGHT] * picks[pick, GOOD]
            wx, wy, wz = weight * gx, weight * gy, weight * gz
            xx, yy, zz = xx + wx * gx, yy + wy * gy, zz + wz * gz
            xy, xz, yz = xy + wx * gy, xz + wx * gz, yz + wy * gz
            bx, by, bz = bx + wx * residual, by + wy * residual, bz + wz * residual
            chi2 += weight * residual * residual
        cost = chi2 + pull * (x * x + y * y + z * z)
        if cost > least + 1e-3 and attempt < 39:  # too long a step: take back two thirds
            x, y, z = x - dx / 1.5, y - dy / 1.5, z - dz / 1.5
            dx, dy, dz = dx / 3, dy / 3, dz / 3
            continue
        xx, yy, zz, xy, xz, yz, determinant = inverse(xx, yy, zz, xy, xz, yz)
        fit[COVARIANCE], fit[COVARIANCE + 1], fit[COVARIANCE + 2] = xx, yy, zz
        fit[COVARIANCE + 3], fit[COVARIANCE + 4], fit[COVARIANCE + 5] = xy, xz, yz
        dx, dy, dz = spread(fit, bx, by, bz)
        if dx * bx + dy * by + dz * bz < 1e-4 or least - cost < 1e-5 or attempt == 39:
            fit[0], fit[1], fit[2], fit[ORIGIN], fit[CHI2] = x, y, z, mean, chi2
            fit[LOG_WEIGHT] = -(cost + math.log(determinant * total)) / 2
            for pick in range(count):
                gx, gy, gz = picks[pick, SLOPE], picks[pick, SLOPE + 1], picks[pick, SLOPE + 2]
                cx, cy, cz = spread(fit, gx, gy, gz)
                picks[pick, DOUBT] = 1 / total + gx * cx + gy * cy + gz * cz
            return
        least, x, y, z = cost, x + dx, y + dy, z + dz


@kernel(fastmath=FAST)
def settle(picks: Array, count: int, fewest: int, pull: float, fit: Array) -> None:
    """Fit the good picks, and move picks between good and wild while the weight gains.

    Each pick is judged by what the other good ones predict for it, so that it cannot hide by
    dragging the source towards itself.
    """
    for moves in range(count + 1):
        least_squares(picks, count, pull, fit)
        good, best, most = 0, -1, 0.0
        for pick in range(count):
            good += int(picks[pick, GOOD])
        for pick in range(count):
            weight, residual = picks[pick, WEIGHT], picks[pick, RESIDUAL]
            leverage, wild = weight * picks[pick, DOUBT], _if_wild(picks, pick, residual)
            if picks[pick, GOOD]:
                free = max(1 - leverage, 1e-9)
                gain = wild - picks[pick, IF_GOOD]
                gain += (weight * residual**2 / free - math.log(free)) / 2
                fit[LOG_WEIGHT] += picks[pick, IF_GOOD]
            else:
                gain = picks[pick, IF_GOOD] - wild
                gain -= (weight * residual**2 / (1 + leverage) + math.log(1 + leverage)) / 2
                fit[LOG_WEIGHT] += wild
            picks[pick, FLIP] = gain
            if gain > most and (good > fewest or not picks[pick, GOOD]):
                best, most = pick, gain
        if best < 0 or moves == count:
            return
        picks[best, GOOD] = 1 - picks[best, GOOD]


@kernel(fastmath=FAST)
def exact_places(picks: Array, chosen: Array, axes: int, work: Array, roots: Array) -> int:
    """Write the places and origin times that fit `axes` + 1 picks exactly. Returns 0, 1 or 2.

    The differences of the equations (t − t₀)² = |u − s|² + h² are linear, and give u = a + b t₀.
    The first equation is then a quadratic in t₀.
    """
    first = chosen[0]
    for row in range(3):
        other = chosen[min(row + 1, axes)]
        squares = picks[other, HEIGHT2] - picks[first, HEIGHT2]
        for axis in range(3):
            work[row, axis] = picks[other, axis] - picks[first, axis]
            squares += work[row, axis] ** 2
        work[row, 4] = picks[other, TIME] - picks[first, TIME]
        work[row, 3] = (squares - work[row, 4] ** 2) / 2
        if row >= axes:  # an axis that is not searched
            for column in range(5):
                work[row, column] = column == row
    ax = ay = az = bx = by = bz = volume = 0.0
    for row in range(3):  # Cramer's rule
        p, q = (row + 1) % 3, (row + 2) % 3
        nx = work[p, 1] * work[q, 2] - work[p, 2] * work[q, 1]
        ny = work[p, 2] * work[q, 0] - work[p, 0] * work[q, 2]
        nz = work[p, 0] * work[q, 1] - work[p, 1] * work[q, 0]
        volume = work[row, 0] * nx + work[row, 1] * ny + work[row, 2] * nz
        ax, ay, az = ax + work[row, 3] * nx, ay + work[row, 3] * ny, az + work[row, 3] * nz
        bx, by, bz = bx + work[row, 4] * nx, by + work[row, 4] * ny, bz + work[row, 4] * nz
    if abs(volume) < 1e-7:
        return 0
    ax, ay, az = ax / volume, ay / volume, az / volume
    bx, by, bz = bx / volume, by / volume, bz / volume
    square = bx * bx + by * by + bz * bz - 1
    half = ax * bx + ay * by + az * bz
    constant = ax * ax + ay * ay + az * az + picks[first, HEIGHT2]
    root = math.sqrt(max(half * half - square * constant, 0.0))
    found = 0
    for sign in range(-1, 2 if root > 0 else 0, 2):
        origin = (sign * root - half) / square
        if -20 < origin < 0.05:  # a source emits before it is heard
            roots[found, 0] = picks[first, 0] + ax + bx * origin
            roots[found, 1] = picks[first, 1] + ay + by * origin
            roots[found, 2] = picks[first, 2] + az + bz * origin
            roots[found, ORIGIN] = picks[first, TIME] + origin
            found += 1
    return found


@kernel(fastmath=FAST)
def judge(picks: Array, count: int, starts: Array, row: int) -> float:
    """Mark the picks that roughly fit the place `starts[row]` as good, and return its score."""
    x, y, z, score = starts[row, 0], starts[row, 1], starts[row, 2], 0.0
    for pick in range(count):
        residual = picks[pick, TIME] - starts[row, ORIGIN] - _travel(picks, pick, x, y, z)
        # A place from a few picks adds about as much variance as a pick has.
        good = picks[pick, IF_GOOD] - picks[pick, WEIGHT] * residual**2 / 4
        wild = _if_wild(picks, pick, residual)
        picks[pick, GOOD] = good > wild
        score += max(good, wild)
    return score


@kernel(fastmath=FAST)
def is_flat(picks: Array, count: int, axes: int) -> bool:
    """Whether the good picks' sensors are thinner along some axis than 2 % of their extent."""
    total = mx = my = mz = xx = yy = zz = xy = xz = yz = 0.0
    for pick in range(count):
        if picks[pick, GOOD]:
            x, y, z = picks[pick, 0], picks[pick, 1], picks[pick, 2]
            total, mx, my, mz = total + 1, mx + x, my + y, mz + z
            xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
            xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
    xx, yy, zz = xx - mx * mx / total, yy - my * my / total, zz - mz * mz / total
    xy, xz, yz = xy - mx * my / total, xz - mx * mz / total, yz - my * mz / total
    extent = xx + yy + zz
    if extent < 1e-12:
        return True
    yy, zz = yy + extent * (axes < 2), zz + extent * (axes < 3)
    xx, yy, zz, _, _, _, determinant = inverse(xx, yy, zz, xy, xz, yz)
    return not (determinant > 1e-12 * extent**3 and (xx + yy + zz) * extent < 0.02**-2)


@kernel()
def find_hypotheses(
    picks: Array,
    count: int,
    axes: int,
    pull: float,
    cloud: Array,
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
    for start in range(STARTS):
        starts[start, 4] = -np.inf
    least, roots, state = judge(picks, count, rivals, 0) - 8, work[3:], 1
    # A start within the error of that first fit adds nothing, unless the error covers everything.
    is_loose = mean_variance(rivals[0], axes) > _LOOSE**2
    for subset in range(subsets):
        pool = min(count, axes + 1 + subset)  # the most trusted picks are tried first
        for slot in range(axes + 1):
            state = state * 48271 % 2147483647  # the same draws for every event and every run
            other = slot + (state * (pool - slot) >> 31)
            order[slot], order[other] = order[other], order[slot]
        for root in range(exact_places(picks, order, axes, work, roots)):
            score, worst = judge(picks, count, roots, root), 0
            score += math.log1p(cloud_density(cloud, roots[root], 0.0, axes) / pull ** (axes / 2))
            for start in range(STARTS):
                if starts[start, 4] < starts[worst, 4]:
                    worst = start
            is_better = score > max(least, starts[worst, 4])
            if is_better and (is_loose or _gap2(rivals, 0, roots, root) > 9):
                for entry in range(4):
                    starts[worst, entry] = roots[root, entry]
                starts[worst, 4] = score

    found = 1
    for start in range(STARTS):
        if starts[start, 4] > least:
            judge(picks, count, starts, start)
            for axis in range(3):
                rivals[found, axis] = starts[start, axis]
            settle(picks, count, axes + 1, pull, rivals[found])
            is_new = math.isfinite(rivals[found, LOG_WEIGHT])
            for pick in range(count):
                masks[found, pick] = picks[pick, GOOD]
            for rival in range(found):
                if differences(masks, rival, found, count) == 0:
                    is_new &= _gap2(rivals, rival, rivals, found) > 1
            found += is_new
    return found


@kernel(inline="always")
def cloud_density(cloud: Array, place: Array, variance: float, axes: int) -> float:
    """exp(−d² / 2σ²) / σ^axes for a place d from the centre of `cloud`, or 0 if there is none.

    `cloud` is the neighbours' centre and variance, to which σ² adds the place's own `variance`.
    """
    if math.isnan(cloud[3]):
        return 0.0
    gap2 = (place[0] - cloud[0]) ** 2 + (place[1] - cloud[1]) ** 2 + (place[2] - cloud[2]) ** 2
    variance += cloud[3]
    return float(math.exp(-gap2 / variance / 2) / variance ** (axes / 2))


@kernel()
def _is_before(picks: Array, one: int, other: int) -> bool:
    return bool((picks[one, VAGUE], picks[one, TIME]) < (picks[other, VAGUE], picks[other, TIME]))


@kernel(inline="always")
def differences(masks: Array, one: int, other: int, count: int) -> int:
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
def fits_well(picks: Array, count: int, axes: int, size: float, fit: Array, density: float) -> bool:
    """Whether the sharp picks bear out `fit`. Vague ones count neither for it nor against.

    To land in a tight cloud of neighbours, of this `density`, is a check like a spare pick.
    """
    sharp = agreeing = good = 0
    earliest, latest, heaviest, evidence = np.inf, -np.inf, 0.0, fit[LOG_WEIGHT]
    for pick in range(count):
        earliest, latest = min(earliest, picks[pick, TIME]), max(latest, picks[pick, TIME])
        heaviest = max(heaviest, picks[pick, WEIGHT])
        good += picks[pick, GOOD] > 0
        sharp += picks[pick, VAGUE] < 0.5
        agreeing += picks[pick, VAGUE] < 0.5 and picks[pick, GOOD] > 0
        evidence += picks[pick, VAGUE] / 2  # about what such a pick costs any hypothesis
    if fit[CHI2] > 9 * (good - axes):
        return False
    if agreeing < sharp and (latest - earliest) ** 2 * heaviest < 36:
        return False  # all at once, within their errors: an electrical spike explains every pick
    if density > _TIGHT_CLOUD:
        sharp, agreeing = sharp + 1, agreeing + 1
    if sharp <= axes + 1:  # there are none to spare, so nothing can be checked
        return agreeing == sharp
    # The ln likelihood of one source, anywhere in the specimen, over that of unrelated picks.
    # `least_squares` counts the axes that are not searched, each with a variance of size².
    evidence += (axes + 1) / 2 * math.log(2 * math.pi) - 3 * math.log(size) + axes * math.log(2)
    evidence += (count - 1) * math.log(max(1.0, latest - earliest))
    return agreeing > axes + 1 and 2 * agreeing >= sharp and evidence > _LN_NO_SOURCE
