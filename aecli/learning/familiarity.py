"""A description of the training hits, and whether new hits resemble them.

On hits that are unlike its training hits, a model can be both confident and wrong. `applicability`
uses this description to check whole specimens.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from aecli.analysis.confounding import FEWEST_FOR_AN_EDGE, pile_up
from aecli.columns import is_history
from aecli.learning.applicability import count_bins, linear_inputs
from aecli.learning.inputs import varies
from aecli.learning.splits import inner_folds
from aecli.records.examples import Columns, Examples, Fold
from aecli.records.learning import RANGE_MARGIN, ApparentThreshold, LinearFit, RateLimits, Reference
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table
from aecli.settings.learning import SplitMethod

RATE_COLUMNS = ("intervals", "rate_change", "rate_rise")  # what `RateTests` gives each hit

_MOST_HITS = 10_000
_CENTRAL_PERCENT = (0.5, 99.5)
_MARGIN = 0.3  # a hit may lie this share of the central range beyond either end of it
_HISTORY_MARGIN = 0.1  # standard deviations; a wider margin would let another loading rate pass
_MEDIAN_MARGIN = 1.0  # standard deviations by which a median may lie outside the training medians
_FAMILIAR_PERCENT = 99  # the percentile of the held-out hits' distances that becomes the limit
_RIDGE = 0.02  # added to each variance, so that almost equal columns do not dominate the distance
_FARTHEST = 1e6  # standard deviations

# These are not compared. A single hit or pause can raise each of them for the rest of a test, so an
# ordinary new specimen often exceeds all the training specimens.
_RUNNING_MAXIMA = ("recent_highest_amplitude_db", "recent_longest_gap_s", "recent_total_energy_aj")
_AMPLITUDES = ("amplitude_db", "waveform_peak_db")
_THRESHOLD_QUANTILE = 0.02  # a specimen's threshold is taken as this quantile of its amplitudes
_FEWEST_TO_TRIM = 5  # from this many specimens on, the lowest and highest threshold are ignored

_VALUE_BINS = 10
# A rate limit is 0.8 × the 10th percentile of the specimens' median statistics.
_RATE_PERCENT, _RATE_SHARE = 10, 0.8
# A limit below the first value is dropped, since steady noise often reaches it. Limits are capped
# at the second, which only 1 % of steady event series reach.
_RATE_RANGE = (1.2, 2.3)

_FEWEST_FOR_A_LINE = 4  # specimens
_LINE_RIDGE = 0.1  # added to each variance
_LINE_MARGIN = 1.5  # the margin beyond the training range, in RMS errors of the linear estimate

_HEAD_SAMPLES = 1024
_BANDS = 4
_DESCRIPTIONS = (
    "waveform_peak_db",
    "waveform_rms_db",
    *(f"waveform_power_quantile_{number}_hz" for number in range(1, _BANDS)),
)


def describe(waveforms: Iterable[Waveforms]) -> Table:
    """The levels and frequencies of each waveform's start, for a model that has no features.

    The frequencies are the quartiles of the squared power spectrum. Squaring makes them follow
    the signal's peaks and not a floor of white noise.
    """
    rows = []
    for batch in waveforms:
        for index in range(len(batch)):
            start = max(int(batch.pretrigger[index]), 0)
            head = batch.volts(index)[start : start + _HEAD_SAMPLES]
            head = np.nan_to_num(head, posinf=0, neginf=0)
            if len(head) == 0 or np.ptp(head) == 0:
                rows.append(np.full(len(_DESCRIPTIONS), np.nan))
                continue
            head -= head.mean()
            peak = np.abs(head).max()
            total = np.cumsum(np.abs(np.fft.rfft(head / peak, _HEAD_SAMPLES)) ** 4)
            lines = np.interp(np.arange(1, _BANDS) / _BANDS * total[-1], total, range(len(total)))
            levels_db = 20 * np.log10(np.array([peak, head.std()]) / 1e-6)
            frequencies_hz = (lines + 0.5) * batch.sample_rate_hz[index] / _HEAD_SAMPLES
            rows.append(np.r_[levels_db, frequencies_hz])
    return dict(zip(_DESCRIPTIONS, np.reshape(rows, (-1, len(_DESCRIPTIONS))).T, strict=True))


def fit_reference(
    training: Examples, names: Sequence[str], method: SplitMethod, seed: int
) -> Reference | None:
    """Describe the columns `names` of the training hits or, if there are none, their waveforms."""
    some = replace(training.sample(_MOST_HITS, seed), gap_hits=0)
    names = [name for name in names if name not in _RUNNING_MAXIMA] or names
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
    margin = np.where(history, _HISTORY_MARGIN, np.maximum(_MARGIN * (high - low), 1))
    medians = np.array([_medians(z[rows]) for rows in some.specimens.members()])
    folds = inner_folds(some, method, seed)
    distances = [_distances(z[held_out], _covariance(z[fitting])) for fitting, held_out in folds]
    lowest, highest = np.nanmin(medians, axis=0), np.nanmax(medians, axis=0)
    return Reference(
        columns=columns,
        logged=np.array([logged[name] for name in columns]),
        centre=centre,
        scale=scale,
        hit_range=np.array([low - margin, high + margin]),
        median_range=np.array([lowest - _MEDIAN_MARGIN, highest + _MEDIAN_MARGIN]),
        covariance=_covariance(z),
        most_distance=float(np.percentile(np.concatenate(distances), _FAMILIAR_PERCENT)),
        threshold=next((_threshold(some, n, table[n]) for n in _AMPLITUDES if n in columns), None),
        rate_limits=_rate_limits(some) if RATE_COLUMNS[0] in some.table else None,
        linear_fit=None if some.classes or some.over_time else _linear_fit(some, z, folds),
    )


def _threshold(training: Examples, column: str, level_db: Array) -> ApparentThreshold | None:
    """Where the amplitudes begin, if those of most specimens pile up at a threshold."""
    each = [level_db[rows] for rows in training.specimens.members()]
    each = [own for own in each if np.isfinite(own).sum() >= FEWEST_FOR_AN_EDGE] or [level_db]
    thresholds = [
        (float(np.nanquantile(own, _THRESHOLD_QUANTILE, method="lower")), own) for own in each
    ]
    if not pile_up(own - lowest_db for lowest_db, own in thresholds):
        return None
    levels = sorted(lowest_db for lowest_db, _ in thresholds)
    levels = levels[1:-1] if len(levels) >= _FEWEST_TO_TRIM else levels
    excess = max(float(np.nanmean(own)) - lowest_db for lowest_db, own in thresholds)
    return ApparentThreshold(column, levels[0], levels[-1], excess)


def _rate_limits(training: Examples) -> RateLimits:
    """Limits from the tests with the steadiest event rates, by event count and by target value."""
    intervals, *statistics = (training.table[name] for name in RATE_COLUMNS)

    def limits(statistic: Array, bins: Array, count: int) -> Array:
        found = np.zeros(count)
        for index in np.unique(bins):
            inside = (bins == index) & np.isfinite(statistic)
            each = [statistic[rows][inside[rows]] for rows in training.specimens.members()]
            if medians := [np.median(own) for own in each if len(own)]:
                found[index] = _RATE_SHARE * np.percentile(medians, _RATE_PERCENT)
        least, most = _RATE_RANGE
        return np.where(found >= least, np.minimum(found, most), 0)

    edges = np.arange(1.0, len(training.classes))
    if not training.classes:
        edges = np.linspace(training.y.min(), training.y.max(), _VALUE_BINS + 1)[1:-1]
    values, counts = np.searchsorted(edges, training.y, "right"), count_bins(intervals)
    return RateLimits(
        by_count=np.array([limits(each, counts, counts.max() + 1) for each in statistics]),
        edges=edges,
        by_value=np.array([limits(each, values, len(edges) + 1) for each in statistics]),
    )


def _linear_fit(training: Examples, z: Array, folds: list[Fold]) -> LinearFit | None:
    """A ridge regression of the target on the columns, calibrated on held-out specimens' means."""
    specimens, x, y = training.specimens, linear_inputs(z), training.y
    if len(specimens) < _FEWEST_FOR_A_LINE:
        return None

    def fitted(rows: Array) -> Array:
        """The weights, with no intercept: a fold's would be low whenever its held-out y is high."""
        inputs = x[rows, :-1] - x[rows, :-1].mean(axis=0)
        covariance = inputs.T @ inputs / len(rows) + _LINE_RIDGE * np.eye(z.shape[1])
        return np.linalg.solve(covariance, inputs.T @ y[rows] / len(rows))

    held_out, truth = np.zeros(len(y)), specimens.means(y)
    for fitting, rows in folds:
        held_out[rows] = x[rows, :-1] @ _normalised(fitted(fitting), x)
    if np.ptp(means := specimens.means(held_out)) == 0:
        return None
    slope, offset = np.polyfit(means, truth, 1)
    error = np.sqrt(np.sum((offset + slope * means - truth) ** 2) / (len(truth) - 2))
    margin = max(_LINE_MARGIN * error, RANGE_MARGIN * np.ptp(y))
    weights = np.append(slope * _normalised(fitted(np.arange(len(y))), x), offset)
    lowest, highest = float(y.min() - margin), float(y.max() + margin)
    return LinearFit(weights, lowest, highest) if slope > 0 else None


