"""One specimen's hits, event by event, for `locate` and `calibrate`.

Only a few bytes for each hit stay in memory. Everything else is read a batch of events at a time.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aecli import progress
from aecli.columns import TRIGGER_OFFSET
from aecli.errors import AecliError, listing
from aecli.events.grouping import NO_EVENT, Grouper
from aecli.events.picking import ONSET_COLUMNS, TRIGGER_COLUMNS, onsets
from aecli.records.signals import Waveforms
from aecli.records.tables import Array, Table, concatenate, is_text, numbers, take
from aecli.settings.base import Settings, flag
from aecli.settings.location import GeometrySettings
from aecli.settings.needs import UNGROUPED
from aecli.store.hits import HitsFile

log = logging.getLogger(__name__)

_BLOCK = 2**17  # hits that are read at once
_LEAST_PRETRIGGER = 16  # a shorter pre-trigger holds too little noise to pick an onset


@dataclass(frozen=True)
class EventBatch:
    """Event i has the hits from `offsets[i]` up to `offsets[i + 1]`, one for each channel."""

    numbers: Array
    offsets: Array
    # row (in the file), sensor (an index into the channels), channel, time_s, has_waveform, and
    # the onset's columns. A hit without a waveform has its time_s as its onset.
    hits: Table

    @property
    def first(self) -> Array:
        return self.offsets[:-1]

    @cached_property
    def start_s(self) -> Array:
        """Each event's first onset, or else its first hit's time. Repicks do not change it."""
        onset_s = np.fmin.reduceat(self.hits["onset_time_s"], self.first)
        time_s = np.fmin.reduceat(self.hits["time_s"], self.first)
        return np.where(np.isnan(onset_s), time_s, onset_s)

    def per_hit(self, values: Array) -> Array:
        """Each event's value, for each of its hits."""
        return np.repeat(values, np.diff(self.offsets), axis=0)


def specimen_rows(file: HitsFile) -> dict[str, Array | None]:
    """Each specimen's rows. If there is only one, its rows are None, to save memory."""
    specimens = file.coded("specimen")
    if len(specimens.names) == 1:
        return {str(specimens.names[0]): None}
    return dict(specimens.rows_by_name())


