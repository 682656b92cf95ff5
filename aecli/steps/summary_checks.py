"""For `summarize`: what the checks need from the hits, and the summary with their findings."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from aecli.analysis import channels
from aecli.analysis.checks import Facts, checks, shape_of_rise
from aecli.collection.hits import Collection, geometry_of
from aecli.records.conditions import Condition
from aecli.records.spellings import specimen_key
from aecli.records.summary import Summary
from aecli.records.tables import Array, Table, numbers, stacked, table_of_rows, take
from aecli.stages.curves import load_column
from aecli.stages.labels import STAGE
from aecli.stages.loading import ClockOffset, Loading, stored_loadings


def with_checks(
    summary: Summary, collections: Sequence[Collection], left_out: Mapping[str, str]
) -> Summary:
    """A specimen that comes both as hits and as events is checked by its hits."""
    spelt = {specimen_key(name): name for name in summary.specimens["specimen"].tolist()}
    facts: dict[str, Facts] = {}
    of_channels: dict[str, Table] = {}
    shapes: dict[str, Table] = {}
    empty: dict[str, str] = {}
    for hits in sorted(collections, key=lambda each: each.kind == "events"):
        table, stage = hits.numbers(channels.COLUMNS), hits.coded(STAGE)
        loadings, files = stored_loadings(hits.side_table), hits.file_of_row()
        for own_name, rows in hits.rows_by_specimen().items():
            if (name := spelt[specimen_key(own_name)]) in facts:
                continue
            own, loading = take(table, rows), loadings.get(own_name)
            if hits.kind != "events" and (found := table_of_rows(channels.channel_rows(own))):
                of_channels[name] = found
            if loading and (shape := shape_of_rise(loading.curve)):
                shapes[name] = shape
            stages = {each.name for each in hits.stages if each.specimen == own_name}
            staged = (stage.names != "")[stage.codes[rows]]
            conditions = hits.metas[files[rows[0]]].filtering
            facts[name] = Facts(
                rows=len(rows),
                unstaged=_unstaged(staged, numbers(own, "time_s"), stages, loading),
                channels_chosen=any("channel" in Condition.parse(c).columns for c in conditions),
                clock=loading.clock if loading else ClockOffset(),
                loads=_digest(loading.curve) if loading else b"",
            )
        if hits.kind != "events":
            unused = set(range(len(hits.paths))).difference(np.unique(files).tolist())
            empty |= {hits.paths[index].stem: "Its file has no hits." for index in sorted(unused)}
    summary = replace(
        summary, channels=stacked("specimen", of_channels), shapes=stacked("specimen", shapes)
    )
    of_sensors = [
        (name, *finding)
        for hits in collections
        for name in facts
        if (geometry := geometry_of(hits, name))
        for finding in geometry.sensor_findings()
    ]
    return replace(summary, checks=checks(summary, facts, of_sensors, {**left_out, **empty}))


def _digest(curve: Table) -> bytes:
    return hashlib.sha256(curve[load_column(curve)].tobytes()).digest()


def _unstaged(
    staged: Array, time_s: Array, stages: set[str], loading: Loading | None
) -> int | None:
    """The hits that lack a stage, or None if the specimen has nothing to give them one.

    A cyclic test rightly has no stage before its peak, so there only hits outside the curve count.
    """
    if loading and stages <= {"post_peak"}:
        first_s, last_s = loading.curve["time_s"][[0, -1]]
        return int(np.count_nonzero((time_s < first_s) | (time_s > last_s)))
    return int(np.count_nonzero(~staged)) if stages or staged.any() else None
