"""The default CNN on its held-out specimens, on a noisier day and with an error of gain."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import aecli
from aecli.collection.hits import Collection
from aecli.learning.predictor import PredictionStream, Predictor
from aecli.records.examples import Examples
from aecli.records.signals import Waveforms
from aecli.steps.modelling.examples import labelled
from aecli.steps.modelling.models import load_model

DAYS = [(0, 0), *((noise_uv, 0) for noise_uv in (2, 4, 8, 16, 64, 256, 1024))]
DAYS += [(0, gain_db) for gain_db in (-20, -6, 6, 20)]


def changed(hits: Examples, noise_uv: float, gain_db: float) -> Iterator[Waveforms]:
    """The waveforms with white noise of that RMS at the sensor, and that gain."""
    random = np.random.default_rng(0)
    for batch in hits.waveforms():
        rows = [batch.volts(index) * 10 ** (gain_db / 20) for index in range(len(batch))]
        rows = [row + random.normal(0, noise_uv * 1e-6, len(row)) for row in rows]
        yield Waveforms.from_rows(rows, batch.sample_rate_hz, pretrigger=batch.pretrigger)


def table(predictor: Predictor, test: Examples) -> Iterator[str]:
    yield "| Noise | Gain | Balanced accuracy | Mean probability | Familiar hits | No doubt on |"
    yield "|---" * 6 + "|"
    for day in DAYS:
        stream = PredictionStream(predictor)
        found = stream.push(test.table, test.specimens, changed(test, *day), gaps_are_final=True)
        chances = np.column_stack([found[f"probability_{name}"] for name in test.classes])
        score = predictor.task.headline_score(test.y, chances.argmax(axis=1))
        passed = [stream.doubt(name) is None for name in test.specimens.names.tolist()]
        yield (
            f"| {day[0]} µV | {day[1]} dB | {score:.3f} | {chances.max(axis=1).mean():.2f} "
            f"| {found['familiar'].mean():.0%} | {sum(passed)} of {len(passed)} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hits", nargs="+", type=Path, help="labelled hits files")
    parser.add_argument("--target", default="stage")
    parser.add_argument(
        "--model", type=Path, help="a CNN of these files; by default one is trained"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not (path := given.model):
            path = Path(folder, "cnn.h5")
            aecli.train_cnn(given.hits, path, aecli.CnnSettings(target=given.target))
        predictor = load_model(path).predictor
    model = predictor.model
    hits = labelled(Collection(given.hits, "hits"), model.target, "classes", model.classes)
    held_out = np.isin(hits.specimens.names, model.split.test_specimens)[hits.specimens.of_hit]
    for line in table(predictor, hits.take(held_out)):
        print(line, flush=True)


if __name__ == "__main__":
    main()
