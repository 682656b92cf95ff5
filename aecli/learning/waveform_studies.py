"""What only a CNN can be asked: how it bears noise, and how its layers arrange the classes."""

import math
from collections.abc import Sequence

import numpy as np

from aecli import progress
from aecli.learning.models.classifiers import model_probabilities
from aecli.learning.scores import headline_scores
from aecli.learning.trials import Trial
from aecli.records.tables import Table

_MAPPED_HITS = 600
_FEWEST_TO_MAP = 10


def noise_sweep(trials: list[Trial], levels_db: Sequence[float], seed: int) -> Table:
    """The scores with no noise (an infinite ratio) and at each signal-to-noise ratio."""
    if not levels_db:
        return {}
    levels, rows = [math.inf, *sorted(levels_db, reverse=True)], []
    truth = np.concatenate([trial.test.y for trial in trials])
    for level in progress.track(levels, "Noise sweep", len(levels)):
        parts = [model_probabilities(t.model, {}, t.test.waveforms(), level, seed) for t in trials]
        rows.append(
            {"snr_db": level} | headline_scores(truth, np.concatenate(parts).argmax(axis=1))
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def embeddings(trial: Trial, seed: int) -> dict[str, Table]:
    """A t-SNE map, started from principal components, of each layer's view of the test hits."""
    from sklearn.manifold import TSNE

    from aecli.learning.models.neural.cnn import cnn_layers

    test, maps = trial.test.sample(_MAPPED_HITS, seed), {}
    if len(test) < _FEWEST_TO_MAP:
        return {}
    layers = cnn_layers(trial.model.fitted, test.waveforms())
    for name, values in progress.track(layers.items(), "t-SNE", len(layers)):
        if np.ptp(values, axis=0).any():
            tsne = TSNE(perplexity=min(30, len(test) / 3), init="pca", random_state=seed)
            x, y = tsne.fit_transform(values).T
            maps[name] = {"x": x, "y": y, "truth": np.array(test.classes)[test.y]}
    return maps
