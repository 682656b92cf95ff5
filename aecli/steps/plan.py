"""`plan`: a manifest and a config to the arguments files of a study's jobs."""

from dataclasses import dataclass
from pathlib import Path

from aecli.errors import AecliError, FileName, concerning
from aecli.settings.models import MODELS
from aecli.settings.study import StudySettings
from aecli.steps.study import read_study
from aecli.store.atomic import replacing
from aecli.workflow.jobs import job_arguments
from aecli.workflow.leftovers import set_aside_leftovers
from aecli.workflow.study import file_names


@dataclass(frozen=True)
class Plan:
    specimens: list[str]  # as they appear in file names
    located: list[str]  # those with sensors
    optional_steps: list[str]  # filter, cluster
    runs: list[str]  # a split and a model each: specimen-svm
    waveform_models: list[str]  # the kinds of model that read hits, not features


def plan(output: FileName, config: FileName | None, settings: StudySettings) -> Plan:
    """Write the arguments of each job into the folder `output`, touching only those that changed.

    All tables of `config` are checked now, so that a slip does not wait for its job to fail.
    """
    study = read_study(None if config is None else Path(config).resolve(), settings)
    if "filter" in study.optional_steps:
        _require_rule_for_filter()
    with concerning(study.manifest):
        jobs = job_arguments(study)
    names = file_names(each.name for each in study.specimens)
    set_aside_leftovers(Path(output), names.values())
    for name, text in jobs.items():
        path = Path(output, f"{name}.args")
        if not (path.is_file() and path.read_bytes() == text.encode()):
            with replacing(path) as partial:
                partial.write_bytes(text.encode())
    return Plan(
        specimens=list(names.values()),
        located=[names[each.name] for each in study.specimens if each.sensors],
        optional_steps=list(study.optional_steps),
        runs=list(dict.fromkeys(f"{s}-{model}" for s in study.splits for model in study.models)),
        waveform_models=[kind for kind, entry in MODELS.items() if entry.reads == "hits"],
    )


def _require_rule_for_filter() -> None:
    """Rules from an older `init` would pass over the filter without a word."""
    for path in filter(Path.is_file, (Path("Makefile"), Path("Snakefile"))):
        if b"extract @" in (rules := path.read_bytes()) and b"filter @" not in rules:
            raise AecliError("has no rule for [filter]", "Renew it with aecli init . --force", path)
