"""Simulated hits, and the recording that an instrument makes of them.

The specimens of a simulated study.
"""

from collections.abc import Callable, Iterator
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
_BASE_RATE = 0.25  # at first contact; the square of the stress is added
_DECAYS = 10  # a burst is cut after so many decay times, 87 dB down
_BROADBAND = 0.4  # share of a burst, which makes the sensor ring
_SENSOR_Q = 3
_BLOCK_SAMPLES = 2**20


def draw_hits(
    rng: np.random.Generator, preset: Preset, material: Material, loading: Compression, count: int
) -> Table:
    """The true hits of one specimen, in time order. The strongest marks the failure."""
    stages = loading.stages("")
    grid_s = np.linspace(stages[0].start_s, loading.duration_s, 2000)
    share = np.cumsum(_BASE_RATE + loading.stress(grid_s) ** 2)
    time_s = np.interp(rng.uniform(share[0], share[-1], count - 1), share, grid_s)
    time_s = np.sort(np.append(time_s, loading.failure_s))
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
    amplitude_db = weakest_db + rng.exponential(mean_db) % (
        full_scale_db + _STRONGEST_DB - weakest_db
    )
    hits = {"time_s": time_s, "amplitude_db": amplitude_db}
    hits |= {name: drawn(name) for name in ("frequency_hz", "rise_s", "decay_s")}
    hits["frequency_hz"] = np.minimum(hits["frequency_hz"], 0.45 * preset.instrument.sample_rate_hz)
    failure = np.searchsorted(time_s, loading.failure_s)
    amplitude_db[failure] = full_scale_db + _FAILURE_DB
    hits["decay_s"][failure] *= _FAILURE_DECAY
    above_noise = (amplitude_db - volts_to_db(preset.instrument.noise_v)) / _DB_PER_NEPER
    hits["end_s"] = time_s + hits["rise_s"] + hits["decay_s"] * above_noise
    return hits | {"stage": np.array([each.name for each in stages])[stage]}


def record(
    rng: np.random.Generator,
    instrument: Instrument,
    hits: Table,
    samples: int,
    signals: Callable[[np.random.Generator, Instrument, Table], Array],
) -> Iterator[Block]:
    """The converter's counts: the hits, white noise and an offset, rounded and clipped.

    `signals` gives the volts of one row of `hits`, shaped (channels, samples).
    """
    starts = np.ceil(hits["time_s"] * instrument.sample_rate_hz).astype(int)
    offset_v = rng.normal(0, instrument.noise_v, (instrument.channels, 1))
    rail = 2 ** (instrument.bits - 1)
    volts = np.zeros((instrument.channels, 0))  # carries what runs on into the next block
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


def burst(rng: np.random.Generator, instrument: Instrument, hit: Table) -> Array:
    """A tone and scatter that rise and decay, as a resonant sensor passes them on, in volts."""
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


_SPREAD = 0.1  # between specimens, of the logarithms of strength and of the number of hits


@dataclass(frozen=True)
class SimulatedSpecimen:
    name: str
    label: str
    recording: SignalSource  # its samples are made as they are read
    samples: int
    curve: Table
    true_hits: Table
    true_stages: list[Stage]


def specimens(settings: SimulateSettings) -> Iterator[SimulatedSpecimen]:
    """Each specimen has a random stream of its own."""
    preset = PRESETS[settings.study]
    count, hits = settings.specimens or preset.specimens, settings.hits or preset.hits
    windows = preset.windows / preset.specimens * hits / preset.hits
    lengths = WINDOW_SAMPLES * np.diff(np.round(windows * np.arange(count + 1)).astype(int))
    for place, (label, material) in enumerate(preset.classes.items()):
        for number, samples in enumerate(lengths.tolist(), start=1):
            rng = np.random.default_rng([settings.seed, place, number])
            name = f"sim_{label}_{number}"
            strength, activity = rng.lognormal(0, _SPREAD, 2)
            duration_s = samples / preset.instrument.sample_rate_hz
            loading = Compression.draw(rng, duration_s, strength * material.strength_pa)
            true_hits = draw_hits(rng, preset, material, loading, round(hits * activity))
            if preset.instrument.channels > 1:
                true_hits |= core.draw_sources(rng, true_hits["stage"])
            curve = loading.record(rng)
            recording = _recording(rng, preset.instrument, true_hits, samples)
            yield SimulatedSpecimen(
                name, label, recording, samples, curve, true_hits, loading.stages(name)
            )


def _recording(
    rng: np.random.Generator, instrument: Instrument, hits: Table, samples: int
) -> SignalSource:
    rail, count = 2.0 ** (instrument.bits - 1), instrument.channels
    return SignalSource(
        Meta(simulated=True, gain_db=round(20 * np.log10(instrument.gain), 2)),
        Signal(
            instrument.sample_rate_hz,
            tuple(range(1, count + 1)),
            (instrument.volts_per_count,) * count,
            (0,) * count,
            (-rail, rail - 1),
        ),
        record(rng, instrument, hits, samples, core.signals if count > 1 else burst),
    )
