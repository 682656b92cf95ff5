"""A calibration from sources at known places, and the sensors that seem faulty.

Each model of the travel times is judged on sources that were left out of its fit. Delays and an
anisotropy are kept only where they help.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from aecli.errors import AecliError
from aecli.events.locating import locate_events, survey
from aecli.events.space import Arrivals, FitStatus, Space, search_space
from aecli.events.travel import (
    AXIAL,
    ELLIPTICAL,
    ISOTROPIC,
    Travel,
    TravelModel,
    deviation,
    fit_travel,
    median,
    rough_slowness,
    without_origins,
)
from aecli.records.location import PLACE, Calibration, Geometry, places
from aecli.records.tables import Array, Table, table_of_rows, take
from aecli.settings.location import FASTEST_M_S, SLOWEST_M_S

_FEWEST_SOURCES = 3
_FOLDS = 14
_LEAST_GAIN = 0.03  # a richer model must lower the residual by this share
_CHECK = "Check that the event numbers match, and that all positions are in millimetres"

_FEWEST_SENSORS = 4  # with fewer, no sensor can be checked against the others
_FEWEST_FOR_PLACE = 6  # it takes this many sources to fit a sensor's place
_LEAST_SHIFT_M = 0.002  # a sensor is wider than this, so a smaller error in its place is no fault


class _Validation(NamedTuple):
    """How a model does on sources that were left out."""

    model: TravelModel
    residuals_s: Array  # (sources, sensors)
    arrivals: Arrivals  # each with the slowness and delays of a fit that left it out

    def loss(self, scale_s: float) -> float:
        """The mean residual, with an outlier counting as three standard deviations."""
        return float(np.nanmean(np.minimum(abs(self.residuals_s), 3 * scale_s)))


def calibrate_array(picks_s: Array, known: Table, geometry: Geometry) -> Calibration:
    """Calibrate on `picks_s`, shaped (sources, sensors), of the sources in the table `known`."""
    sources, heard = places(known), np.isfinite(picks_s).sum(axis=0)
    _check_rough_fit(picks_s, sources, places(geometry.sensors))
    sensors = geometry.sensors | _sensor_faults(picks_s, sources, geometry.sensors)
    positions = places(sensors)[np.searchsorted(sensors["channel"], sensors["place_of"])]
    in_use = ~np.isin(sensors["verdict"], ("dead", "misplaced"))
    picks_s, positions = picks_s[:, in_use], positions[in_use]

    best = _cross_validate(TravelModel(ISOTROPIC, False), picks_s, sources, positions)
    validations = [best]
    for change in ({"delays": True}, {"terms": AXIAL}, {"terms": ELLIPTICAL}):
        model = TravelModel(**(best.model._asdict() | change))
        validations.append(validation := _cross_validate(model, picks_s, sources, positions))
        scale_s = deviation(best.residuals_s)
        if validation.loss(scale_s) < (1 - _LEAST_GAIN) * best.loss(scale_s) - 1e-10:
            best = validation
    travel = fit_travel(best.model, picks_s, sources, positions)
    scatter_s = deviation(best.residuals_s)
    if not scatter_s < 0.15 * travel.times_s(positions, positions).max():
        finding = (
            "the picks do not fit the positions of the sources: the typical residual is "
            f"{scatter_s * 1e6:.2g} µs"
        )
        raise AecliError(finding, _CHECK)

    used = take(sensors, in_use) | dict(zip(PLACE, positions.T, strict=True))
    space = _space(replace(geometry, sensors=used), sources)
    located = [_located(space, each, sources) for each in validations]
    models = table_of_rows(
        {
            "model": str(each.model),
            "residual_s": deviation(each.residuals_s),
            "error_m": _median_miss(own),
            "used": each is best,
        }
        for each, own in zip(validations, located, strict=True)
    )
    delay_s, residual_s = np.zeros(len(in_use)), np.full(len(in_use), np.nan)
    delay_s[in_use], residual_s[in_use] = travel.delay_s, [*map(deviation, best.residuals_s.T)]
    sensors |= {"delay_s": delay_s, "residual_s": residual_s, "picks": heard}
    known = known | located[models["used"].argmax()]
    return Calibration(travel.slowness, sensors, models, known, scatter_s, _radius_factor(known))


def _check_rough_fit(picks_s: Array, sources: Array, positions: Array) -> None:
    if len(sources) < _FEWEST_SOURCES:
        finding = f"only {len(sources)} of the known sources have picks on two sensors or more"
        raise AecliError(finding, f"Give at least {_FEWEST_SOURCES} sources. 15 or more are better")
    if np.ptp(sources, axis=0).max() < 0.02 * np.ptp(positions, axis=0).max():
        finding = f"the sources are at most {np.ptp(sources, axis=0).max() * 1e3:.2g} mm apart"
        raise AecliError(
            finding, "Spread them over the specimen, and give their positions in millimetres"
        )
    slowness = rough_slowness(picks_s, sources, positions)
    if not slowness > 0:
        raise AecliError("the arrival times do not grow with the distance from the source", _CHECK)
    if not SLOWEST_M_S < 1 / slowness < FASTEST_M_S:
        raise AecliError(f"the picks give a velocity of {1 / slowness:,.4g} m/s", _CHECK)


def _cross_validate(
    model: TravelModel, picks_s: Array, sources: Array, positions: Array
) -> _Validation:
    residuals_s, undelayed_s = np.empty((2, *picks_s.shape))
    slowness, fold = np.empty((len(sources), 3, 3)), np.arange(len(sources)) % _FOLDS
    for out in (fold == each for each in np.unique(fold)):
        travel = fit_travel(model, picks_s[~out], sources[~out], positions)
        residuals_s[out] = picks_s[out] - travel.times_s(sources[out], positions)
        undelayed_s[out], slowness[out] = picks_s[out] - travel.delay_s, travel.slowness
    offsets = np.arange(len(sources) + 1) * len(positions)
    sensor = np.tile(np.arange(len(positions)), len(sources))
    arrivals = Arrivals(offsets, sensor, undelayed_s.ravel(), np.zeros(picks_s.size), slowness)
    return _Validation(model, without_origins(residuals_s), arrivals)


def _space(geometry: Geometry, sources: Array) -> Space | None:
    """Where to seek the known sources: as `locate` would or, failing that, on their own plane."""
    with suppress(AecliError):
        return search_space(geometry)
    _, extents, axes = np.linalg.svd(sources - sources.mean(axis=0), full_matrices=False)
    if extents[2] < 0.02 * extents[1]:
        with suppress(AecliError):
            return search_space(replace(geometry, plane=(*axes[2], sources[0] @ axes[2])))
    return None


def _located(space: Space | None, validation: _Validation, sources: Array) -> Table:
    """Where each source is located when it is left out of the calibration."""
    place, error_m = np.full(sources.shape, np.nan), np.full(len(sources), np.nan)
    if space is not None:
        fits = locate_events(space, survey(space, validation.arrivals).scatter, validation.arrivals)
        found = fits.status == FitStatus.LOCATED
        place[found], error_m[found] = fits.place[found], fits.error_m[found]
    found_at = {f"located_{name}": column for name, column in zip(PLACE, place.T, strict=True)}
    return found_at | {"miss_m": np.linalg.norm(place - sources, axis=1), "error_m": error_m}


def _median_miss(located: Table) -> float:
    """The median distance from the true places, in m. A source that was not located is worst."""
    miss_m = float(np.median(np.nan_to_num(located["miss_m"], nan=np.inf)))
    return miss_m if np.isfinite(miss_m) else np.nan


def _radius_factor(located: Table) -> float:
    """The factor from 1 to 3 by which the error radii must grow to hold these sources.

    It uses the 90th percentile, since the 95th of a few dozen sources would depend on just one.
    """
    ratios = located["miss_m"] / located["error_m"]
    ratios = ratios[np.isfinite(ratios)]
    return float(np.clip(1.25 * np.quantile(ratios, 0.9), 1, 3)) if len(ratios) else 1.0


def _sensor_faults(picks_s: Array, sources: Array, sensors: Table) -> Table:
    """The columns verdict, finding and place_of of a calibration's sensors."""
    channels, positions = sensors["channel"], places(sensors)
    heard = np.isfinite(picks_s).sum(axis=0)
    faults = {
        int(sensor): ("dead", f"has picks for only {heard[sensor]} of {len(sources)} sources")
        for sensor in np.flatnonzero(heard < 0.25 * np.median(heard[heard > 0]))
    }
    place_of = np.arange(len(positions))
    while len(positions) - len(_left_out(faults)) >= _FEWEST_SENSORS:  # the worst fault first
        live = np.where(np.isin(np.arange(len(positions)), _left_out(faults)), np.nan, picks_s)
        unjudged = [sensor for sensor in range(len(positions)) if sensor not in faults]
        if pair := _swapped_pair(live, sources, positions[place_of], unjudged):
            place_of[list(pair)] = pair[::-1]
            for one, other in (pair, pair[::-1]):
                faults[one] = "swapped", f"fits the position of channel {channels[other]}"
        elif fault := _worst_sensor(live, sources, positions[place_of], unjudged):
            faults[fault[0]] = fault[1:]
        else:
            break
    rows = [faults.get(sensor, ("sound", "")) for sensor in range(len(positions))]
    verdicts, findings = map(np.array, zip(*rows, strict=True))
    return {"verdict": verdicts, "finding": findings, "place_of": channels[place_of]}


