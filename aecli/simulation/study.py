"""The specimens of a simulated study."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aecli.records.meta import Meta, Stage
from aecli.records.signals import Signal, SignalSource
from aecli.records.tables import Table
from aecli.settings.simulate import SimulateSettings
from aecli.simulation import core, emission
from aecli.simulation.loading import Compression
from aecli.simulation.presets import PRESETS, WINDOW_SAMPLES, Instrument

_SPREAD = 0.1  # between specimens, of the logarithms of strength and of the number of hits


@dataclass(frozen=True)
class Specimen:
    name: str
    label: str
    recording: SignalSource  # its samples are made as they are read
    samples: int
    curve: Table
    true_hits: Table
    true_stages: list[Stage]


def specimens(settings: SimulateSettings) -> Iterator[Specimen]:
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
            true_hits = emission.draw_hits(rng, preset, material, loading, round(hits * activity))
            if preset.instrument.channels > 1:
                true_hits |= core.draw_sources(rng, true_hits["stage"])
            curve = loading.record(rng)
            recording = _recording(rng, preset.instrument, true_hits, samples)
            yield Specimen(name, label, recording, samples, curve, true_hits, loading.stages(name))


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
        emission.record(
            rng, instrument, hits, samples, core.signals if count > 1 else emission.burst
        ),
    )
