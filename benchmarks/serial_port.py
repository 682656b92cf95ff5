"""Recording from the simulated device on a pseudo-terminal. A lost sample counts as never done."""

import contextlib
import math
import multiprocessing
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import serial

from aecli.settings.acquire import AcquireSettings, Protocol
from aecli.simulation.device import (
    BUFFER_SAMPLES,
    Device,
    DevicePort,
    LinesDevice,
    RawDevice,
    frames,
    signal_loop,
)
from aecli.steps.record import record
from aecli.store.recording import RecordingFile
from benchmarks.harness import Result

_WANTED_BYTES_PER_S = 4e6
_PACED_HZ = 2.5e6
_FLAT_OUT_HZ = 1e9


@contextlib.contextmanager
def _plugged(device: Device) -> Iterator[str]:
    """The port of `device`, which runs in a process of its own."""
    with DevicePort(device) as port:
        process = multiprocessing.get_context("fork").Process(target=port.serve)
        process.start()
        try:
            yield port.name
        finally:
            process.kill()
            process.join()


def _seconds(device: Device, protocol: Protocol, samples: int, path: Path) -> float:
    """From opening the port to closing the file; infinite unless every sample is right."""
    settings = AcquireSettings(
        protocol=protocol,
        sample_rate_hz=_PACED_HZ,
        volts_per_count=1e-6,
        duration_s=samples / _PACED_HZ,
    )
    with _plugged(device) as port:
        start = time.perf_counter()
        recorded = record(port, path, settings)
        seconds = time.perf_counter() - start
    loop, position, intact = signal_loop(0), 0, recorded.count == samples
    with RecordingFile(path) as file:
        for block in file.blocks():
            stop = position + block.samples.size
            intact &= np.array_equal(block.samples.T, frames(loop, position, stop, 1))
            position = stop
    path.unlink()
    return seconds if intact else math.inf


def _readline_seconds(device: Device, lines: int) -> float:
    with _plugged(device) as name, serial.Serial(name) as port:
        start = time.perf_counter()
        for _ in range(lines):
            port.readline()
        return time.perf_counter() - start


def run(scratch: Path, scale: float) -> Iterator[Result]:
    loop, path = signal_loop(0), scratch / "serial.h5"
    samples = int(150e6 * scale)
    size, allowed_s = f"{2 * samples / 1e6:g} MB", 2 * samples / _WANTED_BYTES_PER_S
    devices = {
        "at 5 MB/s from a 400 kB device buffer": RawDevice(loop, _PACED_HZ, 1, BUFFER_SAMPLES),
        "as fast as it goes": RawDevice(loop, _FLAT_OUT_HZ, 1),
    }
    for how, device in devices.items():
        seconds = _seconds(device, "raw", samples, path)
        yield Result(f"Raw serial port, {size} {how}, none lost", "4 MB/s", seconds, allowed_s, 1)

    lines, device = int(1e6 * scale), LinesDevice(loop, _FLAT_OUT_HZ, 1)
    yield Result(
        f"Text serial port, {lines:,} lines, none lost",
        "pyserial's readline alone",
        _seconds(device, "lines", lines, path),
        _readline_seconds(device, lines),
        1,
    )
