"""What the hits say of the cracks: RA–AF shares and bands of peak frequency."""

from collections.abc import Sequence

import numpy as np

from aecli.analysis.activity import round_step
from aecli.records.tables import Array, Table, numbers

PUBLISHED_SLOPES = (1.0, 200.0)  # kHz per ms/V
SLOPES = np.unique(np.append(np.geomspace(*PUBLISHED_SLOPES, 40).round(1), [2, 5, 10, 20, 50, 100]))

_SI_PER_SLOPE = 1e6  # 1 kHz per ms/V in Hz per s/V

# What `ra_af` reads.
COLUMNS = ("ra_s_per_v", "average_frequency_hz", "sample_rate_hz")


def ra_af(hits: Table) -> tuple[Array, Array]:
    """Each hit's RA (rise time / amplitude, in s/V) and AF (counts / duration, in Hz).

    Both are NaN where AF is above the Nyquist limit, half the sample rate. Such an AF comes from
    a hit of a sample or two, and is no frequency of the signal.
    """
    ra, frequency, rate_hz = (numbers(hits, name) for name in COLUMNS)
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
