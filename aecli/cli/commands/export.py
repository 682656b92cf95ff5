from pathlib import Path
from typing import Annotated

from aecli.cli.options import Argument, Output
from aecli.cli.terminal import say
from aecli.settings.results import ExportSettings


def command(
    file: Annotated[Path, Argument(help="Any file that aecli wrote, except a model.")],
    output: Output,
    settings: ExportSettings,
) -> None:
    """Write a table as CSV or Parquet, or samples as WAV, FLAC or NumPy.

    The output's ending chooses the format. Tables are in SI units, with a row per hit, event,
    specimen or feature. A recording's .wav keeps the samples and notes their scale, and its .npy
    holds volts at the sensor. The .npy of hits has a row of volts per hit, filled up with NaN, and
    their .npz has each hit's time and sample rate too. Events also go to ParaView, as .vtp.

    \b
    Example:
      aecli export features.h5 -o features.csv
      aecli export hits.h5 -o waveforms.npy
      aecli export hits.h5 -o load.csv --table load
      aecli export recording.h5 -o recording.wav
    """
    from aecli.steps.export import export

    count, what = export(file, output, settings)
    say(f"Wrote {count:,} {what} to {output}")
