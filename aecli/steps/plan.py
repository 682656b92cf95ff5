"""`plan`: a manifest and a config to the arguments files of a study's jobs."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from aecli.errors import AecliError, FileName, UsageError, concerning, listing
from aecli.records.meta import Stage
from aecli.records.signals import HitSource
from aecli.settings.acquire import AcquireSettings
from aecli.settings.base import Settings
from aecli.settings.commands import CHAIN, settings_class
from aecli.settings.config import load_settings
from aecli.settings.evaluate import EvaluateSettings
from aecli.settings.label import LabelSettings
from aecli.settings.study import StudySettings
from aecli.sources.manifest import ManifestRow, read_manifest, read_stages
from aecli.sources.registry import READERS, find_inputs
from aecli.store.atomic import replacing
from aecli.workflow.jobs import Specimen, Study, file_names, job_arguments
from aecli.workflow.leftovers import set_aside_leftovers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    specimens: list[str]  # as they appear in file names
    runs: list[str]  # a split and a model each: specimen-svm


def plan(output: FileName, config: FileName | None, settings: StudySettings) -> Plan:
    """Write the arguments of each job into the folder `output`, touching only those that changed.

    All tables of `config` are checked now, so that a slip does not wait for its job to fail.
    """
    config = None if config is None else Path(config).resolve()
    by_command = {name: load_settings(settings_class(name), name, config) for name in CHAIN}
    folder = config.parent if config else Path()
    manifest = (settings.manifest or folder / "manifest.csv").resolve()
    label = load_settings(LabelSettings, "label", config)
    stages = settings.stages or label.stages
    if stages is None and manifest.with_name("stages.csv").is_file():
        stages = manifest.with_name("stages.csv")
    specimens = _specimens(manifest, stages, label)

    learners = [f"train-{model}" for model in settings.models]
    target = settings.target or _agreed("target", ["select", *learners], by_command, config)
    if target is None:
        labels = listing(dict.fromkeys([*specimens[0].labels, "stage"]))
        remedy = f"Set target under [study], or run make TARGET=NAME, with one of {labels}"
        raise UsageError("the study has no target", remedy, config or manifest)
    unstaged = [each.name for each in specimens if not each.stages]
    if stages and unstaged and target.casefold() == "stage":
        remedy = "Add their stages, or take them out of the manifest"
        raise AecliError(f"has no stages for {listing(unstaged)}", remedy, stages)
    for name in learners:
        if getattr(by_command[name], "features", None):
            finding = f"[{name}] names features, but in a study they come from the selection"
            raise UsageError(finding, "Move them to [select]", config)
    if label.figure or label.load:
        finding = "[label] names one figure or load curve, but a study has many specimens"
        raise UsageError(finding, "Give that flag to aecli label, for one specimen", config)
    split = None if settings.splits else _agreed("split", ["select", *learners], by_command, config)
    splits = settings.splits or (split or "specimen",)
    if "none" in splits and not load_settings(EvaluateSettings, "evaluate", config).folds:
        finding = "with the split 'none', a study has no hits left to score"
        raise UsageError(finding, "Choose another split, or set folds under [evaluate]", config)
    models = _models(settings, specimens[0], load_settings(AcquireSettings, "acquire", config))

    stages = stages and stages.resolve()
    study = Study(specimens, manifest, stages, config, by_command, target, models, splits)
    with concerning(manifest):
        jobs = job_arguments(study)
    names = list(file_names(each.name for each in specimens).values())
    set_aside_leftovers(Path(output), names)
    for name, text in jobs.items():
        path = Path(output, f"{name}.args")
        if not (path.is_file() and path.read_bytes() == text.encode()):
            with replacing(path) as partial:
                partial.write_bytes(text.encode())
    runs = dict.fromkeys(f"{split}-{model}" for split in splits for model in models)
    return Plan(names, list(runs))


def _specimens(manifest: Path, stages: Path | None, settings: LabelSettings) -> list[Specimen]:
    rows: dict[str, list[ManifestRow]] = defaultdict(list)
    intervals: dict[str, list[Stage]] = defaultdict(list)
    for row in read_manifest(manifest, settings):
        rows[row.specimen].append(row)
    for stage in read_stages(stages, settings) if stages else ():
        intervals[stage.specimen].append(stage)
    specimens = []
    for name, own in rows.items():
        if not (files := [row.file for row in own if row.file]):
            raise AecliError(f"specimen {name} has no file", "Fill in its file", manifest)
        loads = [row.load for row in own if row.load]
        labels = {key: value for row in own for key, value in row.labels.items()}
        specimens.append(Specimen(name, files, loads, labels, intervals[name]))
    return specimens


def _models(settings: StudySettings, first: Specimen, acquire: AcquireSettings) -> list[str]:
    """The models asked for, less a CNN that would keep a study of hit tables from its report."""
    others: list[str] = [model for model in settings.models if model != "cnn"]
    if not settings.models:
        raise UsageError("the study has no models", "Name some of svm, mlp and cnn")
    if others and "cnn" in settings.models and _is_hit_table(first.files[0], acquire):
        log.info("The CNN is left out, as hit tables have no waveforms.")
        return others
    return list(settings.models)


def _is_hit_table(path: Path, settings: AcquireSettings) -> bool:
    if not path.is_file() or (found := find_inputs([path], settings)[0]).reader != READERS["text"]:
        return False
    source = found.open(settings)
    return isinstance(source, HitSource) and all(
        hits.waveforms is None for hits in islice(source.batches, 1)
    )


def _agreed(
    key: str, commands: list[str], by_command: dict[str, Settings], config: Path | None
) -> str | None:
    """The value that the tables of `commands` give `key`, if any does."""
    values: set[str] = {getattr(by_command[name], key) for name in commands} - {None}
    if len(values) > 1:
        finding = f"its tables give {key} as {listing(sorted(values))}"
        raise UsageError(finding, "Set it once, under [study]", config)
    return min(values, default=None)
