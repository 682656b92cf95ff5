"""Measures a batch of waveforms by a manufacturer's rules, on several threads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from aecli.columns import HIT_SAMPLES
from aecli.compiled import native
from aecli.events.picking import pick_waveforms
from aecli.features import spectrum, time_domain
from aecli.features.evolution import envelopes, evolution, first_octaves, rises, third_octaves
from aecli.features.spectrum import SpectrumShape
from aecli.features.time_domain import Marks, Sums
from aecli.records.meta import Convention, Meta
from aecli.records.signals import Hits, Waveforms
from aecli.records.tables import Array, Table, numbers, take
from aecli.settings.detect_hits import Method
from aecli.settings.hits import ExtractSettings
from aecli.threads import in_threads

Value = TypeVar("Value")
Formula = Callable[["Measured"], Array]

_PART_SAMPLES = 2**20  # parts are large, since the Python work on each holds the GIL
_SPECTRUM_SAMPLES = 2**18  # this many are transformed at a time, so that they stay in the cache
_ROUNDING = 1e-6  # a margin, so that rounding cannot move a sample across the threshold


@dataclass(frozen=True)
class MakerRules:
    """Where the makers' definitions differ. The defaults are ASTM E1316's."""

    version: int = 1  # raise it when a value changes, so that a model trained before notices
    must_exceed: bool = False  # a sample that equals the threshold does not cross it
    ones_complement: bool = False  # a negative sample's magnitude is one count less
    starts_at_trigger: bool = False  # even if the stored sample there lies below the threshold
    energy_lag: int = 0  # samples from the first crossing to the start of the energies
    energy_runs_on: bool = False  # the energies include the hit definition time after the hit
    counts_half_cycles: bool = False  # those of either sign that reach the threshold, halved
    record_spectrum: bool = False  # the spectrum is of the whole record, in Hamming blocks
    magnitude_centroid: bool = False  # the centroid is weighted by magnitude, not by power
    shares_of_bands: bool = False  # partial powers are shares of all bands, not of all power
    pads_with_zeros: bool = False  # a pre-trigger that was not yet full starts with zeros
    fft_samples: int = 2048


MAKERS: dict[Convention, MakerRules] = {
    "astm": MakerRules(),
    "vallen": MakerRules(must_exceed=True, starts_at_trigger=True, energy_runs_on=True),
    # These were fitted to the files of three systems, not taken from a manual.
    "mistras": MakerRules(
        version=2,
        ones_complement=True,
        energy_lag=2,
        counts_half_cycles=True,
        record_spectrum=True,
        magnitude_centroid=True,
        shares_of_bands=True,
        pads_with_zeros=True,
        fft_samples=1024,
    ),
}


@dataclass(frozen=True)
class FeatureRules:
    """Everything but the hit itself that decides its features."""

    convention: Convention
    fft_samples: int
    settings: ExtractSettings
    hdt_s: float | None
    method: Method | None  # of detect-hits; None if the instrument cut the hits

    @classmethod
    def of(cls, meta: Meta, settings: ExtractSettings = ExtractSettings()) -> "FeatureRules":
        convention = settings.convention or meta.convention
        fft_samples = settings.fft_samples or MAKERS[convention].fft_samples
        method = meta.detection.method if meta.detection else None
        return cls(convention, fft_samples, settings, meta.hdt_s, method)


@dataclass(frozen=True)
class HitPicture:
    """One hit as `extract` sees it. Times are from the start of its waveform, NaN if unknown."""

    first_s: float
    peak_s: float
    last_s: float
    onset_s: float
    frequency_hz: Array
    power_share: Array  # sums to 1


def measure(
    table: Table, waveforms: Waveforms, rules: FeatureRules, formulas: Mapping[str, Formula]
) -> Table:
    """The value of each formula, which is NaN unless the hit's waveform is there and finite."""
    found = np.full((len(formulas), len(waveforms)), np.nan)
    given = {name: numbers(table, name) for name in ("threshold_v", HIT_SAMPLES)}

    def measure_part(rows: Array) -> None:
        with np.errstate(all="ignore"):
            part = Measured(take(given, rows), waveforms.take(rows), rules)
            found[:, rows] = [formula(part) for formula in formulas.values()]

    usable = np.flatnonzero(waveforms.usable())
    in_threads(measure_part, waveforms.in_runs(usable, _PART_SAMPLES, rules.fft_samples))
    return dict(zip(formulas, found, strict=True))


def picture_hit(hit: Hits, rules: FeatureRules) -> HitPicture | None:
    """The marks and the spectrum of a batch of one hit, or None if it has no usable waveform."""
    if hit.waveforms is None or not hit.waveforms.usable()[0]:
        return None
    one = Measured(hit.table, hit.waveforms, rules)
    times_s = np.ravel([one.first, one.peak_at, one.last, one.onset]) / one.rate_hz
    first_s, peak_s, last_s, onset_s = times_s.tolist()
    frequency_hz = np.fft.rfftfreq(rules.fft_samples, 1 / one.rate_hz[0])
    return HitPicture(first_s, peak_s, last_s, onset_s, frequency_hz, one.spectra(slice(0, 1))[0])


class _once(Generic[Value]):
    """A `cached_property` without the lock that all instances share in Python 3.11."""

    def __init__(self, compute: Callable[["Measured"], Value]) -> None:
        self._compute = compute

    def __get__(self, measured: "Measured", _: type) -> Value:
        value = vars(measured)[self._compute.__name__] = self._compute(measured)
        return value


