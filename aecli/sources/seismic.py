"""miniSEED, SAC and SEG-2 files, through ObsPy. Each file is held in memory while it is read."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from aecli import limits, progress
from aecli.compiled import native
from aecli.errors import AecliError, concerning, listing
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource, SignalSource, Source, Waveforms
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.sources.pieces import Piece, recording_of
from aecli.sources.samples import Encoding, encoding_of, waveform_columns
from aecli.sources.scale import sample_rate

log = logging.getLogger(__name__)

_FORMATS = {"MSEED": "miniSEED", "SAC": "SAC", "SEG2": "SEG-2"}


@dataclass(frozen=True)
class _Trace:
    """A trace without its samples."""

    path: Path
    index: int  # in its file
    format: str
    name: str  # of its channel
    start_ns: int
    length: int
    sample_rate_hz: float
    pretrigger: int
    volts_per_count: float | None

    @property
    def end_ns(self) -> int:
        return self.start_ns + round(self.length / self.sample_rate_hz * 1e9)


def read_seismic(paths: Sequence[Path], settings: AcquireSettings) -> Source:
    """A recording in which each trace keeps its time or, of SEG-2 and on request, events."""
    traces = [trace for path in paths for trace in _traces(path, settings)]
    names = sorted({trace.name for trace in traces}, key=_natural_order)
    limits.check(len(names), limits.CHANNELS, "channels", "Save fewer")
    if all(map(str.isdecimal, names)):
        channels = {name: int(name) for name in names}
    else:
        channels = {name: number for number, name in enumerate(names, start=1)}
        log.info(f"Channels: {listing((f'{n} is {name}' for name, n in channels.items()), 40)}.")
    formats = dict.fromkeys(_FORMATS[trace.format] for trace in traces)
    meta = Meta(", ".join(formats), gain_db=settings.gain_db)
    if settings.join == "events" or (settings.join is None and "SEG-2" in formats):
        return HitSource(meta, _events(traces, channels, settings))
    if settings.join is None and len(paths) > 1:
        remedy = "Give --join events if they are triggered records, else --join channels or time"
        raise AecliError("are several recordings", remedy)
    settings.refuse_unused(["offset_s"], "for traces, which state their own times")
    return _recording(traces, channels, meta, settings)


def _natural_order(name: str) -> list[str | int]:
    return [int(text) if i % 2 else text for i, text in enumerate(re.split(r"(\d+)", name))]


def _read(path: Path, headers_only: bool = False) -> Any:
    try:
        import obspy
        from obspy.core.util.base import buffered_load_entry_point
    except ImportError as error:
        remedy = "Install it: pip install 'aecli[seismic]'"
        raise AecliError("needs ObsPy to be read", remedy, path) from error
    # Left to itself, ObsPy tries every format that it knows, and one of them is pickle.
    for name in _FORMATS:
        if buffered_load_entry_point("obspy", f"obspy.plugin.waveform.{name}", "isFormat")(
            str(path)
        ):
            with path.open("rb") as file, warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                stream = obspy.read(file, name, headonly=headers_only, check_compression=False)
            if name == "MSEED" and (caught or _is_cut(path, stream)):
                raise AecliError("is cut short or damaged", "Copy or save it again", path)
            return stream
    raise AecliError(
        "is no miniSEED, SAC or SEG-2 file", "Copy it again, or name its --format", path
    )


def _is_cut(path: Path, stream: Any) -> bool:
    return bool(path.stat().st_size % min(trace.stats.mseed.record_length for trace in stream))


def _traces(path: Path, settings: AcquireSettings) -> Iterator[_Trace]:
    for index, trace in enumerate(_read(path, headers_only=True)):
        stats, name, delay_s, volts = trace.stats, trace.id.strip("."), 0.0, None
        rate_hz = stats.sampling_rate
        if stats._format == "SAC":  # ObsPy rounds the interval to whole microseconds
            rate_hz = float(f"{1 / float(stats.sac.delta):.7g}")
        elif stats._format == "SEG2":
            name = str(stats.seg2.get("CHANNEL_NUMBER", ""))
            delay_s = float(stats.seg2.get("DELAY", 0))
            volts = float(stats.seg2.get("DESCALING_FACTOR", 0)) / 1e3 or None  # it gives mV
        with concerning(path):
            rate_hz = sample_rate(settings, float(f"{rate_hz:.12g}"))
        if stats.npts:
            yield _Trace(
                path,
                index,
                stats._format,
                name or str(index + 1),
                stats.starttime.ns + round(delay_s * 1e9),
                stats.npts,
                rate_hz,
                min(max(round(-delay_s * rate_hz), 0), stats.npts - 1),
                volts,
            )


def _with_samples(traces: Sequence[_Trace]) -> Iterator[tuple[_Trace, Array]]:
    path, stream = None, []
    for trace in traces:
        if trace.path != path:
            path, stream = trace.path, _read(trace.path)
        yield trace, native(stream[trace.index].data)


def _encoding(trace: _Trace, samples: Array, settings: AcquireSettings) -> Encoding:
    """These formats widen a converter's integers, so only --adc-bits says where they clip."""
    return encoding_of(samples[: 2**12], settings, True, trace.volts_per_count)


