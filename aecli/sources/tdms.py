"""National Instruments TDMS files."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from numpy.lib.stride_tricks import sliding_window_view

from aecli.compiled import native
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import HitSource, Source
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.sources.arrays import chosen_names
from aecli.sources.pieces import BLOCK_SAMPLES, Trace, traces_as_hits, traces_as_recording
from aecli.sources.scale import (
    VOLTS_PER_UNIT,
    encoding_of,
    rate_of,
    sample_rate,
)
from aecli.sources.tdms_segments import ChannelIndex, index_channels

_STAMP_STEP_S = 1e-6  # many programs write no finer time
_EARLY_SHARE = 0.2  # time stamps from a computer's clock are early at least this often
_JITTERS = 6  # a delay of this many times the stamps' usual error is a gap
_NEXT_STAMPS = 8
_SCALED = ("NI_Number_Of_Scales", "NI_Scale[0]_Scale_Type", "NI_Scale[1]_Scale_Type")


def read_tdms(path: Path, settings: AcquireSettings) -> Source:
    """Channels side by side as a recording or, with `--layout hit-per-row`, each record a hit."""
    as_hits, remedy = (settings.layout or "").startswith("hit"), "Choose some with --dataset"
    indices = index_channels(path)
    channels = _chosen(path, indices, settings, as_hits)
    rates_hz = {each: _rate(each, settings) for each in channels}
    volts = {each: _volts_per_unit(each) for each in channels}
    if len({each.dtype for each in channels}) > 1:
        raise AecliError("its channels differ in type", remedy)
    first = next(_values(path, channels[0], indices[channels[0].path], 2**12))
    encoding = encoding_of(native(first[: 2**12]), settings)
    starts = {
        each: _record_starts(indices[each.path].stamps, len(each), rates_hz[each], as_hits)
        for each in channels
    }
    stamps = (start for own in starts.values() for start in own.values() if start is not None)
    origin, step = min(stamps, default=0), BLOCK_SAMPLES // (1 if as_hits else len(channels))

    def records(number: int, channel: TdmsChannel) -> Iterator[Trace]:
        values = _ValueQueue(_values(path, channel, indices[channel.path], step), step)
        own = replace(encoding, volts_per_count=encoding.volts_per_count * volts[channel])
        for first, end in pairwise([*starts[channel], len(channel)]):
            start, length = starts[channel][first], end - first
            time_s = math.nan if start is None else float(start - origin)
            yield Trace(number, length, rates_hz[channel], own, values.take(length), time_s)

    traces = {each: list(records(number, each)) for number, each in enumerate(channels, 1)}
    meta = Meta("TDMS", gain_db=encoding.gain_db)
    if as_hits:
        remedy = "Leave out --layout, to read it as a recording"
        return HitSource(meta, traces_as_hits(_on_sensors(traces), remedy))
    recording = traces_as_recording(list(chain(*traces.values())), meta, remedy)
    if len({tuple(trace.first_sample for trace in own) for own in traces.values()}) > 1:
        remedy += ", or make a hit of each record with --layout hit-per-row"
        raise AecliError("its channels start at different times (wf_start_time or _offset)", remedy)
    return recording


def _chosen(
    path: Path, indices: dict[str, ChannelIndex], settings: AcquireSettings, as_hits: bool
) -> list[TdmsChannel]:
    """The channels that `--dataset` names, as `group/name` in a file of several groups."""
    with path.open("rb") as file:
        tdms = TdmsFile.read_metadata(file)
    found = [each for group in tdms.groups() for each in group.channels()]
    found = [each for each in found if len(each) > 1 and each.dtype.kind in "iuf"]
    for channel in found:
        holders = (channel, tdms[channel.group_name], tdms)
        if any(name in each.properties for each in holders for name in _SCALED):
            indices[channel.path].scaled = True
    one_group = len({each.group_name for each in found}) == 1
    every = {each.name if one_group else f"{each.group_name}/{each.name}": each for each in found}
    timed = all("wf_increment" in each.properties for each in found)
    if found and settings.dataset is None and (as_hits or (timed and one_group)):
        return found
    return [every[name] for name in chosen_names(list(every), settings)]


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


def _values(path: Path, channel: TdmsChannel, index: ChannelIndex, step: int) -> Iterator[Array]:
    """A channel's values, `step` at a time. Scaled ones come from npTDMS, in its own chunks."""
    with path.open("rb") as file:  # given a name, npTDMS would trust an index file beside it
        if index.scaled or index.daqmx:
            chunks = TdmsFile.open(file)[channel.group_name][channel.name].data_chunks()
            yield from filter(len, (chunk[:] for chunk in chunks))
            return
        for stretch in index.stretches:
            dtype, stride = channel.dtype.newbyteorder(stretch.order), stretch.stride
            for start in range(0, stretch.count, step):
                count = min(step, stretch.count - start)
                file.seek(stretch.offset + start * stride)
                content = file.read((count - 1) * stride + dtype.itemsize)
                yield np.ndarray(count, dtype, content, strides=stride)


