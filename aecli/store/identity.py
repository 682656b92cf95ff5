"""The identity of a hit, by which a model knows what it was trained on."""

import numpy as np

from aecli.columns import is_feature
from aecli.records.signals import Hits
from aecli.records.tables import Array, is_text

_PROBES = 32


def hit_ids(hits: Hits, first_row: int) -> Array:
    """A 64-bit hash of each hit's time, channel, instrument values and waveform.

    It leaves out file and specimen names, so that a renamed copy is still recognised. Rows of a
    table may be alike by chance. So where they lack a time or any known feature, their other
    numbers count too, and without a time their row number.
    """
    ids, featureless = np.zeros(len(hits), np.uint64), np.ones(len(hits), bool)
    for name in sorted(hits.table):
        column = hits.table[name]
        if (name in ("time_s", "channel") or is_feature(name)) and not is_text(column):
            ids = _mix(ids, column)
            featureless &= np.isnan(column) | (not is_feature(name))
    untimed = np.isnan(hits.table["time_s"])
    anonymous = untimed | featureless
    if (waveforms := hits.waveforms) is not None and len(waveforms.samples):
        lengths = waveforms.lengths
        anonymous &= lengths == 0
        for probe in range(_PROBES):
            where = waveforms.offsets[:-1] + lengths * probe // _PROBES
            ids = _mix(
                ids, np.where(lengths > 0, waveforms.samples.take(where, mode="clip"), np.nan)
            )
    if anonymous.any():
        for name in sorted(hits.table):
            if not is_text(column := hits.table[name]):
                ids = _mix(ids, np.where(anonymous, column, np.nan))
        ids = _mix(ids, np.where(anonymous & untimed, first_row + np.arange(len(ids)), np.nan))
    return ids


def _mix(ids: Array, values: Array) -> Array:
    """One round of SplitMix64 over the values that are not missing."""
    values = values.astype(float)
    mixed = (ids ^ values.view(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.where(np.isnan(values), ids, mixed ^ (mixed >> np.uint64(31)))
