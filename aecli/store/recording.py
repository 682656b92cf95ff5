"""Recordings: samples shaped (channels, n), and the segments between their gaps."""

from collections.abc import Iterator

import h5py
import numpy as np

from aecli import limits
from aecli.errors import FileName
from aecli.records.signals import Block, Signal, SignalSource, as_read, cut_at_gaps
from aecli.records.tables import Array, table_of_rows
from aecli.store.datasets import TableWriter, read_record, read_table, write_record
from aecli.store.files import SignalFile, creating, describe, reading
from aecli.store.history import History
from aecli.store.samples import SampleReader, SampleWriter

_BLOCK_SAMPLES = 2**22  # over all channels
_WRITTEN_TOGETHER = 2**19  # samples


def _check_channels(signal: Signal) -> None:
    remedy = "Check which axis holds the channels, or split the file"
    limits.check(len(signal.channels), limits.CHANNELS, "channels", remedy)


class RecordingWriter:
    """Appends blocks to a new recording."""

    def __init__(self, file: h5py.File, signal: Signal) -> None:
        _check_channels(signal)
        write_record(file, "signal", signal)
        self.samples = 0
        self._file = file
        self._segments = TableWriter(file, "segments")
        self._writer: SampleWriter | None = None

    def append(self, *blocks: Block) -> None:
        if not (parts := [block for block in blocks if block.samples.size]):
            return
        segments = []
        for block in parts:
            if block.start_s is not None or self.samples == 0:
                segments.append(
                    {"start_sample": self.samples, "start_s": float(block.start_s or 0)}
                )
            self.samples += block.samples.shape[1]
        if segments:
            self._segments.append(table_of_rows(segments))
        arrays = [block.samples for block in parts]
        self._writer = self._writer or SampleWriter(self._file, arrays[0])
        self._writer.append(np.hstack(arrays) if arrays[1:] else arrays[0])


def write_recording(output: FileName, source: SignalSource, history: History) -> int:
    """Stream `source` into a recording, and return its samples per channel."""
    with creating(output) as file:
        writer = RecordingWriter(file, source.signal)
        waiting, size = [], 0  # short records are written together, as each write takes 1 ms
        for block in source.blocks:
            waiting.append(block)
            if (size := size + block.samples.size) >= _WRITTEN_TOGETHER:
                writer.append(*waiting)
                waiting, size = [], 0
        writer.append(*waiting)
        describe(file, "recording", *as_read(source), history)
    return writer.samples


class RecordingFile(SignalFile):
    """A recording open for reading."""

    def __init__(self, path: FileName) -> None:
        super().__init__(path, "recording")

    def _read_header(self) -> None:
        super()._read_header()
        self.signal = read_record(self.file, "signal", Signal)
        _check_channels(self.signal)
        self._reader = SampleReader(self.file)
        self.dtype = self._reader.dtype
        channels, self.samples = self._reader.shape
        if channels != len(self.signal.channels):
            raise ValueError("the samples do not fit their description")
        self.segments = read_table(self.file["segments"], ("start_sample", "start_s"))

    def read(self, start: int, stop: int, channel: int | slice = slice(None)) -> Array:
        """Samples `start` to `stop` of the channels at the index `channel`."""
        with reading(self.path):
            return self._reader.read(start, stop, channel)

    def spans(self) -> list[tuple[int, int, float]]:
        """The first sample, the end and the start time of each stretch without a gap."""
        starts = self.segments["start_sample"].tolist()
        stops = [*starts[1:], self.samples]
        return list(zip(starts, stops, self.segments["start_s"].tolist(), strict=False))

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        """All samples, at most `size` per channel at a time. No block spans a gap."""
        with reading(self.path):
            self._reader.bypass_h5py()
        # With a power of two, each block starts where a checksum does.
        size = size or _BLOCK_SAMPLES >> (len(self.signal.channels) - 1).bit_length()
        starts = range(0, self.samples, size)
        parts = (self.read(start, min(start + size, self.samples)) for start in starts)
        yield from cut_at_gaps(parts, {first: start_s for first, _, start_s in self.spans()})
