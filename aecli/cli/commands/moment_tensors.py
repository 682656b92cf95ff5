from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.errors import listing
from aecli.settings.location import TensorSettings


def command(
    events: Annotated[Path, Argument(metavar="EVENTS.h5", help="The output of locate.")],
    output: Output,
    settings: TensorSettings,
) -> None:
    """Fit each event's moment tensor to its first motions, and say how it cracked.

    Events get the tensor, its shares, axes and planes, their errors, and the mechanism that
    follows. That takes first motions at 7 sensors or more, all round the source. An event that
    cannot constrain a tensor keeps its row, with the reason in the column tensor_status.

    Each sensor's sensitivity is found from the events. It is used only if first motions that are
    left out of the fit are then predicted better.

    \b
    Example:
      aecli moment-tensors events.h5 -o tensors.h5
      aecli plot tensors.h5 --kind hudson -o hudson.pdf
      aecli export tensors.h5 --table sensors -o sensors.csv
    """
    from aecli.records.location import SOLVED, TENSOR_STATUSES
    from aecli.records.tables import take
    from aecli.steps.moment_tensors import moment_tensors

    result = moment_tensors(events, output, settings)
    statuses, fits = result.statuses, result.fits
    facts = [("Events", f"{statuses.total():,}"), ("With a tensor", f"{statuses[SOLVED]:,}")]
    for status, reason in TENSOR_STATUSES.items():
        if status != SOLVED and statuses[status]:
            facts.append((f"  {status}", f"{statuses[status]:,}: {reason}"))
    if statuses[SOLVED]:
        counts = [f"{count:,} {name}" for name, count in result.mechanisms.most_common()]
        if unclear := statuses[SOLVED] - result.mechanisms.total():
            counts.append(f"{unclear:,} unclear")
        facts += [
            ("Mechanisms", listing(counts)),
            ("Median misfit", f"{result.median_misfit:.2g}"),
            ("Median error", f"{result.median_error_deg:.2g}° (95 %)"),
        ]
    for row, specimen in enumerate(fits["specimen"]):
        fit = {name: column[row] for name, column in fits.items()}
        title = "Sensitivities" + f" of {specimen}" * (len(fits["specimen"]) > 1)
        if fit["miss_alike"] >= 0:
            verdict = "kept" if fit["sensitivities_kept"] else "not kept, for too little gain"
            gain = (
                f"left-out first motions miss by {fit['miss_coupled']:.2f} with them and "
                f"{fit['miss_alike']:.2f} without; {100 * fit['right_signs_coupled']:.0f} and "
                f"{100 * fit['right_signs_alike']:.0f} % have the right sign"
            )
            facts.append((title, f"{verdict}: {gain}"))
        elif settings.coupling and statuses[SOLVED]:
            facts.append((title, "taken to be alike, since the events are too few to show them"))
    if (kept := result.sensors["sensitivity_error"] >= 0).any():
        terminal.show_table(take(result.sensors, kept))
        terminal.say()
    terminal.show_facts([*facts, ("Written", str(output))])
