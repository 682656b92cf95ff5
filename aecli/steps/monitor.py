"""`monitor`: from a source to features, predictions and alarms in one pass."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from aecli.errors import AecliError, FileName, UsageError
from aecli.records.signals import Block, Hits, HitSource, SignalSource, Source
from aecli.settings.acquire import AcquireSettings
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.extract import ExtractSettings
from aecli.settings.monitor import MonitorSettings
from aecli.sources.live.endings import Ended, Ending
from aecli.sources.live.feed import Feed
from aecli.sources.live.port import nothing_arrived
from aecli.steps.live.assessing import Assessor, RaisedAlarm, alarm_conditions
from aecli.steps.live.cutting import cutter_for
from aecli.steps.live.features_file import FeaturesWriter
from aecli.steps.live.source import open_feed
from aecli.steps.live.status import Status, Tracker
from aecli.steps.live.workers import Worker
from aecli.steps.models import LoadedModel, load_model
from aecli.steps.record import report_ending, saving
from aecli.store.history import History, extend_history
from aecli.store.hits import identified
from aecli.store.live import LiveFile

Show = Callable[[Status | RaisedAlarm], None]

_COMMIT_S, _FLAT_OUT_COMMIT_S = 0.25, 2.0
_ROW_BYTES = 2**10
_BATCH_BYTES = 2**23
_LIVE_BACKLOG_BYTES = 2**29  # of hits that wait for a slow model; a port's own backlog adds to it


@dataclass(frozen=True)
class Monitored:
    hits: int
    alarms: tuple[RaisedAlarm, ...]
    losses: dict[str, int]
    ending: Ending


def monitor(
    source: FileName,
    output: FileName,
    settings: MonitorSettings = MonitorSettings(),
    *,
    acquire: AcquireSettings = AcquireSettings(),
    detect: DetectSettings = DetectSettings(),
    extract: ExtractSettings = ExtractSettings(),
    show: Show = lambda news: None,
) -> Monitored:
    """Run acquire, detect-hits, extract and predict on a source as it arrives, and raise alarms.

    Parameters
    ----------
    source
        A serial port, a Vallen file or a hit table that is still being written, or any file.
    output
        The features file, with the predictions and the alarms. It is saved as it grows.
    acquire, detect, extract
        The settings of the steps that this stands for.
    show
        Called on a thread of its own with each `RaisedAlarm`, and with the latest `Status`.

    Raises
    ------
    AecliError
        Also after a pulled cable, a silent device or a full disk. The files then hold what arrived.
    """
    outputs = [Path(output), *filter(None, [settings.keep_hits, settings.keep_signal])]
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise UsageError("two outputs have the same name", "Give each a name of its own")
    settings.refuse_unused([] if settings.alarm else ["hold_s"], "without --alarm")
    settings.refuse_unused([] if settings.model else ["allow_mismatch"], "without --model")
    model = load_model(settings.model) if settings.model else None
    alarm_conditions(settings, model.predictor if model else None)

    with open_feed(source, outputs, settings, acquire) as (feed, histories):
        if not isinstance(feed.source, SignalSource):
            settings.refuse_unused(["keep_signal"], "for a source of hits")
        if not feed.has_waveforms:
            extract.refuse_unused(extract.as_dict(), "for hits without waveforms")
        history = extend_history("acquire", acquire, [source], *histories)
        try:
            run = _Run(Path(source), feed, history, model, settings, detect, extract)
        except Ended as ended:
            raise nothing_arrived(ended.ending) from None
        with _shown(show) as tell:
            writer = run.to_end(Path(output), tell)
        ending = feed.stop.ending or Ending.DURATION
        if writer.file.saved == 0:
            raise nothing_arrived(ending)
        report_ending(ending, f"{writer.file.saved:,} hits", output)
        losses = {name: count for name, count in feed.source.findings().losses.items() if count}
        return Monitored(writer.file.saved, tuple(writer.alarms), losses, ending)


@contextlib.contextmanager
def _shown(show: Show) -> Iterator[Show]:
    """`show` behind a thread. If it is slow, it misses statuses but no alarm."""

    def work(waiting: list[Status | RaisedAlarm]) -> None:
        for news in waiting:
            if isinstance(news, RaisedAlarm) or news is waiting[-1]:
                show(news)

    worker = Worker(work, batch=math.inf, backlog=math.inf)
    try:
        yield worker.put
    finally:
        worker.finish()


class _Run:
    """This thread reads, cuts hits and keeps what is raw. Another assesses the hits."""

    def __init__(
        self,
        source: Path,
        feed: Feed,
        history: History,
        model: LoadedModel | None,
        settings: MonitorSettings,
        detect: DetectSettings,
        extract: ExtractSettings,
    ) -> None:
        self._feed, self._settings = feed, settings
        self._flat_out = feed.is_finished and not settings.replay
        self._commit_s = _FLAT_OUT_COMMIT_S if self._flat_out else _COMMIT_S
        self._cutter, self._arrivals = cutter_for(feed, detect)
        predictor, meta = model.predictor if model else None, self._cutter.meta
        meta = replace(meta, simulated=meta.simulated or bool(model and model.simulated))
        new_assessor = partial(Assessor, source, meta, predictor, settings, extract)
        if not self._flat_out:  # loads the compiled code, and finds faults before the first hit
            for hits in self._cutter.made_up_hits()[:1]:
                new_assessor().push(identified(hits, 0))
        self._assessor = new_assessor()
        self._tracker = Tracker(
            feed.source.signal if isinstance(feed.source, SignalSource) else None
        )
        self._of_signal = history
        self._of_hits = extend_history(
            "detect-hits",
            meta.detection.settings() if meta.detection else detect,
            [source],
            history,
        )
        extracted = extend_history(
            "extract", self._assessor.extractor.settings, [source], self._of_hits
        )
        earlier = (model.history, extracted) if model else (extracted,)
        self._of_features = extend_history(
            "monitor", settings, filter(None, [source, settings.model]), *earlier
        )
        self._rows = 0

    def to_end(self, output: Path, show: Show) -> FeaturesWriter:
        feed, files = self._feed, []

        def new_file(path: Path, history: History, kind: str, source: Source) -> LiveFile:
            files.append(LiveFile(path, source, history, kind, replaces=feed.is_finished))
            return files[-1]

        with _removed_on_bad_input(files if feed.is_finished else []), saving(files, feed.stop):
            new_features = partial(new_file, output, self._of_features, "features")
            writer = FeaturesWriter(
                feed.source, self._assessor, self._tracker, new_features, show, self._commit_s
            )
            signal_file = hits_file = None
            if (path := self._settings.keep_signal) and isinstance(feed.source, SignalSource):
                # With its calibration, so that detect-hits finds the same hits in it.
                meta = replace(feed.source.meta, detection=self._cutter.meta.detection)
                signal_file = new_file(
                    path, self._of_signal, "recording", replace(feed.source, meta=meta)
                )
            if path := self._settings.keep_hits:
                kept = HitSource(
                    self._cutter.meta, (), feed.source.side_tables, feed.source.findings
                )
                hits_file = new_file(path, self._of_hits, "hits", kept)
            backlog = 2 * _BATCH_BYTES if feed.is_finished else _LIVE_BACKLOG_BYTES
            worker = Worker(writer.push, _BATCH_BYTES, backlog)
            try:
                self._cut_all(worker, signal_file, hits_file)
            finally:
                worker.finish()
                writer.finish()
            if feed.stop.ending in (None, Ending.DURATION):
                self._cutter.review()
        return writer

    def _cut_all(
        self,
        worker: Worker[tuple[list[Hits], float]],
        signal_file: LiveFile | None,
        hits_file: LiveFile | None,
    ) -> None:
        files, committed, time_s = list(filter(None, [signal_file, hits_file])), -math.inf, math.nan

        def pass_on(batches: list[Hits]) -> None:
            batches = list(map(self._identified, batches))
            if hits_file and batches:
                hits_file.append(Hits.joined(batches))
            worker.put((batches, time_s), sum(map(_size, batches)))

        try:
            for arrival in self._arrivals:
                time_s = arrival.time_s
                if isinstance(arrival.item, Block):
                    self._tracker.latest_block = arrival.item
                    if signal_file:
                        signal_file.append(arrival.item)
                pass_on(self._cutter.push(arrival.item))
                if files and (self._flat_out or time.monotonic() > committed + self._commit_s):
                    for file in files:
                        file.commit()
                    committed = time.monotonic()
            pass_on(self._cutter.finish())
        finally:
            for file in files:
                file.commit(last=True)

    def _identified(self, hits: Hits) -> Hits:
        self._rows += len(hits)
        return identified(hits, self._rows - len(hits))


def _size(hits: Hits) -> int:
    return _ROW_BYTES * len(hits) + (hits.waveforms.samples.nbytes if hits.waveforms else 0)


@contextlib.contextmanager
def _removed_on_bad_input(files: list[LiveFile]) -> Iterator[None]:
    """A finished file can be read again, so a fault in it leaves no half of an output."""
    try:
        yield
    except AecliError:
        for file in files:
            if file.saved:
                file.path.unlink()
        raise
