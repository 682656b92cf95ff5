"""Giving hits the labels, the stage and the load of their specimen."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from aecli.columns import STAGES
from aecli.errors import AecliError
from aecli.records.meta import Stage
from aecli.records.tables import Array, Coded, Table, as_text, row_count
from aecli.stages.boundaries import Finding
from aecli.stages.bursts import BinnedEvents
from aecli.stages.loading import FROM_CURVE, Loading

STAGE = "stage"


@dataclass
class Labelling:
    """The labels, stages and load for one specimen's hits, and the evidence for the stages."""

    specimen: str
    labels: dict[str, str] = field(default_factory=dict)
    stages: list[Stage] | None = None  # in time order; None leaves an earlier stage as it is
    loading: Loading | None = None
    finding: Finding | None = None
    activity: BinnedEvents = field(default_factory=BinnedEvents)


def intervals(specimen: str, starts_s: Mapping[str, float | None], end_s: float) -> list[Stage]:
    """The damage stages that have a start, each lasting until the next one's."""
    present = {name: start for name in STAGES if (start := starts_s.get(name)) is not None}
    ends = [*list(present.values())[1:], end_s]
    stages = [Stage(specimen, *each) for each in zip(present, present.values(), ends, strict=False)]
    for stage in stages:
        if stage.end_s <= stage.start_s:
            times = f"start at {stage.start_s:g} s and end at {stage.end_s:g} s"
            remedy = f"Give starts in order and within the curve, or --start-s {stage.name}=none"
            raise AecliError(f"{stage.name} would {times}", remedy)
    return stages


def interval_at(time_s: Array, stages: Sequence[Stage]) -> Array:
    """At each time, the index of its stage among `stages`, which are in time order, or -1."""
    ends = np.array([*(stage.end_s for stage in stages), -np.inf])
    latest = np.searchsorted([stage.start_s for stage in stages], time_s, side="right") - 1
    return np.where(time_s < ends[latest], latest, -1)


def stage_table(stages: Sequence[Stage], loading: Loading | None) -> Table:
    """A row for each of a specimen's stages, with its starting load as a share of the peak."""
    starts_s = np.array([stage.start_s for stage in stages])
    return {
        "specimen": np.array([stage.specimen for stage in stages]),
        "stage": np.array([stage.name for stage in stages]),
        "start_s": starts_s,
        "end_s": np.array([stage.end_s for stage in stages]),
        "start_load_share": loading.share_at(starts_s) if loading else np.full(len(stages), np.nan),
    }


def labelled(table: Table, labellings: Mapping[str, Labelling], labels: Collection[str]) -> Table:
    """`table` with the labelling of each hit's specimen applied.

    A user's label, such as `cycle` for freeze-thaw cycles, is not replaced by the curve's column.
    """
    table = {name: column.copy() for name, column in table.items()}
    for specimen, rows in rows_by_specimen(table).items():
        labelling, time_s = labellings[specimen], table["time_s"][rows]
        for name, value in ({"specimen": labelling.specimen} | labelling.labels).items():
            _put(table, name, rows if value else rows[:0], np.array(value))
        if labelling.stages or (labelling.stages is not None and STAGE in table):
            names = np.array([*(stage.name for stage in labelling.stages or []), ""])
            _put(table, STAGE, rows, names[interval_at(time_s, labelling.stages or [])])
        if loading := labelling.loading:
            own = {name: table[name][rows] for name in ("time_s", *loading.own_signs)}
            columns = loading.columns(own)
            for name in FROM_CURVE:
                # An earlier curve's values must not stay beside the new one's.
                if name not in labels and (name in columns or name in table):
                    _put(table, name, rows, columns.get(name, np.array(np.nan)))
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
    return Coded.of(table["specimen"]).rows_by_name()


def _put(table: Table, name: str, rows: Array, values: Array) -> None:
    """Set `rows` of a column that may be new, or too narrow for `values`."""
    column = table[name] if name in table else np.full(row_count(table), np.nan)
    if values.dtype.kind == "U" or column.dtype.kind == "U":
        column, values = as_text(column), as_text(np.atleast_1d(values))
    table[name] = column.astype(np.result_type(column, values), copy=False)
    table[name][rows] = values
