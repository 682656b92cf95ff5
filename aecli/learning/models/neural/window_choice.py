"""Choosing the CNN's window, so that it shows the hit and not how the hit was recorded.

The window starts at a fixed distance from the hit's own start, and uses only as much of a record as
every specimen has. So neither the pre-trigger nor the length of the records can be learnt.
"""

import numpy as np

from aecli.learning.models.neural.windows import Window, pick_onset, unpadded
from aecli.records.examples import Examples, Groups
from aecli.records.tables import Array
from aecli.settings.models import MOST_DECIMATION, CnnSettings

_SURVEYED_HITS = 1000
_FEWEST_OF_A_SPECIMEN = 3
_WANTED_SAMPLES = 256
_MOST_DEFAULT_SAMPLES = 1024
_SHORTEST_PERCENT = 5  # so many records may end before the default window does
_KEPT_POWER = 0.8  # of the mean spectrum, which the default decimation must pass
_SPECTRUM_SAMPLES = 4096
_LONGEST_LEAD = 0.25  # of the window


def choose_window(training: Examples, settings: CnnSettings) -> Window:
    """Complete the settings from some waveforms of each training specimen."""
    some = _some_of_each_specimen(training)
    places, spectrum = [], np.zeros(_SPECTRUM_SAMPLES // 2 + 1)
    for volts, trigger in unpadded(some.waveforms()):
        places.append((max(trigger, 0), pick_onset(volts), len(volts)))
        spectrum += _power_shares(volts[max(trigger, 0) :][:_SPECTRUM_SAMPLES])
    triggers, onsets, lengths = np.transpose(places)

    lead, tail = _around(triggers, lengths, some.specimens)
    picked = False
    if lead == 0 and not settings.window_samples:
        # Records with no stated pre-trigger may still have one, and their onsets show it. Onsets
        # that are scattered over most of the record, as in windows of a long signal, show none.
        before, after = _around(onsets, lengths, some.specimens)
        if picked := 2 * (before + after) > tail:
            lead, tail = before, after
    span = int(min(lead + tail, max(tail, 1) / (1 - _LONGEST_LEAD)))

    wanted = span // (settings.window_samples or _WANTED_SAMPLES)
    decimation = settings.decimation or max(min(wanted, _most_decimation(spectrum)), 1)
    # Whole steps of the last block, since pooling would drop the part of one.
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
