"""The hits, waveforms and load readings of .DTA files, message by message."""

import io
import math
import struct
from array import array
from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array, Table
from aecli.sources.mistras import setup as ids
from aecli.sources.mistras.setup import (
    STAMP_BYTES,
    TICKS_PER_S,
    Channel,
    HitLayout,
    Remainder,
    Setup,
    messages,
)
from aecli.sources.runs import load_in_order

# Settings, comments, alarms and marks. Any other id is counted, as it may be a sign of damage.
_WITHOUT_DATA = frozenset(
    [*range(4, 8), 11, 16, *range(19, 50), *range(99, 140), 172, 173, 197, 198, *range(204, 212)]
)
_FIRST_IDS = frozenset([7, ids.CONTINUATION, *range(38, 50), 99])
_WAITING_HITS = 2**13  # so many may lie between a hit and its waveform,
_WAITING_BYTES = 2**24  # or so many bytes of waveform
_MOST_INPUTS = 16
_SMALL_SYSTEMS = (b"Micro-SHM", b"EasyAE")


@dataclass(slots=True)
class Hit:
    """A hit message, a waveform message, or the two that have the same time and channel."""

    ticks: int
    number: int  # of the channel
    channel: Channel
    test_pulse: bool
    layout: HitLayout | None = None
    values: tuple[float, ...] = ()
    samples: Array | None = None


class _Readings:
    """The load inputs in volts, a row per time, in the order of the file."""

    def __init__(self) -> None:
        self.ticks = array("q")
        self.inputs: dict[int, tuple[array[int], array[float]]] = {}  # rows and volts

    def add(self, ticks: int, packed: bytes, setup: Setup, unipolar: bool) -> None:
        if packed and self.ticks[-1:] != array("q", [ticks]):
            self.ticks.append(ticks)
        form, step_v = ("<BH", 10 / 2**16) if unipolar else ("<Bh", 10 / 2**15)
        for number, counts in struct.iter_unpack(form, packed):
            if 0 < number <= _MOST_INPUTS:
                if number not in self.inputs:
                    self.inputs[number] = array("q"), array("d")
                self.inputs[number][0].append(len(self.ticks) - 1)
                self.inputs[number][1].append(counts * step_v / setup.input_gain(number))

    def table(self) -> Table:
        table = {"time_s": np.array(self.ticks) / TICKS_PER_S}
        for number, (rows, volts) in sorted(self.inputs.items()):
            column = table[f"parametric_{number}_v"] = np.full(len(self.ticks), math.nan)
            column[rows] = volts
        return load_in_order(table) if self.inputs else {}


class Parser:
    """Reads the files of one test in turn, in bounded memory."""

    def __init__(self) -> None:
        self.setup = Setup()
        self.losses: Counter[str] = Counter()
        self.remainder = Remainder()  # of the last file
        self.ending: int | None = None  # the id of the message that closed the last file
        self._waiting: OrderedDict[bytes, Hit] = OrderedDict()
        self._waiting_bytes = 0
        self._time_driven, self._at_hits = _Readings(), _Readings()

    @property
    def small_system(self) -> bool:
        """Whether it is one with unipolar load inputs and a range of ±2 V, whatever it states."""
        return any(name in self.setup.product for name in _SMALL_SYSTEMS)

    def hits(self, file: BinaryIO) -> Iterator[Hit]:
        """The hits of `file`, in the order in which they were written."""
        self.remainder, self.ending = Remainder(), None
        for index, body in enumerate(messages(file, self.remainder)):
            if index == 0 and body[0] not in _FIRST_IDS:
                raise AecliError("does not start like a Mistras .DTA file", "Check its ending")
            try:
                self._take(body)
            except (IndexError, struct.error):
                self.losses["damaged_messages"] += 1
            while len(self._waiting) > _WAITING_HITS or self._waiting_bytes > _WAITING_BYTES:
                yield self._oldest()

    def last_hits(self) -> Iterator[Hit]:
        """The hits that still wait for a waveform when the last file has ended."""
        while self._waiting:
            yield self._oldest()

    def _oldest(self) -> Hit:
        _, hit = self._waiting.popitem(last=False)
        self._waiting_bytes -= 0 if hit.samples is None else hit.samples.nbytes
        return hit

    def _take(self, body: bytes) -> None:
        kind = body[0]
        if kind in (ids.HIT, ids.TEST_PULSE_HIT):
            self._take_hit(body)
        elif kind == ids.WAVEFORM and body[1] in (ids.HIT, ids.TEST_PULSE_HIT):
            self._take_waveform(body)
        elif kind in (ids.TIME_DRIVEN, ids.FORCED_SAMPLE):
            inputs = self.setup.time_driven_inputs
            packed = body[7 : 7 + 3 * len(inputs)]
            if packed[::3] != inputs:
                raise IndexError("other load inputs than were defined")
            self._time_driven.add(
                int.from_bytes(body[1:7], "little"), packed, self.setup, self.small_system
            )
        elif kind == ids.CONTINUATION and len(body) > 1 + STAMP_BYTES:
            for part in messages(io.BytesIO(body[1 + STAMP_BYTES :]), Remainder()):
                self.setup.update(part)
        elif kind in (ids.STOP, ids.ABORT, ids.CONTINUATION):
            self.ending = kind
        elif kind == ids.TIME_MARK and len(body) > 9:
            self.setup.update(body[9:])
        elif kind in _WITHOUT_DATA:
            self.setup.update(body)
        else:
            self.losses["bytes_in_messages_of_unknown_kind"] += len(body)

    def _take_hit(self, body: bytes) -> None:
        if (layout := self.setup.layout) is None:
            raise AecliError("has hits before the setup that defines them", "Copy it again")
        values = layout.form.unpack_from(body, 8)
        spare = len(body) - 8 - layout.form.size
        if layout.complete and spare > 4 * layout.parametrics:
            raise IndexError("longer than a hit")
        hit = self._entry(body[1:8], body[0], "layout")
        hit.layout, hit.values = layout, values
        readings = min(layout.parametrics, spare // 3)
        if readings and not (layout.complete and spare % 3):  # a cycle counter takes 4 bytes
            self._at_hits.add(hit.ticks, body[-3 * readings :], self.setup, self.small_system)

    def _take_waveform(self, body: bytes) -> None:
        expected, start = self.setup.channel(body[8]).waveform_samples, 10
        count = (len(body) - start) // 2
        if count > expected and struct.unpack_from("<H", body, start)[0] == expected:
            start, count = start + 2, expected  # older boards put the count first
        if count < 1:
            raise IndexError("no samples")
        hit = self._entry(body[2:9], body[1], "samples")
        hit.samples = np.frombuffer(body, "<i2", count, start)
        self._waiting_bytes += hit.samples.nbytes

    def _entry(self, key: bytes, kind: int, part: str) -> Hit:
        """The waiting hit with this time and channel that lacks `part`, or else a new one."""
        hit = self._waiting.get(key)
        if hit is not None and getattr(hit, part) is None:
            return hit
        ticks, number = int.from_bytes(key[:6], "little"), key[6]
        if hit is not None:  # a second with the same key, so the first waits no longer
            self._waiting[key + id(hit).to_bytes(8)] = self._waiting.pop(key)
        new = Hit(ticks, number, self.setup.channel(number), kind == ids.TEST_PULSE_HIT)
        self._waiting[key] = new
        return new

    def parametric_table(self) -> Table:
        """The load inputs in volts: the time-driven readings or, with none, those at the hits."""
        return self._time_driven.table() or self._at_hits.table()
