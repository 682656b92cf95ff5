"""A causal Butterworth filter whose result does not depend on how the signal is cut."""

from functools import cache

import numpy as np

from aecli.compiled import kernel
from aecli.errors import AecliError
from aecli.records.tables import Array

_ORDER = 4  # two second-order sections, as _run_sections expects
_RUN_SAMPLES = 2048
_FADED = 1e-100  # a smaller state is set to 0, since subnormal numbers are slow to compute with


@cache
def design(rate_hz: float, highpass_hz: float | None, lowpass_hz: float | None) -> Array | None:
    """Second-order sections, or None with neither edge."""
    edges = {"highpass": highpass_hz, "lowpass": lowpass_hz}
    sections = []
    for kind, edge_hz in edges.items():
        if edge_hz is None:
            continue
        if edge_hz >= rate_hz / 2:
            finding = f"is sampled at {rate_hz:,.0f} Hz, too slowly for --{kind}-hz {edge_hz:g}"
            raise AecliError(finding, f"Give less than {rate_hz / 2:,.0f} Hz, or leave it out")
        from scipy.signal import butter

        sections.append(butter(_ORDER, edge_hz, kind, fs=rate_hz, output="sos"))
    return np.concatenate(sections) if sections else None


@cache
def _state_at_rest(sections: bytes) -> Array:
    from scipy.signal import sosfilt_zi

    return np.asarray(sosfilt_zi(np.frombuffer(sections).reshape(-1, 6)))


class Filter:
    """Filters one channel. It starts in the steady state for the initial level of `opening`."""

    OPENING = 256  # samples

    def __init__(self, sections: Array, zero: float, opening: Array) -> None:
        self._sections, self._zero = sections, zero
        level = float(np.median(opening[: self.OPENING])) - zero
        self._state = _state_at_rest(sections.tobytes()) * level

    def __call__(self, samples: Array, out: Array | None = None) -> Array:
        """The next filtered samples, in counts from zero and in single precision."""
        out = np.empty(len(samples), np.float32) if out is None else out
        _run_sections(samples, self._zero, self._sections, self._state, out)
        return out


@kernel(fastmath={"contract"})
def _run_sections(samples: Array, zero: float, sections: Array, state: Array, out: Array) -> None:
    """As scipy.signal.sosfilt, without its copies in double precision.

    A high-pass or low-pass is two sections, whose state stays in registers over a run of samples.
    """
    values = np.empty(_RUN_SAMPLES)
    for start in range(0, len(samples), _RUN_SAMPLES):
        source, target = samples[start : start + _RUN_SAMPLES], out[start : start + _RUN_SAMPLES]
        for index in range(len(source)):
            values[index] = source[index] - zero
        for pair in range(0, len(sections), 2):
            b0, b1, b2, _, a1, a2 = sections[pair]
            d0, d1, d2, _, c1, c2 = sections[pair + 1]
            u1, u2 = state[pair]
            w1, w2 = state[pair + 1]
            for index in range(len(source)):
                x = values[index]
                y = b0 * x + u1
                u1, u2 = b1 * x + u2 - a1 * y, b2 * x - a2 * y
                z = d0 * y + w1
                w1, w2 = d1 * y + w2 - c1 * z, d2 * y - c2 * z
                values[index] = z
            state[pair, 0], state[pair, 1], state[pair + 1, 0], state[pair + 1, 1] = u1, u2, w1, w2
        if np.abs(state).max() < _FADED:
            state[:] = 0
        for index in range(len(source)):
            target[index] = values[index]
