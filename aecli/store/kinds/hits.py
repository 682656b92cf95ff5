"""Hits: a row per hit with the values that the instrument gave it, and its waveform."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from aecli.analysis import health
from aecli.columns import IDENTITY
from aecli.learning.classes import ordered_classes
from aecli.records.tables import Table
from aecli.store.files import StoredFile
from aecli.store.hits import HitsFile
from aecli.store.kinds import Facts, Kind, NamedTables, rows_of
from aecli.store.waveform_export import sample_tables, write_npy, write_npz


def _facts(stored: StoredFile) -> Facts:
    with HitsFile(stored.path) as file:
        meta, waveforms, rates = file.meta, 0, set[float]()
        tally = health.HitTally(name for name in meta.labels if name in file.columns)
        for hits in file.batches(waveforms=False):
            own_rates = hits.table.get("sample_rate_hz", np.empty(0))
            if file.has_waveforms:
                index = file.waveform_index(slice(tally.hits, tally.hits + len(hits)))
                own_rates = index["sample_rate_hz"][index["length"] > 0]
                waveforms += len(own_rates)
            rates |= set(np.unique(own_rates[np.isfinite(own_rates)]).tolist())
            tally.add(hits.table)
        if (some := next(file.batches(columns=())).waveforms) is not None:
            tally.add_waveforms(some)
        columns, has_waveforms, source = file.columns, file.has_waveforms, file.source_facts()
        alarms = rows_of(file.side_table("alarms"))

    # The features of a hit table lack all that only a waveform can give.
    problems = health.source_problems(meta) + tally.problems(stored.kind == "hits" or bool(rates))
    if has_waveforms and waveforms < tally.hits:
        problems.append(f"No waveform: {tally.hits - waveforms:,} of {tally.hits:,} hits.")
    if meta.restart_s is not None:
        problems.append(f"The clock restarts after {meta.restart_s:,.0f} s. Acquire it again.")
    if len(rates) > 1:
        problems.append(f"Mixed sample rates, from {min(rates):,.0f} to {max(rates):,.0f} Hz.")
    order = [stage.name for stage in meta.stages]
    counts = {
        name: {value: counter[value] for value in ordered_classes(counter, order)}
        for name, counter in tally.values.items()
    }
    return source | {
        "hits": tally.hits,
        "waveforms": waveforms,
        "clipped": tally.clipped,
        "specimens": counts.pop("specimen"),
        "channels": len(counts["channel"]),
        "hits_by_channel": counts.pop("channel"),
        "sample_rate_hz": min(rates) if len(rates) == 1 else None,
        "first_s": float(tally.first_s),
        "last_s": float(tally.last_s),
        "labels": counts,
        "stages": [asdict(stage) for stage in meta.stages],
        "features": [name for name in columns if tally.known[name]],
        "columns": columns,
        "convention": meta.convention,
        "filtering": meta.filtering,
        "alarms": alarms,
        "problems": problems,
    }


def _tables(stored: StoredFile) -> Iterator[Table]:
    """Where and when each hit was recorded, then its labels, then the rest."""
    with HitsFile(stored.path) as file:
        first = [*IDENTITY[1:], *(name for name in file.meta.labels if name in file.columns)]
        columns = dict.fromkeys([*first, *file.columns])
        yield from (hits.table for hits in file.batches(columns, waveforms=False))


def _named_tables(stored: StoredFile) -> NamedTables:
    with HitsFile(stored.path) as file:
        samples = {"waveforms": sample_tables(stored.path)} if file.has_waveforms else {}
        return {**file.side_tables(), **samples}


KIND = Kind(
    made_by="detect-hits",
    facts=_facts,
    tables=_tables,
    named_tables=_named_tables,
    exports={".npy": write_npy, ".npz": write_npz},
    like_hits=True,
)
