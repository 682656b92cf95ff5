"""The one SVM that judges a choice of inputs, in tuning and in comparing methods."""

from aecli.learning.models.scaling import apply_scaling
from aecli.records.examples import Examples
from aecli.records.learning import Scaling
from aecli.records.tables import Array

_MOST_HITS = 3000  # to fit on, and to score, in each fold


def fold_samples(fitting: Examples, held_out: Examples, seed: int) -> tuple[Examples, Examples]:
    return fitting.sample(_MOST_HITS, seed), held_out.sample(_MOST_HITS, seed)


def svm_predictions(scaling: Scaling, fitting: Examples, held_out: Examples) -> Array:
    """The classes that a class-weighted RBF SVM with C = 1 gives the held-out hits."""
    from sklearn.svm import SVC

    machine = SVC(class_weight="balanced").fit(apply_scaling(scaling, fitting.table), fitting.y)
    predicted: Array = machine.predict(apply_scaling(scaling, held_out.table))
    return predicted
