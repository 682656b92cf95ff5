"""`filter`: the hits that meet some conditions, with labels renamed or merged."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aecli import progress
from aecli.collection.members import Member
from aecli.columns import HISTORY_FEATURES, IDENTITY, is_feature
from aecli.errors import AecliError, FileName, UsageError, concerning, listing, suggestion
from aecli.records.conditions import Condition
from aecli.records.meta import Meta
from aecli.records.recoding import Recode, recoded, recoded_stages
from aecli.records.signals import Hits, HitSource
from aecli.records.tables import Array, Table, as_text, distinct, is_text, spelt_as
from aecli.settings.filter import FilterSettings
from aecli.store.atomic import check_output
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile
from aecli.store.rewrite import rewrite_hits

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Filtered:
    kind: str
    hits: int
    kept: int
    removed: dict[str, int]  # by condition, of the hits that the conditions before it left
    failing: dict[str, int]  # by condition, of all hits
    recoded: dict[str, int]  # by recode, of the hits kept


def filter(source: FileName, output: FileName, settings: FilterSettings) -> Filtered:
    """Write the hits of `source` that meet every condition of `settings.keep`, then recode them.

    `source` holds hits, features or events, and `output` is of the same kind with all else that
    it had. In a hits file, a feature is the instrument's value or, if it has none, that of
    `extract`. `recent_…` features are computed again from the hits that are kept, so it does not
    matter to them whether `filter` runs before `extract` or after it.
    """
    if not (settings.keep or settings.recode):
        raise UsageError("there is nothing to filter by", "Give --keep or --recode")
    conditions = [Condition.parse(text) for text in settings.keep]
    recodes = [Recode.parse(text) for text in settings.recode]
    check_output(output, [source])
    with HitsFile(source) as file, concerning(source):
        keeper = _Keeper(file, conditions)
        recoder = _Recoder(file, recodes)
        batches: Iterable[Hits] = keeper.batches()
        if conditions and not set(HISTORY_FEATURES).isdisjoint(file.columns):
            batches = _with_new_history(batches)
        meta = recoder.described(keeper.described(file.meta))
        history = extend_history("filter", settings, [source], file.history)
        hits = HitSource(meta, map(recoder.apply, batches), file.side_tables())
        kept = rewrite_hits(output, file, hits, history)
        recoder.warn_of_unused()
    return Filtered(file.kind, len(file), kept, keeper.removed, keeper.failing, recoder.counts)


class _Keeper:
    """Applies the conditions, and counts what each removes."""

    def __init__(self, file: HitsFile, conditions: Sequence[Condition]) -> None:
        self._file = file
        named = (replace(each, column=self._column(each.column)) for each in conditions)
        self._conditions = {str(each): each for each in named}
        self.removed = dict.fromkeys(self._conditions, 0)
        self.failing = dict.fromkeys(self._conditions, 0)

    def _column(self, name: str) -> str:
        known = self._file.columns
        if not spelt_as(name, known) and self._file.kind == "hits":
            known = Member(self._file.path).columns
        if not (column := spelt_as(name, known)):
            raise AecliError(f"has no column '{name}'", suggestion(name, known))
        return column

    def described(self, meta: Meta) -> Meta:
        """A choice of specimens is not noted: it leaves each specimen's hits as they were."""
        noted = {text for text, each in self._conditions.items() if each.column != "specimen"}
        return replace(meta, filtering=sorted(noted.union(meta.filtering)))

    def batches(self) -> Iterator[Hits]:
        had_hits: set[str] = set()
        has_hits: set[str] = set()
        with progress.task("Filtering", len(self._file)) as advance:
            for hits, values in self._with_values():
                keep = self._passing(values, len(hits))
                had_hits.update(distinct(hits.table["specimen"])[0].tolist())
                has_hits.update(distinct(hits.table["specimen"][keep])[0].tolist())
                if keep.all():
                    yield hits
                elif len(rows := np.flatnonzero(keep)):
                    yield hits.take(rows)
                advance(len(hits))
        if not has_hits:
            failing = listing(f"{count:,} fail '{text}'" for text, count in self.failing.items())
            finding = f"none of its {len(self._file):,} hits would be left: {failing}"
            raise AecliError(finding, "Check the values and their units with aecli export")
        if emptied := sorted(had_hits - has_hits):
            log.info("No hit is left of %s.", listing(emptied))
        self._warn_of_unknown_values()

    def _with_values(self) -> Iterator[tuple[Hits, Table]]:
        """Each batch, and the columns that the conditions are about."""
        file = self._file
        names = {each.column for each in self._conditions.values()}
        lacking = [
            name
            for name in names
            if name not in file.columns
            or (file.kind == "hits" and is_feature(name) and not file.has_values(name))
        ]
        if not lacking:
            yield from ((hits, hits.table) for hits in file.batches())
            return
        from aecli.features.extractor import Extractor  # imports numba

        extractor = Extractor(file.meta)
        for hits in file.batches():
            features = extractor.push(hits)
            yield hits, hits.table | {name: features[name] for name in lacking}

    def _passing(self, values: Table, count: int) -> Array:
        keep = np.ones(count, bool)
        for text, condition in self._conditions.items():
            holds = condition.holds(values)
            self.failing[text] += int(np.count_nonzero(~holds))
            self.removed[text] += int(np.count_nonzero(keep & ~holds))
            keep &= holds
        return keep

    def _warn_of_unknown_values(self) -> None:
        """A misspelt label would pass unseen. It is no error: a study's other files may have it."""
        for each in self._conditions.values():
            if each.operator in ("!=", "in") and each.column in self._text_columns():
                present = {each.column: self._file.coded(each.column).names}
                for value in each.values:
                    if not Condition(each.column, "==", (value,)).holds(present).any():
                        _warn_of_value(each.column, value, present[each.column])

    def _text_columns(self) -> list[str]:
        return [name for name, first in self._file.table(rows=slice(1)).items() if is_text(first)]


def _with_new_history(batches: Iterable[Hits]) -> Iterator[Hits]:
    from aecli.features.history import History  # imports numba

    history = History()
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
        self._recodes = [recode for own in self._by_column.values() for recode in own]
        self.counts = Counter(dict.fromkeys(map(str, self._recodes), 0))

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
            meta = replace(meta, stages=recoded_stages(meta.stages, of_stages))
        renamed = {
            column: [*meta.recoded.get(column, []), *(recode.old for recode in own)]
            for column, own in self._by_column.items()
        }
        return replace(meta, labels=labels, recoded=meta.recoded | renamed)

    def apply(self, hits: Hits) -> Hits:
        for recode in self._recodes:
            changed = recode.applies_to(as_text(hits.table[recode.column]))
            self.counts[str(recode)] += int(np.count_nonzero(changed))
        new = {name: recoded(hits.table[name], own) for name, own in self._by_column.items()}
        return Hits(hits.table | new, hits.waveforms)

    def warn_of_unused(self) -> None:
        for recode in self._recodes:
            present = self._file.coded(recode.column).names
            if not recode.applies_to(present).any():
                _warn_of_value(recode.column, recode.old, present)


def _warn_of_value(column: str, value: str, present: Array) -> None:
    others = listing(present[present != ""].tolist()) or "none"
    log.warning("no hit has the %s '%s'. Its values here: %s.", column, value, others)
