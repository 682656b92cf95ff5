"""`init`, `plan`, `run`, `simulate` and `simulate-device` on the command line."""

import sys
from pathlib import Path
from shlex import quote

from aecli.cli.commands import step
from aecli.cli.terminal import say, show_facts, tell
from aecli.errors import UsageError
from aecli.settings.base import Settings
from aecli.settings.simulate import SimulateDeviceSettings, SimulateSettings
from aecli.threads import thread_count


def run_init(folder: Path, settings: Settings) -> None:
    files = step("init")(folder, settings)
    for path, written in files.items():
        say(f"{'Wrote' if written else 'Kept '} {path}")
    if files[Path(folder, "manifest.csv")]:
        say("Check manifest.csv, and add a column for each label, such as rock.")
    say(f"Next: make -C {quote(str(folder))}")


def run_plan(output: Path, config: Path | None, settings: Settings, quiet: bool) -> None:
    from aecli.workflow.plan import RENEW_RULES

    planned = step("plan")(output, config, settings)
    if not quiet:
        stale, specimens = len(planned.stale_jobs(["all"])), len(planned.specimens)
        tell(f"Specimens: {specimens}. Jobs to run: {stale}. Next: aecli run {quote(str(output))}")
        # A Makefile of release 0.2.0 expects rules on standard output, and stops without them.
        if not sys.stdout.isatty():
            tell(RENEW_RULES)


def find_rules() -> None:
    from aecli.workflow.rules import MAKE_RULES

    say(MAKE_RULES.as_posix().replace(" ", "\\ "))


def run_jobs(plan: Path, goals: tuple[str, ...], jobs: int, job: str | None) -> None:
    from aecli.cli.study_runner import run_goals, run_job
    from aecli.workflow.plan import Plan

    if job and goals:
        raise UsageError("--job and a goal are both given", "Give only one of them")
    planned = Plan.read(plan)
    if job:
        succeeded = run_job(planned, planned.job_named(job))
    else:
        succeeded = run_goals(planned, goals or ["all"], jobs or thread_count())
    raise SystemExit(0 if succeeded else 1)


def run_simulate(folder: Path, settings: SimulateSettings) -> None:
    study = step("simulate")(folder, settings)
    show_facts(
        [
            ("Study", f"{settings.study} (simulated)"),
            ("Specimens", study.specimens),
            ("True events" if settings.study == "core" else "True hits", study.hits),
            ("Target", study.target or "none"),
            ("Manifest", study.manifest),
        ]
    )


def run_device(settings: SimulateDeviceSettings) -> None:
    from aecli.steps.simulate_device import simulate_device

    simulate_device(say, settings)
