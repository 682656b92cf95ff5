"""Elsys TranAX .tpc5 files: one block is a recording, and several are hits."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from aecli import limits
from aecli.errors import AecliError, listing
from aecli.progress import track
from aecli.records.meta import Meta
from aecli.records.signals import HitSource, Source
from aecli.records.tables import Array, Table
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import AXES
from aecli.sources.hdf5 import dataset_array
from aecli.sources.pieces import BLOCK_SAMPLES, Trace, traces_as_hits, traces_as_recording
from aecli.sources.scale import VOLTS_PER_UNIT, Encoding, sample_rate, sensor_scale, usual_value
from aecli.store.files import open_hdf5

log = logging.getLogger(__name__)

_CHANNELS = "measurements/00000001/channels"
_LOAD_STEP_S = 0.01
_NEWTONS = {"N": 1, "kN": 1e3, "MN": 1e6}


def read_tpc5(path: Path, settings: AcquireSettings) -> Source:
    file = open_hdf5(path)
    if _CHANNELS not in file or len(file["measurements"]) != 1:
        remedy = "Read one of its datasets with --format hdf5 and --dataset"
        raise AecliError("does not hold one TranAX measurement", remedy)
    limits.check(len(file[_CHANNELS]), limits.CHANNELS, "channels", "Save fewer")
    blocks, inputs = list[Trace](), []
    for name, group in file[_CHANNELS].items():
        if "binToVoltFactor" not in group.attrs:
            log.info(f"Channel {int(name)} is calculated, not measured, and is left out.")
        elif _unit(group).lower() in VOLTS_PER_UNIT:
            step = BLOCK_SAMPLES // len(file[_CHANNELS])
            blocks += _blocks(group, _at_sensor(group, settings), step)
        else:
            log.info(f"Channel {int(name)} is in {_unit(group)}, so it is kept as a load input.")
            inputs += [group] if len(group["blocks"]) else []
    if inputs and not blocks:
        units = listing(set(map(_unit, inputs)))
        remedy = "Save it with its AE channels, or export it as text for aecli label --load"
        raise AecliError(f"holds only load inputs (in {units}), and no AE channel", remedy)
    blocks = _chosen(blocks, settings)
    for rate in {block.sample_rate_hz for block in blocks}:
        sample_rate(settings, rate)
    gains_db = {block.channel: block.encoding.gain_db for block in blocks}
    meta = Meta("TPC5", gain_db=usual_value(gains_db.values(), "gain in dB"))
    side_tables = {"parametric": _load_inputs(inputs)} if inputs else {}
    as_hits = "hit" in (settings.layout or "")
    if len({block.event for block in blocks}) == 1 and not as_hits:
        recording = traces_as_recording(blocks, meta, "Save each rate in a file of its own")
        return replace(recording, side_tables=side_tables)
    settings.check({AXES: as_hits})
    if len(gains_db) == 1 or not _share_triggers(blocks):
        blocks = [replace(block, event=None) for block in blocks]
    in_order = track(sorted(blocks, key=lambda block: block.time_s), "Reading", len(blocks))
    remedy = "Read one block as a recording, such as --dataset 1"
    return HitSource(meta, traces_as_hits(in_order, remedy), side_tables)


def _share_triggers(blocks: list[Trace]) -> bool:
    """Whether the blocks of one number have one trigger. If not, each channel counts its own."""
    times_s = {block.event: block.time_s for block in blocks}
    return all(abs(each.time_s - times_s[each.event]) <= 1 / each.sample_rate_hz for each in blocks)


def _blocks(group: h5py.Group, encoding: Encoding, step: int) -> Iterator[Trace]:
    """A channel's blocks, each with its number as its event."""
    channel, mask = int(group.name.rpartition("/")[2]), _mask(group)

    def parts(name: str) -> Iterator[Array]:  # opened late, as many open datasets fill the memory
        array = dataset_array(group[name])
        for start in range(0, array.shape[-1], step):
            raw = array.read(slice(None), slice(start, start + step))[0]
            yield np.asarray(raw & mask, np.uint16)

    for number, block in group["blocks"].items():
        raw, rate_hz = block["raw"], _number(block, "sampleRateHertz")
        trigger = _number(block, "triggerTimeSeconds"), int(_number(block, "triggerSample"))
        yield Trace(channel, raw.size, rate_hz, encoding, parts(raw.name), *trigger, int(number))


def _number(group: h5py.Group, attribute: str, default: float | None = None) -> float:
    return float(np.asarray(group.attrs.get(attribute, default)).item())


def _unit(group: h5py.Group) -> str:
    return str(np.asarray(group.attrs.get("physicalUnit", "V"), "T").item()).strip()


def _mask(group: h5py.Group) -> int:
    """The analog bits of a sample. The others are markers."""
    return int(_number(group, "analogMask")) & 0xFFFF


