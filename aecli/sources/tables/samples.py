"""Samples in columns, as oscilloscopes save them: a time or an index, and one column a channel."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from aecli import limits
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, SignalSource
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.sources.scale import rate_of, sample_rate, sensor_scale, signal_of
from aecli.sources.tables.body import Chunk
from aecli.sources.tables.cells import number
from aecli.sources.tables.headers import Column, Header, ask_for_units, by_quantity, key
from aecli.sources.tables.layout import Layout
from aecli.sources.tables.lines import LineFilter, every_line
from aecli.sources.tables.reader import TableReader, check_quantities
from aecli.sources.tables.vocabulary import WAVEFORMS

_RATE_CHUNKS = 4  # the sample rate is measured over these
_CHANNEL = re.compile(r"(?:ch(?:an|annel)?|c|ai|kanal|通道)\W*(\d{1,3}|[a-h])(?![a-uw-z\d])", re.I)


@dataclass(frozen=True)
class Stated:
    """What a file says of its samples outside its columns."""

    rate_hz: float | None = None
    start_s: float = 0.0
    gain_db: float | None = None
    amplified: bool = False


class SampleTable:
    """A table of samples. Whole numbers without a unit are counts, and others are volts."""

    def __init__(
        self,
        layout: Layout,
        settings: AcquireSettings,
        stated: Stated,
        quiet: bool,
        line_filter: LineFilter = every_line,
    ) -> None:
        check_quantities(settings, WAVEFORMS, "a table of samples")
        self._table = table = TableReader(
            _with_names(layout, settings), WAVEFORMS, settings, line_filter
        )
        table.require(["signal"])
        self._time = time = table.by_name.get("time_s")
        self._signals = signals = [column for column in table.columns if column is not time]
        remedy = "Check that each column is a channel"
        limits.check(len(signals), limits.CHANNELS, "channels", remedy)
        self._has_unit = "signal" in by_quantity(settings.unit, "--unit") or any(
            column.unit for column in signals
        )
        self._counts = not self._has_unit and not any(
            re.search(r"[.,eE]", "".join(table.sample(column.index))) for column in signals
        )
        scale = sensor_scale(
            settings, counts=self._counts, stated_gain_db=stated.gain_db, amplified=stated.amplified
        )
        table.assume_units({column.index: "V" for column in signals})
        self._timed = time is not None and _settle_time(table, time, settings, stated)
        table.prepare()
        table.check_decimal()
        if not quiet:
            table.describe("not used", table.other_names().values())
        self._settings, self._stated, self._scale = settings, stated, scale
        self._meta = Meta("table of samples", layout.simulated, gain_db=scale.gain_db)

    def alike(self, text: str) -> SignalSource | None:
        """The rows of another file with the same columns, or None if they need a closer look."""
        if not (chunk := self._table.parse_plain(text)):
            return None
        source = self.source(iter([chunk]))
        (block,) = source.blocks  # so that a fault shows here
        may_be_counts = not self._has_unit and block.samples.any() and not (block.samples % 1).any()
        return None if may_be_counts and not self._counts else replace(source, blocks=[block])

    def source(self, chunks: Iterator[Chunk] | None = None) -> SignalSource:
        """Its rows as a recording, or the `chunks` of another file with the same columns."""
        table, signals, stated, settings = self._table, self._signals, self._stated, self._settings
        chunks = chunks or table.chunks()
        if time := self._time:
            first = list(islice(chunks, _RATE_CHUNKS))
            times = np.concatenate([table.filled(chunk, time) for chunk in first])
            first = list(_even(table, time, first, mean_step(times)))
            chunks = _even(table, time, chain(first, chunks), mean_step(times))
            if self._timed:
                rate_hz = stated.rate_hz or measured_rate(times)
                stated = replace(stated, rate_hz=rate_hz, start_s=float(times[0]))
            elif settings.sample_rate_hz and not stated.rate_hz:
                _check_rate(times, time, settings.sample_rate_hz)
        channels = dict.fromkeys(_channels(signals), self._scale)
        signal = signal_of(sample_rate(settings, stated.rate_hz), channels)
        blocks = _blocks(table, signals, chunks, self._counts, stated.start_s)
        return SignalSource(self._meta, replace(signal, specimen=table.path.stem), blocks)


def _with_names(layout: Layout, settings: AcquireSettings) -> Layout:
    """Columns with no header are channels, except that a first one that only rises is the time."""
    if not layout.headerless:
        return layout
    mapping, count = by_quantity(settings.column, "--column"), len(layout.headers)
    headers = [Header("" if "signal" in mapping else f"signal {i + 1}") for i in range(count)]
    if count > 1 and "time" not in mapping:
        cells = TableReader(layout, (), settings).sample(0)
        first = np.array([number(cell.replace(",", "."), None) for cell in cells], float)
        if mean_step(first) > 0 and (np.diff(first) >= 0).all():
            headers[0] = Header("time")
    return replace(layout, headers=tuple(headers))


def _settle_time(
    table: TableReader, time: Column, settings: AcquireSettings, stated: Stated
) -> bool:
    """Whether the column holds times. If not, it is only used to check that no row is missing."""
    if key(time.unit) == "sequence":
        timed = False
    elif (
        time.unit
        or time.header.usual_unit
        or table.is_clock(time)
        or "time" in by_quantity(settings.unit, "--unit")
    ):
        return True
    else:
        names = [key(column.header.text) for column in table.columns]
        timed = not stated.rate_hz and any(re.fullmatch(r"ch\dv?|seconds?", n) for n in names)
        timed = timed and table.sample(time.index)[:3] not in (["0", "1", "2"], ["1", "2", "3"])
        if not (timed or stated.rate_hz or settings.sample_rate_hz):
            finding = f"'{time.header.text}' has no unit, so the sample rate is unknown"
            raise AecliError(finding, f"{ask_for_units([time.quantity])}, or --sample-rate-hz")
    table.assume_units({time.index: "s"}, instead=True)
    return timed


def _check_rate(times: Array, time: Column, rate_hz: float) -> None:
    """Times with no unit must count the samples, or give `rate_hz` in s, ms, µs or ns."""
    if len(times) < 2 or mean_step(times) == 1:
        return
    samples_per_unit = measured_rate(times)
    if not any(math.isclose(samples_per_unit * 1e3**n, rate_hz, rel_tol=1e-3) for n in range(4)):
        finding = (
            f"--sample-rate-hz is {rate_hz:.10g}, but the column '{time.header.text}' says "
            f"{samples_per_unit:.10g} if it is in seconds, and no other unit fits"
        )
        remedy = "Give --unit time=UNIT instead. If that column holds no times, give --column time="
        raise AecliError(finding, remedy)


def rigol_axis(layout: Layout) -> Stated:
    """Rigol's first column is an index. The times stand under the headers Start and Increment."""
    below = {key(header.text): header.unit_below.replace(",", ".") for header in layout.headers}
    start, step = (number(below.get(name, ""), None) for name in ("start", "increment"))
    if start is None or step is None or not (step > 0 and math.isfinite(start)):
        return Stated()
    return Stated(rate_of(step), start)


