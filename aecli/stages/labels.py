"""Giving hits the labels, the stage and the load of their specimen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from aecli.records.signals import Stage
from aecli.records.tables import Array, Table, as_text, row_count

STAGE = "stage"
LOADS = ("load_n", "stress_pa")


@dataclass
class Labelling:
    """What the hits of one specimen get."""

    specimen: str
    labels: dict[str, str] = field(default_factory=dict)
    stages: list[Stage] | None = None  # in time order; None leaves an earlier stage as it is
    load: Table = field(default_factory=dict)  # the curve, on the AE clock


def stage_at(time_s: Array, stages: Sequence[Stage]) -> Array:
    """The stage at each time, and "" outside all of `stages`, which are in time order."""
    names = np.array(["", *(stage.name for stage in stages)])
    ends = np.array([-np.inf, *(stage.end_s for stage in stages)])
    latest = np.searchsorted([stage.start_s for stage in stages], time_s, side="right")
    return names[np.where(time_s < ends[latest], latest, 0)]


def labelled(table: Table, labellings: Mapping[str, Labelling]) -> Table:
    """`table` with the labelling of each hit's specimen applied."""
    table = dict(table)
    for specimen, rows in rows_by_specimen(table).items():
        labelling, time_s = labellings[specimen], table["time_s"][rows]
        for name, value in ({"specimen": labelling.specimen} | labelling.labels).items():
            _put(table, name, rows if value else rows[:0], np.array(value))
        if labelling.stages is not None:
            _put(table, STAGE, rows, stage_at(time_s, labelling.stages))
        for name in LOADS:
            if name in (curve := labelling.load):
                load = np.interp(time_s, curve["time_s"], curve[name], left=np.nan, right=np.nan)
                _put(table, name, rows, load)
    return table


def rows_by_specimen(table: Table) -> dict[str, Array]:
    specimens, codes, counts = np.unique(
        as_text(table["specimen"]), return_inverse=True, return_counts=True
    )
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1])
    return dict(zip(specimens.tolist(), groups, strict=True))


def _put(table: Table, name: str, rows: Array, values: Array) -> None:
    """Set `rows` of a column that may be new, or too narrow for `values`."""
    column = table.get(name, np.full(row_count(table), np.nan))
    if values.dtype.kind == "U":
        column = as_text(column)
    table[name] = column.astype(np.result_type(column, values))
    table[name][rows] = values
