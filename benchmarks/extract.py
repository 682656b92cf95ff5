"""extract beside a loop of vallenae and openae-core, in process and as a whole process."""

from collections.abc import Iterator
from pathlib import Path

from aecli.features.extractor import Extractor
from aecli.settings.detect_hits import DetectSettings
from aecli.settings.hits import ExtractSettings
from aecli.steps.detect_hits import detect_hits
from aecli.store.hits import HitsFile
from benchmarks import bursts, extract_peer
from benchmarks.harness import Result, aecli, python, seconds

_PEER = "a loop of vallenae and openae-core"


def run(scratch: Path, scale: float) -> Iterator[Result]:
    recording = bursts.write(scratch / "recording.h5", bursts.FULL_SAMPLES * scale)
    hits, edges_hz = scratch / "hits.h5", ExtractSettings().band_edges_hz
    count = detect_hits(recording, hits, DetectSettings(threshold_db=40)).hits
    recording.unlink()

    with HitsFile(hits) as stored:
        batches, meta = list(stored.batches()), stored.meta
    ours_s = seconds(lambda: list(map(Extractor(meta).push, batches)))
    rows = list(extract_peer.read(hits))
    extract_peer.features(rows[:1], edges_hz)  # compiles vallenae's picker
    peer_s = seconds(lambda: extract_peer.features(rows, edges_hz), 1)
    yield Result(f"extract, in process, {count:,} hits", _PEER, ours_s, peer_s, target=10)

    ours_s = seconds(lambda: aecli("extract", hits, "-o", scratch / "features.h5"))
    peer_s = seconds(
        lambda: python(extract_peer.__file__, hits, scratch / "peer.npy", *edges_hz), 1
    )
    yield Result(f"extract, whole process, {count:,} hits", _PEER, ours_s, peer_s, target=5)
    lean_s = seconds(lambda: python(extract_peer.__file__, hits, scratch / "peer.npy"), 1)
    work = f"extract, whole process, {count:,} hits"
    yield Result(work, "a lean loop of them: 22 features", ours_s, lean_s, target=5)
    hits.unlink()
