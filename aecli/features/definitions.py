"""Each feature's formula. A new feature is a line here and its name in aecli/columns.py."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from aecli.columns import (
    BAND_FEATURES,
    ENVELOPE_FEATURES,
    EVOLUTION_FEATURES,
    PARTIAL_POWER,
    SHAPE_FEATURES,
)
from aecli.features.measure import Formula, Measured
from aecli.records.tables import Array, Table, numbers
from aecli.units import AJ_PER_V2S, db_to_volts, volts_to_db


def _area_vs(m: Measured, total: Array) -> Array:
    return np.asarray(total * m.volts_per_count / m.rate_hz)


def _energy_v2s(m: Measured) -> Array:
    return _area_vs(m, (m.sums.square - m.sums.early_square) * m.volts_per_count)


def _if_timed(m: Measured, values: Array) -> Array:
    return np.where(np.isnan(m.first), np.nan, values)


def _rms(m: Measured) -> Array:
    return np.asarray(np.sqrt(m.sums.square / m.sums.samples))


def _rows(names: Sequence[str], group: str) -> dict[str, Formula]:
    """The features that are the rows of one attribute of `Measured`."""

    def row(index: int) -> Formula:
        return lambda m: np.asarray(getattr(m, group)[index])

    return {name: row(index) for index, name in enumerate(names)}


# These need the whole hit, so a waveform that ends early cannot give them.
OF_WHOLE_HIT: dict[str, Formula] = {
    "amplitude_db": lambda m: volts_to_db(m.peak * m.volts_per_count),
    "rise_time_s": lambda m: (m.peak_at - m.first) / m.rate_hz,
    "duration_s": lambda m: (m.last - m.first) / m.rate_hz,
    "counts": lambda m: _if_timed(m, m.sums.counts),
    "counts_to_peak": lambda m: _if_timed(m, m.sums.counts_to_peak),
    "marse_vs": lambda m: _area_vs(m, m.sums.envelope),
    "signal_strength_vs": lambda m: _area_vs(m, m.sums.magnitude - m.sums.early_magnitude),
    "absolute_energy_aj": lambda m: _energy_v2s(m) * AJ_PER_V2S,
    "peak_amplitude_v": lambda m: m.peak * m.volts_per_count,
    "energy_v2s": _energy_v2s,
}

# These describe whatever part of the hit was stored.
OF_STORED_PART: dict[str, Formula] = {
    "arrival_s": lambda m: m.first / m.rate_hz,
    "aic_onset_s": lambda m: np.where(m.sums.central2 == 0, np.nan, m.onset / m.rate_hz),
    "rms_v": lambda m: _rms(m) * m.volts_per_count,
    "skewness": lambda m: m.sums.central3 * np.sqrt(m.sums.samples) / m.sums.central2**1.5,
    "kurtosis": lambda m: m.sums.central4 * m.sums.samples / m.sums.central2**2,
    "zero_crossing_rate_hz": lambda m: m.sums.zero_crossings / m.sums.samples * m.rate_hz,
    "crest_factor": lambda m: m.peak / _rms(m),
    "impulse_factor": lambda m: m.peak * m.sums.samples / m.sums.magnitude,
    "shape_factor": lambda m: _rms(m) * m.sums.samples / m.sums.magnitude,
    "clearance_factor": lambda m: m.peak * (m.sums.samples / m.sums.root) ** 2,
    "peak_frequency_hz": lambda m: m.shape.peak * m.bin_hz,
    "spectral_centroid_hz": lambda m: m.shape.centroid * m.bin_hz,
    "spectral_variance_hz2": lambda m: m.shape.central2 * m.bin_hz**2,
    "spectral_skewness": lambda m: m.shape.central3 / m.shape.central2**1.5,
    "spectral_kurtosis": lambda m: m.shape.central4 / m.shape.central2**2,
    "spectral_rolloff_hz": lambda m: m.shape.rolloff * m.bin_hz,
    "spectral_entropy": lambda m: m.shape.entropy,
    "spectral_flatness": lambda m: m.shape.flatness,
}

# Only waveforms without a threshold have these. Their rise time is that from the picked onset.
OF_UNTRIGGERED = _rows(ENVELOPE_FEATURES, "envelope") | _rows(BAND_FEATURES, "third_octaves")


def of_bands_and_windows(edges_hz: tuple[float, ...]) -> dict[str, Formula]:
    """The features of frequency bands and time windows, which also describe the stored part."""
    return (
        _rows(band_names(edges_hz), "partial_powers")
        | _rows(EVOLUTION_FEATURES, "evolution")
        | _rows(SHAPE_FEATURES, "octaves")
    )


def band_names(edges_hz: tuple[float, ...]) -> list[str]:
    """A column name per band, such as partial_power_100k_200k."""
    return [f"{PARTIAL_POWER}{a / 1e3:.10g}k_{b / 1e3:.10g}k" for a, b in pairwise(edges_hz)]


# These follow from others, in this order, for waveforms and for an instrument's table alike.
DERIVED: dict[str, Callable[[Table], Array]] = {
    "amplitude_db": lambda f: volts_to_db(f["peak_amplitude_v"]),
    "peak_amplitude_v": lambda f: db_to_volts(f["amplitude_db"]),
    "absolute_energy_aj": lambda f: f["energy_v2s"] * AJ_PER_V2S,
    "energy_v2s": lambda f: f["absolute_energy_aj"] / AJ_PER_V2S,
    "ra_s_per_v": lambda f: f["rise_time_s"] / f["peak_amplitude_v"],
    "average_frequency_hz": lambda f: f["counts"] / f["duration_s"],
    "initiation_frequency_hz": lambda f: f["counts_to_peak"] / f["rise_time_s"],
    "reverberation_frequency_hz": lambda f: (
        (f["counts"] - f["counts_to_peak"]) / (f["duration_s"] - f["rise_time_s"])
    ),
    "weighted_peak_frequency_hz": lambda f: np.sqrt(
        f["peak_frequency_hz"] * f["spectral_centroid_hz"]
    ),
}

# Above the Nyquist limit these come from a hit of a sample or two, and measure nothing.
COUNT_RATES = ("average_frequency_hz", "initiation_frequency_hz", "reverberation_frequency_hz")
COUNT_RATE_INPUTS = ("counts", "counts_to_peak", "duration_s", "rise_time_s")


def derive(features: Table, sample_rate_hz: Array) -> Table:
    """The `DERIVED` features, filled in where `features` lacks them but has their inputs."""
    features = features.copy()
    for name in DERIVED:
        features[name] = _filled(name, features)
        if name in COUNT_RATES:
            features[name][features[name] > sample_rate_hz / 2] = np.nan
    return features


def with_inputs(names: Iterable[str]) -> set[str]:
    """`names` and the features that they are derived from, found by noting what formulas read."""
    read: Table = defaultdict(lambda: np.array([np.nan]), dict.fromkeys(names, np.array([np.nan])))
    for name in reversed(DERIVED):
        if name in read:
            DERIVED[name](read)
    return set(read)


def with_unlimited_rates(columns: Table) -> Table:
    """`columns` with any count rates above the Nyquist limit put back, from `COUNT_RATE_INPUTS`."""
    known = {name: numbers(columns, name) for name in COUNT_RATE_INPUTS} | columns
    return columns | {name: _filled(name, known) for name in COUNT_RATES if name in columns}


def _filled(name: str, features: Table) -> Array:
    with np.errstate(all="ignore"):
        derived = DERIVED[name](features)
    return np.where(np.isnan(features[name]) & np.isfinite(derived), derived, features[name])
