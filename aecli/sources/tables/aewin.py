"""AEwin's waveform exports, and their pairing with its listing of hits.

A file has lines of `KEY: value`, which vary by version, and then samples.
"""

import contextlib
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Block, Findings, Hits, HitSource, SignalSource, Waveforms
from aecli.records.tables import Array, Table, concatenate, numbers, row_count, take
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import HEADER
from aecli.sources.captures import HIT_NUMBER, Capture, Kind
from aecli.sources.pieces import SATURATION, extremes
from aecli.sources.runs import load_in_order
from aecli.sources.tables.cells import plain_text
from aecli.sources.tables.headers import Header
from aecli.sources.tables.hits import HitTable
from aecli.sources.tables.layout import Layout, find_numbers
from aecli.sources.tables.lines import BLOCK_CHARACTERS, Page
from aecli.sources.tables.samples import SampleTable, Stated, simplest_rate
from aecli.units import volts_to_db

log = logging.getLogger(__name__)

_HEADER_LINES = 40
_OWN_KEY = re.compile(r"\W*(SOURCE FILE NAME|SAMPLE INTERVAL ?\(Seconds\)|TIME OF TEST)\s*:", re.I)
FILE_NAME = re.compile(r"(?P<test>.+)_(?P<channel>\d{1,2})_(?P<hit>\d+)_(?P<time_us>\d+)")
_OF_A_HIT = "CHANNEL NUMBER", "TIME OF TEST", "HIT NUMBER", "NUMBER OF DATA POINTS PER WAVEFORM"
_CHANGING = re.compile(rf"\W*(DATE|TIME|{'|'.join(_OF_A_HIT)}) *:", re.I)
_VALUE = re.compile(r"([-+]?\d{1,20}([.,]\d*)?(e[-+]?\d\d?)?) ?(s|db)?", re.I)
_RANGE_V = 10  # of the converter, as AEwin scales its exports
_INTERVAL_ROUNDING_S = 0.5e-10  # the sample interval is written to ten decimals
_SAME_TIME_S = 1.05e-6  # a file's name gives its time in whole µs
_SAME_AMPLITUDE_DB = 3


def aewin_layout(page: Page, settings: AcquireSettings) -> Layout | None:
    """The layout of a waveform that AEwin exported, known by its header or else by its name."""
    keys = [text for text in page.head.texts[:_HEADER_LINES] if re.match(r"\W*[^\W\d]", text)]
    has_header = any(map(_OWN_KEY.match, keys))
    if not has_header and (keys or not FILE_NAME.fullmatch(page.path.stem)):
        return None
    if any(re.match(r"\W*SAMPLE INTERVAL.*:\s*\d,\d", text, re.I) for text in keys):
        settings = replace(settings, decimal="comma")
    layout = find_numbers(page, settings)
    if layout is None and any("NUMBER OF DATA POINTS" in text.upper() for text in keys):
        raise AecliError("has AEwin's header but no samples", "Export it again")
    return layout if layout and len(layout.headers) <= (2 if has_header else 1) else None