def _normalised(weights: Array, x: Array) -> Array:
    """The weights, scaled so that the weighted sum of the columns has a unit spread."""
    return np.asarray(weights / ((x[:, :-1] @ weights).std() or 1))


def standardised(reference: Reference, table: Columns, hits: int) -> Array:
    """The reference's columns in its standard units. One that `table` lacks is NaN."""
    z = np.full((hits, len(reference.columns)), np.nan)
    for index, name in enumerate(reference.columns):
        if name in table:
            z[:, index] = _logged(table[name], reference.logged[index])
    return np.asarray(np.clip((z - reference.centre) / reference.scale, -_FARTHEST, _FARTHEST))


def familiar_hits(reference: Reference, z: Array) -> Array:
    """Whether each hit has all its values in range, and is near the training hits as a whole."""
    near = _distances(z, reference.covariance) <= reference.most_distance
    return np.asarray(near & ~reference.out_of_range(z).any(axis=1))


def _logged(values: Array, logged: bool) -> Array:
    """Zero has no logarithm and counts as missing. A negative value lies below every other."""
    values = np.where(np.isfinite(values), values, np.nan)
    if not logged:
        return values
    return np.asarray(np.log(np.maximum(np.where(values == 0, np.nan, values), 1e-300)))


def _medians(z: Array) -> Array:
    known = (column[~np.isnan(column)] for column in z.T)
    return np.array([np.median(column) if len(column) else np.nan for column in known])


def _covariance(z: Array) -> Array:
    filled = np.nan_to_num(z)
    return np.asarray(filled.T @ filled / len(z) + _RIDGE * np.eye(z.shape[1]))


def _distances(z: Array, covariance: Array) -> Array:
    """The Mahalanobis distance √(zᵀ C⁻¹ z / k) over a hit's k known values, or 0 with none."""
    known, distances = ~np.isnan(z), np.zeros(len(z))
    # Hits that lack the same columns are solved together.
    packed = np.ascontiguousarray(np.packbits(known, axis=1))
    _, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)
    for rows in np.split(np.argsort(pattern, kind="stable"), np.bincount(pattern).cumsum()[:-1]):
        if len(rows) and (has := known[rows[0]]).any():
            values = z[rows][:, has].T
            solved = np.linalg.solve(covariance[np.ix_(has, has)], values)
            distances[rows] = np.sqrt((values * solved).mean(axis=0))
    return distances
