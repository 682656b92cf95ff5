"""For `summarize`: the rows of each specimen, of its stages, and of the groups within it.

For `summarize`: what the checks need from the hits, and the summary with their findings.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aecli import limits, progress
from aecli.analysis import catalogue, quantities
from aecli.analysis.checks import CHANNEL_COLUMNS, Facts, channel_rows, checks, shape_of_rise
from aecli.analysis.quantities import Emission, Quantities, Rules
from aecli.collection.hits import Collection, geometry_of
from aecli.errors import AecliError, concerning
from aecli.records.conditions import Condition
from aecli.records.location import EVENT_LABELS
from aecli.records.meta import Stage
from aecli.records.spellings import specimen_key
from aecli.records.summary import Summary
from aecli.records.tables import Array, Coded, Table, numbers, stacked, table_of_rows, take
from aecli.stages.curves import load_column
from aecli.stages.labels import STAGE, stage_table
from aecli.stages.loading import ClockOffset, Loading, stored_loadings

# Where a specimen has both hits and located events, these come from the events.
_OF_EVENTS = ("events", "event_rate_hz")


@dataclass
class SpecimenRows:
    name: str
    are_events: bool
    labels: dict[str, list[str]]  # the values of each label among its hits
    whole: Quantities
    stages: dict[str, Quantities] = field(default_factory=dict)
    groups: dict[str, Quantities] = field(default_factory=dict)  # by the value of the label `by`


def specimen_rows(
    collections: Sequence[Collection], by: str | None, rules: Rules
) -> list[SpecimenRows]:
    """Each specimen once, though it may come both as hits and as events."""
    found: dict[str, SpecimenRows] = {}
    for collection in sorted(collections, key=lambda each: each.kind == "events"):
        with concerning(*collection.paths):
            for rows in _of_collection(collection, by, rules):
                earlier = found.setdefault(specimen_key(rows.name), rows)
                if earlier is not rows and not rows.are_events:
                    finding = f"specimen {rows.name} is given both as hits and as features"
                    raise AecliError(finding, "Give only one of them")
                if earlier is not rows:
                    _add_events(earlier, rows)
    return list(found.values())


def _add_events(hits: SpecimenRows, events: SpecimenRows) -> None:
    def merged(of_hits: Quantities, of_events: Quantities) -> Quantities:
        kept = {k: v for k, v in of_hits.items() if k not in _OF_EVENTS and not np.isnan(v)}
        return of_hits | of_events | kept

    hits.labels = events.labels | {name: own for name, own in hits.labels.items() if own}
    hits.whole = merged(hits.whole, events.whole)
    for parts, others in ((hits.stages, events.stages), (hits.groups, events.groups)):
        parts |= {name: merged(parts.get(name, {}), row) for name, row in others.items()}


def _of_collection(hits: Collection, by: str | None, rules: Rules) -> Iterator[SpecimenRows]:
    are_events = hits.kind == "events"
    names = [name for name in quantities.NUMBERS if are_events or name != "hits"]
    table = hits.numbers(
        [*names, *catalogue.PLACES] if catalogue.has_places(hits.columns) else names
    )
    texts = {name: hits.coded(name) for name in EVENT_LABELS if name in hits.labels}
    labels = {name: hits.coded(name) for name in [*hits.labels, *filter(None, [by])]}
    stage, loadings = hits.coded(STAGE), stored_loadings(hits.side_table)
    by_specimen = hits.rows_by_specimen()
    for name in progress.track(by_specimen, "Summarizing", len(by_specimen)):
        rows = by_specimen[name] if len(by_specimen) > 1 else slice(None)  # a slice copies nothing
        own = take(table, rows) | {key: column.take(rows).text() for key, column in texts.items()}
        geometry = geometry_of(hits, name)
        emission = Emission(own, rules, are_events, geometry.shape if geometry else None)
        loading = loadings.get(name)
        stages = {each: None for each in hits.stages if each.specimen == name}
        intervals = sorted(stages, key=lambda each: each.start_s)
        whole = emission.quantities(None, emission.duration_s())
        found = SpecimenRows(
            name,
            are_events,
            {key: _values(column.take(rows)) for key, column in labels.items()},
            whole | (quantities.of_curve(loading, intervals) if loading else {}),
            _of_stages(emission, stage.take(rows), intervals, loading, whole["hits"]),
        )
        if by and by.casefold() == STAGE:
            found.groups = dict(found.stages)
        elif by:
            found.groups = _of_groups(emission, labels[by].take(rows), by, whole)
        yield found


def _values(label: Coded) -> list[str]:
    return [name for name in label.names[np.unique(label.codes)].tolist() if name]


def _having(label: Coded, value: str) -> Array:
    return np.asarray((label.names == value)[label.codes])


def _of_stages(
    emission: Emission,
    stage: Coded,
    intervals: Sequence[Stage],
    loading: Loading | None,
    hits: float,
) -> dict[str, Quantities]:
    """A stage lasts as long as its intervals or, if it is only a label, as its hits."""
    names = dict.fromkeys([*(each.name for each in intervals), *_values(stage)])
    limits.check(len(names), limits.CLASSES, "stages", "Check the column stage")
    found = {}
    for name in names:
        chosen, row = _having(stage, name), {}
        duration_s = emission.duration_s(chosen)
        if own := [each for each in intervals if each.name == name]:
            bounds = stage_table(own, loading)
            duration_s = float(np.sum(bounds["end_s"] - bounds["start_s"]))
            row = {"start_s": own[0].start_s, "end_s": own[-1].end_s}
            row["start_load_share"] = bounds["start_load_share"][0]
        row |= emission.quantities(chosen, duration_s)
        found[name] = row | {"share_of_hits": row["hits"] / (hits or np.nan)}
    return found


def _of_groups(
    emission: Emission, label: Coded, by: str, whole: Quantities
) -> dict[str, Quantities]:
    """A group within a specimen, such as a cluster, has its rate over the whole test."""
    values = _values(label)
    limits.check(len(values), limits.CLASSES, f"values of {by} in a specimen", "Name a label")
    found = {}
    for value in values:
        chosen = _having(label, value)
        row = whole if chosen.all() else emission.quantities(chosen, whole["duration_s"])
        found[value] = row | {"share_of_hits": row["hits"] / (whole["hits"] or np.nan)}
        del found[value]["duration_s"]
    return found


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
        table, stage = hits.numbers(CHANNEL_COLUMNS), hits.coded(STAGE)
        loadings, files = stored_loadings(hits.side_table), hits.file_of_row()
        for own_name, rows in hits.rows_by_specimen().items():
            if (name := spelt[specimen_key(own_name)]) in facts:
                continue
            own, loading = take(table, rows), loadings.get(own_name)
            if hits.kind != "events" and (found := table_of_rows(channel_rows(own))):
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
