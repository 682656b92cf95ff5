"""Each branch's fixed first convolution: the log power in even frequency bands, over time.

Nothing here is learnt, so it is done once for all networks and epochs.
"""

from functools import cache

import numpy as np

from aecli.learning.models.neural.fused import patches_of
from aecli.records.tables import Array
from aecli.settings.models import Architecture

_POWER_FLOOR = 1e-6  # 60 dB below a typical window
_LEAST_SPREAD = 0.1  # of a band's log power, so that a constant band stays finite


def band_count(kernel: int) -> int:
    return (kernel + 1) // 2


@cache
def filters(kernel: int) -> Array:
    """Sine-tapered cosines and then sines, shaped (2 × bands, kernel).

    Band b of B is centred on (b + ½) / B of the Nyquist frequency.
    """
    time, bands = np.arange(kernel) + 0.5, band_count(kernel)
    phase = np.pi * (np.arange(bands)[:, None] + 0.5) / bands * time
    taper = np.sin(np.pi * time / kernel)
    waves = np.vstack([np.cos(phase), np.sin(phase)])
    return np.asarray(waves * taper / np.linalg.norm(taper), np.float32)


def log_powers(windows: Array, layout: Architecture) -> Array:
    """From (windows, samples) to (windows, time, bands), with one branch's bands after another.

    A value is ln(c² + s² + 10⁻⁶), where c and s are the outputs of a band's cosine and sine. The
    power is averaged over time until every branch has the steps of the one with the longest stride.
    """
    longest = max(layout.branch_strides)
    steps, parts = windows.shape[1] // longest, []
    for kernel, stride in zip(layout.kernels, layout.branch_strides, strict=True):
        pool = longest // stride
        waves = filters(kernel) @ patches_of(windows.T[:, None], kernel, stride)[: steps * pool]
        waves = waves.reshape(steps, 2 * pool, -1, len(windows))
        parts.append(np.einsum("tpbw,tpbw->tbw", waves, waves) / pool)
    return np.asarray(np.log(np.concatenate(parts, axis=1) + _POWER_FLOOR).transpose(2, 0, 1))


def band_levels(powers: Array) -> Array:
    """Each band's mean and spread, by which a weak band comes to count as much as a strong one."""
    return np.stack([powers.mean(axis=(0, 1)), powers.std(axis=(0, 1)).clip(_LEAST_SPREAD)])
