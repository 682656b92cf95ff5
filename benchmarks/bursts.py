"""The simulated signal that the detection, extraction and scale benchmarks share."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aecli.records.meta import Meta
from aecli.records.signals import Block, Signal, SignalSource
from aecli.records.tables import Array
from aecli.settings.base import Settings
from aecli.store.history import extend_history
from aecli.store.recording import write_recording

RATE_HZ = 2e6
VOLTS_PER_COUNT = 1e-6
THRESHOLD_COUNTS = 100  # 40 dB
SAMPLES_PER_HIT = 5_000
FULL_SAMPLES = 10**9

_HITS_PER_BLOCK = 1_000


def blocks(samples: float) -> Iterator[Array]:
    """int16 noise of 20 dB with a ringing burst of 46 to 80 dB every 5,000 samples."""
    rng = np.random.default_rng(0)
    time_s = np.maximum(np.arange(SAMPLES_PER_HIT) - 1_000, 0) / RATE_HZ
    envelope = np.exp(-time_s / 80e-6) - np.exp(-time_s / 8e-6)
    peaks = 200 * 50 ** rng.random((_HITS_PER_BLOCK, 1)) / envelope.max()
    tones = np.sin(2 * np.pi * rng.uniform(80e3, 300e3, (_HITS_PER_BLOCK, 1)) * time_s)
    block = np.rint(peaks * envelope * tones + rng.normal(0, 10, tones.shape)).astype(np.int16)
    hits = max(int(samples) // SAMPLES_PER_HIT, 1)
    for done in range(0, hits, _HITS_PER_BLOCK):
        yield block[: hits - done].ravel()


def write(path: Path, samples: float) -> Path:
    signal = Signal(RATE_HZ, (1,), (VOLTS_PER_COUNT,), (0.0,), specimen="simulated")
    source = SignalSource(Meta(simulated=True), signal, (Block(b[None]) for b in blocks(samples)))
    write_recording(path, source, extend_history("benchmark", Settings(), []))
    with path.open("r+b") as file:  # or the disk would still be busy while we time
        os.fsync(file)
    return path