def _channels(signals: list[Column]) -> tuple[int, ...]:
    found = (_CHANNEL.match(column.header.text) for column in signals)
    names = [each[1].lower() for each in found if each]
    numbers = [int(name) if name.isdigit() else ord(name) - ord("a") + 1 for name in names]
    return tuple(numbers if len(set(numbers)) == len(signals) else range(1, len(signals) + 1))


def _even(
    table: TableReader, time: Column, chunks: Iterable[Chunk], step: float
) -> Iterator[Chunk]:
    before = math.nan
    for chunk in chunks:
        times = table.filled(chunk, time)
        if (row := uneven_row(times, before, step)) is not None:
            place = table.layout.page.place(chunk.lines[row])
            remedy = (
                "Give a file for each capture or, if the rows are hits and not samples, "
                "say so with --column amplitude=HEADER"
            )
            raise AecliError(f"its times are not evenly spaced, as on {place}", remedy, table.path)
        before = times[-1]
        yield chunk


def _blocks(
    table: TableReader, signals: list[Column], chunks: Iterable[Chunk], counts: bool, start_s: float
) -> Iterator[Block]:
    for index, chunk in enumerate(chunks):
        samples = np.array([table.filled(chunk, column) for column in signals])
        if counts:
            for column, values in zip(signals, samples, strict=True):
                wrong = (values % 1 != 0) | (np.abs(values) >= 2**31)
                table.refuse(chunk, wrong, column, "a count like those above it")
            samples = samples.astype(np.int32)
        yield Block(samples, None if index else start_s)


def mean_step(times: Array) -> float:
    return float((times[-1] - times[0]) / (len(times) - 1)) if len(times) > 1 else math.nan


def simplest_rate(step_s: float, tolerance_s: float) -> float:
    """The roundest rate, or that of the roundest interval, within `tolerance_s` of `step_s`."""
    for digits in range(12):
        for rate in (float(f"{1 / step_s:.{digits}e}"), 1 / float(f"{step_s:.{digits}e}")):
            if abs(1 / rate - step_s) <= tolerance_s + 1e-12 * step_s:
                return rate
    return 1 / step_s


def measured_rate(times: Array) -> float:
    """The rate of evenly spaced times that were rounded when they were written."""
    step = mean_step(times)
    jitter = np.abs(times - times[0] - step * np.arange(len(times))).max()
    return simplest_rate(step, 2 * jitter / (len(times) - 1))


def uneven_row(times: Array, before: float, step: float) -> int | None:
    """The row of the worst gap or step back that rounding does not explain, if there is one."""
    errors = np.nan_to_num(np.abs(np.diff(times, prepend=before) - step))
    worst = int(errors.argmax())
    if step > 0 and errors[worst] <= step / 2:
        return None
    resolution = _resolution(times)
    exact = abs(resolution - step) < step / 10  # the step needs no rounding, so this is a gap
    return None if step > 0 and errors[worst] < 0.999 * resolution and not exact else worst


def _resolution(times: Array) -> float:
    """The last decimal place to which the largest of `times` are written."""
    top = math.floor(math.log10(np.abs(times).max() or 1))
    large = times[np.abs(times) >= 10.0**top]
    for place in range(top, top - 13, -1):
        units = large / 10.0**place
        if np.abs(units - np.round(units)).max(initial=0) < 1e-2:
            return 10.0**place
    return 0.0
