"""Printing selections, models, evaluations and predictions."""

import math

import numpy as np

from aecli.cli.terminal import say, show_facts, show_table
from aecli.errors import listing
from aecli.records.learning import (
    BASELINE_NAMES,
    INTERVAL_LEVEL,
    OTHER_FAMILY,
    SCORE_NAMES,
    Choice,
    Evaluation,
    Evaluations,
    Model,
    Predictions,
    Scores,
    Selection,
    Split,
    Validation,
    task_name,
)
from aecli.records.tables import row_count, take
from aecli.report.answer import against_baselines, on_specimens

SIMULATED_SCORES = "The data is simulated: these scores say nothing about rock."
_GROUPS_SHOWN = 5
_HELD_OUT = {
    "specimen": "held-out training specimens",
    "blocks": "blocks of the training specimens, so it is likely too high",
    "random": "random hits of the training specimens, so it is likely too high",
}

_DETAILS = {
    "tuning": "Limits tried in folds of the training hits",
    "stages": "Hits used",
    "clusterers": "Clusterers",
    "components": "Principal components",
}


def _split_facts(split: Split) -> list[tuple[str, object]]:
    note = " (the target and the specimen cannot be told apart)" * split.confounded
    if len(split.gap_ids):
        note += f", with {len(split.gap_ids):,} hits left out as a gap"
    held_out = f"{len(split.test_ids):,} hits of {listing(split.test_specimens)}"
    return [
        ("Split", split.method + note),
        ("Training", f"{len(split.train_ids):,} hits of {listing(split.train_specimens)}"),
        ("Held out", held_out if split.test_specimens else "nothing"),
    ]


def _own_score(validation: Validation, classes: tuple[str, ...]) -> str:
    doubt = ""
    if not validation.beats_guessing:
        doubt = ". That is not clearly better than guessing, so the model gives no verdicts"
    elif not validation.suits_new_specimens:
        doubt = (
            ". The model has not beaten guessing on whole specimens, so it gives no verdicts on "
            "new ones. Train on more specimens of each class, or on all of them with --split none"
        )
    return f"{validation.text(classes)} on {_HELD_OUT[validation.split]}{doubt}"


def show_model(model: Model) -> None:
    inputs = f"{len(model.features)}: {listing(model.features)}" if model.scaling else "waveforms"
    if model.scaling and model.scaling.components is not None:
        inputs = f"{len(model.scaling.components)} principal components of {inputs}"
    facts: list[tuple[str, object]] = [("Model", f"{model.kind.upper()} for {model.target}")]
    if number := model.number:
        facts.append(("Number", f"from {number.lowest:.4g} to {number.highest:.4g}"))
        facts.append(("Interval", f"± {number.hit_margin:.3g} per hit ({INTERVAL_LEVEL:.0%})"))
    else:
        counts = zip(model.classes, model.class_counts, strict=True)
        facts.append(("Classes", listing(f"{name} ({count:,})" for name, count in counts)))
    if tuned := [name for name in model.fitted.curves if name in model.fitted.config]:
        facts.append(("Tuned", listing(f"{n} {model.fitted.config[n]:.3g}" for n in tuned)))
    if model.validation:
        facts.append(("Own score", _own_score(model.validation, model.classes)))
    if model.mismatch:
        facts.append(("Mismatch", model.mismatch))
    show_facts([*facts, ("Inputs", inputs), *_split_facts(model.split)])


def show_evaluations(evaluations: Evaluations, simulated: bool) -> None:
    for evaluation in evaluations.models:
        _show_evaluation(evaluation)
    if len(evaluations.models) > 1:
        show_side_by_side(evaluations)
    if simulated:
        say(SIMULATED_SCORES)


def show_main_score(evaluation: Evaluation) -> None:
    """Print the main score, whether it beats each baseline, and the caveat of a weak split."""
    name = evaluation.headline
    say(f"{evaluation.kind.upper()} for {evaluation.target}, split: {evaluation.split}")
    say(f"  {evaluation.score_names[name]}: {evaluation.scores.text(name)}")
    for sentence in against_baselines(evaluation):
        say(f"  {sentence}")
    if evaluation.split != "specimen":
        say(f"  {evaluation.caveat}")


def show_side_by_side(evaluations: Evaluations) -> None:
    for task, names in SCORE_NAMES.items():
        alike = [each for each in evaluations.models if task_name(each.classes) == task]
        if named := [(f"{e.name} ({e.target}, split: {e.split})", e.scores) for e in alike]:
            _show_headlines(named, names, "\nSide by side")


