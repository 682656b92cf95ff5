"""A specimen's elastic constants and its crack stresses, wherever its stages came from."""

from collections.abc import Sequence

import numpy as np

from aecli.records.meta import Stage
from aecli.records.tables import Array
from aecli.stages.boundaries import Finding, follows, rise_of, smoothed
from aecli.stages.curves import TRAVELS, load_column
from aecli.stages.loading import Loading
from aecli.stages.readings import despiked, noise

_FEWEST = 4  # readings
_FEWEST_RISING = 30  # readings, for the crack stresses
_BEND = 0.02  # of a strain's range: a smaller bend may be the gauge's own error
_NEAR_TOP = 0.15  # of a hump's height: the part that a cubic is fitted to
_LINEAR = 0.8  # of the crack-initiation stress: the radial strain is straight up to here


def elastic_line(
    loading: Loading, stages: Sequence[Stage], load: str, travel: str, until_s: float = np.inf
) -> tuple[float, float] | None:
    """The slope and intercept of the column `load` against `travel` in the elastic stage.

    The line joins the means of the stage's two halves (Wald's estimator). The gauge's noise would
    bias a least-squares slope low. Stress in Pa against strain gives the modulus in Pa.
    `until_s` cuts the stage short, to no less than its first third.
    """
    curve, load_path = loading.curve, loading.load_path
    elastic = next((stage for stage in stages if stage.name == "elastic"), None)
    if elastic is None or load_path is None or load not in curve or travel not in curve:
        return None
    rise, new = rise_of(curve, load_path)
    time_s, x, y = (despiked(curve[name])[rise][new] for name in ("time_s", travel, load))
    rows = np.flatnonzero((time_s >= elastic.start_s) & (time_s <= elastic.end_s))
    rows = rows[: max(np.count_nonzero(time_s[rows] <= until_s), len(rows) // 3)]
    if len(rows) < _FEWEST or not follows(x):
        return None
    (x1, y1), (x2, y2) = ((x[half].mean(), y[half].mean()) for half in np.array_split(rows, 2))
    if x2 <= x1:
        return None
    slope = float((y2 - y1) / (x2 - x1))
    return slope, float(y1 - slope * x1)


def stored_finding(loading: Loading, stages: Sequence[Stage]) -> Finding | None:
    """The elastic line to draw on a curve whose stages are known."""
    load = load_column(loading.curve)
    for travel in (*TRAVELS, "time_s"):
        if loading.peak and (line := elastic_line(loading, stages, load, travel)):
            ends = np.array([loading.peak.zero, loading.peak.load])
            return Finding({}, travel, ((ends - line[1]) / line[0], ends))
    return None


def stress_column(loading: Loading) -> str:
    """The differential stress of a confined test, and else the preferred load."""
    name = "differential_stress_pa"
    return name if name in loading.curve else load_column(loading.curve)


def dilatancy(loading: Loading, stages: Sequence[Stage]) -> dict[str, float]:
    """Poisson's ratio and the two crack stresses, as far as the curve shows them.

    The crack-damage stress is where the volumetric strain turns back (Martin and Chandler, 1994).
    The crack-initiation stress is where the radial strain is furthest from its chord between the
    start and that stress (Nicksiar and Martin, 2012). Both are differential stresses. Poisson's
    ratio is −Δradial / Δaxial strain in the elastic stage, before cracks open.
    """
    curve, load_path, stress = loading.curve, loading.load_path, stress_column(loading)
    if load_path is None or "volumetric_strain" not in curve:
        return {}
    rise, new = rise_of(curve, load_path)
    names = {"time_s": "time_s", "x": "strain", "y": stress, "radial": "radial_strain"}
    path = {key: despiked(curve[name])[rise][new] for key, name in names.items()}
    if new.sum() < _FEWEST_RISING or not (follows(path["x"]) and follows(-path["radial"])):
        return {}
    scatter = 6 * noise(path["x"] + 2 * path["radial"]) / np.sqrt(max(1, new.sum() / 25))
    origin, found = (path["y"][0], path["radial"][0]), {}
    path |= {"stress": path["y"], "volume": path["x"] + 2 * path["radial"]}
    path = smoothed(path | {key: path[key] / (np.ptp(path[key]) or 1) for key in "xy"}, new)
    turn = _hump(path["stress"], path["volume"], max(_BEND * np.ptp(path["volume"]), scatter))
    if turn is not None:
        found["crack_damage_stress_pa"] = turn
        below = path["stress"] <= turn
        end = np.interp(turn, np.maximum.accumulate(path["stress"]), path["radial"])
        chord = np.interp(path["stress"], [origin[0], turn], [origin[1], end])
        least = max(_BEND * abs(end - origin[1]), scatter)
        onset = _hump(path["stress"][below], (path["radial"] - chord)[below], least)
        if onset is not None:
            found["crack_initiation_stress_pa"] = onset
    cracking = found.get("crack_initiation_stress_pa", np.mean(path["stress"][[0, -1]]))
    straight_s = path["time_s"][np.argmax(path["stress"] >= _LINEAR * cracking)]
    found = found if stress.endswith("_pa") and load_path.start.zero_known else {}
    line = elastic_line(loading, stages, "radial_strain", "strain", straight_s)
    return found | ({"poisson_ratio": -line[0]} if line else {})


def _hump(x: Array, y: Array, least: float) -> float | None:
    """Where y(x) is highest, if it is lower by `least` at both ends."""
    height = y.max() - max(y[0], y[-1]) if len(y) else 0
    if height <= least:
        return None
    near = y >= y.max() - _NEAR_TOP * height
    if np.unique(x[near]).size < 5:
        return float(x[y.argmax()])
    fit = np.polynomial.Polynomial.fit(x[near], y[near], 3)
    return float(x[near][fit(x[near]).argmax()])
