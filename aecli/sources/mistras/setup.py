"""The messages of a .DTA file, and the setup that says how its hits and waveforms are laid out.

A message is a 16-bit length, then a body that starts with its id.
"""

import email.utils
import io
import logging
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import BinaryIO

from aecli.columns import PARTIAL_POWER

log = logging.getLogger(__name__)

HIT, TIME_DRIVEN, FORCED_SAMPLE, CONTINUATION, TEST_PULSE_HIT = 1, 2, 3, 8, 10
ABORT, PRODUCT, HARDWARE, STOP, WAVEFORM, TIME_MARK = 15, 41, 42, 129, 173, 211

TICKS_PER_S = 4e6
STAMP_BYTES = 8  # the date and time that link a file to its continuation


# For each feature's id: its struct code, its column, and the factor to the column's unit.
_FEATURES = {
    1: ("H", "rise_time_s", 1e-6),
    2: ("H", "counts_to_peak", 1),
    3: ("H", "counts", 1),
    4: ("H", "ENER", 1),  # its step depends on the gain, so it is no feature
    5: ("I", "duration_s", 1e-6),
    6: ("B", "amplitude_db", 1),
    7: ("B", "amplified_rms_v", 1 / 20),
    8: ("B", "asl_db", 1),
    9: ("B", "internal_gain_db", 1),
    10: ("B", "threshold_db", 1),
    11: ("B", "preamplifier_current", 1),
    12: ("I", "lost_hits", 1),
    13: ("H", "average_frequency_hz", 1e3),
    17: ("H", "amplified_rms_v", 1 / 5000),
    18: ("H", "reverberation_frequency_hz", 1e3),
    19: ("H", "initiation_frequency_hz", 1e3),
    20: ("I", "signal_strength_vs", 3.05e-12),
    21: ("f", "absolute_energy_aj", 9.31e-4),
    23: ("H", "spectral_centroid_hz", 1e3),
    24: ("H", "peak_frequency_hz", 1e3),
    27: ("H", "amplitude_db", 0.1),
    28: ("H", "asl_db", 0.1),
}
_PARTIAL_POWERS = 22  # a byte per band, in percent
_FFT_SAMPLES = 1024
_MOST_BANDS = 32
_HIT_DEFINITION, _TIME_DEFINITION, _BANDS = 5, 6, 109
_PREAMPLIFIER, _THRESHOLD, _INTERNAL_GAIN, _HDT = 20, 22, 23, 24
TEST_START, _INPUT_GAIN = 99, 138
_FLOATING = 0x80  # a bit of the threshold
_ALL_CHANNELS = 0


def messages(data: BinaryIO | bytes) -> Iterator[bytes]:
    """The bodies of the whole messages, none of them empty. A file is left just after the last."""
    file = io.BytesIO(data) if isinstance(data, bytes) else data
    while prefix := file.read(2):
        length = int.from_bytes(prefix, "little")
        body = file.read(length)
        if len(prefix) < 2 or length == 0 or len(body) < length:
            file.seek(-len(prefix) - len(body), io.SEEK_CUR)
            return
        yield body


@dataclass(frozen=True)
class DtaChannel:
    preamplifier_db: float | None = None
    internal_db: float = 0.0
    threshold_db: float = math.nan
    hdt_s: float | None = None
    sample_rate_hz: float | None = None
    pretrigger: int = 0
    waveform_samples: int = 0
    range_v: float = 10.0

    @property
    def gain_db(self) -> float | None:
        return None if self.preamplifier_db is None else self.preamplifier_db + self.internal_db


@dataclass(frozen=True)
class HitLayout:
    """What follows the time and channel of a hit."""

    form: struct.Struct
    columns: tuple[str, ...]
    factors: tuple[float, ...]
    parametrics: int  # the message ends with up to this many load readings
    complete: bool  # whether every feature is known


def start_date(body: bytes) -> datetime | None:
    """The date in a TEST_START message, which is English text such as Wed Jan 14 06:11:58 2026."""
    fields = email.utils.parsedate(body[1:].decode("latin-1").strip("\0\n "))
    try:
        return None if fields is None else datetime(*fields[:6])
    except ValueError:
        return None


