"""Hit tables: a row per hit, under our names, a vendor's, or the user's own."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from aecli.columns import PARTIAL_POWER, is_feature
from aecli.errors import AecliError, concerning, listing
from aecli.records.meta import Meta
from aecli.records.signals import Findings, Hits, HitSource
from aecli.records.spellings import Spellings
from aecli.records.tables import Array, Table, concatenate, is_text, take
from aecli.settings.acquire import AcquireSettings, TableSettings
from aecli.settings.needs import AMPLIFIED, PRETRIGGER, WAVEFORMS
from aecli.sources.runs import load_in_order
from aecli.sources.scale import amplification
from aecli.sources.tables import measures, vendors
from aecli.sources.tables.body import Chunk, is_empty
from aecli.sources.tables.cells import DAY_S, split
from aecli.sources.tables.headers import Column, ask_for_units, by_quantity, key, recognise
from aecli.sources.tables.layout import Layout
from aecli.sources.tables.lines import LineFilter, Lines, every_line
from aecli.sources.tables.reader import TableReader, check_quantities
from aecli.sources.tables.vocabulary import (
    CLOCK_PARTS,
    HITS,
    PLACE,
    PRESS_READINGS,
    Quantity,
    Vocabulary,
)

log = logging.getLogger(__name__)

_LOAD_STEP_S = 0.01  # one reading of the load inputs is kept for each step of this length
# Some programs write -1 under these for "unknown", which a model would learn as a value.
_NEVER_NEGATIVE = {"duration_s", "counts", "absolute_energy_aj"}
# The largest of a table's values lies between these, if they are in the vendor's unit.
_USUAL_LARGEST = {"amplitude": (10, 140), "rise_time": (1e-7, 2), "duration": (1e-6, 2)}
_MAY_BE_LABELS = ("event", "strain")
_MEASURED = {"threshold_v", "first_motion_v", *(each.column for each in PRESS_READINGS)}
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

    def __init__(self, layout: Layout, settings: AcquireSettings, quiet: bool = False) -> None:
        self.path, self._settings, self._quiet = layout.page.path, settings, quiet
        check_quantities(settings, HITS, "a table of hits")
        vendor = vendors.vendor_of(layout)
        self._listing = vendor is not None and vendors.is_listing(layout, vendor)
        self._aewin_listing = self._listing and vendor is vendors.AEWIN
        line_filter: LineFilter = every_line
        if vendor:
            layout = vendors.with_usual_units(layout, vendor)
        if self._aewin_listing:
            line_filter = vendors.AewinHits()
        elif vendor and self._listing:
            line_filter = vendors.rows_of_kind(vendor.hit_rows)
        self.table = _reader(layout, settings, line_filter)
        self._others = self.table.other_names()
        self._place = _place_columns(self.table)
        placed = self._place and "time_s" in self.table.by_name
        if not (placed or any(is_feature(n) or n == "channel" for n in self.table.by_name)):
            remedy = "Name its columns, as in --column amplitude=HEADER"
            remedy += "" if layout.page.in_memory else " or --column signal=HEADER"
            if any(recognise(header, PLACE) for header in layout.headers):
                remedy += ". A catalogue needs a time and an x, y and z with units, as in x_mm"
            finding = f"has no AE feature and no signal: {self.table.what_it_has()}"
            raise AecliError(finding, remedy + self.table.encoding_advice())
        self.table.prepare()
        self.table.check_decimal()
        self._amplified = [  # the columns in volts, which may have been measured after an amplifier
            column
            for column in self.table.columns
            if column.quantity.name in ("amplitude", "peak_amplitude", "threshold", "marse")
            and column.header.text != column.quantity.column
            and measures.size(self.table.units[column.index], "dB") is None
        ]
        self.meta = Meta(
            f"{vendor.program} listing" if vendor and self._listing else "hit table",
            layout.simulated,
            vendor.convention if vendor else "astm",
            gain_db=settings.gain_db if self._amplified else None,
        )
        if self._listing:
            self._others.pop(0, None)
        self._specimens = Spellings.of_specimens()
        self._spellings = {
            index: Spellings(name, settings.decimal) for index, name in self._others.items()
        }
        self._origin_s: float | None = None
        self.units_checked = False
        self._found = Findings()

    def refuse_sample_settings(self) -> None:
        """Refuse the flags that describe samples, unless they have a use here."""
        with concerning(self.path):
            self._settings.check({WAVEFORMS: False, PRETRIGGER: False, AMPLIFIED: self._amplified})

    def describe(self) -> None:
        """Log what was understood."""
        self.table.describe("kept as they are", self._others.values())
        names = listing(f"'{column.header.text}'" for column in self._amplified)
        if names and self._settings.gain_db is None:
            note = "taken as at the sensor; --gain-db removes an amplifier's gain"
            log.info(f"{self.path.name}: {names}: {note}")
        elif names:
            log.info(f"{self.path.name}: {names}: {self._settings.gain_db:g} dB of gain removed")

    def source(self, load_inputs: bool, chunks: Iterable[Chunk] | None = None) -> HitSource:
        """All hits in the order of the rows. If `chunks` are given, they replace the file's rows.

        With `load_inputs`, a table of one specimen also gives the side table `parametric`.
        """
        self.describe()
        load_inputs &= "specimen" not in self.table.by_name
        batches = self._batches(chunks or self.table.chunks(), load_inputs)
        return HitSource(self.meta, batches, findings=self.findings)

    def findings(self) -> Findings:
        return self._found

    def hits(self, chunk: Chunk) -> Hits:
        """The hits of the next rows."""
        if not self.units_checked:
            self._check_usual_units(chunk)
            self.units_checked = True
        return Hits(self._identity(chunk) | self._features(chunk) | self._extra_columns(chunk))

    def _batches(self, chunks: Iterable[Chunk], load_inputs: bool) -> Iterator[Hits]:
        loads = []
        for chunk in chunks:
            hits = self.hits(chunk)
            if load_inputs:
                loads.append(self.load_inputs(hits.table, chunk.lines))
            yield hits
        if any(loads):
            readings = concatenate(loads + self._timed_loads())
            in_file_order = np.argsort(readings.pop("line"), kind="stable")
            parametric = _thinned(load_in_order(take(readings, in_file_order)))
            self._found = replace(self._found, side_tables={"parametric": parametric})

    def load_inputs(self, hits: Table, lines: Array | None = None) -> Table:
        """The load inputs of `hits` as the side table `parametric`, with their `lines` if given."""
        volts = [
            measures.convert(hits[column.header.text], self.table.units[column.index], "V")
            for column in _load_columns(self.table)
        ]
        return _load_inputs(self.table, volts, hits.get("time_s"), lines)

    def _check_usual_units(self, chunk: Chunk) -> None:
        """Short names without units mean the vendor's units, unless the values rule those out."""
        given = by_quantity(self._settings.unit, "--unit")
        for column in self.table.columns:
            name, header, values = column.quantity.name, column.header, chunk.values[column.index]
            if name not in _USUAL_LARGEST or column.unit or name in given or len(chunk) < 3:
                continue
            (least, most), largest = _USUAL_LARGEST[name], np.nanmax(values, initial=0)
            if largest and not least <= largest <= most:
                size = "small" if largest < least else "large"
                finding = f"'{header.text}' has no unit, and is too {size} for {header.usual_unit}"
                raise AecliError(finding, ask_for_units([column.quantity]), self.path)

    def _identity(self, chunk: Chunk) -> Table:
        table, columns = self.table, self.table.by_name
        hits = {"specimen": np.full(len(chunk), table.path.stem)}
        if column := columns.get("specimen"):
            given = self._settings.specimen
            names = chunk.values[column.index] if given else table.filled(chunk, column)
            hits["specimen"] = self._specimens.unify(names, self.path)
        if column := columns.get("channel"):
            channels = table.filled(chunk, column)
            wrong = (channels % 1 != 0) | (channels < 0) | (channels >= 2**15)
            table.refuse(chunk, wrong, column, "a channel's number")
            hits["channel"] = channels.astype(np.int32)
        if column := columns.get("event"):
            hits |= _events(chunk.values[column.index])
        elif self._aewin_listing:
            hits |= _events(vendors.AewinHits.events(chunk.values[0]))
        if "time_s" in columns:
            hits["time_s"] = self._from_start(_times(table, chunk))
        if column := columns.get("clipped"):
            hits["clipped"] = _flags(table, chunk, column)
        if (column := columns.get("simulated")) and _flags(table, chunk, column).any():
            self._found = replace(self._found, simulated=True)
        if column := columns.get("hit_id"):
            hits |= _identities(chunk.values[column.index], column)
        return hits

    def _from_start(self, times: Array) -> Array:
        """VisualAE lists each hit's time of day, and in one row that of the test's start."""
        if self._origin_s is None:
            self._origin_s, first = 0.0, np.nanmin(times, initial=np.inf)
            host = vendors.host_time(self.table.layout)
            is_clock = self.table.is_clock(self.table.by_name["time_s"])
            if host is not None and is_clock:
                if first >= host - 1:
                    self._origin_s = host
                elif first + DAY_S - host < 3600:  # the first hit came after midnight
                    self._origin_s = host - DAY_S
            if is_clock and not self._quiet:
                zero = "1970-01-01" if first >= 365 * DAY_S else "00:00:00"
                start = "the host time of its first Dt row" if self._origin_s else zero
                log.info(f"{self.path.name}: its clock times are read as seconds from {start}")
        return np.round(times - self._origin_s, 9) if self._origin_s else times

    def _features(self, chunk: Chunk) -> Table:
        features = {
            name: chunk.values[column.index]
            for name, column in self.table.by_name.items()
            if is_feature(name) or name in _MEASURED
        }
        for name in _NEVER_NEGATIVE & features.keys():
            self.table.refuse(chunk, features[name] < 0, self.table.by_name[name], "0 or more")
        gain_db = self._settings.gain_db or 0
        for column in self._amplified:
            values = features[name := column.quantity.column]
            in_db = column.quantity.unit == "dB"
            features[name] = values - gain_db if in_db else values / amplification(gain_db)
        return features

    def _extra_columns(self, chunk: Chunk) -> Table:
        """The unrecognised columns and the load inputs, under their own names."""
        extras = {}
        for index, name in self._others.items():
            values = chunk.values[index]
            if self.table.layout.headers[index].text or not is_empty(values).all():
                if is_text(values) and np.isin(values, ["True", "False"]).all():
                    values = values == "True"
                elif is_text(values):
                    values = self._spellings[index].unify(values, self.path)
                    if name not in self._found.labels:
                        self._found = replace(self._found, labels=[*self._found.labels, name])
                extras[name] = values
        if not any({f"{x}_{unit}" for x in "xyz"} <= extras.keys() for unit in ("m", "mm")):
            for column in self._place:  # under the names that the figures and the summary use
                values, name = chunk.values[column.index], f"{column.quantity.name}_mm"
                if not is_text(values):
                    extras.setdefault(name, 1e3 * measures.convert(values, column.unit, "m"))
        for column in _load_columns(self.table):
            size = measures.size(self.table.units[column.index], "V") or 1
            extras[column.header.text] = chunk.values[column.index] / size
        return extras

    def _timed_loads(self) -> list[Table]:
        """The load inputs of AEwin's time-driven records, which go on where there are no hits."""
        layout, width = self.table.layout, _load_columns(self.table)[-1].index + 1
        channel = self.table.by_name.get("channel")
        if not (self._aewin_listing and channel):
            return []
        timed = vendors.rows_of_kind("2|3")

        def line_filter(lines: Lines) -> Lines:
            lines, separator = timed(lines), layout.separator
            rows = [split(text, separator)[:width] for text in lines.texts]
            cut = Lines(lines.numbers, ['"' + f'"{separator}"'.join(row) + '"' for row in rows])
            return cut.where([len(row) == width and row[0].isdigit() for row in rows])

        if channel.index < width or not any(line_filter(block) for block in layout.page.blocks()):
            return []
        layout = replace(layout, headers=layout.headers[:width])
        units = by_quantity(self._settings.unit, "--unit")
        units = {name: unit for name, unit in units.items() if name in ("time", "parametric")}
        settings = TableSettings(unit=units, decimal=self.table.marks[width - 1])
        table = TableReader(layout, vocabulary_of(layout), settings, line_filter)
        table.prepare()
        indices = [column.index for column in _load_columns(table)]
        return [
            _load_inputs(
                table, [chunk.values[index] for index in indices], _times(table, chunk), chunk.lines
            )
            for chunk in table.chunks(quiet=True)
        ]


