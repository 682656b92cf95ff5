"""One run of `monitor`, on three threads.

The calling thread reads the source, detects hits, and saves the signal and the waveforms. A second
computes and saves the features, predictions and alarms. A third updates the display.
"""

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Generic

from aecli.errors import AecliError
from aecli.records.signals import Block, Findings, Hits, HitSource, SignalSource, Source, as_read
from aecli.records.tables import Table, concatenate, row_count, table_of_rows
from aecli.settings.monitor import MonitorSettings
from aecli.sources.live.feed import Backlog, Ending, Feed, Item
from aecli.steps.live.assessing import Assessor
from aecli.steps.live.cutting import Cutter
from aecli.steps.live.saving import saving
from aecli.steps.live.status import RaisedAlarm, Show, Status, Tracker
from aecli.store.history import History
from aecli.store.live import LiveFile

_COMMIT_S, _FULL_SPEED_COMMIT_S = 0.5, 2.0
_ROW_BYTES = 2**10
_BATCH_BYTES = 2**24
# The most hits that wait for a slow model. A port has its own backlog of samples as well.
_FILE_BACKLOG_BYTES, _LIVE_BACKLOG_BYTES = 2**26, 2**29

_WRITE_ROWS = 2**14  # each write has a fixed cost per column
_STATUS_S, _QUIET_STATUS_S = 0.1, 0.5  # between two statuses, with and without new hits

# An arrival's samples, the hits that it completes, and the time that the test has reached.
_Cut = tuple[Block | None, list[Hits], float]


class Run:
    """Takes a feed to its end. `histories` has the history for each kind of output."""

    def __init__(
        self, feed: Feed, cutter: Cutter, settings: MonitorSettings, histories: dict[str, History]
    ) -> None:
        self.files: list[LiveFile] = []  # the features first, then any signal and waveforms
        self._at_full_speed = feed.is_finished and not settings.replay
        self._feed, self._cutter = feed, cutter
        self._settings, self._histories = settings, histories
        self._commit_s = _FULL_SPEED_COMMIT_S if self._at_full_speed else _COMMIT_S

    def to_end(self, assessor: Assessor, output: Path, show: Show) -> list[RaisedAlarm]:
        feed = self._feed
        with _behind_a_thread(show) as tell, saving(self.files, feed.stop):
            new_file = partial(self._new_file, output, "features")
            writer = _FeaturesWriter(feed.source, assessor, new_file, tell, self._commit_s)
            backlog = _FILE_BACKLOG_BYTES if feed.is_finished else _LIVE_BACKLOG_BYTES
            worker = _Worker(writer.push, _BATCH_BYTES, backlog)
            try:
                for block, batches, time_s in self._keeping(self._cuts()):
                    writer.tracker.latest_block = block or writer.tracker.latest_block
                    worker.put((batches, time_s), sum(map(_size, batches)))
            finally:
                worker.finish()
                writer.finish()
                for file in self.files[1:]:
                    file.commit(last=True)
            if feed.stop.ending in (None, Ending.DURATION):
                self._cutter.review()
        return writer.alarms

    def _new_file(self, path: Path, kind: str, source: Source) -> LiveFile:
        is_live = not self._feed.is_finished
        self.files.append(LiveFile(path, source, self._histories[kind], kind, is_live))
        return self.files[-1]

    def _cuts(self) -> Iterator[_Cut]:
        time_s = math.nan
        try:
            for arrival in self._feed.arrivals:
                item, time_s = arrival.item, arrival.time_s
                yield item if isinstance(item, Block) else None, self._cutter.push(item), time_s
        except AecliError:  # the hits before a fault in the source are sound
            yield None, self._cutter.finish(), time_s
            raise
        yield None, self._cutter.finish(), time_s

    def _keeping(self, cuts: Iterator[_Cut]) -> Iterator[_Cut]:
        """Save the samples and the waveforms as they pass, if they are to be kept."""
        source, settings, meta = self._feed.source, self._settings, self._cutter.meta
        signal_file = hits_file = None
        if settings.keep_signal and isinstance(source, SignalSource):
            # It keeps its calibration, so that detect-hits finds the same hits in it.
            kept = replace(source, meta=replace(source.meta, detection=meta.detection))
            signal_file = self._new_file(settings.keep_signal, "recording", kept)
        if settings.keep_hits:
            hits = HitSource(meta, (), source.side_tables, source.findings)
            hits_file = self._new_file(settings.keep_hits, "hits", hits)
        due = -math.inf
        for block, batches, time_s in cuts:
            if signal_file and block:
                signal_file.append(block)
            if hits_file and batches:
                hits_file.append(Hits.joined(batches))
            if self._at_full_speed or time.monotonic() > due:  # a commit frees their memory
                for file in self.files[1:]:
                    file.commit()
                due = time.monotonic() + self._commit_s
            yield block, batches, time_s


