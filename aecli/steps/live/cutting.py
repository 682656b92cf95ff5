"""`detect-hits` on a feed: its arrivals become hits, in time order."""

import itertools
import time
from dataclasses import replace

import numpy as np

from aecli.detection.calibration import CALIBRATION_SAMPLES, calibrate, probe
from aecli.detection.cut_hits import CutHits
from aecli.detection.detector import Detector
from aecli.records.signals import Block, Hits, SignalSource
from aecli.records.tables import Array, numbers
from aecli.settings.detect_hits import DetectSettings
from aecli.sources.live.feed import Ended, Ending, Feed

_CALIBRATION_S, _FEWEST_SAMPLES = 1.0, 2**12
_ORDERING_S = 0.2  # an instrument reports a hit when it ends, and cuts it off after 0.1 s


class _SignalCutter:
    """Finds the hits of a signal."""

    def __init__(self, source: SignalSource, samples: Array, settings: DetectSettings) -> None:
        detection = calibrate(samples, source.signal, settings, source.meta.detection)
        self._detector, self._samples = Detector(source.signal, detection), samples
        self.meta, self.review = self._detector.describe(source.meta), self._detector.review

    def push(self, item: Block | Hits | None) -> list[Hits]:
        return list(self._detector.push(item)) if isinstance(item, Block) else []

    def finish(self) -> list[Hits]:
        return list(self._detector.finish())

    def trial_hits(self) -> list[Hits]:
        """The hits of a synthetic burst, for a trial run of the later steps."""
        signal, detection = self._detector.signal, self._detector.detection
        samples = self._samples[:, : 4 * _FEWEST_SAMPLES].copy()
        burst = samples[0, samples.shape[1] // 2 :][:64]
        level_v = 4 * max(detection.threshold_v or 0, 10 * detection.noise_v)
        level = level_v / signal.volts_per_count[0]
        values = detection.noise[0].zero_count + level * np.sin(np.arange(len(burst)))
        limits = np.finfo(burst.dtype) if burst.dtype.kind == "f" else np.iinfo(burst.dtype)
        burst[:] = np.nan_to_num(values).clip(limits.min, limits.max)
        detector = Detector(signal, detection)
        return [*detector.push(Block(samples)), *detector.finish()]


class _HitCutter:
    """Takes an instrument's hits, and holds them back briefly to put them in time order."""

    def __init__(self, feed: Feed, settings: DetectSettings) -> None:
        self._cut = CutHits(feed.source.meta, settings, feed.has_waveforms)
        self.meta, self.review = self._cut.meta, self._cut.review
        self._feed, self._settings = feed, settings
        self._in_order = feed.is_finished and not self._cut.searches
        self._waiting: Hits | None = None
        self._since = np.empty(0)  # when each waiting hit came

    def push(self, item: Block | Hits | None) -> list[Hits]:
        if isinstance(item, Hits) and len(hits := self._cut.push(item) if len(item) else item):
            if self._in_order:
                return [hits]
            self._waiting = Hits.joined([self._waiting, hits]) if self._waiting else hits
            self._since = np.append(self._since, np.full(len(hits), time.monotonic()))
            return self._release(numbers(self._waiting.table, "time_s").max() - _ORDERING_S)
        if self._waiting and (old := self._since < time.monotonic() - _ORDERING_S).any():
            return self._release(numbers(self._waiting.table, "time_s")[old].max())
        return []

    def finish(self) -> list[Hits]:
        return self._release(np.inf)

    def _release(self, until_s: float) -> list[Hits]:
        if not (waiting := self._waiting):
            return []
        times_s = numbers(waiting.table, "time_s")
        order = np.argsort(times_s, stable=True)
        later = times_s[order] > until_s
        self._waiting, self._since = waiting.take(order[later]), self._since[order[later]]
        return [] if later.all() else [waiting.take(order[~later])]

    def trial_hits(self) -> list[Hits]:
        """A followed file's first hits, for a trial run of the later steps."""
        if not (first := self._feed.first_hits):
            return []
        hits = CutHits(self._feed.source.meta, self._settings, self._feed.has_waveforms).push(first)
        return [hits.take(np.argsort(numbers(hits.table, "time_s")))] if len(hits) else []


Cutter = _SignalCutter | _HitCutter


def cutter_for(feed: Feed, settings: DetectSettings) -> tuple[Cutter, Feed]:
    """A cutter, and the feed from its start. A live signal's first samples calibrate it."""
    source = feed.source
    if not isinstance(source, SignalSource):
        return _HitCutter(feed, settings), feed
    if source.seekable and source.seekable.samples:
        samples = probe(source.seekable.read, source.seekable.samples)
        return _SignalCutter(source, samples, settings), feed
    rate_hz = source.signal.sample_rate_hz
    wanted = int(np.clip(_CALIBRATION_S * rate_hz, _FEWEST_SAMPLES, CALIBRATION_SAMPLES))
    opening, parts = [], []
    for arrival in feed.arrivals:
        if isinstance(arrival.item, Block):
            opening.append(arrival)
            parts.append(arrival.item.samples)
        if sum(part.shape[1] for part in parts) >= wanted:
            break
    if not parts:
        raise Ended(feed.stop.ending or Ending.DURATION)
    cutter = _SignalCutter(source, np.hstack(parts)[:, :wanted], settings)
    return cutter, replace(feed, arrivals=itertools.chain(opening, feed.arrivals))