class Measured:
    """The measures of some usable waveforms. Each is taken when a formula first needs it."""

    def __init__(self, table: Table, waveforms: Waveforms, rules: FeatureRules) -> None:
        self._waveforms, self._rules, self._maker = waveforms, rules, MAKERS[rules.convention]
        self.rate_hz = waveforms.sample_rate_hz
        self.bin_hz = self.rate_hz / rules.fft_samples
        self.volts_per_count = abs(waveforms.volts_per_count)
        threshold_v, lengths = numbers(table, "threshold_v"), waveforms.lengths
        self._untriggered = np.isnan(threshold_v)
        margin = 1 + _ROUNDING if self._maker.must_exceed else 1 - _ROUNDING
        self._levels = (threshold_v / self.volts_per_count * margin).astype(np.float32)
        self._quantised = waveforms.samples.dtype.kind != "f"

        # `_values` are counts from zero. `_sensed` is how the maker's hardware sees them.
        self._offsets, self._starts = waveforms.offsets, waveforms.offsets[:-1]
        values = self._values = self._sensed = np.empty(len(waveforms.samples), np.float32)
        scales = waveforms.zero_count, waveforms.volts_per_count
        time_domain.centred(native(waveforms.samples), self._offsets, *scales, values)
        if self._maker.ones_complement and self._quantised:
            self._sensed = values + (values <= -1)

        gaps = np.full(len(lengths), -1)
        if rules.hdt_s is not None:
            gaps = np.clip(np.rint(rules.hdt_s * self.rate_hz), 1, lengths).astype(np.int64)
        marks = self._marks = time_domain.mark_hits(
            self._sensed,
            self._offsets,
            np.clip(waveforms.pretrigger, 0, lengths - 1).astype(np.int64),
            self._levels,
            gaps,
            np.clip(np.nan_to_num(numbers(table, HIT_SAMPLES)), 0, lengths).astype(np.int64),
            rules.method == "sta-lta",  # it holds a hit open until its average has decayed
            self._maker.ones_complement,
            self._maker.starts_at_trigger,
            self._maker.energy_runs_on,
        )
        # These count samples from the start of the waveform. With no threshold, the ends are NaN.
        ends = [marks.first, marks.last] - self._starts
        self.first, self.last = np.where(marks.timed, ends, np.nan)
        self.peak_at = marks.peak - self._starts
        self.peak = abs(self._sensed[marks.peak]).astype(float)

    @_once
    def sums(self) -> Sums:
        rules = self._maker.counts_half_cycles, self._maker.energy_lag
        return Sums(*time_domain.add_up(self._sensed, self._marks, self._levels, *rules))

    @_once
    def onset(self) -> Array:
        """By the AIC, in samples from the start of the waveform."""
        starts = self._starts
        if self._maker.pads_with_zeros:
            starts = time_domain.after_padding(self._values, starts, self._marks.peak)
        onsets = time_domain.pick_onsets(self._values, starts, self._marks, self._quantised)
        return np.asarray(onsets - self._starts)

    @_once
    def _begins(self) -> Array:
        """The index of each hit's first crossing or else of its onset, or −1."""
        onsets = np.nan_to_num(self._starts + self.onset, nan=-1)
        return np.where(self._marks.timed, self._marks.first, onsets).astype(np.int64)

    @_once
    def _picks(self) -> Array:
        """The index of the picked onset of each waveform that has no threshold, or −1."""
        picks = np.full(len(self._starts), -1)
        if len(rows := np.flatnonzero(self._untriggered & (self._rules.method != "windows"))):
            onsets = self._starts[rows] + pick_waveforms(self._waveforms.take(rows)).onset
            picks[rows] = np.nan_to_num(onsets, nan=-1)
        return picks

    @_once
    def evolution(self) -> Array:
        scales = self.rate_hz, self.volts_per_count, self._rules.settings.evolution_us * 1e-6
        return evolution(self._values, self._offsets, self._begins, *scales)

    @_once
    def octaves(self) -> Array:
        starts = np.where(self._picks < 0, self._begins, self._picks)
        return first_octaves(self._values, self._offsets, starts, self._marks, self.sums.square)

    @_once
    def picked_rise(self) -> Array:
        return rises(self._values, self._offsets, self._picks)

    @_once
    def envelope(self) -> Array:
        return envelopes(self._values, self._offsets, self._picks, self.volts_per_count)

    @_once
    def third_octaves(self) -> Array:
        rows = np.flatnonzero(self._untriggered)
        return third_octaves(self._values, self._offsets, self._picks, rows)

    @_once
    def shape(self) -> SpectrumShape:
        return SpectrumShape(*self._of_spectra[0])

    @property
    def partial_powers(self) -> Array:
        return self._of_spectra[1]

    @_once
    def _of_spectra(self) -> list[Array]:
        rows, settings = np.arange(len(self._starts)), self._rules.settings
        edges_hz = np.array(settings.band_edges_hz, float)
        shapes, powers = [], []
        for run in self._waveforms.in_runs(rows, _SPECTRUM_SAMPLES, self._rules.fft_samples):
            shares = self.spectra(slice(run[0], run[-1] + 1))
            shapes.append(spectrum.describe(shares, settings.rolloff))
            if self._maker.magnitude_centroid:
                SpectrumShape(*shapes[-1]).centroid[:] = spectrum.magnitude_centroids(shares)
            powers.append(spectrum.partial_powers(shares, self.rate_hz[run], edges_hz))
            if self._maker.shares_of_bands:
                powers[-1] /= np.fmax(np.nansum(powers[-1], axis=0), np.finfo(float).tiny)
        return [np.hstack(shapes), np.hstack(powers)]

    def spectra(self, hits: slice) -> Array:
        size, marks = self._rules.fft_samples, Marks(*[each[hits] for each in self._marks])
        if self._maker.record_spectrum:
            offsets = self._offsets[hits.start : hits.stop + 1]
            return spectrum.record_spectra(self._values, offsets, marks.peak, size)
        return spectrum.hit_spectra(self._values, marks, size)
