"""Picks as columns of a table of hits, on the test's clock.

Hits with no clock have no `time_s`. Their onsets count from the record's trigger, which is its
first sample unless the source has a pre-trigger.
"""

import numpy as np

from aecli.columns import TRIGGER_OFFSET
from aecli.events.picking import Picks, pick_between, pick_waveforms
from aecli.records.signals import Waveforms, trigger_time_s
from aecli.records.tables import Array, Table, numbers

ONSET_COLUMNS = ("onset_time_s", "onset_error_s", "first_motion_v")
TRIGGER_COLUMNS = ("time_s", TRIGGER_OFFSET, "threshold_v")  # what picking reads of a hit
_MARGIN = 8  # samples by which a window is widened, for the picker's filters


def onsets(hits: Table, waveforms: Waveforms) -> Table:
    return _as_columns(pick_waveforms(waveforms, numbers(hits, "threshold_v")), hits, waveforms)


def onsets_near(hits: Table, waveforms: Waveforms, expected_s: Array, within_s: Array) -> Table:
    """The onsets that are found within `within_s` of where they are expected."""
    rate_hz = np.nan_to_num(waveforms.sample_rate_hz)
    middle = waveforms.pretrigger + (expected_s - trigger_time_s(hits)) * rate_hz
    half = within_s * rate_hz + _MARGIN
    earliest, latest = np.clip([middle - half, middle + half], -1, waveforms.lengths)
    return _as_columns(pick_between(waveforms, earliest, latest), hits, waveforms)


def _as_columns(picks: Picks, hits: Table, waveforms: Waveforms) -> Table:
    rate_hz = waveforms.sample_rate_hz
    onset_s = trigger_time_s(hits) + (picks.onset - waveforms.pretrigger) / rate_hz
    values = onset_s, picks.error / rate_hz, picks.first_motion_v
    return dict(zip(ONSET_COLUMNS, values, strict=True))


def peak_amplitudes_v(waveforms: Waveforms) -> Array:
    """Each waveform's greatest distance from its mean, or NaN if it is missing."""
    peaks, filled = np.full(len(waveforms), np.nan), waveforms.lengths > 0
    if filled.any():
        samples, starts = waveforms.samples, waveforms.offsets[:-1][filled]
        mean = np.add.reduceat(samples, starts, dtype=float) / waveforms.lengths[filled]
        highest, lowest = np.maximum.reduceat(samples, starts), np.minimum.reduceat(samples, starts)
        peaks[filled] = np.maximum(highest - mean, mean - lowest)
    return np.where(waveforms.usable(), peaks * abs(waveforms.volts_per_count), np.nan)
