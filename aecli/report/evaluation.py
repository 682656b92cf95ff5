"""The figures of one evaluated model, by kind: for the report and for `plot` alike."""

from collections.abc import Callable

import numpy as np

from aecli.learning.targets import in_ranges
from aecli.records.learning import Evaluation
from aecli.report import numbers, reliance, scores
from aecli.report.curves import draw_curves
from aecli.report.distributions import draw_distributions
from aecli.report.picture import Classes, NothingToDraw, Picture
from aecli.report.selection import draw_choice
from aecli.report.style import class_colours, shown


def _inputs(evaluation: Evaluation) -> Picture:
    features = dict(evaluation.inputs)
    if (truth := features.pop("truth", None)) is None:
        raise NothingToDraw("holds no sample of the model's inputs", "Choose another --kind")
    names = evaluation.classes
    if not names:
        codes, names = in_ranges(truth)
        truth = np.array(names)[codes]
    classes = Classes.from_labels(shown(evaluation.target), truth, class_colours(names))
    return draw_distributions(features, classes)


def _choice(evaluation: Evaluation) -> Picture:
    if evaluation.choice is None:
        raise NothingToDraw("is of a model trained without a selection", "Choose another --kind")
    return draw_choice(evaluation.choice, evaluation.classes, evaluation.target)


FIGURES: dict[str, Callable[[Evaluation], Picture]] = {
    "confusion": scores.draw_confusion,
    "classes": scores.draw_class_scores,
    "errors": numbers.draw_errors,
    "course": numbers.draw_course,
    "specimens": scores.draw_specimen_scores,
    "warnings": reliance.draw_warnings,
    "importance": reliance.draw_importance,
    "inputs": _inputs,
    "selection": _choice,
    "curves": lambda evaluation: draw_curves(evaluation.curves),
    "noise": scores.draw_noise_sweep,
    "tsne": scores.draw_embeddings,
}
