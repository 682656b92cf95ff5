"""An event's amplitude and mechanism, from its hits. Event i has those from `first[i]` on."""

import numpy as np

from aecli.records.tables import Array

REFERENCE_M = 0.010
_NEAREST_M = 0.003  # a source cannot be nearer to a sensor than the sensor's own radius
_FEWEST_POLARITIES = 3


def _mean(values: Array, first: Array) -> tuple[Array, Array]:
    """Each event's mean over the values that are not NaN, and their number."""
    count = np.add.reduceat(np.isfinite(values), first, dtype=np.int32)
    return np.add.reduceat(np.nan_to_num(values), first) / np.where(count, count, np.nan), count


def weighted_rms(values: Array, weights: Array, first: Array) -> Array:
    """√(Σ w x² / Σ w) over each event's values that are not NaN."""
    weights = np.where(np.isnan(values), np.nan, weights)
    return np.asarray(np.sqrt(_mean(weights * values**2, first)[0] / _mean(weights, first)[0]))


def source_amplitude_v(amplitude_v: Array, distance_m: Array, first: Array) -> Array:
    """√mean((A r / 10 mm)²): the amplitude 10 mm from the source, for a wave that falls as 1/r."""
    corrected_v = amplitude_v * np.maximum(distance_m, _NEAREST_M) / REFERENCE_M
    return np.asarray(np.sqrt(_mean(corrected_v**2, first)[0]))


def polarity(first_motion_v: Array, first: Array) -> Array:
    """The mean sign of the first motions, or NaN where there are fewer than three."""
    mean, count = _mean(np.sign(np.where(first_motion_v == 0, np.nan, first_motion_v)), first)
    return np.where(count >= _FEWEST_POLARITIES, mean, np.nan)


def mechanism(polarity: Array) -> Array:
    """An opening crack pushes every sensor, a collapsing pore pulls, and slip does both."""
    kinds = [polarity > 0.25, polarity < -0.25, np.isfinite(polarity)]
    return np.select(kinds, ["tensile", "compaction", "shear"], "")
