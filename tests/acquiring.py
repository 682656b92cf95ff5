"""Running `acquire` in tests, and reading back what it wrote."""

from types import SimpleNamespace

import numpy as np
import pytest

from aecli.errors import AecliError
from aecli.settings.acquire import AcquireSettings
from aecli.steps.acquire import acquire
from aecli.store.hits import HitsFile
from aecli.store.recording import RecordingFile


def acquired(sources, folder, **settings):
    """The whole content of the file that `sources` give."""
    output = folder / "acquired.h5"
    summary = acquire(sources, output, AcquireSettings(**settings))
    with RecordingFile(output) if summary.kind == "recording" else HitsFile(output) as file:
        found = SimpleNamespace(kind=file.kind, meta=file.meta, history=file.history)
        found.parametric = file.side_tables().get("parametric")
        if summary.kind == "hits":
            found.table = file.table()
            found.waveforms = file.waveforms(slice(None)) if file.has_waveforms else None
            return found
        found.signal, found.spans = file.signal, file.spans()
        found.samples = file.read(0, file.samples)
    centred = found.samples - np.array(found.signal.zero_count)[:, None]
    found.volts = centred * np.array(found.signal.volts_per_count)[:, None]
    return found


def refused(sources, folder, **settings):
    """The message with which `sources` are refused. Nothing may be left behind."""
    before = set(folder.iterdir())
    with pytest.raises(AecliError) as caught:
        acquire(sources, folder / "refused.h5", AcquireSettings(**settings))
    assert set(folder.iterdir()) == before
    return str(caught.value)


def counts(*shape, seed=0):
    return np.random.default_rng(seed).integers(-3000, 3000, shape).astype(np.int16)


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])
    return path
