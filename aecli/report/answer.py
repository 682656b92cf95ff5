"""An evaluation in plain words. No sentence claims more than the intervals bear."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aecli.records.learning import INTERVAL_LEVEL, Evaluation, spelt
from aecli.records.tables import row_count

_FEW_SPECIMENS = 10
_RIVALS = {
    "elapsed_time": "A model that sees only the elapsed time",
    "without_history": "Without the recent activity, the same kind of model",
    "forest": "A random forest",
}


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


def _lead(evaluation: Evaluation, score: float, other: float) -> float:
    """How much better `score` is than `other`: higher for an accuracy, lower for an error."""
    return score - other if evaluation.classes else other - score


def _score(evaluation: Evaluation) -> float:
    return evaluation.scores[evaluation.headline]


def _ranked(rivals: Sequence[Evaluation]) -> list[Evaluation]:
    return sorted(rivals, key=lambda each: _lead(each, 0, _score(each)))


def _interval(evaluation: Evaluation) -> tuple[float, float] | None:
    return evaluation.scores.interval(evaluation.headline)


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
    ends = [spelt(best.headline, end) for end in _interval(best) or ()]
    within = f" (95 % interval {' to '.join(ends)})" if ends else ""
    return (
        f"On {held_out}{folds}, the {which} predicts “{best.target}” with a "
        f"{best.score_names[best.headline]} of {spelt(best.headline, _score(best))}{within}."
    )


def findings(rivals: Sequence[Evaluation]) -> list[str]:
    """What the best score is worth beside the baselines and the other models, a sentence each."""
    best, *others = _ranked(rivals)
    count, sentences = row_count(best.specimens), [_against_guessing(best)]
    sentences += [_against(best, name) for name in _RIVALS if name in best.baselines]
    if not best.classes:
        sentences.append(
            f"The model's {100 * INTERVAL_LEVEL:.0f} % prediction intervals hold the true "
            f"value for {100 * best.scores.coverage:.0f} % of these hits."
        )
    if best.split != "specimen":
        sentences.append("This does not measure how well it does on a new specimen.")
    elif best.specimen_scores and best.classes:
        right = np.sum(best.specimens["truth"] == best.specimens["verdict"])
        specimens = counted(count, "specimen")
        sentences.append(f"The model's overall verdict is right for {right} of {specimens}.")
    elif best.specimen_scores:
        error = spelt(best.headline, best.specimen_scores[best.headline])
        sentences.append(f"Its estimate for a whole specimen is off by {error} on average.")
    if _interval(best) and count < _FEW_SPECIMENS:
        sentences.append(f"An interval from only {count} specimens is itself uncertain.")
    if others:
        sentences.append(_against_runner_up(best, others[0]))
        sentences.append("Choosing a model by these scores flatters it a little.")
    return sentences


def _against_guessing(evaluation: Evaluation) -> str:
    if evaluation.classes:
        chance = evaluation.baselines["majority"].balanced_accuracy
        guessing = f"Always naming the most common class scores {chance:.2f}"
        # Across folds, the most common class of the training hits can score below chance.
        at_random = 1 / np.count_nonzero(evaluation.scores.per_class["support"])
        if at_random > chance + 0.005:
            chance, guessing = at_random, f"{guessing} and guessing at random {at_random:.2f}"
    else:
        chance = evaluation.baselines["constant"].mean_absolute_error
        guessing = f"Always naming the training mean scores {spelt(evaluation.headline, chance)}"
    interval = _interval(evaluation)
    if _lead(evaluation, _score(evaluation), chance) <= 0:
        return f"{guessing}, so the model does no better than guessing."
    if interval is None:
        return f"{guessing}, but with too few specimens for an interval, the lead may be luck."
    if interval[0] <= chance <= interval[1]:
        return f"{guessing}, within the interval, so the lead may be luck."
    side = "below" if chance < interval[0] else "above"
    return f"{guessing}, {side} the whole interval, so the model beats guessing."


def _against(evaluation: Evaluation, baseline: str) -> str:
    score = evaluation.baselines[baseline][evaluation.headline]
    sentence = f"{_RIVALS[baseline]} scores {spelt(evaluation.headline, score)}"
    if (interval := _interval(evaluation)) is None:
        return f"{sentence}."
    place = "below" if score < interval[0] else "above" if score > interval[1] else "within"
    return f"{sentence}, {place} the interval."


def _against_runner_up(best: Evaluation, second: Evaluation) -> str:
    sentence = f"The next model, {second.name}, scores {spelt(second.headline, _score(second))}"
    ours, theirs = _interval(best), _interval(second)
    if ours is None or theirs is None:
        return f"{sentence}; with no intervals, the order may be luck."
    if max(ours[0], theirs[0]) <= min(ours[1], theirs[1]):
        return f"{sentence}; their intervals overlap, so the order may be luck."
    return f"{sentence}; their intervals do not overlap."
