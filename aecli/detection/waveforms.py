"""What stored waveforms show of their digitiser: its DC offset, clipping and record length."""

from dataclasses import replace

import numpy as np

from aecli.columns import HIT_SAMPLES, PRETRIGGER_SAMPLES, RECORD_SAMPLES
from aecli.records.meta import Detection
from aecli.records.signals import Hits, Waveforms
from aecli.records.tables import Array, Table, numbers

# A median counts as an offset only above this share of the median deviation. A smaller one may
# belong to the signal, whose positive and negative half-waves are not equal.
_CLEAR_OFFSET = 0.5
_ONE_SIDED = 0.55  # medians are slow, so they are taken only if this share is on one side of zero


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
    for rows, records in waveforms.by_length(np.flatnonzero(uncut & waveforms.usable())):
        zeros[rows] = _baselines(records, zeros[rows])
    return Hits(hits.table, replace(waveforms, zero_count=zeros))


def _baselines(records: Array, zeros: Array) -> Array:
    """Each record's median if it is clearly off its zero, and else that zero."""
    kind = np.result_type(records, np.float32)
    sides = (compare(records, zeros.astype(kind)[:, None]) for compare in (np.greater, np.less))
    above, below = (np.bitwise_count(np.packbits(side, axis=1)).sum(axis=1) for side in sides)
    rows = np.flatnonzero(np.maximum(above, below) > _ONE_SIDED * records.shape[1])
    values = records[rows].astype(kind)
    medians = _medians(values)
    values -= medians.astype(kind)[:, None]
    clear = abs(medians - zeros[rows]) > _CLEAR_OFFSET * _medians(np.abs(values, out=values))
    zeros[rows[clear]] = medians[clear]
    return zeros


def _medians(values: Array) -> Array:
    """Sorts the rows in place, which NumPy does several times as fast as `np.median`."""
    values.sort(axis=1)
    size = values.shape[1]
    return np.asarray(values[:, (size - 1) // 2 : size // 2 + 1].mean(axis=1), float)


def record_lengths(table: Table, waveforms: Waveforms) -> Table:
    """The pre-trigger and length of each hit's record as the instrument stored it, or NaN.

    A waveform that detect-hits cut from a recording has no fixed length, so its length is NaN.
    """
    stored = np.where(waveforms.lengths > 0, 1, np.nan)
    own = {
        PRETRIGGER_SAMPLES: waveforms.pretrigger * stored,
        RECORD_SAMPLES: waveforms.lengths * stored * (np.nan if HIT_SAMPLES in table else 1),
    }
    return {name: table.get(name, values) for name, values in own.items()}


def reaches(samples: Array, starts: Array, stops: Array, ends: tuple[float, float]) -> Array:
    """Whether each stretch reaches one of the converter's limits, which are `ends`.

    The stretches must be in order, and none may be empty.
    """
    edges = np.column_stack([starts, stops]).ravel()
    edges = edges[edges < len(samples)]
    lowest, highest = np.fmin.reduceat(samples, edges), np.fmax.reduceat(samples, edges)
    return np.asarray((lowest <= ends[0]) | (highest >= ends[1]))[::2]


def type_ends(dtype: np.dtype[np.generic]) -> tuple[float, float]:
    """The values at which samples of this type clip, if the converter's are not known."""
    if dtype.kind == "f":
        return -np.inf, np.inf
    return np.iinfo(dtype.str).min, np.iinfo(dtype.str).max
