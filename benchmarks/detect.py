"""detect-hits as a whole process, beside ObsPy and beside only reading the samples."""

from collections.abc import Iterator
from pathlib import Path

from aecli.store.hits import HitsFile
from benchmarks import bursts
from benchmarks.harness import Result, aecli, python, seconds

_BLOCKS = """
import sys, h5py
samples = h5py.File(sys.argv[1])["samples"]
blocks = (samples[0, start : start + 2**22] for start in range(0, samples.shape[1], 2**22))
"""
_READ = _BLOCKS + "for block in blocks: pass"
# ObsPy only lists the crossings: it neither joins them into hits nor stores waveforms.
_OBSPY = f"""{_BLOCKS}
from obspy.signal.trigger import trigger_onset
for block in blocks:
    trigger_onset(abs(block), {bursts.THRESHOLD_COUNTS}, {bursts.THRESHOLD_COUNTS})
"""


def run(scratch: Path, scale: float) -> Iterator[Result]:
    samples = int(bursts.FULL_SAMPLES * scale)
    recording, hits = bursts.write(scratch / "recording.h5", samples), scratch / "hits.h5"

    def ours() -> float:
        hits.unlink(missing_ok=True)
        return seconds(lambda: aecli("detect-hits", recording, "-o", hits, "--threshold-db", 40), 1)

    ours_s = min(ours() for _ in range(4))  # the first run may compile
    with HitsFile(hits) as found:
        if len(found) != samples // bursts.SAMPLES_PER_HIT:
            raise RuntimeError(f"detect-hits found {len(found)} hits")
    work = f"detect-hits, whole process, {samples:,} samples"
    obspy_s = seconds(lambda: python("-c", _OBSPY, recording), 1)
    yield Result(work, "ObsPy trigger_onset", ours_s, obspy_s, target=10)
    read_s = seconds(lambda: python("-c", _READ, recording))
    yield Result(work, "only reading with h5py", ours_s, read_s, target=1 / 3)
    recording.unlink()
    hits.unlink()
