"""The settings of `calibrate`."""

from dataclasses import dataclass
from pathlib import Path

from aecli.settings.base import setting
from aecli.settings.geometry import GeometrySettings


@dataclass(frozen=True, kw_only=True)
class CalibrateSettings(GeometrySettings):
    sources: Path | None = setting(
        None, "A table of the sources at known places: event,x_mm,y_mm,z_mm."
    )
