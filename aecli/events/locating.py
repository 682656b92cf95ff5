"""Locating many events, and estimating how far their picks scatter."""

from functools import partial
from typing import NamedTuple

import numpy as np

from aecli.events.fitting import fit_events
from aecli.events.space import Arrivals, Fits, FitStatus, PickScatter, Space
from aecli.records.tables import Array
from aecli.threads import in_threads, thread_count

SURVEY_EVENTS = 400  # a sample of this size is enough for `survey`

_MOST_NEIGHBOURS, _FEWEST_NEIGHBOURS = 16, 3
_SPARE_PICKS = 2  # a place is certain if its good picks exceed the unknowns by this many
# If too few picks are spare to estimate their scatter, it is this share of the crossing time.
_USUAL_SCATTER = 0.02
# The variance of places grows by this times `_biased_share`. It was chosen on pencil breaks in an
# anisotropic block that were located with one velocity.
_HIDDEN_BIAS = 10
FEWEST_FOR_A_SHARE = 10  # a share of fewer events than this is not used to refuse anything


class Neighbours:
    """The places of one specimen's latest events. They help if an event's picks fit several places.

    Cracks cluster, so the place near the latest events is the more likely one. This only decides
    which picks are good, and the place is still their least-squares fit. No later event is used.
    """

    def __init__(self, axes: int) -> None:
        self._axes = axes
        self._latest = np.empty((0, 4))

    def clouds(self, offsets: Array, fits: Fits) -> tuple[Array, Array]:
        """The events whose place is not certain, and for each the cloud of the events before it.

        A cloud is a row of x, y, z and a standard deviation, which includes the neighbours' errors.
        """
        certain, known = self._certain(offsets, fits)
        before = len(self._latest) + np.cumsum(certain)
        fitted = np.isin(fits.status, (FitStatus.LOCATED, FitStatus.POOR_FIT, FitStatus.UNCERTAIN))
        events = np.flatnonzero(fitted & ~certain & (before >= _FEWEST_NEIGHBOURS))
        ends, of_event = np.unique(before[events], return_inverse=True)
        clouds = np.empty((len(ends), 4))
        for count in np.unique(counts := np.minimum(ends, _MOST_NEIGHBOURS)):
            neighbours = known[ends[counts == count, None] - 1 - np.arange(count)]
            middle = np.median(neighbours, axis=1)
            distances = np.linalg.norm(neighbours[..., :3] - middle[:, None, :3], axis=2)
            middle[:, 3] = np.hypot(np.median(distances, 1), middle[:, 3] / 2)
            clouds[counts == count] = middle
        return events, clouds[of_event]

    def remember(self, offsets: Array, fits: Fits) -> None:
        """Keep the last events of this batch for the next one."""
        self._latest = self._certain(offsets, fits)[1][-_MOST_NEIGHBOURS:]

    def _certain(self, offsets: Array, fits: Fits) -> tuple[Array, Array]:
        """Which events are certain, and rows of their x, y, z and error, after the earlier ones."""
        used = np.add.reduceat(fits.used, offsets[:-1], dtype=np.int32)
        certain = (fits.status == FitStatus.LOCATED) & (used >= self._axes + 1 + _SPARE_PICKS)
        rows = np.column_stack([fits.place[certain], fits.error_m[certain]])
        return certain, np.vstack([self._latest, rows])


