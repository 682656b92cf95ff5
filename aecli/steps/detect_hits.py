"""`detect-hits`: from a recording, or an instrument's hits, to hits."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aecli import progress
from aecli.detection.calibration import calibrate, probe
from aecli.detection.cut_hits import CutHits
from aecli.detection.detector import Detector
from aecli.errors import FileName, concerning
from aecli.records.signals import Hits, HitSource
from aecli.records.tables import numbers
from aecli.settings.detect_hits import DetectSettings
from aecli.store.atomic import check_output
from aecli.store.files import StoredFile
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
    that an instrument cut are kept with the default `settings`. With any others, each waveform is
    searched anew. docs/detection.md describes the methods.
    """
    check_output(output, [source])
    with StoredFile(source, "recording", "hits") as file:
        opened: type[RecordingFile | HitsFile] = (
            RecordingFile if file.kind == "recording" else HitsFile
        )
    with concerning(source), opened(source) as stored:
        how: tuple[str, float | None, float | None]
        if isinstance(stored, RecordingFile):
            samples = probe(stored.read, stored.samples)
            found = calibrate(samples, stored.signal, settings, stored.meta.detection)
            detector, settings = Detector(stored.signal, found), found.settings()
            meta, batches = detector.describe(stored.meta), gathered(_detected(stored, detector))
            how = found.method, found.threshold_db, found.noise_v
        else:
            cut = CutHits(stored.meta, settings, stored.has_waveforms)
            meta, batches = cut.meta, _recut(stored, cut)
            anew = meta.detection if cut.searches else None
            how = (anew.method, anew.threshold_db, None) if anew else ("", None, None)
        clipped = 0

        def counted(hits: Hits) -> Hits:
            nonlocal clipped
            clipped += int(np.count_nonzero(numbers(hits.table, "clipped") == 1))
            return hits

        history = extend_history("detect-hits", settings, [stored.path], stored.history)
        hits = HitSource(meta, map(counted, batches), stored.side_tables())
        count = write_hits(output, "hits", hits, history)
    if clipped:
        log.info(f"{clipped:,} of {count:,} hits are clipped: see the column 'clipped'.")
    return Detected(count, clipped, *how)


def _detected(recording: RecordingFile, detector: Detector) -> Iterator[Hits]:
    with progress.task("Detecting hits", recording.samples) as advance:
        for block in read_ahead(recording.blocks()):
            yield from detector.push(block)
            advance(block.samples.shape[1])
            if detector.has_first_hits:
                break
    yield from detector.finish()
    detector.review()


def _recut(stored: HitsFile, cut: CutHits) -> Iterator[Hits]:
    with progress.task("Detecting hits", len(stored)) as advance:
        for hits in stored.batches():
            yield cut.push(hits)
            advance(len(hits))
    cut.review()
