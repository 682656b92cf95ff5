"""For `label`: each specimen's load curve, put on the AE clock, and the stages found in it."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from aecli.detection.waveforms import remove_offsets
from aecli.errors import AecliError, concerning
from aecli.records.tables import Array, Table, concatenate, numbers, take
from aecli.settings.label import LabelSettings
from aecli.settings.needs import DISPLACEMENT
from aecli.sources.load_curves import read_load_curve
from aecli.stages import bursts, load_input
from aecli.stages.boundaries import Finding, find_stages
from aecli.stages.curves import LOADS, columns_of, load_column, loading_signs, regular
from aecli.stages.dimensions import Dimensions, from_start, has_both_gauges, with_strain_units
from aecli.stages.labels import STAGE, Labelling, intervals, rows_by_specimen
from aecli.stages.load_input import without_saturated
from aecli.stages.loading import ClockOffset, Loading, stored_loadings
from aecli.stages.offset import find_clock
from aecli.steps.labelling.sources import CurveOrigin, LabelPlan, own_columns
from aecli.store.hits import HitsFile

log = logging.getLogger(__name__)

_DERIVED = ("differential_stress_pa", "volumetric_strain")
_MEANINGS = {
    "monotonic": "the ram was driven on through the peak",
    "held": "the press held the load at its top",
    "cyclic": "the load's falls are unloadings or stick-slip",
}
_SAME_START = 0.01  # of the curve's duration
_SAME_S = 0.02  # acquire may thin a load input to a reading in 10 ms


def attach_curves(file: HitsFile, plan: LabelPlan) -> bool:
    """Give each specimen of `plan` its curve and stages, and say if any curve is simulated."""
    origins = plan.origins
    if any(each.separate_clock or plan.settings[name].figure for name, each in origins.items()):
        _gather_activity(file, plan.labellings)
    reader = _CurveReader(file, plan.labellings)
    for name, origin in origins.items():
        if (labelling := plan.labellings[name]).loading:  # several names may share a labelling
            continue
        listed, settings = plan.dimensions.get(name, Dimensions()), plan.settings[name]
        with concerning(origin.path):
            loading = reader.read(name, origin, listed, settings)
            if loading is None:
                log.warning("The hits of %s have no loads of their own.", labelling.specimen)
                continue
            earlier, loading = loading, _completed(loading, listed, settings)
            if origin.kind == "stored" and labelling.stages is None and STAGE in file.columns:
                _keep_start(earlier, loading, settings)
            # Errors in the curve itself are raised before any question about the clocks.
            finding = None
            if origin.kind != "stored":
                _ask_if_unsure(loading, labelling.specimen, settings)
            if settings.find_stages and labelling.stages is None and not origin.has_stages:
                finding = _find_stages(loading, labelling.specimen, origin, settings)
            if origin.kind != "stored":
                loading = _on_ae_clock(loading, labelling, reader, settings)
            labelling.loading = loading
            if finding:
                labelling.finding = finding.moved(loading.clock.offset_s)
                starts_s = labelling.finding.starts_s | settings.starts_by_hand()
                end_s = float(loading.curve["time_s"][-1])
                labelling.stages = intervals(labelling.specimen, starts_s, end_s)
    return reader.simulated


@dataclass
class _CurveReader:
    file: HitsFile
    labellings: dict[str, Labelling]
    simulated: bool = False  # true once a simulated curve has been read

    def read(
        self, name: str, origin: CurveOrigin, listed: Dimensions, settings: LabelSettings
    ) -> Loading | None:
        """The curve of the specimen called `name`. Its clock is set unless it must be found."""
        given_s = settings.clock_offset_s if origin.kind != "column" else None
        shared = ClockOffset(given_s, "given") if given_s else ClockOffset(0.0, "same file")
        if origin.kind == "input":
            parametric = self.file.side_table("parametric")
            return Loading(load_input.curve_of_inputs(parametric, settings), shared)
        if origin.kind == "stored":
            return self._stored[name]
        if origin.kind == "column":
            own = self._of_hits[self.labellings[name].specimen]
            return Loading(regular(own), shared, own_signs=loading_signs(own)) if own else None
        record = read_load_curve(origin.path, settings)
        self.simulated |= record.simulated
        apart = origin.separate_clock and not self._is_source_of_hits(origin.path, record.time_s)
        curve = without_saturated(regular(columns_of(record)))
        curve = with_strain_units(curve, record.unitless, _given(settings).over(listed))
        differential = load_column(curve) in record.differential
        return Loading(curve, ClockOffset() if apart else shared, differential=differential)

    def own_loads(self, specimen: str) -> list[Table]:
        """The AE system's own inputs for this specimen, of which one may be its load."""
        alone = len({each.specimen for each in self.labellings.values()}) == 1
        inputs = self.file.side_table("parametric") if alone else {}
        order = np.argsort(inputs.get("time_s", []))
        found = [
            {"time_s": inputs["time_s"][order], "load_v": values[order]}
            for name, values in inputs.items()
            if name.endswith("_v")
        ]
        # The loads that an earlier labelling gave the hits say nothing of the clocks.
        labelled = "cycle" in self.file.columns or self._stored
        if not found and not labelled and own_columns(self.file):
            found = [self._of_hits[specimen]]
        return [each for each in found if each]

    @cached_property
    def _stored(self) -> dict[str, Loading]:
        return stored_loadings(self.file.side_table)

    @cached_property
    def _of_hits(self) -> dict[str, Table]:
        names = ["time_s", *own_columns(self.file)]
        parts = defaultdict(list)
        for hits in self.file.batches(["specimen", *names], waveforms=False):
            readings = {name: numbers(hits.table, name) for name in names}
            for name, rows in rows_by_specimen(hits.table).items():
                parts[self.labellings[name].specimen].append(take(readings, rows))
        return {name: load_input.curve_of_hits(concatenate(each)) for name, each in parts.items()}

    def _is_source_of_hits(self, path: Path, time_s: Array) -> bool:
        """Whether the hits were acquired from the load's file.

        Their history has only its name, which a press's file may share. So the times must fit too.
        """
        file = self.file
        if not any(path.name in step.parents for step in file.history if step.command == "acquire"):
            return False
        first_s = file.table(["time_s"], slice(100))["time_s"]
        inputs_s = file.side_table("parametric").get("time_s", np.full(1, np.nan))
        same_span = np.allclose(inputs_s[[0, -1]], time_s[[0, -1]], rtol=0, atol=_SAME_S)
        return bool(same_span or np.isin(first_s, time_s).all())


