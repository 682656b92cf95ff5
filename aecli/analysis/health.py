"""What looks wrong in a recording or a set of hits, in words."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from aecli.columns import is_feature
from aecli.detection.waveforms import type_ends
from aecli.errors import listing
from aecli.records.meta import Meta
from aecli.records.signals import Signal, Waveforms
from aecli.records.tables import Array, Table, as_text, is_text, numbers, row_count
from aecli.units import volts_to_db

_DEAD_SHARE = 0.01  # a dead channel has under this share of the best one's range or hits
_WAVEFORMS_CHECKED = 1000
_LOUDEST_DB = 140.1  # 10 V at the sensor, which fills a converter even with no gain
_FAINTEST_DB = -20  # 0.1 µV, far below any preamplifier's noise


def amplitude_problems(highest_db: float) -> list[str]:
    """A message if a file's highest amplitude, in dB re 1 µV at the sensor, is impossible."""
    if highest_db > _LOUDEST_DB or highest_db < _FAINTEST_DB:
        return [
            f"The highest amplitude is {highest_db:.0f} dB, which no sensor gives. Check the unit, "
            "the scale and the gain given to acquire."
        ]
    return []


def source_problems(meta: Meta) -> list[str]:
    problems = [f"The data ends because: {meta.ended}."] if meta.ended else []
    if meta.measured_rate_hz:
        problems.append(f"Samples arrived at {meta.measured_rate_hz:,.0f} Hz, not the stated rate.")
    lost = [f"{n:,} {name.replace('_', ' ')}" for name, n in meta.losses.items() if n]
    return problems + ([f"Lost or unread: {listing(lost)}."] if lost else [])


def gap_problems(segments: Table, sample_rate_hz: float) -> list[str]:
    """Gaps are a problem unless they are many and fill most of the time, as with a trigger."""
    records_s = np.diff(segments["start_sample"]) / sample_rate_hz
    gaps_s = np.diff(segments["start_s"]) - records_s
    if len(gaps_s) >= 10 and gaps_s.sum() > 10 * records_s.sum():
        return []
    found = f"Gaps: {len(gaps_s):,}, together {gaps_s.sum():.6g} s."
    return [f"{found} Only a triggered recorder should leave gaps."] if len(gaps_s) else []


def sample_problems(signal: Signal, blocks: Iterable[Array]) -> list[str]:
    """Clipped, missing and dead samples among blocks shaped (channels, n)."""
    count = len(signal.channels)
    lowest, highest = np.full(count, np.nan), np.full(count, np.nan)
    clipped, missing = np.zeros(count, int), np.zeros(count, int)
    for block in blocks:
        low, high = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
        lowest, highest = np.fmin(lowest, low), np.fmax(highest, high)
        if block.dtype.kind == "f":
            missing += np.count_nonzero(~np.isfinite(block), axis=1)
        floor, ceiling = signal.clip_counts or type_ends(block.dtype)
        if (low <= floor).any() or (high >= ceiling).any():
            clipped += np.count_nonzero((block <= floor) | (block >= ceiling), axis=1)

    spans_v, problems = np.nan_to_num(highest - lowest) * np.abs(signal.volts_per_count), []
    problems += amplitude_problems(float(volts_to_db(spans_v.max() / 2)))
    for index, channel in enumerate(signal.channels):
        if spans_v[index] == 0:
            problems.append(f"Channel {channel} is dead: its samples never change.")
        elif spans_v[index] < _DEAD_SHARE * spans_v.max():
            problems.append(f"Channel {channel} may be dead: it has under 1 % of another's range.")
        if clipped[index]:
            problems.append(f"Channel {channel} is clipped in {clipped[index]:,} samples.")
        if missing[index]:
            problems.append(f"Channel {channel} has {missing[index]:,} NaN or infinite samples.")
    return problems


class HitTally:
    """Counts over batches of hits."""

    def __init__(self, labels: Iterable[str]) -> None:
        self.hits = self.clipped = 0
        self.values: dict[str, Counter[str]] = {
            name: Counter() for name in ("specimen", "channel", *labels)
        }
        self.known: Counter[str] = Counter()  # by feature: hits with a value
        self.first_s = self.last_s = self.highest_db = np.nan

    def add(self, table: Table) -> None:
        self.hits += row_count(table)
        self.clipped += int(np.nansum(table.get("clipped", 0)))
        self.first_s = np.fmin(self.first_s, np.fmin.reduce(table["time_s"]))
        self.last_s = np.fmax(self.last_s, np.fmax.reduce(table["time_s"]))
        self.highest_db = np.fmax.reduce(numbers(table, "amplitude_db"), initial=self.highest_db)
        for name, counter in self.values.items():
            values, counts = np.unique(table[name], return_counts=True)
            counter.update(dict(zip(as_text(values).tolist(), counts.tolist(), strict=True)))
        for name, column in table.items():
            if is_feature(name) and not is_text(column):
                self.known[name] += int(np.isfinite(column).sum())

    def add_waveforms(self, waveforms: Waveforms) -> None:
        """Take in the amplitudes of some waveforms. A wrong scale shows in any of them."""
        usable = np.flatnonzero(waveforms.usable())[:_WAVEFORMS_CHECKED]
        peaks_v = [np.ptp(waveforms.volts(row)) / 2 for row in usable]
        self.highest_db = np.fmax.reduce(volts_to_db(peaks_v), initial=self.highest_db)

    def problems(self, expects_values: bool) -> list[str]:
        """With `expects_values`, a feature that no hit has is a problem too."""
        problems = amplitude_problems(self.highest_db)
        if self.clipped:
            problems.append(f"Clipped: {self.clipped:,} of {self.hits:,} hits.")
        busiest = max(self.values["channel"].values())
        for channel, hits in self.values["channel"].items():
            if hits < _DEAD_SHARE * busiest:
                problems.append(f"Channel {channel} may be dead: it has only {hits:,} hits.")
        empty = [name for name, known in self.known.items() if not known]
        if empty and expects_values:
            problems.append(f"No hit has a value for {listing(empty)}.")
        return problems
