"""A column of sample times: the rate that it implies, and whether it has gaps."""

import math

import numpy as np

from aecli.records.tables import Array


def mean_step(times: Array) -> float:
    return float((times[-1] - times[0]) / (len(times) - 1)) if len(times) > 1 else math.nan


def simplest_rate(step_s: float, doubt_s: float) -> float:
    """The rate, or the rate of the interval, with fewest digits within `doubt_s` of `step_s`."""
    for digits in range(12):
        for rate in (float(f"{1 / step_s:.{digits}e}"), 1 / float(f"{step_s:.{digits}e}")):
            if abs(1 / rate - step_s) <= doubt_s + 1e-12 * step_s:
                return rate
    return 1 / step_s


def measured_rate(times: Array) -> float:
    """The rate of evenly spaced times that were rounded when they were written."""
    step = mean_step(times)
    jitter = np.abs(times - times[0] - step * np.arange(len(times))).max()
    return simplest_rate(step, 2 * jitter / (len(times) - 1))


def uneven_row(times: Array, before: float, step: float) -> int | None:
    """The row of the worst gap or step back that rounding does not explain, if there is one."""
    errors = np.nan_to_num(np.abs(np.diff(times, prepend=before) - step))
    worst = int(errors.argmax())
    if step > 0 and errors[worst] <= step / 2:
        return None
    resolution = _resolution(times)
    exact = abs(resolution - step) < step / 10  # whole steps with a gap, not slightly longer ones
    return None if step > 0 and errors[worst] < 0.999 * resolution and not exact else worst


def _resolution(times: Array) -> float:
    """The last decimal place to which the largest of `times` are written."""
    top = math.floor(math.log10(np.abs(times).max() or 1))
    large = times[np.abs(times) >= 10.0**top]
    for place in range(top, top - 13, -1):
        units = large / 10.0**place
        if np.abs(units - np.round(units)).max(initial=0) < 1e-2:
            return 10.0**place
    return 0.0
