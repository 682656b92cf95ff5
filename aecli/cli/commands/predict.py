from pathlib import Path
from typing import Annotated

import typer

from aecli.cli.options import Output
from aecli.settings.evaluate import PredictSettings


def command(
    model: Annotated[Path, typer.Argument(help="The model to apply.")],
    inputs: Annotated[list[Path], typer.Argument(help="Features files, or hits files for a CNN.")],
    output: Output,
    settings: PredictSettings,
) -> None:
    """Apply a model to new hits, and give a verdict on each specimen.

    Each hit gets a class with probabilities, or a number with an interval, and whether it is
    familiar: aecli export writes them as CSV. For stages, the verdict is given over time. It is
    undecided if the data is unlike the training data, or if no class stands out.

    \b
    Example:
      aecli predict svm.h5 new-core.features.h5 -o predictions.h5
    """
    from aecli.cli.learning import show_predictions
    from aecli.steps.predict import predict

    show_predictions(predict(model, inputs, output, settings))
