"""Choosing among options by their scores in folds, without chasing noise."""

from collections.abc import Sequence

import numpy as np

from aecli.learning.tasks.task import Task
from aecli.records.examples import Examples
from aecli.records.tables import Array

_FEWEST_UNITS = 8


def first_as_good(task: Task, held_out: Examples, decisions: Sequence[Array], errors: float) -> int:
    """The first option within some standard `errors` of the best, and with under twice its loss.

    Give the options in order of preference. With a dozen specimens the best of many is mostly the
    luckiest, and does worse on new ones than a plain default. The standard error is that of the
    difference from the best, over the specimens, or over runs of hits where those are few: √n ×
    the deviation of n such sums.
    """
    unit = held_out.specimens.of_hit
    if (specimens := len(held_out.specimens)) < _FEWEST_UNITS / 2:
        unit = np.arange(len(held_out)) * _FEWEST_UNITS // len(held_out) * specimens + unit
        unit = np.unique(unit, return_inverse=True)[1]
    losses = np.array([np.bincount(unit, task.losses(held_out.y, each)) for each in decisions])
    best = losses[losses.sum(axis=1).argmin()]
    excess = losses - best
    error = np.sqrt(excess.shape[1]) * excess.std(axis=1, ddof=min(excess.shape[1] - 1, 1))
    return int(np.argmax(excess.sum(axis=1) <= np.minimum(errors * error, best.sum()) + 1e-12))
