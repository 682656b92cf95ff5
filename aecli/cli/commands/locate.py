from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.errors import listing
from aecli.settings.location import LocateSettings


def command(
    hits: Annotated[Path, Argument(metavar="IN.h5", help="Hits, picked or not.")],
    output: Output,
    settings: LocateSettings,
) -> None:
    """Put hits together as events, and find where each one happened.

    Sources are sought in the volume, on --plane-mm, or along the line if the sensors lie on one.
    Waveforms are picked if they have no onsets yet, and hits without waveforms use their time_s.
    An event that cannot be located keeps its row, with the reason in the column status.

    Hits that are labelled first give their events a stage and a load.

    \b
    Example:
      aecli locate hits.h5 -o events.h5 --sensors s.csv --velocity-m-s 4500 --cylinder-mm 50,100
      aecli export events.h5 -o events.vtp    # for ParaView
    """
    from aecli.records.location import LOCATED, MECHANISMS, STATUSES
    from aecli.steps.locate import locate

    result = locate(hits, output, settings)
    fits, located = result.fits, result.statuses[LOCATED]
    where = {1: " along the line of the sensors", 2: " on the plane"}.get(result.axes, "")
    facts = [("Events", f"{result.events:,}"), ("Located", f"{located:,}{where}")]
    for status, reason in STATUSES.items():
        if status != LOCATED and result.statuses[status]:
            facts.append((f"  {status}", f"{result.statuses[status]:,}: {reason}"))
    if located:
        facts.append(("Median error", f"{result.median_error_m * 1e3:.3g} mm (95 % radius)"))
        scatters = sorted({f"{value * 1e6:.2g}" for value in fits["pick_error_s"]}, key=float)
        facts.append(
            ("Scatter of picks", f"{' to '.join(dict.fromkeys([scatters[0], scatters[-1]]))} µs")
        )
        if (share := fits["velocity_error_share"].max()) > 0.05:
            note = "which the errors allow for"
            note += "" if settings.velocities else ". Measured --velocities narrow them"
            facts.append(("Velocity error", f"up to {share * 100:.0f} %, {note}"))
    for specimen, factor in zip(fits["specimen"], fits["velocity_factor"], strict=True):
        if factor != 1:
            whose = f" of {specimen}" if len(fits["specimen"]) > 1 else ""
            change = f"{(factor - 1) * 100:+.1f} %, which fits the picks{whose} far better"
            facts.append(("Velocity", f"changed by {change} (--no-refine-velocity keeps it)"))
    for name, counts in (
        ("Mechanism", result.mechanisms),
        ("Polarity class", result.polarity_classes),
        ("  if all were shear", result.pure_shear_classes),
    ):
        if counts:
            facts.append((name, ", ".join(f"{counts[each]:,} {each}" for each in MECHANISMS)))
    if located and not result.mechanisms:
        facts.append(("Mechanism", "too few first motions have a safe sign to tell"))
    for name, count, note in (
        ("Moved inside", result.moved_inside, "events lay outside by less than their error"),
        ("Picked again", fits["hits_repicked"].sum(), "hits, near their predicted onset"),
        ("Left out", fits["hits_left_out"].sum(), "hits belong to no event"),
    ):
        if count:
            facts.append((name, f"{count:,} {note}"))
    if channels := listing(map(str, result.doubtful_channels)):
        facts.append(("Mostly wild", f"the picks of channel {channels}: check place and coupling"))
    terminal.show_facts([*facts, ("Written", str(output))])
