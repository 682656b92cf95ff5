from pathlib import Path
from typing import Annotated

import typer

from aecli.cli.options import Output
from aecli.settings.train_svm import SvmSettings


def command(
    inputs: Annotated[list[Path], typer.Argument(help="Features files with labels.")],
    output: Output,
    settings: SvmSettings,
) -> None:
    """Train a support vector machine on features.

    The kernel is an RBF, classes are weighted equally, and C and gamma are tuned in folds of the
    training specimens. The held-out specimens are left for aecli evaluate.

    \b
    Example:
      aecli train-svm features/*.h5 -o svm.h5 --target moisture --selection selection.h5
    """
    from aecli.cli.learning import show_model
    from aecli.steps.train import train_svm

    show_model(train_svm(inputs, output, settings))
