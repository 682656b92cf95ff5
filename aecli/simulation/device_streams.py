"""Simulated boards that send samples unasked, as binary words or as text."""

import math

from aecli.records.tables import Array
from aecli.simulation.device_signal import frames

_MOST_FRAMES = 2**14  # at a time


class RawDevice:
    """Starts again whenever the port is opened, as many boards do.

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
