"""The input range of a Mistras system, which its files do not reliably state.

The hit table's amplitudes are calibrated, so the range is the one at which the waveforms agree.
"""

import logging

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table
from aecli.units import volts_to_db

log = logging.getLogger(__name__)

_RANGES_V = (10.0, 5.0, 2.5, 2.0, 1.0)
_TOLERANCE_DB = 1.0  # around the middle of the step to which the instrument rounds down
_LEAST_SHARE = 1 / 3  # a decimated waveform may miss its peak


def input_range(table: Table, per_volt: Waveforms, stated_v: float, given: bool) -> float | None:
    """The range in volts, or None if the hits cannot settle it and a scale is `given`.

    `per_volt` are the waveforms of the hits in `table`, scaled as if the range were ±1 V.
    """
    errors_db = _amplitude_errors_db(table, per_volt)
    ranges = np.array([stated_v, *_RANGES_V])
    agreeing = np.abs(errors_db + 20 * np.log10(ranges)[:, np.newaxis]) <= _TOLERANCE_DB
    votes = agreeing.sum(axis=1)
    if len(errors_db) and votes.max() >= _LEAST_SHARE * len(errors_db):
        return float(ranges[votes.argmax()])
    if given:
        return None
    if len(errors_db):
        finding = "its waveforms agree with its hits' amplitudes at no usual input range"
        raise AecliError(finding, "Give --volts-per-count, and check --gain-db")
    log.warning(f"No hit has an amplitude to check the waveforms' range of ±{stated_v:g} V by.")
    return stated_v


def _amplitude_errors_db(table: Table, waveforms: Waveforms) -> Array:
    """Waveform minus instrument, for the hits whose peak lies inside their waveform."""
    missing = np.full(len(waveforms), np.nan)
    rate, start = waveforms.sample_rate_hz, waveforms.pretrigger
    peak_stored = ~(start + table.get("rise_time_s", missing) * rate >= waveforms.lengths)
    ends = np.fmin(start + (table.get("duration_s", missing) + 2e-6) * rate, waveforms.lengths)
    rows = np.flatnonzero(peak_stored & (ends >= 1) & (start >= 0))
    peaks = [np.abs(waveforms.volts(row)[: int(ends[row])]).max() for row in rows.tolist()]
    errors = volts_to_db(peaks) - (table.get("amplitude_db", missing)[rows] + 0.5)
    return np.asarray(errors[np.isfinite(errors)])
