"""Writing the rows of a hits, features or events file again, with all else that it holds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from aecli.errors import FileName
from aecli.records.signals import HitSource
from aecli.records.tables import Table, take
from aecli.store.datasets import read_table
from aecli.store.events import EventsFile, write_events
from aecli.store.files import reading
from aecli.store.history import History
from aecli.store.hits import HitsFile, write_hits


def rewrite_hits(
    output: FileName,
    file: HitsFile,
    changed: HitSource,
    history: History,
    renamed: Mapping[str, str] | None = None,
) -> int:
    """Write `changed`, which holds some or all rows of `file`, and return their number.

    Events keep their picks and their geometry, under the specimens' `renamed` names.
    """
    if file.kind != "events":
        return write_hits(output, file.kind, changed, history)
    names, rows = renamed or {}, 0

    def with_picks(events: EventsFile) -> Iterator[tuple[Table, Table]]:
        nonlocal rows
        for batch in changed.batches:
            rows += len(batch)
            yield batch.table, _picks(events, batch.table)

    with EventsFile(file.path) as events:
        fits = events.located.fits
        located = replace(
            events.located,
            geometries={names.get(k, k): v for k, v in events.located.geometries.items()},
            fits=fits
            | {"specimen": np.array([names.get(k, k) for k in fits["specimen"].tolist()])},
        )
        batches = with_picks(events)
        write_events(output, batches, lambda: located, changed.meta, changed.side_tables, history)
    return rows


def _picks(file: EventsFile, events: Table) -> Table:
    """The picks of `events`, in their order."""
    counts, firsts = events["hits"], events["first_pick"]
    rows = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    first, stop = int(firsts.min()), int((firsts + counts).max())
    with reading(file.path):
        return take(read_table(file.file["picks"], rows=slice(first, stop)), rows - first)
