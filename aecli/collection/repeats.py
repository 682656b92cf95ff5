"""Finding the same hits under two names, which would put them on both sides of a split."""

import numpy as np

from aecli.records.tables import Array


def has_repeats(ids: Array) -> bool:
    in_order = np.sort(ids)
    return bool((in_order[1:] == in_order[:-1]).any())


def repeated_group(ids: Array, group: Array, fewest: int = 1) -> tuple[int, int] | None:
    """Two groups, later and earlier, that share `fewest` hits or more and most of the smaller one.

    A few equal identities mean nothing: the rows of a coarse table can be alike by chance.
    """
    _, first, same_as = np.unique(ids, return_index=True, return_inverse=True)
    first_group, sizes = group[first][same_as], np.bincount(group)
    repeated = first_group != group
    pairs, counts = np.unique([group[repeated], first_group[repeated]], axis=1, return_counts=True)
    for (later, earlier), count in zip(pairs.T, counts, strict=True):
        if count >= fewest and 2 * count > min(sizes[later], sizes[earlier]):
            return int(later), int(earlier)
    return None
