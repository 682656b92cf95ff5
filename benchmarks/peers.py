"""Our three models on single hits beside the usual tools, on the same held-out specimens."""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import decimate
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import SVC

import aecli
from aecli.collection.hits import Collection
from aecli.columns import CLASSIC_FEATURES, OPENAE_FEATURES, PARTIAL_POWER, is_feature
from aecli.learning.splits import draw_folds
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples
from aecli.records.tables import Array
from aecli.steps.modelling.examples import default_inputs, labelled, with_columns
from benchmarks.scores import prepare

TASKS = {
    "stage": ("pla-tension", 5),
    "direction_deg": ("pla-tension", 3),
    "angle_deg": ("pencil-breaks", None),  # a series is held out
}


@dataclass(frozen=True)
class Fold:
    folder: Path
    target: str
    train: Examples
    test: Examples

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(filter(is_feature, self.train.table))

    def files(self, kind: str) -> list[Path]:
        return sorted(self.folder.glob(f"{kind}/*.h5"))


def folds_of(folder: Path, target: str, count: int | None) -> list[Fold]:
    features = Collection(sorted(folder.glob("features/*.h5")), "features")
    names = default_inputs(features, target, with_history=False)
    examples = with_columns(labelled(features, target, "classes"), features, names)
    if count:
        parts = draw_folds(examples, "specimen", count, seed=0)
    else:
        series = features.table(["series"])["series"][examples.rows]
        parts = [(series != each, series == each) for each in np.unique(series)]
    return [Fold(folder, target, examples.take(a), examples.take(b)) for a, b in parts]


def ours(kind: str, fold: Fold) -> Array:
    """The default selection among the single-hit features, then the default model."""
    held_out = tuple(fold.test.specimens.names.tolist())
    split = {"target": fold.target, "test_specimens": held_out}
    model, selection = fold.folder / "model.h5", fold.folder / "selection.h5"
    files = fold.files("hits" if kind == "cnn" else "features")
    if kind == "cnn":
        aecli.train_cnn(files, model, aecli.CnnSettings(**split))
    else:
        aecli.select(files, selection, aecli.SelectSettings(**split, features=fold.features))
        settings = aecli.SvmSettings if kind == "svm" else aecli.MlpSettings
        getattr(aecli, f"train_{kind}")(files, model, settings(selection=selection))
    new = [path for path in files if path.stem in held_out]
    hits = aecli.predict(model, new, fold.folder / "predictions.h5").hits
    assert (hits["hit_id"] == fold.test.table["hit_id"]).all() and not hits["trained_on"].any()
    return np.array([fold.test.classes.index(name) for name in hits["predicted"]])


def scikit_learn(model: Callable[[], object], standard_only: bool, fold: Fold) -> Array:
    names = list(fold.features)
    if standard_only:
        standard = CLASSIC_FEATURES + OPENAE_FEATURES
        names = [name for name in names if name in standard or name.startswith(PARTIAL_POWER)]
    train, test = (np.column_stack([e.table[n] for n in names]) for e in (fold.train, fold.test))
    normal = QuantileTransformer(n_quantiles=200, output_distribution="normal", random_state=0)
    pipeline = make_pipeline(SimpleImputer(keep_empty_features=True), normal, model())
    return pipeline.fit(train, fold.train.y).predict(test)


def minirocket(python: str, fold: Fold) -> Array:
    """On the first 2,048 samples, decimated to 512 and compressed by asinh."""
    hits = Collection(fold.files("hits"), "hits")

    def windows(examples: Examples) -> Array:
        batches = hits.waveforms(examples.rows)
        volts = np.array([batch.volts(i)[:2048] for batch in batches for i in range(len(batch))])
        return decimate(volts, volts.shape[1] // 512)[:, None]

    train, test = windows(fold.train), windows(fold.test)
    knee, given, answer = np.median(abs(train)), fold.folder / "in.npz", fold.folder / "out.npy"
    np.savez(given, train=np.arcsinh(train / knee), test=np.arcsinh(test / knee), y=fold.train.y)
    peer = Path(__file__).with_name("minirocket_peer.py")
    subprocess.run([python, "-P", peer, given, answer], check=True)
    return np.load(answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.getenv("AECLI_TEST_DATA", "../shared/data"))
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has aeon")
    parser.add_argument("--targets", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--only", default="", help="run the tools whose name contains this")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    svm = partial(SVC, class_weight="balanced")
    forest = partial(RandomForestClassifier, 300, class_weight="balanced", random_state=0, n_jobs=2)
    tools = {f"aecli {kind.upper()}": partial(ours, kind) for kind in ("svm", "mlp", "cnn")} | {
        "scikit-learn SVM, standard features": partial(scikit_learn, svm, True),
        "scikit-learn SVM, all our features": partial(scikit_learn, svm, False),
        "scikit-learn forest, standard features": partial(scikit_learn, forest, True),
        "scikit-learn forest, all our features": partial(scikit_learn, forest, False),
        "aeon MiniRocket": partial(minirocket, given.peer_python),
    }
    print("| Target | Tool | Balanced accuracy | 95 % interval | Seconds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for target in given.targets:
            name, count = TASKS[target]
            if not (folder := Path(scratch, name)).exists():
                prepare(given.data / name, folder, by_author=True)
            folds = folds_of(folder, target, count)
            scored = Examples.joined([fold.test for fold in folds])
            for tool in (tool for tool in tools if given.only in tool):
                start = time.perf_counter()
                called = np.concatenate([tools[tool](fold) for fold in folds])
                found = task_for(scored).score(scored.y, called, scored.specimens)
                interval = "{:.2f}–{:.2f}".format(*found.intervals["balanced_accuracy"])
                seconds = time.perf_counter() - start
                cells = f"{found.balanced_accuracy:.3f} | {interval} | {seconds:.0f}"
                print(f"| {target} | {tool} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
