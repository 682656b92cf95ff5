"""What `pick`, `calibrate`, `locate` and `moment-tensors` print."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from aecli.cli.terminal import say, show_facts, show_table
from aecli.errors import listing
from aecli.records.location import (
    LOCATED,
    MECHANISMS,
    SOLVED,
    STATUSES,
    TENSOR_STATUSES,
    Calibration,
)
from aecli.records.tables import row_count, take
from aecli.settings.base import Settings
from aecli.settings.location import LocateSettings, TensorSettings

if TYPE_CHECKING:
    from aecli.steps.location.locate import Location
    from aecli.steps.location.moment_tensors import Tensors
    from aecli.steps.location.pick import Picked


def show_picked(result: "Picked", output: Path, settings: Settings) -> None:
    say(
        f"{output}: {result.onsets:,} of {result.hits:,} hits have an onset, "
        f"and {result.first_motions:,} a clear first motion"
    )


def show_calibrated(calibration: Calibration, output: Path, settings: Settings) -> None:
    show_calibration(calibration)
    say()
    for problem in calibration.problems or ["No sensor seems faulty."]:
        say(problem)
    say(f"Written: {output}")


def show_calibration(calibration: Calibration) -> None:
    models, sensors = calibration.models, calibration.sensors
    velocities = dict.fromkeys(f"{value:,.0f}" for value in calibration.velocities_m_s)
    error_mm = models["error_m"][models["used"]][0] * 1e3
    error = (
        f"{error_mm:.2g} mm (median)" if math.isfinite(error_mm) else "none: most are not located"
    )
    show_facts(
        [
            ("Known sources", row_count(calibration.sources)),
            ("Model", models["model"][models["used"]][0]),
            ("Velocity", f"{' / '.join(velocities)} m/s"),
            ("Cross-validated error", error),
        ]
    )
    say()
    show_table(
        {
            "model": models["model"],
            "residual_us": (models["residual_s"] * 1e6).round(2),
            "error_mm": (models["error_m"] * 1e3).round(1),
            "used": models["used"],
        }
    )
    say()
    show_table(
        {
            "channel": sensors["channel"],
            "picks": sensors["picks"],
            "delay_us": (sensors["delay_s"] * 1e6).round(2) + 0.0,
            "residual_us": (sensors["residual_s"] * 1e6).round(2),
            "verdict": sensors["verdict"],
        }
    )


def show_located(result: "Location", output: Path, settings: LocateSettings) -> None:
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
            note = "which the location errors include"
            note += "" if settings.velocities else ". Measured --velocities reduce them"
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
        facts.append(("Mechanism", "unknown: too few first motions have a clear sign"))
    for name, count, note in (
        ("Moved inside", result.moved_inside, "events lay outside by less than their error"),
        ("Picked again", fits["hits_repicked"].sum(), "hits, near their predicted onset"),
        ("Left out", fits["hits_left_out"].sum(), "hits belong to no event"),
    ):
        if count:
            facts.append((name, f"{count:,} {note}"))
    if channels := listing(map(str, result.doubtful_channels)):
        facts.append(
            ("Outliers", f"most picks of channel {channels}: check its position and coupling")
        )
    show_facts([*facts, ("Written", str(output))])


def show_tensors(result: "Tensors", output: Path, settings: TensorSettings) -> None:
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
            verdict = "kept" if fit["sensitivities_kept"] else "not kept, as they help too little"
            gain = (
                f"left-out first motions have a relative error of {fit['miss_coupled']:.2f} with "
                f"them and {fit['miss_alike']:.2f} without; "
                f"{100 * fit['right_signs_coupled']:.0f} and "
                f"{100 * fit['right_signs_alike']:.0f} % have the right sign"
            )
            facts.append((title, f"{verdict}: {gain}"))
        elif settings.coupling and statuses[SOLVED]:
            facts.append((title, "assumed equal, since there are too few events to measure them"))
    if (kept := result.sensors["sensitivity_error"] >= 0).any():
        show_table(take(result.sensors, kept))
        say()
    show_facts([*facts, ("Written", str(output))])
