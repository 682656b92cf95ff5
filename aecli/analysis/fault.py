"""The plane on which a cloud of events gathers, if there is one.

Across a fault, the events' density is a Gaussian on an even background. Only the events within four
standard deviations are fitted, since a least-squares plane of all would follow the specimen's
shape. docs/catalogue.md gives the rule, and how often it errs.
"""

import math
from dataclasses import dataclass

import numpy as np

from aecli.analysis.catalogue import sample_of_places, steps_m
from aecli.events.source_types import hemisphere
from aecli.records.location import Shape
from aecli.records.tables import Array

FEWEST_EVENTS = 50

_MOST_FITTED, _MOST_SEARCHED = 10_000, 1500  # events
_DIRECTIONS = 1000  # about 4.5° apart
_SLABS = (0.08, 0.25)  # the thicknesses to try, as shares of the cloud's radius of gyration
_MOST_STEPS = 100
_PATCHES = 4  # along each side of the plane, for the jackknife
# The jackknife misses two errors, whose sizes were found in simulated catalogues.
_BY_WALLS = 0.6  # scales the tilt that the specimen's walls cause; see `_measured`
_BY_BACKGROUND = 0.03  # this share of the thickness, since a background is never quite even

# Lengths from here on are in sigmas: standard deviations of the events across the slab.
_REACH = 4  # events are fitted up to this far from the plane
_THICKNESS = 3.92  # this holds 95 % of a Gaussian

# A slab is a fault if it passes all these limits.
_LEAST_EVIDENCE = 20  # its log-likelihood ratio against background; chance gives up to 15
_LEAST_SHARE = 0.1  # its share of all events
_LEAST_CONTRAST = 0.3  # its share of the events within reach; the cloud's own shape can give 0.2
_LEAST_OFF_LINE = 0.2  # the share of its events that lie off any one line, which rules out a pipe
_CLEAR = 3.5  # those events must outnumber the background by this many standard errors
_LEAST_AREA = 130  # the area that its events fill; this rules out a plane through a few clusters
_LEAST_ROOM = 5  # the specimen's extent across it; a plate that is full of events has 3.5
_RIM = 0.1  # nearer to a face than this share of that extent, it may be friction at a platen
_BY_ROUNDING = 0.33  # its sigma divided by the rounding step; events with equal z give 0.29
_MOST_ERROR_DEG = 6  # the error of its normal


@dataclass(frozen=True)
class Fault:
    """Each error is a standard error. The thickness includes the scatter of the locations."""

    strike_deg: float  # clockwise from y, seen from above; the fault dips to the right of it
    strike_error_deg: float
    dip_deg: float  # from the plane z = 0
    dip_error_deg: float
    thickness_m: float  # of the slab that holds 95 % of its events
    thickness_error_m: float
    share: float  # of the events that belong to it


@dataclass(frozen=True)
class _Slabs:
    """Several slabs, which are fitted at once: the first axis of each array counts them."""

    normal: Array
    offset: Array
    sigma: Array
    events: Array  # the number that belong to the Gaussian
    evidence: Array  # the log-likelihood ratio against the background alone

    def rows(self, rows: Array) -> "_Slabs":
        return _Slabs(*(each[rows] for each in vars(self).values()))


def find_fault(places_m: Array, shape: Shape | None = None) -> Fault | None:
    """The most evident fault among these places.

    There is none for too few events, a diffuse cloud, clusters, a pipe, or events that were
    located on a given plane.
    """
    places_m = places_m[np.isfinite(places_m).all(axis=1)]
    if shape:  # events that were moved onto its faces would look like a plane
        places_m = places_m[np.abs(shape.beyond_m(places_m)) > 1e-6]
    if len(places_m) < FEWEST_EVENTS or _is_flat(places_m):
        return None
    points = sample_of_places(places_m, _MOST_FITTED)
    points, total = points - (middle_m := np.median(points, axis=0)), len(points)
    # Without a shape, use the box around the events. Its faces ignore the outermost 1 % of them.
    box = np.array([shape.low_m, shape.high_m]) - middle_m if shape else points
    faces = box if shape else np.quantile(points, [0.01, 0.99], axis=0)
    is_round = bool(shape and shape.is_cylinder)
    unmeasured_m = _BY_ROUNDING * np.maximum(steps_m(places_m[:_MOST_FITTED]), 1e-6)
    while len(points) >= FEWEST_EVENTS and len((slabs := _evident_slabs(points)).sigma):
        by_rounding = slabs.sigma < np.abs(slabs.normal * unmeasured_m).max(axis=1)
        artefact = by_rounding | _at_face(slabs, faces, is_round)
        if artefact[0]:  # drop its events, which would hide a fault or tilt one that reaches them
            points = points[_on_axes(points, slabs, 0)[1] > _REACH]
            continue
        thin = _extent(slabs, box, is_round) >= _LEAST_ROOM * slabs.sigma
        large = slabs.events >= _LEAST_SHARE * total
        for row in np.flatnonzero(thin & large & ~artefact).tolist():
            if _is_fault(points, slabs, row) and (fault := _measured(points, slabs, row, total)):
                return fault
        break
    return None


