"""Simulated evaluations for the tests of figures and of the page."""

import numpy as np
from sklearn import metrics

from aecli.records.learning import Choice, Evaluation, Scores

CLASSES = ("dry", "damp", "wet")


def scores(truth, predicted, classes, interval=None):
    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        truth, predicted, labels=classes, zero_division=np.nan
    )
    return Scores(
        metrics.accuracy_score(truth, predicted),
        metrics.balanced_accuracy_score(truth, predicted),
        metrics.matthews_corrcoef(truth, predicted),
        {"class": np.array(classes), "precision": precision, "recall": recall, "f1": f1}
        | {"support": support},
        metrics.confusion_matrix(truth, predicted, labels=classes),
        {"balanced_accuracy": interval} if interval else {},
    )


def evaluation(classes=CLASSES, interval=(0.7, 0.8), right=75, **changes):
    """A specimen of 100 hits a class, of which `right` are classified correctly."""
    rng = np.random.default_rng(0)
    number = np.repeat(np.arange(len(classes)), 100)
    names = np.array(classes)
    truth = names[number]
    predicted = names[(number + (np.arange(len(number)) % 100 >= right)) % len(classes)]
    specimens = np.array([f"S{index}" for index in range(len(classes))])
    points = rng.normal(3 * number, 1, (2, len(number)))
    fields = {
        "name": "cnn.h5",
        "kind": "cnn",
        "target": "moisture",
        "classes": classes,
        "split": "specimen",
        "folds": 0,
        "caveat": "Whole specimens were held out.",
        "train_specimens": ("T1", "T2", "T3"),
        "scores": scores(truth, predicted, classes, interval),
        "baselines": {"majority": scores(truth, np.full(len(truth), classes[0]), classes)},
        "specimens": {
            "specimen": specimens,
            "hits": np.full(len(classes), 100),
            "accuracy": np.full(len(classes), right / 100),
            "balanced_accuracy": np.full(len(classes), right / 100),
            "truth": names,
            "verdict": names,
        },
        "specimen_scores": scores(names, names, classes),
        "hits": {"hit_id": np.arange(len(number)), "truth": truth, "predicted": predicted},
        "inputs": {
            "truth": truth,
            "amplitude_db": rng.normal(50 + 4 * number, 5),
            "duration_s": 1e-5 * rng.lognormal(number, 1.5),
        },
        "curves": {
            "epoch": np.arange(1, 6),
            "train_loss": 1 / np.arange(1, 6),
            "validation_loss": 0.3 + 1 / np.arange(1, 6),
            "validation_balanced_accuracy": np.linspace(0.4, 0.75, 5),
        },
        "choice": Choice(
            ("amplitude_db",),
            {
                "feature": np.array(["amplitude_db", "duration_s"]),
                "kept": np.array([True, False]),
                "reason": np.array(["β is at least 0.2", "β is below 0.2"]),
                "beta": np.array([0.9, 0.1]),
            },
            {"beta": 0.2},
            rng.uniform(size=(2, len(classes))),
        ),
        "noise_sweep": {
            "snr_db": np.array([np.inf, 0, -3]),
            "accuracy": np.array([0.75, 0.6, 0.4]),
            "balanced_accuracy": np.array([0.75, 0.55, 0.35]),
            "matthews": np.array([0.6, 0.4, -0.02]),
        },
        "embeddings": {"pooled": {"x": points[0], "y": points[1], "truth": truth}},
    }
    return Evaluation(**fields | changes)
