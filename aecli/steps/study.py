"""Reading a study from its manifest and its config, and refusing one that could not end well."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from aecli.errors import AecliError, UsageError, listing, suggestion
from aecli.records.meta import Stage
from aecli.records.signals import HitSource
from aecli.records.spellings import specimen_key
from aecli.settings.acquire import AcquireSettings
from aecli.settings.base import Settings
from aecli.settings.commands import CHAIN, settings_class
from aecli.settings.config import load_settings
from aecli.settings.label import LabelSettings
from aecli.settings.models import MODELS
from aecli.settings.study import StudySettings
from aecli.sources.manifest import ManifestRow, read_manifest, read_stages
from aecli.sources.registry import READERS, find_inputs
from aecli.workflow.study import Specimen, Study

log = logging.getLogger(__name__)

_DIMENSIONS = ("diameter_mm", "area_mm2", "length_mm")


def read_study(config: Path | None, settings: StudySettings) -> Study:
    by_command = {name: load_settings(settings_class(name), name, config) for name in CHAIN}
    changed = {name: each.changed() for name, each in by_command.items()}
    label = load_settings(LabelSettings, "label", config)
    if label.figure or label.load:
        finding = "[label] names one figure or load curve, but a study has many specimens"
        raise UsageError(finding, "Give that flag to aecli label, for one specimen", config)

    manifest = settings.manifest or (config.parent if config else Path()) / "manifest.csv"
    manifest = manifest.resolve()
    stages = _stages_table(manifest, settings, label)
    specimens = _specimens(manifest, stages, label, changed["locate"].get("sensors"))
    _require_whole_geometry(specimens, changed["locate"], config or manifest)

    learners = ["select", *(f"train-{model}" for model in settings.models)]
    target = settings.target or _agreed("target", learners, by_command, config)
    split = None if settings.splits else _agreed("split", learners, by_command, config)
    splits, models = settings.splits or (split or "specimen",), list[str]()
    if target:
        _require_learnable(learners, changed, splits, config)
        unstaged = [each.name for each in specimens if not each.stages]
        if stages and unstaged and target.casefold() == "stage":
            remedy = "Add their stages, or take them out of the manifest"
            raise AecliError(f"has no stages for {listing(unstaged)}", remedy, stages)
        models = _models(settings, specimens[0], load_settings(AcquireSettings, "acquire", config))
    else:
        settings.refuse_unused(["task", "models", "splits"], "without a target")

    asked = {"filter": changed["filter"], "cluster": changed["cluster"] or settings.clusters}
    return Study(
        specimens=specimens,
        manifest=manifest,
        stages=stages,
        config=config,
        settings=by_command,
        by=_by(settings.by or changed["summarize"].get("by"), target, specimens, manifest),
        target=target,
        task=settings.task or _agreed("task", learners, by_command, config),
        models=models,
        splits=splits,
        optional_steps=[step for step, wanted in asked.items() if wanted],
    )


def _stages_table(manifest: Path, settings: StudySettings, label: LabelSettings) -> Path | None:
    if not settings.hand_stages:
        if label.stages:
            raise UsageError(
                "[label] names stages, but hand_stages is off", "Leave one of them out"
            )
        return None
    if named := settings.stages or label.stages:
        return named.resolve()
    return beside if (beside := manifest.with_name("stages.csv")).is_file() else None


def _specimens(
    manifest: Path, stages: Path | None, settings: LabelSettings, sensors: Path | None
) -> list[Specimen]:
    """`sensors` serves each specimen for which the manifest names none."""
    rows: dict[str, list[ManifestRow]] = defaultdict(list)
    intervals: dict[str, list[Stage]] = defaultdict(list)
    for row in read_manifest(manifest, settings):
        rows[row.specimen].append(row)
    for stage in read_stages(stages, settings) if stages else ():
        intervals[specimen_key(stage.specimen)].append(stage)
    specimens = []
    for name, own in rows.items():
        if not (files := [row.file for row in own if row.file]):
            raise AecliError(f"specimen {name} has no file", "Fill in its file", manifest)
        if len(named := {row.sensors for row in own if row.sensors}) > 1:
            raise AecliError(f"specimen {name} has two tables of sensors", "Name one", manifest)
        specimens.append(
            Specimen(
                name=name,
                files=files,
                loads=[row.load for row in own if row.load],
                labels={key: value for row in own for key, value in row.labels.items()},
                stages=intervals[specimen_key(name)],
                sensors=min(named, default=sensors),
            )
        )
    return specimens


def _require_whole_geometry(
    specimens: Sequence[Specimen], locate: Mapping[str, object], file: Path
) -> None:
    """Location needs both the sensors and a velocity."""
    has_sensors = any(each.sensors for each in specimens)
    if locate and not has_sensors:
        remedy = "Add a column sensors to the manifest, or set sensors under [locate]"
        raise UsageError("[locate] has settings, but no specimen has sensors", remedy, file)
    if has_sensors and not locate.keys() & {"velocity_m_s", "velocities", "calibration"}:
        remedy = "Set velocity_m_s, velocities or calibration under [locate]"
        raise UsageError("the study has sensors, but no velocity to locate with", remedy, file)


def _require_learnable(
    learners: Sequence[str],
    changed: Mapping[str, Mapping[str, object]],
    splits: Sequence[str],
    config: Path | None,
) -> None:
    for name in learners:
        if name != "select" and "features" in changed[name]:
            finding = f"[{name}] names features, but in a study they come from the selection"
            raise UsageError(finding, "Move them to [select]", config)
    if "none" in splits and "folds" not in changed["evaluate"]:
        finding = "with the split 'none', a study has no hits left to score"
        raise UsageError(finding, "Choose another split, or set folds under [evaluate]", config)


def _by(
    named: str | None, target: str | None, specimens: Sequence[Specimen], manifest: Path
) -> str | None:
    """The label `named`, or else the first that forms groups of specimens, the target first."""
    labels = list(dict.fromkeys(name for each in specimens for name in each.labels))
    if named:
        if labels and named.casefold() not in map(str.casefold, [*labels, "stage"]):
            raise UsageError(f"has no label '{named}'", suggestion(named, labels), manifest)
        return named
    for name in sorted(labels, key=lambda name: name != target):
        sizes = Counter(each.labels.get(name) for each in specimens if each.labels.get(name))
        if name not in _DIMENSIONS and 1 < len(sizes) <= sizes.total() / 2:
            return name
    return None


def _models(settings: StudySettings, first: Specimen, acquire: AcquireSettings) -> list[str]:
    """The models asked for, less those that would keep a study of hit tables from its report."""
    if not settings.models:
        raise UsageError("the study has no models", f"Name some of {listing(MODELS)}")
    on_features = [model for model in settings.models if MODELS[model].reads == "features"]
    others = [model for model in settings.models if model not in on_features]
    if on_features and others and _is_hit_table(first.files[0], acquire):
        log.info(f"The {listing(others).upper()} is left out, as hit tables have no waveforms.")
        return on_features
    return list(settings.models)


def _is_hit_table(path: Path, settings: AcquireSettings) -> bool:
    if not path.is_file() or (found := find_inputs([path], settings)[0]).reader != READERS["text"]:
        return False
    source = found.open(settings)
    return isinstance(source, HitSource) and all(
        hits.waveforms is None for hits in islice(source.batches, 1)
    )


def _agreed(
    key: str, commands: Sequence[str], by_command: Mapping[str, Settings], config: Path | None
) -> str | None:
    """The value that the tables of `commands` give `key`, if any does."""
    values: set[str] = {by_command[name].changed().get(key, "") for name in commands} - {""}
    if len(values) > 1:
        finding = f"its tables give {key} as {listing(sorted(values))}"
        raise UsageError(finding, "Set it once, under [study]", config)
    return min(values, default=None)