def sharpest_normal(points: Array) -> Array:
    """The upward normal of the slab that stands out most, whether or not it is a fault."""
    points = points[:: -(-len(points) // _MOST_SEARCHED)]
    slabs = _candidates(points - np.median(points, axis=0))
    return np.asarray(slabs.normal[np.argmax(slabs.evidence)])


def _is_flat(places_m: Array) -> bool:
    variances = np.linalg.eigvalsh(np.cov(places_m.T))
    return bool(variances[0] <= 1e-10 * variances[1] + 1e-20)


def _candidates(points: Array) -> _Slabs:
    """For each thickness, the two slabs at least 20° apart whose counts stand out the most."""
    normals, distances = hemisphere(_DIRECTIONS), np.linalg.norm(points, axis=1)
    radius = float(np.sqrt(np.mean(np.minimum(distances, np.quantile(distances, 0.95)) ** 2))) or 1
    depths = normals.astype(np.float32) @ (points[distances <= 4 * radius] / radius).T.astype("f")
    found = []
    for thickness in _SLABS:
        bins = 2 * (middle := math.ceil(8 / thickness) + 3)  # each half a slab thick
        cells = (depths * (2 / thickness) + middle).astype(int)
        cells += bins * np.arange(len(normals))[:, None]
        halves = np.bincount(cells.ravel(), minlength=bins * len(normals)).reshape(-1, bins)
        counts = halves[:, 1:] + halves[:, :-1]
        inside, beside = counts[:, 2:-2], np.maximum(counts[:, :-4], counts[:, 4:])
        contrast = (inside - beside) / np.sqrt(inside + beside + 1)
        for _ in range(2):
            row, cell = np.unravel_index(np.argmax(contrast), contrast.shape)
            offset, sigma = (cell + 3 - middle) * thickness / 2 * radius, thickness / 2 * radius
            found.append((normals[row], offset, sigma, inside[row, cell], contrast[row, cell]))
            contrast[np.abs(normals @ normals[row]) > math.cos(math.radians(20))] = -np.inf
    return _Slabs(*map(np.array, zip(*found, strict=True)))


def _evident_slabs(points: Array) -> _Slabs:
    """The slabs that stand out by more than chance, the most evident first."""
    searched = points[:: -(-len(points) // _MOST_SEARCHED)]
    slabs = _fitted(searched, _candidates(searched), np.True_)
    slabs = _fitted(points, slabs, np.True_) if len(points) > len(searched) else slabs
    order = np.argsort(-slabs.evidence)
    return slabs.rows(order[slabs.evidence[order] >= _LEAST_EVIDENCE])


def _fitted(points: Array, start: _Slabs, used: Array | np.bool_) -> _Slabs:
    """Fit each start by expectation–maximisation, to the points that its row of `used` marks."""
    normal, offset, sigma = start.normal, start.offset, start.sigma
    products = (points[:, :, None] * points[:, None, :]).reshape(-1, 9)
    share = np.full((len(sigma), 1), 0.7)  # of the Gaussian, among the points within reach
    for _ in range(_MOST_STEPS):
        squares = ((normal @ points.T - offset[:, None]) / sigma[:, None]) ** 2
        near = used & (squares < _REACH**2)
        # Densities are relative to that of the same points spread evenly within reach.
        peak = share * (2 * _REACH / math.sqrt(2 * math.pi)) * np.exp(-np.minimum(squares, 50) / 2)
        density = peak + 1 - share
        weights = near * peak / density
        events = weights.sum(axis=1, keepdims=True) + 1e-9
        share = np.minimum(events / (near.sum(axis=1, keepdims=True) + 1), 0.999)
        centre = weights @ points / events
        moments = (weights @ products / events).reshape(-1, 3, 3)
        variances, axes = np.linalg.eigh(moments - centre[:, :, None] * centre[:, None, :])
        before = normal, sigma
        normal, sigma = axes[:, :, 0], np.sqrt(np.maximum(variances[:, 0], 1e-18))
        offset = np.sum(normal * centre, axis=1)
        turn = 1 - np.abs(np.sum(normal * before[0], axis=1))
        if turn.max() < 1e-8 and np.abs(sigma / before[1] - 1).max() < 3e-4:
            break
    return _Slabs(normal, offset, sigma, events[:, 0], np.sum(near * np.log(density), axis=1))


def _on_axes(points: Array, slabs: _Slabs, row: int) -> tuple[Array, Array]:
    """The points' two coordinates along a slab and their distance from it, in its sigmas."""
    normal, sigma = slabs.normal[row], slabs.sigma[row]
    along = np.linalg.svd(normal[None])[2][1:]
    return points @ along.T / sigma, np.abs(points @ normal - slabs.offset[row]) / sigma


def _is_fault(points: Array, slabs: _Slabs, row: int) -> bool:
    """Whether a slab stands out from its background over an area, and not only along a line."""
    along, distance = _on_axes(points, slabs, row)
    along, distance = along[distance < _REACH], distance[distance < _REACH]
    if slabs.events[row] < _LEAST_CONTRAST * len(distance):
        return False
    # The flanks hold as much background as the core, so these weights cancel it.
    excess = np.where(distance < _REACH / 2, 1.0, -1.0)
    if excess.sum() <= 0:
        return False
    # The area that the events fill is a cell's area over the chance that two of them share one.
    cell = np.unique(np.floor(along / 3) @ [1, 1j], return_inverse=True)[1]
    pairs_in_a_cell = np.sum(np.bincount(cell, excess) ** 2) - len(excess)
    if 3**2 * excess.sum() ** 2 < _LEAST_AREA * pairs_in_a_cell:
        return False
    rest = excess[~_fullest_strip(along, excess)]
    return bool(rest.sum() > max(_LEAST_OFF_LINE * excess.sum(), _CLEAR * math.sqrt(len(rest))))


def _fullest_strip(along: Array, weights: Array) -> Array:
    """Which points lie in the strip of the plane, six sigmas wide, that holds the most weight."""
    best, inside = -math.inf, np.zeros(len(along), bool)
    for turn in np.radians(np.arange(0, 180, 2)):
        across = along @ [math.cos(turn), math.sin(turn)]
        bins = np.minimum(across - across.min(), 1e4).astype(int)
        sums = np.convolve(np.bincount(bins, weights), np.ones(6))
        if sums[last := np.argmax(sums)] > best:
            best, inside = sums[last], (last - 6 < bins) & (bins <= last)
    return inside


def _extent(slabs: _Slabs, corners: Array, is_round: bool) -> Array:
    """The extent across each slab of the box, or the upright cylinder, that holds `corners`."""
    x, y, z = (np.abs(slabs.normal) * np.ptp(corners, axis=0)).T
    return np.asarray((np.hypot(x, y) if is_round else x + y) + z)


def _at_face(slabs: _Slabs, faces: Array, is_round: bool) -> Array:
    extent = _extent(slabs, faces, is_round)
    depth = extent / 2 - np.abs(slabs.normal @ faces.mean(axis=0) - slabs.offset)
    return np.asarray(depth < np.minimum(_REACH * slabs.sigma, _RIM * extent))


def _measured(points: Array, slabs: _Slabs, row: int, total: int) -> Fault | None:
    """The fault of one slab, or None if its direction is too uncertain.

    The errors come from a jackknife that leaves out one patch of the plane at a time. Leaving out
    single events would ignore that they come in clusters, and that a fault is rough.
    """
    along, distance = _on_axes(points, slabs, row)
    along, core = along[distance < 3 * _REACH], distance[distance < 3 * _REACH] < _REACH / 2
    points = points[distance < 3 * _REACH]
    cuts = np.linspace(0, 1, _PATCHES + 1)[1:-1]
    strip = np.searchsorted(np.quantile(along[core, 0], cuts), along[:, 0])
    patch = _PATCHES * strip
    for own in (strip == each for each in np.unique(strip[core])):
        patch[own] += np.searchsorted(np.quantile(along[own & core, 1], cuts), along[own, 1])
    count = _PATCHES**2
    fits = _fitted(points, slabs.rows(np.full(count, row)), patch != np.arange(count)[:, None])

    def error(values: Array) -> float:
        """Widened as Student's t is, since it rests on so few patches."""
        return (count - 1) * math.sqrt(values.var() / (count - 3))

    normal = slabs.normal[row] * math.copysign(1, slabs.normal[row, 2])
    normals = fits.normal * np.sign(fits.normal @ normal)[:, None]
    dip, towards = math.acos(min(normal[2], 1)), math.atan2(normal[0], normal[1])
    strike = np.array([-math.cos(towards), math.sin(towards), 0])
    tilt, turn = error(normals @ np.cross(normal, strike)), error(normals @ strike)
    # The specimen's walls cut a slab obliquely, which tilts the fit by about (sigma / length)².
    tilt = math.hypot(tilt, _BY_WALLS / float(along[core].var(axis=0).sum()))
    if math.degrees(max(tilt, turn)) > _MOST_ERROR_DEG:
        return None
    level = dip < 4 * max(tilt, turn)  # a nearly horizontal plane has no meaningful strike
    return Fault(
        math.nan if level else (math.degrees(towards) - 90) % 360,
        math.nan if level else math.degrees(turn / math.sin(dip)),
        math.degrees(dip),
        math.degrees(tilt),
        _THICKNESS * float(slabs.sigma[row]),
        _THICKNESS * math.hypot(error(fits.sigma), _BY_BACKGROUND * slabs.sigma[row]),
        float(slabs.events[row]) / total,
    )
