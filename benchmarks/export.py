"""Features to CSV, beside pandas."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aecli.columns import CLASSIC_FEATURES, EVOLUTION_FEATURES, OPENAE_FEATURES
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource
from aecli.settings.base import Settings
from aecli.store.history import extend_history
from aecli.store.hits import write_hits
from benchmarks.harness import Result, aecli, python, seconds

_HITS = 200_000
_WITH_PANDAS = "import sys, aecli; aecli.read_table(sys.argv[1]).to_csv(sys.argv[2], index=False)"


def run(scratch: Path, scale: float) -> Iterator[Result]:
    count, rng = int(_HITS * scale), np.random.default_rng(0)
    features, output = scratch / "features.h5", scratch / "features.csv"
    table = {
        "specimen": np.full(count, "simulated"),
        "stage": np.sort(rng.choice(["elastic", "yield"], count)),
        "time_s": np.cumsum(rng.exponential(0.01, count)),
    }
    names = (*CLASSIC_FEATURES, *OPENAE_FEATURES, *EVOLUTION_FEATURES)
    table |= {name: rng.lognormal(0, 5, count) for name in names}
    source = HitSource(Meta(simulated=True, labels=["stage"]), [Hits(table)])
    write_hits(features, "features", source, extend_history("simulate", Settings(), []))
    ours = seconds(lambda: aecli("export", features, "-o", output))
    peer = seconds(lambda: python("-c", _WITH_PANDAS, features, output), repeats=1)
    yield Result(f"export to CSV, {count:,} hits", "pandas to_csv", ours, peer, 5)