def _given(settings: LabelSettings) -> Dimensions:
    return Dimensions(settings.area_m2(), settings.length_m())


def _completed(loading: Loading, listed: Dimensions, settings: LabelSettings) -> Loading:
    """`loading` with the stresses, strains and kind of test that the dimensions and flags give.

    The curve's own stress and strain override a manifest's dimensions, and flags override both.
    But if the curve has an axial and a radial gauge, the ram's travel never replaces the axial one.
    """
    curve = loading.curve
    used = _given(settings).over(listed.beside(curve))
    if used.length_m and "displacement_m" in curve and has_both_gauges(curve):
        log.info("The curve has axial and radial gauges, so its own strain is kept.")
        used = replace(used, length_m=None)
    if used.area_m2 and "load_n" in curve and "stress_pa" in curve:
        loading = replace(loading, differential=False)  # its differential stress is replaced
    if used.area_m2 and list(set(LOADS).intersection(curve)) == ["load_v"]:
        remedy = "Give --newtons-per-volt too, for the stress"
        if settings.area_m2():
            raise AecliError("its load is in volts", remedy)
        log.warning("The load is in volts. %s.", remedy)
    settings.check({DISPLACEMENT: "displacement_m" in curve})
    curve = used.applied({name: each for name, each in curve.items() if name not in _DERIVED})
    if settings.confining_mpa is not None:
        curve["confining_pa"] = np.full(len(curve["time_s"]), 1e6 * settings.confining_mpa)
    given = loading.given if settings.loading == "auto" else settings.loading
    loading = replace(loading, curve=curve, given=given)
    if loading.load_path is None:
        return loading
    return loading.with_curve(from_start(curve, loading.load_path.start))


