"""A study, and the graph of its jobs. A new step joins a study here, and nowhere else.

Jobs run in the folder of the results, and the rules name only the files that aecli makes there.
Whatever comes from the user (paths, specimens, settings) reaches a job through its arguments file,
so no shell or make ever interprets it. That file also records everything else that the job's result
depends on. It therefore changes exactly when the job must run again.
"""

import json
import re
import shlex
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from aecli import __version__
from aecli.records.meta import Stage
from aecli.settings.base import Settings, flag
from aecli.settings.cells import Cells, settings_of
from aecli.settings.commands import MODELS
from aecli.workflow.plan import Job, Needs, left_out_flag

# The folder of each step's file for a specimen.
_SPECIMEN_FOLDERS = {
    "acquire": "acquired",
    "detect-hits": "hits",
    "label": "labelled",
    "filter": "filtered",
    "extract": "features",
    "locate": "events",
    "moment-tensors": "tensors",
}
_GOALS = ("all", "summary", "clusters", "labelled", "features", "events", "view")
_SELECTION = "selections/{key}.h5"
_VIEW = "views/{key}.html"
# The resources that each rule requests on a computing cluster. Other rules get `Needs()`.
_NEEDS = {
    "detect_hits": Needs(threads=2),
    "extract": Needs(threads=2),
    "locate": Needs(threads=2),
    "summarize": Needs(memory_mb=4000),
    "write_view": Needs(memory_mb=4000),
    "cluster_hits": Needs(threads=2, memory_mb=4000),
    "select": Needs(threads=2, memory_mb=4000),
    "train_on_features": Needs(threads=2, memory_mb=4000, minutes=120),
    "train_on_waveforms": Needs(threads=8, memory_mb=8000, minutes=480),
    "evaluate": Needs(threads=2, memory_mb=4000, minutes=120),
}


@dataclass(frozen=True)
class StudySpecimen:
    name: str
    files: Sequence[Path]
    loads: Sequence[Path]
    labels: Mapping[str, str]
    stages: Sequence[Stage]
    sensors: Path | None  # with them, its events are located
    cells: Cells  # its own settings, as the flags of each step
    settings: Mapping[str, Settings]  # by step: the config's, changed by its cells


@dataclass(frozen=True)
class Study:
    specimens: Sequence[StudySpecimen]
    excluded: Mapping[str, str]  # the reason, by specimen
    manifest: Path
    stages: Path | None
    config: Path | None
    settings: Mapping[str, Settings]  # by command
    by: str | None  # the label whose groups the study report compares
    target: str | None
    task: str | None
    models: Sequence[str]  # none without a target
    splits: Sequence[str]
    moment_tensors: bool  # whether they are fitted to the located events
    clusters: bool  # whether the goal `all` includes them


def _file_name(specimen: str, has_twin: bool) -> str:
    """A name for a specimen's files that is safe in make, a shell and any file system.

    A twin is another specimen whose name differs only in case.
    """
    plain = re.sub(r"[^A-Za-z0-9_.-]+|^[.-]", "_", specimen)[:60]
    if plain == specimen and not has_twin:
        return specimen
    return f"{plain}-{zlib.crc32(specimen.encode()):08x}"


