"""Alarms: conditions on a specimen's hits that must hold for some time before they count."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from aecli.records.conditions import Comparison, Condition
from aecli.records.tables import Array, Table, is_text

PREDICTED = ("predicted", "probability_")  # the names of a model's columns begin with these
APPLICABLE = "applicable"

_ROUNDING = 1e-9  # the relative rounding error that a sum of pauses may have


@dataclass(frozen=True)
class Alarm:
    condition: str
    time_s: float  # of the hit that raised it
    since_s: float  # of the first hit in a row that met the condition
    row: int  # of that hit, in the table that was pushed


class Alarms:
    """Watches one specimen's hits, pushed in time order. How they are batched does not matter.

    An alarm is raised once all hits for `hold_s` have met its condition. A pause between two hits
    counts as at most half of `hold_s`, so hits at three or more times are needed. Thus two stray
    hits in a quiet test raise no alarm, but a slow series of hits does. The alarm is cleared once
    the hits have failed the condition for as long, and can then be raised again. A hit with no
    value is ignored, and so is a prediction for which the model is not `applicable`.
    """

    def __init__(self, conditions: Sequence[Condition], hold_s: float) -> None:
        self._watches = [_Watch(condition, hold_s) for condition in dict.fromkeys(conditions)]

    def push(self, hits: Table) -> list[Alarm]:
        """The alarms that these hits raise. They need `time_s` and the conditions' columns."""
        raised = [alarm for watch in self._watches for alarm in watch.push(hits)]
        return sorted(raised, key=lambda alarm: alarm.row)

    @property
    def raised(self) -> list[str]:
        """The conditions whose alarm is on."""
        return [str(watch.condition) for watch in self._watches if watch.is_on]


class _Watch:
    def __init__(self, condition: Condition, hold_s: float) -> None:
        self.condition, self.is_on = condition, False
        self._hold_s = hold_s
        self._met: bool | None = None  # whether the latest hit met the condition
        self._since_s = np.nan  # all hits from this time on had that same outcome
        self._latest_s, self._held_s = np.nan, 0.0  # the latest hit's time, and `_hold` at it

    def push(self, hits: Table) -> list[Alarm]:
        comparisons = self.condition.comparisons
        known = np.array([_is_known(each, hits) for each in comparisons])
        met = (known & [each.holds(hits) for each in comparisons]).any(axis=0)
        rows = np.flatnonzero(met | known.all(axis=0))
        met, times_s, alarms = met[rows], hits["time_s"][rows], []
        changes = np.flatnonzero(met[1:] != met[:-1]) + 1
        for first, end in pairwise([0, *changes.tolist(), len(met)] if len(met) else []):
            if met[first] != self._met:
                self._met, self._since_s = bool(met[first]), float(times_s[first])
                self._latest_s, self._held_s = self._since_s, 0.0
            if self._met == self.is_on:
                continue
            held = self._hold(times_s[first:end]) >= self._hold_s * (1 - _ROUNDING)
            if held.any():
                self.is_on, at = not self.is_on, first + int(held.argmax())
                if self.is_on:
                    time_s, row = float(times_s[at]), int(rows[at])
                    alarms.append(Alarm(str(self.condition), time_s, self._since_s, row))
        return alarms

    def _hold(self, times_s: Array) -> Array:
        """How long the state has held at each of its next hits: Σ min(pause, hold / 2), in s."""
        reached_s = np.fmax.accumulate(np.append(self._latest_s, times_s))
        pauses_s = np.nan_to_num(np.diff(reached_s)).clip(max=self._hold_s / 2)
        held_s: Array = np.cumsum(np.append(self._held_s, pauses_s))[1:]
        self._latest_s, self._held_s = reached_s[-1], held_s[-1]
        return held_s


def _is_known(comparison: Comparison, hits: Table) -> Array:
    """Which hits have a value to compare. A test for a missing value applies to all hits."""
    column = hits[comparison.column]
    known: Array = column != "" if is_text(column) else ~np.isnan(column)
    if comparison.operator in ("==", "in"):
        known |= any(value.casefold() in ("", "nan") for value in comparison.values)
    if APPLICABLE in hits and comparison.column.startswith(PREDICTED):
        known &= hits[APPLICABLE] == 1
    return known
