"""Running totals and rates of hits, events, counts or energy. None looks past its own time."""

import math

import numpy as np

from aecli.records.tables import Array


def round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least)


def window_ends(count: int, fewest: int) -> Array:
    """After how many of `count` events to take a trailing window: every √k / 2, and at the end."""
    ends = np.arange(4 * math.isqrt(count) + 5) ** 2 // 16
    return np.append(np.unique(ends[(ends >= fewest) & (ends < count)]), count)


class RunningTotal:
    """The sum of an amount per hit, such as its energy, or with no `amounts` the number of hits.

    The times are in ascending order. A missing amount adds nothing.
    """

    def __init__(self, time_s: Array, amounts: Array | None = None) -> None:
        self._time_s = time_s
        self._sums = None if amounts is None else np.append(0, np.nancumsum(amounts, dtype=float))

    def before(self, at_s: Array) -> Array:
        """The total of the hits earlier than each time."""
        count = np.searchsorted(self._time_s, at_s)
        return count if self._sums is None else np.asarray(self._sums[count])

    def rate(self, at_s: Array, window_s: float) -> Array:
        """The amount per second in [t − window_s, t), for each time t."""
        return np.asarray((self.before(at_s) - self.before(at_s - window_s)) / window_s)
