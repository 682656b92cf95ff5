"""Differences of set-up that could be mistaken for a difference between groups of specimens."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from aecli.records.tables import Array

Groups = Mapping[str, Collection[str]]  # the specimens of each class, or range of a number

_FEWEST_HITS = 15  # it takes this many to show where a specimen's amplitudes begin
FEWEST_FOR_AN_EDGE = 30  # hits
_STRAY_SHARE = 0.05  # this share of the hits may lie below a threshold
# A histogram's rise is the span from its 5th to its 25th percentile, divided by its interquartile
# range. It is 0.22 for amplitudes that fall off from a threshold, and 0.72 for a bell curve. A
# histogram has an edge if its rise is below 0.35, and also four standard errors below 0.72.
_STEEPEST_RISE, _BELL_RISE, _RISE_ERRORS = 0.35, 0.72, 4
# By chance, the 5th percentile may be too high by two standard errors plus this many of the mean
# gaps between neighbouring amplitudes.
_SPACINGS = 3
_LEAST_GAP = 0.2  # between two groups' shares of specimens with a setting


@dataclass(frozen=True)
class Floor:
    """Where a specimen's amplitudes begin."""

    lowest_db: float  # the 5th percentile, so that strays do not count
    least_db: float  # the lowest that the true percentile may be, allowing for chance

    @classmethod
    def of(cls, amplitude_db: Array) -> "Floor | None":
        """None with too few hits."""
        if len(known := amplitude_db[np.isfinite(amplitude_db)]) < _FEWEST_HITS:
            return None
        lowest, median = np.quantile(known, (_STRAY_SHARE, 0.5), method="lower").tolist()
        spacing = (median - lowest) / (0.5 - _STRAY_SHARE) / len(known)
        return cls(lowest, lowest - spacing * (2 * np.sqrt(_STRAY_SHARE * len(known)) + _SPACINGS))


def pile_up(amplitudes_db: Iterable[Array]) -> bool:
    """Whether the amplitudes of some specimens, taken together, show the edge of a threshold."""
    pooled = np.concatenate([*amplitudes_db])
    if len(known := pooled[np.isfinite(pooled)]) < FEWEST_FOR_AN_EDGE:
        return False
    lowest, low, third = np.quantile(known, (_STRAY_SHARE, 0.25, 0.75), method="lower")
    steepest = min(_STEEPEST_RISE, _BELL_RISE - _RISE_ERRORS / np.sqrt(len(known)))
    return bool(low - lowest < steepest * (third - low))


def lopsided(
    groups: Groups, some: Collection[str], others: Collection[str], weak: bool = False
) -> tuple[str, str] | None:
    """Two groups that a setting helps to tell apart, or None.

    The specimens in `some` have the setting, and those in `others` do not. For the rest it is not
    known. A single odd specimen cannot inflate a score, because it is not in the training set when
    it is scored. So the shares of specimens with the setting must differ between the groups by at
    least a half, or by over a fifth if at least two specimens are odd. A `weak` setting does not
    change the hits themselves, and counts only if the shares differ by over a half.
    """
    counts = {
        name: (len(set(some) & set(own)), len(set(others) & set(own)))
        for name, own in groups.items()
    }
    for one, other in itertools.permutations([name for name in counts if any(counts[name])], 2):
        gap = round(counts[one][0] / sum(counts[one]) - counts[other][0] / sum(counts[other]), 9)
        odd = np.add(counts[one], counts[other]).min()
        if gap > 0.5 or (not weak and (gap == 0.5 or (gap > _LEAST_GAP and odd > 1))):
            return one, other
    return None
