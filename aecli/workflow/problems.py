"""What went wrong in a study's jobs, told in the study's own terms: cells and config keys.

A job that fails leaves a record beside its arguments file. A run can thus end with one list of all
problems, even if another program ran the jobs on several machines.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import Any, get_args

import msgspec

from aecli.errors import MAKE_IT_AGAIN, AecliError, listing
from aecli.settings.base import item_type
from aecli.settings.cells import IN_A_STUDY, settings_of
from aecli.settings.commands import CHAIN, OF_A_SPECIMEN, settings_class
from aecli.store.atomic import is_out_of_room, replacing
from aecli.workflow.plan import Job, Plan

# A flag, perhaps after its command, and the word that may be its value.
_FLAG = re.compile(
    r"(?<![^\s(])(?:aecli (?P<command>[a-z-]+) )?--(?P<name>[a-z][a-z0-9-]*)(?P<next> [^\s,;]+)?"
)
_VALUE = re.compile(r"""[-+−]?\d|['"]|[A-Z]+\b|\w+=""")
_OF_THE_STUDY = {"by": "by", "target": "target", "task": "task", "split": "splits"}
# The cell to look at when a remedy names no setting.
_CELL_OF = {
    "acquire": "file",
    "label": "load",
    "locate": "sensors",
    "filter": "filter.keep",
}
_WIDTH = 100


@dataclass(frozen=True)
class Problem:
    file: str
    finding: str
    remedy: str

    @classmethod
    def of(cls, error: AecliError, job: Job) -> "Problem":
        finding, remedy = (in_study_terms(t, job.command) for t in (error.finding, error.remedy))
        if str(error.file) in job.sources and error.remedy.startswith(MAKE_IT_AGAIN):
            remedy = "Delete this file from the results, and the next run will make it again"
        elif (finding, remedy) == (error.finding, error.remedy) and not is_out_of_room(error):
            remedy = f"{remedy.rstrip('.')}. {_where_to_look(job)}"
        return cls(str(error.file or ""), finding.rstrip("."), remedy.rstrip("."))


def in_study_terms(text: str, command: str) -> str:
    """A message of `command`, with each flag replaced by its manifest column or config key."""

    def replaced(found: re.Match[str]) -> str:
        key, following = found["name"].replace("-", "_"), found["next"] or ""
        for step in filter(CHAIN.__contains__, [found["command"], command, *OF_A_SPECIMEN]):
            declared = {each.name: each for each in fields(settings_class(step))}
            if setting := declared.get(key, declared.get(key.removeprefix("no_"))):
                return _setting_text(step, setting, key == setting.name, following)
        return found[0]

    # One cell holds all the values of a flag that repeats.
    return _FLAG.sub(replaced, re.sub(r"(?<=\)) --unit ", "; ", text))


def _setting_text(step: str, setting: Field[Any], turned_on: bool, following: str) -> str:
    key, kind = setting.name, item_type(setting.type)
    if instead := IN_A_STUDY.get(f"{step}.{key}"):
        return instead + following
    if step in OF_A_SPECIMEN and key in settings_of(step):
        name = f"{step}.{key}"
    elif key in _OF_THE_STUDY:
        name = f"[study] {_OF_THE_STUDY[key]}"
    else:  # in a study, a model's features come from the selection
        name = f"[{'select' if key == 'features' and step.startswith('train-') else step}] {key}"
    if kind is bool:
        return f"{name} = {str(turned_on).lower()}{following}"
    is_value = _VALUE.match(following[1:]) or following[1:].rstrip(".)") in get_args(kind)
    return name + (f" ={following}" if is_value else following)


def _where_to_look(job: Job) -> str:
    if not job.specimen:
        table = job.command if job.command in CHAIN else "study"
        return f"See [{table}] in the config, or the column exclude"
    if cell := _CELL_OF.get(job.command):
        return f"See its cell under {cell}"
    return f"See [{job.command}] in the config"


def _record(plan: Plan, job: Job) -> Path:
    return Path(plan.folder, f"{job.name}.problem")


def note_problem(plan: Plan, job: Job, problem: Problem | None) -> None:
    if problem:
        with replacing(_record(plan, job)) as partial:
            partial.write_bytes(msgspec.json.encode(problem))
    else:
        _record(plan, job).unlink(missing_ok=True)


def noted_problem(plan: Plan, job: Job) -> Problem | None:
    try:
        return msgspec.json.decode(_record(plan, job).read_bytes(), type=Problem)
    except (OSError, msgspec.DecodeError):
        return None


def noted_failures(plan: Plan) -> list[Job]:
    """The stale jobs whose last run failed, except those that wait for another such job."""
    failed: list[Job] = []
    waiting: set[str] = set()
    for job in plan.stale_jobs(list(plan.goals)):
        if waiting.intersection(job.sources):
            waiting.update(job.outputs)
        elif noted_problem(plan, job):
            waiting.update(job.outputs)
            failed.append(job)
    return failed


def problem_list(plan: Plan, failed: Sequence[Job]) -> Iterator[str]:
    """The lines that end a run in which these jobs failed. Equal problems are listed once."""
    alike: dict[tuple[str, str, str], list[tuple[Job, Problem]]] = {}
    for job in failed:
        if problem := noted_problem(plan, job):
            key = job.command, problem.finding, problem.remedy
            alike.setdefault(key, []).append((job, problem))
    if not alike:
        return
    yield ""
    yield f"{len(alike)} problem{'s' * (len(alike) > 1)} to mend:"
    for (command, finding, remedy), ((job, problem), *others) in alike.items():
        names = [each.specimen or "" for each in (job, *(other for other, _ in others))]
        yield ""
        yield from _wrapped(f"{listing(filter(None, names), 1000) or 'The study'}, at {command}:")
        where = f"{_short(problem.file, plan)}: " if problem.file else ""
        yield from _wrapped(f"{where}{finding}.", "  ")
        yield from _wrapped(f"{remedy}.", "  ")
    manifest, config = Path(plan.manifest).name, Path(plan.config or "aecli.toml").name
    yield ""
    yield from _wrapped(
        f"A name like label.clock_offset_s is a column of {manifest}: add it, and fill in that "
        f"specimen's cell. To set it for all specimens, put clock_offset_s under [label] in "
        f"{config}. "
        "To leave a specimen out, write why in the column exclude. Then run the study again. "
        f"The details are in {plan.results / 'logs'}."
    )


def _short(file: str, plan: Plan) -> str:
    """A user's file as the manifest names it."""
    folder = Path(plan.manifest).parent
    return str(Path(file).relative_to(folder)) if Path(file).is_relative_to(folder) else file


def _wrapped(text: str, indent: str = "") -> list[str]:
    width = _WIDTH - len(indent)
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return [indent + line for line in lines]
