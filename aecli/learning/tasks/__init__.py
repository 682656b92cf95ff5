"""The two tasks, classification and regression. They have the same methods."""

from aecli.learning.tasks.classes import Classification
from aecli.learning.tasks.number import Regression
from aecli.records.examples import Examples
from aecli.records.learning import Model

Task = Classification | Regression


def task_for(training: Examples) -> Task:
    """The task that some training hits set, not yet calibrated."""
    return Classification(training.classes) if training.classes else Regression.of(training.y)


def task_of(model: Model) -> Task:
    """The calibrated task of a trained model."""
    if model.number:
        return Regression(model.number)
    return Classification(model.classes, model.inverse_temperature)