class AewinFile:
    """One exported waveform: a hit, or a streamed recording if it has times and no hit number."""

    def __init__(self, layout: Layout, settings: AcquireSettings, quiet: bool) -> None:
        settings.check({HEADER: settings.header_line is None})
        fields = _header(layout.title.texts)
        headers = (
            Header("time", fields.get("TIME UNITS", "")),
            Header("signal", fields.get("SIGNAL UNITS", "")),
        )
        self._is_hit = len(layout.headers) == 1 or "HIT NUMBER" in fields
        interval, gain_db = _number(fields, "SAMPLE INTERVAL"), _number(fields, "PRE-AMP GAIN")
        rate_hz = (
            simplest_rate(interval, _INTERVAL_ROUNDING_S) if interval and interval > 0 else None
        )
        stated = Stated(rate_hz, gain_db=gain_db, amplified=True)
        self._layout = layout = replace(layout, headers=headers[-len(layout.headers) :])
        self._samples = SampleTable(layout, settings, stated, quiet)
        self._fields, self._skip_lines = fields, settings.skip_lines
        self._test = PureWindowsPath(fields.get("SOURCE FILE NAME", "")).stem
        self._clip = SATURATION * (_RANGE_V if settings.volts_per_count in (None, 1) else 2**15)
        if not (fields or quiet):
            log.info("With no header, a file's name gives its channel and its time in µs.")

    def capture(self) -> Capture:
        return self._capture(self._layout.page.path, self._fields, self._samples.source())

    def _alike(self, path: Path) -> Capture | None:
        """Reads another hit by this file's layout, which is six times as fast as finding its own.

        Returns None if the file differs in more than its hit's values, or needs a closer look.
        """
        with contextlib.suppress(AecliError, OSError, UnicodeError):
            if path.stat().st_size > BLOCK_CHARACTERS:
                return None
            text = path.read_bytes().decode(self._layout.page.encoding)
            title = self._title_pattern.match(text)
            if not (title and (self._fields or FILE_NAME.fullmatch(path.stem))):
                return None
            if source := self._samples.alike(text[title.end() :].rstrip()):
                return self._capture(path, self._fields | _header(title.groups()), source)
        return None

    @cached_property
    def _title_pattern(self) -> re.Pattern[str]:
        """This header, with a group for each line whose value changes from hit to hit."""
        lines = [
            rf"({re.escape(key[0])}[^\r\n]*)" if (key := _CHANGING.match(text)) else re.escape(text)
            for text in self._layout.title.texts
        ]
        title = "".join(line + r"\r?\n" for line in lines)
        return re.compile(rf"(?:.*\n){{{self._skip_lines}}}{title}")

    def _capture(self, path: Path, fields: dict[str, str], source: SignalSource) -> Capture:
        channel, time_s, hit, count = (_number(fields, name) for name in _OF_A_HIT)
        test = self._test
        if named := FILE_NAME.fullmatch(path.stem):
            test, hit = test or named["test"], hit or int(named["hit"])
            if not fields:
                channel, time_s = int(named["channel"]), int(named["time_us"]) / 1e6
        source = SignalSource(
            replace(source.meta, source_format="AEwin waveform", convention="mistras"),
            replace(
                source.signal,
                channels=(1 if channel is None else int(channel),),
                clip_counts=(-self._clip, self._clip),
            ),
            _whole(source.blocks, count or 0, path),
        )
        specimen = re.sub(r"__\d+$", "", test)  # a continuation file is the same test
        kind: Kind = "hit" if self._is_hit else "stream"
        alike = self._alike if self._is_hit and not self._layout.page.sheet else None
        return Capture(
            path,
            source,
            kind,
            np.nan if time_s is None else time_s,
            specimen,
            int(hit or 0),
            read_alike=alike,
        )


def _header(lines: Iterable[str]) -> dict[str, str]:
    """The values by their keys, in capitals and without a unit in brackets."""
    pairs = (text.partition(":") for text in lines)
    return {
        name.partition("(")[0].strip('" \t').upper(): plain_text(value.strip('",; \t'))
        for name, colon, value in pairs
        if colon
    }


def _number(fields: dict[str, str], name: str) -> float | None:
    if not fields.get(name):
        return None
    if not (found := _VALUE.fullmatch(fields[name])):
        finding = f"its {name} is '{fields[name][:40]}', which is not a number"
        raise AecliError(finding, "Export it again")
    return float(found[1].replace(",", "."))


def _whole(blocks: Iterable[Block], expected: float, path: Path) -> Iterator[Block]:
    count = 0
    for block in blocks:
        count += block.samples.shape[1]
        yield block
    if count < expected:
        finding = f"holds {count:,} samples, but its header says {expected:,.0f}"
        raise AecliError(finding, "It is cut short: export it again", path)


