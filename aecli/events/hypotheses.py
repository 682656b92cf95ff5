"""One event's place from its picks, and which of those picks are outliers.

Coordinates are multiplied by the slowness, so that a distance is a travel time. They are also
rotated, so that the search runs along the first one, two or three axes. The unit of both time and
length is the crossing time, which is the time that a wave needs to cross the sensor array.

A pick at the sensor s is expected at t₀ + √(|u − s|² + h²). Here u is the source, t₀ its origin
time, and h the sensor's distance from the plane or line of the search. The residual r is the pick
minus that time. The picks are a mixture of good ones and outliers, as in Box and Tiao (1968). A
good pick has a Gaussian r of variance 1 / w. Our outliers fall anywhere within a crossing time.

A hypothesis says which picks are good. Its place is their least-squares fit, and its weight W is
its marginal likelihood by Laplace's approximation (Tierney and Kadane, 1986):

    ln W = Σ if_good + Σ if_outlier − (χ² + |u|² / L² + ln det N + ln Σ w) / 2

The first sum runs over the good picks and the second over the outliers, and `PICK` defines their
terms. χ² = Σ w r² over the good picks, and N is the inverse of the covariance of u. The prior of u
is a Gaussian about the centre, and its standard deviation L is the region's `size`. This weak prior
matters only where the picks do not determine the source.

The search needs no grid. As in RANSAC (Fischler and Bolles, 1981), it starts from the places that
fit small subsets of the picks exactly.
"""

import math
from typing import Any

import numpy as np

from aecli.compiled import kernel
from aecli.records.tables import Array

Record = Any  # one element of an array of `PICK` or `FIT`
Vector = tuple[float, float, float]
Cloud = tuple[float, float, float, float]  # the centre and variance of earlier events, or NaN

PICK = np.dtype(
    [
        ("entry", np.int64),  # its index in `Arrivals`
        *((name, float) for name in ("x", "y", "z", "height2")),  # s and h²
        ("axial", float),  # the z of s before the coordinates were rotated
        *((name, float) for name in ("time", "weight")),  # the onset and w
        ("vague", float),  # 0 for a sharp pick; it approaches 1 as the pick's own error grows
        ("if_good", float),  # ln(prior of a good pick × its density at r = 0)
        ("if_outlier", float),  # ln(prior of an outlier × its density)
        # The rest depends on the hypothesis.
        ("good", float),  # 1 or 0
        *((name, float) for name in ("travel", "residual")),
        *((name, float) for name in ("gx", "gy", "gz")),  # ∂travel / ∂u minus its weighted mean
        ("variance", float),  # of the predicted onset
        ("flip", float),  # the gain in ln W if it changed from good to outlier, or back
    ]
)
# u, t₀, χ², ln W, and the covariance of u.
_FIT = ("x", "y", "z", "origin", "chi2", "log_weight", "xx", "yy", "zz", "xy", "xz", "yz")
FIT = np.dtype([(name, float) for name in _FIT])

FAST = {"nsz", "arcp", "contract", "reassoc"}  # fast math that keeps NaN and infinity
STARTS = 4  # this many of the places from subsets are refined into hypotheses
_MOST_SUBSETS = 64
_LN_LATE, _LN_EARLY = math.log(0.9), math.log(0.1)  # nine outliers in ten are late
_LOOSE = 0.1  # if the first hypothesis has a larger standard deviation, any start may be tried
_TIGHT_CLOUD = 1000  # a place fitted to outliers has this `cloud_density` in about 1 event of 50
_LN_NO_SOURCE = math.log(0.01)  # ln of the prior probability that the picks share no source


