"""Hits that an instrument has already cut: they are kept, or their waveforms are searched again."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from aecli.columns import (
    HIT_SAMPLES,
    PICK_COLUMNS,
    PRETRIGGER_SAMPLES,
    RECORDED_THRESHOLD,
    TRIGGER_OFFSET,
    is_feature,
)
from aecli.compiled import native
from aecli.detection.calibration import frame_noise, no_hits_error, noise_advice, noise_triggers
from aecli.detection.filters import Filter, design
from aecli.detection.finders import Timing, in_records
from aecli.detection.waveforms import reaches, record_lengths, remove_offsets, type_ends
from aecli.records.meta import Detection, Meta
from aecli.records.signals import Hits, Waveforms, trigger_time_s
from aecli.records.tables import Array, Table, concatenate, is_text, numbers, take
from aecli.settings.detect_hits import DEFAULT_HDT_US, DetectSettings
from aecli.settings.needs import RECORDING, THRESHOLD, WAVEFORMS
from aecli.units import db_to_volts

log = logging.getLogger(__name__)

_FRAME_SAMPLES = 64
_QUIET_QUANTILE = 0.1  # a record is mostly hit, so only its quietest frames are noise
_NOISE_RECORDS = 1000  # enough to measure the noise on
_SIBLING_STEP = np.uint64(0x9E3779B97F4A7C15)  # is added to the id of each further hit of a record
_SAME_THRESHOLD = 0.99  # instruments round a threshold to the converter's steps

_NOTES = {
    "dropped": (logging.INFO, "{} do not trigger with these settings, and are left out."),
    "split": (logging.INFO, "{} hold more than one hit with these settings, and are split."),
    "unchanged": (
        logging.WARNING,
        "{} have no complete waveform to search. They keep the instrument's threshold and values.",
    ),
    "lowered": (
        logging.WARNING,
        "{} were recorded at a higher threshold. Hits that the instrument missed cannot be "
        "recovered, and a hit may now be longer than its stored waveform.",
    ),
}


class CutHits:
    """Keeps the hits as they are or, if `settings` ask for it, searches their waveforms again."""

    def __init__(self, meta: Meta, settings: DetectSettings, has_waveforms: bool) -> None:
        self.searches = _searches(settings, has_waveforms)
        self.meta = meta  # of the result
        self._earlier, self._most = meta.detection, settings.first_hits
        self._given: Counter[tuple[str, int]] = Counter()
        self._search = None
        if self.searches:
            if not has_waveforms:  # then only these apply, whatever else a config sets
                names = "threshold_db", "threshold_v", "first_hits"
                settings = DetectSettings(**{name: getattr(settings, name) for name in names})
            self._search = RecordSearch(meta, settings, has_waveforms)
            detection = self._search.detection
            self.meta = replace(meta, detection=detection, hdt_s=detection.hdt_s)

    def push(self, hits: Hits) -> Hits:
        """The hits that result from the next batch, in their order. There may be none."""
        hits = _with_clipping(remove_offsets(hits, self._earlier))
        return self._earliest(self._search.push(hits) if self._search else hits)

    def review(self) -> None:
        """After the last hits: raise if a search found none, and say what it changed."""
        if self._search:
            self._search.review()

    def _earliest(self, hits: Hits) -> Hits:
        """Those among the first `first_hits` of their channel and specimen."""
        if self._most is None or not len(hits):
            return hits
        channels = hits.table.get("channel", np.ones(len(hits), int))
        rows = []
        for row, key in enumerate(zip(hits.table["specimen"], channels, strict=True)):
            self._given[key] += 1
            if self._given[key] <= self._most:
                rows.append(row)
        return hits.take(np.array(rows, np.intp))


def _searches(settings: DetectSettings, has_waveforms: bool) -> bool:
    """Whether these settings change stored hits, or just keep them. Refuses unused settings."""
    settings.check({WAVEFORMS: has_waveforms, RECORDING: False})
    if not has_waveforms:
        thresholds = {settings.threshold_db, settings.threshold_v} - {None}
        return bool(thresholds) and settings.method == "threshold"
    asked = set(settings.changed()) - {"first_hits", "min_samples"}
    if not asked.intersection(settings.in_use()):
        settings.check()
        return False
    return True


def _with_clipping(hits: Hits) -> Hits:
    """Flag the waveforms that reach the ends of their type, unless the source has flags."""
    waveforms = hits.waveforms
    if waveforms is None or "clipped" in hits.table:
        return hits
    rows, clipped = np.flatnonzero(waveforms.lengths), np.zeros(len(hits), bool)
    starts, stops = waveforms.offsets[rows], waveforms.offsets[rows + 1]
    clipped[rows] = reaches(waveforms.samples, starts, stops, type_ends(waveforms.samples.dtype))
    return Hits(hits.table | {"clipped": clipped}, waveforms)


class RecordSearch:
    """Runs a method over each stored waveform, which then gives none, one or several hits."""

    def __init__(self, meta: Meta, settings: DetectSettings, has_waveforms: bool) -> None:
        detection = replace(Detection.of(settings), min_samples=None)
        if detection.method != "windows" and detection.hdt_us is None:
            usual_us = DEFAULT_HDT_US if has_waveforms else None
            hdt_us = usual_us if meta.hdt_s is None else round(meta.hdt_s * 1e6, 6)
            detection = replace(detection, hdt_us=hdt_us)
        self._given, self._settings = settings, detection.settings()
        self._threshold_v = detection.threshold_v or 0.0
        self.detection = _combined(meta.detection, detection)
        self._was_fixed = not (meta.detection and meta.detection.adaptive)
        self._tally: Counter[str] = Counter()
        self._noises_v: list[float] = []
        self._peak_v = np.nan

    def review(self) -> None:
        """Raise if there was no hit, and say what became of the old ones."""
        noise_v = float(np.median(self._noises_v)) if self._noises_v else np.nan
        if self._tally["dropped"] == self._tally["old"]:
            raise no_hits_error(self.detection, noise_v, self._peak_v)
        self._given.check({THRESHOLD: self._tally["searched"]})
        for kind, (level, note) in _NOTES.items():
            if self._tally[kind]:
                log.log(level, note.format(f"{self._tally[kind]:,} of {self._tally['old']:,} hits"))
        if noise_triggers(self.detection, noise_v):
            log.warning(f"Noise reaches the threshold. {noise_advice(self.detection, noise_v)}")

    def push(self, hits: Hits) -> Hits:
        """The new hits, in the order of the old."""
        table, waveforms = hits.table, hits.waveforms
        self._tally["old"] += len(hits)
        searchable = np.zeros(len(hits), bool)
        if waveforms is not None:
            searchable = waveforms.usable()
            if self._settings.method != "windows":
                searchable &= ~waveforms.end_before(numbers(table, "duration_s"))
        unchanged = self._unchanged(table, ~searchable)
        if waveforms is None:
            return Hits(take(table, unchanged))

        if self._settings.method != "windows":
            thresholds_v = numbers(table, "threshold_v")
            if self._was_fixed and not np.isnan(thresholds_v).all():
                highest_v = np.fmax(thresholds_v, numbers(table, RECORDED_THRESHOLD))
                table = table | {RECORDED_THRESHOLD: highest_v}
            table = self._with_record_lengths(table, waveforms)
        kept = np.flatnonzero(searchable | unchanged)
        table, waveforms = take(table, kept), self._filtered(waveforms.take(kept))
        searchable = searchable[kept]
        if self._settings.method == "threshold" and not self._threshold_v:
            searchable &= ~np.isnan(numbers(table, "threshold_v"))
        parts = [_whole_records(waveforms, np.flatnonzero(~searchable))]
        for rate_hz in np.unique(waveforms.sample_rate_hz[searchable]):
            rows = np.flatnonzero(searchable & (waveforms.sample_rate_hz == rate_hz))
            found = self._search(take(table, rows), waveforms.take(rows))
            parts.append(found | {"row": rows[found["row"]]})
        found = concatenate(parts)
        if not len(order := np.argsort(found["row"], kind="stable")):
            return Hits({})
        return _rebuilt(table, waveforms, take(found, order))

    def _with_record_lengths(self, table: Table, waveforms: Waveforms) -> Table:
        """Add the instrument's record lengths, which the new hits' waveforms do not show."""
        lengths = record_lengths(table, waveforms)
        if (pretrigger_us := self._settings.pretrigger_us) is not None:
            asked = np.rint(pretrigger_us * 1e-6 * waveforms.sample_rate_hz)
            lengths[PRETRIGGER_SAMPLES] = np.minimum(lengths[PRETRIGGER_SAMPLES], asked)
        return table | lengths

    def _unchanged(self, table: Table, unsearchable: Array) -> Array:
        """Which of the hits that cannot be searched have a stored amplitude above the threshold."""
        if self._settings.method == "windows":
            self._tally["dropped"] += int(unsearchable.sum())
            return np.zeros_like(unsearchable)
        peaks_v = db_to_volts(numbers(table, "amplitude_db"))
        peaks_v = np.fmax(peaks_v, numbers(table, "peak_amplitude_v"))
        self._peak_v = np.fmax.reduce(peaks_v[unsearchable], initial=self._peak_v)
        unchanged = unsearchable & ~(peaks_v < self._threshold_v * (1 - 1e-9))
        self._tally["unchanged"] += int(unchanged.sum())
        self._tally["dropped"] += int((unsearchable & ~unchanged).sum())
        return np.asarray(unchanged)

    def _filtered(self, waveforms: Waveforms) -> Waveforms:
        samples, zeros = native(waveforms.samples), waveforms.zero_count
        edges_hz = self._settings.highpass_hz, self._settings.lowpass_hz
        if edges_hz == (None, None):
            return replace(waveforms, samples=samples)
        filtered = np.empty(len(samples), np.float32)
        for row in np.flatnonzero(waveforms.lengths).tolist():
            own = slice(*waveforms.offsets[row : row + 2])
            sections = design(float(waveforms.sample_rate_hz[row]), *edges_hz)
            assert sections is not None
            Filter(sections, zeros[row], samples[own])(samples[own], filtered[own])
        zeros = np.where(waveforms.lengths, 0, zeros)
        return replace(waveforms, samples=filtered, zero_count=zeros)

    def _search(self, table: Table, records: Waveforms) -> Table:
        """Search records of one rate. A new hit must overlap the old hit of its record."""
        method, scales = self._settings.method, abs(records.volts_per_count)
        old_v = numbers(table, "threshold_v")
        thresholds_v = np.full(len(records), self._threshold_v)
        if method == "threshold":
            thresholds_v = thresholds_v if self._threshold_v else old_v
            self._tally["lowered"] += int(np.sum(thresholds_v < old_v * _SAME_THRESHOLD))
        timing = Timing(self._settings, float(records.sample_rate_hz[0]))
        noises = self._noises(records)
        found = in_records(self._settings, timing, records, thresholds_v / scales, noises)
        if method != "windows":  # a record can run on into the next hit
            durations = numbers(table, "duration_s") * records.sample_rate_hz
            span = np.fmin(durations, numbers(table, HIT_SAMPLES))[found["row"]]
            trigger = records.pretrigger[found["row"]]
            touches = (found["last"] >= trigger) & (found["first"] <= trigger + span + 1)
            found = take(found, touches | np.isnan(span))

        row = found["row"]
        counts, lengths = np.bincount(row, minlength=len(records)), records.lengths[row]
        start = np.maximum(found["first"] - timing.pretrigger, 0)
        stop = np.minimum(found["last"] + 1 + timing.posttrigger, lengths)
        if method != "windows":
            stop = np.where(np.diff(row, append=-1), lengths, stop)
            if self._settings.pretrigger_us is None:
                start[np.diff(row, prepend=-1) > 0] = 0
            self._tally["split"] += int(np.sum(counts > 1))
        self._tally.update(searched=len(records), dropped=int(np.sum(counts == 0)))
        if not len(row):  # only the advice on finding no hit at all needs the peak
            peaks = [abs(records.volts(each)).max() for each in range(len(records))]
            self._peak_v = np.fmax(self._peak_v, max(peaks))
        return found | {"start": start, "stop": stop, "anew": np.ones(len(row), bool)}

    def _noises(self, records: Waveforms) -> Array:
        """Each record's noise in counts. Only STA/LTA needs all; advice needs the first few."""
        sampled = min(_NOISE_RECORDS - len(self._noises_v), len(records))
        noises = np.full(len(records), np.nan)
        for row in range(len(records) if self._settings.method == "sta-lta" else sampled):
            noises[row] = frame_noise(records.counts(row), _FRAME_SAMPLES, _QUIET_QUANTILE)
        self._noises_v += (noises * abs(records.volts_per_count))[:sampled].tolist()
        return noises