def locate_events(
    space: Space,
    scatter: PickScatter,
    arrivals: Arrivals,
    neighbours: Neighbours | None = None,
    velocity_errors: Array | None = None,
) -> Fits:
    """Fit each event by itself, and then the uncertain ones again with the help of `neighbours`.

    `velocity_errors` come from `VelocityError.at`. Without them the velocity is taken as exact.
    """
    count, picks = len(arrivals.offsets) - 1, len(arrivals.time_s)
    fits = Fits(
        status=np.full(count, FitStatus.TOO_FEW_SENSORS, np.int8),
        place=np.full((count, 3), np.nan),
        origin_s=np.full(count, np.nan),
        error_m=np.full(count, np.nan),
        scatter_m=np.full(count, np.nan),
        moved_m=np.full(count, np.nan),
        stretch=np.zeros((count, 2, 3)),
        outside=np.zeros((count, 3)),
        predicted_s=np.full(picks, np.nan),
        predicted_error_s=np.full(picks, np.nan),
        used=np.zeros(picks, bool),
    )
    errors = np.zeros((count, 2, 2)) if velocity_errors is None else velocity_errors

    def fit(events: Array, clouds: Array) -> None:
        parts = min(thread_count(), 1 + len(events) // 1000)
        shares = zip(np.array_split(events, parts), np.array_split(clouds, parts), strict=True)
        work = partial(fit_events, space, scatter, arrivals, errors, fits)
        in_threads(lambda share: work(*share), list(shares))

    fit(np.arange(count), np.empty((0, 4)))
    if neighbours:
        fit(*neighbours.clouds(arrivals.offsets, fits))
    return fits


def crossing_time_s(space: Space, slowness: Array) -> float:
    """The time that a wave of the RMS slowness needs to cross the array."""
    return float(space.aperture * np.sqrt((slowness**2).sum(axis=(-2, -1)).mean() / 3))


class Survey(NamedTuple):
    """What the residuals of a sample of events show."""

    scatter: PickScatter
    freedom: float  # the degrees of freedom: the number of picks minus that of the unknowns
    stretch: float  # the change of ln slowness that would fit best
    stretch_error: float
    poor_share: float  # of the events with enough sensors, the share that no place fits


def survey(space: Space, arrivals: Arrivals, usual_s: float | None = None) -> Survey:
    """Estimate the scatter of picks. With few degrees of freedom, it stays near `usual_s`.

    The first estimate is large, so that almost no pick counts as an outlier. It is then reduced
    by the median residual until the outliers stand out. The final estimate comes from the mean
    square residual of the good picks.
    """
    crossing_s = crossing_time_s(space, arrivals.slowness)
    is_guessed, usual_s = usual_s is None, usual_s or _USUAL_SCATTER * crossing_s
    pick_s = _USUAL_SCATTER * crossing_s
    own_variances = arrivals.variance_s2[np.isfinite(arrivals.time_s)]
    sharp_error_s = np.sqrt(np.quantile(own_variances, 0.25)) if len(own_variances) else 0.0

    def scatter(widening: float = 1.0) -> PickScatter:
        return PickScatter(pick_s, float(np.hypot(pick_s, sharp_error_s)), outlier_share, widening)

    for by_median, rounds in ((True, 10), (False, 5)):
        pick_s, outlier_share = 2 * pick_s, 0.05
        for _ in range(rounds):
            fits = locate_events(space, scatter(), arrivals)
            own_s, freedom, outlier_share = _scatter_of(fits, arrivals, scatter(), by_median)
            own_s, earlier_s = max(own_s, sharp_error_s / 2, 1e-4 * crossing_s), pick_s
            pick_s = usual_s * (own_s / usual_s) ** (freedom / (freedom + 1))
            if abs(np.log(pick_s / earlier_s)) < 0.03:
                break
    # A scatter from few residuals may be too low by chance, so widen it about as Student's t does.
    # With no residual at all, a guessed scatter has its variance doubled.
    by_chance = (4 * freedom + is_guessed) / (freedom + 1) ** 2
    widening = 1 + by_chance + _HIDDEN_BIAS * _biased_share(fits, arrivals, pick_s)
    tried = fits.status[~np.isin(fits.status, (FitStatus.TOO_FEW_SENSORS, FitStatus.FLAT_SENSORS))]
    poor_share = 0.0
    if len(tried) >= FEWEST_FOR_A_SHARE:
        poor_share = float(np.mean(tried == FitStatus.POOR_FIT))
    return Survey(scatter(widening), freedom, *_best_stretch(fits), poor_share)


def _biased_share(fits: Fits, arrivals: Arrivals, pick_s: float) -> float:
    """The share of the squared residuals that comes from sensors being always early or late.

    Such a bias is a sign of wrong travel times. Those errors vary smoothly from sensor to sensor,
    so they mostly shift the located places, and only a small part appears in the residuals.
    """
    residuals = (arrivals.time_s - fits.predicted_s) / np.sqrt(pick_s**2 + arrivals.variance_s2)
    residuals, sensor = residuals[fits.used].clip(-3, 3), arrivals.sensor[fits.used]
    # The mean product of two different residuals of one sensor is its squared bias.
    products = np.bincount(sensor, residuals) ** 2 - np.bincount(sensor, residuals**2)
    biased = (products / np.maximum(np.bincount(sensor) - 1, 1)).sum()
    return float(np.clip(biased / max(residuals @ residuals, len(residuals) / 4, 1), 0, 0.5))


def _best_stretch(fits: Fits) -> tuple[float, float]:
    """The change of ln slowness in all directions that fits best, and its standard deviation.

    It is the weighted mean of each event's own g / N, clipped to two deviations about the median.
    """
    step, weight = fits.stretch[..., 2].sum(axis=1), fits.stretch[..., :2].sum(axis=(1, 2))
    if not (useful := (fits.status != FitStatus.POOR_FIT) & (weight > 1e-6)).any():
        return 0.0, np.inf
    own, weight = step[useful] / weight[useful], weight[useful]
    weight = np.minimum(weight, np.quantile(weight, 0.75))
    middle = np.quantile(own, 0.5, weights=weight, method="inverted_cdf")
    own = np.clip(own, middle - 2 / np.sqrt(weight), middle + 2 / np.sqrt(weight))
    return float(own @ weight / weight.sum()), float(weight.sum() ** -0.5)


def _scatter_of(
    fits: Fits, arrivals: Arrivals, scatter: PickScatter, by_median: bool
) -> tuple[float, float, float]:
    """The scatter σ that the residuals show, their degrees of freedom, and the share of outliers.

    A residual's variance is (1 − h)(σ² + e²), for the pick's leverage h and own error e.
    """
    variance = scatter.pick_s**2 + arrivals.variance_s2
    weight = np.minimum(scatter.sharp_s**2 / variance, 1) ** 2  # a vague pick says little about σ
    free = 1 - fits.predicted_error_s**2 / variance
    checked, outlier = fits.used & (free > 0.05), ~fits.used & np.isfinite(fits.predicted_s)
    share = (weight[outlier].sum() + 0.2) / (weight[checked | outlier].sum() + 20)
    squares = (arrivals.time_s - fits.predicted_s) ** 2
    checked &= squares < 25 * variance  # an event with no spare pick may still include outliers
    squares, weight = squares[checked] / free[checked], (weight * free)[checked]
    if not checked.any():
        own = 0.0
    elif by_median:
        median = np.quantile(
            squares / variance[checked], 0.5, weights=weight, method="inverted_cdf"
        )
        own = scatter.pick_s**2 * median / 0.455  # the median of χ² with one degree of freedom
    else:
        own = np.average(squares - arrivals.variance_s2[checked], weights=weight)
    return float(np.sqrt(max(own, 0.0))), float(weight.sum()), float(np.clip(share, 0.005, 0.3))