@kernel()
def find_hypotheses(
    picks: Array,
    axes: int,
    size: float,
    cloud: Cloud,
    hypotheses: Array,
    masks: Array,
    scratch: tuple[Array, ...],
) -> int:
    """Fill in the distinct `hypotheses`, and return their number. `masks` marks their good picks.

    The first one starts from all picks that are not vague, and the others start from subsets.
    """
    starts, roots, equations, order = scratch
    count, first = len(picks), hypotheses[0]
    for index in range(count):  # an insertion sort, by vagueness and then by time
        slot, key = index, (picks[index].vague, picks[index].time)
        while slot and key < (picks[order[slot - 1]].vague, picks[order[slot - 1]].time):
            order[slot], slot = order[slot - 1], slot - 1
        order[slot] = index
    for slot in range(axes + 1, count):
        picks[order[slot]].good = picks[order[slot]].vague < 0.5
    nearest = picks[order[0]]
    first.x, first.y, first.z = nearest.x / 3, nearest.y / 3, nearest.z / 3
    outliers = count - refine(picks, axes, size, first)
    for index in range(count):
        masks[0, index] = picks[index].good

    # These are enough subsets that one of them is very likely to be free of outliers.
    subsets = 1 if count == axes + 1 else min(6 + 12 * outliers, _MOST_SUBSETS)
    for index in range(STARTS):
        starts[index].log_weight = -np.inf
    least, state = _score(picks, first) - 8, 1
    is_loose = mean_variance(first, axes) > _LOOSE**2
    for subset in range(subsets):
        pool = min(count, axes + 1 + subset)  # the most trusted picks are tried first
        for slot in range(axes + 1):
            state = state * 48271 % 2147483647  # Lehmer's generator, with one seed for all events
            other = slot + (state * (pool - slot) >> 31)
            order[slot], order[other] = order[other], order[slot]
        for number in range(_exact_places(picks, order, axes, equations, roots)):
            root, worst = roots[number], 0
            root.log_weight = _score(picks, root)
            root.log_weight += math.log1p(cloud_density(cloud, root, 0.0, axes) * size**axes)
            for index in range(STARTS):
                if starts[index].log_weight < starts[worst].log_weight:
                    worst = index
            # A start within three deviations of the first hypothesis would only lead back to it.
            is_better = root.log_weight > max(least, starts[worst].log_weight)
            if is_better and (is_loose or _mahalanobis2(first, root) > 9):
                starts[worst] = root

    found = 1
    for number in range(STARTS):
        if starts[number].log_weight > least:
            hypotheses[found] = starts[number]
            new = hypotheses[found]
            _score(picks, new)
            refine(picks, axes, size, new)
            is_new = math.isfinite(new.log_weight)
            for index in range(count):
                masks[found, index] = picks[index].good
            for earlier in range(found):
                if differences(masks, earlier, found, count) == 0:
                    is_new &= _mahalanobis2(hypotheses[earlier], new) > 1
            found += is_new
    return found


@kernel(fastmath=FAST)
def refine(picks: Array, axes: int, size: float, fit: Record) -> int:
    """Move one pick at a time between good and outlier while W grows. Return how many are good.

    A pick is judged by what the other good picks predict for it, so an outlier cannot hide by
    dragging the source towards itself. With its leverage l = w × `variance`, a good pick adds
    w r² / (1 − l) to χ², and an outlier would add w r² / (1 + l) (Cook and Weisberg, 1982).
    """
    good = 0
    for index in range(len(picks)):
        good += int(picks[index].good)
    for moves in range(len(picks) + 1):
        _least_squares(picks, 1 / size**2, fit)
        best, most = -1, 0.0
        for index in range(len(picks)):
            pick = picks[index]
            leverage, chi2 = pick.weight * pick.variance, pick.weight * pick.residual**2
            if_outlier = _if_outlier(pick, pick.residual)
            if pick.good:
                free = max(1 - leverage, 1e-9)
                pick.flip = if_outlier - pick.if_good + (chi2 / free - math.log(free)) / 2
                fit.log_weight += pick.if_good
            else:
                cost = chi2 / (1 + leverage) + math.log(1 + leverage)
                pick.flip = pick.if_good - if_outlier - cost / 2
                fit.log_weight += if_outlier
            if pick.flip > most and (good > axes + 1 or not pick.good):
                best, most = index, pick.flip
        if best < 0 or moves == len(picks):
            break
        good += -1 if picks[best].good else 1
        picks[best].good = 1 - picks[best].good
    return good