class EventHits:
    """One specimen's events: those of the column `event`, or else hits grouped within `window_s`.

    Waveforms that have no onsets yet are picked. A hit on a channel that is neither in `channels`
    nor in `ignored` is refused.
    """

    def __init__(
        self,
        file: HitsFile,
        rows: Array | None,
        channels: Array,
        ignored: tuple[int, ...],
        window_s: float,
    ) -> None:
        self.file, self._rows, self._channels = file, rows, channels
        self._count = len(file) if rows is None else len(rows)
        self._blocks = [
            slice(first, min(first + _BLOCK, self._count))
            for first in range(0, self._count, _BLOCK)
        ]
        self._sensor = self._sensors(ignored)
        self._picked = self._pick() if file.has_waveforms and not is_picked(file) else None
        # Each hit's index into `numbers`, or NO_EVENT.
        self._event = np.full(self._count, NO_EVENT, np.int32)
        self.numbers = self._own_events() if has_own_events(file) else self._group(window_s)
        if not len(self.numbers):
            remedy = "Check the times of the hits, and the channels in use"
            raise AecliError("none of its hits belongs to an event", remedy)
        self.left_out = int(np.count_nonzero((self._event == NO_EVENT) & (self._sensor >= 0)))

    def _file_rows(self, own: slice | Array) -> slice | Array:
        return own if self._rows is None else self._rows[own]

    def _read(self, names: tuple[str, ...], own: slice | Array) -> Table:
        """Numeric columns, which are NaN where the file lacks them."""
        stored = dict.fromkeys(name for name in ("time_s", *names) if name in self.file.columns)
        table = self.file.table(stored, self._file_rows(own))
        return {name: numbers(table, name) for name in names}

    def _sensors(self, ignored: tuple[int, ...]) -> Array:
        """Each hit's index into the channels, or −1 if it is ignored."""
        sensor, unplaced = np.empty(self._count, np.int16), set[int]()
        for block in self._blocks:
            channel = self.file.table(["channel"], self._file_rows(block))["channel"]
            placed = np.isin(channel, self._channels)
            sensor[block] = np.where(placed, np.searchsorted(self._channels, channel), -1)
            unplaced.update(np.unique(channel[~placed]).tolist())
        if lacking := [f"{channel:g}" for channel in sorted(unplaced.difference(ignored))]:
            raise AecliError(
                f"has hits on channel {listing(lacking)}, which has no sensor position",
                f"Add it to the sensor table, or give --ignore-channels {','.join(lacking[:12])}",
            )
        return sensor

    def _pick(self) -> Table:
        parts = []
        with progress.task("Picking onsets", self._count) as advance:
            for hits, waveforms in with_waveforms(self.file, self._rows):
                parts.append(onsets(hits, waveforms))
                advance(len(waveforms))
        return concatenate(parts)

    def _onsets(self, own: slice | Array) -> Table:
        """The onset's columns, with the threshold crossing where there was nothing to pick."""
        table = self._read((*TRIGGER_COLUMNS, *ONSET_COLUMNS), own)
        if self._picked is not None:
            table |= take(self._picked, own)
        time_s, has_threshold = table["time_s"], np.isfinite(table.pop("threshold_v"))
        crossing_s = np.where(np.isnan(time_s), table.pop(TRIGGER_OFFSET), time_s)
        table["has_waveform"] = np.zeros(len(time_s), bool)
        pickable = np.full(len(time_s), is_picked(self.file))
        if self.file.has_waveforms:
            index = self.file.waveform_index(self._file_rows(own))
            table["has_waveform"] = index["length"] > 0
            starts_loud = has_threshold & (index["pretrigger"] < _LEAST_PRETRIGGER)
            pickable = table["has_waveform"] & ~starts_loud
        use_crossing = np.isnan(table["onset_time_s"]) & ~pickable
        table["onset_time_s"] = np.where(use_crossing, crossing_s, table["onset_time_s"])
        return table

    def _own_events(self) -> Array:
        """Take the events from the column `event`, and return their distinct numbers."""

        def read(block: slice) -> Array:
            event = self._read(("event",), block)["event"]
            return np.where(self._sensor[block] >= 0, event, np.nan)

        found = np.unique(np.concatenate([np.unique(read(block)) for block in self._blocks]))
        found = found[np.isfinite(found)]
        for block in self._blocks:
            own = read(block)
            self._event[block] = np.where(np.isfinite(own), np.searchsorted(found, own), NO_EVENT)
        return np.asarray(found, None if (found % 1).any() else np.int64)

    def _group(self, window_s: float) -> Array:
        """Group the hits by their onsets, and number the events from 1."""
        time_s, has_clock = np.empty(self._count), False
        for block in self._blocks:
            hits = self._onsets(block)
            has_clock |= bool(np.isfinite(hits["time_s"]).any())
            unpicked = np.isnan(hits["onset_time_s"] + hits["time_s"])
            time_s[block] = np.where(unpicked, hits["time_s"], hits["onset_time_s"])
        if not has_clock:
            raise AecliError(
                "its hits have neither times nor event numbers, so they cannot form events",
                "Acquire an array of (event, channel, sample), or a file per event with "
                "--join events",
            )
        order = None if (time_s[1:] >= time_s[:-1]).all() else np.argsort(time_s, kind="stable")
        grouper = Grouper(window_s, isolated=True)
        for block in self._blocks:
            own = np.arange(block.start, block.stop) if order is None else order[block]
            own = own[(self._sensor[own] >= 0) & np.isfinite(time_s[own])]
            self._event[own] = grouper.push(time_s[own], self._sensor[own])
        return np.arange(1, self._event.max() + 2)

    def batches(self) -> Iterator[EventBatch]:
        """All events, in the order of their numbers."""
        spans = []  # the first and last event in each block
        for block in self._blocks:
            events = self._event[block][self._event[block] != NO_EVENT]
            spans.append((events.min(initial=len(self.numbers)), events.max(initial=NO_EVENT)))
        step = max(1, len(self.numbers) * _BLOCK // self._count)
        for first in range(0, len(self.numbers), step):
            parts = [
                block.start + np.flatnonzero(self._event[block] // step == first // step)
                for block, (lowest, highest) in zip(self._blocks, spans, strict=True)
                if highest >= first and lowest < first + step
            ]
            yield self._batch(np.concatenate(parts))

    def chosen(self, events: Array) -> EventBatch:
        """The events at these indices into `numbers`."""
        wanted = np.zeros(len(self.numbers) + 1, bool)  # NO_EVENT, which is −1, indexes the last
        wanted[events] = True
        parts = [block.start + np.flatnonzero(wanted[self._event[block]]) for block in self._blocks]
        return self._batch(np.concatenate(parts))

    def sizes(self) -> Array:
        """The number of hits in each event."""
        sizes = np.zeros(len(self.numbers) + 1, np.int32)
        for block in self._blocks:
            np.add.at(sizes, self._event[block], np.int32(1))
        return sizes[:-1]

    def sample(self, count: int, fewest_hits: int) -> EventBatch:
        """Up to `count` events spread over the test. Those with `fewest_hits` are preferred."""
        sizes = self.sizes()
        events = np.flatnonzero(sizes >= min(fewest_hits, sizes.max()))
        return self.chosen(events[np.linspace(0, len(events) - 1, count).astype(int)])

    def _batch(self, own: Array) -> EventBatch:
        hits, event, sensor = self._onsets(own), self._event[own], self._sensor[own]
        hits |= {"row": np.asarray(self._file_rows(own)), "sensor": sensor.astype(np.int64)}
        hits["channel"] = self._channels[sensor]
        # Hits are in time order, so this keeps the first of a channel's hits in an event.
        kept = np.unique(event * np.int64(len(self._channels)) + sensor, return_index=True)[1]
        first = np.flatnonzero(np.diff(event[kept], prepend=NO_EVENT))
        offsets = np.append(first, len(kept))
        return EventBatch(self.numbers[event[kept][first]], offsets, take(hits, kept))


def with_waveforms(file: HitsFile, rows: Array | None) -> Iterator[tuple[Table, Waveforms]]:
    """What picking needs of the hits at `rows`, in batches of bounded size."""
    for hits in file.batches((name for name in TRIGGER_COLUMNS if name in file.columns), rows=rows):
        assert hits.waveforms is not None
        yield hits.table, hits.waveforms


def check_channels(file: HitsFile, settings: Settings, name: str) -> None:
    """Warn of channels in the setting `name` that have no hits, as they may be mistyped."""
    if named := getattr(settings, name):
        heard = file.coded("channel").names
        if absent := [channel for channel in map(str, named) if channel not in heard]:
            log.warning(f"{flag(name)} names channel {listing(absent)}, which has no hits.")


def is_picked(file: HitsFile) -> bool:
    return "onset_time_s" in file.columns


def has_own_events(file: HitsFile) -> bool:
    if "event" in file.columns and is_text(file.table(["event"], slice(1))["event"]):
        raise AecliError("its column event holds text", "Number the events, or rename the column")
    return "event" in file.columns


def window_s(file: HitsFile, settings: GeometrySettings, default_s: float) -> float:
    """The time within which hits are one event. It is NaN if the file has events of its own."""
    if has_own_events(file):
        settings.check({UNGROUPED: False})
        return np.nan
    return settings.event_window_us * 1e-6 if settings.event_window_us else default_s
