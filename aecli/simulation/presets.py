"""The simulated studies: their instruments, sizes and classes. The materials are invented."""

from dataclasses import dataclass

WINDOW_SAMPLES = 256  # a continuous recording holds a whole number of windows of this length


@dataclass(frozen=True)
class Instrument:
    sample_rate_hz: float
    bits: int
    range_v: float  # at the converter, either side of zero
    gain: float
    noise_v: float  # RMS at the sensor
    resonance_hz: float
    channels: int = 1  # with several, they are the sensors of `core`
    margin_s: float = 0  # if set, it is triggered, and records only this much around each hit

    @property
    def volts_per_count(self) -> float:
        return float(self.range_v / self.gain / 2 ** (self.bits - 1))


@dataclass(frozen=True)
class Material:
    """The typical hit and the strength of one class."""

    weakest_db: float  # where the Gutenberg–Richter law starts
    b_value: float
    frequency_hz: float
    rise_s: float
    decay_s: float
    strength_pa: float


@dataclass(frozen=True)
class Preset:
    instrument: Instrument
    label: str
    classes: dict[str, Material]
    target: str | None
    specimens: int  # in each class
    hits: int  # in each specimen, on average
    # Standard deviations of the logarithms of frequency, rise and decay:
    specimen_spread: float
    hit_spread: float
    stage_effect: float  # 0 for hits that are alike in all stages
    detection: dict[str, str | float]
    windows: int = 0  # the total length of a class's continuous recordings, in windows


PRESETS = {
    "demo": Preset(
        Instrument(500e3, 14, 10, 100, 15e-6, 150e3, margin_s=2e-3),
        label="material",
        classes={
            # The amplitudes reach down to the threshold, as those of a real test do.
            "soft": Material(40, 1.3, 62e3, 34e-6, 105e-6, 30e6),
            "medium": Material(40, 1.1, 82e3, 24e-6, 80e-6, 60e6),
            "hard": Material(40, 0.9, 108e3, 17e-6, 60e-6, 110e6),
        },
        target="material",
        specimens=4,
        hits=200,
        specimen_spread=0.06,
        hit_spread=0.2,
        stage_effect=0.5,
        detection={"threshold_db": 40, "hdt_us": 200, "min_samples": 512},
    ),
    "moisture": Preset(
        # After the amplifier the noise reaches 160 mV, which is four times its RMS.
        Instrument(1e6, 12, 10, 300, 0.04 / 300, 150e3),
        label="moisture",
        classes={
            "0": Material(80.5, 12, 125e3, 62e-6, 240e-6, 70e6),
            "25": Material(78.8, 12, 118e3, 46e-6, 195e-6, 62e6),
            "50": Material(76.7, 12, 111e3, 42e-6, 152e-6, 55e6),
            "75": Material(74.0, 12, 104e3, 44e-6, 112e-6, 49e6),
            "100": Material(70.0, 12, 97e3, 34e-6, 76e-6, 44e6),
        },
        target="moisture",
        specimens=4,
        hits=60,
        windows=40_000,
        specimen_spread=0.03,
        hit_spread=0.09,
        stage_effect=0.0,
        detection={
            "method": "floating",
            "threshold_v": 0.18 / 300,
            "highpass_hz": 20e3,
            "lowpass_hz": 250e3,
            "first_hits": 25,
        },
    ),
    "damage-stage": Preset(
        Instrument(1e6, 16, 10, 100, 12e-6, 150e3),
        label="material",
        classes={"backfill": Material(46, 1.4, 95e3, 30e-6, 90e-6, 4e6)},
        target="stage",
        specimens=6,
        hits=800,
        windows=150_000,
        specimen_spread=0.06,
        hit_spread=0.2,
        stage_effect=1.0,
        detection={"threshold_db": 40, "hdt_us": 200},
    ),
    "brittleness": Preset(
        Instrument(192e3, 16, 10, 100, 30e-6, 60e3),
        label="brittle_mineral_pct",
        classes={
            "0": Material(52, 1.5, 14e3, 150e-6, 520e-6, 20e6),
            "10": Material(53, 1.4, 18e3, 120e-6, 440e-6, 26e6),
            "30": Material(54, 1.3, 24e3, 90e-6, 360e-6, 36e6),
            "50": Material(55, 1.2, 31e3, 70e-6, 290e-6, 48e6),
        },
        target="brittle_mineral_pct",
        specimens=4,
        hits=2_500,
        windows=3_571,
        specimen_spread=0.04,
        hit_spread=0.1,
        stage_effect=0.1,
        detection={"method": "windows", "window_samples": WINDOW_SAMPLES},
    ),
    "core": Preset(
        Instrument(4e6, 14, 10, 100, 10e-6, 400e3, channels=8, margin_s=2e-4),
        label="material",
        classes={"core": Material(64, 1.4, 400e3, 10e-6, 12e-6, 120e6)},
        target=None,
        specimens=2,
        hits=400,
        specimen_spread=0.06,
        hit_spread=0.15,
        stage_effect=0.5,
        detection={"threshold_db": 40, "hdt_us": 30, "pretrigger_us": 40, "min_samples": 512},
    ),
}
