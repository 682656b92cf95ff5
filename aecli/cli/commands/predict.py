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
    """Classify new hits, and give a verdict on each specimen.

    Each hit gets a class and calibrated probabilities, which aecli export writes as CSV. For
    stages, the verdict is given over time.

    \b
    Example:
      aecli predict svm.h5 new-core.features.h5 -o predictions.h5
    """
    from aecli.cli.learning import show_predictions
    from aecli.steps.predict import predict

    show_predictions(predict(model, inputs, output, settings))
