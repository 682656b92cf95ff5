"""Hit tables: a row per hit, under our names, a vendor's, or the user's own."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from aecli.columns import PARTIAL_POWER, is_feature
from aecli.errors import AecliError, listing
from aecli.records.signals import Hits, HitSource, Meta
from aecli.records.spellings import Spellings, tidied
from aecli.records.tables import Array, Table, concatenate, is_text, take
from aecli.settings.acquire import AcquireSettings
from aecli.sources.scale import amplification
from aecli.sources.tables import measures, vendors
from aecli.sources.tables.body import is_empty
from aecli.sources.tables.cells import split
from aecli.sources.tables.clock import DAY_S
from aecli.sources.tables.headers import Column, by_quantity, key
from aecli.sources.tables.layout import Layout
from aecli.sources.tables.lines import Lines, Sift, every_line
from aecli.sources.tables.reader import Chunk, TableReader
from aecli.sources.tables.vocabulary import CLOCK_PARTS, HITS, Quantity, Vocabulary

log = logging.getLogger(__name__)

_LOAD_STEP_S = 0.01  # a load input is kept once in this time, however many hits carry it
# A -1 under these stands for "unknown" in some program, and would be learnt as a value.
_NEVER_NEGATIVE = {"duration_s", "counts", "absolute_energy_aj"}
_TRUE = ("true", "wahr", "yes", "1", "1.0")
_FALSE = ("false", "falsch", "no", "0", "0.0", "")


def vocabulary_of(layout: Layout) -> Vocabulary:
    names = [header.text.casefold() for header in layout.headers]
    bands = [Quantity(name) for name in dict.fromkeys(names) if name.startswith(PARTIAL_POWER)]
    clock = CLOCK_PARTS if any(key(name).startswith("hhmmss") for name in names) else ()
    return (*HITS, *bands, *clock)


class HitTable:
    """One table of hits."""

    kind = "table"

    def __init__(self, layout: Layout, settings: AcquireSettings) -> None:
        self.path, self._settings = layout.page.path, settings
        self._vendor = vendors.vendor_of(layout)
        self._listing = False
        sift: Sift = every_line
        self._meta = Meta("hit table", layout.simulated)
        if self._vendor:
            layout = vendors.with_usual_units(layout, self._vendor)
            self._meta.convention = self._vendor.convention
            if vendors.is_listing(layout, self._vendor):
                self._listing, sift = True, vendors.rows_of_kind(self._vendor.hit_rows)
                self._meta.source_format = f"{self._vendor.program} listing"
        self.table = TableReader(layout, vocabulary_of(layout), settings, sift)
        if not any(is_feature(name) or name == "channel" for name in self.table.by_name):
            remedy = "Name its columns, as in --column amplitude=HEADER or --column signal=HEADER"
            raise AecliError(f"has no AE feature and no signal: {self.table.what_it_has()}", remedy)
        self._others = self.table.other_names()
        if self._listing:
            self._others.pop(0, None)
        self._spellings = {index: Spellings(name) for index, name in self._others.items()}
        self._origin_s: float | None = None
        self._side_tables: dict[str, Table] = {}

    def source(self, load_inputs: bool) -> HitSource:
        """With `load_inputs`, those of a single test also form the side table `parametric`."""
        load_inputs &= "specimen" not in self.table.by_name
        chunks = self.table.chunks()
        self.table.describe("kept as they are", self._others.values())
        gain_db = self._settings.gain_db
        names = listing(f"'{column.header.text}'" for column in self._amplified())
        if names and gain_db is None:
            self._log(f"{names}: taken as at the sensor; --gain-db removes an amplifier's gain")
        elif names:
            self._meta.gain_db = gain_db
            self._log(f"{names}: {gain_db:g} dB of gain removed")
        elif gain_db:
            self._log("--gain-db is not used, as its values are at the sensor")
        return HitSource(self._meta, self._batches(chunks, load_inputs), self._side_tables)

    def _log(self, message: str) -> None:
        log.info(f"{self.path.name}: {message}")

    def _amplified(self) -> list[Column]:
        """The columns in volts that may have been measured behind an amplifier."""
        return [
            column
            for column in self.table.columns
            if column.quantity.name in ("amplitude", "peak_amplitude", "threshold", "marse")
            and column.header.text != column.quantity.column
            and measures.size(self.table.units[column.index], "dB") is None
        ]

    def _batches(self, chunks: Iterator[Chunk], load_inputs: bool) -> Iterator[Hits]:
        loads = []
        for count, chunk in enumerate(chunks):
            if count == 0:
                self._check_usual_units(chunk)
            hits = self._identity(chunk) | self._features(chunk) | self._riders(chunk)
            if load_inputs:
                loads.append(_load_inputs(self.table, chunk, hits.get("time_s")))
            yield Hits(hits)
        if any(loads):
            self._side_tables["parametric"] = _thinned(concatenate(loads + self._timed_loads()))

    def _check_usual_units(self, chunk: Chunk) -> None:
        """Short names without units mean the vendor's units, unless the values rule those out."""
        given = by_quantity(self._settings.unit, "--unit")
        least = {"amplitude": 10, "rise_time": 1e-7, "duration": 1e-6}
        for column in self.table.columns:
            name, header, values = column.quantity.name, column.header, chunk.values[column.index]
            assumed = name in least and not (column.unit or name in given)
            if assumed and len(chunk) > 2 and 0 < np.nanmax(values, initial=0) < least[name]:
                finding = f"'{header.text}' has no unit, and is too small for {header.usual_unit}"
                raise AecliError(finding, f"Give --unit {name}=UNIT", self.path)

    def _identity(self, chunk: Chunk) -> Table:
        table, columns = self.table, self.table.by_name
        hits = {"specimen": np.full(len(chunk), table.path.stem)}
        if column := columns.get("specimen"):
            given = self._settings.specimen
            hits["specimen"] = tidied(
                chunk.values[column.index] if given else table.filled(chunk, column)
            )
        if column := columns.get("channel"):
            channels = table.filled(chunk, column)
            if (wrong := (channels % 1 != 0) | (channels < 0) | (channels >= 2**15)).any():
                raise table.fault(chunk, wrong, column, "a channel's number")
            hits["channel"] = channels.astype(np.int32)
        if "time_s" in columns:
            hits["time_s"] = self._from_start(_times(table, chunk))
        if column := columns.get("clipped"):
            hits["clipped"] = _flags(table, chunk, column)
        if column := columns.get("simulated"):
            self._meta.simulated |= bool(_flags(table, chunk, column).any())
        if column := columns.get("hit_id"):
            hits |= _identities(chunk.values[column.index], column)
        return hits

    def _from_start(self, times: Array) -> Array:
        """VisualAE lists the time of day, and once the time of day at which the test began."""
        if self._origin_s is None:
            self._origin_s, first = 0.0, np.nanmin(times, initial=np.inf)
            host = vendors.host_time(self.table.layout)
            if host is not None and self.table.is_clock(self.table.by_name["time_s"]):
                if first >= host - 1:
                    self._origin_s = host
                elif first + DAY_S - host < 3600:  # the first hit came after midnight
                    self._origin_s = host - DAY_S
            if self._origin_s:
                self._log("times count from the host time of its first Dt row")
            elif self.table.is_clock(self.table.by_name["time_s"]):
                self._log("times are as its clock shows them, in seconds")
        return np.round(times - self._origin_s, 9) if self._origin_s else times

    def _features(self, chunk: Chunk) -> Table:
        features = {
            name: chunk.values[column.index]
            for name, column in self.table.by_name.items()
            if is_feature(name) or name == "threshold_v"
        }
        for name in _NEVER_NEGATIVE & features.keys():
            if (wrong := features[name] < 0).any():
                raise self.table.fault(chunk, wrong, self.table.by_name[name], "0 or more")
        gain_db = self._settings.gain_db or 0
        for column in self._amplified():
            values = features[name := column.quantity.column]
            in_db = column.quantity.unit == "dB"
            features[name] = values - gain_db if in_db else values / amplification(gain_db)
        return features

    def _riders(self, chunk: Chunk) -> Table:
        """The columns that are no quantity of ours, and the load inputs, under their own names."""
        riders = {}
        for index, name in self._others.items():
            values = chunk.values[index]
            if self.table.layout.headers[index].text or not is_empty(values).all():
                if is_text(values) and np.isin(values, ["True", "False"]).all():
                    values = values == "True"
                elif is_text(values):
                    values = self._spellings[index].unify(values, self.path)
                    if name not in self._meta.labels:
                        self._meta.labels.append(name)
                riders[name] = values
        for column in _load_columns(self.table):
            size = measures.size(self.table.units[column.index], "V") or 1
            riders[column.header.text] = chunk.values[column.index] / size
        return riders

    def _timed_loads(self) -> list[Table]:
        """The load inputs of AEwin's time-driven records, which go on where there are no hits."""
        layout, width = self.table.layout, _load_columns(self.table)[-1].index + 1
        channel = self.table.by_name.get("channel")
        if not (self._listing and self._vendor is vendors.AEWIN and channel):
            return []
        timed = vendors.rows_of_kind("2|3")

        def sift(lines: Lines) -> Lines:
            lines, separator = timed(lines), layout.separator
            rows = [split(text, separator)[:width] for text in lines.texts]
            cut = Lines(lines.numbers, ['"' + f'"{separator}"'.join(row) + '"' for row in rows])
            return cut.where([len(row) == width and row[0].isdigit() for row in rows])

        if channel.index < width or not any(sift(block) for block in layout.page.blocks()):
            return []
        layout = replace(layout, headers=layout.headers[:width])
        settings = replace(self._settings, column={}, decimal=self.table.marks[width - 1])
        table = TableReader(layout, vocabulary_of(layout), settings, sift)
        return [_load_inputs(table, each, _times(table, each)) for each in table.chunks(quiet=True)]


