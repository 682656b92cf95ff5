"""The DC offset of waveforms that come from a plain digitiser."""

from dataclasses import replace

import numpy as np

from aecli.records.detection import Detection
from aecli.records.signals import Hits
from aecli.records.tables import Array, numbers

# Of the median deviation. A smaller median may be the signal's own: its half-waves are not equal.
_CLEAR_OFFSET = 0.5
_ONE_SIDED = 0.55  # a clear offset puts more samples to one side; counting them spares the medians


def remove_offsets(hits: Hits, detection: Detection | None) -> Hits:
    """The hits, with the zero of each waveform that has a DC offset moved to its median.

    Windows, and hits with a threshold, are left alone: detection has already removed their offset.
    """
    waveforms = hits.waveforms
    if waveforms is None or (detection and detection.method == "windows"):
        return hits
    uncut = np.isnan(numbers(hits.table, "threshold_v"))
    if not uncut.any():
        return hits
    zeros = waveforms.zero_count.copy()
    for row in np.flatnonzero(uncut & waveforms.usable()).tolist():
        zeros[row] = _baseline(waveforms.counts(row), zeros[row])
    return Hits(hits.table, replace(waveforms, zero_count=zeros))


def _baseline(samples: Array, zero: float) -> float:
    """The median if it is clearly off `zero`, and else `zero`."""
    one_side = max(np.count_nonzero(samples > zero), np.count_nonzero(samples < zero))
    if one_side <= _ONE_SIDED * len(samples):
        return zero
    median = float(np.median(samples))
    clear = abs(median - zero) > _CLEAR_OFFSET * np.median(abs(samples - median))
    return median if clear else zero
