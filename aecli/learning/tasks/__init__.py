"""What is learnt, classes or a number, and all that follows from it."""

from aecli.learning.tasks.classes import Classes
from aecli.learning.tasks.number import Number
from aecli.learning.tasks.task import Task
from aecli.records.examples import Examples
from aecli.records.learning import Model


def task_for(training: Examples) -> Task:
    """The task that some training hits set, not yet calibrated."""
    return Classes(training.classes) if training.classes else Number.of(training.y)


def task_of(model: Model) -> Task:
    """The calibrated task of a trained model."""
    if model.number:
        return Number(model.number)
    return Classes(model.classes, model.inverse_temperature)
