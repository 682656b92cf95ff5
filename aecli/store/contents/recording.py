"""The facts and the samples of a recording, for `info` and `export`."""

import logging
import math
from functools import partial
from pathlib import Path

import numpy as np

from aecli import progress
from aecli.analysis import health
from aecli.records.signals import SignalSource
from aecli.store.kinds import Facts, Kind
from aecli.store.recording import RecordingFile

log = logging.getLogger(__name__)

_BLOCK_SAMPLES = 2**22
_MOST_BLOCKS = 256  # a longer recording is checked at this many evenly spaced places
_SAMPLES = "samples a channel"


def _facts(file: RecordingFile) -> Facts:
    signal, size = file.signal, _BLOCK_SAMPLES // len(file.signal.channels)
    every = max(math.ceil(file.samples / size / _MOST_BLOCKS), 1)
    starts = range(0, file.samples, size * every)
    blocks = (file.read(at, at + size) for at in progress.track(starts, "Checking", len(starts)))
    problems = health.source_problems(file.meta)
    problems += health.gap_problems(file.segments, signal.sample_rate_hz)
    problems += health.sample_problems(signal, blocks)
    return file.source_facts() | {
        "specimen": signal.specimen,
        "labels": signal.labels,
        "samples": file.samples,
        "channels": len(signal.channels),
        "channel_numbers": list(signal.channels),
        "sample_rate_hz": signal.sample_rate_hz,
        "duration_s": file.samples / signal.sample_rate_hz,
        "sample_type": str(file.dtype),
        "volts_per_count": list(signal.volts_per_count),
        "gaps": max(len(file.spans()) - 1, 0),
        "share_checked": 1 / every,
        "problems": problems,
    }


def _write_sound(suffix: str, file: RecordingFile, path: Path) -> tuple[int, str]:
    from aecli.store.wav import write_wav  # only now, as it loads libsndfile

    write_wav(path, SignalSource(file.meta, file.signal, file.blocks()), suffix, file.samples)
    return file.samples, _SAMPLES


def _write_npy(file: RecordingFile, path: Path) -> tuple[int, str]:
    """Volts at the sensor, shaped (samples,) or (samples, channels), written block by block."""
    with path.open("wb") as target:
        signal, channels = file.signal, len(file.signal.channels)
        if gaps := len(file.spans()) - 1:
            log.warning("The %d gaps are left out, so the samples after them seem earlier.", gaps)
        shape = (file.samples, channels) if channels > 1 else (file.samples,)
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(target, header)
        for block in file.blocks():
            volts = (block.samples.T - np.array(signal.zero_count)) * signal.volts_per_count
            target.write(volts.astype("<f8").tobytes())
        return file.samples, _SAMPLES


KIND: Kind[RecordingFile] = Kind(
    content=RecordingFile,
    facts=_facts,
    named_tables=RecordingFile.side_tables,
    exports={
        ".wav": partial(_write_sound, ".wav"),
        ".flac": partial(_write_sound, ".flac"),
        ".npy": _write_npy,
    },
)
