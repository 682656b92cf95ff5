"""Engineering stress and strain, from a specimen's dimensions."""

from dataclasses import dataclass

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Table

_HIGHEST_STRESS_PA = 20e9  # several times the strength of the strongest fibres
_HIGHEST_STRAIN = 20.0


@dataclass(frozen=True)
class Dimensions:
    area_m2: float | None = None
    length_m: float | None = None

    def __bool__(self) -> bool:
        return bool(self.area_m2 or self.length_m)

    def beside(self, curve: Table) -> "Dimensions":
        """Those that add to `curve`, whose own stress and strain then stay."""
        complete = "stress_pa" in curve and "load_n" in curve
        return Dimensions(
            None if complete else self.area_m2, None if "strain" in curve else self.length_m
        )

    def applied(self, readings: Table, start_m: float = 0.0) -> Table:
        """`readings` with stress = load / area in Pa, and strain = (displacement − start) / length.

        Where they have a stress alone, they gain the load in N instead.
        """
        added = {}
        if self.area_m2 and "load_n" in readings:
            added["stress_pa"] = readings["load_n"] / self.area_m2
        elif self.area_m2 and "stress_pa" in readings:
            added["load_n"] = readings["stress_pa"] * self.area_m2
        if self.length_m and "displacement_m" in readings:
            added["strain"] = (readings["displacement_m"] - start_m) / self.length_m
        for name, highest in (("stress_pa", _HIGHEST_STRESS_PA), ("strain", _HIGHEST_STRAIN)):
            if name in added and (found := np.nanmax(added[name], initial=0)) > highest:
                finding = f"the dimensions give a {name} of {found:.3g}, which no specimen bears"
                raise AecliError(finding, "Give them in mm and mm², and check the curve's units")
        return readings | added


def ram_start_m(curve: Table) -> float:
    """The displacement that strain counts from: 0, unless the press saved the ram's position."""
    travel = curve.get("displacement_m", np.zeros(1))
    return float(travel[0]) if abs(travel[0]) > 0.05 * np.ptp(travel) else 0.0
