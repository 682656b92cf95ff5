"""How often vallenae's feature functions agree with the Vallen system, on the PLA hits.

They are applied to each waveform from its trigger on. vallenae has no duration, so that is the time
of the last sample above the threshold. The tolerances are those of aecli's own test of agreement.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from vallenae import features
from vallenae.io import PriDatabase, TraDatabase


def agreements(tradb: Path) -> Iterator[dict[str, bool]]:
    with PriDatabase(str(tradb.with_suffix(".pridb"))) as hits, TraDatabase(str(tradb)) as records:
        for hit in hits.iread_hits():
            (record,) = records.iread(trai=hit.trai)
            volts, rate_hz = record.data[record.pretrigger :], record.samplerate
            off_db = 20 * np.log10(features.peak_amplitude(volts) / hit.amplitude)
            duration_s = np.flatnonzero(abs(volts) >= record.threshold).max(initial=0) / rate_hz
            counts = features.counts(volts, record.threshold)
            yield {
                "amplitude": abs(off_db) <= 0.2,
                "duration": abs(duration_s - hit.duration) <= 1e-6,
                "energy": abs(features.energy(volts, rate_hz) - hit.energy) <= 0.02 * hit.energy,
                "counts": abs(counts - hit.counts) <= max(1, 0.05 * hit.counts),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.vallen_peer", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds pla-tension")
    files = sorted(parser.parse_args().data.glob("pla-tension/*/*/*.tradb"))
    table = pd.DataFrame([row for file in files for row in agreements(file)])
    print(f"Agreement on {len(table):,} hits, in %\n{(100 * table.mean()).round(1).to_string()}")
