"""Simulated devices on pseudo-terminals, and recorders in processes of their own."""

import contextlib
import functools
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from aecli.store.recording import RecordingFile

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")

SCALE = ("--volts-per-count", 1e-6)
PATIENT = ("--silence-s", 120)  # a loaded machine is no silent device


@functools.cache
def loop():
    from aecli.simulation.device import signal_loop

    return signal_loop(0)


class Script:
    """A device that sends `data` once the port is open, and then nothing."""

    def __init__(self, data):
        self.data = data

    def opened(self, now_s):
        return self.data

    def respond(self, received, now_s):
        return b""


@contextlib.contextmanager
def plugged(device):
    """Yield the port of `device`. Setting its `stop` pulls the cable."""
    from aecli.simulation.device import DevicePort

    port = DevicePort(device)

    def serve():
        with port:
            port.serve()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield port
    finally:
        port.stop.set()
        thread.join()


@contextlib.contextmanager
def running(*arguments, prefix=(), **options):
    """Yield an aecli process, and leave none behind."""
    command = [*prefix, sys.executable, "-m", "aecli", *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_content(path):
    return path.exists() and path.stat().st_size > 0


def read_recording(path):
    """Its samples, its stretches without a gap, and its meta."""
    with RecordingFile(path) as file:
        return file.read(0, file.samples), file.spans(), file.meta


def true_samples(spans, rate_hz, step=1):
    """What the simulated converter saw at the times that `spans` claim."""
    ticks = [step * (round(start_s * rate_hz) + np.arange(b - a)) for a, b, start_s in spans]
    return loop().take(np.concatenate(ticks), mode="wrap")
