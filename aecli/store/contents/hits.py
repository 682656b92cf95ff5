"""The facts, tables and waveforms of a hits or features file, for `info` and `export`."""

import zipfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import IO

import numpy as np

from aecli.analysis import health
from aecli.columns import IDENTITY
from aecli.errors import AecliError
from aecli.learning.classes import ordered_classes
from aecli.records.signals import Waveforms
from aecli.records.tables import Table, take
from aecli.store.hits import HitsFile
from aecli.store.kinds import Facts, Kind, NamedTables, rows_of

_MOST_FILLING = 2**28  # NaNs of padding (2 GB). More are allowed if a fifth of the array is data.
_ROWS_AT_ONCE = 2**18


def _facts(file: HitsFile) -> Facts:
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

    # Features that were made without waveforms always have gaps, which are no problem.
    problems = health.source_problems(meta) + tally.problems(file.kind == "hits" or bool(rates))
    if file.has_waveforms and waveforms < tally.hits:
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
    return file.source_facts() | {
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
        "features": [name for name in file.columns if tally.known[name]],
        "columns": file.columns,
        "convention": meta.convention,
        "filtering": meta.filtering,
        "alarms": rows_of(file.side_table("alarms")),
        "problems": problems,
    }


def _tables(file: HitsFile) -> Iterator[Table]:
    """Where and when each hit was recorded, then its labels, then the rest."""
    first = [*IDENTITY[1:], *(name for name in file.meta.labels if name in file.columns)]
    columns = dict.fromkeys([*first, *file.columns])
    yield from (hits.table for hits in file.batches(columns, waveforms=False))


def _named_tables(file: HitsFile) -> NamedTables:
    samples = {"waveforms": _sample_tables(file)} if file.has_waveforms else {}
    return {**file.side_tables(), **samples}


def _write_npy(file: HitsFile, path: Path) -> tuple[int, str]:
    """A row per hit, in the order of the exported table. NaN follows a shorter waveform's end."""
    with path.open("wb") as target:
        _write_volts(file, target)
        return len(file), "waveforms"


def _write_npz(file: HitsFile, path: Path) -> tuple[int, str]:
    """That array as `volts`, with each hit's identity, length, sample rate and pre-trigger."""
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("volts.npy", "w", force_zip64=True) as target:
            _write_volts(file, target)
        index = file.waveform_index()
        columns = {name: index[name] for name in ("length", "sample_rate_hz", "pretrigger")}
        for name, column in (file.table(IDENTITY) | columns).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as target:
                np.save(target, column)
        return len(file), "waveforms"


def _write_volts(file: HitsFile, target: IO[bytes]) -> None:
    if not file.has_waveforms:
        raise AecliError("holds no waveforms", "Export its table, as .csv or .parquet")
    lengths = file.waveform_index()["length"]
    longest, samples = int(lengths.max()), int(lengths.sum())
    if len(file) * longest - samples > max(_MOST_FILLING, 4 * samples):
        finding = f"its longest waveform has {longest:,} samples, so an array would be mostly NaN"
        remedy = "Write .parquet with --table waveforms, or leave out long hits with aecli filter"
        raise AecliError(finding, remedy)
    header = {"descr": "<f8", "fortran_order": False, "shape": (len(file), longest)}
    np.lib.format.write_array_header_1_0(target, header)
    for _, waveforms in _batches(file):
        for row, length in enumerate(waveforms.lengths.tolist()):
            volts = np.full(longest, np.nan, "<f8")
            volts[:length] = waveforms.volts(row)
            target.write(volts.tobytes())


def _sample_tables(file: HitsFile) -> Iterator[Table]:
    """A row per sample: its hit, its time after that hit's `time_s`, and its voltage."""
    for hits, waveforms in _batches(file):
        for first in range(0, len(waveforms.samples), _ROWS_AT_ONCE):
            places = np.arange(first, min(first + _ROWS_AT_ONCE, len(waveforms.samples)))
            hit = np.searchsorted(waveforms.offsets, places, side="right") - 1
            after_trigger = places - waveforms.offsets[hit] - waveforms.pretrigger[hit]
            counts = waveforms.samples[places] - waveforms.zero_count[hit]
            yield take(hits, hit) | {
                "after_trigger_s": after_trigger / waveforms.sample_rate_hz[hit],
                "signal_v": counts * waveforms.volts_per_count[hit],
            }


def _batches(file: HitsFile) -> Iterator[tuple[Table, Waveforms]]:
    for hits in file.batches(IDENTITY):
        if hits.waveforms is not None:
            yield hits.table, hits.waveforms


KIND: Kind[HitsFile] = Kind(
    content=HitsFile,
    facts=_facts,
    tables=_tables,
    named_tables=_named_tables,
    exports={".npy": _write_npy, ".npz": _write_npz},
)
