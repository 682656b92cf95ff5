"""A simulated spotWave: the commands that waveline sends, answered from a looped signal."""

import itertools
from collections.abc import Iterator

import numpy as np

from aecli.records.tables import Array
from aecli.simulation.device_signal import VOLTS_PER_COUNT

CLOCK_HZ = 2_000_000
BUFFER_SAMPLES = 200_000

_PRETRIGGER_TICKS = 2000  # it echoes a longer pre-trigger, and keeps this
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


class SpotWaveDevice:
    """Its filter is accepted and not applied, and it sends no status records."""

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
        self._acquire(int((now_s - self._start_s) * CLOCK_HZ))
        return b"".join(
            self._answer(line.decode(errors="replace").split(), now_s) for line in commands
        )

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

    def _acquire(self, now: int) -> None:
        while self._next is not None and self._next[1] < now:
            self._record(*self._next)
            self._next = next(self._coming)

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
