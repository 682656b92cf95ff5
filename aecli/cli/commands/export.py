from pathlib import Path
from typing import Annotated

import typer

from aecli.cli.options import Output
from aecli.cli.terminal import say


def command(
    file: Annotated[Path, typer.Argument(help="Any file that aecli wrote, except a model.")],
    output: Output,
) -> None:
    """Write a table as CSV, or a signal as WAV, FLAC or NumPy.

    Hits, features, predictions and evaluations give a row per hit, in SI units; a selection gives
    a row per feature. A .wav keeps the samples and notes their scale; a .npy holds volts at the
    sensor.

    \b
    Example:
      aecli export features.h5 -o features.csv
      aecli export recording.h5 -o recording.wav
    """
    from aecli.steps.export import export

    count, what = export(file, output)
    say(f"Wrote {count:,} {what} to {output}")
