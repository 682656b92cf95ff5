"""The locator's inputs and results, and checks that the sensors' geometry allows a location.

These terms hold throughout this package. A pick is the onset time of one hit, and a place is a
position in space. A pick is sharp if its own error is small, and vague if that error is large.
Slowness is 1 / velocity. The records are named tuples, because compiled code accepts those.
"""

from enum import IntEnum
from itertools import product
from typing import NamedTuple

import numpy as np

from aecli.errors import AecliError, listing
from aecli.records.location import Geometry, Shape, places
from aecli.records.tables import Array

_FLAT = 0.02  # sensors that spread by less than this share of their extent lie in a plane or line
_SMALLEST_APERTURE_M = 0.003  # less than the width of one sensor
# A sensor may sit in a platen, so it may lie this share of the specimen's diagonal outside it.
_OFF_THE_SPECIMEN = 0.25


class FitStatus(IntEnum):
    """Indices into `records.location.STATUSES`."""

    LOCATED, TOO_FEW_SENSORS, FLAT_SENSORS, POOR_FIT, OUTSIDE, UNCERTAIN = range(6)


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


class PickScatter(NamedTuple):
    """The random error of the picks, and the share of them that are outliers."""

    pick_s: float  # the standard deviation that is added to every pick's own error
    sharp_s: float  # the total standard deviation of a sharp pick
    outlier_share: float
    widening: float = 1.0  # multiplies a place's variance, to allow for wrong travel times


class Arrivals(NamedTuple):
    """The picks of event i are the entries from offsets[i] up to offsets[i + 1]."""

    offsets: Array
    sensor: Array  # an index into `Space.sensors`
    time_s: Array  # the onset minus the sensor's delay, from any zero near the event; or NaN
    variance_s2: Array  # the square of the error that the picker gave
    slowness: Array  # (events, 3, 3): a path p takes |slowness @ p| seconds


class Fits(NamedTuple):
    """The best fit of each event. It is filled in even if the status says that it is unusable.

    A stretch s is a change of ln slowness. It has two components: across the z axis, and along it.
    """

    status: Array
    place: Array  # (events, 3)
    origin_s: Array
    error_m: Array
    scatter_m: Array  # `error_m` as it would be if the velocity were exact
    moved_m: Array  # how far a place just outside the specimen was moved to lie inside it
    stretch: Array  # (events, 2, 3): the matrix [N | g], where s changes χ² by sᵀNs − 2 gᵀs
    # (events, 3): after s, the place is [s₀, s₁, 1] · this many standard deviations outside
    outside: Array
    # The remaining fields have one value per pick.
    predicted_s: Array
    predicted_error_s: Array  # a standard deviation
    used: Array


def search_space(geometry: Geometry) -> Space:
    """Where to search: on the given plane, along a line of sensors, or else in the volume."""
    sensors, shape = places(geometry.sensors), geometry.shape
    check_sensors(geometry)
    distances = _distances(sensors)
    aperture = float(distances.max())
    around = Shape(tuple(sensors.min(axis=0)), tuple(sensors.max(axis=0)))
    region = shape or around
    centre = (np.array(region.low_m) + region.high_m) / 2
    size = shape.diagonal_m if shape else 2 * aperture
    if size > 4 * aperture:  # sensors on a large specimen detect only the sources near them
        centre, size = sensors.mean(axis=0), 4 * aperture

    if geometry.plane is not None:
        centre, directions = _on_plane(geometry, centre)
    elif _rank(sensors) == 1:
        ends = sensors[list(np.unravel_index(distances.argmax(), distances.shape))]
        centre, directions, size = ends.mean(axis=0), np.diff(ends, axis=0) / aperture, aperture
        _check_slender(shape, centre, directions[0], aperture)
    elif _rank(sensors) == 2:
        _refuse_flat(sensors)
    else:
        directions = np.eye(3)
    low, high = np.array([shape.low_m, shape.high_m] if shape else [[-np.inf] * 3, [np.inf] * 3])
    radius = shape.radius_m if shape else np.inf
    return Space(sensors, centre, directions, low, high, float(radius), float(size), aperture)


