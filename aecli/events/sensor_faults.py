"""Which sensors seem dead, swapped or misplaced, by the picks of sources at known places."""

import numpy as np
from scipy.optimize import least_squares

from aecli.events.travel import (
    ELLIPTICAL,
    ISOTROPIC,
    Model,
    Travel,
    deviation,
    fit_travel,
    median,
    without_origins,
)
from aecli.records.location import places
from aecli.records.tables import Array, Table

_FEWEST_SENSORS = 4  # with fewer, no sensor can be checked against the others
_FEWEST_SOURCES = 6  # to fit a sensor's place
_LEAST_SHIFT_M = 0.002  # a sensor is wider than this, so a smaller error in its place is no fault


def judge_sensors(picks_s: Array, sources: Array, sensors: Table) -> Table:
    """The columns verdict, finding and place_of of a calibration's sensors."""
    channels, spots = sensors["channel"], places(sensors)
    heard = np.isfinite(picks_s).sum(axis=0)
    faults = {
        int(sensor): ("dead", f"has picks of {heard[sensor]} of {len(sources)} sources")
        for sensor in np.flatnonzero(heard < 0.25 * np.median(heard[heard > 0]))
    }
    place_of = np.arange(len(spots))
    while len(spots) - len(_left_out(faults)) >= _FEWEST_SENSORS:  # the worst fault first
        live = np.where(np.isin(np.arange(len(spots)), _left_out(faults)), np.nan, picks_s)
        unjudged = [sensor for sensor in range(len(spots)) if sensor not in faults]
        if pair := _swapped_pair(live, sources, spots[place_of], unjudged):
            place_of[list(pair)] = pair[::-1]
            for one, other in (pair, pair[::-1]):
                faults[one] = "swapped", f"fits the place of channel {channels[other]}"
        elif fault := _worst_sensor(live, sources, spots[place_of], unjudged):
            faults[fault[0]] = fault[1:]
        else:
            break
    verdicts, findings = zip(
        *(faults.get(at, ("sound", "")) for at in range(len(spots))), strict=True
    )
    return {
        "verdict": np.array(verdicts),
        "finding": np.array(findings),
        "place_of": channels[place_of],
    }


def _left_out(faults: dict[int, tuple[str, str]]) -> list[int]:
    return [sensor for sensor, (verdict, _) in faults.items() if verdict in ("dead", "misplaced")]


def _swapped_pair(
    picks_s: Array, sources: Array, spots: Array, unjudged: list[int]
) -> tuple[int, int] | None:
    """Two sensors that each fit the other's place three times better than their own."""
    travel = fit_travel(Model(ISOTROPIC, False), picks_s, sources, spots)
    times_s = travel.times_s(sources, spots)
    since_origin = without_origins(picks_s - times_s) + times_s
    misfit = np.array([median(abs(own[:, None] - times_s), 0) for own in since_origin.T])
    both = np.add.outer(np.diag(misfit), np.diag(misfit))
    gains = (both / (misfit + misfit.T + 1e-15))[np.ix_(unjudged, unjudged)]
    if not gains.size or gains.max() < 3:
        return None
    one, other = np.unravel_index(gains.argmax(), gains.shape)
    return unjudged[one], unjudged[other]


def _worst_sensor(
    picks_s: Array, sources: Array, spots: Array, unjudged: list[int]
) -> tuple[int, str, str] | None:
    """The sensor whose picks scatter far more than the others', or else lie far from theirs."""
    if not unjudged:
        return None
    terms = ELLIPTICAL if len(sources) >= 2 * _FEWEST_SOURCES else ISOTROPIC
    travel = fit_travel(Model(terms, True), picks_s, sources, spots)
    residuals = without_origins(picks_s - travel.times_s(sources, spots))
    slowness = float(np.trace(travel.slowness)) / 3
    scatters = np.array([deviation(residuals[:, sensor]) for sensor in unjudged])
    usual_s = max(float(np.median(scatters)), _LEAST_SHIFT_M * slowness / 20)
    worst = unjudged[int(scatters.argmax())]
    if len(sources) >= _FEWEST_SOURCES and scatters.max() > 2.5 * usual_s:
        others = np.where(np.arange(len(spots)) == worst, np.nan, picks_s)
        travel_without = fit_travel(Model(terms, True), others, sources, spots)
        origins_s = median(others - travel_without.times_s(sources, spots), 1)
        spot, scatter_s = _best_place(
            travel_without, picks_s[:, worst] - origins_s, sources, spots[worst], usual_s
        )
        shift_m = float(np.linalg.norm(spot - spots[worst]))
        if scatter_s < min(scatters.max() / 2.5, 3 * usual_s) and shift_m > _LEAST_SHIFT_M:
            where = ", ".join(f"{round(value * 1e3) + 0}" for value in spot)
            return worst, "misplaced", f"fits a place {shift_m * 1e3:.0f} mm away, near {where} mm"
        if scatters.max() > max(6 * usual_s, 2 * _LEAST_SHIFT_M * slowness):
            return worst, "dead", f"has picks that fit no place (±{scatters.max() * 1e6:.2g} µs)"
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

    def residuals(spot: Array) -> Array:
        lateness = times_s[heard] - known.times_s(sources[heard], spot[None])[:, 0]
        return np.asarray(lateness / usual_s)

    spot = least_squares(residuals, start, loss="soft_l1", x_scale=1e-3).x
    spare = max(heard.sum() - 3, 1) / heard.sum()  # the place itself has absorbed some scatter
    return spot, deviation(residuals(spot)) * usual_s / float(np.sqrt(spare))
