"""A Vallen spotWave, through waveline: its port, its setup, its hits and its continuous mode."""

import contextlib
import itertools
import logging
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import serial
from waveline import AERecord, RecordType, Setup, SpotWave, TRRecord

from aecli.errors import AecliError, FileName, UsageError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Hits, HitSource, Signal, SignalSource, Source, Waveforms
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings, DeviceSettings
from aecli.sources.devices.link import Link, Losses
from aecli.sources.live.feed import Ended, Ending
from aecli.sources.scale import amplification, sensor_scale
from aecli.units import db_to_volts, volts_to_db

log = logging.getLogger(__name__)

_QUIET_S = 0.1
_LONGEST_REPLY_S = 10.0

_CLIP_COUNTS = (-32768.0, 32767.0)
_BATCH_S = 0.2
_PATIENCE = 3  # for this many batches, a hit's record or waveform waits for the other

_RECORD_SAMPLES = 50_000  # a quarter of the device's buffer, as its maker advises
_LONGEST_RECORD_S = 0.1
_PRETRIGGER_US = 100.0
_PRETRIGGER_TICKS = 2000  # the longest, according to waveline's system tests
_POLL_S = 0.005
_GARBLED_REPLY_ERRORS = (KeyError, ValueError, AssertionError)  # as waveline raises them


class CutReply(ValueError):
    """The device did not finish a reply."""


class SpotWaveLink(Link):
    """A buffered port with time limits. Alone, waveline reads single bytes and may wait forever."""

    def __init__(self, port: FileName, settings: DeviceSettings) -> None:
        super().__init__(port, settings)
        self.polling = False  # until polling starts, a pause marks the end of a reply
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
                raise _not_a_spotwave()
        self.timeout = timeout
        self._buffer.clear()


def _not_a_spotwave() -> AecliError:
    return AecliError("does not answer like a spotWave", "Check the port and --protocol")


@dataclass
class Poll:
    """The hits and waveforms that the device returned when it was asked once."""

    elapsed_s: float
    hits: list[AERecord] = field(default_factory=list)
    waveforms: list[TRRecord] = field(default_factory=list)


@dataclass
class _Halves:
    """A hit's record and its waveform. They come in separate replies, and either may be lost."""

    trai: int
    time_s: float
    record: AERecord | None = None
    samples: Array | None = None
    batches_waited: int = 0

    @property
    def key(self) -> tuple[int, float]:
        return self.trai, 0.0 if self.trai else self.time_s  # TRAI 0 means no waveform

    def is_ready(self) -> bool:
        whole = self.record is not None and (self.samples is not None or self.trai == 0)
        return whole or self.batches_waited >= _PATIENCE


def triggered_hits(
    polls: Iterable[Poll], signal: Signal, setup: Setup, losses: Losses, duration_s: float
) -> Iterator[Hits]:
    """Batches in order of time. A hit without its record or waveform is kept and counted."""
    last_trai = None
    for batch in _joined(polls):
        if not (batch := [hit for hit in batch if hit.time_s < duration_s]):
            continue
        for hit in batch:
            losses.count("lost_waveforms", hit.samples is None)
            losses.count("lost_hit_records", hit.record is None)
            if hit.trai:
                losses.count("lost_hits", hit.trai - (last_trai or hit.trai) - 1)
                last_trai = max(hit.trai, last_trai or 0)
        yield _as_hits(batch, signal, setup)


def _joined(polls: Iterable[Poll]) -> Iterator[list[_Halves]]:
    waiting: dict[tuple[int, float], _Halves] = {}

    def entry(half: AERecord | TRRecord) -> _Halves:
        hit = _Halves(half.trai, half.time)
        return waiting.setdefault(hit.key, hit)

    def in_order() -> list[_Halves]:
        return sorted(waiting.values(), key=lambda hit: hit.time_s)

    next_s = 0.0
    for poll in polls:
        for record in poll.hits:
            entry(record).record = record
        for waveform in poll.waveforms:
            entry(waveform).samples = waveform.data
        if poll.elapsed_s >= next_s:
            next_s = poll.elapsed_s + _BATCH_S
            ready = itertools.takewhile(_Halves.is_ready, in_order())
            yield [waiting.pop(hit.key) for hit in ready]
            for hit in waiting.values():
                hit.batches_waited += 1
    yield in_order()


