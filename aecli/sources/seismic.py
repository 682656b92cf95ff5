"""miniSEED, SAC and SEG-2 files, through ObsPy. Each file is held in memory while it is read."""

import logging
import re
import struct
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from aecli import limits, progress
from aecli.compiled import native
from aecli.errors import AecliError, concerning, listing
from aecli.records.meta import Meta
from aecli.records.signals import HitSource, SignalSource, Source
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import UNDATED
from aecli.sources.pieces import Trace, traces_as_hits, traces_as_recording
from aecli.sources.scale import Encoding, encoding_of, sample_rate
from aecli.sources.tables.cells import DAY_S, natural_order

log = logging.getLogger(__name__)

_FORMATS = {"MSEED": "miniSEED", "SAC": "SAC", "SEG2": "SEG-2"}
_SEG2_SAMPLE_BYTES = {b"\1": 2, b"\2": 4, b"\3": 2.5, b"\4": 4, b"\5": 8}
# The standard's dates have the day first, but some instruments write others.
_SEG2_DATES = ("%d %b %Y", "%d %m %Y", "%m %d %Y", "%Y %m %d", "%b %d %Y", "%Y%m%d")
_EACH_DATE_APART = "Acquire each date alone, and join those with --join time --offset-s SECONDS"
_SEG2_TIME = re.compile(r"(\d\d?)\D?(\d\d?)\D?(\d\d?)?(?:\D(\d+))? ?([AP]M)?(?: [A-Z]+)?")


@dataclass(frozen=True)
class _Header:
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
    date: str = ""  # only for SEG-2, where `start_ns` counts from midnight until `_dated` runs

    @property
    def end_ns(self) -> int:
        return self.start_ns + round(self.length / self.sample_rate_hz * 1e9)

    def follows(self, last: "_Header") -> bool:
        """Whether it goes on where `last` ends, as far as miniSEED's times can tell.

        They resolve 1 µs. Above 1 MHz that is more than a sample, so ObsPy cuts an unbroken trace
        wherever the rounding shows.
        """
        most_ns = 1000 if self.sample_rate_hz > 1e6 else 999  # at 1 MHz, 1 µs is a lost sample
        same = (self.name, self.sample_rate_hz) == (last.name, last.sample_rate_hz)
        return same and self.format == "MSEED" and abs(self.start_ns - last.end_ns) <= most_ns


def read_seismic(paths: Sequence[Path], settings: AcquireSettings) -> Source:
    """A recording in which each trace keeps its time. SEG-2 and --join events give events."""
    traces = _dated([trace for path in paths for trace in _rejoined(_traces(path, settings))])
    names = sorted({trace.name for trace in traces}, key=natural_order)
    limits.check(len(names), limits.CHANNELS, "channels", "Save fewer")
    if all(map(str.isdecimal, names)):
        channels = {name: int(name) for name in names}
    else:
        channels = {name: number for number, name in enumerate(names, start=1)}
        log.info(f"Channels: {listing((f'{n} is {name}' for name, n in channels.items()), 40)}.")
    formats = dict.fromkeys(_FORMATS[trace.format] for trace in traces)
    meta = Meta(", ".join(formats), gain_db=settings.gain_db)
    if settings.join == "events" or (settings.join is None and "SEG-2" in formats):
        remedy = "Leave out --join events, to read it as a recording"
        return HitSource(meta, traces_as_hits(_events(traces, channels, settings), remedy))
    if settings.join is None and len(paths) > 1:
        remedy = "Give --join events if they are triggered records, else --join channels or time"
        raise AecliError("are several recordings", remedy)
    settings.check({UNDATED: False})
    return _recording(traces, channels, meta, settings)


def _read(path: Path, headers_only: bool = False) -> Any:
    try:
        import obspy
        from obspy.core.util.base import buffered_load_entry_point
    except ImportError as error:
        remedy = "Install it: pip install 'aecli[seismic]'"
        raise AecliError("needs ObsPy to be read", remedy, path) from error

    def is_format(name: str) -> Any:
        plugin = f"obspy.plugin.waveform.{name}"
        return buffered_load_entry_point("obspy", plugin, "isFormat")(str(path))

    # Left to itself, ObsPy tries every format that it knows, and one of them is pickle.
    if (name := next(filter(is_format, _FORMATS), None)) is None:
        remedy = "Copy it again, or name its --format"
        raise AecliError("is not a miniSEED, SAC or SEG-2 file", remedy, path)
    with concerning(path), path.open("rb") as file, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if name == "SEG2":
            return _read_seg2(file)
        stream = obspy.read(file, name, headonly=headers_only, check_compression=False)
    if name == "MSEED" and (caught or _is_cut(path, stream)):
        raise AecliError("is cut short or damaged", "Copy or save it again", path)
    return stream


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


