"""Hits and features: a table with a row per hit and, for hits, their waveforms."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import h5py
import numpy as np

from aecli import limits
from aecli.columns import IDENTITY
from aecli.errors import AecliError, FileName
from aecli.records.signals import Hits, HitSource, Waveforms, as_read
from aecli.records.spellings import SpecimenNames
from aecli.records.tables import Array, Coded, Table, take
from aecli.store.atomic import replacing, scratch_beside
from aecli.store.datasets import (
    Rows,
    TableWriter,
    check_columns,
    close_together,
    link_name,
    read_array,
    read_table,
)
from aecli.store.files import SignalFile, describe, new_hdf5, reading, wrong_kind
from aecli.store.history import History
from aecli.store.identity import OrderCheck, first_restart_s, hit_ids, made_unique, time_order
from aecli.store.samples import SampleReader, SampleWriter

log = logging.getLogger(__name__)

_BATCH_SAMPLES = 2**22
_BATCH_ROWS = 2**15
_WRITE_ROWS = 2**14
_WRITE_SAMPLES = 2**23
_SAMPLES_WORTH_SKIPPING = 2**16
_OF_EVENTS = {"mechanism", "polarity", "status"}  # columns of events, and of their features
_IN_TIME_ORDER = "in_time_order"
_PER_WAVEFORM = ("sample_rate_hz", "volts_per_count", "zero_count", "pretrigger")

Item = TypeVar("Item")


@cache  # a file is opened and read many times, but one warning is enough
def _warn_of_old_mechanism(path: Path) -> None:
    log.warning(
        f"{path} is from release 0.2.0, so its column mechanism is empty. The classes that it "
        "stores are in polarity_class. To get mechanism, run aecli locate again."
    )


def _check_lengths(lengths: Array) -> None:
    remedy = "Acquire it as a continuous recording, or shorten the hits"
    longest = int(lengths.max(initial=0))
    limits.check(longest, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)


def identified(hits: Hits, first_row: int) -> Hits:
    """The hits with `channel` 1, `time_s` NaN and a `hit_id`, where they lack these."""
    table = {
        "specimen": hits.table["specimen"],
        "channel": np.ones(len(hits), np.int32),
        "time_s": np.full(len(hits), np.nan),
    } | hits.table
    if "hit_id" not in table:
        table["hit_id"] = hit_ids(Hits(table, hits.waveforms), first_row)
    return Hits(table, hits.waveforms)


class HitsWriter:
    """Appends batches to a new hits or features file, as `identified` completes them."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._table = TableWriter(file, "hits")
        self._index: TableWriter | None = None
        self._samples: SampleWriter | None = None
        self._specimens = SpecimenNames()
        self.order = OrderCheck()

    @property
    def rows(self) -> int:
        return self._table.rows

    def append(self, hits: Hits) -> None:
        if (count := len(hits)) == 0:
            return
        table = identified(hits, self.rows).table
        table["specimen"] = self._specimens.unify(Coded.of(table["specimen"])).text()
        self.order.add(table["specimen"], table["time_s"])
        if hits.waveforms is not None and len(hits.waveforms.samples):
            self._append_waveforms(hits.waveforms)
        elif self._index is not None:
            self._append_waveforms(_absent(count))
        self._table.append(table)

    def finish(self) -> None:
        """Give identical hits ids of their own, and note whether the hits are in time order."""
        column = self._table.group["hit_id"]
        ids = column[()]
        if (unique := made_unique(ids)) is not ids:
            column[:] = unique
        self._table.group.attrs[_IN_TIME_ORDER] = int(self.order.holds)

    def _append_waveforms(self, waveforms: Waveforms) -> None:
        _check_lengths(waveforms.lengths)
        if self._index is None or self._samples is None:
            self._index = TableWriter(self._file, "waveforms/index")
            first = waveforms.samples
            self._samples = SampleWriter(self._file["waveforms"], first, chunk=len(first))
            if self.rows:
                self._append_waveforms(_absent(self.rows))
        start = self._samples.count
        if len(waveforms.samples):
            self._samples.append(waveforms.samples)
        self._index.append(
            {"offset": start + waveforms.offsets[:-1], "length": waveforms.lengths}
            | {name: getattr(waveforms, name) for name in _PER_WAVEFORM}
        )


def _absent(count: int) -> Waveforms:
    return Waveforms.from_rows([np.empty(0)] * count, np.nan, np.nan)


