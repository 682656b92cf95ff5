"""Finds the hits of a continuous signal as its blocks arrive, in bounded memory."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from aecli import limits
from aecli.columns import HIT_SAMPLES
from aecli.compiled import kernel, native
from aecli.detection.calibration import level, no_hits_error, noise_advice, noise_triggers
from aecli.detection.filters import Filter, design
from aecli.detection.finders import Finder, Levels, Timing, finder
from aecli.detection.waveforms import reaches, type_ends
from aecli.errors import AecliError, listing
from aecli.records.meta import Detection, Meta
from aecli.records.signals import Block, Hits, Signal, Waveforms
from aecli.records.tables import Array, Table, concatenate, row_count, take
from aecli.threads import thread_count

log = logging.getLogger(__name__)

_ENDLESS_SHARE = 0.75  # a channel that is in a hit for more of the time gets a warning
_WORTH_THREADS = 2**16  # shorter blocks are searched on one thread

_BATCH_SAMPLES = limits.WAVEFORM_SAMPLES
_BATCH_HITS = 2**16


class Detector:
    """Searches each channel of `signal` as `detection` says, which comes from `calibrate`.

    Hits come out in time order across the channels, each as soon as its waveform is complete and
    no earlier hit is still open. They do not depend on how the signal is cut into blocks.
    """

    def __init__(self, signal: Signal, detection: Detection) -> None:
        self.signal, self.detection = signal, detection
        self._settings, rate_hz = detection.settings(), signal.sample_rate_hz
        self._timing = Timing(self._settings, rate_hz)
        self._sections = design(rate_hz, detection.highpass_hz, detection.lowpass_hz)
        self._scales = np.array(signal.volts_per_count)
        self._zeros = np.array([noise.zero_count for noise in detection.noise])
        if self._sections is not None:
            self._zeros[:] = 0  # the filter removes it
        self._pool = ThreadPoolExecutor(thread_count())

        # Per channel: the hits found, the samples in them, and those cut at the maximum duration.
        self._found, self._busy, self._split = np.zeros((3, len(self._scales)), np.int64)
        self._wanted = detection.first_hits or np.iinfo(np.int64).max
        self._samples, self._peak_v = 0, 0.0
        self._begin_stretch(0.0)

    def _begin_stretch(self, start_s: float) -> None:
        """Forget the signal so far, since no hit or waveform may span a gap."""
        self._start_s = start_s
        self._opening: list[Array] = []  # held back until the filters can start
        self._filters: list[Filter] = []
        self._finders: list[Finder] = []
        self._raw = self._filtered = _Recent()
        self._waiting: Table = {}  # hits that are found but not yet returned
        self._seen = self._settled = 0  # the samples searched, and where the next hit may begin

    def describe(self, meta: Meta) -> Meta:
        """The meta of the hits, given that of the signal."""
        labels = list(dict.fromkeys([*meta.labels, *self.signal.labels]))
        return replace(meta, detection=self.detection, hdt_s=self.detection.hdt_s, labels=labels)

    @property
    def has_first_hits(self) -> bool:
        """Whether each channel has given its `first_hits`, so that no more can come."""
        return bool((self._found >= self._wanted).all()) and not row_count(self._waiting)

    def push(self, block: Block) -> Iterator[Hits]:
        """The hits that this block completes, in batches of bounded size. There may be none.

        Take them before you reuse the block's array. A block with a `start_s` follows a gap.
        """
        before_gap: Iterator[Hits] = iter(())
        if block.start_s is not None:
            before_gap = self.finish()
            self._begin_stretch(block.start_s)
        samples = native(block.samples)
        if self._sections is not None and not self._filters:
            self._opening.append(samples.copy())
            if sum(part.shape[1] for part in self._opening) < Filter.OPENING:
                return before_gap
            samples, self._opening = np.hstack(self._opening), []
        return chain(before_gap, self._search(samples, final=False) if samples.size else ())

    def finish(self) -> Iterator[Hits]:
        """The hits that are still open where the signal ends."""
        rest = np.hstack(self._opening) if self._opening else self._raw.block[:, :0]
        hits = self._search(rest, final=True) if self._seen or rest.size else iter(())
        self._begin_stretch(self._start_s + self._seen / self.signal.sample_rate_hz)
        return hits

    def _search(self, raw: Array, final: bool) -> Iterator[Hits]:
        self._refuse_nan(raw)
        if not self._finders:
            self._start_channels(raw)
        filtered = np.empty(raw.shape, np.float32) if self._filters else raw

        def search_channel(row: int) -> Table:
            if self._filters:
                self._filters[row](raw[row], filtered[row])
            return self._finders[row].feed(filtered[row], final)

        threaded = len(raw) > 1 and raw.shape[1] >= _WORTH_THREADS
        found = (self._pool.map if threaded else map)(search_channel, range(len(raw)))
        new = [self._counted(row, table) for row, table in enumerate(found)]
        self._seen += raw.shape[1]
        self._samples += raw.shape[1]
        if not self._found.any() and raw.size:
            extremes = np.stack([filtered.min(axis=1), filtered.max(axis=1)]) - self._zeros
            self._peak_v = max(self._peak_v, float(abs(extremes * self._scales).max()))

        ready = self._take_ready(new, final)
        ready["time_s"] = self._start_s + ready["first"] / self.signal.sample_rate_hz
        recent_raw = self._raw.followed_by(raw)
        recent = self._filtered.followed_by(filtered) if self._filters else recent_raw
        keep_from = self._settled - self._timing.pretrigger
        self._raw = recent_raw.since(keep_from)
        self._filtered = recent.since(keep_from) if self._filters else self._raw
        ends = self.signal.clip_counts or type_ends(raw.dtype)
        return (self._hits(*batch) for batch in _cut(ready, recent, recent_raw, ends))

    def _refuse_nan(self, raw: Array) -> None:
        if raw.dtype.kind == "f" and not np.isfinite(raw).all():
            index, row = np.argwhere(~np.isfinite(raw.T))[0]
            time_s = self._start_s + (self._seen + index) / self.signal.sample_rate_hz
            finding = f"channel {self.signal.channels[row]} has NaN or infinite samples"
            remedy = "Cut them out of the source, and acquire it again"
            raise AecliError(f"{finding}, first at {time_s:.6f} s", remedy)

    def _start_channels(self, opening: Array) -> None:
        dtype = opening.dtype if self._sections is None else np.dtype(np.float32)
        for row, noise in enumerate(self.detection.noise):
            volts = abs(self._scales[row])
            threshold = (self.detection.threshold_v or 0.0) / volts
            levels = Levels(dtype, self._zeros[row], noise.rms_v / volts, threshold)
            self._finders.append(finder(self._settings, self._timing, levels))
            if self._sections is not None:
                self._filters.append(Filter(self._sections, noise.zero_count, opening[row]))

    def _counted(self, row: int, found: Table) -> Table:
        """Count a channel's new hits, and give them their row and the ends of their waveform."""
        timing = self._timing
        found = take(found, slice(self._wanted - self._found[row]))
        first, lengths = found["first"], found["last"] + 1 - found["first"]
        self._found[row] += len(first)
        self._busy[row] += np.minimum(lengths + timing.hdt, timing.longest).sum()
        self._split[row] += np.count_nonzero(lengths + timing.hdt > timing.longest)
        start = np.maximum(first - timing.pretrigger, 0)
        stop = np.maximum(first + lengths + timing.posttrigger, start + timing.shortest_stored)
        return found | {"row": np.full(len(first), row), "start": start, "stop": stop}

    def _take_ready(self, new: list[Table], final: bool) -> Table:
        """The waiting and `new` hits that are complete, and that no open hit precedes."""
        waiting = concatenate([self._waiting, *new] if self._waiting else new)
        waiting = take(waiting, np.lexsort((waiting["row"], waiting["first"])))
        decided = min(self._seen, *(each.settled for each in self._finders))
        if final:
            decided, waiting["stop"] = self._seen, np.minimum(waiting["stop"], self._seen)
        unready = (waiting["first"] >= decided) | (waiting["stop"] > self._seen)
        count = int(np.argmax(np.append(unready, True)))
        self._waiting = take(waiting, slice(count, None))
        self._settled = int(self._waiting["first"].min(initial=decided))
        return take(waiting, slice(count))

    def _hits(self, found: Table, samples: Array) -> Hits:
        signal, row = self.signal, found["row"]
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

    def review(self) -> None:
        """After `finish`: raise if there was no hit, and warn of settings that seem wrong."""
        detection = self.detection
        if not self._found.any():
            raise no_hits_error(detection, detection.noise_v, self._peak_v)
        if detection.method == "windows":
            return
        for row, channel in enumerate(self.signal.channels):
            noise_v = detection.noise[row].rms_v
            advice, is_noisy = noise_advice(detection, noise_v), noise_triggers(detection, noise_v)
            if self._busy[row] > _ENDLESS_SHARE * self._samples:
                if not (detection.adaptive or is_noisy):
                    advice = f"The noise is only {level(noise_v)} RMS, so hits run together."
                    advice += " Try a shorter --hdt-us."
                finding = "is one endless hit: it hardly ever falls quiet"
                log.warning(f"Channel {channel} {finding}. {advice}")
            elif is_noisy:
                finding = "has a threshold so low that noise triggers hits"
                log.warning(f"Channel {channel} {finding}. {advice}")
            elif self._split[row]:
                split = f"{self._split[row]:,} hits of channel {channel}"
                log.warning(f"{split} were cut off at --max-duration-us.")
        if silent := np.array(self.signal.channels)[self._found == 0].tolist():
            log.warning(f"No hits on channel {listing(map(str, silent))}.")


