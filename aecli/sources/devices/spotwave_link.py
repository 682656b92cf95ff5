"""The port that waveline talks through.

On a bare port waveline reads a byte at a time, and waits for ever for a device that is silent.
"""

import contextlib
import time
from typing import Any

import serial

from aecli.errors import AecliError, FileName
from aecli.settings.acquire import DeviceSettings
from aecli.sources.devices.link import Link
from aecli.sources.live.endings import Ended, Ending

_QUIET_S = 0.1
_LONGEST_REPLY_S = 10.0


class CutReply(ValueError):
    """The device did not finish a reply."""


class SpotWaveLink(Link):
    def __init__(self, port: FileName, settings: DeviceSettings) -> None:
        super().__init__(port, settings)
        self.polling = False  # before that, waveline takes a pause for the end of a reply
        self._buffer = bytearray()
        self._asked_s, self._answered = 0.0, False

    def close(self) -> None:
        if self.is_open:
            with contextlib.suppress(Ended):
                self.write(b"stop_acq\n")
        super().close()

    def write(self, data: Any) -> int | None:
        self._asked_s, self._answered = time.monotonic(), False
        try:
            return super().write(data)
        except OSError as error:
            stuck = isinstance(error, serial.SerialTimeoutException)
            raise Ended(Ending.SILENT if stuck else Ending.DISCONNECTED) from error

    def read(self, size: int = 1) -> bytes:
        while len(self._buffer) < size:
            self._await_more()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def readline(self, size: int | None = -1) -> bytes:
        try:
            while (end := self._buffer.find(b"\n")) < 0:
                self._await_more()
        except CutReply:
            if self.polling:
                raise
            return self.read(len(self._buffer))
        return self.read(end + 1)

    def _await_more(self) -> None:
        if self._answered and time.monotonic() > self._asked_s + _LONGEST_REPLY_S:
            raise CutReply
        if data := self.receive():
            self._buffer += data
            self._answered = True
            return
        self.stop.check_running()
        if self._answered:
            raise CutReply

    def drain(self) -> None:
        """Discard the rest of a reply, so that the next one starts clean."""
        timeout, self.timeout = self.timeout, _QUIET_S
        until = time.monotonic() + self.silence_s
        while self.receive():
            self.stop.check_running()
            if time.monotonic() > until:
                raise not_a_spotwave()
        self.timeout = timeout
        self._buffer.clear()


def not_a_spotwave() -> AecliError:
    return AecliError("does not answer like a spotWave", "Check the port and --protocol")
