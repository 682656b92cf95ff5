from pathlib import Path
from typing import Annotated

import typer

from aecli.cli import terminal
from aecli.cli.options import Output
from aecli.settings.label import LabelSettings


def command(
    source: Annotated[Path, typer.Argument(metavar="IN.h5", help="Hits or features.")],
    output: Output,
    settings: LabelSettings,
) -> None:
    """Give each hit its specimen's labels and its damage stage.

    \b
    Example:
      aecli label hits.h5 -o labelled.h5 --manifest manifest.csv --stages stages.csv
    """
    from aecli.steps.label import label

    terminal.say(f"{label(source, output, settings):,} hits labelled")
