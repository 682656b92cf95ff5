"""Simulated signals at 1 MHz and 1 µV a count, so that samples are µs and 100 counts are 40 dB."""

from dataclasses import dataclass

import numpy as np

from aecli.detection.calibration import calibrate, measure_noise
from aecli.detection.detector import Detector
from aecli.records.signals import Block, Signal
from aecli.records.tables import concatenate
from aecli.settings.detect_hits import DetectSettings
from aecli.store.hits import HitsFile


def burst(peak, size=600, decay=60, frequency=0.11):
    time = np.arange(size)
    wave = np.sin(2 * np.pi * frequency * time) * np.exp(-time / decay) * (1 - np.exp(-time / 3))
    return wave * peak / abs(wave).max()


def with_bursts(size, peaks_by_start, noise=10, seed=0, dtype=np.int16, offset=0):
    signal = np.random.default_rng(seed).normal(offset, noise, size)
    for start, peak in peaks_by_start.items():
        signal[start : start + 600] += burst(peak)[: size - start]
    return signal.astype(dtype) if np.dtype(dtype).kind == "f" else np.rint(signal).astype(dtype)


@dataclass
class InMemory:
    """A recording whose gaps lie before the samples `gaps`, and last until the next second."""

    values: np.ndarray
    gaps: tuple = ()
    clip_counts: tuple | None = None

    def __post_init__(self):
        self.values = np.atleast_2d(self.values)
        count = len(self.values)
        channels = tuple(range(1, count + 1))
        self.signal = Signal(1e6, channels, (1e-6,) * count, (0,) * count, self.clip_counts)

    def blocks(self, size):
        for second, values in enumerate(np.split(self.values, self.gaps, axis=1)):
            for start in range(0, values.shape[1], size):
                yield Block(values[:, start : start + size], None if start else second)

    def noise(self):
        return measure_noise(self.values, self.signal)[0]


def detect(recording, block=2**22, **settings):
    """The table of hits, and each one's waveform in volts."""
    recording = recording if isinstance(recording, InMemory) else InMemory(recording)
    detection = calibrate(recording.values, recording.signal, DetectSettings(**settings))
    detector = Detector(recording.signal, detection)
    batches = [hits for each in recording.blocks(block) for hits in detector.push(each)]
    batches += detector.finish()
    detector.review()
    return _joined(batches)


def stored(path):
    with HitsFile(path) as file:
        return _joined(list(file.batches()))


def _joined(batches):
    with_waveforms = [hits.waveforms for hits in batches if hits.waveforms is not None]
    volts = [each.volts(index) for each in with_waveforms for index in range(len(each))]
    return concatenate([hits.table for hits in batches]), volts


def spans(table):
    first = np.rint(table["time_s"] * 1e6).astype(int)
    return list(zip(first, first + table["hit_samples"] - 1, strict=True))
