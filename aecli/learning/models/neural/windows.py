"""From waveforms of any length to the equal windows that the CNN sees.

A window should show the hit, and not how it was recorded. So it starts at a fixed distance from
the hit's own start, and uses only as much of a record as every specimen has. Then neither the
pre-trigger nor the length of the records can be learnt.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from aecli.records.examples import Examples, Groups
from aecli.records.signals import Waveforms
from aecli.records.tables import Array
from aecli.settings.models import MOST_DECIMATION, MOST_WINDOW_SAMPLES, CnnSettings, WindowScaling

_PADDING_ZEROS = 16  # this many zeros in a row at either end of a record are taken for padding
_BACKGROUND_SAMPLES = 128
_ONSET_LEVEL = 0.1  # the onset's amplitude, as a share of the peak
_ONSET_OVER_BACKGROUND = 3  # the onset's power is at least this multiple of the background's
_CELLS = 2**15  # window samples in a batch

_SURVEYED_HITS = 1000
_FEWEST_OF_A_SPECIMEN = 3
_WANTED_SAMPLES = 256
_MOST_DEFAULT_SAMPLES = 1024
_SHORTEST_PERCENT = 5  # this percentage of the records may end before the default window does
_KEPT_POWER = 0.8  # the share of the mean spectrum's power that the default decimation must keep
_SPECTRUM_SAMPLES = 4096
_LONGEST_LEAD = 0.25  # the largest share of the window that may lie before the hit's start


@dataclass(frozen=True)
class Window:
    """A span of `samples` × `decimation` recorded samples. It begins `lead` before the hit's start.

    The start is the trigger or, if `picked`, the picked onset. If `reach` is given, only that many
    samples are taken from the record, and background fills the rest of the window.
    """

    samples: Annotated[int, Meta(ge=2, le=MOST_WINDOW_SAMPLES)]
    decimation: Annotated[int, Meta(ge=1, le=MOST_DECIMATION)]
    lead: Annotated[int, Meta(ge=0, le=MOST_WINDOW_SAMPLES * MOST_DECIMATION)]
    reach: Annotated[int, Meta(ge=1)] | None = None
    picked: bool = False

    @property
    def batch(self) -> int:
        """How many windows are cut at once."""
        return -(-_CELLS // self.samples)


def cut_windows(waveforms: Iterable[Waveforms], window: Window) -> Iterator[Array]:
    """Windows in volts with no offset, as float32 (waveforms, samples), in batches."""
    span, rows = window.samples * window.decimation, []
    for volts, trigger in _unpadded(waveforms):
        first = (pick_onset(volts) if window.picked else trigger) - window.lead
        if window.reach:
            volts, first = volts[max(first, 0) : max(first + window.reach, 0)], min(first, 0)
        rows.append(_stretch(volts, first, span))
        if len(rows) == window.batch:
            yield _decimated(rows, window.decimation)
            rows = []
    if rows:
        yield _decimated(rows, window.decimation)


def _unpadded(waveforms: Iterable[Waveforms]) -> Iterator[tuple[Array, int]]:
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


def pick_onset(volts: Array) -> int:
    """Hinkley's criterion: the k before the peak at which Σ (v² − p) over v[:k] is least.

    The power p is 20 dB below the peak, or higher if the background requires it. The length of the
    background before the hit does not affect p, and so does not affect the pick.
    """
    if len(volts) == 0:
        return 0
    power = np.square(volts - np.median(volts))
    background = _ONSET_OVER_BACKGROUND * _quietest_part(volts).var()
    level = max(_ONSET_LEVEL**2 * power.max(), background)
    if power.max() <= level:  # a steady signal has no onset
        return 0
    return int(np.r_[0, np.cumsum(power[: power.argmax()] - level)].argmin())


def _quietest_part(volts: Array) -> Array:
    """The weakest of the record's pieces of 128 samples, or of its quarters if it is short."""
    size = min(_BACKGROUND_SAMPLES, -(-len(volts) // 4))
    parts = volts[: len(volts) // size * size].reshape(-1, size)
    return np.asarray(parts[np.square(parts - volts.mean()).sum(axis=1).argmin()])


def _stretch(volts: Array, start: int, span: int) -> Array:
    """volts[start:start + span]. Where the record has no samples, its quietest part is repeated.

    Zeros there would tell the network how long the record happened to be.
    """
    if start >= 0 and start + span <= len(volts):
        return volts[start : start + span].copy()
    if len(volts) == 0:
        return np.zeros(span)
    quietest = _quietest_part(volts)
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


def scaled(windows: Array, scaling: WindowScaling, level_v: float) -> Array:
    """v / `level_v`, its asinh, or each window from 0 to 1."""
    if scaling != "min-max":
        linear = np.asarray(windows / np.float32(level_v))
        return linear if scaling == "linear" else np.asarray(np.arcsinh(linear))
    lowest, extent = windows.min(axis=1, keepdims=True), np.ptp(windows, axis=1, keepdims=True)
    return np.asarray((windows - lowest) / np.where(extent > 0, extent, 1))


def choose_window(training: Examples, settings: CnnSettings) -> Window:
    """The window that the settings ask for, completed from some waveforms of each specimen."""
    some = _some_of_each_specimen(training)
    places, spectrum = [], np.zeros(_SPECTRUM_SAMPLES // 2 + 1)
    for volts, trigger in _unpadded(some.waveforms()):
        places.append((max(trigger, 0), pick_onset(volts), len(volts)))
        spectrum += _power_shares(volts[max(trigger, 0) :][:_SPECTRUM_SAMPLES])
    triggers, onsets, lengths = np.transpose(places)

    lead, tail = _around(triggers, lengths, some.specimens)
    picked = False
    if lead == 0 and not settings.window_samples:
        # Records with no stated pre-trigger may still have one, and their onsets show it. They
        # are ignored if they scatter over most of the record, as in pieces of a long signal.
        before, after = _around(onsets, lengths, some.specimens)
        if picked := 2 * (before + after) > tail:
            lead, tail = before, after
    span = int(min(lead + tail, max(tail, 1) / (1 - _LONGEST_LEAD)))

    wanted = span // (settings.window_samples or _WANTED_SAMPLES)
    decimation = settings.decimation or max(min(wanted, _most_decimation(spectrum)), 1)
    # Round to whole time steps of the last block, since pooling would drop an incomplete step.
    steps = min(span // decimation, _MOST_DEFAULT_SAMPLES) / settings.shortest_window
    samples = settings.window_samples or max(round(steps), 1) * settings.shortest_window
    lead = int(min(lead, _LONGEST_LEAD * samples * decimation))
    overhangs = lead + tail < samples * decimation and not settings.window_samples
    return Window(samples, decimation, lead, max(lead + tail, 1) if overhangs else None, picked)


def _some_of_each_specimen(training: Examples) -> Examples:
    most = max(_SURVEYED_HITS // len(training.specimens), _FEWEST_OF_A_SPECIMEN)
    rows = [own[:: -(-len(own) // most)] for own in training.specimens.members()]
    return training.take(np.sort(np.concatenate(rows)))


def _around(starts: Array, lengths: Array, specimens: Groups) -> tuple[int, int]:
    """The samples before and after `starts` that nearly all records have, in every specimen."""

    def common(samples: Array) -> int:
        typical = (np.median(samples[own]) for own in specimens.members())
        return int(min(np.percentile(samples, _SHORTEST_PERCENT, method="lower"), *typical))

    return common(starts), common(lengths - starts)


def _power_shares(volts: Array) -> Array | float:
    """The power spectrum with a sum of 1, so that a loud hit counts no more than a weak one."""
    if len(volts) == 0 or np.ptp(volts) == 0:
        return 0.0
    power = np.abs(np.fft.rfft(volts - volts.mean(), _SPECTRUM_SAMPLES)) ** 2
    return np.asarray(power / power.sum())


def _most_decimation(spectrum: Array) -> int:
    band = np.searchsorted(spectrum.cumsum(), _KEPT_POWER * spectrum.sum()) + 1
    return min(len(spectrum) // int(band), MOST_DECIMATION)
