"""National Instruments TDMS files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from numpy.lib.stride_tricks import sliding_window_view

from aecli import limits, progress
from aecli.compiled import native
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource, Source, Waveforms
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.sources.arrays import chosen_names
from aecli.sources.pieces import BLOCK_SAMPLES, Piece, batch_spans, recording_of
from aecli.sources.scale import (
    VOLTS_PER_UNIT,
    Encoding,
    encoding_of,
    rate_of,
    sample_rate,
    waveform_columns,
)
from aecli.sources.tdms_segments import ChannelIndex, index_channels

_STAMP_STEP_S = 1e-6  # many programs write no finer time
_EARLY_SHARE = 0.2  # of a computer's stamps, at least
_JITTERS = 6  # a gap among them is this many times their usual error
_NEXT_STAMPS = 8
_SCALED = ("NI_Number_Of_Scales", "NI_Scale[0]_Scale_Type", "NI_Scale[1]_Scale_Type")


@dataclass(frozen=True)
class _Record:
    """Values of a channel with no gap between them."""

    first: int
    length: int
    start: Fraction | None  # in seconds since 1904


class _Channel:
    def __init__(
        self,
        path: Path,
        channel: TdmsChannel,
        index: ChannelIndex,
        scaled: bool,
        rate_hz: float,
        triggered: bool,
    ) -> None:
        self.name, self.group, self.dtype = channel.name, channel.group_name, channel.dtype
        self.rate_hz, self.length = rate_hz, len(channel)
        self.volts_per_unit = _volts_per_unit(channel)
        self.records = _records(index.stamps, len(channel), rate_hz, triggered)
        self._path, self._index, self._scaled = path, index, scaled or index.daqmx

    def values(self, step: int) -> Iterator[Array]:
        """All its values, at most `step` at a time."""
        with self._path.open("rb") as file:  # a name would make npTDMS trust an index beside it
            for chunk in self._as_scaled(file) if self._scaled else self._as_stored(file, step):
                for start in range(0, len(chunk), step):
                    yield native(chunk[start : start + step])

    def _as_scaled(self, file: BinaryIO) -> Iterator[Array]:
        for chunk in TdmsFile.open(file)[self.group][self.name].data_chunks():
            yield chunk[:]

    def _as_stored(self, file: BinaryIO, step: int) -> Iterator[Array]:
        for stretch in self._index.stretches:
            dtype, stride = self.dtype.newbyteorder(stretch.order), stretch.stride
            for start in range(0, stretch.count, step):
                count = min(step, stretch.count - start)
                file.seek(stretch.offset + start * stride)
                content = file.read((count - 1) * stride + dtype.itemsize)
                yield np.ndarray(count, dtype, content, strides=stride)

    def pieces(self, step: int) -> Iterator[tuple[_Record, int, Array]]:
        """Its values cut at the ends of its records: a record, a place in it, and values."""
        chunks, rest = self.values(step), np.empty(0)
        for record in self.records:
            done = 0
            while done < record.length:
                rest = rest if len(rest) else next(chunks)
                part, rest = rest[: record.length - done], rest[record.length - done :]
                yield record, done, part
                done += len(part)


def _records(
    stamps: dict[int, Fraction], length: int, rate_hz: float, triggered: bool
) -> list[_Record]:
    """A new record wherever a segment's time does not follow on from the values before it.

    Records that are known to be `triggered` have the instrument's exact times, and may overlap.
    """
    stamps = {first: start_s for first, start_s in stamps.items() if first < length}
    starts: dict[int, Fraction | None] = {0: stamps.get(0)}
    if len(stamps) > 1:
        firsts, origin = np.array(list(stamps)), next(iter(stamps.values()))
        lasts_s = np.diff(firsts) / rate_hz
        lags_s = np.array([float(each - origin) for each in stamps.values()]) - firsts / rate_hz
        late_s, step_s = np.diff(lags_s), 1 / rate_hz + _STAMP_STEP_S
        if not triggered and (jitter_s := _jitter_s(lags_s, lasts_s, step_s)):
            for index, lag_s in _steps(lags_s, _JITTERS * jitter_s):
                starts[int(firsts[index])] = origin + Fraction(lag_s + firsts[index] / rate_hz)
        else:
            early = late_s < (-step_s if triggered else -lasts_s / 2)
            starts |= {first: stamps[first] for first in firsts[1:][early | (late_s > step_s)]}
    bounds = pairwise([*map(int, starts), length])
    return [_Record(first, end - first, starts[first]) for first, end in bounds]


def _jitter_s(lags_s: Array, lasts_s: Array, step_s: float) -> float:
    """The usual error of stamps that come from a computer's clock, or 0 if these do not.

    Such stamps are often early, which a continuous signal cannot be, and they keep pace with the
    samples. Triggered records may overlap too, but most of them follow a gap.
    """
    late_s, usual_s = np.diff(lags_s), np.median(lasts_s)
    early_s = -late_s[late_s < -step_s]
    often_early = len(early_s) >= _EARLY_SHARE * len(late_s) and (late_s > -lasts_s).all()
    # A coarse clock keeps pace on average, and one with lost buffers in most of its steps.
    keep_pace = min(late_s.mean(), np.quantile(late_s, 0.6, method="lower")) < usual_s / 8
    jitter_s = float(np.median(early_s)) if often_early and keep_pace else 0
    return jitter_s if jitter_s < usual_s / 2 else 0


def _steps(lags_s: Array, least_s: float) -> Iterator[tuple[int, float]]:
    """Where a computer's stamps fall behind the samples for good, and their lag from there on.

    A computer reads its clock once a segment, a little late or much too late. So the true lag is
    the least among the next few stamps, and only lost samples make that rise suddenly.
    """
    padded = np.pad(lags_s, (0, _NEXT_STAMPS - 1), mode="edge")
    floor_s = sliding_window_view(padded, _NEXT_STAMPS).min(axis=1)
    lag_s = lags_s[0]
    for index in (np.flatnonzero(np.diff(floor_s) > least_s) + 1).tolist():
        lag_s = max(floor_s[index], lag_s + least_s)
        yield index, lag_s


def read_tdms(path: Path, settings: AcquireSettings) -> Source:
    """Channels side by side as a recording or, with `--layout hit-per-row`, each record a hit."""
    as_hits = (settings.layout or "").startswith("hit")
    channels = _chosen(path, settings, as_hits)
    if len({channel.dtype for channel in channels}) > 1:
        raise AecliError("its channels differ in type", "Choose some with --dataset")
    encoding = encoding_of(next(channels[0].values(2**12)), settings)
    meta = Meta("TDMS", gain_db=encoding.gain_db)
    starts = [each.start for channel in channels for each in channel.records]
    origin = min((start for start in starts if start is not None), default=Fraction())
    if as_hits:
        return HitSource(meta, _batches(channels, encoding, origin))
    limits.check(len(channels), limits.CHANNELS, "channels", "Choose some with --dataset")
    if len({channel.rate_hz for channel in channels}) > 1:
        raise AecliError("its channels differ in sample rate", "Choose some with --dataset")
    rate_hz = channels[0].rate_hz

    def first_sample(record: _Record) -> int:
        return 0 if record.start is None else round((record.start - origin) * rate_hz)

    if len({tuple(map(first_sample, channel.records)) for channel in channels}) > 1:
        remedy = (
            "Choose some with --dataset, or make a hit of each record with --layout hit-per-row"
        )
        raise AecliError("its channels start at different times (wf_start_time or _offset)", remedy)

    def pieces(channel: _Channel) -> Iterator[Piece]:
        with progress.task(f"Reading {channel.name}", channel.length) as advance:
            for record, place, values in channel.pieces(BLOCK_SAMPLES // len(channels)):
                yield first_sample(record) + place, values[np.newaxis]
                advance(len(values))

    volts = tuple(encoding.volts_per_count * channel.volts_per_unit for channel in channels)
    signal = replace(encoding.signal(rate_hz, len(channels)), volts_per_count=volts)
    return recording_of(meta, signal, list(map(pieces, channels)))


def _chosen(path: Path, settings: AcquireSettings, as_hits: bool) -> list[_Channel]:
    """The channels that `--dataset` names, as `group/name` in a file of several groups."""
    index = index_channels(path)
    with path.open("rb") as file:
        tdms = TdmsFile.read_metadata(file)
    found = [each for group in tdms.groups() for each in group.channels()]
    found = [each for each in found if len(each) > 1 and each.dtype.kind in "iuf"]
    one_group = len({each.group_name for each in found}) == 1
    every = {each.name if one_group else f"{each.group_name}/{each.name}": each for each in found}
    timed = all("wf_increment" in each.properties for each in found)
    if not (found and settings.dataset is None and (as_hits or (timed and one_group))):
        found = [every[name] for name in chosen_names(list(every), settings)]

    def is_scaled(channel: TdmsChannel) -> bool:
        holders = (channel, tdms[channel.group_name], tdms)
        return any(name in each.properties for each in holders for name in _SCALED)

    return [
        _Channel(path, each, index[each.path], is_scaled(each), _rate(each, settings), as_hits)
        for each in found
    ]


def _rate(channel: TdmsChannel, settings: AcquireSettings) -> float:
    # An interval of 1 is LabVIEW's default, for samples that were given none.
    interval_s = channel.properties.get("wf_increment")
    return sample_rate(settings, None if interval_s in (None, 0, 1) else rate_of(interval_s))


def _volts_per_unit(channel: TdmsChannel) -> float:
    unit = str(channel.properties.get("unit_string", "")).strip()
    if unit.lower() not in VOLTS_PER_UNIT:
        remedy = "Choose the AE channels with --dataset. A load curve goes to aecli label"
        raise AecliError(f"'{channel.name}' is in {unit}, not in volts", remedy)
    return VOLTS_PER_UNIT[unit.lower()] if channel.dtype.kind == "f" else 1


def _batches(channels: Sequence[_Channel], encoding: Encoding, origin: Fraction) -> Iterator[Hits]:
    hits = [(channel, record) for channel in channels for record in channel.records]
    lengths = [record.length for _, record in hits]
    remedy = "Leave out --layout, to read it as a recording"
    limits.check(max(lengths), limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
    starts_s = [np.nan if each.start is None else float(each.start - origin) for _, each in hits]
    columns = {"time_s": np.array(starts_s)} | _events_and_sensors(channels)
    rates = np.array([channel.rate_hz for channel, _ in hits])
    volts = encoding.volts_per_count * np.array([channel.volts_per_unit for channel, _ in hits])
    rows = (row for channel in channels for row in _waveforms(channel))
    for span in batch_spans(lengths):
        samples = [next(rows) for _ in lengths[span]]
        waveforms = Waveforms.from_rows(samples, rates[span], volts[span], encoding.zero_count)
        table = {name: column[span] for name, column in columns.items()}
        yield Hits(table | waveform_columns(waveforms, encoding.rails), waveforms)


def _waveforms(channel: _Channel) -> Iterator[Array]:
    parts = []
    for record, place, values in channel.pieces(BLOCK_SAMPLES):
        parts.append(values)
        if place + len(values) == record.length:
            yield np.concatenate(parts)
            parts = []


def _events_and_sensors(channels: Sequence[_Channel]) -> dict[str, Array]:
    """The names that recur, in a group or a record per trigger, are sensors. Others are hits."""
    triggers = [(each.group, record) for each in channels for record in range(len(each.records))]
    names = [each.name for each in channels for _ in each.records]
    if len(set(triggers)) == 1:
        return {"channel": np.ones(len(names), np.int32)}
    sensors = {name: number for number, name in enumerate(dict.fromkeys(names), start=1)}
    events = {trigger: number for number, trigger in enumerate(dict.fromkeys(triggers), start=1)}
    columns = {"channel": np.array([sensors[name] for name in names], np.int32)}
    return columns | (
        {"event": np.array([events[each] for each in triggers])} if len(sensors) > 1 else {}
    )
