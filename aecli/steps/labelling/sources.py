"""What `label` will give each specimen, gathered from the manifest, the stages and the curves."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from aecli.analysis.catalogue import lacks_clock
from aecli.columns import HIT_COLUMNS, is_feature
from aecli.errors import AecliError, UsageError, concerning, listing
from aecli.records.spellings import specimen_key
from aecli.settings.label import LabelSettings
from aecli.settings.needs import CURVE, LISTED_CURVES, LOAD_INPUT, TWO_CLOCKS, UNSTAGED
from aecli.sources.manifest import ManifestRow, read_manifest, read_stages
from aecli.sources.tables.reader import check_label_settings
from aecli.stages.curves import LOADS
from aecli.stages.dimensions import Dimensions
from aecli.stages.labels import STAGE, Labelling, rows_by_specimen
from aecli.stages.load_input import PRESS_COLUMNS
from aecli.store.hits import HitsFile

log = logging.getLogger(__name__)

_NOT_LABELS = (*HIT_COLUMNS, *LOADS)
# Settings that ask for a load input, and for a curve.
_INPUT = ("displacement_input", "newtons_per_volt")
_DIMENSIONS = ("diameter_mm", "area_mm2", "length_mm", "confining_mpa")
_ASK_FOR_CURVE = ("clock_offset_s", "align_failure", "loading", "start_s", "figure", *_DIMENSIONS)


@dataclass(frozen=True)
class CurveOrigin:
    """Where a specimen's load curve is.

    It may be in a `file` of its own, on an `input` of the AE system, in a `column` of the hits,
    or `stored` by an earlier `label`.
    """

    kind: Literal["file", "input", "column", "stored"]
    path: Path
    separate_clock: bool = False  # it was recorded apart from the hits
    has_stages: bool = False  # the specimen has them from elsewhere


@dataclass
class LabelPlan:
    """Each mapping is by the specimen's name in the input."""

    labellings: dict[str, Labelling]
    load_files: dict[str, Path] = field(default_factory=dict)
    dimensions: dict[str, Dimensions] = field(default_factory=dict)
    settings: dict[str, LabelSettings] = field(default_factory=dict)  # with the manifest's cells
    origins: dict[str, CurveOrigin] = field(default_factory=dict)
    load_among_hits: set[str] = field(default_factory=set)  # those whose AE file has the load
    manifest_has_curves: bool = False  # for any specimen of the study

    def distinct(self) -> list[Labelling]:
        return list({each.specimen: each for each in self.labellings.values()}.values())


def plan_labels(file: HitsFile, settings: LabelSettings) -> LabelPlan:
    names: dict[str, None] = {}
    timed = False
    columns = ["specimen", "time_s", *{"event"}.intersection(file.columns)]
    for hits in file.batches(columns, waveforms=False):
        names |= dict.fromkeys(rows_by_specimen(hits.table))
        timed |= bool(np.isfinite(hits.table["time_s"]).any()) and not lacks_clock(hits.table)
    plan = LabelPlan({name: Labelling(name) for name in names})
    plan.settings = dict.fromkeys(names, settings)
    if settings.manifest:
        with concerning(settings.manifest):
            _from_manifest(plan, read_manifest(settings.manifest, _for_lists(settings)))
    origins = _curve_origins(plan, file, settings)
    one_test = settings.load or any(origin.kind == "input" for origin in origins.values())
    if len(plan.distinct()) > 1 and (one_test or settings.start_s):
        finding = f"holds several specimens ({listing(names, 4)}), but one curve fits only one test"
        raise AecliError(finding, "List each one's curve in a manifest, or label each alone")
    if not timed:
        if settings.stages or one_test or not settings.manifest:
            raise AecliError(
                "its hits have no times on the test's clock", "Label them with a manifest alone"
            )
        origins = {}
    if settings.stages or origins:
        file.meta.require_one_clock()
    if settings.stages:
        _from_stages(plan, settings.stages, origins, settings)
    _check_settings(plan, origins, settings)
    plan.load_files = {name: each.path for name, each in origins.items() if each.kind == "file"}
    check_label_settings(settings, settings.manifest, settings.stages, plan.load_files.values())
    plan.origins = origins
    return plan


def _curve_origins(
    plan: LabelPlan, file: HitsFile, settings: LabelSettings
) -> dict[str, CurveOrigin]:
    """Where the curve is, for each specimen that gets one."""
    tables = file.side_tables()
    stored = set(tables["load"]["specimen"].tolist()) if "load" in tables else set()
    # Hits with a load_share were labelled from a whole curve, so their own loads must not be used.
    in_columns = bool(own_columns(file)) and "load_share" not in file.columns
    alone = not (settings.manifest or settings.stages or settings.load)

    def origin(name: str, labelling: Labelling) -> CurveOrigin | None:
        own = plan.settings[name]
        changed, wanted = own.changed(), own.manifest_load
        if wanted is None:
            wanted = not settings.stages or any(key in settings.changed() for key in _ASK_FOR_CURVE)
        staged = bool(labelling.labels.get(STAGE))  # only --load or --load-input replaces it
        if settings.load:
            return CurveOrigin("file", settings.load, separate_clock=True)
        if own.load_input is not None or (alone and any(key in changed for key in _INPUT)):
            return CurveOrigin("input", file.path)
        if wanted and (path := plan.load_files.get(name)):
            return CurveOrigin("file", path, name not in plan.load_among_hits, staged)
        sized = plan.dimensions.get(name) or any(key in changed for key in _DIMENSIONS)
        if wanted and name in stored and sized:
            return CurveOrigin("stored", file.path, has_stages=True)
        if wanted and name not in stored and in_columns:
            return CurveOrigin("column", file.path, has_stages=staged or STAGE in file.columns)
        if alone and "parametric" in tables:
            return CurveOrigin("input", file.path)
        if wanted and plan.manifest_has_curves:
            log.warning("The manifest has no load curve for %s.", labelling.specimen)
        return None

    origins = {
        name: found for name, each in plan.labellings.items() if (found := origin(name, each))
    }
    if alone and not origins:
        raise UsageError("there is nothing to label it by", "Give --manifest, --stages or --load")
    return origins


