"""The one quick SVM that compares choices of inputs, in folds of the training hits."""

import logging
from collections.abc import Sequence

import numpy as np

from aecli.learning.inputs import single_hit
from aecli.learning.models.scaling import apply_scaling, fit_scaling
from aecli.learning.splits.draws import inner_folds
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples
from aecli.records.learning import Scaling
from aecli.records.tables import Array
from aecli.settings.learning import FeatureLearningSettings, SplitMethod

log = logging.getLogger(__name__)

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


def best_family(
    training: Examples,
    candidates: Sequence[str],
    method: SplitMethod,
    settings: FeatureLearningSettings,
) -> list[str]:
    """Of the default candidates: the history, the single-hit features or both, by their score.

    An RBF kernel weighs all inputs alike, so dozens of weak single-hit features drown the few that
    describe the recent activity. Features that the user named all stay.
    """
    own = single_hit(candidates)
    history = [name for name in candidates if name not in own]
    if settings.features or not (own and history):
        return list(candidates)
    families = {"history alone": history, "single hits alone": own, "all": list(candidates)}
    folds = [
        fold_samples(training.take(fitting), training.take(held_out), settings.seed)
        for fitting, held_out in inner_folds(training, method, settings.seed)
    ]
    task, truth = task_for(training), np.concatenate([held_out.y for _, held_out in folds])

    def score(names: list[str]) -> float:
        decisions = [
            quick_decisions(
                fit_scaling(fitting.table, names, settings.log_scale), fitting, held_out
            )
            for fitting, held_out in folds
        ]
        return task.headline_score(truth, np.concatenate(decisions))

    scores = {family: score(names) for family, names in families.items()}
    best = max(scores, key=lambda family: task.sign * scores[family])
    figures = ", ".join(f"{family} {value:.3g}" for family, value in scores.items())
    log.debug("%s in training folds: %s.", task.headline, figures)
    return families[best]
