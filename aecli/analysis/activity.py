"""Hit rate and cumulative energy against time."""

import math

import numpy as np

from aecli.records.tables import Array, Table


def round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least)


def activity(time_s: Array, energy: Array, bin_s: float) -> Table:
    """For each bin of `bin_s`: its hits, their rate, and the sum of `energy` up to its end.

    Hits with no time are left out, and a missing energy adds nothing.
    """
    timed = np.isfinite(time_s)
    number = np.floor(time_s[timed] / bin_s).astype(np.int64)
    first = number.min()
    hits = np.bincount(number - first)
    released = np.bincount(number - first, np.where(np.isfinite(energy), energy, 0)[timed])
    edges = (first + np.arange(len(hits) + 1)) * bin_s
    return {
        "start_s": edges[:-1],
        "end_s": edges[1:],
        "hits": hits,
        "hit_rate_hz": hits / bin_s,
        "cumulative": np.cumsum(released),
    }