def own_columns(file: HitsFile) -> Sequence[str]:
    """The hits' columns of the press's readings, if a load is among them."""
    names = [name for name in PRESS_COLUMNS if name in file.columns]
    names = [name for name in names if file.has_values(name)]
    return names if set(LOADS).intersection(names) else []


def _check_settings(
    plan: LabelPlan, origins: dict[str, CurveOrigin], settings: LabelSettings
) -> None:
    kinds = {origin.kind for origin in origins.values()}
    staged = all(each.has_stages or plan.labellings[name].stages for name, each in origins.items())
    found = {
        CURVE: origins,
        LOAD_INPUT: "input" in kinds,
        LISTED_CURVES: plan.manifest_has_curves and not (settings.load or "input" in kinds),
        TWO_CLOCKS: kinds & {"file", "input"},
        UNSTAGED: not staged,
    }
    settings.check(found)
    settings.check()


def _for_lists(settings: LabelSettings) -> LabelSettings:
    """The settings without those that describe the layout of a load curve."""
    if settings.load:
        return replace(settings, sheet=None, header_line=None)
    return settings


def _from_manifest(plan: LabelPlan, manifest: Sequence[ManifestRow]) -> None:
    by_specimen, by_stem = defaultdict(list), defaultdict(set)
    for row in manifest:
        by_specimen[specimen_key(row.specimen)].append(row)
        if row.file:
            by_stem[specimen_key(row.file.stem)].add(specimen_key(row.specimen))
    plan.manifest_has_curves = any(row.load for row in manifest)
    shared: dict[str, Labelling] = {}  # the files of one specimen have one clock and one curve
    for name in plan.labellings:
        if (key := specimen_key(name)) not in by_specimen:
            if len(by_stem[key]) != 1:
                raise _no_specimen(name, dict.fromkeys(row.specimen for row in manifest))
            (key,) = by_stem[key]
        rows = by_specimen[key]
        if (specimen := rows[0].specimen) != name:
            log.info("%s is the manifest's specimen %s.", name, specimen)
        labelling = plan.labellings[name] = shared.setdefault(key, Labelling(specimen))
        for column in rows[0].labels:
            if column in _NOT_LABELS or is_feature(column):
                finding = f"its column '{column}' would replace the hits' own"
                raise AecliError(finding, "Give the column another name")
            values = [row.labels[column] for row in rows]
            labelling.labels[column] = _agreed(specimen, column, values)
        if load := _agreed(specimen, "load", [str(row.load or "") for row in rows]):
            plan.load_files[name] = Path(load)
            if any(row.file == Path(load) for row in rows):
                plan.load_among_hits.add(name)
        plan.settings[name] = plan.settings[name].with_cells(rows[0].cells.get("label", {}))
        plan.dimensions[name] = Dimensions(rows[0].area_m2, rows[0].length_m)


def _no_specimen(name: str, known: Collection[str]) -> AecliError:
    remedy = "Add it, or acquire it with the right --specimen"
    return AecliError(f"has no specimen '{name}', only {listing(known) or 'none'}", remedy)


def _agreed(specimen: str, column: str, values: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, values)))
    if len(distinct) > 1:
        finding = f"the rows of {specimen} differ in {column}: {listing(distinct, 3)}"
        raise AecliError(finding, "Give them one value, or each specimen a name of its own")
    return "".join(distinct)


def _from_stages(
    plan: LabelPlan, path: Path, with_curve: Collection[str], settings: LabelSettings
) -> None:
    stages = read_stages(path, _for_lists(settings))
    by_specimen = defaultdict(list)
    for stage in sorted(stages, key=lambda stage: (stage.start_s, stage.end_s)):
        by_specimen[specimen_key(stage.specimen)].append(stage)
    lacking = []
    for name, labelling in plan.labellings.items():
        if own := by_specimen.get(specimen_key(labelling.specimen)):
            labelling.stages = [replace(stage, specimen=labelling.specimen) for stage in own]
        elif name not in with_curve:
            lacking.append(labelling.specimen)
    if len(lacking) == len(plan.labellings):
        with concerning(path):
            raise _no_specimen(lacking[0], dict.fromkeys(stage.specimen for stage in stages))
    if lacking:
        log.warning("%s has no stages for %s.", path.name, listing(lacking))
