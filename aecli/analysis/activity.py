"""Running totals and rates of hits, and their shares by RA–AF and by peak frequency."""

import math
from collections.abc import Sequence

import numpy as np

from aecli.records.tables import Array, Table, numbers

PUBLISHED_SLOPES = (1.0, 200.0)  # kHz per ms/V
SLOPES = np.unique(np.append(np.geomspace(*PUBLISHED_SLOPES, 40).round(1), [2, 5, 10, 20, 50, 100]))

_SI_PER_SLOPE = 1e6  # 1 kHz per ms/V in Hz per s/V

# What `ra_af` reads.
RA_AF_COLUMNS = ("ra_s_per_v", "average_frequency_hz", "sample_rate_hz")


def round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= least)


def window_ends(count: int, fewest: int) -> Array:
    """The numbers k of events at which trailing windows end: √k / 2 apart, and at `count`."""
    ends = np.arange(4 * math.isqrt(count) + 5) ** 2 // 16
    return np.append(np.unique(ends[(ends >= fewest) & (ends < count)]), count)


class RunningTotal:
    """The sum of an amount per hit, such as its energy, or with no `amounts` the number of hits.

    The times are in ascending order. A missing amount adds nothing, and no later hit counts.
    """

    def __init__(self, time_s: Array, amounts: Array | None = None) -> None:
        self._time_s = time_s
        self._sums = None if amounts is None else np.append(0, np.nancumsum(amounts, dtype=float))

    def before(self, at_s: Array) -> Array:
        """The total of the hits earlier than each time."""
        count = np.searchsorted(self._time_s, at_s)
        return count if self._sums is None else np.asarray(self._sums[count])

    def rate(self, at_s: Array, window_s: float) -> Array:
        """The amount per second in [t − window_s, t), for each time t."""
        return np.asarray((self.before(at_s) - self.before(at_s - window_s)) / window_s)


def ra_af(hits: Table) -> tuple[Array, Array]:
    """Each hit's RA (rise time / amplitude, in s/V) and AF (counts / duration, in Hz).

    Both are NaN where AF is above the Nyquist limit, half the sample rate. Such an AF comes from
    a hit of a sample or two, and is no frequency of the signal.
    """
    ra, frequency, rate_hz = (numbers(hits, name) for name in RA_AF_COLUMNS)
    impossible = frequency > rate_hz / 2
    ra[impossible] = frequency[impossible] = np.nan
    return ra, frequency


def tensile_shares(ra_s_per_v: Array, average_frequency_hz: Array, slopes: Array) -> Table:
    """For each slope in kHz per ms/V, the share of the hits above the line AF = slope × RA.

    Those are counted as tensile, the others as shear. Hits that lack RA or AF are left out.
    """
    known = np.isfinite(ra_s_per_v) & np.isfinite(average_frequency_hz)
    ra, frequency = ra_s_per_v[known], average_frequency_hz[known]
    above = np.array([np.sum(frequency > slope * _SI_PER_SLOPE * ra) for slope in slopes])
    return {
        "slope_khz_per_ms_per_v": slopes,
        "hits": np.full(len(slopes), len(ra)),
        "tensile_share": above / (len(ra) or np.nan),
    }


def even_band_edges(peak_frequency_hz: Array) -> list[float]:
    """Round edges between at most six equal bands that hold nearly all hits."""
    top = max(float(np.nanpercentile(peak_frequency_hz, 99)), 1.0)
    step = round_step(top / 6)
    return [float(edge) for edge in np.arange(step, top, step)]


def band_shares(peak_frequency_hz: Array, edges_hz: Sequence[float]) -> Table:
    """The share of the hits in each band [low, high), from 0 through `edges_hz` to infinity."""
    known = peak_frequency_hz[np.isfinite(peak_frequency_hz)]
    hits = np.bincount(np.digitize(known, edges_hz), minlength=len(edges_hz) + 1)
    return {
        "low_hz": np.array([0.0, *edges_hz]),
        "high_hz": np.array([*edges_hz, np.inf]),
        "hits": hits,
        "share_of_hits": hits / (len(known) or np.nan),
    }