def _traces(path: Path, settings: AcquireSettings) -> Iterator[_Header]:
    for index, stats in enumerate(trace.stats for trace in _read(path, headers_only=True)):
        rate_hz = stats.sampling_rate
        if stats._format == "SAC":  # ObsPy rounds the interval to whole microseconds
            rate_hz = float(f"{1 / float(stats.sac.delta):.7g}")
        name = ".".join([stats.network, stats.station, stats.location, stats.channel]).strip(".")
        name, start_ns = name or str(index + 1), stats.starttime.ns
        with concerning(path):
            rate_hz = sample_rate(settings, float(f"{rate_hz:.12g}"))
            trace = _Header(path, (index,), stats._format, name, start_ns, stats.npts, rate_hz)
            if stats.npts:
                yield _with_keys(trace, stats.seg2) if stats._format == "SEG2" else trace


def _with_keys(trace: _Header, keys: Any) -> _Header:
    """A SEG-2 trace, whose millivolts are sample × DESCALING_FACTOR / STACK (Pullan, 1990)."""
    date, clock = str(keys.get("DATE", "")), str(keys.get("ACQUISITION_TIME", "")).strip()
    if (time_s := _time_of_day_s(clock)) is None:  # an error only if the files' texts differ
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


def _dated(traces: list[_Header]) -> list[_Header]:
    """SEG-2 traces on one clock. Their dates are read in the way that gives the shortest test."""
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


def _rejoined(parts: Iterable[_Header]) -> list[_Header]:
    """The traces of a file, with the parts that follow on from each other joined."""
    runs: list[list[_Header]] = []
    latest: dict[str, list[_Header]] = {}  # by channel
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


def _samples(trace: _Header, read: Callable[[Path], Any]) -> Iterator[Array]:
    yield np.concatenate([native(read(trace.path)[index].data) for index in trace.indices])


def _encoding(trace: _Header, samples: Array, settings: AcquireSettings) -> Encoding:
    """These formats widen a converter's integers, so only --adc-bits says where they clip."""
    encoding = encoding_of(samples[: 2**12], settings, True, trace.volts_per_count)
    return replace(encoding, volts_per_count=encoding.volts_per_count / trace.stack)


def _recording(
    headers: Sequence[_Header], channels: dict[str, int], meta: Meta, settings: AcquireSettings
) -> SignalSource:
    remedy, origin_ns = "Give --join events, or split them", min(each.start_ns for each in headers)
    traces: list[Trace] = []
    read = lru_cache(len(channels))(_read)  # each channel may be in another file
    for name, number in channels.items():
        own = sorted((each for each in headers if each.name == name), key=lambda x: x.start_ns)
        if len({(each.volts_per_count, each.stack) for each in own}) > 1:
            raise AecliError("its traces differ in scale", remedy)
        encoding = _encoding(own[0], next(_samples(own[0], read)), settings)
        for last, each in zip([None, *own], own, strict=False):
            time_s, rate_hz = (each.start_ns - origin_ns) / 1e9, each.sample_rate_hz
            if last and each.follows(last):  # from one file to the next
                time_s = (traces[-1].first_sample + last.length) / rate_hz
            traces.append(
                Trace(number, each.length, rate_hz, encoding, _samples(each, read), time_s)
            )
    return traces_as_recording(traces, meta, remedy)


def _grouped(traces: Sequence[_Header]) -> list[list[_Header]]:
    """The traces of each event: they overlap in time, and each has a channel of its own."""
    files = {path: number for number, path in enumerate(dict.fromkeys(t.path for t in traces))}
    lone = len(files) == len(traces)  # an event's traces are then in several files
    events: list[list[_Header]] = []
    for trace in sorted(traces, key=lambda each: (0 if lone else files[each.path], each.start_ns)):
        last = events[-1] if events else []
        overlaps = last and trace.start_ns < last[0].end_ns and (lone or trace.path == last[0].path)
        if overlaps and all(trace.name != other.name for other in last):
            last.append(trace)
        else:
            events.append([trace])
    return sorted(events, key=lambda event: event[0].start_ns)


def _events(
    headers: Sequence[_Header], channels: dict[str, int], settings: AcquireSettings
) -> Iterator[Trace]:
    events, read = _grouped(headers), lru_cache(1)(_read)
    origin_ns = events[0][0].start_ns
    timed = any(each.start_ns != origin_ns for each in headers)
    for number, event in enumerate(progress.track(events, "Reading", len(events)), start=1):
        for each in event:
            parts, rate_hz = list(_samples(each, read)), each.sample_rate_hz
            encoding = _encoding(each, parts[0], settings)
            time_s = (each.start_ns - origin_ns) / 1e9 + each.pretrigger / rate_hz
            trigger = time_s if timed else np.nan, each.pretrigger
            yield Trace(
                channels[each.name], each.length, rate_hz, encoding, parts, *trigger, number
            )
