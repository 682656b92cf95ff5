"""A causal Butterworth filter whose result does not depend on how the signal is cut."""

from functools import cache

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array

_ORDER = 4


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


class Filter:
    """Filters one channel, as if it had always stood at the level that `opening` begins with."""

    OPENING = 256  # samples

    def __init__(self, sections: Array, zero: float, opening: Array) -> None:
        from scipy.signal import sosfilt_zi

        self._sections, self._zero = sections, zero
        self._state = sosfilt_zi(sections) * (float(np.median(opening[: self.OPENING])) - zero)

    def __call__(self, samples: Array) -> Array:
        """The next filtered samples, in counts from zero."""
        from scipy.signal import sosfilt

        centred = np.subtract(samples, self._zero, dtype=float)
        filtered, self._state = sosfilt(self._sections, centred, zi=self._state)
        return np.asarray(filtered, np.float32)
