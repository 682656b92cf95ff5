"""The b-value: the slope of the Gutenberg–Richter law, with the magnitude M = dB / 20."""

import math
from dataclasses import dataclass

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array, Table

FEWEST_HITS = 50
DB_PER_MAGNITUDE = 20

_MOST_WINDOWS = 500
_ROUNDING_DB = 1e-3


@dataclass(frozen=True)
class Law:
    """The law fitted to the hits at or above `completeness_db`."""

    b: float
    error: float
    hits: int
    completeness_db: float
    step_db: float  # what the amplitudes are rounded to; 0 if they are not


def amplitude_step_db(amplitude_db: Array) -> float:
    """The step of the grid that the amplitudes lie on, as 1 dB for Mistras; 0 if there is none."""
    gaps = np.diff(np.unique(amplitude_db))
    gaps = gaps[gaps > _ROUNDING_DB]
    step = round(float(gaps.min()), 3) if len(gaps) else 0.0
    on_grid = step >= 0.05 and np.allclose(gaps, step * np.round(gaps / step), 0, _ROUNDING_DB)
    return step if on_grid else 0.0


def histogram(amplitude_db: Array, step_db: float) -> Table:
    """The hits in each occupied bin of about 1 dB, and those at or above its lowest amplitude."""
    width = step_db * math.ceil(1 / step_db - 1e-9) if step_db else 1.0
    ordered = np.sort(amplitude_db)
    bins = np.floor((ordered - ordered[0] + _ROUNDING_DB) / width)
    _, first, hits = np.unique(bins, return_index=True, return_counts=True)
    return {"amplitude_db": ordered[first], "hits": hits, "hits_at_or_above": len(ordered) - first}


def _b(mean_db: Array, completeness_db: float, step_db: float) -> Array:
    excess = (mean_db - (completeness_db - step_db / 2)) / DB_PER_MAGNITUDE
    return np.asarray(math.log10(math.e) / np.where(excess > 1e-9, excess, np.nan))


def fit_law(amplitude_db: Array, completeness_db: float | None = None) -> Law:
    """The maximum-likelihood b = log₁₀e / (mean M − (Mc − ΔM/2)) over M ≥ Mc, with error b/√n.

    Mc is the histogram's mode unless `completeness_db` gives it. ΔM is the amplitudes' own step.
    """
    amplitude_db = amplitude_db[np.isfinite(amplitude_db)].astype(float)
    _require_enough(
        len(amplitude_db), "with an amplitude", "Use a lower threshold, or more channels"
    )
    step_db = amplitude_step_db(amplitude_db)
    if completeness_db is None:
        bins = histogram(amplitude_db, step_db)
        completeness_db = float(bins["amplitude_db"][np.argmax(bins["hits"])])
        if completeness_db == bins["amplitude_db"][-1]:
            finding = f"the strongest hits pile up at the same amplitude ({completeness_db:.1f} dB)"
            raise AecliError(finding, "Check the signal for clipping, or give --completeness-db")
    elif step_db:  # the formula needs the lowest value that a counted hit can have
        steps = math.ceil((completeness_db - amplitude_db.min() - _ROUNDING_DB) / step_db)
        completeness_db = float(amplitude_db.min() + steps * step_db)
    complete = amplitude_db[amplitude_db >= completeness_db - _ROUNDING_DB]
    where = f"at or above {completeness_db:.1f} dB"
    _require_enough(len(complete), where, "Give a lower --completeness-db")
    if np.ptp(complete) <= _ROUNDING_DB:
        finding = f"all hits {where} have the same amplitude, so they have no b-value"
        raise AecliError(
            finding, "Check the signal for clipping, or give a lower --completeness-db"
        )
    b = float(_b(complete.mean(), completeness_db, step_db))
    return Law(b, b / math.sqrt(len(complete)), len(complete), completeness_db, step_db)


def _require_enough(hits: int, which: str, remedy: str, fewest: int = FEWEST_HITS) -> None:
    if hits < fewest:
        raise AecliError(
            f"the b-value needs {fewest:,} hits {which}, but there are {hits:,}", remedy
        )


def sliding_b(
    time_s: Array, amplitude_db: Array, law: Law, window_hits: int | None = None
) -> Table:
    """The b-value of each run of `window_hits` complete hits, at the time of its middle hit.

    A window is a twentieth of the complete hits by default, and never less than 50.
    """
    complete = np.isfinite(time_s + amplitude_db)
    complete &= amplitude_db >= law.completeness_db - _ROUNDING_DB
    order = np.argsort(time_s[complete], kind="stable")
    time_s, amplitude_db = time_s[complete][order], amplitude_db[complete][order]
    size = window_hits or max(FEWEST_HITS, len(time_s) // 20)
    _require_enough(len(time_s), "that are complete", "Give a smaller --window-hits", size)
    last = len(time_s) - size
    first = np.linspace(0, last, min(last + 1, _MOST_WINDOWS)).round().astype(int)
    sums = np.concatenate([[0], np.cumsum(amplitude_db, dtype=float)])
    b = _b((sums[first + size] - sums[first]) / size, law.completeness_db, law.step_db)
    return {
        "time_s": time_s[first + size // 2],
        "start_s": time_s[first],
        "end_s": time_s[first + size - 1],
        "hits": np.full(len(first), size),
        "b": b,
        "error": b / math.sqrt(size),
    }
