from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.settings.location import CalibrateSettings


def command(
    hits: Annotated[Path, Argument(metavar="IN.h5", help="Hits of the known sources.")],
    output: Output,
    settings: CalibrateSettings,
) -> None:
    """Find the velocity, sensor delays and anisotropy from pencil breaks at known places.

    Each part is kept only if it helps on breaks that are left out of the fit. Sensors that seem
    dead, swapped or misplaced are named, and locate --calibration allows for them. A shape or a
    plane is used for the cross-validated error, as locate would use it.

    \b
    Example:
      aecli calibrate breaks.h5 -o calibration.h5 --sensors sensors.csv --sources breaks.csv
    """
    from aecli.cli.kinds.calibration import show_calibration
    from aecli.steps.calibrate import calibrate

    calibration = calibrate(hits, output, settings)
    show_calibration(calibration)
    terminal.say()
    for problem in calibration.problems or ["Every sensor seems sound."]:
        terminal.say(problem)
    terminal.say(f"Written: {output}")
