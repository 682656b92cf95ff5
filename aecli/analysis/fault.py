"""The plane on which a cloud of events gathers, if there is one."""

import numpy as np

from aecli.records.tables import Array

_MOST_POINTS = 20_000
_STEP_DEG = 3


def sharpest_normal(points: Array) -> Array:
    """The unit normal of the planes of which one thin slab holds the most points.

    The slab's thickness is a tenth of the cloud's radius of gyration. A least-squares plane would
    follow the shape of the specimen, since most events are scattered all through it.
    """
    points = points[:: -(-len(points) // _MOST_POINTS)]
    points = points - points.mean(axis=0)
    thickness = 0.1 * np.sqrt((points**2).sum(axis=1).mean()) or 1.0
    azimuth, dip = np.radians(np.mgrid[0:360:_STEP_DEG, 0:91:_STEP_DEG]).reshape(2, -1)
    normals = np.column_stack(
        [np.sin(dip) * np.cos(azimuth), np.sin(dip) * np.sin(azimuth), np.cos(dip)]
    )

    def fullest_slab(normal: Array) -> int:
        depths = points @ normal
        halves = np.bincount(((depths - depths.min()) * (2 / thickness)).astype(int), minlength=2)
        return int((halves[1:] + halves[:-1]).max())

    return np.asarray(max(normals, key=fullest_slab))
