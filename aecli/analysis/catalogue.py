"""A specimen's events and their places. A crack counts once, however many sensors heard it."""

from collections.abc import Container

import numpy as np

from aecli.columns import RECORDED_THRESHOLD
from aecli.events.grouping import WINDOW_S, event_numbers
from aecli.records.location import PLACE
from aecli.records.tables import Array, Table, numbers, row_count, take
from aecli.units import volts_to_db

# What `catalogue` reads. A table may lack any of them but the time.
GROUPED_BY = ("time_s", "channel", "event")
COLUMNS = (*GROUPED_BY, "amplitude_db", "threshold_v", RECORDED_THRESHOLD, "clipped")
# What `places_of` and `scatter_of` read. Another program's catalogue has these columns in mm.
_IN_MM = {name: f"{name}m" for name in (*PLACE, "error_m")}
COORDINATES = (*PLACE, *(_IN_MM[name] for name in PLACE))
PLACES = (*COORDINATES, "error_m", "error_mm", "scatter_m")


def catalogue(hits: Table, window_s: float | None = None) -> Table:
    """A row for each event among the hits of one specimen, in time order.

    Hits belong together by their `event` column, or else if different channels heard them within
    `window_s`. An event has the `time_s` and the `row` of its first hit, and the highest
    `amplitude_db` and `threshold_db` among its hits. It is `clipped` if any of them is.
    """
    event, time_s = _event_numbers(hits, window_s), numbers(hits, "time_s")
    order = np.lexsort((time_s, event))
    starts = np.flatnonzero(np.diff(event[order], prepend=-1))
    del event

    def highest(column: str) -> Array:
        if column not in hits or not len(starts):
            return np.broadcast_to(np.nan, len(starts))  # takes no memory
        return np.asarray(np.fmax.reduceat(hits[column][order], starts), float)

    first, threshold_v = order[starts], highest("threshold_v")
    if RECORDED_THRESHOLD in hits:  # hits below the recorded threshold were never kept
        threshold_v = np.fmax(threshold_v, highest(RECORDED_THRESHOLD))
    events = {
        "row": first,
        "time_s": time_s[first],
        "amplitude_db": highest("amplitude_db"),
        "threshold_db": volts_to_db(threshold_v) if np.isfinite(threshold_v).any() else threshold_v,
        "clipped": highest("clipped") == 1,
    }
    if (np.diff(events["time_s"]) >= 0).all():
        return events
    return take(events, np.argsort(events["time_s"], kind="stable"))


def places_of(hits: Table, are_events: bool) -> Array:
    """The places (row, xyz) in m. Unknown ones are NaN.

    Other programs mark an unknown place with one number in all three coordinates, such as 0, or
    with a number such as −999 in any of them. An events file has no such markers.
    """
    places_m = np.column_stack([_in_metres(hits, name) for name in PLACE])
    if not are_events:
        places_m[(places_m == places_m[:, :1]).all(axis=1)] = np.nan
        places_m[np.any([_is_marker(column) for column in places_m.T], axis=0)] = np.nan
    return places_m


def _is_marker(values_m: Array) -> Array:
    """Which values of a coordinate mean "unknown", such as −999 or 1e30.

    Such a value begins with 999 or is huge, and lies well outside the range of the other values.
    So 999 mm is still a real position on a beam whose other events reach about as far.
    """
    size_mm = np.fmax(abs(values_m) * 1e3 * (1 + 1e-6), 1)  # the factor allows for rounding
    suspect = (size_mm > 999) & (np.log10(size_mm) % 1 > np.log10(9.99)) | (size_mm > 1e12)
    low = np.fmin.reduce(values_m[~suspect], initial=np.nan)
    high = np.fmax.reduce(values_m[~suspect], initial=np.nan)
    return np.asarray(suspect & (np.maximum(low - values_m, values_m - high) > (high - low) / 10))


def errors_of(hits: Table) -> Array:
    """The location errors in m. A negative one is a marker, and becomes NaN."""
    error_m = _in_metres(hits, "error_m")
    return np.where(error_m >= 0, error_m, np.nan)


def scatter_of(hits: Table) -> Array:
    """The location errors in m, without the velocity's part, which nearby events share."""
    return np.asarray(np.fmin(errors_of(hits), numbers(hits, "scatter_m")))


def _in_metres(hits: Table, name: str) -> Array:
    """A column in m, or its counterpart in mm."""
    return np.asarray(np.fmax(numbers(hits, name), numbers(hits, _IN_MM[name]) / 1e3))


def has_places(columns: Container[str]) -> bool:
    return all(name in columns or _IN_MM[name] in columns for name in PLACE)


def sample_of_places(places_m: Array, most: int) -> Array:
    """A seeded random sample, with each place jittered within the step that it was rounded to.

    Rounded places would otherwise lie on the planes of their grid.
    """
    random = np.random.default_rng(0)
    if len(places_m) > most:
        places_m = places_m[np.sort(random.choice(len(places_m), most, replace=False))]
    return np.asarray(places_m + steps_m(places_m) * random.uniform(-0.5, 0.5, places_m.shape))


def steps_m(places_m: Array) -> Array:
    """The steps to which x, y and z were rounded."""
    gaps = [np.diff(np.unique(column)) for column in places_m.T]
    return np.array([each.min() if len(each) else 0 for each in gaps])


def lacks_clock(hits: Table) -> bool:
    """Whether the times count from each record's own start, so that all events seem to coincide."""
    event, time_s = numbers(hits, "event"), numbers(hits, "time_s")
    if len(numbered := np.unique(event[np.isfinite(event)])) < 2 or np.ptp(time_s) >= 1:
        return False
    changes = np.count_nonzero(np.diff(event[np.argsort(time_s, kind="stable")]))
    return bool(np.ptp(time_s) == 0 or changes > 2 * len(numbered))


def _event_numbers(hits: Table, window_s: float | None) -> Array:
    channel = hits.get("channel", np.empty(0))
    if "event" not in hits and (channel == channel[:1]).all():
        return np.arange(row_count(hits))
    named = {name: hits[name] for name in GROUPED_BY if name in hits}
    return event_numbers(named, window_s or WINDOW_S)