def _combined(earlier: Detection | None, detection: Detection) -> Detection:
    """`detection` combined with the filter and threshold of an `earlier` one on the same hits."""
    if earlier is None:
        return detection
    highpass = [edge for edge in (earlier.highpass_hz, detection.highpass_hz) if edge]
    lowpass = [edge for edge in (earlier.lowpass_hz, detection.lowpass_hz) if edge]
    inherits = detection.method == earlier.method == "threshold" and detection.threshold_db is None
    return replace(
        detection,
        highpass_hz=max(highpass, default=None),
        lowpass_hz=min(lowpass, default=None),
        threshold_db=earlier.threshold_db if inherits else detection.threshold_db,
    )


def _whole_records(waveforms: Waveforms, rows: Array) -> Table:
    trigger, stop = waveforms.pretrigger[rows], waveforms.lengths[rows]
    found = {"first": trigger, "last": trigger, "level": rows * np.nan, "row": rows}
    return found | {"start": 0 * stop, "stop": stop, "anew": np.zeros(len(rows), bool)}


def _rebuilt(old: Table, waveforms: Waveforms, found: Table) -> Hits:
    """The hits `found`, with the other columns of the records that they lie in."""
    row, anew = found["row"], found["anew"]
    sibling = np.arange(len(row)) - np.searchsorted(row, row)
    table = take(old, row)
    rate_hz, scale = waveforms.sample_rate_hz[row], waveforms.volts_per_count[row]
    # Features described the old hit, and a pick belongs to the first hit of its record only.
    for name, column in table.items():
        if (is_feature(name) or name in PICK_COLUMNS) and not is_text(column):
            stale = anew if is_feature(name) else sibling > 0
            table[name] = np.where(stale, np.nan, column)
    shift_s = np.where(anew, (found["first"] - waveforms.pretrigger[row]) / rate_hz, 0)
    if (clockless := np.isnan(numbers(table, "time_s"))).any():
        table[TRIGGER_OFFSET] = np.where(clockless, trigger_time_s(table) + shift_s, np.nan)
    lengths = found["last"] + 1 - found["first"]
    table |= {
        "time_s": numbers(table, "time_s") + shift_s,
        "threshold_v": np.where(anew, found["level"] * abs(scale), numbers(table, "threshold_v")),
        HIT_SAMPLES: np.where(anew, lengths, numbers(table, HIT_SAMPLES)),
    }
    if "hit_id" in table:  # live hits have none yet
        table["hit_id"] = table["hit_id"] + sibling.astype(np.uint64) * _SIBLING_STEP
    parts = waveforms.parts(row, found["start"], found["stop"])
    return Hits(table, replace(parts, pretrigger=found["first"] - found["start"]))
