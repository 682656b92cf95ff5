"""The settings of `label`."""

from dataclasses import dataclass
from pathlib import Path

from aecli.settings.base import setting
from aecli.settings.tables import TableSettings


@dataclass(frozen=True, kw_only=True)
class LabelSettings(TableSettings):
    manifest: Path | None = setting(
        None, "A table with specimen, file and perhaps load. Every other column is a label."
    )
    stages: Path | None = setting(
        None, "A table with specimen, stage, start_s and end_s, in seconds on the AE clock."
    )
