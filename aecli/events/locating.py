"""Where the events just before an event lay, for those whose own picks leave a choice of places.

Cracks gather, so of two places that fit a few picks each, the one among the latest events is the
likelier. That only chooses which picks to believe: the place is still their least-squares fit,
and is never drawn towards its neighbours. No later event has a say.

Locating many events, and how far their picks scatter.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from aecli.events.fitting import fit_events
from aecli.events.space import (
    FLAT_SENSORS,
    LOCATED,
    POOR_FIT,
    TOO_FEW_SENSORS,
    UNCERTAIN,
    Arrivals,
    Fits,
    Scatter,
    Space,
    empty_fits,
)
from aecli.records.tables import Array
from aecli.threads import in_threads, thread_count

_MOST, _FEWEST = 16, 3  # neighbours
_SPARE_PICKS = 2  # that must agree for a place to be beyond doubt

SURVEY_EVENTS = 400  # as many as `survey` needs

_USUAL_SCATTER = 0.02  # of the crossing time: stands in where the picks cannot show their own
_HIDDEN_BIAS = 10  # chosen on pencil breaks in an anisotropic block, located with one velocity
_FEWEST_EVENTS = 10  # for a share of them to mean anything


class Neighbours:
    """Follows one specimen's events, batch by batch."""

    def __init__(self, axes: int) -> None:
        self._axes = axes
        self._latest = np.empty((0, 4))  # x, y, z and error radius, of events beyond doubt

    def of_doubtful(self, offsets: Array, fits: Fits) -> tuple[Array, Array]:
        """The events in doubt, and for each its neighbours' centre and standard deviation."""
        sure = self._is_sure(offsets, fits)
        known = self._known(sure, fits)
        before = len(self._latest) + np.cumsum(sure)
        in_doubt = ~sure & np.isin(fits.status, (LOCATED, POOR_FIT, UNCERTAIN))
        events = np.flatnonzero(in_doubt & (before >= _FEWEST))
        ends, of_event = np.unique(before[events], return_inverse=True)
        clouds = np.empty((len(ends), 4))
        for count in np.unique(counts := np.minimum(ends, _MOST)):
            rows = known[ends[counts == count, None] - 1 - np.arange(count)]
            clouds[counts == count] = _clouds(rows)
        return events, clouds[of_event]

    def remember(self, offsets: Array, fits: Fits) -> None:
        self._latest = self._known(self._is_sure(offsets, fits), fits)[-_MOST:]

    def _is_sure(self, offsets: Array, fits: Fits) -> Array:
        used = np.add.reduceat(fits.used, offsets[:-1], dtype=np.int32)
        return np.asarray((fits.status == LOCATED) & (used > self._axes + _SPARE_PICKS))

    def _known(self, sure: Array, fits: Fits) -> Array:
        return np.vstack([self._latest, np.column_stack([fits.place[sure], fits.error_m[sure]])])


def _clouds(neighbours: Array) -> Array:
    """The centre and deviation of each set of neighbours: no narrower than their own errors."""
    middle = np.median(neighbours, axis=1)
    distances = np.linalg.norm(neighbours[..., :3] - middle[:, None, :3], axis=2)
    return np.column_stack([middle[:, :3], np.hypot(np.median(distances, 1), middle[:, 3] / 2)])


