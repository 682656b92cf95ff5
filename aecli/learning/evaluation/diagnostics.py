"""Diagnostics of a model: permutation importance, scores under noise, and t-SNE maps."""

import math
from collections.abc import Sequence

import numpy as np

from aecli import progress
from aecli.learning.evaluation.trials import Trial
from aecli.records.tables import Array, Table, concatenate, table_of_rows

_MOST_HITS = 2000
_REPEATS = 4
_CORRELATED = 0.7  # the mean |Spearman's ρ| at which two groups of inputs become one

_SWEPT_HITS = 20_000  # of each trial
_MAPPED_HITS = 600
_FEWEST_TO_MAP = 10


def importance(trials: list[Trial], seed: int) -> Table:
    """Permutation importance: a row per group of inputs, the most important first.

    `score_loss` is the fall in balanced accuracy, or the rise in mean absolute error, on held-out
    hits: the mean over the shuffles. `score_loss_spread` is its standard deviation over them.

    Shuffling one of two correlated inputs tells little, since the other stands in for it. So such
    inputs are shuffled together, which scikit-learn's `permutation_importance` cannot do.
    """
    names = list(dict.fromkeys(name for trial in trials for name in trial.model.features))
    tests = [trial.test.sample(max(_MOST_HITS // len(trials), 100), seed) for trial in trials]
    tables = [{name: test.table[name] for name in names} for test in tests]
    truth, task = np.concatenate([test.y for test in tests]), trials[0].task
    whole, random = concatenate(tables), np.random.default_rng(seed)
    edges = np.cumsum([len(test) for test in tests])[:-1]

    def score(shuffled: list[str]) -> float:
        """Shuffle across the folds, since one fold may have just one value of the target."""
        order, decisions = random.permutation(len(truth)), []
        for trial, table, rows in zip(trials, tables, np.split(order, edges), strict=True):
            changed = table | {name: whole[name][rows] for name in shuffled}
            decisions.append(trial.task.decide(trial.predictor.outputs(changed)))
        return task.headline_score(truth, np.concatenate(decisions))

    intact, groups, rows = score([]), _correlated_groups(whole), []
    for group in progress.track(groups, "Importance", len(groups)):
        losses = task.sign * (intact - np.array([score(group) for _ in range(_REPEATS)]))
        row = {"features": ", ".join(group), "score_loss": losses.mean()}
        rows.append(row | {"score_loss_spread": losses.std(ddof=1)})
    return table_of_rows(sorted(rows, key=lambda row: -row["score_loss"]))


def _correlated_groups(table: Table) -> list[list[str]]:
    """Group the columns by average linkage on 1 − |ρ|. A group's most central column is first."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.stats import rankdata

    names = np.array(list(table))
    if len(names) == 1:
        return [names.tolist()]
    ranks = rankdata(np.array(list(table.values())), axis=1, nan_policy="omit")
    known = np.isfinite(ranks).sum(axis=1, keepdims=True)
    centred = np.nan_to_num(ranks - (known + 1) / 2)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    correlation: Array = np.minimum(np.abs(unit @ unit.T), 1)
    tree = linkage(1 - correlation[np.triu_indices(len(names), 1)], "average")
    group_of = fcluster(tree, 1 - _CORRELATED, "distance")
    members = (np.flatnonzero(group_of == each) for each in np.unique(group_of))
    return [
        names[own[np.argsort(-correlation[np.ix_(own, own)].sum(0))]].tolist() for own in members
    ]


def noise_sweep(trials: list[Trial], levels_db: Sequence[float], seed: int) -> Table:
    """The scores with no noise (an infinite ratio) and at each signal-to-noise ratio.

    Precision, recall and F1 are means over the classes that have scored hits.
    """
    from sklearn.metrics import precision_recall_fscore_support

    if not levels_db:
        return {}
    levels, rows = [math.inf, *sorted(levels_db, reverse=True)], []
    random = np.random.default_rng(seed)
    tests = [each.test.take(random.permutation(len(each.test)) < _SWEPT_HITS) for each in trials]
    truth, task = np.concatenate([test.y for test in tests]), trials[0].task
    for level in progress.track(levels, "Noise sweep", len(levels)):
        decisions = [
            each.task.decide(each.predictor.scorer(test.waveforms(), level, seed))
            for each, test in zip(trials, tests, strict=True)
        ]
        decided = np.concatenate(decisions)
        rows.append({"snr_db": level} | task.main_scores(truth, decided))
        if trials[0].test.classes:
            means = precision_recall_fscore_support(
                truth, decided, labels=np.unique(truth), average="macro", zero_division=0
            )
            rows[-1] |= dict(zip(("precision", "recall", "f1"), means, strict=False))
    return table_of_rows(rows)


def embeddings(trial: Trial, levels_db: Sequence[float], seed: int) -> dict[str, Table]:
    """For each layer, a t-SNE map of its outputs for the test hits, initialised by PCA.

    The last layer is mapped again at the highest of the signal-to-noise ratios `levels_db`.
    """
    from sklearn.manifold import TSNE

    test, maps = trial.test.sample(_MAPPED_HITS, seed), {}
    if len(test) < _FEWEST_TO_MAP:
        return {}
    layers = trial.predictor.scorer.layers(test.waveforms())
    if levels_db:
        last, level = list(layers)[-1], max(levels_db)
        noisy = trial.predictor.scorer.layers(test.waveforms(), level, seed)
        layers[f"{last} at {level:g} dB"] = noisy[last]
    for name, values in progress.track(layers.items(), "t-SNE", len(layers)):
        if np.ptp(values, axis=0).any():
            tsne = TSNE(perplexity=min(30, len(test) / 3), init="pca", random_state=seed)
            x, y = tsne.fit_transform(values).T
            maps[name] = {"x": x, "y": y, "truth": trial.task.to_column(test.y)}
    return maps
