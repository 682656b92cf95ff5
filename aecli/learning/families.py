"""Which of the default features a model takes, where history is among them.

A kernel or a small network weighs all inputs alike, so dozens of weak single-hit features drown
the few that describe the recent activity. Even the running means among the history tell more of
the specimen than of its state. So a few nested families are scored in folds of the training hits.
"""

from collections.abc import Sequence

import numpy as np

from aecli.columns import ACTIVITY_FEATURES, is_history
from aecli.learning.inputs import single_hit
from aecli.learning.judge import quick_decisions
from aecli.learning.models.scaling import apply_scaling, fit_scaling
from aecli.learning.selection.ranges import as_classes
from aecli.learning.splits.draws import inner_folds
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples
from aecli.records.tables import Array
from aecli.settings.learning import FeatureLearningSettings, SplitMethod

_MOST_HITS = 1500  # to fit on, and to score, in each fold
_BEST_OTHERS = 4


def best_family(
    training: Examples,
    candidates: Sequence[str],
    method: SplitMethod,
    settings: FeatureLearningSettings,
) -> tuple[str, list[str]]:
    """The best family's name and features; the smaller on a tie. Named features all stay."""
    if settings.features or not any(map(is_history, candidates)):
        return "all features", list(candidates)
    truth = []
    decisions: dict[str, list[Array]] = {}
    for fold in inner_folds(training, method, settings.seed):
        fitting, held_out = (training.take(rows).sample(_MOST_HITS, settings.seed) for rows in fold)
        truth.append(held_out.y)
        for name, features in _families(fitting, candidates).items():
            scaling = fit_scaling(fitting.table, features, settings.log_scale)
            decisions.setdefault(name, []).append(quick_decisions(scaling, fitting, held_out))
    task, y = task_for(training), np.concatenate(truth)
    best = max(decisions, key=lambda n: task.sign * task.headline_score(y, np.hstack(decisions[n])))
    return best, _families(training.sample(_MOST_HITS, settings.seed), candidates)[best]


def _families(training: Examples, candidates: Sequence[str]) -> dict[str, list[str]]:
    activity = [name for name in candidates if name in ACTIVITY_FEATURES]
    others = [name for name in candidates if name not in activity]
    families = {
        "the features of timing": [n for n in activity if not n.endswith(("_db", "_ratio"))],
        "the features of activity": activity,
        "the features of activity and the best others": activity + _most_telling(training, others),
        "the history features": list(filter(is_history, candidates)),
        "the single-hit features": single_hit(candidates),
        "all features": list(candidates),
    }
    return {
        name: [feature for feature in candidates if feature in features]
        for name, features in families.items()
        if features
    }


def _most_telling(training: Examples, names: list[str]) -> list[str]:
    """The features whose standardised means differ most between classes, or ranges of a number."""
    if not names:
        return []
    x = apply_scaling(fit_scaling(training.table, names, log_scale=True), training.table)
    y = as_classes(training).y
    spread = np.var([x[y == each].mean(axis=0) for each in np.unique(y)], axis=0)
    return [names[index] for index in np.argsort(-spread, kind="stable")[:_BEST_OTHERS]]
