"""The slope of a curve's elastic stage, wherever its boundaries came from."""

from collections.abc import Sequence

import numpy as np

from aecli.records.meta import Stage
from aecli.records.tables import Table
from aecli.stages.curves import TRAVELS, load_column
from aecli.stages.readings import despiked, least_swing
from aecli.stages.rule import Finding, follows

_FEWEST = 4  # readings
_UNLOADED = 0.01  # of the peak: a load this far below its earlier highest is left out


def elastic_line(
    curve: Table, stages: Sequence[Stage], load: str, travel: str
) -> tuple[float, float] | None:
    """The slope and intercept of the column `load` against `travel` in the elastic stage.

    The line joins the means of the stage's two halves (Wald's estimator). Least squares would
    read low by the noise of the gauge. Stress in Pa against strain gives the modulus in Pa.
    """
    elastic = next((stage for stage in stages if stage.name == "elastic"), None)
    if elastic is None or load not in curve or travel not in curve:
        return None
    time_s, x, y = curve["time_s"], despiked(curve[travel]), despiked(curve[load])
    inside = np.flatnonzero((time_s >= elastic.start_s) & (time_s <= elastic.end_s))
    slack = max(_UNLOADED * y.max(), least_swing(y))
    rows = inside[np.maximum.accumulate(y[inside]) - y[inside] <= slack]
    to_peak = slice(inside[0] if len(inside) else 0, int(y.argmax()) + 1)
    if len(rows) < _FEWEST or len(y[to_peak]) < 10 or not follows({travel: x}, travel, to_peak):
        return None
    (x1, y1), (x2, y2) = ((x[half].mean(), y[half].mean()) for half in np.array_split(rows, 2))
    if x2 <= x1:
        return None
    slope = float((y2 - y1) / (x2 - x1))
    return slope, float(y1 - slope * x1)


def stored_finding(curve: Table, stages: Sequence[Stage]) -> Finding | None:
    """The elastic line to draw on a curve whose stages are known."""
    load = load_column(curve)
    for travel in (*TRAVELS, "time_s"):
        if line := elastic_line(curve, stages, load, travel):
            ends = np.array([curve[load][0], curve[load].max()])
            return Finding({}, travel, ((ends - line[1]) / line[0], ends))
    return None
