"""Simulated feature tables with a known answer, for tests of selection, training and scoring."""

from dataclasses import replace

import numpy as np

from aecli.features.history import RecentActivity
from aecli.learning.models.interface import TrainingSet
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource, Waveforms
from aecli.store.hits import write_hits
from tests.builders import history, hits_file

FEATURES = ("amplitude_db", "skewness", "spectral_skewness")


def feature_files(folder, classes="abc", specimens=4, hits=40, effect=3.0, quirk=0.0, **meta):
    """A file per specimen. `effect` separates the classes, and `quirk` the specimens."""
    random, paths = np.random.default_rng(1), []
    folder.mkdir(exist_ok=True)
    for index, name in enumerate(classes):
        for number in range(specimens):
            x = random.normal(size=(3, hits)) + quirk * random.normal(size=(3, 1))
            x[0] += effect * index
            table = dict(zip(FEATURES, x, strict=True)) | {
                "time_s": np.sort(random.uniform(0, 100, hits)),
                "rock": np.full(hits, name),
            }
            path = folder / f"{name}{number}.h5"
            paths.append(hits_file(path, table, kind="features", labels=["rock"], **meta))
    return paths


def tone_files(folder, specimens=3, hits=24, rate=1e6):
    """Hits of class `low` ring at 60 kHz, and those of `high` at 240 kHz."""
    random, paths, time = np.random.default_rng(2), [], np.arange(256) / 1e6
    for name, hertz in {"low": 60e3, "high": 240e3}.items():
        for number in range(specimens):
            phases = random.uniform(0, 7, (hits, 1))
            rows = 2000 * np.sin(2 * np.pi * hertz * time + phases) * np.exp(-time / 1e-4)
            rows = (rows + random.normal(0, 50, rows.shape)).astype(np.int16)
            table = {"time_s": np.arange(hits, dtype=float), "pitch": np.full(hits, name)}
            waveforms = Waveforms.from_rows(list(rows), rate, 1e-6)
            paths.append(
                hits_file(folder / f"{name}{number}.h5", table, waveforms, labels=["pitch"])
            )
    return paths


def examples(specimen, y, time_s=None):
    """Whole numbers in `y` are classes, and floats a number to learn."""
    y = np.asarray(y)
    names, codes = np.unique(np.asarray(specimen).astype(str), return_inverse=True)
    table = {
        "hit_id": np.arange(len(y), dtype=np.uint64),
        "specimen": codes,
        "time_s": np.full(len(y), np.nan) if time_s is None else np.asarray(time_s, float),
    }
    classes = () if y.dtype.kind == "f" else tuple(map(str, range(y.max() + 1)))
    return Examples(table, y, classes, np.arange(len(y)), names)


def training_set(x, y, folds, waveforms=None):
    """What a model's `fit` takes, with all hits from one specimen."""
    hits = examples(np.zeros(len(y)), y)
    if waveforms is not None:
        hits = replace(hits, read_waveforms=waveforms)
    return TrainingSet(hits, x, task_for(hits), folds)


def loaded_tests(folder, specimens=6, hits=100, pace=1.0):
    """Features files of specimens that emit ever faster until their load peaks.

    The tests last from 100 to 400 s times `pace`, and a single hit says nothing of the load.
    """
    random, paths = np.random.default_rng(3), []
    folder.mkdir(exist_ok=True)
    for number, peak_s in enumerate(pace * np.geomspace(100, 400, specimens)):
        share = np.sort(random.random(hits) ** (1 / 4))
        table = {name: random.normal(size=hits) for name in FEATURES}
        table |= {"specimen": np.full(hits, f"s{number}"), "time_s": share * peak_s}
        table |= {"load_share": share, "stage": np.where(share < 0.8, "elastic", "yield")}
        time_s = np.linspace(0, 1.1 * peak_s, 221)
        load = {"specimen": np.full(221, f"s{number}"), "time_s": time_s}
        load["load_n"] = np.where(time_s <= peak_s * 1.001, 1e4 * time_s / peak_s, 0)
        hits_of = [Hits(table | RecentActivity().push(table))]
        paths.append(folder / f"s{number}.h5")
        source = HitSource(Meta(simulated=True, labels=["stage"]), hits_of, {"load": load})
        write_hits(paths[-1], "features", source, history())
    return paths
