"""Which of the default features a model takes.

A kernel or a small network weighs all inputs alike, so dozens of weak single-hit features drown
the few that describe the recent activity, or the waveform's shape. Even the running means among
the history tell more of the specimen than of its state. So a few families are scored in folds of
the training hits.

The one quick SVM that compares choices of inputs, in folds of the training hits.
"""

from collections.abc import Sequence

import numpy as np

from aecli.columns import ACTIVITY_FEATURES, SHAPE_FEATURES, is_history
from aecli.learning.inputs import apply_scaling, fit_scaling, single_hit
from aecli.learning.models.kernel import kernel_matrix
from aecli.learning.splits import fold_method, inner_folds
from aecli.learning.targets import as_classes
from aecli.learning.tasks import task_for
from aecli.learning.tasks.task import first_as_good
from aecli.records.examples import Examples
from aecli.records.learning import Scaling
from aecli.records.tables import Array
from aecli.settings.learning import FeatureLearningSettings, SplitMethod

_MOST_HITS = 1500  # to fit on, and to score, in each fold
_BEST_OTHERS = 4

# Both were chosen on the PLA tests. Neither has an energy or a mean, which vary between specimens.
_RATES = ("recent_3_rate_hz", "recent_30_rate_hz", "recent_100_span_s")
_PRESENT = (*_RATES, "recent_10_rate_hz", "recent_10_rate_ratio", "recent_highest_amplitude_db")
_COURSE = (*_RATES, "recent_events", "recent_longest_gap_s")


_QUICK_HITS = 3000  # to fit on, and to score, in each fold


def best_family(
    training: Examples,
    candidates: Sequence[str],
    method: SplitMethod,
    settings: FeatureLearningSettings,
) -> tuple[str, list[str]]:
    """The name and features of the first good family. Named features all stay."""
    if settings.features or not any(is_history(c) or c in SHAPE_FEATURES for c in candidates):
        return "all features", list(candidates)
    counting, seed = fold_method(training, method) == "specimen", settings.seed
    scored = []
    decisions: dict[str, list[Array]] = {}
    for fold in inner_folds(training, method, seed):
        fitting, held_out = (training.take(rows).sample(_MOST_HITS, seed) for rows in fold)
        scored.append(held_out)
        scaling = fit_scaling(fitting.table, candidates, settings.log_scale)
        x, unseen = (apply_scaling(scaling, each.table) for each in (fitting, held_out))
        for name, features in _families(fitting, candidates, counting).items():
            own = np.isin(candidates, features)
            decisions.setdefault(name, []).append(decided(fitting, x[:, own], unseen[:, own]))
    each = [np.concatenate(parts) for parts in decisions.values()]
    # The best of the history's families is often the luckiest. The shape features have one rival.
    errors = 2 if any(map(is_history, candidates)) else 0
    best = list(decisions)[first_as_good(task_for(training), Examples.joined(scored), each, errors)]
    return best, _families(training.sample(_MOST_HITS, seed), candidates, counting)[best]


def _families(
    training: Examples, candidates: Sequence[str], counting: bool
) -> dict[str, list[str]]:
    """In order of preference. A number tends to follow the course, and a class the present.

    Without `counting`, none has the count of events. In folds within one specimen it would always
    win, by telling where in that test a hit lies.
    """
    if not any(map(is_history, candidates)):
        shape = [name for name in candidates if name in SHAPE_FEATURES]
        return {"all features": list(candidates), "the shape features": shape}
    activity, own = (
        [name for name in candidates if name in ACTIVITY_FEATURES],
        single_hit(candidates),
    )
    small = [
        ("the features of present activity", _PRESENT),
        ("the features of the course so far", _COURSE),
    ]
    families: dict[str, Sequence[str]] = dict(small if training.classes else small[::-1])
    families |= {
        "the activity and the best single-hit features": activity + _most_telling(training, own),
        "the history features": list(filter(is_history, candidates)),
        "the single-hit features": own,
        "all features": candidates,
    }
    found = {name: [c for c in candidates if c in family] for name, family in families.items()}
    found = {name: features for name, features in found.items() if features}
    uncounted = {name: own for name, own in found.items() if "recent_events" not in own}
    return found if counting else uncounted or found


def _most_telling(training: Examples, names: list[str]) -> list[str]:
    """The features whose standardised means differ most between classes, or ranges of a number."""
    if not names:
        return []
    x = apply_scaling(fit_scaling(training.table, names, log_scale=True), training.table)
    y = as_classes(training).y
    spread = np.var([x[y == each].mean(axis=0) for each in np.unique(y)], axis=0)
    return [names[index] for index in np.argsort(-spread, kind="stable")[:_BEST_OTHERS]]


def fold_samples(fitting: Examples, held_out: Examples, seed: int) -> tuple[Examples, Examples]:
    return fitting.sample(_QUICK_HITS, seed), held_out.sample(_QUICK_HITS, seed)


def quick_decisions(scaling: Scaling, fitting: Examples, held_out: Examples) -> Array:
    return decided(fitting, *(apply_scaling(scaling, each.table) for each in (fitting, held_out)))


def decided(fitting: Examples, x: Array, unseen: Array) -> Array:
    """What an RBF SVM with C = 1 and γ = 1 / the total variance of `x` makes of `unseen` inputs.

    NumPy computes the kernel several times faster than LIBSVM does.
    """
    from sklearn.svm import SVC, SVR

    gamma = 1 / (x.shape[1] * x.var() or 1.0)
    task, machine = task_for(fitting), (SVC if fitting.classes else SVR)(kernel="precomputed")
    machine.fit(kernel_matrix(x, x, gamma), task.encode(fitting.y), task.weights(fitting))
    predicted: Array = machine.predict(kernel_matrix(unseen, x, gamma))
    return predicted if fitting.classes else task.decide(predicted[:, None])
