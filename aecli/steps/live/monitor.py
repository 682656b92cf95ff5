"""`monitor`: from a source to features, predictions and alarms in one pass."""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from aecli.errors import AecliError, FileName, UsageError
from aecli.records.results import Result
from aecli.records.signals import SignalSource
from aecli.settings.acquire import AcquireSettings
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.hits import ExtractSettings, FilterSettings
from aecli.settings.monitor import MonitorSettings
from aecli.settings.needs import RECORDING, WAVEFORMS
from aecli.sources.live.feed import Ended, Ending, nothing_arrived
from aecli.steps.live.assessing import (
    alarm_conditions,
    keep_conditions,
    require_measurable,
)
from aecli.steps.live.run import Job, Run, Worker
from aecli.steps.live.saving import replacing_outputs, report_ending
from aecli.steps.live.source import is_instrument, open_feed
from aecli.steps.live.status import RaisedAlarm, Show, Status
from aecli.steps.modelling.models import load_model, tell_limits
from aecli.steps.modelling.processing import acquiring, detecting, extracting, filtering
from aecli.store.history import extend_history
from aecli.store.live import LiveFile


@dataclass(frozen=True)
class Monitored(Result):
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
    filter: FilterSettings = FilterSettings(),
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
    acquire, detect, filter, extract
        The settings of the steps that this stands for. With a model, those left at their
        defaults are as for its training data.
    show
        Called on a thread of its own with each `RaisedAlarm`, and with the latest `Status`.

    Raises
    ------
    AecliError
        Also after a pulled cable, a silent device or a full disk. The files then hold what arrived.
    """
    outputs = [Path(output), *(path for path in (settings.keep_hits, settings.keep_signal) if path)]
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise UsageError("two outputs have the same name", "Give each a name of its own")
    settings.check()
    if model := load_model(settings.model) if settings.model else None:
        tell_limits(model.predictor.model)
        acquire, filter = acquiring(model, acquire, source), filtering(model, filter)
    keep = keep_conditions(filter)
    conditions = alarm_conditions(settings, model.predictor if model else None)
    if is_instrument(source, acquire):
        require_measurable(conditions, acquire.label)

    with open_feed(source, outputs, settings, acquire) as (feed, histories):
        settings.check({RECORDING: isinstance(feed.source, SignalSource)})
        extract.check({WAVEFORMS: feed.has_waveforms})
        if model:
            is_signal = isinstance(feed.source, SignalSource)
            detect = detecting(model, feed.source.meta, is_signal, detect, to_the_end=True)
            extract = extracting(model, extract)
        history = extend_history("acquire", acquire, [source], *histories)
        try:
            run = Run(
                Job(Path(source), Path(output), model, settings, detect, extract, keep),
                feed,
                history,
            )
        except Ended as ended:
            raise nothing_arrived(ended.ending) from None
        with replacing_outputs(run.files) if feed.is_finished else contextlib.nullcontext():
            with _shown(show) as tell:
                writer = run.to_end(tell)
            ending = feed.stop.ending or Ending.DURATION
            if not (writer.file.saved or writer.file.destroyed_count):
                raise _no_hits(ending, run.files, bool(keep))
            report_ending(ending, run.files)
        losses = {name: count for name, count in feed.source.findings().losses.items() if count}
        return Monitored(writer.file.saved, tuple(writer.alarms), losses, ending)


def _no_hits(ending: Ending, files: list[LiveFile], is_filtered: bool) -> BaseException:
    if is_filtered and ending is Ending.DURATION:
        return AecliError("has no hit that meets --keep", "Check the values and their units")
    for file in files:
        if file.kind == "recording" and file.saved and file.is_live:
            finding = f"gave no hits{f' ({ending})' if ending else ''}, so only the signal is saved"
            return AecliError(finding, f"Search {file.path} with aecli detect-hits")
    return nothing_arrived(ending)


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
