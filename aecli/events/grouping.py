"""Which hits come from one event.

A hit's event depends only on the hits before it, so the same code serves files and live data.
"""

import numpy as np

from aecli import limits
from aecli.compiled import kernel
from aecli.records.tables import Array, Table, distinct, numbers, row_count, rows_by_code

NO_EVENT = -1

# The window where no geometry is known: a wave crosses 0.3 m of rock at 3,000 m/s in this time.
WINDOW_S = 100e-6


class Grouper:
    """Numbers the events of one specimen from 0, given its hits in time order, batch by batch.

    An event takes one hit from each channel, within `window_s` of its first hit. Any other hit
    opens the next event.

    With `isolated`, the rule is that of VisualAE and of vallenae's `EventBuilder`, with their
    three time settings all equal to `window_s`. Then a hit opens an event only after `window_s`
    of silence, and a second hit on one channel closes the event. The remaining hits may mix the
    arrivals of two sources, so they get `NO_EVENT`.
    """

    def __init__(self, window_s: float = WINDOW_S, isolated: bool = False) -> None:
        self.window_s, self.isolated = window_s, isolated
        self._times = np.full(2, -np.inf)  # of the open event's first hit, and of the last hit
        self._counts = np.zeros(2, np.int64)  # the events so far, and the open one's hits
        self._channels = np.empty(limits.CHANNELS, np.int64)  # those in the open event

    def push(self, time_s: Array, channel: Array) -> Array:
        """The event of each of the next hits."""
        return _group(
            np.ascontiguousarray(time_s, np.float64),
            np.ascontiguousarray(channel, np.int64),
            float(self.window_s),
            self.isolated,
            self._times,
            self._counts,
            self._channels,
        )


@kernel()
def _group(
    time_s: Array,
    channel: Array,
    window_s: float,
    isolated: bool,
    times: Array,
    counts: Array,
    channels: Array,
) -> Array:
    event = np.full(len(time_s), NO_EVENT, np.int64)
    first_s, last_s, events, size = times[0], times[1], counts[0], counts[1]
    for hit in range(len(time_s)):
        in_window = size > 0 and time_s[hit] - first_s <= window_s
        repeats = size == len(channels)
        for earlier in range(size):
            repeats |= channels[earlier] == channel[hit]
        if in_window and not repeats:
            size += 1
        elif not isolated or (not in_window and time_s[hit] - last_s > window_s):
            first_s, events, size = time_s[hit], events + 1, 1
        else:
            size = 0
        if size:
            event[hit], channels[size - 1] = events - 1, channel[hit]
        last_s = time_s[hit]
    times[0], times[1], counts[0], counts[1] = first_s, last_s, events, size
    return event


def group_hits(
    time_s: Array, channel: Array, window_s: float = WINDOW_S, isolated: bool = False
) -> Array:
    """The event of each hit of one specimen, by `Grouper`'s rule. The hits may be in any order."""
    order = np.argsort(time_s, kind="stable")
    event = np.empty(len(order), np.int64)
    event[order] = Grouper(window_s, isolated).push(time_s[order], channel[order])
    return event


def event_numbers(hits: Table, window_s: float = WINDOW_S) -> Array:
    """Each hit's event number, counted from 0 over all specimens.

    Hits with the same value in the column `event` stay together. Hits without one are grouped by
    `time_s` and `channel`, within each `specimen`. Without channels, each row is its own event.
    """
    count = row_count(hits)
    if "channel" not in hits:
        return np.arange(count)
    own, time_s = numbers(hits, "event"), numbers(hits, "time_s")
    event, total = np.empty(count, np.int64), 0
    specimens, codes = distinct(hits.get("specimen", np.zeros(count, bool)))
    for rows in rows_by_code(codes, len(specimens)):
        named, unnamed = rows[np.isfinite(own[rows])], rows[~np.isfinite(own[rows])]
        for part, local in (
            (named, np.unique(own[named], return_inverse=True)[1]),
            (unnamed, group_hits(time_s[unnamed], hits["channel"][unnamed], window_s)),
        ):
            event[part] = total + local
            total += int(local.max(initial=-1)) + 1
    return event


def first_hits(event: Array, time_s: Array) -> Array:
    """The row of each event's earliest hit, in the order of the event numbers."""
    order = np.lexsort((time_s, event))
    return order[np.diff(event[order], prepend=NO_EVENT) > 0]