@contextlib.contextmanager
def _behind_a_thread(show: Show) -> Iterator[Show]:
    """Call `show` on a thread of its own. If it is slow, it misses some statuses but no alarm."""

    def work(waiting: list[Status | RaisedAlarm]) -> None:
        for news in waiting:
            if isinstance(news, RaisedAlarm) or news is waiting[-1]:
                show(news)

    worker = _Worker(work, batch=math.inf, backlog=math.inf)
    try:
        yield worker.put
    finally:
        worker.finish()


def _size(hits: Hits) -> int:
    return _ROW_BYTES * len(hits) + (hits.waveforms.samples.nbytes if hits.waveforms else 0)


class _FeaturesWriter:
    """Shows each batch as soon as it is assessed, and saves every `commit_s` and at an alarm."""

    def __init__(
        self,
        source: Source,
        assessor: Assessor,
        new_file: Callable[[Source], LiveFile],
        show: Show,
        commit_s: float,
    ) -> None:
        self.alarms: list[RaisedAlarm] = []
        self._source, self._assessor, self.tracker = source, assessor, Tracker(source)
        self._show, self._commit_s = show, commit_s
        self._unsaved: list[Table] = []
        self._time_s, self._shown_hits = math.nan, 0
        self._shown, self._committed = -math.inf, -math.inf
        self._alarm_table: dict[str, Table] = {}
        self._file = new_file(HitSource(assessor.extractor.meta, (), findings=self._findings))

    def _findings(self) -> Findings:
        tables = as_read(self._source)[1]
        tables.pop("alarms", None)  # those of an earlier run
        return replace(self._source.findings(), side_tables=tables | self._alarm_table)

    def push(self, arrivals: list[tuple[list[Hits], float]]) -> None:
        """Take hits, each list with the time that the test had reached."""
        self._time_s = arrivals[-1][1]
        raised: list[RaisedAlarm] = []
        if batches := [hits for each, _ in arrivals for hits in each]:
            table, raised = self._assessor.push(Hits.joined(batches))
            if table:
                if not self.tracker.hits:  # the first write sets the size of the file's chunks
                    self._committed = time.monotonic()
                self.tracker.add(table)
                self._unsaved.append(table)
        for alarm in raised:
            self._show(alarm)
        if raised:
            self.alarms += raised
            new = table_of_rows(map(asdict, raised))
            self._alarm_table = {"alarms": concatenate([*self._alarm_table.values(), new])}
        now = time.monotonic()
        pause_s = _STATUS_S if self.tracker.hits > self._shown_hits else _QUIET_STATUS_S
        if raised or now > self._shown + pause_s:
            self._show_status()
        is_due = now > self._committed + self._commit_s
        if raised or is_due or sum(map(row_count, self._unsaved)) > _WRITE_ROWS:
            self._save()

    def finish(self) -> None:
        self._show_status()
        self._save(last=True)

    def _save(self, last: bool = False) -> None:
        if self._unsaved:
            self._file.append(Hits(concatenate(self._unsaved)))
        self._file.commit(last)
        self._unsaved, self._committed = [], time.monotonic()

    def _show_status(self) -> None:
        self._show(self.tracker.status(self._time_s, self._assessor.raised, self._assessor.doubt))
        self._shown, self._shown_hits = time.monotonic(), self.tracker.hits


class _Worker(Generic[Item]):
    """Calls `work` on a thread of its own with the items that wait, in their order.

    Each call gets items up to a total size of `batch`. `put` blocks while over `backlog` is queued.
    An error in `work` is raised by the next `put`, or by `finish`.
    """

    def __init__(self, work: Callable[[list[Item]], None], batch: float, backlog: float) -> None:
        self._work, self._batch, self._most = work, batch, backlog
        self._waiting, self._thread = Backlog[Item](), ThreadPoolExecutor(1)
        self._calls: deque[Future[None]] = deque()
        self._error: BaseException | None = None

    def put(self, item: Item, size: int = 0) -> None:
        while self._calls and (self._calls[0].done() or self._waiting.size > self._most):
            self._calls.popleft().result()
        if self._error:
            raise self._error
        self._waiting.put(item, size)
        self._calls.append(self._thread.submit(self._work_on_next))

    def finish(self) -> None:
        """Wait until every item has been worked on."""
        self._thread.shutdown()
        if self._error:
            raise self._error

    def _work_on_next(self) -> None:
        try:
            if not self._error and (items := self._waiting.take(self._batch)):
                self._work(items)
        except BaseException as error:
            self._error = error
