from pathlib import Path
from typing import Annotated

import typer

from aecli.cli.options import Output
from aecli.settings.train_mlp import MlpSettings


def command(
    inputs: Annotated[list[Path], typer.Argument(help="Features files with labels.")],
    output: Output,
    settings: MlpSettings,
) -> None:
    """Train a multilayer perceptron on features.

    Classes are weighted equally. If training is killed, the same command resumes it.

    \b
    Example:
      aecli train-mlp features/*.h5 -o mlp.h5 --target stage --selection selection.h5
    """
    from aecli.cli.learning import show_model
    from aecli.steps.train import train_mlp

    show_model(train_mlp(inputs, output, settings))
