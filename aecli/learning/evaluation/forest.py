"""The random forest that every model is compared with."""

from collections.abc import Sequence

import numpy as np

from aecli.learning.models.scaling import apply_scaling, fit_scaling
from aecli.learning.tasks import task_for
from aecli.records.examples import Examples
from aecli.records.tables import Array
from aecli.threads import thread_count

_TRAINING_HITS = 20_000
_BATCH_HITS = 2**17


def forest_decisions(training: Examples, test: Examples, names: Sequence[str], seed: int) -> Array:
    """Train on the columns `names`, and predict `test`."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    training = training.sample(_TRAINING_HITS, seed)
    scaling = fit_scaling(training.table, names, log_scale=False)
    kind = RandomForestClassifier if training.classes else RandomForestRegressor
    # Leaves of several hits let the weights count, which pure leaves would not.
    forest = kind(min_samples_leaf=5, max_features="sqrt", random_state=seed, n_jobs=thread_count())
    weights = task_for(training).weights(training)
    forest.fit(apply_scaling(scaling, training.table), training.y, weights)
    batches = (test.take(slice(at, at + _BATCH_HITS)) for at in range(0, len(test), _BATCH_HITS))
    return np.concatenate([forest.predict(apply_scaling(scaling, each.table)) for each in batches])
