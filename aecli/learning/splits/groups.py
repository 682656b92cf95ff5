"""Holding out whole groups, with every stratum on both sides if there are strata."""

from collections.abc import Iterator

import numpy as np

from aecli.records.examples import Groups
from aecli.records.tables import Array

_DRAWS = 200


class Stratified:
    """Groups of hits, and the strata that occur in each. A group may have several."""

    def __init__(self, groups: Groups, strata: Array | None = None) -> None:
        self.has = np.ones((len(groups), 1), bool)
        if strata is not None:
            self.has = np.zeros((len(groups), int(strata.max()) + 1), bool)
            self.has[groups.of_hit, strata] = True
        self.groups_per_stratum = self.has.sum(axis=0)

    def covers_all_strata(self, chosen: Array) -> bool:
        return bool(self.has[chosen].any(axis=0).all())

    def hold_out(self, share: float, seed: int) -> Array | None:
        """Which groups to hold out, or None if no draw has every stratum on both sides."""
        for shuffled in self._shuffles(seed):
            held_out = np.zeros(len(self.has), bool)
            for alike in shuffled:
                held_out[alike[: min(max(round(len(alike) * share), 1), len(alike) - 1)]] = True
            if self.covers_all_strata(held_out) and self.covers_all_strata(~held_out):
                return held_out
        return None

    def deal(self, count: int, seed: int) -> Array:
        """Each group's fold, such that the other folds have every stratum if that can be had."""
        fold_of = np.empty(len(self.has), int)
        for shuffled in self._shuffles(seed):
            fold_of[np.concatenate(shuffled)] = np.arange(len(fold_of)) % count
            if all(self.covers_all_strata(fold_of != fold) for fold in range(count)):
                break
        return fold_of

    def _shuffles(self, seed: int) -> Iterator[list[Array]]:
        """Seeded shuffles of the groups, sorted by the rarest stratum that each has."""
        rarest = np.where(self.has, self.groups_per_stratum, np.inf).argmin(axis=1)
        random = np.random.default_rng(seed)
        for _ in range(_DRAWS):
            yield [random.permutation(np.flatnonzero(rarest == each)) for each in np.unique(rarest)]
