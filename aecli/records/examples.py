"""Labelled hits, as selectors and classifiers see them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from aecli.records.learning import Fitted
from aecli.records.signals import Stage, Waveforms
from aecli.records.tables import Array, Table, take

Fold = tuple[Array, Array]  # ascending indices of the rows that train and of those held out


def _no_waveforms(rows: Array) -> Iterator[Waveforms]:
    return iter(())


@dataclass(frozen=True)
class Examples:
    table: Table  # hit_id, specimen, channel, time_s and the input columns
    y: Array  # indices into `classes`
    classes: tuple[str, ...]
    rows: Array  # where each stands among all the hits of the input files, ascending
    ordered: bool = False  # the classes are numbers or stages
    stages: tuple[Stage, ...] | None = None  # None unless the target is the stage
    read_waveforms: Callable[[Array], Iterator[Waveforms]] = _no_waveforms

    def __len__(self) -> int:
        return len(self.y)

    def take(self, which: Array) -> "Examples":
        """The examples at a mask or at ascending indices."""
        return replace(self, table=take(self.table, which), y=self.y[which], rows=self.rows[which])

    def sample(self, most: int, seed: int) -> "Examples":
        """At most `most` examples, drawn so that rare classes keep as many as they can."""
        if len(self) <= most:
            return self
        shuffled = np.random.default_rng(seed).permutation(len(self))
        rank = np.empty(len(self), int)
        for index, count in enumerate(self.class_counts):
            rank[self.y[shuffled] == index] = np.arange(count)
        return self.take(np.sort(shuffled[np.argsort(rank, kind="stable")[:most]]))

    @property
    def class_counts(self) -> Array:
        return np.bincount(self.y, minlength=len(self.classes))

    def waveforms(self) -> Iterator[Waveforms]:
        """The examples' waveforms in order, in batches of bounded size."""
        return self.read_waveforms(self.rows)


@dataclass(frozen=True)
class Trained:
    """A classifier, and the scores that it (or its like) gave hits that had not trained it."""

    fitted: Fitted
    held_out_scores: Array  # (hits, classes); the largest wins
    held_out_y: Array


class Checkpoints(Protocol):
    """Where one training run keeps its state, to go on after a kill."""

    def load(self) -> Fitted | None:
        """The last state that this same run saved, if any."""

    def save(self, state: Callable[[], Fitted]) -> None:
        """Offer the state after an epoch. It is built and written only if one is due."""
