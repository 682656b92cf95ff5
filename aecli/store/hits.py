"""Hits and features: a table with a row per hit and, for hits, their waveforms."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import h5py
import numpy as np

from aecli import limits
from aecli.columns import IDENTITY
from aecli.errors import AecliError, FileName
from aecli.records.signals import Hits, HitSource, Waveforms, as_read
from aecli.records.tables import Array, Table, take
from aecli.store.datasets import TableWriter, column_names, read_table
from aecli.store.files import creating, reading
from aecli.store.history import History
from aecli.store.identity import hit_ids
from aecli.store.kinds import kind_named
from aecli.store.samples import SampleReader, SampleWriter
from aecli.store.signals import SignalFile, describe

HitsKind = Literal["hits", "features"]

_BATCH_SAMPLES = 2**22
_BATCH_ROWS = 2**15
_PER_WAVEFORM = ("sample_rate_hz", "volts_per_count", "zero_count", "pretrigger")


def _check_lengths(lengths: Array) -> None:
    remedy = "Acquire it as a continuous recording, or shorten the hits"
    longest = int(lengths.max(initial=0))
    limits.check(longest, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)


class HitsWriter:
    """Appends batches to a new hits or features file.

    Every batch needs `specimen`. It gets `channel` 1, `time_s` NaN and a `hit_id` if it lacks them.
    """

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._table = TableWriter(file, "hits")
        self._index: TableWriter | None = None
        self._samples: SampleWriter | None = None

    @property
    def rows(self) -> int:
        return self._table.rows

    def append(self, hits: Hits) -> None:
        if (count := len(hits)) == 0:
            return
        table = {
            "specimen": hits.table["specimen"],
            "channel": np.ones(count, np.int32),
            "time_s": np.full(count, np.nan),
        } | hits.table
        if "hit_id" not in table:
            table["hit_id"] = hit_ids(Hits(table, hits.waveforms), self.rows)
        if hits.waveforms is not None and len(hits.waveforms.samples):
            self._append_waveforms(hits.waveforms)
        elif self._index is not None:
            self._append_waveforms(_absent(count))
        self._table.append(table)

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
    """Stream `source` into a file, and return the number of hits. With none, nothing is written."""
    with creating(output) as file, ThreadPoolExecutor(1) as behind:
        writer = HitsWriter(file)
        written = behind.submit(lambda: None)
        for hits in source.batches:  # each is written while the next is being made
            written.result()
            written = behind.submit(writer.append, hits)
        written.result()
        if writer.rows == 0:
            raise AecliError("holds no hits", "Check that this is the right file")
        describe(file, kind, *as_read(source), history)
    return writer.rows


class HitsFile(SignalFile):
    """Hits, features or another kind like them, open for reading: any, unless `kinds` are named."""

    def _wanted_instead(self, kind: str, kinds: tuple[str, ...]) -> tuple[str, ...]:
        if kinds or kind_named(kind).like_hits:
            return super()._wanted_instead(kind, kinds)
        return ("hits", "features")

    def _read_header(self) -> None:
        super()._read_header()
        self._table = self.file["hits"]
        self.columns = column_names(self._table)
        limits.check(len(self.columns), limits.COLUMNS, "columns", "Leave some of them out")
        self.rows = len(self._table["hit_id"])
        self.has_waveforms = "waveforms" in self.file
        columns = [*self._table.values(), *self.file.get("waveforms/index", {}).values()]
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

    def __len__(self) -> int:
        return self.rows

    def table(self, columns: Iterable[str] | None = None, rows: slice = slice(None)) -> Table:
        with reading(self.path):
            return read_table(self._table, columns, rows)

    def waveform_index(self, rows: slice = slice(None)) -> Table:
        """Each waveform's offset, length, rate and scale, without its samples."""
        with reading(self.path):
            names = ("offset", "length", *_PER_WAVEFORM)
            return read_table(self.file["waveforms/index"], names, rows)

    def waveforms(self, rows: slice) -> Waveforms:
        """The waveforms of consecutive hits."""
        return self._waveforms(self.waveform_index(rows))

    def _waveforms(self, index: Table) -> Waveforms:
        with reading(self.path):
            _check_lengths(index["length"])
            offsets = np.concatenate([[0], np.cumsum(index["length"])])
            start = int(index["offset"][0])
            samples = SampleReader(self.file["waveforms"]).read(start, start + int(offsets[-1]))
            # Compiled loops trust these, so they are checked here.
            if len(samples) != offsets[-1] or index["length"].min() < 0:
                raise ValueError("its waveforms do not fit their index")
            return Waveforms(samples, offsets, *(index[name] for name in _PER_WAVEFORM))

    def batches(
        self, columns: Iterable[str] | None = None, *, waveforms: bool = True
    ) -> Iterator[Hits]:
        """All hits in order, in batches of bounded size."""
        names = self.columns if columns is None else list(columns)
        step = min(_BATCH_ROWS, _BATCH_SAMPLES // max(len(names), 1))
        for first in range(0, self.rows, step):
            rows = slice(first, first + step)
            table = self.table(names, rows)
            if not (waveforms and self.has_waveforms):
                yield Hits(table)
                continue
            index = self.waveform_index(rows)
            cuts = np.flatnonzero(np.diff(index["offset"] // _BATCH_SAMPLES)) + 1
            for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
                part = slice(start, stop)
                yield Hits(take(table, part), self._waveforms(take(index, part)))