class _ValueQueue:
    """Hands out a channel's values to its records, in order."""

    def __init__(self, chunks: Iterator[Array], step: int) -> None:
        self._chunks, self._step, self._rest = chunks, step, np.empty(0)

    def take(self, count: int) -> Iterator[Array]:
        while count:
            rest = self._rest if len(self._rest) else next(self._chunks)
            size = min(count, self._step, len(rest))
            self._rest, count = rest[size:], count - size
            yield native(rest[:size])


def _on_sensors(traces: dict[TdmsChannel, list[Trace]]) -> Iterator[Trace]:
    """Give each trace its sensor and its event.

    A trigger is one record of one group. With several triggers, each channel name is a sensor.
    With only one, each channel is taken to be another hit of the same sensor.
    """
    triggers = [(each.group_name, i) for each, own in traces.items() for i in range(len(own))]
    events = {trigger: number for number, trigger in enumerate(dict.fromkeys(triggers), 1)}
    names = dict.fromkeys(each.name for each in traces)
    sensors = {name: number if len(events) > 1 else 1 for number, name in enumerate(names, 1)}
    for channel, own in traces.items():
        for index, trace in enumerate(own):
            event = events[channel.group_name, index] if min(len(events), len(names)) > 1 else None
            yield replace(trace, channel=sensors[channel.name], event=event)


def _record_starts(
    stamps: dict[int, Fraction], length: int, rate_hz: float, triggered: bool
) -> dict[int, Fraction | None]:
    """The time of each record, in seconds since 1904, by the number of its first value.

    A record begins wherever a segment's time does not follow on from the values before it.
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
            starts |= {
                first: stamps[first] for first in firsts[1:][early | (late_s > step_s)].tolist()
            }
    return starts


def _jitter_s(lags_s: Array, lasts_s: Array, step_s: float) -> float:
    """The usual error of stamps that come from a computer's clock, or 0 if these do not.

    Such stamps are often early, which a continuous signal cannot be, and they keep pace with the
    samples. Triggered records may overlap too, but most of them follow a gap.
    """
    late_s, usual_s = np.diff(lags_s), np.median(lasts_s)
    early_s = -late_s[late_s < -step_s]
    often_early = len(early_s) >= _EARLY_SHARE * len(late_s) and (late_s > -lasts_s).all()
    # A coarse clock keeps pace on average. If buffers were lost, most steps still keep pace.
    keep_pace = min(late_s.mean(), np.quantile(late_s, 0.6, method="lower")) < usual_s / 8
    jitter_s = float(np.median(early_s)) if often_early and keep_pace else 0
    return jitter_s if jitter_s < usual_s / 2 else 0


def _steps(lags_s: Array, least_s: float) -> Iterator[tuple[int, float]]:
    """Where a computer's stamps become later than the samples and stay so, and the new lag.

    A computer reads its clock once a segment, a little late or much too late. So the true lag is
    the least among the next few stamps, and only lost samples make that rise suddenly.
    """
    padded = np.pad(lags_s, (0, _NEXT_STAMPS - 1), mode="edge")
    floor_s = sliding_window_view(padded, _NEXT_STAMPS).min(axis=1)
    lag_s = lags_s[0]
    for index in (np.flatnonzero(np.diff(floor_s) > least_s) + 1).tolist():
        lag_s = max(floor_s[index], lag_s + least_s)
        yield index, lag_s
