"""The hits that a figure shows: read from hits or features files, narrowed, and classified."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from aecli import limits, progress
from aecli.columns import is_feature
from aecli.errors import AecliError, listing, suggestion
from aecli.learning.classes import ordered_classes
from aecli.records.signals import Stage
from aecli.records.tables import Array, Table, as_text, concatenate, is_text, row_count, take
from aecli.report.picture import Classes, NothingToDraw
from aecli.report.style import class_colours, shown
from aecli.settings.plot import PlotSettings
from aecli.store.hits import HitsFile

log = logging.getLogger(__name__)

_ALWAYS = ("hit_id", "specimen", "channel", "time_s", "clipped")


@dataclass(frozen=True)
class HitSet:
    table: Table
    settings: PlotSettings
    labels: list[str] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    load: Table = field(default_factory=dict)

    @property
    def subject(self) -> str:
        """Whose hits these are, for a title."""
        names = np.unique(self.table["specimen"])
        whose = f"Specimen {shown(names[0])}" if len(names) == 1 else f"{len(names)} specimens"
        channel = self.settings.channel
        return whose if channel is None else f"{whose}, channel {channel}"

    def measured(self, column: str) -> bool:
        values = self.table.get(column)
        return values is not None and not is_text(values) and bool(np.isfinite(values).any())

    def features(self) -> Table:
        """The columns of `--features`, each of which must have values, or else all AE features."""
        named = self.settings.features or ()
        if empty := [name for name in named if not self.measured(name)]:
            raise AecliError(f"has no values of {listing(empty)}", "Name columns of numbers")
        return {name: self.table[name] for name in named or filter(is_feature, self.table)}

    def require(self, column: str) -> Array:
        if not self.measured(column):
            remedy = "Choose another --kind, or hits with waveforms and a threshold"
            raise NothingToDraw(f"has no values of {column}", remedy)
        return self.table[column].astype(float)

    def one_test(self) -> "HitSet":
        """The hits of the first specimen, for figures against time."""
        specimens = self.table["specimen"]
        first = specimens == specimens[0]
        if not first.all():
            log.info("Drawing specimen %s. Choose another with --specimen.", specimens[0])
        test = replace(self, table=take(self.table, first))
        if not test.measured("time_s"):
            raise NothingToDraw("has no times for its hits", "Choose another --kind")
        return test

    def own_stages(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.specimen == self.table["specimen"][0]]

    def stage_colours(self) -> dict[str, str]:
        names = [stage.name for stage in self.stages]
        pinned = set(names) <= set(self.settings.classes or ())
        return class_colours((pinned and self.settings.classes) or ordered_classes(names, names))

    def load_curve(self) -> Table:
        """The first specimen's time and stress, or else load; empty if it has neither."""
        for name in ("stress_pa", "load_n", "load_v"):
            if name in self.load:
                rows = self.load["specimen"] == self.table["specimen"][0]
                rows &= np.isfinite(self.load[name]) & _in_time(self.load["time_s"], self.settings)
                if rows.any():
                    return {"time_s": self.load["time_s"][rows], name: self.load[name][rows]}
        return {}

    def classified(self) -> tuple["HitSet", Classes]:
        """The hits that have a class, and their classes."""
        target = self.settings.target or self._natural_target()
        if target is None:
            labels = np.full(row_count(self.table), "all hits")
            return self, Classes("", labels, class_colours(["all hits"]))
        labels = as_text(self.table[target])
        present = ordered_classes(np.unique(labels), [stage.name for stage in self.stages])
        if not present:
            raise AecliError(f"has no hit with a value for '{target}'", "Choose another --target")
        limits.check(len(present), limits.CLASSES, "classes", "Choose another --target")
        colours = self.stage_colours() if target == "stage" else {}
        if self.settings.classes or not set(present) <= set(colours):
            colours = class_colours(self.settings.classes or present)
        if unknown := [name for name in present if name not in colours]:
            raise AecliError(f"has classes that --classes lacks: {listing(unknown)}", "Add them")
        known = labels != ""
        if not known.all():
            log.info("%s hits have no %s and are left out.", f"{np.sum(~known):,}", target)
        colours = {name: colour for name, colour in colours.items() if name in present}
        classes = Classes(shown(target), labels[known], colours)
        return replace(self, table=take(self.table, known)), classes

    def _natural_target(self) -> str | None:
        for name in ("stage", *self.labels, "specimen", "channel"):
            if name in self.table:
                count = len(set(np.unique(as_text(self.table[name]))) - {""})
                if (0 if name == "stage" else 1) < count <= limits.CLASSES:
                    return name
        return None


