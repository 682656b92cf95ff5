"""Settings of a whole study: the table [study], and the flags of `plan`, `init` and `report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from aecli.errors import UsageError, suggestion
from aecli.settings.base import Settings, setting
from aecli.settings.commands import MODELS
from aecli.settings.learning import SplitMethod
from aecli.settings.needs import TARGET, Need

_BY_HAND = Need("with --no-hand-stages", lambda given: given.hand_stages)


@dataclass(frozen=True, kw_only=True)
class StudySettings(Settings):
    """Check a study, and write down its jobs. make and Snakemake call this for you.

    Its settings are the config's table [study].

    \b
    Example:
      aecli plan -o results/plan --config aecli.toml
    """

    headings: ClassVar = {"Stages and further steps": "stages hand_stages moment_tensors clusters"}

    manifest: Path | None = setting(
        None, "The table of specimens. By default manifest.csv beside the config."
    )
    stages: Path | None = setting(
        None,
        "Stages by hand. By default stages.csv beside the manifest, if it is there.",
        needs=_BY_HAND,
    )
    hand_stages: bool = setting(
        True, "Use that table of stages. If off, the stages come from the load curves."
    )
    by: str | None = setting(
        None,
        "The label whose groups the study report compares. By default the target, or else the "
        "manifest's first label, if it sorts the specimens into groups.",
    )
    target: str | None = setting(None, "The label to learn. Without one, no model is trained.")
    task: Literal["classes", "number"] | None = setting(
        None,
        "Whether the target holds classes or a number. By default its values decide.",
        needs=TARGET,
    )
    models: tuple[str, ...] = setting(
        tuple(MODELS),
        "The models to train. A CNN needs waveforms.",
        may_be_empty=True,
        needs=TARGET,
        met=((),),
    )
    splits: tuple[SplitMethod, ...] = setting(
        (),
        "Train and score each model under each of these splits. By default, by specimen.",
        needs=TARGET,
    )
    moment_tensors: bool = setting(
        True,
        "Fit moment tensors to the located events, and take their mechanisms from those. If off, "
        "mechanisms come from the signs of the first motions alone.",
    )
    clusters: bool = setting(
        False, "Also cluster the hits. Any setting under [cluster] also turns this on."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for model in set(self.models).difference(MODELS):
            raise UsageError(f"--models cannot be '{model}'", suggestion(model, MODELS))


@dataclass(frozen=True, kw_only=True)
class InitSettings(Settings):
    """Set up a study's folder for make, Snakemake or Slurm.

    It drafts a manifest from the AE files and load curves in the folder, paired by their names. It
    also writes a commented config, a Makefile, a Snakefile with its profiles, and a job-array
    script. Files that are already there are kept.

    \b
    Example:
      aecli init cores && make -C cores TARGET=stage
    """

    force: bool = setting(
        False,
        "Replace the Makefile, Snakefile and Slurm files, and keep the earlier ones as NAME.old. "
        "The config and the manifest always stay.",
    )


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Settings):
    """Set several evaluations side by side in one HTML report.

    \b
    Example:
      aecli report svm-scores.h5 cnn-scores.h5 -o report.html
    """

    left_out: tuple[str, ...] = setting(
        (),
        "A specimen that was left out and the reason, to be listed in the report: 'S3: slipped in "
        "the grips'. A study sets this itself.",
        repeats="'NAME: REASON'",
    )

    def reasons(self) -> dict[str, str]:
        """Why each specimen was left out."""
        pairs = (text.partition(": ") for text in self.left_out)
        return {name: reason or "No reason was given." for name, _, reason in pairs}
