"""Each specimen's hits in time order. A hit with no time stays behind the one before it."""

import numpy as np

from aecli.records.spellings import specimen_key
from aecli.records.tables import Array, Coded, distinct, rows_by_code

_STEP_BACK_S = 1.0  # hits are written when they end, so smaller steps are usual
_SHORTEST_RUNS = 3  # hits on average; rows that step back more often are simply not in time order


class OrderCheck:
    """Whether batches of hits come in that order."""

    def __init__(self) -> None:
        self.holds = True
        self._latest_s: dict[str, float] = {}

    def add(self, specimens: Array, time_s: Array) -> None:
        for key, rows in _rows_by_specimen(Coded.of(specimens)).items():
            times = np.append(self._latest_s.get(key, -np.inf), time_s[rows])
            latest = np.fmax.accumulate(times)
            self.holds &= not (times < latest).any()
            self._latest_s[key] = latest[-1]


def time_order(specimens: Coded, time_s: Array) -> Array:
    """The rows in that order. Each specimen keeps its places, and equal times their sequence."""
    order = np.arange(len(time_s))
    for rows in _rows_by_specimen(specimens).values():
        times = np.append(-np.inf, time_s[rows])
        last_timed = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
        order[rows] = rows[np.argsort(times[last_timed[1:]], kind="stable")]
    return order


def first_restart_s(specimens: Coded, channel: Array, time_s: Array) -> float | None:
    """The last time before the clock of some channel goes back, if it does."""
    for rows in _rows_by_specimen(specimens).values():
        rows = rows[np.isfinite(time_s[rows])]
        channels, codes = distinct(np.nan_to_num(channel[rows]))
        for own in rows_by_code(codes, len(channels)):
            times = time_s[rows[own]]
            back = np.flatnonzero(np.diff(times) < -_STEP_BACK_S)
            if len(back) and len(times) >= _SHORTEST_RUNS * (len(back) + 1):
                return float(times[back[0]])
    return None


def _rows_by_specimen(specimens: Coded) -> dict[str, Array]:
    keys = [specimen_key(name) for name in specimens.names.tolist()]
    return specimens.renamed(np.array(keys, str)).rows_by_name()