def write_hits(output: FileName, kind: str, source: HitSource, history: History) -> int:
    """Stream `source` into a file, and return the number of hits. With none, nothing is written.

    In the file each specimen's hits are in time order, and no two hits have the same `hit_id`.
    """
    with replacing(output) as partial:
        rows, in_order = _write(partial, kind, source, history)
        if not in_order:
            with scratch_beside(output) as second:
                with HitsFile(partial) as file:  # which reads in time order
                    again = HitSource(file.meta, file.batches(), file.side_tables())
                    _write(second, kind, again, history)
                second.replace(partial)
    return rows


def _write(path: Path, kind: str, source: HitSource, history: History) -> tuple[int, bool]:
    """Write the hits as they come. Returns their number, and whether they were in time order."""
    with new_hdf5(path) as file, ThreadPoolExecutor(1) as behind:
        writer = HitsWriter(file)
        written = behind.submit(lambda: None)
        for hits in source.batches:  # each is written while the next is being made
            written.result()
            written = behind.submit(writer.append, hits)
        written.result()
        if writer.rows == 0:
            raise AecliError("holds no hits", "Check that this is the right file")
        writer.finish()
        describe(file, kind, *as_read(source), history)
    return writer.rows, writer.order.holds


class HitsFile(SignalFile):
    """Hits, features or events, open for reading. Each specimen's hits are read in time order."""

    def _read_header(self) -> None:
        if self.kind not in ("hits", "features", "events"):
            raise wrong_kind(self.kind, ("hits", "features"))
        super()._read_header()
        self.columns = list(map(unquote, self._table))
        check_columns(len(self.columns))
        self.rows = len(self._table["hit_id"])
        self.has_waveforms = "waveforms" in self.file
        groups = [self.file[name].id for name in ("hits", "waveforms/index") if name in self.file]
        columns = [h5py.h5d.open(group, name) for group in groups for name in group]
        if any(column.shape != (self.rows,) for column in columns):
            raise ValueError("its columns differ in length")
        if self.rows == 0:
            raise ValueError("it holds no hits")
        for name in IDENTITY:
            kinds = "S" if name == "specimen" else "iuf"
            if name not in self.columns or self._table[name].dtype.kind not in kinds:
                raise ValueError(f"it lacks the column {name}")
        if any(column.dtype.kind not in "biufS" for column in columns):
            raise ValueError("a column holds neither numbers nor text")
        # Schema 2 stored the polarity class as `mechanism`. It is read under its true name.
        self._has_old_mechanism = self.schema_version < 3 and _OF_EVENTS.issubset(self.columns)
        if self._has_old_mechanism:
            self.columns.append("polarity_class")
            self.meta = replace(self.meta, labels=[*self.meta.labels, "polarity_class"])
        self._order = self._time_order()

    def __len__(self) -> int:
        return self.rows

    @property
    def _table(self) -> h5py.Group:
        return self.file["hits"]

    def _time_order(self) -> Array | None:
        """The stored row of each hit, or None if they are stored in time order.

        Only a live file or a file of schema 1 may be out of order. If the clock restarts in a file
        of schema 1, sorting would mix its runs. So `meta` notes the restart instead.
        """
        if self._table.attrs.get(_IN_TIME_ORDER) or self.meta.restart_s is not None:
            return None
        specimens = self._stored_coded("specimen")
        channel, time_s = read_table(self._table, ("channel", "time_s"), slice(self.rows)).values()
        order = time_order(specimens, time_s)
        if (np.diff(order) == 1).all():
            return None
        if self.schema_version == 1:
            self.meta = replace(self.meta, restart_s=first_restart_s(specimens, channel, time_s))
        return order if self.meta.restart_s is None else None

    def _slices(self, size: int) -> Iterator[slice]:
        return (slice(first, min(first + size, self.rows)) for first in range(0, self.rows, size))

    def _stored(self, rows: Rows) -> Rows:
        if self._order is not None:
            return self._order[rows]
        # A live recording may have grown since it was first opened.
        return slice(*rows.indices(self.rows)) if isinstance(rows, slice) else rows

    def table(self, columns: Iterable[str] | None = None, rows: Rows = slice(None)) -> Table:
        """Columns by name, at a slice or at an array of row numbers."""
        with reading(self.path):
            rows = self._stored(rows)
            names = self.columns if columns is None else columns
            return {name: self._read(name, rows) for name in names}

    def _column(self, name: str) -> h5py.Dataset:
        renamed = self._has_old_mechanism and name == "polarity_class"
        path = f"hits/{'mechanism' if renamed else link_name(name)}"
        return h5py.Dataset(h5py.h5d.open(self.file.id, path.encode()), readonly=True)

    def _read(self, name: str, rows: Rows) -> Array:
        values = read_array(self._column(name), rows)
        if self._has_old_mechanism and name == "mechanism":
            _warn_of_old_mechanism(self.path)
            return np.full_like(values, "")
        return values

    def coded(self, name: str) -> Coded:
        """A whole column as text, in little memory."""
        with reading(self.path):
            return self._stored_coded(name).take(self._stored(slice(None)))

    def _stored_coded(self, name: str) -> Coded:
        return Coded.joined([Coded.of(self._read(name, rows)) for rows in self._slices(2**18)])

    def has_values(self, name: str) -> bool:
        """Whether the column holds numbers, and at least one is finite."""
        with reading(self.path):
            column = self._column(name)
            if column.dtype.kind == "S" or column.id.get_storage_size() == 0:
                return False
            return any(np.isfinite(column[rows]).any() for rows in self._slices(_BATCH_ROWS))

    def waveform_index(self, rows: Rows = slice(None)) -> Table:
        """Each waveform's offset, length, rate and scale, without its samples."""
        with reading(self.path):
            names = ("offset", "length", *_PER_WAVEFORM)
            return read_table(self.file["waveforms/index"], names, self._stored(rows))

    def waveforms(self, rows: Rows) -> Waveforms:
        """The waveforms at a slice or at an array of row numbers."""
        return self._waveforms(self.waveform_index(rows))

    def _waveforms(self, index: Table) -> Waveforms:
        with reading(self.path):
            _check_lengths(index["length"])
            # Compiled loops trust the offsets, so they are checked here and in `_samples`.
            if index["length"].min(initial=0) < 0 or index["offset"].min(initial=0) < 0:
                raise ValueError("its waveforms do not fit their index")
            offsets = np.concatenate([[0], np.cumsum(index["length"])])
            samples = _samples(SampleReader(self.file["waveforms"]), index["offset"], offsets)
            return Waveforms(samples, offsets, *(index[name] for name in _PER_WAVEFORM))

    def batches(
        self,
        columns: Iterable[str] | None = None,
        *,
        waveforms: bool = True,
        rows: Array | None = None,
    ) -> Iterator[Hits]:
        """All hits in order, or those at `rows`, in batches of bounded size."""
        names = self.columns if columns is None else list(columns)
        step = min(_BATCH_ROWS, _BATCH_SAMPLES // max(len(names), 1))
        for first in range(0, self.rows if rows is None else len(rows), step):
            these: Rows = slice(first, first + step) if rows is None else rows[first : first + step]
            table = self.table(names, these)
            if not (waveforms and self.has_waveforms):
                yield Hits(table)
                continue
            index = self.waveform_index(these)
            starts = np.cumsum(index["length"]) - index["length"]
            cuts = np.flatnonzero(np.diff(starts // _BATCH_SAMPLES)) + 1
            for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
                part = slice(start, stop)
                yield Hits(take(table, part), self._waveforms(take(index, part)))


def _samples(reader: SampleReader, starts: Array, offsets: Array) -> Array:
    """The waveforms that are stored from `starts` on, laid end to end at `offsets`."""

    def read(start: int, stop: int) -> Array:
        if len(samples := reader.read(int(start), int(stop))) != stop - start:
            raise ValueError("its waveforms do not fit their index")
        return samples

    stops = starts + np.diff(offsets)
    if len(starts) and (starts[1:] == stops[:-1]).all():
        return read(starts[0], stops[-1])
    samples = np.empty(offsets[-1], reader.dtype)
    for group in close_together(starts, stops, _SAMPLES_WORTH_SKIPPING):
        first = starts[group[0]]
        stretch = read(first, stops[group].max())
        for row in group.tolist():
            own = stretch[starts[row] - first : stops[row] - first]
            samples[offsets[row] : offsets[row + 1]] = own
    return samples


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, each made in another thread while the one before is in use."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as ahead:
        coming = ahead.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = ahead.submit(next, remaining, None)
            yield item


def gathered(batches: Iterable[Hits]) -> Iterator[Hits]:
    """The same hits in larger batches, since each write has a fixed cost per column.

    Either all batches have waveforms, of one type, or none has.
    """
    waiting: list[Hits] = []
    rows = samples = 0
    for hits in batches:
        waiting.append(hits)
        rows += len(hits)
        samples += 0 if hits.waveforms is None else len(hits.waveforms.samples)
        if rows >= _WRITE_ROWS or samples >= _WRITE_SAMPLES:
            yield Hits.joined(waiting)
            waiting, rows, samples = [], 0, 0
    if waiting:
        yield Hits.joined(waiting)
