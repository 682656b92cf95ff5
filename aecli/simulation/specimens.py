"""The specimens of a simulated study: their true hits, and what an instrument records of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aecli.records.meta import Meta, Stage
from aecli.records.signals import Block, Signal, SignalSource
from aecli.records.tables import Array, Table
from aecli.settings.simulate import SimulateSettings
from aecli.simulation import core
from aecli.simulation.loading import Compression
from aecli.simulation.presets import PRESETS, WINDOW_SAMPLES, Instrument, Material, Preset
from aecli.units import db_to_volts, volts_to_db

_TEST_S = 300  # the median length of a test with a triggered recorder
# Standard deviations between specimens, of the logarithms of these quantities:
_SPREAD = 0.1  # the strength and the number of hits
_TEST_SPREAD = 0.2  # the length of a test
_AFTERSHOCKS, _AFTERSHOCK_S = 0.12, 0.08  # their share of the hits, and their mean delay
# By stage: the logarithm of a factor on each property, and decibels added to the amplitude.
_STAGE_SHIFTS = {
    "b_value": (0.2, 0.1, -0.1, -0.25),
    "frequency_hz": (0.1, 0.25, -0.05, -0.25),
    "rise_s": (-0.7, -0.25, 0.25, 0.7),
    "decay_s": (-0.55, -0.2, 0.2, 0.5),
    "weakest_db": (-2, 0, 3, 6),
}
_DB_PER_NEPER = 20 / np.log(10)
_STRONGEST_DB, _FAILURE_DB = -4, -0.5  # relative to the converter's full scale
_FAILURE_DECAY = 4  # times the usual
_BASE_RATE = 0.25  # the rate of hits is proportional to this + (stress / strength)²
_DECAYS = 10  # a burst is cut after so many decay times, 87 dB down
_BROADBAND = 0.4  # the noise in a burst, relative to its tone; it excites the sensor's resonance
_SENSOR_Q = 3
_BLOCK_SAMPLES = 2**20


@dataclass(frozen=True)
class SimulatedSpecimen:
    name: str
    label: str
    recording: SignalSource  # its samples are made as they are read, with any gaps closed up
    samples: int
    records: list[tuple[int, float]]  # if triggered: each record's first sample and its time
    curve: Table
    true_hits: Table
    true_stages: list[Stage]


def specimens(settings: SimulateSettings) -> Iterator[SimulatedSpecimen]:
    """The specimens of the study. Each has its own stream of random numbers."""
    preset = PRESETS[settings.study]
    instrument, rate_hz = preset.instrument, preset.instrument.sample_rate_hz
    count, hits = settings.specimens or preset.specimens, settings.hits or preset.hits
    windows = preset.windows / preset.specimens * hits / preset.hits
    lengths = WINDOW_SAMPLES * np.diff(np.round(windows * np.arange(count + 1)).astype(int))
    for index, (label, material) in enumerate(preset.classes.items()):
        for number, samples in enumerate(lengths.tolist(), start=1):
            rng = np.random.default_rng([settings.seed, index, number])
            name = f"sim_{label}_{number}"
            strength, activity = rng.lognormal(0, _SPREAD, 2)
            duration_s = samples / rate_hz or _TEST_S * rng.lognormal(0, _TEST_SPREAD)
            loading = Compression.draw(rng, duration_s, strength * material.strength_pa)
            truth = _draw_hits(rng, preset, material, loading, round(hits * activity))
            if instrument.channels > 1:
                truth |= core.draw_sources(rng, truth["stage"])
            curve = loading.record(rng)
            starts = np.ceil(truth["time_s"] * rate_hz).astype(int)
            records: list[tuple[int, float]] = []
            if instrument.margin_s:
                starts, samples, records = _triggered(instrument, starts, truth["end_s"])
            recording = _recording(instrument, _blocks(rng, instrument, truth, starts, samples))
            stages = loading.stages(name)
            yield SimulatedSpecimen(name, label, recording, samples, records, curve, truth, stages)


def _draw_hits(
    rng: np.random.Generator, preset: Preset, material: Material, loading: Compression, count: int
) -> Table:
    """The true hits of one specimen, in time order. The strongest marks the failure."""
    stages = loading.stages("")
    # A continuous recording lasts only seconds, in which aftershocks would run into each other.
    aftershocks = round(_AFTERSHOCKS * count) if preset.instrument.margin_s else 0
    grid_s = np.linspace(stages[0].start_s, loading.duration_s, 2000)
    share = np.cumsum(_BASE_RATE + loading.stress(grid_s) ** 2)
    time_s = np.interp(rng.uniform(share[0], share[-1], count - 1 - aftershocks), share, grid_s)
    delays_s = np.append(0, rng.exponential(_AFTERSHOCK_S, aftershocks))
    time_s = np.sort(np.append(time_s, loading.failure_s + delays_s))
    stage = np.searchsorted([each.start_s for each in stages], time_s, side="right") - 1
    shift = {name: preset.stage_effect * np.array(by)[stage] for name, by in _STAGE_SHIFTS.items()}

    def drawn(name: str, hit_spread: float = preset.hit_spread) -> Array:
        own = rng.normal(rng.normal(0, preset.specimen_spread), hit_spread, count)
        return np.asarray(getattr(material, name) * np.exp(shift[name] + own))

    coupling_db = rng.normal(0, _DB_PER_NEPER * preset.specimen_spread)
    weakest_db = material.weakest_db + shift["weakest_db"] + coupling_db
    full_scale_db = volts_to_db(preset.instrument.range_v / preset.instrument.gain)
    mean_db = _DB_PER_NEPER / drawn("b_value", hit_spread=0)
    # An exponential draw modulo a limit is exactly the exponential law truncated at that limit.
    range_db = full_scale_db + _STRONGEST_DB - weakest_db
    amplitude_db = weakest_db + rng.exponential(mean_db) % range_db
    hits = {"time_s": time_s, "amplitude_db": amplitude_db}
    hits |= {name: drawn(name) for name in ("frequency_hz", "rise_s", "decay_s")}
    hits["frequency_hz"] = np.minimum(hits["frequency_hz"], 0.45 * preset.instrument.sample_rate_hz)
    failure = np.searchsorted(time_s, loading.failure_s)
    amplitude_db[failure] = full_scale_db + _FAILURE_DB
    hits["decay_s"][failure] *= _FAILURE_DECAY
    above_noise = (amplitude_db - volts_to_db(preset.instrument.noise_v)) / _DB_PER_NEPER
    hits["end_s"] = time_s + hits["rise_s"] + hits["decay_s"] * above_noise
    return hits | {"stage": np.array([each.name for each in stages])[stage]}


def _triggered(
    instrument: Instrument, starts: Array, end_s: Array
) -> tuple[Array, int, list[tuple[int, float]]]:
    """Keep only a margin of signal around each hit. Hits whose margins overlap share a record.

    `starts` are the hits' first samples, counted from the start of the test. Returns the same
    counted among the kept samples, the number of kept samples, and each record's first sample and
    time.
    """
    rate_hz = instrument.sample_rate_hz
    margin = round(instrument.margin_s * rate_hz)
    stops = np.maximum.accumulate(np.ceil(end_s * rate_hz).astype(int) + margin)
    gaps = np.maximum(starts - margin - np.append(0, stops[:-1]), 0)  # before each hit's margin
    skipped = np.cumsum(gaps)
    opening = gaps > 0
    firsts, times_s = (starts - margin - skipped)[opening], (starts - margin)[opening] / rate_hz
    records = list(zip(firsts.tolist(), times_s.tolist(), strict=True))
    return starts - skipped, int(stops[-1] - skipped[-1]), records


def _recording(instrument: Instrument, blocks: Iterator[Block]) -> SignalSource:
    rail, count = 2.0 ** (instrument.bits - 1), instrument.channels
    signal = Signal(
        instrument.sample_rate_hz,
        tuple(range(1, count + 1)),
        (instrument.volts_per_count,) * count,
        (0,) * count,
        (-rail, rail - 1),
    )
    gain_db = round(20 * np.log10(instrument.gain), 2)
    return SignalSource(Meta(simulated=True, gain_db=gain_db), signal, blocks)


def _blocks(
    rng: np.random.Generator, instrument: Instrument, hits: Table, starts: Array, samples: int
) -> Iterator[Block]:
    """The converter's counts: the hits from their `starts` on, white noise and an offset."""
    signals = core.signals if instrument.channels > 1 else _burst
    offset_v = rng.normal(0, instrument.noise_v, (instrument.channels, 1))
    rail = 2 ** (instrument.bits - 1)
    volts = np.zeros((instrument.channels, 0))  # also holds what reaches into the next block
    for first in range(0, samples, _BLOCK_SAMPLES // instrument.channels):
        size = min(_BLOCK_SAMPLES // instrument.channels, samples - first)
        volts = _padded_to(volts, size)
        for row in range(*np.searchsorted(starts, [first, first + size])):
            added = signals(rng, instrument, {name: column[row] for name, column in hits.items()})
            start, stop = starts[row] - first, starts[row] - first + added.shape[1]
            volts = _padded_to(volts, stop)
            volts[:, start:stop] += added
        counts = rng.normal(volts[:, :size] + offset_v, instrument.noise_v)
        counts /= instrument.volts_per_count
        yield Block(np.clip(counts.round(), -rail, rail - 1).astype(np.int16))
        volts = volts[:, size:]


def _padded_to(volts: Array, samples: int) -> Array:
    lacking = samples - volts.shape[1]
    return np.pad(volts, ((0, 0), (0, lacking))) if lacking > 0 else volts


def _burst(rng: np.random.Generator, instrument: Instrument, hit: Table) -> Array:
    """A noisy tone that rises and decays, filtered by a resonant sensor. It is in volts."""
    step_s = 1 / instrument.sample_rate_hz
    time_s = np.arange(0, hit["rise_s"] + _DECAYS * hit["decay_s"], step_s)
    rising = np.minimum(time_s / hit["rise_s"], 1)
    envelope = rising * np.exp(-np.maximum(time_s - hit["rise_s"], 0) / hit["decay_s"])
    tone = np.sin(2 * np.pi * (hit["frequency_hz"] * time_s + rng.random()))
    source = envelope * rng.normal(tone, _BROADBAND)
    padded = 2 ** len(source).bit_length()
    ratio = np.fft.rfftfreq(padded, step_s) / instrument.resonance_hz
    response = 1 / (1 - ratio**2 + 1j * ratio / _SENSOR_Q)
    sensed = np.fft.irfft(np.fft.rfft(source, padded) * response)[: len(source)]
    return np.asarray(sensed[None] * db_to_volts(hit["amplitude_db"]) / np.abs(sensed).max())
