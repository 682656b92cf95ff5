from pathlib import Path
from typing import Annotated

from aecli.cli.options import Argument, Output
from aecli.settings.learning import SelectSettings


def command(
    inputs: Annotated[list[Path], Argument(metavar="IN.h5...", help="Labelled features.")],
    output: Output,
    settings: SelectSettings,
) -> None:
    """Draw the split, and choose the most telling features.

    Only the training hits are looked at. Give the output to train-svm or train-mlp as
    --selection, and they use its features, target and split.

    \b
    Example:
      aecli select features/*.h5 -o selection.h5 --target stage --compare
    """
    from aecli.cli.learning import show_choice, show_selection
    from aecli.learning.selection.methods import NothingSelectedError
    from aecli.steps.select import select

    try:
        show_selection(select(inputs, output, settings))
    except NothingSelectedError as error:
        show_choice(error.choice)
        raise
