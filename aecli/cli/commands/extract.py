from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.settings.hits import ExtractSettings


def command(
    hits: Annotated[Path, Argument(help="Hits from detect-hits or label, or events.")],
    output: Output,
    settings: ExtractSettings,
) -> None:
    """Compute each hit's features.

    The classic hit features, the OpenAE features and the specimen's recent activity (recent_...),
    in SI units at the sensor. They come from the waveform where it holds the whole hit, and
    otherwise from the instrument, whose values stay as instrument_NAME. All other columns are
    kept; waveforms are not.

    \b
    Example:
      aecli extract core1.hits.h5 -o core1.features.h5
    """
    from aecli.steps.extract import extract

    result = extract(hits, output, settings)
    terminal.say(
        f"{output}: {len(result.features)} features of {result.hits:,} hits, "
        f"{result.from_waveforms:,} wholly from their waveforms ({result.convention} convention)"
    )
