"""Whether new hits resemble those that trained a model. Far from them, it is sure and wrong."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from aecli.columns import is_history
from aecli.learning.inputs import varies
from aecli.learning.splits.draws import inner_folds
from aecli.records.examples import Columns, Examples
from aecli.records.learning import Reference
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table
from aecli.settings.learning import SplitMethod

_MOST_HITS = 10_000
_CENTRAL_PERCENT = (0.5, 99.5)
_ROOM = 0.3  # a hit may lie this share of the central range beyond either end of it
_HISTORY_ROOM = 0.1  # standard deviations: rates span decades, and more would hide another pace
_ORDINARY_PERCENT = 99  # of the hits of specimens in the inner folds count as familiar
_RIDGE = 0.02  # added to each variance, so that near copies of a column do not rule the distance
_MEDIAN_ROOM = 1.0  # standard deviations by which a specimen's median may pass the others'
_MEDIAN_ERROR = 2.5  # and this many over √hits: twice the standard error of a median
_MOST_STRANGERS = 0.4  # the share of unfamiliar hits at which a specimen is unfamiliar
_FARTHEST = 1e6  # standard deviations

_HEAD_SAMPLES = 1024
_BANDS = 4
_DESCRIPTIONS = (
    "waveform_peak_db",
    "waveform_rms_db",
    *(f"waveform_power_quantile_{number}_hz" for number in range(1, _BANDS)),
)


def describe(waveforms: Iterable[Waveforms]) -> Table:
    """The level and pitch of each waveform's first samples, for a model that has no features.

    The pitches divide the squared power spectrum into equal parts. Squaring makes them follow the
    signal's peaks and not a floor of white noise.
    """
    rows = []
    for batch in waveforms:
        for index in range(len(batch)):
            start = max(int(batch.pretrigger[index]), 0)
            head = np.nan_to_num(
                batch.volts(index)[start : start + _HEAD_SAMPLES], posinf=0, neginf=0
            )
            if len(head) == 0 or np.ptp(head) == 0:
                rows.append(np.full(len(_DESCRIPTIONS), np.nan))
                continue
            head -= head.mean()
            peak = np.abs(head).max()
            total = np.cumsum(np.abs(np.fft.rfft(head / peak, _HEAD_SAMPLES)) ** 4)
            lines = np.interp(np.arange(1, _BANDS) / _BANDS * total[-1], total, range(len(total)))
            levels_db = 20 * np.log10(np.array([peak, head.std()]) / 1e-6)
            rows.append(
                np.r_[levels_db, (lines + 0.5) * batch.sample_rate_hz[index] / _HEAD_SAMPLES]
            )
    return dict(zip(_DESCRIPTIONS, np.reshape(rows, (-1, len(_DESCRIPTIONS))).T, strict=True))


def fit_reference(
    training: Examples, names: Sequence[str], method: SplitMethod, seed: int
) -> Reference | None:
    """Describe the columns `names` of the training hits or, if there are none, their waveforms."""
    some = replace(training.sample(_MOST_HITS, seed), gap_hits=0)
    table = {name: some.table[name] for name in names} or describe(some.waveforms())
    logged = {name: not (name.endswith("_db") or (table[name] < 0).any()) for name in table}
    table = {name: _logged(table[name], logged[name]) for name in table}
    if not (columns := tuple(name for name in table if varies(table[name]))):
        return None
    values = np.column_stack([table[name] for name in columns])
    centre, scale = np.nanmedian(values, axis=0), np.nanstd(values, axis=0)
    z = (values - centre) / scale
    low, high = np.nanpercentile(z, _CENTRAL_PERCENT, axis=0)
    history = list(map(is_history, columns))
    room = np.where(history, _HISTORY_ROOM, np.maximum(_ROOM * (high - low), 1))
    medians = np.array([_medians(z[rows]) for rows in some.specimens.members()])
    distances = [
        _distances(z[held_out], _covariance(z[fitting]))
        for fitting, held_out in inner_folds(some, method, seed)
    ]
    return Reference(
        columns=columns,
        logged=np.array([logged[name] for name in columns]),
        centre=centre,
        scale=scale,
        hit_range=np.array([low - room, high + room]),
        median_range=np.array([np.nanmin(medians, axis=0), np.nanmax(medians, axis=0)]),
        covariance=_covariance(z),
        most_distance=float(np.percentile(np.concatenate(distances), _ORDINARY_PERCENT)),
    )


def standardised(reference: Reference, table: Columns, hits: int) -> Array:
    """The reference's columns in its standard units. One that `table` lacks is NaN."""
    z = np.full((hits, len(reference.columns)), np.nan)
    for index, name in enumerate(reference.columns):
        if name in table:
            z[:, index] = _logged(table[name], reference.logged[index])
    return np.asarray(np.clip((z - reference.centre) / reference.scale, -_FARTHEST, _FARTHEST))


