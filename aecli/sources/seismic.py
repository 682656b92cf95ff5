"""miniSEED, SAC and SEG-2 files, through ObsPy. Each file is held in memory while it is read."""

import logging
import re
import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from aecli import limits, progress
from aecli.compiled import native
from aecli.errors import AecliError, concerning, listing
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource, SignalSource, Source, Waveforms
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import UNDATED
from aecli.sources.pieces import Piece, recording_of
from aecli.sources.scale import Encoding, encoding_of, sample_rate, waveform_columns
from aecli.sources.tables.cells import DAY_S

log = logging.getLogger(__name__)

_FORMATS = {"MSEED": "miniSEED", "SAC": "SAC", "SEG2": "SEG-2"}
_SEG2_SAMPLE_BYTES = {b"\1": 2, b"\2": 4, b"\3": 2.5, b"\4": 4, b"\5": 8}
# The standard's dates have the day first, but some instruments write others.
_SEG2_DATES = ("%d %b %Y", "%d %m %Y", "%m %d %Y", "%Y %m %d", "%b %d %Y", "%Y%m%d")
_EACH_DATE_APART = "Acquire each date apart, and join those with --join time --offset-s SECONDS"
_SEG2_TIME = re.compile(r"(\d\d?)\D?(\d\d?)\D?(\d\d?)?(?:\D(\d+))? ?([AP]M)?(?: [A-Z]+)?")


@dataclass(frozen=True)
class _Trace:
    """A trace without its samples."""

    path: Path
    indices: tuple[int, ...]  # of its parts in its file
    format: str
    name: str  # of its channel
    start_ns: int
    length: int
    sample_rate_hz: float
    pretrigger: int = 0
    volts_per_count: float | None = None
    stack: int = 1  # how many shots were summed into it
    date: str = ""  # in SEG-2, where `start_ns` is at first the time of that day

    @property
    def end_ns(self) -> int:
        return self.start_ns + round(self.length / self.sample_rate_hz * 1e9)

    def follows(self, last: "_Trace") -> bool:
        """Whether it goes on where `last` ends, as far as miniSEED's times can tell.

        They resolve 1 µs. Above 1 MHz that is more than a sample, so ObsPy cuts an unbroken trace
        wherever the rounding shows.
        """
        most_ns = 1000 if self.sample_rate_hz > 1e6 else 999  # at 1 MHz, 1 µs is a lost sample
        same = (self.name, self.sample_rate_hz) == (last.name, last.sample_rate_hz)
        return same and self.format == "MSEED" and abs(self.start_ns - last.end_ns) <= most_ns


def read_seismic(paths: Sequence[Path], settings: AcquireSettings) -> Source:
    """A recording in which each trace keeps its time or, of SEG-2 and on request, events."""
    traces = _dated([trace for path in paths for trace in _mended(_traces(path, settings))])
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
    settings.check({UNDATED: False})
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
            with (
                concerning(path),
                path.open("rb") as file,
                warnings.catch_warnings(record=True) as caught,
            ):
                warnings.simplefilter("always")
                if name == "SEG2":
                    return _read_seg2(file)
                stream = obspy.read(file, name, headonly=headers_only, check_compression=False)
            if name == "MSEED" and (caught or _is_cut(path, stream)):
                raise AecliError("is cut short or damaged", "Copy or save it again", path)
            return stream
    raise AecliError(
        "is no miniSEED, SAC or SEG-2 file", "Copy it again, or name its --format", path
    )


def _read_seg2(file: BinaryIO) -> Any:
    """ObsPy's reader, which by itself would accept a cut file and fail on an unusual date."""
    from obspy.io.seg2.seg2 import SEG2

    class Reader(SEG2):  # type: ignore[misc]
        def parse_free_form(self, text: bytes, keys: Any) -> None:
            super().parse_free_form(text, keys)
            if "ACQUISITION_DATE" in keys:
                keys["DATE"] = keys.pop("ACQUISITION_DATE")

        def parse_next_trace(self) -> Any:
            start, head = file.tell(), file.read(12).ljust(12, b"\xff")
            _, header_bytes, _, count = struct.unpack(self.endian + b"2H2I", head)
            sample_bytes = _SEG2_SAMPLE_BYTES.get(file.read(1), 0)
            if start + header_bytes + count * sample_bytes > file.seek(0, 2):
                raise AecliError("holds fewer samples than it states", "Copy or save it again")
            file.seek(start)
            trace = super().parse_next_trace()
            trace.stats._format = "SEG2"
            return trace

    return Reader().read_file(file)


def _is_cut(path: Path, stream: Any) -> bool:
    return bool(path.stat().st_size % min(trace.stats.mseed.record_length for trace in stream))


def _traces(path: Path, settings: AcquireSettings) -> Iterator[_Trace]:
    for index, stats in enumerate(trace.stats for trace in _read(path, headers_only=True)):
        rate_hz = stats.sampling_rate
        if stats._format == "SAC":  # ObsPy rounds the interval to whole microseconds
            rate_hz = float(f"{1 / float(stats.sac.delta):.7g}")
        name = ".".join([stats.network, stats.station, stats.location, stats.channel]).strip(".")
        with concerning(path):
            rate_hz = sample_rate(settings, float(f"{rate_hz:.12g}"))
            trace = _Trace(
                path,
                (index,),
                stats._format,
                name or str(index + 1),
                stats.starttime.ns,
                stats.npts,
                rate_hz,
            )
            if stats.npts:
                yield _with_keys(trace, stats.seg2) if stats._format == "SEG2" else trace


