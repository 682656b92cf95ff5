"""From one specimen's load curve to its clock, its stages and its hits' loads."""

import logging
import re

from aecli.errors import AecliError, listing
from aecli.records.tables import Table
from aecli.settings.label import LabelSettings
from aecli.stages import alignment
from aecli.stages.labels import Labelling, intervals
from aecli.stages.rule import find_stages

log = logging.getLogger(__name__)

_APART = 4  # times the resolution: clocks that seem further apart may differ


def own_curve(parametric: Table, settings: LabelSettings) -> Table:
    """The curve that the AE system recorded on its own inputs."""
    inputs = {
        int(found[1]): values
        for name, values in parametric.items()
        if (found := re.fullmatch(r"parametric_(\d+)_v", name))
    }
    if not inputs:
        remedy = "Give the press's curve with --load"
        raise AecliError("has no load input of its own to label by", remedy)
    known = listing(map(str, inputs))
    for number in (settings.load_input, settings.displacement_input):
        if number is not None and number not in inputs:
            raise AecliError(f"has no input {number}", f"Choose from {known}")
    others = [number for number in inputs if number != settings.displacement_input]
    if settings.load_input is None and len(others) != 1:
        raise AecliError(f"has the inputs {known}", "Say which is the load with --load-input")
    volts = inputs[others[0] if settings.load_input is None else settings.load_input]
    scale = settings.newtons_per_volt
    curve = {"time_s": parametric["time_s"]}
    curve |= {"load_n": volts * scale} if scale else {"load_v": volts}
    if settings.displacement_input is not None:
        curve["displacement_v"] = inputs[settings.displacement_input]
    return curve


def apply_curve(labelling: Labelling, curve: Table, settings: LabelSettings) -> None:
    """Put a regular curve on the AE clock and, unless the specimen has stages, find them."""
    offset_s = settings.clock_offset_s or 0.0
    if settings.align_failure:
        offset_s = alignment.failure_offset_s(curve, labelling.bursts)
    labelling.curve = curve = curve | {"time_s": curve["time_s"] + offset_s}
    labelling.clock_offset_s = offset_s
    if labelling.stages is None and settings.find_stages:
        labelling.finding = find_stages(curve, settings.tolerance, settings.control)
        starts_s = labelling.finding.starts_s | settings.starts_by_hand()
        labelling.stages = intervals(labelling.specimen, starts_s, float(curve["time_s"][-1]))


def check_clocks(labelling: Labelling) -> None:
    """Refuse clocks that plainly put the failure at two times, and warn of those that may."""
    curve, bursts = labelling.curve, labelling.bursts
    if not (len(bursts.time_s) and (drops := alignment.largest_drops(curve))):
        return
    apart_s = alignment.failure_offset_s(curve, bursts)
    reach_s = _APART * alignment.resolution_s(curve)
    start_s, end_s = curve["time_s"][[0, -1]]
    # Hits that stop early in the test, as the first N do, did not hear the failure at all.
    cut_short = start_s <= bursts.time_s[0] and bursts.time_s[-1] < end_s - (end_s - start_s) / 4
    if abs(apart_s) <= reach_s or cut_short:
        return
    when = f"{abs(apart_s):.1f} s {'after' if apart_s > 0 else 'before'} the load's drop"
    finding = f"the largest burst of AE of {labelling.specimen} is {when}"
    if bursts.fail_away_from(drops[0][0], reach_s):
        raise AecliError(
            f"{finding}, so the clocks seem to differ",
            "Give --align-failure, or --clock-offset-s (0 if they do agree)",
        )
    log.warning("%s. If the clocks differ, give --align-failure or --clock-offset-s.", finding)
