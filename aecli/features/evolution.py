"""How a hit's level and spectrum change, in windows from its start.

The evolution features have windows and bands in µs and kHz. The shape features, the envelopes and
the third octaves have them in samples, and so suit a digitiser of any rate.

`values` are the joined waveforms in counts, and `volts` is each hit's volts per count. `starts` and
`onsets` are indices into `values`. Results have a row per feature and a column per hit. They are
NaN for a start of −1, and for a window that the stored waveform does not wholly cover.
"""

from functools import cache

import numpy as np

from aecli.columns import (
    BAND_FEATURES,
    ENVELOPE_FEATURES,
    EVOLUTION_EDGES_KHZ,
    SHAPE_FEATURES,
    SHAPE_WINDOWS,
)
from aecli.compiled import kernel
from aecli.features.spectrum import transformed
from aecli.features.time_domain import Marks, peak_index
from aecli.records.tables import Array
from aecli.units import volts_to_db

# From the hit's start, as shares of the span, in the order of columns.EVOLUTION_FEATURES.
_LEVEL_WINDOWS = np.array([-0.2, -0.1, 0, 0.08, 0.24, 0.48, 1])
_BAND_WINDOWS = np.array([[-0.1, 0.2], [0.2, 1]])  # onset and coda
_EDGES_HZ = 1e3 * np.array(EVOLUTION_EDGES_KHZ)
_FEWEST_FOR_A_SPECTRUM = 8
_LEAD = 8  # samples before the start, over which a shape window fades in
_TINY = np.finfo(float).tiny

# In samples from the onset: 0, 16, 32, 64, …
_ENVELOPE_EDGES = np.append(0, 16 << np.arange(len(ENVELOPE_FEATURES)))
# In cycles per sample, a third of an octave apart, down from the Nyquist limit.
_THIRD_OCTAVES = 0.5 * 2 ** (-np.arange(len(BAND_FEATURES) + 1) / 3)
_FADE_IN = 16  # samples before the onset
_FADE_OUT_SHARE = 0.25  # of what follows the onset
_FRAME_SAMPLES = 2**17  # at a time, so that their transforms stay in the cache


def evolution(
    values: Array, offsets: Array, starts: Array, rates_hz: Array, volts: Array, span_s: float
) -> Array:
    """The RMS level in each window, then each band's share of the onset and the coda, in dB."""
    spans = span_s * rates_hz
    edges = np.rint(spans[:, None] * _LEVEL_WINDOWS).astype(np.int64)
    levels = _levels_db(values, offsets, starts, edges, volts)
    shares = np.full((len(_BAND_WINDOWS), len(_EDGES_HZ) - 1, len(starts)), np.nan)
    for rate_hz in np.unique(rates_hz):
        windows = np.rint(span_s * rate_hz * _BAND_WINDOWS).astype(int)
        for window, (first, end) in enumerate(windows):
            inside = (starts + first >= offsets[:-1]) & (starts + end <= offsets[1:])
            hits = np.flatnonzero(inside & (starts >= 0) & (rates_hz == rate_hz))
            if len(hits) and end - first >= _FEWEST_FOR_A_SPECTRUM:
                grid = _grid(int(end - first), rate_hz)
                powers = _band_powers(values, starts[hits] + first, starts[hits] + end, *grid)
                shares[window][:, hits] = powers.T / np.fmax(powers.sum(axis=1), _TINY)
    return np.concatenate([levels, *(10 * np.log10(np.where(shares > 0, shares, np.nan)))])


def first_octaves(
    values: Array, offsets: Array, starts: Array, marks: Marks, energies: Array
) -> Array:
    """The shape features: each octave's energy in each window, in dB re the hit's `energies`.

    For a window of N samples with the Fourier transform X, octave j has (2/N) Σₖ |Xₖ|² over
    N/2ʲ⁺¹ ≤ k < N/2ʲ. A hit counts as silent once it has ended, so its record may stop there or
    hold the next hit.
    """
    firsts, column = np.maximum(starts - _LEAD, offsets[:-1]), 0
    shares = np.full((len(starts), len(SHAPE_FEATURES)), np.nan, np.float32)
    for length in SHAPE_WINDOWS:
        taper, edges = _octave_grid(length)
        hits = np.flatnonzero((starts >= 0) & (marks.has_ended | (firsts + length <= offsets[1:])))
        powers = _band_powers(values, firsts[hits], marks.own_end[hits], taper, length, edges)
        powers /= length / 2 * energies[hits, None] + _TINY  # by Parseval's theorem
        shares[hits, column : column + powers.shape[1]] = powers[:, ::-1]
        column += powers.shape[1]
    shares[shares == 0] = np.nan
    return np.asarray(10 * np.log10(shares).T)


@cache
def _octave_grid(length: int) -> tuple[Array, Array]:
    """A taper that rises as sin² and falls as cos², and the first bin of each octave."""
    rise = np.sin(np.pi / 2 * (np.arange(_LEAD) + 0.5) / _LEAD)
    fall = np.cos(np.pi / 2 * np.arange(length - _LEAD) / (length - _LEAD))
    return (np.append(rise, fall) ** 2).astype(np.float32), 1 << np.arange(length.bit_length() - 1)


def _levels_db(values: Array, offsets: Array, starts: Array, edges: Array, volts: Array) -> Array:
    """The RMS between each two `edges`, which count samples from the hit's start."""
    edges = np.where(starts[:, None] < 0, -1, starts[:, None] + edges)
    return np.asarray(volts_to_db(np.sqrt(_mean_squares(values, offsets, edges)) * volts))


