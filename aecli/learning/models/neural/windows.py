"""From waveforms of any length to the equal windows that the CNN sees."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.lib.stride_tricks import sliding_window_view

from aecli.records.signals import Waveforms
from aecli.records.tables import Array
from aecli.settings.train_cnn import (
    MOST_DECIMATION,
    MOST_WINDOW_SAMPLES,
    CnnSettings,
    WindowScaling,
)

_WANTED_SAMPLES = 256
_MOST_DEFAULT_SAMPLES = 1024
_SHORTEST_PERCENT = 5  # so many waveforms may end before the default window does
_KEPT_POWER = 0.8  # of the mean spectrum, which the default decimation must pass
_SPECTRUM_SAMPLES = 4096
_LONGEST_LEAD = 0.25  # of the window
_PADDING_ZEROS = 16  # a run of so many at either end of a record is not signal
_BACKGROUND_SAMPLES = 128
_SHIFT = 1 / 32  # of the window, either way
_CELLS = 2**16  # window samples in a batch


@dataclass(frozen=True)
class Window:
    """`samples` × `decimation` recorded samples, from `lead` of them before the trigger."""

    samples: Annotated[int, Meta(ge=2, le=MOST_WINDOW_SAMPLES)]
    decimation: Annotated[int, Meta(ge=1, le=MOST_DECIMATION)]
    lead: Annotated[int, Meta(ge=0, le=MOST_WINDOW_SAMPLES * MOST_DECIMATION)]


def choose_window(waveforms: Iterable[Waveforms], settings: CnnSettings) -> Window:
    """Complete the settings with a window that nearly all of `waveforms` fill."""
    before, after, spectrum = [], [], np.zeros(_SPECTRUM_SAMPLES // 2 + 1)
    for volts, trigger in _records(waveforms):
        before.append(max(trigger, 0))
        after.append(len(volts) - trigger)
        head = volts[max(trigger, 0) :][:_SPECTRUM_SAMPLES]
        if len(head) and np.ptp(head) > 0:
            power = np.abs(np.fft.rfft(head - head.mean(), _SPECTRUM_SAMPLES)) ** 2
            spectrum += power / power.sum()
    lead, tail = np.percentile([before, after], _SHORTEST_PERCENT, axis=1, method="lower")
    span = int(min(lead + tail, max(tail, 1) / (1 - _LONGEST_LEAD)))

    band = np.searchsorted(spectrum.cumsum(), _KEPT_POWER * spectrum.sum()) + 1
    allowed = min(len(spectrum) // int(band), MOST_DECIMATION)
    wanted = span // (settings.window_samples or _WANTED_SAMPLES)
    decimation = settings.decimation or max(min(wanted, allowed), 1)
    # Pooling would drop the part of a step.
    steps = min(span // decimation, _MOST_DEFAULT_SAMPLES) / settings.shortest_window
    samples = settings.window_samples or max(round(steps), 1) * settings.shortest_window
    return Window(samples, decimation, int(min(lead, _LONGEST_LEAD * samples * decimation)))


def cut_windows(waveforms: Iterable[Waveforms], window: Window) -> Iterator[Array]:
    """Windows in volts with no offset, as float32 (waveforms, samples), in batches."""
    span, rows = window.samples * window.decimation, []
    for volts, trigger in _records(waveforms):
        rows.append(_stretch(volts, trigger - window.lead, span))
        if len(rows) * window.samples >= _CELLS:
            yield _decimated(rows, window.decimation)
            rows = []
    if rows:
        yield _decimated(rows, window.decimation)


def _records(waveforms: Iterable[Waveforms]) -> Iterator[tuple[Array, int]]:
    """Each waveform in volts without its padding, and the index of its trigger."""
    for batch in waveforms:
        for index in range(len(batch)):
            volts, trigger = batch.volts(index), int(batch.pretrigger[index])
            finite = np.isfinite(volts)
            if not finite.all():
                volts[~finite] = 0
            if (signal := volts != 0).any():
                first, last = (
                    run if (run := int(side.argmax())) >= _PADDING_ZEROS else 0
                    for side in (signal, signal[::-1])
                )
                volts, trigger = volts[first : len(volts) - last], trigger - first
            yield volts, trigger


def _stretch(volts: Array, start: int, span: int) -> Array:
    """volts[start:start + span], with the record's quietest part where it has no samples.

    Zeros there would tell the network how long the record happened to be.
    """
    if start >= 0 and start + span <= len(volts):
        return volts[start : start + span].copy()
    if len(volts) == 0:
        return np.zeros(span)
    size = min(_BACKGROUND_SAMPLES, -(-len(volts) // 4))
    parts = volts[: len(volts) // size * size].reshape(-1, size)
    quietest = parts[np.square(parts - volts.mean()).sum(axis=1).argmin()]
    stretch = np.resize(np.concatenate([quietest, quietest[::-1]]), span)
    present = volts[max(start, 0) : max(start + span, 0)]
    stretch[max(-start, 0) :][: len(present)] = present
    return stretch


def _decimated(rows: list[Array], decimation: int) -> Array:
    windows = np.stack(rows)
    windows -= windows.mean(axis=1, keepdims=True)
    if decimation > 1:
        from scipy.signal import resample_poly

        windows = resample_poly(windows, 1, decimation, axis=1)
    return windows.astype(np.float32)


def typical_level(windows: Array) -> float:
    """The median RMS, in volts, of the windows that are not flat."""
    levels = windows.std(axis=1, dtype=float)
    return float(np.median(levels[levels > 0])) if levels.any() else 1.0


def augmented(windows: Array, random: np.random.Generator) -> Array:
    """Each window shifted a little, and every other one or so upside down."""
    count, samples = windows.shape
    reach = int(samples * _SHIFT)
    views = sliding_window_view(np.pad(windows, ((0, 0), (reach, reach)), "reflect"), samples, 1)
    shifted = views[np.arange(count), random.integers(2 * reach + 1, size=count)]
    return np.asarray(shifted * random.choice(np.array([-1, 1], np.float32), (count, 1)))


def with_noise(windows: Array, snr_db: float | None, random: np.random.Generator) -> Array:
    """Add white noise `snr_db` below each window's zero-mean power; None for no noise."""
    if snr_db is None or snr_db == np.inf:
        return windows
    level = windows.std(axis=1, keepdims=True) * np.float32(10 ** (-snr_db / 20))
    return np.asarray(windows + level * random.standard_normal(windows.shape, np.float32))


def scaled(windows: Array, scaling: WindowScaling, level_v: float) -> Array:
    """v / `level_v`, its asinh, or each window from 0 to 1."""
    if scaling != "min-max":
        linear = np.asarray(windows / np.float32(level_v))
        return linear if scaling == "linear" else np.asarray(np.arcsinh(linear))
    lowest, extent = windows.min(axis=1, keepdims=True), np.ptp(windows, axis=1, keepdims=True)
    return np.asarray((windows - lowest) / np.where(extent > 0, extent, 1))
