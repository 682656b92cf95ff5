"""Hits of a continuous recording, in time order and in bounded memory."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from aecli import progress
from aecli.columns import HIT_SAMPLES
from aecli.compiled import native
from aecli.detection import advice
from aecli.detection.cutting import Gatherer, Recent, type_ends
from aecli.detection.filters import Filter, design
from aecli.detection.finders import finder
from aecli.detection.noise import Recording, clear_threshold_db, measure_noise
from aecli.detection.plan import Plan, threshold_volts
from aecli.detection.triggers import Channel
from aecli.errors import AecliError, listing
from aecli.records.signals import Hits, Waveforms
from aecli.records.tables import Array, Table, concatenate, take
from aecli.settings.detect_hits import DEFAULT_HDT_US, DEFAULT_THRESHOLD_DB, DetectSettings
from aecli.threads import thread_count
from aecli.units import db_to_volts

log = logging.getLogger(__name__)

_BLOCK_SAMPLES = 2**22  # over all channels
_THRESHOLD_STEP_DB = 5  # coarse, so that the specimens of one study get the same threshold
_WANDER_HIGHPASS_HZ = 1000.0
_HARMLESS_WANDER = 0.1  # of the threshold
_ENDLESS_SHARE = 0.75  # of the time


class RecordingDetector:
    """Measures the noise, settles the defaults that depend on it, and then finds the hits."""

    def __init__(
        self, recording: Recording, settings: DetectSettings, block_samples: int = _BLOCK_SAMPLES
    ) -> None:
        self._recording, self._signal = recording, recording.signal
        self._scales = np.array(self._signal.volts_per_count)
        self._measure_noise(settings)
        if settings.hdt_us is None:
            settings = replace(settings, hdt_us=DEFAULT_HDT_US)
        if settings.method == "threshold" and threshold_volts(settings) is None:
            settings = replace(settings, threshold_db=self._default_threshold_db())
        self.settings = settings
        self._plan = Plan(settings, self._signal.sample_rate_hz)
        self._threshold_v = threshold_volts(settings) or 0.0

        rows, step = len(self._scales), self._plan.block_step
        if self._sections is not None:
            block_samples //= 4  # the filter works on copies in double precision
        self._block = max(block_samples // rows // step, 1) * step
        self._raw_dtype = native(np.empty(0, recording.dtype)).dtype
        self._dtype = self._raw_dtype if self._sections is None else np.dtype(np.float32)
        self._zeros = np.array([noise.zero_count for noise in self.noise])
        if self._sections is not None:
            self._zeros[:] = 0
        self._wanted = np.full(rows, settings.first_hits or np.iinfo(np.int64).max)
        self._found, self._busy, self._split = np.zeros((3, rows), np.int64)

    def _measure_noise(self, settings: DetectSettings) -> None:
        rate_hz = self._signal.sample_rate_hz
        self._sections = design(rate_hz, settings.highpass_hz, settings.lowpass_hz)
        self.noise = measure_noise(self._recording, self._sections)
        unfiltered = settings.highpass_hz is None and settings.method != "windows"
        threshold_v = threshold_volts(settings) or db_to_volts(DEFAULT_THRESHOLD_DB)
        harmless_v = _HARMLESS_WANDER * threshold_v if settings.method == "threshold" else 0
        if unfiltered and any(noise.wander_v > harmless_v for noise in self.noise):
            edge_hz = min(_WANDER_HIGHPASS_HZ, rate_hz / 1000)
            log.info(f"The baseline wanders, so a {edge_hz:g} Hz high-pass removes it.")
            self._sections = design(rate_hz, edge_hz, settings.lowpass_hz)
            self.noise = measure_noise(self._recording, self._sections)

    @property
    def noise_v(self) -> float:
        """The noisiest channel's RMS."""
        return float(np.fmax.reduce([noise.rms_v for noise in self.noise]))

    def _default_threshold_db(self) -> float:
        clear_db = clear_threshold_db(self.noise_v)
        if not clear_db > DEFAULT_THRESHOLD_DB:
            log.info(f"No threshold was given, so it is {DEFAULT_THRESHOLD_DB:g} dB.")
            return DEFAULT_THRESHOLD_DB
        raised_db = float(math.ceil(clear_db / _THRESHOLD_STEP_DB) * _THRESHOLD_STEP_DB)
        log.warning(
            f"No threshold was given, and the noise of {advice.level(self.noise_v)} RMS is too "
            f"high for the usual {DEFAULT_THRESHOLD_DB:g} dB, so it is {raised_db:g} dB. Give all "
            "the specimens of a study the same --threshold-db."
        )
        return raised_db

    def batches(self) -> Iterator[Hits]:
        """All hits. Raises if there is none."""
        gatherer = Gatherer(self._dtype)
        with (
            ThreadPoolExecutor(thread_count()) as pool,
            progress.task("Detecting hits", self._recording.samples) as advance,
        ):
            for span in self._recording.spans():
                for table, samples in self._detect_span(span, gatherer, pool, advance):
                    yield self._hits(table, samples)
        for table, samples in gatherer.flush():
            yield self._hits(table, samples)
        if not self._found.any():
            raise advice.no_hits(self.settings, self.noise_v, self._peak_v())
        if self.settings.method != "windows":
            self._warn()

    def _blocks(self, span: tuple[int, int, float]) -> Iterator[tuple[Array, Array]]:
        """Each block of a stretch without a gap, as it is stored and after the filter."""
        begin, end, start_s = span
        filters: list[Callable[[Array], Array]] = []
        if self._sections is not None and end > begin:
            opening = self._recording.read(begin, min(begin + Filter.OPENING, end))
            filters = [
                Filter(self._sections, noise.zero_count, row)
                for noise, row in zip(self.noise, opening, strict=True)
            ]
        for start in range(begin, end, self._block):
            raw = native(self._recording.read(start, min(start + self._block, end)))
            if raw.dtype.kind == "f" and not np.isfinite(raw).all():
                index, row = np.argwhere(~np.isfinite(raw.T))[0]
                time_s = start_s + (start - begin + index) / self._signal.sample_rate_hz
                finding = f"channel {self._signal.channels[row]} has NaN or infinite samples"
                remedy = "Cut them out of the source, and acquire it again"
                raise AecliError(f"{finding}, first at {time_s:.6f} s", remedy)
            filtered = [apply(row) for apply, row in zip(filters, raw, strict=False)]
            yield raw, np.stack(filtered) if filters else raw

    def _detect_span(
        self,
        span: tuple[int, int, float],
        gatherer: Gatherer,
        pool: Executor,
        advance: progress.Advance,
    ) -> Iterator[tuple[Table, Array]]:
        plan, size, rows = self._plan, span[1] - span[0], range(len(self._scales))
        finders = [finder(plan, self._channel(row)) for row in rows]
        raw = Recent(len(rows), self._raw_dtype)
        signal = raw if self._sections is None else Recent(len(rows), self._dtype)
        ends = self._signal.clip_counts or type_ends(self._raw_dtype)
        each = map if len(rows) == 1 else pool.map
        waiting: Table = {}
        seen = keep_from = 0
        for raw_block, block in self._blocks(span):
            raw.advance(raw_block, keep_from)
            if signal is not raw:
                signal.advance(block, keep_from)
            seen += block.shape[1]
            final = [seen == size] * len(rows)
            found = each(lambda one, samples, last: one.feed(samples, last), finders, block, final)
            new = [self._place(row, table, span) for row, table in enumerate(found)]
            waiting = concatenate([waiting, *new] if waiting else new)
            waiting = take(waiting, np.lexsort((waiting["row"], waiting["first"])))

            # A hit is ready once its waveform is all here and no earlier hit can still turn up.
            settled = size if seen == size else min(one.settled for one in finders)
            unready = (waiting["first"] >= settled) | (waiting["stop"] > seen)
            ready = int(np.argmax(np.append(unready, True)))
            yield from gatherer.add(take(waiting, slice(ready)), signal, raw, ends)
            waiting = take(waiting, slice(ready, None))
            keep_from = int(waiting["first"].min(initial=settled)) - plan.pretrigger
            advance(block.shape[1])
            if (self._found >= self._wanted).all() and not len(waiting["row"]):
                return

    def _channel(self, row: int) -> Channel:
        scale = abs(self._scales[row])
        noise, threshold = self.noise[row].rms_v / scale, self._threshold_v / scale
        return Channel(self._dtype, self._zeros[row], noise, threshold)

    def _place(self, row: int, found: Table, span: tuple[int, int, float]) -> Table:
        """Count a channel's new hits, and give them their time and the ends of their waveform."""
        plan, (begin, end, start_s) = self._plan, span
        found = take(found, slice(self._wanted[row] - self._found[row]))
        first, lengths = found["first"], found["last"] + 1 - found["first"]
        self._found[row] += len(first)
        self._busy[row] += np.minimum(lengths + plan.hdt, plan.longest).sum()
        self._split[row] += np.count_nonzero(lengths + plan.hdt > plan.longest)
        start = np.maximum(first - plan.pretrigger, 0)
        stop = np.maximum(first + lengths + plan.posttrigger, start + plan.shortest_stored)
        return found | {
            "row": np.full(len(first), row),
            "time_s": start_s + first / plan.rate_hz,
            "start": start,
            "stop": np.minimum(stop, end - begin),
        }

    def _hits(self, found: Table, samples: Array) -> Hits:
        signal, row = self._signal, found["row"]
        table = {
            "specimen": np.full(len(row), signal.specimen),
            "channel": np.array(signal.channels, np.int32)[row],
            "time_s": found["time_s"],
            "threshold_v": found["level"] * abs(self._scales[row]),
            "clipped": found["clipped"],
            HIT_SAMPLES: found["last"] + 1 - found["first"],
        } | {name: np.full(len(row), value) for name, value in signal.labels.items()}
        waveforms = Waveforms(
            samples,
            np.append(0, np.cumsum(found["stop"] - found["start"])),
            np.full(len(row), signal.sample_rate_hz),
            self._scales[row],
            self._zeros[row],
            found["first"] - found["start"],
        )
        return Hits(table, waveforms)

    def _peak_v(self) -> float:
        peaks = (
            abs((extreme - self._zeros) * self._scales).max()
            for span in self._recording.spans()
            for _, block in self._blocks(span)
            for extreme in (block.min(axis=1), block.max(axis=1))
        )
        return float(max(peaks, default=0))

    def _warn(self) -> None:
        for row, (channel, noise) in enumerate(zip(self._signal.channels, self.noise, strict=True)):
            if self._busy[row] > _ENDLESS_SHARE * self._recording.samples:
                finding = "is one endless hit: it hardly ever falls quiet"
            elif advice.noise_triggers(self.settings, noise.rms_v):
                finding = "has a threshold so low that noise triggers hits"
            else:
                if self._split[row]:
                    split = f"{self._split[row]:,} hits of channel {channel}"
                    log.warning(f"{split} were cut off at --max-duration-us.")
                continue
            log.warning(
                f"Channel {channel} {finding}. {advice.too_low(self.settings, noise.rms_v)}"
            )
        if silent := np.array(self._signal.channels)[self._found == 0].tolist():
            log.warning(f"No hits on channel {listing(map(str, silent))}.")