class DtaSetup:
    """The settings in force. They may change in the middle of a test."""

    def __init__(self) -> None:
        self.is_small = False  # such a system has unipolar load inputs and a range of ±2 V
        self.started: datetime | None = None
        self.time_driven_inputs = b""
        self._input_gains = {_ALL_CHANNELS: 1}
        self._channels = {_ALL_CHANNELS: DtaChannel()}
        self._features: bytes | None = None
        self._parametrics = 0
        self._bands: list[tuple[int, int]] = []  # first and last bin
        self._layout: HitLayout | None = None
        self._warned = False

    def channel(self, number: int) -> DtaChannel:
        return self._channels.get(number) or self._channels[_ALL_CHANNELS]

    def input_gain(self, number: int) -> int:
        """By how much a load input is amplified before its converter."""
        return self._input_gains.get(number, self._input_gains[_ALL_CHANNELS])

    def update(self, body: bytes) -> None:
        """Apply a message, if it is a setting. A short one raises IndexError or struct.error."""
        for part in messages(body[4:]) if body[0] == HARDWARE else [body]:
            self._apply(part)

    def _apply(self, body: bytes) -> None:
        kind = body[0]
        if kind == PRODUCT:
            self.is_small = b"Micro-SHM" in body[4:] or b"EasyAE" in body[4:]
        elif kind == TEST_START:
            self.started = start_date(body)
        elif kind == _INPUT_GAIN and len(body) > 2:  # an input with no amplifier has no code
            others = {} if body[1] == _ALL_CHANNELS else self._input_gains
            self._input_gains = others | {body[1]: (1, 10, 100, 1000)[body[2]]}
        elif kind == _HIT_DEFINITION:
            self._features, self._parametrics = body[2 : 2 + body[1]], body[2 + body[1]]
            self._layout = None
        elif kind == _TIME_DEFINITION:
            first = 3 + body[1]
            self.time_driven_inputs = body[first : first + body[first - 1]]
        elif kind == _BANDS:
            count = min(struct.unpack_from("<H", body, 2)[0], _MOST_BANDS)
            self._bands = [struct.unpack_from("<2H", body, 6 + 6 * band) for band in range(count)]
            self._layout = None
        elif kind == _PREAMPLIFIER:
            self._set(body[1], preamplifier_db=float(body[2]))
        elif kind == _INTERNAL_GAIN:
            self._set(body[1], internal_db=float(body[2]))
        elif kind == _THRESHOLD:
            self._set(body[1], threshold_db=math.nan if body[2] & _FLOATING else float(body[2]))
        elif kind == _HDT:
            self._set(body[1], hdt_s=2 * struct.unpack_from("<H", body, 2)[0] / 1e6)
        elif body[:2] == bytes([WAVEFORM, HARDWARE]):
            self._set_waveforms(body)

    def _set_waveforms(self, body: bytes) -> None:
        count, size = struct.unpack_from("<HH", body, 5)
        for index in range(min(count, 256)):
            fields = struct.unpack_from("<BH2xH4xhH", body, 9 + index * size)
            number, kilosamples, kilohertz, delay, range_v = fields
            self._set(
                number,
                sample_rate_hz=kilohertz * 1e3 or None,
                pretrigger=-delay,
                waveform_samples=kilosamples * 1024,
                range_v=range_v or 10.0,
            )

    def _set(self, number: int, **values: float | None) -> None:
        for each in list(self._channels) if number == _ALL_CHANNELS else [number]:
            self._channels[each] = replace(self.channel(each), **values)  # type: ignore[arg-type]

    @property
    def layout(self) -> HitLayout | None:
        """None until the hits have been defined."""
        if self._layout is None and self._features is not None:
            self._layout = self._new_layout(self._features)
        return self._layout

    def _new_layout(self, ids: bytes) -> HitLayout:
        # An unknown feature has an unknown size, so the features after it cannot be located.
        known = {*_FEATURES, _PARTIAL_POWERS}
        usable = next((index for index, each in enumerate(ids) if each not in known), len(ids))
        if known.intersection(ids[usable:]) and not self._warned:
            log.warning(f"Feature {ids[usable]} is unknown, so those after it are not read.")
            self._warned = True
        bands = [("B", name, 0.01) for name in self._band_names()]
        fields = [
            field
            for each in ids[:usable]
            for field in (bands if each == _PARTIAL_POWERS else [_FEATURES[each]])
        ]
        return HitLayout(
            struct.Struct("<" + "".join(code for code, _, _ in fields)),
            tuple(column for _, column, _ in fields),
            tuple(factor for _, _, factor in fields),
            self._parametrics,
            usable == len(ids),
        )

    def _band_names(self) -> list[str]:
        rates = {channel.sample_rate_hz for channel in self._channels.values()} - {None}
        if len(rates) != 1:
            return [f"{PARTIAL_POWER}band_{number + 1}" for number in range(len(self._bands))]
        khz = (rates.pop() or 0) / _FFT_SAMPLES / 1e3
        return [f"{PARTIAL_POWER}{a * khz:.0f}k_{(b + 1) * khz:.0f}k" for a, b in self._bands]