def locate_events(
    space: Space,
    scatter: Scatter,
    arrivals: Arrivals,
    neighbours: Neighbours | None = None,
    doubts: Array | None = None,
) -> Fits:
    """Fit each event by itself, and those in doubt once more beside their `neighbours`.

    Without `doubts`, which come from `velocity_doubt`, the velocity is taken to be exact.
    """
    count = len(arrivals.offsets) - 1
    fits = empty_fits(count, len(arrivals.time_s))
    doubts = np.zeros((count, 2, 2)) if doubts is None else doubts

    def fit(events: Array, clouds: Array) -> None:
        parts = min(thread_count(), 1 + len(events) // 1000)
        shares = zip(np.array_split(events, parts), np.array_split(clouds, parts), strict=True)
        work = partial(fit_events, space, scatter, arrivals, doubts, fits)
        in_threads(lambda share: work(*share), list(shares))

    fit(np.arange(count), np.empty((0, 4)))
    if neighbours:
        fit(*neighbours.of_doubtful(arrivals.offsets, fits))
    return fits


def axial_slowness(axial_m_s: Array, radial_m_s: Array) -> Array:
    """Slownesses for t = √((Δx² + Δy²) / v_r² + Δz² / v_a²), shaped (events, 3, 3)."""
    return np.asarray(np.eye(3) / np.column_stack([radial_m_s, radial_m_s, axial_m_s])[:, None])


def crossing_time_s(space: Space, slowness: Array) -> float:
    return float(space.aperture * np.sqrt((slowness**2).sum(axis=(-2, -1)).mean() / 3))


class Survey(NamedTuple):
    """What the residuals of a sample of events show."""

    scatter: Scatter
    freedom: float  # the number of picks beyond those that the places and times use up
    stretch: float  # the change of ln slowness that would fit best
    stretch_error: float
    poor_share: float  # of the events with enough sensors: those that no place fits


def survey(space: Space, arrivals: Arrivals, usual_s: float | None = None) -> Survey:
    """Estimate the scatter of picks. Where few are to spare it stays near `usual_s`.

    The estimate starts wide, with hardly a pick taken for wild. It narrows by the median residual
    until the wild picks stand out, and is then taken from the mean square of the others.
    """
    crossing_s = crossing_time_s(space, arrivals.slowness)
    is_guessed, usual_s = usual_s is None, usual_s or _USUAL_SCATTER * crossing_s
    pick_s = _USUAL_SCATTER * crossing_s
    own_variances = arrivals.variance_s2[np.isfinite(arrivals.time_s)]
    sharp_error_s = np.sqrt(np.quantile(own_variances, 0.25)) if len(own_variances) else 0.0

    def scatter() -> Scatter:
        return Scatter(pick_s, float(np.hypot(pick_s, sharp_error_s)), wild_share)

    for by_median, rounds in ((True, 10), (False, 5)):
        pick_s, wild_share = 2 * pick_s, 0.05
        for _ in range(rounds):
            fits = locate_events(space, scatter(), arrivals)
            own_s, freedom, wild_share = _scatter_of(fits, arrivals, scatter(), by_median)
            own_s, earlier_s = max(own_s, sharp_error_s / 2, 1e-4 * crossing_s), pick_s
            pick_s = usual_s * (own_s / usual_s) ** (freedom / (freedom + 1))
            if abs(np.log(pick_s / earlier_s)) < 0.03:
                break
    step, weight = _stretch_of(fits)
    tried = fits.status[~np.isin(fits.status, (TOO_FEW_SENSORS, FLAT_SENSORS))]
    # A scatter from few residuals may be too low by chance. This is about what Student's t adds.
    by_chance = 4 * freedom / (freedom + 1) ** 2
    by_chance += is_guessed / (freedom + 1) ** 2  # and from none it is the usual one, or more
    return Survey(
        scatter()._replace(
            widening=1 + by_chance + _HIDDEN_BIAS * _biased_share(fits, arrivals, pick_s),
        ),
        freedom,
        float(step / weight),
        float(weight**-0.5),
        float(np.mean(tried == POOR_FIT)) if len(tried) >= _FEWEST_EVENTS else 0.0,
    )


def _biased_share(fits: Fits, arrivals: Arrivals, pick_s: float) -> float:
    """The share of the squared residuals that comes from sensors being always early or late.

    That shows wrong travel times. Such errors vary smoothly from sensor to sensor, so most of
    them shift the sources and never appear in the residuals.
    """
    residuals = (arrivals.time_s - fits.predicted_s) / np.sqrt(pick_s**2 + arrivals.variance_s2)
    residuals, sensor = residuals[fits.used].clip(-3, 3), arrivals.sensor[fits.used]
    # Products of different picks of one sensor: their mean is its squared bias.
    products = np.bincount(sensor, residuals) ** 2 - np.bincount(sensor, residuals**2)
    biased = (products / np.maximum(np.bincount(sensor) - 1, 1)).sum()
    return float(np.clip(biased / max(residuals @ residuals, len(residuals) / 4, 1), 0, 0.5))


def _stretch_of(fits: Fits) -> tuple[float, float]:
    """Σg and ΣN of `Fits.stretch` in all directions alike. No event counts beyond 2 deviations."""
    step, weight = fits.stretch[..., 2].sum(axis=1), fits.stretch[..., :2].sum(axis=(1, 2))
    telling = (fits.status != POOR_FIT) & (weight > 1e-6)
    step, weight = step[telling], weight[telling]
    if not len(step):
        return 0.0, 1e-9
    own = step / weight
    weight = np.minimum(weight, np.quantile(weight, 0.75))
    middle = np.quantile(own, 0.5, weights=weight, method="inverted_cdf")
    own = np.clip(own, middle - 2 / np.sqrt(weight), middle + 2 / np.sqrt(weight))
    return float(own @ weight), float(weight.sum())


def _scatter_of(
    fits: Fits, arrivals: Arrivals, scatter: Scatter, by_median: bool
) -> tuple[float, float, float]:
    """The scatter σ that the residuals show, their degrees of freedom, and the wild share.

    A residual's variance is (1 − h)(σ² + e²), for the pick's leverage h and own error e.
    """
    pick_s = scatter.pick_s
    variance = pick_s**2 + arrivals.variance_s2
    weight = np.minimum(scatter.sharp_s**2 / variance, 1) ** 2  # a vague pick says little of σ
    free = 1 - fits.doubt_s**2 / variance
    checked, wild = fits.used & (free > 0.05), ~fits.used & np.isfinite(fits.predicted_s)
    wild_share = (weight[wild].sum() + 0.2) / (weight[checked | wild].sum() + 20)
    squares = (arrivals.time_s - fits.predicted_s) ** 2
    checked &= squares < 25 * variance  # an event with no pick to spare cannot drop a wild one
    squares = squares[checked] / free[checked]
    weight = (weight * free)[checked]
    if not checked.any():
        own = 0.0
    elif by_median:
        ratios = squares / variance[checked]
        own = pick_s**2 * np.quantile(ratios, 0.5, weights=weight, method="inverted_cdf") / 0.455
    else:
        own = np.average(squares - arrivals.variance_s2[checked], weights=weight)
    return (
        float(np.sqrt(max(own, 0.0))),
        float(weight.sum()),
        float(np.clip(wild_share, 0.005, 0.3)),
    )
