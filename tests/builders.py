"""Small simulated files for tests, written straight through the store."""

import numpy as np

from aecli.records.meta import Meta
from aecli.records.signals import Block, Hits, HitSource, Signal, SignalSource
from aecli.settings.base import Settings
from aecli.store.history import extend_history
from aecli.store.hits import write_hits
from aecli.store.recording import write_recording


def history():
    return extend_history("test", Settings(), [])


def recording_file(path, samples, rate=1e6, volts_per_count=1e-6, specimen="A"):
    samples = np.atleast_2d(samples)
    count = len(samples)
    channels = tuple(range(1, count + 1))
    signal = Signal(rate, channels, (volts_per_count,) * count, (0.0,) * count, specimen=specimen)
    write_recording(path, SignalSource(Meta(simulated=True), signal, [Block(samples)]), history())
    return path


def hits_file(path, table, waveforms=None, kind="hits", **meta):
    table = {name: np.asarray(column) for name, column in table.items()}
    table.setdefault("specimen", np.full(len(Hits(table, waveforms)), path.stem))
    source = HitSource(Meta(simulated=True, **meta), [Hits(table, waveforms)])
    write_hits(path, kind, source, history())
    return path
