"""The DC offset of waveforms that come from a plain digitiser."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from aecli.records.signals import Hits, Meta
from aecli.records.tables import Array, numbers

log = logging.getLogger(__name__)

# Of the median deviation. A smaller median may be the signal's own: its half-waves are not equal.
_CLEAR_OFFSET = 0.5
_ONE_SIDED = 0.55  # a clear offset puts more samples to one side; counting them spares the medians


def without_offsets(batches: Iterable[Hits], meta: Meta, quiet: bool = False) -> Iterator[Hits]:
    """The hits, with the zero of each waveform that has a DC offset moved to its median.

    A hit with a threshold was cut by an instrument or by detect-hits, as a window was, and has
    lost its offset there.
    """
    moved = 0
    for hits in batches:
        waveforms = hits.waveforms
        if waveforms is None or meta.detection.get("method") == "windows":
            yield hits
            continue
        uncut, zeros = np.isnan(numbers(hits.table, "threshold_v")), waveforms.zero_count.copy()
        for row in np.flatnonzero(uncut & waveforms.usable()).tolist() if uncut.any() else ():
            zeros[row] = _baseline(waveforms.counts(row), zeros[row])
        moved += int(np.count_nonzero(uncut & (zeros != waveforms.zero_count)))
        yield Hits(hits.table, replace(waveforms, zero_count=zeros))
    if moved and not quiet:
        log.info(f"The DC offset of {moved:,} waveform(s) is removed.")


def _baseline(samples: Array, zero: float) -> float:
    """The median if it is clearly off `zero`, and else `zero`."""
    one_side = max(np.count_nonzero(samples > zero), np.count_nonzero(samples < zero))
    if one_side <= _ONE_SIDED * len(samples):
        return zero
    median = float(np.median(samples))
    clear = abs(median - zero) > _CLEAR_OFFSET * np.median(abs(samples - median))
    return median if clear else zero