@dataclass(frozen=True)
class _Recent:
    """The latest block of all channels, and a copy of as much before it as hits still need."""

    tail: Array = field(default_factory=lambda: np.empty((0, 0)))
    block: Array = field(default_factory=lambda: np.empty((0, 0)))
    origin: int = 0  # the number of the tail's first sample

    def since(self, sample: int) -> "_Recent":
        """The samples from `sample` on, copied into the tail so that the block can be reused."""
        held = self.tail.shape[1]
        skip = max(sample - self.origin, 0)
        tail = np.hstack([self.tail[:, skip:], self.block[:, max(skip - held, 0) :]])
        return _Recent(tail, tail[:, :0].copy(), self.origin + skip)

    def followed_by(self, block: Array) -> "_Recent":
        return _Recent(self.tail if len(self.tail) else block[:, :0].copy(), block, self.origin)

    def stretches(self, rows: Array, starts: Array, stops: Array) -> Array:
        """These stretches of the channels `rows`, joined."""
        joined = np.empty((stops - starts).sum(), self.block.dtype)
        _copy(self.tail, self.block, rows, starts - self.origin, stops - self.origin, joined)
        return joined


def _cut(
    hits: Table, signal: _Recent, raw: _Recent, ends: tuple[float, float]
) -> Iterator[tuple[Table, Array]]:
    """Batches of `hits` with their samples from `signal`, flagged where `raw` reaches `ends`."""
    while len(hits["row"]):
        filled = np.cumsum((hits["stop"] - hits["start"])[:_BATCH_HITS])
        count = int(np.searchsorted(filled, _BATCH_SAMPLES, side="right"))
        part, hits = take(hits, slice(count)), take(hits, slice(count, None))
        where = part["row"], part["start"], part["stop"]
        samples = signal.stretches(*where)
        unfiltered = samples if raw is signal else raw.stretches(*where)
        shift = filled[:count] - part["stop"]
        clipped = reaches(unfiltered, part["first"] + shift, part["last"] + 1 + shift, ends)
        yield part | {"clipped": clipped}, samples


@kernel()
def _copy(tail: Array, block: Array, rows: Array, starts: Array, stops: Array, out: Array) -> None:
    held, at = tail.shape[1], 0
    for hit in range(len(rows)):
        start, stop = starts[hit], stops[hit]
        earlier = tail[rows[hit]][start:stop]
        later = block[rows[hit]][max(start - held, 0) : max(stop - held, 0)]
        for source in (earlier, later):
            target = out[at:]
            for index in range(len(source)):
                target[index] = source[index]
            at += len(source)
