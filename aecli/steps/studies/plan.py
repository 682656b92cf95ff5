"""`plan`: turns a manifest and a config into a study's jobs, their arguments and their rules."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path

from aecli.errors import FileName, listing
from aecli.records.spellings import file_stem
from aecli.settings.commands import OF_A_SPECIMEN
from aecli.settings.study import StudySettings
from aecli.steps.studies.reading import read_study
from aecli.store.atomic import replacing
from aecli.workflow.jobs import Graph
from aecli.workflow.plan import Plan
from aecli.workflow.rules import make_rules

log = logging.getLogger(__name__)


def plan(output: FileName, config: FileName | None, settings: StudySettings) -> Plan:
    """Write a study's plan into the folder `output`, touching only the files that change.

    The manifest and all tables of `config` are checked now, so that a mistake shows before any job
    runs.
    """
    study = read_study(None if config is None else Path(config).resolve(), settings)
    graph = Graph(study)
    planned = Plan(
        graph.jobs, graph.goals, str(study.manifest), str(study.config or ""), folder=str(output)
    )
    _set_aside_leftovers(planned, graph.arguments)
    contents = {f"{name}.args": text.encode() for name, text in graph.arguments.items()}
    contents |= {"jobs.json": planned.encoded(), "rules.mk": make_rules(planned).encode()}
    for name, content in contents.items():
        path = Path(output, name)
        if not (path.is_file() and path.read_bytes() == content):
            with replacing(path) as partial:
                partial.write_bytes(content)
    return planned


def _set_aside_leftovers(planned: Plan, arguments: Mapping[str, str]) -> None:
    """When a specimen changes, move away the outdated results that `make` would not renew.

    The arguments files of earlier plans tell which results are aecli's.
    """
    folder = Path(planned.folder)
    earlier = {}
    for path in folder.rglob("*.args"):
        name = path.relative_to(folder).as_posix().removesuffix(".args")
        earlier[name] = path.read_bytes().decode(errors="replace")  # a damaged one is written anew
    of_specimens = {name for name in {*earlier, *arguments} if name.split("/")[0] in OF_A_SPECIMEN}
    if all(earlier.get(name) == arguments.get(name) for name in of_specimens):
        return
    changed = [job for job in planned.jobs if earlier.get(job.name) != arguments[job.name]]
    outdated = set(planned.with_dependants(changed))
    outdated -= {job.name for job in planned.needed_jobs(["all"])}
    leftovers = []
    for name in sorted(name for name in earlier if name in outdated or name not in arguments):
        words = shlex.split(earlier[name], comments=True)
        leftovers += [after for word, after in pairwise(words) if word == "-o"]
        if name.startswith("acquire/"):
            leftovers += _figures(planned, words)
    if moved := planned.set_aside(leftovers):
        log.info(f"These results are out of date, and are moved to removed/: {listing(moved)}.")
    for name in earlier.keys() - arguments.keys():
        (folder / f"{name}.args").unlink(missing_ok=True)


def _figures(planned: Plan, words: Sequence[str]) -> list[str]:
    """The figures of the specimen that these arguments of `acquire` name."""
    names = (word.partition("=")[2] for word in words if word.startswith("--specimen="))
    paths = (planned.results.glob(f"figures/{file_stem(name)}-*.*") for name in names)
    return [f"figures/{path.name}" for path in chain(*paths)]
