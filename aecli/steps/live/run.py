"""One run of `monitor`. This thread reads, cuts hits and keeps what is raw; another assesses.

The second half of `monitor`: from hits to the features file, the status and the alarms.

Threads that keep a slow model or a slow display from holding up what comes before it.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from aecli.errors import AecliError
from aecli.records.conditions import Condition
from aecli.records.signals import Block, Findings, Hits, HitSource, SignalSource, Source, as_read
from aecli.records.tables import Table, concatenate, row_count
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.hits import ExtractSettings
from aecli.settings.monitor import MonitorSettings
from aecli.sources.live.feed import Ending, Feed
from aecli.steps.live.assessing import Assessor
from aecli.steps.live.cutting import cutter_for
from aecli.steps.live.saving import saving
from aecli.steps.live.status import RaisedAlarm, Show, Status, Tracker
from aecli.steps.modelling.models import LoadedModel
from aecli.store.history import History, extend_history
from aecli.store.live import LiveFile

_COMMIT_S, _FLAT_OUT_COMMIT_S = 0.5, 2.0
_ROW_BYTES = 2**10
_BATCH_BYTES = 2**24
# Of hits that wait for a slow model. A port's own backlog of samples adds to the second.
_FILE_BACKLOG_BYTES, _LIVE_BACKLOG_BYTES = 2**26, 2**29


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    model: LoadedModel | None
    settings: MonitorSettings
    detect: DetectSettings
    extract: ExtractSettings
    keep: list[Condition]


class Run:
    """Making one calibrates the detector, for which it may wait for the feed's first samples."""

    def __init__(self, job: Job, feed: Feed, acquired: History) -> None:
        self._job, self._feed = job, feed
        self._flat_out = feed.is_finished and not job.settings.replay
        self._commit_s = _FLAT_OUT_COMMIT_S if self._flat_out else _COMMIT_S
        self._cutter, self._arrivals = cutter_for(feed, job.detect)
        self._tracker = Tracker(
            feed.source.signal if isinstance(feed.source, SignalSource) else None
        )
        self.files: list[LiveFile] = []

        meta, model = self._cutter.meta, job.model
        meta = replace(meta, simulated=meta.simulated or bool(model and model.simulated))
        predictor = model.predictor if model else None
        new_assessor = partial(
            Assessor, job.source, meta, predictor, job.settings, job.extract, job.keep
        )
        if not self._flat_out:  # loads the compiled code, and finds faults before any file is made
            for hits in self._cutter.trial_hits()[:1]:
                new_assessor().push(hits)
        self._assessor = new_assessor()
        self._histories = self._histories_after(acquired)

    def _histories_after(self, acquired: History) -> dict[str, History]:
        """By kind of output, the history that the separate steps would have given it."""
        job, detection = self._job, self._cutter.meta.detection
        detect = detection.settings() if detection else job.detect
        cut = extend_history("detect-hits", detect, [job.source], acquired)
        extracted = extend_history("extract", self._assessor.extractor.settings, [job.source], cut)
        parents = filter(None, [job.source, job.settings.model])
        trained = job.model.history if job.model else ()
        monitored = extend_history("monitor", job.settings, parents, trained, extracted)
        return {"recording": acquired, "hits": cut, "features": monitored}

    def to_end(self, show: Show) -> "FeaturesWriter":
        feed = self._feed
        with saving(self.files, feed.stop):
            new_file = partial(self._new_file, self._job.output, "features")
            writer = FeaturesWriter(
                feed.source, self._assessor, self._tracker, new_file, show, self._commit_s
            )
            backlog = _FILE_BACKLOG_BYTES if feed.is_finished else _LIVE_BACKLOG_BYTES
            worker = Worker(writer.push, _BATCH_BYTES, backlog)
            try:
                for batches, time_s in self._keeping(self._cut()):
                    worker.put((batches, time_s), sum(map(_size, batches)))
            finally:
                worker.finish()
                writer.finish()
                for file in self.files[1:]:
                    file.commit(last=True)
            if feed.stop.ending in (None, Ending.DURATION):
                self._cutter.review()
        return writer

    def _new_file(self, path: Path, kind: str, source: Source) -> LiveFile:
        is_live = not self._feed.is_finished
        self.files.append(LiveFile(path, source, self._histories[kind], kind, is_live))
        return self.files[-1]

    def _cut(self) -> Iterator[tuple[Block | None, list[Hits], float]]:
        """The samples of each arrival, the hits that it completes, and the time of the test."""
        time_s = math.nan
        try:
            for arrival in self._arrivals:
                block, time_s = (
                    arrival.item if isinstance(arrival.item, Block) else None,
                    arrival.time_s,
                )
                self._tracker.latest_block = block or self._tracker.latest_block
                yield block, self._cutter.push(arrival.item), time_s
        except AecliError:  # the hits before a fault in the source are sound
            yield None, self._cutter.finish(), time_s
            raise
        yield None, self._cutter.finish(), time_s

    def _keeping(
        self, cuts: Iterator[tuple[Block | None, list[Hits], float]]
    ) -> Iterator[tuple[list[Hits], float]]:
        """Save the samples and the waveforms as they pass, if they are to be kept."""
        source, settings, meta = self._feed.source, self._job.settings, self._cutter.meta
        signal_file = hits_file = None
        if settings.keep_signal and isinstance(source, SignalSource):
            # With its calibration, so that detect-hits finds the same hits in it.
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
            if self._flat_out or time.monotonic() > due:  # all that is not committed is in memory
                for file in self.files[1:]:
                    file.commit()
                due = time.monotonic() + self._commit_s
            yield batches, time_s