def _left_out(faults: dict[int, tuple[str, str]]) -> list[int]:
    return [sensor for sensor, (verdict, _) in faults.items() if verdict in ("dead", "misplaced")]


def _swapped_pair(
    picks_s: Array, sources: Array, positions: Array, unjudged: list[int]
) -> tuple[int, int] | None:
    """Two sensors that each fit the other's place three times better than their own."""
    travel = fit_travel(TravelModel(ISOTROPIC, False), picks_s, sources, positions)
    times_s = travel.times_s(sources, positions)
    since_origin = without_origins(picks_s - times_s) + times_s
    misfit = np.array([median(abs(own[:, None] - times_s), 0) for own in since_origin.T])
    both = np.add.outer(np.diag(misfit), np.diag(misfit))
    gains = (both / (misfit + misfit.T + 1e-15))[np.ix_(unjudged, unjudged)]
    if not gains.size or gains.max() < 3:
        return None
    one, other = np.unravel_index(gains.argmax(), gains.shape)
    return unjudged[one], unjudged[other]


def _worst_sensor(
    picks_s: Array, sources: Array, positions: Array, unjudged: list[int]
) -> tuple[int, str, str] | None:
    """The sensor whose picks scatter far more than the others', or else are early or late."""
    if not unjudged:
        return None
    terms = ELLIPTICAL if len(sources) >= 2 * _FEWEST_FOR_PLACE else ISOTROPIC
    travel = fit_travel(TravelModel(terms, True), picks_s, sources, positions)
    residuals = without_origins(picks_s - travel.times_s(sources, positions))
    slowness = float(np.trace(travel.slowness)) / 3
    scatters = np.array([deviation(residuals[:, sensor]) for sensor in unjudged])
    usual_s = max(float(np.median(scatters)), _LEAST_SHIFT_M * slowness / 20)
    worst = unjudged[int(scatters.argmax())]
    if len(sources) >= _FEWEST_FOR_PLACE and scatters.max() > 2.5 * usual_s:
        others = np.where(np.arange(len(positions)) == worst, np.nan, picks_s)
        travel_without = fit_travel(TravelModel(terms, True), others, sources, positions)
        origins_s = median(others - travel_without.times_s(sources, positions), 1)
        position, scatter_s = _best_place(
            travel_without, picks_s[:, worst] - origins_s, sources, positions[worst], usual_s
        )
        shift_m = float(np.linalg.norm(position - positions[worst]))
        if scatter_s < min(scatters.max() / 2.5, 3 * usual_s) and shift_m > _LEAST_SHIFT_M:
            where = ", ".join(f"{round(value * 1e3) + 0}" for value in position)
            finding = f"fits a position {shift_m * 1e3:.0f} mm away, near {where} mm"
            return worst, "misplaced", finding
        if scatters.max() > max(6 * usual_s, 2 * _LEAST_SHIFT_M * slowness):
            return worst, "dead", f"has picks that fit no position (±{scatters.max() * 1e6:.2g} µs)"
    delays_s = travel.delay_s[unjudged] - np.median(travel.delay_s[unjudged])
    delay_s = delays_s[latest := int(abs(delays_s).argmax())]
    if abs(delay_s) > max(3.5 * deviation(delays_s), 5 * usual_s, 3 * _LEAST_SHIFT_M * slowness):
        finding = (
            f"is {abs(delay_s) * 1e6:.2g} µs {'late' if delay_s > 0 else 'early'}, as if it "
            f"were misplaced by {abs(delay_s) / slowness * 1e3:.0f} mm"
        )
        return unjudged[latest], "delayed", finding
    return None


def _best_place(
    travel: Travel, times_s: Array, sources: Array, start: Array, usual_s: float
) -> tuple[Array, float]:
    """The place that fits one sensor's travel times, and their scatter about it."""
    heard = np.isfinite(times_s)
    known = Travel(travel.slowness, np.zeros(1))

    def residuals(position: Array) -> Array:
        lateness = times_s[heard] - known.times_s(sources[heard], position[None])[:, 0]
        return np.asarray(lateness / usual_s)

    position = least_squares(residuals, start, loss="soft_l1", x_scale=1e-3).x
    spare = max(heard.sum() - 3, 1) / heard.sum()  # the place itself has absorbed some scatter
    return position, deviation(residuals(position)) * usual_s / float(np.sqrt(spare))
