"""An evaluation in plain words. No sentence claims more than the intervals support."""

import math
from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np

from aecli.errors import listing
from aecli.records.learning import (
    ALARM_PREFIXES,
    BASELINE_NAMES,
    CLOCK_AND_COUNT,
    DOMINATES,
    DRAGS,
    IN_TIME,
    INTERVAL_LEVEL,
    AlarmReplay,
    Evaluation,
    Scores,
    spelt,
)
from aecli.records.tables import Array, row_count

_FEW_SPECIMENS = 10
_SIGNIFICANCE = 0.05  # of the sign test between an alarm and its baselines
_BASELINES = {
    CLOCK_AND_COUNT: "A model that sees only the clock and the count of events",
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


def baselines_of(compared: Sequence[Evaluation]) -> list[tuple[str, str, Scores]]:
    """The key, name and scores of each baseline of one test's models.

    A baseline whose rounded score differs between the models comes once for each score, and its
    name then says which models it belongs to.
    """
    found: dict[str, dict[str, list[Evaluation]]] = {}
    for model in compared:
        for key, scores in model.baselines.items():
            written = spelt(model.headline, scores[model.headline])
            found.setdefault(key, {}).setdefault(written, []).append(model)
    return [
        (
            key,
            BASELINE_NAMES[key] + f" ({listing(m.name for m in models)})" * (len(by_score) > 1),
            models[0].baselines[key],
        )
        for key, by_score in found.items()
        for models in by_score.values()
    ]


def _lead(evaluation: Evaluation, score: float, other: float) -> float:
    """How much better `score` is than `other`: higher for an accuracy, lower for an error."""
    return score - other if evaluation.classes else other - score


def _score(evaluation: Evaluation) -> float:
    return evaluation.scores[evaluation.headline]


def _ranked(compared: Sequence[Evaluation]) -> list[Evaluation]:
    return sorted(compared, key=lambda each: _lead(each, 0, _score(each)))


def _interval(evaluation: Evaluation) -> tuple[float, float] | None:
    return evaluation.scores.interval(evaluation.headline)


def headline(compared: Sequence[Evaluation]) -> str:
    """The best score among the models of one test, and what it was measured on."""
    best = _ranked(compared)[0]
    held_out = {
        "specimen": f"{counted(row_count(best.specimens), 'specimen')} that it has not seen",
        "blocks": "held-out blocks of time from specimens that also trained it",
        "random": "hits drawn at random from specimens that also trained it",
    }.get(best.split, "other hits of specimens that also trained it")
    folds = f" in {best.folds}-fold cross-validation" if best.folds else ""
    which = f"best of {len(compared)} models, {best.name}," if compared[1:] else best.kind.upper()
    ends = [spelt(best.headline, end) for end in _interval(best) or ()]
    within = f" (95 % interval {' to '.join(ends)})" if ends else ""
    return (
        f"On {held_out}{folds}, the {which} predicts “{best.target}” with a "
        f"{best.score_names[best.headline]} of {spelt(best.headline, _score(best))}{within}."
    )


def findings(compared: Sequence[Evaluation]) -> list[str]:
    """Sentences that compare the best score with the baselines and with the other models."""
    best, *others = _ranked(compared)
    count, sentences = row_count(best.specimens), against_baselines(best) + on_specimens(best)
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
        sentences.append("The best of several models tends to score a little too high.")
    return sentences


def against_baselines(evaluation: Evaluation) -> list[str]:
    """A sentence on each baseline, which says whether the model has beaten it."""
    baselines, sentences = evaluation.baselines, [_against_guessing(evaluation)]
    if evaluation.mismatch:
        sentences.insert(0, f"The score may come from the set-up: {evaluation.mismatch}.")
    sentences += [_against(evaluation, name) for name in _BASELINES if name in baselines]
    if "elapsed_time" in baselines and CLOCK_AND_COUNT not in baselines:
        sentences.append(
            "The model has not been compared with one that sees only the clock and the count of "
            "events, which may do as well. Train it again, or give --folds."
        )
    if evaluation.warnings:
        sentences.append(_against_other_alarms(evaluation.warnings))
    return sentences


def _beats(evaluation: Evaluation, baseline: str) -> bool:
    """Whether the rounded interval of the model's lead lies wholly above zero."""
    lead = evaluation.leads.get(baseline)
    return lead is not None and _as_written(evaluation, lead.low) > 0


def _as_written(evaluation: Evaluation, value: float) -> float:
    """Rounded as a report shows it, so that no sentence rests on digits that it does not show."""
    return round(value, 2) if evaluation.classes else float(f"{value:.3g}")


def _against_guessing(evaluation: Evaluation) -> str:
    name = "majority" if evaluation.classes else "constant"
    chance = evaluation.baselines[name][evaluation.headline]
    if evaluation.classes:
        guessing = f"Always predicting the most common class scores {chance:.2f}"
        # The most common class of the training hits may be absent from the scored ones.
        at_random = 1 / np.count_nonzero(evaluation.scores.per_class["support"])
        if at_random > chance + 0.005:
            chance, guessing = at_random, f"{guessing} and guessing at random {at_random:.2f}"
    else:
        guessing = (
            f"Always predicting one typical value scores {spelt(evaluation.headline, chance)}"
        )
    if _lead(evaluation, _score(evaluation), chance) <= 0:
        return f"{guessing}, so the model does no better than guessing."
    interval = _interval(evaluation)
    if interval is None and not _beats(evaluation, name):
        return f"{guessing}, but with too few specimens for an interval, the lead may be luck."
    low, high = (_as_written(evaluation, end) for end in interval or [_score(evaluation)] * 2)
    if low <= _as_written(evaluation, chance) <= high:
        return f"{guessing}, which the interval reaches, so the lead may be luck."
    if name in evaluation.leads and not _beats(evaluation, name):
        return f"{guessing}, but the lead varies so much between specimens that it may be luck."
    return f"{guessing}, so the model beats guessing."


def _against(evaluation: Evaluation, baseline: str) -> str:
    name, score = evaluation.headline, evaluation.baselines[baseline][evaluation.headline]
    sentence = f"{_BASELINES[baseline]} scores {spelt(name, score)}"
    lead = evaluation.leads.get(baseline)
    if _lead(evaluation, _score(evaluation), score) <= 0:
        return f"{sentence}, so the model has not beaten it."
    if lead is None or math.isnan(lead.low):
        return f"{sentence}, and the specimens are too few to show that the model beats it."
    by = "{} (95 % interval {} to {})".format(*(spelt(name, each) for each in astuple(lead)))
    if _beats(evaluation, baseline):
        return f"{sentence}; the model beats it by {by}."
    return f"{sentence}; a lead of {by} may be luck, so the model has not beaten it."


def _against_other_alarms(warnings: AlarmReplay) -> str:
    in_time = {
        name: warnings.specimens[column] == IN_TIME
        for name, prefix in ALARM_PREFIXES.items()
        if (column := f"{prefix}outcome") in warnings.specimens
    }
    own = in_time.pop("alarm")
    sentence = f"The alarm came in time for {own.sum()} of {counted(len(own), 'specimen')}"
    if not in_time:
        return f"{sentence}."
    best = max(each.sum() for each in in_time.values())
    lucky = any(_chance_of_lead(own, each) > _SIGNIFICANCE for each in in_time.values())
    outcome = "has not beaten" if lucky else "beats"
    baseline = f"the best baseline by clock and count for {best}"
    return f"{sentence}, and {baseline}, so the alarm {outcome} that."


def _chance_of_lead(own: Array, other: Array) -> float:
    """The sign test's one-sided p, over the specimens for which only one of the two is true."""
    wins, differing = int(np.sum(own & ~other)), int(np.sum(own != other))
    return sum(math.comb(differing, k) for k in range(wins, differing + 1)) / (1 << differing)


def on_specimens(evaluation: Evaluation) -> list[str]:
    """The mean over the specimens, and a sentence on each that dominates or drags the score."""
    table, name = evaluation.specimens, evaluation.headline
    if "remark" not in table or row_count(table) < 2:
        return []
    mean = evaluation.scores["specimen_mean_" + ("accuracy" if evaluation.classes else "error")]
    sentences = [f"The mean over the specimens, which counts each once, is {spelt(name, mean)}."]
    for row in np.flatnonzero(table["remark"] != ""):
        remark, share = table["remark"][row], table["hits"][row] / table["hits"].sum()
        reasons = [f"holds {100 * share:.0f} % of the scored hits"] * (DOMINATES in remark)
        reasons += [f"itself scores {spelt(name, table[name][row])}"] * (DRAGS in remark)
        sentence = (
            f"{table['specimen'][row]} {remark} the pooled score: it {' and '.join(reasons)}."
        )
        if not math.isnan(without := table["score_without"][row]):
            sentence += f" Without it the score is {spelt(name, without)}."
        sentences.append(sentence)
    doubts = np.array([doubt.partition(" (")[0] for doubt in table["doubt"].tolist()])
    for reason in filter(None, dict.fromkeys(doubts.tolist())):
        doubted = listing(table["specimen"][doubts == reason].tolist(), 6)
        sentences.append(f"By these hits, verdicts on {doubted} would be undecided: {reason}.")
    return sentences


def _against_runner_up(best: Evaluation, second: Evaluation) -> str:
    sentence = f"The next model, {second.name}, scores {spelt(second.headline, _score(second))}"
    ours, theirs = _interval(best), _interval(second)
    if ours is None or theirs is None:
        return f"{sentence}; with no intervals, the order may be luck."
    if max(ours[0], theirs[0]) <= min(ours[1], theirs[1]):
        return f"{sentence}; their intervals overlap, so the order may be luck."
    return f"{sentence}; their intervals do not overlap."
