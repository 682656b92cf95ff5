"""Printing models, evaluations and predictions."""

from aecli.cli.terminal import say, show_facts, show_table
from aecli.errors import listing
from aecli.records.learning import Evaluation, Evaluations, Model, Predictions, Scores, Split

_HEADLINE = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "matthews": "Matthews",
}


def split_facts(split: Split) -> list[tuple[str, object]]:
    note = " (class and specimen cannot be told apart)" * split.confounded
    held_out = f"{len(split.test_ids):,} hits of {listing(split.test_specimens)}"
    return [
        ("Split", split.method + note),
        ("Training", f"{len(split.train_ids):,} hits of {listing(split.train_specimens)}"),
        ("Held out", held_out if split.test_specimens else "nothing"),
    ]


def show_model(model: Model) -> None:
    counts = (f"{name} ({n:,})" for name, n in zip(model.classes, model.class_counts, strict=True))
    inputs = listing(model.scaling.features) if model.scaling else "waveforms"
    if model.scaling and model.scaling.components is not None:
        inputs = f"{len(model.scaling.components)} principal components of {inputs}"
    facts = [("Model", f"{model.kind.upper()} for {model.target}"), ("Classes", listing(counts))]
    if model.kind == "svm":
        facts.append(("Tuned", "C {c:g}, gamma {gamma:.3g}".format(**model.fitted.config)))
    show_facts([*facts, ("Inputs", inputs), *split_facts(model.split)])


def show_evaluations(evaluations: Evaluations, simulated: bool) -> None:
    for evaluation in evaluations.models:
        _show_evaluation(evaluation)
    if len(evaluations.models) > 1:
        show_side_by_side(evaluations)
    if simulated:
        say("The data is simulated: these scores say nothing about rock.")


def show_side_by_side(evaluations: Evaluations) -> None:
    named = [(f"{each.name} (split: {each.split})", each.scores) for each in evaluations.models]
    _show_headlines(named, "Side by side")


def _show_evaluation(evaluation: Evaluation) -> None:
    scores, specimens = evaluation.scores, evaluation.specimens
    folds = f", {evaluation.folds} folds" if evaluation.folds else ""
    say(f"{evaluation.name}: {evaluation.kind.upper()} for {evaluation.target}")
    say(
        f"Split: {evaluation.split}{folds}. Scored on {scores.confusion.sum():,} hits of "
        f"{len(specimens['specimen'])} specimen(s). {evaluation.caveat}"
    )
    named = [("model, per hit", scores)]
    if evaluation.specimen_scores:
        named.append(("model, per specimen", evaluation.specimen_scores))
    named += [(f"{name} baseline", each) for name, each in evaluation.baselines.items()]
    _show_headlines(named, "\nScores" + " (95 % intervals)" * bool(scores.intervals))
    show_table(scores.per_class, "\nBy class")
    called = {f"→ {name}": scores.confusion[:, i] for i, name in enumerate(evaluation.classes)}
    show_table({"true class": evaluation.classes} | called, "\nConfusion matrix")
    shown = {name: column for name, column in specimens.items() if any(column != "")}
    show_table(shown, "\nBy specimen")
    if evaluation.noise_sweep:
        show_table(evaluation.noise_sweep, "\nWith noise")
    say()


def _show_headlines(named: list[tuple[str, Scores]], title: str) -> None:
    def cell(scores: Scores, name: str) -> str:
        interval = " ({:.2f}–{:.2f})".format(*scores.intervals[name]) if scores.intervals else ""
        return f"{getattr(scores, name):.3f}{interval}"

    cells = {head: [cell(each, name) for _, each in named] for name, head in _HEADLINE.items()}
    show_table({"": [name for name, _ in named]} | cells, title)


def show_predictions(predictions: Predictions) -> None:
    hits = len(predictions.hits["predicted"])
    show_table(predictions.verdicts, f"Verdicts on {predictions.target}, from {hits:,} hits")
