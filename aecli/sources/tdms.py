"""National Instruments TDMS files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from nptdms import TdmsChannel, TdmsFile

from aecli import limits, progress
from aecli.compiled import native
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Hits, HitSource, SignalSource, Source, Waveforms
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.sources.arrays import chosen_names
from aecli.sources.pieces import BLOCK_SAMPLES, Piece, batch_spans, side_by_side
from aecli.sources.samples import Encoding, encoding_of
from aecli.sources.scale import rate_of, sample_rate
from aecli.sources.tdms_segments import check_segments, open_in_pieces

_VOLTS = {"": 1, "v": 1, "volt": 1, "volts": 1, "mv": 1e-3, "uv": 1e-6, "µv": 1e-6, "μv": 1e-6}


def read_tdms(path: Path, settings: AcquireSettings) -> Source:
    """Channels side by side as a recording or, with `--layout hit-per-row`, each as one hit."""
    check_segments(path)
    as_hits = (settings.layout or "").startswith("hit")
    with path.open("rb") as file:
        every = _channels(open_in_pieces(file))
        names = _chosen(every, settings, as_hits)
        chosen = [every[name] for name in names]
        rates = [_rate(channel, settings) for channel in chosen]
        first = native(chosen[0].read_data(0, 2**12))
        if len({channel.dtype for channel in chosen}) > 1:
            raise AecliError("its channels differ in type", "Choose some with --dataset")
        encoding = encoding_of(first, settings)
        volts = [encoding.volts_per_count * _volts_per_unit(each) for each in chosen]
    meta = Meta("TDMS", gain_db=encoding.gain_db)
    if as_hits:
        return HitSource(meta, _batches(path, names, rates, volts, encoding))
    limits.check(len(names), limits.CHANNELS, "channels", "Choose some with --dataset")
    if len(set(rates)) > 1:
        raise AecliError("its channels differ in sample rate", "Choose some with --dataset")
    signal = replace(encoding.signal(rates[0], len(names)), volts_per_count=tuple(volts))
    return SignalSource(meta, signal, _blocks(path, names, rates[0], meta))


def _channels(tdms: TdmsFile) -> dict[str, TdmsChannel]:
    """The channels of numbers by name or, in a file of several groups, by `group/name`."""
    found = [each for group in tdms.groups() for each in group.channels()]
    found = [each for each in found if len(each) > 1 and each.dtype.kind in "iuf"]
    if len({each.group_name for each in found}) == 1:
        return {each.name: each for each in found}
    return {f"{each.group_name}/{each.name}": each for each in found}


def _chosen(every: dict[str, TdmsChannel], settings: AcquireSettings, as_hits: bool) -> list[str]:
    timed = all("wf_increment" in channel.properties for channel in every.values())
    one_group = len({channel.group_name for channel in every.values()}) == 1
    if every and settings.dataset is None and (as_hits or (timed and one_group)):
        return list(every)
    return chosen_names(list(every), settings)


def _rate(channel: TdmsChannel, settings: AcquireSettings) -> float:
    # An interval of 1 is LabVIEW's default, for samples that were given none.
    interval_s = channel.properties.get("wf_increment")
    return sample_rate(settings, None if interval_s in (None, 0, 1) else rate_of(interval_s))


def _volts_per_unit(channel: TdmsChannel) -> float:
    unit = str(channel.properties.get("unit_string", "")).strip()
    if unit.lower() not in _VOLTS:
        remedy = "Choose the AE channels with --dataset. A load curve goes to aecli label"
        raise AecliError(f"'{channel.name}' is in {unit}, not in volts", remedy)
    return _VOLTS[unit.lower()] if channel.dtype.kind == "f" else 1


def _blocks(path: Path, names: list[str], rate: float, meta: Meta) -> Iterator[Block]:
    step = BLOCK_SAMPLES // len(names)

    def pieces(channel: TdmsChannel) -> Iterator[Piece]:
        first = 0
        for chunk in (each[:] for each in channel.data_chunks()):
            for start in range(0, len(chunk), step):
                yield first + start, native(chunk[np.newaxis, start : start + step])
            first += len(chunk)
            advance(len(chunk))

    with path.open("rb") as file:
        every = _channels(open_in_pieces(file))
        with progress.task("Reading", sum(len(every[name]) for name in names)) as advance:
            yield from side_by_side([pieces(every[name]) for name in names], rate, meta)


def _batches(
    path: Path, names: list[str], rates: list[float], volts: list[float], encoding: Encoding
) -> Iterator[Hits]:
    with path.open("rb") as file:
        every = _channels(open_in_pieces(file))
        channels = [every[name] for name in names]
        lengths = list(map(len, channels))
        remedy = "Leave out --layout, to read it as a recording"
        limits.check(max(lengths), limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
        starts = np.array([each.properties.get("wf_start_time") for each in channels], "M8[us]")
        times_s = (starts - np.sort(starts)[0]) / np.timedelta64(1, "s")
        sensors = _sensor_numbers(channels)
        for span in batch_spans(lengths):
            rows = [native(channel[:]) for channel in channels[span]]
            rate, scale = np.array(rates[span]), np.array(volts[span])
            waveforms = Waveforms.from_rows(rows, rate, scale, encoding.zero_count)
            table = {"channel": sensors[span], "time_s": times_s[span]}
            yield Hits(table | encoding.columns(waveforms), waveforms)


def _sensor_numbers(channels: list[TdmsChannel]) -> Array:
    """With a group per trigger, the names that recur in the groups are the sensors."""
    if len({channel.group_name for channel in channels}) == 1:
        return np.ones(len(channels), np.int32)
    names = dict.fromkeys(channel.name for channel in channels)
    numbers = {name: number for number, name in enumerate(names, start=1)}
    return np.array([numbers[channel.name] for channel in channels], np.int32)
