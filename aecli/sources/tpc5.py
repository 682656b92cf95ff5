"""Elsys TranAX .tpc5 files: one block is a recording, and several are hits."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from aecli import limits, progress
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource, Signal, SignalSource, Source, Waveforms
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.sources.hdf5 import dataset_array
from aecli.sources.pieces import BLOCK_SAMPLES, Piece, batch_spans, extremes, side_by_side
from aecli.sources.scale import sample_rate, sensor_scale
from aecli.store.files import open_hdf5

log = logging.getLogger(__name__)

_CHANNELS = "measurements/00000001/channels"


@dataclass(frozen=True)
class _Channel:
    number: int
    mask: int  # of the analog bits; the others are markers
    volts_per_count: float
    zero_count: float


@dataclass(frozen=True)
class _Block:
    channel: _Channel
    number: int
    name: str  # of its samples: thousands of open datasets would fill the memory
    length: int
    sample_rate_hz: float
    trigger_sample: int
    trigger_s: float

    def read(self, file: h5py.File, span: slice = slice(None)) -> Array:
        raw = dataset_array(file[self.name]).read(slice(None), span)
        return np.asarray(raw & self.channel.mask, np.uint16)


def read_tpc5(path: Path, settings: AcquireSettings) -> Source:
    file = open_hdf5(path)
    if _CHANNELS not in file or len(file["measurements"]) != 1:
        remedy = "Read one of its datasets with --format hdf5 and --dataset"
        raise AecliError("does not hold one TranAX measurement", remedy)
    limits.check(len(file[_CHANNELS]), limits.CHANNELS, "channels", "Save fewer")
    blocks = _chosen(list(_all_blocks(file, settings)), settings)
    for rate in {block.sample_rate_hz for block in blocks}:
        sample_rate(settings, rate)
    meta = Meta("TPC5", gain_db=settings.gain_db)
    if len({block.number for block in blocks}) == 1 and "hit" not in (settings.layout or ""):
        return _recording(file, blocks, meta)
    longest = max(block.length for block in blocks)
    remedy = "Read one block as a recording, such as --dataset 1"
    limits.check(longest, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
    return HitSource(meta, _batches(file, blocks))


def _all_blocks(file: h5py.File, settings: AcquireSettings) -> Iterator[_Block]:
    for name, group in file[_CHANNELS].items():
        if "binToVoltFactor" not in group.attrs:
            log.info(f"Channel {name.lstrip('0')} is calculated, not measured, and is left out.")
            continue
        factor, constant = (_number(group, f"binToVolt{part}") for part in ("Factor", "Constant"))
        scale = sensor_scale(settings, counts=True, stated_volts_per_count=factor)
        mask = int(_number(group, "analogMask")) & 0xFFFF
        channel = _Channel(int(name), mask, scale.volts_per_count, -constant / factor)
        for number, block in group["blocks"].items():
            raw = block["raw"]
            yield _Block(
                channel,
                int(number),
                raw.name,
                raw.size,
                _number(block, "sampleRateHertz"),
                int(_number(block, "triggerSample")),
                _number(block, "triggerTimeSeconds"),
            )


def _number(group: h5py.Group, attribute: str) -> float:
    return float(np.asarray(group.attrs[attribute]).item())


def _chosen(blocks: list[_Block], settings: AcquireSettings) -> list[_Block]:
    """The block that `--dataset` names, else all but the slow overview of dual mode."""
    if not blocks:
        raise AecliError("holds no samples", "Check that this is the right file")
    if (wanted := settings.dataset) is not None:
        if chosen := [block for block in blocks if str(block.number) == wanted.lstrip("0")]:
            return chosen
        last = max(block.number for block in blocks)
        raise AecliError(f"has no block '{wanted}'", f"Give --dataset a number from 1 to {last}")
    later = [block for block in blocks if block.number > 1]
    first_hz = max((block.sample_rate_hz for block in blocks if block.number == 1), default=np.inf)
    if later and first_hz < min(block.sample_rate_hz for block in later):
        log.info("Block 1 is a slower record of the whole test. --dataset 1 reads it instead.")
        return later
    return blocks


def _recording(file: h5py.File, blocks: list[_Block], meta: Meta) -> SignalSource:
    rate, step = blocks[0].sample_rate_hz, BLOCK_SAMPLES // len(blocks)
    if any(block.sample_rate_hz != rate for block in blocks):
        raise AecliError(
            "its channels differ in sample rate", "Save each rate in a file of its own"
        )
    channels = [block.channel for block in blocks]
    signal = Signal(
        rate,
        tuple(channel.number for channel in channels),
        tuple(channel.volts_per_count for channel in channels),
        tuple(channel.zero_count for channel in channels),
        (0.0, float(min(channel.mask for channel in channels))),
    )

    def pieces(block: _Block) -> Iterator[Piece]:
        first = round(block.trigger_s * rate) - block.trigger_sample
        starts = range(0, block.length, step)
        for start in progress.track(starts, f"Channel {block.channel.number}", len(starts)):
            yield first + start, block.read(file, slice(start, start + step))

    return SignalSource(meta, signal, side_by_side(list(map(pieces, blocks)), rate, meta))


def _batches(file: h5py.File, blocks: list[_Block]) -> Iterator[Hits]:
    blocks = sorted(blocks, key=lambda block: block.trigger_s)
    spans = list(batch_spans([block.length for block in blocks]))
    for span in progress.track(spans, "Reading", len(spans)):
        batch = blocks[span]
        waveforms = Waveforms.from_rows(
            [block.read(file)[0] for block in batch],
            np.array([block.sample_rate_hz for block in batch]),
            np.array([block.channel.volts_per_count for block in batch]),
            np.array([block.channel.zero_count for block in batch]),
            np.array([block.trigger_sample for block in batch]),
        )
        lowest, highest = extremes(waveforms)
        table = {
            "channel": np.array([block.channel.number for block in batch], np.int32),
            "time_s": np.array([block.trigger_s for block in batch]),
            "threshold_v": np.full(len(batch), np.nan),
            "clipped": (lowest == 0) | (highest == [block.channel.mask for block in batch]),
        }
        yield Hits(table, waveforms)
