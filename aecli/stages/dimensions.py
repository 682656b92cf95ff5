"""Computing stress and strain from a specimen's dimensions, and finding their unit and zero."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Table
from aecli.stages.curves import STRAINS, load_column
from aecli.stages.readings import denoised, despiked, local_means
from aecli.stages.start import Start

log = logging.getLogger(__name__)

_HIGHEST_STRESS_PA = 20e9  # several times the strength of the strongest fibres
_HIGHEST_STRAIN = 20.0
_UNITS = {"a plain ratio": 1.0, "per cent": 0.01}
# What is plausible for a strain with no unit. Each range spans less than a factor of 100, so only
# one of the units can fit it.
_SMALL_STRAIN = 0.01  # at the peak: in per cent, anything smaller would hardly break a specimen
_HIGHEST_MODULUS_PA = 200e9
_LARGE_STRAIN = 0.05  # few specimens reach a larger strain
_LENGTHS_M = (0.02, 0.5)  # displacement / strain
_OF_RAM = (0.03, 2.0)  # strain / (displacement / length)
_OF_AXIAL = (0.03, 2.9)  # radial strain / axial strain


@dataclass(frozen=True)
class Dimensions:
    area_m2: float | None = None
    length_m: float | None = None

    def __bool__(self) -> bool:
        return bool(self.area_m2 or self.length_m)

    def over(self, other: "Dimensions") -> "Dimensions":
        """These dimensions, with any that is missing taken from `other`."""
        return Dimensions(self.area_m2 or other.area_m2, self.length_m or other.length_m)

    def beside(self, curve: Table) -> "Dimensions":
        """Only the dimensions that `curve` needs, so that its own stress and strain stay."""
        complete = "stress_pa" in curve and "load_n" in curve
        return Dimensions(
            None if complete else self.area_m2, None if "strain" in curve else self.length_m
        )

    def applied(self, readings: Table) -> Table:
        """`readings` with stress = load / area in Pa, and strain = displacement / length.

        Where they have a stress alone, they gain the load in N instead.
        """
        added = {}
        if self.area_m2 and "load_n" in readings:
            added["stress_pa"] = readings["load_n"] / self.area_m2
        elif self.area_m2 and "stress_pa" in readings:
            added["load_n"] = readings["stress_pa"] * self.area_m2
        if self.length_m and "displacement_m" in readings:
            travel = readings["displacement_m"]
            # Some presses save the ram's position.
            far = abs(travel[0]) > 0.05 * np.ptp(travel)
            added["strain"] = (travel - travel[0] * far) / self.length_m
        for name, highest in (("stress_pa", _HIGHEST_STRESS_PA), ("strain", _HIGHEST_STRAIN)):
            if name in added and (found := np.nanmax(added[name], initial=0)) > highest:
                finding = f"the dimensions give a {name} of {found:.3g}, which no specimen bears"
                raise AecliError(finding, "Give them in mm and mm², and check the curve's units")
        return readings | added


def has_both_gauges(curve: Table) -> bool:
    """Whether it has a radial strain, and an axial one that is not just the ram's travel."""
    if not all(name in curve for name in (*STRAINS, "displacement_m")):
        return all(name in curve for name in STRAINS)
    strain, travel = (curve[name] - curve[name][0] for name in ("strain", "displacement_m"))
    return not np.allclose(strain * np.ptp(travel), travel * np.ptp(strain), rtol=1e-6, atol=1e-15)


def with_strain_units(curve: Table, unitless: Collection[str], dimensions: Dimensions) -> Table:
    """`curve` with its `unitless` strains as ratios. They may have been saved in per cent.

    The axial strain's unit is found from the displacement, and the radial one's from the axial
    strain. Without those, a strain is a ratio if it would be implausibly small in per cent.
    Otherwise the user is asked.
    """
    load = curve[load_column(curve)]
    load = despiked(np.nan_to_num(load, nan=np.nanmax(load)))
    rising = load[: load.argmax() + 1]
    # Gauges are compared under load, since before contact the ram travels alone.
    loaded = int(np.argmax(rising >= rising[-1] - 0.7 * np.ptp(rising)))

    def size(name: str, first: int = loaded) -> float:
        return float(np.ptp(despiked(curve[name])[first : len(rising)])) if name in curve else 0.0

    stress_pa = size("stress_pa") or size("load_n") / (dimensions.area_m2 or np.inf)
    for name in (name for name in STRAINS if name in unitless and size(name)):
        if name == "radial_strain" and size("strain"):
            low, high = np.multiply(_OF_AXIAL, size("strain"))
        elif name == "strain" and size("displacement_m"):
            length_m = dimensions.length_m
            factors = np.divide(_OF_RAM, length_m) if length_m else np.reciprocal(_LENGTHS_M[::-1])
            low, high = factors * size("displacement_m")
        else:
            low = high = 0
        fitting = [unit for unit, factor in _UNITS.items() if low < factor * size(name) < high]
        reach, stiff = size(name, 0), stress_pa > _HIGHEST_MODULUS_PA * size(name) / 100
        if reach < _SMALL_STRAIN or (not fitting and stiff and reach < _LARGE_STRAIN):
            continue
        words = name.replace("_", " ")
        if not fitting:
            finding = f"its {words} has no unit, and reaches {reach:.3g}"
            remedy = f"Give --unit {name}=% if that is per cent, or --unit {name}=mm/mm"
            raise AecliError(finding, remedy)
        log.info("The %s has no unit. The other gauges show that it is %s.", words, *fitting)
        curve = curve | {name: _UNITS[fitting[0]] * curve[name]}
    return curve


def from_start(curve: Table, start: Start) -> Table:
    """`curve` with its strains counted from the start of the loading, and two derived columns.

    Volumetric strain = axial + 2 × radial strain. Differential stress = axial stress − its level
    at rest. That level changes with the confining pressure, if the load cell senses the pressure.
    """
    time_s, added = curve["time_s"], {}
    at_s, width_s = time_s[[start.row]], 0.01 * (time_s[-1] - time_s[start.row])
    width_s = min(width_s, 2 * (at_s[0] - time_s[0]), 10 * np.median(np.diff(time_s)))
    for name in (name for name in STRAINS if name in curve and start.from_rest):
        added[name] = curve[name] - local_means(time_s, curve[name], at_s, width_s)
    curve = curve | added
    if all(name in curve for name in STRAINS):
        added["volumetric_strain"] = curve["strain"] + 2 * curve["radial_strain"]
    if (start.confined or "confining_pa" in curve) and "stress_pa" in curve and start.zero_known:
        differential = curve["stress_pa"] - start.zero
        if "confining_pa" in curve:
            pressure_pa = denoised(despiked(curve["confining_pa"]))[0]
            differential -= start.per_pa * (pressure_pa - np.median(pressure_pa[start.row :][:9]))
        differential[: start.ramp_row] = 0
        added["differential_stress_pa"] = differential
    return curve | added
