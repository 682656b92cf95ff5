"""Simulated serial devices on a pseudo-terminal. This module needs POSIX."""

import contextlib
import fcntl
import itertools
import math
import os
import select
import struct
import termios
import threading
import time
import tty
from collections.abc import Iterator
from typing import Protocol, Self

import numpy as np

from aecli.records.tables import Array
from aecli.settings.acquire import SIMULATED_WINDOW

VOLTS_PER_COUNT = 1.74e-6
LOOP_SAMPLES = 2**21

_NOISE_COUNTS = 4
_WEAKEST_COUNTS = 150
_SLOT_SAMPLES = 2**14  # holds one burst
_BURST_SAMPLES = 2**11

_MOST_FRAMES = 2**14  # at a time

CLOCK_HZ = 2_000_000
BUFFER_SAMPLES = 200_000

_PRETRIGGER_TICKS = 2000  # the device accepts a longer pre-trigger, but keeps only this much
_ADC = f"adc2uv={VOLTS_PER_COUNT * 1e6:g}"
_INFO = ("hw_id=aecli-simulated", "fw_version=00.2C", _ADC, "input_range=94 dBAE")
_SETUP = {
    "cont": 0.0,
    "thr": 100.0,
    "ddt": 250.0,
    "status_interval": 0.0,
    "tr_enabled": 0.0,
    "tr_decimation": 1.0,
    "tr_pre_trig": 0.0,
    "tr_post_dur": 0.0,
}

_TICK_S = 0.005


