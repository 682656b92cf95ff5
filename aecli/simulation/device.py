"""A simulated serial device on a pseudo-terminal. This module alone needs POSIX."""

import fcntl
import math
import os
import select
import struct
import termios
import threading
import time
import tty
from typing import Protocol, Self

from aecli.settings.acquire import SIMULATED_WINDOW

_TICK_S = 0.005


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
                unsent = unsent[self._write(unsent) :] if writable else unsent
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

    def _write(self, data: bytes) -> int:
        try:
            return os.write(self._far, data)
        except OSError:
            return 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._far)
