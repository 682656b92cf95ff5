"""From trials to an evaluation: scores per hit and per specimen, beside the baselines."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aecli.columns import is_history
from aecli.errors import listing
from aecli.learning.evaluation.diagnostics import embeddings, importance, noise_sweep
from aecli.learning.evaluation.trials import Trial, stored_baselines
from aecli.learning.inputs import apply_scaling, fit_scaling
from aecli.learning.predictor import PredictionStream
from aecli.learning.tasks import Task, task_for
from aecli.learning.tasks.task import sums_and_counts
from aecli.records.examples import Examples, Groups, in_batches
from aecli.records.learning import (
    DOMINATES,
    DRAGS,
    Evaluation,
    Model,
    Scores,
)
from aecli.records.tables import Array, Table, concatenate, table_of_rows, take
from aecli.settings.evaluate import EvaluateSettings
from aecli.threads import thread_count

_FEWEST_TO_STAND_OUT = 3  # specimens
_FAR_MORE = 3  # a specimen stands out at this multiple of the other specimens' median
_DOMINANT_SHARE = 0.2  # of the scored hits
# A specimen drags the score down only if leaving it out gains this much accuracy, or this share of
# the error.
_DRAG_ACCURACY, _DRAG_SHARE = 0.03, 0.1
_FOREST_HITS = 20_000
_INPUTS_SHOWN = 5000
_WAVEFORM_SUMMARY = ("amplitude_db", "rms_v", "duration_s", "spectral_centroid_hz", "kurtosis")

_CAVEATS = {
    "specimen": "Whole specimens were held out, so this shows how the model does on a new specimen "
    "tested in the same way. It does not show how it does with another material, sensor or set-up.",
    "blocks": "Later blocks of the training specimens were held out. This shows that the model "
    "recognises those specimens, not how it does on a new one.",
    "random": "Hits were held out at random, so the same specimens both trained and scored the "
    "model. That flatters the score, which does not show how the model does on a new specimen.",
    "none": "Some scored hits come from specimens that trained the model. They may even be its "
    "training hits, detected or exported again. This does not show how it does on a new specimen.",
}


def evaluation_of(
    name: str,
    model: Model,
    trials: list[Trial],
    features: Sequence[str],
    settings: EvaluateSettings,
) -> Evaluation:
    """Score `trials` of `model`. `features` are the columns for the forest and the figures."""
    first, task, seed = trials[0], trials[0].task, settings.seed
    scored = Examples.joined([trial.test for trial in trials])
    streams = [PredictionStream(trial.predictor) for trial in trials]
    hits = concatenate([s.predict_all(t.test) for s, t in zip(streams, trials, strict=True)])
    decisions = task.from_column(hits["predicted"])

    others = _baseline_decisions(trials, features, settings)
    specimens, specimen_scores = _by_specimen(trials, scored, decisions, hits)
    doubts = [[own.doubt(name) for own in streams] for name in scored.specimens.names.tolist()]
    specimens["doubt"] = np.array([str(next(filter(None, own), "")) for own in doubts])
    scores = task.score(scored.y, decisions, scored.specimens)
    reads_waveforms, levels_db = not model.features, settings.noise_sweep_db
    shown = model.features or [name for name in _WAVEFORM_SUMMARY if name in features]
    some = scored.sample(_INPUTS_SHOWN, seed)
    return Evaluation(
        name=name,
        kind=model.kind,
        target=model.target,
        classes=model.classes,
        split=first.split,
        folds=len(trials) if settings.folds else 0,
        caveat=_caveat(first, scored),
        train_specimens=tuple(sorted({s for t in trials for s in t.model.split.train_specimens})),
        scores=replace(scores, coverage=_coverage(scored.y, hits, "predicted")),
        baselines={key: task.score(scored.y, own, scored.specimens) for key, own in others.items()},
        leads={key: task.lead(scored, decisions, own) for key, own in others.items()},
        specimens=specimens,
        specimen_scores=specimen_scores,
        hits=scored.identity() | {"truth": task.to_column(scored.y)} | hits,
        inputs={"truth": task.to_column(some.y)} | {name: some.table[name] for name in shown},
        curves=model.fitted.curves,
        choice=model.selection.choice if model.selection else None,
        noise_sweep=noise_sweep(trials, levels_db, seed) if reads_waveforms else {},
        embeddings=embeddings(first, levels_db, seed) if reads_waveforms and settings.tsne else {},
        importance=importance(trials, seed) if model.features and settings.importance else {},
    )


def _caveat(trial: Trial, scored: Examples) -> str:
    model, caveat = trial.model, _CAVEATS[trial.split]
    if model.split.confounded and trial.split != "specimen" and not model.over_time:
        what = "class" if model.classes else "value"
        caveat += f" A {what} has only one specimen, so {what} and specimen cannot be told apart."
    if unscored := list(itertools.compress(model.classes, scored.class_counts == 0)):
        caveat += f" No scored hit is of class {listing(unscored)}, so the scores leave it out."
    if any(map(is_history, model.features)):
        caveat += (
            " The model reads the recent activity, so it easily finds a stage that is a burst of "
            "hits. Naming the present state is not forecasting a failure."
        )
    return caveat


def _baseline_decisions(
    trials: list[Trial], features: Sequence[str], settings: EvaluateSettings
) -> dict[str, Array]:
    # All folds share one guess. A class is most common in training exactly when few of its hits are
    # held out, so a separate guess for each fold would score below chance.
    guess = statistics.median_low(trial.model.guess for trial in trials)
    guesses = [np.full_like(trial.test.y, guess) for trial in trials]
    found = {trials[0].task.guess: np.concatenate(guesses)}
    if settings.forest and features and all(map(_has_all_its_training_hits, trials)):
        by_trial = [_forest_decisions(trial, features, settings.seed) for trial in trials]
        found["forest"] = np.concatenate(by_trial)
    return found | {name: own for name, (_, own) in stored_baselines(trials).items()}


def _has_all_its_training_hits(trial: Trial) -> bool:
    """A forest that learnt from fewer hits than the model would be an unfair baseline."""
    counts = trial.model.class_counts
    if counts:
        return bool((trial.training.class_counts >= counts).all())
    return len(trial.training) >= len(trial.model.split.train_ids)


def _coverage(truth: Array, table: Table, name: str) -> float:
    """The share of true values inside their intervals. NaN where there are none."""
    if f"{name}_low" not in table or np.isnan(table[f"{name}_low"]).any():
        return np.nan
    return float(np.mean((table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"])))


def _by_specimen(
    trials: list[Trial], scored: Examples, decisions: Array, hits: Table
) -> tuple[Table, Scores | None]:
    """A row of scores for each specimen, and the scores of the verdicts on whole specimens.

    Only a specimen with one value of the target has a verdict. Doubts are ignored here.
    """
    task, names, members = trials[0].task, scored.specimens.names, scored.specimens.members()
    own_scores = table_of_rows(task.main_scores(scored.y[own], decisions[own]) for own in members)
    table = {"specimen": names, "hits": scored.specimens.sizes}
    table |= {name: own_scores[name] for name in task.by_specimen}
    table |= _influence(task, scored, decisions)
    if trials[0].model.over_time or scored.over_time:
        return table | dict.fromkeys(("truth", "verdict"), np.full(len(names), "")), None
    trial_of = np.repeat(np.arange(len(trials)), [len(trial.test) for trial in trials])
    rows = (trials[trial_of[own[0]]].task.verdict(take(hits, own), False) for own in members)
    verdicts, truth = table_of_rows(rows), scored.y[[own[0] for own in members]]
    decided = task.from_column(verdicts["leading" if scored.classes else "estimate"])
    table |= {"truth": task.to_column(truth), "verdict": task.to_column(decided)}
    table |= {name: ends for name, ends in verdicts.items() if name.startswith("estimate_")}
    scores = task.score(truth, decided, Groups(names, np.arange(len(names))))
    return table, replace(scores, coverage=_coverage(truth, verdicts, "estimate"))


def _influence(task: Task, scored: Examples, decisions: Array) -> Table:
    """For each specimen, the headline score without it, and whether it distorts that score.

    A specimen *dominates* if it has far more hits than the others. It *drags* the score down if
    leaving it out improves the score clearly, and far more than leaving out another one changes it.
    """
    specimens, sizes = scored.specimens, scored.specimens.sizes
    totals = sums_and_counts(task.errors(scored.y, decisions), task.strata(scored.y), specimens)
    (errors, hits), rest = totals.sum(axis=0), totals.sum(axis=0) - totals
    pooled = np.mean(errors / hits)
    with np.errstate(invalid="ignore"):  # a class may have no other specimen
        without = np.mean(rest[:, 0] / rest[:, 1], axis=1)
    gains, remarks = np.nan_to_num(pooled - without), []
    least_gain = _DRAG_ACCURACY if scored.classes else _DRAG_SHARE * pooled
    for index in range(len(specimens) if len(specimens) >= _FEWEST_TO_STAND_OUT else 0):
        usual_size, usual_gain = (np.median(np.delete(abs(x), index)) for x in (sizes, gains))
        stands_out = {
            DOMINATES: sizes[index] >= max(_DOMINANT_SHARE * len(scored), _FAR_MORE * usual_size),
            DRAGS: gains[index] > max(least_gain, _FAR_MORE * usual_gain),
        }
        remarks.append(" and ".join(word for word, holds in stands_out.items() if holds))
    return {
        "score_without": 1 - without if scored.classes else without,
        "remark": np.array(remarks or [""] * len(specimens)),
    }


def _forest_decisions(trial: Trial, names: Sequence[str], seed: int) -> Array:
    """Train the baseline random forest on the columns `names`, and predict the test hits."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    training = trial.training.sample(_FOREST_HITS, seed)
    scaling = fit_scaling(training.table, names, log_scale=False)
    kind = RandomForestClassifier if training.classes else RandomForestRegressor
    # The weights affect a leaf's vote only if it holds several hits, so leaves have at least 5.
    forest = kind(min_samples_leaf=5, max_features="sqrt", random_state=seed, n_jobs=thread_count())
    weights = task_for(training).weights(training)
    forest.fit(apply_scaling(scaling, training.table), training.y, weights)
    batches = in_batches(trial.test.table, names)
    return np.concatenate([forest.predict(apply_scaling(scaling, batch)) for batch in batches])
