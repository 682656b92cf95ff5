"""Which of the default features a model takes, and the quick SVM that compares sets of inputs.

A kernel or a small network weighs all inputs alike. Dozens of weak single-hit features then hide
the few that describe the recent activity or the waveform's shape. The running means among the
history features also say more about the specimen than about its state. So a few sets of features,
called *families*, are scored in folds of the training hits.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from aecli.columns import ACTIVITY_FEATURES, SHAPE_FEATURES, is_history
from aecli.learning.inputs import apply_scaling, fit_scaling, single_hit
from aecli.learning.models.svm import kernel_matrix
from aecli.learning.splits import fold_method, inner_folds
from aecli.learning.targets import as_classes
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples
from aecli.records.tables import Array
from aecli.settings.learning import FeatureLearningSettings, SplitMethod

_MOST_HITS = 1500  # in each fold, the most hits to fit on and the most to score
_BEST_OTHERS = 4  # how many single-hit features join the activity features in one family

# The two small families were chosen on the PLA tests. Neither has an energy or a mean, since those
# vary between specimens.
_RATES = ("recent_3_rate_hz", "recent_30_rate_hz", "recent_100_span_s")
_PRESENT = (*_RATES, "recent_10_rate_hz", "recent_10_rate_ratio", "recent_highest_amplitude_db")
_CUMULATIVE = (*_RATES, "recent_events", "recent_longest_gap_s")


def best_family(
    training: Examples,
    candidates: Sequence[str],
    method: SplitMethod,
    settings: FeatureLearningSettings,
) -> tuple[str, list[str]]:
    """The name and features of the best family. If --features was given, all of those stay."""
    if settings.features or not any(is_history(c) or c in SHAPE_FEATURES for c in candidates):
        return "all features", list(candidates)
    with_count, seed = fold_method(training, method) == "specimen", settings.seed
    scored = []
    decisions: dict[str, list[Array]] = defaultdict(list)
    for fold in inner_folds(training, method, seed):
        fitting, held_out = training.fold_samples(fold, _MOST_HITS, seed)
        scored.append(held_out)
        scaling = fit_scaling(fitting.table, candidates, settings.log_scale)
        x, unseen = (apply_scaling(scaling, each.table) for each in (fitting, held_out))
        for name, features in _families(fitting, candidates, with_count).items():
            own = np.isin(candidates, features)
            decisions[name].append(quick_decisions(fitting, x[:, own], unseen[:, own]))
    each = [np.concatenate(parts) for parts in decisions.values()]
    # The best of six families is often just the luckiest, so a preferred family stays unless it is
    # two standard errors worse. Without history there are only two, and the better one is taken.
    errors = 2 if any(map(is_history, candidates)) else 0
    best = list(decisions)[task_for(training).first_as_good(Examples.joined(scored), each, errors)]
    return best, _families(training.sample(_MOST_HITS, seed), candidates, with_count)[best]


def _families(
    training: Examples, candidates: Sequence[str], with_count: bool
) -> dict[str, list[str]]:
    """The families in order of preference.

    A number tends to follow the cumulative activity, and a class the present activity. Families
    with the event count are offered only if `with_count`. In folds within one specimen they would
    always win, since the count reveals where in that test a hit lies.
    """
    if not any(map(is_history, candidates)):
        shape = [name for name in candidates if name in SHAPE_FEATURES]
        return {"all features": list(candidates), "the shape features": shape}
    activity = [name for name in candidates if name in ACTIVITY_FEATURES]
    own = single_hit(candidates)
    small = [
        ("the features of present activity", _PRESENT),
        ("the features of cumulative activity", _CUMULATIVE),
    ]
    families: dict[str, Sequence[str]] = dict(small if training.classes else small[::-1])
    families |= {
        "the activity and the best single-hit features": activity + _most_separating(training, own),
        "the history features": list(filter(is_history, candidates)),
        "the single-hit features": own,
        "all features": candidates,
    }
    found = {name: [c for c in candidates if c in family] for name, family in families.items()}
    found = {name: features for name, features in found.items() if features}
    uncounted = {name: own for name, own in found.items() if "recent_events" not in own}
    return found if with_count else uncounted or found


def _most_separating(training: Examples, names: list[str]) -> list[str]:
    """The features whose standardised means differ most between classes, or ranges of a number."""
    if not names:
        return []
    x = apply_scaling(fit_scaling(training.table, names, log_scale=True), training.table)
    y = as_classes(training).y
    spread = np.var([x[y == each].mean(axis=0) for each in np.unique(y)], axis=0)
    return [names[index] for index in np.argsort(-spread, kind="stable")[:_BEST_OTHERS]]


def quick_decisions(fitting: Examples, x: Array, unseen: Array) -> Array:
    """Decisions for the inputs `unseen`, by an RBF SVM with C = 1 and γ = 1 / the total variance.

    The kernel is precomputed, since NumPy does that several times faster than LIBSVM.
    """
    from sklearn.svm import SVC, SVR

    gamma = 1 / (x.shape[1] * x.var() or 1.0)
    task, machine = task_for(fitting), (SVC if fitting.classes else SVR)(kernel="precomputed")
    machine.fit(kernel_matrix(x, x, gamma), task.encode(fitting.y), task.weights(fitting))
    predicted: Array = machine.predict(kernel_matrix(unseen, x, gamma))
    return predicted if fitting.classes else task.decide(predicted[:, None])
