"""Events: a row per event, stored as hits are, with the geometry and each event's picks."""

from collections.abc import Callable, Iterable

import numpy as np

from aecli.errors import FileName
from aecli.records.location import PLACE, Located
from aecli.records.meta import Meta
from aecli.records.signals import Hits
from aecli.records.tables import Table
from aecli.store.datasets import TableWriter, read_table, write_record
from aecli.store.files import creating, reading
from aecli.store.history import History
from aecli.store.hits import HitsFile, HitsWriter
from aecli.store.signals import describe

_COLUMNS = ("event", *PLACE, "error_m", "status", "first_pick", "hits")


def write_events(
    output: FileName,
    batches: Iterable[tuple[Table, Table]],
    located: Callable[[], Located],
    meta: Meta,
    side_tables: dict[str, Table],
    history: History,
) -> None:
    """Stream batches of events and of their picks into a file.

    A batch's picks are in the order of its events, and the column `hits` says how many each
    event has. `located` is called after the last batch.
    """
    with creating(output) as file:
        events, picks = HitsWriter(file), TableWriter(file, "picks")
        for event_table, pick_table in batches:
            first_pick = picks.rows + np.cumsum(event_table["hits"]) - event_table["hits"]
            events.append(Hits(event_table | {"first_pick": first_pick}))
            picks.append(pick_table)
        events.finish()
        describe(file, "events", meta, side_tables, history)
        write_record(file, "record", located())


class EventsFile(HitsFile):
    """An events file, open for reading."""

    def __init__(self, path: FileName) -> None:
        super().__init__(path, "events")

    def _read_header(self) -> None:
        super()._read_header()
        if lacking := set(_COLUMNS).difference(self.columns):
            raise ValueError(f"it lacks the column {min(lacking)}")
        self.located = self.record(Located)

    def picks(self, row: int | None = None) -> Table:
        """The picks of the event in `row`, or all picks.

        The columns are event, hit_id, channel, onset_time_s, predicted_time_s and used.
        """
        rows = slice(None)
        if row is not None:
            first, count = self.table(["first_pick", "hits"], slice(row, row + 1)).values()
            rows = slice(int(first[0]), int(first[0] + count[0]))
        with reading(self.path):
            return read_table(self.file["picks"], rows=rows)