def _times(table: TableReader, chunk: Chunk) -> Array:
    parts = {name: chunk.values[column.index] for name, column in table.by_name.items()}
    times = parts["time_s"] % DAY_S + parts["day"] * DAY_S if "day" in parts else parts["time_s"]
    return np.asarray(times + parts.get("millisecond_s", 0))


def _flags(table: TableReader, chunk: Chunk, column: Column) -> Array:
    words = np.strings.lower(chunk.values[column.index])
    if (wrong := ~np.isin(words, _TRUE + _FALSE)).any():
        raise table.fault(chunk, wrong, column, "true or false")
    return np.isin(words, _TRUE)


def _identities(cells: Array, column: Column) -> Table:
    """The ids of an exported table. A lab's own numbers, or ids that a spreadsheet has rounded,
    would not tell hits apart, so they only ride along."""
    if np.strings.isdecimal(cells).all() and not np.strings.endswith(cells, "0000").all():
        ids = [int(cell) for cell in cells.tolist()]
        if 2**40 < max(ids) < 2**64:
            return {"hit_id": np.array(ids, np.uint64)}
    return {f"hit_id (column {column.index + 1})": cells}


def _load_columns(table: TableReader) -> list[Column]:
    return [column for column in table.columns if column.quantity.name == "parametric"]


def _load_inputs(table: TableReader, chunk: Chunk, times: Array | None) -> Table:
    inputs = {}
    for count, column in enumerate(_load_columns(table), 1):
        number = re.search(r"\d+", column.header.text)
        inputs[f"parametric_{int(number[0]) if number else count}_v"] = chunk.values[column.index]
    return _thinned({"time_s": times} | inputs) if inputs and times is not None else {}


def _thinned(loads: Table) -> Table:
    steps = np.floor(loads["time_s"] / _LOAD_STEP_S)
    distinct, rows = np.unique(steps, return_index=True)
    return take(loads, rows[~np.isnan(distinct)])