def _as_hits(batch: list[_Halves], signal: Signal, setup: Setup) -> Hits:
    def reported(name: str) -> Array:
        return np.array([getattr(hit.record, name, np.nan) for hit in batch], float)

    count = len(batch)
    volts_per_count = signal.volts_per_count[0]
    to_sensor = volts_per_count / setup.adc_to_volts
    rows = [np.empty(0, np.int16) if hit.samples is None else hit.samples for hit in batch]
    peaks = np.array([max(row.max(initial=0), -int(row.min(initial=0))) for row in rows], float)
    peaks = np.fmax(peaks, np.round(reported("amplitude") / setup.adc_to_volts))
    table = {
        "channel": np.ones(count, np.int32),
        "time_s": np.array([hit.time_s for hit in batch]),
        "threshold_v": np.full(count, setup.threshold_volts * to_sensor),
        "clipped": peaks >= _CLIP_COUNTS[1],
        "amplitude_db": volts_to_db(reported("amplitude") * to_sensor),
        "rise_time_s": reported("rise_time"),
        "duration_s": reported("duration"),
        "counts": reported("counts"),
        "absolute_energy_aj": reported("energy") * to_sensor**2,  # Vallen's eu is 1 aJ
    }
    pretrigger = setup.tr_pretrigger_samples
    waveforms = Waveforms.from_rows(rows, signal.sample_rate_hz, volts_per_count, 0.0, pretrigger)
    return Hits(table, waveforms)


def open_spotwave(link: SpotWaveLink, settings: AcquireSettings) -> Source:
    decimation = _decimation(settings.sample_rate_hz)
    pretrigger = _pretrigger_samples(settings, decimation)
    try:
        link.write(b"\nstop_acq\n")  # a killed recorder leaves it running
        link.drain()
        device = SpotWave(link)
        setup = _set_up(device, settings, decimation, pretrigger)
        link.polling = True
        device.get_ae_data()  # what an earlier run left behind
        device.get_tr_data(raw=True)
    except (*_GARBLED_REPLY_ERRORS, IndexError) as error:
        raise _not_a_spotwave() from error
    except RuntimeError as error:
        raise AecliError(f"cannot be used ({error})", "Check its firmware") from error

    scale = sensor_scale(settings, counts=True, stated_volts_per_count=setup.adc_to_volts)
    rate = SpotWave.CLOCK / setup.tr_decimation
    signal = Signal(rate, (1,), (scale.volts_per_count,), (0.0,), _CLIP_COUNTS)
    meta = Meta("spotwave", link.simulated, "vallen", scale.gain_db)
    losses = Losses()
    if settings.continuous:
        blocks = _continuous_blocks(_polls(device, link, losses), rate, losses)
        return SignalSource(meta, signal, blocks, findings=losses.findings)
    meta = replace(meta, hdt_s=setup.ddt_seconds)
    threshold_db = volts_to_db(setup.threshold_volts / amplification(scale.gain_db))
    log.info(
        f"The spotWave triggers at {threshold_db:.1f} dB with a DDT of {setup.ddt_seconds * 1e6:g} "
        f"µs, and samples at {rate:,.10g} Hz."
    )
    duration_s = settings.duration_s or math.inf
    polls = _polls(device, link, losses, duration_s)
    batches = triggered_hits(polls, signal, setup, losses, duration_s)
    return HitSource(meta, batches, findings=losses.findings)


def _decimation(rate_hz: float | None) -> int:
    wanted = SpotWave.CLOCK / (rate_hz or SpotWave.CLOCK)
    decimation = max(round(wanted), 1)
    if not math.isclose(wanted, decimation, rel_tol=1e-3):
        finding = f"a spotWave samples at 2 MHz divided by a whole number, not at {rate_hz:.10g} Hz"
        raise UsageError(finding, f"Give --sample-rate-hz {SpotWave.CLOCK / decimation:.10g}")
    return decimation


