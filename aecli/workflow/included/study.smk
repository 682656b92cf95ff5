# What a study's Snakefile includes. It plans the study, and makes a rule of each kind of job.

import sys

import aecli
from aecli.cli.study_runner import list_noted_problems
from aecli.workflow.rules import snakemake_rules

OUT = config.get("out", "results")
AECLI = [sys.executable, "-m", "aecli"]

try:
    overrides = {key: str(config[key]) for key in ("target", "by", "task") if key in config}
    overrides |= {key: config[key].split(",") for key in ("models", "splits") if key in config}
    if "clusters" in config:
        overrides["clusters"] = str(config["clusters"]).lower() in ("yes", "true")
    settings = aecli.load_settings(aecli.StudySettings, "study", "aecli.toml", **overrides)
    PLAN = aecli.plan(f"{OUT}/plan", "aecli.toml", settings)
except aecli.AecliError as error:
    sys.exit(f"Error: {error}")

GOALS = {goal: [f"{OUT}/{file}" for file in files] for goal, files in PLAN.goals.items()}
ALL = GOALS.pop("all")  # Snakemake takes its default rule from the including file alone

for goal, files in GOALS.items():

    rule:
        name: goal
        input:
            files,


for each in snakemake_rules(PLAN):

    rule:
        name: each.name
        # On a cluster, one job takes a specimen through all its steps.
        group: "specimen" if each.first.specimen else None
        threads: each.first.needs.threads
        resources:
            mem_mb=each.first.needs.memory_mb,
            runtime=each.first.needs.minutes,
        wildcard_constraints:
            key=each.keys or ".*",
        input:
            each.inputs,
        output:
            each.outputs,
        params:
            job=each.job,
        shell:
            "{AECLI:q} run {PLAN.folder:q} --job {params.job}"


onerror:
    list_noted_problems(PLAN)
