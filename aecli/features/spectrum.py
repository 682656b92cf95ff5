"""Power spectra on a grid that does not depend on the length of the hit or its record."""

from typing import NamedTuple

import numpy as np

from aecli.compiled import kernel, quick_log
from aecli.features.time_domain import Marks, peak_index
from aecli.records.tables import Array

_FADE_SHARE = 4  # frames fade in and out over their length divided by this
_LEAST_SHARE = np.float32(1e-30)  # of the power in one bin: keeps its logarithm finite


class SpectrumShape(NamedTuple):
    """The measures of each spectrum, with frequencies in bins."""

    peak: Array
    centroid: Array
    central2: Array
    central3: Array
    central4: Array
    rolloff: Array
    entropy: Array
    flatness: Array


def hit_spectra(values: Array, marks: Marks, size: int) -> Array:
    """Each bin's share of the power of each hit, shaped (hits, size / 2 + 1).

    The hit, less its mean, fades in before its first crossing and out after its last. It is cut
    into frames that cross-fade with constant power, so each of its samples counts equally.
    """
    fade = size // _FADE_SHARE
    lengths = marks.loud_last + 1 - marks.loud_first
    bounds = np.append(0, np.cumsum(-(-(lengths + fade) // (size - fade))))
    frames = np.empty((bounds[-1], size), np.float32)
    ramp = np.sin(np.pi / 2 * (np.arange(fade) + 0.5) / fade).astype(np.float32)
    _fill_hit_frames(values, marks, ramp, bounds, frames)
    return _shares(transformed(frames), bounds)


def record_spectra(values: Array, offsets: Array, peaks: Array, size: int) -> Array:
    """As `hit_spectra`, but as Mistras does it: adjoining Hamming blocks over the whole record."""
    bounds = np.append(0, np.cumsum(-(-np.diff(offsets) // size)))
    frames = np.zeros((bounds[-1], size), np.float32)
    _fill_record_frames(values, offsets, peaks, bounds * size, frames.reshape(-1))
    frames *= np.hamming(size).astype(np.float32)
    return _shares(transformed(frames), bounds)


def transformed(frames: Array) -> Array:
    """The FFT of each row, divided by its length. Real and imaginary parts alternate."""
    # With no `norm`, NumPy takes seven times as long. SciPy's FFT is as fast, but slow to import.
    return np.fft.rfft(frames, norm="forward").view(np.float32)


@kernel(fastmath=True)
def _fill_hit_frames(
    values: Array, marks: Marks, ramp: Array, bounds: Array, frames: Array
) -> None:
    size, fade, fall = frames.shape[1], len(ramp), ramp[::-1].copy()
    for hit in range(len(bounds) - 1):
        begin, finish = marks.loud_first[hit] - fade, marks.loud_last[hit] + 1
        low, high = max(begin, marks.own_first[hit]), min(finish + fade, marks.own_end[hit])
        span, total = values[low:high], 0.0
        for index in range(len(span)):
            total += span[index]
        mean = np.float32(total / len(span))
        scale = np.float32(1 / max(abs(values[marks.peak[hit]]), 1e-30))
        for number in range(bounds[hit + 1] - bounds[hit]):
            frame, start = frames[bounds[hit] + number], begin + number * (size - fade)
            frame[:] = 0
            source = values[max(start, low) : min(start + size, high)]
            target = frame[max(low - start, 0) :]
            for index in range(len(source)):
                target[index] = (source[index] - mean) * scale
            # The last frame fades out with the hit, the others at their own end.
            ending = frame[min(finish - start, size - fade) :]
            for index in range(fade):
                frame[index] *= ramp[index]
            for index in range(fade):
                ending[index] *= fall[index]


@kernel()
def _fill_record_frames(
    values: Array, offsets: Array, peaks: Array, starts: Array, out: Array
) -> None:
    for hit in range(len(peaks)):
        record, target = values[offsets[hit] : offsets[hit + 1]], out[starts[hit] :]
        scale, varies = np.float32(1 / max(abs(values[peaks[hit]]), 1e-30)), False
        for index in range(len(record)):
            target[index] = record[index] * scale
            varies |= record[index] != record[0]
        if not varies:
            target[: len(record)] = 0


@kernel(fastmath={"reassoc", "contract"})
def _shares(transforms: Array, bounds: Array) -> Array:
    """Add up the power of each hit's frames and scale it to sum to 1. Silence gives NaN."""
    bins = transforms.shape[1] // 2
    shares = np.empty((len(bounds) - 1, bins), np.float32)
    for hit in range(len(shares)):
        power, total = shares[hit], np.float32(0)
        for frame in range(bounds[hit], bounds[hit + 1]):
            parts, further = transforms[frame], frame > bounds[hit]
            for index in range(bins):
                real, imaginary = parts[np.uint64(2 * index)], parts[np.uint64(2 * index + 1)]
                square = real * real + imaginary * imaginary
                power[index] = power[index] + square if further else square
                total += square
        scale = np.float32(1) / total
        for index in range(bins):
            power[index] = power[index] * scale + _LEAST_SHARE
    return shares


@kernel(fastmath={"reassoc", "contract"})
def describe(shares: Array, rolloff: float) -> Array:
    """The fields of `SpectrumShape` as rows, with a column per spectrum."""
    count, bins = shares.shape
    shapes = np.full((8, count), np.nan)
    grid = np.arange(bins).astype(np.float32)
    for hit in range(count):
        share = shares[hit]
        if np.isnan(share[0]):
            continue
        centroid = entropy = log_sum = central2 = central3 = central4 = np.float32(0)
        for index in range(bins):
            centroid += share[index] * grid[index]
            log = np.float32(quick_log(share[index]))
            entropy -= share[index] * log
            log_sum += log
        for index in range(bins):
            distance = grid[index] - centroid
            weighted = share[index] * distance * distance
            central2 += weighted
            central3 += weighted * distance
            central4 += weighted * distance * distance
        below, edge = 0.0, bins - 1
        for index in range(bins):
            below += share[index]
            if below > rolloff:
                edge = index
                break
        shapes[0, hit], shapes[1, hit], shapes[2, hit] = peak_index(share), centroid, central2
        shapes[3, hit], shapes[4, hit], shapes[5, hit] = central3, central4, edge
        shapes[6, hit], shapes[7, hit] = entropy / np.log(bins), np.exp(log_sum / bins) * bins
    return shapes


def magnitude_centroids(shares: Array) -> Array:
    """Mistras' centroid, in bins: weighted by magnitude, and without the Nyquist bin."""
    magnitudes = np.sqrt(shares[:, :-1], dtype=float)
    return np.asarray(magnitudes @ np.arange(magnitudes.shape[1]) / magnitudes.sum(axis=1))


@kernel(fastmath={"reassoc"})
def partial_powers(shares: Array, rates_hz: Array, edges_hz: Array) -> Array:
    """Each band's share of the power, shaped (bands, hits). A band with no bin is NaN."""
    top = shares.shape[1] - 1
    powers = np.empty((len(edges_hz) - 1, len(shares)))
    for hit in range(len(shares)):
        for band in range(len(powers)):
            low = int(min(2 * top * edges_hz[band] / rates_hz[hit], top))
            high = int(min(2 * top * edges_hz[band + 1] / rates_hz[hit], top))
            inside, total = shares[hit, low:high], 0.0
            for index in range(len(inside)):
                total += inside[index]
            powers[band, hit] = total if high > low else np.nan
    return powers
