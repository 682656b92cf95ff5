"""`filter`: the hits that meet some conditions, with labels renamed or merged."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from aecli import progress
from aecli.columns import HISTORY_FEATURES, IDENTITY, is_feature
from aecli.errors import AecliError, FileName, UsageError, concerning, listing, suggestion
from aecli.records.conditions import Comparison, Condition, Recode
from aecli.records.meta import Meta, Stage
from aecli.records.signals import Hits, HitSource
from aecli.records.tables import Array, Coded, Table, as_text, distinct, is_text, spelt_as
from aecli.settings.hits import FilterSettings
from aecli.store.atomic import check_output
from aecli.store.events import rewrite_hits
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile

if TYPE_CHECKING:
    from pandas import DataFrame

    from aecli.features.extractor import Extractor

log = logging.getLogger(__name__)

_CHOSEN = "hit_id in a table of chosen rows"  # as the file notes it, among its conditions


class HitFilter:
    """Applies the conditions batch by batch, in time order, and counts what each removes.

    `filter` and `monitor` both use it. `own` names the columns to take as the hits have them. By
    default these are the columns of the first batch, except features with no value. Any other
    column is computed as `extract` would, unless `meta` says that it has run.
    """

    def __init__(
        self, meta: Meta, conditions: Sequence[Condition], own: Sequence[str] | None = None
    ) -> None:
        self._conditions = {str(each): each for each in conditions}
        self._own, self._source_meta = own, meta
        self._extractor: Extractor | None = None
        # A choice of specimens is not noted: it leaves each specimen's hits as they were.
        folded = [each.in_lower_case() for each in conditions]
        noted = {str(each) for each in folded if each.columns != ["specimen"]}
        self.meta = replace(meta, filtering=sorted(noted.union(meta.filtering)))
        self.removed = dict.fromkeys(self._conditions, 0)  # of the hits that earlier ones kept
        self.failing = dict.fromkeys(self._conditions, 0)  # of all hits

    def push(self, hits: Hits) -> Hits:
        """Those of the next hits that meet every condition."""
        values, keep = self._values(hits), np.ones(len(hits), bool)
        for text, condition in self._conditions.items():
            holds = condition.holds(values)
            self.failing[text] += int(np.count_nonzero(~holds))
            self.removed[text] += int(np.count_nonzero(keep & ~holds))
            keep &= holds
        return hits if keep.all() else hits.take(np.flatnonzero(keep))

    def _values(self, hits: Hits) -> Table:
        if self._own is None:
            self._own = [
                name
                for name, column in hits.table.items()
                if not is_feature(name) or is_text(column) or np.isfinite(column).any()
            ]
        own = {name: hits.table[name] for name in self._own if name in hits.table}
        named = (name for each in self._conditions.values() for name in each.columns)
        lacking = [name.casefold() for name in named if not spelt_as(name, list(own))]
        if self._source_meta.extraction or not lacking:
            return hits.table
        from aecli.features.extractor import Extractor  # slow to import

        self._extractor = self._extractor or Extractor(self._source_meta, names=lacking)
        values = self._extractor.push(hits) | own
        if all(spelt_as(name, list(values)) for name in lacking):
            return values
        return Extractor(self._source_meta).push(hits) | own  # for the error to suggest from


def stored_columns(file: HitsFile) -> list[str]:
    """The columns to read as stored. In a hits file, an empty feature is extracted instead."""
    if file.kind != "hits":
        return file.columns
    return [name for name in file.columns if not is_feature(name) or file.has_values(name)]


@dataclass(frozen=True)
class Filtered:
    kind: str
    hits: int
    kept: int
    removed: dict[str, int]  # by condition, of the hits that the conditions before it left
    failing: dict[str, int]  # by condition, of all hits
    recoded: dict[str, int]  # by recode, of the hits kept


def filter(
    source: FileName,
    output: FileName,
    settings: FilterSettings = FilterSettings(),
    *,
    rows: "DataFrame | None" = None,
) -> Filtered:
    """Write the hits of `source` that meet every condition of `settings.keep`, then recode them.

    `source` holds hits, features or events, and `output` is of the same kind with all else that
    it had. In a hits file, a feature is the instrument's value or, if it has none, that of
    `extract`. `recent_…` features are computed again from the hits that are kept, so it does not
    matter to them whether `filter` runs before `extract` or after it.

    With `rows`, a part of what `read_table` gave, only the hits that it names are kept.
    """
    if not (settings.keep or settings.recode or rows is not None):
        raise UsageError("there is nothing to filter by", "Give --keep or --recode")
    conditions = [Condition.parse(text) for text in settings.keep]
    recodes = [Recode.parse(text) for text in settings.recode]
    check_output(output, [source])
    with HitsFile(source) as file, concerning(source):
        hit_filter = HitFilter(file.meta, conditions, stored_columns(file))
        recoder = _Recoder(file, recodes)
        batches: Iterable[Hits] = _kept(file, hit_filter, conditions)
        meta = recoder.described(hit_filter.meta)
        if rows is not None:
            batches = _among(batches, _chosen_ids(file, rows))
            meta = replace(meta, filtering=sorted({*meta.filtering, _CHOSEN}))
        if (conditions or rows is not None) and not set(HISTORY_FEATURES).isdisjoint(file.columns):
            batches = _with_new_history(batches)
        history = extend_history("filter", settings, [source], file.history)
        hits = HitSource(meta, map(recoder.apply, batches), file.side_tables())
        kept = rewrite_hits(output, file, hits, history)
        # A value that no hit has may be misspelt. It is no error, as other files may have it.
        named = _named(conditions, "==", "!=", "in") + [(one.column, one.old) for one in recodes]
        for absence in _absent_values(file, named):
            log.warning("%s.", absence)
    counts = hit_filter.removed, hit_filter.failing, recoder.counts
    return Filtered(file.kind, len(file), kept, *counts)


def _kept(file: HitsFile, hit_filter: HitFilter, conditions: Sequence[Condition]) -> Iterator[Hits]:
    has_hits: set[str] = set()
    with progress.task("Filtering", len(file)) as advance:
        for hits in file.batches():
            if len(kept := hit_filter.push(hits)):
                has_hits.update(distinct(kept.table["specimen"])[0].tolist())
                yield kept
            advance(len(hits))
    if not has_hits:
        failing = listing(f"{count:,} fail '{text}'" for text, count in hit_filter.failing.items())
        finding = f"none of its {len(file):,} hits would be left: {failing}"
        absent = _absent_values(file, _named(conditions, "==", "in"))
        raise AecliError(finding, next(absent, "Check the values and units with aecli export"))
    if emptied := sorted(set(file.coded("specimen").names.tolist()) - has_hits):
        log.info("No hit is left of %s.", listing(emptied))


def _chosen_ids(file: HitsFile, frame: "DataFrame") -> Array:
    from aecli.steps.frames import rows_in  # slow to import

    rows = rows_in(file, frame)
    if not (rows >= 0).any():
        remedy = "Choose them from read_table of this file, or of one made from it"
        raise AecliError(f"holds none of the {len(rows):,} chosen rows", remedy)
    return file.table(["hit_id"], np.unique(rows[rows >= 0]))["hit_id"]


def _among(batches: Iterable[Hits], ids: Array) -> Iterator[Hits]:
    found = False
    for hits in batches:
        if len(rows := np.flatnonzero(np.isin(hits.table["hit_id"], ids))):
            found = True
            yield hits.take(rows)
    if not found:
        raise AecliError("none of the chosen rows meets the conditions", "Change or leave out keep")


def _with_new_history(batches: Iterable[Hits]) -> Iterator[Hits]:
    from aecli.features.history import RecentActivity  # slow to import

    history = RecentActivity()
    for hits in batches:
        yield Hits(hits.table | history.push(hits.table), hits.waveforms)


class _Recoder:
    """Applies the recodes, and counts the hits that each changes."""

    def __init__(self, file: HitsFile, recodes: Sequence[Recode]) -> None:
        self._file = file
        self._by_column: dict[str, list[Recode]] = {}
        for recode in recodes:
            column = self._column(recode.column)
            others = self._by_column.setdefault(column, [])
            if any(other.applies_to(np.array([recode.old]))[0] for other in others):
                finding = f"--recode names the {column} '{recode.old}' twice"
                raise UsageError(finding, "Give each value one new name")
            others.append(replace(recode, column=column))
        self.counts = {str(recode): 0 for own in self._by_column.values() for recode in own}

    def _column(self, name: str) -> str:
        if not (column := spelt_as(name, self._file.columns)):
            labels = self._file.meta.labels
            remedy = suggestion(name, labels) if labels else "Add labels with aecli label"
            raise AecliError(f"has no label '{name}'", remedy)
        if column in IDENTITY or is_feature(column):
            remedy = "Recode a label. A specimen gets its name from aecli acquire --specimen"
            raise UsageError(f"'{column}' is not a label, and cannot be recoded", remedy)
        return column

    def described(self, meta: Meta) -> Meta:
        labels = list(dict.fromkeys([*meta.labels, *self._by_column]))
        if of_stages := self._by_column.get("stage"):
            meta = replace(meta, stages=_recoded_stages(meta.stages, of_stages))
        renamed = {
            column: [*meta.recoded.get(column, []), *(recode.old for recode in own)]
            for column, own in self._by_column.items()
        }
        return replace(meta, labels=labels, recoded=meta.recoded | renamed)

    def apply(self, hits: Hits) -> Hits:
        table = dict(hits.table)
        for name, recodes in self._by_column.items():
            for recode in recodes:
                self.counts[str(recode)] += int(recode.applies_to(as_text(table[name])).sum())
            table[name] = _recoded(table[name], recodes)
        return Hits(table, hits.waveforms)


def _recoded(column: Array, recodes: Iterable[Recode]) -> Array:
    """The column as text. Every recode sees the old values, so two can swap names."""
    values = Coded.of(column)
    names = values.names
    for recode in recodes:
        names = np.where(recode.applies_to(values.names), recode.new, names)
    return values.renamed(names).text()


def _recoded_stages(stages: Sequence[Stage], recodes: Iterable[Recode]) -> list[Stage]:
    """Neighbours that get the same name become one interval."""
    names = _recoded(np.array([stage.name for stage in stages], str), recodes).tolist()
    joined: list[Stage] = []
    for stage, name in zip(stages, names, strict=True):
        last = joined[-1] if joined else None
        if last and (last.specimen, last.name, last.end_s) == (stage.specimen, name, stage.start_s):
            joined[-1] = replace(last, end_s=stage.end_s)
        elif name:
            joined.append(replace(stage, name=name))
    return joined


def _named(conditions: Sequence[Condition], *operators: str) -> list[tuple[str, str]]:
    """The columns and values in the comparisons that have one of these operators."""
    comparisons = (each for condition in conditions for each in condition.comparisons)
    chosen = (each for each in comparisons if each.operator in operators)
    return [(each.column, value) for each in chosen for value in each.values if value]


def _absent_values(file: HitsFile, named: Iterable[tuple[str, str]]) -> Iterator[str]:
    """A sentence for each named value of a label that no hit has."""
    first = file.table(rows=slice(1))
    for name, value in named:
        if (column := spelt_as(name, file.columns)) and is_text(first[column]):
            present = file.coded(column).names
            if not Comparison(column, "==", (value,)).holds({column: present}).any():
                others = listing(present[present != ""].tolist()) or "none"
                yield f"No hit has the {column} '{value}'. Its values here: {others}"
