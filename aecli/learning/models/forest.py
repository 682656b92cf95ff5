"""The random forest that every model is compared with."""

import numpy as np

from aecli.learning.models.scaling import apply_scaling, fit_scaling
from aecli.records.tables import Array, Table
from aecli.threads import thread_count

TRAINING_HITS = 20_000


def forest_classes(training: Table, y: Array, test: Table, seed: int) -> Array:
    """Train on every column of `training`, and classify `test`."""
    from sklearn.ensemble import RandomForestClassifier

    scaling = fit_scaling(training, list(training), log_scale=False)
    # Leaves of several hits let the class weights count, which pure leaves would not.
    forest = RandomForestClassifier(
        min_samples_leaf=5, class_weight="balanced", random_state=seed, n_jobs=thread_count()
    )
    forest.fit(apply_scaling(scaling, training), y)
    return np.asarray(forest.predict(apply_scaling(scaling, test)))
