"""A Mistras test as hits, in SI units at the sensor."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC
from pathlib import Path

import numpy as np

from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.runs import CLOCK_ZERO
from aecli.records.signals import Findings, Hits, HitSource, Waveforms
from aecli.records.tables import Array, Table, concatenate, numbers
from aecli.settings.acquire import AcquireSettings
from aecli.sources.mistras.parser import DtaHit, Parser
from aecli.sources.mistras.setup import TICKS_PER_S, DtaChannel, DtaSetup
from aecli.sources.opening import TEST_PULSE
from aecli.sources.pieces import FULL_SCALE, SATURATION, in_batches, saturated
from aecli.sources.scale import agreed, amplification, sample_rate, sensor_scale, usual_value
from aecli.units import db_to_volts, volts_to_db

log = logging.getLogger(__name__)

_SMALL_RANGE_V = 2.0
_SATURATING = {"rise_time_s": 0xFFFF, "counts": 0xFFFF, "counts_to_peak": 0xFFFF}

_RANGES_V = (10.0, 5.0, 2.5, 2.0, 1.0)
_TOLERANCE_DB = 1.0  # the instrument rounds amplitudes down to whole decibels
_LEAST_SHARE = 1 / 3  # only this share of hits must agree, as a waveform may miss its peak


def read_mistras(files: Sequence[Path], settings: AcquireSettings) -> HitSource:
    """Read the files of one test. A truncated file gives its complete hits, and a note."""
    parser, found = Parser(), Findings()

    def batches() -> Iterator[Hits]:
        nonlocal found
        scaler = _Scaler(parser.setup, settings)
        setups: Counter[DtaChannel] = Counter()
        for batch in in_batches(parser.hits(files), _length):
            setups.update(hit.channel for hit in batch)
            yield scaler.hits(batch)
        gains = (agreed("gain_db", settings.gain_db, each.gain_db) for each in setups.elements())
        hdts = (each.hdt_s for each in setups.elements())
        parametric = parser.parametric_table()
        found = Findings(
            losses=parser.losses,
            ended="; ".join(parser.early_ends),
            side_tables={"parametric": parametric} if parametric else {},
            gain_db=usual_value(gains, "gain in dB"),
            hdt_s=usual_value(hdts, "hit definition time in s"),
        )

    return HitSource(Meta("Mistras", convention="mistras"), batches(), findings=lambda: found)


def _length(hit: DtaHit) -> int:
    return 0 if hit.samples is None else len(hit.samples)


class _Scaler:
    """Turns the parser's hits into volts at the sensor."""

    def __init__(self, setup: DtaSetup, settings: AcquireSettings) -> None:
        self._setup, self._settings = setup, settings
        self._calibrated = False
        self._range_v: float | None = None

    def hits(self, batch: list[DtaHit]) -> Hits:
        table = _table(batch)
        if started := self._setup.started:
            table[CLOCK_ZERO] = np.full(len(batch), started.replace(tzinfo=UTC).timestamp())
        waveforms = self._waveforms(batch, table)
        # Amplitudes are rounded down to whole decibels.
        most_v = db_to_volts(numbers(table, "amplitude_db") + 1)
        gains = np.array([amplification(hit.channel.gain_db) for hit in batch])
        clipped = most_v * gains > SATURATION * (self._range_v or self._stated_range(batch[0]))
        if waveforms is not None:
            clipped |= saturated(waveforms)
        return Hits(table | {"clipped": clipped}, waveforms)

    def _stated_range(self, hit: DtaHit) -> float:
        return _SMALL_RANGE_V if self._setup.is_small else hit.channel.range_v

    def _waveforms(self, batch: list[DtaHit], table: Table) -> Waveforms | None:
        stored = [hit for hit in batch if hit.samples is not None]
        if not stored:
            return None
        settings, channels = self._settings, {hit.channel for hit in stored}

        def per_hit(values: dict[DtaChannel, float]) -> Array:
            return np.array([values.get(hit.channel, np.nan) for hit in batch])

        def scales(settings: AcquireSettings, range_v: float | None) -> Array:
            return per_hit({each: _scale(each, range_v, settings) for each in channels})

        waveforms = Waveforms.from_rows(
            [np.empty(0) if hit.samples is None else hit.samples for hit in batch],
            per_hit({each: sample_rate(settings, each.sample_rate_hz) for each in channels}),
            pretrigger=np.array([hit.channel.pretrigger for hit in batch]),
        )
        given = settings.volts_per_count is not None
        gain_known = settings.gain_db is not None or all(c.gain_db is not None for c in channels)
        if not self._calibrated and (gain_known or not given):
            per_volt = scales(replace(settings, volts_per_count=None), 1.0)
            scaled = replace(waveforms, volts_per_count=per_volt)
            self._range_v = _input_range(table, scaled, self._stated_range(stored[0]), given)
        self._calibrated = True
        return replace(waveforms, volts_per_count=scales(settings, self._range_v))


