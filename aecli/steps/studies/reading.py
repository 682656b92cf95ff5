"""Reading a study from its manifest and its config, and refusing one that is bound to fail."""

import contextlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from aecli.errors import AecliError, UsageError, concerning, listing, raise_all, suggestion
from aecli.records.conditions import Condition, Recode
from aecli.records.meta import Stage
from aecli.records.signals import HitSource
from aecli.records.spellings import specimen_key
from aecli.settings.acquire import AcquireSettings
from aecli.settings.base import Settings
from aecli.settings.cells import dotted_name
from aecli.settings.commands import CHAIN, MODELS, OF_A_SPECIMEN, settings_class
from aecli.settings.config import load_settings
from aecli.settings.label import LabelSettings
from aecli.settings.needs import TARGET
from aecli.settings.study import StudySettings
from aecli.sources.manifest import ManifestRow, read_manifest, read_stages, require_utf8
from aecli.sources.registry import READERS, find_inputs
from aecli.workflow.jobs import Study, StudySpecimen
from aecli.workflow.problems import in_study_terms

log = logging.getLogger(__name__)

_DIMENSIONS = ("diameter_mm", "area_mm2", "length_mm")
_VELOCITIES = {"velocity_m_s", "velocities", "calibration"}


def read_study(config: Path | None, settings: StudySettings) -> Study:
    by_command = {name: load_settings(settings_class(name), name, config) for name in CHAIN}
    changed = {name: each.changed() for name, each in by_command.items()}
    label = load_settings(LabelSettings, "label", config)
    if label.figure or label.load:
        finding = "[label] names one figure or load curve, but a study has many specimens"
        raise UsageError(finding, "Give that flag to aecli label, for one specimen", config)

    manifest = settings.manifest or (config.parent if config else Path()) / "manifest.csv"
    require_utf8(manifest := manifest.resolve())
    stages = _stages_table(manifest, settings, label)
    rows = read_manifest(manifest, label)
    excluded = {row.specimen: row.excluded for row in rows if row.excluded}
    specimens = _specimens(manifest, rows, stages, config, by_command)
    _require_whole_geometry(specimens, changed["locate"], config or manifest)
    _warn_of_bare_settings(specimens, manifest)

    learners = ["select", *(f"train-{model}" for model in settings.models)]
    target = settings.target or _agreed("target", learners, by_command, config)
    settings.check()
    settings.check({TARGET: target})
    split = None if settings.splits else _agreed("split", learners, by_command, config)
    splits, models = settings.splits or (split or "specimen",), list[str]()
    if target:
        _require_learnable(learners, changed, splits, config)
        unstaged = [each.name for each in specimens if not each.stages]
        if stages and unstaged and target.casefold() == "stage":
            remedy = "Add their stages, or exclude them in the manifest"
            raise AecliError(f"has no stages for {listing(unstaged)}", remedy, stages)
        models = _models(settings, specimens)

    return Study(
        specimens=specimens,
        excluded=excluded,
        manifest=manifest,
        stages=stages,
        config=config,
        settings=by_command,
        by=_by(settings.by or changed["summarize"].get("by"), target, specimens, manifest),
        target=target,
        task=settings.task or _agreed("task", learners, by_command, config),
        models=models,
        splits=splits,
        moment_tensors=settings.moment_tensors,
        clusters=bool(changed["cluster"] or settings.clusters),
    )


def _stages_table(manifest: Path, settings: StudySettings, label: LabelSettings) -> Path | None:
    if label.stages and not settings.hand_stages:
        raise UsageError("[label] names stages, but hand_stages is off", "Leave one of them out")
    if not settings.hand_stages:
        return None
    if named := settings.stages or label.stages:
        return named.resolve()
    return beside if (beside := manifest.with_name("stages.csv")).is_file() else None


def _specimens(
    manifest: Path,
    rows: Sequence[ManifestRow],
    stages: Path | None,
    config: Path | None,
    by_command: Mapping[str, Settings],
) -> list[StudySpecimen]:
    """The specimens that are not excluded. The errors of all of them are raised together."""
    label = by_command["label"]
    assert isinstance(label, LabelSettings)
    by_name: dict[str, list[ManifestRow]] = defaultdict(list)
    intervals: dict[str, list[Stage]] = defaultdict(list)
    for row in (row for row in rows if not row.excluded):
        by_name[row.specimen].append(row)
    if not by_name:
        raise UsageError("excludes every specimen", "Empty some cells under exclude", manifest)
    for stage in read_stages(stages, label) if stages else ():
        intervals[specimen_key(stage.specimen)].append(stage)
    specimens, errors = [], []
    for name, own in by_name.items():
        try:
            with concerning(manifest):
                specimens.append(_specimen(own, intervals[specimen_key(name)], config, by_command))
        except AecliError as error:
            errors.append(error)
    raise_all(errors)
    # One missing file is that specimen's problem. If all are missing, no result should be touched.
    if not any(file.exists() for each in specimens for file in each.files):
        finding = f"none of its files exists, such as {specimens[0].files[0]}"
        raise AecliError(finding, "Correct the paths, which are relative to the manifest", manifest)
    return specimens


