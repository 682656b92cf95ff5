"""K-means, Ward's linkage and a Gaussian mixture of one feature, in about n log n."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from aecli.learning.selection import kernels
from aecli.records.tables import Array


class Line:
    """One feature's distinct values in order, to be cut into at most `most` clusters.

    Labels are per distinct value; `labels[line.of_hit]` gives each hit's. Equal values share a
    cluster, so a feature with few of them gets fewer clusters than were asked for.
    """

    def __init__(self, values: Array, most: int) -> None:
        self.points, self.of_hit, counts = np.unique(
            values, return_inverse=True, return_counts=True
        )
        self.weights = counts.astype(float)
        self._most = min(most, len(self.points))

    def k_means(self, count: int) -> Array:
        """The partition with the least sum of squares: the optimum, with no random start."""
        cuts = [len(self.points)]
        for starts in self._k_means_starts[1:count][::-1]:
            cuts.append(starts[cuts[-1]])
        return self._labels(np.array(cuts[1:], int))

    def ward(self, count: int) -> Array:
        return self._labels(self._ward_cuts[: count - 1])

    def gaussian_mixture(self, count: int) -> Array:
        """Started from k-means. A wide Gaussian may own both sides of a narrow one."""
        return kernels.mixture_labels(self.points, self.weights, self.k_means(count))

    def silhouette(self, labels: Array) -> float:
        return kernels.mean_silhouette(self.points, self.weights, labels)

    @cached_property
    def _k_means_starts(self) -> Array:
        return kernels.k_means_starts(self.points, self.weights, self._most)

    @cached_property
    def _ward_cuts(self) -> Array:
        """The gaps that close last, the very last first."""
        return np.argsort(-kernels.ward_costs(self.points, self.weights))[: self._most - 1] + 1

    def _labels(self, cuts: Array) -> Array:
        return np.bincount(cuts, minlength=len(self.points)).cumsum()


CLUSTERERS: dict[str, Callable[[Line, int], Array]] = {
    "k-means": Line.k_means,
    "ward": Line.ward,
    "gaussian-mixture": Line.gaussian_mixture,
}