def _scale(channel: DtaChannel, range_v: float | None, settings: AcquireSettings) -> float:
    return sensor_scale(
        settings,
        counts=True,
        stated_volts_per_count=range_v and range_v / FULL_SCALE,
        stated_gain_db=channel.gain_db,
        amplified=True,
    ).volts_per_count


def _table(batch: list[DtaHit]) -> Table:
    runs = itertools.groupby(batch, lambda hit: id(hit.layout))
    table = concatenate([_values(list(run)) for _, run in runs])
    set_db = np.array([hit.channel.threshold_db for hit in batch])
    own_db = table.pop("threshold_db", set_db)
    return table | {"threshold_v": db_to_volts(np.where(np.isnan(own_db), set_db, own_db))}


def _values(hits: list[DtaHit]) -> Table:
    """The table of hits that share a layout."""
    table = {
        "channel": np.array([hit.number for hit in hits], np.int32),
        "time_s": np.array([hit.ticks for hit in hits]) / TICKS_PER_S,
        TEST_PULSE: np.array([hit.test_pulse for hit in hits]),
    }
    if layout := hits[0].layout:
        raw = np.array([hit.values for hit in hits], float).T
        for name, factor, values in zip(layout.columns, layout.factors, raw, strict=True):
            measured = np.isfinite(values) & (values != _SATURATING.get(name, np.nan))
            table[name] = np.where(measured, values * factor, np.nan)
    return table


def _input_range(table: Table, per_volt: Waveforms, stated_v: float, given: bool) -> float | None:
    """The input range in volts, or None if the hits cannot settle it and a scale is `given`.

    A file does not reliably state it. The hits' amplitudes are calibrated, so the right range is
    the one at which the waveforms agree with them. `per_volt` has the waveforms for ±1 V.
    """
    errors_db = _amplitude_errors_db(table, per_volt)
    ranges = np.array([stated_v, *_RANGES_V])
    agreeing = np.abs(errors_db + 20 * np.log10(ranges)[:, np.newaxis]) <= _TOLERANCE_DB
    votes = agreeing.sum(axis=1)
    if len(errors_db) and votes.max() >= _LEAST_SHARE * len(errors_db):
        return float(ranges[votes.argmax()])
    if given:
        return None
    if len(errors_db):
        finding = "its waveforms agree with its hits' amplitudes at no usual input range"
        raise AecliError(finding, "Give --volts-per-count, and check --gain-db")
    log.warning(
        f"No hit has an amplitude, so the waveforms' range of ±{stated_v:g} V is unchecked."
    )
    return stated_v


def _amplitude_errors_db(table: Table, waveforms: Waveforms) -> Array:
    """Each waveform's amplitude minus the instrument's, where the waveform holds the peak."""
    rate, start = waveforms.sample_rate_hz, waveforms.pretrigger
    peak_stored = ~(start + numbers(table, "rise_time_s") * rate >= waveforms.lengths)
    ends = np.fmin(start + (numbers(table, "duration_s") + 2e-6) * rate, waveforms.lengths)
    rows = np.flatnonzero(peak_stored & (ends >= 1) & (start >= 0))
    peaks = [np.abs(waveforms.volts(row)[: int(ends[row])]).max() for row in rows.tolist()]
    errors = volts_to_db(peaks) - (numbers(table, "amplitude_db")[rows] + 0.5)
    return np.asarray(errors[np.isfinite(errors)])
