"""The one quick SVM that compares choices of inputs, in folds of the training hits."""

from aecli.learning.models.scaling import apply_scaling
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples
from aecli.records.learning import Scaling
from aecli.records.tables import Array

_MOST_HITS = 3000  # to fit on, and to score, in each fold


def fold_samples(fitting: Examples, held_out: Examples, seed: int) -> tuple[Examples, Examples]:
    return fitting.sample(_MOST_HITS, seed), held_out.sample(_MOST_HITS, seed)


def quick_decisions(scaling: Scaling, fitting: Examples, held_out: Examples) -> Array:
    """What an RBF SVM with C = 1 and γ = 1 / the inputs' total variance makes of `held_out`."""
    from sklearn.svm import SVC, SVR

    task, machine = task_for(fitting), SVC() if fitting.classes else SVR()
    machine.fit(
        apply_scaling(scaling, fitting.table), task.encode(fitting.y), task.weights(fitting)
    )
    predicted: Array = machine.predict(apply_scaling(scaling, held_out.table))
    return predicted if fitting.classes else task.decide(predicted[:, None])
