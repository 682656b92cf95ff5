"""The hits, waveforms and load readings of .DTA files, message by message."""

import io
import math
import struct
from array import array
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from aecli import progress
from aecli.errors import AecliError, concerning
from aecli.records.tables import Array, Table
from aecli.sources.mistras import setup as ids
from aecli.sources.mistras.setup import DtaChannel, DtaSetup, HitLayout, messages
from aecli.sources.runs import load_in_order

# Settings, comments, alarms and marks. Any other id is counted, as it may be a sign of damage.
_WITHOUT_DATA = frozenset(
    [*range(4, 8), 11, 16, *range(19, 50), *range(99, 140), 172, 173, 197, 198, *range(204, 212)]
)
_FIRST_IDS = frozenset([7, ids.CONTINUATION, *range(38, 50), 99])
_WAITING_HITS, _WAITING_BYTES = 2**13, 2**24  # at most, between a hit and its waveform
_MOST_INPUTS = 16


@dataclass(slots=True)
class DtaHit:
    """A hit message, a waveform message, or the two that have the same time and channel."""

    ticks: int
    number: int  # of the channel
    channel: DtaChannel
    test_pulse: bool
    layout: HitLayout | None = None
    values: tuple[float, ...] = ()
    samples: Array | None = None


class _Readings:
    """The load inputs in volts, a row per time, in the order of the file."""

    def __init__(self) -> None:
        self.ticks = array("q")
        self.inputs: dict[int, tuple[array[int], array[float]]] = {}  # rows and volts

    def add(self, ticks: int, packed: bytes, setup: DtaSetup) -> None:
        if packed and self.ticks[-1:] != array("q", [ticks]):
            self.ticks.append(ticks)
        form, step_v = ("<BH", 10 / 2**16) if setup.is_small else ("<Bh", 10 / 2**15)
        for number, counts in struct.iter_unpack(form, packed):
            if 0 < number <= _MOST_INPUTS:
                if number not in self.inputs:
                    self.inputs[number] = array("q"), array("d")
                self.inputs[number][0].append(len(self.ticks) - 1)
                self.inputs[number][1].append(counts * step_v / setup.input_gain(number))

    def table(self) -> Table:
        table = {"time_s": np.array(self.ticks) / ids.TICKS_PER_S}
        for number, (rows, volts) in sorted(self.inputs.items()):
            column = table[f"parametric_{number}_v"] = np.full(len(self.ticks), math.nan)
            column[rows] = volts
        return load_in_order(table) if self.inputs else {}


class Parser:
    """Reads the files of one test in turn, in bounded memory."""

    def __init__(self) -> None:
        self.setup = DtaSetup()
        self.losses: Counter[str] = Counter()
        self.early_ends: list[str] = []  # how each file that ends too soon does so
        self._ending: int | None = None  # the id of the message that closed the present file
        self._waiting: OrderedDict[bytes, DtaHit] = OrderedDict()
        self._waiting_bytes = 0
        self._time_driven, self._at_hits = _Readings(), _Readings()

    def hits(self, files: Sequence[Path]) -> Iterator[DtaHit]:
        """The hits, in the order in which they were written."""
        for path in files:
            with concerning(path), path.open("rb") as file:
                self._ending, size = None, path.stat().st_size
                with progress.task(f"Reading {path.name}", size) as advance:
                    yield from self._hits_of(file, advance)
                if finding := self._early_end(file, is_last=path == files[-1]):
                    self.early_ends.append(f"{path.name} {finding}")
        while self._waiting:
            yield self._oldest()

    def _hits_of(self, file: BinaryIO, advance: progress.Advance) -> Iterator[DtaHit]:
        done = 0
        for index, body in enumerate(messages(file)):
            if index == 0 and body[0] not in _FIRST_IDS:
                raise AecliError("does not start like a Mistras .DTA file", "Check its ending")
            try:
                self._take(body)
            except (IndexError, struct.error):
                self.losses["damaged_messages"] += 1
            while len(self._waiting) > _WAITING_HITS or self._waiting_bytes > _WAITING_BYTES:
                yield self._oldest()
            if index % 1024 == 0:
                advance(file.tell() - done)
                done = file.tell()

    def _early_end(self, file: BinaryIO, is_last: bool) -> str:
        """What is wrong with the end of a file whose whole messages have been read, or ""."""
        start, length = file.tell(), int.from_bytes(file.read(2), "little")
        if unread := file.seek(0, io.SEEK_END) - start:
            self.losses["bytes_after_the_last_whole_message"] += unread
            if (missing := 1 if unread == 1 else 2 + length - unread) > 0:
                return f"is cut short inside a message, and at least {missing:,} bytes are missing"
            return f"is damaged {unread:,} bytes before its end"
        if self._ending is None:
            return "stops without the mark that ends a test, so it may be cut short"
        goes_on = is_last and self._ending == ids.CONTINUATION
        return "continues in a file that is not in its folder" if goes_on else ""

    def _oldest(self) -> DtaHit:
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
            self._time_driven.add(int.from_bytes(body[1:7], "little"), packed, self.setup)
        elif kind == ids.CONTINUATION and len(body) > 1 + ids.STAMP_BYTES:
            for part in messages(body[1 + ids.STAMP_BYTES :]):
                self.setup.update(part)
        elif kind in (ids.STOP, ids.ABORT, ids.CONTINUATION):
            self._ending = kind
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
            self._at_hits.add(hit.ticks, body[-3 * readings :], self.setup)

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

    def _entry(self, key: bytes, kind: int, part: str) -> DtaHit:
        """The waiting hit with this time and channel that lacks `part`, or else a new one."""
        hit = self._waiting.get(key)
        if hit is not None and getattr(hit, part) is None:
            return hit
        ticks, number = int.from_bytes(key[:6], "little"), key[6]
        if hit is not None:  # the key is repeated, so the earlier hit gets another key
            self._waiting[key + id(hit).to_bytes(8)] = self._waiting.pop(key)
        new = DtaHit(ticks, number, self.setup.channel(number), kind == ids.TEST_PULSE_HIT)
        self._waiting[key] = new
        return new

    def parametric_table(self) -> Table:
        """The load inputs in volts: the time-driven readings or, with none, those at the hits."""
        return self._time_driven.table() or self._at_hits.table()