@kernel(fastmath=FAST)
def _least_squares(picks: Array, ridge: float, fit: Record) -> None:
    """Move `fit` to the minimum of χ² + `ridge` |u|², by Gauss–Newton steps (Geiger, 1912).

    Subtracting the weighted means from the residuals and gradients eliminates the origin time.
    `fit.log_weight` is set to the last term of ln W, and `refine` adds the other two.
    """
    dx = dy = dz = 0.0
    least = np.inf
    for attempt in range(40):
        x, y, z = fit.x, fit.y, fit.z
        total = origin = mx = my = mz = 0.0
        for index in range(len(picks)):
            pick = picks[index]
            travel = pick.travel = _travel(pick, x, y, z)
            gx, gy, gz = (x - pick.x) / travel, (y - pick.y) / travel, (z - pick.z) / travel
            pick.gx, pick.gy, pick.gz, weight = gx, gy, gz, pick.weight * pick.good
            total, origin = total + weight, origin + weight * (pick.time - travel)
            mx, my, mz = mx + weight * gx, my + weight * gy, mz + weight * gz
        origin, mx, my, mz = origin / total, mx / total, my / total, mz / total
        xx = yy = zz = ridge  # the step solves N d = b
        xy = xz = yz = chi2 = 0.0
        bx, by, bz = -ridge * x, -ridge * y, -ridge * z
        for index in range(len(picks)):
            pick = picks[index]
            gx, gy, gz = pick.gx, pick.gy, pick.gz = pick.gx - mx, pick.gy - my, pick.gz - mz
            residual = pick.residual = pick.time - pick.travel - origin
            weight = pick.weight * pick.good
            wx, wy, wz = weight * gx, weight * gy, weight * gz
            xx, yy, zz = xx + wx * gx, yy + wy * gy, zz + wz * gz
            xy, xz, yz = xy + wx * gy, xz + wx * gz, yz + wy * gz
            bx, by, bz = bx + wx * residual, by + wy * residual, bz + wz * residual
            chi2 += weight * residual * residual
        cost = chi2 + ridge * (x * x + y * y + z * z)
        if cost > least + 1e-3 and attempt < 39:  # the step was too long: take back two thirds
            fit.x, fit.y, fit.z = x - dx / 1.5, y - dy / 1.5, z - dz / 1.5
            dx, dy, dz = dx / 3, dy / 3, dz / 3
            continue
        covariance, determinant = _inverse(xx, yy, zz, xy, xz, yz)
        fit.xx, fit.yy, fit.zz, fit.xy, fit.xz, fit.yz = covariance
        dx, dy, dz = covariance_times(fit, (bx, by, bz))
        if dx * bx + dy * by + dz * bz < 1e-4 or least - cost < 1e-5 or attempt == 39:
            fit.origin, fit.chi2 = origin, chi2
            fit.log_weight = -(cost + math.log(determinant * total)) / 2
            for index in range(len(picks)):
                gradient = picks[index].gx, picks[index].gy, picks[index].gz
                picks[index].variance = 1 / total + dot(gradient, covariance_times(fit, gradient))
            return
        least, fit.x, fit.y, fit.z = cost, x + dx, y + dy, z + dz


