"""An evaluation in plain words. No sentence claims more than the intervals bear."""

from collections.abc import Sequence

import numpy as np

from aecli.records.learning import Evaluation, Scores
from aecli.records.tables import row_count

MODEL_NAMES = {"svm": "SVM", "mlp": "MLP", "cnn": "CNN"}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _interval(scores: Scores) -> tuple[float, float] | None:
    interval = scores.intervals.get("balanced_accuracy")
    return interval if interval and np.isfinite(interval).all() else None


def held_out(evaluation: Evaluation) -> str:
    """What the model was scored on."""
    specimens = counted(row_count(evaluation.specimens), "specimen")
    return {
        "specimen": f"{specimens} that it has not seen",
        "blocks": "held-out blocks of time from specimens that also trained it",
        "random": "hits drawn at random from specimens that also trained it",
    }.get(evaluation.split, "other hits of specimens that also trained it")


def headline(evaluation: Evaluation) -> str:
    """The score, and what it was measured on."""
    interval = _interval(evaluation.scores)
    within = "" if interval is None else " (95 % interval {:.2f} to {:.2f})".format(*interval)
    folds = f", in {evaluation.folds}-fold cross-validation" if evaluation.folds else ""
    return (
        f"On {held_out(evaluation)}{folds}, the {MODEL_NAMES[evaluation.kind]} predicts "
        f"“{evaluation.target}” with a balanced accuracy of "
        f"{evaluation.scores.balanced_accuracy:.2f}{within}."
    )


def findings(evaluation: Evaluation) -> list[str]:
    """What the score is worth beside the baselines, a sentence each."""
    sentences = [_against_guessing(evaluation)]
    if forest := evaluation.baselines.get("forest"):
        sentences.append(_against_forest(evaluation.scores, forest))
    if evaluation.specimen_scores is not None and evaluation.split == "specimen":
        table = evaluation.specimens
        right = int(np.sum(table["truth"] == table["verdict"]))
        specimens = counted(row_count(table), "specimen")
        sentences.append(
            f"Taking each specimen's hits together, it gets {right} of {specimens} right."
        )
    if evaluation.split != "specimen":
        sentences.append("How well it does on a new specimen was not measured.")
    return sentences


def _against_guessing(evaluation: Evaluation) -> str:
    chance = evaluation.baselines["majority"].balanced_accuracy
    guessing = f"always naming the most common class, which scores {chance:.2f}"
    interval = _interval(evaluation.scores)
    if evaluation.scores.balanced_accuracy <= chance:
        return f"That is no better than {guessing}."
    if interval is None:
        return f"That is above {guessing}, but with no interval the lead may be luck."
    if interval[0] <= chance:
        return f"The interval reaches down to {guessing}, so the lead may be luck."
    return f"The whole interval lies above {guessing}."


def _against_forest(scores: Scores, forest: Scores) -> str:
    sentence = f"A random forest on the same hits scores {forest.balanced_accuracy:.2f}"
    if (interval := _interval(scores)) is None:
        return f"{sentence}."
    low, high = interval
    score = forest.balanced_accuracy
    place = "below" if score < low else "above" if score > high else "within"
    return f"{sentence}, {place} this model's interval."


def comparison(evaluations: Sequence[Evaluation]) -> str:
    """Which of several models leads, if they can be ranked at all."""
    first = evaluations[0]
    if not all(_same_test(first, other) for other in evaluations[1:]):
        return (
            "These models were scored on different hits, targets or splits, "
            "so their scores do not rank them."
        )
    best, second, *_ = sorted(evaluations, key=lambda each: -each.scores.balanced_accuracy)
    lead = (
        f"On the same hits, {best.name} has the highest balanced accuracy, "
        f"{best.scores.balanced_accuracy:.2f}"
    )
    ours, theirs = _interval(best.scores), _interval(second.scores)
    if ours is None or theirs is None:
        lead += ", but with no intervals the order may be luck."
    elif ours[0] <= theirs[1]:
        lead += f", but its interval overlaps that of {second.name}, so the order may be luck."
    else:
        lead += f", and its interval lies above that of {second.name}."
    return f"{lead} Choosing a model by these scores flatters it a little."


def _same_test(one: Evaluation, other: Evaluation) -> bool:
    same_hits = np.array_equal(np.sort(one.hits["hit_id"]), np.sort(other.hits["hit_id"]))
    return same_hits and (one.target, one.split) == (other.target, other.split)