def _reader(layout: Layout, settings: TableSettings, line_filter: LineFilter) -> TableReader:
    """The reader of a hit table, in which an `event` or `strain` column of words is a label."""
    vocabulary = vocabulary_of(layout)
    table = TableReader(layout, vocabulary, settings, line_filter)
    labels = [
        column.quantity
        for name, column in table.by_name.items()
        if name in _MAY_BE_LABELS
        and name not in settings.column
        and table.holds_words(column.index)
        and not any(cell.endswith("%") for cell in table.sample(column.index))
    ]
    rest = tuple(quantity for quantity in vocabulary if quantity not in labels)
    return TableReader(layout, rest, settings, line_filter) if labels else table


def _events(numbers: Array) -> Table:
    """The column `event`: whole numbers, or floats if some hits are part of no event."""
    if np.isnan(numbers).all():
        return {}
    return {"event": numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers}


def _times(table: TableReader, chunk: Chunk) -> Array:
    parts = {name: chunk.values[column.index] for name, column in table.by_name.items()}
    times = parts["time_s"] % DAY_S + parts["day"] * DAY_S if "day" in parts else parts["time_s"]
    return np.asarray(times + parts.get("millisecond_s", 0))


def _flags(table: TableReader, chunk: Chunk, column: Column) -> Array:
    words = np.strings.lower(chunk.values[column.index])
    table.refuse(chunk, ~np.isin(words, _TRUE + _FALSE), column, "true or false")
    return np.isin(words, _TRUE)


