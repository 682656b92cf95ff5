"""A recording, or an instrument's hits, to hits."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

from aecli import progress
from aecli.detection.continuous import RecordingDetector
from aecli.detection.offsets import without_offsets
from aecli.detection.plan import deciding_settings
from aecli.detection.stored import StoredDetector, earliest, searches, with_clipping
from aecli.errors import FileName, concerning
from aecli.records.signals import Hits, HitSource, Meta
from aecli.settings.detect_hits import DetectSettings
from aecli.store.atomic import check_output
from aecli.store.files import StoredFile
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile, write_hits
from aecli.store.recording import RecordingFile
from aecli.store.signals import SignalFile

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Detected:
    hits: int
    clipped: int
    method: str  # "" if the stored hits were kept
    threshold_db: float | None
    noise_v: float | None  # a recording's RMS between hits, on its noisiest channel


def detect_hits(
    source: FileName, output: FileName, settings: DetectSettings = DetectSettings()
) -> Detected:
    """Find the hits of the recording or hits file `source`, and write them to `output`.

    A recording is searched channel by channel, and each hit is stored with its waveform. Hits
    that an instrument cut are kept, unless `settings` has a threshold, a filter or another
    method: then each waveform is searched anew. docs/detection.md describes the methods.
    """
    check_output(output, [source])
    with StoredFile(source, "recording", "hits") as stored:
        kind = stored.kind
    with concerning(source):
        if kind == "recording":
            with RecordingFile(source) as recording:
                return _from_recording(recording, output, settings)
        with HitsFile(source, "hits") as hits:
            return _from_hits(hits, output, settings)


def _from_recording(
    recording: RecordingFile, output: FileName, settings: DetectSettings
) -> Detected:
    detector = RecordingDetector(recording, settings)
    labels = list(dict.fromkeys([*recording.meta.labels, *recording.signal.labels]))
    meta = replace(_detected(recording.meta, detector.settings), labels=labels)
    result = _write(recording, output, meta, detector.batches(), detector.settings)
    return replace(result, noise_v=detector.noise_v)


def _from_hits(stored: HitsFile, output: FileName, settings: DetectSettings) -> Detected:
    batches = without_offsets(_tracked(stored), stored.meta)
    if not searches(settings, stored.has_waveforms):
        if replace(settings, first_hits=None) != DetectSettings():
            why = "no threshold was given" if stored.has_waveforms else "they have no waveforms"
            log.info(f"The stored hits are kept as they are, since {why}.")
        batches = earliest(map(with_clipping, batches), settings.first_hits)
        result = _write(stored, output, stored.meta, batches, settings)
        return replace(result, method="", threshold_db=None)
    detector = StoredDetector(stored.meta, settings)
    batches = earliest(detector.batches(batches), settings.first_hits)
    meta = _detected(stored.meta, detector.settings)
    return _write(stored, output, meta, batches, detector.settings)


def _tracked(stored: HitsFile) -> Iterator[Hits]:
    with progress.task("Detecting hits", len(stored)) as advance:
        for hits in stored.batches():
            yield hits
            advance(len(hits))


def _detected(meta: Meta, settings: DetectSettings) -> Meta:
    detection = deciding_settings(settings)
    hdt_s = detection["hdt_us"] / 1e6 if "hdt_us" in detection else None
    return replace(meta, detection=detection, hdt_s=hdt_s)


def _write(
    stored: SignalFile,
    output: FileName,
    meta: Meta,
    batches: Iterator[Hits],
    settings: DetectSettings,
) -> Detected:
    clipped = 0

    def counted() -> Iterator[Hits]:
        nonlocal clipped
        for hits in batches:
            if "clipped" in hits.table:
                clipped += int((hits.table["clipped"] == 1).sum())
            yield hits

    history = extend_history("detect-hits", settings, [stored.path], stored.history)
    count = write_hits(output, "hits", HitSource(meta, counted(), stored.side_tables()), history)
    if clipped:
        log.warning(f"{clipped:,} of {count:,} hits are clipped: see the column 'clipped'.")
    return Detected(count, clipped, settings.method, meta.detection.get("threshold_db"), None)
