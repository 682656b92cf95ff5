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

import numpy as np

from aecli.records.signals import Block, Findings, Hits, HitSource, Signal, SignalSource, Source
from aecli.records.tables import Table, concatenate, row_count, take
from aecli.settings.acquire import AcquireSettings
from aecli.sources.live.following import Stamp, age_s, stamp
from aecli.sources.pieces import Piece, side_by_side
from aecli.sources.vallen import pridb, tradb
from aecli.sources.vallen import source as vallen
from aecli.sources.vallen.database import Database, pairs, read_setups
from aecli.sources.vallen.snapshot import BeingWritten, snapshot

log = logging.getLogger(__name__)

_PATIENCE_S = 10.0  # for a half-written record: the two files are saved at their own pace
_PARTNER_WAIT_S = 2.0
_COARSEST_FILE_TIME_S = 2.0  # as on FAT
_POLL_ROWS, _POLL_SAMPLES = 2**10, 2**24
_TRAI, _SEEN = "waveform number", "first seen"  # columns of waiting hits


def is_being_written(path: Path) -> bool:
    """Whether the file says that an acquisition has it open."""
    try:
        with snapshot(path) as database:
            return _is_open(database)
    except BeingWritten as dropped:
        return dropped.fault is None


def _is_open(database: Database) -> bool:
    return str(database.info.get("FileStatus")) in ("1", "2")  # suspended, or recording


@dataclass
class _Progress:
    """How far the files have been read. A poll works on a copy, which it may have to drop."""

    last_hit: int = 0  # rows
    last_load: int = 0
    last_record: int = 0
    next_sample: int | None = None
    waiting: Table = field(default_factory=dict)  # hits whose waveform, or an earlier one, is due
    loads: Table = field(default_factory=dict)
    losses: Counter[str] = field(default_factory=Counter)


