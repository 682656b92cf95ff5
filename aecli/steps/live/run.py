"""One run of `monitor`. This thread reads, cuts hits and keeps what is raw; another assesses."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from aecli.errors import AecliError
from aecli.records.conditions import Condition
from aecli.records.signals import Block, Hits, HitSource, SignalSource, Source
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.hits import ExtractSettings
from aecli.settings.monitor import MonitorSettings
from aecli.sources.live.endings import Ending
from aecli.sources.live.feed import Feed
from aecli.steps.live.assessing import Assessor, RaisedAlarm
from aecli.steps.live.cutting import cutter_for
from aecli.steps.live.features_file import FeaturesWriter
from aecli.steps.live.saving import saving
from aecli.steps.live.status import Status, Tracker
from aecli.steps.live.workers import Worker
from aecli.steps.modelling.models import LoadedModel
from aecli.store.history import History, extend_history
from aecli.store.live import LiveFile

Show = Callable[[Status | RaisedAlarm], None]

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

    def to_end(self, show: Show) -> FeaturesWriter:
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
