"""What a simulated device's converter sees: noise and ringing bursts, in a loop."""

import numpy as np

from aecli.records.tables import Array

VOLTS_PER_COUNT = 1.74e-6
LOOP_SAMPLES = 2**21

_NOISE_COUNTS = 4
_WEAKEST_COUNTS = 150
_SLOT_SAMPLES = 2**14  # holds one burst
_BURST_SAMPLES = 2**11


def signal_loop(seed: int) -> Array:
    """int16 samples. Amplitudes follow a Gutenberg–Richter law with b = 1, and none clips."""
    rng = np.random.default_rng(seed)
    loop = _NOISE_COUNTS * rng.standard_normal(LOOP_SAMPLES, np.float32)
    steps = np.arange(_BURST_SAMPLES)
    for slot in range(0, LOOP_SAMPLES, _SLOT_SAMPLES):
        envelope = -np.expm1(-steps / rng.uniform(10, 40)) * np.exp(-steps / rng.uniform(60, 200))
        peak = min(_WEAKEST_COUNTS * (1 + rng.pareto(1)), 30_000)
        ringing = np.sin(2 * np.pi * rng.uniform(0.05, 0.1) * steps)
        start = slot + rng.integers(_BURST_SAMPLES, _SLOT_SAMPLES // 2)
        loop[start : start + _BURST_SAMPLES] += peak * ringing * envelope / envelope.max()
    return np.round(loop).astype("<i2")


def frames(loop: Array, start: int, stop: int, channels: int) -> Array:
    """Samples `start` to `stop`, shaped (n, channels). Each channel lags the last by 7 samples."""
    return loop[(np.arange(start, stop)[:, None] - 7 * np.arange(channels)) % len(loop)]