def _size(hits: Hits) -> int:
    return _ROW_BYTES * len(hits) + (hits.waveforms.samples.nbytes if hits.waveforms else 0)


_WRITE_ROWS = 2**14  # each write has a fixed cost per column
_STATUS_S, _QUIET_STATUS_S = 0.1, 0.5  # between two, with and without new hits


class FeaturesWriter:
    """Shows each batch as soon as it is assessed, and saves every `commit_s` and at an alarm."""

    def __init__(
        self,
        source: Source,
        assessor: Assessor,
        tracker: Tracker,
        new_file: Callable[[Source], LiveFile],
        show: Callable[[Status | RaisedAlarm], None],
        commit_s: float,
    ) -> None:
        self.alarms: list[RaisedAlarm] = []
        self._source, self._assessor, self._tracker = source, assessor, tracker
        self._show, self._commit_s = show, commit_s
        self._unsaved: list[Table] = []
        self._time_s, self._shown_hits = math.nan, 0
        self._shown, self._committed = -math.inf, -math.inf
        self._alarm_table: dict[str, Table] = {}
        self.file = new_file(HitSource(assessor.extractor.meta, (), findings=self._findings))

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
                if not self._tracker.hits:  # the first write sets the size of the file's chunks
                    self._committed = time.monotonic()
                self._tracker.add(table)
                self._unsaved.append(table)
        self._note(raised)
        now = time.monotonic()
        pause_s = _STATUS_S if self._tracker.hits > self._shown_hits else _QUIET_STATUS_S
        if raised or now > self._shown + pause_s:
            self._show_status()
        is_due = now > self._committed + self._commit_s
        if raised or is_due or sum(map(row_count, self._unsaved)) > _WRITE_ROWS:
            self.save()

    def finish(self) -> None:
        self._show_status()
        self.save(last=True)

    def save(self, last: bool = False) -> None:
        if self._unsaved:
            self.file.append(Hits(concatenate(self._unsaved)))
        self.file.commit(last)
        self._unsaved, self._committed = [], time.monotonic()

    def _note(self, raised: list[RaisedAlarm]) -> None:
        for alarm in raised:
            self._show(alarm)
        if raised:
            self.alarms += raised
            columns = map(np.array, zip(*map(astuple, raised), strict=True))
            new = dict(zip((each.name for each in fields(RaisedAlarm)), columns, strict=True))
            self._alarm_table = {"alarms": concatenate([*self._alarm_table.values(), new])}

    def _show_status(self) -> None:
        meta, tables = as_read(self._source)
        raised, doubt_of = self._assessor.raised, self._assessor.doubt
        self._show(self._tracker.status(self._time_s, tables, raised, doubt_of, meta.losses))
        self._shown, self._shown_hits = time.monotonic(), self._tracker.hits


Item = TypeVar("Item")


class Worker(Generic[Item]):
    """Calls `work` on a thread of its own with the items that wait, in their order.

    A call gets items until their sizes pass `batch`. `put` waits while more than `backlog` waits.
    An error in `work` is raised by the next `put`, or by `finish`.
    """

    def __init__(self, work: Callable[[list[Item]], None], batch: float, backlog: float) -> None:
        self._work, self._batch, self._backlog = work, batch, backlog
        self._waiting: deque[tuple[Item, int]] = deque()
        self._size, self._finished = 0, False
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def put(self, item: Item, size: int = 0) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._size <= self._backlog or self._error)
            if self._error:
                raise self._error
            self._waiting.append((item, size))
            self._size += size
            self._changed.notify_all()

    def finish(self) -> None:
        """Wait until every item has been worked on."""
        with self._changed:
            self._finished = True
            self._changed.notify_all()
        self._thread.join()
        if self._error:
            raise self._error

    def _run(self) -> None:
        try:
            while items := self._next_items():
                self._work(items)
        except BaseException as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _next_items(self) -> list[Item]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._finished)
            items, before = [], self._size
            while self._waiting and before - self._size < self._batch:
                item, size = self._waiting.popleft()
                items.append(item)
                self._size -= size
            self._changed.notify_all()
            return items