def _with_keys(trace: _Trace, keys: Any) -> _Trace:
    """A SEG-2 trace, whose millivolts are sample × DESCALING_FACTOR / STACK (Pullan, 1990)."""
    date, clock = str(keys.get("DATE", "")), str(keys.get("ACQUISITION_TIME", "")).strip()
    if (time_s := _time_of_day_s(clock)) is None:  # it matters only if another file has another
        date, time_s = f"{date} {clock}".strip(), 0
    if time_s % 1 == 0:
        time_s += float(keys.get("ACQUISITION_TIME_MICROSECONDS") or 0) / 1e6
    delay_s = float(keys.get("DELAY") or 0)
    return replace(
        trace,
        name=str(keys.get("CHANNEL_NUMBER") or trace.name),
        start_ns=round(time_s * 1e9) + round(delay_s * 1e9),
        pretrigger=min(max(round(-delay_s * trace.sample_rate_hz), 0), trace.length - 1),
        volts_per_count=float(keys.get("DESCALING_FACTOR") or 0) / 1e3 or None,
        stack=max(int(float(keys.get("STACK") or 1)), 1),
        date=date,
    )


def _time_of_day_s(clock: str) -> float | None:
    """Instruments write 9:5:3, 09.05.03, 090503, 09:05:03:250 and 9:05:03 PM."""
    if not (found := _SEG2_TIME.fullmatch(clock.upper())):
        return None
    hours, minutes, seconds = (int(part or 0) for part in found.groups()[:3])
    hours = hours % 12 + 12 * (found[5] == "PM") if found[5] else hours
    return (hours * 60 + minutes) * 60 + seconds + float(f"0.{found[4] or 0}")


def _dated(traces: list[_Trace]) -> list[_Trace]:
    """SEG-2 traces on one clock. Of the ways to read their dates, the shortest test is meant."""
    dates = {trace.date for trace in traces}
    if len(dates) < 2:
        return traces
    readings = []
    for form in (*_SEG2_DATES, *(form.replace("Y", "y") for form in _SEG2_DATES)):
        with suppress(ValueError):
            days = {date: datetime.strptime(re.sub(r"\W+", " ", date), form) for date in dates}
            readings.append({date: (day - min(days.values())).days for date, day in days.items()})
    if not readings:
        shown = listing(f"'{date}'" for date in sorted(dates))
        raise AecliError(f"their dates cannot be compared: {shown}", _EACH_DATE_APART)
    day = min(readings, key=lambda reading: max(reading.values()))
    if day != readings[0]:
        first, last = min(day, key=day.__getitem__), max(day, key=day.__getitem__)
        log.warning(
            f"The dates '{first}' and '{last}' are taken to be {day[last]} day(s) apart. If they "
            f"are not: {_EACH_DATE_APART}."
        )
    return [
        replace(each, start_ns=each.start_ns + day[each.date] * DAY_S * 10**9) for each in traces
    ]


def _mended(parts: Iterable[_Trace]) -> list[_Trace]:
    """The traces of a file, with the parts that follow on from each other joined."""
    runs: list[list[_Trace]] = []
    latest: dict[str, list[_Trace]] = {}  # by channel
    for part in parts:
        if part.name not in latest or not part.follows(latest[part.name][-1]):
            runs.append([])
            latest[part.name] = runs[-1]
        latest[part.name].append(part)
    return [
        replace(
            run[0],
            indices=tuple(part.indices[0] for part in run),
            length=sum(part.length for part in run),
        )
        for run in runs
    ]


def _with_samples(traces: Sequence[_Trace]) -> Iterator[tuple[_Trace, Array]]:
    path, stream = None, []
    for trace in traces:
        if trace.path != path:
            path, stream = trace.path, _read(trace.path)
        yield trace, np.concatenate([native(stream[index].data) for index in trace.indices])


def _encoding(trace: _Trace, samples: Array, settings: AcquireSettings) -> Encoding:
    """These formats widen a converter's integers, so only --adc-bits says where they clip."""
    encoding = encoding_of(samples[: 2**12], settings, True, trace.volts_per_count)
    return replace(encoding, volts_per_count=encoding.volts_per_count / trace.stack)


def _recording(
    traces: Sequence[_Trace], channels: dict[str, int], meta: Meta, settings: AcquireSettings
) -> SignalSource:
    if len({trace.sample_rate_hz for trace in traces}) > 1:
        raise AecliError("its traces differ in sample rate", "Give --join events, or split them")
    rate_hz, origin_ns = traces[0].sample_rate_hz, min(trace.start_ns for trace in traces)
    in_order = sorted(traces, key=lambda trace: trace.start_ns)
    by_channel = [[trace for trace in in_order if trace.name == name] for name in channels]
    if any(len({(trace.volts_per_count, trace.stack) for trace in own}) > 1 for own in by_channel):
        raise AecliError("its traces differ in scale", "Give --join events, or split them")
    encodings = [_encoding(*next(_with_samples(own)), settings) for own in by_channel]

    def pieces(own: Sequence[_Trace]) -> Iterator[Piece]:
        last, end = None, 0
        for trace, samples in _with_samples(own):
            first = round((trace.start_ns - origin_ns) * rate_hz / 1e9)
            first = end if last and trace.follows(last) else first  # from one file to the next
            yield first, samples[np.newaxis]
            last, end = trace, first + trace.length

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
