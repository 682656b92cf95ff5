"""Following a .pridb and a .tradb that Vallen's program is still writing."""

import contextlib
import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import apsw
import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import (
    Block,
    Findings,
    Hits,
    HitSource,
    Signal,
    SignalSource,
    Source,
    Waveforms,
)
from aecli.records.tables import Table, concatenate, row_count, take
from aecli.settings.acquire import AcquireSettings
from aecli.sources.live.feed import Unreadable
from aecli.sources.pieces import BATCH_ROWS, Piece, side_by_side
from aecli.sources.vallen import pridb, tradb
from aecli.sources.vallen import source as vallen
from aecli.sources.vallen.database import Database, open_database, pairs, read_setups, reading
from aecli.sources.vallen.snapshot import Snapshots

log = logging.getLogger(__name__)

_PATIENCE_S = 10.0  # how long a hit waits for its waveform, as the files are saved separately
_PARTNER_WAIT_S = 2.0
_POLL_ROWS, _POLL_SAMPLES = 2**10, 2**24
_TRAI, _SEEN = "waveform number", "first seen"  # columns of waiting hits


def is_being_written(path: Path) -> bool:
    """Whether the file says that an acquisition has it open."""
    with contextlib.suppress(AecliError), open_database(path) as database:
        return database.is_recording
    return False


@dataclass
class _Progress:
    """How far the files have been read. A poll works on a copy, which it may have to drop."""

    last_hit: int = 0  # these three are ids of rows
    last_load: int = 0
    last_record: int = 0
    next_sample: int | None = None
    time_s: float = math.nan
    extent: tuple[int, int] = (0, 0)
    waiting: Table = field(default_factory=dict)  # hits that wait for a waveform, and later ones
    loads: Table = field(default_factory=dict)  # not yet taken
    lost: set[int] = field(default_factory=set)  # the numbers of damaged and missing waveforms
    losses: Counter[str] = field(default_factory=Counter)
    fingerprints: dict[Path, tuple[int, object]] = field(
        default_factory=dict
    )  # each with the row up to which it was taken


class VallenFollower:
    """Each poll opens the last commit of both files, and reads on from where the last one ended."""

    def __init__(self, path: Path, settings: AcquireSettings) -> None:
        self.source: Source | None = None
        self.has_waveforms, self.is_closed = path.suffix.lower() == ".tradb", False
        self.time_s, self.extent = math.nan, (0, 0)
        self._given, self._settings = path, settings
        self._files = {path.suffix.lower(): Snapshots(path)}
        self._progress = _Progress()
        self._was_open = False
        self._searched = 0  # no hit lies in the rows up to this id
        self._begun = time.monotonic()

    def poll(self, last: bool) -> list[Block | Hits]:
        try:
            return self._poll(last)
        except AecliError as fault:
            finding, remedy = fault.finding, fault.remedy
            if self.source and isinstance(fault.__cause__, apsw.Error):
                finding = "was cut short, replaced or damaged while it was followed"
                remedy = "Check the file, and follow it into a new output"
            raise Unreadable(finding, remedy, fault.file) from fault

    def take_loads(self) -> Table:
        loads, self._progress.loads = self._progress.loads, {}
        return loads

    def finish(self) -> list[Hits]:
        table = dict(self._progress.waiting)
        if not (count := row_count(table)):
            return []
        trais, _ = table.pop(_TRAI), table.pop(_SEEN)
        if not self.has_waveforms:
            return [Hits(table)]
        self._progress.lost.update(trais[trais > 0].tolist())
        return [Hits(table, Waveforms.from_rows([np.empty(0, np.int16)] * count, np.nan, np.nan))]

    def _poll(self, last: bool) -> list[Block | Hits]:
        if self.source is None and len(self._files) == 1:
            with reading(self._given):
                found = {file.suffix.lower(): Snapshots(file) for file in pairs([self._given])[0]}
            self._files = found | self._files
            self.has_waveforms = ".tradb" in self._files
            if len(found) == 1 and not last and time.monotonic() < self._begun + _PARTNER_WAIT_S:
                return []
        before = self._progress
        progress = replace(before, losses=before.losses.copy(), lost=before.lost.copy())
        with self._opened(progress) as (hits, waves):
            source = self.source or self._described(hits, waves, last)
            items = _read(source, hits, waves, progress, last) if source else []
            is_open = any(each.is_recording for each in (hits, waves) if each)
        if items:
            with self._opened(replace(progress)):  # it may have been overwritten during the poll
                pass
        if source:
            self.source, self._progress = source, progress
            self.time_s, self.extent = progress.time_s, progress.extent
            if progress.lost and not before.lost:
                log.warning(
                    f"{self._given.name}: a waveform is damaged or missing, so is left out."
                )
        self.is_closed = self._was_open and not (is_open or items or row_count(progress.waiting))
        self._was_open |= is_open
        return items

    @contextlib.contextmanager
    def _opened(self, progress: _Progress) -> Iterator[tuple[Database | None, Database | None]]:
        """The .pridb and the .tradb. They must still hold the test that has been read so far."""
        opened = {}
        with contextlib.ExitStack() as stack:
            # The .pridb comes first, so that the .tradb has as many of its waveforms as it can.
            for suffix, file in sorted(self._files.items()):
                opened[suffix] = database = stack.enter_context(open_database(file))
                database.lost = progress.lost
                row, known = progress.fingerprints.get(file.path, (0, None))
                if row and database.fingerprint(row) != known:
                    finding = "was replaced by another test, or shortened, while it was followed"
                    raise AecliError(finding, "Follow the new file into a new output")
                row = database.last_row()
                latest = row, database.fingerprint(row)
                progress.fingerprints = progress.fingerprints | {file.path: latest}
            yield opened.get(".pridb"), opened.get(".tradb")

    def _findings(self) -> Findings:
        return Findings(self._progress.losses + Counter(lost_waveforms=len(self._progress.lost)))

    def _described(
        self, hits: Database | None, waves: Database | None, last: bool
    ) -> Source | None:
        """None until there is enough in the files to tell what they hold."""
        records = waves.last_row() if waves else 0
        with reading(hits.path if hits else self._given):
            setups = read_setups(hits) if hits else {}
            if not (records or (hits and pridb.hit_count(hits, self._searched))):
                self._searched = hits.last_row() if hits else 0
                return None
        meta = vallen.described(setups, self._settings)
        if waves is None:
            return HitSource(meta, (), findings=self._findings)
        kinds = vallen.kinds_of_record(waves, self._settings, meta)
        continuous = vallen.is_continuous(setups, waves)
        # Records with no pre-trigger may be continuous. Wait until each channel has some.
        unsure = continuous or (kinds and not setups and not any(each.pretrigger for each in kinds))
        if unsure and records < 2 * max(len(kinds), 1) and not last:
            return None
        if continuous and kinds:
            signal = vallen.continuous_signal(kinds)
            return SignalSource(replace(meta, hdt_s=None), signal, (), findings=self._findings)
        return HitSource(meta, (), findings=self._findings)