def paired(table: HitTable, waveforms: HitSource) -> HitSource:
    """Each row of `table` with its waveform. Rows without one come last.

    A waveform belongs to the row with its channel and time. In a table with no times, row n
    is hit n.
    """
    rows = concatenate([hits.table for hits in table.source(load_inputs=True).batches])
    times_s = numbers(rows, "time_s")

    def findings() -> Findings:
        found = replace(table.findings(), gain_db=waveforms.findings().gain_db)
        if not found.side_tables and (loads := table.load_inputs(rows | {"time_s": times_s})):
            return replace(found, side_tables={"parametric": load_in_order(loads)})
        return found

    meta = replace(waveforms.meta, source_format="AEwin listing and waveforms")
    return HitSource(meta, _batches(rows, waveforms.batches, times_s), findings=findings)


def _batches(table: Table, batches: Iterable[Hits], times_s: Array) -> Iterator[Hits]:
    """Join each waveform with its row. This also writes each waveform's time into `times_s`."""
    used = np.zeros(row_count(table), int)
    for hits in batches:
        assert hits.waveforms is not None
        rows = _rows(table, hits.table)
        np.add.at(used, rows, 1)
        if (twice := used[rows] > 1).any():
            remedy = "Export the table again with the time and the channel, for this test alone"
            raise AecliError(f"{_name(hits.table, twice)} shares its row with another", remedy)
        own, times_s[rows] = take(table, rows), numbers(hits.table, "time_s")
        _check_amplitudes(numbers(own, "amplitude_db"), hits.waveforms)
        del hits.table[HIT_NUMBER]
        yield Hits(hits.table | own, hits.waveforms)
    if count := int(np.sum(used == 0)):
        if not {"time_s", "channel"} <= table.keys():
            finding = f"{count:,} of the table's {len(used):,} rows have no waveform"
            remedy = "Export the table again with the time and the channel, or every waveform"
            raise AecliError(f"{finding}, so rows and waveforms cannot be paired safely", remedy)
        log.info(f"{count:,} of the table's {len(used):,} hits have no waveform.")
        rest = take(table, used == 0) | {"clipped": np.zeros(count, bool)}
        yield Hits(rest, Waveforms.from_rows([np.empty(0)] * count, np.nan))


def _rows(table: Table, files: Table) -> Array:
    """The row of `table` for each file."""
    rows = np.full(row_count(files), -1)
    for channel in np.unique(files["channel"]):
        these = files["channel"] == channel
        own = np.arange(row_count(table))
        own = own[table["channel"] == channel] if "channel" in table else own
        if not len(own):
            continue
        if "time_s" in table:
            own = own[np.argsort(table["time_s"][own], kind="stable")]
            times, wanted = table["time_s"][own], numbers(files, "time_s")[these]
            places = np.searchsorted(times, wanted - _SAME_TIME_S).clip(max=len(own) - 1)
            found = np.abs(times[places] - wanted) <= _SAME_TIME_S
        else:
            places = files[HIT_NUMBER][these] - 1
            found = (places >= 0) & (places < len(own))
        rows[these] = np.where(found, own[places.clip(0, len(own) - 1)], -1)
    if (rows < 0).any():
        finding = f"the table has no row for {_name(files, rows < 0)}"
        raise AecliError(finding, "Give the table and the waveforms of one test")
    return rows


def _name(files: Table, wrong: Array) -> str:
    channel, number, time_s = (
        numbers(files, n)[wrong.argmax()] for n in ("channel", HIT_NUMBER, "time_s")
    )
    return f"the waveform of hit {number:.0f} on channel {channel:.0f} at {time_s:.6f} s"


def _check_amplitudes(listed_db: Array, waveforms: Waveforms) -> None:
    """A waveform can end before its hit's peak, so only most of them need to agree."""
    peaks_v = np.abs(extremes(waveforms)).max(axis=0) * waveforms.volts_per_count
    errors_db = volts_to_db(peaks_v) - listed_db
    errors_db = errors_db[~np.isnan(errors_db)]
    if len(errors_db) and np.median(np.abs(errors_db)) > _SAME_AMPLITUDE_DB:
        finding = f"the waveforms' peaks are {np.median(errors_db):+.0f} dB from the table's"
        raise AecliError(finding, "Check --gain-db, and that both are of one test")