@kernel(fastmath=FAST)
def _exact_places(picks: Array, chosen: Array, axes: int, equations: Array, roots: Array) -> int:
    """Fill `roots` with the 0, 1 or 2 sources that fit the first `axes` + 1 chosen picks exactly.

    Each pick gives an equation (t − t₀)² = |u − s|² + h². Their differences are linear, and give
    u = a + b t₀, counted from the first pick. The first equation is then a quadratic in t₀.
    """
    first = picks[chosen[0]]
    for row in range(3):
        other = picks[chosen[min(row + 1, axes)]]
        x, y, z, t = (
            other.x - first.x,
            other.y - first.y,
            other.z - first.z,
            other.time - first.time,
        )
        constant = (other.height2 - first.height2 + x**2 + y**2 + z**2 - t**2) / 2
        for column, value in enumerate((x, y, z, constant, t)):  # an axis not searched has u = 0
            equations[row, column] = value if row < axes else column == row
    ax = ay = az = bx = by = bz = volume = 0.0
    for row in range(3):  # Cramer's rule
        own, p, q = equations[row], equations[(row + 1) % 3], equations[(row + 2) % 3]
        nx, ny, nz = p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]
        volume = own[0] * nx + own[1] * ny + own[2] * nz
        ax, ay, az = ax + own[3] * nx, ay + own[3] * ny, az + own[3] * nz
        bx, by, bz = bx + own[4] * nx, by + own[4] * ny, bz + own[4] * nz
    if abs(volume) < 1e-7:
        return 0
    a, b = (ax / volume, ay / volume, az / volume), (bx / volume, by / volume, bz / volume)
    square, half, found = dot(b, b) - 1, dot(a, b), 0
    width = math.sqrt(max(half * half - square * (dot(a, a) + first.height2), 0.0))
    for sign in range(-1, 2 if width > 0 else 0, 2):
        origin = (sign * width - half) / square
        if -20 < origin < 0.05:  # a source emits before it is heard
            root, found = roots[found], found + 1
            root.x, root.y = first.x + a[0] + b[0] * origin, first.y + a[1] + b[1] * origin
            root.z, root.origin = first.z + a[2] + b[2] * origin, first.time + origin
    return found


@kernel(fastmath=FAST)
def _score(picks: Array, start: Record) -> float:
    """Mark the picks that roughly fit `start` as good, and return a quick estimate of its ln W."""
    score = 0.0
    for index in range(len(picks)):
        pick = picks[index]
        residual = pick.time - start.origin - _travel(pick, start.x, start.y, start.z)
        # The variance is doubled, since a place from a few picks is as uncertain as one pick.
        if_good = pick.if_good - pick.weight * residual**2 / 4
        if_outlier = _if_outlier(pick, residual)
        pick.good = if_good > if_outlier
        score += max(if_good, if_outlier)
    return score


@kernel()
def fits_well(picks: Array, axes: int, size: float, fit: Record, density: float) -> bool:
    """Whether the sharp picks support `fit`. Vague ones count neither for it nor against it.

    `density` is the `cloud_density` of `fit`. A place within a tight cluster of earlier events
    counts as one more pick that agrees.
    """
    sharp = agreeing = good = 0
    earliest, latest, heaviest, evidence = np.inf, -np.inf, 0.0, fit.log_weight
    for index in range(len(picks)):
        pick = picks[index]
        earliest, latest = min(earliest, pick.time), max(latest, pick.time)
        heaviest = max(heaviest, pick.weight)
        good += pick.good > 0
        sharp += pick.vague < 0.5
        agreeing += pick.vague < 0.5 and pick.good > 0
        evidence += pick.vague / 2  # a vague pick lowers ln W of any hypothesis; this offsets it
    if fit.chi2 > 9 * (good - axes):
        return False
    if agreeing < sharp and (latest - earliest) ** 2 * heaviest < 36:
        return False  # all picks lie within six standard deviations, as in an electrical spike
    if density > _TIGHT_CLOUD:
        sharp, agreeing = sharp + 1, agreeing + 1
    if sharp <= axes + 1:  # there are no more picks than unknowns, so none can be checked
        return agreeing == sharp
    # Turn ln W into a log Bayes factor. It compares one source anywhere in the region with
    # unrelated picks that fall anywhere within their span. The factor 3 is there because det N
    # covers all three axes.
    evidence += (axes + 1) / 2 * math.log(2 * math.pi) - 3 * math.log(size) + axes * math.log(2)
    evidence += (len(picks) - 1) * math.log(max(1.0, latest - earliest))
    return agreeing > axes + 1 and 2 * agreeing >= sharp and evidence > _LN_NO_SOURCE