def signal_loop(seed: int) -> Array:
    """What a device's converter sees, over and over: noise and ringing bursts, as int16.

    The amplitudes follow a Gutenberg–Richter law with b = 1, and none clips.
    """
    rng = np.random.default_rng(seed)
    loop = _NOISE_COUNTS * rng.standard_normal(LOOP_SAMPLES, np.float32)
    steps = np.arange(_BURST_SAMPLES)
    for slot in range(0, LOOP_SAMPLES, _SLOT_SAMPLES):
        envelope = -np.expm1(-steps / rng.uniform(10, 40)) * np.exp(-steps / rng.uniform(60, 200))
        peak = min(_WEAKEST_COUNTS * (1 + rng.pareto(1)), 30_000)
        ringing = np.sin(2 * np.pi * rng.uniform(0.05, 0.1) * steps)
        start = slot + rng.integers(_BURST_SAMPLES, _SLOT_SAMPLES // 2)
        loop[start : start + _BURST_SAMPLES] += peak * ringing * envelope / envelope.max()
    return np.round(loop).astype("<i2")


def frames(loop: Array, start: int, stop: int, channels: int) -> Array:
    """Samples `start` to `stop`, shaped (n, channels). Each channel lags the last by 7 samples."""
    return loop[(np.arange(start, stop)[:, None] - 7 * np.arange(channels)) % len(loop)]


class RawDevice:
    """A board that sends binary samples unasked, and starts again when the port is opened.

    It keeps up to `buffer_samples` a channel for a host that is late, and then loses the oldest.
    """

    banner = b""

    def __init__(
        self, loop: Array, rate_hz: float, channels: int, buffer_samples: float = math.inf
    ) -> None:
        self._loop, self._rate_hz, self._channels = loop, rate_hz, channels
        self._buffer_samples = buffer_samples
        self._start_s, self._sent = 0.0, 0

    def opened(self, now_s: float) -> bytes:
        self._start_s, self._sent = now_s, 0
        return self.banner

    def respond(self, received: bytes, now_s: float) -> bytes:
        due = int((now_s - self._start_s) * self._rate_hz)
        start = int(max(self._sent, due - self._buffer_samples))
        self._sent = min(due, start + _MOST_FRAMES)
        return self._encoded(frames(self._loop, start, self._sent, self._channels))

    def _encoded(self, rows: Array) -> bytes:
        return rows.tobytes()


class LinesDevice(RawDevice):
    banner = b"aecli simulated device\r\nready\r\n"

    def _encoded(self, rows: Array) -> bytes:
        line = b",".join([b"%d"] * rows.shape[1]) + b"\r\n"
        return line * len(rows) % tuple(rows.ravel().tolist())


class SpotWaveDevice:
    """Answers the commands that waveline sends. It applies no filter, and sends no status."""

    def __init__(self, loop: Array) -> None:
        self._loop = loop
        self._setup = dict(_SETUP)
        self._filter = "none-none kHz, order 0"
        self._unread = b""
        self._start_s, self._trai, self._buffered = 0.0, 0, 0
        self._coming: Iterator[tuple[int, int]] = iter(())
        self._next: tuple[int, int] | None = None  # the first and last tick of a hit
        self._hits: list[str] = []
        self._waveforms: list[bytes] = []

    def opened(self, now_s: float) -> bytes:
        return b""

    def respond(self, received: bytes, now_s: float) -> bytes:
        *commands, self._unread = (self._unread + received).split(b"\n")
        while self._next and self._next[1] < int((now_s - self._start_s) * CLOCK_HZ):
            self._record(*self._next)
            self._next = next(self._coming)
        words = (line.decode(errors="replace").split() for line in commands)
        return b"".join(self._answer(each, now_s) for each in words)

    def _answer(self, words: list[str], now_s: float) -> bytes:
        match words:
            case ["get_info"]:
                return _reply(*_INFO)
            case ["get_status"]:
                return _reply("temp=24 °C", f"recording={int(self._next is not None)}")
            case ["get_setup"]:
                values = (f"{name}={value:.10g}" for name, value in self._setup.items())
                return _reply(_ADC, f"filter={self._filter}", *values)
            case ["get_ae_data"]:
                lines, self._hits = self._hits, []
                return _reply(*lines)
            case ["get_tr_data"]:
                records, self._waveforms, self._buffered = self._waveforms, [], 0
                return b"".join(records) + b"\n"
            case ["set_acq", name, value] if (
                name in _SETUP and value.replace(".", "", 1).isdecimal()
            ):
                self._setup[name] = float(value)
            case ["set_filter", highpass, lowpass, order]:
                self._filter = f"{highpass}-{lowpass} kHz, order {order}"
            case ["start_acq"]:
                self._start_s, self._trai, self._coming = now_s, 0, self._spans()
                self._next = next(self._coming, None)
            case ["stop_acq"]:
                self._next = None
        return b""

    @property
    def _ddt(self) -> int:
        return max(round(self._setup["ddt"] * CLOCK_HZ / 1e6), 1)

    @property
    def _threshold(self) -> float:
        return self._setup["thr"] * 1e-6 / VOLTS_PER_COUNT

    def _spans(self) -> Iterator[tuple[int, int]]:
        """The first and last tick of every hit to come."""
        if self._setup["cont"]:
            yield from ((first, first + self._ddt - 1) for first in itertools.count(0, self._ddt))
        over = np.flatnonzero(np.abs(self._loop) >= self._threshold)
        if len(over):
            hits = np.split(over, np.flatnonzero(np.diff(over) > self._ddt) + 1)
            for lap in itertools.count(0, len(self._loop)):
                yield from ((lap + int(hit[0]), lap + int(hit[-1])) for hit in hits)

    def _record(self, first: int, last: int) -> None:
        """Queue a hit. With the buffer full, it has no waveform, TRAI 0 and a flag."""
        step = max(int(self._setup["tr_decimation"]), 1)
        start = first - step * min(int(self._setup["tr_pre_trig"]), _PRETRIGGER_TICKS // step)
        stop = last + 1 + step * int(self._setup["tr_post_dur"])
        count = len(range(start, stop, step)) * bool(self._setup["tr_enabled"])
        overflow = self._buffered + count > BUFFER_SAMPLES
        trai = 0
        if count and not overflow:
            self._trai = trai = self._trai + 1
            self._buffered += count
            header = f"TRAI={trai} T={first} NS={count}\n".encode()
            self._waveforms.append(header + self._samples(start, stop, step).tobytes())
        hit = self._samples(first, last + 1).astype(np.int64)
        with_ddt = self._samples(first, last + 1 + self._ddt).astype(np.int64)
        counts = np.count_nonzero(np.diff(hit >= self._threshold, prepend=0) > 0)
        self._hits.append(
            f"H T={first} A={np.abs(hit).max()} R={np.abs(hit).argmax()} D={last - first} "
            f"C={counts} E={with_ddt @ with_ddt} TRAI={trai} flags={int(overflow)}"
        )

    def _samples(self, start: int, stop: int, step: int = 1) -> Array:
        return self._loop[np.arange(start, stop, step) % len(self._loop)]


def _reply(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in (*lines, "")).encode()


class Device(Protocol):
    def opened(self, now_s: float) -> bytes:
        """What it sends when a host opens the port."""

    def respond(self, received: bytes, now_s: float) -> bytes:
        """What it sends now, after `received`, which may be nothing."""


class DevicePort:
    """A pseudo-terminal named `name`, with `device` at its far end."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._far, near = os.openpty()
        self.name = os.ttyname(near)
        tty.setraw(near)
        termios.tcsetwinsize(near, SIMULATED_WINDOW[::-1])
        os.close(near)
        os.set_blocking(self._far, False)
        # Packet mode tells of the flush that ends pyserial's open(), so no byte is sent too early.
        fcntl.ioctl(self._far, termios.TIOCPKT, struct.pack("i", 1))
        self.stop = threading.Event()

    def serve(self, duration_s: float | None = None, *, once: bool = False) -> None:
        """Run until `stop` is set, for `duration_s`, or with `once` until the first host leaves."""
        until = time.monotonic() + (duration_s or math.inf)
        connected, received, unsent = False, b"", b""
        while not self.stop.is_set() and time.monotonic() < until:
            if connected and not unsent:
                received, unsent = b"", self._device.respond(received, time.monotonic())
            sending = [self._far] if unsent else []
            readable, writable, _ = select.select([self._far], sending, [], _TICK_S)
            if not readable:
                with contextlib.suppress(OSError):
                    unsent = unsent[os.write(self._far, unsent) :] if writable else unsent
            elif not (packet := self._read()):
                if connected and once:
                    return
                connected, unsent = False, b""
                time.sleep(_TICK_S)
            elif packet[0] & termios.TIOCPKT_FLUSHREAD:
                connected, unsent = True, self._device.opened(time.monotonic())
            else:
                received += packet[1:]

    def _read(self) -> bytes:
        """A status byte and what the host sent; nothing while no host has the port open."""
        try:
            return os.read(self._far, 4096)
        except BlockingIOError:
            return b"\0"
        except OSError:
            return b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._far)