def _at_input(group: h5py.Group) -> Encoding:
    """TranAX first scales counts to volts at its input."""
    factor, constant = (_number(group, f"binToVolt{part}") for part in ("Factor", "Constant"))
    return Encoding(factor, zero_count=-constant / factor)


def _physical(group: h5py.Group) -> tuple[float, float]:
    """TranAX then scales volts to a physical unit. Returns that scale's slope and offset."""
    return _number(group, "voltToPhysicalFactor", 1), _number(group, "voltToPhysicalConstant", 0)


def _at_sensor(group: h5py.Group, settings: AcquireSettings) -> Encoding:
    """Where the physical unit is volts too, the second scale removes a gain."""
    at_input, (per_volt, at_zero) = _at_input(group), _physical(group)
    factor, ratio = at_input.volts_per_count, abs(per_volt) * VOLTS_PER_UNIT[_unit(group).lower()]
    gain_db = round(-20 * math.log10(ratio), 9) or None
    scale = sensor_scale(
        settings, counts=True, stated_volts_per_count=factor, stated_gain_db=gain_db
    )
    zero_count = at_input.zero_count - at_zero / per_volt / factor
    volts = math.copysign(scale.volts_per_count, per_volt)
    return Encoding(volts, scale.gain_db, zero_count, _rails(group))


def _rails(group: h5py.Group) -> tuple[float, float]:
    """The stated range in counts. It ends a little short of the converter's own.

    The range may be in volts or in the physical unit. The right one spans nearly all the counts.
    """
    mask, at_input, (per_volt, at_zero) = _mask(group), _at_input(group), _physical(group)
    ends = np.array([_number(group, name, np.nan) for name in ("rangeMin", "rangeMax")])
    for volts in (ends, (ends - at_zero) / per_volt):
        low, high = np.sort(np.rint(volts / at_input.volts_per_count + at_input.zero_count))
        if abs(low) < 0.1 * mask and abs(high - mask) < 0.1 * mask:
            step = mask & -mask  # between two samples, as the lowest bits are markers
            low, high = math.ceil(low / step) * step, high // step * step
            return float(max(low, 0)), float(min(high, mask))
    return 0.0, float(mask)


def _load_inputs(groups: list[h5py.Group]) -> Table:
    """The mean of each input in steps of time: in volts and, if its unit is a force, in newtons."""
    inputs = {}
    for group in groups:
        blocks = list(_blocks(group, _at_input(group), BLOCK_SAMPLES))
        means = [part for block in blocks for part in _mean_volts(block)]
        steps, volts = map(np.concatenate, zip(*means, strict=True))
        steps, rows = np.unique(steps, return_index=True)
        name, (per_volt, at_zero) = f"parametric_{blocks[0].channel}", _physical(group)
        inputs[f"{name}_v"] = steps, volts[rows]
        if newtons := _NEWTONS.get(_unit(group)):
            inputs[f"{name}_n"] = steps, (volts[rows] * per_volt + at_zero) * newtons
    all_steps = np.unique(np.concatenate([steps for steps, _ in inputs.values()]))
    table = {"time_s": all_steps * _LOAD_STEP_S}
    for name, (steps, values) in inputs.items():
        table[name] = np.full(len(all_steps), np.nan)
        table[name][np.searchsorted(all_steps, steps)] = values
    return table


def _mean_volts(block: Trace) -> Iterator[tuple[Array, Array]]:
    """The numbers of the steps of time that a block covers, and its mean in each."""
    start = -block.pretrigger
    for counts in block.parts:
        times_s = (
            block.time_s + np.arange(start, start := start + len(counts)) / block.sample_rate_hz
        )
        steps = np.rint(times_s / _LOAD_STEP_S)
        distinct, firsts, sizes = np.unique(steps, return_index=True, return_counts=True)
        means = np.add.reduceat(counts, firsts, dtype=float) / sizes
        yield distinct, (means - block.encoding.zero_count) * block.encoding.volts_per_count


def _chosen(blocks: list[Trace], settings: AcquireSettings) -> list[Trace]:
    """The block that `--dataset` names, or else all but the slow overview of dual mode."""
    if not blocks:
        raise AecliError("holds no samples", "Check that this is the right file")
    if (wanted := settings.dataset) is not None:
        if chosen := [block for block in blocks if str(block.event) == wanted.lstrip("0")]:
            return chosen
        last = max(block.event or 0 for block in blocks)
        raise AecliError(f"has no block '{wanted}'", f"Give --dataset a number from 1 to {last}")
    later = [block for block in blocks if (block.event or 0) > 1]
    first_hz = max((block.sample_rate_hz for block in blocks if block.event == 1), default=np.inf)
    if later and first_hz < min(block.sample_rate_hz for block in later):
        log.info("Block 1 is a slower record of the whole test. --dataset 1 reads it instead.")
        return later
    return blocks