def familiar_hits(reference: Reference, z: Array) -> Array:
    """Whether each hit has every value in range, and in a combination like the training hits'."""
    near = _distances(z, reference.covariance) <= reference.most_distance
    return np.asarray(near & ~_out_of_range(reference, z).any(axis=1))


def unfamiliar_columns(reference: Reference, z: Array) -> list[str]:
    """The columns in which one specimen's hits are unlike the training data, the worst first.

    The list is empty for a familiar specimen. History is judged hit by hit only, since its median
    depends on how far the test has got.
    """
    medians, (low, high) = _medians(z), reference.median_range
    beyond = np.nan_to_num(np.maximum(low - medians, medians - high), nan=-np.inf)
    beyond[list(map(is_history, reference.columns))] = -np.inf
    odd = beyond > _MEDIAN_ROOM + _MEDIAN_ERROR / np.sqrt(len(z))
    odd |= _out_of_range(reference, z).sum(axis=0) > _MOST_STRANGERS / 2 * len(z) + 2
    familiar = familiar_hits(reference, z)
    if not odd.any() and 1 - familiar.mean() > _MOST_STRANGERS:
        # Only the combination is strange, so name the columns that fit the rest least.
        precision = np.linalg.inv(reference.covariance)
        misfit = np.nan_to_num(z[~familiar]) @ precision / np.sqrt(np.diag(precision))
        beyond = np.median(np.abs(misfit), axis=0)
        odd = beyond >= 0.7 * beyond.max()
    return [reference.columns[index] for index in np.argsort(-beyond, kind="stable") if odd[index]]


def _logged(values: Array, logged: bool) -> Array:
    """Zero has no logarithm and counts as missing. A negative value lies below every other."""
    values = np.where(np.isfinite(values), values, np.nan)
    if not logged:
        return values
    return np.asarray(np.log(np.maximum(np.where(values == 0, np.nan, values), 1e-300)))


def _medians(z: Array) -> Array:
    known = (column[~np.isnan(column)] for column in z.T)
    return np.array([np.median(column) if len(column) else np.nan for column in known])


def _out_of_range(reference: Reference, z: Array) -> Array:
    return np.asarray((z < reference.hit_range[0]) | (z > reference.hit_range[1]))


def _covariance(z: Array) -> Array:
    filled = np.nan_to_num(z)
    return np.asarray(filled.T @ filled / len(z) + _RIDGE * np.eye(z.shape[1]))


def _distances(z: Array, covariance: Array) -> Array:
    """√(zᵀ C⁻¹ z / k) over the k columns that each hit has values in; 0 if it has none."""
    known, distances = ~np.isnan(z), np.zeros(len(z))
    packed = np.ascontiguousarray(np.packbits(known, axis=1))
    _, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)
    for rows in np.split(np.argsort(pattern, kind="stable"), np.bincount(pattern).cumsum()[:-1]):
        if len(rows) and (has := known[rows[0]]).any():
            values = z[rows][:, has].T
            solved = np.linalg.solve(covariance[np.ix_(has, has)], values)
            distances[rows] = np.sqrt((values * solved).mean(axis=0))
    return distances
