"""The arguments of each job of a study.

The rules name only files that aecli names itself. Whatever comes from the user (paths, specimens,
settings) reaches a job through its arguments file, so no shell or make ever interprets it. That
file also notes all that the job's result depends on, and so changes exactly when the job is stale.
"""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from aecli import __version__
from aecli.errors import AecliError
from aecli.settings.models import MODELS
from aecli.workflow.study import Study, file_names


def job_arguments(study: Study) -> dict[str, str]:
    """The text of every arguments file, by its path without the ending."""
    names = file_names(specimen.name for specimen in study.specimens)

    def job(command: str, *arguments: object, depends_on: object = None) -> str:
        config = ("--config", study.config) if study.config else ()
        noted = json.dumps(
            [__version__, study.settings[command].changed(), depends_on], default=str
        )
        return f"{shlex.join(map(str, (*arguments, *config)))}\n# {noted}\n"

    # A job that loses an input, such as a specimen or the filter, is stale though no file is newer.
    filtered = "filter" in study.optional_steps
    everyone = [sorted(names.values()), filtered]
    located = sorted(each.name for each in study.specimens if each.sensors)
    jobs = {command: job(command) for command in ("detect-hits", "filter", "evaluate")} | {
        "extract": job("extract", depends_on=filtered),
        "cluster": job("cluster", depends_on=everyone),
        "summarize": job("summarize", *_flags(by=study.by), depends_on=[everyone, located]),
        "report": f"# {json.dumps([study.splits, study.models])}\n",
    }
    if study.target:
        learnt = _flags(target=study.target, task=study.task)
        for command in ("select", *(f"train-{kind}" for kind in MODELS)):
            jobs[command] = job(command, *learnt, depends_on=everyone)

    of_locate = [v for v in study.settings["locate"].changed().values() if isinstance(v, Path)]
    for each in study.specimens:
        name = names[each.name]
        jobs[f"acquire/{name}"] = job(
            "acquire", *each.files, *_flags(specimen=each.name), depends_on=_stamps(each.files)
        )
        tables = _flags(manifest=study.manifest, stages=study.stages if each.stages else None)
        about = [each.labels, each.stages, _stamps(path for path in each.loads if path.exists())]
        jobs[f"label/{name}"] = job("label", *tables, depends_on=about)
        if each.sensors:
            stamps = _stamps([each.sensors, *of_locate])
            jobs[f"locate/{name}"] = job(
                "locate", *_flags(sensors=each.sensors), depends_on=[filtered, stamps]
            )
    return jobs


def _flags(**values: object) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value]


def _stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """The name, size and time of each file, of its companions, and of the files in each folder."""
    files = set()
    for path in paths:
        if not path.exists():
            raise AecliError(f"the study lists {path}, which does not exist", "Correct that path")
        if path.is_dir():
            files |= set(path.iterdir())
        elif path.suffix.lower() in (".tradb", ".pridb", ".dta"):
            companion = re.compile(re.escape(path.stem) + r"(__\d+)?\.(tradb|pridb|dta)", re.I)
            files |= {other for other in path.parent.iterdir() if companion.fullmatch(other.name)}
        else:
            files.add(path)
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files)]
