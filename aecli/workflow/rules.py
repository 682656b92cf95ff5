"""A plan as rules for make and for Snakemake. The files in `included/` load them."""

import re
from dataclasses import dataclass
from pathlib import Path

from aecli.workflow.plan import Job, Plan

MAKE_RULES = Path(__file__).with_name("included") / "study.mk"
SNAKEMAKE_RULES = Path(__file__).with_name("included") / "study.smk"


def make_rules(plan: Plan) -> str:
    """A rule for each job, and the files of each goal."""

    def paths(files: list[str]) -> str:
        return " ".join(f"$(OUT)/{file}" for file in files)

    lines = ["# Written by aecli plan.", f"SPECIMENS := {len(plan.specimens)}"]
    lines.append(f"GOALS := {' '.join(plan.goals)}")
    for goal in [*plan.goals, *(str(number + 1) for number in range(len(plan.specimens)))]:
        lines.append(f"FILES_{goal} := {paths(plan.files_of(goal))}")
    for job in plan.jobs:
        # Only a rule with a pattern makes several files in one run, in every version of make.
        outputs = paths(job.outputs)
        targets = outputs.replace("$(OUT)", "%") if len(job.outputs) > 1 else outputs
        lines += [
            f"{targets}: $(PLAN)/{job.name}.args {paths(job.sources)}",
            f"\t@$(AECLI) run $(PLAN) --job {job.name}",
        ]
    return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class SnakemakeRule:
    """The jobs of one kind. The wildcard `key` tells them apart."""

    name: str
    plan: Plan
    jobs: dict[str, Job]  # by key

    @property
    def first(self) -> Job:
        return next(iter(self.jobs.values()))

    @property
    def keys(self) -> str:
        return "|".join(map(re.escape, self.jobs))

    @property
    def outputs(self) -> list[str]:
        return [(self.plan.results / pattern).as_posix() for pattern in self.first.patterns]

    def inputs(self, wildcards: dict[str, str]) -> list[str]:
        job = self.jobs[wildcards.get("key", "")]
        results = [self.plan.results / file for file in job.sources]
        return [path.as_posix() for path in (self.plan.arguments_file(job), *results)]

    def job(self, wildcards: dict[str, str]) -> str:
        return self.jobs[wildcards.get("key", "")].name


def snakemake_rules(plan: Plan) -> list[SnakemakeRule]:
    by_rule: dict[str, dict[str, Job]] = {}
    for job in plan.jobs:
        by_rule.setdefault(job.rule, {})[job.key] = job
    return [SnakemakeRule(name, plan, jobs) for name, jobs in by_rule.items()]
