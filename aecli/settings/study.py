"""Settings of a whole study: the table [study], and the flags of `plan`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from aecli.settings.base import Settings, setting
from aecli.settings.learning import SplitMethod


@dataclass(frozen=True, kw_only=True)
class StudySettings(Settings):
    manifest: Path | None = setting(
        None, "The table of specimens. By default manifest.csv beside the config."
    )
    stages: Path | None = setting(
        None, "Stages by hand. By default stages.csv beside the manifest, if it is there."
    )
    target: str | None = setting(None, "The label to learn.")
    models: tuple[Literal["svm", "mlp", "cnn"], ...] = setting(
        ("svm", "mlp", "cnn"), "The models to train. A CNN needs waveforms.", may_be_empty=True
    )
    splits: tuple[SplitMethod, ...] = setting(
        (), "Train and score each model under each of these splits. By default, by specimen."
    )


@dataclass(frozen=True, kw_only=True)
class InitSettings(Settings):
    force: bool = setting(
        False, "Replace the Makefile, Snakefile and Slurm files. Config and manifest always stay."
    )