def _recording(
    traces: Sequence[_Trace], channels: dict[str, int], meta: Meta, settings: AcquireSettings
) -> SignalSource:
    if len({trace.sample_rate_hz for trace in traces}) > 1:
        raise AecliError("its traces differ in sample rate", "Give --join events, or split them")
    rate_hz, origin_ns = traces[0].sample_rate_hz, min(trace.start_ns for trace in traces)
    in_order = sorted(traces, key=lambda trace: trace.start_ns)
    by_channel = [[trace for trace in in_order if trace.name == name] for name in channels]
    if any(len({trace.volts_per_count for trace in own}) > 1 for own in by_channel):
        raise AecliError("its traces differ in scale", "Give --join events, or split them")
    encodings = [_encoding(*next(_with_samples(own)), settings) for own in by_channel]

    def pieces(own: Sequence[_Trace]) -> Iterator[Piece]:
        for trace, samples in _with_samples(own):
            yield round((trace.start_ns - origin_ns) * rate_hz / 1e9), samples[np.newaxis]

    signal = replace(
        encodings[0].signal(rate_hz, len(channels)),
        channels=tuple(channels.values()),
        volts_per_count=tuple(each.volts_per_count for each in encodings),
    )
    return recording_of(meta, signal, list(map(pieces, by_channel)))


def _grouped(traces: Sequence[_Trace]) -> list[list[_Trace]]:
    """The traces of each event: they overlap in time, and each has a channel of its own."""
    files = {path: number for number, path in enumerate(dict.fromkeys(t.path for t in traces))}
    lone = len(files) == len(traces)  # an event's traces are then in several files
    events: list[list[_Trace]] = []
    for trace in sorted(traces, key=lambda each: (0 if lone else files[each.path], each.start_ns)):
        last = events[-1] if events else []
        overlaps = last and trace.start_ns < last[0].end_ns and (lone or trace.path == last[0].path)
        if overlaps and all(trace.name != other.name for other in last):
            last.append(trace)
        else:
            events.append([trace])
    return sorted(events, key=lambda event: event[0].start_ns)


def _events(
    traces: Sequence[_Trace], channels: dict[str, int], settings: AcquireSettings
) -> Iterator[Hits]:
    longest = max(trace.length for trace in traces)
    remedy = "Leave out --join events, to read it as a recording"
    limits.check(longest, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
    events = _grouped(traces)
    origin_ns = events[0][0].start_ns
    timed = any(trace.start_ns != origin_ns for trace in traces)
    loaded = _with_samples([trace for event in events for trace in event])
    for number, event in enumerate(progress.track(events, "Reading", len(events)), start=1):
        rows = [next(loaded)[1] for _ in event]
        encodings = [_encoding(*each, settings) for each in zip(event, rows, strict=True)]
        waveforms = Waveforms.from_rows(
            rows,
            np.array([trace.sample_rate_hz for trace in event]),
            np.array([each.volts_per_count for each in encodings]),
            encodings[0].zero_count,
            np.array([trace.pretrigger for trace in event]),
        )
        table = {
            "event": np.full(len(event), number),
            "channel": np.array([channels[trace.name] for trace in event], np.int32),
        }
        if timed:
            starts_s = np.array([trace.start_ns - origin_ns for trace in event]) / 1e9
            table["time_s"] = starts_s + waveforms.pretrigger / waveforms.sample_rate_hz
        yield Hits(table | waveform_columns(waveforms, encodings[0].rails), waveforms)
