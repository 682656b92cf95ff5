"""From trials to an evaluation: scores per hit and per specimen, beside the baselines."""

from dataclasses import replace

import numpy as np

from aecli.columns import IDENTITY
from aecli.errors import listing
from aecli.learning.models import forest
from aecli.learning.models.classifiers import input_columns, model_probabilities
from aecli.learning.scores import balanced_accuracy, score
from aecli.learning.trials import Trial
from aecli.learning.verdicts import hit_table, verdicts
from aecli.learning.waveform_studies import embeddings, noise_sweep
from aecli.records.examples import Examples
from aecli.records.learning import Evaluation, Model, Scores
from aecli.records.tables import Array, Table, concatenate, take
from aecli.settings.evaluate import EvaluateSettings

_INPUTS_SHOWN = 5000
_WAVEFORM_SUMMARY = ("amplitude_db", "rms_v", "duration_s", "spectral_centroid_hz", "kurtosis")

_CAVEATS = {
    "specimen": "Whole specimens were held out, so this shows how the model does on a new specimen "
    "tested in the same way. It does not show how it does with another material, sensor or set-up.",
    "blocks": "Later blocks of the training specimens were held out. This shows that the model "
    "recognises those specimens, not how it does on a new one.",
    "random": "Hits were held out at random, so the same specimens both trained and scored the "
    "model. That flatters it, and does not show how it does on a new specimen.",
    "none": "Some scored hits are of specimens that trained the model, and may be its training "
    "hits cut or listed anew. This does not show how it does on a new specimen.",
}


def evaluation_of(
    name: str, model: Model, trials: list[Trial], features: Table, settings: EvaluateSettings
) -> Evaluation:
    """Score `trials` of `model`. `features` has a row for every hit of the input files."""
    classes, first = model.classes, trials[0]
    identity = concatenate([{key: t.test.table[key] for key in IDENTITY} for t in trials])
    truth = np.concatenate([trial.test.y for trial in trials])
    probabilities = np.concatenate(
        [model_probabilities(t.model, t.test.table, t.test.waveforms()) for t in trials]
    )

    def scored(predicted: Array) -> Scores:
        return score(truth, predicted, classes, identity["specimen"])

    # One class for all folds: each fold's own majority would score below chance.
    majority = np.sum([trial.model.class_counts for trial in trials], axis=0).argmax()
    baselines = {"majority": scored(np.full(len(truth), majority))}
    if settings.forest and features and all(map(_has_all_its_training_hits, trials)):
        guesses = [_forest_classes(trial, features, settings.seed) for trial in trials]
        baselines["forest"] = scored(np.concatenate(guesses))

    specimens, specimen_scores = _by_specimen(identity, truth, probabilities, model)
    evaluation = Evaluation(
        name=name,
        kind=model.kind,
        target=model.target,
        classes=classes,
        split=first.split,
        folds=len(trials) if settings.folds else 0,
        caveat=_caveat(first, truth),
        train_specimens=tuple(sorted({s for t in trials for s in t.model.split.train_specimens})),
        scores=scored(probabilities.argmax(axis=1)),
        baselines=baselines,
        specimens=specimens,
        specimen_scores=specimen_scores,
        hits=hit_table(identity | {"truth": np.array(classes)[truth]}, probabilities, classes),
        inputs=_inputs(model, trials, features, settings.seed),
        curves=model.fitted.curves,
        choice=model.selection.choice if model.selection else None,
    )
    if model.kind != "cnn":
        return evaluation
    return replace(
        evaluation,
        noise_sweep=noise_sweep(trials, settings.noise_sweep_db, settings.seed),
        embeddings=embeddings(first, settings.seed) if settings.tsne else {},
    )


def _caveat(trial: Trial, truth: Array) -> str:
    caveat = _CAVEATS[trial.split]
    if trial.model.split.confounded and trial.split != "specimen":
        caveat += " A class has only one specimen, so class and specimen cannot be told apart."
    if unscored := np.delete(trial.model.classes, np.unique(truth)).tolist():
        caveat += f" No scored hit is of class {listing(unscored)}, so the scores leave that out."
    return caveat


def _has_all_its_training_hits(trial: Trial) -> bool:
    """A forest that learnt from fewer hits than the model would be an unfair baseline."""
    return bool((trial.training.class_counts >= trial.model.class_counts).all())


def _forest_classes(trial: Trial, features: Table, seed: int) -> Array:
    training = trial.training.sample(forest.TRAINING_HITS, seed)
    return forest.forest_classes(
        take(features, training.rows), training.y, take(features, trial.test.rows), seed
    )


def _by_specimen(
    identity: Table, truth: Array, probabilities: Array, model: Model
) -> tuple[Table, Scores | None]:
    names, of_hit = np.unique(identity["specimen"], return_inverse=True)
    own = np.split(np.argsort(of_hit, kind="stable"), np.bincount(of_hit).cumsum()[:-1])
    predicted, none = probabilities.argmax(axis=1), np.full(len(names), "")
    table = {
        "specimen": names,
        "hits": np.bincount(of_hit),
        "accuracy": np.array([np.mean(truth[rows] == predicted[rows]) for rows in own]),
        "balanced_accuracy": np.array([balanced_accuracy(truth[r], predicted[r]) for r in own]),
    }
    if model.over_time or any(np.ptp(truth[rows]) for rows in own):
        return table | {"truth": none, "verdict": none}, None
    true_class = truth[[rows[0] for rows in own]]
    verdict = verdicts(identity, probabilities, model.classes, over_time=False)["verdict"]
    called = np.array([model.classes.index(name) for name in verdict])
    table |= {"truth": np.array(model.classes)[true_class], "verdict": verdict}
    return table, score(true_class, called, model.classes, names)


def _inputs(model: Model, trials: list[Trial], features: Table, seed: int) -> Table:
    names = input_columns(model) or [name for name in _WAVEFORM_SUMMARY if name in features]

    def shown(test: Examples) -> Table:
        columns = {name: features[name][test.rows] for name in names}
        return {"truth": np.array(model.classes)[test.y]} | columns

    return concatenate([shown(t.test.sample(_INPUTS_SHOWN // len(trials), seed)) for t in trials])
