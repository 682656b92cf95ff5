"""`train-svm` on a million simulated hits, beside scikit-learn's exact SVM on a few of them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

import aecli
from aecli.columns import OPENAE_FEATURES
from aecli.records.meta import Meta
from aecli.records.signals import Hits, HitSource
from aecli.store.hits import write_hits
from benchmarks.harness import Result, aecli_usage


def run(scratch: Path, scale: float) -> Iterator[Result]:
    random, count = np.random.default_rng(0), int(1e6 * scale)
    x = random.normal(size=(count, len(OPENAE_FEATURES)))
    ring = np.hypot(x[:, 0], x[:, 1]) + x[:, 2] / 2 + random.normal(0, 0.3, count)
    y = np.digitize(ring, [0.8, 1.6])
    table = dict(zip(OPENAE_FEATURES, x.T, strict=True))
    table |= {"specimen": (np.arange(count) % 20).astype(str), "ring": y.astype(str)}
    train, test, model = (scratch / f"{name}.h5" for name in ("train", "test", "model"))
    write_hits(train, "features", HitSource(Meta(simulated=True), [Hits(table)]), ())
    usage = aecli_usage("train-svm", train, "-o", model, "--target", "ring", "--split", "none")
    yield Result(f"train-svm, {count:,} hits × 18", "ten minutes", usage.seconds, 600, target=1)

    new = random.normal(size=(5000, x.shape[1]))
    truth = np.digitize(np.hypot(new[:, 0], new[:, 1]) + new[:, 2] / 2, [0.8, 1.6])
    table = dict(zip(OPENAE_FEATURES, new.T, strict=True)) | {"specimen": np.full(5000, "new")}
    write_hits(test, "features", HitSource(Meta(simulated=True), [Hits(table)]), ())
    called = aecli.predict(model, test, scratch / "out.h5").hits["predicted"].astype(int)
    exact = SVC(class_weight="balanced").fit(x[:20_000], y[:20_000]).predict(new)
    tuned = aecli.info(model)["config"]
    approximate = make_pipeline(
        Nystroem(gamma=tuned["gamma"], n_components=600, random_state=0),
        LinearSVC(C=tuned["c"], class_weight="balanced", dual=False, tol=1e-3),
    ).fit(x[:50_000], y[:50_000])  # which takes 1 GB
    for peer, theirs in (
        ("scikit-learn's SVC on 20,000 of the hits", exact),
        ("scikit-learn's Nystroem and LinearSVC on 50,000", approximate.predict(new)),
    ):
        errors = (100 * float(np.mean(each != truth)) for each in (called, theirs))
        yield Result("its errors", peer, *errors, 1, "%")
