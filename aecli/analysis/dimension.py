"""The correlation dimension (Grassberger and Procaccia, 1983).

It is the slope of ln(pairs of events within the distance r) against ln r: 1 along a line, 2 on a
plane and 3 in a volume. Below the location error any cloud looks like a volume, and near its own
size like a point, so a value means nothing without its range of r.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aecli.analysis.catalogue import sample_of_places
from aecli.records.tables import Array

FEWEST_EVENTS = 100
_USUAL_ERROR_M = 2e-3  # the location error in a core, for a catalogue that states none

_MOST_EVENTS = 2000
_FEWEST_PAIRS = 20  # within the shortest distance
_RADII = 8
_LONGEST = 0.4  # of the median distance between two events
_USUAL_SPAN, _LEAST_SPAN = 5, 2  # the longest distance over the shortest

Range = tuple[float, float]


@dataclass(frozen=True)
class Dimension:
    value: float
    error: float  # the standard error, assuming independent events


def range_m(places_m: Array, error_m: Array, given_mm: Sequence[float] | None) -> Range | None:
    """The range of distances, unless it is given. None if the location error leaves no room.

    The range ends at 0.4 times the median distance between events, and starts at a fifth of that.
    Its start is raised to the median location error if that is larger. Its end is then raised to
    at least twice its start, but must stay below the median distance.
    """
    if given_mm:
        return given_mm[0] / 1e3, given_mm[1] / 1e3
    if len(points := _located(places_m)) < FEWEST_EVENTS:
        return None
    size_m = math.sqrt(np.median(_squared_distances(points[:: -(-len(points) // 500)])))
    located = np.isfinite(places_m).all(axis=1)
    low_m = max(_LONGEST * size_m / _USUAL_SPAN, median_error_m(error_m[located]))
    if not 0 < _LEAST_SPAN * low_m <= size_m:
        return None
    step_m = 10.0 ** (math.floor(math.log10(low_m)) - 1)  # two digits are easy to quote
    low_m = step_m * math.ceil(low_m / step_m - 1e-9)
    return float(f"{low_m:.2g}"), float(f"{max(_LONGEST * size_m, _LEAST_SPAN * low_m):.2g}")


def median_error_m(error_m: Array) -> float:
    known_m = error_m[np.isfinite(error_m)]
    return float(np.median(known_m)) if len(known_m) else _USUAL_ERROR_M


def correlation_dimension(places_m: Array, over_m: Range) -> Dimension | None:
    """None with too few events, or too few pairs within the shortest distance."""
    if len(points := _located(places_m)) < FEWEST_EVENTS:
        return None
    radii, squares = np.geomspace(*over_m, _RADII), _squared_distances(points)
    within = [(squares <= radius**2).sum(axis=1, dtype=np.int16) - 1 for radius in radii.tolist()]
    neighbours = np.column_stack(within)
    means = neighbours.mean(axis=0)
    if means[0] * len(points) / 2 < _FEWEST_PAIRS:
        return None
    weights = np.linalg.pinv(np.vander(np.log(radii), 2))[0]  # of a least-squares slope
    influence = 2 * (neighbours / means) @ weights  # each pair counts for both its events
    error = float(influence.std()) / math.sqrt(len(points))
    return Dimension(float(weights @ np.log(means)), error)


def _located(places_m: Array) -> Array:
    return sample_of_places(places_m[np.isfinite(places_m).all(axis=1)], _MOST_EVENTS)


def _squared_distances(points: Array) -> Array:
    from scipy.spatial.distance import cdist  # slow to import

    return np.asarray(cdist(points, points, "sqeuclidean"))