class VallenFollower:
    """Each poll reads both files afresh, and is dropped whole if one changes meanwhile."""

    def __init__(self, path: Path, settings: AcquireSettings) -> None:
        self.source: Source | None = None
        self.time_s, self.is_closed = math.nan, False
        self._given, self._settings = path, settings
        self._files = {path.suffix.lower(): path}
        self._progress = _Progress()
        self._stamps: list[Stamp] = []  # of the files when a poll last left nothing to read
        self._was_open = False
        self._dropped_since: float | None = None
        self._begun = time.monotonic()

    @property
    def has_waveforms(self) -> bool:
        return ".tradb" in self._files

    def poll(self, last: bool) -> list[Block | Hits]:
        if self.source is None and len(self._files) == 1:
            self._files = {file.suffix.lower(): file for file in pairs([self._given])[0]}
            if (
                len(self._files) == 1
                and not last
                and time.monotonic() < self._begun + _PARTNER_WAIT_S
            ):
                return []
        stamps = list(map(stamp, self._files.values()))
        if stamps == self._stamps and not last:
            return []
        progress = replace(self._progress, losses=self._progress.losses.copy())
        try:
            with contextlib.ExitStack() as stack:
                opened = {
                    key: stack.enter_context(snapshot(path, self._dropped_since is not None))
                    for key, path in self._files.items()
                }
                hits, waves = opened.get(".pridb"), opened.get(".tradb")
                source = self.source or self._described(hits, waves, last)
                items = self._read(source, hits, waves, progress, last) if source else []
                time_s = pridb.last_set(hits)[1] if hits else math.nan
                is_open = any(map(_is_open, opened.values()))
        except BeingWritten as dropped:
            self._note(dropped)
            return []
        self._dropped_since = None
        self.source, self._progress, self.time_s = source, progress, time_s
        if not (items or row_count(progress.waiting)):
            self.is_closed = self._was_open and not is_open
            is_settled = age_s([*self._files.values()]) > _COARSEST_FILE_TIME_S
            self._stamps = stamps if is_settled else []
        self._was_open |= is_open
        return items

    def _note(self, dropped: BeingWritten) -> None:
        """A poll was dropped. If that goes on, it must not pass for a quiet specimen."""
        self._dropped_since = self._dropped_since or time.monotonic()
        if time.monotonic() > self._dropped_since + _PATIENCE_S:
            if dropped.fault:
                raise dropped.fault
            log.warning(f"{self._given.name} has not been whole for a moment: the display lags.")
            self._dropped_since = time.monotonic()

    def _findings(self) -> Findings:
        progress = self._progress
        return Findings(
            progress.losses, side_tables={"parametric": progress.loads} if progress.loads else {}
        )

    def _described(
        self, hits: Database | None, waves: Database | None, last: bool
    ) -> Source | None:
        """None until there is enough in the files to tell what they hold."""
        setups = read_setups(hits) if hits else {}
        records = tradb.record_count(waves) if waves else 0
        if not (records or (hits and pridb.hit_count(hits))):
            return None
        meta = vallen.described(setups, self._settings)
        if waves is None:
            return HitSource(meta, (), findings=self._findings)
        kinds = vallen.kinds_of_record(waves, self._settings, meta)
        continuous = vallen.is_continuous(setups, waves)
        # Records with no pre-trigger may be continuous, and every channel must have had its turn.
        unsure = continuous or (kinds and not setups and not any(each.pretrigger for each in kinds))
        if unsure and records < 2 * max(len(kinds), 1) and not last:
            return None
        if continuous and kinds:
            signal = vallen.continuous_signal(kinds)
            return SignalSource(replace(meta, hdt_s=None), signal, (), findings=self._findings)
        return HitSource(meta, (), findings=self._findings)

    def _read(
        self,
        source: Source,
        hits: Database | None,
        waves: Database | None,
        progress: _Progress,
        last: bool,
    ) -> list[Block | Hits]:
        if hits:
            if loads := pridb.parametric_table(hits, progress.last_load):
                progress.loads = concatenate([progress.loads, loads])
            progress.last_load = pridb.last_set(hits)[0]
        if waves and isinstance(source, SignalSource):
            return [*_blocks(waves, source.signal, progress)]
        if hits:
            return [*_whole_hits(_pending(hits, progress), waves, progress, last)]
        assert waves
        records = _new_records(waves, progress)
        progress.last_record = records[-1].row if records else progress.last_record
        return [*vallen.waveform_hits(waves, iter(records))]


def _pending(hits: Database, progress: _Progress) -> Table:
    """The waiting hits, and after them the next batch of the .pridb."""
    batches = pridb.hit_tables(hits, read_setups(hits), progress.last_hit)
    if row_count(progress.waiting) > _POLL_ROWS or not (batch := next(batches, None)):
        return progress.waiting
    table, trais, progress.last_hit = batch
    table |= {_TRAI: trais, _SEEN: np.full(len(trais), time.monotonic())}
    return concatenate([progress.waiting, table]) if progress.waiting else table


def _whole_hits(
    pending: Table, waves: Database | None, progress: _Progress, last: bool
) -> Iterator[Hits]:
    """The hits before the first whose waveform may yet come. The others go on waiting."""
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
        progress.losses += Counter(lost_waveforms=int(missing[:count].sum()))
        if count:
            yield from vallen.with_waveforms(take(table, slice(count)), records[:count], waves)
    progress.waiting = take(pending, slice(count, None))


def _new_records(waves: Database, progress: _Progress) -> list[tradb.Record]:
    records = tradb.records(waves, "d.rowid > ?", [progress.last_record], order="d.rowid")
    some = list(itertools.islice(records, _POLL_ROWS))
    return some[: 1 + np.searchsorted(np.cumsum([each.length for each in some]), _POLL_SAMPLES)]


def _blocks(waves: Database, signal: Signal, progress: _Progress) -> Iterator[Block]:
    """The new samples, as far as every channel has come."""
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
