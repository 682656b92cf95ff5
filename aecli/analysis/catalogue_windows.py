"""A catalogue's statistics in trailing windows. No value depends on a later event."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from aecli.analysis import b_value, dimension
from aecli.analysis.quantities import of_places
from aecli.records.location import Shape
from aecli.records.tables import Array, Table, row_count, table_of_rows, take

FEWEST_EVENTS = 250  # in a window; about a quarter are rises that b-positive can use
FAINT_PERCENT = 5

_MOST_FOR_MC, _MOST_PLACES = 50_000, 3000  # more events than these are thinned evenly
_OUTGROWN = 1.25  # the range is chosen again when the error is this many times its lower end


def _windows(count: int, size: Callable[[int], float], overlap: int) -> Iterator[slice]:
    """Windows of `size(k)` events that end at event k. Each event lies in `overlap` of them."""
    end = size(0)
    while end <= count:
        yield slice(max(int(end - size(int(end))), 0), int(end))
        end = min(end + size(int(end)) // overlap, count) if end < count else math.inf


def _times(time_s: Array, window: slice) -> dict[str, float]:
    events = window.stop - window.start
    return {"start_s": time_s[window.start], "time_s": time_s[window.stop - 1], "events": events}


def b_values(events: Table, completeness_db: float | None, size: int | None) -> Table:
    """b-positive, the ordinary b above the Mc of all events so far, and the 5th percentile.

    After k events, a window holds the last 4√k but at least 250, unless `size` fixes its length.
    """
    events = take(events, np.isfinite(events["amplitude_db"]))
    rows, level_db, found_at = [], completeness_db, 0
    for window in _windows(
        row_count(events), lambda k: size or max(FEWEST_EVENTS, 4 * math.isqrt(k)), overlap=4
    ):
        own, row = take(events, window), _times(events["time_s"], window)
        row["faint_amplitude_db"] = np.percentile(own["amplitude_db"], FAINT_PERCENT)
        with contextlib.suppress(b_value.NoBValue):
            if window.stop > 1.1 * found_at or np.any(own["threshold_db"] > (level_db or 0)):
                earlier = np.arange(0, window.start, 1 + window.start // _MOST_FOR_MC)
                so_far, found_at = take(events, np.r_[earlier, window]), window.stop
                level_db = b_value.fit_law(so_far, completeness_db).completeness_db
            law = b_value.fit_law(own, level_db)
            row |= {"b_value": law.b, "b_error": law.sampling_error}
            row["completeness_db"] = law.completeness_db
        with contextlib.suppress(b_value.NoBValue):
            law = b_value.b_positive(own)
            row |= {"b_positive": law.b, "b_positive_error": law.sampling_error}
        rows.append(row)
    return table_of_rows(rows)


def clouds(
    time_s: Array,
    places_m: Array,
    error_m: Array,
    shape: Shape | None,
    range_mm: Sequence[float] | None,
    size: int | None,
) -> Table:
    """The fault and the correlation dimension.

    Dimensions are comparable only over the same range of distances, so all windows keep the first
    range that is found. It is chosen again only when the location error outgrows it. After k
    located events, a window holds the largest of 250, 8√k and k / 20, unless `size` is given.
    """
    located = np.isfinite(places_m).all(axis=1)
    time_s, places_m, error_m, rows = time_s[located], places_m[located], error_m[located], []
    range_m = None
    for window in _windows(
        len(time_s), lambda k: size or max(FEWEST_EVENTS, 8 * math.isqrt(k), k // 20), overlap=1
    ):
        own = slice(window.start, window.stop, -((window.start - window.stop) // _MOST_PLACES))
        if not range_m or dimension.median_error_m(error_m[own]) > _OUTGROWN * range_m[0]:
            range_m = dimension.range_m(places_m[own], error_m[own], range_mm)
        rows.append(_times(time_s, window) | of_places(places_m[own], shape, range_m))
    return table_of_rows(rows)
