from pathlib import Path
from typing import Annotated

import typer

from aecli.cli.terminal import say
from aecli.settings.study import StudySettings


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the plan.")],
    config: Path | None,
    settings: StudySettings,
) -> None:
    """Write the arguments of a study's jobs. make and Snakemake call this for you.

    Its settings are the config's table [study]. It prints the specimens, steps and models.

    \b
    Example:
      aecli plan -o results/plan --config aecli.toml
    """
    from aecli.steps.plan import plan

    planned = plan(output, config, settings)
    lists = {"specimen": planned.specimens, "located": planned.located, "run": planned.runs}
    lists |= {"step": planned.optional_steps, "reads-hits": planned.waveform_models}
    for word, names in lists.items():
        for name in names:
            say(f"{word}/{name}")
