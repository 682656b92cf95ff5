"""What `label` will give each specimen, gathered from the manifest, the stages and the curves."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from aecli.columns import HIT_COLUMNS, is_feature
from aecli.detection.offsets import without_offsets
from aecli.errors import AecliError, UsageError, concerning, listing
from aecli.records.tables import Table
from aecli.settings.base import flag
from aecli.settings.label import LabelSettings
from aecli.sources.load_curves import read_load_curve
from aecli.sources.manifest import ManifestRow, read_manifest, read_stages
from aecli.stages import alignment, loads
from aecli.stages.curves import LOADS, columns_of, regular
from aecli.stages.labels import STAGE, Labelling, rows_by_specimen
from aecli.store.hits import HitsFile

log = logging.getLogger(__name__)

_ABOUT_A_CURVE = ("clock_offset_s", "align_failure", "start_s", "figure")
_NOT_LABELS = (*HIT_COLUMNS, *LOADS)


@dataclass
class Plan:
    labellings: dict[str, Labelling]  # by the specimen's name in the input
    load_files: dict[str, Path] = field(default_factory=dict)  # likewise
    simulated: bool = False  # some curve is


def plan_labels(file: HitsFile, settings: LabelSettings) -> Plan:
    names: dict[str, None] = {}
    timed = False
    for hits in file.batches(["specimen", "time_s"], waveforms=False):
        names |= dict.fromkeys(rows_by_specimen(hits.table))
        timed |= bool(np.isfinite(hits.table["time_s"]).any())
    plan = Plan({name: Labelling(name) for name in names})
    own_load = settings.load_input is not None or not (
        settings.manifest or settings.stages or settings.load
    )
    if own_load and settings.load_input is None and "tables/parametric" not in file.file:
        remedy = "Give --manifest, --stages or --load"
        raise UsageError("there is nothing to label it by", remedy)
    if settings.manifest:
        with concerning(settings.manifest):
            _from_manifest(plan, read_manifest(settings.manifest, _for_lists(settings)))
    if len(names) > 1 and (settings.load or own_load or settings.start_s):
        finding = f"holds several specimens ({listing(names, 4)}), but a curve is of one test"
        raise AecliError(finding, "List each one's curve in a manifest, or label each alone")
    if settings.load or own_load:
        plan.load_files = dict.fromkeys(names, settings.load) if settings.load else {}
    elif not (timed and _wants_manifest_load(settings)):
        plan.load_files = {}
    if not timed and (own_load or settings.load or settings.stages):
        raise AecliError("its hits have no times", "Label them with a manifest alone")
    if settings.stages:
        _from_stages(plan, settings.stages, settings)
    if own_load or plan.load_files:
        _from_curves(plan, file, settings, own_load)
    elif given := _about_a_curve(settings):
        remedy = "Give --load, --load-input, or a manifest with a load column"
        raise UsageError(f"{flag(given[0])} needs a load curve", remedy)
    return plan


def _for_lists(settings: LabelSettings) -> LabelSettings:
    """The settings without those that describe the layout of a load curve."""
    if settings.load:
        return replace(settings, sheet=None, header_line=None)
    return settings


def _about_a_curve(settings: LabelSettings) -> list[str]:
    return [name for name in _ABOUT_A_CURVE if getattr(settings, name)]


def _wants_manifest_load(settings: LabelSettings) -> bool:
    if settings.manifest_load is None:
        return not settings.stages or bool(_about_a_curve(settings))
    return settings.manifest_load


def _from_manifest(plan: Plan, manifest: Sequence[ManifestRow]) -> None:
    by_specimen, by_stem = defaultdict(list), defaultdict(set)
    for row in manifest:
        by_specimen[row.specimen].append(row)
        by_stem[row.file and row.file.stem].add(row.specimen)
    shared: dict[str, Labelling] = {}  # the files of one specimen have one clock and one curve
    for name, labelling in plan.labellings.items():
        if name not in by_specimen:
            if len(by_stem[name]) != 1:
                raise _no_specimen(name, by_specimen)
            (labelling.specimen,) = by_stem[name]
            log.info("%s is the manifest's specimen %s.", name, labelling.specimen)
        plan.labellings[name] = shared.setdefault(labelling.specimen, labelling)
        rows = by_specimen[labelling.specimen]
        for column in rows[0].labels:
            if column in _NOT_LABELS or is_feature(column):
                finding = f"its column '{column}' would replace the hits' own"
                raise AecliError(finding, "Give the column another name")
            values = [row.labels[column] for row in rows]
            labelling.labels[column] = _agreed(labelling.specimen, column, values)
        if load := _agreed(labelling.specimen, "load", [str(row.load or "") for row in rows]):
            plan.load_files[name] = Path(load)


def _no_specimen(name: str, known: Collection[str]) -> AecliError:
    remedy = "Add it, or acquire it with the right --specimen"
    return AecliError(f"has no specimen '{name}', only {listing(known) or 'none'}", remedy)


def _agreed(specimen: str, column: str, values: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, values)))
    if len(distinct) > 1:
        finding = f"the rows of {specimen} differ in {column}: {listing(distinct, 3)}"
        raise AecliError(finding, "Give them one value, or each specimen a name of its own")
    return "".join(distinct)


def _from_stages(plan: Plan, path: Path, settings: LabelSettings) -> None:
    by_specimen = defaultdict(list)
    for stage in read_stages(path, _for_lists(settings)):
        by_specimen[stage.specimen].append(stage)
    lacking = []
    for name, labelling in plan.labellings.items():
        if stages := by_specimen.get(labelling.specimen):
            labelling.stages = sorted(stages, key=lambda stage: (stage.start_s, stage.end_s))
        elif name not in plan.load_files and settings.load_input is None:
            lacking.append(labelling.specimen)
    if len(lacking) == len(plan.labellings):
        with concerning(path):
            raise _no_specimen(lacking[0], by_specimen)
    if lacking:
        log.warning("%s has no stages for %s.", path.name, listing(lacking))


def _from_curves(plan: Plan, file: HitsFile, settings: LabelSettings, own_load: bool) -> None:
    unstated_clock = not (own_load or settings.align_failure) and settings.clock_offset_s is None
    if unstated_clock or settings.align_failure or settings.figure:
        _gather_bursts(plan, file)
    for name, labelling in plan.labellings.items():
        if labelling.curve:
            continue
        if own_load:
            curve = regular(loads.own_curve(file.side_tables().get("parametric", {}), settings))
        elif name in plan.load_files:
            curve, simulated = _read_curve(plan.load_files[name], settings)
            plan.simulated |= simulated
        else:
            log.warning("The manifest has no load curve for %s.", labelling.specimen)
            continue
        # A stage that the manifest states gives way only to a curve that was asked for.
        stated = labelling.labels.get(STAGE) and not (settings.load or own_load)
        with concerning(plan.load_files.get(name, file.path)):
            loads.apply_curve(
                labelling, curve, replace(settings, find_stages=False) if stated else settings
            )
        if settings.start_s and not labelling.finding:
            remedy = "Leave out --start-s, or else --stages and --no-find-stages"
            raise UsageError("--start-s moves the stages of a curve, and none were sought", remedy)
        if unstated_clock:
            with concerning(plan.load_files[name]):
                loads.check_clocks(labelling)


def _read_curve(path: Path, settings: LabelSettings) -> tuple[Table, bool]:
    """The regular curve, and whether it is simulated. The whole record is let go at once."""
    with concerning(path):
        curve = read_load_curve(path, settings)
        return regular(columns_of(curve)), curve.simulated


def _gather_bursts(plan: Plan, file: HitsFile) -> None:
    """Energy comes from the best column or, if there is none, from the waveforms."""
    energies = [name for name in alignment.ENERGIES if name in file.columns]
    cut_by = {"threshold_v"}.intersection(file.columns)
    batches = file.batches(["specimen", "time_s", *cut_by, *energies], waveforms=not energies)
    for hits in without_offsets(batches, file.meta, quiet=True):
        energy = alignment.hit_energy(hits)
        for name, rows in rows_by_specimen(hits.table).items():
            plan.labellings[name].bursts.add(hits.table["time_s"][rows], energy[rows])
