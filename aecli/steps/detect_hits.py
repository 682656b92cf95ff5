"""A recording, or an instrument's hits, to hits."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from aecli import progress
from aecli.detection.calibration import calibrate, probe, recalled
from aecli.detection.cut_hits import CutHits
from aecli.detection.detector import Detector
from aecli.errors import FileName, concerning
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource
from aecli.settings.detect_hits import DetectSettings
from aecli.store.atomic import check_output
from aecli.store.files import SignalFile, StoredFile
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile, gathered, read_ahead, write_hits
from aecli.store.recording import RecordingFile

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
    that an instrument cut are kept with the default `settings`; with any
    others, each waveform is searched anew. docs/detection.md describes the methods.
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
    # A recording that was monitored live keeps its calibration, and so gives the same hits.
    detection = recalled(recording.meta.detection, settings) or calibrate(
        probe(recording.read, recording.samples), recording.signal, settings
    )
    detector = Detector(recording.signal, detection)
    meta = detector.describe(recording.meta)
    hits, clipped = _write(
        recording, output, meta, gathered(_found(recording, detector)), detection.settings()
    )
    return Detected(hits, clipped, detection.method, detection.threshold_db, detection.noise_v)


def _found(recording: RecordingFile, detector: Detector) -> Iterator[Hits]:
    with progress.task("Detecting hits", recording.samples) as advance:
        for block in read_ahead(recording.blocks()):
            yield from detector.push(block)
            advance(block.samples.shape[1])
            if detector.satisfied:
                break
    yield from detector.finish()
    detector.review()


def _from_hits(stored: HitsFile, output: FileName, settings: DetectSettings) -> Detected:
    cut = CutHits(stored.meta, settings, stored.has_waveforms)

    def batches() -> Iterator[Hits]:
        with progress.task("Detecting hits", len(stored)) as advance:
            for hits in stored.batches():
                yield cut.push(hits)
                advance(len(hits))
        cut.review()

    hits, clipped = _write(stored, output, cut.meta, batches(), settings)
    if cut.searches and (detection := cut.meta.detection):
        return Detected(hits, clipped, detection.method, detection.threshold_db, None)
    return Detected(hits, clipped, "", None, None)


def _write(
    stored: SignalFile,
    output: FileName,
    meta: Meta,
    batches: Iterator[Hits],
    settings: DetectSettings,
) -> tuple[int, int]:
    """Write the hits, and count them and those that are clipped."""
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
    return count, clipped