def _identities(cells: Array, column: Column) -> Table:
    """The ids of an exported table.

    A lab's own numbers, or ids that a spreadsheet has rounded, become an ordinary column.
    """
    if np.strings.isdecimal(cells).all() and not np.strings.endswith(cells, "0000").all():
        ids = [int(cell) for cell in cells.tolist()]
        if 2**40 < max(ids) < 2**64:
            return {"hit_id": np.array(ids, np.uint64)}
    return {f"hit_id (column {column.index + 1})": cells}


def _place_columns(table: TableReader) -> list[Column]:
    """A catalogue's x, y and z, if it has one of each with a unit of length."""
    columns = []
    for index in table.others:
        found = recognise(header := table.layout.headers[index], PLACE)
        if found and measures.fits(found[2], "m"):
            columns.append(Column(index, header, found[0], found[2]))
    return columns if sorted(each.quantity.name for each in columns) == list("xyz") else []


def _load_columns(table: TableReader) -> list[Column]:
    return [column for column in table.columns if column.quantity.name == "parametric"]


def _load_inputs(
    table: TableReader, volts: list[Array], times: Array | None, lines: Array | None
) -> Table:
    inputs = {}
    for count, (column, values) in enumerate(zip(_load_columns(table), volts, strict=True), 1):
        number = re.search(r"\d+", column.header.text)
        inputs[f"parametric_{int(number[0]) if number else count}_v"] = values
    if not inputs or times is None:
        return {}
    return _thinned({"time_s": times} | inputs | ({} if lines is None else {"line": lines}))


def _thinned(loads: Table) -> Table:
    """The first reading of each step of time. They stay in file order, as a clock may restart."""
    loads = take(loads, ~np.isnan(loads["time_s"]))
    return take(loads, np.diff(np.floor(loads["time_s"] / _LOAD_STEP_S), prepend=np.nan) != 0)
