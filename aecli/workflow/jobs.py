"""The arguments of each job of a study.

The rules name only files that aecli names itself. Whatever comes from the user (paths, specimens,
settings) reaches a job through its arguments file, so no shell or make ever interprets it. That
file also notes all that the job's result depends on, and so changes exactly when the job is stale.
"""

import json
import re
import shlex
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from aecli.errors import AecliError
from aecli.records.meta import Stage
from aecli.settings.base import Settings


@dataclass(frozen=True)
class Specimen:
    name: str
    files: Sequence[Path]
    loads: Sequence[Path]
    labels: Mapping[str, str]
    stages: Sequence[Stage]


@dataclass(frozen=True)
class Study:
    specimens: Sequence[Specimen]
    manifest: Path
    stages: Path | None
    config: Path | None
    settings: Mapping[str, Settings]  # by command
    target: str
    models: Sequence[str]
    splits: Sequence[str]


def file_names(specimens: Iterable[str]) -> dict[str, str]:
    """A name for each specimen's files that is safe in make, a shell and any file system."""
    specimens = list(specimens)
    folded = Counter(name.casefold() for name in specimens)

    def safe(name: str) -> str:
        plain = re.sub(r"[^A-Za-z0-9_.-]+|^[.-]", "_", name)[:60]
        if plain == name and folded[name.casefold()] == 1:
            return name
        return f"{plain}-{zlib.crc32(name.encode()):08x}"

    return {name: safe(name) for name in specimens}


def job_arguments(study: Study) -> dict[str, str]:
    """The text of every arguments file, by its path without the ending."""
    names = file_names(specimen.name for specimen in study.specimens)

    def job(command: str, *arguments: object, depends_on: object = None) -> str:
        config = ("--config", study.config) if study.config else ()
        noted = json.dumps([_changed(study.settings[command]), depends_on], default=str)
        return f"{shlex.join(map(str, (*arguments, *config)))}\n# {noted}\n"

    everyone, target = sorted(names.values()), f"--target={study.target}"
    jobs = {command: job(command) for command in ("detect-hits", "extract", "evaluate")}
    for command in ("select", "train-svm", "train-mlp", "train-cnn"):
        jobs[command] = job(command, target, depends_on=everyone)
    for each in study.specimens:
        stages = ("--stages", study.stages) if each.stages else ()
        jobs[f"acquire/{names[each.name]}"] = job(
            "acquire", *each.files, f"--specimen={each.name}", depends_on=_stamps(each.files)
        )
        about = [each.labels, each.stages, _stamps(path for path in each.loads if path.exists())]
        jobs[f"label/{names[each.name]}"] = job(
            "label", "--manifest", study.manifest, *stages, depends_on=about
        )
    return jobs | {"report": f"# {json.dumps([study.splits, study.models])}\n"}


def _changed(settings: Settings) -> dict[str, Any]:
    default = type(settings)()
    names = (declared.name for declared in fields(settings))
    return {n: getattr(settings, n) for n in names if getattr(settings, n) != getattr(default, n)}


def _stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """The name, size and time of each file, of its companions, and of the files in each folder."""
    files = set()
    for path in paths:
        if not path.exists():
            raise AecliError(f"lists {path}, which does not exist", "Correct that row's file")
        if path.is_dir():
            files |= set(path.iterdir())
        elif path.suffix.lower() in (".tradb", ".pridb", ".dta"):
            companion = re.compile(re.escape(path.stem) + r"(__\d+)?\.(tradb|pridb|dta)", re.I)
            files |= {other for other in path.parent.iterdir() if companion.fullmatch(other.name)}
        else:
            files.add(path)
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files)]
