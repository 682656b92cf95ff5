from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.settings.location import PickSettings


def command(
    hits: Annotated[Path, Argument(metavar="HITS.h5", help="Hits with waveforms.")],
    output: Output,
    settings: PickSettings,
) -> None:
    """Pick the onset and first motion of each waveform.

    Adds onset_time_s (on the test's clock), onset_error_s and first_motion_v. They are empty
    where a waveform shows no arrival. There is nothing to tune: each waveform is compared with
    its own noise. Waveforms and all other columns are kept.

    \b
    Example:
      aecli pick core1.hits.h5 -o core1.picked.h5
    """
    from aecli.steps.pick import pick

    result = pick(hits, output, settings)
    terminal.say(
        f"{output}: {result.onsets:,} of {result.hits:,} hits have an onset, "
        f"and {result.first_motions:,} a clear first motion"
    )
