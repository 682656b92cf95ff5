"""Events: a row per event, stored as hits are, with the geometry and each event's picks."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from aecli.errors import FileName
from aecli.records.location import PLACE, Geometry, Located
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource
from aecli.records.tables import Table, take
from aecli.store.datasets import TableWriter, read_record, read_table, write_record
from aecli.store.files import creating, describe, reading
from aecli.store.history import History
from aecli.store.hits import HitsFile, HitsWriter, write_hits
from aecli.store.kinds import TEXT, Checks, is_table, require_consistent
from aecli.store.kinds.calibration import check_sensors

_COLUMNS = ("event", *PLACE, "error_m", "status", "first_pick", "hits")


def write_events(
    output: FileName,
    batches: Iterable[tuple[Table, Table]],
    located: Callable[[], Located],
    meta: Meta,
    side_tables: dict[str, Table],
    history: History,
) -> int:
    """Stream batches of events and of their picks into a file, and return the number of events.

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
    return events.rows


def rewrite_hits(
    output: FileName,
    file: HitsFile,
    changed: HitSource,
    history: History,
    renamed: Mapping[str, str] = {},
) -> int:
    """Write `changed`, which holds some or all hits or events of `file`. Returns their number.

    Events keep their picks and their geometry, under the specimens' `renamed` names.
    """
    if file.kind != "events":
        return write_hits(output, file.kind, changed, history)
    with EventsFile(file.path) as events:
        # Specimens that are renamed to one keep the last one's geometry.
        old = events.located
        last = {renamed.get(name, name): row for row, name in enumerate(old.geometries)}
        geometries = list(old.geometries.values())
        located = Located(
            {name: geometries[row] for name, row in last.items()},
            take(old.fits, np.array(list(last.values()))) | {"specimen": np.array(list(last))},
        )
        batches = ((batch.table, events.picks_of(batch.table)) for batch in changed.batches)
        meta, side_tables = changed.meta, changed.side_tables
        return write_events(output, batches, lambda: located, meta, side_tables, history)


class EventsFile(HitsFile):
    """An events file, open for reading."""

    def __init__(self, path: FileName) -> None:
        super().__init__(path, "events")

    def _read_header(self) -> None:
        super()._read_header()
        if lacking := set(_COLUMNS).difference(self.columns):
            raise ValueError(f"it lacks the column {min(lacking)}")
        self.located = read_record(self.file, "record", Located)
        require_consistent(self.located, {Geometry: _check_geometry, Located: _check_fits})

    def picks(self, row: int) -> Table:
        """One event's picks: event, hit_id, channel, onset_time_s, predicted_time_s and used."""
        return self.picks_of(self.table(["first_pick", "hits"], slice(row, row + 1)))

    def picks_of(self, events: Table, columns: Iterable[str] | None = None) -> Table:
        """The picks of some rows of this file, in their order."""
        counts, firsts = events["hits"], events["first_pick"]
        with reading(self.path):
            if counts.sum() > len(self.file["picks/hit_id"]):
                raise ValueError("its events have more picks than it holds")
            starts = np.repeat(firsts - (np.cumsum(counts) - counts), counts)
            return read_table(self.file["picks"], columns, starts + np.arange(len(starts)))


def _check_geometry(geometry: Geometry) -> Checks:
    yield "sensors", check_sensors(geometry.sensors)
    if shape := geometry.shape:
        yield "shape", bool(np.less(shape.low_m, shape.high_m).all())


def _check_fits(located: Located) -> Checks:
    yield "fits", is_table(located.fits, len(located.geometries), specimen=TEXT)