class Graph:
    """A study's jobs, each after those that it needs, and the files that each goal asks for."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._left_out = [left_out_flag(name, why) for name, why in study.excluded.items()]
        self.jobs: list[Job] = []
        self.arguments: dict[str, str] = {}  # the text of each job's arguments file, by its name
        self.goals: dict[str, list[str]] = {goal: [] for goal in _GOALS}
        folded = Counter(each.name.casefold() for each in study.specimens)
        for each in study.specimens:
            self._add_specimen(each, _file_name(each.name, folded[each.name.casefold()] > 1))
        self._add_summary()  # the longest of these jobs starts first
        self._add_views()
        self._add_clusters()
        self._add_models()

    def _add_specimen(self, specimen: StudySpecimen, key: str) -> None:
        study = self._study

        def step(rule: str, command: str, source: str | None, **more: Any) -> str:
            inputs = [source] if source else []
            output = f"{_SPECIMEN_FOLDERS[command]}/{{key}}.h5"
            return self._add(rule, command, inputs, output, key=key, specimen=specimen, **more)

        raw = [*specimen.files, *_flags(specimen=specimen.name)]
        acquired = step("acquire", "acquire", None, given=raw, reads=specimen.files)
        hits = step("detect_hits", "detect-hits", acquired)
        tables = _flags(manifest=study.manifest, stages=study.stages if specimen.stages else None)
        row = [specimen.labels, specimen.stages, specimen.loads]
        hits = step("label", "label", hits, given=tables, reads=specimen.loads, row=row)
        if specimen.settings["filter"].changed():
            hits = step("filter_hits", "filter", hits)
        self.goals["labelled"].append(hits)
        self.goals["features"].append(step("extract", "extract", hits))
        if specimen.sensors:
            sensors, reads = _flags(sensors=specimen.sensors), [specimen.sensors]
            events = step("locate", "locate", hits, given=sensors, reads=reads)
            if study.moment_tensors:
                events = step("moment_tensors", "moment-tensors", events)
            self.goals["events"].append(events)

    def _add_views(self) -> None:
        """The pages show hits, not features, so that a selection can be pasted into filter.keep."""
        page, labelled = partial(self._add, "write_view", "view"), self.goals["labelled"]
        self.goals["view"] = [
            page([file], _VIEW, key=f"{kind}/{Path(file).stem}")
            for kind, files in (("hits", labelled), ("events", self.goals["events"]))
            for file in files
        ]
        self.goals["view"].append(
            page(labelled, _VIEW, key="study", given=self._left_out, skips_failed=True)
        )

    def _add_summary(self) -> None:
        study = self._study
        data = [*self.goals["features"], *self.goals["events"]]
        pages = _flags(report="study.html", figures="figures", views="views")
        summary = self._add(
            "summarize",
            "summarize",
            data,
            "summary.h5",
            "study.html",
            given=[*_flags(by=study.by), *pages, *self._left_out],
            skips_failed=True,
        )
        table = self._add("export_summary", "export", [summary], "summary.csv")
        self.goals["summary"] += [*data, summary, "study.html", table]
        self.goals["all"] += self.goals["summary"]

    def _add_clusters(self) -> None:
        data = [*self.goals["features"], *self.goals["labelled"]]
        clusters = self._add("cluster_hits", "cluster", data, "clusters.h5")
        kind = _flags(kind="clusters")
        figure = self._add("plot_clusters", "plot", [clusters], "clusters.pdf", given=kind)
        self.goals["clusters"] += [clusters, figure]
        self.goals["all"] += self.goals["clusters"] * self._study.clusters

    def _add_models(self) -> None:
        study, evaluations = self._study, []
        for split in study.splits:
            learnt = _flags(target=study.target, task=study.task, split=split)
            if any(MODELS[kind].reads == "features" for kind in study.models):
                features = self.goals["features"]
                self._add("select", "select", features, _SELECTION, key=split, given=learnt)
            evaluations += [self._add_model(kind, split, learnt) for kind in study.models]
        if evaluations:
            self._add_page("write_report", evaluations, "report.html")

    def _add_model(self, kind: str, split: str, learnt: list[str]) -> str:
        run = f"{split}-{kind}"
        if MODELS[kind].reads == "features":
            rule, data = "train_on_features", self.goals["features"]
            after = [_SELECTION.format(key=split)]
            learnt = learnt + _flags(selection=after[0])
        else:
            rule, data, after = "train_on_waveforms", self.goals["labelled"], []
        model = self._add(
            rule, f"train-{kind}", data, "models/{key}.h5", key=run, given=learnt, after=after
        )
        scores = self._add("evaluate", "evaluate", [model, *data], "evaluations/{key}.h5", key=run)
        self._add_page("write_page", [scores], "evaluations/{key}.html", run)
        return scores

    def _add_page(self, rule: str, evaluations: list[str], output: str, key: str = "") -> None:
        page = self._add(rule, "report", evaluations, output, key=key, given=self._left_out)
        self.goals["all"].append(page)

    def _add(
        self,
        rule: str,
        command: str,
        inputs: Sequence[str],
        *outputs: str,
        key: str = "",
        specimen: StudySpecimen | None = None,
        given: Sequence[object] = (),
        after: Sequence[str] = (),
        reads: Sequence[Path] = (),
        row: object = None,
        skips_failed: bool = False,
    ) -> str:
        """Add a job, and return the file that it writes with `-o`: the first of `outputs`.

        `given` are its arguments other than the inputs and the config. `after` are the results that
        those arguments name. The job also depends on the user's files in `reads`, and on `row`,
        which holds its values from the manifest.
        """
        study = self._study
        job = Job(
            rule=rule,
            command=command,
            key=key,
            inputs=list(inputs),
            after=list(after),
            patterns=list(outputs),
            specimen=specimen.name if specimen else None,
            skips_failed=skips_failed,
            needs=_NEEDS.get(rule, Needs()),
        )
        words, changed = [*given, "-o", job.outputs[0]], {}
        if settings := (specimen.settings if specimen else study.settings).get(command):
            changed = settings.changed()
            words += _flags(config=study.config)
            words += _own_flags(specimen, command) if specimen else []
        if command == "locate":
            reads = [*reads, *(value for value in changed.values() if isinstance(value, Path))]
        # The inputs are recorded too, so that a job runs again when a specimen is removed.
        noted = json.dumps([__version__, changed, job.inputs, row, _stamps(reads)], default=str)
        self.jobs.append(job)
        self.arguments[job.name] = f"{shlex.join(map(str, words))}\n# {noted}\n"
        return job.outputs[0]


def _flags(**values: object) -> list[str]:
    return [f"{flag(name)}={value}" for name, value in values.items() if value]


def _own_flags(specimen: StudySpecimen, step: str) -> list[str]:
    """The flags that give a step the specimen's own settings."""
    flags = []
    for name, value in sorted(specimen.cells.get(step, {}).items()):
        if isinstance(value, bool):
            flags.append(flag(name if value else f"no_{name}"))
        elif isinstance(value, dict):
            flags += [f"{flag(name)}={key}={item}" for key, item in value.items()]
        elif settings_of(step)[name].metadata["repeats"]:
            flags += [f"{flag(name)}={item}" for item in value]
        elif isinstance(value, tuple):
            flags.append(f"{flag(name)}={','.join(map(str, value))}")
        else:
            flags.append(f"{flag(name)}={value}")
    return flags


def _stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """The name, size and time of each file, of its companions, and of the files in each folder."""
    files = set()
    for path in filter(Path.exists, paths):
        if path.is_dir():
            files |= set(path.iterdir())
        elif path.suffix.lower() in (".tradb", ".pridb", ".dta"):
            companion = re.compile(re.escape(path.stem) + r"(__\d+)?\.(tradb|pridb|dta)", re.I)
            files |= {other for other in path.parent.iterdir() if companion.fullmatch(other.name)}
        else:
            files.add(path)
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files)]
