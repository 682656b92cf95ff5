from pathlib import Path
from shlex import quote
from typing import Annotated

from aecli.cli.options import Argument
from aecli.cli.terminal import say
from aecli.settings.study import InitSettings


def command(
    folder: Annotated[Path, Argument(help="The study's folder. It is made if need be.")],
    settings: InitSettings,
) -> None:
    """Set a study's folder up for make, Snakemake or Slurm.

    Drafts a manifest from the AE files and load curves in the folder, paired by their names. Also
    writes a commented config, a Makefile, a Snakefile with its profiles, and a job-array script.
    Files that are already there are kept.

    \b
    Example:
      aecli init cores && make -C cores TARGET=stage
    """
    from aecli.steps.studies.init import init

    for path, written in init(folder, settings).items():
        say(f"{'Wrote' if written else 'Kept '} {path}")
    say(f"Check manifest.csv and add your labels to it. Then run: make -C {quote(str(folder))}")
