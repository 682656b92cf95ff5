"""K-means, Ward's linkage and a Gaussian mixture of one feature, in about n log n time.

In the kernels, `points` are distinct and ascending, and `weights` count the hits at each.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from aecli.compiled import kernel
from aecli.records.tables import Array

# As in scikit-learn's GaussianMixture, so that both stop at the same fit.
_EM_STEPS = 100
_EM_TOLERANCE = 1e-3
_ADDED_VARIANCE = 1e-6
_ADDED_WEIGHT = 10 * float(np.finfo(float).eps)


class Line:
    """One feature's distinct values in order, to be cut into at most `most` clusters.

    Labels are per distinct value; `labels[line.of_hit]` gives each hit's. Equal values share a
    cluster, so a feature with few of them gets fewer clusters than were asked for.
    """

    def __init__(self, values: Array, most: int) -> None:
        self.points, self.of_hit = np.unique(values, return_inverse=True)
        self.weights = np.bincount(self.of_hit).astype(float)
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
        """Started from k-means. A wide Gaussian may take both sides of a narrow one."""
        return mixture_labels(self.points, self.weights, self.k_means(count))

    def silhouette(self, labels: Array) -> float:
        return mean_silhouette(self.points, self.weights, labels)

    @cached_property
    def _k_means_starts(self) -> Array:
        return k_means_starts(self.points, self.weights, self._most)

    @cached_property
    def _ward_cuts(self) -> Array:
        """The gaps between points, starting with the one that Ward's linkage closes last."""
        return np.argsort(-ward_costs(self.points, self.weights))[: self._most - 1] + 1

    def _labels(self, cuts: Array) -> Array:
        return np.bincount(cuts, minlength=len(self.points)).cumsum()


CLUSTERERS: dict[str, Callable[[Line, int], Array]] = {
    "k-means": Line.k_means,
    "ward": Line.ward,
    "gaussian-mixture": Line.gaussian_mixture,
}


@kernel()
def k_means_starts(points: Array, weights: Array, most: int) -> Array:
    """[k, end] is where the last cluster starts in the best k + 1 clusters of points[:end].

    Minimising the sum of squares is the same as maximising Σ (cluster's sum)² / (its weight). The
    best start never moves left as `end` grows, so divide and conquer takes n log n for each k.
    """
    n = len(points)
    weight, total = np.zeros(n + 1), np.zeros(n + 1)
    weight[1:], total[1:] = np.cumsum(weights), np.cumsum(weights * points)
    starts = np.zeros((most, n + 1), np.int32)
    gain, next_gain = total**2 / weight, np.zeros(n + 1)
    for k in range(1, most):
        pending = [(n if k == most - 1 else k + 1, n, k, n - 1)]
        while pending:
            first_end, last_end, first_start, last_start = pending.pop()
            end = (first_end + last_end) // 2
            best, best_gain = first_start, -1.0
            for start in range(first_start, min(last_start + 1, end)):
                own = (total[end] - total[start]) ** 2 / (weight[end] - weight[start])
                if gain[start] + own > best_gain:
                    best, best_gain = start, gain[start] + own
            starts[k, end], next_gain[end] = best, best_gain
            if first_end < end:
                pending.append((first_end, end - 1, first_start, best))
            if end < last_end:
                pending.append((end + 1, last_end, best, last_start))
        gain, next_gain = next_gain, gain
    return starts


@kernel()
def ward_costs(points: Array, weights: Array) -> Array:
    """[i] is the rise in the sum of squares when Ward's linkage closes the gap after point i.

    On a line the cheapest merge is always between neighbours, and a merge makes no other one
    cheaper. So two clusters may merge as soon as each is the other's nearest, in one pass.
    """
    n = len(points)
    costs = np.empty(n - 1)
    weight, mean, first = np.append(weights, 1.0), np.append(points, np.inf), np.arange(n + 1)

    def cost(a: int, b: int) -> float:
        return float(weight[a] * weight[b] / (weight[a] + weight[b]) * (mean[b] - mean[a]) ** 2)

    # Clusters 0 to `top` form a stack whose merge costs fall towards the top. The clusters from
    # `ahead` on have yet to be pushed.
    top, ahead = 0, 1
    while top > 0 or ahead < n:
        if top > 0 and cost(top - 1, top) <= cost(top, ahead):
            left = top - 1
            costs[first[top] - 1] = cost(left, top)
            joint = weight[left] + weight[top]
            mean[left] += (mean[top] - mean[left]) * weight[top] / joint
            weight[left], top = joint, left
            if top > 0:  # put the merged cluster back, since its left neighbours may merge first
                ahead -= 1
                weight[ahead], mean[ahead], first[ahead] = weight[top], mean[top], first[top]
                top -= 1
        else:
            top += 1
            weight[top], mean[top], first[top] = weight[ahead], mean[ahead], first[ahead]
            ahead += 1
    return costs


@kernel(fastmath={"reassoc", "contract", "arcp"})
def mixture_labels(points: Array, weights: Array, start: Array) -> Array:
    """Each point's likeliest Gaussian, after expectation–maximisation from the labels `start`."""
    count, hits = start.max() + 1, weights.sum()
    labels, density = start.copy(), np.empty(count)
    mass = np.bincount(start, weights)
    first, second = np.bincount(start, weights * points), np.bincount(start, weights * points**2)
    likelihood, settled = -np.inf, False
    for _ in range(_EM_STEPS + 1):
        size = mass + _ADDED_WEIGHT
        mean = first / size
        precision = 1 / (second / size - mean**2 + _ADDED_VARIANCE)
        height = np.log(size / hits) + 0.5 * np.log(precision)
        mass[:], first[:], second[:] = 0, 0, 0
        earlier, likelihood = likelihood, 0.0
        for i in range(len(points)):
            x, best = points[i], 0
            for c in range(count):
                density[c] = height[c] - 0.5 * precision[c] * (x - mean[c]) ** 2
                best = c if density[c] > density[best] else best
            labels[i], peak, total = best, density[best], 0.0
            if settled:
                continue
            for c in range(count):
                density[c] = np.exp(density[c] - peak)
                total += density[c]
            likelihood += weights[i] * (peak + np.log(total)) / hits
            for c in range(count):
                share = weights[i] * density[c] / total
                mass[c] += share
                first[c] += share * x
                second[c] += share * x * x
        if settled:
            break
        settled = abs(likelihood - earlier) < _EM_TOLERANCE
    return labels


@kernel()
def mean_silhouette(points: Array, weights: Array, labels: Array) -> float:
    """The exact mean silhouette. It is 0 for a hit alone in its cluster, and for one cluster.

    A point's summed distance to a cluster follows from the weight and the sum of that cluster's
    points to its left, which one pass keeps up to date.
    """
    size, total = np.bincount(labels, weights), np.bincount(labels, weights * points)
    size_left, total_left = np.zeros(len(size)), np.zeros(len(size))
    score = 0.0
    for i in range(len(points)):
        x, own, inside, outside = points[i], labels[i], 0.0, np.inf
        for c in range(len(size)):
            distance = x * (2 * size_left[c] - size[c]) - (2 * total_left[c] - total[c])
            if c == own:
                inside = distance / (size[c] - 1)
            elif size[c] > 0:
                outside = min(outside, distance / size[c])
        if size[own] > 1 and 0 < outside < np.inf:
            score += weights[i] * (outside - inside) / max(inside, outside)
        size_left[own] += weights[i]
        total_left[own] += weights[i] * x
    return float(score / weights.sum())