@kernel(fastmath=FAST)
def is_flat(picks: Array, axes: int) -> bool:
    """Whether the good picks' sensors spread along some axis by under 2 % of their extent."""
    total = mx = my = mz = xx = yy = zz = xy = xz = yz = 0.0
    for index in range(len(picks)):
        if picks[index].good:
            x, y, z = picks[index].x, picks[index].y, picks[index].z
            total, mx, my, mz = total + 1, mx + x, my + y, mz + z
            xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
            xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
    xx, yy, zz = xx - mx * mx / total, yy - my * my / total, zz - mz * mz / total
    xy, xz, yz = xy - mx * my / total, xz - mx * mz / total, yz - my * mz / total
    extent = xx + yy + zz
    if extent < 1e-12:
        return True
    yy, zz = yy + extent * (axes < 2), zz + extent * (axes < 3)  # axes that are not searched
    (xx, yy, zz, _, _, _), determinant = _inverse(xx, yy, zz, xy, xz, yz)
    return not (determinant > 1e-12 * extent**3 and (xx + yy + zz) * extent < 0.02**-2)


@kernel(inline="always")
def cloud_density(cloud: Cloud, fit: Record, variance: float, axes: int) -> float:
    """exp(−d² / 2σ²) / σ^axes for a place at the distance d from the cloud, or 0 with no cloud.

    σ² is the cloud's variance plus the place's own `variance`.
    """
    if math.isnan(cloud[3]):
        return 0.0
    gap2 = (fit.x - cloud[0]) ** 2 + (fit.y - cloud[1]) ** 2 + (fit.z - cloud[2]) ** 2
    variance += cloud[3]
    return float(math.exp(-gap2 / variance / 2) / variance ** (axes / 2))


@kernel(inline="always")
def differences(masks: Array, one: int, other: int, count: int) -> int:
    """On how many of the `count` picks two hypotheses disagree."""
    total = 0
    for index in range(count):
        total += masks[one, index] != masks[other, index]
    return total


@kernel()
def _mahalanobis2(fit: Record, other: Record) -> float:
    """The squared distance of `other` from `fit`, in standard deviations of `fit`."""
    (xx, yy, zz, xy, xz, yz), _ = _inverse(fit.xx, fit.yy, fit.zz, fit.xy, fit.xz, fit.yz)
    x, y, z = other.x - fit.x, other.y - fit.y, other.z - fit.z
    return float(xx * x * x + yy * y * y + zz * z * z + 2 * (xy * x * y + xz * x * z + yz * y * z))


@kernel(fastmath=FAST, forceinline=True)
def _travel(pick: Record, x: float, y: float, z: float) -> float:
    dx, dy, dz = x - pick.x, y - pick.y, z - pick.z
    return math.sqrt(dx * dx + dy * dy + dz * dz + pick.height2 + 1e-18)


@kernel(fastmath=FAST, forceinline=True)
def _if_outlier(pick: Record, residual: float) -> float:
    return float(pick.if_outlier + (_LN_LATE if residual > 0 else _LN_EARLY))


@kernel(fastmath=FAST, forceinline=True)
def _inverse(
    xx: float, yy: float, zz: float, xy: float, xz: float, yz: float
) -> tuple[tuple[float, ...], float]:
    """The entries of a symmetric matrix's inverse, in the same order, and its determinant."""
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xx * yy - xy * xy, xy * xz - xx * yz
    determinant = xx * a + xy * b + xz * c
    scale = 1 / determinant
    return (a * scale, d * scale, e * scale, b * scale, c * scale, f * scale), determinant


@kernel(fastmath=FAST, forceinline=True)
def covariance_times(fit: Record, vector: Vector) -> Vector:
    xx, yy, zz, xy, xz, yz = fit.xx, fit.yy, fit.zz, fit.xy, fit.xz, fit.yz
    x, y, z = vector
    return xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z


@kernel(fastmath=FAST, forceinline=True)
def mean_variance(fit: Record, axes: int) -> float:
    """The variance of a place, as a mean over the axes of the search."""
    return float((fit.xx + fit.yy * (axes > 1) + fit.zz * (axes > 2)) / axes)


@kernel(fastmath=FAST, forceinline=True)
def dot(one: Vector, other: Vector) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]