def _pretrigger_samples(settings: AcquireSettings, decimation: int) -> int:
    """The firmware echoes any pre-trigger, but keeps no more than its buffer holds."""
    if settings.continuous:
        return 0
    wanted_us = _PRETRIGGER_US if settings.pretrigger_us is None else settings.pretrigger_us
    longest_us = _PRETRIGGER_TICKS / SpotWave.CLOCK * 1e6
    if wanted_us > longest_us:
        finding = f"a spotWave keeps at most {longest_us:g} µs before a hit, not {wanted_us:g}"
        raise UsageError(finding, f"Give --pretrigger-us {longest_us:g} or less")
    samples = round(wanted_us * SpotWave.CLOCK / 1e6 / decimation)
    return int(min(samples, _PRETRIGGER_TICKS // decimation))


def _set_up(device: SpotWave, settings: AcquireSettings, decimation: int, pretrigger: int) -> Setup:
    """Send every setting, and return the setup that the device then reports."""
    rate = SpotWave.CLOCK / decimation
    # Two samples last `decimation` µs, so an even number of samples lasts a whole number of µs.
    record_us = decimation * math.ceil(min(_RECORD_SAMPLES, _LONGEST_RECORD_S * rate) / 2)
    samples_per_us = 0 if settings.continuous else rate / 1e6
    after_us = settings.hdt_us if settings.post_duration_us is None else settings.post_duration_us
    threshold_v = float(db_to_volts(settings.threshold_db)) * amplification(settings.gain_db)
    device.set_continuous_mode(settings.continuous)
    device.set_threshold(round(threshold_v * 1e6, 2))
    device.set_ddt(record_us if settings.continuous else settings.hdt_us)
    device.set_status_interval(0)
    device.set_tr_enabled(True)
    device.set_tr_decimation(decimation)
    device.set_tr_pretrigger(pretrigger)
    device.set_tr_postduration(math.ceil(after_us * samples_per_us))
    device.set_filter(settings.highpass_hz, settings.lowpass_hz)
    setup = device.get_setup()
    wanted = (settings.continuous, True, decimation)
    if (setup.continuous_mode, setup.tr_enabled, setup.tr_decimation) != wanted:
        finding = f"did not accept its setup (it reports {setup})"
        raise AecliError(finding, "Try another --sample-rate-hz")
    return setup


def _polls(
    device: SpotWave, link: SpotWaveLink, losses: Losses, duration_s: float = math.inf
) -> Iterator[Poll]:
    """Poll until the link ends. The last poll follows the stop, and empties the device."""
    device.start_acquisition()
    start_s, last = math.inf, False
    while not last:
        poll = Poll(max(time.monotonic() - start_s, 0))
        if poll.elapsed_s > duration_s:
            link.stop.end(Ending.DURATION)
        try:
            if last := link.stop.ending is not None:
                device.stop_acquisition()
            _ask(device, link, poll, losses)
        except Ended as ended:
            link.stop.end(ended.ending)
            last = True
        start_s = min(start_s, time.monotonic())  # by its first answer, the device has started
        losses.count("overflows", sum(hit.trai == 0 or hit.flags > 0 for hit in poll.hits))
        yield poll
        if not poll.waveforms:
            time.sleep(_POLL_S)


def _ask(device: SpotWave, link: SpotWaveLink, poll: Poll, losses: Losses) -> None:
    try:
        poll.hits = [hit for hit in device.get_ae_data() if hit.type is RecordType.HIT]
        poll.waveforms = device.get_tr_data(raw=True)
    except _GARBLED_REPLY_ERRORS:
        losses.count("garbled_replies")
        link.drain()


def _continuous_blocks(polls: Iterable[Poll], rate: float, losses: Losses) -> Iterator[Block]:
    """A block per record. After a gap, the block starts at the time that the device gives."""
    expected_s: float | None = None
    for poll in polls:
        for record in poll.waveforms:
            missing = round((record.time - (expected_s or 0.0)) * rate)
            if missing and expected_s is not None:
                losses.count("gaps")
                losses.count("lost_samples", missing)
            adjoins = expected_s is not None and not missing
            yield Block(record.data[None], None if adjoins else record.time)
            expected_s = record.time + record.samples / rate
