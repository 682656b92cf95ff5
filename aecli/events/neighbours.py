"""Where the events just before an event lay, for those whose own picks leave a choice of places.

Cracks gather, so of two places that fit a few picks each, the one among the latest events is the
likelier. That only chooses which picks to believe: the place is still their least-squares fit,
and is never drawn towards its neighbours. No later event has a say.
"""

import numpy as np

from aecli.events.arrivals import LOCATED, POOR_FIT, UNCERTAIN, Fits
from aecli.records.tables import Array

_MOST, _FEWEST = 16, 3  # neighbours
_SPARE_PICKS = 2  # that must agree for a place to be beyond doubt


class Neighbours:
    """Follows one specimen's events, batch by batch."""

    def __init__(self, axes: int) -> None:
        self._axes = axes
        self._latest = np.empty((0, 4))  # x, y, z and error radius, of events beyond doubt

    def of_doubtful(self, offsets: Array, fits: Fits) -> tuple[Array, Array]:
        """The events in doubt, and for each its neighbours' centre and standard deviation."""
        sure = self._is_sure(offsets, fits)
        known = self._known(sure, fits)
        before = len(self._latest) + np.cumsum(sure)
        in_doubt = ~sure & np.isin(fits.status, (LOCATED, POOR_FIT, UNCERTAIN))
        events = np.flatnonzero(in_doubt & (before >= _FEWEST))
        ends, of_event = np.unique(before[events], return_inverse=True)
        clouds = np.empty((len(ends), 4))
        for count in np.unique(counts := np.minimum(ends, _MOST)):
            rows = known[ends[counts == count, None] - 1 - np.arange(count)]
            clouds[counts == count] = _clouds(rows)
        return events, clouds[of_event]

    def remember(self, offsets: Array, fits: Fits) -> None:
        self._latest = self._known(self._is_sure(offsets, fits), fits)[-_MOST:]

    def _is_sure(self, offsets: Array, fits: Fits) -> Array:
        used = np.add.reduceat(fits.used, offsets[:-1], dtype=np.int32)
        return np.asarray((fits.status == LOCATED) & (used > self._axes + _SPARE_PICKS))

    def _known(self, sure: Array, fits: Fits) -> Array:
        return np.vstack([self._latest, np.column_stack([fits.place[sure], fits.error_m[sure]])])


def _clouds(neighbours: Array) -> Array:
    """The centre and deviation of each set of neighbours: no narrower than their own errors."""
    middle = np.median(neighbours, axis=1)
    distances = np.linalg.norm(neighbours[..., :3] - middle[:, None, :3], axis=2)
    return np.column_stack([middle[:, :3], np.hypot(np.median(distances, 1), middle[:, 3] / 2)])
