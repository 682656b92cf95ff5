"""Runs the compiled loops over a batch of waveforms, in parts small enough to stay in cache."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from aecli.columns import EVOLUTION_FEATURES, HIT_SAMPLES
from aecli.compiled import native
from aecli.features import spectrum
from aecli.features.evolution import evolution
from aecli.features.marks import centred, locate
from aecli.features.onset import after_padding, pick_onsets
from aecli.features.rules import FeatureRules
from aecli.features.sums import Sums, add_up
from aecli.records.signals import Hits, Waveforms
from aecli.records.tables import Array, Table, numbers
from aecli.threads import thread_count

_PART_SAMPLES = 2**18
_ROUNDING = 1e-6  # so that rounding does not decide for a sample that equals the threshold


class Times(NamedTuple):
    """Samples from the start of the stored waveform. Without a threshold, no first or last."""

    first: Array
    peak: Array
    last: Array
    onset: Array


@dataclass(frozen=True)
class Measured:
    """One value per hit, NaN where it has no usable waveform."""

    times: Times
    sums: Sums
    shape: spectrum.Shape
    partial_powers: Array  # (bands, hits)
    evolution: Array  # (features, hits)
    rate_hz: Array
    volts_per_count: Array
    bin_hz: Array


@dataclass(frozen=True)
class HitPicture:
    """One hit as `extract` sees it. Times are from the start of its waveform, NaN if unknown."""

    first_s: float
    peak_s: float
    last_s: float
    onset_s: float
    frequency_hz: Array
    power_share: Array  # sums to 1


def measure(table: Table, waveforms: Waveforms, rules: FeatureRules) -> Measured:
    """Measure every hit whose waveform is there and finite."""
    batch = _Batch(table, waveforms, rules)
    bands = len(rules.band_edges_hz) - 1
    groups = (Times._fields, Sums._fields, spectrum.Shape._fields, EVOLUTION_FEATURES)
    heights = np.cumsum([*map(len, groups), bands])
    found = np.empty((heights[-1], len(batch.rows)))

    def measure_part(part: slice) -> None:
        np.concatenate(batch.measure(part)[1:], out=found[:, part])

    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(measure_part, batch.parts()))
    if len(batch.rows) < len(waveforms):
        found, usable = np.full((len(found), len(waveforms)), np.nan), found
        found[:, batch.rows] = usable
    times, sums, shape, changes, powers = np.split(found, heights[:-1])
    rate_hz = waveforms.sample_rate_hz
    return Measured(
        Times(*times),
        Sums(*sums),
        spectrum.Shape(*shape),
        powers,
        changes,
        rate_hz,
        abs(waveforms.volts_per_count),
        rate_hz / rules.fft_samples,
    )


def picture_hit(hit: Hits, rules: FeatureRules) -> HitPicture | None:
    """The marks and the spectrum of a batch of one hit, or None if it has no usable waveform."""
    if hit.waveforms is None or not len((batch := _Batch(hit.table, hit.waveforms, rules)).rows):
        return None
    shares, times, *_ = batch.measure(slice(0, 1))
    rate_hz = batch.waveforms.sample_rate_hz[0]
    first_s, peak_s, last_s, onset_s = (times[:, 0] / rate_hz).tolist()
    frequency_hz = np.fft.rfftfreq(rules.fft_samples, 1 / rate_hz)
    return HitPicture(first_s, peak_s, last_s, onset_s, frequency_hz, shares[0])


class _Batch:
    """The usable waveforms of a batch, with their thresholds in counts and times in samples."""

    def __init__(self, table: Table, waveforms: Waveforms, rules: FeatureRules) -> None:
        self.rules = rules
        self.rows = np.flatnonzero(waveforms.usable())
        if len(self.rows) < len(waveforms):
            waveforms = waveforms.take(self.rows)
        self.waveforms = waveforms
        threshold_v = numbers(table, "threshold_v")[self.rows]
        margin = 1 + _ROUNDING if rules.maker.must_exceed else 1 - _ROUNDING
        self.levels = (threshold_v / abs(waveforms.volts_per_count) * margin).astype(np.float32)
        lengths = waveforms.lengths
        self.triggers = np.clip(waveforms.pretrigger, 0, lengths - 1).astype(np.int64)
        known = np.nan_to_num(numbers(table, HIT_SAMPLES)[self.rows])
        self.known_lengths = np.clip(known, 0, lengths).astype(np.int64)
        self.gaps = np.full(len(lengths), -1)
        if rules.hdt_s is not None:
            gaps = np.rint(rules.hdt_s * waveforms.sample_rate_hz)
            self.gaps = np.clip(np.nan_to_num(gaps), 1, lengths).astype(np.int64)
        self.edges_hz = np.array(rules.band_edges_hz, float)

    def parts(self) -> list[slice]:
        work = np.cumsum(np.maximum(self.waveforms.lengths, self.rules.fft_samples))
        starts = np.flatnonzero(np.diff(work // _PART_SAMPLES, prepend=-1)).tolist()
        return [slice(start, stop) for start, stop in pairwise([*starts, len(work)])]

    def measure(self, part: slice) -> tuple[Array, ...]:
        """These hits' spectra, times, sums, shapes, evolution and partial powers."""
        waveforms, rules, maker = self.waveforms, self.rules, self.rules.maker
        offsets = waveforms.offsets[part.start : part.stop + 1]
        samples = native(waveforms.samples[offsets[0] : offsets[-1]])
        offsets, levels = offsets - offsets[0], self.levels[part]
        values = np.empty(len(samples), np.float32)
        centred(
            samples, offsets, waveforms.zero_count[part], waveforms.volts_per_count[part], values
        )

        quantised = samples.dtype.kind != "f"
        # What the instrument's comparator and integrators see.
        sensed = values + (values <= -1) if maker.ones_complement and quantised else values

        marks = locate(
            sensed,
            offsets,
            self.triggers[part],
            levels,
            self.gaps[part],
            self.known_lengths[part],
            rules.method == "sta-lta",  # it holds a hit open until its short average has decayed
            maker.ones_complement,
            maker.starts_at_trigger,
            maker.energy_runs_on,
        )
        starts = offsets[:-1]
        windows = after_padding(values, starts, marks.peak) if maker.pads_with_zeros else starts
        onsets = pick_onsets(values, windows, marks, quantised)
        times = np.stack([marks.first, marks.peak, marks.last, onsets]) - starts
        times[0:3:2, ~marks.timed] = np.nan

        if maker.record_spectrum:
            shares = spectrum.record_spectra(values, offsets, marks.peak, rules.fft_samples)
        else:
            shares = spectrum.hit_spectra(values, marks, rules.fft_samples)
        shape = spectrum.describe(shares, rules.rolloff)
        if maker.magnitude_centroid:
            spectrum.Shape(*shape).centroid[:] = spectrum.magnitude_centroids(shares)
        powers = spectrum.partial_powers(shares, waveforms.sample_rate_hz[part], self.edges_hz)
        if maker.shares_of_bands:
            powers /= np.fmax(np.nansum(powers, axis=0), np.finfo(float).tiny)
        sums = add_up(sensed, marks, levels, maker.counts_half_cycles, maker.energy_lag)
        changes = evolution(
            values,
            offsets,
            np.where(marks.timed, marks.first, np.nan_to_num(onsets, nan=-1)).astype(np.int64),
            waveforms.sample_rate_hz[part],
            waveforms.volts_per_count[part],
            rules.evolution_us * 1e-6,
        )
        return shares, times, sums, shape, changes, powers