def _specimen(
    rows: Sequence[ManifestRow],
    stages: Sequence[Stage],
    config: Path | None,
    by_command: Mapping[str, Settings],
) -> StudySpecimen:
    name, cells = rows[0].specimen, dict(rows[0].cells)
    if not (files := [row.file for row in rows if row.file]):
        raise AecliError(f"specimen {name} has no file", "Fill in its file, or exclude it")
    if len(sensors := {row.sensors for row in rows if row.sensors}) > 1:
        raise AecliError(f"specimen {name} has two tables of sensors", "Name one")
    if own := cells.get("filter"):  # its conditions add to the config's
        common = by_command["filter"].changed()
        cells["filter"] = {key: (*common.get(key, ()), *value) for key, value in own.items()}
    settings = {step: by_command[step] for step in OF_A_SPECIMEN}
    for step, values in cells.items():
        try:
            settings[step] = load_settings(settings_class(step), step, config, **values)
            settings[step].check()
            for condition in values.get("keep", ()):
                Condition.parse(condition)
            for recode in values.get("recode", ()):
                Recode.parse(recode)
        except UsageError as error:
            finding, remedy = (in_study_terms(text, step) for text in (error.finding, error.remedy))
            raise UsageError(f"in the row of {name}, {finding}", remedy) from error
    return StudySpecimen(
        name=name,
        files=files,
        loads=[row.load for row in rows if row.load],
        labels={key: value for row in rows for key, value in row.labels.items()},
        stages=stages,
        sensors=min(sensors, default=by_command["locate"].changed().get("sensors")),
        cells=cells,
        settings=settings,
    )


def _warn_of_bare_settings(specimens: Sequence[StudySpecimen], manifest: Path) -> None:
    """Warn of a column named like a setting, such as gain_db. It may be meant as a label."""
    for name in dict.fromkeys(name for each in specimens for name in each.labels):
        key = re.sub(f"^({'|'.join(OF_A_SPECIMEN)})-", "", name.casefold().replace("_", "-"))
        suspect = "_" in name or key in ("run", "keep")  # `method` or `loading` is likely a label
        if suspect and name not in _DIMENSIONS and (dotted := dotted_name(key.replace("-", "_"))):
            log.warning(f"{manifest.name}: {name} is only a label. To set it, name it {dotted}.")


def _require_whole_geometry(
    specimens: Sequence[StudySpecimen], locate: Mapping[str, object], file: Path
) -> None:
    """Location needs both the sensors and a velocity."""
    remedy = "Add a column sensors to the manifest, or set sensors under [locate]"
    if locate and not any(each.sensors for each in specimens):
        raise UsageError("[locate] has settings, but no specimen has sensors", remedy, file)
    if names := [each.name for each in specimens if "locate" in each.cells and not each.sensors]:
        raise UsageError(f"{listing(names)}: cells for locate, but no sensors", remedy, file)
    if names := [
        each.name
        for each in specimens
        if each.sensors and not each.settings["locate"].changed().keys() & _VELOCITIES
    ]:
        remedy = "Set velocity_m_s, velocities or calibration under [locate]"
        finding = f"there are sensors, but no velocity to locate with, for {listing(names)}"
        raise UsageError(finding, remedy, file)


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
    named: str | None, target: str | None, specimens: Sequence[StudySpecimen], manifest: Path
) -> str | None:
    """The label `named`, or else the first label that groups the specimens, trying the target."""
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


def _models(settings: StudySettings, specimens: Sequence[StudySpecimen]) -> list[str]:
    """The models asked for, without those that need waveforms if a specimen has none."""
    if not settings.models:
        raise UsageError("the study has no models", f"Name some of {listing(MODELS)}")
    on_features = [model for model in settings.models if MODELS[model].reads == "features"]
    others = [model for model in settings.models if model not in on_features]
    if on_features and others and (bare := _without_waveforms(specimens)):
        log.info(f"The {listing(others).upper()} is left out, as {bare} has no waveforms.")
        return on_features
    return list(settings.models)


def _without_waveforms(specimens: Sequence[StudySpecimen]) -> str | None:
    """A specimen that has only a list of hits. Only the first text file is opened to check."""
    text_seen = False
    for each in specimens:
        settings = each.settings["acquire"]
        assert isinstance(settings, AcquireSettings)
        with contextlib.suppress(AecliError):  # the specimen's own job will report it
            found = find_inputs(each.files, settings)[0]
            if {file.suffix.lower() for file in found.files} == {".pridb"}:
                return each.name
            if found.reader == READERS["text"] and found.files[0].is_file() and not text_seen:
                text_seen, source = True, found.open(settings)
                first = islice(source.batches, 1) if isinstance(source, HitSource) else ()
                if any(hits.waveforms is None for hits in first):
                    return each.name
    return None


def _agreed(
    key: str, commands: Sequence[str], by_command: Mapping[str, Settings], config: Path | None
) -> str | None:
    """The value that the tables of `commands` give `key`, if any does."""
    values: set[str] = {by_command[name].changed().get(key, "") for name in commands} - {""}
    if len(values) > 1:
        finding = f"its tables give {key} as {listing(sorted(values))}"
        raise UsageError(finding, "Set it once, under [study]", config)
    return min(values, default=None)