@kernel(fastmath={"reassoc", "contract"})
def _mean_squares(values: Array, offsets: Array, edges: Array) -> Array:
    squares = np.full((edges.shape[1] - 1, len(edges)), np.nan)
    for hit in range(len(edges)):
        for window in range(len(squares)):
            first, end = edges[hit, window], edges[hit, window + 1]
            if offsets[hit] <= first < end <= offsets[hit + 1]:
                part, total = values[first:end], 0.0
                for index in range(len(part)):
                    total += np.float64(part[index]) ** 2
                squares[window, hit] = total / len(part)
    return squares


def _band_powers(
    values: Array, firsts: Array, ends: Array, taper: Array, size: int, bins: Array
) -> Array:
    """The power between each two `bins` of the tapered windows, shaped (hits, bands)."""
    frames = np.zeros((len(firsts), size), np.float32)
    _fill(values, firsts, ends, taper, frames)
    return _add_bands(transformed(frames), bins) * size**2


@cache
def _grid(length: int, rate_hz: float) -> tuple[Array, int, Array]:
    """The Hann taper, the FFT's size, and the first bin at or above each band edge."""
    size = 1 << (length - 1).bit_length()
    bins = np.minimum(np.ceil(_EDGES_HZ * size / rate_hz), size // 2 + 1).astype(np.int64)
    return np.hanning(length).astype(np.float32), size, bins


@kernel(fastmath=True)
def _fill(values: Array, firsts: Array, ends: Array, taper: Array, frames: Array) -> None:
    for hit in range(len(firsts)):
        part, frame, total = values[firsts[hit] : ends[hit]][: len(taper)], frames[hit], 0.0
        for index in range(len(part)):
            total += part[index]
        mean = np.float32(total / len(part))
        for index in range(len(part)):
            frame[index] = (part[index] - mean) * taper[index]


@kernel(fastmath=True)
def _add_bands(transforms: Array, bins: Array) -> Array:
    powers = np.empty((len(transforms), len(bins) - 1))
    for hit in range(len(transforms)):
        for band in range(len(bins) - 1):
            parts, total = transforms[hit, 2 * bins[band] : 2 * bins[band + 1]], 0.0
            for index in range(len(parts)):
                total += np.float64(parts[index]) ** 2
            powers[hit, band] = total
    return powers


@kernel()
def rises(values: Array, offsets: Array, onsets: Array) -> Array:
    """The samples from each onset to the peak."""
    found = np.empty(len(onsets))
    for hit, onset in enumerate(onsets):
        found[hit] = peak_index(values[onset : offsets[hit + 1]]) if onset >= 0 else np.nan
    return found


def envelopes(values: Array, offsets: Array, onsets: Array, volts: Array) -> Array:
    """The RMS level in windows that double in length from the onset."""
    return _levels_db(values, offsets, onsets, _ENVELOPE_EDGES, volts)


def third_octaves(values: Array, offsets: Array, onsets: Array, wanted: Array) -> Array:
    """Each band's share of the power in dB, for the hits at the indices `wanted`.

    It is NaN if the record holds less than one of the band's cycles. One FFT spans the record from
    its onset. A fixed window has no onset, and is taken whole.
    """
    shares = np.full((len(onsets), len(BAND_FEATURES)), np.nan)
    firsts, lengths = np.maximum(onsets - _FADE_IN, offsets[:-1]), np.diff(offsets)
    sizes = 2 << np.frexp(lengths[wanted] - 1)[1].astype(np.int64)
    for size in np.unique(sizes).tolist():
        # Upwards from 0 Hz. Bin k reaches from k to k + 1, and the last is in no band.
        edges = np.r_[0, np.minimum(_THIRD_OCTAVES[::-1] * size + 0.5, size // 2), size // 2 + 1]
        bins, alike = edges.astype(np.int64), wanted[sizes == size]
        for hits in np.array_split(alike, -(-len(alike) // max(_FRAME_SAMPLES // size, 1))):
            frames = np.zeros((len(hits), size), np.float32)
            _fill_faded(values, firsts[hits], offsets[hits + 1], frames)
            whole = _add_bands(transforms := transformed(frames), bins)
            at_edges = abs(transforms.view(np.complex64)[:, bins[1:-1]]).astype(float) ** 2
            powers = whole[:, 1:-1] + np.diff(at_edges * (edges % 1)[1:-1])
            shares[hits] = powers[:, ::-1] / whole.sum(axis=1, keepdims=True)
    known = (shares > 0) & (_THIRD_OCTAVES[1:] * lengths[:, None] >= 1)
    return np.asarray(10 * np.log10(np.where(known, shares, np.nan)).T)


@kernel(fastmath=True)
def _fill_faded(values: Array, firsts: Array, ends: Array, frames: Array) -> None:
    """The mean is removed, and both ends fade by sin². The scale keeps float32 from overflowing."""
    for hit in range(len(firsts)):
        part, frame, total = values[firsts[hit] : ends[hit]], frames[hit], 0.0
        for index in range(len(part)):
            total += part[index]
        mean = np.float32(total / len(part))
        scale = np.float32(1 / max(abs(part[peak_index(part)]), 1e-30))
        for index in range(len(part)):
            frame[index] = (part[index] - mean) * scale
        fade_out = max(int(_FADE_OUT_SHARE * len(part)), 1)
        for place, way, length in ((0, 1, min(_FADE_IN, fade_out)), (len(part) - 1, -1, fade_out)):
            # sin² x = (1 − cos 2x) / 2, and each cosine follows from the two before.
            before = cosine = np.cos(np.pi / 2 / length)
            twice = 2 * np.cos(np.pi / length)
            for index in range(length):
                frame[place + way * index] *= (1 - cosine) / 2
                before, cosine = cosine, twice * cosine - before
