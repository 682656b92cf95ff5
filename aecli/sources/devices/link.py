"""An open serial port, read in blocks, and the count of what its device has lost."""

import errno
import os
import time

import serial

from aecli.errors import AecliError, FileName
from aecli.records.signals import Findings
from aecli.settings.acquire import PORT_SILENCE_S, SIMULATED_WINDOW, DeviceSettings
from aecli.sources.live.feed import Ended, Ending, Stop

_BLOCK_BYTES = 2**16
_GATHER_S = 0.05
_DRIVER_BYTES = 2**22  # Windows keeps only 4096 by default


class Link(serial.Serial):
    """A port that no other aecli can open, and on which every wait has a time limit."""

    def __init__(self, port: FileName, settings: DeviceSettings) -> None:
        self.silence_s = settings.silence_s or PORT_SILENCE_S
        try:
            super().__init__(
                os.fspath(port),
                settings.baud_rate,
                timeout=_GATHER_S,
                write_timeout=self.silence_s,
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise _open_error(error) from error
        if hasattr(self, "set_buffer_size"):
            self.set_buffer_size(_DRIVER_BYTES)
        self.stop = Stop()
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

    def receive(self) -> bytes:
        """What has arrived, or nothing once `timeout` has passed.

        It reads only what is waiting, as pyserial loses a partial read when the cable is pulled.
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
        """What arrives within `_GATHER_S`. `Ended` is raised only after the last bytes."""
        self.stop.check_running()
        data, until = bytearray(), time.monotonic() + _GATHER_S
        try:
            while len(data) < _BLOCK_BYTES and time.monotonic() < until:
                data += self.receive()
        except Ended as ended:
            self.stop.end(ended.ending)
        return bytes(data)


class Losses:
    """What a device has lost, counted on the port's thread and read on another."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def count(self, name: str, count: int = 1) -> None:
        if count > 0:
            self._counts[name] = self._counts.get(name, 0) + count

    def forget(self) -> None:
        self._counts = {}

    def findings(self) -> Findings:
        return Findings(self._counts.copy())


def _open_error(error: Exception) -> AecliError:
    number = getattr(error, "errno", None)
    if number == errno.ENOENT:
        return AecliError("no such port", "See what is attached with aecli acquire --list-ports")
    if number in (errno.EAGAIN, errno.EBUSY):
        return AecliError("is in use by another program", "Close that program")
    if number == errno.EACCES:
        return AecliError(
            "you have no permission to open it", "Join the port's group, often dialout"
        )
    remedy = "Check its name (aecli acquire --list-ports), --baud-rate, and that it is not in use"
    return AecliError(f"cannot be opened as a serial port ({error})", remedy)
