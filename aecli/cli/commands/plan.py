import sys
from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Option, instead
from aecli.settings.study import StudySettings


def _find_rules() -> None:
    from aecli.workflow.rules import MAKE_RULES

    terminal.say(MAKE_RULES.as_posix().replace(" ", "\\ "))


def command(
    output: Annotated[Path, Option("--output", "-o", help="The folder for the plan.")],
    config: Path | None,
    settings: StudySettings,
    quiet: Annotated[bool, Option("--quiet", help="Do not say what was planned.")] = False,
    find_rules: Annotated[
        bool,
        Option(
            help="Only print the path of the file that a study's Makefile includes.",
            **instead(_find_rules),
        ),
    ] = False,
) -> None:
    """Check a study, and write down its jobs. make and Snakemake call this for you.

    Its settings are the config's table [study].

    \b
    Example:
      aecli plan -o results/plan --config aecli.toml
    """
    from aecli.steps.studies.plan import plan
    from aecli.workflow.plan import RENEW_RULES

    planned = plan(output, config, settings)
    if not quiet:
        stale, specimens = len(planned.stale_jobs(["all"])), len(planned.specimens)
        terminal.tell(f"Specimens: {specimens}. Stale jobs: {stale}. Next: aecli run {output}")
        if not sys.stdout.isatty():  # a Makefile of release 0.2.0 reads it, finds nothing and stops
            terminal.tell(RENEW_RULES)
