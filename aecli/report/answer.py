"""An evaluation in plain words. No sentence claims more than the intervals bear."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aecli.records.learning import Evaluation, Scores
from aecli.records.tables import row_count

_FEW_SPECIMENS = 10


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def named_apart(models: Sequence[Evaluation]) -> list[Evaluation]:
    """The models, with their split in their names if splits differ, and no name used twice."""
    mixed = len({model.split for model in models}) > 1
    names = [f"{model.name} ({model.split} split)" if mixed else model.name for model in models]
    return [
        replace(model, name=f"{name} #{place}" if names.count(name) > 1 else name)
        for place, (model, name) in enumerate(zip(models, names, strict=True), 1)
    ]


def by_test(evaluations: Sequence[Evaluation]) -> list[list[Evaluation]]:
    """The models that share their target, split and scored hits. Unseen specimens come first."""
    tests: dict[tuple[str, str, int, bytes], list[Evaluation]] = {}
    for each in sorted(evaluations, key=lambda each: each.split != "specimen"):
        hits = np.sort(each.hits["hit_id"]).tobytes()
        tests.setdefault((each.target, each.split, each.folds, hits), []).append(each)
    return list(tests.values())


def _ranked(rivals: Sequence[Evaluation]) -> list[Evaluation]:
    return sorted(rivals, key=lambda each: -each.scores.balanced_accuracy)


def _interval(scores: Scores) -> tuple[float, float] | None:
    interval = scores.intervals.get("balanced_accuracy")
    return interval if interval and np.isfinite(interval).all() else None


def headline(rivals: Sequence[Evaluation]) -> str:
    """The best score among the models of one test, and what it was measured on."""
    best = _ranked(rivals)[0]
    held_out = {
        "specimen": f"{counted(row_count(best.specimens), 'specimen')} that it has not seen",
        "blocks": "held-out blocks of time from specimens that also trained it",
        "random": "hits drawn at random from specimens that also trained it",
    }.get(best.split, "other hits of specimens that also trained it")
    folds = f" in {best.folds}-fold cross-validation" if best.folds else ""
    which = f"best of {len(rivals)} models, {best.name}," if rivals[1:] else best.kind.upper()
    interval = _interval(best.scores)
    within = "" if interval is None else " (95 % interval {:.2f} to {:.2f})".format(*interval)
    return (
        f"On {held_out}{folds}, the {which} predicts “{best.target}” with a balanced accuracy of "
        f"{best.scores.balanced_accuracy:.2f}{within}."
    )


def findings(rivals: Sequence[Evaluation]) -> list[str]:
    """What the best score is worth beside the baselines and the other models, a sentence each."""
    best, *others = _ranked(rivals)
    count, sentences = row_count(best.specimens), [_against_guessing(best)]
    if forest := best.baselines.get("forest"):
        sentences.append(_against_forest(best.scores, forest))
    if best.split != "specimen":
        sentences.append("This does not measure how well it does on a new specimen.")
    elif best.specimen_scores is not None:
        right = np.sum(best.specimens["truth"] == best.specimens["verdict"])
        specimens = counted(count, "specimen")
        sentences.append(f"The model's overall verdict is right for {right} of {specimens}.")
    if _interval(best.scores) and count < _FEW_SPECIMENS:
        sentences.append(f"An interval from only {count} specimens is itself uncertain.")
    if others:
        sentences.append(_against_runner_up(best, others[0]))
        sentences.append("Choosing a model by these scores flatters it a little.")
    return sentences


def _against_guessing(evaluation: Evaluation) -> str:
    chance = evaluation.baselines["majority"].balanced_accuracy
    guessing = f"Always naming the most common class scores {chance:.2f}"
    # Across folds, the most common class of the training hits can score below chance.
    at_random = 1 / np.count_nonzero(evaluation.scores.per_class["support"])
    if at_random > chance + 0.005:
        chance, guessing = at_random, f"{guessing} and guessing at random {at_random:.2f}"
    interval = _interval(evaluation.scores)
    if evaluation.scores.balanced_accuracy <= chance:
        return f"{guessing}, so the model does no better than guessing."
    if interval is None:
        return f"{guessing}, but with too few specimens for an interval, the lead may be luck."
    if interval[0] <= chance:
        return f"{guessing}, within the interval, so the lead may be luck."
    return f"{guessing}, below the whole interval, so the model beats guessing."


def _against_forest(scores: Scores, forest: Scores) -> str:
    score = forest.balanced_accuracy
    sentence = f"A random forest scores {score:.2f}"
    if (interval := _interval(scores)) is None:
        return f"{sentence}."
    place = "below" if score < interval[0] else "above" if score > interval[1] else "within"
    return f"{sentence}, {place} the interval."


def _against_runner_up(best: Evaluation, second: Evaluation) -> str:
    sentence = f"The next model, {second.name}, scores {second.scores.balanced_accuracy:.2f}"
    ours, theirs = _interval(best.scores), _interval(second.scores)
    if ours is None or theirs is None:
        return f"{sentence}; with no intervals, the order may be luck."
    if ours[0] <= theirs[1]:
        return f"{sentence}; their intervals overlap, so the order may be luck."
    return f"{sentence}; their intervals do not overlap."
