"""Giving hits the labels, the stage and the load of their specimen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from aecli.columns import STAGES
from aecli.errors import AecliError
from aecli.records.signals import Stage
from aecli.records.tables import Array, Table, as_text, row_count
from aecli.stages.alignment import Bursts
from aecli.stages.curves import LOADS
from aecli.stages.rule import Finding

STAGE = "stage"

_GAP_STEPS = 100
_GAP_SHARE = 0.05


@dataclass
class Labelling:
    """What the hits of one specimen get, and what that was found from."""

    specimen: str
    labels: dict[str, str] = field(default_factory=dict)
    stages: list[Stage] | None = None  # in time order; None leaves an earlier stage as it is
    curve: Table = field(default_factory=dict)  # regular, and on the AE clock
    clock_offset_s: float = 0.0
    finding: Finding | None = None
    bursts: Bursts = field(default_factory=Bursts)

    def load_at(self, name: str, time_s: Array) -> Array:
        """The curve's column `name` at each time, and NaN outside the curve or in a gap of it."""
        times = self.curve["time_s"]
        values = np.interp(time_s, times, self.curve[name], left=np.nan, right=np.nan)
        for start_s, end_s in self._gaps_s:
            values[(time_s > start_s) & (time_s < end_s)] = np.nan
        return values

    @cached_property
    def _gaps_s(self) -> list[tuple[float, float]]:
        """Where the curve pauses for longer than a press that logs slowly during a hold would."""
        times = self.curve["time_s"]
        steps = np.diff(times)
        longest = max(_GAP_STEPS * np.median(steps), _GAP_SHARE * (times[-1] - times[0]))
        return [(times[at], times[at + 1]) for at in np.flatnonzero(steps > longest)]


def intervals(specimen: str, starts_s: Mapping[str, float | None], end_s: float) -> list[Stage]:
    """The damage stages that have a start, each lasting until the next one's."""
    present = {name: start for name in STAGES if (start := starts_s.get(name)) is not None}
    ends = [*list(present.values())[1:], end_s]
    stages = [Stage(specimen, *each) for each in zip(present, present.values(), ends, strict=False)]
    for stage in stages:
        if stage.end_s <= stage.start_s:
            finding = (
                f"{stage.name} would start at {stage.start_s:g} s and end at {stage.end_s:g} s"
            )
            remedy = f"Give starts in order and within the curve, or --start-s {stage.name}=none"
            raise AecliError(finding, remedy)
    return stages


def interval_at(time_s: Array, stages: Sequence[Stage]) -> Array:
    """At each time, the index of its stage among `stages`, which are in time order, or -1."""
    ends = np.array([*(stage.end_s for stage in stages), -np.inf])
    latest = np.searchsorted([stage.start_s for stage in stages], time_s, side="right") - 1
    return np.where(time_s < ends[latest], latest, -1)


def labelled(table: Table, labellings: Mapping[str, Labelling]) -> Table:
    """`table` with the labelling of each hit's specimen applied."""
    table = {name: column.copy() for name, column in table.items()}
    for specimen, rows in rows_by_specimen(table).items():
        labelling, time_s = labellings[specimen], table["time_s"][rows]
        for name, value in ({"specimen": labelling.specimen} | labelling.labels).items():
            _put(table, name, rows if value else rows[:0], np.array(value))
        if labelling.stages is not None:
            names = np.array([*(stage.name for stage in labelling.stages), ""])
            _put(table, STAGE, rows, names[interval_at(time_s, labelling.stages)])
        for name in LOADS if labelling.curve else ():
            if name in labelling.curve:
                _put(table, name, rows, labelling.load_at(name, time_s))
            elif name in table:  # from an earlier curve
                _put(table, name, rows, np.array(np.nan))
    return table


def contradicted(table: Table, rows: Array, labels: Mapping[str, str]) -> Counter[str]:
    """By label, how many of `rows` already have another value for it."""
    return Counter(
        {
            name: int(np.count_nonzero(~np.isin(as_text(table[name][rows]), ["", value])))
            for name, value in labels.items()
            if value and name in table
        }
    )


def rows_by_specimen(table: Table) -> dict[str, Array]:
    specimens, codes, counts = np.unique(
        as_text(table["specimen"]), return_inverse=True, return_counts=True
    )
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1])
    return dict(zip(specimens.tolist(), groups, strict=True))


def _put(table: Table, name: str, rows: Array, values: Array) -> None:
    """Set `rows` of a column that may be new, or too narrow for `values`."""
    column = table[name] if name in table else np.full(row_count(table), np.nan)
    if values.dtype.kind == "U":
        column = as_text(column)
    table[name] = column.astype(np.result_type(column, values), copy=False)
    table[name][rows] = values