def _read(
    source: Source, hits: Database | None, waves: Database | None, progress: _Progress, last: bool
) -> list[Block | Hits]:
    items: list[Block | Hits]
    if hits:
        with reading(hits.path):
            loads = pridb.parametric_table(hits, progress.last_load)
            progress.loads = concatenate([progress.loads, loads])
            progress.last_load, progress.time_s = pridb.last_set(hits)
            pending = {} if isinstance(source, SignalSource) else _pending(hits, progress)
        if isinstance(source, HitSource):
            items = [*_whole_hits(pending, waves, progress, last)]
            progress.extent = progress.last_hit - row_count(progress.waiting), progress.last_load
            return items
    assert waves
    if isinstance(source, SignalSource):
        items = [*_blocks(waves, source.signal, progress)]
    else:
        records = _new_records(waves, progress)
        progress.last_record = records[-1].row if records else progress.last_record
        items = [*vallen.waveform_hits(waves, records)]
    progress.extent = progress.last_record, waves.last_row()
    return items


def _pending(hits: Database, progress: _Progress) -> Table:
    """The waiting hits, and after them the next batch of the .pridb."""
    if row_count(progress.waiting) > _POLL_ROWS or progress.last_hit == hits.last_row():
        return progress.waiting
    batches = pridb.hit_tables(hits, read_setups(hits), progress.last_hit)
    table, trais, last_hit = next(batches, ({}, np.empty(0, int), 0))
    progress.last_hit = last_hit if len(trais) == BATCH_ROWS else hits.last_row()
    if not table:
        return progress.waiting
    table |= {_TRAI: trais, _SEEN: np.full(len(trais), time.monotonic())}
    return concatenate([progress.waiting, table]) if progress.waiting else table


def _whole_hits(
    pending: Table, waves: Database | None, progress: _Progress, last: bool
) -> Iterator[Hits]:
    """Yield the hits up to the first one that still waits for its waveform. The rest wait too."""
    if not row_count(pending):
        return
    table = take(pending, np.arange(min(row_count(pending), _POLL_ROWS)))
    trais, seen, count = table.pop(_TRAI), table.pop(_SEEN), row_count(table)
    if waves is None:
        yield Hits(table)
    else:
        records = tradb.records_of_hits(waves, trais, table["channel"], table["time_s"])
        missing = (trais > 0) & np.array([record is None for record in records])
        due = missing & (seen > time.monotonic() - _PATIENCE_S) & (not last)
        count = int(np.argmax(np.append(due, True)))
        progress.lost.update(trais[:count][missing[:count]].tolist())
        if count:
            yield from vallen.with_waveforms(take(table, slice(count)), records[:count], waves)
    progress.waiting = take(pending, slice(count, None))


def _new_records(waves: Database, progress: _Progress) -> list[tradb.Record]:
    records = tradb.records(waves, "d.rowid > ?", [progress.last_record], order="d.rowid")
    some = list(itertools.islice(records, _POLL_ROWS))
    return some[: 1 + np.searchsorted(np.cumsum([each.length for each in some]), _POLL_SAMPLES)]


def _blocks(waves: Database, signal: Signal, progress: _Progress) -> Iterator[Block]:
    """The new samples, up to the time that every channel has reached."""
    records = _new_records(waves, progress)
    streams = [[each for each in records if each.channel == channel] for channel in signal.channels]
    if not all(streams):
        return
    start = -math.inf if progress.next_sample is None else progress.next_sample
    end = min(stream[-1].first_sample + stream[-1].length for stream in streams)
    later = [each.row for each in records if each.first_sample + each.length > end]
    progress.last_record = min(later, default=records[-1].row + 1) - 1

    def pieces(stream: list[tradb.Record]) -> Iterator[Piece]:
        for record in stream:
            first = int(max(record.first_sample, start))
            if first < min(end, record.first_sample + record.length):
                samples = tradb.samples(waves, record)[np.newaxis]
                yield first, samples[:, first - record.first_sample : end - record.first_sample]

    for block in side_by_side(list(map(pieces, streams)), signal.sample_rate_hz, progress.losses):
        adjoins = block.start_s == start / signal.sample_rate_hz
        yield Block(block.samples, None if adjoins else block.start_s)
    progress.next_sample = end
