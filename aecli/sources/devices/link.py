"""An open serial port, read in blocks, and the ways in which a recording ends."""

import errno
import os
import time
from enum import StrEnum

import serial

from aecli.errors import AecliError, FileName
from aecli.settings.devices import SIMULATED_WINDOW, DeviceSettings

_BLOCK_BYTES = 2**16
_GATHER_S = 0.05
_DRIVER_BYTES = 2**22  # Windows keeps only 4096 by default


class Ending(StrEnum):
    """Why a recording ended, as `Meta.ended` words it."""

    DURATION = ""
    INTERRUPTED = "stopped by Ctrl-C"
    TERMINATED = "terminated by SIGTERM"
    HUNG_UP = "the terminal was closed"
    DISCONNECTED = "the device was disconnected"
    SILENT = "the device fell silent"
    DISK_FULL = "the disk is full"
    FAILED = "the recorder failed"


class Ended(Exception):
    """Nothing more will be read from the port."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending)
        self.ending = ending


class Link(serial.Serial):
    """A port that no other aecli can open, and that never waits for ever."""

    def __init__(self, port: FileName, settings: DeviceSettings) -> None:
        try:
            super().__init__(
                os.fspath(port),
                settings.baud_rate,
                timeout=_GATHER_S,
                write_timeout=settings.silence_s,
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise _open_error(error) from error
        if hasattr(self, "set_buffer_size"):
            self.set_buffer_size(_DRIVER_BYTES)
        self.silence_s = settings.silence_s
        self.ending: Ending | None = None
        self._heard = time.monotonic()

    @property
    def simulated(self) -> bool:
        """Whether aecli's simulated device is at the other end."""
        try:
            return tuple(os.get_terminal_size(self.fileno())) == SIMULATED_WINDOW
        except OSError:
            return False

    @property
    def quiet_s(self) -> float:
        return time.monotonic() - self._heard

    def end(self, ending: Ending) -> None:
        """Ask whichever thread reads the port to stop. The first reason stands."""
        if self.ending is None:
            self.ending = ending

    def check_running(self) -> None:
        if self.ending is not None:
            raise Ended(self.ending)

    def receive(self) -> bytes:
        """What has arrived, or nothing once `timeout` has passed.

        It asks for no more than is waiting: pyserial forgets a part-filled read if the cable goes.
        """
        try:
            data = serial.Serial.read(self, max(self.in_waiting, 1))
        except OSError as error:
            raise Ended(Ending.DISCONNECTED) from error
        if data:
            self._heard = time.monotonic()
        elif self.quiet_s > self.silence_s:
            raise Ended(Ending.SILENT)
        return data

    def block(self) -> bytes:
        """What arrives in the next moment. `Ended` is raised only after the last bytes."""
        self.check_running()
        data, until = bytearray(), time.monotonic() + _GATHER_S
        try:
            while len(data) < _BLOCK_BYTES and time.monotonic() < until:
                data += self.receive()
        except Ended as ended:
            self.end(ended.ending)
        return bytes(data)


def _open_error(error: Exception) -> AecliError:
    number = getattr(error, "errno", None)
    if number == errno.ENOENT:
        return AecliError("no such port", "See what is attached with aecli acquire --list-ports")
    if number in (errno.EAGAIN, errno.EBUSY):
        return AecliError("is in use by another program", "Close that program")
    if number == errno.EACCES:
        return AecliError("may not be opened by you", "Join the port's group, often dialout")
    remedy = "Check its name (aecli acquire --list-ports), --baud-rate, and that it is not in use"
    return AecliError(f"cannot be opened as a serial port ({error})", remedy)