def _keep_start(earlier: Loading, loading: Loading, settings: LabelSettings) -> None:
    """Refuse a confining pressure that moves the start from which the stored stages were found."""
    load_paths = [
        each.load_path for each in (earlier, loading) if settings.confining_mpa is not None
    ]
    starts_s = [loading.curve["time_s"][each.start.row] for each in load_paths if each]
    if starts_s and np.ptp(starts_s) > _SAME_START * np.ptp(loading.curve["time_s"]):
        raise AecliError(
            "with this confining pressure the loading starts elsewhere, so its stages do not fit",
            "Give the curve again too, with --load or the manifest",
        )


def _ask_if_unsure(loading: Loading, specimen: str, settings: LabelSettings) -> None:
    """Ask the user where the curve can be read in two ways."""
    if not (load_path := loading.load_path):
        return
    if load_path.start.unsure:
        raise AecliError(
            f"the load of {specimen} first rises to a level, and rests or changes its slope there. "
            "That may be a hydrostatic ramp, or a part of the loading",
            "Give --confining-mpa P for a triaxial test, or --confining-mpa 0 for a uniaxial one",
        )
    if not load_path.start.zero_known:
        log.warning(
            "%s gets no differential stress, and its shares of the peak are rough: its curve "
            "starts neither at 0 nor at the confining pressure, so it is unknown how much of "
            "that pressure the load cell reads. Give a curve that starts before the ram's contact, "
            "or that has a column of the deviator stress.",
            specimen,
        )
    if load_path.alternative and settings.loading == "auto":
        kinds = sorted([load_path.kind, load_path.alternative])
        raise AecliError(
            f"the load curve of {specimen} fits both a {kinds[0]} and a {kinds[1]} test",
            "Give " + ", or ".join(f"--loading {kind} if {_MEANINGS[kind]}" for kind in kinds),
        )


def _on_ae_clock(
    loading: Loading, labelling: Labelling, reader: _CurveReader, settings: LabelSettings
) -> Loading:
    clock = loading.clock
    if not clock.source:
        own_loads = reader.own_loads(labelling.specimen)
        clock = find_clock(loading, labelling.activity, own_loads, settings.clock_offset_s)
    if clock.doubt:
        log.warning("Check the clocks of %s: %s.", labelling.specimen, clock.doubt)
    return loading.moved(clock)


def _find_stages(
    loading: Loading, specimen: str, origin: CurveOrigin, settings: LabelSettings
) -> Finding | None:
    try:
        finding = find_stages(loading, settings.tolerance, settings.control)
    except AecliError as error:
        if origin.kind != "column":
            raise
        # The hits' own loads are exact, however little of the curve they show.
        log.warning("%s gets no stages, as %s.", specimen, error.finding)
        return None
    if finding.why_no_line:
        log.info("%s has no stages before its peak: %s.", specimen, finding.why_no_line)
    return finding


def _gather_activity(file: HitsFile, labellings: dict[str, Labelling]) -> None:
    """Bin each specimen's events. Their energy is from the best column, or else the waveforms."""
    known = file.columns
    energies = [name for name in bursts.ENERGIES if name in known and file.has_values(name)]
    others = [name for name in ("threshold_v", bursts.FIRST_MOTION) if name in known]
    names = ["specimen", "time_s", "channel", *others, *energies[:1]]
    for hits in file.batches(names, waveforms=not energies):
        energy = bursts.hit_energy(remove_offsets(hits, file.meta.detection))
        for name, rows in rows_by_specimen(hits.table).items():
            channels = 1 + np.count_nonzero(np.diff(np.sort(hits.table["channel"][rows])))
            labellings[name].activity.add(hits.table["time_s"][rows], energy[rows], int(channels))
