from pathlib import Path
from typing import Annotated

import typer

from aecli.cli.terminal import say
from aecli.settings.study import InitSettings


def command(
    folder: Annotated[Path, typer.Argument(help="The study's folder. It is made if need be.")],
    settings: InitSettings,
) -> None:
    """Set a study's folder up for make, Snakemake or Slurm.

    Writes a Makefile, a Snakefile with a Slurm profile, a job-array script, a commented config
    and a manifest to fill in. Files that are already there are kept.

    \b
    Example:
      aecli init cores && make -C cores TARGET=moisture
    """
    from aecli.steps.init import init

    for path, written in init(folder, settings).items():
        say(f"{'Wrote' if written else 'Kept '} {path}")
    say(f"Check manifest.csv and aecli.toml, then run: make -C {folder}")