def _in_time(time_s: Array, settings: PlotSettings) -> Array:
    inside = np.ones(len(time_s), bool)
    if settings.start_s is not None:
        inside &= time_s >= settings.start_s
    if settings.end_s is not None:
        inside &= time_s < settings.end_s
    return inside


def wanted_rows(table: Table, settings: PlotSettings) -> Array:
    """Which hits are of the specimen, the channel and the time asked for. Some must be."""
    rows = _in_time(table["time_s"], settings)
    for name, wanted in (("specimen", settings.specimen), ("channel", settings.channel)):
        if wanted is not None:
            if not (matching := table[name] == wanted).any():
                known = np.unique(as_text(table[name]))
                raise AecliError(f"has no {name} '{wanted}'", suggestion(str(wanted), known))
            rows &= matching
    if not rows.any():
        finding = "has no hits of that specimen, channel and time"
        raise AecliError(finding, "Widen --start-s and --end-s, or leave out --channel")
    return rows


def read_hits(
    paths: Sequence[Path], settings: PlotSettings, features: Sequence[str] | None
) -> HitSet:
    """The hits asked for, with those of `features` that they have: with None, all AE features.

    The features of a hits file are computed as `extract` would by default.
    """
    tables: list[Table] = []
    columns: set[str] = set()
    labels, stages, loads = [], [], []
    for path in paths:
        with HitsFile(path) as file:
            labels += file.meta.labels
            stages += file.meta.stages
            loads.append(file.side_tables().get("load", {}))
            wanted = {*_ALWAYS, "stage", *file.meta.labels, *(features or ()), settings.target}
            batches = []
            for batch in _batches(file):
                columns.update(batch)
                names = [n for n in batch if n in wanted or (features is None and is_feature(n))]
                batches.append({name: _finite(batch[name]) for name in names})
            tables.append(concatenate(batches))
    for name in filter(None, (settings.target, *(settings.features or ()))):
        if name not in columns:
            raise AecliError(f"has no label or column '{name}'", suggestion(name, sorted(columns)))
    ids = np.concatenate([np.unique(table["hit_id"]) for table in tables])
    if len(np.unique(ids)) < len(ids):
        raise AecliError("some hits are in more than one of these files", "Give each file once")
    table = concatenate(tables)
    rows = wanted_rows(table, settings)
    table = table if rows.all() else take(table, rows)
    return HitSet(table, settings, labels, stages, concatenate(loads))


def _finite(column: Array) -> Array:
    """An infinite value has no place on an axis, so it counts as missing."""
    return np.where(np.isinf(column), np.nan, column) if column.dtype.kind == "f" else column


def _batches(file: HitsFile) -> Iterator[Table]:
    if file.kind == "features":
        yield from (hits.table for hits in file.batches(waveforms=False))
        return
    from aecli.detection.offsets import without_offsets
    from aecli.features.measure import Recipe
    from aecli.features.table import feature_table

    with progress.task("Measuring the hits", len(file)) as advance:
        for hits in without_offsets(file.batches(), file.meta, quiet=True):
            yield feature_table(hits, Recipe.of(file.meta))
            advance(len(hits))
