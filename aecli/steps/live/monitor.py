"""`monitor`: from a source to features, predictions and alarms in one pass."""

import contextlib
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from aecli.errors import AecliError, FileName, UsageError
from aecli.records.results import Result
from aecli.records.signals import SignalSource
from aecli.settings.acquire import AcquireSettings
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.hits import ExtractSettings, FilterSettings
from aecli.settings.monitor import MonitorSettings
from aecli.settings.needs import RECORDING, WAVEFORMS
from aecli.sources.live.feed import Ended, Ending
from aecli.steps.live.assessing import (
    Assessor,
    alarm_conditions,
    keep_conditions,
    require_measurable,
)
from aecli.steps.live.cutting import cutter_for
from aecli.steps.live.run import Run
from aecli.steps.live.saving import replacing_outputs, report_ending
from aecli.steps.live.source import is_instrument, open_feed
from aecli.steps.live.status import RaisedAlarm, Show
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
        The settings of the separate steps. With a model, a setting that is left at its default
        takes the value that was used for the training data.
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
    keep, predictor = keep_conditions(filter), model.predictor if model else None
    conditions = alarm_conditions(settings, predictor)
    if is_instrument(source, acquire):
        require_measurable(conditions, acquire.label)

    with open_feed(source, outputs, settings, acquire) as (feed, stored):
        is_signal = isinstance(feed.source, SignalSource)
        settings.check({RECORDING: is_signal})
        extract.check({WAVEFORMS: feed.has_waveforms})
        if model:
            detect = detecting(model, feed.source.meta, is_signal, detect, to_the_end=True)
            extract = extracting(model, extract)
        acquired = extend_history("acquire", acquire, [source], *stored)
        cutter, feed = cutter_for(feed, detect)
        meta = replace(cutter.meta, simulated=True) if model and model.simulated else cutter.meta
        new_assessor = partial(Assessor, Path(source), meta, predictor, settings, extract, keep)
        if settings.replay or not feed.is_finished:
            for hits in cutter.trial_hits()[:1]:  # loads compiled code, and finds faults early
                new_assessor().push(hits)
        assessor = new_assessor()

        # Each output gets the history that the separate steps would have given it.
        detect = meta.detection.settings() if meta.detection else detect
        cut = extend_history("detect-hits", detect, [source], acquired)
        extracted = extend_history("extract", assessor.extractor.settings, [source], cut)
        parents = [path for path in (source, settings.model) if path]
        trained = model.history if model else ()
        monitored = extend_history("monitor", settings, parents, trained, extracted)
        histories = {"recording": acquired, "hits": cut, "features": monitored}

        run = Run(feed, cutter, settings, histories)
        with replacing_outputs(run.files) if feed.is_finished else contextlib.nullcontext():
            alarms = run.to_end(assessor, outputs[0], show)
            ending, features = feed.stop.ending or Ending.DURATION, run.files[0]
            if not (features.saved or features.destroyed_count):
                raise _no_hits(ending, run.files, bool(keep))
            report_ending(ending, run.files)
        losses = {name: count for name, count in feed.source.findings().losses.items() if count}
        return Monitored(features.saved, tuple(alarms), losses, ending)


def _no_hits(ending: Ending, files: list[LiveFile], is_filtered: bool) -> Exception:
    if is_filtered and ending is Ending.DURATION:
        return AecliError("has no hit that meets --keep", "Check the values and their units")
    for file in files:
        if file.kind == "recording" and file.saved and file.is_live:
            finding = f"gave no hits{f' ({ending})' if ending else ''}, so only the signal is saved"
            return AecliError(finding, f"Search {file.path} with aecli detect-hits")
    return Ended(ending)
