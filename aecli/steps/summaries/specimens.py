"""The rows that `summarize` makes of each specimen, of its stages, and of the groups within it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from aecli import limits, progress
from aecli.analysis import catalogue, quantities
from aecli.analysis.activity import even_band_edges
from aecli.analysis.checks import SpecimenFacts, channel_rows
from aecli.analysis.quantities import Emission, Quantities
from aecli.collection.hits import Collection
from aecli.errors import AecliError, concerning
from aecli.records.conditions import Condition
from aecli.records.location import EVENT_LABELS
from aecli.records.meta import Stage
from aecli.records.spellings import specimen_key
from aecli.records.tables import Array, Coded, numbers, row_count, table_of_rows, take
from aecli.settings.results import SummarizeSettings
from aecli.stages.labels import STAGE, stage_table
from aecli.stages.loading import Loading, stored_loadings

# Where a specimen has both hits and located events, these come from the events.
_OF_EVENTS = ("events", "event_rate_hz")


@dataclass
class SpecimenRows:
    name: str
    labels: dict[str, list[str]]  # the values of each label among its hits
    whole: Quantities
    stages: dict[str, Quantities]
    groups: dict[str, Quantities]  # by the value of the label `by`
    facts: SpecimenFacts


def specimen_rows(
    collections: Sequence[Collection], by: str, settings: SummarizeSettings
) -> list[SpecimenRows]:
    """The rows of each specimen. Those from its hits and from its events are merged."""
    found: dict[str, SpecimenRows] = {}
    edges_hz = _band_edges(collections, settings)
    for collection in sorted(collections, key=lambda each: each.kind == "events"):
        with concerning(*collection.paths):
            for rows in _of_collection(collection, by, settings, edges_hz):
                if (earlier := found.setdefault(specimen_key(rows.name), rows)) is rows:
                    continue
                if collection.kind != "events":
                    finding = f"specimen {rows.name} is given both as hits and as features"
                    raise AecliError(finding, "Give only one of them")
                _add_events(earlier, rows)
    return list(found.values())


def _band_edges(
    collections: Sequence[Collection], settings: SummarizeSettings
) -> Sequence[float] | None:
    """The same bands for every specimen, or None if no hit has a peak frequency."""
    name = "peak_frequency_hz"
    peaks_hz = np.concatenate([each.numbers([name]).get(name, []) for each in collections])
    if not np.isfinite(peaks_hz).any():
        return None
    return settings.band_edges_hz or even_band_edges(peaks_hz)


def _add_events(hits: SpecimenRows, events: SpecimenRows) -> None:
    def merged(of_hits: Quantities, of_events: Quantities) -> Quantities:
        kept = {k: v for k, v in of_hits.items() if k not in _OF_EVENTS and not np.isnan(v)}
        return of_hits | of_events | kept

    hits.labels = events.labels | {name: own for name, own in hits.labels.items() if own}
    hits.whole = merged(hits.whole, events.whole)
    hits.facts.of_sensors = events.facts.of_sensors  # the other checks use its hits
    for parts, others in ((hits.stages, events.stages), (hits.groups, events.groups)):
        parts |= {name: merged(parts.get(name, {}), row) for name, row in others.items()}


def _of_collection(
    hits: Collection, by: str, settings: SummarizeSettings, edges_hz: Sequence[float] | None
) -> Iterator[SpecimenRows]:
    are_events = hits.kind == "events"
    names = [*quantities.NUMBERS, "hits" if are_events else "background_db"]
    table = hits.numbers([*names, *catalogue.PLACES * catalogue.has_places(hits.columns)])
    texts = {name: hits.coded(name) for name in EVENT_LABELS if name in hits.labels}
    labels = {name: hits.coded(name) for name in [*hits.labels, *filter(None, [by])]}
    stage, loadings = hits.coded(STAGE), stored_loadings(hits.side_table)
    by_specimen, files = hits.rows_by_specimen(), hits.file_of_row()
    for name in progress.track(by_specimen, "Summarizing", len(by_specimen)):
        rows = by_specimen[name] if len(by_specimen) > 1 else slice(None)  # a slice copies nothing
        own = take(table, rows) | {key: column.take(rows).text() for key, column in texts.items()}
        geometry, loading = hits.geometries.get(name), loadings.get(name)
        emission = Emission(
            own, settings, edges_hz, are_events, geometry.shape if geometry else None
        )
        distinct = dict.fromkeys(each for each in hits.stages if each.specimen == name)
        intervals = sorted(distinct, key=lambda each: each.start_s)

        whole = emission.quantities(None, emission.duration_s())
        stages = _of_stages(emission, stage.take(rows), intervals, loading, whole["hits"])
        groups = {}
        if by.casefold() == STAGE:
            groups = dict(stages)
        elif by:
            groups = _of_groups(emission, labels[by].take(rows), by, whole)
        whole |= quantities.of_curve(loading, intervals) if loading else {}

        conditions = hits.metas[files[rows][0]].filtering
        facts = SpecimenFacts(
            rows=row_count(own),
            unstaged=_unstaged(stage.take(rows), numbers(own, "time_s"), intervals, loading),
            channels={} if are_events else table_of_rows(channel_rows(own)),
            channels_chosen=any("channel" in Condition.parse(c).columns for c in conditions),
            of_sensors=geometry.sensor_findings() if geometry else [],
            loading=loading,
        )
        values = {key: _values(column.take(rows)) for key, column in labels.items()}
        yield SpecimenRows(name, values, whole, stages, groups, facts)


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
    """Each stage's row. A stage without intervals lasts from its first hit to its last."""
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
    """The row of each group within a specimen, such as a cluster. Rates are over the whole test."""
    values = _values(label)
    limits.check(len(values), limits.CLASSES, f"values of {by} in a specimen", "Name a label")
    found = {}
    for value in values:
        chosen = _having(label, value)
        row = whole if chosen.all() else emission.quantities(chosen, whole["duration_s"])
        found[value] = row | {"share_of_hits": row["hits"] / (whole["hits"] or np.nan)}
        del found[value]["duration_s"]
    return found


def _unstaged(
    stage: Coded, time_s: Array, intervals: Sequence[Stage], loading: Loading | None
) -> int | None:
    """The number of hits that lack a stage, or None if the specimen has no stages or curve.

    A cyclic test has no stages before its peak. For it, only hits outside the load curve count.
    """
    if loading and all(each.name == "post_peak" for each in intervals):
        first_s, last_s = loading.curve["time_s"][[0, -1]]
        return int(np.count_nonzero((time_s < first_s) | (time_s > last_s)))
    lacking = _having(stage, "")
    return int(np.count_nonzero(lacking)) if intervals or not lacking.all() else None