def _rank(points: Array) -> int:
    extents = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return int((extents > _FLAT * np.linalg.norm(extents)).sum())


def _distances(points: Array) -> Array:
    return np.asarray(np.linalg.norm(points[:, None] - points, axis=2))


def check_sensors(geometry: Geometry) -> None:
    """Refuse too few sensors, or positions whose unit or origin does not match the specimen."""
    channels, shape = geometry.sensors["channel"], geometry.shape
    if len(channels) < 2:
        remedy = "Location needs 2 sensors along a line, 3 for a plane and 4 for a volume"
        raise AecliError("fewer than two sensors are in use", remedy)
    distances = _distances(places(geometry.sensors))
    if distances.max() < _SMALLEST_APERTURE_M:
        finding = f"the sensors are at most {distances.max() * 1e3:.3g} mm apart"
        raise AecliError(finding, "If their positions are in metres, convert them to millimetres")
    if shape is None:
        return
    beyond = shape.beyond_m(places(geometry.sensors))
    if (off := beyond > _OFF_THE_SPECIMEN * shape.diagonal_m).any():
        raise AecliError(
            f"channel {listing(map(str, channels[off]))} would be up to {beyond.max() * 1e3:.4g} "
            "mm outside the specimen",
            "Give the sensors and the shape in millimetres, with the same origin. A cylinder "
            "stands on z = 0, with its axis at x = y = 0",
        )
    if distances.max() < 0.005 * shape.diagonal_m:
        finding = (
            f"the sensors span {distances.max() * 1e3:.3g} mm of a specimen of "
            f"{shape.diagonal_m * 1e3:.0f} mm"
        )
        raise AecliError(finding, "Give the sensors and the shape in millimetres")


def _check_slender(shape: Shape | None, point: Array, direction: Array, aperture: float) -> None:
    """Refuse to locate along a line if much of the specimen lies far from that line."""
    if shape is None:
        return
    outline = np.array(list(product(*zip(shape.low_m, shape.high_m, strict=True))))
    if shape.is_cylinder:
        outline[:, :2] /= np.sqrt(2)
    if np.linalg.norm(np.cross(outline - point, direction), axis=1).max() > 0.6 * aperture:
        raise AecliError(
            "sensors on one line are too few for a specimen of this shape",
            "Use at least 4 sensors, or leave out the shape to locate along the line of sensors",
        )


def _refuse_flat(sensors: Array) -> None:
    normal = np.linalg.svd(sensors - sensors.mean(axis=0))[2][2]
    normal = normal / normal[abs(normal).argmax()]
    own = ",".join(f"{round(value, 3) + 0:g}" for value in (*normal, 1e3 * sensors[0] @ normal))
    raise AecliError(
        f"the {len(sensors)} sensors lie in one plane, so a source and its mirror image fit "
        "equally well. Location in a volume needs at least 4 sensors that are not in one plane",
        f"If the sources lie on a plane, give it with --plane-mm. The sensors' own plane is {own}",
    )


def _on_plane(geometry: Geometry, centre: Array) -> tuple[Array, Array]:
    """The point of the plane that is nearest to `centre`, and two directions in it."""
    assert geometry.plane is not None
    *normal, offset = np.array(geometry.plane) / np.linalg.norm(geometry.plane[:3])
    directions = np.linalg.svd([normal])[2][1:]
    sensors = places(geometry.sensors)
    if _rank(sensors @ directions.T) < 2:
        raise AecliError(
            "projected onto the plane, the sensors lie on one line, so a source and its mirror "
            "image fit equally well",
            "Add a sensor off that line, or leave out --plane-mm",
        )
    if shape := geometry.shape:
        middle = np.add(shape.high_m, shape.low_m) / 2
        half = np.subtract(shape.high_m, shape.low_m) / 2
        if abs(middle @ normal - offset) > 1.001 * half @ np.abs(normal):
            remedy = "Give A,B,C,D of Ax + By + Cz = D, with x, y, z and D in millimetres"
            raise AecliError("the plane does not cut the specimen", remedy)
    return centre + (offset - centre @ normal) * np.array(normal), np.ascontiguousarray(directions)