def _show_evaluation(evaluation: Evaluation) -> None:
    scores, specimens = evaluation.scores, evaluation.specimens
    folds = f", {evaluation.folds} folds" if evaluation.folds else ""
    say(f"{evaluation.name}: {evaluation.kind.upper()} for {evaluation.target}")
    say(
        f"Split: {evaluation.split}{folds}. Scored on {row_count(evaluation.hits):,} hits of "
        f"{row_count(specimens)} specimen(s). {evaluation.caveat}"
    )
    named = [("model, per hit", scores)]
    if evaluation.specimen_scores:
        named.append(("model, per specimen", evaluation.specimen_scores))
    named += [(f"baseline: {BASELINE_NAMES[n]}", each) for n, each in evaluation.baselines.items()]
    title = "\nScores" + " (95 % intervals)" * bool(scores.intervals)
    _show_headlines(named, evaluation.score_names, title)
    for sentence in against_baselines(evaluation) + on_specimens(evaluation):
        say(sentence)
    if evaluation.classes:
        show_table(scores.per_class, "\nBy class")
        called = {f"→ {name}": scores.confusion[:, i] for i, name in enumerate(evaluation.classes)}
        show_table({"true class": evaluation.classes} | called, "\nConfusion matrix")
    else:
        say(f"The prediction intervals are meant to cover {INTERVAL_LEVEL:.0%} of the true values.")
    aside = ("score_without", "doubt")
    shown = {name: x for name, x in specimens.items() if name not in aside and any(x != "")}
    show_table(shown, "\nBy specimen")
    if evaluation.noise_sweep:
        show_table(evaluation.noise_sweep, "\nWith noise")
    if evaluation.importance:
        groups = take(evaluation.importance, slice(_GROUPS_SHOWN))
        features = [listing(each.split(", "), most=2) for each in groups["features"]]
        show_table({"features": features, "score_loss": groups["score_loss"]}, "\nMost important")
    if warnings := evaluation.warnings:
        title = f"\nWould it have warned? {' or '.join(warnings.alarms)}"
        table = warnings.specimens
        shown = {name: table[name] for name in table if "clock" not in name or "outcome" in name}
        show_table(shown, f"{title}, held for {warnings.hold_s:g} s")
        show_table(warnings.summary, "\nOver all specimens")
        say("This is a research aid, not a safety device.")
    say()


def _show_headlines(named: list[tuple[str, Scores]], names: dict[str, str], title: str) -> None:
    table = {"": [label for label, _ in named]}
    for name, heading in names.items():
        table[heading] = ["" if math.isnan(each[name]) else each.text(name, 3) for _, each in named]
    show_table(table, title)


def show_predictions(predictions: Predictions) -> None:
    verdicts, hits = predictions.verdicts, row_count(predictions.hits)
    aside = ("doubt", "familiar", "unfamiliar_inputs", "held_out_score", "share_of_hits")
    shown = {name: column for name, column in verdicts.items() if name not in aside}
    if "leading" in shown and (shown["leading"] == shown["verdict"]).all():
        del shown["leading"]
    if "estimate" in shown and not any(verdicts["doubt"]):
        del shown["estimate"]
    show_table(shown, f"Verdicts on {predictions.target}, from {hits:,} hits")
    columns = verdicts["doubt"], verdicts.get("unfamiliar_inputs", [""] * row_count(verdicts))
    doubted: dict[str, list[str]] = {}
    for specimen, doubt, inputs in dict.fromkeys(zip(verdicts["specimen"], *columns, strict=True)):
        if doubt:
            doubted.setdefault(doubt + f" ({inputs})" * bool(inputs), []).append(specimen)
    for reason, specimens in doubted.items():
        say(f"Undecided on {listing(specimens)}: {reason}.")
    if predictions.validation:
        say(f"The model's own score: {_own_score(predictions.validation, predictions.classes)}.")


def show_choice(choice: Choice) -> None:
    """Print every feature's figures, and why it was kept or dropped."""
    for name, title in _DETAILS.items():
        if name in choice.details:
            show_table(choice.details[name], title)
            say()
    figures = choice.figures
    names, reasons, absent = figures["feature"], figures["reason"], figures["missing"] == 1
    aside = np.char.startswith(reasons, OTHER_FAMILY)
    figures = {name: column[~absent & ~aside] for name, column in figures.items()}
    if not figures["missing"].any():
        del figures["missing"]
    decision = {name: figures.pop(name) for name in ("kept", "reason")}
    show_table(figures | decision)
    if aside.any():
        say(f"Dropped, as {reasons[aside][0]}: {listing(names[aside], most=4)}")
    if absent.any():
        say(f"Dropped, as missing in every hit: {', '.join(names[absent])}")


def show_selection(selection: Selection) -> None:
    """Print the choice, the comparison of methods if there is one, and the outcome."""
    show_choice(selection.choice)
    say()
    if selection.comparison:
        title = "The methods with one SVM on the same folds of the training hits"
        show_table(selection.comparison, title)
        say()
    target = f"{selection.target}: {', '.join(selection.classes) or 'a number'}"
    selected = f"{len(selection.choice.selected)}: {', '.join(selection.choice.selected)}"
    facts = [("Target", target), ("Method", selection.method), ("Selected", selected)]
    show_facts([*facts, *_split_facts(selection.split)])
