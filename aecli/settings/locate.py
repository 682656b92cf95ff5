"""The settings of `locate`."""

from dataclasses import dataclass
from pathlib import Path

from aecli.settings.base import setting
from aecli.settings.geometry import GeometrySettings

SLOWEST_M_S, FASTEST_M_S = 50, 20_000  # of elastic waves, from loose soil to diamond


@dataclass(frozen=True, kw_only=True)
class LocateSettings(GeometrySettings):
    velocity_m_s: float | None = setting(
        None,
        "The velocity of the first wave, in m/s.",
        at_least=SLOWEST_M_S,
        at_most=FASTEST_M_S,
        excludes=("velocities", "calibration"),
    )
    velocities: Path | None = setting(
        None,
        "A table of velocities along and across the z axis: time_s,axial_m_s,radial_m_s.",
        excludes=("calibration",),
    )
    calibration: Path | None = setting(None, "The output of calibrate.")
    manifest: Path | None = setting(
        None,
        "A manifest whose column sensors names each specimen's table of sensors.",
        excludes=("sensors",),
    )
    refine_velocity: bool = setting(
        True,
        "Change the velocity by up to 12 % if the picks fit that far better, and refuse one that "
        "is further off. If off, one within a factor of 2 is kept, and error_m allows for that.",
    )
