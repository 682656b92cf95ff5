"""Peak memory of the commands that hold a table, on five million hits with five features."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource
from aecli.settings.base import Settings
from aecli.store.history import extend_history
from aecli.store.hits import write_hits
from benchmarks.harness import Result, aecli, aecli_usage

_HITS = 5_000_000
_SPECIMENS = 20
_MOST_MB = 1200


def _specimen(number: int, count: int) -> Hits:
    """A simulated hit table, in which the rock shifts the amplitudes a little."""
    rng, rock = np.random.default_rng(number), number % 2
    amplitude_db = 40 + rng.exponential(8 + 2 * rock, count)
    duration_s = rng.lognormal(-8 + (amplitude_db - 40) / 20, 0.5)
    return Hits(
        {
            "specimen": np.full(count, f"simulated_{number:02}"),
            "rock": np.full(count, ("granite", "sandstone")[rock]),
            "stage": np.where(np.arange(count) < 0.6 * count, "early", "late"),
            "channel": rng.integers(1, 5, count, np.int32),
            "time_s": np.cumsum(rng.exponential(0.01, count)),
            "amplitude_db": amplitude_db,
            "rise_time_s": duration_s * rng.beta(2, 6 - rock, count),
            "duration_s": duration_s,
            "counts": np.ceil(duration_s * rng.uniform(5e4, 2e5, count)),
            "absolute_energy_aj": 10 ** (amplitude_db / 10) * duration_s,
        }
    )


def run(scratch: Path, scale: float) -> Iterator[Result]:
    count = int(_HITS * scale) // _SPECIMENS
    hits, features, model = (scratch / f"{name}.h5" for name in ("hits", "features", "model"))
    batches = (_specimen(number, count) for number in range(_SPECIMENS))
    source = HitSource(Meta(simulated=True, labels=["rock", "stage"]), batches)
    write_hits(hits, "hits", source, extend_history("simulate", Settings(), []))
    aecli("extract", hits, "-o", features)
    aecli("train-svm", features, "-o", model, "--target", "rock", "--c", 1, "--gamma", 1)
    commands = {
        "plot": ("plot", features, "-o", scratch / "figure.png"),
        "select": ("select", features, "-o", scratch / "selection.h5", "--target", "rock"),
        "select, with history": ("select", features, "-o", scratch / "s.h5", "--target", "stage"),
        "evaluate": ("evaluate", model, features, "-o", scratch / "scores.h5"),
    }
    for name, arguments in commands.items():
        work = f"{name}, {count * _SPECIMENS:,} hits, peak memory"
        yield Result(work, "the limit", aecli_usage(*arguments).peak_mb, _MOST_MB, 1, "MB")
