from pathlib import Path
from typing import Annotated

import typer

from aecli.cli.options import Output
from aecli.settings.train_cnn import CnnSettings


def command(
    inputs: Annotated[list[Path], typer.Argument(help="Hits files with labels.")],
    output: Output,
    settings: CnnSettings,
) -> None:
    """Train a multi-scale convolutional network on waveforms.

    Classes are weighted equally, and a GPU is used if there is one. If training is killed, the
    same command resumes it.

    \b
    Example:
      aecli train-cnn hits/*.h5 -o cnn.h5 --target stage
    """
    from aecli.cli.learning import show_model
    from aecli.steps.train import train_cnn

    show_model(train_cnn(inputs, output, settings))
