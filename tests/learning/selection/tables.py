"""Simulated feature tables whose right selection is known."""

import numpy as np

from aecli.records.examples import Examples

# Five classes' means and their scatter. Two-step selection keeps the first four features, drops
# the fifth for its clusters and the last for its means.
GRADED = {
    "absolute_energy_aj": ((9.5, 7.9, 6.0, 3.8, 1.6), 0.4),
    "duration_s": ((9.1, 6.1, 4.0, 2.5, 1.0), 0.4),
    "counts": ((7.0, 5.5, 4.0, 2.5, 1.0), 0.5),
    "amplitude_db": ((8.0, 6.8, 4.6, 3.4, 1.9), 0.5),
    "rise_time_s": ((8.0, 2.0, 2.0, 2.0, 6.0), 0.8),
    "kurtosis": ((6.5, 6.7, 6.9, 6.8, 6.6), 1.0),
}


def graded(hits, seed=0):
    """The columns of `GRADED`, and each hit's class."""
    random, y = np.random.default_rng(seed), np.arange(hits) % 5
    return {name: random.normal(np.array(means)[y], sd) for name, (means, sd) in GRADED.items()}, y


def examples(columns, y, ordered=True, stages=None):
    """Examples of four specimens that each have every class, unless `columns` says otherwise."""
    rows = np.arange(len(y))
    table = {"hit_id": rows, "specimen": rows * 4 // len(y), "time_s": rows * 1.0} | columns
    names, table["specimen"] = np.unique(table["specimen"].astype(str), return_inverse=True)
    classes = tuple(map(str, range(y.max() + 1)))
    return Examples(table, y, classes, rows, names, ordered, stages)
